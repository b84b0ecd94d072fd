"""The cascade's Python stages. They are handed a way to run a network, and know nothing of Triton.

Each takes and gives a batch of the tensors that `signatures` lists for it.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from polypwatch.contract import Array, Status, Tensors
from polypwatch.errors import BadInputError
from polypwatch_serving.cascade import blur, gates
from polypwatch_serving.cascade.embedding import Embedder
from polypwatch_serving.cascade.novelty import Novelty
from polypwatch_serving.cascade.signatures import VIEWS, batch_size, signatures, zeros
from polypwatch_serving.cascade.suppression import suppress
from polypwatch_serving.cascade.uncertainty import Evidence, SampledHead, diagnose
from polypwatch_serving.cascade.views import CONTEXT, frame_view, polyp_view
from polypwatch_serving.files.decoding import EncodedImage, check_bytes
from polypwatch_serving.weights.format import NetworkName, WeightsInfo

RunNetwork = Callable[[NetworkName, Array], Tensors]
"""Runs a network on a batch of views, of any length."""


class _Heads(NamedTuple):
    """All that reads the classifier's features."""

    diagnosis: SampledHead
    novelty: Novelty
    embedder: Embedder | None


def evidence_from_votes(votes: Array) -> Evidence:
    """A one-stage detector's merged class confidences, as a single sample of logits."""
    return Evidence(np.log(np.maximum(votes, 1e-9))[None])


class Stages:
    """The stages for one set of weights.

    Args:
        info: What travels with the weights.
        version: The model version that each answer carries.
        head_file: The classifier's tensors, of which the last layers run here.
        run: How to reach the networks.
    """

    def __init__(self, info: WeightsInfo, version: str, head_file: Path, run: RunNetwork) -> None:
        self.info = info
        self.version = version
        self.run = run
        self.signatures = signatures(info)
        self._head_file = head_file

    def preprocess(self, batch: Tensors) -> Tensors:
        """Decode, measure the blur, and make each network's view."""
        out = self._blank("preprocess", batch)
        sizes = {VIEWS[name]: self.info.sizes[name] for name in ("gate", "fsad_net", "afp_net")}
        sides = {blur.SIZE, *sizes.values()}
        for row, (data,) in enumerate(batch["IMAGE"]):
            try:
                check_bytes(len(data))
                encoded = EncodedImage(data)
                image, size = encoded.decode(may_shrink_by=encoded.shorter_side / max(sides))
            except BadInputError as error:
                if len(batch["IMAGE"]) == 1:
                    raise
                raise BadInputError(f"row {row} of the request: {error}") from None
            views = {side: frame_view(image, side) for side in sides}
            out["SIZE"][row] = size
            out["SHARPNESS"][row] = blur.sharpness(views[blur.SIZE])
            for name, side in sizes.items():
                out[name][row] = views[side]
        return out

    def detect(self, batch: Tensors) -> Tensors:
        """Apply the gates, and run the detector once, on the frames that pass."""
        out = self._blank("detect", batch)
        calibration = self.info.calibration
        passing = []
        for row, values in enumerate(np.hstack([batch[name] for name in gates.TENSORS]).tolist()):
            scores = gates.GateScores(*values)
            gate = scores.stopping_gate(calibration)
            outside = scores.is_outside(calibration)
            out["STATUS"][row] = out["GATE"][row] = (gate or "").encode()
            out["OUTSIDE"][row] = outside
            # No caller can force a face through to the detector.
            if gate is None or (batch["FORCE_DETECT"][row, 0] and not outside):
                passing.append(row)
        if not passing:
            return out

        points = self.run("afp_net", batch["DETECTOR_VIEW"][passing])
        no_classes = points["POINT_BOXES"][..., :0]
        for index, row in enumerate(passing):
            found = suppress(
                points["POINT_BOXES"][index].clip(0, 1),
                points["POINT_SCORES"][index],
                points.get("POINT_CLASSES", no_classes)[index],
                calibration.min_score,
            )
            count = len(found.scores)
            out["COUNT"][row] = count
            out["STATUS"][row] = (Status.POLYP if count else Status.NO_POLYP).encode()
            width, height = batch["SIZE"][row]
            out["BOXES"][row, :count] = found.xyxy * (width, height, width, height)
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
        if not counts.any():
            return out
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
            if facts.embedding is not None:
                out["EMBEDDINGS"][slot] = facts.embedding
        return out

    def crops(self, encoded: bytes, xyxy: Array) -> list[Array]:
        """The classifier's view of each of the `[n, 4]` boxes in an encoded image."""
        side = self.info.sizes["classifier"]
        narrowest = (1 + 2 * CONTEXT) * (xyxy[:, 2:] - xyxy[:, :2]).min()
        image, (width, height) = EncodedImage(encoded).decode(may_shrink_by=narrowest / side)
        scale = [image.shape[1] / width, image.shape[0] / height] * 2
        return [polyp_view(image, box, side) for box in xyxy * scale]

    def examine(self, crops: list[Array]) -> list[Evidence]:
        """All that the classifier makes of each crop, before calibration."""
        if not crops:
            return []
        heads = self._heads
        all_features = self.run("classifier", np.stack(crops))["FEATURES"]
        return [
            heads.diagnosis.sample(features)._replace(
                distance=heads.novelty.distance(features, crop),
                embedding=heads.embedder.embed(features) if heads.embedder else None,
            )
            for crop, features in zip(crops, all_features, strict=True)
        ]

    @cached_property
    def _heads(self) -> _Heads:
        stored = load_file(self._head_file)
        tensors = {name: tensor.astype(np.float32) for name, tensor in stored.items()}
        return _Heads(
            SampledHead(tensors), Novelty.from_tensors(tensors), Embedder.from_tensors(tensors)
        )

    def _blank(self, stage: str, batch: Tensors) -> Tensors:
        return zeros(self.signatures[stage].outputs, batch_size(batch))
