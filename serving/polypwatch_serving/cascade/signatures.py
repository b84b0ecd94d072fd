"""The models of the ensemble and their tensors, from which the Triton configs are generated."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from tritonclient.utils import triton_to_np_dtype

from polypwatch import contract
from polypwatch.contract import MAX_POLYPS, Tensor, Tensors
from polypwatch_serving.weights.format import NetworkName, WeightsInfo

VIEWS: dict[NetworkName, str] = {
    "gate": "GATE_VIEW",
    "fsad_net": "FSAD_VIEW",
    "afp_net": "DETECTOR_VIEW",
    "classifier": "POLYP_VIEW",
}
"""The name of each network's one input: uint8 BGR, `[batch, size, size, 3]`."""
STEPS = ("preprocess", "gate", "fsad_net", "detect", "classify")
"""The ensemble's steps. `detect` calls `afp_net`, and `classify` calls `classifier`, by BLS."""
MAX_CANDIDATES = 128
"""Only so many of the detector's best points leave its graph. A polyp has a few dozen."""


@dataclass(frozen=True)
class Signature:
    """What one Triton model takes and gives."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


_numpy_type = cache(triton_to_np_dtype)


def signatures(info: WeightsInfo) -> dict[str, Signature]:
    """The signature of each model, by its name. A tensor has one name throughout."""
    classes = len(info.classes)
    candidates = min(info.points, MAX_CANDIDATES)
    known = [
        *contract.INPUTS,
        *contract.outputs(classes),
        *(Tensor(VIEWS[name], "UINT8", (size, size, 3)) for name, size in info.sizes.items()),
        Tensor("SIZE", "INT32", (2,)),
        Tensor("OUTSIDE_SCORE", "FP32", (1,)),
        Tensor("POINT_BOXES", "FP32", (candidates, 4)),
        Tensor("POINT_SCORES", "FP32", (candidates,)),
        Tensor("POINT_CLASSES", "FP32", (candidates, classes)),
        Tensor("VOTES", "FP32", (MAX_POLYPS, classes)),
        Tensor("FEATURES", "FP32", (info.features,)),
    ]
    by_name = {tensor.name: tensor for tensor in known}

    def signature(inputs: str, outputs: str) -> Signature:
        return Signature(
            inputs=tuple(by_name[name] for name in inputs.split()),
            outputs=tuple(by_name[name] for name in outputs.split()),
        )

    # A one-stage detector gives the classes itself, and there is no classifier.
    point_classes = "POINT_CLASSES" if info.one_stage else ""
    votes = "VOTES" if info.one_stage else ""
    found = {
        "preprocess": signature("IMAGE", "SIZE SHARPNESS GATE_VIEW FSAD_VIEW DETECTOR_VIEW"),
        "gate": signature("GATE_VIEW", "OBSTRUCTION OUTSIDE_SCORE"),
        "fsad_net": signature("FSAD_VIEW", "ANOMALY"),
        "detect": signature(
            "DETECTOR_VIEW SIZE SHARPNESS OBSTRUCTION OUTSIDE_SCORE ANOMALY FORCE_DETECT",
            f"STATUS GATE OUTSIDE COUNT BOXES SCORES {votes}",
        ),
        "afp_net": signature("DETECTOR_VIEW", f"POINT_BOXES POINT_SCORES {point_classes}"),
        "classify": signature(
            f"IMAGE COUNT BOXES {votes}",
            "PROBABILITIES ENTROPY ALEATORIC NOVELTY ACCEPTED EMBEDDINGS CLASSES MODEL_VERSION",
        ),
    }
    if not info.one_stage:
        found["classifier"] = signature("POLYP_VIEW", "FEATURES")
    return found


def batch_size(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def zeros(tensors: Iterable[Tensor], batch: int) -> Tensors:
    return {
        tensor.name: np.zeros((batch, *tensor.dims), _numpy_type(tensor.datatype))
        for tensor in tensors
    }
