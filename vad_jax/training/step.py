"""The training state, and one step of any recipe as a pure function."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array, lax

from vad_jax.errors import InputError
from vad_jax.parallel.devices import AXIS, gather, on_one_device
from vad_jax.recipes.recipe import Batch, Examples, Recipe, Terms, Variables


class TrainState(struct.PyTreeNode):
    """All that changes in training. `step` counts the steps taken."""

    step: Any
    variables: Variables
    optimizer: optax.OptState

    @classmethod
    def create(cls, recipe: Recipe, examples: Examples) -> Self:
        variables = recipe.init(jax.random.key(recipe.seed), examples)
        return cls(np.int32(0), variables, jax.jit(recipe.optimizer().init)(variables["params"]))


def sample(recipe: Recipe, labels: np.ndarray, step: int) -> np.ndarray:
    """The indices [batch, group] of a step's examples: a pure function of the seed and the step."""
    return sample_steps(recipe, labels, range(step, step + 1))[0]


def sample_steps(recipe: Recipe, labels: np.ndarray, steps: range) -> np.ndarray:
    """[steps, batch, group]: `sample` for each step."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    rngs = (np.random.default_rng([recipe.seed, step]) for step in steps)
    return np.stack([recipe.sample(classes, rng) for rng in rngs])


def train_step(recipe: Recipe, state: TrainState, batch: Examples) -> tuple[TrainState, Terms]:
    """The next state, and the `loss` with each of its terms as `loss/NAME`.

    `batch` is `examples.take(sample(...))`. Under `jax.jit`, the recipe is a static argument.
    """
    step = on_one_device(partial(device_step, recipe))
    return step(state, batch, jnp.arange(len(batch.labels)))


def device_step(
    recipe: Recipe, state: TrainState, batch: Examples, groups: Array
) -> tuple[TrainState, Terms]:
    """One device's part of `train_step`. `batch` has all labels, but the inputs of `groups`."""
    # A key depends on the group's place in the batch, so it is the same on any number of devices.
    key = jax.random.fold_in(jax.random.key(recipe.seed), state.step)
    keys = jax.vmap(partial(jax.random.fold_in, key))(groups + 1)

    def loss(params: Variables) -> tuple[Array, tuple[Terms, Variables]]:
        variables = {**state.variables, "params": params}
        outputs, updated = recipe.forward(variables, batch.inputs, batch.mask[groups], keys)
        outputs = jax.tree.map(gather, outputs)
        count, scored = len(batch.labels), jax.tree.leaves(outputs)[0].shape[1]

        def by_video(x: Array) -> Array:  # It also drops the groups that `deal` repeated.
            return lax.collapse(x[:count, :scored].swapaxes(0, 1), 0, 2)

        # Every device computes the same loss. A penalty on the weights must count only once.
        first = lax.axis_index(AXIS) == 0
        weights = jax.tree.map(lambda x: jnp.where(first, x, lax.stop_gradient(x)), params)
        whole = Batch(by_video(batch.labels), by_video(batch.mask), state.step, weights)
        result = recipe.loss(jax.tree.map(by_video, outputs), whole)
        value, terms = result if isinstance(result, tuple) else (result, {})
        return value, ({"loss": value} | {f"loss/{k}": x for k, x in terms.items()}, updated)

    params = state.variables["params"]
    gradient, (terms, updated) = jax.grad(loss, has_aux=True)(params)
    gradient = lax.psum(gradient, AXIS)
    changes, optimizer = recipe.optimizer().update(gradient, state.optimizer, params)
    variables = {**state.variables, **updated, "params": optax.apply_updates(params, changes)}
    if len(jax.tree.leaves(variables)) != len(jax.tree.leaves(state.variables)):
        raise InputError("the model adds variables in training; return what it sows instead")
    return TrainState(state.step + 1, variables, optimizer), terms
