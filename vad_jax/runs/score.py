"""Scoring new footage into a folder of tables, events and a report."""

from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from vad_jax.data.sidecar import damage_from
from vad_jax.errors import InputError, raise_all
from vad_jax.evaluation.events import Event
from vad_jax.evaluation.tables import (
    claim_names,
    event_from,
    holds_scores,
    write_damage,
    write_events,
    write_scores,
)
from vad_jax.files import AnyPath, as_paths, read_record
from vad_jax.progress import counted, say
from vad_jax.report.page import REPORT, Track, track, write_report
from vad_jax.report.render import render_video
from vad_jax.runs.detector import Detector, as_source
from vad_jax.video.sources import find_videos, split_readable
from vad_jax.video.timeline import CUT_SHORT, RATE


def score(
    detector: Detector,
    paths: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    render: bool = False,
    fps: float | None = None,
) -> dict[str, list[Event]]:
    """Writes the results for the videos at or below `paths`, and returns each one's events.

    Videos that cannot be read or are cut short are raised together, once all is written.
    `fps` is as for `Detector.score`.
    """
    sources, problems = split_readable(find_videos(as_paths(paths)))
    out, names, tracks = Path(out), list(sources), dict[str, Track]()
    rendered = out / "rendered"
    if render and any(s.resolve().is_relative_to(rendered.resolve()) for s in sources.values()):
        raise InputError(f"{rendered}: holds videos that are to be scored; choose another folder")
    if fps is None and (folders := sum(map(Path.is_dir, sources.values()))):
        say(f"no fps is given for {counted(folders, 'folder')} of frames; assuming {RATE}")
    claim_names(out, sources, ["rendered/{}.mp4"] if render else [])
    try:
        for index, found in detector.score_many(list(sources.values()), True, fps):
            name, edges = names[index], np.append(found.times, found.duration)
            source = sources[name]
            # In this order, a process that is killed leaves no table without its events, and
            # no report that is out of date.
            (out / REPORT).unlink(missing_ok=True)
            write_events(out / "events.json", {name: found.events})
            write_damage(out / "sources.json", name, found.damage)
            write_scores(out / f"{name}.csv", found.times, found.scores)
            tracks[name] = track(name, source, found.scores, edges, found.events, found.damage)
            if found.damage.partial:
                problems.append(f"{source}: {CUT_SHORT}")
            if render:
                video = rendered / f"{name}.mp4"
                render_video(video, as_source(source, fps), tracks[name], found.scores)
    except InputError as error:
        problems.append(str(error))
    finally:
        if shown := tracks | _earlier_tracks(out, tracks):
            write_report(out, detector.run.folder.resolve().name, [shown[x] for x in sorted(shown)])
    raise_all(problems)
    return {name: [event for event, *_ in x.events] for name, x in tracks.items()}


def _earlier_tracks(out: Path, new: Container[str]) -> dict[str, Track]:
    """The other videos whose results are in the folder."""
    events, tracks = defaultdict(list), {}
    for row in read_record(out / "events.json", "peak"):
        events[row["video"]].append(event_from(row))
    for row in read_record(out / "sources.json", "content"):
        if (name := row["video"]) in new or not holds_scores(table := out / f"{name}.csv"):
            continue
        try:
            _, times, scores = np.loadtxt(table, delimiter=",", skiprows=1, ndmin=2, unpack=True)
            step = np.median(np.diff(times)) if len(times) > 1 else 1 / RATE
            edges, source = np.append(times, times[-1] + step), Path(row["source"])
            tracks[name] = track(name, source, scores, edges, events[name], damage_from(row))
        except (IndexError, ValueError):
            say(f"{table}: has been changed, so the report leaves it out; score its video again")
    return tracks
