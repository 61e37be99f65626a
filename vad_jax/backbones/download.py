"""Fetching published weights into the cache."""

from pathlib import Path

from vad_jax.backbones.formats import read_caffe2
from vad_jax.errors import InputError
from vad_jax.files import atomic, cache_folder, download

_NON_LOCAL_RELEASE = "https://dl.fbaipublicfiles.com/video-nonlocal"
KINETICS = {
    "kinetics": f"{_NON_LOCAL_RELEASE}/i3d_baseline_32x2_IN_pretrain_400k.pkl",
    "kinetics-nonlocal": f"{_NON_LOCAL_RELEASE}/i3d_nonlocal_32x2_IN_pretrain_400k.pkl",
}
IMAGENET = "timm/resnet50.tv_in1k"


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
                read_caffe2(partial)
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
