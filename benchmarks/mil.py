"""A training step of `mil_paper` on 60 bags of 32 × 2,048, with the data on the device."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.timing import DEVICE, GPU, Entry, Options, Row, distance, in_turns
from benchmarks.training import first_variables, stepper
from vad_jax.recipes.mil import MILRecipe
from vad_jax.recipes.recipe import Variables
from vad_jax.training.fit import SMALL_STEPS
from vad_jax.training.step import sample


def torch_scorer(variables: Variables, dropout: float) -> nn.Module:
    layers = []
    for name in "dense1", "dense2", "score":
        params = jax.tree.map(lambda x: torch.tensor(np.asarray(x)), variables["params"][name])
        layers.append(layer := nn.Linear(*params["kernel"].shape))
        layer.load_state_dict({"weight": params["kernel"].T, "bias": params["bias"]})
    drop = nn.Dropout(dropout)
    return nn.Sequential(layers[0], nn.ReLU(), drop, layers[1], drop, layers[2], nn.Sigmoid())


def torch_loss(model: nn.Module, pairs: Tensor) -> Tensor:
    """Eq. 9 for bags [pairs, 2, segments, channels]."""
    anomalous, normal = model(pairs)[..., 0].unbind(1)
    lead = 1 - anomalous.amax(1)
    hinges = (lead + normal.amax(1)).relu() + (lead + anomalous.amin(1)).relu()
    shape = anomalous.diff().square().sum() + anomalous.sum()
    squares = sum(p.square().sum() for p in model.parameters() if p.ndim == 2)
    return hinges.sum() + 8e-5 * shape + 0.01 * squares.sqrt()


def step(options: Options) -> Iterator[Row]:
    recipe, count = MILRecipe(), 2 if options.toy else SMALL_STEPS
    bags = np.random.default_rng(0).random((64 if options.toy else 1610, 32, 2048), np.float32) / 26
    labels = np.arange(len(bags)) % 2
    variables = first_variables(recipe, bags, labels)
    index = [torch.from_numpy(sample(recipe, labels, n)).to(DEVICE) for n in range(count)]
    on_device = torch.from_numpy(bags).to(DEVICE)

    expected = torch_loss(torch_scorer(variables, 0), on_device[index[0]].cpu()).detach().numpy()
    first = stepper(replace(recipe, dropout=0), bags, labels, 1)()
    error = distance(first, expected[None], "float32")

    def rival(tuned: bool) -> Entry:
        model = torch_scorer(variables, recipe.dropout).to(DEVICE)
        optimizer = torch.optim.Adagrad(
            model.parameters(), 0.001, eps=1e-8, fused=(tuned and not GPU) or None
        )

        def loss(rows: Tensor) -> Tensor:
            return torch_loss(model, on_device[rows])

        loss = torch.compile(loss, mode="reduce-overhead" if GPU else None) if tuned else loss

        def call() -> None:
            for rows in index:
                optimizer.zero_grad()
                loss(rows).backward()
                optimizer.step()

        return Entry(call, count)

    entries = {"vad_jax, float32": Entry(stepper(recipe, bags, labels, count), count, error)}
    entries["PyTorch eager"] = rival(tuned=False)
    if not options.toy:
        entries["PyTorch compiled, float32"] = rival(tuned=True)
    yield from in_turns("MIL training step", entries, options.rounds(5, 15))
