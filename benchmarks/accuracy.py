"""Trains several seeds of each MIL recipe on UCF-Crime, and stores the figures for docs/results.md.

python -m benchmarks.accuracy UCF_CRIME --features RGB FLOW --out DIR

Runs that are in DIR already are continued or reused.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from vad_jax import load_dataset, sweep
from vad_jax.data.record import Video
from vad_jax.evaluation.metrics import compute_metrics, tabulate
from vad_jax.runs.sweep import SUMMARISED

# Each row's recipe, settings, and numbers of feature folders and of seeds.
ROWS = {
    "mil": ("mil", {}, 2, 5),
    "mil_paper": ("mil_paper", {}, 2, 5),
    "no_eq7": ("mil_paper", {"within": 0}, 2, 5),
    "sultani": ("sultani", {}, 2, 2),
    "mil_rgb": ("mil", {}, 1, 5),
    "mil_paper_rgb": ("mil_paper", {}, 1, 5),
}
PARTS = {"all": slice(None), "odd": slice(0, None, 2), "even": slice(1, None, 2)}


def recall_at(videos: list[Video], scores: list[np.ndarray], rate: float) -> float:
    """Its threshold is set on the test set, so use it only to compare recipes."""
    table = tabulate(videos, scores)
    normal = table.score[~np.array([video.anomalous for video in videos])[table.video]]
    return float((table.score[table.truth] > np.quantile(normal, 1 - rate, method="higher")).mean())


def measure(name: str, runs: list[Path], videos: list[Video]) -> dict[str, Any]:
    """For each part of the test set, each metric's mean and deviation over the runs."""
    scores = [[np.load(run / f"scores/{video.name}.npy") for video in videos] for run in runs]
    parts = {}
    for part, chosen in PARTS.items():
        metrics = [compute_metrics(videos[chosen], x[chosen]) for x in scores]
        columns = {key: [found[key] for found in metrics] for key in SUMMARISED}
        rate = np.mean(columns["false_alarm_rate"])
        if name != "mil":
            rate = tables.accuracy("ucf-crime")["mil"]["parts"][part]["false_alarm_rate"][0]
        columns["recall_at_equal_rate"] = [
            recall_at(videos[chosen], x[chosen], rate) for x in scores
        ]
        parts[part] = {key: [np.mean(x), np.std(x, ddof=1)] for key, x in columns.items()}
    return parts


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--features", type=Path, nargs=2, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    given = parser.parse_args(arguments)
    videos = load_dataset(given.data, "test")  # In the order of Anomaly_Test.txt.
    for name in given.only:
        recipe, settings, folders, seeds = ROWS[name]
        out = given.out / name
        [point] = sweep(recipe, given.data, out, given.features[:folders], seeds, **settings)
        parts = measure(name, [out / run for run in point["runs"]], videos)
        tables.store_accuracy("ucf-crime", name, parts)


if __name__ == "__main__":
    main()
