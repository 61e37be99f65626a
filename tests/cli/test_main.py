import tomllib
from pathlib import Path

import pytest

import vad_jax
from tests.helpers import cli, python
from vad_jax.cli.street import render_dataset
from vad_jax.datasets.read import read_dataset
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
        ("train mill --data d --out o", "one of eadn, mil"),
        ("train mil --data d --out o", "d: no such manifest"),
        ("extract v.mp4 --out o", "v.mp4: no such file"),
        ("extract . --out o --steps 3", "unknown argument --steps"),
        ("eval o", "not a run"),
    ],
)
def test_a_mistake_is_one_line(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=f"^vad-jax: .*{message}.*$"):
        cli(*line.split())
    assert not list(tmp_path.iterdir())


def test_the_demos_footage_is_a_dataset(tmp_path):
    manifest, unseen = render_dataset(tmp_path)
    kinds = {(v.split, v.label, bool(v.events)) for v in read_dataset(manifest)}
    assert kinds == {(s, *k) for s in ("train", "test") for k in [("normal", False), ("van", True)]}
    assert count_frames(unseen) == 128
