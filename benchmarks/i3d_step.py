"""A training step of the whole I3D: batch statistics, the backward pass and SGD."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array

from benchmarks import i3d, torch_i3d
from benchmarks.timing import DEVICE, GPU, Entry, Options, Row, distance, in_turns
from vad_jax.models.i3d import Variables


def step(options: Options) -> Iterator[Row]:
    """In float32 on a CPU, and in bfloat16 with float32 weights on a GPU."""
    shape = (2, 8, 64, 64, 3) if options.toy else (16 if GPU else 2, 16, 224, 224, 3)
    clips = np.random.default_rng(0).standard_normal(shape, np.float32)
    precision = "bfloat16" if GPU else "float32"
    model, variables = (
        i3d.backbone().module.clone(dtype=jnp.dtype(precision)),
        i3d.backbone().variables,
    )

    @jax.jit
    def update(variables: Variables, clips: Array) -> tuple[Variables, Array]:
        def loss(params: Variables) -> tuple[Array, Variables]:
            given = {**variables, "params": params}
            features, stats = model.apply(given, clips, train=True, mutable="batch_stats")
            return (features**2).mean(), stats

        (value, stats), gradient = jax.value_and_grad(loss, has_aux=True)(variables["params"])
        params = jax.tree.map(lambda x, g: x - 1e-3 * g, variables["params"], gradient)
        return {"params": params, **stats}, value

    def rival(layout: torch.memory_format) -> Entry:
        network = torch_i3d.i3d().train().requires_grad_().to(DEVICE, memory_format=layout)
        x = (
            torch.from_numpy(clips)
            .to(DEVICE)
            .permute(0, 4, 1, 2, 3)
            .contiguous(memory_format=layout)
        )
        optimizer = torch.optim.SGD(network.parameters(), 1e-3)

        def call() -> torch.Tensor:
            optimizer.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
                loss = network(x).float().square().mean()
            loss.backward()
            optimizer.step()
            return loss

        return Entry(call, len(clips), distance(call(), expected, precision))

    inputs = jax.device_put((variables, clips))
    expected = np.array([update(*inputs)[1]])
    entries = {f"vad_jax, {precision}": Entry(lambda: update(*inputs), len(clips))}
    entries["PyTorch eager"] = rival(torch.contiguous_format)
    entries["PyTorch, channels last"] = rival(torch.channels_last_3d)
    yield from in_turns("I3D training step, per 224×224 clip", entries, options.rounds(3, 15), True)
