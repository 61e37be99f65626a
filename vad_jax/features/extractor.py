"""Clips to features, on every local device."""

from collections.abc import Callable
from functools import lru_cache
from os import PathLike
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vad_jax import parallel
from vad_jax.errors import InputError
from vad_jax.models.convolution import fastest_method
from vad_jax.models.crops import CLIP_SHAPE, Crops, Network, crop_features
from vad_jax.models.i3d import I3DResNet50, Variables, fold_batch_norm
from vad_jax.weights.load import Backbone, load_backbone

Precision = Literal["float32", "bfloat16"]

BATCH = 16  # Clips per accelerator and call.


class FeatureExtractor:
    """uint8 RGB clips [n, 16, 256, 340, 3] to float32 features [n, crops, 2048].

    Args:
        weights: what `load_i3d` takes, or any `Network` with its variables.
        crops: `ten`, `center` (one crop), or `dense` (approximately `ten`, with less work).
        precision: the default is bfloat16 on devices that have it natively, else float32.
        batch_size: clips per device and call. Smaller inputs are padded, so it compiles once.
    """

    def __init__(
        self,
        weights: str | PathLike[str] | Backbone = "kinetics",
        crops: Crops = "ten",
        precision: Precision | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.precision = precision or ("bfloat16" if parallel.has_bfloat16() else "float32")
        for value, choices in (crops, get_args(Crops)), (self.precision, get_args(Precision)):
            if value not in choices:
                raise InputError(f"{value!r} is not one of {', '.join(choices)}")
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        backbone = weights if isinstance(weights, tuple) else load_backbone(weights)
        per_device = batch_size or (1 if parallel.on_cpu() else BATCH)
        self.mapped = parallel.RowMap(*inference_form(backbone, crops, self.precision), per_device)

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        clips = np.asarray(clips)
        if clips.dtype != np.uint8 or clips.shape[1:] != CLIP_SHAPE:
            given = f"{clips.dtype} {list(clips.shape)}"
            raise InputError(f"clips must be uint8 [n, 16, 256, 340, 3], not {given}")
        return self.mapped(clips)


def inference_form(
    backbone: Backbone, crops: Crops, precision: str
) -> tuple[Callable[[Variables, Array], Array], Variables]:
    """A pure function from uint8 clips to features, and the variables that it takes."""
    model, variables = backbone[0].clone(dtype=jnp.dtype(precision)), backbone[1]
    if isinstance(model, I3DResNet50):
        method = model.method or fastest_method(precision)  # So that the cache tells them apart.
        model = model.clone(folded=True, method=method)
        variables = jax.tree.map(lambda x: np.asarray(x, precision), fold_batch_norm(variables))
    elif crops == "dense":
        raise InputError("dense crops depend on I3D's strides; choose ten or center")
    return _function(model, crops), variables


@lru_cache(8)  # JAX knows a function by its identity, so extractors of one kind compile once.
def _function(model: Network, crops: Crops) -> Callable[[Variables, Array], Array]:
    def features(variables: Variables, clips: Array) -> Array:
        with jax.default_matmul_precision("highest"):  # A GPU would use TF32 for float32.
            return crop_features(model, variables, clips, crops)

    return features
