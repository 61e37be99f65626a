"""A CSV with a row per video: `path,label,split` and, optionally, `events,frames,group`."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from vad_jax.data.record import Video, parse_label, parse_spans, parse_split
from vad_jax.errors import InputError, raise_all
from vad_jax.files import read_text
from vad_jax.video.sources import name_videos

COLUMNS = ("path", "label", "split", "events", "frames", "group")


def read_manifest(path: Path) -> list[Video]:
    videos: dict[Path, Video] = {}
    problems = []
    for line, cells in _rows(path):
        try:
            video = _video(cells, path.parent)
            earlier = videos.setdefault(video.source.resolve(), video)
            if replace(video, source=earlier.source) != earlier:
                raise ValueError(f"{cells['path']} is listed twice, differently; keep one row")
        except ValueError as error:
            problems.append(f"{path}, line {line}: {error}")
    raise_all(problems)
    if len({video.split is None for video in videos.values()}) > 1:
        blank = next(video for video in videos.values() if video.split is None)
        raise InputError(f"{path}: {blank.source.name} has no split; give all rows one, or none")
    names = name_videos([(video.source, path.parent) for video in videos.values()])
    return [replace(video, name=name) for video, name in zip(videos.values(), names, strict=True)]


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which is the first line that names `path` and `label`."""
    text = read_text(path)
    try:
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            headers = ([cell.strip().lower() for cell in row] for row in reader)
            if header := next((row for row in headers if {"path", "label"} <= set(row)), None):
                break
        else:
            raise InputError(f"{path}: no header found; start it with path,label,split")
        _check_header(path, header)
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {reader.line_num}: more cells than the header has; "
                    f"put a cell that holds {delimiter!r} in quotes"
                )
            if any(cells) and [cell.lower() for cell in cells] != header:
                named = dict(zip(header, cells, strict=False))
                yield reader.line_num, dict.fromkeys(COLUMNS, "") | named
    except csv.Error as error:
        raise InputError(f"{path}: not a readable CSV file ({error})") from error


def _check_header(path: Path, header: list[str]) -> None:
    """Other columns are the user's own, unless they look like a misspelling of one of ours."""
    absent = [column for column in COLUMNS if column not in header]
    for column in header:
        if column in COLUMNS and header.count(column) > 1:
            raise InputError(f"{path}: two columns are called {column}; keep one")
        if column not in COLUMNS and (close := get_close_matches(column, absent, cutoff=0.8)):
            raise InputError(f"{path}: unknown column {column}; did you mean {close[0]}?")


def _video(cells: dict[str, str], folder: Path) -> Video:
    if not cells["path"] or not cells["label"]:
        raise ValueError("a row needs a path and a label")
    if cells["split"] and not parse_split(cells["split"]):
        raise ValueError(f"split is {cells['split']!r}; write train or test")
    frames = cells["frames"].removesuffix(".0")  # As pandas writes a column with blanks.
    if frames and not (frames.isdecimal() and int(frames)):
        raise ValueError(f"frames is {cells['frames']!r}; write a count in plain digits")
    video = Video(
        name="",
        source=folder / cells["path"].replace("\\", "/"),
        label=parse_label(cells["label"]),
        split=parse_split(cells["split"]),
        events=parse_spans(cells["events"]),
        frames=int(frames) if frames else None,
        group=cells["group"] or None,
    )
    if video.events and not video.anomalous:
        raise ValueError("a normal video has events; change its label or remove them")
    return video
