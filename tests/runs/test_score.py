"""Scoring into a folder, by a detector whose score is a frame's brightness."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

import vad_jax
from tests.helpers import cli, frame_folder, noise, numbered, video
from vad_jax import Detector, InputError, score
from vad_jax.data.sidecar import Extraction, Sidecar, read_sidecar, write_sidecar
from vad_jax.evaluation.events import Event, EventTracker, find_events
from vad_jax.video.clips import Clips
from vad_jax.video.stream import Stack, collect, read_clips
from vad_jax.video.timeline import Damage

BRIGHT = numbered(12) + 200


class ByBrightness(Detector):
    """`after` is called once each video's results have been taken."""

    def __init__(self, after=lambda: None):
        self.run = SimpleNamespace(folder=Path("run"), inputs=SimpleNamespace(classes="nx"))
        self.scorer, self.after = self, after

    def footage(self, sources, title):
        for index, clips, timeline in collect(read_clips(sources, Clips((8, 8), 16), None), Stack):
            yield index, clips[:, :, 0, 0, :1].reshape(-1, 1)[timeline.ticks] / 255, timeline
            self.after()

    def calibrate(self, probabilities):
        return probabilities


def rows(path):
    return json.loads(path.read_text())


def cut_video(path):
    video(path, noise(40) | 128, movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_a_folder_of_frames_takes_a_rate(tmp_path, monkeypatch):
    folder = frame_folder(tmp_path / "frames", BRIGHT)
    np.testing.assert_allclose(ByBrightness().score(folder, fps=4).times, np.arange(12) / 4)
    assert ByBrightness().score(folder).duration == pytest.approx(0.4)
    monkeypatch.setattr(vad_jax, "Detector", lambda *_: ByBrightness(), raising=False)
    monkeypatch.setattr("vad_jax.cli.commands.OpensRun.open", lambda *_: None)
    cli("score", "run", folder, "--fps", 4, "--render", "--out", tmp_path / "out")
    assert rows(tmp_path / "out/events.json")[0]["end_time"] == 3
    assert ByBrightness().score(tmp_path / "out/rendered/frames.mp4").duration == pytest.approx(3)
    with pytest.raises(InputError, match="fps must be above 0"):
        ByBrightness().score(folder, fps=0)


@pytest.mark.parametrize("size", [1, 3, 9])
def test_a_slow_camera_has_one_event_until_it_stops(size):
    edges, tracker = np.array([0, 3, 6, 9, 12, 3600, 3603, 3606.0]), EventTracker("x")
    expected = [Event(0, 5, 0, 18, 1), Event(5, 7, 3600, 3606, 1)]
    scores = np.ones((7, 1))
    assert find_events(scores, edges, "x") == expected
    starts = range(0, 7, size)
    changes = [
        x for n in starts for x in tracker.add(n, scores[n : n + size], edges[n : n + size + 1])
    ]
    assert [event for kind, event in changes + tracker.close() if kind == "end"] == expected


def test_no_bad_video_costs_the_others_their_results(tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    cut_video(folder / "cut.mp4")
    (folder / "link.mp4").symlink_to("absent.mp4")
    (folder / "loop.mp4").symlink_to("loop.mp4")
    with av.open(folder / "colour.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"x264-params": "colormatrix=YCgCo"})
        container.mux(stream.encode(av.VideoFrame(16, 16, "yuv420p")) + stream.encode())
    video(folder / "a.gif", BRIGHT, 10, codec="gif", colour={"format": "rgb8"})
    video(folder / "b.m2v", BRIGHT, codec="mpeg2video")
    video(folder / "c.mjpeg", BRIGHT, codec="mjpeg")
    video(folder / "d.avi", BRIGHT, codec="mpeg4").rename(folder / "d.divx")
    video(folder / "e.265", BRIGHT, codec="libx265")
    with pytest.raises(InputError) as error:
        score(ByBrightness(), folder, out, render=True)
    named = dict(line.split("/")[-1].split(": ") for line in str(error.value).splitlines())
    assert set(named) == {"link.mp4", "loop.mp4", "colour.mp4", "cut.mp4"}
    assert {row["video"] for row in rows(out / "events.json")} == {*"abcde", "cut"}
    [cut] = (row for row in rows(out / "sources.json") if row.get("partial"))
    assert (cut["video"], cut["damaged_frames"]) == ("cut", [[20, 20]])
    assert "cut short" in (out / "report.html").read_text()


def test_the_report_shows_all_that_the_folder_holds(tmp_path):
    first, out = cut_video(tmp_path / "first.mp4"), tmp_path / "out"
    with pytest.raises(InputError):
        score(ByBrightness(), first, out)
    assert list(score(ByBrightness(), video(tmp_path / "second.mp4", BRIGHT), out)) == ["second"]
    page = (out / "report.html").read_text()
    assert "2 videos, 32 frames, 2 events" in page and "cut short" in page
    score(ByBrightness(), video(first, BRIGHT), out)
    page = (out / "report.html").read_text()
    assert "2 videos, 24 frames, 2 events" in page and "cut short" not in page


def test_an_interrupted_score_keeps_what_it_has_finished(tmp_path):
    for name in "ab":
        video(tmp_path / f"in/{name}.mp4", BRIGHT)
    with pytest.raises(KeyboardInterrupt):
        score(ByBrightness(lambda: signal.raise_signal(signal.SIGINT)), tmp_path / "in", tmp_path)
    assert "1 video, 12 frames, 1 event" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_killed_score_keeps_what_it_has_finished(tmp_path):
    for name in "ab":
        video(tmp_path / f"in/{name}.mp4", BRIGHT)
    code = """
import signal, sys
from tests.runs.test_score import ByBrightness, score
score(ByBrightness(lambda: signal.raise_signal(signal.SIGKILL)), *sys.argv[1:])
"""
    line = [sys.executable, "-c", code, tmp_path / "in", tmp_path]
    assert subprocess.run(line, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    [table] = tmp_path.glob("*.csv")
    assert [row["video"] for row in rows(tmp_path / "events.json")] == [table.stem]
    score(ByBrightness(), video(tmp_path / "c.mp4", BRIGHT), tmp_path)
    assert "2 videos, 24 frames, 2 events" in (tmp_path / "report.html").read_text()


def test_features_of_a_cut_video_are_kept_and_it_is_named_every_time(own, tmp_path):
    folder, backbone = cut_video(tmp_path / "in/cut.mp4").parent, f"{own}/tubes.py:backbone"
    (folder / "link.mp4").symlink_to("absent.mp4")
    for _ in range(2):
        with pytest.raises(InputError, match=r"link\.mp4: is a broken link.*\n.*cut\.mp4: only"):
            vad_jax.extract(folder, tmp_path, backbone, "center")
        assert read_sidecar(tmp_path / "cut.npy").damage == Damage([(19, 20)], partial=True)
        assert len(np.load(tmp_path / "cut.npy")) == 1


def test_a_sidecar_keeps_damage_and_opens_without_it(tmp_path):
    made, damage = Extraction("w", "d", "ten", "p"), Damage([(0, 4)], partial=True)
    write_sidecar(file := tmp_path / "v.npy", Sidecar(made, "", "", "", "", 4, [4], damage))
    assert read_sidecar(file).damage == damage
    fields = rows(tmp_path / "v.json")
    assert fields.pop("damage") == {"damaged_frames": [[1, 4]], "partial": True}
    (tmp_path / "v.json").write_text(json.dumps(fields))
    assert read_sidecar(file).damage == Damage()
