"""Runs the suite, prints a table and writes JSON. docs/performance.md has the method."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

import flax
import jax
import jax.numpy as jnp
import torch

from benchmarks import commands, eadn, i3d, mil
from benchmarks.tables import table
from benchmarks.timing import GPU, Entry, Options, Row, in_turns


def product(options: Options) -> Iterator[Row]:
    """The machine's ceiling: a large matrix product, in milliseconds per TFLOP."""
    size = 256 if options.toy else 8192 if GPU else 2048
    entries = {}
    for dtype in "float32", "bfloat16":
        x = jax.random.normal(jax.random.key(0), (size, size), dtype)
        dot = partial(
            jnp.dot, precision="highest", preferred_element_type=None if GPU else "float32"
        )
        entries[dtype] = Entry(partial(jax.jit(dot), x, x), 2e-12 * size**3)
    yield from in_turns("Matrix product, TFLOP", entries, options.rounds(9, 15))


PARTS = {
    "product": product,
    "i3d": i3d.baselines,
    "modes": i3d.modes,
    "latency": i3d.host_to_host,
    "mil": mil.step,
    "eadn": eadn.inference,
    "eadn-step": eadn.step,
    "methods": i3d.methods,
    "extract": commands.extract,
}


def hardware() -> str:
    if GPU:
        return jax.devices()[0].device_kind
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--videos", type=Path, help="real videos, for the whole commands")
    parser.add_argument("--toy", action="store_true", help="only show that the suite runs")
    parser.add_argument("--out", type=Path, help="default: benchmarks/results/HARDWARE.json")
    parser.add_argument("--commit", help="default: what git describes")
    arguments = parser.parse_args()

    slug = "-".join(hardware().lower().replace(",", "").split())
    out = arguments.out or Path(__file__).parent / "results" / f"{slug}.json"
    results = json.loads(out.read_text()) if out.exists() else {"hardware": hardware(), "parts": {}}
    versions = {module.__name__: module.__version__ for module in (jax, flax, torch)}
    commit = arguments.commit or subprocess.getoutput("git describe --always --dirty 2>/dev/null")
    for part in arguments.only:
        start = time.monotonic()
        if rows := list(PARTS[part](Options(arguments.toy, arguments.videos))):
            context = {"date": str(date.today()), "commit": commit, "versions": versions}
            results["parts"][part] = context | {"rows": rows}
        if arguments.out or not arguments.toy:
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(json.dumps(results, indent=1) + "\n")
        print(f"{part}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(
        table({part: results["parts"][part] for part in arguments.only if part in results["parts"]})
    )


main()
