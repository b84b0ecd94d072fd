"""However a frame is changed, its polyp's outline stays on its pixels."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch_training.afp_net.grafting import graft
from polypwatch_training.afp_net.spreading import spread
from polypwatch_training.data.augment import (
    Scene,
    another_scope,
    flip,
    reframe,
    similar_scope,
    turn,
)
from polypwatch_training.data.outlines import bounds, fill, ring, trace

BOX = np.array([70, 60, 130, 140])
WALL = np.full((200, 200, 3), (90, 110, 200), np.uint8)
seeds = st.integers(0, 2**16).map(np.random.default_rng)


def triangle():
    """No mirroring leaves it unchanged, and no ellipse is like it."""
    region = cv2.fillPoly(
        np.zeros((200, 200), np.uint8), [np.array([[70, 60], [129, 80], [80, 139]])], 255
    )
    return Scene(np.dstack([region] * 3)).with_polyp(ring(BOX, trace(region)))


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@given(seeds)
def test_an_outline_follows_its_pixels(rng):
    scene = flip(reframe(turn(triangle(), rng), 200, 200, (0.7, 1.2), rng), rng)
    lit = scene.image[..., 0] > 127
    x, y, width, height = cv2.boundingRect(lit.astype(np.uint8))
    assert scene.xyxy.tolist() == [pytest.approx([x, y, x + width, y + height], abs=4)]
    assert overlap(fill(scene.outlines, 200) > 0, lit) > 0.85


@given(seeds)
def test_a_box_follows_its_pixels_to_one_pixel(rng):
    image = np.zeros((180, 300, 3), np.uint8)
    image[60:140, 70:130] = 255
    scene = Scene(image).with_polyp(ring(BOX, np.empty(0)))
    scene = flip(reframe(scene, 64, 64, (0.7, 1.5), rng), rng)
    x, y, width, height = cv2.boundingRect((scene.image[..., 0] > 127).astype(np.uint8))
    assert scene.xyxy.tolist() == [pytest.approx([x, y, x + width, y + height], abs=1)]


@pytest.mark.parametrize("restyle", [another_scope, similar_scope])
@given(rng=seeds)
def test_an_outline_stays_on_its_pixels_in_any_scope(restyle, rng):
    scene = restyle(triangle(), rng)
    red = scene.image[..., 2]
    assert overlap(fill(scene.outlines, 200) > 0, red > red.max() / 2) > 0.85


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=6))
def test_any_corners_fill_their_box_exactly(corners):
    assert bounds(ring(BOX, np.array(corners))) == pytest.approx(BOX)


def test_a_box_alone_is_an_ellipse():
    area = np.count_nonzero(fill(ring(BOX, np.empty(0))[None], 200))
    assert area == pytest.approx(np.pi * 30 * 40, rel=0.05)


def test_a_graft_brings_its_outline():
    donor = triangle()
    donor = donor._replace(image=cv2.add(WALL, donor.image // 5))
    scene = graft(Scene(WALL), donor, np.random.default_rng(0))
    changed = scene.image[..., 1] > WALL[..., 1] + 12
    assert overlap(fill(scene.outlines, 200) > 0, changed) > 0.7


def test_a_painted_lesion_has_its_outline():
    scene = spread(Scene(WALL), np.random.default_rng(0))
    changed = np.abs(scene.image.astype(int) - WALL).max(axis=2) > 1
    assert overlap(fill(scene.outlines, 200) > 0, changed) > 0.7
