"""A recipe's settings as options."""

from typing import Any, TypedDict, get_type_hints

import tyro

from vad_jax.errors import InputError
from vad_jax.runs.settings import Draft, Protocol, read_recipe, setting_names


def parse_settings(recipe: str, words: list[str]) -> tuple[Draft, dict[str, Any]]:
    """The recipe, and the settings given for it as text. One without a value is true."""
    draft = read_recipe(recipe)
    options = dict.fromkeys(setting_names(draft.kind), tuple[str, ...])
    schema = _typed_dict(options, total=False)
    given, unknown = tyro.cli(schema, args=words, return_unknown_args=True)
    if unknown:
        if unknown[0].startswith("--"):
            draft.check({unknown[0][2:].partition("=")[0]: ""})  # It suggests a close setting.
        raise InputError(f"unknown argument {unknown[0]}; see vad-jax train {recipe} --help")
    types = get_type_hints(draft.kind) | get_type_hints(Protocol)
    texts = {name: " ".join(values) or "true" for name, values in given.items()}
    return draft, texts | {name: x for name, x in given.items() if types[name] == tuple[str, ...]}


def show_settings(verb: str, recipe: str) -> None:
    """Prints every setting, with the recipe's values as the defaults, and exits."""
    checked, protocol = read_recipe(recipe).check()
    tyro.cli(
        _typed_dict({"recipe": type(checked), "protocol": type(protocol)}),
        prog=f"vad-jax {verb} {recipe} --data DATA --out DIR",
        description=f"The settings of {recipe}. `vad-jax {verb} --help` has the other options.",
        args=["--help"],
        default={"recipe": checked, "protocol": protocol},
        config=[tyro.conf.OmitArgPrefixes, tyro.conf.FlagConversionOff],
    )


def _typed_dict(types: dict[str, Any], total: bool = True) -> Any:
    return TypedDict("Settings", types, total=total)  # type: ignore[operator]
