"""EADN: the time-distributed CNN of the paper's Table 2, an LSTM and a classifier."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

UNITS = 512


class FrameCNN(nn.Module):
    """Table 2: frames [n, 224, 224, 3] to features [n, 6272]."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        conv = partial(nn.Conv, kernel_size=(3, 3), strides=2, dtype=self.dtype)
        x = nn.relu(conv(64, name="conv1")(x))
        x = nn.relu(conv(64, name="conv2")(x))
        x = nn.max_pool(x, (2, 2), (2, 2))
        x = nn.relu(conv(128, name="conv3")(x))
        x = nn.max_pool(x, (2, 2), (2, 2))
        return lax.collapse(x, 1)


class EADN(nn.Module):
    """Windows [batch, time, 224, 224, 3] of about zero mean to float32 logits [batch, classes]."""

    classes: int = 2
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        dense = partial(nn.Dense, dtype=self.dtype)
        self.cnn = FrameCNN(self.dtype)
        # The LSTM's gates lie side by side as in Keras: input, forget, cell, output.
        self.lstm_input = dense(4 * UNITS, bias_init=_open_forget_gate)
        self.lstm_state = dense(4 * UNITS, use_bias=False, kernel_init=nn.initializers.orthogonal())
        self.hidden = dense(256)
        self.logits = dense(self.classes)

    def __call__(self, windows: Array) -> Array:
        return self.classify(self.embed(windows))

    def embed(self, frames: Array) -> Array:
        """All that depends on one frame alone: [..., 224, 224, 3] to [..., 2048]."""
        features = self.cnn(lax.collapse(frames, 0, frames.ndim - 3))
        return self.lstm_input(features).reshape(*frames.shape[:-3], -1)

    def classify(self, embedded: Array) -> Array:
        """Embedded windows [batch, time, 2048] to logits [batch, classes]."""
        state, cell = None, jnp.zeros(())
        for gates in jnp.unstack(embedded, axis=1):
            if state is not None:
                gates += self.lstm_state(state)
            write, forget, value, read = jnp.split(gates.astype(jnp.float32), 4, axis=-1)
            cell = nn.sigmoid(forget) * cell + nn.sigmoid(write) * jnp.tanh(value)
            state = nn.sigmoid(read) * jnp.tanh(cell)
        return self.logits(nn.relu(self.hidden(state))).astype(jnp.float32)


def _open_forget_gate(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return jnp.zeros(shape, dtype).at[UNITS : 2 * UNITS].set(1)
