"""The whole cascade on BKAI `val`, as other rooms would deliver their frames."""

from collections.abc import Callable

import cv2
import numpy as np

from experiments.common import data, print_row
from polypwatch.contract import Array
from polypwatch.imaging import resize
from polypwatch.wire import prepare
from polypwatch_export.freshness import ensure_repository
from polypwatch_serving.local import open_repository, until_detection
from polypwatch_serving.stills import read_image
from polypwatch_serving.weights import DEFAULT_WEIGHTS
from polypwatch_training.evaluation.detection import counts, f_score, precision, recall
from polypwatch_training.evaluation.observing import Observation

Labelled = tuple[Array, Array]


def compressed(image: Array, xyxy: Array) -> Labelled:
    _, jpeg = cv2.imencode(".jpg", resize(image, 384, 288), [cv2.IMWRITE_JPEG_QUALITY, 25])
    scale = np.tile((384 / image.shape[1], 288 / image.shape[0]), 2)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), xyxy * scale


def on_hd_screen(image: Array, xyxy: Array) -> Labelled:
    screen = np.full((1080, 1920, 3), 16, np.uint8)
    screen[:, 550:1900] = resize(image, 1350, 1080)
    cv2.putText(screen, "NAME 1961-04-12", (20, 90), 0, 1.6, (255, 255, 255), 3)
    scale = np.tile((1350 / image.shape[1], 1080 / image.shape[0]), 2)
    return screen, xyxy * scale + (550, 0) * 2


def half_size(image: Array, xyxy: Array) -> Labelled:
    """Four mirrored copies, which makes every polyp a quarter of its area."""
    height, width = image.shape[:2]
    row = np.hstack([image, image[:, ::-1]])
    boxes = np.r_[xyxy, xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (2 * width, 0) * 2]
    flipped = boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, 2 * height) * 2
    return np.vstack([row, row[::-1]]), np.r_[boxes, flipped]


CHANGES: dict[str, Callable[[Array, Array], Labelled]] = {
    "Unchanged": lambda image, xyxy: (image, xyxy),
    "On a 1080p screen with a side panel": on_hd_screen,
    "Polyps at half their width": half_size,
    "Colder and darker colours": lambda image, xyxy: (
        cv2.transform(image, np.diag([0.85, 0.75, 0.62])),
        xyxy,
    ),
    "384x288, JPEG quality 25": compressed,
}


def main() -> None:
    stages = open_repository(ensure_repository(DEFAULT_WEIGHTS))
    frames = [f for f in data().split("val") if f.source == "bkai-neopolyp"]
    print_row("Frames", "Precision", "Recall", "F1")
    for name, change in CHANGES.items():
        seen = []
        for frame in frames:
            image, truth = change(read_image(frame.file), frame.xyxy)
            request = prepare(image)
            out = until_detection(stages, request.tensors())
            seen.append(
                Observation(frame, request.to_sent(truth), out["BOXES"][0], out["SCORES"][0])
            )
        rows = counts(seen, stages.info.calibration.min_score)
        print_row(name, precision(rows), recall(rows), f_score(rows))


if __name__ == "__main__":
    main()
