"""Devices: the only module that knows how work is spread over them."""

import math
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
CPU_EXAMPLE_BYTES = 2 << 30
# Each call maps its scratch memory anew, so less of it is faster. oneDNN options gain nothing.
CPU_OPTIONS = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
}

T = TypeVar("T")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def has_bfloat16() -> bool:
    """Whether the devices compute in bfloat16 natively: TPUs, and GPUs from Ampere on."""
    device = jax.local_devices()[0]
    major = str(getattr(device, "compute_capability", "0")).partition(".")[0]
    return device.platform == "tpu" or (major.isdigit() and int(major) >= 8)


def describe() -> str:
    return f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"


def device_memory() -> int | None:
    """The bytes that JAX may use of one device, or None where it uses the host's memory."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def can_keep(nbytes: int) -> bool:
    """Whether examples of this size can stay on every device, in a quarter of its memory."""
    memory = device_memory()
    return nbytes <= (memory // 4 if memory else CPU_EXAMPLE_BYTES // jax.local_device_count())


def replicate(tree: Any, devices: Sequence[Any] = ()) -> Any:
    """Copies `tree` to every device once, so that calls which share it do not."""
    mesh = Mesh(devices or jax.local_devices(), (AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def deal(count: int, equally: bool = False) -> np.ndarray:
    """The indices [devices, size] that this host takes, of `count` items shared by all devices.

    If the devices cannot have equal shares, the first items are repeated. With `equally`, all
    items are repeated equally often, so that a mean over the devices is the items' own mean.
    """
    total = math.lcm(count, jax.device_count()) if equally else count + -count % jax.device_count()
    shares = (np.arange(total) % count).reshape(jax.process_count(), jax.local_device_count(), -1)
    return shares[jax.process_index()]


class RowMap:
    """Spreads `function(shared, rows)` over the devices. It must treat each row on its own.

    Each device gets `size` rows a call, padded with zeros, so it compiles once per shape of row.
    If a device runs out of memory, `size` is halved and the rows are done again.
    """

    def __init__(
        self, function: Callable[..., Array], shared: Any, size: int, devices: Sequence[Any] = ()
    ) -> None:
        devices = devices or jax.local_devices()
        self._mapped = jax.pmap(function, AXIS, in_axes=(None, 0), devices=devices)
        self.shared, self._size = replicate(shared, devices), size
        self._programs: dict[tuple[Any, ...], Callable[..., Array]] = {}
        self._threads = ThreadPoolExecutor(2)
        self._devices = len(devices)

    @property
    def batch(self) -> int:
        return self._size * self._devices

    def start(self, rows: Any) -> Callable[[], np.ndarray]:
        """Starts on about `batch` rows, and returns a function that waits for their results."""
        size = self._size

        def or_smaller(work: Callable[[], Any], instead: Callable[[], Any]) -> Any:
            try:
                return work()
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error) or size == 1:
                    raise
            self._size = min(self._size, size // 2)
            return instead()

        again = partial(self, rows)
        if len(rows) > self.batch:
            return again
        return partial(or_smaller, or_smaller(partial(self._start, rows), lambda: again), again)

    def _start(self, rows: Any) -> Callable[[], np.ndarray]:
        count, rows = len(rows), np.asarray(rows)
        if spare := self.batch - count:
            rows = np.concatenate([rows, np.zeros((spare, *rows.shape[1:]), rows.dtype)])
        shares = rows.reshape(-1, self._size, *rows.shape[1:])
        if (kind := (shares.shape, shares.dtype)) not in self._programs:
            lowered = self._mapped.lower(self.shared, shares)
            self._programs[kind] = lowered.compile(CPU_OPTIONS if on_cpu() else None)
        call = partial(self._programs[kind], self.shared, shares)

        def fetch(result: Array) -> np.ndarray:
            return np.asarray(result).reshape(-1, *result.shape[2:])[:count]

        if on_cpu():  # One call leaves cores idle between operations, which a second one fills.
            return self._threads.submit(lambda: fetch(call())).result
        (result := call()).copy_to_host_async()
        return partial(fetch, result)

    def __call__(self, rows: Any) -> np.ndarray:
        """The results for an array or a list of any number of rows."""
        batch = self.batch
        batches = (rows[i : i + batch] for i in range(0, max(len(rows), 1), batch))
        return np.concatenate(list(overlap(map(self.start, batches))))


def overlap(started: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Waits for each piece of work only once the next has started, so devices never idle."""
    waiting: list[Callable[[], T]] = []
    for wait in started:
        yield from (previous() for previous in waiting)
        waiting = [wait]
    yield from (last() for last in waiting)


def map_batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Spreads one training `function(state, shared, own)`. Every device gives the same results.

    `own` has a leading axis of devices. `state` is donated, so it is updated in place.
    """
    return jax.pmap(function, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def gather(own: Array) -> Array:
    """Inside `map_batch`: every device's rows, in order. Only its own have a gradient.

    A plain gather's gradient is a reduce-scatter, which can take a minute between CPU hosts.
    """
    rows = lax.all_gather(lax.stop_gradient(own), AXIS, tiled=True)
    return lax.dynamic_update_slice_in_dim(rows, own, lax.axis_index(AXIS) * len(own), axis=0)


def on_one_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function that communicates over `AXIS` run by itself."""
    mapped = jax.vmap(function, in_axes=None, axis_name=AXIS, axis_size=1)
    return lambda *inputs: jax.tree.map(lambda x: x[0], mapped(*inputs))


def map_members(function: Callable[..., Any], members: int) -> Callable[..., Any]:
    """Spreads separate trainings `function(state, shared, own)`, with `members` on each device.

    `state` and `own` have leading axes [devices, members].
    """

    def in_turn(state: Any, shared: Any, own: Any) -> Any:
        return lax.map(lambda member: function(member[0], shared, member[1]), (state, own))

    # One member already fills a CPU, where `vmap` is a tenth slower than taking them in turn.
    each = in_turn if on_cpu() and members > 1 else jax.vmap(function, (0, None, 0))
    return jax.pmap(each, MEMBERS, in_axes=(0, None, 0), donate_argnums=0)


def scatter(tree: Any) -> Any:
    """Sends each device its part of arrays [devices, ...], as `map_members` leaves them."""
    mesh = Mesh(jax.local_devices(), (MEMBERS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(MEMBERS)))
