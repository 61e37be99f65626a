"""The videos that a run has seen, and recognising them under other names or in other files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from vad_jax.data.record import Split, Video
from vad_jax.errors import InputError
from vad_jax.video.decode import estimate_seconds, read_frames
from vad_jax.video.pixels import to_pixels

# A video is known by small grey pictures: its first frame, then how far each pixel moves from that
# up to each of these frames. A fixed camera's clips can begin alike, so it goes on until one moves.
SIDE, ENDS = 16, (40, 160, 640, 2560)
# In grey levels. On CCTV clips, encoding again moved a pixel by 2 at most, and other clips by 26.
SAME_PICTURES = 8
SAME_SECONDS = 0.5
SAME_SCENE = 0.8  # The correlation of two videos' first pictures.


@dataclass(frozen=True)
class Trace:
    """What a run keeps of a video, to recognise it later.

    Attributes:
        contents: digests of its file and of its features.
        pictures: in hexadecimal; empty if the video was absent.
        seconds: its length, or 0 if that is unknown.
    """

    name: str
    split: Split | None
    contents: tuple[str, ...] = ()
    pictures: str = ""
    seconds: float = 0.0
    group: str | None = None

    @property
    def is_still(self) -> bool:
        """Whether nothing moves, so that its pictures do not tell it from others of its camera."""
        return max(bytes.fromhex(self.pictures)[SIDE * SIDE :], default=0) <= 2 * SAME_PICTURES


def trace_videos(videos: Sequence[Video], contents: Mapping[str, Sequence[str]]) -> list[Trace]:
    def trace(video: Video) -> Trace:
        pictures, seconds = _pictures(video), estimate_seconds(video.source)
        return Trace(
            video.name, video.split, tuple(contents[video.name]), pictures, seconds, video.group
        )

    with ThreadPoolExecutor() as threads:
        return list(threads.map(trace, videos))


def find_originals(traces: Sequence[Trace], known: Sequence[Trace]) -> dict[str, str]:
    """For each video with a known one's file, features or pictures, that one's name."""
    by_content = {content: x.name for x in known for content in x.contents}
    pictured = [x for x in known if x.pictures]
    pixels, seconds = _pixels(pictured), np.array([x.seconds for x in pictured])
    originals = {}
    for trace in traces:
        names = [by_content[content] for content in trace.contents if content in by_content]
        if trace.pictures and not names:
            as_long = (np.abs(seconds - trace.seconds) <= SAME_SECONDS) | (
                seconds * trace.seconds == 0
            )
            alike = ~(np.abs(pixels[as_long] - _pixels([trace])) > SAME_PICTURES).any(1)
            names = [pictured[index].name for index in np.flatnonzero(as_long)[alike]]
        if names:
            originals[trace.name] = names[0]
    return originals


def count_shared_scenes(tested: Sequence[Trace], trained: Sequence[Trace]) -> int | None:
    """How many test videos have a training video's group or view. None if nothing can tell."""

    def views(traces: Sequence[Trace]) -> np.ndarray:
        first = _pixels([x for x in traces if x.pictures])[:, : SIDE * SIDE]
        first = first - first.mean(1, keepdims=True)
        return first / np.linalg.norm(first, axis=1, keepdims=True).clip(1)

    groups, known = {x.group for x in trained} - {None}, views(trained)
    if not groups and not (len(known) and any(x.pictures for x in tested)):
        return None
    return sum(
        x.group in groups or bool((views([x]) @ known.T >= SAME_SCENE).any()) for x in tested
    )


def traces_of_format_1(names: Sequence[str], contents: Mapping[str, str]) -> list[Trace]:
    """Such a run kept no pictures and no test videos."""
    digests = defaultdict(list)
    for content, name in contents.items():
        digests[name].append(content)
    return [Trace(name, "train", tuple(digests[name])) for name in names]


def _pictures(video: Video) -> str:
    """Empty for a video that cannot be read. Whatever needs its frames will report that."""
    pictures: list[np.ndarray] = []
    with suppress(InputError):
        for number, (frame, _, _) in islice(enumerate(read_frames(video.source)), 0, ENDS[-1], 4):
            grey = to_pixels(frame, (SIDE, SIDE)).mean(-1)
            if number in ENDS and pictures[-1].max() > 2 * SAME_PICTURES:
                break
            if number in (0, *ENDS):
                pictures = [*(pictures or [grey]), np.zeros_like(grey)]
            pictures[-1] = np.maximum(pictures[-1], np.abs(grey - pictures[0]))
    return np.round(pictures).astype(np.uint8).tobytes().hex()


def _pixels(traces: Sequence[Trace]) -> np.ndarray:
    """[videos, pixels], with NaN for the pictures that a video lacks."""
    pixels = np.full((len(traces), (1 + len(ENDS)) * SIDE * SIDE), np.nan, np.float32)
    for row, trace in zip(pixels, traces, strict=True):
        row[: len(trace.pictures) // 2] = np.frombuffer(bytes.fromhex(trace.pictures), np.uint8)
    return pixels
