"""Scores and events as files that people read."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vad_jax.datasets.numbering import number, to_numbers
from vad_jax.errors import InputError
from vad_jax.evaluation.events import Event
from vad_jax.files import atomic, write_json

HEADER = "frame,time,score\n"


def write_scores(path: Path, times: np.ndarray, scores: np.ndarray) -> None:
    if path.exists() and not path.read_bytes().startswith(HEADER.strip().encode()):
        raise InputError(f"{path}: not written by vad_jax; move it or choose another --out")
    with atomic(path) as partial, partial.open("w") as file:
        file.write(HEADER)
        for index, (time, score) in enumerate(zip(times, scores, strict=True)):
            file.write(f"{number(index)},{time:.4f},{score!s}\n")


def write_events(path: Path, events: Mapping[str, Sequence[Event]]) -> None:
    """Replaces these videos' events, and keeps those of others scored into the same folder."""
    try:
        earlier = json.loads(path.read_bytes()) if path.exists() else []
        rows = [row for row in earlier if row["video"] not in events]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: not written by vad_jax; move it or choose another --out"
        ) from error
    for video, found in events.items():
        for event in found:
            first, last = to_numbers((event.start, event.end))
            row = {"video": video, "start_frame": first, "end_frame": last}
            row |= {"start_time": round(event.start_time, 4), "end_time": round(event.end_time, 4)}
            rows.append(
                row | {"peak": event.peak} | ({"label": event.label} if event.label else {})
            )
    write_json(path, sorted(rows, key=lambda row: row["video"]))
