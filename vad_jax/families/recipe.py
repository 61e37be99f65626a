"""What the training loop needs of a family: its settings, and the pure functions they define."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import optax
from jax import Array

from vad_jax.datasets.splits import parse_fold
from vad_jax.errors import InputError

Variables = dict[str, Any]


class Batch(NamedTuple):
    """One device's share of a batch. Its arrays but `step` have the same leading axis."""

    examples: Array
    labels: Array
    keys: Array  # One per row, the same on any number of devices.
    step: Array
    real: Array  # 0 for a row that only pads the share.
    gather: Callable[[Array], Array]  # From this share's rows to the whole batch's.


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """Settings that every family has. `batch` counts rows over all devices."""

    family: ClassVar[str]
    steps_per_dispatch: ClassVar[int]
    members_per_device: ClassVar[int]  # The most that a sweep trains together.
    # Settings that are only numbers in the arithmetic, so a sweep's members may differ in them.
    traceable: ClassVar[tuple[str, ...]] = ("seed", "learning_rate")

    seed: int = 0
    fold: str | None = None
    validation: float = 0.0
    false_alarms: float = 0.002
    steps: int
    batch: int
    learning_rate: float

    def __post_init__(self) -> None:
        self.require("at least 1", steps=self.steps >= 1, batch=self.batch >= 1)
        self.require("below 2147483648", steps=self.steps < 2**31, batch=self.batch < 2**31)
        self.require("above 0", learning_rate=self.learning_rate > 0)
        self.require("from 0 to 2147483647", seed=0 <= self.seed < 2**31)
        self.require("from 0 to 0.5", validation=0 <= self.validation <= 0.5)
        self.require("above 0 and below 1", false_alarms=0 < self.false_alarms < 1)
        if self.fold is not None:
            parse_fold(self.fold)

    def require(self, what: str, **settings: bool) -> None:
        for name, holds in settings.items():
            if not holds:
                raise InputError(f"{name} is {getattr(self, name)}; it must be {what}")

    def traced(self, settings: Mapping[str, Array]) -> Self:
        """A copy with arrays for some `traceable` settings, which were checked as numbers."""
        copied = copy(self)
        vars(copied).update(settings)
        return copied

    @abstractmethod
    def live(self) -> Self:
        """The settings under which a whole video scores as a stream of it does."""

    @abstractmethod
    def init(self, key: Array, examples: Iterable[np.ndarray], labels: np.ndarray) -> Variables:
        """Fresh `params`, beside any constants taken from the training examples.

        What only training needs goes under `training`, and is left out of the saved model.
        """

    @abstractmethod
    def optimizer(self) -> optax.GradientTransformation: ...

    @abstractmethod
    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """The indices [batch, ...] of one step's examples, from those of each class."""

    @abstractmethod
    def loss(self, variables: Variables, batch: Batch) -> Array:
        """This device's part of the loss. The parts sum to the same on any number of devices."""
