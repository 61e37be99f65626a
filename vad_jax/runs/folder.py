"""The run folder: what was trained, on what, and the result. docs/formats.md lists its files."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import yaml
from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter, ValidationError

from vad_jax.backbones.formats import flatten, read_safetensors, unflatten
from vad_jax.data.seen import Trace, traces_of_format_1
from vad_jax.data.training_set import Inputs
from vad_jax.errors import InputError
from vad_jax.files import AnyPath, as_paths, check_format, write_text
from vad_jax.recipes.recipe import TRAINING_ONLY, Examples, Recipe, Variables
from vad_jax.runs.settings import FAMILIES, Draft, Protocol, read_yaml, recipe_class, settings_of
from vad_jax.user_code import imported_class, is_reference

FORMAT = 2
CONFIG = "config.yaml"
MODEL = "model.safetensors"
VIDEOS = "videos.json"
BACKBONE = "backbone.safetensors"
VALIDATION = "validation.json"
# A calibrated run has the first. It has the second too if `watch` scores in another way.
THRESHOLDS = THRESHOLD, LIVE_THRESHOLD = "threshold", "live_threshold"

_Thresholds = dict[str, Annotated[float, Field(gt=0, lt=1)]]


@dataclass(frozen=True)
class Run:
    """A run's folder and its config. It can be given wherever the folder's path can."""

    folder: Path
    recipe: Recipe
    protocol: Protocol
    data: str
    features: tuple[Path, ...]
    inputs: Inputs
    thresholds: Mapping[str, float] = field(default_factory=dict)
    probe: tuple[float, ...] = ()

    def __fspath__(self) -> str:
        return str(self.folder)

    @classmethod
    def load(cls, run: AnyPath, recipe: type[Recipe] | str | None = None) -> "Run":
        """Opens a run's folder. That imports no code, unless `recipe` is FILE.py:Class.

        A run of your own recipe needs its class: already imported, or given as `recipe`.
        """
        if isinstance(run, Run):
            return run
        if not (path := Path(run, CONFIG)).is_file():
            raise InputError(f"{run}: not a run; give the folder that training wrote")
        given, config = recipe_class(recipe) if recipe else None, read_yaml(path)
        try:
            check_format(path, config["format"], FORMAT)
            settings = dict(config["recipe"])
            if is_reference(settings.get("weights")):
                raise InputError(f"{path}: its weights name code, which a run never does")
            kind = _stored_class(path, str(settings.pop("family")), given)
            checked = Draft(kind, settings, str(path)).check()
            inputs = TypeAdapter(Inputs).validate_python(config["inputs"])
            opened = cls(Path(run), *checked, config["data"], as_paths(config["features"]), inputs)
            if config["format"] == 1:
                return _from_format_1(opened)
            thresholds = TypeAdapter(_Thresholds).validate_python(config["thresholds"])
            probe = TypeAdapter(tuple[float, ...]).validate_python(config["probe"])
            return replace(opened, thresholds=thresholds, probe=probe)
        except (KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{path}: damaged, or not a run's; restore it") from error

    @property
    def finished(self) -> bool:
        return (self.folder / MODEL).exists()

    @cached_property
    def variables(self) -> Variables:
        """The trained model's variables, checked against the recipe."""
        if not self.finished:
            raise InputError(f"{self.folder}: training has not finished; run it again")
        tensors, _ = read_safetensors(path := self.folder / MODEL)
        tensors = {name: x for name, x in tensors.items() if name not in THRESHOLDS}
        labels = np.arange(len(self.inputs.classes))
        inputs = np.ones((len(labels), *self.inputs.shape), np.float32)
        examples = Examples(inputs, labels, np.ones(inputs.shape[:2], bool))
        fresh = jax.eval_shape(lambda: self.recipe.init(jax.random.key(0), examples))
        expected = {name: x.shape for name, x in flatten(to_save(fresh)).items()}
        found = {name: x.shape for name, x in tensors.items()}
        if found != expected or not all(np.isfinite(x).all() for x in tensors.values()):
            raise InputError(f"{path}: damaged, or not the model that its recipe now describes")
        variables = unflatten(tensors)
        if self.probe and not np.allclose(
            self.recipe.probe(variables, self.inputs.shape), self.probe, 1e-2, 1e-3
        ):
            raise InputError(
                f"{self.folder}: its recipe's code has changed; restore it, or train anew"
            )
        return variables


def _stored_class(path: Path, name: str, given: type[Recipe] | None) -> type[Recipe]:
    if given and given is not FAMILIES.get(name) and given.__name__ != name.rpartition(":")[2]:
        raise InputError(f"{path}: is a run of {name}, not of {given.__name__}")
    if not (kind := given or FAMILIES.get(name) or imported_class(Recipe, name)):
        raise InputError(f"{path}: needs the class {name}; import it, or name it as the recipe")
    return kind


def _from_format_1(run: Run) -> Run:
    """It kept the thresholds among the weights, and no shape."""
    tensors = read_safetensors(run.folder / MODEL)[0] if run.finished else {}
    thresholds = {name: float(tensors[name]) for name in THRESHOLDS if name in tensors}
    inputs = replace(run.inputs, shape=(1, sum(run.inputs.channels)))
    return replace(run, inputs=inputs, thresholds=thresholds)


def to_save(variables: Variables) -> Variables:
    return {name: value for name, value in variables.items() if name != TRAINING_ONLY}


def write_config(run: Run) -> None:
    config = {
        "format": FORMAT,
        "recipe": settings_of(run.recipe, run.protocol),
        "data": run.data,
        "features": [str(folder) for folder in run.features],
        "inputs": asdict(run.inputs),
        "thresholds": dict(run.thresholds),
        "probe": list(run.probe),
        "versions": {name: version(name) for name in ("vad-jax", "jax", "flax", "optax", "numpy")},
    }
    write_text(run.folder / CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def resolved(paths: Iterable[AnyPath]) -> list[str]:
    """Paths in the form that compares equal however they were reached."""
    return [str(Path(path).resolve()) for path in paths]


def earlier_run(asked: Run) -> Run | None:
    """The run that was begun in the same folder, if any. It must have the settings asked for."""
    if not ((out := asked.folder) / CONFIG).exists():
        if out.is_file() or any(out.glob("[!.]*")):
            raise InputError(f"{out}: holds files that are not a run's; choose another folder")
        return None
    earlier, now = Run.load(out, type(asked.recipe)), settings_of(asked.recipe, asked.protocol)
    for name, was in settings_of(earlier.recipe, earlier.protocol).items():
        # Frames per row do not change the model. Format 1 did not ask what is normal.
        free = name == "frames_per_row" or (name == "normal" and not (out / VIDEOS).exists())
        if now.get(name) != was and not free:
            raise InputError(
                f"{out}: holds a run with {name} {was}, not {now.get(name)}; choose another folder"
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


def read_traces(run: Run) -> list[Trace]:
    """The videos of the run's dataset, each with the side that it was on."""
    old_names, old_contents = run.folder / "trained_on.json", run.folder / "contents.json"
    try:
        if (run.folder / VIDEOS).exists():
            return TypeAdapter(list[Trace]).validate_python(
                json.loads((run.folder / VIDEOS).read_bytes())
            )
        contents = json.loads(old_contents.read_bytes()) if old_contents.exists() else {}
        return traces_of_format_1(json.loads(old_names.read_bytes()), contents)
    except FileNotFoundError:
        raise InputError(
            f"{run.folder}: has no {VIDEOS}; evaluate the run that it came from"
        ) from None
    except ValueError as error:
        raise InputError(f"{run.folder}: its list of videos is damaged; restore it") from error
