import shutil

import pytest

from tests.helpers import frame_folder, noise
from vad_jax.digests import sample_digest


@pytest.mark.parametrize("name", ["{}.png", "{:04}.png", "{:04}_rgb.png", "cam 2.{}.left.png"])
def test_a_folder_of_frames_is_known_by_its_content(name, tmp_path):
    first, other = (frame_folder(tmp_path / str(n), noise(3, n), name) for n in range(2))
    copy = shutil.copytree(first, tmp_path / "copy")
    (copy / "Thumbs.db").touch()
    assert sample_digest(first) == sample_digest(copy) != sample_digest(other)
