"""UCSD Ped1 or Ped2 as downloaded: folders of frames, and a MATLAB script of the events."""

import re
from pathlib import Path

from vad_jax.data.record import ANOMALY, NORMAL, Span, Video, parse_spans
from vad_jax.errors import InputError
from vad_jax.files import all_below, read_text


def read_ucsd(root: Path) -> list[Video] | None:
    scripts = all_below(root, "Test/UCSDped[12].m")
    if not scripts:
        return None
    if len(scripts) > 1:
        choices = " or ".join(str(script.parents[1]) for script in scripts)
        raise InputError(f"{root}: holds more than one dataset; give {choices}")
    scene, events = scripts[0].parents[1], _events(scripts[0])
    videos = [
        Video(f"Train/{clip.name}", clip, NORMAL, "train")
        for clip in sorted(scene.glob("Train/Train[0-9][0-9][0-9]"))
    ]
    for clip in sorted(scene.glob("Test/Test[0-9][0-9][0-9]")):
        if (spans := events.get(int(clip.name[-3:]))) is None:
            raise InputError(f"{scripts[0]}: has no line for {clip.name}")
        videos.append(Video(f"Test/{clip.name}", clip, ANOMALY if spans else NORMAL, "test", spans))
    return videos


def _events(script: Path) -> dict[int, tuple[Span, ...]]:
    """By clip number, from lines like `TestVideoFile{end+1}.gt_frame = [5:90, 140:200];`."""
    lists = re.findall(r"^[^%\n]*gt_frame\s*=\s*\[(.*?)\]", read_text(script), re.MULTILINE)
    try:
        return dict(enumerate(map(parse_spans, lists), start=1))
    except ValueError as error:
        raise InputError(f"{script}: {error}") from error
