"""Our multiple-instance recipe: cross-entropy on each bag's top segments, with scenes swapped."""

from dataclasses import dataclass
from itertools import islice

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from vad_jax.errors import InputError
from vad_jax.models import losses
from vad_jax.recipes.mil import ScorerRecipe
from vad_jax.recipes.recipe import (
    STATISTICS,
    TRAINING_ONLY,
    Batch,
    Examples,
    Terms,
    Variables,
    setting,
)

MAX_SCENES, SCENE_AXES = 4096, 768


@dataclass(frozen=True, kw_only=True)
class TopKRecipe(ScorerRecipe):
    """Cross-entropy on each bag's top segments, with Adam and cosine decay."""

    traceable = (*ScorerRecipe.traceable, "swap", "overlay")

    steps: int = 400
    learning_rate: float = 1.5e-4
    standardise: bool = True
    context: int = 1
    hidden: tuple[int, ...] = (64,)
    dropout: float = 0.5
    top_k: int = setting(4, ge=1)
    """The loss takes the mean of this many of a bag's highest logits."""
    swap: float = setting(0.7, ge=0, le=1)
    """How far a bag's scene is moved towards a normal video's, on average."""
    overlay: float = setting(0.25, ge=0, le=1)
    """The weight of another normal bag that is added on top."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top_k > self.segments:
            raise InputError(f"top_k is {self.top_k}; it must be from 1 to {self.segments}")

    def model(self) -> nn.Module:
        # Training is too short to undo a larger random start.
        return super().model().clone(kernel_init=nn.initializers.normal(0.01))

    def optimizer(self) -> optax.GradientTransformation:
        shape = optax.cosine_decay_schedule(1, self.steps)
        return optax.adam(lambda step: self.learning_rate * shape(step))

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch, 4]: an anomalous bag, a normal bag, and two normal bags for augmentation."""
        return np.hstack([super().sample(classes, rng), rng.choice(classes[0], (self.batch, 2))])

    def init(self, key: Array, examples: Examples) -> Variables:
        """Also finds the axes along which the means of normal videos differ."""
        variables = super().init(key, examples)
        labelled = zip(examples.inputs, examples.labels, strict=True)
        normal = (bag.mean(0) for bag, label in labelled if not label)
        scenes = np.array(list(islice(normal, MAX_SCENES)), np.float64)
        scale = variables[STATISTICS]["scale"] if self.standardise else 1
        _, lengths, axes = np.linalg.svd((scenes - scenes.mean(0)) * scale, full_matrices=False)
        axes = (axes * (lengths > 1e-6 * lengths[0])[:, None])[:SCENE_AXES]
        basis = {"onto": np.float32(axes * scale), "back": np.float32(axes / scale)}
        return variables | {TRAINING_ONLY: basis}

    def forward(
        self, variables: Variables, inputs: Array, mask: Array, keys: Array
    ) -> tuple[Array, Variables]:
        mean = variables[STATISTICS]["mean"] if self.standardise else 0
        basis, spread = variables[TRAINING_ONLY], jnp.minimum(self.swap, 1 - self.swap)

        def augment(bag: Array, scene: Array, other: Array, key: Array) -> Array:
            # The first two keys are those of the pair's dropout.
            share = self.swap + spread * jax.random.uniform(jax.random.split(key, 3)[2], minval=-1)
            # A video's mean is its scene, which often reveals its label. It moves only along the
            # axes on which normal videos differ, so a long anomaly stays.
            move = basis["onto"] @ (scene.mean(0) - bag.mean(0)) @ basis["back"]
            return bag + (share * move + self.overlay * (other - mean))

        *pair, scenes, others = jnp.unstack(inputs, axis=1)
        with jax.default_matmul_precision("highest"):
            pair = [jax.vmap(augment)(bags, scenes, others, keys) for bags in pair]
        return super().forward(variables, jnp.stack(pair, axis=1), mask[:, :2], keys)

    def loss(self, logits: Array, batch: Batch) -> tuple[Array, Terms]:
        anomalous, normal = jnp.split(logits, 2)
        return losses.top_k_loss(anomalous, normal, self.top_k).mean(), {}
