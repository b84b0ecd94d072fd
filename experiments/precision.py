"""What int8 costs against FP32, through the whole cascade on `val`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from experiments.common import data, print_row
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.cascade.local import open_repository
from polypwatch_serving.runtimes.networks import Network, OpenVinoNetwork
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.evaluation.measuring import ALL, measure
from polypwatch_training.evaluation.observing import observe

PRECISIONS: dict[str, Callable[[Path], Network]] = {
    "FP32": partial(OpenVinoNetwork, bfloat16=False, int8=False),
    "int8, as served on this CPU": OpenVinoNetwork,
    "int8, as served without bfloat16": partial(OpenVinoNetwork, bfloat16=False),
}


def main() -> None:
    repository = ensure_repository(DEFAULT_WEIGHTS)
    frames = data().split("val")
    print_row("Precision", "F1", "Accuracy", "Polyp frames lost", "Frames saved")
    for name, load in PRECISIONS.items():
        stages = open_repository(repository, load)
        metrics = measure(observe(stages, frames), stages.info)
        print_row(
            name,
            metrics["cascade"][ALL]["F1"]["value"],
            metrics["diagnosis"]["figures"]["accuracy"]["value"],
            metrics["gates"][ALL]["polyp frames lost: all"]["value"],
            metrics["gates"][ALL]["polyp-free saved: all"]["value"],
        )


if __name__ == "__main__":
    main()
