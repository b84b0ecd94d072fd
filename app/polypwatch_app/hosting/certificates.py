"""A site's own authority, and certificates from it for its server and its rooms."""

import ipaddress
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from polypwatch import BadInputError
from polypwatch_serving.files.whole import replacing

AUTHORITY_DAYS = 3650
CERTIFICATE_DAYS = 730
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
Key = ec.EllipticCurvePrivateKey


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: Key


def make_certificates(site: Path, server_names: Sequence[str], rooms: Sequence[str]) -> list[Path]:
    """Returns the new folders. The authority is made once, and nothing is overwritten."""
    if not server_names and not rooms:
        raise BadInputError("name a --server, a --room, or both")
    wanted: dict[Path, list[x509.ExtensionType]] = {}
    if server_names:
        wanted[site / "server"] = _server_extensions(server_names)
    for room in rooms:
        wanted[site / "rooms" / _checked(room)] = [
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        ]
    for folder in wanted:
        if folder.exists():
            raise BadInputError(f"{folder} exists. To renew it, add --renew")

    home = site / "authority"
    written = []
    if not home.exists():
        if (site / "server").exists() or (site / "rooms").exists():
            raise BadInputError(f"{home} is missing, and a new authority would not fit the rest")
        constraints = x509.BasicConstraints(ca=True, path_length=0)
        authority = _issue("PolypWatch site authority", [constraints], AUTHORITY_DAYS, None)
        written.append(_save(home, authority, authority.certificate))
    authority = _load(home)
    for folder, extensions in wanted.items():
        identity = _issue(folder.name, extensions, CERTIFICATE_DAYS, authority)
        written.append(_save(folder, identity, authority.certificate))
    return written


def renew_certificates(site: Path, server_names: Sequence[str], rooms: Sequence[str]) -> list[Path]:
    """Replace the named certificates, or all, by new ones from the same authority.

    The old ones stay valid until they end, so the rooms and the server can change in any order.
    """
    folders = [site / "server"] * bool(server_names) + [site / "rooms" / _checked(r) for r in rooms]
    folders = folders or sorted([*site.glob("server"), *site.glob("rooms/[!.]*/")])
    for folder in [site / "authority", *folders]:
        if not (folder / "cert.pem").is_file():
            raise BadInputError(f"{folder} holds no certificate, so there is nothing to renew")
    authority = _load(site / "authority")
    for folder in folders:
        before = _certificate(folder)
        extensions = [extension.value for extension in before.extensions]
        if server_names and folder == site / "server":
            extensions = _server_extensions(server_names)
        _save(
            folder,
            _issue(folder.name, extensions, CERTIFICATE_DAYS, authority),
            authority.certificate,
        )
    return folders


def _server_extensions(names: Sequence[str]) -> list[x509.ExtensionType]:
    # The watchdog calls the server on loopback, with the server's own certificate.
    hosts = dict.fromkeys([*names, "localhost", "127.0.0.1"])
    return [
        x509.SubjectAlternativeName([_host(name) for name in hosts]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]),
    ]


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadInputError(f"{name!r}: a name has up to 63 letters, digits, dots and dashes")
    return name


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(_checked(name))


def _issue(
    name: str, extensions: Sequence[x509.ExtensionType], days: int, issuer: Identity | None
) -> Identity:
    """A new key and its certificate, which signs itself if there is no `issuer`."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
    )
    builder = builder.not_valid_before(now - timedelta(days=1))  # a room's clock may be behind
    builder = builder.not_valid_after(now + timedelta(days))
    for extension in extensions:
        is_critical = isinstance(extension, x509.BasicConstraints)
        builder = builder.add_extension(extension, is_critical)
    return Identity(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)


def _save(folder: Path, identity: Identity, authority: x509.Certificate) -> Path:
    certificate, key = identity
    pem = serialization.Encoding.PEM
    with replacing(folder) as draft:
        (draft / "ca.pem").write_bytes(authority.public_bytes(pem))
        (draft / "cert.pem").write_bytes(certificate.public_bytes(pem))
        (draft / "key.pem").touch(mode=0o600)
        (draft / "key.pem").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
    return folder


def _certificate(folder: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate((folder / "cert.pem").read_bytes())
    except ValueError:
        raise BadInputError(f"the certificate in {folder} is damaged") from None


def _load(folder: Path) -> Identity:
    try:
        key = serialization.load_pem_private_key((folder / "key.pem").read_bytes(), None)
    except ValueError:
        raise BadInputError(f"the authority in {folder} is damaged") from None
    assert isinstance(key, Key)
    return Identity(_certificate(folder), key)
