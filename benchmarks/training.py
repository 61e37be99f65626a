"""The product's own training steps, as a call to time."""

from collections.abc import Callable

import numpy as np
from jax import Array

from vad_jax import Examples, TrainState
from vad_jax.parallel import devices
from vad_jax.recipes.recipe import Recipe, Variables
from vad_jax.training.layouts import OneRun


def unpadded(inputs: np.ndarray, labels: np.ndarray) -> Examples:
    return Examples(inputs, labels, np.ones(inputs.shape[:2], bool))


def first_variables(recipe: Recipe, inputs: np.ndarray, labels: np.ndarray) -> Variables:
    return TrainState.create(recipe, unpadded(inputs, labels)).variables


def stepper(
    recipe: Recipe, inputs: np.ndarray, labels: np.ndarray, count: int
) -> Callable[[], Array]:
    """Each call takes `count` steps on examples that stay on the device, and gives their losses."""
    examples = unpadded(inputs, labels)
    layout = OneRun([recipe], [TrainState.create(recipe, examples)])
    index, _ = layout.plan(labels, range(count))
    arguments = layout.inputs(devices.replicate(examples), index, None)

    def call() -> Array:
        layout.state, terms = layout.update(layout.state, *arguments)
        return terms["loss"]

    return call
