"""From videos or stored features to the bags that a `FeatureRecipe` trains on."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path

import numpy as np

from vad_jax.backbones.backbone import Backbone
from vad_jax.backbones.extractor import FeatureExtractor
from vad_jax.backbones.load import load_backbone
from vad_jax.data.extract import cached_features, plan
from vad_jax.data.record import Video
from vad_jax.data.shards import own_share
from vad_jax.data.sidecar import Extraction
from vad_jax.data.stored import Features, Stored, describe
from vad_jax.data.training_set import Inputs, TrainingSet
from vad_jax.digests import content_digest, digest, stamp
from vad_jax.errors import InputError, raise_all
from vad_jax.files import AnyPath
from vad_jax.parallel import hosts
from vad_jax.progress import say
from vad_jax.recipes.features import FeatureRecipe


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


def backbone_behind(extraction: Extraction, weights: AnyPath) -> Backbone:
    backbone = load_backbone(weights)
    if backbone.digest != extraction.digest:
        raise InputError(f"{weights}: not the weights, or the code, that made the features")
    return backbone


def training_set(recipe: FeatureRecipe, videos: Sequence[Video], features: Features) -> TrainingSet:
    """A bag per video, or per crop. It reads the videos' labels and never their events."""
    if features:
        folders = features.of(videos)
        backbone = _backbone_to_keep(extractions_of(folders))
    else:
        backbone, extraction = plan(recipe.weights, recipe.crops)
        extractor = partial(FeatureExtractor, backbone, recipe.crops)

        def extract_share() -> None:
            sources = [video.source for video in videos]
            cached_features([sources[i] for i in own_share(sources)], extraction, extractor)

        if hosts.count() > 1:
            hosts.together(extract_share)
        folders = [extracted(videos, extraction, extractor)]

    def bags(index: int) -> np.ndarray:
        loaded = [folder[index].load(recipe.crop_use == "mean") for folder in folders]
        rows = recipe.rows(loaded, pooled=True)
        return rows.swapaxes(0, 1) if recipe.crop_use == "samples" else rows[None]

    count, _, *row = bags(0).shape

    def generate() -> Iterator[tuple[int, np.ndarray, int, int]]:
        problems = []
        for index, video in enumerate(videos):
            try:
                if (len(found := bags(index)), *found.shape[2:]) != (count, *row):
                    raise InputError(f"{video.name} and {videos[0].name} differ in their crops")
                for place, bag in enumerate(found, start=index * count):
                    padding = np.zeros((recipe.segments - len(bag), *row), np.float32)
                    yield place, np.concatenate([bag, padding]), int(video.anomalous), len(bag)
            except InputError as error:
                problems.append(error)
        raise_all(problems)

    extractions = extractions_of(folders)

    def fingerprint(identify: Callable[[Path], str]) -> str:
        """Our own features are known by their source, so a cleared cache does not end a run."""
        given = [
            x.sidecar.stamp if x.sidecar else list(map(identify, x.files)) for x in chain(*folders)
        ]
        states = given if features else [identify(video.source) for video in videos]
        made = [extraction and extraction.key for extraction in extractions]
        return digest("bags", recipe.segments, [v.anomalous for v in videos], states, made)

    channels, shape = tuple(x[0].channels for x in folders), (recipe.segments, *row)
    inputs = Inputs(
        fingerprint(content_digest), channels=channels, extractions=extractions, shape=shape
    )
    # A recipe may make rows in its own way, so the key has its shortest and longest video's bags.
    lengths = [entry.rows for entry in folders[0]]
    samples = [
        sha256(bags(int(pick(lengths))).tobytes()).hexdigest() for pick in (np.argmin, np.argmax)
    ]
    key, places = digest(inputs.fingerprint, samples), len(videos) * count
    return TrainingSet(inputs, key, np.float32, places, generate, fingerprint(stamp), backbone)


def _backbone_to_keep(extractions: tuple[Extraction | None, ...]) -> Backbone | None:
    """The weights behind ready-made features, for the run to keep. Training needs none."""
    if len(extractions) != 1 or (extraction := extractions[0]) is None:
        return None
    try:
        return backbone_behind(extraction, extraction.weights)
    except InputError as error:
        say(f"this run will need its backbone to score video ({error})")
        return None
