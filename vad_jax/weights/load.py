"""A network and its weights, by name or by file."""

import hashlib
import json
from os import PathLike
from pathlib import Path

import jax
import numpy as np

from vad_jax.errors import InputError
from vad_jax.models.crops import Network
from vad_jax.models.i3d import I3DResNet50, Variables
from vad_jax.weights import convert, download, formats

Backbone = tuple[Network, Variables]

NAMES = (*download.KINETICS, "imagenet")
# Each gives None for a file that is not its own. I3D's says what is wrong instead, so it is last.
CONVERTERS = (convert.i3d,)


def load_backbone(weights: str | PathLike[str]) -> Backbone:
    """Whichever network the weights are for, and its variables."""
    tensors, settings = formats.read_weights(path := _locate(str(weights)))
    return next(filter(None, (each(tensors, settings, str(path)) for each in CONVERTERS)))


def load_i3d(
    weights: str | PathLike[str] = "kinetics", logits: bool = False
) -> tuple[I3DResNet50, Variables]:
    """The network in its training form, and its variables.

    Args:
        weights: `kinetics`, `kinetics-nonlocal`, `imagenet`, or a file: a Caffe2 .pkl,
            pytorch-resnet3d's .pth or .safetensors, `imagenet`'s, or a run's backbone.safetensors.
        logits: keep a Kinetics checkpoint's last layer, so that it gives logits [batch, 400].

    The network expects `model.normalise(pixels)`, since normalisation belongs to the weights.
    """
    tensors, settings = formats.read_weights(path := _locate(str(weights)))
    model, variables = convert.i3d(tensors, settings, str(path))
    if not logits:
        return model, variables
    params = {**variables["params"], "head": convert.kinetics_head(tensors, str(path))}
    return model.clone(classes=400), {**variables, "params": params}


def save_backbone(path: Path, backbone: Backbone) -> None:
    """Writes a .safetensors file that `load_backbone` reads."""
    formats.write_safetensors(path, backbone[1], _settings(backbone[0]))


def identify(backbone: Backbone) -> str:
    """A digest of the values and their normalisation, whatever file they came from."""
    checksum = hashlib.sha256(json.dumps(_settings(backbone[0])).encode())
    for leaf in jax.tree.leaves(backbone[1]):
        # Checkpoints keep kernels as out, in, t, h, w, so that order needs no copy.
        stored = leaf.transpose(4, 3, 0, 1, 2) if leaf.ndim == 5 else leaf
        checksum.update(np.ascontiguousarray(stored).data)
    return checksum.hexdigest()[:24]


def full_name(weights: str | PathLike[str]) -> str:
    """A name that means the same from any working directory."""
    return str(weights if str(weights) in NAMES else Path(weights).expanduser().absolute())


def _settings(model: Network) -> dict[str, object]:
    if not isinstance(model, I3DResNet50):
        fields = {k: x for k, x in vars(model).items() if isinstance(x, int | float | str | tuple)}
        return {"network": type(model).__name__, **fields}
    return {"non_local": model.non_local, "mean": model.mean, "std": model.std}


def _locate(weights: str) -> Path:
    if weights in download.KINETICS:
        return download.fetch_kinetics(weights)
    if weights == "imagenet":
        return download.fetch_imagenet()
    if not (path := Path(weights).expanduser()).is_file():
        raise InputError(f"{weights}: no such weights; give a file or one of {', '.join(NAMES)}")
    return path
