"""The training loop: resuming, logging and checkpoints, for one run or several of one shape."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
from jax import Array

from vad_jax import hosts, parallel
from vad_jax.families.recipe import Variables
from vad_jax.pipeline.examples import Examples
from vad_jax.progress import progress, say
from vad_jax.runs.checkpoints import restore_state, save_state
from vad_jax.runs.folder import Run
from vad_jax.runs.log import TENSORBOARD, Log
from vad_jax.training.feed import load_resident, stream
from vad_jax.training.layouts import Layout, ManyRuns, OneRun
from vad_jax.training.step import State, initial_state
from vad_jax.training.stopping import Stopped, deferring_signals

CHECKPOINT_SECONDS = 60
PROFILED = range(1, 6)  # Dispatches. The first one compiles.


def fit(
    runs: Sequence[Run], examples: Examples, resumed: Collection[Path], profile: bool
) -> Iterator[tuple[Run, Variables | None]]:
    """Trains each run from its newest checkpoint to its last step, and gives its variables.

    A run that diverged has none. The recipes differ at most in `traceable` settings.
    """
    resident = load_resident(examples)
    rows = examples if resident is None else jax.device_get(resident)
    most = runs[0].recipe.members_per_device * parallel.all_devices()
    for first in range(0, len(runs), most):
        by_step: dict[int, dict[Run, State]] = defaultdict(dict)
        for run in runs[first : first + most]:
            state = jax.device_get(initial_state(run.recipe, rows, examples.labels))
            newest = restore_state(run.folder, state) if hosts.first() else (0, state)
            step, state = hosts.from_first(newest)
            by_step[int(step)][run] = state
        for step, states in by_step.items():
            team = list(states)
            if any(run.folder in resumed for run in team):
                say(f"resuming from step {step}")
            if len(team) == 1:
                layout: Layout = OneRun(team[0].recipe, *states.values())
            else:
                layout = ManyRuns([run.recipe for run in team], list(states.values()))
            diverged = _train(team, layout, step, examples, resident, profile)
            for run, state in zip(team, layout.states(), strict=True):
                kept = {k: v for k, v in state.variables.items() if k != "training"}
                finite = all(np.isfinite(x).all() for x in jax.tree.leaves(kept))
                yield run, kept if finite and run not in diverged else None


def _train(
    runs: list[Run],
    layout: Layout,
    start: int,
    examples: Examples,
    resident: Array | None,
    profile: bool,
) -> set[Run]:
    """Gives the runs whose loss stopped being a number."""
    recipe, diverged = runs[0].recipe, set[Run]()
    stride = 1 if resident is None else recipe.steps_per_dispatch
    remaining, firsts = range(start, recipe.steps), range(0, recipe.steps - start, stride)
    dealt = (layout.deal(examples.labels, remaining[i : i + stride]) for i in firsts)
    feed = stream(examples, dealt) if resident is None else dealt
    with (
        deferring_signals() as alarm,
        progress("train", recipe.steps - start, "step") as advance,
        ExitStack() as stack,
    ):
        logs = [stack.enter_context(Log(run.folder, start)) for run in runs if hosts.first()]
        tracing = stack.enter_context(ExitStack())
        logged = saved = time.monotonic()
        shares = next(feed, None)
        for number, steps in enumerate(remaining[i : i + stride] for i in firsts):
            if profile and number == min(PROFILED.start, len(firsts) - 1):
                tracing.enter_context(jax.profiler.trace(runs[0].folder / TENSORBOARD))
            assert shares is not None
            started, asked = layout.start(resident, shares), time.monotonic()
            shares = next(feed, None)  # While the devices work.
            waited = time.monotonic() - asked if started.is_ready() else 0.0  # type: ignore[attr-defined]
            losses, now = layout.losses(started).mean(1).tolist(), time.monotonic()
            if number + 1 == PROFILED.stop:
                tracing.close()
            diverged |= {run for run, x in zip(runs, losses, strict=True) if not np.isfinite(x)}
            if len(diverged) == len(runs):
                break
            rate = len(steps) / (now - logged)
            speed = {
                "steps_per_second": rate,
                "examples_per_second": rate * recipe.batch,
                "input_wait": waited / (now - logged),
            }
            for log, loss in zip(logs, losses, strict=False):
                log.write(steps.stop, loss=loss, **speed)
            logged = now
            advance(len(steps))
            signal, due = alarm.agreed(steps, now - saved >= CHECKPOINT_SECONDS)
            if due or steps.stop == recipe.steps:
                _save(runs, layout.states(), steps.stop)
                saved = time.monotonic()
            if signal:
                break
        if signal := alarm.vote(False)[0]:
            say("saved; the same command continues from there")
            raise Stopped(128 + signal)
    return diverged


def _save(runs: list[Run], states: list[State], step: int) -> None:
    def save() -> None:
        for run, state in zip(runs, states, strict=True):
            save_state(run.folder, step, state)

    hosts.on_first(save)
