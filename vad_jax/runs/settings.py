"""From a recipe's name, file or class, and some settings, to a checked recipe."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from difflib import get_close_matches
from importlib.resources import files
from inspect import get_annotations, getmembers
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import jax
import numpy as np
import yaml
from pydantic import Field, TypeAdapter, ValidationError

from vad_jax.backbones.load import weights_name
from vad_jax.data.splits import parse_fold
from vad_jax.errors import InputError, raise_all
from vad_jax.files import AnyPath, read_text
from vad_jax.recipes.eadn import EADNRecipe
from vad_jax.recipes.features import FeatureRecipe
from vad_jax.recipes.mil import MILRecipe
from vad_jax.recipes.recipe import Recipe, setting
from vad_jax.recipes.top_k import TopKRecipe
from vad_jax.user_code import class_name, import_object, is_reference

FAMILIES: dict[str, type[Recipe]] = {"mil": MILRecipe, "top_k": TopKRecipe, "eadn": EADNRecipe}
PROTOCOL_DEFAULTS = {"top_k": {"validation": 0.1}}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a run uses its dataset, whatever the recipe."""

    fold: str | None = None
    """K/N tests on the Kth of N parts, instead of the dataset's own test split."""
    normal: tuple[str, ...] = ()
    """The labels of normal footage. All others are then anomalies."""
    group: str | None = None
    """A regular expression. Videos stay on one side if it finds the same text in their names."""
    frames_per_row: int | None = None
    """For another tool's features, where no frame count tells."""
    crop_axis: int | None = setting(None, ge=0, le=1)
    """The axis of crops, 0 or 1, for ready-made features whose shapes do not tell."""
    validation: float = setting(0.0, ge=0, le=0.5)
    """The share of training videos that are kept for validation and for setting the alarm."""
    validate_every: int = setting(100, ge=1)
    """The steps between two validations."""
    select: Literal["last", "validation"] = "last"
    """Keep the last step, or the one with the highest validation AUC."""
    false_alarms: float = setting(0.002, gt=0, lt=1)
    """The share of a normal validation video's frames that may raise the alarm."""

    def __post_init__(self) -> None:
        if self.fold is not None:
            parse_fold(self.fold)


class Draft(NamedTuple):
    """A recipe's class and its settings as written, not yet checked. `source` is for messages."""

    kind: type[Recipe]
    settings: Mapping[str, Any]
    source: str

    def check(self, overrides: Mapping[str, Any] | None = None) -> tuple[Recipe, Protocol]:
        """The recipe and the protocol, with some settings replaced. Values may be text."""
        defaults = PROTOCOL_DEFAULTS.get(family(self.kind), {})
        settings = {**defaults, **_defaults(self.kind), **self.settings, **(overrides or {})}
        known = setting_names(self.kind)
        raise_all([_unknown(self.source, name, known) for name in settings if name not in known])
        if "weights" in settings:
            settings["weights"] = weights_name(settings["weights"])
        try:
            return _build(self.kind, settings), _build(Protocol, settings)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None


AnyRecipe = Recipe | type[Recipe] | Draft | AnyPath


def shipped() -> dict[str, Path]:
    folder = Path(str(files("vad_jax.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_recipe(recipe: AnyRecipe) -> Draft:
    """Takes a recipe or its class, a shipped name, a YAML file, or FILE.py:Class, which it runs."""
    if isinstance(recipe, Draft):
        return recipe
    if isinstance(recipe, Recipe):
        return Draft(recipe_class(type(recipe)), _values(recipe), type(recipe).__name__)
    if isinstance(recipe, type) or is_reference(recipe):
        return Draft(kind := recipe_class(recipe), {}, kind.__name__)
    if not (path := shipped().get(str(recipe), Path(recipe))).is_file() or path.suffix == ".py":
        names = ", ".join(shipped())
        raise InputError(
            f"{recipe}: no such recipe; give FILE.py:Class, a YAML file or one of {names}"
        )
    written = read_yaml(path)
    name = str(next((x for key, x in written.items() if str(key).lower() == "family"), None))
    if name not in FAMILIES and not is_reference(name):
        raise InputError(
            f"{recipe}: needs a line `family:` with {', '.join(FAMILIES)} or FILE.py:Class"
        )
    kind = FAMILIES.get(name) or recipe_class(name, path.parent)
    spellings = {x.lower(): x for x in ["family", *setting_names(kind)]}
    settings = {spellings.get(str(k).lower().replace("-", "_"), k): x for k, x in written.items()}
    if len(settings) < len(written):
        raise InputError(f"{path}: a setting is set twice, in two spellings; keep one")
    del settings["family"]
    return Draft(kind, settings, str(recipe))


def recipe_class(given: Any, folder: Path = Path()) -> type[Recipe]:
    """Takes a class, or imports FILE.py:Class or module:Class."""
    kind = import_object(given, folder) if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, Recipe)):
        raise InputError(f"{given}: not a subclass of vad_jax.FeatureRecipe")
    if missing := sorted(kind.__abstractmethods__):
        raise InputError(f"{kind.__name__}: must define {' and '.join(missing)}")
    names = {field.name for field in fields(kind)}
    for base in kind.__mro__:  # Python would ignore these values without a word.
        annotated = get_annotations(base) if "__dataclass_fields__" in vars(base) else {}
        for name in sorted(names & vars(base).keys() - annotated.keys()):
            raise InputError(f"{kind.__name__}: to set {name}, annotate it and use @dataclass")
    methods = (name for name, _ in getmembers(FeatureRecipe, callable))
    for name in sorted(names & {"family", *methods}):
        raise InputError(f"{kind.__name__}: the library uses the name {name}; rename that setting")
    return kind


def family(kind: type[Recipe]) -> str:
    """The name under which a run stores its recipe's class."""
    return next((name for name, x in FAMILIES.items() if x is kind), None) or class_name(kind)


def setting_names(kind: type[Recipe]) -> list[str]:
    return [field.name for field in (*fields(kind), *fields(Protocol))]


def settings_of(recipe: Recipe, protocol: Protocol) -> dict[str, Any]:
    return {"family": family(type(recipe)), **_values(recipe), **_values(protocol)}


def _defaults(kind: Any) -> dict[str, Any]:
    made = {x.name: x.default_factory() for x in fields(kind) if x.default_factory is not MISSING}
    return made | {x.name: x.default for x in fields(kind) if x.default is not MISSING}


def _values(settings: Any) -> dict[str, Any]:
    return {field.name: getattr(settings, field.name) for field in fields(settings)}


def _build(kind: Any, settings: Mapping[str, Any]) -> Any:
    """Converts each of the dataclass's settings to its type, within the limits that it inherits."""
    inherited = (x for base in kind.__mro__[::-1] if is_dataclass(base) for x in fields(base))
    limits, types = {x.name: x.metadata for x in inherited if x.metadata}, get_type_hints(kind)
    settings, checked = {**_defaults(kind), **settings}, {}
    for name in (field.name for field in fields(kind)):
        if (value := settings.get(name, MISSING)) is MISSING:
            raise InputError(f"{name} has no default; give it a value")
        value = _plain_value(value, types[name])
        if not all(isinstance(x, int | float | str) for x in jax.tree.leaves(value)):
            raise InputError(f"{name} is {value!r}; a setting must be a number, text or a tuple")
        try:
            limited: Any = Annotated[types[name], Field(**limits.get(name, {}))]
            checked[name] = TypeAdapter(limited).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{name} is {value!r}: {error.errors()[0]['msg']}") from None
    return kind(**checked)


def _plain_value(value: Any, kind: Any) -> Any:
    """Undoes the ways of writing a setting that pydantic does not know."""
    if isinstance(value, np.generic):
        value = value.item()
    elif value == "None":
        value = None
    if kind == tuple[str, ...]:  # Labels may hold spaces, or look like numbers.
        return [str(x) for x in value] if isinstance(value, list | tuple) else [str(value)]
    takes_tuple = tuple in [get_origin(x) for x in (kind, *get_args(kind))]
    if takes_tuple and isinstance(value, str | int):
        return str(value).replace(",", " ").split()  # A list without brackets.
    return value


def _unknown(source: str, name: object, known: list[str]) -> str:
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
    return f"{source}: unknown setting {name}; {hint}"


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(path, 1 << 20), _NoRepeats)
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of `setting: value`")
    return content


class _NoRepeats(yaml.SafeLoader):
    """PyYAML would keep the last of two values for one setting, silently."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # A few nested aliases can expand to gigabytes.
            raise yaml.YAMLError("write the value out in place of an alias")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(str(key.value) for key, _ in node.value)
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"{repeated[0]} is set twice")
        return super().construct_mapping(node, deep)
