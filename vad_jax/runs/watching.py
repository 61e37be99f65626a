"""Scores and events from footage that is still arriving."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vad_jax.evaluation.events import Change, EventTracker
from vad_jax.video.clips import Clips, Cutter
from vad_jax.video.live import Feed, Stamp
from vad_jax.video.timeline import MAX_REPEATS


class Live(NamedTuple):
    """How a run scores footage as it arrives.

    Attributes:
        embed: from a clip to one or more rows.
        cutter: makes a fresh cutter of rows into windows.
        classify: from windows to the probabilities [ticks, classes] of the ticks they stand for.
    """

    clips: Clips
    embed: Callable[[np.ndarray], np.ndarray]
    cutter: Callable[[], Cutter]
    classify: Callable[[list[list[np.ndarray]]], np.ndarray]


@dataclass(frozen=True)
class Update:
    """The newest scores.

    Attributes:
        frames, times, scores: each frame's index and time since watching began, and its score.
        changes: `("start", event)` and `("end", event)`.
        lag: the seconds since the oldest of these frames arrived.
        dropped: how many clips have been skipped so far, to keep up.
    """

    frames: np.ndarray
    times: np.ndarray
    scores: np.ndarray
    changes: list[Change]
    lag: float
    dropped: int


def watch(
    source: str,
    live: Live,
    calibrate: Callable[[np.ndarray], np.ndarray],
    labels: Sequence[str],
) -> Iterator[Update]:
    """An update for each clip. After a dropped clip or a break, the context starts anew."""
    feed, tracker, waiting = Feed(source, live.clips), EventTracker(labels), deque[Stamp]()
    blank = live.embed(np.zeros((live.clips.frames, *live.clips.size, 3), np.uint8))
    live.classify(list(live.cutter().cut(blank)))  # It compiles before the stream opens.
    cutter: Cutter | None = None
    scored = expected = 0  # The next tick to get a score, and the next to arrive.

    def release(windows: list[list[np.ndarray]], closing: bool = False) -> Iterator[Update]:
        nonlocal scored
        rows = live.classify(windows) if windows else np.empty((0, len(labels)))
        first, scored = scored, scored + len(rows)
        stamps = [waiting.popleft() for _ in range(sum(s.tick < scored for s in waiting))]
        probabilities = calibrate(rows[[stamp.tick - first for stamp in stamps]])
        edges = np.array([stamp.start for stamp in stamps] + [stamp.end for stamp in stamps[-1:]])
        changes = tracker.add(stamps[0].index, probabilities, edges) if stamps else []
        changes += tracker.close() if closing else []
        if stamps or changes:
            frames = np.array([stamp.index for stamp in stamps], int)
            lag = time.monotonic() - stamps[0].arrived if stamps else 0.0
            yield Update(frames, edges[:-1], probabilities.sum(1), changes, lag, feed.dropped)

    try:
        for clip in feed:
            if cutter and (clip is None or clip.tick != expected):
                gap = clip is None or clip.tick - expected > MAX_REPEATS
                yield from release(cutter.finish(), closing=gap)
                cutter = None
            if clip is not None:
                if cutter is None:
                    cutter, scored = live.cutter(), clip.tick
                    waiting.clear()
                waiting.extend(clip.frames)
                expected = clip.tick + live.clips.span
                yield from release(cutter.add(live.embed(clip.pixels)))
    except KeyboardInterrupt:  # An event that has started also ends.
        yield from release([], closing=True)
        raise
