"""Cameras on loopback."""

import re
import socket
import ssl
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from shutil import which

import av
import numpy as np
import pytest

from tests.helpers import numbered, video
from vad_jax import InputError
from vad_jax.video import live
from vad_jax.video.clips import Clips
from vad_jax.video.live import Feed

CLIPS = Clips((8, 8), 16)
SDP = "v=0\r\ns=Camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"

pytestmark = pytest.mark.filterwarnings("error::av.UnusedOptionWarning")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate with its key."""
    if not which("openssl"):
        pytest.skip("needs openssl on the PATH")
    path = tmp_path_factory.mktemp("tls") / "camera.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -addext"
    words = [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run(words, check=True, capture_output=True)
    return path


@contextmanager
def serve(scheme, handler, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if scheme.endswith("s"):
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{scheme}://admin:hunter2@127.0.0.1:{server.server_port}/lobby"
        finally:
            server.shutdown()


def http_camera(source, statuses=()):
    """Answers with each status in turn, and then with 200."""
    statuses = iter(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status := next(statuses, 200))
            self.end_headers()
            self.wfile.write(source.read_bytes() * (status == 200))

        def log_message(self, *_): ...

    return Handler


def rtsp_camera(source, transports, chosen):
    """Plays raw H.264 by one of the `transports`, and adds that one to `chosen`."""
    with av.open(source) as container:
        pictures = [bytes(packet) for packet in container.demux() if packet.size]

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(OSError):
                while request := "".join(iter(lambda: self.rfile.readline().decode().strip(), "")):
                    self.answer(request)

        def answer(self, request):
            status, headers, body = "200 OK", "Session: 1\r\n", SDP * request.startswith("DESC")
            if request.startswith("SETUP"):
                port = re.search(r"client_port=(\d+)", request)
                self.port, kind = port and int(port[1]), "udp" if port else "tcp"
                if kind in transports:
                    chosen.append(kind)
                    line = f";unicast;{port[0]}" if port else "/TCP;unicast;interleaved=0-1"
                    headers += f"Transport: RTP/AVP{line}\r\n"
                else:
                    status = "461 Unsupported Transport"
            number = re.search(r"CSeq: (\d+)", request)[1]
            headers += f"CSeq: {number}\r\nContent-Length: {len(body)}\r\n"
            self.wfile.write(f"RTSP/1.0 {status}\r\n{headers}\r\n{body}".encode())
            if request.startswith("PLAY"):
                self.play()

        def play(self):
            units = [
                (index, unit)
                for index, picture in enumerate(pictures)
                for unit in re.split(b"\0?\0\0\1", picture)[1:]
            ]
            with socket.socket(type=socket.SOCK_DGRAM) as udp:
                for number, (index, unit) in enumerate(units):
                    packet = struct.pack("!BBHII", 0x80, 96, number, 3000 * index, 1) + unit
                    if self.port:
                        udp.sendto(packet, ("127.0.0.1", self.port))
                    else:
                        self.wfile.write(struct.pack("!cBH", b"$", 0, len(packet)) + packet)
                    time.sleep(0.002)

    return Handler


def first_clip(address):
    clip = next(iter(Feed(address, CLIPS)))
    np.testing.assert_allclose(clip.pixels[:, 0, 0, 0], [x.index for x in clip.frames], atol=1)


@pytest.mark.parametrize(("transports", "expected"), [("tcp udp", "tcp"), ("udp", "udp")])
def test_rtsp_takes_tcp_if_it_can_and_udp_if_not(transports, expected, tmp_path):
    source, chosen = video(tmp_path / "v.h264", numbered(90)), []
    with serve("rtsp", rtsp_camera(source, transports, chosen)) as address:
        first_clip(address)
    assert chosen == [expected]


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_a_certificate_must_be_trusted(scheme, certificate, tmp_path, monkeypatch):
    source = video(tmp_path / "v.h264", numbered(90))
    camera = http_camera(source) if scheme == "https" else rtsp_camera(source, "tcp", [])
    with serve(scheme, camera, certificate) as address:
        with pytest.raises(InputError, match="SSL_CERT_FILE") as error:
            first_clip(address)
        assert not re.search("admin|hunter2|127|lobby", str(error.value))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        first_clip(address)


def test_a_refused_password_is_told_once_and_never_shown(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(live, "RETRY_SECONDS", 0.01)
    camera = http_camera(video(tmp_path / "v.ts", numbered(16)), [200, *[401] * 6])
    with serve("http", camera) as address:
        next(clip for clip in Feed(address, CLIPS) if clip and clip.tick >= 16)
    printed = "".join(capfd.readouterr())
    assert len(re.findall("401 Unauthorized.*password; reconnecting", printed)) == 1
    assert not re.search("admin|hunter2|127|lobby", printed)


def test_a_jump_in_a_streams_clock_is_not_time_spent_watching(tmp_path):
    times = [round(n * 1000 / 30) + 3_600_000 * (n >= 20) for n in range(48)]
    source = video(tmp_path / "v.ts", numbered(48), times=times)
    with serve("http", http_camera(source)) as address:
        last = next(x for clip in Feed(address, CLIPS) if clip for x in clip.frames if x.index > 46)
    assert last.start < 10
