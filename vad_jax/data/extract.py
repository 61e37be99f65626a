"""Videos to features, in memory or in files."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from vad_jax.backbones.backbone import Backbone, Crops
from vad_jax.backbones.extractor import FeatureExtractor, Precision
from vad_jax.backbones.load import full_name, load_backbone, weights_name
from vad_jax.data.shards import own_share
from vad_jax.data.sidecar import Extraction, Sidecar, read_sidecar, sidecar_path, write_sidecar
from vad_jax.digests import content_digest, digest, sample_digest, stamp
from vad_jax.errors import InputError, raise_all
from vad_jax.files import AnyPath, as_paths, atomic, cache_folder, refuse_existing, scratch_file
from vad_jax.parallel import hosts
from vad_jax.progress import say
from vad_jax.video.clips import Clips
from vad_jax.video.decode import estimate_seconds, say_once
from vad_jax.video.sources import Source, find_videos, require_sources, split_readable
from vad_jax.video.stream import Stack, collect, map_clips
from vad_jax.video.timeline import CUT_SHORT, RATE, Damage, Timeline


def extract(
    paths: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    weights: AnyPath | Backbone = "kinetics",
    crops: Crops = "ten",
    precision: Precision | None = None,
    shard: str = "1/1",
) -> dict[Path, bool]:
    """Writes the features [clips, crops, channels] of the videos at or below `paths`.

    It returns each video's feature file, and whether this call wrote it. Files that are up to
    date are skipped. `shard` I/N takes only the Ith, from 1, of N parts of similar length.
    Videos that cannot be read or are cut short are raised together, once all is written.
    """
    sources, problems = split_readable(find_videos(as_paths(paths)))
    found = [(Path(out, f"{name}.npy"), source) for name, source in sources.items()]
    part = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard)
    if not part or not 1 <= int(part[1]) <= int(part[2]):
        raise InputError(f"shard is {shard!r}; write I/N with I from 1 to N, such as 2/8")
    own = own_share([source for _, source in found], int(part[1]) - 1, int(part[2]))
    Path(out).mkdir(parents=True, exist_ok=True)

    def work() -> dict[str, np.ndarray]:
        backbone, extraction = plan(weights_name(weights), crops)
        extractor = partial(FeatureExtractor, backbone, crops, precision)
        targets = dict(found[i] for i in own)
        try:
            written = extract_files(targets, extraction, extractor)
        except InputError as error:
            raise_all([*problems, error])
        raise_all(problems + [f"{targets[x]}: {CUT_SHORT}" for x in targets if _damage(x).partial])
        return {str(i): np.array(True) for i in own if found[i][0] in written}

    written = hosts.together(work)
    return {file: str(i) in written for i, (file, _) in enumerate(found)}


def clips_for(extractor: FeatureExtractor) -> Clips:
    return Clips(extractor.size, extractor.frames, extractor.stride)


def video_features(
    extractor: FeatureExtractor,
    sources: Sequence[Source],
    title: str | None = None,
    keep: Callable[[np.ndarray], np.ndarray] = lambda clip: clip,
) -> Iterator[tuple[int, np.ndarray, Timeline]]:
    """The index, features [clips, crops, channels] and timeline of each source, as each finishes.

    `keep` reduces each clip's features as they arrive.
    """
    items = map_clips(extractor.mapped, sources, clips_for(extractor), title)
    return collect(items, lambda: Stack(keep))


def plan(weights: str, crops: Crops) -> tuple[Backbone, Extraction]:
    """The backbone, and what identifies its features."""
    backbone = load_backbone(weights)
    return backbone, Extraction(full_name(weights), backbone.digest, crops, backbone.preprocessing)


def extract_files(
    targets: Mapping[Path, Path], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> set[Path]:
    """Writes each missing or outdated file from its source, and returns those files."""
    require_sources(targets.values())
    stamps = {file: content_digest(source) for file, source in targets.items()}
    files = [file for file in targets if _is_stale(file, targets[file], extraction, stamps[file])]
    if len(files) < len(targets):
        say(f"{len(targets) - len(files)} of {len(targets)} videos are already extracted")
    for file in sorted(targets.keys() - files):
        if (damage := _damage(file)).found:
            say_once(f"{targets[file]}: {damage}")
    if not files:
        return set()
    network, sources = extractor(), [targets[file] for file in files]
    items = map_clips(network.mapped, sources, clips_for(network), "extract")
    for index, features, timeline in collect(items, _OnDisk):
        file = files[index]
        # In this order, an array is never left without its sidecar, or with a wrong one.
        file.unlink(missing_ok=True)
        sidecar = Sidecar(
            extraction,
            network.precision,
            source=str(targets[file].resolve()),
            stamp=stamps[file],
            content=sample_digest(targets[file]),
            frames=len(timeline.times),
            frames_per_clip=timeline.frames_per_clip(clips_for(network).span).tolist(),
            damage=timeline.damage,
        )
        write_sidecar(file, sidecar)
        features.save(file)
    return set(files)


class _OnDisk:
    """Collects a video's features in a temporary file: an hour of ten crops takes 553 MB."""

    def __init__(self) -> None:
        self._file, self._clips = scratch_file(), 0

    def add(self, clip: np.ndarray) -> None:
        self._file.write(clip.tobytes())
        self._clips, self._shape = self._clips + 1, clip.shape

    def finish(self, timeline: Timeline) -> Self:
        return self

    def save(self, path: Path) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": (self._clips, *self._shape)}
        with self._file, atomic(path) as temporary, temporary.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            self._file.seek(0)
            shutil.copyfileobj(self._file, file)


def _damage(file: Path) -> Damage:
    return sidecar.damage if (sidecar := read_sidecar(file)) else Damage()


def cache_file(source: Path, extraction: Extraction) -> Path:
    """It is named by the video's content, so a copy of the video finds it."""
    return cache_folder("features") / digest(*extraction.key) / f"{content_digest(source)}.npy"


def cached_features(
    sources: Sequence[Path], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> list[Path]:
    """The cache's feature file for each source, extracting those that it lacks."""
    require_sources(sources)
    files = [cache_file(source, extraction) for source in sources]
    extract_files(dict(zip(files, sources, strict=True)), extraction, extractor)
    return files


def _is_stale(file: Path, source: Path, extraction: Extraction, source_stamp: str) -> bool:
    sidecar = read_sidecar(file)
    if sidecar is None:
        refuse_existing(file, sidecar_path(file))
        return True
    if sidecar.source != str(source.resolve()) and sidecar.content != sample_digest(source):
        raise InputError(
            f"{file}: holds the features of {sidecar.source}, which has the same name as {source}; "
            "choose another output folder, or extract a folder that holds both"
        )
    # Format 1 knew a source by its path and time. It misread the length of raw streams and of
    # files with several tracks, whose features must be made again.
    seconds = len(sidecar.frames_per_clip) * 16 / RATE
    unchanged = sidecar.stamp == source_stamp or (
        sidecar.stamp == stamp(source) and abs(seconds - estimate_seconds(source)) < 1
    )
    return not (file.exists() and sidecar.extraction == extraction and unchanged)
