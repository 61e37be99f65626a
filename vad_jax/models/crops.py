"""Features of the ten crops of a clip: for I3D, without ten times the work."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from vad_jax.models.i3d import I3DResNet50, Variables, pool_stem

Crops = Literal["ten", "center", "dense"]

CLIP_SHAPE = (16, 256, 340, 3)
CROP = 224
# Top-left, top-right, bottom-left, bottom-right and centre, as (y, x).
OFFSETS = ((0, 0), (0, 116), (32, 0), (32, 116), (16, 58))


class Network(Hashable, Protocol):
    """A Linen module with a `dtype`, from clips [n, 16, 224, 224, 3] to features [n, channels]."""

    def normalise(self, pixels: Array) -> Array:
        """RGB values from 0 to 255 to the network's input."""

    def apply(self, variables: Variables, clips: Array, /) -> Any: ...

    def clone(self, **fields: Any) -> Self: ...


def crop_features(model: Network, variables: Variables, clips: Array, crops: Crops) -> Array:
    """uint8 clips [n, 16, 256, 340, 3] to float32 features [n, crops, channels].

    `ten` gives the five crops of the frame and then those of its mirror image, `center` gives
    one crop, and `dense` approximates `ten` from one pass of I3D over each whole frame.
    """
    views = lax.collapse(jnp.stack([clips, clips[:, :, :, ::-1]], axis=1), 0, 2)
    if crops != "center" and isinstance(model, I3DResNet50):
        features = _sharing_work(model, variables, views, crops)
    else:
        cut = _cut(clips)[-1:] if crops == "center" else _cut(views)
        features = model.apply(variables, model.normalise(lax.collapse(jnp.stack(cut, 1), 0, 2)))
    return features.astype(jnp.float32).reshape(len(clips), -1, features.shape[-1])


def _cut(views: Array) -> list[Array]:
    return [views[:, :, y : y + CROP, x : x + CROP] for y, x in OFFSETS]


def _sharing_work(model: I3DResNet50, variables: Variables, views: Array, crops: Crops) -> Array:
    def stem(x: Array) -> Array:
        return jnp.asarray(model.apply(variables, x, method="stem"))

    def stages(x: Array, *numbers: int) -> Array:
        return jnp.asarray(model.apply(variables, x, numbers=numbers, method="stages"))

    def early(views: Array) -> Array:
        views = model.normalise(views)
        stems = pool_stem(stem(views)) if crops == "dense" else _crop_stems(stem, views)
        return _in_cache(lambda x: stages(x, 1, 2), stems)

    # Later stages have more weights than activations, so a view's crops go through together.
    maps = _in_cache(lambda views: stages(early(views), 3, 4), views)
    return _window_means(maps) if crops == "dense" else maps.mean((1, 2, 3), dtype=jnp.float32)


def _in_cache(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function(rows)`. A CPU takes one row at a time, which keeps activations in its cache."""
    if jax.default_backend() != "cpu":
        return function(rows)
    return lax.collapse(lax.map(function, rows[:, None]), 0, 2)


def _crop_stems(stem: Callable[[Array], Array], views: Array) -> Array:
    """The pooled stem of each crop, [views × 5, 4, 55, 55, 64], from one stem of each view.

    Every offset is even, so a crop's stem is a window of the frame's, except where the crop's
    own zero padding reaches. After the pool that is the first row and the first column, which
    come from strips of the crop, eight pixels deep.
    """
    whole, crops = stem(views), _cut(views)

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
