"""I3D-ResNet50: the 32×2 network of "Non-local Neural Networks" (Wang et al., 2018)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vad_jax.models.kernels.convolution import Method, Triple, convolve, fastest_method, max_pool

if TYPE_CHECKING:
    from jaxtyping import Float

Variables = Mapping[str, Any]

EPSILON = 1e-5
# The length in time of each bottleneck's first kernel, by stage.
TEMPORAL_KERNELS = ((3, 3, 3), (3, 1, 3, 1), (3, 1, 3, 1, 3, 1), (1, 3, 1))


class Conv(nn.Module):
    """A convolution, its batch norm (a bias, if `folded`), any residual, and a ReLU."""

    features: int
    size: Triple = (1, 1, 1)
    strides: Triple = (1, 1, 1)
    bias: bool = False
    norm: bool = True
    relu: bool = True
    folded: bool = False
    dtype: DTypeLike = jnp.float32
    method: Method = "conv3d"
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Array, train: bool = False, residual: Array | None = None) -> Array:
        shape = (*self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        y = convolve(x.astype(self.dtype), kernel.astype(self.dtype), self.strides, self.method)
        if self.bias or self.folded:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        if self.norm and not self.folded:
            norm = partial(nn.BatchNorm, momentum=0.9, epsilon=EPSILON, axis_name=self.axis_name)
            y = norm(not train, name="norm")(y)
        if residual is not None:
            y += residual.reshape(y.shape)
        sizes = [
            -(-size // stride) for size, stride in zip(x.shape[1:4], self.strides, strict=True)
        ]
        y = nn.relu(y) if self.relu else y
        return y.astype(self.dtype).reshape(len(x), *sizes, self.features)


class NonLocal(nn.Module):
    """Attention from every position of a clip to every other."""

    conv: partial[Conv]

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        width = x.shape[-1] // 2
        embed = partial(self.conv, width, bias=True, norm=False, relu=False)
        pooled = max_pool(x, (1, 2, 2), (1, 2, 2))
        theta = lax.collapse(embed(name="theta")(x), 1, 4)
        phi = lax.collapse(embed(name="phi")(pooled), 1, 4)
        g = lax.collapse(embed(name="g")(pooled), 1, 4)
        logits = jnp.matmul(theta, phi.mT, preferred_element_type=jnp.float32) * width**-0.5
        y = jnp.matmul(nn.softmax(logits).astype(g.dtype), g, preferred_element_type=jnp.float32)
        y = y.reshape(*x.shape[:-1], width)
        return self.conv(2 * width, bias=True, relu=False, name="out")(y, train, residual=x)


class Bottleneck(nn.Module):
    conv: partial[Conv]
    width: int
    taps: int
    stride: int
    non_local: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        strides = (1, self.stride, self.stride)
        y = self.conv(self.width, (self.taps, 1, 1), name="conv1")(x, train)
        y = self.conv(self.width, (1, 3, 3), strides, name="conv2")(y, train)
        if x.shape[-1] != 4 * self.width:
            x = self.conv(4 * self.width, strides=strides, relu=False, name="shortcut")(x, train)
        x = self.conv(4 * self.width, name="conv3")(y, train, residual=x)
        return NonLocal(self.conv, name="non_local")(x, train) if self.non_local else x


class Stage(nn.Module):
    conv: partial[Conv]
    number: int
    non_local: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for block, taps in enumerate(TEMPORAL_KERNELS[self.number - 1]):
            x = Bottleneck(
                self.conv,
                width=32 << self.number,
                taps=taps,
                stride=2 if self.number > 1 and block == 0 else 1,
                non_local=self.non_local and self.number in (2, 3) and block % 2 == 1,
                name=f"block{block}",
            )(x, train)
        return x


class I3DResNet50(nn.Module):
    """Normalised clips to float32 features of 2,048 channels.

    Attributes:
        non_local: add the five non-local blocks.
        folded: the inference form, whose variables come from `fold_batch_norm`.
        dtype: the type of the arithmetic; parameters keep their own.
        method: how convolutions are computed. The default is the fastest for the backend.
        axis_name: in training, share batch statistics over this axis of `pmap` or `shard_map`.
        classes: give the logits [batch, classes] of a last layer in place of the features.
        mean, std: the weights' normalisation of RGB values from 0 to 255, for `normalise`.
    """

    non_local: bool = False
    folded: bool = False
    dtype: DTypeLike = jnp.float32
    method: Method | None = None
    mean: tuple[float, float, float] = (114.75, 114.75, 114.75)
    std: tuple[float, float, float] = (57.375, 57.375, 57.375)
    axis_name: str | None = None
    classes: int | None = None

    def setup(self) -> None:
        method = self.method or fastest_method(self.dtype, training=not self.folded)
        conv = partial(
            Conv, folded=self.folded, dtype=self.dtype, method=method, axis_name=self.axis_name
        )
        # The stem has too few channels to gain from patches, or from a narrow type on a CPU.
        stem = partial(conv, method="matmul", dtype=jnp.float32) if method == "patches" else conv
        self.conv1 = stem(64, (5, 7, 7), (2, 2, 2))
        self.stage1 = Stage(conv, 1, self.non_local)
        self.stage2 = Stage(conv, 2, self.non_local)
        self.stage3 = Stage(conv, 3, self.non_local)
        self.stage4 = Stage(conv, 4, self.non_local)
        self.head = nn.Dense(self.classes, dtype=self.dtype) if self.classes else None

    def __call__(
        self, clips: Float[Array, "batch time height width 3"], train: bool = False
    ) -> Float[Array, "batch channels"]:
        x = self.stages(pool_stem(self.stem(clips, train)), train)
        features = x.mean((1, 2, 3), dtype=jnp.float32)
        return self.head(features).astype(jnp.float32) if self.head else features

    def maps(self, clips: Array, train: bool = False) -> list[Array]:
        """Each stage's output: 2×55×55×256, 2×28×28×512, 2×14×14×1024 and 2×7×7×2048."""
        maps = [pool_stem(self.stem(clips, train))]
        for number in 1, 2, 3, 4:
            maps.append(self.stages(maps[-1], train, [number]))
        return maps[1:]

    def stem(self, clips: Array, train: bool = False) -> Array:
        """16×224×224×3 to 8×112×112×64."""
        return self.conv1(clips, train)

    def stages(self, x: Array, train: bool = False, numbers: Sequence[int] = (1, 2, 3, 4)) -> Array:
        """4×55×55×64 to 2×7×7×2048, or through some of the stages alone."""
        for number in numbers:
            x = getattr(self, f"stage{number}")(x, train)
            if number == 1:
                x = max_pool(x, (2, 1, 1), (2, 1, 1))
        return x

    @nn.nowrap
    def normalise(self, pixels: Array) -> Array:
        """RGB values from 0 to 255 to the network's input."""
        return ((pixels - jnp.array(self.mean)) / jnp.array(self.std)).astype(self.dtype)


def pool_stem(x: Array) -> Array:
    """The unpadded max-pool after the stem: 8×112×112 to 4×55×55."""
    return max_pool(x, (2, 3, 3), (2, 2, 2))


def fold_batch_norm(variables: Variables) -> Variables:
    """The variables of `I3DResNet50(folded=True)`, from those of the training form."""

    def fold(params: Variables, stats: Variables) -> Variables:
        if "norm" not in params:
            return {k: fold(v, stats[k]) if k in stats else v for k, v in params.items()}
        scale = params["norm"]["scale"] / (stats["norm"]["var"] + EPSILON) ** 0.5
        bias = (params.get("bias", 0) - stats["norm"]["mean"]) * scale + params["norm"]["bias"]
        return {"kernel": params["kernel"] * scale, "bias": bias}

    return {"params": fold(variables["params"], variables["batch_stats"])}
