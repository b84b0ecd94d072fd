"""Where a server listens, and how it is secured."""

import ipaddress
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from polypwatch import TLS
from polypwatch.errors import BadInputError, ServerError
from polypwatch_serving.files.certificates import expiry

LOOPBACK = "127.0.0.1"
# Rooms need health and inference alone.
_RESTRICTED = "model-config,shared-memory,model-repository,statistics,trace,logging"
# Rooms ping to find a silent connection, which Triton would by default punish by hanging up. It
# pings too, to be rid of the connections of rooms that were switched off.
_KEEPALIVE = (
    "--grpc-http2-max-ping-strikes=0",
    "--grpc-keepalive-time=60000",
    "--grpc-keepalive-timeout=20000",
    "--grpc-keepalive-permit-without-calls=true",
    "--grpc-http2-max-pings-without-data=0",
)
EXPIRY_VARIABLE = "POLYPWATCH_CERTIFICATE_EXPIRY"
"""Tells the Python stages when the certificate ends, in seconds since 1970, for their metrics."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Endpoints:
    """A port of 0 is any free one. HTTP has no TLS, so it always stays on loopback."""

    grpc_port: int = 0
    http_port: int = 0
    metrics_port: int = 0
    host: str = LOOPBACK
    tls: TLS | None = None
    """The server's own certificate, and the authority that rooms must come from."""

    def __post_init__(self) -> None:
        if not is_loopback(self.host) and self.tls is None:
            raise BadInputError(
                f"listening on {self.host} needs mutual TLS: run `polypwatch certs` and pass --tls"
            )

    @property
    def address(self) -> str:
        """For a client on the same machine."""
        return f"{LOOPBACK if self.host == '0.0.0.0' else self.host}:{self.grpc_port}"

    def checked(self) -> Self:
        """With every port free at this moment, and none of them 0."""
        hosts = {"grpc_port": self.host, "http_port": LOOPBACK, "metrics_port": self.host}
        with ExitStack() as sockets:
            ports = {}
            for name, host in hosts.items():
                port = getattr(self, name)
                try:
                    held = sockets.enter_context(socket.create_server((host, port)))
                except OSError as error:
                    raise ServerError(
                        f"cannot listen on {host}, port {port}: "
                        f"{str(error.strerror).partition(' (')[0]}. "
                        f"Choose another with --{name.replace('_', '-')}"
                    ) from None
                ports[name] = held.getsockname()[1]
        return replace(self, **ports)

    def environment(self) -> dict[str, str]:
        return {EXPIRY_VARIABLE: str(expiry(self.tls).timestamp())} if self.tls else {}

    def flags(self, admin_key: str) -> list[str]:
        """Triton's arguments. With TLS, all but health and inference needs `admin_key`."""
        flags = [
            f"--grpc-address={self.host}",
            f"--grpc-port={self.grpc_port}",
            f"--http-address={LOOPBACK}",
            f"--http-port={self.http_port}",
            f"--metrics-address={self.host}",
            f"--metrics-port={self.metrics_port}",
            *_KEEPALIVE,
        ]
        if self.tls:
            flags += [
                "--allow-http=false",
                "--grpc-use-ssl=true",
                "--grpc-use-ssl-mutual=true",
                f"--grpc-root-cert={self.tls.ca}",
                f"--grpc-server-cert={self.tls.cert}",
                f"--grpc-server-key={self.tls.key}",
                f"--grpc-restricted-protocol={_RESTRICTED}:admin-key={admin_key}",
            ]
        return flags
