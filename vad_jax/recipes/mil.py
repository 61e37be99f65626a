"""RTAD: a scorer of segments, trained from video labels by multiple-instance ranking."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from vad_jax.errors import InputError
from vad_jax.models import MILScorer, losses
from vad_jax.recipes.features import FeatureRecipe
from vad_jax.recipes.recipe import Batch, Terms, Variables, setting


class VideoScorer(MILScorer):
    """A video's logits, each averaged with those of the `context` rows before it."""

    context: int = 0

    def __call__(self, features: Array, mask: Array, train: bool) -> Array:  # type: ignore[override]
        logits = super().__call__(features, train, logits=True)
        rows = np.arange(len(logits))[:, None] - np.arange(self.context + 1)
        return logits[rows.clip(0)].mean(-1)


@dataclass(frozen=True, kw_only=True)
class ScorerRecipe(FeatureRecipe):
    """The settings of the fully connected scorer, which this recipe and `top_k` both train."""

    traceable: ClassVar[tuple[str, ...]] = ("seed", "learning_rate")

    batch: int = 30
    context: int = 0
    hidden: tuple[int, ...] = (256, 16)
    """The widths of the scorer's hidden layers."""
    dropout: float = setting(0.3, ge=0, lt=1)
    """The share of hidden units that are dropped in training."""

    def __post_init__(self) -> None:
        if min(self.hidden, default=1) < 1:
            raise InputError(f"hidden is {self.hidden}; each width must be at least 1")
        if self.pad or self.crop_use == "together":
            raise InputError("this recipe takes neither padded videos nor crops together")

    def model(self) -> nn.Module:
        return VideoScorer(self.hidden, self.dropout, context=self.context)


@dataclass(frozen=True, kw_only=True)
class MILRecipe(ScorerRecipe):
    """Multiple-instance ranking, with Adagrad."""

    traceable = (
        *ScorerRecipe.traceable,
        *("within", "within_warm_up", "smoothness", "sparsity", "weight_decay"),
    )

    steps: int = 10_000
    score_clips: bool = False
    context: int = setting(0, ge=0, le=0)
    dropout_per: Literal["bag", "segment"] = "bag"
    """One dropout mask for all of a bag's segments, or one for each."""
    all_pairs: bool = False
    """Rank each anomalous bag against every normal bag of the batch."""
    within: float = setting(1.0, ge=0)
    """The weight of Eq. 7."""
    within_warm_up: int = setting(0, ge=0)
    """The steps over which the weight of Eq. 7 grows from 0."""
    smoothness: float = setting(8e-5, ge=0)
    """μ₁ of Eq. 8."""
    sparsity: float = setting(8e-5, ge=0)
    """μ₂ of Eq. 8."""
    weight_decay: float = setting(0.01, ge=0)
    """μ₃ of Eq. 9, on the norm of all kernels."""
    squared_decay: bool = False
    """Apply μ₃ to the square of that norm."""

    def optimizer(self) -> optax.GradientTransformation:
        # Optax starts the accumulator at 0.1, which nearly stops gradients as small as these.
        return optax.adagrad(self.learning_rate, initial_accumulator_value=0, eps=1e-16)

    def forward(
        self, variables: Variables, inputs: Array, mask: Array, keys: Array
    ) -> tuple[Array, Variables]:
        """Each segment's logit, except that a normal bag has its top logit in every place."""

        def segment(variables: Variables, features: Array, key: Array) -> Array:
            return self.apply(variables, features[None], jnp.ones(1, bool), key)[0][0]

        # With a mask per segment, dropout's own noise can open the gap that Eq. 7 asks for, and
        # training then stalls for thousands of steps.
        own_masks = self.dropout_per == "segment"
        shape = (2, self.segments) if own_masks else (2,)
        keys = jax.vmap(lambda key: jax.random.split(key, shape), out_axes=1)(keys)
        logits = jax.vmap(jax.vmap(segment, (None, 0, 0 if own_masks else None)), (None, 0, 0))
        anomalous_bags, normal_bags = jnp.unstack(inputs, axis=1)
        anomalous = logits(variables, anomalous_bags, keys[0])
        # Only a normal bag's top segment has a gradient. Scoring it again, with the same
        # dropout, halves the backward pass.
        top = logits(lax.stop_gradient(variables), normal_bags, keys[1]).argmax(1)
        tops = (jnp.arange(len(top))[:, None], top[:, None])
        normal = logits(variables, normal_bags[tops], keys[1][tops] if own_masks else keys[1])
        return jnp.stack(jnp.broadcast_arrays(anomalous, normal), axis=1), {}

    def loss(self, logits: Array, batch: Batch) -> tuple[Array, Terms]:
        """Eq. 9, term by term."""
        anomalous, normal = jnp.split(self.scores(logits), 2)
        if self.all_pairs:
            between = losses.between_bags(anomalous[:, None], normal).mean(1)
        else:
            between = losses.between_bags(anomalous, normal)
        # Eq. 7 rewards a gap in either direction, so Eq. 6 gets a head start to choose which.
        within = self.within * jnp.minimum(1, (batch.step + 1) / (self.within_warm_up + 1))
        terms = {
            "between_bags": between.sum(),
            "within_bag": within * losses.within_bag(anomalous).sum(),
            "smoothness": self.smoothness * losses.roughness(anomalous).sum(),
            "sparsity": self.sparsity * anomalous.sum(),
            "weight_decay": self.weight_decay
            * losses.kernel_norm(batch.params, self.squared_decay),
        }
        return jnp.asarray(sum(terms.values())), terms
