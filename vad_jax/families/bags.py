"""What all multiple-instance recipes share: bags of segments in pairs, and a scorer of rows."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vad_jax.families.recipe import Recipe, Variables
from vad_jax.models import MILScorer
from vad_jax.models.crops import Crops


@dataclass(frozen=True, kw_only=True)
class BagRecipe(Recipe):
    """docs/recipes.md explains each setting."""

    steps_per_dispatch = 100
    members_per_device = 32

    batch: int = 30  # Pairs of an anomalous and a normal video.
    weights: str = "kinetics"
    crops: Crops = "ten"
    crop_axis: int | None = None
    segments: int = 32
    standardise: bool = False
    score_clips: bool = False
    hidden: tuple[int, ...] = (256, 16)
    dropout: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 1 to 10000", segments=1 <= self.segments <= 10_000)
        self.require("at least 1", hidden=min(self.hidden, default=1) >= 1)
        self.require("at least 0 and below 1", dropout=0 <= self.dropout < 1)
        self.require("0 or 1", crop_axis=self.crop_axis in (None, 0, 1))

    @property
    def model(self) -> MILScorer:
        return MILScorer(self.hidden, self.dropout)

    @property
    @abstractmethod
    def history(self) -> int:
        """How many earlier rows a row's score depends on. It depends on no later one."""

    def live(self) -> Self:
        return replace(self, score_clips=True)

    def init(self, key: Array, examples: Iterable[np.ndarray], labels: np.ndarray) -> Variables:
        bags = iter(examples)
        first = next(bags)
        variables = dict(jax.jit(self.model.init)(key, first))
        if self.standardise:
            variables["statistics"] = _statistics(chain([first], bags))
        return variables

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch, 2]: an anomalous and a normal bag. Bags repeat only if there are too few."""
        drawn = [rng.choice(bags, min(len(bags), self.batch), replace=False) for bags in classes]
        return np.stack([np.resize(bags, self.batch) for bags in drawn[::-1]], axis=1)

    def logits(self, variables: Variables, features: Array, key: Array | None = None) -> Array:
        """The logits [...] of rows [..., channels], each alone, with dropout if there is a key."""
        if self.standardise:
            statistics = variables["statistics"]
            features = (features - statistics["mean"]) * statistics["scale"]
        train, rngs = key is not None, None if key is None else {"dropout": key}
        with jax.default_matmul_precision("highest"):
            return jnp.asarray(self.model.apply(variables, features, train, logits=True, rngs=rngs))

    def smooth(self, logits: Array | np.ndarray) -> Array | np.ndarray:
        """The mean of each row's logit [..., rows] and its `history`, in JAX or NumPy."""
        rows = np.arange(logits.shape[-1])[:, None] - np.arange(self.history + 1)
        return logits[..., rows.clip(0)].mean(-1)


def _statistics(bags: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Each channel's mean and inverse deviation over the training segments."""
    count, total, squares = 0, np.zeros(()), np.zeros(())
    for bag in bags:
        count += len(bag)
        total, squares = total + bag.sum(0, np.float64), squares + (bag**2).sum(0, np.float64)
    variance = np.maximum(squares / count - (total / count) ** 2, 0)
    # The floor keeps a channel that is silent in training from deciding the score later.
    scale = (variance + 0.01 * variance.mean() + 1e-12) ** -0.5
    return {"mean": (total / count).astype(np.float32), "scale": scale.astype(np.float32)}
