"""EADN: the time-distributed CNN of the paper's Table 2, an LSTM and a classifier."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vad_jax.models.kernels.convolution import Method, convolve_by_two, fastest_method, pool_by_two

if TYPE_CHECKING:
    from jaxtyping import Float, Num

UNITS = 512


def normalise(pixels: Array) -> Array:
    """RGB values from 0 to 255 to about zero mean and unit variance."""
    return (pixels - 114.75) / 57.375


class FrameCNN(nn.Module):
    """Table 2."""

    dtype: DTypeLike = jnp.float32
    method: Method = "conv2d"

    @nn.compact
    def __call__(self, frames: Num[Array, "n 224 224 3"]) -> Float[Array, "n 6272"]:
        conv1, conv2, conv3 = (
            self._layer(f"conv{n}", *channels)
            for n, channels in enumerate([(3, 64), (64, 64), (64, 128)], start=1)
        )

        def features(x: Array) -> Array:
            x = (normalise(x) if x.dtype == jnp.uint8 else x).astype(self.dtype)
            x = nn.relu(conv1(x))  # 112 × 112 × 64
            x = nn.relu(pool_by_two(conv2(x)))  # 56 × 56 × 64, pooled to 28 × 28
            x = nn.relu(pool_by_two(conv3(x)))  # 14 × 14 × 128, pooled to 7 × 7
            return lax.collapse(x, 1)

        if self.method != "matmul":
            return features(frames)
        # One frame fits in a CPU's cache, and computing it again is faster than storing it.
        return lax.map(jax.checkpoint(lambda frame: features(frame[None])[0]), frames)

    def _layer(self, name: str, inputs: int, outputs: int) -> Callable[[Array], Array]:
        kernel = self.param(f"{name}_kernel", nn.initializers.he_normal(), (3, 3, inputs, outputs))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (outputs,))
        return lambda x: (convolve_by_two(x, kernel.astype(x.dtype), self.method) + bias).astype(
            x.dtype
        )


class EADN(nn.Module):
    """Windows of frames to float32 logits.

    Windows are uint8 RGB, or floats of about zero mean, as `normalise` gives.
    """

    classes: int = 2
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        dense = partial(nn.Dense, dtype=self.dtype)
        self.cnn = FrameCNN(self.dtype, fastest_method(jnp.float32))
        # The LSTM's gates lie side by side as in Keras: input, forget, cell, output.
        self.lstm_input = dense(4 * UNITS, bias_init=_open_forget_gate)
        self.lstm_state = dense(4 * UNITS, use_bias=False, kernel_init=nn.initializers.orthogonal())
        self.hidden = dense(256)
        self.logits = dense(self.classes)

    def __call__(
        self, windows: Num[Array, "batch time 224 224 3"]
    ) -> Float[Array, "batch classes"]:
        return self.classify(self.embed(windows))

    def embed(self, frames: Num[Array, "*n 224 224 3"]) -> Float[Array, "*n 2048"]:
        """All that depends on one frame alone."""
        features = self.cnn(lax.collapse(frames, 0, frames.ndim - 3))
        return self.lstm_input(features).reshape(*frames.shape[:-3], -1)

    def classify(self, embedded: Float[Array, "batch time 2048"]) -> Float[Array, "batch classes"]:
        """The LSTM and the classifier."""
        state = cell = jnp.zeros((len(embedded), UNITS))
        for gates in jnp.unstack(embedded, axis=1):
            gates += self.lstm_state(state)
            write, forget, value, read = jnp.split(gates.astype(jnp.float32), 4, axis=-1)
            cell = nn.sigmoid(forget) * cell + nn.sigmoid(write) * jnp.tanh(value)
            state = nn.sigmoid(read) * jnp.tanh(cell)
        return self.logits(nn.relu(self.hidden(state))).astype(jnp.float32)


def _open_forget_gate(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return jnp.zeros(shape, dtype).at[UNITS : 2 * UNITS].set(1)
