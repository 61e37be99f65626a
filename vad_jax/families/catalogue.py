"""The families, by the name that a recipe gives."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vad_jax.datasets.record import Video
from vad_jax.families import bag_sets, windows
from vad_jax.families.eadn import EADNRecipe
from vad_jax.families.eadn_scoring import EADNScoring
from vad_jax.families.exchange import Inputs, Scorer, TrainingSet
from vad_jax.families.mil import MILRecipe
from vad_jax.families.mil_scoring import MILScoring
from vad_jax.families.recipe import Recipe, Variables
from vad_jax.families.top_k import TopKRecipe
from vad_jax.features.stored import Features


class Family(NamedTuple):
    recipe: type[Recipe]
    training_set: Callable[[Any, Sequence[Video], Features], TrainingSet]
    scorer: Callable[[Any, Variables, Inputs, Path], Scorer]


FAMILIES = {
    MILRecipe.family: Family(MILRecipe, bag_sets.training_set, MILScoring),
    TopKRecipe.family: Family(TopKRecipe, bag_sets.training_set, MILScoring),
    EADNRecipe.family: Family(EADNRecipe, windows.training_set, EADNScoring),
}
