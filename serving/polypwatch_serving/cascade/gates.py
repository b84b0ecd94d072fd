"""The gates that stop a frame before the detector."""

from typing import NamedTuple

from polypwatch.contract import Status
from polypwatch.results import CLEAR_SHARPNESS
from polypwatch_serving.weights.format import Calibration


class GateScores(NamedTuple):
    """What the blur measure, the gate network and FSAD-Net make of one frame."""

    sharpness: float = 0.0
    obstruction: float = 0.0
    """The probability of feces or water."""
    outside: float = 0.0
    """The probability that the scope is outside the body."""
    anomaly: float = 0.0

    def is_outside(self, calibration: Calibration) -> bool:
        return self.outside > calibration.max_outside

    def stopping_gate(self, calibration: Calibration) -> Status | None:
        """The first gate that objects, or None if the frame passes them all."""
        if self.is_outside(calibration):
            return Status.OBSCURED  # rooms know five statuses, so a tensor of its own says why
        if self.sharpness < calibration.min_sharpness:
            return Status.BLURRY
        if self.obstruction > calibration.max_obstruction:
            return Status.OBSCURED
        if self.anomaly < calibration.min_anomaly:
            # A view that is too blurred to judge is not called normal.
            return Status.NORMAL if self.sharpness >= CLEAR_SHARPNESS else Status.BLURRY
        return None


TENSORS = ("SHARPNESS", "OBSTRUCTION", "OUTSIDE_SCORE", "ANOMALY")
"""The tensor of each field of `GateScores`."""
