"""Sharing videos among workers so that each gets about as many frames."""

import heapq
from collections.abc import Sequence
from pathlib import Path

import jax

from vad_jax.parallel import hosts
from vad_jax.video.decode import estimate_seconds

BYTES_PER_SECOND = 100_000  # A guess, for a stream whose header states no length.


def balance(lengths: Sequence[float], workers: int) -> list[list[int]]:
    """Each worker's indices: the longest video goes to whoever has the least so far."""
    loads = [(0.0, worker) for worker in range(workers)]
    shards: list[list[int]] = [[] for _ in range(workers)]
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        load, worker = loads[0]
        shards[worker].append(index)
        heapq.heapreplace(loads, (load + lengths[index], worker))
    return [sorted(shard) for shard in shards]


def own_share(sources: Sequence[Path], shard: int = 0, shards: int = 1) -> list[int]:
    """The indices of this host's sources, within the `shard` (from 0) that its job has."""
    if shards * hosts.count() == 1:
        return list(range(len(sources)))
    lengths = [_seconds(source) if source.exists() else 1 for source in sources]
    job = balance(lengths, shards)[shard]
    return [job[i] for i in balance([lengths[i] for i in job], hosts.count())[jax.process_index()]]


def _seconds(source: Path) -> float:
    return estimate_seconds(source) or source.stat().st_size / BYTES_PER_SECOND
