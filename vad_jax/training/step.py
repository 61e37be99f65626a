"""The compiled part of training: some steps of any recipe, on all devices."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from vad_jax import parallel
from vad_jax.families.recipe import Batch, Recipe, Variables


class State(NamedTuple):
    variables: Variables
    optimizer: optax.OptState


class Shares(NamedTuple):
    """The rows of some steps, [devices, rows, steps, ...]."""

    examples: Any  # Or their indices, where the examples stay on the device.
    labels: Any
    steps: Any
    rows: Any  # Counted from 1, and 0 for padding.


def initial_state(recipe: Recipe, examples: Iterable[np.ndarray], labels: np.ndarray) -> State:
    variables = recipe.init(jax.random.key(recipe.seed), examples, labels)
    return State(variables, jax.jit(recipe.optimizer().init)(variables["params"]))


def sample(recipe: Recipe, labels: np.ndarray, steps: range) -> np.ndarray:
    """The indices [batch, steps, ...] of examples: a pure function of the seed and each step."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    rngs = (np.random.default_rng([recipe.seed, step]) for step in steps)
    return np.stack([recipe.sample(classes, rng) for rng in rngs], axis=1)


def rows_of(examples: np.ndarray, labels: np.ndarray, steps: range) -> Shares:
    """A whole batch, [batch, steps, ...]."""
    return Shares(examples, labels, *np.meshgrid(steps, range(1, len(examples) + 1)))


def share(examples: np.ndarray, labels: np.ndarray, steps: range) -> Shares:
    """Deals the rows [batch, steps, ...] to the devices, and keeps this host's."""
    return Shares(*map(parallel.deal, rows_of(examples, labels, steps)))


def compile_steps(recipe: Recipe) -> Callable[[State, Array | None, Shares], tuple[State, Array]]:
    """`take_steps`, with each batch spread over all devices."""
    return parallel.map_update(partial(take_steps, recipe))


def take_steps(
    recipe: Recipe, state: State, resident: Array | None, shares: Shares, whole: bool = False
) -> tuple[State, Array]:
    """One device's part of some steps: the new state, and each step's loss.

    `resident` holds all examples, unless `shares` brings them. If `whole`, the device has the
    batch to itself.
    """
    total, gather = (lambda x: x, lambda x: x) if whole else (parallel.total, parallel.gather)

    def key(step: Array, row: Array) -> Array:
        return jax.random.fold_in(jax.random.fold_in(jax.random.key(recipe.seed), step), row)

    def one(state: State, given: tuple[Array, ...]) -> tuple[State, Array]:
        examples, labels, steps, rows = given
        examples = examples if resident is None else _fetch(resident, examples)
        real = (rows > 0).astype(jnp.float32)
        batch = Batch(examples, labels, jax.vmap(key)(steps, rows), steps[0], real, gather)

        def part(params: Variables) -> Array:
            return recipe.loss({**state.variables, "params": params}, batch)

        params = state.variables["params"]
        loss, gradient = total(jax.value_and_grad(part)(params))
        updates, optimizer = recipe.optimizer().update(gradient, state.optimizer, params)
        variables = {**state.variables, "params": optax.apply_updates(params, updates)}
        return State(variables, optimizer), loss

    by_step = tuple(jnp.swapaxes(field, 0, 1) for field in shares)
    # Unrolled for one step: on a CPU, a convolution's gradient is ten times slower in a loop.
    return lax.scan(one, state, by_step, unroll=len(by_step[0]) == 1)


def _fetch(resident: Array, index: Array) -> Array:
    """`resident[index]`, a column at a time: a loss that parts the columns then copies nothing."""
    if index.ndim == 1:
        return resident[index]
    return jnp.stack([_fetch(resident, column) for column in index.T], axis=1)
