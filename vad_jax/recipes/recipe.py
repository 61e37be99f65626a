"""What training needs of a recipe: its settings, and the pure functions that they define."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import optax
from jax import Array

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

Variables = dict[str, Any]
Terms = dict[str, Array]

# Collections that a recipe takes from the training examples. The second is not saved in the model.
CONSTANTS = STATISTICS, TRAINING_ONLY = "statistics", "training"


def setting(default: Any, **limits: float) -> Any:
    """A field with limits, named as in pydantic. They also hold where a subclass redefines it."""
    return field(default=default, metadata=limits)


class Examples(NamedTuple):
    """Training examples of one shape.

    Attributes:
        inputs: [examples, rows, ...], such as features [videos, rows, channels].
        labels: [examples], 0 for normal.
        mask: [examples, rows], false where a row is padding.
    """

    inputs: Any
    labels: Any
    mask: Any

    def take(self, index: np.ndarray) -> Examples:
        """The batch at the indices that `sample` gives."""
        return Examples(self.inputs[index], self.labels[index], self.mask[index])


class Batch(NamedTuple):
    """What a loss knows about the whole batch, besides the model's outputs."""

    labels: Int[Array, " videos"]
    mask: Bool[Array, "videos rows"]
    step: Int[Array, ""]
    params: Variables  # For a penalty on the weights.

    @property
    def anomalous(self) -> Bool[Array, " videos"]:
        return self.labels > 0


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """A method. Every field is a setting, in recipe files, on the command line and in sweeps."""

    reads: ClassVar[str]  # "features" or "windows"
    # Settings that are only numbers in the arithmetic. A sweep trains runs that differ only in
    # these with one compiled program, in which they are arrays.
    traceable: ClassVar[tuple[str, ...]] = ("seed",)

    seed: int = setting(0, ge=0, lt=2**31)
    """Decides the first weights, the batches, dropout and augmentation."""
    steps: int = setting(1000, ge=1, lt=2**31)
    """How many batches to train on."""
    batch: int = setting(32, ge=1, lt=2**31)
    """Pairs of an anomalous and a normal video (for EADN, windows), over all devices."""
    learning_rate: float = setting(1e-3, gt=0)
    """The optimiser's highest learning rate."""

    def optimizer(self) -> optax.GradientTransformation:
        """Adam with cosine decay."""
        shape = optax.cosine_decay_schedule(1, self.steps)
        # A bias before a batch norm has no gradient but rounding noise. With Adam's usual epsilon,
        # it would follow that noise, which differs with the number of devices.
        return optax.adam(lambda step: self.learning_rate * shape(step), eps=1e-6)

    @abstractmethod
    def init(self, key: Array, examples: Examples) -> Variables:
        """Fresh `params`, the model's other collections, and any of the `CONSTANTS`."""

    @abstractmethod
    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """The indices [batch, group] of one step's examples, from the indices of each class."""

    @abstractmethod
    def forward(
        self, variables: Variables, inputs: Array, mask: Array, keys: Array
    ) -> tuple[Any, Variables]:
        """The model's outputs in training for some groups, and its updated collections.

        `inputs` and `mask` lead with [groups, group], and there is a key for each group. The
        outputs lead with [groups, n], for the first n examples of each group.
        """

    @abstractmethod
    def loss(self, outputs: Any, batch: Batch) -> tuple[Array, Terms]:
        """The whole batch's loss, and named terms for the log.

        Arrays lead with [videos]: the first example of every group, then the second, and so on.
        """

    def probe(self, variables: Variables, shape: tuple[int, ...]) -> tuple[float, ...]:
        """Some scores of a fixed example. A run keeps them, to notice a change in the code."""
        return ()

    @abstractmethod
    def live(self) -> Self:
        """The settings under which a whole video scores as a stream of it does."""
