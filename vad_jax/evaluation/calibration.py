"""The alarm threshold for a stated rate of false alarms, and moving it to a score of 0.5."""

from collections.abc import Sequence

import numpy as np

from vad_jax.evaluation.events import ALARM

ENOUGH_VIDEOS = 20


def alarm_threshold(normal: Sequence[np.ndarray], rate: float) -> float:
    """A threshold that at most `rate` of a normal video's frames reach, on average over videos.

    Videos count alike, so that one long, quiet video does not decide. Too little footage cannot
    measure so low a rate: it may raise the threshold above the model's 0.5, but not lower it.
    """
    scores = np.concatenate(normal)
    weights = np.concatenate([np.full(len(x), 1 / len(x)) for x in normal])
    highest_quiet = float(np.quantile(scores, 1 - rate, method="inverted_cdf", weights=weights))
    threshold = highest_quiet + 1e-3 * highest_quiet * (1 - highest_quiet)
    if len(normal) < ENOUGH_VIDEOS or len(np.unique(scores)) < 1 / rate:
        threshold = max(threshold, ALARM)
    return min(max(threshold, 1e-6), 1 - 1e-6)


def calibrate(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Scales the odds of an anomaly so that `threshold` becomes 0.5. Frames keep their order.

    `probabilities` [frames, classes] leave out the normal class.
    """
    if threshold == ALARM:
        return probabilities
    score = probabilities.sum(1, keepdims=True, dtype=np.float64).clip(0, 1)
    factor = (1 - threshold) / (score * (1 - threshold) + (1 - score) * threshold)
    return (probabilities * factor).astype(probabilities.dtype)
