"""Timing rivals in turns, after checking that they agree."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

GPU = jax.default_backend() == "gpu"
DEVICE = "cuda" if GPU else "cpu"
# Relative L2 distance from float32 on the CPU.
TOLERANCE = {"float32": 1e-4, "tf32": 1e-2, "bfloat16": 1e-2, "float16": 1e-2}

Row = dict[str, Any]


@dataclass(frozen=True)
class Options:
    toy: bool = False  # One round of the smallest sizes: it shows that the suite runs.
    videos: list[Path] | None = None

    def rounds(self, cpu: int, gpu: int) -> int:
        return 1 if self.toy else gpu if GPU else cpu


@dataclass(frozen=True)
class Entry:
    """A call that does `units` of the work, and how far its output is from the reference."""

    call: Callable[[], Any]
    units: float = 1
    error: float | None = None


def distance(output: Any, reference: np.ndarray, precision: str) -> float:
    """The largest relative L2 distance of a row. Nothing is timed that is not within tolerance."""
    if isinstance(output, torch.Tensor):
        output = output.detach().float().cpu()
    rows = reference.reshape(-1, reference.shape[-1])
    output = np.asarray(output, np.float32).reshape(-1, rows.shape[1])[: len(rows)]
    error = float((np.linalg.norm(output - rows, axis=1) / np.linalg.norm(rows, axis=1)).max())
    if not error < TOLERANCE[precision]:
        raise AssertionError(f"{precision} output is {error:.1e} from the reference")
    return error


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def fastest(entries: list[Entry]) -> int:
    """The index of the entry with the least time per unit."""
    return int(np.argmin([min(seconds(e.call) for _ in range(3)) / e.units for e in entries]))


def in_turns(
    work: str, entries: Mapping[str, Entry], rounds: int, warm: bool = False
) -> Iterator[Row]:
    """Warms each entry up if need be, then times them round by round, so drift hits all alike."""
    times = [
        [seconds(e.call) / e.units for e in entries.values()] for _ in range(rounds + (not warm))
    ]
    times = times[-rounds:]
    for (who, entry), taken in zip(entries.items(), 1e3 * np.transpose(times), strict=True):
        median, worst = np.percentile(taken, [50, 99]).tolist()
        yield {
            "work": work,
            "who": who,
            "ms": median,
            "p99": worst,
            "rounds": rounds,
            "error": entry.error,
        }
