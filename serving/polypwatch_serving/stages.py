"""The cascade's Python stages. They are handed a way to run a network, and know nothing of Triton.

Each takes and gives a batch of the tensors that `members` lists for it.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from polypwatch.contract import Array, Status, Tensors
from polypwatch.errors import BadInputError
from polypwatch_serving.blur import sharpness
from polypwatch_serving.decoding import check_bytes, decode
from polypwatch_serving.members import VIEWS, members, zeros
from polypwatch_serving.novelty import Novelty
from polypwatch_serving.suppression import suppress
from polypwatch_serving.uncertainty import Evidence, SampledHead, diagnose
from polypwatch_serving.views import frame_view, polyp_view
from polypwatch_serving.weights import Calibration, NetworkName, WeightsInfo

RunNetwork = Callable[[NetworkName, Array], Tensors]
"""Runs a network on a batch of views, of any length."""


def stopping_gate(
    calibration: Calibration, sharpness: float, obstruction: float, anomaly: float
) -> Status | None:
    if sharpness < calibration.min_sharpness:
        return Status.BLURRY
    if obstruction > calibration.max_obstruction:
        return Status.OBSCURED
    return Status.NORMAL if anomaly < calibration.min_anomaly else None


def evidence_from_votes(votes: Array) -> Evidence:
    """A one-stage detector's merged class confidences, as a single sample of logits."""
    return Evidence(np.log(np.maximum(votes, 1e-9))[None])


class Stages:
    def __init__(self, info: WeightsInfo, version: str, head_file: Path, run: RunNetwork) -> None:
        self.info, self.version, self.run = info, version, run
        self.members = members(info)
        self._head_file = head_file

    def preprocess(self, batch: Tensors) -> Tensors:
        """Decode, measure the blur, and make each network's view."""
        out = self._blank("preprocess", batch)
        for row, (data,) in enumerate(batch["IMAGE"]):
            try:
                check_bytes(len(data))
                image = decode(data)
            except BadInputError as error:
                if len(batch["IMAGE"]) == 1:
                    raise
                raise BadInputError(f"row {row} of the request: {error}") from None
            out["SIZE"][row] = image.shape[1::-1]
            out["SHARPNESS"][row] = sharpness(image)
            for network in ("gate", "fsad_net", "afp_net"):
                out[VIEWS[network]][row] = frame_view(image, self.info.sizes[network])
        return out

    def detect(self, batch: Tensors) -> Tensors:
        """Apply the gates, and run the detector once, on the frames that pass."""
        out, calibration = self._blank("detect", batch), self.info.calibration
        scores = np.hstack([batch["SHARPNESS"], batch["OBSTRUCTION"], batch["ANOMALY"]])
        passing = []
        for row, gate_scores in enumerate(scores.tolist()):
            gate = stopping_gate(calibration, *gate_scores)
            out["STATUS"][row] = out["GATE"][row] = (gate or "").encode()
            if gate is None or batch["FORCE_DETECT"][row, 0]:
                passing.append(row)
        if not passing:
            return out
        points = self.run("afp_net", batch["DETECTOR_VIEW"][passing])
        classes = points.get("POINT_CLASSES", points["POINT_BOXES"][..., :0])
        for index, row in enumerate(passing):
            found = suppress(
                points["POINT_BOXES"][index].clip(0, 1),
                points["POINT_SCORES"][index],
                classes[index],
                calibration.min_score,
            )
            out["COUNT"][row] = count = len(found.scores)
            out["STATUS"][row] = (Status.POLYP if count else Status.NO_POLYP).encode()
            out["BOXES"][row, :count] = found.xyxy * np.tile(batch["SIZE"][row], 2)
            out["SCORES"][row, :count] = found.scores
            if self.info.one_stage:
                out["VOTES"][row, :count] = found.votes
        return out

    def classify(self, batch: Tensors) -> Tensors:
        """Diagnose every polyp of the batch, with one pass of the backbone over their crops."""
        out = self._blank("classify", batch)
        out["CLASSES"][:] = [name.encode() for name in self.info.classes]
        out["MODEL_VERSION"][:] = self.version.encode()
        counts = batch["COUNT"][:, 0]
        slots = [(row, index) for row, count in enumerate(counts) for index in range(count)]
        if self.info.one_stage:
            evidence = [evidence_from_votes(batch["VOTES"][slot]) for slot in slots]
        else:
            crops = []
            for row in np.flatnonzero(counts):
                crops += self.crops(batch["IMAGE"][row, 0], batch["BOXES"][row, : counts[row]])
            evidence = self.examine(crops)
        for slot, facts in zip(slots, evidence, strict=True):
            diagnosis = diagnose(facts, self.info.calibration)
            out["PROBABILITIES"][slot] = diagnosis.probabilities
            out["ENTROPY"][slot] = diagnosis.entropy
            out["ALEATORIC"][slot] = facts.aleatoric
            out["NOVELTY"][slot] = diagnosis.novelty
            out["ACCEPTED"][slot] = diagnosis.accepted
        return out

    def crops(self, encoded: bytes, xyxy: Array) -> list[Array]:
        image = decode(encoded)
        return [polyp_view(image, box, self.info.sizes["classifier"]) for box in xyxy]

    def examine(self, crops: list[Array]) -> list[Evidence]:
        if not crops:
            return []
        head, novelty = self._head
        return [
            head.sample(features)._replace(distance=novelty.distance(features, crop))
            for crop, features in zip(
                crops, self.run("classifier", np.stack(crops))["FEATURES"], strict=True
            )
        ]

    @cached_property
    def _head(self) -> tuple[SampledHead, Novelty]:
        tensors = {name: t.astype(np.float32) for name, t in load_file(self._head_file).items()}
        return SampledHead(tensors), Novelty.from_tensors(tensors)

    def _blank(self, member: str, batch: Tensors) -> Tensors:
        return zeros(self.members[member].outputs, len(next(iter(batch.values()))))
