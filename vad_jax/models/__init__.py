"""The networks and their losses, in Flax Linen. Video is [batch, time, height, width, channel]."""

from vad_jax.models.eadn import EADN
from vad_jax.models.i3d import I3DResNet50, fold_batch_norm
from vad_jax.models.scorer import MILScorer

__all__ = ["EADN", "I3DResNet50", "MILScorer", "fold_batch_norm"]
