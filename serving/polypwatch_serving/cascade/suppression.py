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
    """Greedy non-maximum suppression. A kept box becomes the mean of those that agree with it.

    Args:
        xyxy: `[points, 4]`.
        scores: `[points]`.
        probabilities: `[points, classes]`, with no classes unless the detector is one-stage.
        min_score: It only ends the list, so raising it never changes the boxes that stay.
    """
    kept: list[Array] = []
    if scores.max(initial=0) >= min_score:  # most frames end here
        is_candidate = (scores >= min(MIN_CANDIDATE_SCORE, min_score)) & (areas(xyxy) > 0)
        candidates = np.flatnonzero(is_candidate)
        remaining = candidates[np.argsort(-scores[candidates], kind="stable")]
        while len(remaining) and scores[remaining[0]] >= min_score and len(kept) < MAX_POLYPS:
            overlap = iou(xyxy[remaining[:1]], xyxy[remaining])[0]
            overlap[0] = 1  # a tiny box's overlap with itself can round to less
            agreeing = remaining[overlap > MERGE_IOU]
            confidence = scores[agreeing]
            box = confidence**2 @ xyxy[agreeing] / (confidence @ confidence)
            votes = confidence @ probabilities[agreeing] / confidence.sum()
            kept.append(np.concatenate([box, confidence[:1], votes]))
            remaining = remaining[overlap <= NMS_IOU]
    rows = np.array(kept, np.float32).reshape(len(kept), 5 + probabilities.shape[1])
    return Detections(xyxy=rows[:, :4], scores=rows[:, 4], votes=rows[:, 5:])
