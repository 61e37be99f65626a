"""From a finished run, or another tool's scores, and a dataset to metrics and a report."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vad_jax.data.read import full_name, read_dataset
from vad_jax.data.record import Video
from vad_jax.data.shards import own_share
from vad_jax.data.sidecar import damage_fields, damage_from
from vad_jax.data.stored import Features
from vad_jax.errors import InputError
from vad_jax.evaluation.bootstrap import NAMES
from vad_jax.evaluation.foreign_scores import read_scores
from vad_jax.evaluation.metrics import Metrics, compute_metrics, curves, tabulate
from vad_jax.evaluation.tables import write_evaluation
from vad_jax.files import AnyPath, as_paths
from vad_jax.parallel import hosts
from vad_jax.progress import say
from vad_jax.recipes.recipe import Recipe
from vad_jax.report.figures import write_curves
from vad_jax.report.page import track, write_report
from vad_jax.runs.detector import Detector
from vad_jax.runs.folder import CONFIG, Run, resolved
from vad_jax.runs.sides import choose_test_set, require_one_level
from vad_jax.video.timeline import Damage


class ScoredSet:
    """Labelled videos to score. Each host scores its share, and gets all the scores."""

    def __init__(self, videos: Sequence[Video], features: Features) -> None:
        self.videos, self._features = videos, features
        self._own = own_share([video.source for video in videos])
        self._kept: list[Any] = []

    def keep(self, scorer: Any) -> None:
        """Reads the videos' features into memory, to score them many times."""
        hosts.together(lambda: self._kept.extend(self._read(scorer)))

    def scores(self, scorer: Any, title: str | None = None) -> list[np.ndarray]:
        def score_share() -> dict[str, np.ndarray]:
            scores = scorer.score(self._kept or self._read(scorer), title)
            return dict(zip(map(str, self._own), scores, strict=True))

        found = hosts.together(score_share)
        return [found[str(index)] for index in range(len(self.videos))]

    def damage(self, scorer: Any) -> dict[str, Damage]:
        """Of the videos in which scoring found some, on any host."""
        own = {video.name: scorer.damage.get(video.source, Damage()) for video in self.videos}
        texts = {k: np.array(json.dumps(damage_fields(x))) for k, x in own.items() if x.found}
        return {
            k: damage_from(json.loads(str(x))) for k, x in hosts.together(lambda: texts).items()
        }

    def _read(self, scorer: Any) -> Any:
        return scorer.read([self.videos[i] for i in self._own], self._features) if self._own else []


def evaluate(
    run: AnyPath,
    data: AnyPath | None = None,
    features: AnyPath | Sequence[AnyPath] = (),
    out: AnyPath | None = None,
    mode: str | None = None,
    recipe: type[Recipe] | str | None = None,
    normal: Sequence[str] = (),
    group: str | None = None,
    frames_per_row: int | None = None,
) -> Metrics:
    """Writes a run's metrics, frame scores and report, and returns what metrics.json holds.

    It never tests on a video that the run trained on. Other `data`, `features` or `mode` than the
    run's own need an `out` other than the run's folder. `recipe` is as for `Run.load`, and the
    last three are the settings of those names, which in its own data default to the run's.
    """
    run, out = Run.load(run, recipe), Path(out or run)
    detector = Detector(run, mode)
    data = full_name(data) if data else run.data
    own_data = resolved([data]) == resolved([run.data])
    folders = as_paths(features) or (run.features if own_data else ())
    own = own_data and resolved([out, *folders]) == resolved([run.folder, *run.features])
    if not (own and detector.run == run):
        _refuse_run(out)

    if own_data:
        normal, group = normal or run.protocol.normal, group or run.protocol.group
    if resolved(folders) == resolved(run.features):
        frames_per_row = frames_per_row or run.protocol.frames_per_row
    if not data:
        raise InputError(f"{run.folder}: a saved detector has no data; evaluate its run")
    dataset = read_dataset(data, normal, group)
    stored = Features(folders, dataset, run.protocol.crop_axis, frames_per_row)
    videos, notes = choose_test_set(run, dataset, stored, own_data)
    if not videos:
        raise InputError(f"{data}: has no test video that the run did not train on; add some")
    require_one_level(videos)
    notes["videos_with_estimated_frames"] = stored.count_estimated(videos)
    tested = ScoredSet(videos, stored)
    scores = [detector.calibrate(x[:, None])[:, 0] for x in tested.scores(detector.scorer, "score")]
    damage = tested.damage(detector.scorer)
    return _write_results(out, run.folder.resolve().name, videos, scores, notes, damage)


def evaluate_scores(
    scores: AnyPath, data: AnyPath, out: AnyPath, normal: Sequence[str] = ()
) -> Metrics:
    """`evaluate` for a folder of another tool's scores, on the test split or, if none, on all."""
    _refuse_run(out := Path(out))
    if (folder := Path(scores)).resolve().is_relative_to((out / "scores").resolve()):
        raise InputError(f"{folder}: the results would replace these scores; choose another folder")
    videos = [
        video for video in read_dataset(full_name(data), normal) if video.split in ("test", None)
    ]
    if not videos:
        raise InputError(f"{data}: has no test video; add some")
    require_one_level(videos)
    damage = {video.name: Damage() for video in videos}
    values, unit = read_scores(folder, videos, damage)
    say(f"testing on {len(videos)} videos, with a score per {unit}")
    return _write_results(out, folder.resolve().name, videos, values, {}, damage)


def _refuse_run(out: Path) -> None:
    if (out / CONFIG).exists():
        raise InputError(
            f"{out}: keeps its own results; this evaluation needs another output folder"
        )


def _write_results(
    out: Path,
    title: str,
    videos: Sequence[Video],
    scores: list[np.ndarray],
    notes: Metrics,
    damage: Mapping[str, Damage],
) -> Metrics:
    if damaged := {name: str(x) for name, x in damage.items() if x.found}:
        partial = [name for name, x in damage.items() if x.partial]
        notes = notes | {"damaged_videos": damaged, "partial_videos": partial}
        videos = [replace(video, partial=video.name in partial) for video in videos]
    metrics, pairs = compute_metrics(videos, scores) | notes, list(zip(videos, scores, strict=True))
    copies = notes.get("equal_to_training", {})
    if copies and (rest := [(video, x) for video, x in pairs if video.name not in copies]):
        without = compute_metrics(*zip(*rest, strict=True))
        metrics["without_copies"] = {name: without[name] for name in (*NAMES, "videos")}
    if len({video.anomalous for video in videos}) == 1:
        absent = "normal" if videos[0].anomalous else "anomalous"
        say(f"no test video is {absent}, which leaves some metrics undefined")

    def write() -> None:
        write_evaluation(out, metrics, {video.name: x for video, x in pairs})
        lines = curves(tabulate(videos, scores))
        pictures = write_curves(out / "figures", lines, metrics) if lines else None
        tracks = [
            track(video.name, video.source, x, damage=damage.get(video.name), video=video)
            for video, x in pairs
        ]
        write_report(out, title, tracks, metrics, pictures)

    hosts.on_first(write)
    return metrics
