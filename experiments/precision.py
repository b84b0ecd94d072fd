"""What int8 costs against FP32, through the whole cascade on `val`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from experiments.common import data, print_row
from polypwatch_export.freshness import ensure_repository
from polypwatch_serving.local import open_repository
from polypwatch_serving.runtime import Network, OpenVinoNetwork
from polypwatch_serving.weights import DEFAULT_WEIGHTS
from polypwatch_training.evaluation.detection import counts, f_score
from polypwatch_training.evaluation.diagnosis import measure_diagnosis
from polypwatch_training.evaluation.intervals import share
from polypwatch_training.evaluation.measuring import gated
from polypwatch_training.evaluation.observing import observe

PRECISIONS: dict[str, Callable[[Path], Network]] = {
    "FP32": partial(OpenVinoNetwork, bfloat16=False, int8=False),
    "int8, as served on this CPU": OpenVinoNetwork,
    "int8, as served without bfloat16": partial(OpenVinoNetwork, bfloat16=False),
}


def main() -> None:
    repository, frames = ensure_repository(DEFAULT_WEIGHTS), data().split("val")
    print_row("Precision", "F1", "Accuracy", "Coverage", "Polyp frames lost", "Frames saved")
    for name, load in PRECISIONS.items():
        stages = open_repository(repository, load)
        seen, calibration = observe(stages, frames), stages.info.calibration
        boxed = gated([o for o in seen if o.frame.is_boxed], calibration)
        diagnosis = measure_diagnosis([p for o in seen for p in o.polyps], stages.info)["figures"]
        stopped = (
            share(
                np.array([o.gate(calibration) is not None for o in seen if o.frame.has_polyp is k])
            )
            for k in (True, False)
        )
        print_row(
            name,
            f_score(counts(boxed, calibration.min_score)),
            diagnosis["accuracy"]["value"],
            diagnosis["coverage as served"]["value"],
            *stopped,
        )


if __name__ == "__main__":
    main()
