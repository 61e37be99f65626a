"""A trained MIL scorer's score for every frame."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from vad_jax import parallel
from vad_jax.datasets.record import Video
from vad_jax.errors import InputError
from vad_jax.families import bag_sets
from vad_jax.families.bags import BagRecipe
from vad_jax.families.exchange import Inputs, Live, Scored
from vad_jax.families.recipe import Variables
from vad_jax.features.extract import video_features
from vad_jax.features.extractor import FeatureExtractor
from vad_jax.features.segments import fits, frames_per_clip, join, spread
from vad_jax.features.sidecar import Extraction
from vad_jax.features.stored import Features, Stored, misfit
from vad_jax.models.crops import CLIP_SHAPE
from vad_jax.video.decode import count_frames
from vad_jax.video.sources import Source
from vad_jax.video.timeline import CLIP, Timeline
from vad_jax.weights.load import Backbone

ROWS = 64  # Per device and call.


class MILScoring:
    def __init__(
        self, recipe: BagRecipe, variables: Variables, inputs: Inputs, backbone: Path
    ) -> None:
        self._recipe, self._inputs, self._backbone_file = recipe, inputs, backbone
        self._logits = parallel.RowMap(recipe.logits, variables, ROWS)

    def footage(
        self, sources: Sequence[Source], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        features = video_features(self._extractor, sources, title, keep=lambda crops: crops.mean(0))
        for index, clips, timeline in features:
            scores = self._scores([clips], len(timeline.times), timeline.frames_per_clip(CLIP))
            yield index, scores[:, None], timeline

    def dataset(self, videos: Sequence[Video], features: Features) -> list[Scored]:
        if not features:
            folders = [bag_sets.extracted(videos, self._extraction, lambda: self._extractor)]
        else:
            folders = features.of(videos)
            given = tuple(f[0].channels for f in folders), bag_sets.extractions_of(folders)
            if given != (trained := (self._inputs.channels, self._inputs.extractions)):
                raise InputError(
                    f"{features.folders[0]}: these features have {_describe(*given)}, but the run "
                    f"was trained on {_describe(*trained)}; give it features made the same way"
                )
        return [
            self._stored(video, streams) for video, *streams in zip(videos, *folders, strict=True)
        ]

    def live(self) -> Live:
        return _Live(self._one_clip, self._rows, self._recipe.history)

    def _stored(self, video: Video, streams: list[Stored]) -> Scored:
        first, loaded = streams[0], [stream.load() for stream in streams]
        pooled = any(stream.pooled for stream in streams)
        if sidecar := next((stream.sidecar for stream in streams if stream.sidecar), None):
            known = None if pooled else np.array(sidecar.frames_per_clip)
            return Scored(self._scores(loaded, sidecar.frames, known))
        stated = count_frames(video.source) if video.source.exists() else video.frames
        frames = stated or first.rows * CLIP
        if not pooled and not fits(first.rows, frames):
            raise misfit(first, video, frames)
        counts = None if pooled else frames_per_clip(first.rows, frames)
        return Scored(self._scores(loaded, frames, counts), estimated=stated is None)

    def _scores(
        self, streams: list[np.ndarray], frames: int, counts: np.ndarray | None
    ) -> np.ndarray:
        """`counts` are the frames of each clip, where clips are known."""
        if self._recipe.score_clips and counts is not None:
            # Flow often has a clip fewer than RGB.
            even = [x.take(np.arange(len(counts)), 0, mode="clip") for x in streams]
            return np.repeat(self._rows(join(even, None)), counts)
        return spread(self._rows(join(streams, self._recipe.segments)), frames)

    def _rows(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -self._recipe.smooth(self._logits(rows))))

    @property
    def _extraction(self) -> Extraction:
        extraction, *others = self._inputs.extractions
        if extraction is None or others:
            origin = "several folders of features" if extraction else "another tool's features"
            raise InputError(
                f"{self._backbone_file.parent}: this run was trained on {origin}, which vad_jax "
                "cannot make from video; evaluate it with --features, or train on the videos"
            )
        return extraction

    def _backbone(self) -> Backbone:
        extraction, file = self._extraction, self._backbone_file
        return bag_sets.backbone_behind(extraction, file if file.exists() else extraction.weights)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self._backbone(), self._extraction.crops)

    @cached_property
    def _one_clip(self) -> FeatureExtractor:
        return FeatureExtractor(self._backbone(), self._extraction.crops, batch_size=1)


class _Live:
    size = CLIP_SHAPE[1:3]

    def __init__(
        self, extract: FeatureExtractor, score: Callable[[np.ndarray], np.ndarray], history: int
    ) -> None:
        self._extract, self._score = extract, score
        self._recent = deque[np.ndarray](maxlen=history + 1)

    def push(self, clip: np.ndarray) -> np.ndarray:
        self._recent.append(self._extract(clip[None])[0].mean(0))
        return np.full((CLIP, 1), self._score(join([np.array(self._recent)], None))[-1])

    def flush(self) -> np.ndarray:
        return np.empty((0, 1), np.float32)


def _describe(channels: tuple[int, ...], extractions: tuple[Extraction | None, ...]) -> str:
    pairs = zip(channels, extractions, strict=True)
    return " and ".join(f"{width} channels from {made or 'another tool'}" for width, made in pairs)
