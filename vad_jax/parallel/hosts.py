"""Hosts: the processes of one job, joined by `jax.distributed`. One host needs none of it."""

import io
import os
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import count as counter
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from vad_jax.errors import InputError, raise_all
from vad_jax.progress import say

Arrays = Mapping[str, np.ndarray]

JOIN_SECONDS = 300
SILENT_SECONDS = 60  # A host that is silent for this long has died, which ends the others.
_WORK_MILLISECONDS = 30 * 86_400_000
# Each launcher's variables for the count of processes and for this one's index.
_SLURM = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")
_OPEN_MPI = ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")

_meetings = counter()


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Joins the job given, or the one that SLURM or Open MPI started. Call it before using JAX."""
    for size, rank in _OPEN_MPI, _SLURM:
        # In an interactive SLURM step, only the first of the tasks is running.
        if processes is None and size in os.environ and "SLURM_PTY_PORT" not in os.environ:
            processes, process_id = int(os.environ[size]), int(os.environ[rank])
    if processes == 1 or (coordinator, processes, process_id) == (None, None, None):
        return
    usage = "give the coordinator as HOST:PORT, the number of processes, and this one's id from 0"
    host, _, port = (coordinator or ":0").rpartition(":")
    if processes is None or process_id not in range(processes) or not port.isdecimal():
        raise InputError(usage)
    # JAX gives each process one GPU. One that has a machine, or GPUs, to itself should take all
    # that it sees. SLURM numbers those from 0 in every task.
    sole = os.environ.get("SLURM_STEP_NUM_NODES") == str(processes)
    sole |= os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    sole |= "SLURM_GPUS_PER_TASK" in os.environ or bool(visible and "," not in visible)
    if process_id == 0:
        say(f"waiting up to {JOIN_SECONDS} s for all {processes} hosts to start")
    jax.config.update("jax_enable_preemption_service", False)  # Training handles SIGTERM itself.
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=[] if sole else None,
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=SILENT_SECONDS,
            shutdown_timeout_seconds=SILENT_SECONDS,
            coordinator_bind_address=coordinator if host in ("127.0.0.1", "localhost") else None,
        )
    except ValueError as error:
        raise InputError(f"the first host's address is unknown; {usage}") from error
    if len(set(Counter(device.process_index for device in jax.devices()).values())) > 1:
        raise InputError("the hosts have different numbers of devices; give each as many")


def count() -> int:
    return jax.process_count()


def first() -> bool:
    """Whether this is the host that writes what all of them share."""
    return jax.process_index() == 0


def together(work: Callable[[], Arrays | None]) -> dict[str, np.ndarray]:
    """Every host does its `work`, then waits for the others, and gets all their arrays.

    If one fails for a reason that the user can fix, they all fail, with that reason.
    """
    if count() == 1:
        return dict(work() or {})
    from orbax.checkpoint import multihost

    try:
        arrays, failure = work() or {}, ""
    except (InputError, OSError) as error:
        arrays, failure = {}, str(error)
    # A collective on the devices would time out while another host works for hours.
    multihost.get_barrier_sync_fn()(key=f"vad_jax{next(_meetings)}", timeout_ms=_WORK_MILLISECONDS)
    raise_all(list(dict.fromkeys(filter(None, map(bytes.decode, _exchange(failure.encode()))))))
    np.savez(archive := io.BytesIO(), allow_pickle=False, **arrays)
    archives = (np.load(io.BytesIO(data)) for data in _exchange(archive.getvalue()))
    return {name: array for received in archives for name, array in received.items()}


def _exchange(data: bytes) -> list[bytes]:
    """Every host's `data`."""
    sizes = concatenate(np.array([len(data)]))
    rows = concatenate(np.frombuffer(data.ljust(sizes.max() + 1), np.uint8)[None])
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def on_first(work: Callable[[], object]) -> None:
    """The first host does `work` while the others wait."""

    def alone() -> None:
        if first():
            work()

    together(alone)


def from_first(tree: Any) -> Any:
    """The first host's arrays. Every host gives arrays of the same shapes."""
    return tree if count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def concatenate(tree: Any) -> Any:
    """Each host's arrays, one after the other along the first axis."""
    tree = jax.device_get(tree)
    return tree if count() == 1 else multihost_utils.process_allgather(tree, tiled=True)
