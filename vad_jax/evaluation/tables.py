"""Scores and events as files that people read."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from vad_jax.datasets.numbering import number, to_numbers
from vad_jax.evaluation.events import Event
from vad_jax.files import atomic, refuse_foreign, write_array, write_json

HEADER = "frame,time,score\n"


def write_scores(path: Path, times: np.ndarray, scores: np.ndarray) -> None:
    refuse_foreign(path, HEADER.encode())
    with atomic(path) as partial, partial.open("w", newline="") as file:
        file.write(HEADER)
        for index, (time, score) in enumerate(zip(times, scores, strict=True)):
            file.write(f"{number(index)},{time:.4f},{score!s}\n")


def write_evaluation(
    out: Path, metrics: Mapping[str, Any], scores: Mapping[str, np.ndarray]
) -> None:
    """Replaces any earlier evaluation whole, so that no stale score stands beside the metrics."""
    refuse_foreign(out / "metrics.json", b'{\n  "level": ')
    files = {out / "scores" / f"{name}.npy": values for name, values in scores.items()}
    earlier = set(out.glob("scores/**/*.npy"))
    if earlier and not (out / "metrics.json").exists():
        refuse_foreign(min(earlier))
    write_json(out / "metrics.json", metrics)
    for file in earlier - set(files):
        file.unlink()
    for file, values in files.items():
        write_array(file, values)


def read_rows(path: Path, key: str) -> list[dict[str, Any]]:
    """The rows of an earlier list of ours, which all have `key`; none if there is no file."""
    with suppress(OSError, ValueError, TypeError):
        rows = json.loads(path.read_bytes())
        if isinstance(rows, list) and all(key in dict(row) for row in rows):
            return rows
    refuse_foreign(path)
    return []


def event_row(event: Event) -> dict[str, Any]:
    first, last = to_numbers((event.start, event.end))
    row: dict[str, Any] = {"start_frame": first, "end_frame": last}
    row |= {"start_time": round(event.start_time, 4), "end_time": round(event.end_time, 4)}
    return row | {"peak": event.peak} | ({"label": event.label} if event.label else {})


def write_events(path: Path, events: Mapping[str, Sequence[Event]]) -> None:
    """Replaces these videos' events, and keeps those of others scored into the same folder."""
    rows = [row for row in read_rows(path, "video") if row["video"] not in events]
    rows += [{"video": video} | event_row(x) for video, found in events.items() for x in found]
    write_json(path, sorted(rows, key=lambda row: row["video"]))
