"""Clips to features, on every local device."""

from typing import Literal, get_args

import numpy as np

from vad_jax.backbones.backbone import Backbone, Crops
from vad_jax.backbones.load import load_backbone
from vad_jax.errors import InputError
from vad_jax.files import AnyPath
from vad_jax.parallel import devices

# On an H100, float16 is no faster than bfloat16, and it has less range.
Precision = Literal["float32", "bfloat16"]

BATCH = 16  # The most clips per accelerator and call.
BYTES_PER_CLIP = 1 << 30  # Ten crops of I3D take over half of this.


class FeatureExtractor:
    """uint8 RGB clips [n, frames, height, width, 3] to float32 features [n, crops, channels].

    For I3D, that is [n, 16, 256, 340, 3] to [n, crops, 2048].

    Args:
        weights: what `load_i3d` takes, or a `Backbone`.
        crops: `ten`, `center` (one crop), or `dense` (approximately `ten`, with less work).
        precision: the default is bfloat16 on devices that have it natively, else float32.
        batch_size: clips per device and call. The default depends on the device's memory.
    """

    def __init__(
        self,
        weights: AnyPath | Backbone = "kinetics",
        crops: Crops = "ten",
        precision: Precision | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.precision = precision or ("bfloat16" if devices.has_bfloat16() else "float32")
        for value, choices in (crops, get_args(Crops)), (self.precision, get_args(Precision)):
            if value not in choices:
                raise InputError(f"{value!r} is not one of {', '.join(choices)}")
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        backbone = weights if isinstance(weights, Backbone) else load_backbone(weights)
        self.size, self.frames, self.stride = backbone.size, backbone.frames, backbone.stride
        if not hasattr(backbone.module, "dtype"):
            self.precision = "float32"
        fitting = (devices.device_memory() or 0) // BYTES_PER_CLIP
        per_device = batch_size or min(max(fitting, 1), BATCH)
        self.mapped = devices.RowMap(*backbone.inference(crops, self.precision), per_device)

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        clips, shape = np.asarray(clips), (self.frames, *self.size, 3)
        if clips.dtype != np.uint8 or clips.shape[1:] != shape:
            wanted, given = ", ".join(map(str, shape)), f"{clips.dtype} {list(clips.shape)}"
            raise InputError(f"clips must be uint8 [n, {wanted}], not {given}")
        return self.mapped(clips)
