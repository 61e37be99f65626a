import pytest

from vad_jax import InputError
from vad_jax.video.sources import find_videos, frame_files, name_videos


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_names_keep_what_tells_videos_apart(tmp_path):
    touch(tmp_path, "a.mp4", "a.avi", "b.v2.MP4", "b1.jpg", "x/a.mp4", "x/f/1.png", "._c.mp4")
    touch(tmp_path, "x/f_gt/1.bmp", "y/a.mp4", "y/notes.txt")
    (tmp_path / "y" / "loop").symlink_to(tmp_path)
    assert set(find_videos([tmp_path])) == {"a.avi", "a.mp4", "b.v2", "x/a", "x/f", "y/a"}
    assert set(find_videos([tmp_path / "x/a.mp4", tmp_path / "y/a.mp4"])) == {"x/a", "y/a"}
    assert set(find_videos([tmp_path / "x/f", tmp_path / "x/a.mp4", tmp_path / "x"])) == {"f", "a"}


def test_files_that_are_passed_over_are_named(tmp_path, capsys):
    touch(tmp_path, "a.265", "b.m2v", "c.divx", "d.mjpeg", "e.gif", "f.rm", "g.rm", ".hidden")
    touch(tmp_path, "frames/1.png", "frames/preview.gif")
    assert list(find_videos([tmp_path])) == [*"abcde", "frames"]
    first, second = capsys.readouterr().err.splitlines()
    assert "f.rm and 1 other like it" in first and "preview.gif" in second


def test_no_name_leads_upwards(tmp_path):
    sources = [tmp_path / "../../up.mp4", tmp_path / "x/../in.mp4", tmp_path / "...mp4"]
    assert name_videos([(source, tmp_path) for source in sources]) == ["up", "in", "...mp4"]


def test_frames_are_in_numeric_order_and_of_one_series(tmp_path):
    touch(tmp_path, "img_10.jpg", "img_2.jpg", "img_100.JPG", "cover.jpg")
    assert [f.name for f in frame_files(tmp_path)] == ["img_2.jpg", "img_10.jpg", "img_100.JPG"]
    touch(tmp_path, "flow_2.jpg")
    with pytest.raises(InputError, match="mixes series"):
        frame_files(tmp_path)


def test_a_missing_frame_is_named(tmp_path):
    touch(tmp_path, *(f"{n}.png" for n in (1, 2, 4, 5, 6)))
    with pytest.raises(InputError, match=r"2\.png: the next frame is missing"):
        frame_files(tmp_path)
