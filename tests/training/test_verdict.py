"""Which weights are better on what."""

import numpy as np
import pytest

from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, Calibration, WeightsInfo
from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.evaluation.observing import Observation
from polypwatch_training.evaluation.verdict import Verdict, summarise

INFO = WeightsInfo.load(DEFAULT_WEIGHTS).replace(calibration=Calibration())
BOX = np.array([[0.2, 0.2, 0.4, 0.4]])


def summary(found, false):
    """Of 100 polyp frames and 100 others, each from a patient of its own."""
    observations = []
    for index in range(200):
        boxes = (Box(xyxy=BOX[0].tolist()),) * (index < 100)
        frame = Frame(file="x", source="site", group=str(index), boxes=boxes)
        has_box = int(index < found or 100 <= index < 100 + false)
        observations.append(Observation(frame, BOX[: len(boxes)], BOX[:has_box], np.ones(has_box)))
    return summarise(observations, INFO)


def test_a_paired_interval_shows_a_gain_that_the_two_own_intervals_hide():
    verdict = Verdict({"old": summary(50, 10), "new": summary(58, 10)})
    old, new = (verdict.figures[name]["recall"] for name in ("old", "new"))
    assert (old["value"], new["value"]) == (0.5, 0.58) and old["high"] > new["low"]
    recall = verdict.differences["new"]["recall"]
    assert recall["change"]["value"] == pytest.approx(0.08) and recall["verdict"] == "better"
    assert verdict.losses() == []


def test_more_false_boxes_are_worse():
    verdict = Verdict({"old": summary(50, 0), "new": summary(70, 20)})
    assert verdict.losses() == ["precision", "polyp-free frames with a box"]
    assert "recall, and worse on: precision; polyp-free" in verdict.sentences()[0]


def test_one_frame_decides_nothing():
    verdict = Verdict({"old": summary(50, 10), "new": summary(49, 11)})
    assert verdict.losses() == [] and "not clearly" in verdict.sentences()[0]
