"""The probabilities of every frame, by a trained EADN."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from vad_jax.data.record import Video
from vad_jax.data.stored import Features
from vad_jax.errors import InputError
from vad_jax.parallel import devices
from vad_jax.recipes.eadn import SIZE, classify, embed
from vad_jax.recipes.recipe import Variables
from vad_jax.runs.folder import Run
from vad_jax.runs.watching import Live
from vad_jax.runs.windows import refuse_features
from vad_jax.video.clips import Clips, Cutter, Windows
from vad_jax.video.shots import find_shots
from vad_jax.video.sources import Source
from vad_jax.video.stream import Stack, collect, map_clips
from vad_jax.video.timeline import Damage, Timeline

CLIPS = Clips((SIZE, SIZE), 16)  # Each frame goes through the CNN once, in clips of this many.
WINDOWS = 128  # Per device and call of the LSTM.


class WindowScorer:
    """It has the methods of `FeatureScorer`."""

    def __init__(self, run: Run) -> None:
        self._recipe: Any = run.recipe
        self._embed = devices.RowMap(embed, None, 4 if devices.on_cpu() else 32)
        self._classify = devices.RowMap(classify, None, WINDOWS)
        self.damage: dict[Source, Damage] = {}

    def use(self, variables: Variables) -> None:
        self._embed.shared = self._classify.shared = devices.replicate(variables)

    def footage(
        self, sources: Sequence[Source], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        if self._recipe.mode == "keyframe":
            return self._keyframes(sources, title)
        items = map_clips(self._embed, sources, CLIPS, title)
        return collect(items, lambda: _Dense(self._classify, self._cutter()))

    def read(self, videos: Sequence[Video], features: Features) -> Iterator[Source]:
        refuse_features(features)
        return (video.source for video in videos)

    def score(self, videos: Iterable[Source], title: str | None = None) -> Iterator[np.ndarray]:
        sources, scores = list(videos), {}
        for index, probabilities, timeline in self.footage(sources, title):
            scores[index], self.damage[sources[index]] = probabilities.sum(1), timeline.damage
        return (scores[index] for index in range(len(scores)))

    def live(self) -> Live:
        one_clip = devices.RowMap(embed, self._embed.shared, 1)
        windows = devices.RowMap(classify, self._embed.shared, CLIPS.frames)
        return Live(CLIPS, lambda clip: one_clip(clip[None])[0], self._cutter, windows)

    def _cutter(self) -> Cutter:
        return Cutter(self._recipe.frames, before=self._recipe.frames // 2)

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
        cut = Windows(CLIPS.size, self._recipe.frames, centres)
        items = map_clips(self._embed, [sources[i] for i in indices], cut, title)
        for n, embedded, timeline in collect(items, Stack):
            yield indices[n], np.repeat(self._classify(embedded), lengths[n], axis=0), timeline
        if failure:
            raise failure


class _Dense:
    """Classifies the window around each frame of a video, in full batches."""

    def __init__(self, classify: devices.RowMap, cutter: Cutter) -> None:
        self._classify, self._cutter = classify, cutter
        self._windows: list[list[np.ndarray]] = []
        self._probabilities: list[np.ndarray] = []

    def add(self, clip: np.ndarray) -> None:
        self._windows += self._cutter.add(clip)
        if len(self._windows) > (batch := self._classify.batch):
            self._probabilities.append(self._classify(self._windows[:batch]))
            del self._windows[:batch]

    def finish(self, timeline: Timeline) -> np.ndarray:
        self._probabilities.append(self._classify(self._windows + self._cutter.finish()))
        return np.concatenate(self._probabilities)[timeline.ticks]
