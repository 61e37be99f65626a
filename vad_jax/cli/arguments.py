"""The commands and their arguments. Nothing here imports JAX, so `--help` answers at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import OmitArgPrefixes, Positional, arg

Run = Annotated[Positional[Path], arg(metavar="RUN")]
Recipe = Annotated[Positional[str], arg(metavar="RECIPE")]
Videos = Annotated[Positional[tuple[Path, ...]], arg(metavar="PATH...", help_behavior_hint="")]
Data = Annotated[str, arg(metavar="DATA")]
Folder = Annotated[Path, arg(metavar="DIR")]
Folders = Annotated[tuple[Path, ...], arg(metavar="DIR...", help_behavior_hint="")]
Mode = Annotated[
    Literal["dense", "keyframe"] | None,
    arg(
        metavar="{dense,keyframe}",
        help="For an EADN run: a window per frame, or per keyframe as in the paper.",
        help_behavior_hint="(default: the run's)",
    ),
]


def _optional(metavar: str) -> object:
    return arg(metavar=metavar, help_behavior_hint="")


@dataclass(frozen=True)
class Hosts:
    """For a job on several hosts. SLURM and Open MPI need none of these."""

    coordinator: Annotated[str | None, _optional("HOST:PORT")] = None
    """The address of the first."""
    processes: Annotated[int | None, _optional("N")] = None
    """How many hosts there are."""
    process_id: Annotated[int | None, _optional("I")] = None
    """Which of them this is, from 0."""


@dataclass(frozen=True)
class Demo:
    """Render a small set of videos, then train, evaluate and score on them."""

    out: Folder = Path("demo")
    """The folder for the videos, the run and the scores."""


@dataclass(frozen=True)
class Extract:
    """Write the I3D features [clips, crops, 2048] of each video."""

    paths: Videos
    """Video files, folders of numbered frames, or trees of either."""
    out: Folder
    """The folder for the features. What is already there and up to date is skipped."""
    weights: Annotated[str, arg(metavar="W")] = "kinetics"
    """kinetics, kinetics-nonlocal, imagenet, or a file."""
    crops: Literal["ten", "center", "dense"] = "ten"
    """dense approximates ten, with less work."""
    precision: Annotated[Literal["float32", "bfloat16"] | None, _optional("{float32,bfloat16}")] = (
        None
    )
    """By default, bfloat16 on devices that have it natively."""
    shard: Annotated[str, arg(metavar="I/N")] = "1/1"
    """Extract only the Ith, from 1, of N parts with about as many frames each."""
    hosts: OmitArgPrefixes[Hosts] = Hosts()


@dataclass(frozen=True)
class Train:
    """Train a detector, or continue an unfinished run.

    Any setting of the recipe can follow as an option, such as --seed 1, --steps 2000,
    --weights imagenet, --fold 2/5 or, for speed on a CPU, --crops center.
    """

    recipe: Recipe
    """mil, mil_paper, sultani, eadn, or a YAML file."""
    data: Data
    """A manifest, a folder of class folders, a public dataset's root, or ucsd_ped1, ucsd_ped2 or
    cuhk_avenue, which are downloaded."""
    out: Folder
    """The folder for the run."""
    features: Folders = ()
    """Folders of ready-made features, joined along the channels."""
    profile: bool = False
    """Write a JAX trace of the first steps, for TensorBoard."""
    hosts: OmitArgPrefixes[Hosts] = Hosts()


@dataclass(frozen=True)
class Sweep:
    """Train and evaluate seeds × a grid of settings.

    Settings follow as for train. Commas give several values, as in --learning-rate 1e-4,3e-4.
    """

    recipe: Recipe
    """mil, mil_paper, sultani, eadn, or a YAML file."""
    data: Data
    """As for train."""
    out: Folder
    """The folder for the runs and summary.json."""
    features: Folders = ()
    """Folders of ready-made features, joined along the channels."""
    seeds: int = 5
    """How many seeds each setting gets."""
    hosts: OmitArgPrefixes[Hosts] = Hosts()


@dataclass(frozen=True)
class Eval:
    """Write the metrics, frame scores and report of a run, or of another tool's scores."""

    run: Annotated[Positional[Path | None], _optional("RUN")] = None
    """The folder that train wrote."""
    scores: Annotated[Path | None, _optional("DIR")] = None
    """In place of a run: a folder of scores per frame, clip or segment. Needs --data and --out."""
    data: Annotated[str | None, _optional("DATA")] = None
    """Other data than the run's own. It needs --out."""
    features: Folders = ()
    """Other folders of features than the run's own. They need --out."""
    out: Annotated[Path | None, _optional("DIR")] = None
    """The folder for the results, if not the run's."""
    mode: Mode = None
    hosts: OmitArgPrefixes[Hosts] = Hosts()


@dataclass(frozen=True)
class Score:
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


@dataclass(frozen=True)
class Shots:
    """Write a video's shots, its keyframes, and a plot of the differences between frames."""

    path: Positional[Path]
    """A video file, a folder of numbered frames, or a tree of either."""
    out: Folder
    """The folder for the results. A tree gets one below it for each video."""


@dataclass(frozen=True)
class Watch:
    """Follow live footage, and print a JSON line when an event starts and when it ends."""

    run: Run
    """The folder that train wrote."""
    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """An RTSP or HTTP address, a camera such as /dev/video0, or a file to play at its own speed."""


Command = Demo | Extract | Train | Sweep | Eval | Score | Shots | Watch
