"""Make frames look as if they came from another scope, screen, codec or distance."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from polypwatch.boxes import areas
from polypwatch.contract import MAX_SIDE, Array
from polypwatch.imaging import resize
from polypwatch.picture.region import Picture, Rect
from polypwatch.picture.screen import find_picture
from polypwatch_serving.files.stills import read_image
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.outlines import POINTS, bounds, ring

NO_LABEL = -1
_LEAST_VISIBLE = 0.2
_MILD = 0.4


class Scene(NamedTuple):
    """A BGR image, its polyps' outlines in pixels, and each one's class index or `NO_LABEL`."""

    image: Array
    outlines: Array = np.empty((0, POINTS, 2))
    labels: Array = np.empty(0, int)

    @property
    def xyxy(self) -> Array:
        return bounds(self.outlines)

    def with_polyp(self, outline: Array) -> "Scene":
        return Scene(self.image, np.r_[self.outlines, [outline]], np.r_[self.labels, NO_LABEL])


def load_scene(frame: Frame, classes: Sequence[str] = ()) -> Scene:
    """A frame cut to its picture, as the client cuts it."""
    image = read_image(frame.file)
    picture = _picture_in(frame.file, frame.is_crop)
    boxes = frame.boxes or ()
    labels = [classes.index(box.label) if box.label in classes else NO_LABEL for box in boxes]
    rings = [ring(np.array(box.xyxy), box.corners) for box in boxes]
    outlines = np.reshape(rings, (-1, POINTS, 2)) - picture.rect[:2]
    return Scene(picture.cut(image, MAX_SIDE), outlines, np.array(labels, int))


@lru_cache(maxsize=20_000)  # training loads each frame many times
def _picture_in(file: Path, is_crop: bool) -> Picture:
    image = read_image(file)
    whole = Picture(Rect(0, 0, image.shape[1], image.shape[0]))
    return whole if is_crop else find_picture(image) or whole


def reframe(
    scene: Scene, width: int, height: int, zoom: tuple[float, float], rng: Generator
) -> Scene:
    """Zoom and pan into a `width` x `height` window. A zoom below 1 leaves a black border."""
    scale = np.exp(rng.uniform(*np.log(zoom)) + rng.uniform(-0.1, 0.1, 2))
    window = np.array([width, height])
    scaled = np.maximum(np.round(window * scale), 1).astype(int)
    shift = np.round((window - scaled) * rng.uniform(0, 1, 2))
    image = cv2.warpAffine(
        resize(scene.image, *scaled),
        np.c_[np.eye(2), shift],
        (width, height),
        flags=cv2.INTER_NEAREST,
    )
    return _in_view(image, scene.outlines * scaled / scene.image.shape[1::-1] + shift, scene.labels)


def turn(scene: Scene, rng: Generator) -> Scene:
    """Roll the scope, and tilt it a little."""
    limits = np.array(scene.image.shape[1::-1])
    angle = rng.uniform(-np.pi / 4, np.pi / 4)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = rotation + rng.normal(0, 0.06, (2, 2))
    middle = (limits - 1) / 2
    image = cv2.warpAffine(scene.image, np.c_[matrix, middle - matrix @ middle], limits.tolist())
    return _in_view(image, (scene.outlines - limits / 2) @ matrix.T + limits / 2, scene.labels)


def _in_view(image: Array, outlines: Array, labels: Array) -> Scene:
    """Cut the outlines to the image, and drop the polyps of which little is left."""
    visible = np.clip(outlines, 0, image.shape[1::-1])
    kept = areas(bounds(visible)) > _LEAST_VISIBLE * areas(bounds(outlines))
    return Scene(image, visible[kept], labels[kept])


def mosaic(scenes: Sequence[Scene], size: int, rng: Generator) -> Scene:
    """Four frames in one, which makes their polyps as small as distant ones."""
    x, y = rng.integers(size * 3 // 8, size * 5 // 8, 2)
    tiles = [(0, 0, x, y), (x, 0, size - x, y), (0, y, x, size - y), (x, y, size - x, size - y)]
    image = np.zeros((size, size, 3), np.uint8)
    outlines = []
    labels = []
    for scene, tile in zip(scenes, map(Rect._make, tiles), strict=True):
        part = flip(reframe(scene, tile.width, tile.height, (1.05, 1.6), rng), rng)
        tile.crop(image)[:] = part.image
        outlines.append(part.outlines + tile[:2])
        labels.append(part.labels)
    return Scene(image, np.concatenate(outlines), np.concatenate(labels))


def flip(scene: Scene, rng: Generator) -> Scene:
    """Any of the mirrorings, and for a square the transposition too."""
    image = scene.image
    outlines = scene.outlines
    height, width = image.shape[:2]
    if rng.random() < 0.5:
        image = cv2.flip(image, 1)
        outlines = outlines * (-1, 1) + (width, 0)
    if rng.random() < 0.5:
        image = cv2.flip(image, 0)
        outlines = outlines * (1, -1) + (0, height)
    if width == height and rng.random() < 0.5:
        image = cv2.transpose(image)
        outlines = outlines[..., ::-1]
    return Scene(image, outlines, scene.labels)


def add_inset(scene: Scene, rng: Generator) -> Scene:
    """Sometimes cover the lower left corner with a scope guide or a black box.

    In the public data a black box comes only with polyps, and a network would learn just that.
    """
    height, width = scene.image.shape[:2]
    right = int(width * rng.uniform(0.15, 0.36))
    top = int(height * rng.uniform(0.68, 0.8))
    hides_a_polyp = ((scene.xyxy[:, 0] < right) & (scene.xyxy[:, 3] > top)).any()
    if rng.random() > 0.3 or hides_a_polyp:
        return scene
    image = scene.image.copy()
    image[top:, :right] = (0, 0, 0) if rng.random() < 0.6 else (140, 175, 20)
    return scene._replace(image=image)


def recolour(image: Array, rng: Generator, strength: float = 1.0) -> Array:
    """Another white balance, saturation, exposure and gamma."""
    saturation = np.exp(strength * rng.uniform(-0.6, 0.35))
    mix = saturation * np.eye(3) + (1 - saturation) / 3 + strength * rng.normal(0, 0.025, (3, 3))
    gain = np.exp(strength * (rng.uniform(-0.35, 0.25) + rng.uniform(-0.1, 0.1, (3, 1))))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(strength * rng.uniform(-0.35, 0.4))
    return cv2.LUT(cv2.transform(image, gain * mix), curve.round().astype(np.uint8))


def narrow_band(image: Array) -> Array:
    """A rough likeness of narrow-band light, which shows green as red and blue as the rest."""
    return cv2.transform(image, np.array([[0.8, 0.1, 0.05], [0.8, 0.25, 0.1], [0, 1.05, 0.15]]))


def degrade(image: Array, rng: Generator, strength: float = 1.0) -> Array:
    """Sometimes defocus, smear, sharpen or compress."""
    chance = rng.random() / strength
    if chance < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3))
    elif chance < 0.32:
        streak = np.zeros((7, 7), np.float32)
        x, y = rng.integers(0, 7, 2).tolist()
        cv2.line(streak, (x, y), (6 - x, 6 - y), (1.0,))
        image = cv2.filter2D(image, -1, streak / streak.sum())
    elif chance < 0.42:
        image = cv2.addWeighted(image, 1.7, cv2.GaussianBlur(image, (0, 0), 1), -0.7, 0)
    if rng.random() < 0.3 * strength:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image


def another_scope(scene: Scene, rng: Generator) -> Scene:
    """All that leaves "is there a polyp, and where?" unchanged."""
    image = narrow_band(scene.image) if rng.random() < 0.06 else scene.image
    image = degrade(recolour(image, rng), rng)
    return flip(add_inset(scene._replace(image=image), rng), rng)


def similar_scope(scene: Scene, rng: Generator) -> Scene:
    """A mild `another_scope`, which never imitates narrow-band light."""
    image = degrade(recolour(scene.image, rng, _MILD), rng, _MILD)
    return flip(add_inset(scene._replace(image=image), rng), rng)
