"""What each command does. Each imports what it needs when it runs."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import jax
import numpy as np

from vad_jax import hosts, parallel
from vad_jax.errors import InputError
from vad_jax.families.eadn import Mode
from vad_jax.features.extractor import FeatureExtractor, Precision
from vad_jax.files import cache_folder
from vad_jax.models.crops import Crops
from vad_jax.progress import counted
from vad_jax.video.sources import find_videos


def keep_compiled_programs() -> None:
    """Saves an accelerator's autotuning between commands. On CPUs it has bugs (jax#38445)."""
    if not parallel.on_cpu() and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))


def show(text: str) -> None:
    if hosts.first():
        print(text, flush=True)


def extract(
    paths: Sequence[Path],
    out: Path,
    weights: str,
    crops: Crops,
    precision: Precision | None,
    shard: str,
) -> None:
    from vad_jax.features.extract import extract_files, plan
    from vad_jax.video.shards import own_share

    part = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard)
    if not part or not 1 <= int(part[1]) <= int(part[2]):
        raise InputError(f"shard is {shard!r}; write I/N with I from 1 to N, such as 2/8")
    found = [(out / f"{name}.npy", source) for name, source in find_videos(paths).items()]
    own = own_share([source for _, source in found], int(part[1]) - 1, int(part[2]))
    out.mkdir(parents=True, exist_ok=True)

    def work() -> dict[str, np.ndarray]:
        backbone, extraction = plan(weights, crops)
        extractor = partial(FeatureExtractor, backbone, crops, precision)
        count = extract_files(dict(found[i] for i in own), extraction, extractor)
        return {str(hosts.index()): np.array(count)}

    show(f"extracted {sum(hosts.together(work).values())} of {len(found)} videos to {out}")


def train(
    recipe: str,
    data: str | Path,
    out: Path,
    features: Sequence[Path],
    settings: Mapping[str, str],
    profile: bool = False,
) -> None:
    from vad_jax.runs.recipes import load_recipe
    from vad_jax.training.train import train

    _check_settings(features, settings)
    train({out: load_recipe(recipe, settings)}, data, features, profile)
    show(f"the run is in {out}")


def sweep(
    recipe: str,
    data: str,
    out: Path,
    features: Sequence[Path],
    seeds: int,
    settings: Mapping[str, str],
) -> None:
    from vad_jax.training.sweep import sweep

    _check_settings(features, settings)
    for point in sweep(recipe, settings, seeds, data, out, features):
        varied = ", ".join(f"{name} {value}" for name, value in point["settings"].items())
        outcome = f"{seeds} seeds, by {point['level']}" if point["level"] else "diverged"
        show(f"{varied or recipe}: {outcome}")
        for name, spread in point["metrics"].items():
            parts = [x for x in (spread or {}).values() if x is not None] or [None]
            show(f"  {name:<28}{' ± '.join(map(_figure, parts))}")
    show(f"the runs and summary.json are in {out}")


def _check_settings(features: Sequence[Path], settings: Mapping[str, str]) -> None:
    if features and {"weights", "crops"} & set(settings):
        raise InputError("--features are used as they were made; leave out --weights and --crops")


def evaluate(
    run: Path | None,
    scores: Path | None = None,
    data: str | None = None,
    features: Sequence[Path] = (),
    out: Path | None = None,
    mode: Mode | None = None,
) -> None:
    from vad_jax.training.evaluate import evaluate, evaluate_scores

    if run and not scores:
        metrics = evaluate(run, data, features, out := out or run, mode)
    elif scores and data and out and not (run or features or mode):
        metrics = evaluate_scores(scores, data, out)
    else:
        raise InputError("give a run, or else --scores DIR --data DATA --out DIR")
    intervals = metrics.pop("intervals")
    for name, value in metrics.items():
        if isinstance(value, dict):
            rows = [f"  {key:<27} {_figure(x)}" for key, x in value.items()]
            show("\n".join([name if rows else f"{name:<30}none", *rows]))
        else:
            bounds = intervals.get(name) and "  (95%: {:.4f} to {:.4f})".format(*intervals[name])
            show(f"{name:<30}{_figure(value)}{bounds or ''}")
    show(f"the report is {out / 'report.html'}")


def _figure(value: object) -> str:
    return "undefined" if value is None else f"{value:.4f}" if type(value) is float else str(value)


def score(
    run: Path, paths: Sequence[Path], out: Path, render: bool = False, mode: Mode | None = None
) -> None:
    from vad_jax.detector import Detector
    from vad_jax.evaluation.tables import claim_names, write_events, write_scores
    from vad_jax.report import page
    from vad_jax.report.render import render as render_video

    detector, sources = Detector.load(run, mode), find_videos(paths)
    names, tracks, rendered = list(sources), {}, out / "rendered"
    page.check_free(out)
    if (out / "metrics.json").exists():
        raise InputError(f"{out}: holds an evaluation and its report; choose another --out")
    if render and any(s.resolve().is_relative_to(rendered.resolve()) for s in sources.values()):
        raise InputError(f"{rendered}: holds videos that are to be scored; choose another --out")
    claim_names(out, sources, ["rendered/{}.mp4"] if render else [])
    try:
        for index, found in detector.score_many(list(sources.values()), progress=True):
            name, edges = names[index], np.append(found.times, found.duration)
            write_scores(out / f"{name}.csv", found.times, found.scores)
            tracks[name] = page.track(name, sources[name], found.scores, edges, found.events)
            if render:
                render_video(rendered / f"{name}.mp4", tracks[name], found.scores)
    finally:  # A damaged video does not cost the others their events.
        events = {name: [event for event, *_ in x.events] for name, x in tracks.items()}
        if tracks:
            write_events(out / "events.json", events)
            page.write_report(out, run.resolve().name, [tracks[name] for name in sorted(tracks)])
    count = counted(sum(map(len, events.values())), "event")
    show(f"scored {counted(len(events), 'video')}, with {count}; see {out / page.REPORT}")


def watch(run: Path, source: str) -> None:
    from vad_jax.cli.monitor import follow
    from vad_jax.detector import Detector

    follow(Detector.load(run).watch(source))


def shots(path: Path, out: Path) -> None:
    from vad_jax.report.shot_files import write_shots
    from vad_jax.video.shots import find_shots

    videos = find_videos([path])
    names, sources = list(videos), list(videos.values())
    for index, found, _ in find_shots(sources, "shots"):
        folder = out if sources == [path] else out / names[index]
        write_shots(folder, sources[index], found)
        counts = counted(len(found.shots), "shot"), counted(len(found.keyframes), "keyframe")
        show(f"{folder}: {', '.join(counts)}")


def demo(out: Path) -> None:
    from vad_jax.cli.street import render_dataset

    show("The demo's footage is generated: its figures say nothing of accuracy on real video.")
    manifest, unseen = render_dataset(out / "videos")
    settings = {"weights": "imagenet", "crops": "center"}
    train("mil", manifest, out / "run", (), settings)
    evaluate(out / "run")
    score(out / "run", [unseen], out / "scored")
