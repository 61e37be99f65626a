"""Training on all devices, from examples to a state."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

import jax

from vad_jax.parallel import devices
from vad_jax.recipes.recipe import Examples, Recipe
from vad_jax.training.layouts import ManyRuns, OneRun
from vad_jax.training.step import TrainState

SMALL_PARAMETERS = 4_000_000
SMALL_STEPS, SMALL_RUNS = 100, 32  # Of a small model: the steps in a call, and runs on a device.


class Progress(NamedTuple):
    """The outcome of some steps.

    Attributes:
        values: for each run, the mean of the loss and of its terms, and the speed.
        states: fetches each run's state, until the next steps begin.
    """

    steps: range
    values: list[dict[str, float]]
    states: Callable[[], list[TrainState]]


def fit(
    recipe: Recipe, examples: Examples, state: TrainState | None = None
) -> tuple[TrainState, list[dict[str, float]]]:
    """Trains from a fresh or a given state to the recipe's last step, and writes no file.

    It returns the last state, and the lines that a run's log.jsonl would hold.
    """
    state, log = jax.device_get(state or TrainState.create(recipe, examples)), []
    for progress in fit_together([recipe], [state], examples):
        log.append({"step": progress.steps.stop, **progress.values[0]})
    return progress.states()[0] if log else state, log


def is_small(state: TrainState) -> bool:
    """Whether a model gains from taking many steps, or many runs, in one call."""
    params = jax.tree.leaves(state.variables["params"])
    # On a CPU, a convolution's gradient is ten times slower inside a loop.
    may_convolve = devices.on_cpu() and any(x.ndim > 2 for x in params)
    return sum(x.size for x in params) <= SMALL_PARAMETERS and not may_convolve


def fit_together(
    recipes: Sequence[Recipe],
    states: Sequence[TrainState],
    examples: Examples,
    every: int = SMALL_STEPS,
) -> Iterator[Progress]:
    """Trains runs that are at the same step, and whose recipes differ only in `traceable` settings.

    It reports at least at each multiple of `every` steps. `examples.inputs` is an array, or an
    object whose `read` turns an iterator of index arrays into one of inputs.
    """
    first, start, inputs = recipes[0], int(states[0].step), examples.inputs
    layout = (OneRun if len(recipes) == 1 else ManyRuns)(recipes, states)
    resident = not hasattr(inputs, "read") and devices.can_keep(inputs.nbytes)
    stride = math.gcd(every, SMALL_STEPS) if resident and is_small(states[0]) else 1
    on_device = devices.replicate(examples if resident else examples._replace(inputs=None))

    def spans() -> Iterator[range]:
        ends = range(start - start % stride + stride, first.steps, stride)
        return filter(None, (range(*x) for x in pairwise(chain([start], ends, [first.steps]))))

    streamed: Iterator[Any] = repeat(None)
    if not resident:
        wanted = (layout.plan(examples.labels, steps)[1] for steps in spans())
        streamed = inputs.read(wanted) if hasattr(inputs, "read") else (inputs[i] for i in wanted)
    calls = (
        layout.inputs(on_device, layout.plan(examples.labels, x)[0], next(streamed))
        for x in spans()
    )

    arguments, reported = next(calls, ()), time.monotonic()
    for steps in spans():
        layout.state, terms = layout.update(layout.state, *arguments)
        asked = time.monotonic()
        arguments = next(calls, ())  # While the devices work.
        waited = time.monotonic() - asked if terms["loss"].is_ready() else 0.0
        means = [{k: float(x.mean()) for k, x in run.items()} for run in layout.by_run(terms)]
        seconds, reported = time.monotonic() - reported, time.monotonic()
        speed = {
            "steps_per_second": len(steps) / seconds,
            "examples_per_second": len(steps) / seconds * first.batch,
            "input_wait": waited / seconds,
        }
        yield Progress(steps, [x | speed for x in means], lambda: layout.by_run(layout.state))
