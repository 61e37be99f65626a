"""A user's own classes: importing them on request, and finding them again for a stored run."""

import re
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from vad_jax.errors import InputError


def is_reference(value: object) -> bool:
    """Whether it is text of the form FILE.py:NAME or module:NAME."""
    return isinstance(value, str) and bool(re.fullmatch(r"(.+\.py|\w[\w.]*):\w+", value))


def import_object(reference: str, folder: Path = Path()) -> Any:
    """Runs FILE.py or imports the module, and gives its NAME. Never pass text from a run."""
    place, _, name = reference.rpartition(":")
    if not is_reference(reference):
        raise InputError(f"{reference}: write FILE.py:NAME or module:NAME")
    file = (folder / Path(place).expanduser()).absolute()
    sys.path.append(str(file.parent))  # As for a script, the files beside it can be imported.
    try:
        # The prefix keeps a file such as random.py from replacing the module of that name.
        if place.endswith(".py") and (spec := spec_from_file_location(f"user.{file.stem}", file)):
            sys.modules[spec.name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)  # type: ignore[union-attr]
        else:
            module = import_module(place)
    except ModuleNotFoundError as error:
        raise InputError(f"{reference}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{place}: defines no {name}")
    return getattr(module, name)


def class_name(kind: type) -> str:
    """`file:Class`, which is the same whether the file is imported or run as a script."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return f"{Path(file).stem if file else kind.__module__}:{kind.__name__}"


def imported_class(base: Any, name: str) -> Any:
    """The newest subclass of `base` with this `class_name`, or None. It imports nothing."""
    for kind in reversed(base.__subclasses__()):
        if found := kind if class_name(kind) == name else imported_class(kind, name):
            return found
    return None
