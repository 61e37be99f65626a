"""The two ways of putting training on the devices: one run over all, or many runs side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vad_jax.parallel import devices, hosts
from vad_jax.recipes.recipe import CONSTANTS, Examples, Recipe, Terms
from vad_jax.training.step import TrainState, device_step, sample_steps


class OneRun:
    """Every device holds the state and takes a share of each batch."""

    def __init__(self, recipes: Sequence[Recipe], states: Sequence[TrainState]) -> None:
        [self._recipe], [state] = recipes, states
        # Groups that only fill up a device's share would change the batch statistics.
        has_statistics = bool(set(state.variables) - {"params", *CONSTANTS})
        self._groups = devices.deal(self._recipe.batch, equally=has_statistics)
        self.state = devices.replicate(state)
        self.update = _compile(self._recipe)

    def plan(self, labels: np.ndarray, steps: range) -> tuple[np.ndarray, np.ndarray]:
        """The indices of some steps' examples, and those that this host needs for the first."""
        index = sample_steps(self._recipe, labels, steps)
        return index, index[0][self._groups]

    def inputs(self, examples: Examples, index: np.ndarray, streamed: Any) -> tuple[Any, Any]:
        """What `update` takes after the state."""
        return (examples, index), (self._groups, streamed)

    def by_run(self, results: Any) -> list[Any]:
        """Each run's part of what `update` gave, on the host."""
        return [jax.device_get(results)]


class ManyRuns:
    """Every device holds some whole runs, whose recipes differ only in `traceable` settings."""

    def __init__(self, recipes: Sequence[Recipe], states: Sequence[TrainState]) -> None:
        first, self._count = recipes[0], len(recipes)
        self._own = devices.deal(len(recipes))
        self._recipes = [recipes[i] for i in self._own.flat]
        self._settings = self._stack(
            [{name: vars(recipe)[name] for name in first.traceable} for recipe in self._recipes]
        )

        def member(state: TrainState, examples: Examples, own: Any) -> tuple[TrainState, Terms]:
            settings, index, streamed = own
            steps = devices.on_one_device(partial(_take_steps, replace(first, **settings)))
            return steps(state, examples, index, jnp.arange(index.shape[1]), streamed)

        self.state = devices.scatter(self._stack([states[i] for i in self._own.flat]))
        self.update = devices.map_members(member, self._own.shape[1])

    def plan(self, labels: np.ndarray, steps: range) -> tuple[np.ndarray, np.ndarray]:
        index = self._stack([sample_steps(recipe, labels, steps) for recipe in self._recipes])
        return index, index[:, :, 0]

    def inputs(self, examples: Examples, index: np.ndarray, streamed: Any) -> tuple[Any, Any]:
        return examples, (self._settings, index, streamed)

    def by_run(self, results: Any) -> list[Any]:
        leaves, tree = jax.tree.flatten(hosts.concatenate(results))
        places = list(np.ndindex(leaves[0].shape[:2]))[: self._count]
        return [jax.tree.unflatten(tree, [x[place] for x in leaves]) for place in places]

    def _stack(self, trees: Sequence[Any]) -> Any:
        shape = self._own.shape
        return jax.tree.map(lambda *x: np.stack(x).reshape(*shape, *np.shape(x[0])), *trees)


def _compile(recipe: Recipe) -> Any:
    return devices.map_batch(lambda state, shared, own: _take_steps(recipe, state, *shared, *own))


def _take_steps(
    recipe: Recipe,
    state: TrainState,
    examples: Examples,
    index: Array,
    groups: Array,
    streamed: Array | None,
) -> tuple[TrainState, Terms]:
    """A step for each of `index` [steps, batch, group]. One step's inputs can be `streamed`."""

    def one(state: TrainState, index: Array) -> tuple[TrainState, Terms]:
        inputs = streamed
        if inputs is None:  # By column, so that a recipe that separates them copies nothing.
            inputs = jnp.stack([examples.inputs[column] for column in index[groups].T], axis=1)
        batch = Examples(inputs, examples.labels[index], examples.mask[index])
        return device_step(recipe, state, batch, groups)

    return lax.scan(one, state, index, unroll=len(index) == 1)
