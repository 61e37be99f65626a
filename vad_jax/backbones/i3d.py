"""I3D as a backbone, with the features of ten crops for less than ten times the work."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vad_jax.backbones.backbone import (
    Backbone,
    Crops,
    cached_partial,
    crop_features,
    crop_offsets,
    five_crops,
    mirrored,
)
from vad_jax.models.i3d import I3DResNet50, Variables, fold_batch_norm, pool_stem
from vad_jax.models.kernels.convolution import CPU_METHODS, fastest_method

FRAMES, SIZE, CROP = 16, (256, 340), 224
OFFSETS = crop_offsets(SIZE, CROP)


class I3DBackbone(Backbone):
    module: I3DResNet50

    def __init__(self, module: I3DResNet50, variables: Variables) -> None:
        mean, std = module.mean, module.std
        super().__init__(module, variables, frames=FRAMES, size=SIZE, crop=CROP, mean=mean, std=std)

    def behaviour(self) -> str:
        return ""  # Its code is ours, and tested against a reference.

    def settings(self) -> dict[str, Any]:
        return {
            "non_local": self.module.non_local,
            "mean": self.module.mean,
            "std": self.module.std,
        }

    def inference(self, crops: Crops, precision: str) -> tuple[Callable[..., Array], Variables]:
        method = self.module.method or fastest_method(precision)
        model = self.module.clone(dtype=jnp.dtype(precision), folded=True, method=method)
        folded = jax.tree.map(lambda x: np.asarray(x, precision), fold_batch_norm(self.variables))
        if crops == "center":
            return cached_partial(crop_features, model, CROP, self.mean, self.std, crops), folded
        return cached_partial(_ten_crops, model, crops == "dense"), folded


def _ten_crops(model: I3DResNet50, dense: bool, variables: Variables, clips: Array) -> Array:
    """As `crop_features`. If `dense`, it approximates them from one pass over each whole frame."""

    def stem(x: Array) -> Array:
        return jnp.asarray(model.apply(variables, x, method="stem"))

    def stages(x: Array, *numbers: int) -> Array:
        return jnp.asarray(model.apply(variables, x, numbers=numbers, method="stages"))

    def in_cache(function: Callable[[Array], Array], rows: Array) -> Array:
        """`function(rows)`. A CPU takes one row at a time, which keeps activations in its cache."""
        if model.method not in CPU_METHODS:
            return function(rows)
        return lax.collapse(lax.map(function, rows[:, None]), 0, 2)

    def early(views: Array) -> Array:
        views = model.normalise(views)
        stems = pool_stem(stem(views)) if dense else _crop_stems(stem, views)
        return in_cache(lambda x: stages(x, 1, 2), stems)

    # Later stages have more weights than activations, so a view's crops go through together.
    with jax.default_matmul_precision("highest"):
        maps = in_cache(lambda views: stages(early(views), 3, 4), mirrored(clips))
    features = _window_means(maps) if dense else maps.mean((1, 2, 3), dtype=jnp.float32)
    return features.reshape(len(clips), -1, features.shape[-1])


def _crop_stems(stem: Callable[[Array], Array], views: Array) -> Array:
    """The pooled stem of each crop, [views × 5, 4, 55, 55, 64], from one stem of each view.

    Every offset is even, so a crop's stem is a window of the frame's, except where the crop's
    own zero padding reaches. After the pool that is the first row and the first column, which
    come from strips of the crop, eight pixels deep.
    """
    whole, crops = stem(views), five_crops(views, CROP)

    def edges(axis: int) -> dict[int, Array]:
        inner = [i for i, offset in enumerate(OFFSETS) if offset[axis]]
        strips = jnp.concatenate([lax.slice_in_dim(crops[i], 0, 8, axis=2 + axis) for i in inner])
        return dict(zip(inner, jnp.split(pool_stem(stem(strips)), len(inner)), strict=True))

    rows, columns = edges(0), edges(1)
    corners = pool_stem(whole)
    stems = []
    for i, (y, x) in enumerate(OFFSETS):
        if y % 4 == x % 4 == 0:
            window = corners[:, :, y // 4 : y // 4 + 55, x // 4 : x // 4 + 55]
        else:
            window = pool_stem(whole[:, :, y // 2 : y // 2 + 111, x // 2 : x // 2 + 111])
        if i in rows:
            window = jnp.concatenate([rows[i], window[:, :, 1:]], axis=2)
        if i in columns:
            window = jnp.concatenate([columns[i], window[:, :, :, 1:]], axis=3)
        stems.append(window)
    return lax.collapse(jnp.stack(stems, axis=1), 0, 2)


def _window_means(maps: Array) -> Array:
    """Means of the last map [views, 2, 8, 11, 2048] over the 7×7 window nearest to each crop."""
    cells = [(round(y / 32), round(x / 32)) for y, x in OFFSETS]
    windows = [maps[:, :, y : y + 7, x : x + 7] for y, x in cells]
    return jnp.stack([window.mean((1, 2, 3), dtype=jnp.float32) for window in windows], axis=1)
