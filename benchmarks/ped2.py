"""Trains on each half of UCSD Ped2, tests on the other, and stores the figures for docs/results.md.

python -m benchmarks.ped2 ODD.csv EVEN.csv --out DIR
"""

import argparse
from collections import defaultdict
from pathlib import Path

from benchmarks import tables
from vad_jax import evaluate, sweep

METRICS = ("auc", "auc_anomalous_videos")
RECIPES = {"mil": {"seeds": 2, "weights": "imagenet"}, "eadn": {"seeds": 1}}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ped2", description=__doc__)
    parser.add_argument("manifests", type=Path, nargs=2)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    given = parser.parse_args(arguments)
    for recipe in given.only:
        rows = defaultdict(dict)
        for half, manifest in zip(("odd", "even"), given.manifests, strict=True):
            [point] = sweep(recipe, manifest, out := given.out / recipe / half, **RECIPES[recipe])
            rows[recipe][half] = {key: point["metrics"][key]["mean"] for key in METRICS}
            if recipe == "eadn":
                metrics = evaluate(out / "seed=0", out=out / "keyframe", mode="keyframe")
                rows["eadn_keyframe"][half] = {key: metrics[key] for key in METRICS}
        for name, parts in rows.items():
            tables.store_accuracy("ped2", name, parts)


if __name__ == "__main__":
    main()
