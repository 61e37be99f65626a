import numpy as np

from tests.helpers import cli
from vad_jax.backbones.formats import write_safetensors

# A run of format 1 with none of the optional settings and files.
CONFIG = """format: 1
recipe: {{family: mil, seed: 0, fold: null, steps: 1, hidden: [], score_clips: true}}
data: {bags}/bags.csv
features: [{bags}/features]
inputs: {{fingerprint: x, classes: [normal, anomaly], channels: [16], extractions: [null]}}
"""


def test_the_barest_run_of_format_1_opens(bags, tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG.format(bags=bags))
    (tmp_path / "trained_on.json").write_text("{}")
    layer = {"kernel": np.eye(16, 1, dtype="f4"), "bias": np.zeros(1, "f4")}
    write_safetensors(tmp_path / "model.safetensors", {"params": {"score": layer}}, {})
    cli("eval", tmp_path)
    clips = np.load(bags / "features/v17.npy")
    expected = 1 / (1 + np.exp(-clips[:, 0] / np.linalg.norm(clips, axis=1)))
    np.testing.assert_allclose(np.load(tmp_path / "scores/v17.npy"), expected.repeat(16), 1e-5)
