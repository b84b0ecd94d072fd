"""A second opinion on the boxes of which the detector is unsure."""

import numpy as np

from polypwatch.contract import Array
from polypwatch_serving.suppression import Detections

# Scores. Outside them a second look seldom changes the outcome, so most frames need none.
HOPELESS, SURE = 0.3, 0.97
_EXTREME = 30  # a logit


def doubtful(scores: Array) -> Array:
    return np.asarray((scores >= HOPELESS) & (scores < SURE))


def rescore(found: Detections, logits: Array, min_score: float) -> Detections:
    """Each doubtful box has a logit from the verifier, and scores the mean of that and its own.

    Returns the boxes that then reach `min_score`, the best first.
    """
    scores, unsure = found.scores.copy(), doubtful(found.scores)
    own = np.log(scores[unsure] / (1 - scores[unsure]))
    scores[unsure] = 1 / (1 + np.exp(-(own + logits.clip(-_EXTREME, _EXTREME)) / 2))
    kept = np.argsort(-scores, kind="stable")[: (scores >= min_score).sum()]
    return Detections(found.xyxy[kept], scores[kept], found.votes[kept])
