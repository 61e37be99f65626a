"""Whole commands on real video, start-up included, each timed once."""

import os
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

from benchmarks import i3d
from benchmarks.timing import GPU, Options, Row, seconds
from benchmarks.video import frame_size, sources_of
from vad_jax import FeatureExtractor

CROPS = "ten" if GPU else "center"  # Ten crops of all this would take a CPU an hour.
# A child's peak memory starts from its parent's, so a small process stands between us.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*words: object, cache: Path) -> tuple[float, float]:
    """A command's seconds and peak gigabytes."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "vad_jax", *map(str, words)]
    printed = subprocess.check_output(line, env=os.environ | {"VAD_JAX_CACHE": str(cache)})
    taken, kilobytes = map(float, printed.split())
    return taken, kilobytes * 1024 / 1e9


def inputs(sources: list[Path], root: Path) -> dict[str, Path]:
    """The largest video as it is, and others cut from the first one's frames."""
    from vad_jax.video.decode import read_frames
    from vad_jax.video.encode import write_video
    from vad_jax.video.pixels import to_pixels

    frames = cycle(to_pixels(frame) for frame, _, _ in islice(read_frames(sources[0]), 450))
    for n in range(300):
        write_video(root / "many" / ("normal", "other")[n % 2] / f"{n}.mp4", islice(frames, 16))
    lengths = [64, 480, 4800]
    for count in lengths:
        write_video(root / f"{count}.mp4", islice(frames, count))
    largest = max(sources, key=frame_size)
    found = {f"{count:,} frames": root / f"{count}.mp4" for count in lengths}
    return found | {
        f"one {frame_size(largest)[0]}p clip": largest,
        "300 short clips": root / "many",
    }


def commands(options: Options) -> Iterator[Row]:
    if not (sources := sources_of(options)):
        return
    from vad_jax.video.clips import Clips
    from vad_jax.video.sources import find_videos
    from vad_jax.video.stream import read_clips

    extractor, batch = FeatureExtractor(i3d.backbone(), CROPS), i3d.clips(32)
    compute, transfer = (
        min(seconds(partial(call, batch)) for _ in range(2)) / len(batch)
        for call in (extractor, partial(jax.device_put, may_alias=False))
    )

    def shares(path: Path) -> dict[str, float]:
        """The seconds that each part takes alone. In a command, they overlap."""
        videos, clips = list(find_videos([path]).values()), deque[int]()
        items = read_clips(videos, Clips((256, 340), 16), None)
        decoding = seconds(lambda: clips.extend(1 for _, x in items if isinstance(x, np.ndarray)))
        return {
            "decoding": decoding,
            "transfer": len(clips) * transfer,
            "compute": len(clips) * compute,
        }

    with TemporaryDirectory() as scratch:
        found, run = inputs(sources, root := Path(scratch)), root / "run"
        i3d.backbone().save(root / "seeded.safetensors")
        model = ["--weights", root / "seeded.safetensors", "--crops", CROPS]
        parts = {name: shares(path) for name, path in found.items()}

        def row(name: str, *words: object, split: bool = False) -> Row:
            taken, peak = measure(*words, cache=root / "cache")
            note = ", ".join(f"{k} {x / taken:.0%}" for k, x in parts[name].items() if split)
            work = f"Whole `{words[0]}`" + f", {CROPS} crops" * (words[0] != "shots")
            timing = {"ms": 1e3 * taken, "p99": 1e3 * taken, "rounds": 1, "error": None}
            return {"work": work, "who": name, **timing, "peak_gb": peak, "note": note}

        yield row("300 short clips", "train", "mil", "--data", root / "many", *model, "--out", run)
        yield row("300 short clips", "eval", run)
        for verb, before, after in ("extract", [], model), ("score", [run], []), ("shots", [], []):
            for n, (name, path) in enumerate(found.items()):
                words = [verb, *before, path, *after, "--out", root / f"{verb}{n}"]
                yield row(name, *words, split=verb != "shots")
