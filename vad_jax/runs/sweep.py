"""Seeds × a grid of settings, as ordinary runs, and a summary of each setting."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from vad_jax.digests import digest
from vad_jax.errors import InputError
from vad_jax.files import AnyPath, as_paths, read_record, write_json
from vad_jax.parallel import hosts
from vad_jax.progress import say
from vad_jax.recipes.recipe import Recipe
from vad_jax.runs.evaluate import evaluate
from vad_jax.runs.folder import MODEL, VALIDATION
from vad_jax.runs.settings import AnyRecipe, Protocol, read_recipe, settings_of
from vad_jax.runs.train import Diverged, refuse_unused, train_runs

MAX_MEMBERS = 400  # Each holds two files open.
SUMMARISED = ("auc", "auc_anomalous_videos", "average_precision", "false_alarm_rate", "recall")


def sweep(
    recipe: AnyRecipe,
    data: AnyPath,
    out: AnyPath,
    features: AnyPath | Sequence[AnyPath] = (),
    seeds: int = 5,
    grid: Mapping[str, Sequence[Any]] | None = None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Trains and evaluates each combination of the values in `grid`, with several seeds.

    Seeds count up from the recipe's own, and the other arguments are as for `train`. It returns
    what summary.json holds: each combination's `settings`, `folder`, `runs` and `metrics`.
    """
    draft, out, grid = read_recipe(recipe), Path(out), grid or {}
    refuse_unused(features, {**settings, **grid})
    if not 1 <= seeds * math.prod(map(len, grid.values())) <= MAX_MEMBERS:
        raise InputError(f"a sweep has 1 to {MAX_MEMBERS:,} members; change the seeds or the grid")
    read_record(out / "summary.json", "runs")
    points: dict[Path, tuple[dict[str, str], list[Path], Protocol]] = {}
    teams: dict[tuple[str, Protocol], dict[Path, Recipe]] = defaultdict(dict)
    for values in product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        first, protocol = draft.check(settings | chosen)
        varied = {name: getattr(value, "digest", str(value)) for name, value in chosen.items()}
        place = Path(*(f"{name}={quote(text, safe='')}" for name, text in varied.items()))
        numbers = range(first.seed, first.seed + seeds)
        members = {out / place / f"seed={n}": replace(first, seed=n) for n in numbers}
        fixed = {k: v for k, v in settings_of(first, protocol).items() if k not in first.traceable}
        teams[digest(fixed), protocol] |= members
        points[place] = varied, list(members), protocol
    for (_, protocol), members in teams.items():
        try:
            train_runs(members, protocol, data, as_paths(features))
        except Diverged as error:
            say(str(error))
    summary: list[dict[str, Any]] = [
        {"settings": varied, "folder": place.as_posix()} | _summarise(runs, draft.kind, protocol)
        for place, (varied, runs, protocol) in points.items()
    ]
    if len(points) > 1 and not any(x["metrics"].get("validation_auc") for x in summary):
        say("there is no validation AUC, so choosing by these figures is choosing on the test set")
    hosts.on_first(lambda: write_json(out / "summary.json", summary))
    return summary


def _summarise(runs: Sequence[Path], kind: type[Recipe], protocol: Protocol) -> dict[str, Any]:
    if not all((run / MODEL).exists() for run in runs):
        return {"runs": [run.name for run in runs], "level": None, "metrics": {}}
    asked: dict[str, Any] = {"normal": protocol.normal, "frames_per_row": protocol.frames_per_row}
    results = [evaluate(run, recipe=kind, **asked) for run in runs]
    columns = {name: [metrics[name] for metrics in results] for name in SUMMARISED}
    if (runs[0] / VALIDATION).exists():
        validated = [json.loads((run / VALIDATION).read_bytes())["auc"] for run in runs]
        columns = {"validation_auc": validated} | columns
    spreads = {name: None if None in x else _spread(x) for name, x in columns.items()}
    return {"runs": [run.name for run in runs], "level": results[0]["level"], "metrics": spreads}


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "deviation": deviation}
