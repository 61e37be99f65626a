import re
import tomllib
from pathlib import Path

import pytest

import vad_jax
from tests.helpers import cli, finish, noise, python, spawn, video
from vad_jax.cli.street import render_dataset
from vad_jax.data.read import read_dataset
from vad_jax.video.decode import count_frames


def test_help_needs_no_jax():
    code = "import sys; sys.modules['jax'] = None; import vad_jax.__main__"
    assert "extract" in python(code, "--help")


def test_the_models_need_only_jax_flax_and_optax():
    code = "import sys, vad_jax.models; print(*sys.modules)"
    assert not {"tensorflow", "av", "torch", "sklearn", "pydantic"} & set(python(code).split())


def test_the_wheel_lists_every_package():
    project = Path(__file__).parents[2] / "pyproject.toml"
    listed = tomllib.loads(project.read_text())["tool"]["setuptools"]["packages"]
    root = Path(vad_jax.__file__).parents[1]
    found = {
        ".".join(p.parent.relative_to(root).parts) for p in root.glob("vad_jax/**/__init__.py")
    }
    assert set(listed) == found | {"vad_jax.configs"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train mil --data d --out o --stpes 3", "did you mean steps"),
        ("train mil --data d --out o 3", "unknown argument 3"),
        ("train absent.py:A --data d --out o", "No such file"),
        ("train json:loads --data d --out o", "not a subclass"),
        ("extract --out o", "no video given"),
        ("train mill --data d --out o", "one of eadn, mil"),
        ("train mil --data d --out o", "d: no such manifest"),
        ("extract v.mp4 --out o", "v.mp4: no such file"),
        ("extract . --out o --steps 3", "unknown argument --steps"),
        ("eval o", "not a run"),
        ("score v.mp4 . --out o", "v.mp4: not a run"),
    ],
)
def test_a_mistake_is_one_line(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=f"^vad-jax: .*{message}.*$"):
        cli(*line.split())
    assert not list(tmp_path.iterdir())


def test_the_library_names_no_flag():
    for file in Path(vad_jax.__file__).parent.rglob("*.py"):
        if file.parent.name != "cli":
            assert not re.findall(r"--[a-z]+", file.read_text("utf-8")), file


def test_the_version(capsys):
    cli("--version")
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert capsys.readouterr().out == project["project"]["version"] + "\n"


def test_a_class_that_the_test_split_took_is_accounted_for(tmp_path):
    (tmp_path / "m.csv").write_text("path,label\na.mp4,normal\nb.mp4,fight")
    with pytest.raises(SystemExit, match=r"no video labelled normal \(the test split has 1\)"):
        cli("train", "mil", "--data", tmp_path / "m.csv", "--out", tmp_path / "run")


@pytest.mark.slow
@pytest.mark.parametrize(
    "moment",
    [
        "gc.callbacks.append(lambda *_: 'jax' in sys.modules and signal.raise_signal(2))",
        "import jax._src.compiler as c; f = c.backend_compile_and_load\n"
        "c.backend_compile_and_load = lambda *a, **k: ("
        "threading.Timer(0.3, os.kill, (os.getpid(), 2)).start(), f(*a, **k))[1]",
    ],
    ids=["collecting", "compiling"],
)
def test_ctrl_c_ends_a_command_quietly(moment, weights, tmp_path):
    source = video(tmp_path / "v.mp4", noise(2))
    words = ["extract", source, "--weights", weights, "--out", tmp_path]
    before = f"import gc, os, signal, sys, threading\n{moment}"
    assert "Traceback" not in finish(spawn(*words, before=before), status=130)[0]
    assert not (tmp_path / "v.npy").exists()


@pytest.mark.slow
def test_a_closed_pipe_is_no_error(tmp_path):
    source = video(tmp_path / "v.mp4", noise(2))
    process = spawn(
        "shots",
        source,
        "--out",
        tmp_path,
        before="import os; r, w = os.pipe(); os.close(r); os.dup2(w, 1)",
    )
    assert "pipe" not in finish(process, status=141)[0]
    assert (tmp_path / "shots.json").exists()


def test_a_write_that_ends_after_its_save_has_failed_prints_nothing():
    code = """
import asyncio, os, tensorstore
from vad_jax.cli.main import main
main(["--version"])
os.dup2(1, 2)
promise, write = tensorstore.Promise.new()
async def save():
    async def wait():
        await write
    task = asyncio.ensure_future(wait())
    await asyncio.sleep(0)
    return task
loop = asyncio.new_event_loop()
task = loop.run_until_complete(save())
loop.close()
promise.set_result(0)
print("ended", flush=True)
os._exit(0)
"""
    assert python(code).splitlines()[1:] == ["ended"]


@pytest.mark.slow
def test_the_demos_footage_is_a_dataset(tmp_path):
    manifest, unseen = render_dataset(tmp_path)
    kinds = {(v.split, v.label, bool(v.events)) for v in read_dataset(manifest)}
    assert kinds == {(s, *k) for s in ("train", "test") for k in [("normal", False), ("van", True)]}
    assert count_frames(unseen) == 128


@pytest.mark.slow
def test_the_demos_footage_is_the_same_each_time(tmp_path):
    code = "import sys; from vad_jax.cli.street import *; import vad_jax.cli.street as street\n"
    code += "write_video(Path(sys.argv[1]), street._frames(9, None))"
    for junk in "1", "200":
        python(code, tmp_path / f"{junk}.mp4", MALLOC_PERTURB_=junk)
    assert (tmp_path / "1.mp4").read_bytes() == (tmp_path / "200.mp4").read_bytes()
