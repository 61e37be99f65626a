"""Devices, hosts and deaths, with real processes."""

import json
import os
import time

import numpy as np
import pytest

from tests.helpers import cli, distance, finish, noise, python, spawn, spawn_hosts, video
from tests.runs.small import command, log, model
from vad_jax.runs.checkpoints import restore_state

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("VAD_JAX_KILLS", 4))
EVERY_DISPATCH = "import vad_jax.runs.loop as loop; loop.CHECKPOINT_SECONDS = 0"
STREAMING = "import vad_jax.parallel.devices as devices; devices.CPU_EXAMPLE_BYTES = 0"


def wait_for(condition, *processes):
    while not condition():
        assert all(p.poll() is None for p in processes), [p.communicate() for p in processes]
        time.sleep(0.005)


def scores(run):
    return np.concatenate([np.load(file) for file in sorted(run.glob("scores/**/*.npy"))])


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    root = tmp_path_factory.mktemp("footage")
    for n, name in enumerate(["train/normal", "train/glare", "test/normal", "test/glare"]):
        video(root / name / "a.mp4", noise(6 + 9 * n, n) // (1 if n % 2 else 4))
    return root


RECIPES = ["mil_paper", "sultani", "mil", "eadn"]


@pytest.fixture(scope="module")
def spread(bags, footage, tmp_path_factory):
    """Each recipe's run and evaluation on 1, 4 and 7 devices, and on two hosts with 2 each."""
    root = tmp_path_factory.mktemp("spread")

    def job(name):
        lines = [command(bags, root / x / name, "--steps=20", recipe=x) for x in RECIPES[:-1]]
        small = ["--steps=20", "--batch=5", "--frames=1"]
        lines.append(["train", "eadn", "--data", footage, "--out", root / "eadn" / name, *small])
        lines += [["eval", root / recipe / name] for recipe in RECIPES]
        # One process runs all the commands, since starting up takes longer than they do.
        # Streaming logs every step's loss, and has each host read its own rows.
        before = f"""{STREAMING}
import functools, sys
from vad_jax.cli.main import main
from vad_jax.parallel import hosts
hosts.join = functools.cache(hosts.join)
for line in {[list(map(str, line)) for line in lines[:-1]]}:
    main(line + sys.argv[3:])"""
        return lines[-1], before

    for devices in 1, 4, 7:
        last, before = job(str(devices))
        finish(spawn(*last, devices=devices, before=before))
    last, before = job("hosts")
    first, second = finish(*spawn_hosts(*last, devices=2, before=before))
    assert "the run is in" in first and "train" not in second
    return root


@pytest.mark.parametrize("recipe", RECIPES)
def test_devices_and_hosts_change_nothing(recipe, spread):
    root = spread / recipe
    losses = {run.name: [line["loss"] for line in log(run)] for run in root.iterdir()}
    for name in "4", "7", "hosts":
        assert len(losses[name]) == 20
        np.testing.assert_allclose(losses[name], losses["1"], atol=1e-3)
        np.testing.assert_allclose(scores(root / name), scores(root / "1"), atol=1e-3)


def test_a_sweep_over_hosts(bags, tmp_path):
    settings = ["--steps=20", "--seeds=5"]
    finish(*spawn_hosts(*command(bags, tmp_path / "sweep", *settings, verb="sweep"), devices=2))
    for seed in 0, 4:
        cli(*command(bags, tmp_path / str(seed), "--steps=20", "--seed", seed))
        member = tmp_path / f"sweep/seed={seed}"
        np.testing.assert_allclose(model(member), model(tmp_path / str(seed)), atol=1e-3)


def test_extraction_over_devices_hosts_and_shards(weights, footage, tmp_path):
    words = ["extract", footage, "--weights", weights, "--crops", "center", "--out"]
    cli(*words, tmp_path / "one")
    finish(spawn(*words, tmp_path / "four", devices=4))
    finish(spawn(*words, tmp_path / "seven", devices=7))
    assert "extracted 4 of 4" in finish(*spawn_hosts(*words, tmp_path / "hosts", devices=2))[0]
    cli(*words, tmp_path / "shards", "--shard", "1/2")
    assert len(list(tmp_path.glob("shards/**/*.npy"))) == 2
    cli(*words, tmp_path / "shards", "--shard", "2/2")
    for file in footage.rglob("*.mp4"):
        name = file.relative_to(footage).with_suffix(".npy")
        for kind in "four", "seven", "hosts", "shards":
            assert distance(*(np.load(tmp_path / x / name) for x in (kind, "one"))) < 1e-5


def test_training_survives_being_killed(bags, tmp_path):
    rng, run, steps = np.random.default_rng(0), tmp_path / "killed", f"--steps={KILLS * 1500}"
    for kill in range(KILLS):
        process = spawn(*command(bags, run, steps), before=EVERY_DISPATCH)
        earlier = set(run.glob("checkpoints/*"))
        if kill % 2:  # While a save is under way.
            wait_for(lambda: set(run.glob("checkpoints/*tmp*")) - earlier, process)  # noqa: B023
        else:
            wait_for(lambda: set(run.glob("checkpoints/*0")) - earlier, process)  # noqa: B023
        time.sleep(rng.uniform(0, 0.01 if kill % 2 else 0.3))
        process.kill()
        finish(process, status=-9)
    cli(*command(bags, run, steps))
    cli(*command(bags, tmp_path / "whole", steps))
    assert np.array_equal(model(run), model(tmp_path / "whole"))
    assert [x["loss"] for x in log(run)] == [x["loss"] for x in log(tmp_path / "whole")]


def test_extraction_survives_being_killed(weights, tmp_path):
    for n in range(3 * KILLS + 8):
        video(tmp_path / f"in/{n}.mp4", noise(3, n))
    words = ["extract", tmp_path / "in", "--weights", weights, "--crops", "center", "--out"]
    rng, out = np.random.default_rng(0), tmp_path / "killed"
    for kill in range(KILLS):
        earlier, process = set(out.glob("*.json")), spawn(*words, out)
        wait_for(lambda: set(out.glob("*.json")) - earlier, process)  # noqa: B023
        time.sleep(rng.uniform(0, 0.05) * (kill % 2))
        process.kill()
        finish(process, status=-9)
    cli(*words, out)
    cli(*words, tmp_path / "whole")
    files = [{x.name: x.read_bytes() for x in d.glob("[!.]*")} for d in (out, tmp_path / "whole")]
    assert files[0] == files[1]


def test_a_run_stopped_on_four_devices_continues_on_one(bags, tmp_path, capsys):
    stop = (
        "import signal, vad_jax.runs.log as log; "
        "log.Log.write = lambda *_, **__: signal.raise_signal(signal.SIGTERM)"
    )
    finish(spawn(*command(bags, tmp_path / "moved"), devices=4, before=stop), status=143)
    cli(*command(bags, tmp_path / "moved"))
    assert "resuming from step 100" in capsys.readouterr().err
    cli(*command(bags, tmp_path / "whole"))
    np.testing.assert_allclose(model(tmp_path / "moved"), model(tmp_path / "whole"), atol=1e-3)


@pytest.mark.parametrize("death", ["terminate", "kill"])
def test_the_end_of_one_host_ends_the_other(death, bags, tmp_path):
    words = command(bags, tmp_path, "--steps=1000000")
    first, second = spawn_hosts(*words, before=EVERY_DISPATCH)
    wait_for(lambda: list(tmp_path.glob("checkpoints/*0")), first, second)
    getattr(second, death)()
    if death == "terminate":
        assert "saved; the same command" in finish(first, second, status=143)[0]
    else:
        [printed] = finish(first, status=1)
        assert "another host has stopped" in printed and "Traceback" not in printed
    assert restore_state(tmp_path, None)[0] >= 100


def test_a_full_disk_leaves_the_last_checkpoint(bags, tmp_path):
    """From the second save on, no file may grow past 2,000 bytes."""
    full = f"""{EVERY_DISPATCH}
import resource
save = loop.save_state
def limited(run, step, state):
    if step > 100:
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    save(run, step, state)
loop.save_state = limited"""
    [printed] = finish(spawn(*command(bags, tmp_path / "run"), before=full), status=1)
    assert "could not save step 200" in printed and "Traceback" not in printed
    assert "resuming from step 100" in finish(spawn(*command(bags, tmp_path / "run")))[0]


def test_one_process_under_slurm_opens_no_port(bags, tmp_path):
    refuse = "import jax; jax.distributed.initialize = None"
    job = {"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"}
    assert "the run is in" in finish(spawn(*command(bags, tmp_path), before=refuse, **job))[0]


def test_slurm_tasks_find_each_other(bags, tmp_path):
    job = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{os.getpid() % 4096 + 61440}",
        "SLURM_LOCALID": "0",
    } | dict.fromkeys(["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES"], "2")
    words = command(bags, tmp_path, "--steps=5")
    first, second = finish(*(spawn(*words, **job, SLURM_PROCID=n) for n in "01"))
    assert "the run is in" in first and "the run is in" not in second


def test_a_step_sends_its_gradient_once_and_nothing_to_the_host():
    """Besides, the loss gathers the logits."""
    code = """
import json, re, numpy as np
from benchmarks.training import unpadded
from vad_jax import TrainState
from vad_jax.runs.settings import read_recipe
from vad_jax.training.layouts import OneRun
found, labels = [], np.arange(2)
for name, shape, steps in ("mil_paper", (32, 2048), 100), ("eadn", (5, 224, 224, 3), 1):
    recipe, _ = read_recipe(name).check()
    examples = unpadded(np.ones((2, *shape), "f4" if name != "eadn" else "u1"), labels)
    layout = OneRun([recipe], [TrainState.create(recipe, examples)])
    inputs = layout.inputs(examples, layout.plan(labels, range(steps))[0], None)
    text = layout.update.lower(layout.state, *inputs).compile().as_text()
    kinds = r"all-[a-z-]+|reduce-scatter|collective-\\w+|\\w+feed|send|recv"
    found.append(sorted(re.findall(rf" ({kinds})\\(|callback", text)))
print(json.dumps(found))
"""
    found = json.loads(python(code, JAX_NUM_CPU_DEVICES="4"))
    assert found == [["all-gather", "all-reduce"]] * 2


def test_i3d_shares_its_batch_statistics_between_devices(weights):
    code = """
import jax, sys, numpy as np
from jax.flatten_util import ravel_pytree
from vad_jax import load_i3d
model, variables = load_i3d(sys.argv[1])
model, variables = model.clone(axis_name="d", dtype="float64"), jax.tree.map(np.float64, variables)
clips = np.random.default_rng(0).standard_normal((4, 8, 32, 32, 3))
def step(clips):
    def loss(params):
        given = {**variables, "params": params}
        features, stats = model.apply(given, clips, train=True, mutable="batch_stats")
        return (features**2).mean(), stats
    return jax.lax.pmean(jax.value_and_grad(loss, has_aux=True)(variables["params"]), "d")
one, four = (
    jax.pmap(step, "d", out_axes=None)(clips.reshape(n, -1, *clips.shape[1:])) for n in (1, 4)
)
for a, b in zip([*one[0], one[1]], [*four[0], four[1]]):
    a, b = (ravel_pytree(jax.device_get(x))[0] for x in (a, b))
    print(np.linalg.norm(a - b) / np.linalg.norm(a))
"""
    # In float32, rounding alone moves this gradient by 2%.
    errors = python(code, weights, JAX_NUM_CPU_DEVICES="4", JAX_ENABLE_X64="1").split()
    assert len(errors) == 3 and max(map(float, errors)) < 1e-6
