"""On real data, with real ImageNet weights. docs/results.md has the full-length figures."""

import json

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.cuts import splices, tally
from tests.helpers import CODECS, cli, distance, video
from vad_jax import FeatureExtractor, evaluate
from vad_jax.data.extract import video_features
from vad_jax.data.read import read_dataset, select
from vad_jax.video.decode import count_frames, read_frames
from vad_jax.video.pixels import to_pixels
from vad_jax.video.sources import find_videos

pytestmark = pytest.mark.real


@pytest.mark.parametrize("name", ["baseline", "nonlocal"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 1e-2)])
def test_features_equal_the_fields(data, name, precision, tolerance, tmp_path):
    folder = data / "i3d-reference"
    options = ["--weights", folder / f"{name}.pkl", "--precision", precision]
    cli("extract", folder / "clip", "--out", tmp_path, *options)
    assert (
        distance(np.load(tmp_path / "clip.npy"), np.load(folder / f"{name}-features.npy"))
        < tolerance
    )


@pytest.mark.parametrize("name", ["videos/RoadAccidents017_x264.mp4", "fights/fi077.mp4"])
def test_resizing_gives_pillows_features(data, name):
    extract = FeatureExtractor("imagenet")
    with av.open(data / name) as container:
        images = [
            frame.to_image().resize((340, 256), Image.BILINEAR)
            for frame in container.decode(video=0)
        ]
    expected = extract(np.array(images[:80]).reshape(5, 16, 256, 340, 3))
    [(_, features, _)] = video_features(extract, [data / name])
    norms = np.linalg.norm(features[:5], axis=-1) * np.linalg.norm(expected, axis=-1)
    assert ((features[:5] * expected).sum(-1) / norms).min() >= 0.995


def test_the_datasets_known_counts(data):
    test = select(read_dataset(data / "ucf-crime"), "test")
    truth = np.concatenate([video.truth(video.frames) for video in test])
    assert (len(test), len(truth), truth.sum()) == (290, 1_111_808, 84_338)
    test = select(read_dataset(data / "ucsd/UCSD_Anomaly_Dataset.v1p2/UCSDped2"), "test")
    truth = np.concatenate([video.truth(count_frames(video.source)) for video in test])
    assert (len(test), len(truth), truth.sum()) == (12, 2010, 1648)


def test_our_recipe_on_ucf_crime(data, tmp_path):
    root = data / "ucf-crime"
    features = ["--features", root / "all_rgbs", root / "all_flows"]
    cli("sweep", "mil", "--data", root, *features, "--out", tmp_path)
    [summary] = json.loads((tmp_path / "summary.json").read_text())
    means = {name: spread["mean"] for name, spread in summary["metrics"].items()}
    assert means["auc"] >= 0.84  # Above mil_paper. It does not reach our goal of 0.845.
    assert means["auc_anomalous_videos"] >= 0.68
    assert means["false_alarm_rate"] <= 0.005
    metrics = json.loads((tmp_path / "seed=0/metrics.json").read_text())
    assert metrics["frames"] == 1_111_808
    assert metrics["auc_video_labels"] == pytest.approx(0.816, abs=5e-4)
    copies = {int(name.split("_")[-2]) for name in metrics["equal_to_training"]}
    assert copies >= {203, 217, 597, 603, 621, 634, 641, 894}


@pytest.mark.parametrize(("suffix", "codec"), CODECS)
def test_a_lossy_twin_has_nearly_the_same_features(data, suffix, codec, tmp_path):
    frames = [to_pixels(x) for x, _, _ in read_frames(data / "i3d-reference/clip")]
    twins = [
        video(tmp_path / "clean.mp4", frames),
        video(tmp_path / f"v.{suffix}", frames, codec=codec),
    ]
    found = video_features(FeatureExtractor("imagenet", "center"), twins)
    first, second = (features.ravel() for _, features, _ in found)
    assert first @ second / np.linalg.norm(first) / np.linalg.norm(second) >= 0.99


def test_mil_from_ped2s_frames_to_scored_footage(data, tmp_path):
    quick = ["--weights", "imagenet", "--crops", "center"]
    cli("train", "mil", "--data", data / "ucsd/ped2-odd.csv", *quick, "--out", tmp_path / "odd")
    assert evaluate(tmp_path / "odd")["auc"] >= 0.85
    cli("score", tmp_path / "odd", data / "videos", data / "fights", "--out", tmp_path / "out")
    for name, source in find_videos([data / "videos", data / "fights"]).items():
        with av.open(source) as container:
            frames = sum(1 for _ in container.decode(video=0))
        assert len((tmp_path / f"out/{name}.csv").read_text().splitlines()) == 1 + frames


def test_cuts_in_spliced_clips(data):
    sources = find_videos([data / "videos", data / "fights", data / "ucsd"])
    counts = tally(splices(list(sources.values()), range(100, 120)))
    assert counts["found"] >= 0.95 * counts["cuts"]
    assert counts["false"] <= counts["frames"] / 1000


def test_the_demo(data, tmp_path, capsys):
    cli("demo", "--out", tmp_path)
    assert "generated" in capsys.readouterr().out
    assert json.loads((tmp_path / "scored/events.json").read_text())[0]["video"] == "unseen"
