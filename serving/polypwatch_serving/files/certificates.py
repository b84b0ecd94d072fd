"""When a set of TLS files stops working."""

from datetime import datetime
from pathlib import Path

from cryptography import x509

from polypwatch import TLS
from polypwatch.errors import BadInputError


def expiry(tls: TLS) -> datetime:
    """The earliest end of the certificate and of its authority."""
    ends = []
    for file in filter(None, (tls.ca, tls.cert)):
        try:
            certificates = x509.load_pem_x509_certificates(Path(file).read_bytes())
        except ValueError:
            raise BadInputError(f"{file} is not a PEM certificate") from None
        ends += [certificate.not_valid_after_utc for certificate in certificates]
    return min(ends)
