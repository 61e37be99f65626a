"""Convolutions and pools, and the ways of computing them. Every way gives the same values."""

import math
from functools import reduce
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vad_jax.models.kernels import winograd

Method = Literal["conv3d", "conv2d", "cudnn", "matmul", "patches"]
Triple = tuple[int, int, int]

CPU_METHODS = ("matmul", "patches")


def fastest_method(dtype: DTypeLike, training: bool = False) -> Method:
    """The default of a network's `method`. Nothing else in `models` looks at the backend."""
    if jax.default_backend() != "cpu":
        return "cudnn"
    # A CPU's fastest stem is a loop, in which a convolution's gradient is ten times slower.
    # `patches` trains I3D about 1.6 times faster than `conv2d`, but compiles twice as long.
    if training:
        return "conv2d"
    return "matmul" if jnp.dtype(dtype) == jnp.float32 else "patches"


def convolve(x: Array, kernel: Array, strides: Triple, method: Method) -> Array:
    """Convolves `x` [batch, time, height, width, in] with `kernel` [time, height, width, in, out].

    Each axis is padded with `size // 2` zeros on both sides, as in PyTorch and Caffe2; XLA's
    `SAME` is lopsided at stride 2. The result may be float32 where the inputs are narrower, and
    its leading axes may be merged: a reshape before the bias and the ReLU would stop XLA from
    fusing them with the convolution.

    Methods:
        conv3d: XLA's 3-D convolution: the plain one, and 3.4 times slower on an H100.
        conv2d: 2-D convolutions throughout.
        cudnn: the same, in the shapes that suit cuDNN. It runs kernels of one pixel as matrix
            products by itself.
        matmul: matrix products for kernels of one pixel, 2-D convolutions for the rest.
        patches: matrix products throughout.

    The last two are for CPUs, and save products by Winograd's method where that pays.
    """
    if method == "conv3d":
        return _conv(x, kernel, strides)
    taps, height, width = kernel.shape[:3]
    if height == width == 1 and strides[0] == 1 and (taps > 1 or method in CPU_METHODS):
        x = x[:, :, :: strides[1], :: strides[2]]
        if method not in CPU_METHODS:
            return _conv(lax.collapse(x, 2, 4), kernel[:, 0], (1, 1))
        return _temporal_product(x, kernel[:, 0, 0])
    is_stem = (height, width, *strides[1:]) == (7, 7, 2, 2)
    if is_stem and method == "matmul":
        return _stem_by_row_pairs(x, kernel, strides)
    # Tensor cores read channels in groups of eight.
    x, kernel = _taps_as_channels(x, kernel, strides[0], multiple=8 if method == "cudnn" else 1)
    x = lax.collapse(x, 0, 2)
    if is_stem and method == "cudnn" and x.shape[1] % 2 == x.shape[2] % 2 == 0:
        return _stem_in_blocks(x, kernel)
    if method not in CPU_METHODS:
        return _conv(x, kernel, strides[1:])
    plain = _patch_product if method == "patches" else _conv
    # With few pixels, transforming the kernel costs more than it saves.
    if (height, *strides[1:]) == (3, 1, 1) and math.prod(x.shape[:-1]) > 2 * kernel.shape[-1]:
        return winograd.convolve(x, kernel, lambda rows, tap: plain(rows, tap[None], (1, 1)))
    return plain(x, kernel, strides[1:])


def max_pool(x: Array, window: Triple, strides: Triple) -> Array:
    """An unpadded max-pool as maxima of slices: XLA's own is ten times slower on a CPU."""
    for axis, (size, stride) in enumerate(zip(window, strides, strict=True), start=1):
        span = x.shape[axis] - size + 1
        taps = (lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(size))
        x = reduce(jnp.maximum, taps)
    return x


def convolve_by_two(x: Array, kernel: Array, method: Method) -> Array:
    """A 3×3 convolution of stride 2 over [n, height, width, in], padded as Keras's `same`.

    The CPU's methods multiply patches by a matrix, whose gradient is ten times faster there.
    """
    n, height, width, channels = x.shape
    if method not in CPU_METHODS or height % 2 or width % 2:
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=layout)
    # In blocks of 2×2, no slice has a stride.
    x = jnp.pad(x, [(0, 0), (0, 2), (0, 2), (0, 0)])
    x = x.reshape(n, height // 2 + 1, 2, width // 2 + 1, 2 * channels)
    rows = [x[:, :-1, 0], x[:, :-1, 1], x[:, 1:, 0]]
    taps = [part for row in rows for part in (row[:, :, :-1], row[:, :, 1:, :channels])]
    return _product(jnp.concatenate(taps, axis=-1), lax.collapse(kernel, 0, 3))


def pool_by_two(x: Array) -> Array:
    """A 2×2 max-pool of stride 2 over [n, height, width, channels], with a cheap gradient."""
    n, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2].reshape(n, height // 2, 2, -1, 2, channels)
    x = jnp.maximum(x[:, :, 0], x[:, :, 1])
    return jnp.maximum(x[:, :, :, 0], x[:, :, :, 1])


def _conv(x: Array, kernel: Array, strides: tuple[int, ...]) -> Array:
    axes = "THW"[-len(strides) :]
    padding = [(size // 2, size // 2) for size in kernel.shape[:-2]]
    layout = (f"N{axes}C", f"{axes}IO", f"N{axes}C")
    return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)


def _product(x: Array, matrix: Array) -> Array:
    # Without a float32 result, a bfloat16 product on a CPU is slower than a float32 one.
    y = jnp.dot(lax.collapse(x, 0, x.ndim - 1), matrix, preferred_element_type=jnp.float32)
    return y.reshape(*x.shape[:-1], -1)


def _shifts(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """What each of a kernel's `size` taps along `axis` sees."""
    length = x.shape[axis]
    x = jnp.pad(x, [(size // 2,) * 2 if a == axis else (0, 0) for a in range(x.ndim)])
    return [lax.slice_in_dim(x, tap, tap + length, stride, axis) for tap in range(size)]


def _taps_as_channels(x: Array, kernel: Array, stride: int, multiple: int) -> tuple[Array, Array]:
    """Stacks the time taps along the channels, which leaves a 2-D convolution."""
    taps, time, channels = len(kernel), x.shape[1], x.shape[-1]
    if (taps, stride) == (1, 1):
        return x, kernel[0]
    width = taps * channels
    spare = -width % multiple
    # With time beside the channels, the taps of each output are one contiguous slice.
    x = lax.collapse(jnp.moveaxis(x, 1, 3), 3)
    edge = taps // 2 * channels
    x = jnp.pad(x, [(0, 0)] * 3 + [(edge, edge + spare)])
    starts = range(0, time * channels, stride * channels)
    x = jnp.stack([x[..., start : start + width + spare] for start in starts], axis=1)
    kernel = lax.collapse(jnp.moveaxis(kernel, 0, 2), 2, 4)
    return x, jnp.pad(kernel, [(0, 0), (0, 0), (0, spare), (0, 0)])


def _stem_in_blocks(x: Array, kernel: Array) -> Array:
    """7×7 at stride 2 as 4×4 over blocks of 2×2, whose 64 channels cuDNN runs twice as fast."""

    def blocks(x: Array) -> Array:
        n, height, width, _ = x.shape
        x = x.reshape(n, height // 2, 2, width // 2, -1)
        return x.swapaxes(2, 3).reshape(n, height // 2, width // 2, -1)

    kernel = blocks(jnp.pad(jnp.moveaxis(kernel, 3, 0), [(0, 0), (1, 0), (1, 0), (0, 0)]))
    x = jnp.pad(blocks(x), [(0, 0), (2, 1), (2, 1), (0, 0)])
    layout = ("NHWC", "OHWI", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=layout)


def _stem_by_row_pairs(x: Array, kernel: Array, strides: Triple) -> Array:
    """Seven rows at stride 2 are four pairs of rows at stride 1, which Winograd's method takes."""

    def pairs(x: Array) -> Array:
        """[n, time, height, width, channels] to [n, height / 2, width, time × 2 × channels]."""
        x = x.astype(jnp.float32).reshape(*x.shape[:2], -1, 2, *x.shape[3:])
        return lax.collapse(x.transpose(0, 2, 4, 1, 3, 5), 3)

    (time, height), edge, frame = x.shape[1:3], len(kernel) // 2, 2 * x.shape[-1]
    x = pairs(jnp.pad(x, [(0, 0), (edge, edge), (0, height % 2), (0, 0), (0, 0)]))
    kernel = pairs(jnp.pad(jnp.moveaxis(kernel, 4, 0), [(0, 0), (0, 0), (1, 0), (0, 0), (0, 0)]))
    rows, taps = winograd.factors(x, jnp.moveaxis(kernel, 0, 3), tile=4)

    def one_time(start: Array) -> Array:
        seen = (lax.dynamic_slice_in_dim(x, start, kernel.shape[-1], axis=3) for x in rows)
        products = [_conv(x, k[None], (1, strides[2])) for x, k in zip(seen, taps, strict=True)]
        return winograd.combine(products, 4)

    y = lax.map(one_time, frame * jnp.arange(0, time, strides[0]))
    return y.swapaxes(0, 1)[:, :, : x.shape[1]]


def _patch_product(x: Array, kernel: Array, strides: tuple[int, ...]) -> Array:
    rows = _shifts(x, 1, kernel.shape[0], strides[0])
    taps = [tap for row in rows for tap in _shifts(row, 2, kernel.shape[1], strides[1])]
    return _product(jnp.concatenate(taps, axis=-1), lax.collapse(kernel, 0, 3))


def _temporal_product(x: Array, kernel: Array) -> Array:
    """A k×1×1 convolution; `kernel` is [k, in, out]."""
    if len(kernel) == 1:
        return _product(x, kernel[0])
    if (len(kernel), x.shape[1]) == (3, 2):  # Karatsuba: three products, where the taps make six.
        both = _product(x[:, 0] + x[:, 1], kernel[1])[:, None]
        first = _product(x[:, 1], kernel[2] - kernel[1])[:, None]
        second = _product(x[:, 0], kernel[0] - kernel[1])[:, None]
        return both + jnp.where(jnp.arange(2)[:, None, None, None] == 0, first, second)
    return winograd.convolve(x, kernel, _product)
