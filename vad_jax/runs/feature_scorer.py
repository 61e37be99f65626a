"""The score of every frame, by a trained `FeatureRecipe`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vad_jax.backbones.extractor import FeatureExtractor
from vad_jax.data.extract import clips_for, video_features
from vad_jax.data.record import Video
from vad_jax.data.sidecar import Extraction
from vad_jax.data.stored import CLIP, Features, Stored, fits, frames_per_clip, misfit, spread
from vad_jax.errors import InputError
from vad_jax.parallel import devices
from vad_jax.recipes.features import FeatureRecipe
from vad_jax.recipes.recipe import Variables
from vad_jax.runs import bags
from vad_jax.runs.folder import BACKBONE, Run
from vad_jax.runs.padding import WholeVideos
from vad_jax.runs.watching import Live
from vad_jax.video.clips import Cutter
from vad_jax.video.decode import count_frames
from vad_jax.video.sources import Source
from vad_jax.video.timeline import Damage, Timeline

WINDOWS = 64  # Per device and call.


class Loaded(NamedTuple):
    """A video's features from each folder, its frame count, and each clip's frames if known."""

    folders: list[np.ndarray]
    frames: int
    counts: np.ndarray | None


class FeatureScorer:
    def __init__(self, run: Run) -> None:
        self._run, self._inputs = run, run.inputs
        self._recipe = cast(FeatureRecipe, run.recipe)
        self._whole = WholeVideos(self._recipe)
        self.damage: dict[Source, Damage] = {}  # Of the labelled videos that have been scored.

        def last_score(variables: Variables, window: Array) -> Array:
            return self._recipe.predict(variables, window, jnp.ones(len(window), bool))[0][-1]

        self._windows = devices.RowMap(jax.vmap(last_score, (None, 0)), None, WINDOWS)

    def use(self, variables: Variables) -> None:
        self._variables = jax.device_put(variables)
        self._windows.shared = devices.replicate(variables)
        self._whole.retest()

    def footage(
        self, sources: Sequence[Source], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        """Each source's index, probabilities [frames, classes except normal] and timeline."""
        span = clips_for(self._extractor).span
        for index, clips, timeline in video_features(self._extractor, sources, title, self._keep):
            [scores] = self.score(
                [Loaded([clips], len(timeline.times), timeline.frames_per_clip(span))]
            )
            yield index, scores[:, None], timeline

    def read(self, videos: Sequence[Video], features: Features) -> Iterator[Loaded]:
        """What `score` needs of labelled videos. It does not depend on the variables."""
        if not features:
            folders = [bags.extracted(videos, self._extraction, lambda: self._extractor)]
        else:
            folders = features.of(videos)
            given = tuple(f[0].channels for f in folders), bags.extractions_of(folders)
            if given != (trained := (self._inputs.channels, self._inputs.extractions)):
                raise InputError(
                    f"{features.folders[0]}: these features have {_describe(*given)}, but the run "
                    f"was trained on {_describe(*trained)}; give it features made the same way"
                )
        return (self._load(video, files) for video, *files in zip(videos, *folders, strict=True))

    def score(self, videos: Iterable[Loaded], title: str | None = None) -> Iterator[np.ndarray]:
        """Each video's scores [frames]."""
        for folders, frames, counts in videos:
            by_clip = self._recipe.score_clips and counts is not None
            rows = self._recipe.rows(folders, pooled=not by_clip)
            if self._recipe.context is None:
                scores = self._whole(self._variables, rows)
            else:
                scores = self._windows(_cutter(self._recipe.context).add(rows))
            if by_clip and counts is not None:
                yield np.repeat(scores.take(range(len(counts)), mode="clip"), counts)
            else:
                yield spread(scores, frames)

    def live(self) -> Live:
        """For a scorer whose recipe is its own `live()`."""
        extract = self._load_extractor(batch_size=1)
        clips = clips_for(extract)
        return Live(
            clips,
            embed=lambda clip: self._recipe.rows([self._keep(extract(clip[None])[0])[None]], False),
            cutter=lambda: _cutter(self._recipe.context),
            classify=lambda windows: self._windows(windows).repeat(clips.span)[:, None],
        )

    def _keep(self, crops: np.ndarray) -> np.ndarray:
        return crops.mean(0, keepdims=True) if self._recipe.crop_use == "mean" else crops

    def _load(self, video: Video, files: list[Stored]) -> Loaded:
        first, loaded = files[0], [x.load(self._recipe.crop_use == "mean") for x in files]
        pooled = any(x.pooled for x in files)
        if sidecar := next((x.sidecar for x in files if x.sidecar), None):
            self.damage[video.source] = sidecar.damage
            return Loaded(
                loaded, sidecar.frames, None if pooled else np.array(sidecar.frames_per_clip)
            )
        self.damage[video.source] = damage = Damage()
        stated = count_frames(video.source, damage) if video.source.exists() else video.frames
        span = first.span or CLIP
        frames = stated or first.rows * span
        if not pooled and not fits(first.rows, frames, span):
            raise misfit(first, video, frames)
        return Loaded(loaded, frames, None if pooled else frames_per_clip(first.rows, frames, span))

    @property
    def _extraction(self) -> Extraction:
        if not ((extraction := self._inputs.extractions[0]) and self._inputs.from_video):
            origin = "several folders of features" if extraction else "another tool's features"
            raise InputError(
                f"{self._run.folder}: this run was trained on {origin}, which vad_jax cannot "
                "make from video; evaluate it on such features, or train on the videos"
            )
        return extraction

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return self._load_extractor()

    def _load_extractor(self, batch_size: int | None = None) -> FeatureExtractor:
        extraction, file = self._extraction, self._run.folder / BACKBONE
        backbone = bags.backbone_behind(extraction, file if file.exists() else extraction.weights)
        return FeatureExtractor(backbone, extraction.crops, batch_size=batch_size)


def _cutter(context: Any) -> Cutter:
    return Cutter(context + 1, before=context)


def _describe(channels: tuple[int, ...], extractions: tuple[Extraction | None, ...]) -> str:
    pairs = zip(channels, extractions, strict=True)
    return " and ".join(f"{width} channels from {made or 'another tool'}" for width, made in pairs)
