import functools
import os
import signal
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from tests.own import write_files

os.environ["JAX_PLATFORMS"] = "cpu"  # The tests simulate devices, and start many processes.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VAD_JAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VAD_JAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """Seeded I3D weights in a .pth file."""
    import torch

    from benchmarks.torch_i3d import i3d

    torch.save(i3d().state_dict(), path := tmp_path_factory.mktemp("weights") / "i3d.pth")
    return path


@pytest.fixture(scope="session")
def bags(tmp_path_factory):
    """A manifest, and another tool's features beside it, in which clips 4 to 7 are anomalous."""
    root, rng = tmp_path_factory.mktemp("bags"), np.random.default_rng(0)
    (root / "features").mkdir()
    rows = ["path,label,split,events"]
    for n in range(24):
        features = rng.random((12 + n, 16), np.float32)
        features[4:8, :4] += 2 * (n % 2)
        np.save(root / "features" / f"v{n}.npy", features)
        rows.append(f"v{n}.mp4,{n % 2},{'train' if n < 16 else 'test'},{'65-128' * (n % 2)}")
    (root / "bags.csv").write_text("\n".join(rows))
    return root


@pytest.fixture
def server(tmp_path):
    """A folder, and the address at which it is served on loopback."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture(scope="session")
def data():
    if "VAD_JAX_DATA" not in os.environ:
        pytest.skip("VAD_JAX_DATA is not set")
    return Path(os.environ["VAD_JAX_DATA"])


@pytest.fixture(scope="session")
def own(tmp_path_factory):
    """A folder with mine.py and tubes.py."""
    return write_files(tmp_path_factory.mktemp("own"))


@pytest.fixture(scope="session", autouse=True)
def compile_each_recipe_once():
    from vad_jax.training import layouts

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "_compile", functools.cache(layouts._compile))
        yield
