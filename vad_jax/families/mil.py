"""RTAD: a scorer of segments, trained from video labels by multiple-instance ranking."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from vad_jax.families.bags import BagRecipe
from vad_jax.families.recipe import Batch, Variables
from vad_jax.models import losses

WEIGHTS = ("within", "within_warm_up", "smoothness", "sparsity", "weight_decay")


@dataclass(frozen=True, kw_only=True)
class MILRecipe(BagRecipe):
    """docs/recipes.md explains each setting."""

    family = "mil"
    traceable = (*BagRecipe.traceable, *WEIGHTS)

    steps: int = 10_000
    learning_rate: float = 0.001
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
        self.require("at least 0", **{weight: getattr(self, weight) >= 0 for weight in WEIGHTS})

    @property
    def history(self) -> int:
        return 0

    def optimizer(self) -> optax.GradientTransformation:
        # Optax starts the accumulator at 0.1, which all but stalls gradients as small as these.
        return optax.adagrad(self.learning_rate, initial_accumulator_value=0, eps=1e-16)

    def scores(self, variables: Variables, features: Array, key: Array | None = None) -> Array:
        return jax.nn.sigmoid(self.logits(variables, features, key))

    def loss(self, variables: Variables, batch: Batch) -> Array:
        # With a mask per segment, dropout's own noise can open the gap that Eq. 7 asks for, and
        # training then stalls for thousands of steps.
        own_masks = self.dropout_per == "segment"
        shape = (2, self.segments) if own_masks else (2,)
        keys = jax.vmap(lambda key: jax.random.split(key, shape), out_axes=1)(batch.keys)
        score_bag = jax.vmap(self.scores, (None, 0, 0 if own_masks else None))
        score_bags = jax.vmap(score_bag, (None, 0, 0))
        anomalous_bags, normal_bags = jnp.unstack(batch.examples, axis=1)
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
            pairs = losses.ranking_loss(anomalous[:, None], batch.gather(normal), *weights)
            per_pair = (pairs * batch.gather(batch.real)).sum(1) / self.batch
        else:
            per_pair = losses.ranking_loss(anomalous, normal, *weights)
        decay = self.weight_decay * batch.real.sum() / self.batch
        return losses.objective(
            per_pair * batch.real, variables["params"], decay, self.squared_decay
        )
