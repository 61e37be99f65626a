"""A trained MIL scorer's score for every frame."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from vad_jax import parallel
from vad_jax.datasets.record import Video
from vad_jax.errors import InputError
from vad_jax.families import bags
from vad_jax.families.exchange import Inputs, Scored
from vad_jax.families.mil import MILRecipe
from vad_jax.families.recipe import Variables
from vad_jax.features.extract import video_features
from vad_jax.features.extractor import FeatureExtractor
from vad_jax.features.segments import join
from vad_jax.features.sidecar import Extraction
from vad_jax.features.stored import Stored, find_features
from vad_jax.video.clips import CLIP
from vad_jax.video.decode import count_frames
from vad_jax.video.timeline import Timeline

ROWS = 256  # Per device and call.


class MILScoring:
    def __init__(
        self, recipe: MILRecipe, variables: Variables, inputs: Inputs, backbone: Path
    ) -> None:
        self._recipe, self._inputs, self._backbone = recipe, inputs, backbone
        self._score_rows = parallel.RowMap(recipe.scores, variables, ROWS)

    def footage(
        self, sources: Sequence[Path], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        features = video_features(self._extractor, sources, title, keep=lambda crops: crops.mean(0))
        for index, clips, timeline in features:
            scores = self._scores([clips], len(timeline.times), timeline.frames_per_clip(CLIP))
            yield index, scores[:, None], timeline

    def dataset(self, videos: Sequence[Video], features: Sequence[Path]) -> list[Scored]:
        if not features:
            folders = [bags.extracted(videos, self._extraction, lambda: self._extractor)]
        else:
            folders = [find_features(folder, videos) for folder in features]
            given = tuple(folder[0].channels for folder in folders), bags.extractions_of(folders)
            if given != (trained := (self._inputs.channels, self._inputs.extractions)):
                raise InputError(
                    f"{features[0]}: these features have {_describe(*given)}, but the run was "
                    f"trained on {_describe(*trained)}; give it features made the same way"
                )
        return [
            self._stored(video, streams) for video, *streams in zip(videos, *folders, strict=True)
        ]

    def _stored(self, video: Video, streams: list[Stored]) -> Scored:
        first, loaded = streams[0], [stream.load() for stream in streams]
        if sidecar := next((stream.sidecar for stream in streams if stream.sidecar), None):
            return Scored(self._scores(loaded, sidecar.frames, np.array(sidecar.frames_per_clip)))
        stated = count_frames(video.source) if video.source.exists() else video.frames
        if any(stream.pooled for stream in streams):
            if stated is None:
                raise InputError(
                    f"{first.files[0]}: pooled features do not tell how many frames {video.name} "
                    "has; supply the video, or its count in a manifest's frames column"
                )
            return Scored(self._scores(loaded, stated, None))
        frames = stated or first.rows * CLIP
        if abs(frames - first.rows * CLIP) > 2 * CLIP:
            raise InputError(
                f"{first.files[0]}: {first.rows} clips of {CLIP} frames do not fit the {frames} "
                f"frames of {video.name}; extract it again"
            )
        # Tools pad or drop a last, short clip: the last clip takes whatever frames remain.
        counts = np.diff(np.minimum(np.arange(first.rows) * CLIP, frames), append=frames)
        return Scored(self._scores(loaded, frames, counts), estimated=stated is None)

    def _scores(
        self, streams: list[np.ndarray], frames: int, counts: np.ndarray | None
    ) -> np.ndarray:
        """`counts` are the frames of each clip, where clips are known."""
        lengths = {len(rows) for rows in streams}
        if self._recipe.score_clips and counts is not None and lengths == {len(counts)}:
            return np.repeat(self._score_rows(join(streams, None)), counts)
        scores = self._score_rows(join(streams, self._recipe.segments))
        return scores[np.arange(frames) * len(scores) // frames]

    @property
    def _extraction(self) -> Extraction:
        extraction, *others = self._inputs.extractions
        if extraction is None or others:
            origin = "several folders of features" if extraction else "another tool's features"
            raise InputError(
                f"{self._backbone.parent}: this run was trained on {origin}, which vad_jax cannot "
                "make from video; evaluate it with --features, or train on the videos themselves"
            )
        return extraction

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        extraction = self._extraction
        weights = self._backbone if self._backbone.exists() else extraction.weights
        return FeatureExtractor(bags.load_backbone(extraction, weights), extraction.crops)


def _describe(channels: tuple[int, ...], extractions: tuple[Extraction | None, ...]) -> str:
    pairs = zip(channels, extractions, strict=True)
    return " and ".join(f"{width} channels from {made or 'another tool'}" for width, made in pairs)
