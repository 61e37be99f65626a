"""What a family hands to training and to scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from vad_jax.datasets.record import ANOMALY, NORMAL, Video
from vad_jax.features.sidecar import Extraction
from vad_jax.features.stored import Features
from vad_jax.video.sources import Source
from vad_jax.video.timeline import Timeline
from vad_jax.weights.load import Backbone


@dataclass(frozen=True)
class Inputs:
    """What a run was trained on, and so what it can score.

    Attributes:
        fingerprint: changes when the training examples do.
        classes: `normal` first.
        channels: the width of each folder of features.
        extractions: how each was made, or None where another tool made it.
    """

    fingerprint: str
    classes: tuple[str, ...] = (NORMAL, ANOMALY)
    channels: tuple[int, ...] = ()
    extractions: tuple[Extraction | None, ...] = ()


@dataclass(frozen=True)
class TrainingSet:
    """Examples of one shape: float32 features, or uint8 frames [..., height, width, 3].

    `generate` runs once, in any order. It gives each example's place, which is unique and below
    `places`, then the example and its class.
    """

    inputs: Inputs
    shape: tuple[int, ...]
    dtype: type[np.generic]
    places: int
    generate: Callable[[], Iterator[tuple[int, np.ndarray, int]]]
    backbone: Backbone | None = None


class Scored(NamedTuple):
    """A labelled video's score for each frame, and whether the frame count is a guess."""

    scores: np.ndarray
    estimated: bool = False


class Live(Protocol):
    """Scores one unbroken stretch of footage as it arrives, at 30 fps."""

    size: tuple[int, int]

    def push(self, clip: np.ndarray) -> np.ndarray:
        """Takes 16 frames of `size`, and gives the probabilities of the next frames it can."""

    def flush(self) -> np.ndarray:
        """The probabilities of the frames that were waiting for later ones."""


class Scorer(Protocol):
    def footage(
        self, sources: Sequence[Source], title: str | None
    ) -> Iterator[tuple[int, np.ndarray, Timeline]]:
        """Each source's index, probabilities [frames, classes but normal] and timeline."""

    def dataset(self, videos: Sequence[Video], features: Features) -> list[Scored]:
        """The same scores for labelled videos, from stored features where the family has any."""

    def live(self) -> Live: ...
