"""A backbone: a network, its variables, and how clips are cut and prepared for it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vad_jax.backbones.formats import write_safetensors
from vad_jax.errors import InputError
from vad_jax.files import AnyPath
from vad_jax.models.i3d import Variables
from vad_jax.user_code import class_name

if TYPE_CHECKING:
    from jaxtyping import Float, UInt8

    Pixels = UInt8[Array, "clips frames height width 3"]
    CropFeatures = Float[Array, "clips crops channels"]

Crops = Literal["ten", "center", "dense"]

# JAX knows a function by its identity, so equal arguments must give the same one to compile once.
cached_partial = lru_cache(8)(partial)


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network from clips [clips, frames, height, width, 3] to features [clips, channels].

    Attributes:
        module: its fields must be numbers, text or tuples of those, so that a run can store them.
            A `dtype` field is set to the precision of the extraction.
        frames, stride: a clip has `frames` frames, `stride` apart at 30 fps. Clips do not overlap.
        size: the height and width to which frames are resized.
        crop: the side of the squares that are cut from them. By default the whole frame is used,
            and `ten` gives two crops: the frame and its mirror image.
        mean, std: the module gets (RGB - mean) / std, where RGB values run from 0 to 255.
    """

    module: nn.Module
    variables: Variables = field(repr=False)
    _: KW_ONLY
    frames: int
    stride: int = 1
    size: tuple[int, int]
    crop: int | None = None
    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[float, float, float] = (255, 255, 255)

    def __post_init__(self) -> None:
        for name in "size", "mean", "std":  # Lists and arrays cannot be hashed.
            object.__setattr__(self, name, tuple(np.ravel(getattr(self, name)).tolist()))
        if min(self.frames, self.stride, *self.size) < 1 or (self.crop or 0) > min(self.size):
            raise InputError(
                "frames, stride and size must be above 0, and the crop must fit in size"
            )

    @property
    def preprocessing(self) -> str:
        """The geometry in words, as stored beside features."""
        clips = f"{self.frames}-frame clips" + (f" at stride {self.stride}" * (self.stride > 1))
        crops = f"{self.crop}x{self.crop} crops" if self.crop else "whole frames"
        return f"30 fps, {clips}, RGB, {self.size[1]}x{self.size[0]} bilinear, {crops}"

    @cached_property
    def digest(self) -> str:
        """Identifies the settings, the variables and the code, whatever file they came from."""
        checksum = hashlib.sha256((json.dumps(self.settings()) + self.behaviour()).encode())
        for leaf in map(np.asarray, jax.tree.leaves(self.variables)):
            # Checkpoints keep 3-D kernels as out, in, t, h, w, so that order needs no copy.
            stored = leaf.transpose(4, 3, 0, 1, 2) if leaf.ndim == 5 else leaf
            checksum.update(np.ascontiguousarray(stored).view(np.uint8).data)
        return checksum.hexdigest()[:24]

    def behaviour(self) -> str:
        """Tells an edited module from the original: the rough size of its features of noise."""
        function, variables = self.inference("center", "float32")
        noise = np.random.RandomState(0).randint(0, 256, (1, self.frames, *self.size, 3), np.uint8)
        features = np.ravel(jax.jit(function)(variables, noise))
        return " ".join(f"{np.linalg.norm(features[start::3]):.2g}" for start in range(3))

    def settings(self) -> dict[str, Any]:
        """All that is stored beside the variables."""
        stored = {}
        for x in (x for x in fields(self.module) if x.name not in ("parent", "name", "dtype")):
            value = getattr(self.module, x.name)
            if all(isinstance(leaf, int | float | str) for leaf in jax.tree.leaves(value)):
                stored[x.name] = value
            elif value != x.default:
                raise InputError(f"the module's {x.name} cannot be stored; make it the default")
        geometry = {x.name: getattr(self, x.name) for x in fields(self) if x.kw_only}
        return {"module": class_name(type(self.module)), "fields": stored, **geometry}

    def save(self, path: AnyPath) -> None:
        """Writes a .safetensors file that can be given wherever weights are taken."""
        if Path(path).suffix != ".safetensors":
            raise InputError(f"{path}: the name must end in .safetensors")
        write_safetensors(Path(path), self.variables, self.settings())

    def inference(self, crops: Crops, precision: str) -> tuple[Callable[..., Array], Variables]:
        """A pure function of variables and uint8 clips, and the variables to give it."""
        if crops == "dense":
            raise InputError("dense crops depend on I3D's strides; choose ten or center")
        module, dtype = self.module, jnp.dtype(precision)
        module = module.clone(dtype=dtype) if hasattr(module, "dtype") else module
        preparation = self.crop, self.mean, self.std
        return cached_partial(crop_features, module, *preparation, crops), self.variables


def crop_features(
    module: nn.Module,
    crop: int | None,
    mean: tuple[float, ...],
    std: tuple[float, ...],
    crops: Crops,
    variables: Variables,
    clips: Pixels,
) -> CropFeatures:
    """`ten` gives the five crops of the frame, then those of its mirror image."""
    cut = five_crops(clips, crop)[-1:] if crops == "center" else five_crops(mirrored(clips), crop)
    inputs = (lax.collapse(jnp.stack(cut, 1), 0, 2) - jnp.array(mean)) / jnp.array(std)
    inputs = inputs.astype(getattr(module, "dtype", jnp.float32))
    with jax.default_matmul_precision("highest"):  # A GPU would use TF32 for float32.
        features = jnp.asarray(module.apply(variables, inputs), jnp.float32)
    if features.shape[:-1] != (len(inputs),):
        raise InputError(f"the backbone gave {list(features.shape)}, not [clips, channels]")
    return features.reshape(len(clips), -1, features.shape[-1])


def mirrored(clips: Array) -> Array:
    """Each clip, followed by its mirror image."""
    return lax.collapse(jnp.stack([clips, clips[:, :, :, ::-1]], axis=1), 0, 2)


def crop_offsets(size: tuple[int, ...], crop: int) -> list[tuple[int, int]]:
    """The (y, x) of the top-left, top-right, bottom-left, bottom-right and centre crops."""
    y, x = size[0] - crop, size[1] - crop
    return [(0, 0), (0, x), (y, 0), (y, x), (y // 2, x // 2)]


def five_crops(clips: Array, crop: int | None) -> list[Array]:
    if crop is None:
        return [clips]
    return [clips[:, :, y : y + crop, x : x + crop] for y, x in crop_offsets(clips.shape[2:], crop)]
