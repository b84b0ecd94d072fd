"""The share of frames with a box in the 15 training clips, whose serrated lesions are flat.

python -m experiments.flat_lesions DATA [WEIGHTS...]
"""

import itertools
import sys
from pathlib import Path

import numpy as np

from experiments.common import print_row
from polypwatch.wire import prepare
from polypwatch_app.media.reading import read_frames
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.cascade.local import open_repository, until_detection
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS

STRIDE = 5  # frames
KINDS = ("adenoma", "hyperplastic", "serrated")


def main(folder: Path, *candidates: Path) -> None:
    print_row("Weights", *KINDS, "worst clip")
    for weights in candidates or [DEFAULT_WEIGHTS]:
        stages = open_repository(ensure_repository(weights))
        shares = {}
        for clip in sorted((folder / "videos-train").glob("*.mp4")):
            frames = itertools.islice(read_frames(clip), 0, None, STRIDE)
            requests = (prepare(frame, force_detect=True).tensors() for frame in frames)
            shares[clip.stem] = np.mean(
                [until_detection(stages, r)["COUNT"].any() for r in requests]
            )
        means = [np.mean([v for k, v in shares.items() if k.startswith(kind)]) for kind in KINDS]
        print_row(stages.version, *map(float, means), float(min(shares.values())))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
