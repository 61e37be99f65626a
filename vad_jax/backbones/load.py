"""A network and its weights, by name or by file."""

from pathlib import Path
from typing import Any

import flax.linen as nn

from vad_jax.backbones import convert, formats
from vad_jax.backbones.backbone import Backbone
from vad_jax.backbones.i3d import I3DBackbone
from vad_jax.errors import InputError
from vad_jax.files import AnyPath, atomic, cache_folder, download
from vad_jax.models.i3d import I3DResNet50, Variables
from vad_jax.user_code import import_object, imported_class, is_reference

_NON_LOCAL_RELEASE = "https://dl.fbaipublicfiles.com/video-nonlocal"
KINETICS = {
    "kinetics": f"{_NON_LOCAL_RELEASE}/i3d_baseline_32x2_IN_pretrain_400k.pkl",
    "kinetics-nonlocal": f"{_NON_LOCAL_RELEASE}/i3d_nonlocal_32x2_IN_pretrain_400k.pkl",
}
IMAGENET = "timm/resnet50.tv_in1k"
NAMES = (*KINETICS, "imagenet")


def load_backbone(weights: AnyPath) -> Backbone:
    """What `load_i3d` takes, or a file that `Backbone.save` wrote. It imports no code."""
    tensors, settings = formats.read_weights(path := _locate(str(weights)))
    if "module" not in settings:
        return I3DBackbone(*convert.i3d(tensors, settings, str(path)))
    if not (kind := imported_class(nn.Module, name := settings.pop("module"))):
        raise InputError(f"{path}: needs the class {name}; import it, or name it as the backbone")
    try:
        module = kind(**_with_tuples(settings.pop("fields")))
        return Backbone(module, formats.unflatten(tensors), **_with_tuples(settings))
    except (KeyError, TypeError) as error:
        raise InputError(f"{path}: its settings do not fit {name} ({error})") from error


def load_i3d(weights: AnyPath = "kinetics", logits: bool = False) -> tuple[I3DResNet50, Variables]:
    """The network in its training form, and its variables.

    Args:
        weights: `kinetics`, `kinetics-nonlocal`, `imagenet`, or a file: a Caffe2 .pkl,
            pytorch-resnet3d's .pth or .safetensors, `imagenet`'s, or one that `save_i3d` wrote.
        logits: keep the checkpoint's last layer, so that it gives logits [batch, classes].

    The network expects `model.normalise(pixels)`, since normalisation belongs to the weights.
    """
    tensors, settings = formats.read_weights(path := _locate(str(weights)))
    model, variables = convert.i3d(tensors, settings, str(path))
    if not logits:
        return model, variables
    params = {**variables["params"], "head": convert.head(tensors, str(path))}
    return model.clone(classes=len(params["head"]["bias"])), {**variables, "params": params}


def save_i3d(path: AnyPath, model: I3DResNet50, variables: Variables) -> None:
    """Writes tuned weights, in the training form, as a .safetensors file that `load_i3d` opens."""
    backbone = I3DBackbone(model, variables)
    convert.i3d(formats.flatten(variables), backbone.settings(), "the variables")  # A check.
    backbone.save(path)


def weights_name(weights: AnyPath | Backbone) -> str:
    """Text for `load_backbone`, from a user's argument. FILE.py:NAME is imported.

    A `Backbone` is saved in the cache, so that runs and sidecars can name it like any other.
    """
    if is_reference(weights) and not isinstance(weights := import_object(str(weights)), Backbone):
        raise InputError(f"the weights must be a vad_jax.Backbone, not {weights!r}")
    if not isinstance(weights, Backbone):
        return str(weights)
    weights.save(path := cache_folder("weights") / f"{weights.digest}.safetensors")
    if load_backbone(path).digest != weights.digest:
        raise InputError(f"two classes are called {weights.settings()['module']}; rename one")
    return str(path)


def full_name(weights: str) -> str:
    """A name that means the same from any working directory."""
    return weights if weights in NAMES else str(Path(weights).expanduser().absolute())


def _with_tuples(value: Any) -> Any:
    """JSON gives lists where tuples were saved."""
    if isinstance(value, dict):
        return {name: _with_tuples(x) for name, x in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _locate(weights: str) -> Path:
    if weights in KINETICS:
        return fetch_kinetics(weights)
    if weights == "imagenet":
        return fetch_imagenet()
    if not (path := Path(weights).expanduser()).is_file():
        raise InputError(f"{weights}: no such weights; give a file or one of {', '.join(NAMES)}")
    return path


def fetch_kinetics(name: str) -> Path:
    """Downloads a checkpoint, unless it is cached. Only a file that reads whole is kept."""
    url, path = KINETICS[name], cache_folder("weights") / f"{name}.pkl"
    way_out = (
        "fetch it another way and give the file as the weights, or choose the weights imagenet, "
        "which see appearance and little motion"
    )
    if not path.exists():
        with atomic(path) as partial:
            download(url, partial, way_out)
            try:
                formats.read_caffe2(partial)
            except InputError as error:  # Such as the page that a proxy sends instead.
                raise InputError(f"{url} did not send a checkpoint; {way_out}") from error
    return path


def fetch_imagenet() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file, cache = "model.safetensors", cache_folder("weights")
    cached = try_to_load_from_cache(IMAGENET, file, cache)
    try:
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(IMAGENET, file, cache_dir=cache)
        )
    except Exception as error:  # The hub's errors have no common base.
        raise InputError(
            f"could not download https://huggingface.co/{IMAGENET}/resolve/main/{file} "
            f"({type(error).__name__}); fetch it another way and give the file as the weights"
        ) from error
