"""Fine-tune the default detector on one hospital: what it gains, and what the others lose.

The hospital is PolypGen's centre 5, on which no network was trained. Its frames have no patient
ids, so they are split in the order of their numbers, which keeps neighbouring frames together.
"""

import tempfile
import time
from pathlib import Path

from experiments.common import data, print_row
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.cascade.local import open_repository
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.evaluation.verdict import summarise
from polypwatch_training.recipe import load_recipe
from polypwatch_training.store import read_recipe
from polypwatch_training.train import train

SITE = "polypgen-C5"
TRAINED_SHARE = 0.6


def main() -> None:
    manifest = data()
    site = sorted((f for f in manifest.frames if f.source == SITE), key=lambda frame: frame.file)
    trained = [frame.replace(split="train") for frame in site[: int(TRAINED_SHARE * len(site))]]
    parts = {
        "The site's other frames": site[len(trained) :],
        "The test splits": [frame for frame in manifest.split("test") if frame.is_boxed],
    }
    recipe = load_recipe("default", read_recipe(DEFAULT_WEIGHTS))
    with tempfile.TemporaryDirectory() as scratch:
        tuned = Path(scratch, "weights")
        began_s = time.monotonic()
        train(manifest.replace(frames=trained), recipe, tuned, DEFAULT_WEIGHTS, ["afp_net"])
        print(f"{len(trained)} frames, in {(time.monotonic() - began_s) / 60:.0f} minutes")
        both = [open_repository(ensure_repository(each)) for each in (DEFAULT_WEIGHTS, tuned)]

    for title, frames in parts.items():
        before, after = (summarise(observe(stages, frames), stages.info) for stages in both)
        figures = before.figures()
        print_row(f"{title} ({len(frames)})", "Before", "Change")
        for name, difference in after.against(before).items():
            print_row(name, figures[name], difference["change"])


if __name__ == "__main__":
    main()
