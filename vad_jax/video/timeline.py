"""Resampling to 30 frames a second by timestamp, and the way back to the source's frames."""

import math
from array import array
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

RATE = 30
# A frame is repeated for two seconds at most, so a gap between recordings stays short.
MAX_REPEATS = 2 * RATE
# Containers round timestamps: a frame that is this share of a tick late is still on time.
_SLACK = 0.1

T = TypeVar("T")


class Timeline:
    """Where each source frame went. A tick is one frame of the resampled video."""

    def __init__(self) -> None:
        self._times, self._ticks = array("d"), array("q")
        self.length = 0  # In ticks.
        self.end = 0.0  # In seconds.

    def resample(self, frames: Iterable[tuple[T, float, float]]) -> Iterator[T]:
        """The frame on show at each tick, from frames with their start and end times."""
        held: list[T] = []
        for frame, start, self.end in frames:
            yield from self._hold(held, start)
            held = [frame]
            self._times.append(start)
            self._ticks.append(self.length)
        yield from self._hold(held, self.end, at_least=self.length == 0)

    @property
    def times(self) -> np.ndarray:
        """The start of each source frame, in seconds after the first."""
        return np.frombuffer(self._times)

    @property
    def ticks(self) -> np.ndarray:
        """The tick of each source frame."""
        return np.minimum(np.frombuffer(self._ticks, np.int64), self.length - 1)

    def frames_per_clip(self, clip: int) -> np.ndarray:
        """How many source frames fall in each clip of `clip` ticks."""
        return np.bincount(self.ticks // clip, minlength=-(-self.length // clip))

    def _hold(self, held: list[T], until: float, at_least: int = 0) -> list[T]:
        if not held:
            return []
        ticks = math.ceil(until * RATE - _SLACK) - math.ceil(self._times[-1] * RATE - _SLACK)
        ticks = min(max(ticks, at_least), MAX_REPEATS)
        self.length += ticks
        return held * ticks
