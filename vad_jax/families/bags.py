"""From videos or stored features to MIL's bags of segments."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from vad_jax.datasets.record import Video
from vad_jax.errors import InputError, raise_all
from vad_jax.families.exchange import Inputs, TrainingSet
from vad_jax.families.mil import MILRecipe
from vad_jax.features.extract import cached_features
from vad_jax.features.extractor import FeatureExtractor
from vad_jax.features.segments import join
from vad_jax.features.sidecar import Extraction
from vad_jax.features.stored import Stored, describe, find_features
from vad_jax.files import digest, stamp
from vad_jax.progress import say
from vad_jax.weights.load import Backbone, full_name, identify, load_i3d


def extracted(
    videos: Sequence[Video], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> list[Stored]:
    """The videos' features in the cache, extracting those that it lacks."""
    files = cached_features([video.source for video in videos], extraction, extractor)
    return describe([(file,) for file in files])


def extractions_of(folders: Sequence[Sequence[Stored]]) -> tuple[Extraction | None, ...]:
    return tuple(first.sidecar.extraction if first.sidecar else None for first, *_ in folders)


def load_backbone(extraction: Extraction, weights: str | Path) -> Backbone:
    backbone = load_i3d(weights)
    if identify(backbone) != extraction.digest:
        raise InputError(f"{weights}: not the weights that made the features; restore them")
    return backbone


def training_set(
    recipe: MILRecipe, videos: Sequence[Video], features: Sequence[Path]
) -> TrainingSet:
    """One bag per video. It reads the videos' labels and never their events."""
    if features:
        folders = [find_features(folder, videos) for folder in features]
        backbone = _backbone_of(extractions_of(folders))
    else:
        backbone = loaded = load_i3d(recipe.weights)
        extraction = Extraction(full_name(recipe.weights), identify(loaded), recipe.crops)
        folders = [extracted(videos, extraction, lambda: FeatureExtractor(loaded, recipe.crops))]

    def generate() -> Iterator[tuple[int, np.ndarray, int]]:
        problems = []
        for place, (video, *streams) in enumerate(zip(videos, *folders, strict=True)):
            try:
                yield (
                    place,
                    join([s.load() for s in streams], recipe.segments),
                    int(video.anomalous),
                )
            except InputError as error:
                problems.append(error)
        raise_all(problems)

    # Our own features are known by their source, so that a cleared cache does not end a run.
    states = [
        s.sidecar.stamp if s.sidecar else [stamp(file) for file in s.files]
        for folder in folders
        for s in folder
    ]
    extractions = extractions_of(folders)
    made = [e and (e.digest, e.crops, e.preprocessing) for e in extractions]
    fingerprint = digest("bags", recipe.segments, [v.anomalous for v in videos], states, made)
    channels = tuple(folder[0].channels for folder in folders)
    inputs = Inputs(fingerprint, channels=channels, extractions=extractions)
    shape = (recipe.segments, sum(channels))
    return TrainingSet(inputs, shape, np.float32, len(videos), generate, backbone)


def _backbone_of(extractions: tuple[Extraction | None, ...]) -> Backbone | None:
    """The weights behind ready-made features, for the run to keep. Training needs none."""
    if len(extractions) != 1 or (extraction := extractions[0]) is None:
        return None
    try:
        return load_backbone(extraction, extraction.weights)
    except InputError:
        say(f"{extraction.weights} is not at hand; this run will need it to score video")
        return None
