"""Many videos through one compiled function: decoding on all cores, overlapped with compute."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, takewhile
from queue import Empty, Queue
from threading import Event, Thread
from typing import Protocol, TypeVar

import av
import numpy as np

from vad_jax.errors import InputError, raise_all
from vad_jax.parallel.devices import RowMap, overlap
from vad_jax.progress import progress
from vad_jax.video.clips import Clips, Windows
from vad_jax.video.decode import read_frames
from vad_jax.video.pixels import NO_RGB, Frame, Size, to_pixels
from vad_jax.video.sources import Source
from vad_jax.video.timeline import Timeline

# A source's index with: an array for each of its clips, in order; then its timeline, or its error.
Item = tuple[int, np.ndarray | Timeline | InputError]
T = TypeVar("T", covariant=True)


class Collector(Protocol[T]):
    """Makes one video's result from its clips, as they arrive."""

    def add(self, clip: np.ndarray) -> None: ...

    def finish(self, timeline: Timeline) -> T: ...


class Stack:
    """Collects `keep(clip)` for every clip, without the second copy that joining would make."""

    def __init__(self, keep: Callable[[np.ndarray], np.ndarray] = lambda clip: clip) -> None:
        self._keep, self._data = keep, bytearray()

    def add(self, clip: np.ndarray) -> None:
        row = self._keep(clip)
        self._data += row.tobytes()
        self._row = np.dtype((row.dtype, row.shape))

    def finish(self, timeline: Timeline) -> np.ndarray:
        return np.frombuffer(self._data, self._row)


def collect(
    items: Iterable[Item], collector: Callable[[], Collector[T]]
) -> Iterator[tuple[int, T, Timeline]]:
    """Each source's index, result and timeline, as it finishes.

    Sources that cannot be read are raised together, once the others are done.
    """
    active: dict[int, Collector[T]] = defaultdict(collector)
    failures = []
    for index, item in items:
        if isinstance(item, np.ndarray):
            active[index].add(item)
        elif isinstance(item, Timeline):
            yield index, active.pop(index).finish(item), item
        else:
            active.pop(index, None)
            failures.append(item)
    raise_all(failures)


def map_clips(
    compute: RowMap, sources: Sequence[Source], cut: Clips | Windows, title: str | None
) -> Iterator[Item]:
    """As `read_clips`, with each clip replaced by its row of `compute(clips)`.

    Batches are filled across videos. One is computed while the next is gathered and sent.
    """

    def launch(items: list[Item]) -> Callable[[], list[Item]]:
        clips = [x for _, x in items if isinstance(x, np.ndarray)]
        wait = compute.start(np.stack(clips)) if clips else list

        def results() -> list[Item]:
            rows = iter(wait())
            return [(i, next(rows) if isinstance(x, np.ndarray) else x) for i, x in items]

        return results

    with closing(read_clips(sources, cut, title, ahead=compute.batch)) as items:
        yield from chain.from_iterable(overlap(map(launch, _batches(items, compute.batch))))


def read_clips(
    sources: Sequence[Source], cut: Clips | Windows, title: str | None, ahead: int = 1
) -> Generator[Item, None, None]:
    """The uint8 clips [frames, height, width, 3] of all sources, interleaved.

    With a `title`, it shows progress.
    """
    total = cut.estimate(sources) if title else 0
    with (
        closing(_decode(sources, cut, ahead)) as items,
        progress(title, total, cut.unit) as advance,
    ):
        for item in items:
            advance(isinstance(item[1], np.ndarray))
            yield item


def _decode(
    sources: Sequence[Source], cut: Clips | Windows, ahead: int
) -> Generator[Item, None, None]:
    """Decoder threads each read one video; worker threads convert and resize its frames."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    decoders = max(1, min(len(sources), cores // 2))
    queue: Queue[tuple[int, Future[np.ndarray] | Timeline | Exception]] = Queue(ahead + cores)
    stop, failed, unread = Event(), set[int](), iter(range(len(sources)))

    def read(index: int) -> None:
        timeline = Timeline()
        try:
            decoded = read_frames(sources[index], max(1, cores // 2 // decoders), timeline.damage)
            shown = timeline.record(takewhile(lambda _: not stop.is_set(), decoded))
            counted = ((frame, n if cut.resample else 1) for frame, n in shown)
            frames = chain.from_iterable(
                [_shrink(frame, cut.size)] * n for frame, n in counted if n
            )
            for clip in cut(index, frames):
                queue.put((index, workers.submit(_to_clip, clip, cut.size)))
            queue.put((index, timeline))
        except Exception as error:
            queue.put((index, error))

    def read_on() -> None:
        for index in takewhile(lambda _: not stop.is_set(), unread):
            read(index)

    # Daemons, so that a program can end with this generator half consumed.
    threads = [Thread(target=read_on, daemon=True) for _ in range(decoders)]
    with ThreadPoolExecutor(cores) as workers:
        for thread in threads:
            thread.start()
        try:
            remaining = len(sources)
            while remaining:
                index, item = queue.get()
                remaining -= not isinstance(item, Future)
                if index in failed:
                    continue
                result = item.exception() or item.result() if isinstance(item, Future) else item
                if isinstance(result, av.FFmpegError):
                    result = InputError(f"{sources[index]}: {NO_RGB}")
                if isinstance(result, InputError):
                    failed.add(index)
                elif isinstance(result, BaseException):
                    raise result
                yield index, result
        finally:
            stop.set()
            while not sys.is_finalizing() and any(thread.is_alive() for thread in threads):
                with suppress(Empty):
                    queue.get(timeout=0.01)  # Unblocks a decoder.


def _shrink(frame: Frame, size: Size) -> Frame:
    """Clips of frames beyond 4K would take gigabytes while they wait for a worker."""
    huge = isinstance(frame, av.VideoFrame) and frame.width * frame.height > 4096 * 2304
    return to_pixels(frame, size) if huge else frame


def _to_clip(frames: list[Frame], size: Size) -> np.ndarray:
    clip = np.empty((len(frames), *size, 3), np.uint8)
    for i, frame in enumerate(frames):
        clip[i] = clip[i - 1] if i and frame is frames[i - 1] else to_pixels(frame, size)
    return clip


def _batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    """Runs of items that hold `size` clips each, except the last."""
    batch: list[Item] = []
    clips = 0
    for item in items:
        batch.append(item)
        clips += isinstance(item[1], np.ndarray)
        if clips == size:
            yield batch
            batch, clips = [], 0
    if batch:
        yield batch
