"""The two ways of putting training on the devices: one run over all, or many runs side by side."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from vad_jax import hosts, parallel
from vad_jax.families.recipe import Recipe
from vad_jax.training.step import Shares, State, compile_steps, rows_of, sample, share, take_steps


class OneRun:
    """Every device holds the state and takes a share of each batch."""

    def __init__(self, recipe: Recipe, state: State) -> None:
        self._recipe, self._state = recipe, parallel.replicate(state)
        self._update = compile_steps(recipe)

    def deal(self, labels: np.ndarray, steps: range) -> Shares:
        """This host's input for some steps, with indices for examples."""
        index = sample(self._recipe, labels, steps)
        return share(index, labels[index], steps)

    def start(self, resident: Array | None, shares: Shares) -> Array:
        self._state, losses = self._update(self._state, resident, shares)
        return losses

    def losses(self, started: Array) -> np.ndarray:
        """[runs, steps], from what `start` gave."""
        return np.asarray(started)[None]

    def states(self) -> list[State]:
        return [jax.device_get(self._state)]


class ManyRuns:
    """Every device holds some whole runs, whose recipes differ only in `traceable` settings."""

    def __init__(self, recipes: Sequence[Recipe], states: Sequence[State]) -> None:
        first, self._count = recipes[0], len(recipes)
        # Devices that would lack a run train the first again.
        self._own = parallel.deal(np.arange(len(recipes)))
        self._recipes = [recipes[i] for i in self._own.flat]
        self._state = parallel.scatter(self._stack([states[i] for i in self._own.flat]))
        self._settings = self._stack(
            [{name: getattr(recipe, name) for name in first.traceable} for recipe in self._recipes]
        )
        self._update = parallel.map_members(
            lambda state, resident, shares, settings: take_steps(
                first.traced(settings), state, resident, shares, whole=True
            )
        )

    def deal(self, labels: np.ndarray, steps: range) -> Shares:
        indices = [sample(recipe, labels, steps) for recipe in self._recipes]
        return self._stack([rows_of(index, labels[index], steps) for index in indices])

    def start(self, resident: Array | None, shares: Shares) -> Array:
        self._state, losses = self._update(self._state, resident, shares, self._settings)
        return losses

    def losses(self, started: Array) -> np.ndarray:
        return np.concatenate(hosts.concatenate(started))[: self._count]

    def states(self) -> list[State]:
        leaves, tree = jax.tree.flatten(hosts.concatenate(self._state))
        places = list(np.ndindex(leaves[0].shape[:2]))[: self._count]
        return [
            jax.tree.unflatten(tree, [np.asarray(x[place]) for x in leaves]) for place in places
        ]

    def _stack(self, trees: Sequence[Any]) -> Any:
        shape = self._own.shape
        return jax.tree.map(lambda *x: np.stack(x).reshape(*shape, *np.shape(x[0])), *trees)


Layout = OneRun | ManyRuns
