"""Runs the manual's commands and snippets, on miniature data and seeded weights."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import helpers
from vad_jax.datasets import read
from vad_jax.weights import download

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def shrink(words):
    if words[0] in ("train", "sweep"):
        small = ["--batch=2", "--frames=1"] if words[1] == "eadn" else ["--crops=center"]
        return [*words, "--steps=2", *small]
    return [*words, "--crops=center"] if words[0] == "extract" else words


@pytest.fixture(scope="module")
def workspace(weights, tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    for n in range(6):
        helpers.video(
            root / "footage" / ("normal", "fight")[n % 2] / f"{n}.mp4", helpers.noise(3, n)
        )
    helpers.video(root / "new.mp4", helpers.noise(20))
    ped2 = helpers.ucsd(root / "ucsd")
    helpers.ucf_crime(root / "ucf-crime")
    (root / "videos.csv").write_text("path,label,events\nnew.mp4,fight,3-9")
    (root / "their-scores").mkdir()
    np.save(root / "their-scores/new.npy", np.linspace(0, 1, 20))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr(download, "fetch_kinetics", lambda name: weights)
        patch.setattr(download, "fetch_imagenet", lambda: weights)
        patch.setattr(read, "fetch_dataset", lambda name: ped2)
        patch.setattr("vad_jax.pipeline.public.fetch_dataset", read.fetch_dataset)
        patch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(root / "tfds"))
        patch.setenv("TFDS_DATA_DIR", str(root / "tfds"))
        helpers.cli(*shrink(["train", "mil", "--data", "footage", "--out", "runs/lobby"]))
        yield root


def run_line(words):
    match words:
        case ["srun", *rest]:
            run_line(rest)
        case ["vad-jax", *rest]:
            helpers.cli(*shrink(rest))
        case ["make", *_]:  # CI and the other tests run these in full.
            subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        case ["python", "-m", module, *_]:
            subprocess.run([sys.executable, "-m", module, "--help"], cwd=ROOT, check=True)
        case _:
            assert not words or words[0] in ("export", "source")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, workspace):
    text = page.read_text("utf-8")
    for kind, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(code, names := {})
            assert np.isfinite(names.get("value", 0))
            if "faster" in names:
                assert helpers.distance(names["faster"], names["features"]) < 1e-4
        else:
            for line in code.splitlines():
                run_line(shlex.split(line, comments=True))
    for target, _, anchor in (x.partition("#") for x in re.findall(r"\]\((.*?)\)", text)):
        linked = page.parent / (target or page.name)
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
        assert linked.exists() and (not anchor or anchor in slugs), target
