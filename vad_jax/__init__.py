"""Video anomaly detection in JAX. Names are imported on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vad_jax.detector import Detector
    from vad_jax.errors import InputError
    from vad_jax.features.extractor import FeatureExtractor
    from vad_jax.weights.load import load_i3d

__all__ = ["Detector", "FeatureExtractor", "InputError", "load_i3d"]

_HOMES = {
    "Detector": "detector",
    "FeatureExtractor": "features.extractor",
    "InputError": "errors",
    "load_i3d": "weights.load",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vad_jax' has no attribute {name!r}")
    return getattr(import_module(f"vad_jax.{_HOMES[name]}"), name)
