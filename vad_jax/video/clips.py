"""Cutting a stream of frames into groups of equal length."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vad_jax.video.decode import estimate_seconds
from vad_jax.video.pixels import Size
from vad_jax.video.sources import Source
from vad_jax.video.timeline import RATE


class Cutter:
    """Cuts frames into groups as they arrive. Past either end, the first or last frame repeats.

    A group is `length` frames long and keeps every `stride`th. One starts every `step` frames,
    and the first starts `before` frames ahead of the video.
    """

    def __init__(self, length: int, step: int = 1, before: int = 0, stride: int = 1) -> None:
        self._length, self._step, self._before, self._stride = length, step, before, stride
        self.waiting: list[Any] = []

    def add(self, frames: Iterable[Any]) -> list[list[Any]]:
        """The groups that these frames complete."""
        frames = list(frames)
        self.waiting = (self.waiting or frames[:1] * self._before) + frames
        starts = range(0, len(self.waiting) - self._length + 1, self._step)
        groups = [self.waiting[i : i + self._length : self._stride] for i in starts]
        del self.waiting[: len(groups) * self._step]
        return groups

    def finish(self) -> list[list[Any]]:
        return self.add(self.waiting[-1:] * (self._length - 1 - self._before))

    def cut(self, frames: Iterable[Any]) -> Iterator[list[Any]]:
        for frame in frames:
            yield from self.add([frame])
        yield from self.finish()


@dataclass(frozen=True)
class Clips:
    """A whole video, in clips of `frames` frames that lie `stride` apart, resized to `size`."""

    size: Size
    frames: int
    stride: int = 1
    resample: bool = True
    unit = "clip"

    @property
    def span(self) -> int:
        """The ticks that one clip stands for."""
        return self.frames * self.stride

    def cutter(self) -> Cutter:
        return Cutter(self.span, step=self.span, stride=self.stride)

    def __call__(self, index: int, frames: Iterable[Any]) -> Iterator[list[Any]]:
        return self.cutter().cut(frames)

    def estimate(self, sources: Sequence[Source]) -> int:
        return sum(-(-round(estimate_seconds(source) * RATE) // self.span) for source in sources)


@dataclass(frozen=True)
class Windows:
    """`frames` frames around each of a source's `centres`, which are in order."""

    size: Size
    frames: int
    centres: Sequence[Sequence[int]]
    resample = True
    unit = "window"

    def __call__(self, index: int, frames: Iterable[Any]) -> Iterator[list[Any]]:
        wanted = deque(self.centres[index])
        for centre, window in enumerate(Cutter(self.frames, before=self.frames // 2).cut(frames)):
            while wanted and wanted[0] == centre:
                wanted.popleft()
                yield window

    def estimate(self, sources: Sequence[Source]) -> int:
        return sum(map(len, self.centres))
