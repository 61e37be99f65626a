"""Resampling to 30 frames a second by timestamp, and the way back to the source's frames."""

import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

RATE = 30
# A frame is repeated for two seconds at most, so a gap between recordings stays short.
MAX_SECONDS = 2
MAX_REPEATS = MAX_SECONDS * RATE
# Containers round timestamps: a frame that is this share of a tick late is still on time.
_SLACK = 0.1
MAX_NAMED = 10  # Damaged spans in one message.
CUT_SHORT = "only the part before the cut was read; repair or replace the video"

T = TypeVar("T")


def resample(frames: Iterable[tuple[T, float, float]]) -> Iterator[tuple[T, float, float, int]]:
    """Each frame with its start, its true end, and the number of ticks that show it."""
    ticks = 0
    for current, following in pairwise(chain(frames, [None])):
        assert current is not None
        frame, start, end = current
        end = following[1] if following else end
        repeats = math.ceil(end * RATE - _SLACK) - math.ceil(start * RATE - _SLACK)
        repeats = min(repeats, MAX_REPEATS) if following or ticks + repeats else 1
        ticks += repeats
        yield frame, start, end, repeats


@dataclass
class Damage:
    """What is wrong with a video that was read all the same.

    Attributes:
        spans: the frames that are lost or may show errors, 0-based and half-open.
        partial: whether the video was cut short.
    """

    spans: list[tuple[int, int]] = field(default_factory=list)
    partial: bool = False

    @property
    def found(self) -> bool:
        return bool(self.spans) or self.partial

    def __str__(self) -> str:
        spans = ", ".join(f"{start + 1}-{end}" for start, end in self.spans[:MAX_NAMED])
        more = f" and {len(self.spans) - MAX_NAMED} more spans" * (len(self.spans) > MAX_NAMED)
        parts = [f"frames {spans}{more} are damaged"] if spans else []
        return "; ".join(parts + ["cut short, so its results are partial"] * self.partial)


class Timeline:
    """Where each source frame went. A tick is one frame of the resampled video."""

    def __init__(self) -> None:
        self._times, self._ticks = array("d"), array("q")
        self.length = 0  # In ticks.
        self.end = 0.0  # In seconds.
        self.damage = Damage()

    def record(self, frames: Iterable[tuple[T, float, float]]) -> Iterator[tuple[T, int]]:
        """Each frame and the number of ticks that show it, from frames with a start and an end."""
        for frame, start, self.end, repeats in resample(frames):
            self._times.append(start)
            self._ticks.append(self.length)
            self.length += repeats
            yield frame, repeats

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
