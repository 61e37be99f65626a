"""Scoring new footage into a folder of tables, events and a report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vad_jax.errors import InputError
from vad_jax.evaluation.events import Event
from vad_jax.evaluation.tables import claim_names, write_events, write_scores
from vad_jax.files import AnyPath, as_paths
from vad_jax.report.page import track, write_report
from vad_jax.report.render import render_video
from vad_jax.runs.detector import Detector
from vad_jax.video.sources import find_videos


def score(
    detector: Detector, paths: AnyPath | Sequence[AnyPath], out: AnyPath, render: bool = False
) -> dict[str, list[Event]]:
    """Writes the results for the videos at or below `paths`, and returns each one's events."""
    sources, out = find_videos(as_paths(paths)), Path(out)
    names, tracks, rendered = list(sources), {}, out / "rendered"
    if render and any(s.resolve().is_relative_to(rendered.resolve()) for s in sources.values()):
        raise InputError(f"{rendered}: holds videos that are to be scored; choose another folder")
    claim_names(out, sources, ["rendered/{}.mp4"] if render else [])
    try:
        for index, found in detector.score_many(list(sources.values()), progress=True):
            name, edges = names[index], np.append(found.times, found.duration)
            write_scores(out / f"{name}.csv", found.times, found.scores)
            tracks[name] = track(name, sources[name], found.scores, edges, found.events)
            if render:
                render_video(rendered / f"{name}.mp4", tracks[name], found.scores)
    finally:  # A damaged video does not cost the others their events.
        events = {name: [event for event, *_ in x.events] for name, x in tracks.items()}
        if tracks:
            write_events(out / "events.json", events)
            write_report(
                out, detector.run.folder.resolve().name, [tracks[x] for x in sorted(tracks)]
            )
    return events
