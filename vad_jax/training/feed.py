"""Getting examples to the devices: all at once if they fit, else a batch at a time."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from jax import Array

from vad_jax import parallel
from vad_jax.pipeline.examples import Examples
from vad_jax.training.step import Shares

# Examples stay on the device if they take under a quarter of its memory, or this much of a CPU's.
HOST_CACHE_BYTES = 2 << 30


def load_resident(examples: Examples) -> Array | None:
    """All examples on each device, or None if they are too many."""
    memory = parallel.device_memory()
    if examples.nbytes > (memory // 4 if memory else HOST_CACHE_BYTES // parallel.device_count()):
        return None
    rows = np.dtype((examples.dtype, examples.shape))
    return parallel.replicate(np.fromiter(examples, rows, len(examples.labels)))


def stream(examples: Examples, dealt: Iterable[Shares]) -> Iterator[Shares]:
    """Replaces indices by their examples, which are read ahead in other threads."""
    waiting = deque[Shares]()

    def indices() -> Iterator[np.ndarray]:
        for shares in dealt:
            waiting.append(shares)
            yield shares.examples

    return (waiting.popleft()._replace(examples=rows) for rows in examples.read(indices()))
