"""The product's own training steps, as a call to time."""

from collections.abc import Callable

import numpy as np
from jax import Array

from vad_jax import parallel
from vad_jax.families.recipe import Recipe
from vad_jax.training.step import compile_steps, initial_state, sample, share


def stepper(
    recipe: Recipe, examples: np.ndarray, labels: np.ndarray, count: int
) -> Callable[[], Array]:
    """Each call takes `count` steps on examples that stay on the device, and gives their losses."""
    update, steps = compile_steps(recipe), range(count)
    state, resident = parallel.replicate((initial_state(recipe, examples, labels), examples))
    index = sample(recipe, labels, steps)
    shares = share(index, labels[index], steps)

    def call() -> Array:
        nonlocal state
        state, losses = update(state, resident, shares)
        return losses

    return call
