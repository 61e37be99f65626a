import threading

import numpy as np
import pytest
from PIL import Image

from tests.helpers import decode, frame_folder, noise, numbered, python, video
from vad_jax import InputError
from vad_jax.video.clips import Clips
from vad_jax.video.stream import Stack, collect, read_clips


def shown(source):
    """The source frame at each tick."""
    clips, timeline = decode(source)
    return clips[:, :, 0, 0, 0].ravel()[: timeline.length].tolist()


@pytest.mark.parametrize("count", [1, 15, 16, 17])
def test_the_last_clip_repeats_its_final_frame(count, tmp_path):
    clips, timeline = decode(video(tmp_path / "v.mp4", numbered(count)))
    expected = np.minimum(np.arange(-(-count // 16) * 16), count - 1)
    assert np.array_equal(clips[:, :, 0, 0, 0].ravel(), expected)
    np.testing.assert_allclose(timeline.times, np.arange(count) / 30)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_rates_are_resampled_by_timestamp(suffix, tmp_path):
    frames = numbered(12)
    assert shown(video(tmp_path / f"a.{suffix}", frames, 30)) == list(range(12))
    assert shown(video(tmp_path / f"b.{suffix}", frames, 10)) == [n // 3 for n in range(36)]
    assert shown(video(tmp_path / f"c.{suffix}", frames, 60)) == list(range(0, 12, 2))


@pytest.mark.parametrize("suffix", ["mp4", "avi", "h264"])
def test_reordered_frames_keep_their_times(suffix, tmp_path):
    panning = [np.roll(noise(1)[0], n, axis=1) for n in range(90)]
    _, timeline = decode(video(tmp_path / f"v.{suffix}", panning, codec="libx264"))
    np.testing.assert_allclose(timeline.times, np.arange(90) / 30, atol=1e-3)


def test_a_late_start_and_a_long_gap(tmp_path):
    times = [5000, 5100, 3_605_000, 3_605_100]
    source = video(tmp_path / "v.mkv", numbered(4), 10, times)
    assert shown(source)[:67] == [0] * 3 + [1] * 60 + [2] * 3 + [3]
    np.testing.assert_allclose(decode(source)[1].times, [0, 0.1, 3600, 3600.1])


def test_lossless_twins_give_the_same_pixels(tmp_path):
    frames = noise(12)
    folder = frame_folder(tmp_path / "frames", frames)
    for litter in "._1.png", ".DS_Store", "Thumbs.db":
        (folder / litter).write_text("litter")
    turned = video(tmp_path / "turned.mp4", np.rot90(frames, -1, (1, 2)), rotation=90)
    expected, _ = decode(video(tmp_path / "odd: 100%d é.MP4", frames))
    for twin in folder, turned:
        assert np.array_equal(decode(twin)[0], expected)


def test_sixteen_bit_frames_are_scaled(tmp_path):
    frames = noise(2, size=(32, 32))[..., 0]
    clips, _ = decode(frame_folder(tmp_path, frames.astype(np.uint16) * 257, "{}.tif"))
    assert np.array_equal(clips[0, :2, ..., 1], frames)


@pytest.mark.parametrize("size", [(240, 320), (1080, 1920), (241, 359)])
def test_resizing_is_pillows(size, tmp_path):
    frames = noise(1, size=size)
    expected = np.asarray(Image.fromarray(frames[0]).resize((340, 256), Image.BILINEAR), int)
    clips, _ = decode(frame_folder(tmp_path, frames), (256, 340))
    assert np.abs(clips[0, 0] - expected).mean() < 0.5


def test_bad_videos_are_named_after_the_good_ones_finish(tmp_path):
    good = video(tmp_path / "good.mp4", noise(40), movflags="faststart")
    (tmp_path / "cut.mp4").write_bytes(good.read_bytes()[: good.stat().st_size // 2])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    (frame_folder(tmp_path / "frames", noise(20)) / "3.png").write_text("not a picture")
    sources = [tmp_path / n for n in ("cut.mp4", "empty.mp4", "list.mp4", "frames", "good.mp4")]
    finished = []
    with pytest.raises(InputError) as error:
        for index, _, _ in collect(read_clips(sources, Clips((8, 8), 16), None), Stack):
            finished.append(index)
    assert sorted(finished) == [0, 4]
    for part in (
        "empty.mp4: not a",
        "list.mp4: not a",
        "3.png: not a",
    ):
        assert part in str(error.value)


@pytest.mark.parametrize("suffix", ["mkv", "avi"])
def test_a_video_that_stops_short_of_its_header_is_partial(suffix, tmp_path):
    source = video(tmp_path / f"v.{suffix}", noise(90), codec="mpeg4")
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    _, timeline = decode(source)
    assert timeline.damage.partial and 35 < len(timeline.times) < 50


def test_a_program_can_end_in_the_middle_of_a_video(tmp_path):
    code = """
import pathlib, sys
from vad_jax.video.stream import Clips, read_clips
clips = read_clips([pathlib.Path(sys.argv[1])], Clips((8, 8), 16), None)
print(next(clips)[0])
"""
    assert python(code, video(tmp_path / "v.mp4", numbered(250))) == "0\n"


def test_leaving_early_leaves_no_thread(tmp_path):
    before = threading.active_count()
    clips = read_clips([video(tmp_path / "v.mp4", numbered(250))] * 5, Clips((8, 8), 16), None)
    next(clips)
    clips.close()
    assert threading.active_count() <= before + 1  # tqdm keeps one for the whole process.


def test_ped1s_truncated_frame_repeats_its_neighbour(tmp_path, capsys):
    folder = frame_folder(tmp_path / "Test017", numbered(143)[..., 0], "{:03}.tif")
    (folder / "142.tif").write_bytes((folder / "142.tif").read_bytes()[:500])
    assert shown(folder)[-4:] == [139, 140, 140, 142]
    assert "142.tif is truncated" in capsys.readouterr().err
