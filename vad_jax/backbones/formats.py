"""Weight files to arrays and back. Reading never runs code from a file."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from vad_jax.errors import InputError
from vad_jax.files import atomic, check_format

FORMAT = 1


class _Pickled:
    """Stands in for NumPy's arrays, types and scalars, which crash when built from bad bytes."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> np.ndarray:
        scalar = self.state is None
        _, shape, kind, fortran, data = (
            (0, (), self.arguments[0], 0, self.arguments[1]) if scalar else self.state
        )
        dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
        data = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")


# Python's faster unpickler, written in C, would allocate whatever a damaged index asks for.
class _ArrayUnpickler(pickle._Unpickler):
    """Admits nothing but NumPy's arrays."""

    def find_class(self, module: str, name: str) -> Any:
        wanted = name in ("ndarray", "dtype", "_reconstruct", "scalar")
        if not wanted or module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are read")
        return type(name, (_Pickled,), {})


def read_weights(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The tensors of any of these formats, and the settings that ours has beside them."""
    match path.suffix.lower():
        case ".pkl":
            return read_caffe2(path), {}
        case ".pth" | ".pt":
            return read_torch(path), {}
        case ".safetensors":
            return read_safetensors(path)
    raise InputError(f"{path}: weights must be a .pkl, .pth or .safetensors file")


def read_caffe2(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        try:
            content = _ArrayUnpickler(file, encoding="latin1").load()  # Written by Python 2.
            blobs = _named(content, "blobs", path).items()
            return {k: np.asarray(x.array() if isinstance(x, _Pickled) else x) for k, x in blobs}
        except InputError:
            raise
        except Exception as error:  # A damaged pickle can raise anything.
            raise InputError(f"{path}: not a Caffe2 checkpoint: {error}") from error


def read_torch(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError as error:
        raise InputError(f"{path}: a .pth file needs PyTorch; install the `torch` extra") from error
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"{path}: damaged, or holds more than PyTorch tensors") from error
    return {
        name: value.detach().float().numpy() if isinstance(value, torch.Tensor) else value
        for name, value in _named(content, "state_dict", path).items()
    }


def read_safetensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The tensors, and the settings that `write_safetensors` put beside them, if any."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
            settings = dict(json.loads((file.metadata() or {}).get("vad_jax", "{}")))
    except (SafetensorError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a readable safetensors file: {error}") from error
    check_format(path, settings.pop("format", FORMAT), FORMAT)
    return tensors, settings


def write_safetensors(path: Path, tree: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Writes a tree of arrays, each named by its keys joined with slashes."""
    from safetensors.numpy import save

    tensors = {name: np.asarray(x, order="C") for name, x in flatten(tree).items()}
    with atomic(path) as partial:
        partial.write_bytes(save(tensors, {"vad_jax": json.dumps({"format": FORMAT, **settings})}))


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Some of Flax's layers have slashes in their keys, which are escaped."""
    paths = flatten_dict(tree).items()
    return {"/".join(key.replace("/", "%2F") for key in path): x for path, x in paths}


def unflatten(tensors: Mapping[str, Any]) -> dict[str, Any]:
    paths = {tuple(x.replace("%2F", "/") for x in name.split("/")): name for name in tensors}
    return unflatten_dict({path: tensors[name] for path, name in paths.items()})


def _named(content: Any, wrapper: str, path: Path) -> dict[str, Any]:
    if isinstance(content, dict):
        content = content.get(wrapper, content)
    if not isinstance(content, dict) or not all(isinstance(name, str) for name in content):
        raise InputError(f"{path}: holds no named tensors; expected a checkpoint of I3D-ResNet50")
    return content
