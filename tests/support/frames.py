from fractions import Fraction
from functools import cache

import cv2
import numpy as np

from polypwatch import Polyp, Rect, Result, Status
from polypwatch_app.synthetic import Bump, render
from polypwatch_app.video.writing import VideoWriter

BUMPS = [Bump(350, 270, 58), Bump(130, 340, 50), Bump(400, 110, 46)]


@cache
def frame(polyps=1, blur=0):
    return render(3.0, BUMPS[:polyps], blur)


def moving(index):
    """Frames of one polyp that are never frozen, for little work."""
    return np.roll(frame(), int(6 * np.sin(index / 2)), axis=0)


def write_video(path, images, rate=25):
    with VideoWriter(path, Fraction(rate), crf=14) as writer:
        for index, image in enumerate(images):
            writer.write(image, index / rate)
    return path


def encode(image, ending=".jpg"):
    return cv2.imencode(ending, image)[1].tobytes()


def holds(xyxy, other):
    x, y = (other[0] + other[2]) / 2, (other[1] + other[3]) / 2
    return xyxy[0] <= x <= xyxy[2] and xyxy[1] <= y <= xyxy[3]


def polyp(x=100.0, y=100.0, size=60.0, neoplastic=0.9, abstains=False):
    probabilities = {"neoplastic": neoplastic, "non_neoplastic": 1 - neoplastic}
    best = max(probabilities, key=probabilities.get)
    label = None if abstains else best
    return Polyp(
        (x, y, x + size, y + size), 0.9, label, probabilities[best], 0.3, probabilities, 0, 0
    )


def result(*polyps, gate=None, picture=(0, 0, 640, 480)):
    status = Status.POLYP if polyps else gate or Status.NO_POLYP
    return Result(status, polyps, gate, 100.0, 0.0, 3.0, Rect(*picture), "abc123")
