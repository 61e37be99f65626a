"""EADN: a classifier of five-frame windows, trained end to end."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from vad_jax.families.recipe import Batch, Recipe, Variables
from vad_jax.models.eadn import EADN, normalise

SIZE = 224

Mode = Literal["dense", "keyframe"]


@dataclass(frozen=True, kw_only=True)
class EADNRecipe(Recipe):
    """The paper gives no training settings. docs/recipes.md explains each setting."""

    family = "eadn"
    steps_per_dispatch = 1
    members_per_device = 1

    steps: int = 2000
    batch: int = 8  # Windows.
    learning_rate: float = 1e-4
    frames: int = 5
    windows: int = 128
    labels: Literal["binary", "classes"] = "binary"
    shift: int = 8
    brightness: float = 0.1
    mode: Mode = "dense"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 1 to 64", frames=1 <= self.frames <= 64)
        self.require("at least 1", windows=self.windows >= 1)
        self.require(f"from 0 to {SIZE - 1}", shift=0 <= self.shift < SIZE)
        self.require("dense or keyframe", mode=self.mode in get_args(Mode))
        self.require("from 0 to 1", brightness=0 <= self.brightness <= 1)

    def live(self) -> Self:
        return replace(self, mode="dense")

    def init(self, key: Array, examples: Iterable[np.ndarray], labels: np.ndarray) -> Variables:
        model = EADN(classes=int(labels.max()) + 1)
        return dict(jax.jit(model.init)(key, jnp.zeros((1, 1, SIZE, SIZE, 3))))

    def optimizer(self) -> optax.GradientTransformation:
        warm_up = self.steps // 20
        shape = optax.warmup_cosine_decay_schedule(0, 1, warm_up, self.steps)
        return optax.adam(lambda step: self.learning_rate * shape(step))

    def sample(self, classes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """[batch]: half normal windows, and half spread evenly over the anomaly classes."""
        anomalies = np.resize((rng.permutation(len(classes) - 1) + 1).repeat(2), self.batch)
        labels = anomalies * ((np.arange(self.batch) + rng.integers(2)) % 2)
        return np.array([rng.choice(classes[label]) for label in labels])

    def augment(self, window: Array, key: Array) -> Array:
        """The same mirroring, shift and change of brightness for each frame of a window."""
        flip, move, light = jax.random.split(key, 3)
        window = jnp.where(jax.random.bernoulli(flip), window[:, :, ::-1], window)
        padded = jnp.pad(window, [(0, 0), (self.shift,) * 2, (self.shift,) * 2, (0, 0)], "reflect")
        y, x = jax.random.randint(move, (2,), 0, 2 * self.shift + 1)
        window = lax.dynamic_slice(padded, (0, y, x, 0), window.shape)
        return window * (1 + self.brightness * jax.random.uniform(light, (), minval=-1))

    def loss(self, variables: Variables, batch: Batch) -> Array:
        """Eq. 1: the mean cross-entropy."""
        windows = normalise(jax.vmap(self.augment)(batch.examples, batch.keys))
        logits = network(variables).apply(variables, windows)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
        return (losses * batch.real).sum() / self.batch


def network(variables: Variables) -> EADN:
    return EADN(classes=len(variables["params"]["logits"]["bias"]))


def embed(variables: Variables, pixels: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jnp.asarray(network(variables).apply(variables, pixels, method="embed"))


def classify(variables: Variables, embedded: Array) -> Array:
    """The probability of each class but normal."""
    with jax.default_matmul_precision("highest"):
        logits = network(variables).apply(variables, embedded, method="classify")
    return jax.nn.softmax(jnp.asarray(logits))[:, 1:]
