"""Generated frames, and answers that no server gave."""

from fractions import Fraction
from functools import cache

import cv2
import matplotlib
import numpy as np

from polypwatch import Polyp, Rect, Result, Status
from polypwatch.live.loop import Answer, Capture
from polypwatch.picture.region import Picture
from polypwatch.picture.screen import ScreenState
from polypwatch.wire import encode as encode_request
from polypwatch_app.media.demo_clip import PICTURE, box_on_screen, render_screen
from polypwatch_app.media.writing import VideoWriter
from polypwatch_serving.synthetic import Bump

BUMPS = [Bump(350, 270, 58), Bump(130, 340, 50), Bump(400, 110, 46)]
BOXES = [box_on_screen(bump) for bump in BUMPS]


@cache
def frame(polyps=1, blur=0):
    return render_screen(3.0, BUMPS[:polyps], blur)


def tissue(polyps=1):
    """A rectangle of the picture, with no mask."""
    return PICTURE.crop(frame(polyps))[40:-40, 40:-40]


def face():
    """The public-domain portrait that Matplotlib ships."""
    return cv2.imread(f"{matplotlib.get_data_path()}/sample_data/grace_hopper.jpg")


def moving(index, image=None):
    """Frames of one polyp that are never frozen, for little work."""
    shift = (0, 3, 6, 3, 0, -3, -6, -3)[index % 8]
    return np.roll(frame() if image is None else image, shift, axis=0)


def write_video(path, images, rate=25):
    with VideoWriter(path, Fraction(rate), crf=14) as writer:
        for index, image in enumerate(images):
            writer.write(image, index / rate)
    return path


def encode(image, ending=".jpg"):
    return cv2.imencode(ending, image)[1].tobytes()


def holds(xyxy, other):
    """Whether the centre of `other` lies in `xyxy`."""
    x = (other[0] + other[2]) / 2
    y = (other[1] + other[3]) / 2
    return xyxy[0] <= x <= xyxy[2] and xyxy[1] <= y <= xyxy[3]


def look(degrees):
    """An embedding. Two are alike if they are under 70 degrees apart."""
    radius = 0.5 / np.sin(np.radians(35))
    return radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees))


def polyp(x=100.0, y=100.0, size=60.0, neoplastic=0.9, abstains=False, looks=0, score=0.9):
    """`looks` is the angle of its embedding, or None for weights that have none."""
    probabilities = {"neoplastic": neoplastic, "non_neoplastic": 1 - neoplastic}
    best = max(probabilities, key=probabilities.get)
    return Polyp(
        xyxy=(x, y, x + size, y + size),
        score=score,
        label=None if abstains else best,
        confidence=probabilities[best],
        entropy=0.3,
        probabilities=probabilities,
        aleatoric=0,
        novelty=0,
        embedding=None if looks is None else look(looks),
    )


def result(*polyps, gate=None, picture=PICTURE, sharpness=100.0, outside=False):
    status = Status.POLYP if polyps else gate or Status.NO_POLYP
    picture = picture and Rect(*picture)
    return Result(status, polyps, gate, sharpness, 0.0, 3.0, picture, "abc123", outside)


def answer(time_s, said, frozen_since_s=None):
    screen = ScreenState(said.picture and Picture(said.picture), frozen_since_s=frozen_since_s)
    capture = Capture(frame(), time_s, screen, force_detect=False)
    return Answer(capture, encode_request(frame(), screen.picture), said)
