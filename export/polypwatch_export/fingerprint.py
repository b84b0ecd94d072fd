"""A digest of all the code that could decide what an exported repository holds."""

import hashlib
from pathlib import Path

import polypwatch
import polypwatch_export
import polypwatch_serving
import polypwatch_training


def exporter_digest() -> str:
    """It covers every source file that export may import, so that no change can be overlooked."""
    digest = hashlib.sha256()
    for package in (polypwatch, polypwatch_serving, polypwatch_training, polypwatch_export):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
