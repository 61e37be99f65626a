"""I3D features, in milliseconds per clip."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import get_args

import jax
import numpy as np
import torch

from benchmarks import ceiling, torch_i3d
from benchmarks.timing import DEVICE, GPU, Entry, Options, Row, distance, fastest, in_turns
from benchmarks.training import first_variables
from vad_jax import FeatureExtractor
from vad_jax.backbones.backbone import Crops
from vad_jax.backbones.convert import from_kinetics
from vad_jax.backbones.extractor import BATCH
from vad_jax.backbones.i3d import FRAMES, SIZE, I3DBackbone
from vad_jax.models.kernels.convolution import Method, fastest_method
from vad_jax.parallel.devices import RowMap
from vad_jax.recipes.mil import MILRecipe

FULL = BATCH if GPU else 1
# With the stem shared, and before the savings of Winograd's method.
GIGAFLOP = {"ten": 245, "dense": 114, "center": 32.8}
Variant = tuple[str, Crops, int, Method]


@cache
def backbone() -> I3DBackbone:
    tensors = {k: v.numpy() for k, v in torch_i3d.i3d().state_dict().items()}
    return I3DBackbone(*from_kinetics(tensors, "seeded"))


@cache
def clips(count: int) -> np.ndarray:
    """Random pixels. The first clip is the same for any count."""
    return np.random.default_rng(0).integers(0, 256, (count, FRAMES, *SIZE, 3), np.uint8)


@cache
def reference() -> np.ndarray:
    """The ten crops of the first clip, from plain PyTorch in float32 on the CPU."""
    return torch_i3d.i3d()(torch_i3d.ten_crops(torch.from_numpy(clips(1))).contiguous()).numpy()


def variant(
    precision: str, crops: Crops = "ten", batch: int = FULL, method: Method | None = None
) -> Variant:
    return precision, crops, batch, method or fastest_method(precision)


@cache
def _compiled(variant: Variant) -> Entry:
    precision, crops, batch, method = variant
    chosen = I3DBackbone(backbone().module.clone(method=method), backbone().variables)
    function, folded = chosen.inference(crops, precision)
    count = batch if GPU else (2 if method != fastest_method(precision) else 4) * batch
    if GPU:
        call = partial(jax.jit(function), *jax.device_put((folded, clips(count))))
    else:  # As the product runs it, with two calls in flight.
        call = partial(RowMap(function, folded, batch), clips(count))
    output, exact = call(), {"ten": reference(), "center": reference()[4:5]}.get(crops)
    return Entry(call, count, None if exact is None else distance(output, exact, precision))


def ours(variants: dict[str, Variant]) -> dict[str, Entry]:
    """From uint8 clips on the device to features there. Variants compile side by side."""
    backbone(), reference()
    with ThreadPoolExecutor(8 if GPU else 1) as pool:
        return dict(zip(variants, pool.map(_compiled, variants.values()), strict=True))


def _torch(model: torch.nn.Module, crops: torch.Tensor, batch: int, precision: str) -> Entry:
    """The model alone, on crops that are already cut, normalised and on the device."""

    @torch.inference_mode()
    def call() -> torch.Tensor:
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        return torch.cat([model(part) for part in crops.split(batch)])

    return Entry(call, len(crops) / 10, distance(call(), reference(), precision))


def eager() -> Entry:
    """As the field runs it: a clip's ten crops at a time, and on a GPU PyTorch's default TF32."""
    crops = torch_i3d.ten_crops(torch.from_numpy(clips(4 if GPU else 1)).to(DEVICE)).contiguous()
    return _torch(torch_i3d.i3d().to(DEVICE), crops, 10, "tf32" if GPU else "float32")


def tuned(precision: str, options: Options) -> dict[str, Entry]:
    """Folded, channels last and autotuned, at its best batch size; and that with torch.compile."""
    torch.backends.cudnn.benchmark = True
    dtype = getattr(torch, precision)
    model = torch_i3d.tuned(torch_i3d.i3d(), dtype).to(DEVICE)
    crops = torch_i3d.ten_crops(torch.from_numpy(clips(FULL)).to(DEVICE)).to(dtype)
    batches = [10] if options.toy else [40, 10 * FULL] if GPU else [1, 2, 5, 10]
    entries = [_torch(model, crops, batch, precision) for batch in batches]
    best = 0 if options.toy else fastest(entries)
    found = {f"PyTorch tuned, {precision}": entries[best]}
    # In float32 a GPU spends its time in the convolutions, which compiling does not change.
    if not options.toy and not (GPU and precision == "float32"):
        with torch._inductor.config.patch(freezing=True):
            compiled = _torch(torch.compile(model), crops, batches[best], precision)
        found[f"PyTorch tuned and compiled, {precision}"] = compiled
    return found


def baselines(options: Options) -> Iterator[Row]:
    precisions = ["float32"] if options.toy else ["float32", "bfloat16"]
    entries = ours({f"vad_jax, {precision}": variant(precision) for precision in precisions})
    if not (GPU or options.toy):
        entries |= ours({"vad_jax, dense, float32": variant("float32", "dense")})
    entries["PyTorch eager"] = eager()
    for precision in precisions:
        entries |= tuned(precision, options)
    for row in in_turns("I3D, ten-crop clip", entries, options.rounds(5, 15)):
        who, _, precision = row["who"].partition(", ")
        exact = who == "vad_jax" and precision in precisions
        yield ceiling.share(row, GIGAFLOP["ten"], precision, options) if exact else row


def methods(options: Options) -> Iterator[Row]:
    precisions = ["bfloat16", "float16"] if GPU else ["float32", "bfloat16"]
    variants = {f"{m}, {p}": variant(p, method=m) for p in precisions for m in get_args(Method)}
    variants = dict(list(variants.items())[1:2]) if options.toy else variants
    yield from in_turns(
        "I3D, ten-crop clip, by method", ours(variants), options.rounds(1, 15), True
    )


def modes(options: Options) -> Iterator[Row]:
    precision = "bfloat16" if GPU else "float32"
    sizes = [("ten", 1), ("ten", 4 if GPU else 2), ("ten", FULL), ("dense", FULL), ("center", FULL)]
    variants = {
        f"{crops}, batch {batch}, {precision}": variant(precision, crops, batch)
        for crops, batch in (sizes[-1:] if options.toy else sizes)
    }
    for row in in_turns("I3D, clip, by crops and batch", ours(variants), options.rounds(3, 15)):
        yield ceiling.share(row, GIGAFLOP[variants[row["who"]][1]], precision, options)


def devices(options: Options) -> Iterator[Row]:
    """Host to host, on 1, 2, 4… of the local devices. With one, `modes` has the figure."""
    counts = [1 << n for n in range(jax.local_device_count().bit_length())]
    if len(counts) == 1:
        return
    function, folded = backbone().inference("ten", "bfloat16" if GPU else "float32")
    entries = {}
    for count in counts:
        many = np.repeat(clips(1), (8 if GPU else 2) * FULL * count, axis=0)
        mapped = RowMap(function, folded, FULL, jax.local_devices()[:count])
        entries[f"{count} devices"] = Entry(partial(mapped, many), len(many))
    yield from in_turns("I3D, ten-crop clip, by device count", entries, options.rounds(2, 5))


def host_to_host(options: Options) -> Iterator[Row]:
    """Through `FeatureExtractor` at its default precision, transfers included."""
    crops = "center" if options.toy else "ten"
    one, recipe = FeatureExtractor(backbone(), crops, batch_size=1), MILRecipe()
    variables, mask = first_variables(recipe, np.ones((1, 1, 2048)), np.arange(1)), np.ones(1, bool)
    score = RowMap(lambda variables, row: recipe.predict(variables, row, mask)[0], variables, 1)
    error = distance(one(clips(1)), reference()[4:5] if options.toy else reference(), one.precision)
    entry = Entry(
        lambda: score(recipe.rows([one(clips(1)).mean(1, keepdims=True)], pooled=False)),
        error=error,
    )
    who = f"vad_jax, {one.precision}"
    yield from in_turns(
        "One clip to its score, host to host", {who: entry}, options.rounds(10, 300)
    )
    if GPU:
        many = np.tile(clips(FULL), (16, 1, 1, 1, 1))
        entry = Entry(partial(FeatureExtractor(backbone()), many), len(many))
        yield from in_turns("Many clips to features, host to host", {who: entry}, 5)
