"""From videos or stored features to MIL's bags of segments."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from vad_jax import hosts
from vad_jax.datasets.record import Video
from vad_jax.digests import digest, stamp
from vad_jax.errors import InputError, raise_all
from vad_jax.families.bags import BagRecipe
from vad_jax.families.exchange import Inputs, TrainingSet
from vad_jax.features.extract import cached_features, plan
from vad_jax.features.extractor import FeatureExtractor
from vad_jax.features.segments import join
from vad_jax.features.sidecar import Extraction
from vad_jax.features.stored import Features, Stored, describe
from vad_jax.progress import say
from vad_jax.video.shards import own_share
from vad_jax.weights.load import Backbone, identify, load_backbone


def extracted(
    videos: Sequence[Video], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> list[Stored]:
    """The videos' features in the cache, extracting those that it lacks."""
    files = cached_features([video.source for video in videos], extraction, extractor)
    found = describe({video: (file,) for video, file in zip(videos, files, strict=True)})
    raise_all([entry for entry in found.values() if isinstance(entry, InputError)])
    return [entry for entry in found.values() if isinstance(entry, Stored)]


def extractions_of(folders: Sequence[Sequence[Stored]]) -> tuple[Extraction | None, ...]:
    return tuple(first.sidecar.extraction if first.sidecar else None for first, *_ in folders)


def backbone_behind(extraction: Extraction, weights: str | Path) -> Backbone:
    backbone = load_backbone(weights)
    if identify(backbone) != extraction.digest:
        raise InputError(f"{weights}: not the weights that made the features; restore them")
    return backbone


def training_set(recipe: BagRecipe, videos: Sequence[Video], features: Features) -> TrainingSet:
    """One bag per video. It reads the videos' labels and never their events."""
    if features:
        folders = features.of(videos)
        backbone = _backbone_to_keep(extractions_of(folders))
    else:
        loaded, extraction = plan(recipe.weights, recipe.crops)
        backbone, extractor = loaded, partial(FeatureExtractor, loaded, recipe.crops)

        def extract_share() -> None:
            sources = [video.source for video in videos]
            cached_features([sources[i] for i in own_share(sources)], extraction, extractor)

        if hosts.count() > 1:
            hosts.together(extract_share)
        folders = [extracted(videos, extraction, extractor)]

    def generate() -> Iterator[tuple[int, np.ndarray, int]]:
        problems = []
        for place, (video, *streams) in enumerate(zip(videos, *folders, strict=True)):
            try:
                bag = join([stream.load() for stream in streams], recipe.segments)
                yield place, bag, int(video.anomalous)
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
    made = [e and e.key for e in extractions]
    fingerprint = digest("bags", recipe.segments, [v.anomalous for v in videos], states, made)
    channels = tuple(folder[0].channels for folder in folders)
    inputs = Inputs(fingerprint, channels=channels, extractions=extractions)
    shape = (recipe.segments, sum(channels))
    return TrainingSet(inputs, shape, np.float32, len(videos), generate, backbone)


def _backbone_to_keep(extractions: tuple[Extraction | None, ...]) -> Backbone | None:
    """The weights behind ready-made features, for the run to keep. Training needs none."""
    if len(extractions) != 1 or (extraction := extractions[0]) is None:
        return None
    try:
        return backbone_behind(extraction, extraction.weights)
    except InputError:
        say(f"{extraction.weights} is not at hand; this run will need it to score video")
        return None
