"""From a recipe and a dataset to a finished run."""

from collections.abc import Sequence
from pathlib import Path

from vad_jax.datasets.read import full_name, read_dataset, select
from vad_jax.datasets.record import Video
from vad_jax.datasets.splits import identity
from vad_jax.errors import InputError
from vad_jax.families.catalogue import FAMILIES
from vad_jax.families.recipe import Recipe
from vad_jax.features.stored import match_features
from vad_jax.progress import say
from vad_jax.runs.folder import (
    BACKBONE,
    CONFIG,
    Run,
    read_run,
    write_config,
    write_model,
    write_trained_on,
)
from vad_jax.runs.recipes import settings_of
from vad_jax.weights.load import save_i3d


def train(recipe: Recipe, data: str | Path, out: Path, features: Sequence[Path] = ()) -> Run:
    """Trains into `out`, or continues the same run there. A finished run is left as it is."""
    source, features = full_name(data), tuple(f.absolute() for f in features)
    earlier = _earlier_run(out, _request(recipe, source, features))
    if earlier and earlier.finished:
        say(f"{out} has already finished its {recipe.steps} steps")
        return earlier

    dataset = read_dataset(source)
    videos = select(dataset, "train", recipe.fold)
    _check_classes(videos, data)
    for folder in features:  # No file may stand for both a training and a test video.
        match_features(folder, dataset)
    say(f"training on {len(videos)} of {len(dataset)} videos")
    training_set = FAMILIES[recipe.family].training_set(recipe, videos, features)
    run = Run(out, recipe, source, features, training_set.inputs)
    if earlier and earlier.inputs != run.inputs:
        raise InputError(f"{out}: the training data changed since it began; choose another --out")

    # TensorFlow takes seconds to import, and none of the above needs it.
    from vad_jax.pipeline.examples import Examples
    from vad_jax.training.loop import fit

    examples = Examples(training_set)
    if absent := set(run.inputs.classes) - {run.inputs.classes[n] for n in set(examples.labels)}:
        raise InputError(f"{data}: no training example is {min(absent)}; raise `windows`")
    write_config(run)
    write_trained_on(run, {video.name: identity(video) for video in videos})
    if training_set.backbone:
        save_i3d(out / BACKBONE, training_set.backbone)
    write_model(run, fit(run, examples, resuming=earlier is not None))
    return run


def _request(recipe: Recipe, data: str, features: Sequence[Path]) -> dict[str, object]:
    folders = [str(folder.resolve()) for folder in features]
    return settings_of(recipe) | {"data": str(Path(data).resolve()), "features": folders}


def _earlier_run(out: Path, request: dict[str, object]) -> Run | None:
    if not (out / CONFIG).exists():
        if out.is_file() or any(out.glob("[!.]*")):
            raise InputError(f"{out}: holds files that are not a run's; choose another --out")
        return None
    earlier = read_run(out)
    for name, was in _request(earlier.recipe, earlier.data, earlier.features).items():
        if request.get(name) != was:
            raise InputError(
                f"{out}: holds a run with {name} {was}, not {request.get(name)}; "
                "choose another --out"
            )
    return earlier


def _check_classes(videos: Sequence[Video], data: str | Path) -> None:
    if not any(video.anomalous for video in videos):
        raise InputError(
            f"{data}: the training split has no anomalous video; add some, or pass --fold K/N "
            "to split all the videos anew"
        )
    if all(video.anomalous for video in videos):
        raise InputError(f"{data}: the training split has no video labelled normal; add some")
