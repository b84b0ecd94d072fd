"""Accuracy and coverage at each hospital and in each light, by cross-validation over lesions.

Each fold trains a new classifier and calibrates it, as the default one was made. The test splits,
and with them the lesions of the test clips, take no part.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from experiments.common import data, print_row
from polypwatch_serving.cascade.uncertainty import diagnose
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.intervals import estimate, share, share_among
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.recipe import load_recipe
from polypwatch_training.store import open_weights, read_recipe
from polypwatch_training.train import train

FOLDS = 5
VAL_FOLDS = 4  # of each fold's other lesions, one part in so many calibrates


def folds(frames: Sequence[Frame], count: int) -> Iterator[tuple[list[Frame], list[Frame]]]:
    """The rest and one part, with whole lesions and an even mix of sources and diagnoses."""
    kinds = [f"{frame.source} {(frame.boxes or ())[0].label}" for frame in frames]
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=0)
    for rest, part in splitter.split(kinds, kinds, [frame.group for frame in frames]):
        yield [frames[index] for index in rest], [frames[index] for index in part]


def main() -> None:
    manifest = data()
    frames = [*manifest.split("train"), *manifest.split("val")]
    diagnosed = [frame for frame in frames if any(box.label for box in frame.boxes or ())]
    undiagnosed = [
        frame for frame in manifest.split("train") if frame.boxes and not frame.boxes[0].label
    ]
    recipe = load_recipe("long-fine-tune", read_recipe(DEFAULT_WEIGHTS))

    answers = []
    for rest, held_out in folds(diagnosed, FOLDS):
        training, val = next(folds(rest, VAL_FOLDS))
        split = [frame.replace(split="train") for frame in training + undiagnosed]
        split += [frame.replace(split="val") for frame in val]
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "weights")
            train(manifest.replace(frames=split), recipe, out, DEFAULT_WEIGHTS, ["classifier"])
            stages = open_weights(out)
            for polyp in (polyp for seen in observe(stages, held_out) for polyp in seen.polyps):
                diagnosis = diagnose(polyp.evidence, stages.info.calibration)
                is_right = stages.info.classes[diagnosis.probabilities.argmax()] == polyp.label
                answers.append((polyp.frame, is_right, diagnosis.accepted))

    print_row("Source", "Polyps", "Right, of all", "Answered", "Right, of those")
    for source in sorted({frame.source for frame in diagnosed}):
        polyps, *flags = zip(*(row for row in answers if row[0].source == source), strict=True)
        right, answered = map(np.array, flags)
        print_row(
            source,
            str(len(polyps)),
            estimate(share, polyps, right),
            estimate(share, polyps, answered),
            estimate(share_among, polyps, right, answered),
        )


if __name__ == "__main__":
    main()
