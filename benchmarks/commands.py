"""`vad-jax extract` as a whole command, start-up included, beside eager PyTorch's model alone."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import i3d
from benchmarks.timing import GPU, Entry, Options, Row, in_turns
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
    with TemporaryDirectory() as scratch:
        weights, peaks = Path(scratch, "seeded.safetensors"), []
        save_i3d(weights, i3d.backbone())
        environment = os.environ | {"VAD_JAX_CACHE": scratch}

        def command() -> int:
            with TemporaryDirectory() as out:
                words = ["extract", options.videos, "--weights", weights, "--out", out]
                line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "vad_jax", *words]
                peaks.append(int(subprocess.check_output(line, env=environment)) * 1024)
                return sum(len(np.load(f, mmap_mode="r")) for f in Path(out).rglob("*.npy"))

        clips = command()
        ours = f"vad-jax extract, {'bfloat16' if GPU else 'float32'}"
        entries = {ours: Entry(command, clips), "PyTorch eager, model alone": i3d.eager()}
        for row in in_turns(
            f"Video to feature files, {clips} clips", entries, options.rounds(3, 1)
        ):
            yield row | ({"peak_gb": max(peaks) / 1e9} if row["who"] == ours else {})
