"""Seeds × a grid of settings, as ordinary runs, and a summary of each setting."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from vad_jax import hosts
from vad_jax.digests import digest
from vad_jax.errors import InputError
from vad_jax.families.recipe import Recipe
from vad_jax.files import refuse_foreign, write_json
from vad_jax.progress import say
from vad_jax.runs.folder import MODEL, VALIDATION
from vad_jax.runs.recipes import load_recipe, settings_of
from vad_jax.training.evaluate import evaluate
from vad_jax.training.train import Diverged, train

MAX_MEMBERS = 400  # Each holds two files open.
SUMMARISED = ("auc", "auc_anomalous_videos", "average_precision", "false_alarm_rate", "recall")


def sweep(
    recipe: str,
    settings: Mapping[str, str],
    seeds: int,
    data: str,
    out: Path,
    features: Sequence[Path] = (),
) -> list[dict[str, Any]]:
    """Commas part a setting's values. Seeds count up from the recipe's own."""
    choices = {name: [x.strip() for x in text.split(",")] for name, text in settings.items()}
    if not 1 <= seeds * np.prod([len(x) for x in choices.values()]) <= MAX_MEMBERS:
        raise InputError(f"a sweep has 1 to {MAX_MEMBERS:,} members; change --seeds or the grid")
    refuse_foreign(out / "summary.json", b'[\n  {\n    "settings": ')
    points: list[tuple[dict[str, str], list[Path]]] = []
    shapes: dict[str, dict[Path, Recipe]] = defaultdict(dict)
    for values in product(*(dict.fromkeys(x) for x in choices.values())):
        chosen = dict(zip(choices, values, strict=True))
        first = load_recipe(recipe, chosen)
        varied = {name: value for name, value in chosen.items() if choices[name][1:]}
        place = out.joinpath(*(f"{k}={quote(v, safe='')}" for k, v in varied.items()))
        numbers = range(first.seed, first.seed + seeds)
        members = {place / f"seed={n}": replace(first, seed=n) for n in numbers}
        shape = {k: v for k, v in settings_of(first).items() if k not in first.traceable}
        shapes[digest(shape)] |= members
        points.append((varied, list(members)))
    for members in shapes.values():
        try:
            train(members, data, features)
        except Diverged as error:
            say(str(error))
    summary = [{"settings": varied} | _summarise(runs) for varied, runs in points]
    if len(points) > 1 and not any(x["metrics"].get("validation_auc") for x in summary):
        say("there is no validation AUC, so choosing by these figures is choosing on the test set")
    hosts.on_first(lambda: write_json(out / "summary.json", summary))
    return summary


def _summarise(runs: Sequence[Path]) -> dict[str, Any]:
    if not all((run / MODEL).exists() for run in runs):
        return {"runs": [run.name for run in runs], "level": None, "metrics": {}}
    results = [evaluate(run) for run in runs]
    columns = {name: [metrics[name] for metrics in results] for name in SUMMARISED}
    if (runs[0] / VALIDATION).exists():
        validated = [json.loads((run / VALIDATION).read_bytes())["auc"] for run in runs]
        columns = {"validation_auc": validated} | columns
    spreads = {name: None if None in x else _spread(x) for name, x in columns.items()}
    return {"runs": [run.name for run in runs], "level": results[0]["level"], "metrics": spreads}


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "deviation": deviation}
