"""A run is never tested on what it has seen, however that was copied."""

import json
import shutil
from collections import defaultdict

import av
import numpy as np
import pytest
from PIL import Image

import vad_jax
from tests.helpers import cli, noise, video
from vad_jax.data.record import Video
from vad_jax.data.seen import find_originals, trace_videos
from vad_jax.user_code import import_object

CLIPS = range(20)


def clip(number):
    """Four clips in a row come from one fixed camera, with a box that moves differently in each."""
    view = Image.fromarray(noise(1, number // 4, (6, 8))[0]).resize((64, 48), Image.BICUBIC)
    frames = np.repeat(np.array(view)[None], 24, axis=0)
    for time, frame in enumerate(frames):
        frame[number % 4 * 10 :][:6, 2 * time : 2 * time + 6] = (
            frame[number % 4 * 10, 2 * time] ^ 128
        )
    return frames


def place(root, number, name=None):
    return root / ("normal", "theft")[number % 2] / f"{name or f'cam{number // 4}_{number}'}.mp4"


def remux(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as given, av.open(target, "w", format="matroska") as copy:
        track = copy.add_stream_from_template(given.streams.video[0])
        for packet in (x for x in given.demux(video=0) if x.size):
            packet.stream = track
            copy.mux(packet)


@pytest.fixture(scope="module")
def settings(own):
    return {"weights": import_object(f"{own}/tubes.py:backbone"), "crops": "center"}


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    for n in CLIPS:
        video(place(root / "data", n), clip(n), codec="libx264")
    return vad_jax.train("mil", root / "data", root / "run", steps=1, **settings)


def numbers_tested(run, out, *arguments):
    vad_jax.evaluate(run, *arguments, out=out)
    return {int(file.stem.rpartition("_")[2]) for file in out.glob("scores/*/*.npy")}


@pytest.mark.parametrize("copy", ["remuxed", "encoded again", "features alone"])
def test_a_renamed_copy_has_the_same_test_set(copy, run, settings, tmp_path):
    expected, data = numbers_tested(run, tmp_path / "own"), tmp_path / "data"
    for n in CLIPS:
        if copy == "encoded again":
            video(place(data, n, f"x_{n}"), clip(n), codec="mpeg4")
        else:
            remux(place(run.folder.parent / "data", n), place(data, n, f"x_{n}"))
    arguments = [data]
    if copy == "features alone":
        vad_jax.extract(data, tmp_path / "features", **settings)
        rows = [f"{place(data, n, f'x_{n}')},{n % 2}" for n in CLIPS]
        (tmp_path / "m.csv").write_text("\n".join(["path,label", *rows]).replace(f"{data}/", ""))
        shutil.rmtree(data)
        arguments = [tmp_path / "m.csv", tmp_path / "features"]
    assert numbers_tested(run, tmp_path / "out", *arguments) == expected and len(expected) == 4


def test_shared_scenes_are_counted_and_groups_keep_them_apart(run, settings, tmp_path, capsys):
    assert vad_jax.evaluate(run)["videos_sharing_a_scene"] == 4
    assert "4 of 4 test videos share a scene" in capsys.readouterr().err
    grouped = vad_jax.train("mil", run.data, tmp_path, steps=1, group=r"cam\d+", **settings)
    printed = capsys.readouterr().err
    assert "0 of 4 test videos share a scene" in printed
    assert "theft: 6 videos, as anomalous" in printed and "normal: 6 videos, as normal" in printed
    assert vad_jax.evaluate(grouped)["videos_sharing_a_scene"] == 0


def test_clips_of_an_empty_scene_that_differ_only_later_are_no_copies(tmp_path):
    frames = np.repeat(clip(0)[:1], 200, axis=0)
    videos = []
    for n, corner in enumerate([0, 20, 20]):
        frames[180:184, corner : corner + 9, :9] = 255
        videos.append(Video(str(n), video(tmp_path / f"{n}.mp4", frames), "x"))
    first, second, third = trace_videos(videos, defaultdict(list))
    assert find_originals([first, third], [second]) == {"2": "1"}


def test_a_copy_of_the_videos_is_not_extracted_again(run, settings, tmp_path, capsys):
    copy = shutil.copytree(run.data, tmp_path / "scratch", copy_function=shutil.copy)
    again = vad_jax.train("mil", copy, tmp_path / "run", steps=1, **settings)
    assert "extract:" not in capsys.readouterr().err and again.inputs == run.inputs


def test_a_test_video_that_is_cut_short_keeps_its_results(run, tmp_path):
    source = video(tmp_path / "cut.mp4", noise(90), movflags="faststart")
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    (tmp_path / "m.csv").write_text("path,label,events\ncut.mp4,1,11-20 81-90")
    with pytest.raises(SystemExit, match="cut: only the part before the cut"):
        cli("eval", run.folder, "--data", tmp_path / "m.csv", "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["partial_videos"], metrics["level"]) == (["cut"], "frame")
    assert 40 < metrics["frames"] < 50
