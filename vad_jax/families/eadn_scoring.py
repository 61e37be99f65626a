"""A trained EADN's probabilities for every frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vad_jax import parallel
from vad_jax.datasets.record import Video
from vad_jax.errors import InputError
from vad_jax.families.eadn import SIZE, EADNRecipe, classify, embed
from vad_jax.families.exchange import Inputs, Live, Scored
from vad_jax.families.recipe import Variables
from vad_jax.families.windows import refuse_features
from vad_jax.features.stored import Features
from vad_jax.video.clips import Clips, Windows
from vad_jax.video.shots import find_shots
from vad_jax.video.sources import Source
from vad_jax.video.stream import Stack, collect, map_clips
from vad_jax.video.timeline import CLIP, Timeline

WINDOWS = 128  # Per device and call of the LSTM.


class EADNScoring:
    def __init__(self, recipe: EADNRecipe, variables: Variables, inputs: Inputs, _: Path) -> None:
        self._recipe, variables = recipe, parallel.replicate(variables)
        self._embed = parallel.RowMap(embed, variables, 4 if parallel.on_cpu() else 32)
        self._classify = parallel.RowMap(classify, variables, WINDOWS)
        self._one_clip = (
            parallel.RowMap(embed, variables, 1),
            parallel.RowMap(classify, variables, CLIP),
        )

    def footage(
        self, sources: Sequence[Source], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        if self._recipe.mode == "keyframe":
            return self._keyframes(sources, title)
        items = map_clips(self._embed, sources, (SIZE, SIZE), Clips(), title)
        return collect(items, lambda: _Dense(self._classify, self._recipe.frames))

    def dataset(self, videos: Sequence[Video], features: Features) -> list[Scored]:
        refuse_features(features)
        scored = {i: p.sum(1) for i, p, _ in self.footage([v.source for v in videos], "score")}
        return [Scored(scored[index]) for index in range(len(videos))]

    def live(self) -> Live:
        return _Live(*self._one_clip, self._recipe.frames)

    def _keyframes(
        self, sources: Sequence[Source], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        """One window per keyframe, whose score stands for its stretch of the shot."""
        indices, centres, lengths, failure = [], [], [], None
        try:
            for index, found, timeline in find_shots(sources, title and "shots"):
                indices.append(index)
                centres.append(timeline.ticks[found.keyframes].tolist())
                lengths.append(np.concatenate([np.diff(shot.stretches) for shot in found.shots]))
        except InputError as error:  # The readable videos still get their scores.
            failure = error
        cut = Windows(centres, self._recipe.frames)
        items = map_clips(self._embed, [sources[i] for i in indices], (SIZE, SIZE), cut, title)
        for n, embedded, timeline in collect(items, Stack):
            yield indices[n], np.repeat(self._classify(embedded), lengths[n], axis=0), timeline
        if failure:
            raise failure


class _Sliding:
    """The window around every frame, from frames that were each embedded once."""

    def __init__(self, frames: int) -> None:
        self._frames = frames
        self._waiting: list[np.ndarray] = []

    @property
    def ready(self) -> int:
        return max(0, len(self._waiting) - self._frames + 1)

    def extend(self, embedded: np.ndarray) -> None:
        if not self._waiting:
            self._waiting += [embedded[0]] * (self._frames // 2)
        self._waiting += list(embedded)
        self._last = embedded[-1]

    def end(self) -> None:
        self._waiting += [self._last] * self._frames

    def take(self, count: int) -> np.ndarray:
        if not count:
            return np.empty((0, self._frames, len(self._last)), self._last.dtype)
        windows = sliding_window_view(np.stack(self._waiting), self._frames, axis=0)[:count]
        del self._waiting[:count]
        return windows.swapaxes(1, 2)


class _Dense:
    """Classifies a video's windows in full batches."""

    def __init__(self, classify: parallel.RowMap, frames: int) -> None:
        self._classify, self._windows = classify, _Sliding(frames)
        self._probabilities: list[np.ndarray] = []

    def add(self, clip: np.ndarray) -> None:
        self._windows.extend(clip)
        if self._windows.ready > self._classify.batch:
            self._probabilities.append(self._classify(self._windows.take(self._classify.batch)))

    def finish(self, timeline: Timeline) -> np.ndarray:
        self._windows.end()
        self._probabilities.append(self._classify(self._windows.take(self._windows.ready)))
        return np.concatenate(self._probabilities)[timeline.ticks]


class _Live:
    """Classifies each window as soon as its last frame is there."""

    size = (SIZE, SIZE)

    def __init__(self, embed: parallel.RowMap, classify: parallel.RowMap, frames: int) -> None:
        self._embed, self._classify, self._windows = embed, classify, _Sliding(frames)

    def push(self, clip: np.ndarray) -> np.ndarray:
        self._windows.extend(self._embed(clip[None])[0])
        return self._classify(self._windows.take(self._windows.ready))

    def flush(self) -> np.ndarray:
        self._windows.end()
        return self._classify(self._windows.take(self._windows.ready))
