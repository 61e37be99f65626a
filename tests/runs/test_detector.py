import shutil

import numpy as np
import pytest

from tests.helpers import cli, noise, video
from vad_jax import Detector, InputError


@pytest.fixture(scope="module")
def root(weights, tmp_path_factory):
    root = tmp_path_factory.mktemp("detector")
    for split in "train", "test":
        video(root / f"data/{split}/normal/a.mp4", noise(10) // 4)
        video(root / f"data/{split}/glare/a.mp4", noise(12) | 128, rate=25)
    options = ["--weights", shutil.copy(weights, root), "--crops", "center"]
    train = ["train", "mil", "--data", root / "data", "--steps", 30]
    cli(*train, *options, "--out", root / "run")
    cli("extract", root / "data", *options, "--out", root / "features")
    cli(*train, "--features", root / "features", "--out", root / "run-of-features")
    (root / weights.name).unlink()
    return root


@pytest.mark.parametrize("name", ["run", "run-of-features"])
def test_a_run_scores_video_as_it_evaluates_it(root, name, tmp_path, empty_cache):
    cli("eval", root / name)
    expected = np.load(root / name / "scores/test/glare/a.npy")
    moved = shutil.copytree(root / name, tmp_path / "moved")
    found = Detector.load(moved).score(root / "data/test/glare/a.mp4")
    np.testing.assert_allclose(found.scores, expected, atol=1e-6)
    np.testing.assert_allclose(found.times, np.arange(12) / 25)
    assert [(e.start, e.end, e.end_time, e.label) for e in found.events] == [(0, 12, 0.48, None)]


def test_score_writes_a_row_per_frame_and_names_a_bad_video(root, tmp_path):
    (tmp_path / "bad.mp4").touch()
    with pytest.raises(SystemExit, match=r"bad\.mp4"):
        cli("score", root / "run", tmp_path / "bad.mp4", root / "data/test", "--out", tmp_path)
    table = np.genfromtxt(tmp_path / "glare/a.csv", delimiter=",", names=True)
    assert table.dtype.names == ("frame", "time", "score")
    assert table["frame"].tolist() == list(range(1, 13))
    assert "glare/a" in (tmp_path / "events.json").read_text()


def test_a_namesakes_features_are_not_taken(root, tmp_path):
    video(tmp_path / "test/normal/a.mp4", noise(10, seed=1))
    with pytest.raises(SystemExit, match="no features for test/normal/a"):
        cli(
            "eval",
            root / "run",
            "--data",
            tmp_path,
            "--features",
            root / "features",
            "--out",
            tmp_path / "x",
        )


def test_a_saved_detector_travels_and_takes_arrays(root, tmp_path, empty_cache):
    Detector.load(root / "run").save(tmp_path / "saved")
    names = {path.name for path in (tmp_path / "saved").iterdir()}
    assert names == {"config.yaml", "model.safetensors", "backbone.safetensors"}
    detector = Detector.load(tmp_path / "saved")
    found = detector.score(noise(12) | 128, fps=25)
    cli("eval", root / "run")
    np.testing.assert_allclose(
        found.scores, np.load(root / "run/scores/test/glare/a.npy"), atol=1e-6
    )
    np.testing.assert_allclose(found.times, np.arange(12) / 25)
    with pytest.raises(InputError, match="must be uint8 RGB"):
        detector.score(np.zeros((3, 8, 8)))
    with pytest.raises(InputError, match="is not empty"):
        detector.save(root / "run")


def test_a_namesake_never_replaces_earlier_results(root, weights, tmp_path):
    extract = ["extract", "--weights", weights, "--crops=center"]
    for words, file in (["score", root / "run"], "a.csv"), (extract, "a.npy"):
        cli(*words, root / "data/test/glare/a.mp4", "--out", tmp_path)
        before = (tmp_path / file).read_bytes()
        with pytest.raises(SystemExit, match="has the same name as"):
            cli(*words, root / "data/test/normal/a.mp4", "--out", tmp_path)
        assert (tmp_path / file).read_bytes() == before
