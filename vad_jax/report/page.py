"""report.html: one file that opens offline."""

import os
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from vad_jax.data.record import Video
from vad_jax.evaluation.events import Event, find_events
from vad_jax.files import write_text
from vad_jax.progress import counted
from vad_jax.video.decode import frame_edges, frame_near
from vad_jax.video.timeline import RATE, Damage

REPORT = "report.html"
POINTS = 500  # Across each video's curve.
RANKED = 24
PLAYABLE = (".m4v", ".mkv", ".mov", ".mp4", ".ogv", ".webm")
PUBLISHED = (
    ("RTAD, on its own features", "UCF-Crime", "82.85", "0.2"),
    ("Sultani et al., on C3D features", "UCF-Crime", "75.41", ""),
    ("EADN, with no stated protocol", "UCF-Crime, Ped1, Ped2, Avenue", "98, 93, 97, 97", ""),
)


@dataclass(frozen=True)
class Track:
    """What the page keeps of a video. Places along it are shares of its length."""

    name: str
    source: Path
    label: str | None
    frames: int
    seconds: float | None
    curve: np.ndarray
    truth: list[tuple[float, float]]
    events: list[tuple[Event, float, float]]  # Each with the places of its start and its peak.
    damage: Damage
    damaged: list[tuple[float, float]]


def track(
    name: str,
    source: Path,
    scores: np.ndarray,
    edges: np.ndarray | None = None,
    events: Sequence[Event] | None = None,
    damage: Damage | None = None,
    video: Video | None = None,
) -> Track:
    """`edges` [frames + 1] are the times between frames. By default they are read from the file."""
    edges = frame_edges(source, len(scores)) if edges is None else edges
    times = np.arange(len(scores) + 1) / RATE if edges is None else edges
    events = find_events(scores[:, None], times, [""]) if events is None else events
    place, damage = times / times[-1], damage or Damage()
    # Each point shows the highest score under it, so that no short peak is lost.
    firsts = np.searchsorted(place, np.arange(POINTS) / POINTS, "right") - 1
    return Track(
        name,
        source,
        video.label if video else None,
        len(scores),
        None if edges is None else float(edges[-1]),
        np.maximum.reduceat(scores, firsts),
        [tuple(place.take(span, mode="clip")) for span in (video.events if video else ())],
        [(e, place[e.start], place[_peak(scores, e)]) for e in events],
        damage,
        [(place[a], place[min(b, len(scores))]) for a, b in damage.spans],
    )


def write_report(
    out: Path,
    title: str,
    tracks: Sequence[Track],
    metrics: dict[str, object] | None = None,
    pictures: dict[str, bytes] | None = None,
) -> None:
    found = [(n, t, *event) for n, t in enumerate(tracks) for event in t.events]
    ranked = sorted(found, key=lambda row: -row[2].peak)[:RANKED]
    # Another tool's scores may lie outside 0 to 1.
    low = min(0.0, *(float(t.curve.min()) for t in tracks))
    high = max(1.0, *(float(t.curve.max()) for t in tracks))
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), "percent": _percent}
    environment.filters["counted"] = counted
    page = environment.get_template("page.html").render(
        title=title,
        metrics=metrics,
        published=PUBLISHED,
        pictures=pictures or {},
        ranked=[(n, t, e, start, _thumbnail(t.source, peak)) for n, t, e, start, peak in ranked],
        events=len(found),
        points=POINTS,
        alarm=(low, high) == (0, 1),
        tracks=[
            (t, _outline((t.curve - low) / (high - low)), _link(t.source, out)) for t in tracks
        ],
    )
    write_text(out / REPORT, page)


def _peak(scores: np.ndarray, event: Event) -> int:
    """The middle of the frames that share the event's highest score."""
    inside = scores[event.start : event.end]
    highest = np.flatnonzero(inside == inside.max())
    return event.start + int(highest[len(highest) // 2])


def _percent(value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.2f}"


def _outline(curve: np.ndarray) -> str:
    """An SVG path of steps, 100 high."""
    heights = np.rint(100 - 100 * curve).astype(int)
    changes = np.flatnonzero(np.diff(heights, prepend=-1))
    return "M0 100" + "".join(f"H{x}V{heights[x]}" for x in changes) + f"H{POINTS}V100"


def _link(source: Path, out: Path) -> str | None:
    if not source.is_file() or source.suffix.lower() not in PLAYABLE:
        return None
    relative = os.path.relpath(source.resolve(), out.resolve())
    return "./" + quote(os.fsencode(Path(relative).as_posix()))


def _thumbnail(source: Path, place: float) -> bytes | None:
    if (pixels := frame_near(source, place)) is None:
        return None
    image = Image.fromarray(pixels)
    image.thumbnail((320, 240))
    image.save(picture := BytesIO(), "JPEG", quality=80)
    return picture.getvalue()
