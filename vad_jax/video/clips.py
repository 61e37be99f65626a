"""Ways of cutting a stream of frames into groups of equal length."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from vad_jax.video.decode import estimate_seconds
from vad_jax.video.sources import Source
from vad_jax.video.timeline import CLIP, RATE

T = TypeVar("T")


@dataclass(frozen=True)
class Clips:
    """Every frame, in clips of 16. The last clip repeats its final frame."""

    resample: bool = True
    unit = "clip"

    def __call__(self, index: int, frames: Iterator[T]) -> Iterator[list[T]]:
        while clip := list(islice(frames, CLIP)):
            yield clip + clip[-1:] * (CLIP - len(clip))

    def estimate(self, sources: Sequence[Source]) -> int:
        return sum(-(-round(estimate_seconds(source) * RATE) // CLIP) for source in sources)


@dataclass(frozen=True)
class Windows:
    """`length` frames around each of a source's `centres`, which are in order."""

    centres: Sequence[Sequence[int]]
    length: int
    resample = True
    unit = "window"

    def __call__(self, index: int, frames: Iterator[T]) -> Iterator[list[T]]:
        wanted = deque(self.centres[index])
        for centre, window in enumerate(slide(frames, self.length)):
            while wanted and wanted[0] == centre:
                wanted.popleft()
                yield list(window)

    def estimate(self, sources: Sequence[Source]) -> int:
        return sum(map(len, self.centres))


def slide(frames: Iterable[T], length: int) -> Iterator[deque[T]]:
    """The window around each frame. Past either end, the first or last frame repeats."""
    window = deque[T](maxlen=length)
    for frame in frames:
        window.extend([frame] * (1 if window else length // 2 + 1))
        if len(window) == length:
            yield window
    for _ in range((length - 1) // 2 if window else 0):
        window.append(window[-1])
        if len(window) == length:
            yield window
