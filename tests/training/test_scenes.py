"""However a frame is changed, its polyp's box and label stay on its pixels."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from polypwatch_training.data.manifest import Box, Frame
from polypwatch_training.data.outlines import bounds, fill, ring
from polypwatch_training.data.sampling import Pool
from polypwatch_training.recipe import Phase
from polypwatch_training.scenes import appearance
from polypwatch_training.scenes.bank import Bank
from polypwatch_training.scenes.composing import graft, mosaic
from polypwatch_training.scenes.frames import FrameBank, SceneMaker, TrainingSet
from polypwatch_training.scenes.geometry import reframe
from polypwatch_training.scenes.randomness import Randomness
from polypwatch_training.scenes.scene import Scenes
from support.sites import FIVE_CLASSES, make_site

BOX = np.array([70, 60, 130, 140])
CPU = torch.device("cpu")
randomness = st.integers(0, 2**16).map(Randomness)


def triangles(count=1, wall=0):
    """No mirroring leaves a triangle unchanged. Scene i has the label i."""
    corners = np.array([[30, 25], [65, 40], [38, 70]])
    region = torch.from_numpy(cv2.fillPoly(np.zeros((96, 96), np.uint8), [corners], 1))
    regions = region.expand(count, 1, -1, -1)
    images = (wall + 100.0 * regions).repeat(1, 3, 1, 1)
    return Scenes(images, regions, torch.arange(count)[:, None])


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


def box_of(mask):
    x, y, width, height = cv2.boundingRect(mask.numpy().astype(np.uint8))
    return [x, y, x + width, y + height]


@given(randomness)
def test_a_box_follows_its_pixels(random):
    scenes = reframe(triangles(), 64, 1, random)
    lit = scenes.images[0, 0] > 40
    xyxy, in_view = scenes.boxes()
    assert overlap(scenes.regions[0, 0] > 0, lit) > 0.65
    if in_view.item():
        assert (64 * xyxy[0, 0]).tolist() == pytest.approx(box_of(lit), abs=3)


def test_some_polyps_are_pushed_into_the_distance():
    areas = reframe(triangles(200), 64, 1, Randomness(0)).cover(1).flatten()
    assert 0.15 < (areas < 0.5 * triangles().cover(1).item()).float().mean() < 0.45


@given(randomness)
def test_another_scope_moves_no_pixel_and_hides_no_polyp(random):
    before = triangles()
    after = appearance.another_scope(before, 1, random)
    assert (
        overlap(after.images[0, 2] > after.images[0, 2].max() / 3, before.regions[0, 0] > 0) > 0.75
    )


def test_compression_changes_edges_and_leaves_flat_wall():
    images = triangles(4, wall=100).images[..., :90, :90]
    error = (appearance._compress(images, Randomness(0)) - images).abs()
    assert error[..., :16, :16].max() < 2 < error.max() < 40


def test_a_mosaic_keeps_each_tiles_box_and_label():
    scenes = mosaic(triangles(8))
    xyxy, in_view = scenes.boxes()
    assert in_view.all() and scenes.labels.tolist() == [[0, 2, 4, 6], [1, 3, 5, 7]]
    corners = [[30, 25], [126, 25], [30, 121], [126, 121]]
    assert (192 * xyxy[1, :, :2]).round().tolist() == corners


def test_a_graft_brings_its_box_and_label_and_a_decoy_brings_none():
    wall = Scenes(*(part * 0 for part in triangles(40)))
    wall = wall._replace(images=wall.images + 120)
    scenes = graft(wall, triangles(40, wall=60), wall, Randomness(0))
    _, in_view = scenes.boxes()
    lit = scenes.images[:, 0] > 165
    assert 5 <= in_view[:, 1].sum() < 40 and scenes.labels[:, 1].tolist() == list(range(40))
    assert overlap(lit, scenes.regions[:, 0] == 2) > 0.6


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    return TrainingSet(make_site(folder, [("train", 16)]).frames, FIVE_CLASSES, folder / "scratch")


def test_the_bank_gives_each_frames_box_and_label(site):
    scenes = FrameBank(site, 64).take(np.array([3, 5]), CPU)
    xyxy, in_view = scenes.boxes()
    assert in_view.tolist() == [[True], [False]] and scenes.labels[0].tolist() == [3]
    assert (96 * xyxy[0, 0]).tolist() == pytest.approx(site.frames[3].boxes[0].xyxy, abs=1.5)


def test_a_bank_is_a_mapped_file_that_leaves_nothing_behind(tmp_path):
    bank = Bank(range(50), lambda number: np.full((8, 8, 3), number, np.uint8), tmp_path)
    assert bank.take(np.array([49, 7]), CPU)[:, 0, 0, 0].tolist() == [49, 7]
    assert isinstance(bank._mapped, np.memmap) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("kept", ["all", "polyps", "unboxed"])
@settings(max_examples=8)
@given(seed=st.integers(0, 99))
def test_a_batch_is_whole_and_repeatable_whichever_kinds_of_frame_there_are(site, kept, seed):
    unboxed = [f.replace(boxes=None, polyp=True) if f.boxes else f for f in site.frames]
    frames = {
        "all": [*site.frames, *unboxed],
        "polyps": [frame for frame in site.frames if frame.boxes],
        "unboxed": unboxed,
    }[kept]
    maker = SceneMaker(site._replace(frames=frames), 42, normal_share=0.4, unboxed_share=0.2)
    phase = Phase(mosaics=0.3, grafts=0.3)
    one, again = (maker.batch(6, phase, Randomness(seed)) for _ in range(2))
    assert one.scenes.images.shape == (6, 3, 42, 42) and 1 <= one.boxed <= 6
    assert 0 <= one.scenes.images.min() <= one.scenes.images.max() <= 255
    assert torch.equal(one.scenes.images, again.scenes.images)


def test_a_long_sequence_and_a_large_source_weigh_less_than_their_frames():
    def frames(source, groups):
        return [Frame(file="x", source=source, group=group) for group in groups]

    rng = np.random.default_rng(0)
    sequence = Pool(frames("a", ["one"] + ["long"] * 100)).draw(40_000, rng)
    assert np.mean(sequence == 0) == pytest.approx(1 / (1 + 100**0.7), rel=0.1)
    source = Pool(frames("a", ["one"]) + frames("b", map(str, range(16)))).draw(40_000, rng)
    assert np.mean(source == 0) == pytest.approx(1 / (1 + 16**0.75), rel=0.1)


def test_a_small_polyp_inside_a_large_ones_box_keeps_its_own(site):
    boxes = Box(xyxy=(40, 40, 52, 52), label="II"), Box(xyxy=(10, 10, 86, 86), label="I")
    data = site._replace(frames=[site.frames[0].replace(boxes=boxes)])
    scenes = FrameBank(data, 64).take(np.array([0]), CPU)
    expected = [pytest.approx(box.xyxy, abs=1.5) for box in boxes[::-1]]
    assert (96 * scenes.boxes()[0][0]).tolist() == expected and scenes.labels.tolist() == [[0, 1]]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=6))
def test_any_corners_fill_their_box_exactly(corners):
    assert bounds(ring(BOX, np.array(corners))) == pytest.approx(BOX)


def test_a_box_alone_is_an_ellipse():
    area = np.count_nonzero(fill(ring(BOX, np.empty(0))[None], 200))
    assert area == pytest.approx(np.pi * 30 * 40, rel=0.05)
