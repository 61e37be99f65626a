"""The training loop: feeding, logging, checkpoints and resuming."""

import time
from collections.abc import Iterator
from contextlib import closing

import jax
import numpy as np
from jax import Array

from vad_jax import parallel
from vad_jax.errors import InputError
from vad_jax.families.recipe import Recipe, Variables
from vad_jax.pipeline.examples import Examples
from vad_jax.progress import progress, say
from vad_jax.runs.checkpoints import Checkpoints
from vad_jax.runs.folder import Run
from vad_jax.training.step import Shares, compile_steps, initial_state, sample, share

CHECKPOINT_SECONDS = 60
# Examples stay on the device if they take under a quarter of its memory, or this much of a CPU's.
HOST_CACHE_BYTES = 2 << 30


def fit(run: Run, examples: Examples, resuming: bool) -> Variables:
    """Trains from the run's newest checkpoint to its last step."""
    recipe, update = run.recipe, compile_steps(run.recipe)
    with closing(Checkpoints(run.folder)) as checkpoints:
        start, state = checkpoints.restore(initial_state(recipe, examples, len(run.inputs.classes)))
        if resuming:
            say(f"resuming from step {start}")
        state, resident = parallel.replicate(state), _resident(examples)
        feed = _feed(recipe, examples, start, streaming=resident is None)
        logged = saved = time.monotonic()
        with progress("train", recipe.steps - start, "step") as advance:
            steps, shares = next(feed, (None, None))
            while steps and shares:
                state, losses = update(state, resident, shares)
                done, (steps, shares) = steps, next(feed, (None, None))  # While the devices work.
                loss, now = float(np.mean(losses)), time.monotonic()
                if not np.isfinite(loss):
                    raise InputError(
                        f"the loss is {loss} at step {done.stop}; start anew with "
                        "a lower learning_rate"
                    )
                checkpoints.log(done.stop, loss=loss, steps_per_second=len(done) / (now - logged))
                logged = now
                advance(len(done))
                if not steps or now - saved >= CHECKPOINT_SECONDS:
                    checkpoints.save(done.stop, state)
                    saved = now
    return jax.device_get(state.variables)


def _resident(examples: Examples) -> Array | None:
    memory = parallel.device_memory()
    if examples.nbytes > (memory // 4 if memory else HOST_CACHE_BYTES // parallel.device_count()):
        return None
    rows = np.dtype((examples.dtype, examples.shape))
    return parallel.replicate(np.fromiter(examples, rows, len(examples.labels)))


def _feed(
    recipe: Recipe, examples: Examples, start: int, streaming: bool
) -> Iterator[tuple[range, Shares]]:
    """Each dispatch's steps and input: the examples if they stream, else their indices."""
    stride = 1 if streaming else recipe.steps_per_dispatch
    spans = [range(s, min(s + stride, recipe.steps)) for s in range(start, recipe.steps, stride)]
    indices = (sample(recipe, examples.labels, steps) for steps in spans)
    # The reader runs ahead in a thread of its own, so it samples for itself.
    ahead = (sample(recipe, examples.labels, steps) for steps in spans)
    loaded = examples.read(ahead) if streaming else None
    for steps, index in zip(spans, indices, strict=True):
        rows = index if loaded is None else next(loaded)
        yield steps, share(rows, examples.labels[index], steps)
