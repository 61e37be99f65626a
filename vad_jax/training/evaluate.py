"""From a finished run, or another tool's scores, and a dataset to metrics and a report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vad_jax import hosts
from vad_jax.datasets.read import full_name, read_dataset
from vad_jax.datasets.record import Video
from vad_jax.datasets.splits import held_out, identity
from vad_jax.detector import Detector
from vad_jax.errors import InputError
from vad_jax.evaluation.foreign_scores import read_scores
from vad_jax.evaluation.metrics import Metrics, compute_metrics, curves, tabulate
from vad_jax.evaluation.tables import write_evaluation
from vad_jax.families.eadn import Mode
from vad_jax.families.exchange import Scored, Scorer
from vad_jax.features.stored import Features
from vad_jax.progress import say
from vad_jax.report.figures import write_curves
from vad_jax.report.page import check_free, track, write_report
from vad_jax.runs.folder import CONFIG, read_contents, read_run, read_trained_on, resolved
from vad_jax.video.shards import own_share


def evaluate(
    folder: Path,
    data: str | None = None,
    features: Sequence[Path] = (),
    out: Path | None = None,
    mode: Mode | None = None,
) -> Metrics:
    """Never tests on a video that the run trained on, nor replaces a run's results by others."""
    run, out = read_run(folder), out or folder
    detector, trained = Detector(run, mode), read_trained_on(run)
    data = full_name(data) if data else run.data
    own_data = resolved([data]) == resolved([run.data])
    features = features or (run.features if own_data else ())
    own = own_data and resolved([out, *features]) == resolved([folder, *run.features])
    if not (own and detector.run == run):
        _refuse_run(out)

    # In the run's own data a name is enough, unless its video has been moved since.
    dataset = read_dataset(data)
    named = {video.name for video in dataset if own_data} & set(trained)
    moved = {known for name, known in trained.items() if name not in named}
    seen = {v for v in dataset if v.name in named or (moved and identity(v) in moved)}
    videos = held_out(dataset, seen, folded=run.recipe.fold is not None)
    if not videos:
        raise InputError(f"{data}: has no test video that the run did not train on; add some")
    say(f"testing on {len(videos)} of {len(dataset)} videos; the run has seen {len(seen)}")
    stored = Features(features, dataset, getattr(run.recipe, "crop_axis", None))
    stored.require_counts(videos)
    scored, contents = score_videos(detector.scorer, videos, stored), read_contents(run)
    scores = [detector.calibrate(x.scores[:, None])[:, 0] for x in scored]
    copies = {v.name: contents[c] for v in videos for c in stored.contents(v) if c in contents}
    notes = {
        "videos_with_estimated_frames": sum(x.estimated for x in scored),
        "equal_to_training": copies if contents else None,
    }
    return _conclude(out, folder.resolve().name, videos, scores, notes)


def evaluate_scores(folder: Path, data: str, out: Path) -> Metrics:
    """By the same rules, on the dataset's test split, or on all of it if it has none."""
    _refuse_run(out)
    if folder.resolve().is_relative_to((out / "scores").resolve()):
        raise InputError(f"{folder}: the results would replace these scores; choose another --out")
    videos = [video for video in read_dataset(full_name(data)) if video.split != "train"]
    if not videos:
        raise InputError(f"{data}: has no test video; add some")
    scores, unit = read_scores(folder, videos)
    say(f"testing on {len(videos)} videos, with a score per {unit}")
    return _conclude(out, folder.resolve().name, videos, scores, {})


def score_videos(scorer: Scorer, videos: Sequence[Video], features: Features) -> list[Scored]:
    """Each host scores its share, and gets all the scores."""

    def score_share() -> dict[str, np.ndarray]:
        own = own_share([video.source for video in videos])
        scored = scorer.dataset([videos[i] for i in own], features) if own else []
        pairs = zip(own, scored, strict=True)
        return {f"{k} {i}": np.asarray(v) for i, x in pairs for k, v in x._asdict().items()}

    found = hosts.together(score_share)
    return [Scored(found[f"scores {i}"], bool(found[f"estimated {i}"])) for i in range(len(videos))]


def _refuse_run(out: Path) -> None:
    if (out / CONFIG).exists():
        raise InputError(f"{out}: keeps its own results; this evaluation needs --out elsewhere")


def _conclude(
    out: Path, title: str, videos: Sequence[Video], scores: list[np.ndarray], notes: Metrics
) -> Metrics:
    metrics, pairs = compute_metrics(videos, scores) | notes, list(zip(videos, scores, strict=True))
    if len({video.anomalous for video in videos}) == 1:
        absent = "normal" if videos[0].anomalous else "anomalous"
        say(f"no test video is {absent}, which leaves some metrics undefined")

    def write() -> None:
        check_free(out)
        if (out / "sources.json").exists():
            raise InputError(f"{out}: holds scored videos and their report; choose another --out")
        write_evaluation(out, metrics, {video.name: x for video, x in pairs})
        lines = curves(tabulate(videos, scores))
        pictures = write_curves(out / "figures", lines, metrics) if lines else None
        tracks = [track(video.name, video.source, x, video=video) for video, x in pairs]
        write_report(out, title, tracks, metrics, pictures)

    hosts.on_first(write)
    return metrics
