"""What each command does. Each imports what it needs when it runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax

from vad_jax import parallel
from vad_jax.errors import InputError
from vad_jax.families.eadn import Mode
from vad_jax.features.extractor import FeatureExtractor, Precision
from vad_jax.files import cache_folder
from vad_jax.models.crops import Crops
from vad_jax.video.sources import find_videos


def keep_compiled_programs() -> None:
    """Saves an accelerator's autotuning between commands. On CPUs it has bugs (jax#38445)."""
    if not parallel.on_cpu() and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))


def extract(
    paths: Sequence[Path], out: Path, weights: str, crops: Crops, precision: Precision | None
) -> None:
    from vad_jax.features.extract import extract_files
    from vad_jax.features.sidecar import Extraction
    from vad_jax.weights.load import full_name, identify, load_i3d

    targets = {out / f"{name}.npy": source for name, source in find_videos(paths).items()}
    out.mkdir(parents=True, exist_ok=True)
    backbone = load_i3d(weights)
    extraction = Extraction(full_name(weights), identify(backbone), crops)
    count = extract_files(targets, extraction, lambda: FeatureExtractor(backbone, crops, precision))
    print(f"extracted {count} of {len(targets)} videos to {out}")


def train(
    recipe: str, data: str | Path, out: Path, features: Sequence[Path], settings: Mapping[str, str]
) -> None:
    from vad_jax.runs.recipes import load_recipe
    from vad_jax.training.train import train

    if features and {"weights", "crops"} & set(settings):
        raise InputError("--features are used as they were made; leave out --weights and --crops")
    train(load_recipe(recipe, settings), data, out, features)
    print(f"the run is in {out}")


def evaluate(
    run: Path,
    data: str | None = None,
    features: Sequence[Path] = (),
    out: Path | None = None,
    mode: Mode | None = None,
) -> None:
    from vad_jax.training.evaluate import evaluate

    metrics = evaluate(run, data, features, out, mode)
    for name, value in metrics.items():
        shown = (
            f"{value:.4f}" if isinstance(value, float) else "undefined" if value is None else value
        )
        print(f"{name:<30}{shown}")


def score(run: Path, paths: Sequence[Path], out: Path, mode: Mode | None = None) -> None:
    from vad_jax.detector import Detector
    from vad_jax.evaluation.tables import write_events, write_scores

    sources = find_videos(paths)
    names, events = list(sources), {}
    try:
        for index, found in Detector.load(run, mode).score_many(
            list(sources.values()), progress=True
        ):
            write_scores(out / f"{names[index]}.csv", found.times, found.scores)
            events[names[index]] = found.events
    finally:  # A damaged video does not cost the others their events.
        if events:
            write_events(out / "events.json", events)
    print(f"scored {len(events)} videos to {out}, with {sum(map(len, events.values()))} events")


def shots(path: Path, out: Path) -> None:
    from vad_jax.evaluation.shot_files import write_shots
    from vad_jax.video.shots import find_shots

    videos = find_videos([path])
    names, sources = list(videos), list(videos.values())
    for index, found, _ in find_shots(sources, "shots"):
        folder = out if sources == [path] else out / names[index]
        write_shots(folder, sources[index], found)
        print(f"{folder}: {len(found.shots)} shots, {len(found.keyframes)} keyframes")


def demo(out: Path) -> None:
    from vad_jax.cli.street import render_dataset

    print("The demo's footage is generated: its figures say nothing of accuracy on real video.")
    manifest, unseen = render_dataset(out / "videos")
    settings = {"weights": "imagenet", "crops": "center", "steps": "1000"}
    train("mil", manifest, out / "run", (), settings)
    evaluate(out / "run")
    score(out / "run", [unseen], out / "scored")
    print(f"Results: {out / 'run' / 'metrics.json'} and {out / 'scored' / 'events.json'}")
