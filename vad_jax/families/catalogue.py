"""The families, by the name that a recipe gives."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vad_jax.datasets.record import Video
from vad_jax.families import bags, windows
from vad_jax.families.eadn import EADNRecipe
from vad_jax.families.eadn_scoring import EADNScoring
from vad_jax.families.exchange import Inputs, Scorer, TrainingSet
from vad_jax.families.mil import MILRecipe
from vad_jax.families.mil_scoring import MILScoring
from vad_jax.families.recipe import Recipe, Variables


class Family(NamedTuple):
    recipe: type[Recipe]
    training_set: Callable[[Any, Sequence[Video], Sequence[Path]], TrainingSet]
    scorer: Callable[[Any, Variables, Inputs, Path], Scorer]


FAMILIES = {
    MILRecipe.family: Family(MILRecipe, bags.training_set, MILScoring),
    EADNRecipe.family: Family(EADNRecipe, windows.training_set, EADNScoring),
}
