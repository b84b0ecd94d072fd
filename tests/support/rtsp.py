"""A small RTSP camera on loopback: H.264 over interleaved TCP."""

import itertools
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av

_SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
_RATE = 25


def _encode(images):
    codec = av.CodecContext.create("libx264", "w")
    codec.height, codec.width = images[0].shape[:2]
    codec.pix_fmt, codec.time_base = "yuv420p", Fraction(1, _RATE)
    codec.options = {"tune": "zerolatency", "x264-params": "slice-max-size=1400"}
    frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]
    return [bytes(packet) for frame in [*frames, None] for packet in codec.encode(frame)]


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            for request in iter(self.read_request, ""):
                method = request.split()[0]
                sequence = re.search(r"CSeq: (\d+)", request)[1]
                body = _SDP if method == "DESCRIBE" else ""
                self.wfile.write(
                    f"RTSP/1.0 200 OK\r\nCSeq: {sequence}\r\nSession: 1\r\n"
                    "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                )
                if method == "PLAY":
                    self.play()

    def read_request(self):
        """The lines up to an empty one."""
        return " ".join(iter(lambda: self.rfile.readline().decode().strip(), ""))

    def play(self):
        camera = self.server
        start_s = time.monotonic()
        numbers = itertools.count(1)
        for index, encoded in enumerate(itertools.cycle(camera.packets)):
            camera.flowing.wait()
            time.sleep(max(0, start_s + index / _RATE - time.monotonic()))
            units = re.split(b"\0?\0\0\1", encoded)[1:]
            for unit in units:
                kind = 96 | (128 if unit is units[-1] else 0)  # the high bit ends a frame
                header = (128, kind, next(numbers) % 2**16, index * 90000 // _RATE, 1)
                packet = struct.pack(">BBHII", *header) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)


@contextmanager
def rtsp_camera(images):
    """Yields the camera. Clear its `flowing` to stall it with its connections open."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as camera:
        camera.daemon_threads = True
        camera.packets = _encode(images)
        camera.flowing = threading.Event()
        camera.url = f"rtsp://127.0.0.1:{camera.server_address[1]}/scope"
        camera.flowing.set()
        threading.Thread(target=camera.serve_forever, daemon=True).start()
        yield camera
        camera.flowing.set()
        camera.shutdown()
