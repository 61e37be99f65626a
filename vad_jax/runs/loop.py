"""Training into run folders: resuming, validation, logs and checkpoints."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any

import jax
import numpy as np

from vad_jax.evaluation.metrics import validation_metrics
from vad_jax.parallel import hosts
from vad_jax.parallel.preemption import DeferredSignals
from vad_jax.progress import progress, say
from vad_jax.recipes.recipe import Examples, Variables
from vad_jax.runs.checkpoints import restore_state, save_state
from vad_jax.runs.detector import scorer_of
from vad_jax.runs.evaluate import ScoredSet
from vad_jax.runs.folder import Run, to_save
from vad_jax.runs.log import TENSORBOARD, Log
from vad_jax.training.fit import SMALL_RUNS, fit_together, is_small
from vad_jax.training.step import TrainState

CHECKPOINT_SECONDS = 60
PROFILED_CALLS = 5


class Member:
    """A run in training, from its newest checkpoint. `best` is kept only if it selects by it."""

    def __init__(self, run: Run, examples: Examples) -> None:
        self.run, self.scorer, self.diverged = run, scorer_of(run), False
        self.state = jax.device_get(TrainState.create(run.recipe, examples))
        run.recipe.probe(
            self.state.variables, run.inputs.shape
        )  # A model that cannot score fails now.
        self.best: dict[str, Any] = {}
        if run.protocol.select == "validation":
            self.best = _as_best(self.state, 0.0)
        fresh = self.checkpoint()
        step, saved = hosts.from_first(
            restore_state(run.folder, fresh) if hosts.first() else (0, fresh)
        )
        self.state = TrainState(np.int32(step), saved["variables"], saved["optimizer"])
        self.best = saved.get("best", {})

    def checkpoint(self) -> dict[str, Any]:
        state = {"variables": self.state.variables, "optimizer": self.state.optimizer}
        return state | ({"best": self.best} if self.best else {})

    def save(self, state: TrainState) -> None:
        self.state = state
        hosts.on_first(lambda: save_state(self.run.folder, int(state.step), self.checkpoint()))

    def validate(self, state: TrainState, validation: ScoredSet) -> dict[str, float]:
        """Of several steps with the highest AUC, the latest is the best."""
        self.scorer.use(to_save(state.variables))
        scores = validation.scores(self.scorer)
        if not all(np.isfinite(x).all() for x in scores):
            return {}
        metrics = validation_metrics(validation.videos, scores)
        if self.best and np.float32(metrics["auc"]) >= self.best["auc"]:
            self.best = _as_best(state, metrics["auc"])
        return {f"validation/{name}": value for name, value in metrics.items()}

    def selected(self) -> tuple[int, Variables] | None:
        """The step and the variables to save, or None if training diverged."""
        last = to_save(self.state.variables)
        if self.best.get("step"):  # Even if training diverged later.
            return int(self.best["step"]), self.best["variables"]
        finite = all(np.isfinite(x).all() for x in jax.tree.leaves(last))
        return (int(self.state.step), last) if finite and not self.diverged else None


def _as_best(state: TrainState, auc: float) -> dict[str, Any]:
    """Copies, since on a CPU these arrays can share memory that the next step overwrites."""
    best = {"variables": to_save(state.variables), "step": state.step, "auc": np.float32(auc)}
    return jax.tree.map(np.array, best)


def train_members(
    runs: Sequence[Run], examples: Examples, validation: ScoredSet, profile: bool
) -> Iterator[Member]:
    """Trains each run to its last step. The recipes differ at most in `traceable` settings."""
    members = (Member(run, examples) for run in runs)
    for first in members:
        most = (SMALL_RUNS if is_small(first.state) else 1) * jax.device_count()
        by_step = defaultdict(list)
        for member in first, *islice(members, most - 1):
            by_step[int(member.state.step)].append(member)
        for step, team in by_step.items():
            if step:
                say(f"resuming from step {step}")
            _train(team, step, examples, validation, profile)
            yield from team


def _train(
    team: list[Member], start: int, examples: Examples, validation: ScoredSet, profile: bool
) -> None:
    run, saved = team[0].run, time.monotonic()
    last, every = run.recipe.steps, run.protocol.validate_every
    recipes, states = [x.run.recipe for x in team], [x.state for x in team]
    with (
        DeferredSignals() as signals,
        progress("train", last - start, "step") as advance,
        ExitStack() as stack,
    ):
        logs = [
            stack.enter_context(closing(Log(x.run.folder, start))) for x in team if hosts.first()
        ]
        tracing = stack.enter_context(ExitStack())
        # The first call compiles and is not traced, so a short run must not fit in one.
        calls = fit_together(recipes, states, examples, 1 if profile and last <= every else every)
        for call, (steps, values, fetch) in enumerate(calls):
            if profile and call == 0:
                tracing.enter_context(jax.profiler.trace(run.folder / TENSORBOARD))
            if call == PROFILED_CALLS:
                tracing.close()
            for member, found in zip(team, values, strict=True):
                member.diverged |= not np.isfinite(found["loss"])
            if all(member.diverged for member in team):
                say(f"the loss is NaN at step {steps.stop}")
                break
            if validation.videos and (steps.stop % every == 0 or steps.stop == last):
                for member, state, found in zip(team, fetch(), values, strict=True):
                    found |= member.validate(state, validation)
            for log, found in zip(logs, values, strict=False):
                log.write(steps.stop, found)
            advance(len(steps))
            signal, save_due = signals.decide(steps, time.monotonic() - saved >= CHECKPOINT_SECONDS)
            if save_due or steps.stop == last:
                for member, state in zip(team, fetch(), strict=True):
                    member.save(state)
                saved = time.monotonic()
            if signal:
                break
