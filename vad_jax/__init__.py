"""Video anomaly detection in JAX. Names are imported on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vad_jax.backbones.backbone import Backbone
    from vad_jax.backbones.extractor import FeatureExtractor
    from vad_jax.backbones.load import load_i3d, save_i3d
    from vad_jax.data.extract import extract
    from vad_jax.data.read import load_dataset
    from vad_jax.errors import InputError
    from vad_jax.recipes.features import BATCH_AXIS, FeatureRecipe
    from vad_jax.recipes.recipe import Batch, Examples
    from vad_jax.runs.detector import Detector
    from vad_jax.runs.evaluate import evaluate, evaluate_scores
    from vad_jax.runs.folder import Run
    from vad_jax.runs.score import score
    from vad_jax.runs.sweep import sweep
    from vad_jax.runs.train import load_examples, train
    from vad_jax.training.fit import fit
    from vad_jax.training.step import TrainState, sample, train_step

_NAMES = {
    "backbones.backbone": ["Backbone"],
    "backbones.extractor": ["FeatureExtractor"],
    "backbones.load": ["load_i3d", "save_i3d"],
    "data.extract": ["extract"],
    "data.read": ["load_dataset"],
    "errors": ["InputError"],
    "recipes.features": ["BATCH_AXIS", "FeatureRecipe"],
    "recipes.recipe": ["Batch", "Examples"],
    "runs.detector": ["Detector"],
    "runs.evaluate": ["evaluate", "evaluate_scores"],
    "runs.folder": ["Run"],
    "runs.score": ["score"],
    "runs.sweep": ["sweep"],
    "runs.train": ["load_examples", "train"],
    "training.fit": ["fit"],
    "training.step": ["TrainState", "sample", "train_step"],
}
__all__ = [name for names in _NAMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"vad_jax.{module}"), name)
    raise AttributeError(f"module 'vad_jax' has no attribute {name!r}")
