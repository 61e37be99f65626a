"""Files as cameras and people make them, each beside its clean twin."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.helpers import CODECS, decode, frame_folder, noise, numbered, scene, video
from vad_jax import InputError
from vad_jax.video.decode import count_frames, frame_near
from vad_jax.video.pixels import to_pixels
from vad_jax.video.sources import AtRate
from vad_jax.video.timeline import Damage

FRAMES = scene(20)
SIZE = FRAMES.shape[1:3]


def error(source, frames=FRAMES):
    """The mean distance in grey levels from the frames that went in."""
    clips, timeline = decode(source, SIZE)
    assert len(timeline.times) == len(frames) and not timeline.damage.found
    return np.abs(np.concatenate(clips)[timeline.ticks].astype(int) - frames).mean()


@pytest.mark.parametrize(("suffix", "codec"), CODECS)
def test_containers_and_codecs(suffix, codec, tmp_path):
    assert error(video(tmp_path / f"v.{suffix}", FRAMES, codec=codec)) < 4


@pytest.mark.parametrize(
    "colour",
    [
        {"format": "yuv420p10le"},
        {"format": "yuv444p", "dst_color_range": "JPEG"},
        {"format": "yuv420p", "dst_colorspace": "itu709"},
        {"format": "yuv420p10le", "dst_colorspace": "itu709", "dst_color_range": "JPEG"},
    ],
)
def test_depth_range_and_colour_matrix(colour, tmp_path):
    assert error(video(tmp_path / "v.mp4", FRAMES, codec="libx264", colour=colour)) < 4


def test_grey_odd_and_portrait_video(tmp_path):
    grey = FRAMES[..., :1].repeat(3, -1)
    assert error(video(tmp_path / "g.mkv", grey, codec="ffv1", colour={"format": "gray"}), grey) < 1
    for size in (33, 47), (75, 21):
        frames = noise(3, size=size)
        clips, _ = decode(video(tmp_path / "odd.mp4", frames), size)
        assert np.array_equal(clips[0, :3], frames)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation(turns, tmp_path):
    turned = np.rot90(FRAMES, -turns, (1, 2))
    assert error(video(tmp_path / "v.mov", turned, rotation=90 * turns)) == 0


def test_a_photos_orientation(tmp_path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(np.rot90(FRAMES[0])).save(tmp_path / "1.png", exif=exif)
    assert error(tmp_path, FRAMES[:1]) == 0


def test_sound_and_a_cover_come_first(tmp_path):
    with av.open(tmp_path / "v.mp4", "w") as container:
        sound, cover = container.add_stream("aac", 8000), container.add_stream("mjpeg")
        cover.cctx.width, cover.cctx.height, cover.cctx.pix_fmt = 16, 16, "yuvj420p"
        cover.disposition = av.stream.Disposition.attached_pic
        with av.open(video(tmp_path / "plain.mp4", FRAMES)) as plain:
            pictures = container.add_stream_from_template(plain.streams.video[0])
            container.mux(cover.encode(av.VideoFrame(16, 16, "yuvj420p")) + cover.encode())
            for packet in (x for x in plain.demux() if x.size):
                packet.stream = pictures
                container.mux(packet)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), "f4"), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(sound.encode(silence) + sound.encode())
    assert error(tmp_path / "v.mp4") == 0


@pytest.mark.parametrize("suffix", ["h264", "ts"])
def test_a_size_that_changes_midway(suffix, tmp_path):
    parts = FRAMES[:10], FRAMES[10:].repeat(2, 1).repeat(2, 2)
    files = [video(tmp_path / f"{n}.{suffix}", x, codec="libx264") for n, x in enumerate(parts)]
    (joined := tmp_path / f"v.{suffix}").write_bytes(b"".join(x.read_bytes() for x in files))
    assert error(joined) < 4
    np.testing.assert_allclose(decode(joined)[1].times, np.arange(20) / 30, atol=1e-3)


@pytest.mark.parametrize("rate", [5, Fraction(30000, 1001), 120])
def test_times_are_the_sources_own(rate, tmp_path):
    clips, timeline = decode(video(tmp_path / "v.mp4", numbered(24), rate))
    np.testing.assert_allclose(timeline.times, np.arange(24) / float(rate), atol=1e-4)
    assert timeline.length == round(24 * 30 / rate)
    assert timeline.frames_per_clip(16).sum() == 24 and len(clips) == -(-timeline.length // 16)


@pytest.mark.parametrize("claimed", [0, 7, 4000])
def test_a_header_with_a_wrong_count(claimed, tmp_path):
    data = bytearray((source := video(tmp_path / "v.avi", FRAMES)).read_bytes())
    for field in data.index(b"avih") + 24, data.index(b"strh") + 40:
        assert struct.unpack_from("<I", data, field) == (20,)
        struct.pack_into("<I", data, field, claimed)
    source.write_bytes(data)
    assert error(source) == 0


@pytest.mark.parametrize("suffix", ["JPG", "png", "bmp", "tiff"])
def test_folders_of_frames(suffix, tmp_path):
    assert error(frame_folder(tmp_path, FRAMES, f"cam 2 frame{{}}.{suffix}")) <= 3 * (
        suffix == "JPG"
    )


@pytest.mark.parametrize("suffix", ["mp4", "ts", "h264"])
def test_damage_in_the_middle_is_not_passed_off_as_whole(suffix, tmp_path, capsys):
    data = bytearray(
        (source := video(tmp_path / f"v.{suffix}", scene(60), codec="libx264")).read_bytes()
    )
    data[len(data) // 2 : len(data) // 2 + 100] = bytes(100)
    source.write_bytes(data)
    damage = Damage()
    assert count_frames(source, damage) == 60
    [(start, end)] = damage.spans
    assert 10 < start < 40 and end == 60 and not damage.partial
    assert f"v.{suffix}: frames {start + 1}-60 are damaged" in capsys.readouterr().err


def test_frames_past_the_limit_are_refused(tmp_path):
    data = bytearray((source := video(tmp_path / "v.avi", FRAMES, codec="ffv1")).read_bytes())
    struct.pack_into("<II", data, data.index(b"strf") + 12, 9000, 9000)
    source.write_bytes(data)
    Image.new("1", (9000, 9000)).save(frame_folder(tmp_path / "frames", []) / "1.png")
    for path in source, tmp_path / "frames":
        with pytest.raises(InputError, match="over the limit of 8192×8192"):
            decode(path)


def test_an_8k_video_is_within_the_limit(tmp_path):
    grey = np.full((1, 4320, 7680, 3), 128, np.uint8)
    clips, _ = decode(video(tmp_path / "v.avi", grey, codec="mjpeg"))
    assert np.abs(clips.astype(int) - 128).max() < 4


def test_a_playlist_opens_nothing(server, tmp_path):
    folder, address = server
    video(folder / "v.ts", FRAMES)
    lines = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}/v.ts\n#EXT-X-ENDLIST\n"
    for name, place in ("a.m3u8", address), ("b.mp4", address), ("c.m3u8", folder):
        (tmp_path / name).write_text(lines.format(place))
        with pytest.raises(InputError, match="not a readable video"):
            decode(tmp_path / name)
    with pytest.raises(InputError, match="no such file"):
        decode(type(tmp_path)(f"{address}/v.ts"))


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_seeking_finds_a_thumbnail(name, tmp_path):
    frame = frame_near(video(tmp_path / name, numbered(100)), 0.6)
    assert abs(int(to_pixels(frame)[0, 0, 0]) - 60) <= 1


def test_a_cut_matroska_file_without_tags_is_partial(tmp_path):
    data = (
        (source := video(tmp_path / "v.mkv", noise(90)))
        .read_bytes()
        .replace(b"DURATION", b"SOMETHIN")
    )
    source.write_bytes(data)
    assert count_frames(source) == 90
    source.write_bytes(data[: len(data) // 2])
    damage = Damage()
    assert 35 < count_frames(source, damage) < 50 and damage.partial


@pytest.mark.parametrize("rate", [5, 12, 25, 60])
@pytest.mark.parametrize(("suffix", "codec"), [("h264", "libx264"), ("m2v", "mpeg2video")])
def test_a_raw_stream_plays_at_the_rate_that_it_states(suffix, codec, rate, tmp_path):
    source = video(tmp_path / f"v.{suffix}", FRAMES, rate, codec=codec)
    for given in source, AtRate(source, 7):
        np.testing.assert_allclose(decode(given)[1].times, np.arange(20) / rate)


def test_a_raw_stream_that_states_no_rate_takes_ours(tmp_path, capsys):
    source = video(tmp_path / "v.mjpeg", FRAMES, codec="mjpeg")
    assert decode(AtRate(source, 10))[1].end == pytest.approx(2)
    assert not capsys.readouterr().err
    assert decode(source)[1].end == pytest.approx(0.8)
    assert "states no frame rate; assuming 25 fps" in capsys.readouterr().err


def test_the_default_track_is_read(tmp_path):
    with av.open(tmp_path / "v.mkv", "w") as container:
        tracks = [container.add_stream("mpeg4", 30) for _ in range(2)]
        tracks[1].disposition = av.stream.Disposition.default
        for track, count in zip(tracks, [3, 8], strict=True):
            for index in range(count):
                (frame := av.VideoFrame(16, 16, "yuv420p")).pts = index
                container.mux(track.encode(frame))
            container.mux(track.encode())
    assert count_frames(tmp_path / "v.mkv") == 8


def test_an_avi_that_was_written_to_a_pipe_is_whole(tmp_path):
    data = bytearray((source := video(tmp_path / "v.avi", FRAMES)).read_bytes())
    for field in 4, data.index(b"movi") - 4:
        struct.pack_into("<I", data, field, 0xFFFFFFFF)
    struct.pack_into("<I", data, data.index(b"strh") + 40, 1 << 30)
    source.write_bytes(data[: data.rindex(b"idx1")])
    assert error(source) == 0


def test_frames_named_by_the_clock(tmp_path):
    for name, frame in zip([125957, 125958, 125959, 130000, 130001], FRAMES, strict=False):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    assert error(tmp_path, FRAMES[:5]) == 0
