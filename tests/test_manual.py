"""Runs the manual's commands and snippets, on miniature data and seeded weights."""

import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from benchmarks import accuracy, approximations, cuts, live, ped2, random_split, tables
from tests import helpers, own
from vad_jax import sweep
from vad_jax.backbones import load
from vad_jax.data import read
from vad_jax.recipes.eadn import EADNRecipe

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
    ucsd = helpers.ucsd(root / "ucsd")
    helpers.ucf_crime(root / "ucf-crime")
    (root / "videos.csv").write_text("path,label,events\nnew.mp4,fight,3-9")
    rows = [f"footage/{('normal', 'fight')[n % 2]}/{n}.mp4,{n % 2}," for n in range(6)]
    rows = [row + ("train," if n < 4 else "test,") + "1-2" * (n % 2) for n, row in enumerate(rows)]
    (root / "split.csv").write_text("\n".join(["path,label,split,events", *rows]))
    (root / "their-scores").mkdir()
    np.save(root / "their-scores/new.npy", np.linspace(0, 1, 20))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.syspath_prepend(own.write_files(root))
        patch.setattr(tables, "RESULTS", shutil.copytree(tables.RESULTS, root / "results"))
        patch.setattr(tables, "ACCURACY_PAGE", Path(shutil.copy(tables.ACCURACY_PAGE, root)))
        patch.setattr(load, "fetch_kinetics", lambda name: weights)
        patch.setattr(load, "fetch_imagenet", lambda: weights)
        patch.setattr(read, "fetch_dataset", lambda name: ucsd)
        patch.setattr("vad_jax.pipeline.public.fetch_dataset", read.fetch_dataset)
        patch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(root / "tfds"))
        patch.setenv("TFDS_DATA_DIR", str(root / "tfds"))
        helpers.cli(*shrink(["train", "mil", "--data", "footage", "--out", "runs/lobby"]))
        yield root


def quick_sweep(*arguments, **settings):
    return sweep(*arguments, **settings | {"steps": 2, "batch": 2})


def run_accuracy(words):
    """On features alone, with both kinds of video in each half of the test set."""
    with pytest.MonkeyPatch.context() as patch, chdir(tempfile.mkdtemp(dir=".")):
        names = [f"{kind}{n}" for n in (1, 2, 3) for kind in ("Arson", "Normal")]
        names = [names[i] for i in (0, 1, 2, 4, 3, 5)]
        for folder in "ucf-crime", "all_rgbs", "all_flows":
            Path(folder).mkdir()
            for n, name in enumerate(names):
                np.save(f"{folder}/{name}.npy", np.random.default_rng(n).random((32, 4)))
        Path("ucf-crime/Anomaly_Train.txt").write_text("\n".join(names[:2]))
        Path("ucf-crime/Anomaly_Test.txt").write_text("\n".join(names[2:]))
        rows = [f"{name} 64 x {'3 9' if 'Arson' in name else '-1 -1'}" for name in names]
        Path("ucf-crime/Test_Annotation.txt").write_text("\n".join(rows))
        patch.setattr(accuracy, "sweep", quick_sweep)
        patch.setattr(accuracy, "ROWS", {x: (*accuracy.ROWS[x][:3], 2) for x in ("mil", "no_eq7")})
        before = tables.accuracy("ucf-crime")
        accuracy.main(words)
    after = tables.accuracy("ucf-crime")
    assert [name for name in after if after[name] != before[name]] == ["mil", "no_eq7"]
    assert tables.ACCURACY_PAGE.read_text("utf-8").count("| odd |") == len(after)


def run_ped2(words):
    for half in words[:2]:
        shutil.copy("split.csv", half)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ped2, "sweep", quick_sweep)
        patch.setattr(ped2, "RECIPES", {"eadn": {"seeds": 1, "frames": 1}})
        before = tables.accuracy("ped2")
        ped2.main(words)
    assert tables.accuracy("ped2")["eadn_keyframe"] != before["eadn_keyframe"]


def run_line(words):
    match words:
        case ["srun", *rest]:
            run_line(rest)
        case ["vad-jax", *rest]:
            helpers.cli(*shrink(rest))
        case ["make", *_]:  # CI and the other tests run these in full.
            subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        case ["python", "-m", "benchmarks.accuracy", *rest]:
            run_accuracy(rest)
        case ["python", "-m", "benchmarks.ped2", *rest]:
            run_ped2(rest)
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


def test_the_script_for_live_video(workspace, capsys):
    live.main("runs/lobby", "new.mp4", "0.03")
    assert re.search(r"lag \d\.\d+ s at most", capsys.readouterr().out)


def test_the_script_for_approximate_modes(workspace, monkeypatch, capsys):
    monkeypatch.setattr(approximations, "MODES", [("center", "float32"), ("center", "bfloat16")])
    monkeypatch.setattr(approximations, "sweep", quick_sweep)
    approximations.main(["footage", "split.csv", "--out", "modes"])
    assert "| `center`, bfloat16 | 1.0000 |" in capsys.readouterr().out


def test_the_script_for_a_random_split(workspace, monkeypatch, capsys):
    monkeypatch.setattr(random_split, "EADNRecipe", lambda: EADNRecipe(steps=2, batch=2, frames=1))
    random_split.main("videos.csv")
    assert re.search(r"'auc': [01]\.\d", capsys.readouterr().out)


def test_the_script_for_cuts(workspace, monkeypatch, capsys):
    monkeypatch.setattr(cuts, "PIECES", 2)
    cuts.main(
        [
            helpers.video(Path(f"cuts/{n}.mp4"), helpers.numbered(1).repeat(40, 0) + n)
            for n in (9, 99)
        ]
    )
    assert "{'cuts': 20, 'found': 20, 'false': 0" in capsys.readouterr().out
