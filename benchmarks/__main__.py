"""Runs the suite, prints a table and writes JSON. docs/performance.md has the method."""

import argparse
import json
import os
import platform
import sys
import time
from datetime import date
from importlib.util import find_spec
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU.

import flax
import jax
import torch

from benchmarks import ceiling, commands, eadn, i3d, i3d_step, mil, tables, video
from benchmarks.timing import GPU, Options

PARTS = {
    "product": ceiling.product,
    "i3d": i3d.baselines,
    "modes": i3d.modes,
    "devices": i3d.devices,
    "latency": i3d.host_to_host,
    "mil": mil.step,
    "eadn": eadn.inference,
    "eadn-step": eadn.step,
    "i3d-step": i3d_step.step,
    "methods": i3d.methods,
    "extract": video.extract,
    "commands": commands.commands,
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
    parser.add_argument(
        "--videos", type=Path, nargs="+", help="real videos, for the whole commands"
    )
    parser.add_argument("--toy", action="store_true", help="only show that the suite runs")
    parser.add_argument("--out", type=Path, help="default: benchmarks/results/HARDWARE.json")
    parser.add_argument("--commit", help="default: what git describes")
    arguments = parser.parse_args()

    slug = "-".join(hardware().lower().replace(",", "").split())
    out = arguments.out or Path(__file__).parent / "results" / f"{slug}.json"
    results = json.loads(out.read_text()) if out.exists() else {"hardware": hardware(), "parts": {}}
    versions = {module.__name__: module.__version__ for module in (jax, flax, torch)}
    commit = arguments.commit or tables.commit()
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
        tables.table(
            {part: results["parts"][part] for part in arguments.only if part in results["parts"]}
        )
    )
    if not (arguments.toy or arguments.out) and find_spec("matplotlib"):
        tables.publish()


main()
