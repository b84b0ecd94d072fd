"""Detection metrics: AFP-Net's counts, COCO's mAP, and recall by size."""

import contextlib
import io
from collections.abc import Sequence

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from polypwatch.boxes import areas, centres
from polypwatch.contract import Array
from polypwatch_training.evaluation.observing import Observation

SIZES = {"small": (0.0, 0.02), "medium": (0.02, 0.1), "large": (0.1, np.inf)}
"""Bands of a box's share of the picture."""


def match(truth: Array, xyxy: Array) -> tuple[Array, Array]:
    """Which true boxes hold a predicted centre, and which predictions lie in none.

    A centre that lies in several true boxes finds only one: the nearest that is still open.

    Args:
        truth: `[polyps, 4]`.
        xyxy: `[predictions, 4]`, by falling score.
    """
    centre = centres(xyxy)[:, None]
    inside = ((centre >= truth[:, :2]) & (centre <= truth[:, 2:])).all(axis=2)
    distance = np.linalg.norm(centre - centres(truth), axis=2)
    found = np.zeros(len(truth), bool)
    for holds_centre, distances in zip(inside, distance, strict=True):
        is_open = holds_centre & ~found
        if is_open.any():
            found[np.where(is_open, distances, np.inf).argmin()] = True
    return found, ~inside.any(axis=1)


def counts(observations: Sequence[Observation], min_score: float) -> Array:
    """True positives, false positives and false negatives of each frame: `[frames, 3]`."""
    matches = (_match_above(seen, min_score) for seen in observations)
    rows = [(found.sum(), false.sum(), (~found).sum()) for found, false in matches]
    return np.array(rows, int).reshape(-1, 3)


def _match_above(seen: Observation, min_score: float) -> tuple[Array, Array]:
    return match(seen.truth, seen.xyxy[seen.scores >= min_score])


def precision(rows: Array) -> float:
    true, false, _ = rows.sum(axis=0)
    return float(true / max(true + false, 1))


def recall(rows: Array) -> float:
    true, _, missed = rows.sum(axis=0)
    return float(true / max(true + missed, 1))


def f_score(rows: Array, beta: float = 1) -> float:
    """Eq. 9."""
    true, false, missed = rows.sum(axis=0)
    weighted = (1 + beta**2) * true
    return float(weighted / max(weighted + beta**2 * missed + false, 1))


def found_by_size(
    observations: Sequence[Observation], min_score: float
) -> tuple[Array, dict[str, Array]]:
    """Whether each true box was found, and whether it lies in each band."""
    found = np.concatenate([_match_above(seen, min_score)[0] for seen in observations])
    share = np.concatenate([areas(seen.truth) for seen in observations])
    return found, {name: (share >= low) & (share < high) for name, (low, high) in SIZES.items()}


def coco_map(observations: Sequence[Observation]) -> tuple[float, float]:
    """mAP at an IoU of 0.5, and averaged from 0.5 to 0.95."""

    def dataset(boxes: list[tuple[int, Array, float]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(observations))],
            "categories": [{"id": 1}],
            "annotations": [
                {"id": number, "image_id": index, "category_id": 1, "iscrowd": 0, "score": score}
                | {"bbox": [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()], "area": 1}
                for number, (index, box, score) in enumerate(boxes, start=1)  # id 0 never matches
            ],
        }
        coco.createIndex()
        return coco

    truth = [(index, box, 1.0) for index, seen in enumerate(observations) for box in seen.truth]
    found = [
        (index, box, float(score))
        for index, seen in enumerate(observations)
        for box, score in zip(seen.xyxy, seen.scores, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(dataset(truth), dataset(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[1]), float(evaluation.stats[0])
