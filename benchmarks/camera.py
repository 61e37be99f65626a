"""A stand-in for a network camera, on loopback."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from vad_jax.video.decode import estimate_seconds

TICK = 1 / 30
START = b"\x47\x41\x00"  # An MPEG-TS packet that begins a picture of FFmpeg's first track.


class Camera:
    """Plays an MPEG-TS file to each visitor over HTTP at its own speed, `plays` times over."""

    def __init__(self, source: Path, plays: int = 1) -> None:
        data = source.read_bytes()
        cuts = [at for at in range(0, len(data), 188) if data.startswith(START, at)][1:]
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
        period = estimate_seconds(source) / len(pieces) or TICK

        class Play(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.end_headers()
                began = time.monotonic()
                with suppress(ConnectionError):
                    for n in range(plays * len(pieces)):
                        time.sleep(max(0, began + n * period - time.monotonic()))
                        self.wfile.write(pieces[n % len(pieces)])

            def log_message(self, *_: object) -> None: ...

        self._handler, self._port = Play, 0

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self._port}/live"

    def restart(self, after: float) -> None:
        self.__exit__()
        time.sleep(after)
        self.__enter__()

    def __enter__(self) -> Self:
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), self._handler)
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
