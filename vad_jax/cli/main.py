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

from vad_jax import progress
from vad_jax.cli.commands import AnyCommand, Command, OnHosts, Trains
from vad_jax.errors import InputError
from vad_jax.files import cache_folder


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.unraisablehook = _unraisable
    try:
        match arguments:
            case ["--version"]:
                return print(version("vad-jax"))
            case ["train" | "sweep" as verb, recipe, *_, "--help" | "-h"] if recipe[0] != "-":
                from vad_jax.cli.settings import show_settings

                show_settings(verb, recipe)
        command, rest = tyro.cli(
            AnyCommand,
            prog="vad-jax",
            description="Video anomaly detection in JAX.",
            args=arguments,
            return_unknown_args=True,
        )
        if rest and not isinstance(command, Trains):
            raise InputError(f"unknown argument {rest[0]}; see vad-jax {arguments[0]} --help")
        _run(command, rest)
    except KeyboardInterrupt:
        _quit(128 + signal.SIGINT)
    except BrokenPipeError:  # The reader of the output has closed it.
        _quit(141)
    except (InputError, OSError) as error:
        message = re.sub(
            r"the setting `(\w+)`", lambda x: f"--{x[1].replace('_', '-')}", str(error)
        )
        sys.exit(f"vad-jax: {_without_addresses(message, arguments)}")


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


def _run(command: Command, settings: list[str]) -> None:
    if not isinstance(command, Trains):  # JAX would take three quarters of every GPU at once.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    from vad_jax.parallel import devices, hosts

    logging.getLogger("absl").disabled = True  # Orbax logs the errors that it also raises.
    warnings.filterwarnings("ignore", module="PIL")  # About metadata that we do not use.
    if isinstance(command, OnHosts):  # Before a user's file is run, since that may use JAX.
        hosts.join(command.coordinator, command.processes, command.process_id)
        progress.quiet = not hosts.first()
    # This keeps an accelerator's autotuning between commands. On CPUs it has bugs (jax#38445).
    # Only the first host writes it, and hosts that differ in what they compile wait for ever.
    alone = hosts.count() == 1
    if alone and not devices.on_cpu() and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
    if isinstance(command, Trains):
        command.configure(settings)
    progress.say(f"using {devices.describe()}")
    try:
        command.execute()
    except (MemoryError, RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in cause:
            raise InputError(f"out of memory ({cause}); use a smaller batch or model") from error
        if hosts.count() > 1 and re.search("Gloo|NCCL|UNAVAILABLE", cause):
            print(f"vad-jax: another host has stopped ({cause}); start them again", file=sys.stderr)
            _quit(1)
        raise
