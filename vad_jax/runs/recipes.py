"""Recipes: a YAML file of settings, checked against its family's dataclass."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, fields
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from vad_jax.errors import InputError, raise_all
from vad_jax.families.catalogue import FAMILIES
from vad_jax.families.recipe import Recipe
from vad_jax.files import read_text


def shipped() -> dict[str, Path]:
    folder = Path(str(files("vad_jax.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_recipe(recipe: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A shipped recipe or a YAML file, with some settings replaced. Values may be text."""
    path = shipped().get(str(recipe), Path(recipe))
    if not path.is_file():
        raise InputError(
            f"{recipe}: no such recipe; give a YAML file or one of {', '.join(shipped())}"
        )
    written = read_yaml(path)
    settings = {str(key).lower().replace("-", "_"): value for key, value in written.items()}
    if len(settings) < len(written):
        raise InputError(f"{path}: a setting is set twice, in two spellings; keep one")
    return parse_recipe({**settings, **(overrides or {})}, str(recipe))


def parse_recipe(settings: Mapping[str, Any], source: str) -> Recipe:
    settings = dict(settings)
    if (name := str(settings.pop("family", None))) not in FAMILIES:
        raise InputError(f"{source}: needs a line `family: {'` or `family: '.join(FAMILIES)}`")
    kind = FAMILIES[name].recipe
    known = [field.name for field in fields(kind)]
    raise_all([_unknown(source, key, known) for key in settings if key not in known])
    for field in fields(kind):  # A list of one may be written without brackets.
        if isinstance(field.default, tuple) and isinstance(settings.get(field.name), str | int):
            settings[field.name] = str(settings[field.name]).replace(",", " ").split()
    try:
        return TypeAdapter(kind).validate_python(settings)
    except ValidationError as error:
        first = error.errors()[0]
        named = first["loc"] and f"{first['loc'][0]} is {first['input']!r}: {first['msg']}"
        raise InputError(f"{source}: {named or first['ctx']['error']}") from None


def settings_of(recipe: Recipe) -> dict[str, Any]:
    return {"family": recipe.family, **asdict(recipe)}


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
        if self.check_event(yaml.AliasEvent):  # Nested, a few of them stand for gigabytes.
            raise yaml.YAMLError("write the value out in place of an alias")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(str(key.value) for key, _ in node.value)
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.YAMLError(f"{repeated[0]} is set twice")
        return super().construct_mapping(node, deep)


def _unknown(source: str, key: object, known: list[str]) -> str:
    close = get_close_matches(str(key).lower(), known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
    return f"{source}: unknown setting {key}; {hint}"
