"""Metrics over a whole test set, by scikit-learn. One that the data cannot define is None."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)

from vad_jax.data.record import Video
from vad_jax.evaluation.bootstrap import crossing, intervals
from vad_jax.evaluation.events import ALARM

Metrics = dict[str, Any]
Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Table:
    """A row per frame, or per video where frames have no truth."""

    level: str
    truth: np.ndarray
    score: np.ndarray
    video: np.ndarray


def tabulate(videos: Sequence[Video], scores: Sequence[np.ndarray]) -> Table:
    """If an anomalous video has no events, each video counts once, with its highest score."""
    if by_frame := all(video.annotated for video in videos):
        truths = [video.truth(len(s)) for video, s in zip(videos, scores, strict=True)]
    else:
        truths = [np.array([video.anomalous]) for video in videos]
        scores = [s.max(keepdims=True) for s in scores]
    video = np.repeat(np.arange(len(videos)), list(map(len, scores)))
    level = "frame" if by_frame else "video"
    return Table(level, np.concatenate(truths), np.concatenate(scores), video)


def compute_metrics(videos: Sequence[Video], scores: Sequence[np.ndarray]) -> Metrics:
    """The metrics of one score per frame. docs/evaluation.md defines them."""
    table, labelled = tabulate(videos, scores), np.array([video.anomalous for video in videos])
    truth, score, anomalous = table.truth, table.score, labelled[table.video]
    classes = sorted({video.label for video in videos if video.anomalous})

    def auc_within(label: str) -> float | None:
        rows = np.array([video.label == label for video in videos])[table.video]
        return _auc(truth[rows], score[rows])

    def alarms(rows: np.ndarray) -> float | None:
        """Another tool's scores may not be probabilities, and 0.5 then means nothing."""
        defined = rows.any() and score.min() >= 0 and score.max() <= 1 + 1e-5
        return float((score[rows] >= ALARM).mean()) if defined else None

    mixed = _mixed(truth)
    values = {
        "auc": _auc(truth, score),
        "auc_anomalous_videos": _auc(truth[anomalous], score[anomalous]),
        "average_precision": float(average_precision_score(truth, score)) if mixed else None,
        "equal_error_rate": _equal_error_rate(truth, score) if mixed else None,
        "false_alarm_rate": alarms(~anomalous),
        "recall": alarms(truth),
    }
    bounds = intervals(truth, score, table.video, labelled)
    return {
        "level": table.level,
        **values,
        "auc_video_labels": _auc(truth, anomalous) if table.level == "frame" else None,
        "auc_per_class": {label: auc_within(label) for label in classes},
        "intervals": {name: None if x is None else bounds[name] for name, x in values.items()},
        "frames": sum(map(len, scores)),
        "videos": len(videos),
    }


def validation_metrics(videos: Sequence[Video], scores: Sequence[np.ndarray]) -> dict[str, float]:
    """By video, from each one's highest score, so no event is read. Undefined ones are left out."""
    truth, peaks = np.array([v.anomalous for v in videos]), np.array([x.max() for x in scores])
    metrics = {"normal_peak": peaks[~truth].mean()} if not truth.all() else {}
    if _mixed(truth):
        metrics["auc"] = roc_auc_score(truth, peaks)
        metrics["average_precision"] = average_precision_score(truth, peaks)
    return {name: float(value) for name, value in metrics.items()}


def curves(table: Table) -> tuple[Curve, Curve] | None:
    """The ROC curve's false and true positive rates, then recall and precision."""
    if not _mixed(table.truth):
        return None
    precision, recall, _ = precision_recall_curve(table.truth, table.score, drop_intermediate=True)
    return roc_curve(table.truth, table.score)[:2], (recall, precision)


def _mixed(truth: np.ndarray) -> bool:
    return bool(truth.any() and not truth.all())


def _auc(truth: np.ndarray, score: np.ndarray) -> float | None:
    return float(roc_auc_score(truth, score)) if _mixed(truth) else None


def _equal_error_rate(truth: np.ndarray, score: np.ndarray) -> float:
    return crossing(*roc_curve(truth, score)[:2])
