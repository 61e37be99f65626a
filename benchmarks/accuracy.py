"""Trains several seeds of each MIL recipe on UCF-Crime, and rewrites the table in docs/results.md.

python -m benchmarks.accuracy UCF_CRIME --features RGB FLOW --out DIR

Runs that are in DIR already are continued or reused.
"""

import argparse
import re
from pathlib import Path

import numpy as np

from vad_jax.datasets.read import read_dataset, select
from vad_jax.datasets.record import Video
from vad_jax.evaluation.metrics import compute_metrics, tabulate
from vad_jax.training.sweep import sweep

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
# Each row's title, recipe, settings and number of feature folders. `sultani` is the slowest by far.
ROWS = {
    "mil": ("`mil`", "mil", {}, 2),
    "mil_paper": ("`mil_paper`", "mil_paper", {}, 2),
    "mil_rgb": ("`mil`, RGB alone", "mil", {}, 1),
    "mil_paper_rgb": ("`mil_paper`, RGB alone", "mil_paper", {}, 1),
    "no_eq7": ("`mil_paper` without Eq. 7", "mil_paper", {"within": "0"}, 2),
    "sultani": ("`sultani`, two seeds", "sultani", {}, 2),
}
SEEDS = dict.fromkeys(ROWS, 5) | {"sultani": 2}
PARTS = {"all": slice(None), "odd": slice(0, None, 2), "even": slice(1, None, 2)}
COLUMNS = ("auc", "auc_anomalous_videos", "average_precision", "false_alarm_rate", "recall")


def recall_at(videos: list[Video], scores: list[np.ndarray], rate: float) -> float:
    """At the threshold that gives `rate` on these very videos: it compares curves, not runs."""
    table = tabulate(videos, scores)
    normal = table.score[~np.array([video.anomalous for video in videos])[table.video]]
    return float((table.score[table.truth] > np.quantile(normal, 1 - rate, method="higher")).mean())


def lines(out: Path, videos: list[Video], names: list[str]) -> list[str]:
    rates: dict[str, float] = {}
    text = [
        "| Recipe | Test videos | AUC | Anomalous only | AP | False alarms | Recall "
        "| Recall at `mil`'s false alarms |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name in names:
        folders = [out / name / f"seed={seed}" / "scores" for seed in range(SEEDS[name])]
        runs = [[np.load(folder / f"{video.name}.npy") for video in videos] for folder in folders]
        for part, chosen in PARTS.items():
            metrics = [compute_metrics(videos[chosen], scores[chosen]) for scores in runs]
            columns = [[found[column] for found in metrics] for column in COLUMNS]
            rate = rates.setdefault(part, float(np.mean(columns[3])))
            columns.append([recall_at(videos[chosen], scores[chosen], rate) for scores in runs])
            cells = [f"{100 * np.mean(x):.2f} ± {100 * np.std(x, ddof=1):.2f}" for x in columns]
            text.append(f"| {ROWS[name][0] * (part == 'all')} | {part} | {' | '.join(cells)} |")
    return text


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--features", type=Path, nargs=2, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    given = parser.parse_args(arguments)
    for name in given.only:
        _, recipe, settings, folders = ROWS[name]
        sweep(
            recipe,
            settings,
            SEEDS[name],
            str(given.data),
            given.out / name,
            given.features[:folders],
        )
    videos = select(read_dataset(given.data), "test")  # In the order of Anomaly_Test.txt.
    print(table := "\n".join(lines(given.out, videos, given.only)))
    block = f"<!-- results -->\n\n{table}\n\n<!-- end -->"
    page = re.sub(r"<!-- results -->.*<!-- end -->", block, PAGE.read_text("utf-8"), flags=re.S)
    PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
