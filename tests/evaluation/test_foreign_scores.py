import json

import numpy as np
import pytest

from tests.helpers import cli
from vad_jax.evaluation.tables import write_scores

FRAMES = {"a": 640, "b": 1283}


@pytest.fixture
def evaluate(tmp_path):
    rows = "path,label,split,events,frames\nx.mp4,0,train\na.mp4,1,test,321-640,640\n"
    (tmp_path / "m.csv").write_text(rows + "b.mp4,0,test,,1283")
    (tmp_path / "in").mkdir()

    def run(count, save=np.save, high=0.9):
        for name, frames in FRAMES.items():
            late = np.arange(count(frames)) >= count(frames) / 2
            save(tmp_path / "in" / name, np.where(late & (name == "a"), high, 0.1))
        cli("eval", "--scores", tmp_path / "in", "--data", tmp_path / "m.csv", "--out", tmp_path)
        return json.loads((tmp_path / "metrics.json").read_text())

    return run


@pytest.mark.parametrize(
    ("count", "save"),
    [
        (lambda n: n, lambda path, x: write_scores(path.with_suffix(".csv"), x, x)),
        (lambda n: n // 16 * 16, np.save),
        (lambda n: n // 16, lambda path, x: np.save(f"{path}_i3d", x[:, None])),
        (lambda n: 32, lambda path, x: np.savetxt(f"{path}.txt", x)),
        (lambda n: n // 8, lambda path, x: np.save(f"{path}_pred", x)),
        (lambda n: n // 64, lambda path, x: np.savetxt(f"{path}_rgb.mat", x)),
    ],
    ids=["frames", "repeated clips", "clips", "segments", "8 frames", "64 frames"],
)
def test_every_unit_gives_the_same_metrics(count, save, evaluate):
    metrics = evaluate(count, save)
    assert [metrics[k] for k in ("auc", "recall", "false_alarm_rate", "frames")] == [1, 1, 0, 1923]


def test_scores_that_are_no_probabilities_have_no_alarm(evaluate):
    metrics = evaluate(lambda n: n, high=7)
    assert (metrics["auc"], metrics["false_alarm_rate"], metrics["recall"]) == (1, None, None)


def test_one_blank_events_cell_is_named(evaluate, tmp_path):
    with (tmp_path / "m.csv").open("a") as file:
        file.write("\nc.mp4,1,test,,99")
    with pytest.raises(SystemExit, match="c: has no events, though other test videos do"):
        evaluate(lambda n: n)


def test_a_length_that_fits_nothing_is_named(evaluate):
    with pytest.raises(SystemExit, match=r"b\.npy: 700 scores are not one per frame"):
        evaluate(lambda n: min(n, 700))
    with pytest.raises(SystemExit, match=r"a\.npy: holds NaN"):
        evaluate(lambda n: n, high=np.nan)
