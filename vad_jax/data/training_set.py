"""A training set before it is read, and what a run remembers of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from vad_jax.backbones.backbone import Backbone
from vad_jax.data.record import ANOMALY, NORMAL
from vad_jax.data.sidecar import Extraction


@dataclass(frozen=True)
class Inputs:
    """What a run was trained on, and so what it can score.

    Attributes:
        fingerprint: changes when the training data does.
        classes: `normal` first.
        channels: the width of each folder of features.
        extractions: how each was made, or None where another tool made it.
        shape: of one example.
    """

    fingerprint: str
    classes: tuple[str, ...] = (NORMAL, ANOMALY)
    channels: tuple[int, ...] = ()
    extractions: tuple[Extraction | None, ...] = ()
    shape: tuple[int, ...] = field(default=(), compare=False)

    @property
    def from_video(self) -> bool:
        """Whether vad_jax can make such inputs from a video."""
        return len(self.extractions) <= 1 and None not in self.extractions


@dataclass(frozen=True)
class TrainingSet:
    """Examples of one shape: float32 features, or uint8 frames [..., height, width, 3].

    Attributes:
        key: changes when the examples do.
        generate: gives each example's place, which is unique and below `places`, the example, its
            class, and how many of its rows are not padding. Frames may come in any order.
        old_fingerprint: as a run of format 1 made it, from the files' paths and times.
    """

    inputs: Inputs
    key: str
    dtype: type[np.generic]
    places: int
    generate: Callable[[], Iterator[tuple[int, np.ndarray, int, int]]]
    old_fingerprint: str
    backbone: Backbone | None = None

    def continues(self, earlier: Inputs) -> bool:
        """Whether a run that began on `earlier` can go on with these examples."""
        return earlier in (self.inputs, replace(self.inputs, fingerprint=self.old_fingerprint))
