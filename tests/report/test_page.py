import shutil

import numpy as np
import pytest

from tests.helpers import cli, decode, numbered, scene, video
from vad_jax.report.page import track
from vad_jax.report.render import render_video

NAMES = ["<img src=x onerror=alert(1)>", "=1+1", "a #b?c%20 \"é\" 'd'"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("report"), ["path\tlabel\tevents"]
    (root / "in").mkdir()
    for n, name in enumerate(NAMES):
        video(root / f"{name}.mp4", scene(120), codec="libx264")
        np.save(root / "in" / f"{name}.npy", np.repeat([0.1, 0.6 + n / 10, 0.2], 40))
        rows.append(f"{name}.mp4\t<script>alert({n})</script>\t41-80")
    (root / "m.csv").write_text("\n".join(rows))
    cli("eval", "--scores", root / "in", "--data", root / "m.csv", "--out", root / "out")
    return root / "out/report.html"


def test_names_stay_text_and_figures_are_saved(report):
    page = report.read_text()
    assert "&lt;img src=x onerror=alert(1)&gt;" in page
    assert "<img src=x" not in page and "<script>alert" not in page
    assert page.count("data:image/jpeg") == 3
    assert sorted(x.name for x in report.parent.glob("figures/*")) == [
        "precision_recall.pdf",
        "roc.pdf",
    ]


@pytest.mark.slow
def test_in_a_browser_it_loads_nothing_and_a_click_seeks(report):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, surprises = browser.new_page(offline=True), []
        for event in "dialog", "pageerror":
            page.on(event, lambda x: surprises.append(x))
        page.on("request", lambda x: x.url.startswith("file:") or surprises.append(x))
        page.goto(report.as_uri())
        assert page.locator("section b").all_text_contents() == NAMES
        assert page.locator(".card b").all_text_contents() == ["0.80", "0.70", "0.60"]
        page.evaluate("HTMLMediaElement.prototype.play = async () => {}")
        for n, place in enumerate([0.25, 0.5, 0.75]):
            curve = page.locator("section svg").nth(n)
            curve.click(position={"x": place * curve.bounding_box()["width"], "y": 9})
            page.wait_for_function(
                f"Math.abs(video.currentTime - {4 * place}) < 0.05", timeout=9000
            )
            page.get_by_role("button").click()
        page.locator(".card").first.click()
        page.wait_for_function("Math.abs(video.currentTime - 4 / 3) < 0.05", timeout=9000)
        assert not surprises


def test_a_one_frame_peak_shows_on_a_long_curve(tmp_path):
    scores = np.zeros(100_000)
    scores[70_100] = 1
    assert np.flatnonzero(track("v", tmp_path, scores).curve).tolist() == [350]


@pytest.mark.parametrize("suffix", ["mp4", "ts", "avi", "h264"])
def test_an_evaluation_shows_the_videos_own_times(suffix, tmp_path):
    """Three frames last long enough to be an event at 10 fps, but not at 30."""
    video(tmp_path / f"v.{suffix}", scene(40), rate=10, codec="libx264")
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/v.npy", np.repeat([0.1, 0.9, 0.1], [20, 3, 17]))
    (manifest := tmp_path / "m.csv").write_text(f"path,label,events\nv.{suffix},fire,21-23")
    cli("eval", "--scores", tmp_path / "in", "--data", manifest, "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "frames 21–23<br>2.0–2.3 s" in page and "40 frames, 4.0 s" in page


def test_the_rendered_video_has_the_picture_above_its_curve(tmp_path):
    source, scores = video(tmp_path / "v.mp4", 20 * numbered(10), 10), np.repeat([0.0, 1.0], 5)
    render_video(tmp_path / "out.mp4", source, track("v", source, scores), scores)
    clips, timeline = decode(tmp_path / "out.mp4", (736, 640))
    frames = np.concatenate(clips)[: timeline.length].astype(int)
    np.testing.assert_allclose(frames[:, 300, 300, 0], 20 * (np.arange(30) // 3), atol=3)
    assert frames[0, 720, 160, 0] > frames[0, 720, 480, 0] + 20  # The area under the curve.
