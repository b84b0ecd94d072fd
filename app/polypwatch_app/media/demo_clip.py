"""The synthetic clip: a blurred stretch, a clean stretch, then a polyp, beside a side panel.

It shows that the pipeline runs, and nothing about accuracy.
`python -m polypwatch_app.media.demo_clip FILE` writes it.
"""

import sys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from polypwatch import Rect
from polypwatch.contract import XYXY, Array
from polypwatch_app.media.overlay import draw_text
from polypwatch_app.media.writing import VideoWriter
from polypwatch_serving import synthetic
from polypwatch_serving.synthetic import Bump

RATE = 25
BLURRED_UNTIL_S = 1.0
CLEAN_UNTIL_S = 2.6
LENGTH_S = 5.6
SCREEN_SIZE = (768, 480)
PICTURE = Rect(208, 8, synthetic.WIDTH, synthetic.HEIGHT)


def box_on_screen(polyp: Bump) -> XYXY:
    x = polyp.x + PICTURE.x
    y = polyp.y + PICTURE.y
    return x - polyp.radius, y - polyp.radius, x + polyp.radius, y + polyp.radius


def polyps_at(time_s: float) -> list[Bump]:
    seen_for_s = time_s - CLEAN_UNTIL_S
    if seen_for_s < -1e-6:
        return []
    x = 340 + 14 * seen_for_s + 8 * np.sin(3 * seen_for_s)
    return [Bump(x, y=270 + 12 * seen_for_s, radius=48 + 9 * seen_for_s)]


def render_screen(time_s: float, polyps: Sequence[Bump] = (), blur: float = 0) -> Array:
    """As `synthetic.render`, on a screen with a side panel."""
    width, height = SCREEN_SIZE
    screen = np.zeros((height, width, 3), np.uint8)
    PICTURE.crop(screen)[:] = synthetic.render(time_s, polyps, blur)
    draw_text(screen, "SYNTHETIC", x=14, y=20, size=26)
    draw_text(screen, "not a patient", x=14, y=62, size=18)
    return screen


def clip_frame(time_s: float) -> Array:
    return render_screen(time_s, polyps_at(time_s), blur=9 if time_s < BLURRED_UNTIL_S else 0)


def write_clip(path: Path) -> None:
    with VideoWriter(path, Fraction(RATE), crf=16) as writer:
        for index in range(round(LENGTH_S * RATE)):
            writer.write(clip_frame(index / RATE), index / RATE)


if __name__ == "__main__":
    write_clip(Path(sys.argv[1]))
