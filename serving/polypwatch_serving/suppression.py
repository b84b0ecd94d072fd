"""From a box at every grid point to one box for each polyp."""

from typing import NamedTuple

import numpy as np

from polypwatch.boxes import areas, iou
from polypwatch.contract import MAX_POLYPS, Array

NMS_IOU = 0.1  # AFP-Net, section III-E
MERGE_IOU = 0.5  # Tian et al., section II-B.3
MIN_CANDIDATE_SCORE = 0.05  # the same


class Detections(NamedTuple):
    xyxy: Array
    scores: Array
    votes: Array
    """`[n, classes]`: each class's share of the summed confidence of the merged boxes."""


def suppress(xyxy: Array, scores: Array, probabilities: Array, min_score: float) -> Detections:
    """Greedy NMS. A kept box becomes the mean of the candidates that agree with it.

    `min_score` only ends the list, so raising it never changes the boxes that stay.
    """
    order = np.flatnonzero((scores >= min(MIN_CANDIDATE_SCORE, min_score)) & (areas(xyxy) > 0))
    order = order[np.argsort(-scores[order], kind="stable")]
    kept: list[Array] = []
    while len(order) and scores[order[0]] >= min_score and len(kept) < MAX_POLYPS:
        overlap = iou(xyxy[order[:1]], xyxy[order])[0]
        overlap[0] = 1
        agreeing = order[overlap > MERGE_IOU]
        confidence = scores[agreeing]
        box = np.average(xyxy[agreeing], axis=0, weights=confidence**2)
        votes = np.average(probabilities[agreeing], axis=0, weights=confidence)
        kept.append(np.r_[box, confidence[0], votes])
        order = order[overlap <= NMS_IOU]
    rows = np.array(kept, np.float32).reshape(len(kept), 5 + probabilities.shape[1])
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5:])
