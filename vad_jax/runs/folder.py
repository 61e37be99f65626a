"""The run folder: what was trained, on what, and the result. docs/formats.md lists its files."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import yaml
from flax.traverse_util import unflatten_dict
from pydantic import TypeAdapter, ValidationError

from vad_jax.errors import InputError
from vad_jax.families.exchange import Inputs
from vad_jax.families.recipe import Recipe, Variables
from vad_jax.files import check_format, write_json, write_text
from vad_jax.runs.recipes import parse_recipe, read_yaml, settings_of
from vad_jax.weights.formats import read_safetensors, write_safetensors

FORMAT = 1
CONFIG = "config.yaml"
MODEL = "model.safetensors"
TRAINED_ON = "trained_on.json"
BACKBONE = "backbone.safetensors"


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


def write_trained_on(run: Run, identities: Mapping[str, str]) -> None:
    write_json(run.folder / TRAINED_ON, identities)


def read_trained_on(run: Run) -> dict[str, str]:
    """The name and identity of each training video, which no evaluation may test on."""
    return json.loads((run.folder / TRAINED_ON).read_bytes())


def write_model(run: Run, variables: Variables) -> None:
    write_safetensors(run.folder / MODEL, variables, {})


def read_model(run: Run) -> Variables:
    if not run.finished:
        raise InputError(f"{run.folder}: training has not finished; run the same `train` again")
    return unflatten_dict(read_safetensors(run.folder / MODEL)[0], sep="/")
