import json
import signal

import numpy as np
import pytest

import vad_jax
from tests.runs.small import log
from vad_jax.runs import loop
from vad_jax.runs.log import Log


def train(bags, out, **settings):
    quick = {"steps": 45, "validation": 0.3, "validate_every": 10, "hidden": (), "batch": 4}
    return vad_jax.train("mil_paper", bags / "bags.csv", out, bags / "features", **quick | settings)


@pytest.fixture(scope="module")
def last(bags, tmp_path_factory):
    return train(bags, tmp_path_factory.mktemp("last"))


def test_validation_metrics_and_loss_terms_are_curves(last):
    lines = log(last.folder)
    assert [line["step"] for line in lines if "validation/auc" in line] == [10, 20, 30, 40, 45]
    summary = json.loads((last.folder / "validation.json").read_text())
    assert (summary["step"], summary["auc"]) == (45, lines[-1]["validation/auc"])
    terms = [value for name, value in lines[0].items() if name.startswith("loss/")]
    assert len(terms) == 5 and sum(terms) == pytest.approx(lines[0]["loss"], 1e-5)


def test_the_best_step_is_kept_through_a_stop(bags, last, tmp_path, monkeypatch):
    aucs = iter([0.6, 0.9, 0.9, 0.7, 0.8])  # The latest of the best is step 30.
    monkeypatch.setattr(loop, "validation_metrics", lambda *_: {"auc": next(aucs)})
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(
            Log, "write", lambda _, n, __: n == 30 and signal.raise_signal(signal.SIGTERM)
        )
        train(bags, tmp_path / "best", select="validation")
    best = train(bags, tmp_path / "best", select="validation")
    assert json.loads((best.folder / "validation.json").read_text())["step"] == 30
    monkeypatch.undo()
    np.testing.assert_equal(best.variables, train(bags, tmp_path / "30", steps=30).variables)
    assert not np.array_equal(*(x.variables["params"]["score"]["kernel"] for x in (best, last)))


def test_selecting_needs_both_kinds_of_validation_video(bags, tmp_path):
    for share in 0, 0.1:
        with pytest.raises(vad_jax.InputError, match="raise the setting `validation`"):
            train(bags, tmp_path, select="validation", validation=share)
