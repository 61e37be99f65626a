"""Events: the stretches of a video that raise the alarm, found as the frames go by."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Literal

import numpy as np

from vad_jax.data.record import spans_of
from vad_jax.video.timeline import MAX_SECONDS

ALARM = 0.5
RELEASE = 0.4  # An event lasts until the score falls below this.
MIN_SECONDS = 0.2
RECENT = 5  # The usual step between frames is the median of this many.
MAX_FIRST_SECONDS = 60  # The first step has none to be compared with.


@dataclass(frozen=True)
class Event:
    """Frames `start` to `end`, 0-based and half-open, and the same span in seconds."""

    start: int
    end: int
    start_time: float
    end_time: float
    peak: float
    label: str | None = None


Change = tuple[Literal["start", "end"], Event]


class EventTracker:
    """Tells when an event has lasted long enough to count, and when it ends."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels, self._sums = labels, np.zeros(len(labels))
        self._open: Event | None = None
        self._counts = False
        self._steps = deque[float](maxlen=RECENT)

    def add(self, first: int, probabilities: np.ndarray, edges: np.ndarray) -> list[Change]:
        """Takes some frames' probability [frames, labels] of each anomaly class.

        `first` is the first one's index, and `edges` [frames + 1] are the times between them.
        No event lasts through a gap between recordings: a step of over 2 s that is also over
        twice the usual step, so that a slow camera has none.
        """
        changes, start, steps = [], 0, np.diff(edges)
        for index in np.flatnonzero(steps > MAX_SECONDS).tolist():
            recent = [*self._steps, *steps[max(0, index - RECENT) : index]][-RECENT:]
            longest = max(MAX_SECONDS, 2 * median_low(recent)) if recent else MAX_FIRST_SECONDS
            if steps[index] > longest:
                end, shown = index + 1, longest if recent else MAX_SECONDS
                before_gap = np.append(edges[start:end], edges[index] + shown)
                changes += self._add(first + start, probabilities[start:end], before_gap)
                changes += self.close()
                start = end
        self._steps.extend(steps[-RECENT:])
        return changes + self._add(first + start, probabilities[start:], edges[start:])

    def _add(self, first: int, probabilities: np.ndarray, edges: np.ndarray) -> list[Change]:
        scores, changes = probabilities.sum(1), []
        for start, end in spans_of(scores >= RELEASE):
            if start:
                changes += self.close()
            if not self._open:
                start += int((scores[start:end] >= ALARM).argmax())
                if scores[start] < ALARM:
                    continue
                self._open = Event(first + start, 0, float(edges[start]), 0, 0)
            self._sums += probabilities[start:end].sum(0)
            self._open = event = replace(
                self._open,
                end=first + end,
                end_time=float(edges[end]),
                peak=max(self._open.peak, float(scores[start:end].max())),
                label=self._labels[int(self._sums.argmax())] if len(self._labels) > 1 else None,
            )
            if not self._counts and event.end_time - event.start_time > MIN_SECONDS - 1e-3:
                self._counts = True
                changes.append(("start", event))
        return changes + (self.close() if (scores[-1:] < RELEASE).any() else [])

    def close(self) -> list[Change]:
        changes: list[Change] = [("end", self._open)] if self._open and self._counts else []
        self._open, self._counts, self._sums = None, False, 0 * self._sums
        return changes


def find_events(probabilities: np.ndarray, edges: np.ndarray, labels: Sequence[str]) -> list[Event]:
    """A whole video's events. With one label, events carry none."""
    tracker = EventTracker(labels)
    changes = tracker.add(0, probabilities, edges) + tracker.close()
    return [event for kind, event in changes if kind == "end"]
