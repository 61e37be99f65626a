"""EADN: a classifier of five-frame windows, trained end to end."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from vad_jax.models.eadn import EADN, normalise
from vad_jax.recipes.recipe import Batch, Examples, Recipe, Terms, Variables, setting

SIZE = 224


@dataclass(frozen=True, kw_only=True)
class EADNRecipe(Recipe):
    """EADN, with Adam, a warm-up and cosine decay. The paper gives no training settings."""

    reads = "windows"
    traceable = ("seed", "learning_rate")

    steps: int = 2000
    batch: int = 8
    learning_rate: float = 1e-4
    frames: int = setting(5, ge=1, le=64)
    """The frames of a window, at 30 fps. The label and the score belong to the middle one."""
    windows: int = setting(128, ge=1)
    """The most windows that are kept of a training video."""
    labels: Literal["binary", "classes"] = "binary"
    """Learn one kind of anomaly, or the dataset's own classes, which events then name."""
    shift: int = setting(8, ge=0, lt=SIZE)
    """Augmentation: the largest shift, in pixels."""
    brightness: float = setting(0.1, ge=0, le=1)
    """Augmentation: the largest change of brightness, as a share."""
    mode: Literal["dense", "keyframe"] = "dense"
    """Score a window per frame, or one per keyframe as the paper does."""

    def live(self) -> Self:
        return replace(self, mode="dense")

    def init(self, key: Array, examples: Examples) -> Variables:
        model = EADN(classes=int(examples.labels.max()) + 1)
        return dict(jax.jit(model.init)(key, jnp.zeros((1, 1, SIZE, SIZE, 3))))

    def optimizer(self) -> optax.GradientTransformation:
        warm_up = self.steps // 20
        shape = optax.warmup_cosine_decay_schedule(0, 1, warm_up, self.steps)
        return optax.adam(lambda step: self.learning_rate * shape(step))

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch, 1]: half normal windows, and half spread evenly over the anomaly classes."""
        anomalies = np.resize((rng.permutation(len(classes) - 1) + 1).repeat(2), self.batch)
        labels = anomalies * ((np.arange(self.batch) + rng.integers(2)) % 2)
        return np.array([[rng.choice(classes[label])] for label in labels])

    def augment(self, window: Array, key: Array) -> Array:
        """The same mirroring, shift and change of brightness for each frame of a window."""
        flip, move, light = jax.random.split(key, 3)
        window = jnp.where(jax.random.bernoulli(flip), window[:, :, ::-1], window)
        padded = jnp.pad(window, [(0, 0), (self.shift,) * 2, (self.shift,) * 2, (0, 0)], "reflect")
        y, x = jax.random.randint(move, (2,), 0, 2 * self.shift + 1)
        window = lax.dynamic_slice(padded, (0, y, x, 0), window.shape)
        return window * (1 + self.brightness * jax.random.uniform(light, (), minval=-1))

    def forward(
        self, variables: Variables, inputs: Array, mask: Array, keys: Array
    ) -> tuple[Array, Variables]:
        windows = normalise(jax.vmap(self.augment)(inputs[:, 0], keys))
        return jnp.asarray(network(variables).apply(variables, windows))[:, None], {}

    def loss(self, logits: Array, batch: Batch) -> tuple[Array, Terms]:
        """Eq. 1: the mean cross-entropy."""
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean(), {}


def network(variables: Variables) -> EADN:
    return EADN(classes=len(variables["params"]["logits"]["bias"]))


def embed(variables: Variables, pixels: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(network(variables).apply(variables, pixels, method="embed"))


def classify(variables: Variables, embedded: Array) -> Array:
    """The probability of each class except normal."""
    with jax.default_matmul_precision("highest"):
        logits = network(variables).apply(variables, embedded, method="classify")
    return jax.nn.softmax(jnp.asarray(logits))[:, 1:]
