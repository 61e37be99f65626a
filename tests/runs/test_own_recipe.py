"""A recipe from outside the package, with self-attention, BatchNorm, dropout and two loss terms."""

import asyncio
import dataclasses
import json
import shutil
import signal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import vad_jax
from tests.helpers import cli, finish, noise, spawn, video
from tests.runs.small import log, model
from vad_jax import InputError
from vad_jax.parallel import devices
from vad_jax.runs.log import Log
from vad_jax.runs.padding import WholeVideos
from vad_jax.user_code import import_object

QUICK = {"steps": 150, "batch": 6}
LENGTHS = (1, 31, 65, 1000)


@pytest.fixture(scope="module")
def mine(own):
    assert len((own / "mine.py").read_text().splitlines()) < 50
    return import_object(f"{own}/mine.py:Mine")


def train(recipe, bags, out, **settings):
    return vad_jax.train(recipe, bags / "bags.csv", out, bags / "features", **QUICK | settings)


@pytest.fixture(scope="module")
def run(mine, bags, tmp_path_factory):
    async def as_in_a_notebook():
        return train(mine(), bags, tmp_path_factory.mktemp("run"))

    return asyncio.run(as_in_a_notebook())


def scores_of(run, arrays, folder):
    """What `evaluate` gives each clip of some feature arrays."""
    (folder / "in").mkdir()
    for n, array in enumerate(arrays):
        np.save(folder / f"in/new{n}.npy", array)
    (folder / "m.csv").write_text(
        "path,label\n" + "".join(f"new{n},0\n" for n in range(len(arrays)))
    )
    vad_jax.evaluate(run, folder / "m.csv", folder / "in", folder / "out")
    return [np.load(folder / f"out/scores/new{n}.npy")[::16] for n in range(len(arrays))]


def by_hand(run, rows):
    apply = jax.jit(run.recipe.model().apply, static_argnums=3)
    return jax.nn.sigmoid(apply(run.variables, rows, np.ones(len(rows), bool), False))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_it_learns_and_logs_its_terms(run):
    metrics = vad_jax.evaluate(run)
    assert metrics == json.loads((run.folder / "metrics.json").read_text())
    assert log(run.folder)[-1]["loss"] < log(run.folder)[0]["loss"] / 5
    for line in log(run.folder):
        assert line["loss"] == pytest.approx(line["loss/ranking"] + line["loss/jumps"] / 100, 1e-5)
    assert np.abs(run.variables["batch_stats"]["BatchNorm_0"]["mean"]).max() > 0.01


def test_scores_equal_the_module_on_each_unpadded_video(run, tmp_path, capsys):
    arrays = [np.random.default_rng(n).random((n, 16), np.float32) for n in LENGTHS]
    for found, rows in zip(scores_of(run, arrays, tmp_path), arrays, strict=True):
        np.testing.assert_allclose(found, by_hand(run, unit(rows)), atol=1e-5)
    assert "padding changes" not in capsys.readouterr().err


class Careless(nn.Module):
    fault: str

    @nn.compact
    def __call__(self, x, mask, train):
        kept = jnp.where(mask[:, None], x, 0)
        faults = {
            "attention": lambda: nn.MultiHeadAttention(2)(x),
            "zeroed rows": lambda: nn.MultiHeadAttention(2)(kept),
            "length": lambda: x - kept.sum(0) / len(x),
            "maximum": lambda: x - x.max(0),
            "edge": lambda: nn.Conv(4, (3,))(nn.Conv(4, (3,))(kept) + 1),
            "top 8": lambda: x - jax.lax.top_k(kept[:, 0] - 1e4 * ~mask, min(8, len(x)))[0].mean(),
            "zeros": lambda: x + (kept.T @ (x / jnp.linalg.norm(x, axis=1, keepdims=True))).sum(),
            "table": lambda: x + np.ones((31, 4))[: len(x)],
        }
        return faults[self.fault]().mean(-1)


@pytest.mark.parametrize(
    "fault", ["attention", "zeroed rows", "length", "maximum", "edge", "top 8", "zeros", "table"]
)
def test_a_model_that_ignores_its_mask_is_scored_rightly(fault, mine):
    class Recipe(mine):
        def model(self):
            return Careless(fault)

    whole, rng = WholeVideos(Recipe()), np.random.default_rng(0)
    variables = Careless(fault).init(jax.random.key(0), np.ones((2, 4)), np.ones(2, bool), False)
    apply = jax.jit(Careless(fault).apply, static_argnums=3)
    for count in LENGTHS if fault == "attention" else (1, 5, 31):
        rows = rng.standard_normal((count, 4), np.float32)
        expected = jax.nn.sigmoid(apply(variables, rows, np.ones(count, bool), False))
        np.testing.assert_allclose(whole(variables, rows), expected, atol=1e-5)


def test_resuming_is_exact_and_so_is_the_pure_loop(mine, bags, run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Log, "write", lambda _, n, __: n == 9 and signal.raise_signal(signal.SIGINT))
        train(mine(), bags, tmp_path)
    assert not vad_jax.Run.load(tmp_path, mine).finished
    assert np.array_equal(model(train(mine(), bags, tmp_path).folder), model(run.folder))

    videos = vad_jax.load_dataset(bags / "bags.csv", "train")
    examples = vad_jax.load_examples(run.recipe, videos, bags / "features")
    fitted, lines = vad_jax.fit(run.recipe, examples)
    np.testing.assert_equal(fitted.variables, run.variables)
    state, step = (
        vad_jax.TrainState.create(run.recipe, examples),
        jax.jit(vad_jax.train_step, static_argnums=0),
    )
    for n, line in enumerate(lines[:20]):
        state, terms = step(
            run.recipe, state, examples.take(vad_jax.sample(run.recipe, examples.labels, n))
        )
        assert terms["loss"] == pytest.approx(line["loss"], 1e-4)
    assert (state.step, fitted.step) == (20, 150)


class Linear(nn.Module):
    @nn.compact
    def __call__(self, x, mask, train):
        return {"logits": nn.Dense(1)(x.reshape(len(x), -1))[:, 0]}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Counting(vad_jax.FeatureRecipe):
    """Its model returns more than an array, and its terms show what the batch holds."""

    def model(self):
        return Linear()

    def scores(self, outputs):
        return jax.nn.sigmoid(outputs["logits"])

    def loss(self, outputs, batch):
        terms = {"rows": batch.mask.sum(), "first_half": batch.anomalous[: self.batch].mean()}
        return (outputs["logits"] ** 2).mean(where=batch.mask), terms


@pytest.mark.parametrize("crop_use", ["mean", "samples", "together"])
def test_crops_raw_features_and_padding(crop_use, tmp_path, monkeypatch):
    (tmp_path / "features").mkdir()
    arrays = [np.random.default_rng(n).random((n, 5, 3), np.float32) for n in (3, 12)]
    for n, array in enumerate(arrays):
        np.save(tmp_path / f"features/v{n}.npy", array)
    (tmp_path / "bags.csv").write_text("path,label,split\nv0,0,train\nv1,1,train")
    recipe = Counting(crop_use=crop_use, normalise=False, pad=True, segments=6)
    short, long = np.pad(arrays[0], [(0, 3), (0, 0), (0, 0)]), arrays[1].reshape(6, 2, 5, 3).mean(1)
    expected = {
        "mean": [short.mean(1), long.mean(1)],
        "samples": [*short.swapaxes(0, 1), *long.swapaxes(0, 1)],
        "together": [short, long],
    }[crop_use]
    videos = vad_jax.load_dataset(tmp_path / "bags.csv")
    for limit in 0, 1 << 30:  # Streamed, then in memory.
        monkeypatch.setattr(devices, "CPU_EXAMPLE_BYTES", limit)
        examples = vad_jax.load_examples(recipe, videos, tmp_path / "features")
        np.testing.assert_allclose(list(examples.inputs), expected, 1e-6)
        assert examples.mask.sum(1).tolist() == [3 + 3 * label for label in examples.labels]

    run = train(recipe, tmp_path, tmp_path / "run")
    assert (log(run.folder)[0]["loss/rows"], log(run.folder)[0]["loss/first_half"]) == (6 * 9, 1)
    new = arrays[1] + 1
    [found], layer = scores_of(run, [new], tmp_path), run.variables["params"]["Dense_0"]
    rows = {"mean": new.mean(1), "samples": new, "together": new.reshape(12, 15)}
    expected = jax.nn.sigmoid(rows[crop_use] @ layer["kernel"] + layer["bias"])
    np.testing.assert_allclose(found, expected.reshape(12, -1).mean(1), atol=1e-5)


def test_scores_outside_0_to_1_are_an_error(bags, tmp_path):
    class Unbounded(Counting):
        def scores(self, outputs):
            return outputs["logits"] + 5

    with pytest.raises(InputError, match="outside 0 to 1"):
        vad_jax.evaluate(train(Unbounded(), bags, tmp_path))


@pytest.mark.slow
def test_it_sweeps(mine, bags, run, tmp_path):
    data = bags / "bags.csv", tmp_path, bags / "features"
    two, four = vad_jax.sweep(mine(**QUICK), *data, seeds=2, grid={"heads": [2, 4]})
    assert (two["settings"], four["folder"]) == ({"heads": "2"}, "heads=4")
    aucs = [vad_jax.evaluate(tmp_path / "heads=4" / name)["auc"] for name in four["runs"]]
    assert four["metrics"]["auc"]["mean"] == pytest.approx(np.mean(aucs))
    np.testing.assert_allclose(model(tmp_path / "heads=4/seed=0"), model(run.folder), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("batch", [6, 8])
def test_one_and_four_devices_agree(batch, own, bags, tmp_path):
    data = ["--data", bags / "bags.csv", "--features", bags / "features", "--pad", "--steps=200"]
    found = []
    for count in 1, 4:
        out = tmp_path / str(count)
        words = ["train", f"{own}/mine.py:Mine", *data, "--batch", batch, "--out", out]
        finish(spawn(*words, devices=count))
        cli("eval", out, "--recipe", f"{own}/mine.py:Mine")
        found.append(np.concatenate([np.load(x) for x in sorted(out.glob("scores/*"))]))
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.slow
def test_from_the_command_line_to_scored_and_watched_video(own, tmp_path, capsys):
    own = shutil.copytree(own, tmp_path / "own")
    for n in range(8):
        video(
            tmp_path / f"data/{('normal', 'fire')[n % 2]}/{n}.mp4",
            noise(40, n) >> np.uint8([0, 0, n % 2 * 2]),
        )
    (own / "r.yaml").write_text("family: mine.py:Mine\nheads: 2\nsteps: 30\nvalidation: 0.5")
    settings = ["--weights", f"{own}/tubes.py:backbone", "--seeds=1", "--smoothness=0,1"]
    cli("sweep", own / "r.yaml", "--data", tmp_path / "data", "--out", tmp_path, *settings)
    run, source = tmp_path / "smoothness=1/seed=0", tmp_path / "data/fire/1.mp4"
    score = ["score", run, source, "--out", tmp_path / "out"]
    assert "needs the class mine:Mine" in finish(spawn(*score), status=1)[0]
    code = ["--recipe", f"{own}/mine.py:Mine", "--backbone", f"{own}/tubes.py:Tubes"]
    assert "scored 1 video" in finish(spawn(*score, *code))[0]
    assert "live_threshold" in vad_jax.Run.load(run).thresholds
    assert sum(len(update.scores) for update in vad_jax.Detector.load(run).watch(source)) == 40


def test_opening_a_run_imports_no_code(run, tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = (run.folder / "config.yaml").read_text()
    for old in "mine:Mine", "kinetics":
        (tmp_path / "config.yaml").write_text(config.replace(old, f"{tmp_path}/trap.py:Mine"))
        with pytest.raises(InputError):
            vad_jax.Run.load(tmp_path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="is a run of mine:Mine, not of Counting"):
        vad_jax.Run.load(run.folder, Counting)


def test_help_lists_every_setting(own, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("train", f"{own}/mine.py:Mine", "--help")
    printed = " ".join(capsys.readouterr().out.replace("│", " ").split())
    for part in "--heads INT Heads of self-attention. (default: 4)", "--select", "--crop-use":
        assert part in printed


@dataclasses.dataclass(frozen=True, kw_only=True)
class Idioms(vad_jax.FeatureRecipe):
    """Weight norm has slashes in its names, and this schedule takes no traced learning rate."""

    widths: tuple[int, ...] | None = None
    sizes: list[int] = dataclasses.field(default_factory=lambda: [4])
    validation: float = 0.3
    activation = staticmethod(nn.relu)

    def model(self):
        hidden = nn.WeightNorm(nn.Dense(self.sizes[0]))
        layers = [lambda x, mask, train: x, hidden, self.activation, nn.Dense(1), jnp.ravel]
        return nn.Sequential(layers)

    def optimizer(self):
        return optax.adam(optax.warmup_cosine_decay_schedule(0, self.learning_rate, 2, 10))

    def loss(self, logits, batch):
        return optax.sigmoid_binary_cross_entropy(logits.max(1), batch.anomalous).mean()


def test_common_idioms_sweep_and_an_edited_model_is_refused(bags, tmp_path, monkeypatch):
    data = bags / "bags.csv", tmp_path, bags / "features"
    [point] = vad_jax.sweep(Idioms, *data, seeds=2, steps=np.int64(5), widths="4 2")
    run = vad_jax.Run.load(tmp_path / "seed=1")
    assert "validation_auc" in point["metrics"] and run.recipe.widths == (4, 2)
    monkeypatch.setattr(Idioms, "activation", staticmethod(jnp.cos))
    with pytest.raises(InputError, match="its recipe's code has changed"):
        vad_jax.evaluate(run)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"steps": 2}, "to set steps, annotate it"),
        ({"steps": 2, "__annotations__": {"steps": int}}, "use @dataclass"),
    ],
)
def test_a_default_that_python_would_ignore_is_refused(body, message, bags, tmp_path):
    with pytest.raises(InputError, match=message):
        train(type("Slip", (Counting,), body)(), bags, tmp_path)
