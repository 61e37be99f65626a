"""The commands and their arguments. Nothing here imports JAX, so `--help` answers at once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

import vad_jax
from vad_jax.cli.printing import follow, show_metrics, show_summary
from vad_jax.errors import InputError, raise_all
from vad_jax.progress import counted, show
from vad_jax.user_code import import_object


def _named(metavar: str) -> Any:
    return arg(metavar=metavar, help_behavior_hint="")


Run = Annotated[Positional[Path], arg(metavar="RUN")]
Videos = Annotated[Positional[tuple[Path, ...]], _named("PATH...")]
Folder = Annotated[Path, arg(metavar="DIR")]
Folders = Annotated[tuple[Path, ...], _named("DIR...")]
Mode = Annotated[Literal["dense", "keyframe"] | None, _named("{dense,keyframe}")]


class Command(ABC):
    @abstractmethod
    def execute(self) -> None: ...


@dataclass(kw_only=True)
class OnHosts(Command):
    coordinator: Annotated[str | None, _named("HOST:PORT")] = None
    """For a job on several hosts, the first one's address. SLURM and Open MPI need none."""
    processes: Annotated[int | None, _named("N")] = None
    """How many hosts there are."""
    process_id: Annotated[int | None, _named("I")] = None
    """Which of them this is, from 0."""


@dataclass(kw_only=True)
class OpensRun(Command):
    recipe: Annotated[str | None, _named("FILE.py:Class")] = None
    """The class of a run that was trained with a recipe of your own."""
    backbone: Annotated[str | None, _named("FILE.py:NAME")] = None
    """The backbone, or its module's class, of a run that was trained with one of your own."""

    def open(self, run: Path) -> "vad_jax.Run":
        if self.backbone:
            import_object(self.backbone)
        return vad_jax.Run.load(run, self.recipe)


@dataclass(kw_only=True)
class Trains(OnHosts):
    recipe: Annotated[Positional[str], arg(metavar="RECIPE")]
    """mil, mil_paper, sultani, eadn, a YAML file, FILE.py:Class or module:Class."""
    data: Annotated[str, arg(metavar="DATA")]
    """A manifest, a folder of class folders, a public dataset's root, or ucsd_ped1, ucsd_ped2 or
    cuhk_avenue, which are downloaded."""
    out: Folder
    """The folder for the results."""
    features: Folders = ()
    """Folders of ready-made features, joined along the channels."""

    def configure(self, words: list[str]) -> None:
        """Reads the recipe, and its settings from the words that are left."""
        from vad_jax.cli.settings import parse_settings

        self.draft, self.settings = parse_settings(self.recipe, words)


@dataclass(kw_only=True)
class Demo(Command):
    """Render a small set of videos, then train, evaluate and score on them."""

    out: Folder = Path("demo")
    """The folder for the videos, the run and the scores."""

    def execute(self) -> None:
        from vad_jax.cli.street import render_dataset

        show("The demo's footage is generated: its figures say nothing of accuracy on real video.")
        manifest, unseen = render_dataset(self.out / "videos")
        run = vad_jax.train("mil", manifest, self.out / "run", weights="imagenet", crops="center")
        Eval(run=run.folder).execute()
        Score(run=run.folder, paths=(unseen,), out=self.out / "scored").execute()


@dataclass(kw_only=True)
class Extract(OnHosts):
    """Write the features [clips, crops, channels] of each video."""

    paths: Videos
    """Video files, folders of numbered frames, or trees of either."""
    out: Folder
    """The folder for the features. What is already there and up to date is skipped."""
    weights: Annotated[str, arg(metavar="W")] = "kinetics"
    """kinetics, kinetics-nonlocal, imagenet, a file, or FILE.py:NAME."""
    crops: Literal["ten", "center", "dense"] = "ten"
    """dense approximates ten, with less work."""
    precision: Annotated[Literal["float32", "bfloat16"] | None, _named("{float32,bfloat16}")] = None
    """By default, bfloat16 on devices that have it natively."""
    shard: Annotated[str, arg(metavar="I/N")] = "1/1"
    """Extract only the Ith, from 1, of N parts with about as many frames each."""

    def execute(self) -> None:
        how = self.weights, self.crops, self.precision
        written = vad_jax.extract(self.paths, self.out, *how, self.shard)
        show(f"extracted {sum(written.values())} of {len(written)} videos to {self.out}")


@dataclass(kw_only=True)
class Train(Trains):
    """Train a detector, or continue an unfinished run.

    Any setting can follow as an option, such as --steps 2000. `train RECIPE --help` lists them.
    """

    profile: bool = False
    """Write a JAX trace of the first steps, for TensorBoard."""

    def execute(self) -> None:
        vad_jax.train(self.draft, self.data, self.out, self.features, self.profile, **self.settings)
        show(f"the run is in {self.out}")


@dataclass(kw_only=True)
class Sweep(Trains):
    """Train and evaluate seeds × a grid of settings.

    Settings follow as for train. Separate a setting's values with commas: --dropout 0.3,0.5.
    """

    seeds: int = 5
    """How many seeds each setting gets."""

    def execute(self) -> None:
        # A pattern may hold commas of its own.
        varied = {k: text for k, text in self.settings.items() if "," in text and k != "group"}
        grid = {name: [x.strip() for x in text.split(",")] for name, text in varied.items()}
        fixed = {name: text for name, text in self.settings.items() if name not in grid}
        summary = vad_jax.sweep(
            self.draft, self.data, self.out, self.features, self.seeds, grid, **fixed
        )
        show_summary(summary, self.recipe)
        show(f"the runs and summary.json are in {self.out}")


@dataclass(kw_only=True)
class Eval(OpensRun, OnHosts):
    """Write the metrics, frame scores and report of a run, or of another tool's scores."""

    run: Annotated[Positional[Path | None], _named("RUN")] = None
    """The folder that train wrote."""
    scores: Annotated[Path | None, _named("DIR")] = None
    """In place of a run: a folder of scores per frame, clip or segment. Needs --data and --out."""
    data: Annotated[str | None, _named("DATA")] = None
    """Other data than the run's own. It needs --out."""
    features: Folders = ()
    """Other folders of features than the run's own. They need --out."""
    out: Annotated[Path | None, _named("DIR")] = None
    """The folder for the results, if not the run's."""
    mode: Mode = None
    """For an EADN run, another mode than its own. It needs --out."""
    normal: Annotated[tuple[str, ...], _named("LABEL...")] = ()
    """The labels of normal footage. All others are then anomalies."""
    group: Annotated[str | None, _named("REGEX")] = None
    """Videos are of one scene if this finds the same text in their names."""
    frames_per_row: Annotated[int | None, _named("N")] = None
    """For another tool's features, where no frame count tells."""

    def execute(self) -> None:
        from vad_jax.video.timeline import CUT_SHORT

        if self.run and not self.scores:
            out = self.out or self.run
            settings = self.normal, self.group, self.frames_per_row
            metrics = vad_jax.evaluate(
                self.open(self.run), self.data, self.features, out, self.mode, None, *settings
            )
        elif (
            self.scores and self.data and self.out and not (self.run or self.features or self.mode)
        ):
            metrics = vad_jax.evaluate_scores(self.scores, self.data, out := self.out, self.normal)
        else:
            raise InputError("give a run, or else --scores DIR --data DATA --out DIR")
        show_metrics(metrics)
        show(f"the report is {out / 'report.html'}")
        raise_all([f"{name}: {CUT_SHORT}" for name in metrics.get("partial_videos", ())])


@dataclass(kw_only=True)
class Score(OpensRun):
    """Write a score for each frame of each video, and the events found."""

    run: Run
    """The folder that train wrote."""
    paths: Videos
    """Video files, folders of numbered frames, or trees of either."""
    out: Folder
    """The folder for the tables, events.json and report.html."""
    render: bool = False
    """Also write each video with its score drawn under the picture."""
    mode: Mode = None
    """For an EADN run: a window per frame, or per keyframe as in the paper."""
    fps: Annotated[float | None, _named("R")] = None
    """The frame rate of folders of frames (30 by default), and of raw streams that state none."""

    def execute(self) -> None:
        detector = vad_jax.Detector(self.open(self.run), self.mode)
        events = vad_jax.score(detector, self.paths, self.out, self.render, self.fps)
        count = counted(sum(map(len, events.values())), "event")
        show(
            f"scored {counted(len(events), 'video')}, with {count}; see {self.out / 'report.html'}"
        )


@dataclass(kw_only=True)
class Shots(Command):
    """Write a video's shots, its keyframes, and a plot of the differences between frames."""

    path: Positional[Path]
    """A video file, a folder of numbered frames, or a tree of either."""
    out: Folder
    """The folder for the results. A tree gets one below it for each video."""

    def execute(self) -> None:
        from vad_jax.report.shot_files import write_all_shots

        for folder, found in write_all_shots(self.path, self.out):
            counts = counted(len(found.shots), "shot"), counted(len(found.keyframes), "keyframe")
            show(f"{folder}: {', '.join(counts)}")


@dataclass(kw_only=True)
class Watch(OpensRun):
    """Follow live footage, and print a JSON line when an event starts and when it ends."""

    run: Run
    """The folder that train wrote."""
    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """An RTSP or HTTP address, a camera such as /dev/video0, or a file to play at its own speed."""

    def execute(self) -> None:
        follow(vad_jax.Detector(self.open(self.run)).watch(self.source))


AnyCommand = Demo | Extract | Train | Sweep | Eval | Score | Shots | Watch
