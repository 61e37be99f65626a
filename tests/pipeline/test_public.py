import hashlib
import shutil
from pathlib import Path

import pytest
import tensorflow_datasets as tfds

import vad_jax.pipeline.public  # noqa: F401
from tests import helpers
from vad_jax import InputError
from vad_jax.data.public import PUBLIC
from vad_jax.data.read import read_dataset


@pytest.fixture(autouse=True)
def miniatures(server, tmp_path, empty_cache, monkeypatch):
    folder, address = server
    root = helpers.avenue(tmp_path / "originals")
    helpers.ucsd(root, "UCSDped1"), helpers.ucsd(root, "UCSDped2")

    def serve(form, *tops):
        files = [Path(shutil.make_archive(folder / top[:4], form, root, top)) for top in tops]
        return {f"{address}/{f.name}": hashlib.sha256(f.read_bytes()).hexdigest() for f in files}

    ucsd, avenue = (
        serve("gztar", "UCSD_Anomaly_Dataset.v1p2"),
        serve("zip", "Avenue Dataset", "ground_truth_demo"),
    )
    for name, archives in ("ucsd_ped1", ucsd), ("ucsd_ped2", ucsd), ("cuhk_avenue", avenue):
        monkeypatch.setitem(PUBLIC, name, PUBLIC[name]._replace(archives=archives))


@pytest.mark.parametrize(
    ("name", "train", "test"),
    [
        ("ucsd_ped1", [0] * 12, [0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0]),
        ("ucsd_ped2", [0] * 12, [0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0]),
        ("cuhk_avenue", [0] * 6, [0, 1, 1, 0, 0, 1]),
        ("ucf_crime", [-1] * 6 + [0] * 6, [1, 1, 0, 0, 1, 1] + [0] * 6),
    ],
)
def test_tfds_load(name, train, test, tmp_path):
    helpers.ucf_crime(tmp_path / "tfds/downloads/manual")
    splits, info = tfds.load(name, data_dir=tmp_path / "tfds", with_info=True, batch_size=-1)
    assert "@inproceedings" in info.citation
    assert splits["train"]["anomalous"].numpy().tolist() == train
    assert splits["test"]["anomalous"].numpy().tolist() == test
    assert splits["test"]["frame"].numpy().tolist() == [n % 6 for n in range(len(test))]
    assert splits["test"]["image"].shape[1:] == (32, 32, 3)


def test_a_name_downloads_once_and_checks_the_sum(server, empty_cache):
    archive = server[0] / "UCSD.tar.gz"
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-1])
    with pytest.raises(InputError, match="checksum"):
        read_dataset("ucsd_ped2")
    assert not list((empty_cache / "downloads").iterdir())
    archive.write_bytes(whole)
    assert len(read_dataset("ucsd_ped2")) == 4
    archive.unlink()
    assert "UCSDped1" in read_dataset("ucsd_ped1")[0].source.parts
    with pytest.raises(InputError, match="download it from"):
        read_dataset("ucf_crime")
