"""Events: the stretches of a video whose frames raise the alarm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vad_jax.datasets.numbering import spans_of

ALARM = 0.5


@dataclass(frozen=True)
class Event:
    """Frames `start` to `end`, 0-based and half-open, and the same span in seconds."""

    start: int
    end: int
    start_time: float
    end_time: float
    peak: float
    label: str | None = None


def find_events(probabilities: np.ndarray, edges: np.ndarray, labels: Sequence[str]) -> list[Event]:
    """Events from each frame's probability [frames, labels] of each anomaly class.

    `edges` [frames + 1] are the times between frames. With one label, events carry none.
    """
    scores = probabilities.sum(1)
    return [
        Event(
            start,
            end,
            float(edges[start]),
            float(edges[end]),
            peak=float(scores[start:end].max()),
            label=labels[probabilities[start:end].sum(0).argmax()] if len(labels) > 1 else None,
        )
        for start, end in spans_of(scores >= ALARM)
    ]
