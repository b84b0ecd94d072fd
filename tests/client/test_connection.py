"""Each error names its true cause, and a connection mends itself."""

import asyncio

import numpy as np
import pytest

from polypwatch import (
    AsyncClient,
    BadInputError,
    Client,
    Priority,
    Room,
    State,
    Status,
    UnreachableError,
)
from polypwatch.transport import Connection, from_outputs, to_inputs
from support.frames import frame
from support.mock_server import replaying
from support.processes import wait_for
from support.proxy import proxy_to


def test_a_silent_connection_is_noticed_and_replaced(server):
    with (
        proxy_to(server.endpoints.grpc_port) as proxy,
        Client(proxy.address, timeout_s=90) as client,
    ):
        client.analyze(frame())
        proxy.forget_connections()
        with pytest.raises(UnreachableError, match="went silent"):
            client.analyze(frame())
        wait_for(client.is_ready)
        assert client.analyze(frame()).status == Status.POLYP


def test_the_http_port_is_named(server):
    with (
        Client(f"127.0.0.1:{server.endpoints.http_port}") as client,
        pytest.raises(UnreachableError, match="speaks HTTP and not gRPC"),
    ):
        client.analyze(frame())


@pytest.mark.parametrize("kind", [Client, AsyncClient, Room])
def test_tls_given_as_a_path_says_what_to_write(kind, tmp_path):
    with pytest.raises(BadInputError, match=r"TLS\.from_folder"):
        kind("localhost:8001", tls=tmp_path)


@pytest.mark.parametrize("timeout_s", [0.5, 10])
def test_a_closed_client_says_so(server, timeout_s):
    async def ask_closed():
        async with AsyncClient(server.address, timeout_s=timeout_s) as closed:
            pass
        await closed.analyze(frame())

    with Client(server.address, timeout_s=timeout_s) as client:
        pass
    for call in (
        lambda: client.analyze(frame()),
        client.is_ready,
        lambda: asyncio.run(ask_closed()),
    ):
        with pytest.raises(BadInputError, match="this client is closed"):
            call()


def test_an_answer_may_be_larger_than_4_mb(server):
    with replaying(server.address, delay_s=0) as mock, Connection(mock.address, None) as connection:
        answer = mock.answer.get_response()
        answer.outputs.add(name="LARGE", datatype="UINT8", shape=[5_000_000])
        answer.raw_output_contents.append(bytes(5_000_000))
        response = connection.infer("any", to_inputs({"X": np.zeros(1)}))
    assert from_outputs(response)["LARGE"].size == 5_000_000


def test_a_room_whose_answers_are_all_late_says_so(server):
    with replaying(server.address, delay_s=0.2) as mock, Room(mock.address, stale_ms=100) as room:
        wait_for(lambda: room.submit(frame()).error)
        view = room.submit(frame())
    assert view.state == State.UNAVAILABLE and "answers come too late" in view.error


def test_a_room_asks_to_go_first_and_a_client_does_not(server):
    with replaying(server.address, delay_s=0) as mock:
        with Client(mock.address) as client:
            client.analyze(frame())
        with Room(mock.address) as room:
            wait_for(lambda: room.submit(frame()) and mock.calls > 1)
    assert mock.priorities[:2] == [Priority.NORMAL, Priority.LIVE]
