"""The commands and their arguments. Nothing here imports JAX, so `--help` answers at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional


@dataclass(frozen=True, kw_only=True)
class OnHosts:
    coordinator: str | None = None
    """HOST:PORT of the first of several hosts. SLURM and Open MPI need none of these three."""
    processes: int | None = None
    """How many hosts there are."""
    process_id: int | None = None
    """Which of them this is, from 0."""


@dataclass(frozen=True)
class Demo:
    """Render a small set of videos, then train, evaluate and score on them."""

    out: Path = Path("demo")
    """The folder for the videos, the run and the scores."""


@dataclass(frozen=True)
class Extract(OnHosts):
    """Write the I3D features [clips, crops, 2048] of each video."""

    paths: Positional[tuple[Path, ...]]
    """Video files, folders of numbered frames, or trees of either."""
    out: Path
    """The folder for the features. What is already there and up to date is skipped."""
    weights: str = "kinetics"
    """kinetics, kinetics-nonlocal, imagenet, or a file."""
    crops: Literal["ten", "center", "dense"] = "ten"
    """dense approximates ten, with less work."""
    precision: Literal["float32", "bfloat16"] | None = None
    """By default, bfloat16 on devices that have it natively."""
    shard: str = "1/1"
    """I/N: extract only the Ith, from 1, of N parts with about as many frames each."""


@dataclass(frozen=True)
class Train(OnHosts):
    """Train a detector, or continue an unfinished run.

    Any setting of the recipe can follow as an option, such as --seed 1, --steps 2000,
    --weights imagenet, --crops dense or --fold 2/5.
    """

    recipe: Positional[str]
    """mil, mil_paper, sultani, eadn, or a YAML file."""
    data: str
    """A manifest, a folder of class folders, a public dataset's root, or ucsd_ped1, ucsd_ped2 or
    cuhk_avenue, which are downloaded."""
    out: Path
    """The folder for the run."""
    features: tuple[Path, ...] = ()
    """Folders of ready-made features, joined along the channels."""
    profile: bool = False
    """Write a JAX trace of the first steps, for TensorBoard."""


@dataclass(frozen=True)
class Sweep(OnHosts):
    """Train and evaluate seeds × a grid of settings.

    Settings follow as for train. Commas give several values, as in --learning-rate 1e-4,3e-4.
    """

    recipe: Positional[str]
    """mil, mil_paper, sultani, eadn, or a YAML file."""
    data: str
    """As for train."""
    out: Path
    """The folder for the runs and summary.json."""
    features: tuple[Path, ...] = ()
    """Folders of ready-made features, joined along the channels."""
    seeds: int = 5
    """How many seeds each setting gets."""


@dataclass(frozen=True)
class Eval(OnHosts):
    """Write the metrics, frame scores and report of a run, or of another tool's scores."""

    run: Positional[Path | None] = None
    """The folder that train wrote."""
    scores: Path | None = None
    """In place of a run: a folder of scores per frame, clip or segment. Needs --data and --out."""
    data: str | None = None
    """Other data than the run's own. It needs --out."""
    features: tuple[Path, ...] = ()
    """Other folders of features than the run's own. They need --out."""
    out: Path | None = None
    """The folder for the results, if not the run's."""
    mode: Literal["dense", "keyframe"] | None = None
    """For an EADN run: a window per frame, or per keyframe as in the paper."""


@dataclass(frozen=True)
class Score:
    """Write a score for each frame of each video, and the events found."""

    run: Positional[Path]
    """The folder that train wrote."""
    paths: Positional[tuple[Path, ...]]
    """Video files, folders of numbered frames, or trees of either."""
    out: Path
    """The folder for the tables, events.json and report.html."""
    render: bool = False
    """Also write each video with its score drawn under the picture."""
    mode: Literal["dense", "keyframe"] | None = None
    """For an EADN run: a window per frame, or per keyframe as in the paper."""


@dataclass(frozen=True)
class Shots:
    """Write a video's shots, its keyframes, and a plot of the differences between frames."""

    path: Positional[Path]
    """A video file, a folder of numbered frames, or a tree of either."""
    out: Path
    """The folder for the results. A tree gets one below it for each video."""


@dataclass(frozen=True)
class Watch:
    """Follow live footage, and print a JSON line when an event starts and when it ends."""

    run: Positional[Path]
    """The folder that train wrote."""
    source: Positional[str]
    """An RTSP or HTTP address, a camera such as /dev/video0, or a file to play at its own speed."""


Command = Demo | Extract | Train | Sweep | Eval | Score | Shots | Watch
