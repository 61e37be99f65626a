"""Small runs on the `bags` fixture."""

import json

import numpy as np
from safetensors.numpy import load_file


def command(bags, out, *settings, recipe="mil", verb="train"):
    data = ["--data", bags / "bags.csv", "--features", bags / "features"]
    quick = ["--steps", 250, "--hidden", 32, 8, "--learning-rate", 0.003]
    return [verb, recipe, *data, "--out", out, *quick, *settings]


def model(run):
    tensors = sorted(load_file(run / "model.safetensors").items())
    return np.concatenate([x.ravel() for _, x in tensors])


def log(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
