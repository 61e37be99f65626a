"""UCF-Crime as downloaded: its two lists, its annotation, and its videos wherever they lie."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from vad_jax.data.record import NORMAL, Span, Split, Video, to_span
from vad_jax.errors import InputError
from vad_jax.files import find_below, read_text
from vad_jax.video.sources import walk, without_suffix

LISTS: dict[Split, str] = {"train": "Anomaly_Train.txt", "test": "Anomaly_Test.txt"}
# The last two circulate beside the official one, and have the frame count in the second column.
ANNOTATIONS = ("Temporal_Anomaly_Annotation*.txt", "Test_Annotation.txt", "Train_Annotation.txt")


def read_ucf_crime(root: Path) -> list[Video] | None:
    lists = {split: find_below(root, name) for split, name in LISTS.items()}
    if not any(lists.values()):
        return None
    events, counts = _annotations(root)
    on_disk = defaultdict(list)
    for source in walk(root):
        on_disk[without_suffix(source.name)].append(source)

    videos: dict[str, Video] = {}
    for split, file in lists.items():
        if file is None:
            raise InputError(f"{root}: {LISTS[split]} is missing; it comes with UCF-Crime")
        for listed in [x for _, x, _ in _lines(file)] or _the_rest(
            root, file, lists["test"], on_disk
        ):
            stem = without_suffix(listed.name)
            label = NORMAL if stem.lower().startswith(NORMAL) else re.split(r"\d", stem)[0]
            if split == "test" and label != NORMAL and not events.get(stem):
                raise InputError(f"{root}: no {ANNOTATIONS[0]} gives the events of {stem}")
            # The download holds some normal videos twice: prefer the folder that the list names.
            copies = sorted(on_disk[stem], key=lambda path: path.parent.name != listed.parent.name)
            name = "/".join([*listed.parts[-2:-1], stem]).lstrip("./")
            source = copies[0] if copies else root / f"{name}.mp4"
            video = Video(name, source, label, split, events.get(stem, ()), counts.get(stem))
            if videos.setdefault(stem, video).split != split:
                raise InputError(f"{file}: {stem} is in both lists; keep it in one")
    return list(videos.values())


def _the_rest(
    root: Path, empty: Path, tests: Path | None, on_disk: Mapping[str, list[Path]]
) -> list[PurePosixPath]:
    """One download has an empty training list. The training set is every video not tested on."""
    tested = {without_suffix(x.name) for _, x, _ in _lines(tests)} if tests else set()
    annotation = find_below(root, ANNOTATIONS[2])
    found = [x for _, x, _ in _lines(annotation)] if annotation else []
    found = found or [PurePosixPath(copies[0].as_posix()) for copies in on_disk.values()]
    if not (tested and (rest := [x for x in found if without_suffix(x.name) not in tested])):
        raise InputError(
            f"{empty}: is empty; unpack the videos here, or take the list from "
            "github.com/WaqasSultani/AnomalyDetectionCVPR2018"
        )
    return rest


def _annotations(root: Path) -> tuple[dict[str, tuple[Span, ...]], dict[str, int]]:
    events: dict[str, tuple[Span, ...]] = {}
    counts = {}
    for file in filter(None, (find_below(root, pattern) for pattern in ANNOTATIONS)):
        for line, listed, fields in _lines(file):
            stem = without_suffix(listed.name)
            if fields and fields[0].isdecimal():
                counts[stem] = int(fields.pop(0))
            try:
                pairs = zip(map(int, fields[1::2]), map(int, fields[2::2]), strict=True)
                events.setdefault(stem, tuple(to_span(*p) for p in pairs if p != (-1, -1)))
            except ValueError as error:
                form = "name class start end start end, with -1 for none"
                raise InputError(f"{file}, line {line}: expected {form}") from error
    return events, counts


def _lines(file: Path) -> Iterator[tuple[int, PurePosixPath, list[str]]]:
    """Each line's number, its path (which may hold spaces), and the fields after it."""
    for number, line in enumerate(read_text(file).replace("\\", "/").splitlines(), start=1):
        if match := re.match(r"\s*(.*\.mp4|\S+)(.*)", line, re.IGNORECASE):
            yield number, PurePosixPath(match[1]), match[2].split()
