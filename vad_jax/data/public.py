"""The public datasets: whom to credit, and where to fetch those that need no sign-in."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from filelock import FileLock

from vad_jax.digests import digest
from vad_jax.errors import InputError
from vad_jax.files import cache_folder, download


class Public(NamedTuple):
    homepage: str
    citation: str
    archives: Mapping[str, str]  # Each address and its SHA-256; none for a manual download.
    folder: str = ""  # The dataset's root, once the archives are unpacked side by side.


_UCSD = "http://www.svcl.ucsd.edu/projects/anomaly/"
_AVENUE = "http://www.cse.cuhk.edu.hk/leojia/projects/detectabnormal/"
_PEDESTRIANS = Public(
    f"{_UCSD}dataset.htm",
    "@inproceedings{mahadevan2010anomaly, title={Anomaly Detection in Crowded Scenes}, "
    "author={Mahadevan, Vijay and Li, Weixin and Bhalodia, Viral and Vasconcelos, Nuno}, "
    "booktitle={CVPR}, year={2010}}",
    {
        f"{_UCSD}UCSD_Anomaly_Dataset.tar.gz": (
            "2329af326951f5097fdd114c50e853957d3e569493a49d22fc082a9fd791915b"
        )
    },
)
PUBLIC = {
    "ucsd_ped1": _PEDESTRIANS._replace(folder="UCSD_Anomaly_Dataset.v1p2/UCSDped1"),
    "ucsd_ped2": _PEDESTRIANS._replace(folder="UCSD_Anomaly_Dataset.v1p2/UCSDped2"),
    "cuhk_avenue": Public(
        f"{_AVENUE}dataset.html",
        "@inproceedings{lu2013abnormal, title={Abnormal Event Detection at 150 FPS in MATLAB}, "
        "author={Lu, Cewu and Shi, Jianping and Jia, Jiaya}, booktitle={ICCV}, year={2013}}",
        {
            f"{_AVENUE}Avenue_Dataset.zip": (
                "fc9cb8432a11ca79c18aa180c72524011411b69d3b0ff27c8816e41c0de61531"
            ),
            f"{_AVENUE}ground_truth_demo.zip": (
                "60fec1728ec8f73a58aad3aeb5729d70a805a47e0b8eb4bf91ab67ef06386d77"
            ),
        },
    ),
    "ucf_crime": Public(
        "https://www.crcv.ucf.edu/projects/real-world/",
        "@inproceedings{sultani2018real, title={Real-world Anomaly Detection in Surveillance "
        "Videos}, author={Sultani, Waqas and Chen, Chen and Shah, Mubarak}, booktitle={CVPR}, "
        "year={2018}}",
        {},
    ),
}


def fetch_dataset(name: str) -> Path:
    """The root of a public dataset in the cache. It is downloaded and unpacked on first use."""
    dataset, cache = PUBLIC[name], cache_folder("downloads")
    by_hand = f"download it from {dataset.homepage} and give its folder as the data"
    if not dataset.archives:
        raise InputError(f"{name} cannot be fetched by a program; {by_hand}")
    unpacked = cache / digest(*dataset.archives.values())
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.with_suffix(".lock")), TemporaryDirectory(dir=cache) as scratch:
        if not unpacked.exists():
            for url, checksum in dataset.archives.items():
                archive = Path(scratch, url.rpartition("/")[2])
                download(url, archive, by_hand, checksum)
                # The checksum has matched, so the names inside are safe.
                shutil.unpack_archive(archive, Path(scratch, "unpacked"))
            Path(scratch, "unpacked").rename(unpacked)
    return unpacked / dataset.folder
