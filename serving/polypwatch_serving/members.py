"""The models of the ensemble and their tensors, from which the Triton configs are generated."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from tritonclient.utils import triton_to_np_dtype

from polypwatch import contract
from polypwatch.contract import MAX_POLYPS, Tensor, Tensors
from polypwatch_serving.weights import NetworkName, WeightsInfo

VIEWS: dict[NetworkName, str] = {
    "gate": "GATE_VIEW",
    "fsad_net": "FSAD_VIEW",
    "afp_net": "DETECTOR_VIEW",
    "classifier": "POLYP_VIEW",
}
STEPS = ("preprocess", "gate", "fsad_net", "detect", "classify")
"""The ensemble's steps. `detect` calls `afp_net`, and `classify` calls `classifier`, by BLS."""


@dataclass(frozen=True)
class Member:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def members(info: WeightsInfo) -> dict[str, Member]:
    """A tensor has one name throughout."""
    classes = len(info.classes)
    known = [
        *contract.INPUTS,
        *contract.outputs(classes),
        *(Tensor(VIEWS[name], "UINT8", (size, size, 3)) for name, size in info.sizes.items()),
        Tensor("SIZE", "INT32", (2,)),
        Tensor("POINT_BOXES", "FP32", (info.points, 4)),
        Tensor("POINT_SCORES", "FP32", (info.points,)),
        Tensor("POINT_CLASSES", "FP32", (info.points, classes)),
        Tensor("VOTES", "FP32", (MAX_POLYPS, classes)),
        Tensor("FEATURES", "FP32", (info.features,)),
    ]
    by_name = {tensor.name: tensor for tensor in known}

    def member(inputs: str, outputs: str) -> Member:
        return Member(*(tuple(by_name[n] for n in names.split()) for names in (inputs, outputs)))

    point_classes, votes = ("POINT_CLASSES", "VOTES") if info.one_stage else ("", "")
    found = {
        "preprocess": member("IMAGE", "SIZE SHARPNESS GATE_VIEW FSAD_VIEW DETECTOR_VIEW"),
        "gate": member("GATE_VIEW", "OBSTRUCTION"),
        "fsad_net": member("FSAD_VIEW", "ANOMALY"),
        "detect": member(
            "DETECTOR_VIEW SIZE SHARPNESS OBSTRUCTION ANOMALY FORCE_DETECT",
            f"STATUS GATE COUNT BOXES SCORES {votes}",
        ),
        "afp_net": member("DETECTOR_VIEW", f"POINT_BOXES POINT_SCORES {point_classes}"),
        "classify": member(
            f"IMAGE STATUS COUNT BOXES {votes}",
            "PROBABILITIES ENTROPY ALEATORIC NOVELTY ACCEPTED CLASSES MODEL_VERSION",
        ),
    }
    return found if info.one_stage else found | {"classifier": member("POLYP_VIEW", "FEATURES")}


def zeros(tensors: Iterable[Tensor], batch: int) -> Tensors:
    return {t.name: np.zeros((batch, *t.dims), triton_to_np_dtype(t.datatype)) for t in tensors}
