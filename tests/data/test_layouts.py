import pytest

from tests import helpers
from vad_jax import InputError
from vad_jax.data.read import read_dataset


def summary(root):
    return {v.name: (v.label, v.split, v.events) for v in read_dataset(root)}


def test_class_folders(tmp_path):
    for name in "Train/Normal/a.mp4", "Train/fight/day/b.avi", "test/fight/c/1.jpg":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert summary(tmp_path) == {
        "Train/Normal/a": ("normal", "train", ()),
        "Train/fight/day/b": ("fight", "train", ()),
        "test/fight/c": ("fight", "test", ()),
    }
    assert summary(tmp_path / "Train") == {
        "Normal/a": ("normal", None, ()),
        "fight/day/b": ("fight", None, ()),
    }
    (tmp_path / "Train/stray.mp4").touch()
    with pytest.raises(InputError, match=r"stray\.mp4: has no label"):
        read_dataset(tmp_path)


def test_folders_with_no_normal_one_ask_which_is_normal(tmp_path):
    for name in "fight", "noFight":
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.mp4").touch()
    with pytest.raises(InputError, match="labelled noFight normal"):
        read_dataset(tmp_path)
    with pytest.raises(SystemExit, match="with --normal"):
        helpers.cli("train", "mil", "--data", tmp_path, "--out", tmp_path / "run")
    assert [x.label for x in read_dataset(tmp_path, ["noFight"])] == ["fight", "normal"]


def test_ucf_crimes_empty_training_list_stands_for_the_rest(tmp_path):
    whole = {(x.source, x.label, x.split) for x in read_dataset(helpers.ucf_crime(tmp_path))}
    (tmp_path / "Anomaly_Detection_splits/Anomaly_Train.txt").write_text("")
    assert {(x.source, x.label, x.split) for x in read_dataset(tmp_path)} == whole
    for source, _, _ in whole:
        source.unlink()
    with pytest.raises(InputError, match="is empty; unpack the videos here, or take the list"):
        read_dataset(tmp_path)


def test_ucf_crime(tmp_path):
    videos = read_dataset(helpers.ucf_crime(tmp_path))
    assert [(v.label, v.split, v.events) for v in videos] == [
        ("Abuse", "train", ()),
        ("normal", "train", ()),
        ("Arson", "test", ((0, 2), (4, 7))),
        ("normal", "test", ()),
    ]
    assert all(video.source.is_file() for video in videos)
    assert videos[3].source.parent.name == "Testing_Normal_Videos_Anomaly"

    listing = tmp_path / "Anomaly_Detection_splits/Anomaly_Train.txt"
    lines = [f"D:\\My data\\{x}".replace("/", "\\") for x in listing.read_text().split()]
    listing.write_bytes("\r\n\r\n".join(lines * 2).encode("utf-8-sig"))
    assert read_dataset(tmp_path) == videos
    (tmp_path / "Test_Annotation.txt").write_text("Arson/Arson002_x264.mp4 6 Arson 1 2 5 7\n")
    assert read_dataset(tmp_path)[2].frames == 6
    listing.write_text("Arson/Arson002_x264.mp4")
    with pytest.raises(InputError, match="in both lists"):
        read_dataset(tmp_path)


def test_ucsd(tmp_path):
    for root in helpers.ucsd(tmp_path), tmp_path:
        assert summary(root) == {
            "Train/Train001": ("normal", "train", ()),
            "Train/Train002": ("normal", "train", ()),
            "Test/Test001": ("anomaly", "test", ((2, 6),)),
            "Test/Test002": ("anomaly", "test", ((0, 2), (4, 5))),
        }
    with pytest.raises(SystemExit, match="a fold K/N"):
        helpers.cli("train", "eadn", "--data", tmp_path, "--out", tmp_path / "run")
    helpers.ucsd(tmp_path, "UCSDped1")
    with pytest.raises(InputError, match=r"UCSDped1 or .*UCSDped2"):
        read_dataset(tmp_path)


def test_avenue(tmp_path):
    for root in helpers.avenue(tmp_path), tmp_path / "Avenue Dataset":
        assert summary(root) == {
            "training_videos/01": ("normal", "train", ()),
            "testing_videos/01": ("anomaly", "test", ((1, 3), (5, 6))),
        }
