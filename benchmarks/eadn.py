"""EADN beside PyTorch and, where TensorFlow is installed and the device is a CPU, Keras."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import torch

from benchmarks.rival_eadn import TorchEADN, keras_eadn
from benchmarks.timing import DEVICE, GPU, Entry, Options, Row, distance, in_turns
from benchmarks.training import first_variables, stepper
from vad_jax.models.eadn import normalise
from vad_jax.parallel import devices
from vad_jax.recipes.eadn import EADNRecipe, classify, embed

KERAS = not GPU and find_spec("tensorflow") is not None


def inference(options: Options) -> Iterator[Row]:
    """The paper's unit, 32 frames, as one window on the device. All are in full float32."""
    pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 224, 224, 3), np.uint8)
    variables = first_variables(EADNRecipe(), pixels, np.arange(2))
    inputs = torch.from_numpy(normalise(pixels)).float()
    model = TorchEADN(variables).requires_grad_(False)
    reference = model(inputs).softmax(1)[:, 1:].numpy()
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    model, inputs = model.to(DEVICE), inputs.to(DEVICE)

    ours = jax.jit(lambda variables, pixels: classify(variables, embed(variables, pixels)))
    calls = {
        "vad_jax, float32": partial(ours, variables, jax.device_put(pixels)),
        "PyTorch, float32": lambda: model(inputs).softmax(1)[:, 1:],
    }
    if not GPU:  # As the product runs it: two clips in flight, from the host and back.
        frames, window = (devices.RowMap(f, variables, 1) for f in (embed, classify))
        clips = pixels.reshape(2, 16, 224, 224, 3)
        calls["vad_jax, float32"] = lambda: window(frames(clips).reshape(1, 32, -1))
    if KERAS and not options.toy:
        import tensorflow as tf

        keras, tensor = keras_eadn(variables), tf.constant(inputs.numpy())
        traced = tf.function(lambda x: tf.nn.softmax(keras(x))[:, 1:])
        calls["Keras, float32"] = lambda: traced(tensor).numpy()
    entries = {who: Entry(f, error=distance(f(), reference, "float32")) for who, f in calls.items()}
    yield from in_turns("EADN, 32 frames", entries, options.rounds(15, 100))


def step(options: Options) -> Iterator[Row]:
    """Ours also gathers and augments its windows. On a GPU, all use TF32 as they do by default."""
    recipe = EADNRecipe(batch=2 if options.toy else 16)
    pixels = np.random.default_rng(0).integers(0, 256, (recipe.batch, 5, 224, 224, 3), np.uint8)
    inputs, labels = normalise(pixels).astype(np.float32), np.arange(recipe.batch) % 2
    variables = first_variables(recipe, pixels, labels)
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = True
    model = TorchEADN(variables).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), recipe.learning_rate, fused=True)
    x, y = torch.from_numpy(inputs).to(DEVICE), torch.from_numpy(labels).to(DEVICE)

    def torch_step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    entries = {"vad_jax": Entry(stepper(recipe, pixels, labels, 1)), "PyTorch": Entry(torch_step)}
    if KERAS and not options.toy:
        from keras.losses import SparseCategoricalCrossentropy

        keras = keras_eadn(variables)
        keras.compile("adam", SparseCategoricalCrossentropy(from_logits=True))
        entries["Keras"] = Entry(partial(keras.train_on_batch, inputs, labels))
    work = f"EADN training step, {recipe.batch} × 5 frames"
    if not (GPU or options.toy):  # Steps follow one another, and on a CPU the first is the slowest.
        entries = {k: Entry(partial(_in_a_row, x.call, 4), 4) for k, x in entries.items()}
    yield from in_turns(work, entries, options.rounds(3, 50))


def _in_a_row(call: Callable[[], object], count: int) -> None:
    for _ in range(count):
        jax.block_until_ready(call())
