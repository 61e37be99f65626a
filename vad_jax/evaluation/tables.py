"""Scores and events as files that people read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vad_jax.data.record import number, to_numbers, to_span
from vad_jax.data.sidecar import damage_fields, damage_from
from vad_jax.digests import sample_digest
from vad_jax.errors import InputError
from vad_jax.evaluation.events import Event
from vad_jax.files import atomic, first_bytes, read_record, refuse_existing, write_array, write_json
from vad_jax.video.timeline import Damage

HEADER = "frame,time,score\n"


def holds_scores(path: Path) -> bool:
    return path.is_file() and first_bytes(path, len(HEADER)) == HEADER.encode()


def write_scores(path: Path, times: np.ndarray, scores: np.ndarray) -> None:
    if not holds_scores(path):  # It may hold notes.
        refuse_existing(path)
    with atomic(path) as partial, partial.open("w", newline="") as file:
        file.write(HEADER)
        for index, (time, score) in enumerate(zip(times, scores, strict=True)):
            file.write(f"{number(index)},{time:.4f},{score!s}\n")


def write_evaluation(
    out: Path, metrics: Mapping[str, Any], scores: Mapping[str, np.ndarray]
) -> None:
    """Replaces any earlier evaluation whole, so that no stale score stays beside the metrics."""
    files = {out / "scores" / f"{name}.npy": values for name, values in scores.items()}
    earlier = set(out.glob("scores/**/*.npy"))
    others = ("report.html", "figures/roc.pdf", "figures/precision_recall.pdf")
    read_record(out / "metrics.json", "auc_per_class", [*earlier, *(out / x for x in others)])
    write_json(out / "metrics.json", metrics)
    for file in earlier - set(files):
        file.unlink()
    for file, values in files.items():
        write_array(file, values)


def claim_names(out: Path, sources: Mapping[str, Path], others: Sequence[str]) -> None:
    """Records whose scores `out` holds, so that another video of that name does not replace them.

    `others` are the further files that each video will get, with `{}` for its name.
    """
    read_record(out / "events.json", "peak")
    record = read_record(out / "sources.json", "content", [out / "report.html"])
    rows = {row["video"]: row for row in record}
    for name, source in sources.items():
        new = {"video": name, "source": str(source.resolve()), "content": sample_digest(source)}
        if name not in rows:
            refuse_existing(*(out / other.format(name) for other in others))
        elif all(rows[name][key] != new[key] for key in ("source", "content")):
            raise InputError(
                f"{out}: holds the results of {rows[name]['source']}, which has the same name as "
                f"{source}; choose another output folder, or score a folder that holds both"
            )
        rows[name] = rows.get(name, {}) | new
    write_json(out / "sources.json", list(rows.values()))


def write_damage(path: Path, name: str, damage: Damage) -> None:
    """Notes in sources.json what was wrong with a video, or that nothing is any more."""
    rows = read_record(path, "content")
    [row] = (row for row in rows if row["video"] == name)
    if damage != damage_from(row):
        row |= damage_fields(damage)
        write_json(path, rows)


def event_row(event: Event) -> dict[str, Any]:
    first, last = to_numbers((event.start, event.end))
    row: dict[str, Any] = {"start_frame": first, "end_frame": last}
    row |= {"start_time": round(event.start_time, 4), "end_time": round(event.end_time, 4)}
    return row | {"peak": event.peak} | ({"label": event.label} if event.label else {})


def event_from(row: Mapping[str, Any]) -> Event:
    span = to_span(row["start_frame"], row["end_frame"])
    return Event(*span, row["start_time"], row["end_time"], row["peak"], row.get("label"))


def write_events(path: Path, events: Mapping[str, Sequence[Event]]) -> None:
    """Replaces these videos' events, and keeps those of others scored into the same folder."""
    rows = [row for row in read_record(path, "peak") if row["video"] not in events]
    rows += [{"video": video} | event_row(x) for video, found in events.items() for x in found]
    write_json(path, sorted(rows, key=lambda row: row["video"]))
