"""From videos to EADN's labelled windows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vad_jax.data.record import ANOMALY, NORMAL, Video
from vad_jax.data.stored import Features
from vad_jax.data.training_set import Inputs, TrainingSet
from vad_jax.digests import content_digest, digest, stamp
from vad_jax.errors import InputError
from vad_jax.recipes.eadn import SIZE, EADNRecipe
from vad_jax.video.clips import Windows
from vad_jax.video.shots import find_shots
from vad_jax.video.sources import require_sources
from vad_jax.video.stream import Stack, collect, read_clips


def choose_frames(keyframes: Sequence[int], truth: np.ndarray, cap: int, seed: int) -> np.ndarray:
    """Up to `cap` frames, in order: the keyframes, then others spread evenly.

    The others come in equal numbers from inside and outside the events, as far as each has
    frames, so that a short event in a long video is not missed.
    """
    rng = np.random.default_rng(seed)

    def spread(frames: np.ndarray, count: int) -> np.ndarray:
        count = min(count, len(frames))
        offset = rng.integers(len(frames) or 1)
        return frames[(np.arange(count) * len(frames) + offset) // (count or 1)]

    mixed = truth.any() and not truth.all()
    chosen = spread(np.array(keyframes), max(1, cap // 2) if mixed else cap)
    rest = np.setdiff1d(np.arange(len(truth)), chosen)
    fewer, more = sorted([rest[truth[rest]], rest[~truth[rest]]], key=len)
    chosen = np.append(chosen, spread(fewer, (cap - len(chosen)) // 2))
    return np.sort(np.append(chosen, spread(more, cap - len(chosen))))


def refuse_features(features: Features) -> None:
    if features:
        raise InputError("EADN reads pixels, not features; leave out the features")


def training_set(recipe: EADNRecipe, videos: Sequence[Video], features: Features) -> TrainingSet:
    """A window's label is that of its middle frame."""
    refuse_features(features)
    sources = [video.source for video in videos]
    require_sources(sources)
    named = [v.label if recipe.labels == "classes" or not v.anomalous else ANOMALY for v in videos]
    classes = (NORMAL, *sorted(set(named) - {NORMAL}))

    def generate() -> Iterator[tuple[int, np.ndarray, int, int]]:
        centres, labels = {}, {}
        for index, segmentation, timeline in find_shots(sources, "shots"):
            video = replace(videos[index], partial=timeline.damage.partial)
            truth = video.truth(len(timeline.times))
            # Seeded by the video and not by the run, so that runs share one prepared set.
            seed = int(digest(video.name), 16)
            frames = choose_frames(segmentation.keyframes, truth, recipe.windows, seed)
            centres[index] = timeline.ticks[frames].tolist()
            labels[index] = (truth[frames] * classes.index(named[index])).tolist()
        cut = Windows((SIZE, SIZE), recipe.frames, [centres[index] for index in range(len(videos))])
        for index, windows, _ in collect(read_clips(sources, cut, "windows"), Stack):
            for n, (window, label) in enumerate(zip(windows, labels[index], strict=True)):
                yield index * recipe.windows + n, window, label, recipe.frames

    def fingerprint(identify: Callable[[Path], str]) -> str:
        labelled = zip(videos, named, strict=True)
        states = [(v.name, identify(v.source), label, v.events) for v, label in labelled]
        return digest("windows", recipe.frames, recipe.windows, states)

    key, places = fingerprint(content_digest), len(videos) * recipe.windows
    inputs = Inputs(key, classes, shape=(recipe.frames, SIZE, SIZE, 3))
    return TrainingSet(inputs, key, np.uint8, places, generate, fingerprint(stamp))
