"""Scoring footage with a trained run."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from vad_jax.backbones.formats import write_safetensors
from vad_jax.errors import InputError
from vad_jax.evaluation.calibration import calibrate
from vad_jax.evaluation.events import ALARM, Event, find_events
from vad_jax.files import AnyPath, atomic
from vad_jax.recipes.recipe import Recipe
from vad_jax.runs.feature_scorer import FeatureScorer
from vad_jax.runs.folder import BACKBONE, LIVE_THRESHOLD, MODEL, THRESHOLD, Run, write_config
from vad_jax.runs.settings import read_recipe
from vad_jax.runs.watching import Update, watch
from vad_jax.runs.window_scorer import WindowScorer
from vad_jax.video.sources import AtRate, Frames, Source
from vad_jax.video.timeline import RATE, Damage

Footage = AnyPath | np.ndarray


@dataclass(frozen=True)
class Detection:
    """A score from 0 to 1 and a time in seconds for each frame of the source. 0.5 is the alarm.

    `damage` has the `spans` of frames that did not decode well, and whether it is `partial`.
    """

    scores: np.ndarray
    times: np.ndarray
    events: list[Event]
    duration: float
    damage: Damage


class Detector:
    """Scores videos. It compiles on first use, so keep one for many videos."""

    def __init__(self, run: Run, mode: str | None = None) -> None:
        self._variables = run.variables
        if mode is not None:
            run = replace(run, recipe=read_recipe(run.recipe).check({"mode": mode})[0])
        self.run, self.scorer = run, scorer_of(run)
        self.scorer.use(self._variables)

    @classmethod
    def load(
        cls, run: AnyPath, mode: str | None = None, recipe: type[Recipe] | str | None = None
    ) -> "Detector":
        """Opens what training or `save` wrote, as `Run.load` does. EADN can take another `mode`."""
        return cls(Run.load(run, recipe), mode)

    def save(self, folder: AnyPath) -> None:
        """Writes only what scoring needs, into a new folder: a config and safetensors."""
        saved = replace(self.run, folder=Path(folder), data="", features=())
        if saved.folder.is_file() or any(saved.folder.glob("[!.]*")):
            raise InputError(f"{folder}: is not empty; save into a new folder")
        write_config(saved)
        if (self.run.folder / BACKBONE).exists():
            with atomic(saved.folder / BACKBONE) as copy:
                shutil.copyfile(self.run.folder / BACKBONE, copy)
        write_safetensors(saved.folder / MODEL, self._variables, {})

    def score(self, source: Footage, fps: float | None = None) -> Detection:
        """Scores a video file, a folder of numbered frames, or an array of frames.

        An array is uint8 RGB [frames, height, width, 3]. `fps` is for a source that states no rate:
        an array or a folder, where it is 30 by default, or a raw stream.
        """
        [(_, detection)] = self.score_many([source], fps=fps)
        return detection

    def score_many(
        self, sources: Sequence[Footage], progress: bool = False, fps: float | None = None
    ) -> Iterator[tuple[int, Detection]]:
        """Each source's index and detection, as it finishes. Faster than one by one.

        Sources that cannot be read are raised together, once the others are done.
        """
        found = [as_source(source, fps) for source in sources]
        for index, raw, timeline in self.scorer.footage(found, "score" if progress else None):
            probabilities, edges = self.calibrate(raw), np.append(timeline.times, timeline.end)
            events = find_events(probabilities, edges, self.run.inputs.classes[1:])
            scores = probabilities.sum(1)
            yield index, Detection(scores, edges[:-1], events, timeline.end, timeline.damage)

    def watch(self, source: AnyPath) -> Iterator[Update]:
        """Follows an RTSP or HTTP stream, a camera device, or a file played at its own speed."""
        scorer = scorer_of(replace(self.run, recipe=self.run.recipe.live()))
        scorer.use(self._variables)
        labels, calibrated = self.run.inputs.classes[1:], partial(self.calibrate, live=True)
        return watch(fspath(source), scorer.live(), calibrated, labels)

    def calibrate(self, probabilities: np.ndarray, live: bool = False) -> np.ndarray:
        """The scorer's own probabilities [frames, classes], with the run's threshold at 0.5."""
        if not ((probabilities >= 0) & (probabilities <= 1 + 1e-5)).all():
            raise InputError(
                f"{self.run.folder}: its model gave scores that are NaN or outside 0 to 1"
            )
        threshold = self.run.thresholds.get(THRESHOLD, ALARM)
        if live or self.run.recipe == self.run.recipe.live():
            threshold = self.run.thresholds.get(LIVE_THRESHOLD, threshold)
        return calibrate(probabilities, threshold)


def as_source(footage: Footage, fps: float | None) -> Source:
    if isinstance(footage, str | PathLike):
        return Path(footage) if fps is None else AtRate(Path(footage), fps)
    return Frames(np.asarray(footage), RATE if fps is None else fps)


def scorer_of(run: Run) -> FeatureScorer | WindowScorer:
    """It needs `use(variables)` before it scores."""
    return FeatureScorer(run) if run.recipe.reads == "features" else WindowScorer(run)
