"""Scoring footage with a trained run."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from vad_jax.errors import InputError
from vad_jax.evaluation.calibration import calibrate
from vad_jax.evaluation.events import ALARM, Event, find_events
from vad_jax.families.catalogue import FAMILIES
from vad_jax.families.eadn import EADNRecipe, Mode
from vad_jax.families.exchange import Scorer
from vad_jax.families.recipe import Variables
from vad_jax.files import atomic
from vad_jax.runs.folder import (
    BACKBONE,
    LIVE_THRESHOLD,
    THRESHOLD,
    THRESHOLDS,
    Run,
    read_model,
    read_run,
    write_config,
    write_model,
)
from vad_jax.video.sources import Frames
from vad_jax.video.timeline import RATE
from vad_jax.watching import Update, watch

Footage = str | PathLike[str] | np.ndarray


@dataclass(frozen=True)
class Detection:
    """A score from 0 to 1 and a time in seconds for each frame of the source. 0.5 is the alarm."""

    scores: np.ndarray
    times: np.ndarray
    events: list[Event]
    duration: float


class Detector:
    """Scores videos. It compiles on first use, so keep one for many videos."""

    def __init__(self, run: Run, mode: Mode | None = None) -> None:
        if mode is not None:
            if not isinstance(run.recipe, EADNRecipe):
                raise InputError(f"{run.folder}: only an EADN run has modes; leave out the mode")
            run = replace(run, recipe=replace(run.recipe, mode=mode))
        self.run, self._variables = run, read_model(run)
        self.scorer = scorer_of(run, self._variables)

    @classmethod
    def load(cls, run: str | PathLike[str], mode: Mode | None = None) -> "Detector":
        """Opens what `vad-jax train` or `save` wrote. An EADN run can take another `mode`."""
        return cls(read_run(Path(run)), mode)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes only what scoring needs, into a new folder: a config and safetensors."""
        saved = replace(self.run, folder=Path(folder), data="", features=())
        if saved.folder.is_file() or any(saved.folder.glob("[!.]*")):
            raise InputError(f"{folder}: is not empty; save into a new folder")
        write_config(saved)
        if (self.run.folder / BACKBONE).exists():
            with atomic(saved.folder / BACKBONE) as copy:
                shutil.copyfile(self.run.folder / BACKBONE, copy)
        write_model(saved, self._variables)

    def score(self, source: Footage, fps: float = RATE) -> Detection:
        """Scores a video file, a folder of numbered frames, or an array of frames.

        An array is uint8 RGB [frames, height, width, 3], at `fps`.
        """
        [(_, detection)] = self.score_many([source], fps=fps)
        return detection

    def score_many(
        self, sources: Sequence[Footage], progress: bool = False, fps: float = RATE
    ) -> Iterator[tuple[int, Detection]]:
        """Each source's index and detection, as it finishes. Faster than one by one.

        Sources that cannot be read are raised together, once the others are done.
        """
        found = [
            Path(s) if isinstance(s, str | PathLike) else Frames(np.asarray(s), fps)
            for s in sources
        ]
        for index, raw, timeline in self.scorer.footage(found, "score" if progress else None):
            probabilities, edges = self.calibrate(raw), np.append(timeline.times, timeline.end)
            events = find_events(probabilities, edges, self.run.inputs.classes[1:])
            yield index, Detection(probabilities.sum(1), edges[:-1], events, timeline.end)

    def watch(self, source: str | PathLike[str]) -> Iterator[Update]:
        """Follows an RTSP or HTTP stream, a camera device, or a file played at its own speed."""
        labels, calibrated = self.run.inputs.classes[1:], partial(self.calibrate, live=True)
        return watch(fspath(source), self.scorer.live, calibrated, labels)

    def calibrate(self, probabilities: np.ndarray, live: bool = False) -> np.ndarray:
        """The scorer's own probabilities [frames, classes], with the run's threshold at 0.5."""
        threshold = self._variables.get(THRESHOLD, ALARM)
        if live or self.run.recipe == self.run.recipe.live():
            threshold = self._variables.get(LIVE_THRESHOLD, threshold)
        return calibrate(probabilities, float(threshold))


def scorer_of(run: Run, variables: Variables) -> Scorer:
    model = {name: value for name, value in variables.items() if name not in THRESHOLDS}
    return FAMILIES[run.recipe.family].scorer(run.recipe, model, run.inputs, run.folder / BACKBONE)
