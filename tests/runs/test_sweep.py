import json

import numpy as np
import pytest

from tests.helpers import cli
from tests.runs.small import command, log, model
from vad_jax.parallel import devices


@pytest.mark.parametrize(
    ("recipe", "setting", "vmapped"), [("sultani", "within", True), ("mil", "swap", False)]
)
def test_a_member_is_the_run_that_it_would_be_alone(
    recipe, setting, vmapped, bags, tmp_path, monkeypatch, capsys
):
    settings = ["--steps=20", f"--{setting}", "0.2, 0.6", "--seeds", 2]
    with monkeypatch.context() as patch:
        patch.setattr(devices, "on_cpu", lambda: not vmapped)
        cli(*command(bags, tmp_path, *settings, recipe=recipe, verb="sweep"))
    member, alone = tmp_path / f"{setting}=0.6/seed=1", tmp_path / "alone"
    settings = ["--steps=20", f"--{setting}=0.6", "--seed=1"]
    cli(*command(bags, alone, *settings, recipe=recipe))
    np.testing.assert_allclose(model(member), model(alone), atol=1e-3)
    assert log(member)[0]["loss"] == pytest.approx(log(alone)[0]["loss"], 1e-4)
    assert not np.allclose(model(member), model(tmp_path / f"{setting}=0.2/seed=1"), atol=1e-3)

    point = json.loads((tmp_path / "summary.json").read_text())[1]
    files = member.parent.glob("*/metrics.json")
    first, second = (json.loads(file.read_text())["auc"] for file in files)
    spread = {"mean": (first + second) / 2, "deviation": abs(first - second) / 2**0.5}
    assert point["settings"] == {setting: "0.6"}
    assert point["metrics"]["auc"] == pytest.approx(spread)
    assert f"{spread['mean']:.4f} ± " in capsys.readouterr().out
    cli(*command(bags, member, *settings, recipe=recipe))
    assert "already finished" in capsys.readouterr().err


def test_a_wrong_value_stops_a_sweep_before_it_trains(bags, tmp_path):
    with pytest.raises(SystemExit, match=r"dropout is '1\.5'"):
        cli(*command(bags, tmp_path, "--dropout", "0.1,1.5", verb="sweep"))
    assert not list(tmp_path.iterdir())


def test_a_member_that_diverges_does_not_stop_the_others(bags, tmp_path):
    settings = ["--steps=5", "--seeds=1", "--learning-rate", "1e-3,1e30"]
    for _ in range(2):  # The second time, from its checkpoint.
        cli(*command(bags, tmp_path, *settings, verb="sweep"))
    sound, diverged = json.loads((tmp_path / "summary.json").read_text())
    assert sound["metrics"]["auc"]["mean"] > 0 and diverged["metrics"] == {}
