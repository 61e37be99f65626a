"""EADN in PyTorch and in Keras, with our weights: baselines, and independent checks of ours."""

from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor, nn

from vad_jax.recipes.recipe import Variables


def _weights(variables: Variables) -> list[np.ndarray]:
    """In the order and layout of Keras."""
    p = jax.device_get(variables["params"])
    return [
        *(p["cnn"][f"conv{n}_{part}"] for n in (1, 2, 3) for part in ("kernel", "bias")),
        *(p["lstm_input"]["kernel"], p["lstm_state"]["kernel"], p["lstm_input"]["bias"]),
        *(p[layer][part] for layer in ("hidden", "logits") for part in ("kernel", "bias")),
    ]


def keras_eadn(variables: Variables) -> Any:
    """Table 2, layer by layer. It gives logits."""
    from keras import Input, Sequential, layers

    def conv(filters: int) -> Any:
        return layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu")

    weights = _weights(variables)
    cnn = [conv(64), conv(64), layers.MaxPool2D(), conv(128), layers.MaxPool2D(), layers.Flatten()]
    head = [layers.LSTM(512), layers.Dense(256, "relu"), layers.Dense(len(weights[-1]))]
    model = Sequential([Input((None, 224, 224, 3)), *map(layers.TimeDistributed, cnn), *head])
    model.set_weights(weights)
    return model


class TorchEADN(nn.Module):
    def __init__(self, variables: Variables) -> None:
        super().__init__()
        weights = [torch.tensor(w) for w in _weights(variables)]
        self.convs = nn.ModuleList(nn.Conv2d(*w.shape[2:], 3, 2) for w in weights[:6:2])
        self.lstm = nn.LSTM(6272, 512, batch_first=True)
        self.head = nn.Sequential(nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, len(weights[-1])))
        weights.insert(9, torch.zeros(2048))  # PyTorch's LSTM has a second bias.
        for parameter, w in zip(self.parameters(), weights, strict=True):
            parameter.data = (w.permute(3, 2, 0, 1) if w.ndim == 4 else w.t()).contiguous()
        self.convs.to(memory_format=torch.channels_last)

    def forward(self, windows: Tensor) -> Tensor:
        x = windows.flatten(0, 1).permute(0, 3, 1, 2)
        for layer, conv in enumerate(self.convs):
            x = conv(nn.functional.pad(x, (0, 1, 0, 1))).relu_()
            x = nn.functional.max_pool2d(x, 2) if layer else x
        states, _ = self.lstm(x.permute(0, 2, 3, 1).reshape(*windows.shape[:2], -1))
        return self.head(states[:, -1])
