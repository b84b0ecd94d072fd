"""The examples, run as their users run them, against the real server."""

import json
import shutil
import sys

import numpy as np
import pytest

from polypwatch import TLS, Rect
from polypwatch_app.hosting.certificates import make_certificates
from polypwatch_serving.triton.endpoints import Endpoints
from polypwatch_serving.triton.server import TritonServer
from support.frames import encode, frame, moving, write_video
from support.outputs import report
from support.processes import ROOT, program, run

EXAMPLES = ROOT / "examples"


@pytest.fixture
def image(tmp_path):
    path = tmp_path / "a picture.jpg"
    path.write_bytes(encode(frame(3)))
    return path


@pytest.fixture
def expected(server, image):
    """What the plain Python example prints."""
    return run(sys.executable, EXAMPLES / "plain_tritonclient.py", server.address, image).stdout


def boxes(printed):
    return np.array([line.split()[:4] for line in printed.splitlines()[1:]], float)


def test_plain_tritonclient_finds_what_our_client_finds(expected, client):
    polyps = client.analyze(frame(3), picture=Rect(0, 0, 768, 480)).polyps
    assert expected.startswith("polyp\n")
    assert len(polyps) == 3
    assert np.sort(boxes(expected), 0) == pytest.approx(np.sort([p.xyxy for p in polyps], 0), abs=8)


def test_curl(server, image, expected):
    program("curl")
    command = "sh", EXAMPLES / "curl.sh", f"127.0.0.1:{server.endpoints.http_port}", image
    answer = {each["name"]: each["data"] for each in json.loads(run(*command).stdout)["outputs"]}
    assert (answer["STATUS"], answer["COUNT"]) == (["polyp"], [3])
    assert answer["BOXES"][:12] == pytest.approx(boxes(expected).ravel(), abs=0.51)
    image.write_text("no image")
    refused = run(*command, check=False)
    assert refused.returncode != 0
    assert "bad image" in refused.stdout


def test_node_with_mutual_tls(repository, certificates, image, expected, tmp_path):
    command = program("node"), EXAMPLES / "node/analyze.mjs"
    assert (EXAMPLES / "node/node_modules").is_dir(), "run `npm ci` in examples/node"
    make_certificates(tmp_path / "other", ["gpu.example"], ["stranger"])
    stranger = tmp_path / "other/rooms/stranger"
    shutil.copy(certificates / "rooms/room-1/ca.pem", stranger)
    with TritonServer(
        repository, Endpoints(tls=TLS.from_folder(certificates / "server"))
    ) as server:
        address = f"localhost:{server.endpoints.grpc_port}"
        assert run(*command, address, certificates / "rooms/room-1", image).stdout == expected
        refused = run(*command, address, stranger, image, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")


def test_a_recorded_video_takes_ten_lines(server, tmp_path):
    video = write_video(tmp_path / "a.mp4", map(moving, range(8)))
    run(sys.executable, EXAMPLES / "recording.py", server.address, video, tmp_path / "out/a")
    content = report(tmp_path / "out/a")
    assert (len(content["polyps"]), content["frames"]) == (1, 8)

    # The manual shows the same lines.
    body = (EXAMPLES / "recording.py").read_text().partition("sys.argv[1:]\n")[2]
    assert len(body.splitlines()) <= 10
    assert body in (ROOT / "docs/client.md").read_text()
