"""Devices: the only module that knows how work is spread over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"
MEMBERS = "members"
# Each call faults its scratch memory in anew, so less of it is faster.
CPU_OPTIONS = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
}

T = TypeVar("T")


def device_count() -> int:
    return jax.local_device_count()


def all_devices() -> int:
    """The count over all hosts."""
    return jax.device_count()


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def has_bfloat16() -> bool:
    """Whether the devices compute in bfloat16 natively: TPUs, and GPUs from Ampere on."""
    device = jax.local_devices()[0]
    major = str(getattr(device, "compute_capability", "0")).partition(".")[0]
    return device.platform == "tpu" or (major.isdigit() and int(major) >= 8)


def device_memory() -> int | None:
    """The bytes that one device can hold, or None where it uses the host's memory."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def replicate(tree: Any, devices: Sequence[Any] = ()) -> Any:
    """Copies `tree` to every device once, so that calls which share it do not."""
    mesh = Mesh(devices or jax.local_devices(), (AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def split(batch: np.ndarray, devices: int, size: int) -> np.ndarray:
    """[n, ...] to [devices, size, ...], padded with zeros."""
    if spare := devices * size - len(batch):
        batch = np.concatenate([batch, np.zeros((spare, *batch.shape[1:]), batch.dtype)])
    return batch.reshape(devices, size, *batch.shape[1:])


def deal(batch: np.ndarray) -> np.ndarray:
    """This host's part [devices, size, ...] of a batch [n, ...] that all hosts' devices share."""
    size = -(-len(batch) // all_devices())
    own = size * device_count()
    return split(batch[jax.process_index() * own :][:own], device_count(), size)


class RowMap:
    """Spreads `function(shared, rows)`, which treats each row alone, over the devices.

    Each device gets `size` rows a call, padded if need be, so it compiles once per shape of row.
    """

    def __init__(
        self,
        function: Callable[[Any, Array], Array],
        shared: Any,
        size: int,
        devices: Sequence[Any] = (),
    ) -> None:
        devices = devices or jax.local_devices()
        self._mapped = jax.pmap(function, AXIS, in_axes=(None, 0), devices=devices)
        self._shared, self._size = replicate(shared, devices), size
        self._programs: dict[tuple[Any, ...], Callable[..., Array]] = {}
        self._threads = ThreadPoolExecutor(2)
        self.batch = size * len(devices)

    def start(self, rows: np.ndarray) -> Callable[[], np.ndarray]:
        """Starts on up to `batch` rows, and returns a function that waits for their results."""
        count, shares = len(rows), split(rows, self.batch // self._size, self._size)
        if (kind := (shares.shape, shares.dtype)) not in self._programs:
            lowered = self._mapped.lower(self._shared, shares)
            self._programs[kind] = lowered.compile(CPU_OPTIONS if on_cpu() else None)
        call = partial(self._programs[kind], self._shared, shares)

        def fetch(result: Array) -> np.ndarray:
            return np.asarray(result).reshape(-1, *result.shape[2:])[:count]

        if on_cpu():  # One call leaves cores idle between operations, which a second one fills.
            return self._threads.submit(lambda: fetch(call())).result
        (result := call()).copy_to_host_async()
        return partial(fetch, result)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The results for any number of rows."""
        batches = (rows[i : i + self.batch] for i in range(0, max(len(rows), 1), self.batch))
        return np.concatenate(list(overlap(map(self.start, batches))))


def overlap(started: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Waits for each piece of work only once the next has started, so devices never idle."""
    waiting: list[Callable[[], T]] = []
    for wait in started:
        yield from (previous() for previous in waiting)
        waiting = [wait]
    yield from (last() for last in waiting)


def map_update(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spreads `function(state, shared, shares)`, whose results every device must agree on.

    `shares` has a leading axis of devices. `state` is given up, so it is updated in place.
    """
    return jax.pmap(function, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def map_members(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spreads separate trainings `function(state, shared, shares, settings)` over the devices.

    All but `shared` lead with [devices, members].
    """

    def in_turn(state: Any, shared: Any, *others: Any) -> Any:
        return lax.map(lambda own: function(own[0], shared, *own[1:]), (state, *others))

    # One member already fills a CPU, where batched products are a tenth slower.
    axes = (0, None, 0, 0)
    each = in_turn if on_cpu() else jax.vmap(function, axes)
    return jax.pmap(each, MEMBERS, in_axes=axes, donate_argnums=0)


def scatter(tree: Any) -> Any:
    """Sends each device its part of arrays [devices, ...], as `map_members` leaves them."""
    mesh = Mesh(jax.local_devices(), (MEMBERS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(MEMBERS)))


def total(tree: Any) -> Any:
    """Inside `map_update`: the sum over devices."""
    return lax.psum(tree, AXIS)


def gather(rows: Array) -> Array:
    """Inside `map_update`: every device's rows, in order."""
    return lax.all_gather(rows, AXIS, tiled=True)
