"""What `polyp_pipeline` takes and gives. Client, server and Triton configs all derive from this."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any

from numpy.typing import NDArray

from polypwatch.errors import BadInputError

Array = NDArray[Any]
Tensors = dict[str, Array]
XYXY = tuple[float, float, float, float]

PIPELINE = "polyp_pipeline"
MAX_POLYPS = 16
EMBEDDING_SIZE = 128
MAX_IMAGE_BYTES = 32 * 2**20
MAX_PIXELS = 4096 * 4096
MIN_SIDE = 16
MAX_SIDE = 8192

# Triton 2.51 gives every error of a Python model the same gRPC code, so the text has to tell.
BAD_IMAGE = "bad image: "


class Status(StrEnum):
    """Why a frame stopped where it did, in the order of the cascade.

    Example:
        >>> if client.analyze(frame).status == Status.BLURRY:
        ...     print("hold the scope still")
    """

    BLURRY = "blurry"
    OBSCURED = "obscured"
    """By feces or water, or because the scope is outside the body."""
    NORMAL = "normal"
    """FSAD-Net saw nothing that needs the detector."""
    NO_POLYP = "no_polyp"
    """The detector ran, and found nothing."""
    POLYP = "polyp"


class Priority(IntEnum):
    """Triton's priority levels. A frame waits for no frame of a later level that is still queued.

    Example:
        >>> client = Client("gpu.example:8001", priority=Priority.BULK)
    """

    PROBE = 1
    """The watchdog's, so that a busy server is not taken for dead."""
    LIVE = 2
    """A `Room`'s."""
    NORMAL = 3
    """That of a caller who names none."""
    BULK = 4
    """For recordings, which take what is left."""


@dataclass(frozen=True)
class Tensor:
    """A tensor of a Triton model. `dims` leaves out the batch."""

    name: str
    datatype: str
    dims: tuple[int, ...]
    optional: bool = False


INPUTS = (
    Tensor("IMAGE", "BYTES", (1,)),
    Tensor("FORCE_DETECT", "BOOL", (1,), optional=True),
)


def outputs(classes: int) -> tuple[Tensor, ...]:
    """The ensemble's outputs. Rows past `COUNT` are zero."""
    return (
        Tensor("STATUS", "BYTES", (1,)),
        Tensor("COUNT", "INT32", (1,)),
        Tensor("BOXES", "FP32", (MAX_POLYPS, 4)),
        Tensor("SCORES", "FP32", (MAX_POLYPS,)),
        Tensor("PROBABILITIES", "FP32", (MAX_POLYPS, classes)),
        Tensor("ENTROPY", "FP32", (MAX_POLYPS,)),
        Tensor("ALEATORIC", "FP32", (MAX_POLYPS,)),
        Tensor("NOVELTY", "FP32", (MAX_POLYPS,)),
        Tensor("ACCEPTED", "BOOL", (MAX_POLYPS,)),
        Tensor("EMBEDDINGS", "FP32", (MAX_POLYPS, EMBEDDING_SIZE)),
        Tensor("GATE", "BYTES", (1,)),
        Tensor("OUTSIDE", "BOOL", (1,)),
        Tensor("SHARPNESS", "FP32", (1,)),
        Tensor("OBSTRUCTION", "FP32", (1,)),
        Tensor("ANOMALY", "FP32", (1,)),
        Tensor("CLASSES", "BYTES", (classes,)),
        Tensor("MODEL_VERSION", "BYTES", (1,)),
    )


def check_size(width: int, height: int) -> None:
    """Refuse an image whose size is outside the limits."""
    if min(width, height) < MIN_SIDE:
        raise BadInputError(f"{width}x{height} is too small: the least is {MIN_SIDE} px a side")
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise BadInputError(
            f"{width}x{height} is too large: the most is {MAX_SIDE} px a side "
            f"and {MAX_PIXELS:,} pixels"
        )
