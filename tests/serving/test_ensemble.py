"""The default weights on the real server."""

import asyncio
import math
import struct
import zlib

import cv2
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from polypwatch import AsyncClient, BadInputError, Client, DeadlineError, Status, UnreachableError
from polypwatch.contract import MAX_IMAGE_BYTES, MAX_POLYPS, PIPELINE
from polypwatch.transport import from_outputs, to_inputs, translate
from polypwatch.wire import prepare
from polypwatch_serving.cascade.local import open_repository, run_pipeline
from polypwatch_serving.cascade.signatures import STEPS
from support.frames import BOXES, encode, face, frame, holds
from support.processes import free_port, metric


def infer(server, *images):
    """With nothing but tritonclient and the one required input."""
    tensor = triton.InferInput("IMAGE", [len(images), 1], "BYTES")
    tensor.set_data_from_numpy(np.array(images, dtype=object)[:, None])
    with triton.InferenceServerClient(server.address) as plain:
        return from_outputs(plain.infer("polyp_pipeline", [tensor], client_timeout=60))


def count(server, name, model):
    return metric(server.endpoints.metrics_port, f'nv_inference_{name}{{model="{model}"')


def huge_png_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\r"
        + header
        + struct.pack(">I", zlib.crc32(header))
        + b"\0\0\0\0IDAT"
    )


def test_it_is_an_ensemble_whose_signatures_all_batch(server):
    with triton.InferenceServerClient(server.address) as plain:
        config = plain.get_model_config(PIPELINE).config
        assert config.platform == "ensemble"
        assert [step.model_name for step in config.ensemble_scheduling.step] == list(STEPS)
        for name in (*STEPS, "afp_net", "classifier"):
            assert plain.get_model_config(name).config.HasField("dynamic_batching")


@pytest.mark.parametrize("image", [frame(0), frame(1), frame(3), frame(blur=9)], ids=range(4))
def test_served_results_equal_in_process_ones(server, repository, image):
    inputs = prepare(image).tensors()
    expected = run_pipeline(open_repository(repository), inputs)
    with triton.InferenceServerClient(server.address) as plain:
        served = from_outputs(plain.infer(PIPELINE, to_inputs(inputs)))
    assert len(served) == 17
    for name, values in served.items():
        assert values.ravel().tolist() == pytest.approx(
            expected[name].ravel().tolist(), abs=1e-4
        ), name


def test_a_batch_may_mix_none_one_and_many_polyps(server):
    images = [prepare(frame(n)).jpeg for n in (0, 1, 3)] + [prepare(frame(blur=9)).jpeg]
    together = infer(server, *images)
    assert together["COUNT"].ravel().tolist() == [0, 1, 3, 0]
    assert together["STATUS"][1:].ravel().tolist() == [b"polyp", b"polyp", b"blurry"]
    assert together["BOXES"].shape == (4, MAX_POLYPS, 4)
    for row, image in enumerate(images):
        alone = infer(server, image)
        for name in ("BOXES", "PROBABILITIES"):
            assert np.allclose(alone[name][0], together[name][row], atol=1e-2)


def test_more_crops_than_the_classifier_takes_at_once(server):
    assert infer(server, *[prepare(frame(3)).jpeg] * 8)["PROBABILITIES"].sum() == pytest.approx(24)


def test_an_answer_is_repeatable_and_in_source_pixels(client):
    result = client.analyze(frame())
    assert result == client.analyze(frame())
    (found,) = result.polyps
    assert found.xyxy == pytest.approx(BOXES[0], abs=20)
    assert sum(found.probabilities.values()) == pytest.approx(1)
    (large,) = client.analyze(cv2.resize(frame(), (3840, 2400))).polyps
    assert holds(np.multiply(BOXES[0], 5), large.xyxy)


def test_gated_frames_skip_the_costly_networks_unless_forced(server, client):
    def runs():
        return np.array([count(server, "count", model) for model in ("afp_net", "classifier")])

    before = runs()
    assert client.analyze(frame(0, blur=9)).status == Status.BLURRY
    assert (runs() - before).tolist() == [0, 0]
    forced = client.analyze(frame(0, blur=9), force_detect=True)
    assert (forced.status, forced.gate) == (Status.NO_POLYP, Status.BLURRY)
    assert (runs() - before).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"text", "not a JPEG or PNG"),
        (lambda: encode(frame(), ".bmp"), "not a JPEG or PNG"),
        (lambda: encode(frame())[:5000], "cut short"),
        (lambda: encode(frame(), ".png")[:5000], "cut short"),
        (lambda: encode(frame()[:4, :4]), "too small"),
        (huge_png_header, "9000x9000 is too large"),
        (lambda: bytes(MAX_IMAGE_BYTES + 1), "bytes is too large"),
    ],
)
def test_a_bad_image_gets_its_own_error(server, make, cause):
    with pytest.raises(InferenceServerException, match=cause) as caught:
        infer(server, make())
    assert isinstance(translate(caught.value, "server", None), BadInputError)


def test_the_bad_row_of_a_request_is_named(server):
    with pytest.raises(InferenceServerException, match="row 1 of the request: it is empty"):
        infer(server, encode(frame()), b"")


def test_4k_is_within_the_limits(server):
    assert infer(server, encode(cv2.resize(frame(), (4096, 2160))))["COUNT"].item() == 1


def test_the_async_client_gives_the_same_answers(server, client):
    async def ask():
        async with AsyncClient(server.address, timeout_s=60) as connected:
            assert await connected.is_ready()
            return await asyncio.gather(*(connected.analyze(frame(n)) for n in (1, 3)))

    one, three = asyncio.run(ask())
    assert one.polyps[0].xyxy == pytest.approx(client.analyze(frame()).polyps[0].xyxy, abs=0.01)
    assert len(three.polyps) == 3


def test_no_server_and_no_time_are_told_apart(server):
    with Client(f"127.0.0.1:{free_port()}") as nowhere, pytest.raises(UnreachableError):
        assert not nowhere.is_ready()
        nowhere.analyze(frame())
    with Client(server.address, timeout_s=0.003) as hasty, pytest.raises(DeadlineError):
        hasty.analyze(frame())


@pytest.mark.parametrize("timeout_s", [0.001, 0.003, 0.005])
def test_callers_that_give_up_at_once_do_not_crash_the_server(server, client, timeout_s):
    async def ask():
        async with AsyncClient(server.address, timeout_s=timeout_s) as hasty:
            await hasty.analyze(image)

    image = frame()
    for _ in range(4):
        with Client(server.address, timeout_s=timeout_s) as hasty, pytest.raises(DeadlineError):
            hasty.analyze(image)
        with pytest.raises(DeadlineError):
            asyncio.run(ask())
    assert client.analyze(image).status == Status.POLYP


@pytest.mark.parametrize("force_detect", [False, True])
def test_a_face_is_outside_the_body_even_when_forced(client, force_detect):
    for image in (face(), face()[100:340, 150:370]):
        result = client.analyze(image, force_detect=force_detect)
        assert (result.outside, result.status, result.polyps) == (True, Status.OBSCURED, ())


def test_a_screen_without_a_picture_is_blurry_and_not_outside(client):
    result = client.analyze(0 * frame())
    assert (result.picture, result.status, result.outside) == (None, Status.BLURRY, False)


def test_a_polyp_looks_like_itself_from_another_side(client):
    (first,) = client.analyze(frame()).polyps
    (turned,) = client.analyze(np.rot90(frame(), 2)).polyps
    assert 0 < math.dist(first.embedding, turned.embedding) < 1
