"""95% intervals, by drawing videos with replacement: frames of one video are not independent."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array

from vad_jax.evaluation.events import ALARM

DRAWS = 1000
BINS = 4096  # More distinct scores than this are binned by rank, which moves a bound by 1e-4 or so.
NAMES = (
    "auc",
    "auc_anomalous_videos",
    "average_precision",
    "equal_error_rate",
    "false_alarm_rate",
    "recall",
)


def intervals(
    truth: np.ndarray, score: np.ndarray, video: np.ndarray, anomalous: np.ndarray
) -> dict[str, list[float] | None]:
    """Each metric's bounds. Normal and `anomalous` videos are drawn apart, so both are there."""
    kinds = [np.flatnonzero(anomalous == kind) for kind in (False, True) if kind in anomalous]
    if min(map(len, kinds)) < 2:
        return dict.fromkeys(NAMES)

    def draws() -> Iterator[np.ndarray]:
        rng = np.random.default_rng(0)
        for _ in range(DRAWS):
            drawn = np.concatenate([rng.choice(kind, len(kind)) for kind in kinds])
            yield np.bincount(drawn, minlength=len(anomalous))

    values = np.array(list(weighted_metrics(truth, score, video, anomalous, draws())))
    bounds = np.percentile(values, [2.5, 97.5], axis=0).T.tolist()
    # If every draw agrees, the videos show no spread, but unseen ones may. With no failure in n
    # trials, a rate of failure of up to 1 - 0.025^(1/n) is still plausible (Clopper and Pearson).
    unseen = 1 - 0.025 ** (1 / min(map(len, kinds)))
    found: dict[str, list[float] | None] = dict.fromkeys(NAMES)
    for name, (low, high) in zip(NAMES, bounds, strict=True):
        if high - low > 1e-9:
            found[name] = [low, high]
        elif np.isfinite(low):
            found[name] = [low * (1 - unseen), low + (1 - low) * unseen]
    return found


def weighted_metrics(
    truth: np.ndarray,
    score: np.ndarray,
    video: np.ndarray,
    anomalous: np.ndarray,
    draws: Iterator[np.ndarray],
) -> Iterator[tuple[float, ...]]:
    """`NAMES`, with each video counted as often as each draw says; NaN where undefined."""
    if len(edges := np.unique(score)) > BINS:
        # Precision depends most on the highest scores, so their bins are the finest.
        ranks = (np.linspace(0, 1, BINS) ** 2 * (len(score) - 1)).astype(int)
        edges = np.sort(score)[::-1][ranks]
    edges = np.unique(np.append(edges, ALARM))
    bins = len(edges) - np.searchsorted(edges, score, "right")  # The highest scores first.
    alarm = (edges >= ALARM).sum()
    # Three histograms a video: anomalous frames, other frames of anomalous videos, normal videos.
    row = np.where(truth, 0, np.where(anomalous[video], 1, 2)) * len(edges) + bins
    shape = (3 * len(edges), len(anomalous))
    histograms = coo_array((np.ones(len(row)), (row, video)), shape).tocsr()
    for counts in draws:
        cumulated = np.pad((histograms @ counts).reshape(3, -1), [(0, 0), (1, 0)]).cumsum(1)
        hits, beside, normal = cumulated
        with np.errstate(invalid="ignore"):
            recall, wrong = hits / hits[-1], beside + normal
            precision = hits[1:] / np.maximum(hits + wrong, 1)[1:]
            values = (
                np.trapezoid(recall, wrong / wrong[-1]),
                np.trapezoid(recall, beside / beside[-1]),
                np.diff(recall) @ precision,
                crossing(wrong / wrong[-1], recall),
                normal[alarm] / normal[-1],
                recall[alarm],
            )
        yield values


def crossing(false_positives: np.ndarray, true_positives: np.ndarray) -> float:
    """The equal error rate: where a ROC curve misses as much as it wrongly flags."""
    return float(np.interp(1, false_positives + true_positives, false_positives))
