import json

import jax
import numpy as np
import pytest

from benchmarks import tables
from benchmarks.training import first_variables, unpadded
from tests.helpers import python
from vad_jax import TrainState
from vad_jax.backbones.load import load_backbone
from vad_jax.recipes import eadn
from vad_jax.recipes.eadn import EADNRecipe
from vad_jax.recipes.mil import MILRecipe
from vad_jax.recipes.top_k import TopKRecipe
from vad_jax.training import layouts
from vad_jax.training.layouts import ManyRuns, OneRun
from vad_jax.video.shots import block_histograms


@pytest.mark.slow
def test_the_suite_runs_without_the_rest_of_the_stack(tmp_path):
    absent = (
        "dict.fromkeys(['tensorflow', 'av', 'pydantic', 'pooch', 'tyro', 'sklearn', 'jaxtyping'])"
    )
    code = f"import sys; sys.modules.update({absent}); import benchmarks.__main__"
    printed = python(code, "--toy", "--out", tmp_path / "toy.json")
    parts = json.loads((tmp_path / "toy.json").read_text())["parts"]
    assert {"i3d", "mil", "eadn"} < set(parts)
    assert tables.table(parts) in printed


def test_the_page_shows_the_committed_results():
    assert tables.PAGE.read_text("utf-8") == tables.page()
    assert tables.ACCURACY_PAGE.read_text("utf-8") == tables.accuracy_page()


def test_the_committed_accuracy_meets_its_floors():
    ucf_crime = {name: row["parts"]["all"] for name, row in tables.accuracy("ucf-crime").items()}
    for name, auc, localised, false_alarms in (
        ("mil_paper", 0.81, 0.6, 0.015),
        ("mil", 0.84, 0.68, 0.005),
    ):
        assert ucf_crime[name]["auc"][0] >= auc
        assert ucf_crime[name]["auc_anomalous_videos"][0] >= localised
        assert ucf_crime[name]["false_alarm_rate"][0] <= false_alarms
    halves = tables.accuracy("ped2")["mil"]["parts"].values()
    assert np.mean([half["auc"] for half in halves]) >= 0.85
    assert np.mean([half["auc_anomalous_videos"] for half in halves]) >= 0.55


@pytest.fixture
def for_cuda(monkeypatch):
    """Lowers a function for CUDA, along the path that it takes on a GPU."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(layouts, "_compile", layouts._compile.__wrapped__)
    return lambda f, *inputs: jax.export.export(jax.jit(f), platforms=["cuda"])(*inputs)


@pytest.mark.parametrize("crops", ["ten", "center", "dense"])
def test_extraction_lowers_for_cuda(weights, crops, for_cuda):
    clips = jax.ShapeDtypeStruct((16, 16, 256, 340, 3), np.uint8)
    exported = for_cuda(*load_backbone(weights).inference(crops, "bfloat16"), clips)
    assert exported.out_avals[0].shape == (16, 1 if crops == "center" else 10, 2048)


@pytest.mark.parametrize(
    ("recipe", "examples"),
    [
        (MILRecipe(), np.ones((2, 32, 8), np.float32)),
        (TopKRecipe(), np.ones((2, 32, 8), np.float32)),
        (EADNRecipe(), np.ones((2, 5, 224, 224, 3), np.uint8)),
    ],
)
def test_training_lowers_for_cuda(recipe, examples, for_cuda):
    examples = unpadded(examples, np.arange(2))
    state = jax.device_get(TrainState.create(recipe, examples))
    for layout, count, shape in (OneRun, 1, (3,)), (ManyRuns, 2, (1, 2, 3)):
        layout = layout([recipe] * count, [state] * count)
        inputs = layout.inputs(examples, layout.plan(examples.labels, range(3))[0], None)
        assert for_cuda(layout.update, layout.state, *inputs).out_avals[-1].shape == shape


def test_scoring_lowers_for_cuda(for_cuda):
    pixels, rows = np.ones((2, 16, 224, 224, 3), np.uint8), np.ones((2, 5, 2048), np.float32)
    classifier = first_variables(EADNRecipe(), pixels, np.arange(2))
    scorer = first_variables(TopKRecipe(), rows, np.arange(2))
    for shape, function, *inputs in [
        ((2, 16, 2048), eadn.embed, classifier, pixels),
        ((2, 1), eadn.classify, classifier, rows),
        ((5,), TopKRecipe().predict, scorer, rows[0], np.ones(5, bool)),
        ((2, 16, 16, 3, 16), block_histograms, pixels[:, :, :64, :64]),
    ]:
        assert for_cuda(function, *inputs).out_avals[0].shape == shape
