"""Real video to features: in this process, and as a whole command with its start-up."""

import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import i3d
from benchmarks.timing import GPU, Entry, Options, Row, in_turns, seconds
from vad_jax import FeatureExtractor
from vad_jax.weights.load import save_i3d

# A child's peak memory starts from its parent's, so a small process stands between us.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def extract(options: Options) -> Iterator[Row]:
    if options.videos is None:
        print("extract: skipped, as it needs --videos", file=sys.stderr)
        return
    # These need PyAV, which the other parts do not.
    from vad_jax.features.extract import video_features
    from vad_jax.video.clips import Clips
    from vad_jax.video.sources import find_videos
    from vad_jax.video.stream import read_clips

    sources = list(find_videos([options.videos]).values())
    extractor, peaks = FeatureExtractor(i3d.backbone()), []
    clips = sum(len(features) for _, features, _ in video_features(extractor, sources))
    work, whole = f"Video to features, {clips:,} clips", f"whole command, {extractor.precision}"

    with TemporaryDirectory() as scratch:
        save_i3d(weights := Path(scratch, "seeded.safetensors"), i3d.backbone())

        def command() -> None:
            with TemporaryDirectory() as out:
                words = ["extract", options.videos, "--weights", weights, "--out", out]
                line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "vad_jax", *words]
                printed = subprocess.check_output(line, env=os.environ | {"VAD_JAX_CACHE": scratch})
                peaks.append(int(printed) * 1024)

        first = 1e3 * seconds(command) / clips
        entries = {
            "decoding alone": Entry(
                lambda: deque(read_clips(sources, (256, 340), Clips(), None), 0), clips
            ),
            "after start-up": Entry(lambda: deque(video_features(extractor, sources), 0), clips),
            whole: Entry(command, clips),
            "PyTorch eager, model alone": i3d.eager(),
        }
        for row in in_turns(work, entries, options.rounds(2, 2), warm=True):
            yield row | ({"peak_gb": max(peaks) / 1e9} if row["who"] == whole else {})
            if row["who"] == whole and GPU:
                yield row | {
                    "who": "the same, with nothing compiled yet",
                    "ms": first,
                    "p99": first,
                    "rounds": 1,
                }
