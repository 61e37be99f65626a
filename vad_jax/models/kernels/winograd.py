"""Convolution with fewer products (Winograd's minimal filtering), along one axis.

Along one axis the transforms are sums of whole rows, which cost next to nothing. Along two, they
cost XLA more than the products that they save.
"""

from collections.abc import Callable, Sequence
from functools import cache

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 0.25)  # More would cost float32 a digit.


def convolve(x: Array, kernel: Array, one_tap: Callable[[Array, Array], Array]) -> Array:
    """Convolves along axis 1 of `x`, leaving the rest to `one_tap(rows, kernel[i])`."""
    # Only with 0, 1 and -1 are the transforms mild enough for a narrower type.
    tile = max(1, (len(POINTS) if x.dtype == jnp.float32 else 3) + 2 - len(kernel))
    return combine(list(map(one_tap, *factors(x, kernel, tile))), len(kernel))[:, : x.shape[1]]


def factors(x: Array, kernel: Array, tile: int) -> tuple[list[Array], list[Array]]:
    """Pairs of rows and one-tap kernels that stand for a convolution along axis 1 of `x`.

    `kernel` is [taps, ...], and `x` counts as padded by `taps // 2` in front. With three taps,
    a tile of 7 rows takes 9 products instead of 21.
    """
    length, taps = x.shape[1], len(kernel)
    tile = min(length, tile)
    span = (length - 1) // tile * tile + 1
    to_rows, to_kernels, _ = _transforms(tile, taps)
    padding = (taps // 2, span + len(to_rows) - 1 - length - taps // 2)
    x = jnp.pad(x, [(0, 0), padding] + [(0, 0)] * (x.ndim - 2))
    rows = [lax.slice_in_dim(x, i, i + span, tile, axis=1) for i in range(len(to_rows))]
    return [_mix(w, rows) for w in to_rows], [_mix(w, list(kernel)) for w in to_kernels]


def combine(products: Sequence[Array], taps: int) -> Array:
    """The convolution, in whole tiles along axis 1, from the product of each pair of `factors`."""
    *_, to_outputs = _transforms(len(products) + 1 - taps, taps)
    shares = to_outputs.reshape(*to_outputs.shape, *[1] * (products[0].ndim - 2))
    first, *rest = (y[:, :, None] * share for y, share in zip(products, shares, strict=True))
    return lax.collapse(sum(rest, first), 1, 3)


@cache
def _transforms(tile: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook: polynomials are evaluated at the points and at infinity, a row for each."""
    count = tile + taps - 1

    def values(terms: int) -> np.ndarray:
        finite = np.vander(POINTS[: count - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    return np.linalg.inv(values(count)).T, values(taps), values(tile).astype(np.float32)


def _mix(weights: np.ndarray, parts: Sequence[Array]) -> Array:
    terms = zip(weights.astype(np.float32), parts, strict=True)
    first, *rest = (weight * x for weight, x in terms if abs(weight) > 1e-9)
    return sum(rest, first).astype(parts[0].dtype)
