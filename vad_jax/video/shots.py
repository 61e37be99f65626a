"""Shots and keyframes (EADN §3.1 and §3.2), from histograms of 4×4 blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jax import Array

from vad_jax.files import scratch_file
from vad_jax.parallel import devices
from vad_jax.video.clips import Clips
from vad_jax.video.sources import Source
from vad_jax.video.stream import collect, map_clips
from vad_jax.video.timeline import Timeline

SIZE, GRID, BINS = 64, 4, 16
# docs/results.md has the measurements behind α and the floor.
ALPHA = 2.0
# Without a cut, the mean and deviation describe only noise, whose peaks would pass for cuts.
FLOOR = 0.2
MIN_SHOT = 38
STRETCH = 60  # A longer shot gets a keyframe for each stretch of at most this many frames.
# Captions and clocks sit at the edges, so the four middle blocks count double.
WEIGHTS = np.pad(np.full((2, 2), 2, np.float32), 1, constant_values=1).ravel() / 20

_HISTOGRAM = np.dtype((np.uint16, (GRID * GRID, 3, BINS)))


@dataclass(frozen=True)
class Shot:
    """Source frames, 0-based and half-open. Keyframe i stands for `stretches[i : i + 2]`."""

    stretches: tuple[int, ...]
    keyframes: tuple[int, ...]
    dynamic: bool

    @property
    def span(self) -> tuple[int, int]:
        return self.stretches[0], self.stretches[-1]


@dataclass(frozen=True)
class Segmentation:
    shots: list[Shot]
    differences: np.ndarray  # Between each frame and the next.
    threshold: float

    @property
    def keyframes(self) -> list[int]:
        return [frame for shot in self.shots for frame in shot.keyframes]


def find_shots(
    sources: Sequence[Source], title: str | None = None
) -> Iterator[tuple[int, Segmentation, Timeline]]:
    """Each source's index, shots and timeline, as it finishes. It decodes each once."""
    items = map_clips(_histograms(), sources, Clips((SIZE, SIZE), 16, resample=False), title)
    return collect(items, _Segmenter)


def block_histograms(frames: Array) -> Array:
    """uint8 frames [..., 64, 64, 3] to counts [..., 16 blocks, 3 channels, 16 bins]."""
    side = SIZE // GRID
    blocks = frames.reshape(-1, GRID, side, GRID, side, 3).transpose(0, 1, 3, 5, 2, 4)
    bins = blocks.reshape(-1, side * side) // (256 // BINS)
    rows = jnp.arange(len(bins))[:, None]
    counts = jnp.zeros((len(bins), BINS), jnp.int32).at[rows, bins].add(1)
    return counts.astype(jnp.uint16).reshape(*frames.shape[:-3], *_HISTOGRAM.shape)


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Eq. 2 and 3: the weighted χ² distance of histograms [..., 16, 3, 16], from 0 to 1."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    blocks = ((first - second) ** 2 / np.maximum(first + second, 1)).sum((-2, -1))
    return blocks @ WEIGHTS / (2 * 3 * (SIZE // GRID) ** 2)


def cut_threshold(differences: np.ndarray, alpha: float = ALPHA, floor: float = FLOOR) -> float:
    """Eq. 4 and 5: the mean difference plus α standard deviations, and at least the floor."""
    if not len(differences):
        return floor
    return max(floor, float(differences.mean() + alpha * differences.std()))


def shot_starts(differences: np.ndarray, threshold: float) -> list[int]:
    """The first frame of each shot. A shot of under 38 frames joins the one before it."""
    cuts = [*(np.flatnonzero(differences >= threshold) + 1).tolist(), len(differences) + 1]
    return [0, *(cut for cut, end in pairwise(cuts) if end - cut >= MIN_SHOT)]


def choose_keyframe(histograms: np.ndarray, mean_difference: float) -> tuple[int, bool]:
    """Eq. 6 to 8: the frame furthest from the first if the stretch is dynamic, else the middle."""
    distances = difference(histograms[0], histograms)
    dynamic = bool(distances.max() >= mean_difference and distances.any())
    return int(distances.argmax()) if dynamic else len(histograms) // 2, dynamic


@cache
def _histograms() -> devices.RowMap:
    return devices.RowMap(lambda _, clips: block_histograms(clips), None, 8)


class _Segmenter:
    """Keyframes depend on the threshold, and it on the whole video: histograms wait on disk."""

    def __init__(self) -> None:
        self._file = scratch_file()
        self._differences = bytearray()
        self._previous = np.empty(0, _HISTOGRAM)

    def add(self, clip: np.ndarray) -> None:
        self._file.write(clip.tobytes())
        frames, self._previous = np.concatenate([self._previous, clip]), clip[-1:]
        self._differences += difference(frames[:-1], frames[1:]).tobytes()

    def finish(self, timeline: Timeline) -> Segmentation:
        frames = len(timeline.times)
        differences = np.frombuffer(self._differences, np.float32)[: frames - 1]
        threshold = cut_threshold(differences)
        mean = float(differences.sum()) / max(frames - 1, 1)
        with self._file:
            self._file.seek(0)
            spans = pairwise([*shot_starts(differences, threshold), frames])
            return Segmentation([self._shot(*span, mean) for span in spans], differences, threshold)

    def _shot(self, start: int, end: int, mean: float) -> Shot:
        count = -(-(end - start) // STRETCH)
        edges = tuple(start + (end - start) * i // count for i in range(count + 1))
        keyframes, dynamic = [], False
        for first, last in pairwise(edges):
            data = self._file.read((last - first) * _HISTOGRAM.itemsize)
            offset, moves = choose_keyframe(np.frombuffer(data, _HISTOGRAM), mean)
            keyframes.append(first + offset)
            dynamic |= moves
        return Shot(edges, tuple(keyframes), dynamic)
