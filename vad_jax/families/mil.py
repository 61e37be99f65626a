"""RTAD: a scorer of segments, trained from video labels by multiple-instance ranking."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from vad_jax import parallel
from vad_jax.families.recipe import Batch, Recipe, Variables
from vad_jax.models import MILScorer, losses
from vad_jax.models.crops import Crops


@dataclass(frozen=True, kw_only=True)
class MILRecipe(Recipe):
    """docs/recipes.md explains each setting."""

    family = "mil"
    steps_per_dispatch = 100

    steps: int = 10_000
    batch: int = 30  # Pairs of an anomalous and a normal video.
    learning_rate: float = 0.001
    weights: str = "kinetics"
    crops: Crops = "ten"
    segments: int = 32
    standardise: bool = False
    score_clips: bool = False
    hidden: tuple[int, ...] = (256, 16)
    dropout: float = 0.3
    dropout_per: Literal["bag", "segment"] = "bag"
    all_pairs: bool = False
    within: float = 1.0
    within_warm_up: int = 0
    smoothness: float = 8e-5
    sparsity: float = 8e-5
    weight_decay: float = 0.01
    squared_decay: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(
            "at least 1", segments=self.segments >= 1, hidden=min(self.hidden, default=1) >= 1
        )
        self.require("at least 0 and below 1", dropout=0 <= self.dropout < 1)
        for weight in "within", "within_warm_up", "smoothness", "sparsity", "weight_decay":
            self.require("at least 0", **{weight: getattr(self, weight) >= 0})

    @property
    def model(self) -> MILScorer:
        return MILScorer(self.hidden, self.dropout)

    def init(self, key: Array, examples: Iterable[np.ndarray], classes: int) -> Variables:
        bags = iter(examples)
        first = next(bags)
        variables = dict(jax.jit(self.model.init)(key, first))
        if self.standardise:
            variables["statistics"] = _statistics(chain([first], bags))
        return variables

    def optimizer(self) -> optax.GradientTransformation:
        # Optax starts the accumulator at 0.1, which all but stalls gradients as small as these.
        return optax.adagrad(self.learning_rate, initial_accumulator_value=0, eps=1e-16)

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch, 2]: an anomalous and a normal bag. Bags repeat only if there are too few."""
        drawn = [rng.choice(bags, min(len(bags), self.batch), replace=False) for bags in classes]
        return np.stack([np.resize(bags, self.batch) for bags in drawn[::-1]], axis=1)

    def scores(self, variables: Variables, features: Array, key: Array | None = None) -> Array:
        """The scores [...] of features [..., channels], with dropout if there is a key."""
        if self.standardise:
            features = (features - variables["statistics"]["mean"]) * variables["statistics"][
                "scale"
            ]
        train, rngs = key is not None, None if key is None else {"dropout": key}
        with jax.default_matmul_precision("highest"):
            return jnp.asarray(self.model.apply(variables, features, train, rngs=rngs))

    def loss(self, variables: Variables, batch: Batch) -> Array:
        # With a mask per segment, dropout's own noise can open the gap that Eq. 7 asks for, and
        # training then stalls for thousands of steps.
        own_masks = self.dropout_per == "segment"
        shape = (2, self.segments) if own_masks else (2,)
        keys = jax.vmap(lambda key: jax.random.split(key, shape))(batch.keys)
        score_bag = jax.vmap(self.scores, (None, 0, 0 if own_masks else None))
        score_bags = jax.vmap(score_bag, (None, 0, 0))
        (anomalous_bags, normal_bags), keys = (
            jnp.unstack(batch.examples, axis=1),
            keys.swapaxes(0, 1),
        )
        anomalous = score_bags(variables, anomalous_bags, keys[0])
        # Only a normal bag's top segment has a gradient. Scoring it again, with the same
        # dropout, halves the backward pass.
        top = score_bags(lax.stop_gradient(variables), normal_bags, keys[1]).argmax(1)
        tops = (jnp.arange(len(top))[:, None], top[:, None])
        normal = score_bags(variables, normal_bags[tops], keys[1][tops] if own_masks else keys[1])

        # Eq. 7 rewards a gap in either direction, so Eq. 6 gets a head start to choose which.
        within = self.within * jnp.minimum(1, (batch.step + 1) / (self.within_warm_up + 1))
        weights = (within, self.smoothness, self.sparsity)
        if self.all_pairs:
            pairs = losses.ranking_loss(anomalous[:, None], parallel.gather(normal), *weights)
            per_pair = (pairs * parallel.gather(batch.real)).sum(1) / self.batch
        else:
            per_pair = losses.ranking_loss(anomalous, normal, *weights)
        decay = self.weight_decay * batch.real.sum() / self.batch
        return losses.objective(
            per_pair * batch.real, variables["params"], decay, self.squared_decay
        )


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
