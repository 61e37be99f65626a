"""A table with a row per video, or per event: `path,label` and optional further columns."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from vad_jax.data.record import Span, Video, parse_label, parse_split, to_span
from vad_jax.errors import InputError, raise_all
from vad_jax.files import read_text
from vad_jax.video.decode import read_frames
from vad_jax.video.sources import name_videos

# Each column, and its other names. Those count only where the first name is absent.
COLUMNS = {
    "path": "(file|video|clip)_?(name|path|id)?|name",
    "label": "class|category",
    "split": "subset|set|partition",
    "events": "",
    "frames": "frame_?count|(n|num|total)_?frames",
    "group": "",
    "fps": "frame_?rate",
    "start": "(start|begin)_?(frame|time|s|sec|seconds)?|first_frame|frame_start",
    "end": "(end|stop)_?(frame|time|s|sec|seconds)?|last_frame|frame_end",
}
_TIME = r"\d+(?::[0-5]\d){1,2}(?:\.\d+)?|\d+(?:\.\d+)?\s*s(?:ec(?:onds)?)?"
_TO = r"\s*(?:[-–—]|to)\s*"

Times = list[tuple[float, float]]


def read_manifest(path: Path) -> list[Video]:
    videos: dict[Path, Video] = {}
    times: dict[Path, Times] = defaultdict(list)
    problems = []
    for line, cells in _rows(path):
        try:
            video, seconds = _video(cells, path.parent)
            earlier = videos.setdefault(key := video.source.resolve(), video)
            if replace(video, source=earlier.source, events=earlier.events) != earlier:
                raise ValueError(f"{cells['path']} is listed twice, differently; keep one row")
            videos[key] = replace(earlier, events=tuple(sorted({*earlier.events, *video.events})))
            times[key] += seconds
        except ValueError as error:
            problems.append(f"{path}, line {line}: {error}")
    raise_all(problems)
    if len({video.split is None for video in videos.values()}) > 1:
        blank = next(video for video in videos.values() if video.split is None)
        raise InputError(f"{path}: {blank.source.name} has no split; give all rows one, or none")
    names = name_videos([(video.source, path.parent) for video in videos.values()])
    return [
        replace(video, name=name, events=video.events + _frames_at(video.source, times[key]))
        for (key, video), name in zip(videos.items(), names, strict=True)
    ]


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which is the first line that names a path and a label."""
    text = read_text(path)
    try:
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            if header := next(filter(_is_header, map(_as_names, reader)), None):
                break
        else:
            raise InputError(f"{path}: no header found; start it with path,label,split")
        places, line = _find_columns(path, header), reader.line_num + 1
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
            # A note may have several lines, but not lines that look like rows.
            swallowed = [x for cell in row for x in cell.split("\n")[1:]]
            if any(
                re.match(rf"[^{delimiter}]*\.\w+\"?\s*{delimiter}", x)
                or x.count(delimiter) >= len(header) - 1
                for x in swallowed
            ):
                raise InputError(f"{path}, line {line}: a quote is not closed; close or remove it")
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header has; "
                    f"put a cell that holds {delimiter!r} in quotes"
                )
            if any(cells) and _as_names(cells) != header:
                named = dict.fromkeys(COLUMNS, "") | {k: cells[i] for k, i in places.items()}
                yield line, named | {"unit": header[places.get("start", 0)]}
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: not a readable CSV file ({error})") from error


def _as_names(cells: list[str]) -> list[str]:
    return ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]


def _places(header: list[str], column: str) -> list[int]:
    pattern = column if column in header else COLUMNS[column] or column
    return [place for place, name in enumerate(header) if re.fullmatch(pattern, name)]


def _is_header(names: list[str]) -> bool:
    return bool(_places(names, "path") and _places(names, "label"))


def _find_columns(path: Path, header: list[str]) -> dict[str, int]:
    """Other columns are the user's own, unless they look like a misspelling of one of ours."""
    found = {column: places for column in COLUMNS if (places := _places(header, column))}
    for column, (first, *others) in found.items():
        if others:
            names = f"{header[first]} and {header[others[0]]}"
            raise InputError(f"{path}: both {names} could be the {column}; keep one")
    if ("start" in found) != ("end" in found):
        raise InputError(f"{path}: events need both a start and an end column; add the other")
    absent = [column for column in COLUMNS if column not in found]
    for name in header:
        if close := get_close_matches(name, absent, cutoff=0.8):
            raise InputError(f"{path}: unknown column {name}; did you mean {close[0]}?")
    return {column: place for column, [place] in found.items()}


def _video(cells: dict[str, str], folder: Path) -> tuple[Video, Times]:
    """The row's video, and those of its events whose frames only the video itself can tell."""
    if not cells["path"] or not cells["label"]:
        raise ValueError("a row needs a path and a label")
    if cells["split"] and not parse_split(cells["split"]):
        raise ValueError(f"split is {cells['split']!r}; write train, val or test")
    frames = cells["frames"].removesuffix(".0")  # As pandas writes a column with blanks.
    if frames and not (frames.isdecimal() and int(frames)):
        raise ValueError(f"frames is {cells['frames']!r}; write a count in plain digits")
    source = folder / cells["path"].replace("\\", "/")
    events, times = _parse_events(f"{cells['events']} {_as_range(cells)}".strip())
    if times and not source.is_file():
        if not re.fullmatch(r"[1-9]\d*(\.\d+)?|0\.\d*[1-9]", cells["fps"]):
            raise ValueError("times need the video file, or its rate in a column fps")
        rate = float(cells["fps"])
        events += [(math.floor(a * rate + 1e-6), math.ceil(b * rate - 1e-6)) for a, b in times]
        times = []
    video = Video(
        name="",
        source=source,
        label=parse_label(cells["label"]),
        split=parse_split(cells["split"]),
        events=tuple(events),
        frames=int(frames) if frames else None,
        group=cells["group"] or None,
    )
    return video, times


def _as_range(cells: dict[str, str]) -> str:
    """The start and end cells, as the events cell would have them."""
    ends = [cells[column].removesuffix(".0") for column in ("start", "end")]
    if set(ends) <= {"", "-1"} or ends == ["0", "0"]:
        return ""
    if "frame" in cells["unit"] or all(re.fullmatch(_TIME, end) for end in ends):
        return "-".join(ends)
    if not re.search("(time|s|sec)$", cells["unit"]):
        raise ValueError("frames or seconds? Name the columns start_frame or start_time, and so on")
    return "-".join(end if re.fullmatch(_TIME, end) else f"{end}s" for end in ends)


def _parse_events(text: str) -> tuple[list[Span], Times]:
    """Ranges of frames such as 61-180 or 61:180, and of times such as 1:05-1:30 or 12s-18s."""
    timed, numbered = rf"({_TIME}){_TO}({_TIME})", rf"(\d+)(?:{_TO}|\s*:\s*)(\d+)"
    rest = re.sub(rf"(?<![\d:.]){timed}", " ", text)
    if re.search(r"\d:[0-5]\d(?!\d)", rest):
        raise ValueError(f"{text!r} could be times or frames; write 1:05-1:30, or 61-180")
    if re.sub(rf"{numbered}|[\s,;]", "", rest):
        raise ValueError(f"{text!r} is not a list of ranges like 61-180, 1:05-1:30 or 12s-18s")
    times = [(_seconds(start), _seconds(end)) for start, end in re.findall(timed, text)]
    if any(start >= end for start, end in times):
        raise ValueError(f"{text!r} has a range that does not end after its start")
    return [to_span(int(first), int(last)) for first, last in re.findall(numbered, rest)], times


def _seconds(time: str) -> float:
    parts = time.partition("s")[0].split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def _frames_at(source: Path, times: Times) -> tuple[Span, ...]:
    """The frames that are shown during each range, by the video's own clock."""
    if not times:
        return ()
    last, starts = max(end for _, end in times), []
    for _, start, end in read_frames(source):
        starts.append(start)
        if end > last:
            break
    if last > end + 1:
        raise InputError(f"{source}: an event ends at {last:g} s, but the video at {end:.1f} s")
    edges = np.searchsorted(starts, np.array(sorted(set(times))) + np.array([1e-3, -1e-3])).tolist()
    return tuple((first - 1, end) for first, end in edges)
