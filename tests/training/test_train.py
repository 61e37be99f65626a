import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.helpers import cli, noise, python, video
from vad_jax.runs.checkpoints import Checkpoints
from vad_jax.training import loop


def command(bags, out, *settings, recipe="mil"):
    data = ["--data", bags / "bags.csv", "--features", bags / "features"]
    return ["train", recipe, *data, "--out", out, "--steps", 250, "--hidden", 32, 8, *settings]


def model(run):
    return np.concatenate(
        [x.ravel() for _, x in sorted(load_file(run / "model.safetensors").items())]
    )


def log(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def run(bags, tmp_path_factory):
    cli(*command(bags, out := tmp_path_factory.mktemp("run")))
    return out


def test_video_labels_alone_find_the_events(run):
    cli("eval", run)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["auc_anomalous_videos"] > 0.95
    assert metrics["frames"] == 16 * sum(range(28, 36))
    assert metrics["videos"] == metrics["videos_with_estimated_frames"] == 8
    assert len(np.load(run / "scores/v17.npy")) == 16 * 29


def test_a_run_is_never_overwritten(bags, run, capsys):
    before = (run / "model.safetensors").stat().st_mtime_ns
    cli(*command(bags, run))
    assert "already finished" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="with seed 0, not 1"):
        cli(*command(bags, run, "--seed=1"))
    with pytest.raises(SystemExit, match="not a run's"):
        cli(*command(bags, bags))
    assert (run / "model.safetensors").stat().st_mtime_ns == before


def test_resuming_is_exact(bags, run, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        write = Checkpoints.log

        def interrupt(self, step, **values):
            write(self, step, **values)
            if step == 200:
                raise KeyboardInterrupt

        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Checkpoints, "log", interrupt)
        cli(*command(bags, tmp_path))
    with pytest.raises(SystemExit, match="has not finished"):
        cli("eval", tmp_path)
    cli(*command(bags, tmp_path))
    assert "resuming from step 100" in capsys.readouterr().err
    assert np.array_equal(model(tmp_path), model(run))
    assert [line["step"] for line in log(tmp_path)] == [100, 200, 250]


def test_streaming_gives_the_same_batches(bags, run, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HOST_CACHE_BYTES", 0)
    cli(*command(bags, tmp_path))
    assert len(log(tmp_path)) > len(log(run))
    np.testing.assert_allclose(model(tmp_path), model(run), atol=1e-4)


def test_the_device_count_changes_nothing(bags, tmp_path):
    """Thirty pairs do not divide by four, and this loss gathers across devices."""
    one, four = (command(bags, tmp_path / n, "--steps=20", recipe="sultani") for n in "14")
    cli(*one)
    python("import vad_jax.__main__", *four, JAX_NUM_CPU_DEVICES="4")
    assert log(tmp_path / "4")[0]["loss"] == pytest.approx(log(tmp_path / "1")[0]["loss"], 1e-4)
    np.testing.assert_allclose(model(tmp_path / "4"), model(tmp_path / "1"), atol=1e-3)


def test_training_never_reads_events(bags, run, tmp_path):
    shutil.copytree(bags, tmp_path / "copy")
    (tmp_path / "copy/bags.csv").write_text(
        (bags / "bags.csv").read_text().replace("65-128", "1-2")
    )
    cli(*command(tmp_path / "copy", tmp_path / "run"))
    assert np.array_equal(model(tmp_path / "run"), model(run))


def test_another_tools_features_cannot_score_video(run, tmp_path):
    with pytest.raises(SystemExit, match="trained on another tool's features"):
        cli("score", run, video(tmp_path / "v.mp4", noise(2)), "--out", tmp_path)


def test_eval_on_other_data(run, tmp_path):
    def evaluate(shape, frames=""):
        np.save(tmp_path / "a.npy", np.ones(shape))
        (tmp_path / "m.csv").write_text(f"path,label,frames\na.mp4,normal,{frames}")
        cli(
            "eval",
            run,
            "--data",
            tmp_path / "m.csv",
            "--features",
            tmp_path,
            "--out",
            tmp_path / "out",
        )
        count = len(np.load(tmp_path / "out/scores/a.npy"))
        shutil.rmtree(tmp_path / "out")
        return count

    assert (evaluate((32, 16), 1001), evaluate((5, 16), 91), evaluate((5, 16), 70)) == (
        1001,
        91,
        70,
    )
    for arguments, message in [
        ([(32, 16)], "pooled features do not tell"),
        ([(5, 16), 900], "do not fit the 900 frames"),
        ([(5, 17)], "17 channels"),
    ]:
        with pytest.raises(SystemExit, match=message):
            evaluate(*arguments)
    video(tmp_path / "a.mp4", noise(75))
    assert evaluate((5, 16), 80) == 75
    with pytest.raises(SystemExit, match="needs --out"):
        cli("eval", run, "--data", tmp_path / "m.csv")


def test_no_training_video_is_ever_tested(bags, run, tmp_path):
    def tested(*arguments, out="run"):
        cli("eval", tmp_path / "run", *arguments, "--out", tmp_path / out)
        return {path.stem for path in (tmp_path / out).glob("scores/*")}

    def manifest(name, numbers):
        (tmp_path / name).write_text(
            "path,label\n" + "".join(f"v{n}.mp4,{n % 2}\n" for n in numbers)
        )

    (tmp_path / "features").symlink_to(bags / "features")
    manifest("bags.csv", range(20))
    cli(*command(tmp_path, tmp_path / "run", "--steps=1"))
    assert len(before := tested()) == 4
    manifest("bags.csv", range(24))
    assert tested() == before | {"v20", "v21", "v22", "v23"}
    manifest("bags.csv", range(20))
    assert tested() == before
    manifest("copy.csv", range(20))
    assert (
        tested("--data", tmp_path / "copy.csv", "--features", bags / "features", out="x") == before
    )
    with pytest.raises(SystemExit, match="keeps its own results"):
        tested(out=run)


def test_one_file_cannot_serve_training_and_test(bags, tmp_path):
    (tmp_path / "features").symlink_to(bags / "features")
    (tmp_path / "bags.csv").write_text((bags / "bags.csv").read_text() + "\nnew/v0.mp4,0,test")
    with pytest.raises(SystemExit, match="matches both v0 and new/v0"):
        cli(*command(tmp_path, tmp_path / "run"))
