"""The cascade on frames as other rooms would deliver them.

The first table is for BKAI's `val`. The second has the polyp frames that the gates lose in each
source of `test`, on the poor copies that `calibrate` makes.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from experiments.common import data, print_row
from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch.wire import prepare
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.cascade.local import open_repository, until_detection
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.files.stills import read_image
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.detection import counts, f_score, precision, recall
from polypwatch_training.evaluation.observing import POOR_COPIES, Observation, observe_gates

Labelled = tuple[Array, Array]
"""An image, and its `[n, 4]` boxes."""


def compressed(image: Array, xyxy: Array) -> Labelled:
    _, jpeg = cv2.imencode(".jpg", resize(image, 384, 288), [cv2.IMWRITE_JPEG_QUALITY, 25])
    scale = np.tile((384 / image.shape[1], 288 / image.shape[0]), 2)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), xyxy * scale


def on_hd_screen(image: Array, xyxy: Array) -> Labelled:
    screen = np.full((1080, 1920, 3), 16, np.uint8)
    screen[:, 550:1900] = resize(image, 1350, 1080)
    cv2.putText(screen, "NAME 1961-04-12", (20, 90), 0, 1.6, (255, 255, 255), 3)
    scale = np.tile((1350 / image.shape[1], 1080 / image.shape[0]), 2)
    return screen, xyxy * scale + (550, 0, 550, 0)


def colder(image: Array, xyxy: Array) -> Labelled:
    return cv2.transform(image, np.diag([0.85, 0.75, 0.62])), xyxy


CHANGES: dict[str, Callable[[Array, Array], Labelled]] = {
    "Unchanged": lambda image, xyxy: (image, xyxy),
    "On a 1080p screen with a side panel": on_hd_screen,
    "Colder and darker colours": colder,
    "384x288, JPEG quality 25": compressed,
}


def print_detection(stages: Stages, frames: Sequence[Frame]) -> None:
    print_row("Frames", "Precision", "Recall", "F1")
    for name, change in CHANGES.items():
        observations = []
        for frame in frames:
            image, truth = change(read_image(frame.file), frame.xyxy)
            request = prepare(image)
            found = until_detection(stages, request.tensors())
            observations.append(
                Observation(frame, request.to_sent(truth), found["BOXES"][0], found["SCORES"][0])
            )
        rows = counts(observations, stages.info.calibration.min_score)
        print_row(name, precision(rows), recall(rows), f_score(rows))


def print_gate_losses(stages: Stages, frames: Sequence[Frame]) -> None:
    print_row("Polyp frames lost", *POOR_COPIES)
    for source in sorted({frame.source for frame in frames}):
        part = [frame for frame in frames if frame.source == source]
        copies = (observe_gates(stages, part, name) for name in POOR_COPIES)
        lost = (sum(bool(seen.gate(stages.info.calibration)) for seen in copy) for copy in copies)
        print_row(source, *(f"{count} of {len(part)}" for count in lost))


def main() -> None:
    stages = open_repository(ensure_repository(DEFAULT_WEIGHTS))
    manifest = data()
    print_detection(stages, [f for f in manifest.split("val") if f.source == "bkai-neopolyp"])
    print_gate_losses(stages, [frame for frame in manifest.split("test") if frame.has_polyp])


if __name__ == "__main__":
    main()
