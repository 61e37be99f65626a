"""From recipes and a dataset to finished runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vad_jax.backbones.formats import write_safetensors
from vad_jax.data.read import full_name, read_dataset, select
from vad_jax.data.record import Video
from vad_jax.data.splits import split_validation
from vad_jax.data.stored import Features
from vad_jax.data.training_set import Inputs, TrainingSet
from vad_jax.errors import InputError, raise_all
from vad_jax.evaluation.calibration import ENOUGH_VIDEOS, alarm_threshold
from vad_jax.evaluation.metrics import validation_metrics
from vad_jax.files import AnyPath, as_paths, write_json
from vad_jax.parallel import devices, hosts
from vad_jax.progress import counted, say
from vad_jax.recipes.recipe import Examples, Recipe, Variables
from vad_jax.runs import bags, folder, windows
from vad_jax.runs.detector import scorer_of
from vad_jax.runs.evaluate import ScoredSet
from vad_jax.runs.folder import Run, resolved
from vad_jax.runs.loop import train_members
from vad_jax.runs.settings import AnyRecipe, Protocol, read_recipe
from vad_jax.runs.sides import follow_data, record_sides
from vad_jax.video.sources import require_sources

TRAINING_SETS: dict[str, Any] = {"features": bags.training_set, "windows": windows.training_set}


class Diverged(InputError):
    """Some runs did not finish. The others did."""


def train(
    recipe: AnyRecipe,
    data: AnyPath,
    out: AnyPath,
    features: AnyPath | Sequence[AnyPath] = (),
    profile: bool = False,
    **settings: Any,
) -> Run:
    """Trains a run in the folder `out`, or continues it there. A finished run is left as it is.

    Args:
        recipe: a recipe or its class, a shipped recipe's name, a YAML file, or FILE.py:Class.
        data: a manifest, a folder, or a public dataset's name.
        features: folders of ready-made features, joined along the channels.
        profile: write a JAX trace of the first steps, for TensorBoard.
        settings: these replace the recipe's own, or set `fold`, `validation`, `select` and so on.
    """
    refuse_unused(features, settings)
    checked, protocol = read_recipe(recipe).check(settings)
    train_runs({Path(out): checked}, protocol, data, as_paths(features), profile)
    return Run.load(Path(out), type(checked))


def load_examples(
    recipe: AnyRecipe,
    videos: Sequence[Video],
    features: AnyPath | Sequence[AnyPath] = (),
    **settings: Any,
) -> Examples:
    """The examples that the recipe makes of these videos, for `fit` or for a loop of your own."""
    checked, protocol = read_recipe(recipe).check(settings)
    stored = Features(as_paths(features), videos, protocol.crop_axis, protocol.frames_per_row)
    return _read(TRAINING_SETS[checked.reads](checked, videos, stored))


def refuse_unused(features: object, settings: Mapping[str, Any]) -> None:
    if features and {"weights", "crops"} & set(settings):
        raise InputError("ready-made features are used as they are; leave out weights and crops")


def train_runs(
    recipes: Mapping[Path, Recipe],
    protocol: Protocol,
    data: AnyPath,
    features: Sequence[Path],
    profile: bool = False,
) -> None:
    """`train` for recipes that differ at most in `traceable` settings, and so share examples."""
    source, features = full_name(data), tuple(f.absolute() for f in features)
    asked = [Run(out, x, protocol, source, features, Inputs("")) for out, x in recipes.items()]

    def unfinished() -> list[tuple[Run, Run | None]]:
        found = [(run, folder.earlier_run(run)) for run in asked]
        return [(run, earlier) for run, earlier in found if not (earlier and earlier.finished)]

    def moved(earlier: Run) -> bool:
        return resolved([earlier.data, *earlier.features]) != resolved([source, *features])

    names = ", ".join(map(str, recipes))
    finished = f"{names}: already finished; to train on changed videos, choose another folder"
    elsewhere = [run for run in map(folder.earlier_run, asked) if run and moved(run)]
    if not elsewhere and not unfinished():
        return say(finished)
    recipe, dataset = asked[0].recipe, read_dataset(source, protocol.normal, protocol.group)
    stored = Features(features, dataset, protocol.crop_axis, protocol.frames_per_row)
    sides = select(dataset, None, protocol.fold)
    videos = [video for video in sides if video.split != "test"]
    for run in elsewhere:
        follow_data(run, source, videos, stored)
    if not (pending := unfinished()):
        return say(finished)
    training, held = split_validation(videos, protocol.validation)
    _check_classes(training, dataset, data)
    stored.check(videos, dataset)
    if protocol.select == "validation" and len({video.anomalous for video in held}) < 2:
        raise InputError(
            "select needs both kinds of validation video; raise the setting `validation`"
        )
    if stored.unreadable(held):
        raise_all(stored.unreadable(dataset))
    if not stored:
        require_sources(video.source for video in videos)

    with ExitStack() as locks:
        hosts.on_first(lambda: [locks.enter_context(folder.locked(x.folder)) for x, _ in pending])
        if not (pending := unfinished()):  # Another process may have been at work until now.
            return None
        kept = f"{len(held)} kept for validation and {len(dataset) - len(videos)} for testing"
        say(f"training on {len(training)} of {len(dataset)} videos, with {kept}")
        labels = Counter((video.written_label, video.anomalous) for video in training)
        for (label, anomalous), count in sorted(labels.items()):
            side = "anomalous" if anomalous else "normal"
            say(f"  {label}: {counted(count, 'video')}, as {side}")
        training_set = TRAINING_SETS[recipe.reads](recipe, training, stored)
        runs = [replace(run, inputs=training_set.inputs) for run, _ in pending]
        for run, earlier in pending:
            if earlier and not training_set.continues(earlier.inputs):
                raise InputError(
                    f"{run.folder}: the training data changed since it began; choose another folder"
                )
        examples, classes = _read(training_set), training_set.inputs.classes
        if absent := set(classes) - {classes[n] for n in set(examples.labels)}:
            raise InputError(
                f"{data}: no training example is {min(absent)}; raise the setting `windows`"
            )
        validation, diverged = ScoredSet(held, stored), []
        validation.keep(scorer_of(runs[0]))
        hosts.on_first(lambda: _begin(runs, sides, stored, training_set))
        for member in train_members(runs, examples, validation, profile):
            if selected := member.selected():
                _finish(member.run, *selected, member.scorer, validation)
            else:
                diverged.append(str(member.run.folder))
    if diverged:
        raise Diverged(f"{', '.join(diverged)}: the loss is NaN; try a lower learning_rate")
    return None


def _read(source: TrainingSet) -> Examples:
    """Features that fit on a device are read straight into memory. All else goes by the cache."""
    row = np.dtype((source.dtype, source.inputs.shape))
    if source.dtype == np.float32 and devices.can_keep(source.places * row.itemsize):
        inputs: Any = np.empty(source.places, row)
        labels, lengths = np.empty((2, source.places), np.int32)
        for place, example, label, length in source.generate():
            inputs[place], labels[place], lengths[place] = example, label, length
    else:
        from vad_jax.pipeline.records import Records  # TensorFlow takes seconds to import.

        inputs = Records(source)
        labels, lengths = inputs.labels, inputs.lengths
        if devices.can_keep(len(labels) * row.itemsize):
            inputs = np.fromiter(inputs, row, len(labels))
    return Examples(inputs, labels, np.arange(source.inputs.shape[0]) < lengths[:, None])


def _begin(
    runs: Sequence[Run], videos: Sequence[Video], features: Features, examples: TrainingSet
) -> None:
    record = record_sides(videos, features, examples.inputs)
    for run in runs:
        folder.write_config(run)
        write_json(run.folder / folder.VIDEOS, record, indent=None)
        with suppress(OSError):  # A sweep's members share one copy, where there are hard links.
            (run.folder / folder.BACKBONE).hardlink_to(runs[0].folder / folder.BACKBONE)
        if examples.backbone and not (run.folder / folder.BACKBONE).exists():
            examples.backbone.save(run.folder / folder.BACKBONE)


def _finish(run: Run, step: int, variables: Variables, scorer: Any, validation: ScoredSet) -> None:
    """Sets the alarm on the validation videos, and saves the model."""
    videos, thresholds = validation.videos, {}

    def calibrate(name: str, scorer: Any) -> list[np.ndarray]:
        scorer.use(variables)
        scores = validation.scores(scorer)
        normal = [x for video, x in zip(videos, scores, strict=True) if not video.anomalous]
        thresholds[name] = alarm_threshold(normal, run.protocol.false_alarms)
        return scores

    if count := sum(not video.anomalous for video in videos):
        if count < ENOUGH_VIDEOS:
            say(f"the alarm rests on {counted(count, 'normal video')}, so expect more false alarms")
        auc = validation_metrics(videos, calibrate(folder.THRESHOLD, scorer)).get("auc")
        if run.inputs.from_video and (live := run.recipe.live()) != run.recipe:
            calibrate(folder.LIVE_THRESHOLD, scorer_of(replace(run, recipe=live)))
        summary = thresholds | {"step": step, "auc": auc, "videos": [x.name for x in videos]}
        hosts.on_first(lambda: write_json(run.folder / folder.VALIDATION, summary))
    elif run.protocol.validation:
        say("no normal video can be spared for validation, so the alarm is not calibrated")
    probe = run.recipe.probe(variables, run.inputs.shape)
    hosts.on_first(lambda: folder.write_config(replace(run, thresholds=thresholds, probe=probe)))
    hosts.on_first(lambda: write_safetensors(run.folder / folder.MODEL, variables, {}))


def _check_classes(videos: Sequence[Video], dataset: Sequence[Video], data: AnyPath) -> None:
    for anomalous, kind in (True, "anomalous video"), (False, "video labelled normal"):
        if all(video.anomalous != anomalous for video in videos):
            tested = sum(video.anomalous == anomalous for video in dataset)
            other = f" (the test split has {tested}); add some, or split them anew with a fold K/N"
            raise InputError(
                f"{data}: the training split has no {kind}{other if tested else '; add some'}"
            )
