"""Frame-level metrics over a whole test set."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from vad_jax.datasets.record import Video
from vad_jax.evaluation.events import ALARM

Metrics = dict[str, float | int | str | None]


def compute_metrics(videos: Sequence[Video], scores: Sequence[np.ndarray]) -> Metrics:
    """Metrics of one score per frame. One that the data cannot define is None.

    If an anomalous video has no events, frames have no truth. Each video then counts once, with
    its highest score, and `level` says so.
    """
    frames = sum(map(len, scores))
    by_frame = all(video.annotated for video in videos)
    if by_frame:
        truths = [video.truth(len(s)) for video, s in zip(videos, scores, strict=True)]
    else:
        truths = [np.array([video.anomalous]) for video in videos]
        scores = [s.max(keepdims=True) for s in scores]
    truth, score = np.concatenate(truths), np.concatenate(scores)
    anomalous = np.repeat([video.anomalous for video in videos], [len(s) for s in scores])
    return {
        "level": "frame" if by_frame else "video",
        "auc": _auc(truth, score),
        "auc_anomalous_videos": _auc(truth[anomalous], score[anomalous]),
        "average_precision": float(average_precision_score(truth, score))
        if _mixed(truth)
        else None,
        "false_alarm_rate": None if anomalous.all() else float((score[~anomalous] >= ALARM).mean()),
        "frames": frames,
        "videos": len(videos),
    }


def _mixed(truth: np.ndarray) -> bool:
    return bool(truth.any() and not truth.all())


def _auc(truth: np.ndarray, score: np.ndarray) -> float | None:
    return float(roc_auc_score(truth, score)) if _mixed(truth) else None
