"""What the release with format 1 stored opens, resumes and scores as it did there."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli, noise, python, video
from vad_jax import Detector, evaluate

pytestmark = pytest.mark.slow

RELEASE = "74c2d98"
FEATURES = ["--features", "features", "--steps", 120, "--validation", 0.3]
RUNS = {
    "mil": FEATURES,
    "mil_paper": [*FEATURES, "--standardise"],
    "sultani": [*FEATURES, "--hidden", 16, 4, "--batch", 4],
    "eadn": ["--steps", 3, "--batch", 2, "--frames", 3, "--validation", 0.3, "--mode", "keyframe"],
}
# Each run is also copied as it was at its first checkpoint.
SCRIPT = f"""
import shutil, sys, numpy as np, vad_jax, vad_jax.training.loop as loop
from vad_jax.cli.main import main
assert "release" in vad_jax.__file__
loop.CHECKPOINT_SECONDS, save = 0, loop.save_state
def save_and_copy(run, step, state):
    save(run, step, state)
    if not (copy := run.with_name(run.name + "-unfinished")).exists():
        shutil.copytree(run, copy)
loop.save_state = save_and_copy
main(["extract", "data", "--weights", sys.argv[1], "--crops", "center", "--out", "features"])
for name, settings in {RUNS}.items():
    main(["train", name, "--data", "data", "--out", name, *map(str, settings)])
    main(["eval", name])
    (detector := vad_jax.Detector.load(name)).save(name + "-saved")
    np.save(name, detector.score("new.mp4").scores)
    np.save(name + "-live", np.concatenate([x.scores for x in detector.watch("short.mp4")]))
main(["score", "mil", "new.mp4", "--out", "scored"])
"""


@pytest.fixture(scope="module", autouse=True)
def stored(weights, tmp_path_factory):
    root, project = tmp_path_factory.mktemp("stored"), Path(__file__).parents[2]
    archive = ["git", "archive", RELEASE, "-o", root / "release.tar"]
    if subprocess.run(archive, cwd=project, capture_output=True).returncode:
        pytest.skip("needs the project's git history")
    shutil.unpack_archive(root / "release.tar", release := root / "release", filter="data")
    shutil.move(release / "configs", release / "vad_jax")
    for n in range(10):
        frames = noise(20, n) // 4 + np.uint8([150 * (n % 2), 10 * n, 0])
        video(
            root / f"data/{'test' if n > 7 else 'train'}/{('normal', 'fire')[n % 2]}/{n}.mp4",
            frames,
        )
    video(root / "new.mp4", np.concatenate([noise(24) // 4, frames]))
    video(root / "short.mp4", frames)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        python(SCRIPT, weights, PYTHONPATH=str(release))
        yield


def scores(folder):
    return np.concatenate([np.load(x) for x in sorted(Path(folder).glob("scores/**/*.npy"))])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_and_its_checkpoint(name, capsys):
    expected = scores(name)
    cli("train", name, "--data", "data", "--out", f"{name}-unfinished", *RUNS[name])
    assert "resuming from step" in capsys.readouterr().err
    for run in name, f"{name}-unfinished":
        evaluate(run)
        np.testing.assert_allclose(scores(run), expected, atol=1e-5)


@pytest.mark.parametrize("name", RUNS)
def test_a_saved_detector(name):
    Detector.load(f"{name}-saved").save(f"{name}-saved-again")
    detector = Detector.load(f"{name}-saved-again")
    np.testing.assert_allclose(detector.score("new.mp4").scores, np.load(f"{name}.npy"), atol=1e-5)
    live = np.concatenate([update.scores for update in detector.watch("short.mp4")])
    np.testing.assert_allclose(live, np.load(f"{name}-live.npy"), atol=1e-5)


def test_features_and_a_folder_of_scores(weights, capsys):
    cli("extract", "data", "--weights", weights, "--crops", "center", "--out", "features")
    cli("score", "mil", "new.mp4", "--out", "scored")
    printed = capsys.readouterr().out
    assert "extracted 0 of 10" in printed and "scored 1 video" in printed
