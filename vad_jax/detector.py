"""Scoring footage with a trained run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from vad_jax.errors import InputError
from vad_jax.evaluation.events import Event, find_events
from vad_jax.families.catalogue import FAMILIES
from vad_jax.families.eadn import EADNRecipe, Mode
from vad_jax.runs.folder import BACKBONE, Run, read_model, read_run


@dataclass(frozen=True)
class Detection:
    """A score from 0 to 1 and a time in seconds for each frame of the source. 0.5 is the alarm."""

    scores: np.ndarray
    times: np.ndarray
    events: list[Event]


class Detector:
    """Scores videos. It compiles on first use, so keep one for many videos."""

    def __init__(self, run: Run, mode: Mode | None = None) -> None:
        if mode is not None:
            if not isinstance(run.recipe, EADNRecipe):
                raise InputError(f"{run.folder}: only an EADN run has modes; leave out the mode")
            run = replace(run, recipe=replace(run.recipe, mode=mode))
        self.run = run
        scorer = FAMILIES[run.recipe.family].scorer
        self.scorer = scorer(run.recipe, read_model(run), run.inputs, run.folder / BACKBONE)

    @classmethod
    def load(cls, run: str | PathLike[str], mode: Mode | None = None) -> "Detector":
        """Opens the folder that `vad-jax train` wrote. An EADN run can take another `mode`."""
        return cls(read_run(Path(run)), mode)

    def score(self, source: str | PathLike[str]) -> Detection:
        """Scores a video file or a folder of numbered frames."""
        [(_, detection)] = self.score_many([source])
        return detection

    def score_many(
        self, sources: Sequence[str | PathLike[str]], progress: bool = False
    ) -> Iterator[tuple[int, Detection]]:
        """Each source's index and detection, as it finishes. Faster than one by one.

        Sources that cannot be read are raised together, once the others are done.
        """
        scored = self.scorer.footage([Path(s) for s in sources], "score" if progress else None)
        for index, probabilities, timeline in scored:
            edges = np.append(timeline.times, timeline.end)
            events = find_events(probabilities, edges, self.run.inputs.classes[1:])
            yield index, Detection(probabilities.sum(1), edges[:-1], events)
