"""Many videos through one compiled function: decoding on all cores, overlapped with compute."""

import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, Queue
from threading import Event

import numpy as np

from vad_jax.errors import InputError
from vad_jax.parallel import RowMap, overlap
from vad_jax.progress import progress
from vad_jax.video.decode import Frame, Size, estimate_seconds, read_frames, to_pixels
from vad_jax.video.timeline import RATE, Timeline

CLIP = 16

# Per source: an array for each clip, in order, then its timeline or else why it failed.
Item = tuple[int, np.ndarray | Timeline | InputError]


def map_clips(
    sources: Sequence[Path], size: Size, compute: RowMap, title: str | None = None
) -> Iterator[Item]:
    """As `read_clips`, with each clip replaced by its row of `compute(clips)`.

    Batches are filled across videos. One is computed while the next is gathered and sent.
    With a `title`, it shows progress.
    """
    total = (
        sum(math.ceil(round(estimate_seconds(s) * RATE) / CLIP) for s in sources) if title else 0
    )
    bar = progress(title, total, "clip") if title else nullcontext(lambda _: None)

    def launch(items: list[Item]) -> Callable[[], tuple[list[Item], np.ndarray]]:
        clips = [x for _, x in items if isinstance(x, np.ndarray)]
        wait = compute.start(np.stack(clips)) if clips else lambda: np.empty(0)
        return lambda: (items, wait())

    with bar as advance, closing(read_clips(sources, size, ahead=compute.batch)) as stream:
        for items, results in overlap(map(launch, _batches(stream, compute.batch))):
            advance(len(results))
            rows = iter(results)
            yield from ((i, next(rows) if isinstance(x, np.ndarray) else x) for i, x in items)


def read_clips(sources: Sequence[Path], size: Size, ahead: int = 1) -> Generator[Item, None, None]:
    """The uint8 clips [16, height, width, 3] of all sources at 30 fps, interleaved.

    A source's last clip repeats its final frame. Each item carries the index of its source.
    """
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    readers = max(1, min(len(sources), cores // 2))
    queue: Queue[tuple[int, Future[np.ndarray] | Timeline | Exception]] = Queue(ahead + cores)
    stop, failed = Event(), set[int]()

    def read(index: int) -> None:
        timeline = Timeline()
        try:
            frames = timeline.resample(read_frames(sources[index], max(1, cores // 2 // readers)))
            while not stop.is_set() and (clip := list(islice(frames, CLIP))):
                queue.put((index, painters.submit(_paint, clip, size)))
            queue.put((index, timeline))
        except Exception as error:
            queue.put((index, error))

    with ThreadPoolExecutor(cores) as painters, ThreadPoolExecutor(readers) as pool:
        reads = [pool.submit(read, index) for index in range(len(sources))]
        try:
            remaining = len(sources)
            while remaining:
                index, item = queue.get()
                remaining -= not isinstance(item, Future)
                if index in failed:
                    continue
                result = item.exception() or item.result() if isinstance(item, Future) else item
                if isinstance(result, InputError):
                    failed.add(index)
                elif isinstance(result, BaseException):
                    raise result
                yield index, result
        finally:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            while not all(future.done() for future in reads):  # Unblock the readers.
                with suppress(Empty):
                    queue.get(timeout=0.01)


def _paint(frames: list[Frame], size: Size) -> np.ndarray:
    clip = np.empty((CLIP, *size, 3), np.uint8)
    for index in range(CLIP):
        repeat = index >= len(frames) or (index > 0 and frames[index] is frames[index - 1])
        clip[index] = clip[index - 1] if repeat else to_pixels(frames[index], size)
    return clip


def _batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    """Runs of items that hold `size` clips each, but for the last."""
    batch: list[Item] = []
    clips = 0
    for item in items:
        if isinstance(item[1], np.ndarray):
            if clips == size:
                yield batch
                batch, clips = [], 0
            clips += 1
        batch.append(item)
    if batch:
        yield batch
