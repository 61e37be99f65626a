"""The commands and their arguments. Nothing here imports JAX, so `--help` answers at once."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro
from tyro.conf import Positional

from vad_jax.errors import InputError


@dataclass(frozen=True)
class Demo:
    """Render a small set of videos, then train, evaluate and score on them."""

    out: Path = Path("demo")
    """The folder for the videos, the run and the scores."""


@dataclass(frozen=True)
class Extract:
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


@dataclass(frozen=True)
class Train:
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


@dataclass(frozen=True)
class Eval:
    """Write a run's metrics and frame scores on test videos."""

    run: Positional[Path]
    """The folder that train wrote."""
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
    """The folder for the tables and events.json."""
    mode: Literal["dense", "keyframe"] | None = None
    """For an EADN run: a window per frame, or per keyframe as in the paper."""


@dataclass(frozen=True)
class Shots:
    """Write a video's shots, its keyframes, and a plot of the differences between frames."""

    path: Positional[Path]
    """A video file, a folder of numbered frames, or a tree of either."""
    out: Path
    """The folder for the results. A tree gets one below it for each video."""


Command = Demo | Extract | Train | Eval | Score | Shots


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        command, rest = tyro.cli(
            Command,
            prog="vad-jax",
            description="Video anomaly detection in JAX.",
            args=arguments,
            return_unknown_args=True,
        )
        if rest and not isinstance(command, Train):
            raise InputError(f"unknown argument {rest[0]}; see vad-jax {arguments[0]} --help")
        if isinstance(command, Extract | Score) and not command.paths:
            raise InputError("no video given; name a file or a folder")
        _run(command, _settings(rest))
    except (InputError, OSError) as error:
        sys.exit(f"vad-jax: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _settings(words: Sequence[str]) -> dict[str, str]:
    """`--hidden 64 8 --standardise` as {"hidden": "64 8", "standardise": "true"}."""
    settings: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("--"):
            name, *values = word[2:].split("=", 1)
            settings[name.replace("-", "_")] = values
        elif settings:
            values.append(word)
        else:
            raise InputError(f"unknown argument {word}; see vad-jax train --help")
    return {name: " ".join(values) or "true" for name, values in settings.items()}


def _run(command: Command, settings: dict[str, str]) -> None:
    from vad_jax.cli import commands

    commands.keep_compiled_programs()
    match command:
        case Demo():
            commands.demo(command.out)
        case Extract():
            commands.extract(**vars(command))
        case Train():
            commands.train(**vars(command), settings=settings)
        case Eval():
            commands.evaluate(**vars(command))
        case Score():
            commands.score(**vars(command))
        case Shots():
            commands.shots(**vars(command))
