import importlib
import json
import resource
import shutil
import signal

import numpy as np
import pytest

import vad_jax
from tests.helpers import cli, noise, video
from tests.runs.small import command, log, model
from vad_jax import Run, train
from vad_jax.parallel import devices
from vad_jax.runs.folder import locked
from vad_jax.runs.log import Log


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


@pytest.mark.parametrize(
    ("number", "stop"), [(signal.SIGTERM, SystemExit(143)), (signal.SIGINT, KeyboardInterrupt())]
)
def test_a_signal_saves_and_resuming_is_exact(
    number, stop, bags, run, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patch, pytest.raises(type(stop)) as raised:
        write = Log.write
        patch.setattr(Log, "write", lambda *a, **k: (write(*a, **k), signal.raise_signal(number)))
        quick = {"steps": 250, "hidden": (32, 8), "learning_rate": 0.003}
        train("mil", bags / "bags.csv", tmp_path, bags / "features", **quick)
    assert raised.value.args == stop.args
    with pytest.raises(SystemExit, match="has not finished"):
        cli("eval", tmp_path)
    with locked(tmp_path), pytest.raises(SystemExit, match="another process is training it"):
        cli(*command(bags, tmp_path))
    with (tmp_path / "log.jsonl").open("a") as file:
        file.write('{"step": 200}\n{"ste')
    cli(*command(bags, tmp_path))
    assert "resuming from step 100" in capsys.readouterr().err
    assert np.array_equal(model(tmp_path), model(run))
    assert [line["step"] for line in log(tmp_path)] == [100, 200, 250]


def test_tensorboard_gets_the_log_and_a_trace(bags, tmp_path):
    from tensorflow.python.summary.summary_iterator import summary_iterator

    cli(*command(bags, tmp_path, "--profile"))
    [file] = tmp_path.glob("tensorboard/events*")
    events = [event for event in summary_iterator(str(file)) if event.summary.value]
    for event, line in zip(events, log(tmp_path), strict=True):
        values = {value.tag: value.simple_value for value in event.summary.value}
        assert {"step": event.step} | values == pytest.approx(line)
        assert line["examples_per_second"] == pytest.approx(30 * line["steps_per_second"])
        assert 0 <= line["input_wait"] <= 1
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))


def test_validation_videos_are_neither_trained_nor_tested_on(bags, run, tmp_path):
    [name] = json.loads((run / "validation.json").read_text())["videos"]
    assert int(name[1:]) in range(0, 16, 2)
    copy = shutil.copytree(bags, tmp_path / "copy")
    np.save(copy / f"features/{name}.npy", np.load(bags / "features/v1.npy"))
    cli(*command(copy, tmp_path / "run"))
    before, after = Run.load(run), Run.load(tmp_path / "run")
    assert after.thresholds["threshold"] > before.thresholds["threshold"] == 0.5
    np.testing.assert_equal(after.variables, before.variables)


def test_a_copy_of_a_training_video_counts_only_in_an_official_split(bags, run, tmp_path):
    def evaluate(rows):
        (tmp_path / "m.csv").write_text(rows)
        return vad_jax.evaluate(run, tmp_path / "m.csv", tmp_path, tmp_path / "o")

    for name, original in ("v3", "v3"), ("new", "v3"), ("other", "v20"):
        shutil.copy(bags / f"features/{original}.npy", tmp_path / f"{name}.npy")
    assert evaluate("path,label\nnew.mp4,1\nother.mp4,0")["videos"] == 1
    metrics = evaluate("path,label,split\nv3.mp4,1,train\nnew.mp4,1,test\nother.mp4,0,test")
    assert (metrics["equal_to_training"], metrics["level"]) == ({"new": "v3"}, "video")
    assert (metrics["videos"], metrics["without_copies"]["videos"]) == (2, 1)


def test_streaming_gives_the_same_batches(bags, run, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CPU_EXAMPLE_BYTES", 0)
    cli(*command(bags, tmp_path))
    assert len(log(tmp_path)) > len(log(run))
    np.testing.assert_allclose(model(tmp_path), model(run), atol=1e-4)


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
    with pytest.raises(SystemExit, match="needs another output folder"):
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
    assert tested() == before  # It is the set that training recorded.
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


def test_a_training_video_that_was_moved_is_not_tested(bags, tmp_path):
    (tmp_path / "features").symlink_to(bags / "features")
    rows = "path,label,split,frames\nv1.mp4,1,train\nv2.mp4,0,test\n"
    source = video(tmp_path / "v0.mp4", noise(192, size=(16, 16)))
    (tmp_path / "bags.csv").write_text(rows + "v0.mp4,0,train")
    cli(*command(tmp_path, tmp_path / "run", "--steps=1"))
    (tmp_path / "test").mkdir()
    source.rename(tmp_path / "test/v0.mp4")
    (tmp_path / "bags.csv").write_text(rows + "test/v0.mp4,0,test")
    cli("eval", tmp_path / "run")
    assert [path.stem for path in tmp_path.glob("run/scores/**/*.npy")] == ["v2"]


def test_a_run_follows_a_copy_of_its_data(bags, run, tmp_path, monkeypatch, capsys):
    first, second = (shutil.copytree(bags, tmp_path / x, copy_function=shutil.copy) for x in "ab")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Log, "write", lambda *_: signal.raise_signal(signal.SIGTERM))
        cli(*command(first, tmp_path / "run"))
    cli(*command(second, tmp_path / "run"))
    assert "resuming from step 100" in capsys.readouterr().err
    assert np.array_equal(model(tmp_path / "run"), model(run))
    cli(*command(first, tmp_path / "run"))
    assert Run.load(tmp_path / "run").data == str(first / "bags.csv")
    np.save(second / "features/v1.npy", np.ones((13, 16), np.float32))
    with pytest.raises(SystemExit, match="holds a run on other data"):
        cli(*command(second, tmp_path / "run"))


def test_examples_that_stream_outlast_a_cleaner_and_a_full_disk(bags, empty_cache, monkeypatch):
    def load():
        videos = vad_jax.load_dataset(bags / "bags.csv")
        return list(vad_jax.load_examples("mil", videos, bags / "features").inputs)

    expected = load()
    monkeypatch.setattr(devices, "CPU_EXAMPLE_BYTES", 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    importlib.import_module("vad_jax.pipeline.records")  # Before files are limited.
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
        with pytest.raises(OSError, match=r"too large: .*examples.*\.bin"):
            load()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for suffix in "bin", "npy", "lock":
        np.testing.assert_array_equal(load(), expected)
        next(empty_cache.glob(f"examples/*.{suffix}"), empty_cache / "x").unlink(missing_ok=True)


def test_rows_of_eight_frames_are_not_taken_for_sixteen(bags, run, tmp_path):
    def evaluate(frames, **settings):
        rows = [f"v{n}.mp4,{n % 2},{'33-64' * (n % 2)},{frames(n)}" for n in range(16, 24)]
        (tmp_path / "m.csv").write_text("\n".join(["path,label,events,frames", *rows]))
        return vad_jax.evaluate(run, tmp_path / "m.csv", bags / "features", tmp_path, **settings)

    with pytest.raises(vad_jax.InputError, match="nothing tells how many frames a row"):
        evaluate(lambda n: "")
    for metrics in evaluate(lambda n: "", frames_per_row=8), evaluate(lambda n: 8 * (12 + n)):
        assert metrics["frames"] == 8 * sum(range(28, 36)) and metrics["auc"] > 0.95
