"""From a finished run and a dataset to metrics and frame scores."""

from collections.abc import Sequence
from pathlib import Path

from vad_jax.datasets.read import full_name, read_dataset
from vad_jax.datasets.splits import held_out, identity
from vad_jax.detector import Detector
from vad_jax.errors import InputError
from vad_jax.evaluation.metrics import Metrics, compute_metrics
from vad_jax.evaluation.tables import write_evaluation
from vad_jax.families.eadn import Mode
from vad_jax.progress import say
from vad_jax.runs.folder import CONFIG, read_run, read_trained_on


def evaluate(
    folder: Path, data: str | None, features: Sequence[Path], out: Path | None, mode: Mode | None
) -> Metrics:
    """Never tests on a video that the run trained on, nor replaces a run's results by others."""
    run, out = read_run(folder), out or folder
    detector, data = Detector(run, mode), full_name(data) if data else run.data
    own_data = Path(data).resolve() == Path(run.data).resolve()
    features = features or (run.features if own_data else ())
    own_features = [f.resolve() for f in features] == [f.resolve() for f in run.features]
    own = own_data and own_features and detector.run == run and out.resolve() == folder.resolve()
    if not own and (out / CONFIG).exists():
        raise InputError(f"{out}: keeps its own results; this evaluation needs --out elsewhere")

    dataset, trained = read_dataset(data), read_trained_on(run)
    identities = set(trained.values())
    seen = {v for v in dataset if (v.name in trained if own_data else identity(v) in identities)}
    videos = held_out(dataset, seen, folded=run.recipe.fold is not None)
    if not videos:
        raise InputError(f"{data}: has no test video that the run did not train on; add some")
    say(f"testing on {len(videos)} of {len(dataset)} videos; the run trained on {len(seen)}")
    scores, estimated = zip(*detector.scorer.dataset(videos, features), strict=True)
    metrics = compute_metrics(videos, scores) | {"videos_with_estimated_frames": sum(estimated)}
    write_evaluation(out, metrics, {v.name: s for v, s in zip(videos, scores, strict=True)})
    return metrics
