"""Tensors under other frameworks' names to the variables of `I3DResNet50`, strictly."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from vad_jax.errors import InputError
from vad_jax.models.i3d import TEMPORAL_KERNELS, I3DResNet50, Variables

Tensors = Mapping[str, np.ndarray]
Layer = tuple[str, ...]

# Entries of a checkpoint that are not part of the feature extractor.
IGNORED = re.compile(
    r"lr|model_iter|.*_momentum|pred_[wb]|fc\.(weight|bias)|.*\.num_batches_tracked|params/head/.*"
)
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


def i3d(
    tensors: Tensors, settings: Mapping[str, Any], source: str
) -> tuple[I3DResNet50, Variables]:
    """Whichever form of I3D-ResNet50 a file holds. Any other network is refused."""
    if "mean" in settings:
        return _from_saved(tensors, settings, source)
    if source.lower().endswith(".safetensors") and np.ndim(tensors.get("conv1.weight", 0)) == 4:
        return _from_imagenet(tensors, source)
    return from_kinetics(tensors, source)


def from_kinetics(tensors: Tensors, source: str) -> tuple[I3DResNet50, Variables]:
    """Converts a Caffe2 or pytorch-resnet3d checkpoint, with or without non-local blocks."""
    non_local = any("nonlocal_" in name or ".nl." in name for name in tensors)
    caffe2 = any(name.startswith("res2_") for name in tensors)
    names = _caffe2_names if caffe2 else _torch_names
    return I3DResNet50(non_local=non_local), _convert(tensors, names, non_local, source)


def head(tensors: Tensors, source: str) -> Variables:
    """The last layer, which gives logits: of Kinetics' 400 classes, unless it was tuned."""
    if "params/head/kernel" in tensors:
        return {name: tensors[f"params/head/{name}"] for name in ("kernel", "bias")}
    for names in ("pred_w", "pred_b"), ("fc.weight", "fc.bias"):
        kernel, bias = (np.asarray(tensors.get(name, ()), np.float32) for name in names)
        if (kernel.size, bias.shape) == (400 * 2048, (400,)):
            return {"kernel": kernel.reshape(400, 2048).T, "bias": bias}
    raise InputError(f"{source}: has no layer for Kinetics' 400 classes; leave out `logits`")


def _from_imagenet(tensors: Tensors, source: str) -> tuple[I3DResNet50, Variables]:
    """Inflates a 2-D ResNet-50: each kernel is repeated along time and divided by its length."""
    inflated = dict(tensors)
    for layer, (_, _, taps, _, _) in _layers(non_local=False):
        name = _torch_names(layer)[0]
        if name in tensors and tensors[name].ndim == 4:
            inflated[name] = np.repeat(tensors[name][:, :, None] / taps, taps, axis=2)
    model = I3DResNet50(mean=IMAGENET_MEAN, std=IMAGENET_STD)
    return model, _convert(inflated, _torch_names, False, source)


def _from_saved(
    tensors: Tensors, settings: Mapping[str, Any], source: str
) -> tuple[I3DResNet50, Variables]:
    """Checks and nests the tensors that `save_i3d` wrote."""
    try:
        mean, std = (
            tuple(np.reshape(settings[k], 3).astype(float).tolist()) for k in ("mean", "std")
        )
        model = I3DResNet50(settings["non_local"], mean=mean, std=std)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source}: its settings are damaged; restore it") from error
    tensors = {k: x.transpose(4, 3, 0, 1, 2) if x.ndim == 5 else x for k, x in tensors.items()}
    return model, _convert(tensors, _flax_names, model.non_local, source)


def _layers(non_local: bool) -> Iterator[tuple[Layer, tuple[int, ...]]]:
    """Each convolution that a checkpoint must hold, and its shape there: out, in, t, h, w."""
    yield ("conv1",), (64, 3, 5, 7, 7)
    channels = 64
    for stage, kernels in enumerate(TEMPORAL_KERNELS, start=1):
        width = 32 << stage
        for index, taps in enumerate(kernels):
            block = (f"stage{stage}", f"block{index}")
            yield (*block, "conv1"), (width, channels, taps, 1, 1)
            yield (*block, "conv2"), (width, width, 1, 3, 3)
            yield (*block, "conv3"), (4 * width, width, 1, 1, 1)
            if index == 0:
                yield (*block, "shortcut"), (4 * width, channels, 1, 1, 1)
            channels = 4 * width
            if non_local and stage in (2, 3) and index % 2:
                for part in ("theta", "phi", "g"):
                    yield (*block, "non_local", part), (channels // 2, channels, 1, 1, 1)
                yield (*block, "non_local", "out"), (channels, channels // 2, 1, 1, 1)


def _flax_names(layer: Layer) -> list[str]:
    """The names of a layer's kernel and bias, then of its norm's scale, bias, mean and variance."""
    path = "/".join(layer)
    params = [f"params/{path}/{part}" for part in ("kernel", "bias", "norm/scale", "norm/bias")]
    return [*params, f"batch_stats/{path}/norm/mean", f"batch_stats/{path}/norm/var"]


def _caffe2_names(layer: Layer) -> list[str]:
    if len(layer) == 1:
        conv, norm = "conv1", "res_conv1"
    else:
        place = f"{int(layer[0][-1]) + 1}_{layer[1][-1]}"
        branch = {"conv1": "2a", "conv2": "2b", "conv3": "2c", "shortcut": "1"}.get(layer[2])
        norm = f"res{place}_branch{branch}" if branch else f"nonlocal_conv{place}"
        conv = norm if branch else f"{norm}_{layer[3]}"
    return [f"{conv}_w", f"{conv}_b", *(f"{norm}_bn_{part}" for part in ("s", "b", "rm", "riv"))]


def _torch_names(layer: Layer) -> list[str]:
    block = f"layer{layer[0][-1]}.{layer[1][-1]}." if len(layer) > 1 else ""
    if "non_local" in layer:
        conv, norm = f"nl.{layer[-1]}", "nl.bn"
    elif "shortcut" in layer:
        conv, norm = "downsample.0", "downsample.1"
    else:
        conv, norm = layer[-1], f"bn{layer[-1][-1]}"
    parts = ("weight", "bias", "running_mean", "running_var")
    return [f"{block}{conv}.weight", f"{block}{conv}.bias", *(f"{block}{norm}.{p}" for p in parts)]


def _convert(
    tensors: Tensors, names: Callable[[Layer], list[str]], non_local: bool, source: str
) -> Variables:
    unused = {name: value for name, value in tensors.items() if not IGNORED.fullmatch(name)}

    def refuse(cause: str) -> InputError:
        return InputError(f"{source}: {cause}; expected the weights of I3D-ResNet50 32×2")

    def take(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in unused:
            raise refuse(f"tensor {name} is missing")
        value = np.asarray(unused.pop(name))
        if value.shape != shape:
            raise refuse(f"tensor {name} has shape {value.shape}, not {shape}")
        if value.dtype.kind != "f" or not np.isfinite(value).all():
            raise refuse(f"tensor {name} holds values that are not finite numbers")
        return value.astype(np.float32, copy=False)

    flat = {}
    for layer, shape in _layers(non_local):
        kernel, bias, *norm = zip(_flax_names(layer), names(layer), strict=True)
        flat[kernel[0]] = take(kernel[1], shape).transpose(2, 3, 4, 1, 0)
        vectors = [bias] if "non_local" in layer else []
        vectors += [] if layer[-1] in ("theta", "phi", "g") else norm
        flat |= {ours: take(theirs, shape[:1]) for ours, theirs in vectors}
    if unused:
        raise refuse(f"tensor {min(unused)} is unknown")
    return unflatten_dict(flat, sep="/")
