"""From recipes and a dataset to finished runs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vad_jax import hosts
from vad_jax.datasets.read import full_name, read_dataset, select
from vad_jax.datasets.record import Video
from vad_jax.datasets.splits import hold_out, identity
from vad_jax.detector import scorer_of
from vad_jax.errors import InputError, raise_all
from vad_jax.evaluation.calibration import ENOUGH_VIDEOS, alarm_threshold
from vad_jax.evaluation.metrics import compute_metrics
from vad_jax.families.catalogue import FAMILIES
from vad_jax.families.exchange import TrainingSet
from vad_jax.families.recipe import Recipe, Variables
from vad_jax.features.stored import Features
from vad_jax.files import write_json
from vad_jax.progress import counted, say
from vad_jax.runs import folder
from vad_jax.runs.folder import Run
from vad_jax.training.evaluate import score_videos
from vad_jax.video.sources import require_sources
from vad_jax.weights.load import save_backbone


class Diverged(InputError):
    """Some runs did not finish. The others did."""


def train(
    recipes: Mapping[Path, Recipe],
    data: str | Path,
    features: Sequence[Path] = (),
    profile: bool = False,
) -> None:
    """Trains each recipe into its folder, or continues it there. A finished run is left as it is.

    The recipes differ at most in `traceable` settings, so they share their examples.
    """
    source, features = full_name(data), tuple(f.absolute() for f in features)

    def unfinished() -> dict[Path, Run | None]:
        found = {out: folder.earlier_run(out, r, source, features) for out, r in recipes.items()}
        return {out: run for out, run in found.items() if not (run and run.finished)}

    if not (pending := unfinished()):
        names = ", ".join(map(str, recipes))
        return say(f"{names}: already finished; to train on changed videos, choose another --out")
    recipe, dataset = recipes[next(iter(pending))], read_dataset(source)
    videos = select(dataset, "train", recipe.fold)
    _check_classes(videos, dataset, data)
    stored = Features(features, dataset, getattr(recipe, "crop_axis", None))
    stored.check(videos, dataset)
    training, validation = hold_out(videos, recipe.validation)
    if stored.unreadable(validation):
        raise_all(stored.unreadable(dataset))
    if not stored:
        require_sources(video.source for video in videos)

    with ExitStack() as locks:
        hosts.on_first(lambda: [locks.enter_context(folder.locked(out)) for out in pending])
        if not (pending := unfinished()):  # Another process may have been at work until now.
            return None
        kept = f"{len(validation)} kept for validation and {len(dataset) - len(videos)} for testing"
        say(f"training on {len(training)} of {len(dataset)} videos, with {kept}")
        training_set = FAMILIES[recipe.family].training_set(recipe, training, stored)
        runs = [Run(out, recipes[out], source, features, training_set.inputs) for out in pending]
        for out, earlier in pending.items():
            if earlier and earlier.inputs != training_set.inputs:
                raise InputError(
                    f"{out}: the training data changed since it began; choose another --out"
                )

        # TensorFlow takes seconds to import, and none of the above needs it.
        from vad_jax.pipeline.examples import Examples
        from vad_jax.training.loop import fit

        examples, classes = Examples(training_set), training_set.inputs.classes
        if absent := set(classes) - {classes[n] for n in set(examples.labels)}:
            raise InputError(f"{data}: no training example is {min(absent)}; raise `windows`")
        hosts.on_first(lambda: _begin(runs, videos, stored, training_set))
        resumed = {out for out, earlier in pending.items() if earlier}
        diverged = []
        for run, variables in fit(runs, examples, resumed, profile):
            if variables is None:
                diverged.append(str(run.folder))
            else:
                _finish(run, variables, validation, stored)
    if diverged:
        raise Diverged(f"{', '.join(diverged)}: the loss is no number; try a lower learning_rate")
    return None


def _begin(
    runs: Sequence[Run], videos: Sequence[Video], features: Features, examples: TrainingSet
) -> None:
    identities = {video.name: identity(video) for video in videos}
    contents = {content: video.name for video in videos for content in features.contents(video)}
    for run in runs:
        folder.write_config(run)
        write_json(run.folder / folder.TRAINED_ON, identities)
        write_json(run.folder / folder.CONTENTS, contents)
        with suppress(OSError):  # A sweep's members share one copy, where there are hard links.
            (run.folder / folder.BACKBONE).hardlink_to(runs[0].folder / folder.BACKBONE)
        if examples.backbone and not (run.folder / folder.BACKBONE).exists():
            save_backbone(run.folder / folder.BACKBONE, examples.backbone)


def _finish(run: Run, variables: Variables, held: Sequence[Video], features: Features) -> None:
    """Sets the alarm on the validation videos, whose events it does not read."""

    def validate(recipe: Recipe) -> tuple[float, list[np.ndarray]]:
        scorer = scorer_of(replace(run, recipe=recipe), variables)
        scores = [x.scores for x in score_videos(scorer, held, features)]
        normal = [x for video, x in zip(held, scores, strict=True) if not video.anomalous]
        return alarm_threshold(normal, recipe.false_alarms), scores

    if count := sum(not video.anomalous for video in held):
        if count < ENOUGH_VIDEOS:
            say(f"the alarm rests on {counted(count, 'normal video')}, so expect more false alarms")
        threshold, scores = validate(run.recipe)
        thresholds = {folder.THRESHOLD: threshold}
        if (live := run.recipe.live()) != run.recipe:
            thresholds[folder.LIVE_THRESHOLD], _ = validate(live)
        variables = variables | {name: np.array(x) for name, x in thresholds.items()}
        auc = compute_metrics([replace(video, events=()) for video in held], scores)["auc"]
        summary = thresholds | {"auc": auc, "videos": [video.name for video in held]}
        hosts.on_first(lambda: write_json(run.folder / folder.VALIDATION, summary))
    elif run.recipe.validation:
        say("no normal video can be spared for validation, so the alarm is not calibrated")
    hosts.on_first(lambda: folder.write_model(run, variables))


def _check_classes(videos: Sequence[Video], dataset: Sequence[Video], data: str | Path) -> None:
    for anomalous, kind in (True, "anomalous video"), (False, "video labelled normal"):
        if all(video.anomalous != anomalous for video in videos):
            tested = sum(video.anomalous == anomalous for video in dataset)
            other = f" (the test split has {tested}); add some, or split them anew with --fold K/N"
            raise InputError(
                f"{data}: the training split has no {kind}{other if tested else '; add some'}"
            )
