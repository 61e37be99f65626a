"""From the command line to a command, and from its failure to one line."""

import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import tyro

from vad_jax.cli.arguments import Command, Extract, Score, Sweep, Train
from vad_jax.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.unraisablehook = _unraisable
    if arguments == ["--version"]:
        return print(version("vad-jax"))
    try:
        command, rest = tyro.cli(
            Command,
            prog="vad-jax",
            description="Video anomaly detection in JAX.",
            args=arguments,
            return_unknown_args=True,
        )
        if rest and not isinstance(command, Train | Sweep):
            raise InputError(f"unknown argument {rest[0]}; see vad-jax {arguments[0]} --help")
        if isinstance(command, Extract | Score) and not command.paths:
            raise InputError("no video given; name a file or a folder")
        _run(command, _settings(rest))
    except KeyboardInterrupt:
        _quit(128 + signal.SIGINT)
    except BrokenPipeError:  # Whoever read the output has seen enough.
        _quit(141)
    except (InputError, OSError) as error:
        sys.exit(f"vad-jax: {_without_addresses(str(error), arguments)}")


def _quit(status: int) -> NoReturn:
    """An orderly exit crashes while XLA is compiling, and waits for a host that has died."""
    os._exit(status)


def _unraisable(error: Any) -> None:
    """What Python would print and ignore."""
    if error.exc_type is KeyboardInterrupt:  # Ctrl-C, in JAX's hook for garbage collection.
        _quit(128 + signal.SIGINT)
    if str(error.exc_value) != "Event loop is closed":  # The other writes of a save that failed.
        sys.__unraisablehook__(error)


def _without_addresses(message: str, arguments: Sequence[str]) -> str:
    """A camera's password may be anywhere in its address, and the address in the wrong place."""
    for word in arguments:
        if match := re.search(r"(\w+)://.+|(\w+):[^/]*@.+", word):
            for form in match[0], str(Path(match[0])):
                message = message.replace(form, f"{match[1] or match[2]}:…")
    return message


def _settings(words: Sequence[str]) -> dict[str, str]:
    """`--hidden 64 8 --standardise` as {"hidden": "64 8", "standardise": "true"}."""
    settings: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("--"):
            name, *values = word[2:].split("=", 1)
            settings[name.replace("-", "_")] = values
        elif settings:
            values.append(word)
        else:
            raise InputError(f"unknown argument {word}; see vad-jax train --help")
    return {name: " ".join(values) or "true" for name, values in settings.items()}


def _run(command: Command, settings: dict[str, str]) -> None:
    from vad_jax import hosts, progress
    from vad_jax.cli import commands

    logging.getLogger("absl").disabled = True  # Orbax logs the errors that it also raises.
    warnings.filterwarnings("ignore", module="PIL")  # Of metadata that we do not use.
    options = dict(vars(command))
    if job := options.pop("hosts", None):
        hosts.join(**vars(job))
        progress.quiet = not hosts.first()
    if isinstance(command, Train | Sweep):
        options["settings"] = settings
    commands.keep_compiled_programs()
    try:
        getattr(commands, type(command).__name__.lower().replace("eval", "evaluate"))(**options)
    except (MemoryError, RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in cause:
            raise InputError(f"out of memory ({cause}); use a smaller batch or model") from error
        if hosts.count() > 1 and re.search("Gloo|NCCL|UNAVAILABLE", cause):
            print(f"vad-jax: another host has stopped ({cause}); start them again", file=sys.stderr)
            _quit(1)
        raise
