"""Real video to pixels and to features, in this process."""

import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import i3d
from benchmarks.timing import Entry, Options, Row, in_turns
from vad_jax import FeatureExtractor


def sources_of(options: Options) -> list[Path]:
    if options.videos is None:
        print("skipped, as it needs --videos", file=sys.stderr)
        return []
    # From here on the parts need PyAV, which the others do not.
    from vad_jax.video.sources import find_videos

    return [path for path in find_videos(options.videos).values() if path.is_file()]


def frame_size(source: Path) -> tuple[int, int]:
    import av

    with av.open(source) as container:
        return container.streams.video[0].cctx.height, container.streams.video[0].cctx.width


def extract(options: Options) -> Iterator[Row]:
    """On the longest of the videos that have the first one's size."""
    if not (sources := sources_of(options)):
        return
    import av
    from av.video.reformatter import VideoReformatter

    from vad_jax.data.extract import video_features
    from vad_jax.video.clips import Clips
    from vad_jax.video.decode import estimate_seconds
    from vad_jax.video.stream import read_clips

    size = frame_size(sources[0])
    source = max((x for x in sources if frame_size(x) == size), key=estimate_seconds)
    clips, extractor = Clips(size, 16).estimate([source]), FeatureExtractor(i3d.backbone())

    def bare() -> None:
        reformatter = VideoReformatter()
        with av.open(source) as container:
            container.streams.video[0].cctx.thread_count = 1
            for frame in container.decode(video=0):
                reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()

    def ours(size: tuple[int, int]) -> Entry:
        return Entry(lambda: deque(read_clips([source], Clips(size, 16), None), 0), clips)

    work = f"{size[1]}×{size[0]} video to"
    entries = {"bare PyAV, one core": Entry(bare, clips), "vad_jax": ours(size)}
    entries["vad_jax, resized to 340×256"] = ours((256, 340))
    yield from in_turns(f"{work} RGB, clip", entries, options.rounds(15, 15))
    entries = {
        "after start-up": Entry(lambda: deque(video_features(extractor, [source]), 0), clips),
        "the model alone": Entry(partial(extractor, np.repeat(i3d.clips(1), clips, 0)), clips),
    }
    extractor(i3d.clips(1))
    yield from in_turns(f"{work} features, clip", entries, options.rounds(1, 5), warm=True)
