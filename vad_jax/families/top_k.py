"""Our multiple-instance recipe: cross-entropy on each bag's top segments, with scenes swapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from vad_jax.families.bags import BagRecipe
from vad_jax.families.recipe import Batch, Variables
from vad_jax.models import MILScorer, losses

MAX_SCENES, SCENE_AXES = 4096, 768


@dataclass(frozen=True, kw_only=True)
class TopKRecipe(BagRecipe):
    """docs/recipes.md explains each setting."""

    family = "top_k"
    traceable = (*BagRecipe.traceable, "swap", "overlay")

    steps: int = 400
    learning_rate: float = 1.5e-4
    validation: float = 0.1
    standardise: bool = True
    score_clips: bool = True
    hidden: tuple[int, ...] = (64,)
    dropout: float = 0.5
    top_k: int = 4
    context: int = 1
    swap: float = 0.7
    overlay: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(f"from 1 to {self.segments}", top_k=1 <= self.top_k <= self.segments)
        self.require("from 0 to 64", context=0 <= self.context <= 64)
        self.require("from 0 to 1", swap=0 <= self.swap <= 1, overlay=0 <= self.overlay <= 1)

    @property
    def model(self) -> MILScorer:
        # Training is too short to wash out a larger random start.
        return super().model.clone(kernel_init=nn.initializers.normal(0.01))

    @property
    def history(self) -> int:
        return self.context

    def optimizer(self) -> optax.GradientTransformation:
        shape = optax.cosine_decay_schedule(1, self.steps)
        return optax.adam(lambda step: self.learning_rate * shape(step))

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch, 4]: a pair, then the normal bags that lend it a scene and an overlay."""
        return np.hstack([super().sample(classes, rng), rng.choice(classes[0], (self.batch, 2))])

    def init(self, key: Array, examples: Iterable[np.ndarray], labels: np.ndarray) -> Variables:
        variables = super().init(key, examples, labels)
        normal = (bag.mean(0) for bag, label in zip(examples, labels, strict=True) if not label)
        scenes = np.array(list(islice(normal, MAX_SCENES)), np.float64)
        scale = variables["statistics"]["scale"] if self.standardise else 1
        _, lengths, axes = np.linalg.svd((scenes - scenes.mean(0)) * scale, full_matrices=False)
        axes = (axes * (lengths > 1e-6 * lengths[0])[:, None])[:SCENE_AXES]
        basis = {"onto": np.float32(axes * scale), "back": np.float32(axes / scale)}
        return variables | {"training": basis}

    def loss(self, variables: Variables, batch: Batch) -> Array:
        mean = variables["statistics"]["mean"] if self.standardise else 0
        basis, spread = variables["training"], jnp.minimum(self.swap, 1 - self.swap)

        def pair(four: Sequence[Array], key: Array) -> Array:
            anomalous, normal, scene, other = four
            first, second, third = jax.random.split(key, 3)
            share = self.swap + spread * jax.random.uniform(third, minval=-1)

            def logits(bag: Array, key: Array) -> Array:
                # A video's mean is its scene, which often gives its label away. It moves only
                # along the axes on which normal videos differ, so a long anomaly stays.
                move = basis["onto"] @ (scene.mean(0) - bag.mean(0)) @ basis["back"]
                bag += share * move + self.overlay * (other - mean)
                return jnp.asarray(self.smooth(self.logits(variables, bag, key)))

            return losses.top_k_loss(logits(anomalous, first), logits(normal, second), self.top_k)

        with jax.default_matmul_precision("highest"):
            per_pair = jax.vmap(pair)(jnp.unstack(batch.examples, axis=1), batch.keys)
        return (per_pair * batch.real).sum() / self.batch
