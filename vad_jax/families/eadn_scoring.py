"""A trained EADN's probabilities for every frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vad_jax import parallel
from vad_jax.datasets.record import Video
from vad_jax.errors import InputError
from vad_jax.families.eadn import SIZE, EADNRecipe, classify, embed
from vad_jax.families.exchange import Inputs, Scored
from vad_jax.families.recipe import Variables
from vad_jax.families.windows import refuse_features
from vad_jax.video.clips import Clips, Windows
from vad_jax.video.shots import find_shots
from vad_jax.video.stream import Stack, collect, map_clips
from vad_jax.video.timeline import Timeline

WINDOWS = 128  # Per device and call of the LSTM.


class EADNScoring:
    def __init__(self, recipe: EADNRecipe, variables: Variables, inputs: Inputs, _: Path) -> None:
        self._recipe, variables = recipe, parallel.replicate(variables)
        self._embed = parallel.RowMap(embed, variables, 4 if parallel.on_cpu() else 32)
        self._classify = parallel.RowMap(classify, variables, WINDOWS)

    def footage(
        self, sources: Sequence[Path], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        if self._recipe.mode == "keyframe":
            return self._keyframes(sources, title)
        items = map_clips(self._embed, sources, (SIZE, SIZE), Clips(), title)
        return collect(items, lambda: _Dense(self._classify, self._recipe.frames))

    def dataset(self, videos: Sequence[Video], features: Sequence[Path]) -> list[Scored]:
        refuse_features(features)
        scored = {i: p.sum(1) for i, p, _ in self.footage([v.source for v in videos], "score")}
        return [Scored(scored[index]) for index in range(len(videos))]

    def _keyframes(
        self, sources: Sequence[Path], title: str | None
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


class _Dense:
    """Classifies the window around every frame, from frames that were each embedded once."""

    def __init__(self, classify: parallel.RowMap, frames: int) -> None:
        self._classify, self._frames = classify, frames
        self._waiting: list[np.ndarray] = []
        self._probabilities: list[np.ndarray] = []

    def add(self, clip: np.ndarray) -> None:
        if not self._waiting:
            self._waiting += [clip[0]] * (self._frames // 2)
        self._waiting += list(clip)
        if len(self._waiting) >= self._classify.batch + self._frames:
            self._classify_first(self._classify.batch)

    def finish(self, timeline: Timeline) -> np.ndarray:
        self._waiting += self._waiting[-1:] * self._frames
        self._classify_first(len(self._waiting) - self._frames + 1)
        return np.concatenate(self._probabilities)[timeline.ticks]

    def _classify_first(self, count: int) -> None:
        windows = sliding_window_view(np.stack(self._waiting), self._frames, axis=0)[:count]
        self._probabilities.append(self._classify(windows.swapaxes(1, 2)))
        del self._waiting[:count]
