"""Calibrate a folder of weights, part by part."""

import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file, save

from polypwatch.errors import BadInputError
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.files.whole import replacing
from polypwatch_serving.weights.format import THRESHOLDS, NetworkName, tensor_file
from polypwatch_training.calibration.embedding import Clip, fit_embedder
from polypwatch_training.calibration.thresholds import (
    Changes,
    TooLittleDataError,
    fit_classifier,
    fit_detector,
    fit_gates,
)
from polypwatch_training.data.manifest import Manifest, count_by_source
from polypwatch_training.evaluation.observing import POOR_COPIES, observe, observe_gates

# The detector's threshold is left alone, since a site's sample is seldom large enough for it.
_SITE_PARTS: tuple[NetworkName, ...] = ("gate", "fsad_net", "classifier")


@dataclass(frozen=True)
class Goals:
    sensitivity: float = 0.99
    """The share of each source's polyp frames that must pass all the gates."""
    coverage: float = 0.8
    """The most polyps that get a diagnosis: one less the paper's rejected fraction."""
    accuracy: float = 0.9
    """The share of each source's diagnoses that must be right. It goes before `coverage`."""

    def __post_init__(self) -> None:
        if not (0.5 <= self.sensitivity < 1 and 0 < self.coverage <= 1 and 0 <= self.accuracy <= 1):
            raise BadInputError(
                "the sensitivity must be at least 0.5 and below 1, and the coverage and the "
                "accuracy from 0 to 1: write 0.98 for 98%"
            )


def check_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} already exists, and weights are never overwritten")


def recalibrate(
    weights: Path,
    stages: Stages,
    manifest: Manifest,
    goals: Goals,
    out: Path,
    clips: Sequence[Clip] = (),
) -> list[str]:
    """Write a calibrated copy of `weights` to `out`, and return remarks for the user."""
    check_unused(out)
    with replacing(out) as draft:
        for network in stages.info.sizes:
            shutil.copyfile(tensor_file(weights, network), tensor_file(draft, network))
        remarks = calibrate(draft, stages, manifest, goals, _SITE_PARTS, clips)
        if all("too little data" in remark for remark in remarks):
            raise TooLittleDataError("\n".join([*remarks, "Nothing was written."]))
    return remarks


def calibrate(
    folder: Path,
    stages: Stages,
    manifest: Manifest,
    goals: Goals,
    networks: Collection[NetworkName],
    clips: Sequence[Clip] = (),
) -> list[str]:
    """Set the thresholds of `networks` in `folder`. A part with too little data keeps its values.

    Thresholds come from `val`, and from `train` of the sources that the weights never saw.
    """
    info = stages.info
    unseen = [frame for frame in manifest.split("train") if frame.source not in info.trained_on]
    frames = [*manifest.split("val"), *unseen]
    observations = observe(stages, frames)
    wanted = {field for network in networks for field in THRESHOLDS[network]}

    def gates() -> Changes:
        with_polyp = [frame for frame in frames if frame.has_polyp]
        poor = [observe_gates(stages, with_polyp, name) for name in POOR_COPIES]
        changes = fit_gates([observations, *poor], goals.sensitivity)
        return {field: value for field, value in changes.items() if field in wanted}

    parts: dict[str, Callable[[], Changes]] = {}
    if "gate" in networks or "fsad_net" in networks:
        parts["gates"] = gates
    if "classifier" in networks:
        parts["classifier"] = lambda: fit_classifier(
            observations, info.classes, goals.coverage, goals.accuracy
        )
    if "afp_net" in networks:
        parts["detector"] = lambda: fit_detector(observations, info.calibration.min_score)

    remarks = []
    for name, fit in parts.items():
        try:
            changes = fit()
        except TooLittleDataError as error:
            remarks.append(f"{name}: too little data, left unchanged: {error}")
            continue
        remarks.append(f"{name}: " + ", ".join(f"{k} {v:.4g}" for k, v in changes.items()))
        calibration = info.calibration.replace(**changes)
        info = info.replace(calibration=calibration, calibrated_on=count_by_source(frames))

    # Stills alone make a weaker embedding than clips do, so they replace none.
    if not info.one_stage and (clips or not info.has_embedding):
        try:
            embedder = fit_embedder(stages, [*manifest.split("train"), *frames], clips)
        except TooLittleDataError as error:
            remarks.append(f"embedding: too little data, left unchanged: {error}")
        else:
            path = tensor_file(folder, "classifier")
            path.write_bytes(save(load_file(path) | embedder.tensors()))
            remarks.append(f"embedding: radius {embedder.radius.item():.3f}")
            info = info.replace(has_embedding=True)
    info.save(folder)
    return remarks
