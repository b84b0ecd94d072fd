"""The gRPC side that both clients share: channel settings, tensors and error translation."""

import http.client
import os
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from polypwatch import errors
from polypwatch.contract import BAD_IMAGE, Tensors

_PING_TIMEOUT_MS = 5000
_CHANNEL_OPTIONS = [
    # gRPC's own backoff grows to two minutes, which a room cannot wait.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, the time to get connected
    # A proxy or a firewall can drop a connection without a word. Pings find that out.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", _PING_TIMEOUT_MS),
    ("grpc.http2.ping_timeout_ms", _PING_TIMEOUT_MS),
    ("grpc.http2.max_pings_without_data", 0),
    # These options replace tritonclient's own, which lift gRPC's limit of 4 MB.
    ("grpc.max_send_message_length", triton.MAX_GRPC_MESSAGE_SIZE),
    ("grpc.max_receive_message_length", triton.MAX_GRPC_MESSAGE_SIZE),
    ("grpc.use_local_subchannel_pool", 1),
    # Frames are patient data: they go to the server, whatever http_proxy says.
    ("grpc.enable_http_proxy", 0),
]
_OVERLOAD = ("Exceeds maximum queue size", "Request timeout expired")


@dataclass(frozen=True)
class TLS:
    """The PEM files for a connection with TLS.

    Args:
        ca: The authority that the server's certificate must come from. The default is the system's.
        cert: This room's certificate, for mutual TLS.
        key: That certificate's private key.

    Example:
        >>> client = Client("gpu.example:8001", tls=TLS.from_folder("certs/rooms/room-1"))
    """

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise errors.BadInputError("TLS needs both a certificate and its key, or neither")
        for file in (self.ca, self.cert, self.key):
            if file is not None and not os.access(file, os.R_OK):
                raise errors.BadInputError(f"TLS: {file} is missing, or this user may not read it")

    @classmethod
    def from_folder(cls, folder: str | Path) -> Self:
        """From a folder that `polypwatch certs` wrote."""
        return cls(*(Path(folder) / name for name in ("ca.pem", "cert.pem", "key.pem")))


def channel_arguments(server: str, tls: TLS | None) -> dict[str, Any]:
    """The arguments of tritonclient's `InferenceServerClient`, blocking or asyncio."""
    if "://" in server or not server.rpartition(":")[2].isdigit():
        raise errors.BadInputError(f"a server is HOST:PORT, such as localhost:8001, not {server!r}")
    if not isinstance(tls, TLS | None):
        raise errors.BadInputError(
            f"tls takes a TLS, not {tls!r}: for a folder, write tls=TLS.from_folder(folder)"
        )
    arguments: dict[str, Any] = {"url": server, "channel_args": _CHANNEL_OPTIONS}
    if tls:
        arguments |= {
            "ssl": True,
            "root_certificates": tls.ca,
            "certificate_chain": tls.cert,
            "private_key": tls.key,
        }
    return arguments


class Connection(triton.InferenceServerClient):  # type: ignore[misc]
    """tritonclient's blocking client, with our channel's settings."""

    def __init__(self, server: str, tls: TLS | None) -> None:
        super().__init__(**channel_arguments(server, tls))

    def __del__(self) -> None:
        """tritonclient would close the channel again, which can deadlock as Python exits."""


def to_inputs(tensors: Tensors) -> list[triton.InferInput]:
    inputs = []
    for name, array in tensors.items():
        declared = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        inputs.append(declared.set_data_from_numpy(array))
    return inputs


def from_outputs(answer: triton.InferResult) -> Tensors:
    return {output.name: answer.as_numpy(output.name) for output in answer.get_response().outputs}


def translate(
    error: InferenceServerException, server: str, tls: TLS | None
) -> errors.PolypWatchError:
    """A full queue, an expired wait and a dead server share a gRPC code: read the text too."""
    code = (error.status() or "").removeprefix("StatusCode.")
    message = error.message() or ""
    if BAD_IMAGE in message:
        return errors.BadInputError(message.partition(BAD_IMAGE)[2])
    if any(sign in message for sign in _OVERLOAD):
        return errors.OverloadedError(f"{server} is overloaded: {message}")
    if code == "DEADLINE_EXCEEDED":
        return errors.DeadlineError(f"{server} did not answer in time")
    if code in ("UNAVAILABLE", "NOT_FOUND", "CANCELLED"):
        return errors.UnreachableError(
            f"cannot reach PolypWatch at {server}: {_likely_cause(message, server, tls)}"
        )
    return errors.ServerError(f"{server} failed: {message}")


def _speaks_http(server: str) -> bool:
    """Triton's HTTP port hangs up on gRPC just as a port with TLS does, so ask it in HTTP."""
    try:
        with closing(http.client.HTTPConnection(server, timeout=0.5)) as connection:
            connection.request("GET", "/v2/health/live")
            connection.getresponse()
    except (OSError, http.client.HTTPException):
        return False
    return True


def _likely_cause(message: str, server: str, tls: TLS | None) -> str:
    """A server that refuses a room only hangs up, so the likely cause follows from what we sent."""
    if re.search("closed|reset by peer|HTTP|WRONG_VERSION", message, re.I) and _speaks_http(server):
        return "that port speaks HTTP and not gRPC. The gRPC port is usually 8001"
    if re.search("ping timeout|keepalive", message, re.IGNORECASE):
        return "the connection went silent"
    if "last error: " not in message:
        return message
    detail = re.sub(r".*last error: \w+: (ipv[46]:\S+ )?", "", message)
    if "create security handshaker" in detail:
        return "the TLS files are no PEM certificates, or the key does not fit its certificate"
    if "WRONG_VERSION_NUMBER" in detail:
        return "the server does not speak TLS"
    if re.search("handshake failed|verification|peer name", detail, re.IGNORECASE):
        return (
            f"the server's certificate is not from our authority, or not for this name ({detail})"
        )
    if not re.search("closed|reset by peer|Broken pipe|alert", detail, re.IGNORECASE):
        return detail
    if tls is None:
        return "it hung up. Probably it needs TLS, and this room has none set up"
    if tls.cert is None:
        return "it hung up. Probably it needs mutual TLS, and this room has no certificate"
    return "it hung up. Probably this room's certificate has expired or is from another authority"
