import json

import jax
import numpy as np
import pytest

from benchmarks import tables
from tests.helpers import python
from vad_jax import load_i3d
from vad_jax.families import eadn
from vad_jax.families.eadn import EADNRecipe
from vad_jax.families.mil import MILRecipe
from vad_jax.families.top_k import TopKRecipe
from vad_jax.features.extractor import inference_form
from vad_jax.models.crops import CLIP_SHAPE
from vad_jax.training.layouts import ManyRuns
from vad_jax.training.step import compile_steps, initial_state, sample, share
from vad_jax.video.shots import block_histograms


@pytest.mark.slow
def test_the_suite_runs_without_the_rest_of_the_stack(tmp_path):
    absent = "dict.fromkeys(['tensorflow', 'av', 'pydantic', 'pooch', 'tyro', 'sklearn'])"
    code = f"import sys; sys.modules.update({absent}); import benchmarks.__main__"
    printed = python(code, "--toy", "--out", tmp_path / "toy.json")
    parts = json.loads((tmp_path / "toy.json").read_text())["parts"]
    assert {"i3d", "mil", "eadn"} < set(parts)
    assert tables.table(parts) in printed


def test_the_page_shows_the_committed_results():
    assert tables.PAGE.read_text("utf-8") == tables.page()


@pytest.fixture
def for_cuda(monkeypatch):
    """Lowers a function for CUDA, along the path that it takes on a GPU."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    return lambda f, *inputs: jax.export.export(jax.jit(f), platforms=["cuda"])(*inputs)


@pytest.mark.parametrize("crops", ["ten", "center", "dense"])
def test_extraction_lowers_for_cuda(weights, crops, for_cuda):
    clips = jax.ShapeDtypeStruct((16, *CLIP_SHAPE), np.uint8)
    exported = for_cuda(*inference_form(load_i3d(weights), crops, "bfloat16"), clips)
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
    index = sample(recipe, np.arange(2), range(3))
    inputs = initial_state(recipe, examples, np.arange(2)), examples, share(index, index, range(3))
    assert for_cuda(compile_steps(recipe), *inputs).out_avals[-1].shape == (3,)
    many = ManyRuns([recipe] * 2, [jax.device_get(inputs[0])] * 2)
    inputs = many._state, examples, many.deal(np.arange(2), range(3)), many._settings
    assert for_cuda(many._update, *inputs).out_avals[-1].shape == (1, 2, 3)


def test_scoring_lowers_for_cuda(for_cuda):
    pixels, rows = np.ones((2, 16, 224, 224, 3), np.uint8), np.ones((2, 5, 2048), np.float32)
    classifier = initial_state(EADNRecipe(), [], np.arange(2)).variables
    scorer = initial_state(TopKRecipe(), rows, np.arange(2)).variables
    for shape, function, *inputs in [
        ((2, 16, 2048), eadn.embed, classifier, pixels),
        ((2, 1), eadn.classify, classifier, rows),
        ((2, 5), TopKRecipe().logits, scorer, rows),
        ((2, 16, 16, 3, 16), block_histograms, pixels[:, :, :64, :64]),
    ]:
        assert for_cuda(function, *inputs).out_avals[0].shape == shape
