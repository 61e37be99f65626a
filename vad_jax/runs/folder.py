"""The run folder: what was trained, on what, and the result. docs/formats.md lists its files."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
import yaml
from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict, unflatten_dict
from pydantic import TypeAdapter, ValidationError

from vad_jax.errors import InputError
from vad_jax.families.exchange import Inputs
from vad_jax.families.recipe import Recipe, Variables
from vad_jax.files import check_format, write_text
from vad_jax.runs.recipes import parse_recipe, read_yaml, settings_of
from vad_jax.weights.formats import read_safetensors, write_safetensors

FORMAT = 1
CONFIG = "config.yaml"
MODEL = "model.safetensors"
TRAINED_ON = "trained_on.json"
BACKBONE = "backbone.safetensors"
CONTENTS = "contents.json"
VALIDATION = "validation.json"
# Among the variables of a calibrated run. The second is there if `watch` scores in another way.
THRESHOLDS = THRESHOLD, LIVE_THRESHOLD = "threshold", "live_threshold"


@dataclass(frozen=True)
class Run:
    folder: Path
    recipe: Recipe
    data: str
    features: tuple[Path, ...]
    inputs: Inputs

    @property
    def finished(self) -> bool:
        return (self.folder / MODEL).exists()


def write_config(run: Run) -> None:
    config = {
        "format": FORMAT,
        "recipe": settings_of(run.recipe),
        "data": run.data,
        "features": [str(folder) for folder in run.features],
        "inputs": asdict(run.inputs),
        "versions": {name: version(name) for name in ("vad-jax", "jax", "flax", "optax", "numpy")},
    }
    write_text(run.folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def read_run(folder: Path) -> Run:
    if not (path := folder / CONFIG).is_file():
        raise InputError(f"{folder}: not a run; give the folder that `vad-jax train` wrote")
    config = read_yaml(path)
    try:
        check_format(path, config["format"], FORMAT)
        recipe = parse_recipe(config["recipe"], str(path))
        inputs = TypeAdapter(Inputs).validate_python(config["inputs"])
        return Run(folder, recipe, config["data"], tuple(map(Path, config["features"])), inputs)
    except (KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{path}: damaged, or not a run's; restore it") from error


def resolved(paths: Iterable[str | Path]) -> list[str]:
    """Paths in the form that compares equal however they were reached."""
    return [str(Path(path).resolve()) for path in paths]


def earlier_run(out: Path, recipe: Recipe, data: str, features: Sequence[Path]) -> Run | None:
    """The run that was begun in `out`, if any. It must be this one."""

    def request(recipe: Recipe, data: str, features: Sequence[Path]) -> dict[str, object]:
        return settings_of(recipe) | {"data": resolved([data])[0], "features": resolved(features)}

    if (out.is_file() or any(out.glob("[!.]*"))) and not (out / CONFIG).exists():
        raise InputError(f"{out}: holds files that are not a run's; choose another --out")
    if not (out / CONFIG).exists():
        return None
    earlier, asked = read_run(out), request(recipe, data, features)
    for name, was in request(earlier.recipe, earlier.data, earlier.features).items():
        if asked.get(name) != was:
            raise InputError(
                f"{out}: holds a run with {name} {was}, not {asked.get(name)}; choose another --out"
            )
    return earlier


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes from training here. The system frees it when this one dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another process is training it; wait, or stop that") from None
    with lock:
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield


def read_trained_on(run: Run) -> dict[str, str]:
    """The name and identity of each training video, which no evaluation may test on."""
    if not (path := run.folder / TRAINED_ON).exists():
        raise InputError(f"{run.folder}: has no {TRAINED_ON}; evaluate the run that it came from")
    return _read_names(path)


def read_contents(run: Run) -> dict[str, str]:
    """The training video of each digest of a video or of its features, if the run lists them."""
    return _read_names(path) if (path := run.folder / CONTENTS).exists() else {}


def _read_names(path: Path) -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_python(json.loads(path.read_bytes()))
    except ValueError as error:
        raise InputError(f"{path}: damaged; restore it") from error


def write_model(run: Run, variables: Variables) -> None:
    write_safetensors(run.folder / MODEL, variables, {})


def read_model(run: Run) -> Variables:
    if not run.finished:
        raise InputError(f"{run.folder}: training has not finished; run the same `train` again")
    tensors, _ = read_safetensors(path := run.folder / MODEL)
    labels = np.arange(len(run.inputs.classes))
    examples = np.ones((len(labels), 1, sum(run.inputs.channels)), np.float32)
    fresh = jax.eval_shape(lambda: run.recipe.init(jax.random.key(0), examples, labels))
    expected = {"/".join(k): x.shape for k, x in flatten_dict(fresh).items() if k[0] != "training"}
    found = {name: x.shape for name, x in tensors.items() if name not in THRESHOLDS}
    if found != expected or not all(np.isfinite(x).all() for x in tensors.values()):
        raise InputError(f"{path}: damaged, or not the model that {CONFIG} describes; restore it")
    return unflatten_dict(tensors, sep="/")
