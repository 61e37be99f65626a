"""Videos to features, in memory or in files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from vad_jax.backbones.backbone import Backbone, Crops
from vad_jax.backbones.extractor import FeatureExtractor, Precision
from vad_jax.backbones.load import full_name, load_backbone, weights_name
from vad_jax.data.shards import own_share
from vad_jax.data.sidecar import Extraction, Sidecar, read_sidecar, sidecar_path, write_sidecar
from vad_jax.digests import digest, sample_digest, stamp
from vad_jax.errors import InputError, raise_all
from vad_jax.files import AnyPath, as_paths, cache_folder, refuse_existing, write_array
from vad_jax.parallel import hosts
from vad_jax.progress import say
from vad_jax.video.clips import Clips
from vad_jax.video.decode import say_once
from vad_jax.video.sources import Source, find_videos, require_sources, split_readable
from vad_jax.video.stream import Stack, collect, map_clips
from vad_jax.video.timeline import CUT_SHORT, Damage, Timeline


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
    stamps = {file: stamp(source) for file, source in targets.items()}
    files = [file for file in targets if _is_stale(file, targets[file], extraction, stamps[file])]
    if len(files) < len(targets):
        say(f"{len(targets) - len(files)} of {len(targets)} videos are already extracted")
    for file in sorted(targets.keys() - files):
        if (damage := _damage(file)).found:
            say_once(f"{targets[file]}: {damage}")
    if not files:
        return set()
    network, sources = extractor(), [targets[file] for file in files]
    for index, features, timeline in video_features(network, sources, "extract"):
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
        write_array(file, features)
    return set(files)


def _damage(file: Path) -> Damage:
    return sidecar.damage if (sidecar := read_sidecar(file)) else Damage()


def cached_features(
    sources: Sequence[Path], extraction: Extraction, extractor: Callable[[], FeatureExtractor]
) -> list[Path]:
    """The cache's feature file for each source, extracting those that it lacks."""
    key = digest(*extraction.key)
    files = [cache_folder("features") / key / f"{digest(s.resolve())}.npy" for s in sources]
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
    return not file.exists() or (sidecar.extraction, sidecar.stamp) != (extraction, source_stamp)
