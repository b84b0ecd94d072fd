"""Fine-tune the default detector on one hospital: what it gains, and what the others lose.

The hospital is PolypGen's centre 5, on which no network was trained. Its frames have no patient
ids, so they are split in runs of ten, which keeps most neighbouring frames together.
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
RUN = 10  # frames
TRAINED_RUNS = (0, 2, 4)  # of every five


def main() -> None:
    manifest = data()
    site = sorted((f for f in manifest.frames if f.source == SITE), key=lambda frame: frame.file)
    chosen = [frame for index, frame in enumerate(site) if index // RUN % 5 in TRAINED_RUNS]
    trained = [frame.replace(split="train") for frame in chosen]
    parts = {
        "The site's other frames": [frame for frame in site if frame not in chosen],
        "Other hospitals": [f for f in manifest.split("val") if f.is_boxed and f.source != SITE],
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
