"""What each command does. Each imports what it needs when it runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jax

from vad_jax import parallel
from vad_jax.errors import InputError
from vad_jax.features.extractor import FeatureExtractor, Precision
from vad_jax.files import cache_folder, write_array, write_json
from vad_jax.models.crops import Crops
from vad_jax.video.sources import find_videos


def keep_compiled_programs() -> None:
    """Saves an accelerator's autotuning between commands. On CPUs the cache has bugs (jax#38445)."""
    if not parallel.on_cpu() and not jax.config.jax_compilation_cache_dir:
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

    train(load_recipe(recipe, settings), data, out, features)
    print(f"the run is in {out}")


def evaluate(
    run: Path, data: str | None = None, features: Sequence[Path] = (), out: Path | None = None
) -> None:
    from vad_jax.datasets.read import read_dataset, select
    from vad_jax.detector import Detector
    from vad_jax.evaluation.metrics import compute_metrics

    detector = Detector.load(run)
    own = detector.run
    own_data = data is None or Path(data).resolve() == Path(own.data).resolve()
    features = features or (own.features if own_data else ())
    same = own_data and [f.resolve() for f in features] == [f.resolve() for f in own.features]
    if not same and (out is None or out.resolve() == run.resolve()):
        raise InputError(
            "eval on other data or features needs --out, to keep the run's own results"
        )
    out = out or run

    videos = read_dataset(Path(data or own.data))
    if own_data or videos[0].split:  # Other data with no split is all for testing.
        videos = select(videos, "test", own.recipe.fold if own_data else None)
    if not videos:
        raise InputError(f"{data or own.data}: has no test videos; give some the split `test`")
    scored = detector.scorer.dataset(videos, features)
    metrics = compute_metrics(videos, [scores for scores, _ in scored])
    metrics["videos_with_estimated_frames"] = sum(estimated for _, estimated in scored)
    for video, (scores, _) in zip(videos, scored, strict=True):
        write_array(out / "scores" / f"{video.name}.npy", scores)
    write_json(out / "metrics.json", metrics)
    for name, value in metrics.items():
        shown = (
            f"{value:.4f}" if isinstance(value, float) else "undefined" if value is None else value
        )
        print(f"{name:<30}{shown}")


def score(run: Path, paths: Sequence[Path], out: Path) -> None:
    from vad_jax.detector import Detector
    from vad_jax.evaluation.tables import write_events, write_scores

    sources = find_videos(paths)
    names, events = list(sources), {}
    try:
        for index, found in Detector.load(run).score_many(list(sources.values()), progress=True):
            write_scores(out / f"{names[index]}.csv", found.times, found.scores)
            events[names[index]] = found.events
    finally:  # A damaged video does not cost the others their events.
        if events:
            write_events(out / "events.json", events)
    print(f"scored {len(events)} videos to {out}, with {sum(map(len, events.values()))} events")


def demo(out: Path) -> None:
    from vad_jax.cli.street import render_dataset

    print("The demo's footage is generated: its figures say nothing of accuracy on real video.")
    manifest, unseen = render_dataset(out / "videos")
    settings = {"weights": "imagenet", "crops": "center", "steps": "1000"}
    train("mil", manifest, out / "run", (), settings)
    evaluate(out / "run")
    score(out / "run", [unseen], out / "scored")
    print(f"Results: {out / 'run' / 'metrics.json'} and {out / 'scored' / 'events.json'}")
