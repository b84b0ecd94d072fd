"""Finding the picture: nothing else of a screen may be sent."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polypwatch import BadInputError, Rect
from polypwatch.picture.screen import NO_PICTURE, Screen, find_picture
from polypwatch.picture.survey import COLUMNS, ROWS
from polypwatch.wire import SENT_SIDE, prepare
from support.frames import face, frame, moving, tissue
from support.screens import PANELS, Layout, kept

HD = Layout()
SMALL = Layout(size=(960, 540), rect=Rect(275, 0, 675, 540), text_scale=0.7)


def assert_found(picture, layout, text_share=0):
    """No stroke of text is kept, and all of the picture but its rim is."""
    assert kept(picture, layout.text()) <= text_share
    assert kept(picture, layout.mask()) > 0.8


def assert_in_place(rect, layout):
    """Within three cells of the search's grid."""
    corners, expected = (np.array([r[:2], np.add(r[:2], r[2:])]) for r in (rect, layout.rect))
    assert (abs(corners - expected) <= np.divide(layout.size, (COLUMNS, ROWS)) * 3).all(), rect


def sent(request):
    return cv2.imdecode(np.frombuffer(request.jpeg, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize("noise", [0, 4, 12])
@pytest.mark.parametrize("panel", PANELS)
def test_text_stays_outside_on_any_panel(panel, noise):
    layout = replace(SMALL, panel=panel, noise=noise)
    assert_found(find_picture(layout.show(tissue())), layout)
    assert find_picture(layout.show(0 * tissue())) is None


@settings(max_examples=40)
@given(st.integers(0, 2**16))
def test_text_stays_outside_in_any_layout(seed):
    layout = Layout.random(np.random.default_rng(seed))
    # A sliver of a box that the picture nearly covers can bring a letter along.
    assert_found(find_picture(layout.show(tissue())), layout, text_share=0.005 * bool(layout.boxes))


def test_what_is_sent_is_small_black_in_its_corners_and_the_same_for_any_name():
    first = HD.show(tissue())
    second = np.where(HD.text()[..., None], first[::-1] // 4 + 190, first)
    request = prepare(first)
    assert_in_place(request.picture, HD)
    assert max(request.sent_size) == SENT_SIDE
    assert not request.image[:40, :40].any()
    assert cv2.absdiff(sent(request), sent(prepare(second))).mean() < 0.5


@pytest.mark.parametrize("kind", ["black", "colour bars", "noise", "menu"])
def test_a_screen_without_a_picture_sends_nothing_of_itself(kind):
    bars = 191 * np.uint8([[[n & 1, n >> 2, n >> 1 & 1] for n in range(7, -1, -1)]])
    screen = {
        "black": np.full((540, 960, 3), 16, np.uint8),
        "colour bars": cv2.resize(bars, (960, 540), interpolation=cv2.INTER_NEAREST),
        "noise": np.random.default_rng(0).integers(0, 40, (540, 960, 3), np.uint8),
        "menu": replace(SMALL, rect=Rect(0, 0, 16, 16), panel=(90, 110, 200)).show(tissue()),
    }[kind]
    assert Screen().look(screen).problem == NO_PICTURE
    request = prepare(screen, force_detect=True)
    assert (request.picture, request.force_detect) == (None, False)
    assert not sent(request).any()


@pytest.mark.parametrize("panel", [(0, 0, 0), (16, 18, 24), (90, 110, 200)])
def test_a_change_of_layout_is_followed_at_once(panel):
    layout = replace(SMALL, panel=panel)
    screen = Screen()
    for index in range(9):
        full = screen.look(cv2.resize(moving(index, tissue()), layout.size))
    assert full.picture.rect[:2] == (0, 0)
    picture = screen.look(layout.show(tissue())).picture
    assert_found(picture, layout)
    assert_in_place(picture.rect, layout)


def test_a_lumen_that_fades_into_the_border_does_not_move_the_rectangle():
    layout = replace(SMALL, text_scale=40)  # which puts the text off the screen
    dark = (tissue() * np.clip(np.linspace(2, -1, tissue().shape[1]), 0, 1)[:, None]).astype(
        np.uint8
    )
    screen = Screen()
    before = screen.look(layout.show(tissue())).picture.rect
    assert screen.look(layout.show(dark)).picture.rect.width == before.width
    assert find_picture(layout.show(dark)).rect.width < 0.8 * before.width


SIDE_BY_SIDE = Layout(size=(1280, 720), rect=Rect(760, 120, 500, 440), text_scale=0.8)


@pytest.mark.parametrize("gap", [0, 60])
@pytest.mark.parametrize("second", ["camera", "x-ray"])
def test_beside_a_larger_picture_the_endoscopes_is_chosen(second, gap):
    grey = cv2.cvtColor(cv2.cvtColor(tissue(0), cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    screen = SIDE_BY_SIDE.show(tissue())
    Rect(60 - gap, 40, 700, 640).crop(screen)[:] = cv2.resize(
        face() if second == "camera" else grey, (700, 640)
    )
    assert_in_place(find_picture(screen).rect, SIDE_BY_SIDE)


def test_beside_a_larger_still_of_tissue_the_live_picture_is_chosen():
    screen = Screen()
    for index in range(2):
        shown = replace(SIDE_BY_SIDE, shape="square").show(moving(index, tissue()))
        shown[40:680, :700] = cv2.resize(tissue(0), (700, 640))
        picture = screen.look(shown).picture
    assert_in_place(picture.rect, SIDE_BY_SIDE)


def test_text_on_a_patterned_backdrop_is_found_by_holding_still():
    backdrop = cv2.resize(cv2.GaussianBlur(face(), (0, 0), 3), SMALL.size)
    backdrop[SMALL.text()] = 255
    screen = Screen()
    for index in range(8):
        live = SMALL.show(np.rot90(tissue(), index))
        picture = screen.look(np.where(SMALL.mask()[..., None], live, backdrop)).picture
    assert_found(picture, SMALL, text_share=0.015)  # the strokes next to the moving rim


def test_an_rgb_frame_is_refused_and_dye_is_not():
    with pytest.raises(BadInputError, match="COLOR_RGB2BGR"):
        prepare(frame()[..., ::-1])
    dyed = tissue().copy()
    dyed[:, 80:] = dyed[:, 80:, ::-1] // 2 + 20
    assert prepare(dyed).picture is not None


def test_a_picture_that_stands_still_is_frozen_despite_noise_a_clock_and_a_live_inset():
    rng = np.random.default_rng(0)
    screen = Screen()
    states = []
    for index in range(6):
        shown = (frame() + rng.normal(0, 1.5, frame().shape)).clip(0, 255).round().astype(np.uint8)
        cv2.putText(shown, f"12:00:0{index}", (10, 300), 0, 1, (255, 255, 255), 2)
        shown[330:450, 260:400] = cv2.resize(moving(index, tissue()), (140, 120))
        states.append(screen.look(shown, time_s=1 + index / 5))
    states.append(screen.look(moving(1), time_s=3))
    assert [state.repeated for state in states] == [False, True, True, True, True, True, False]
    assert [state.frozen_since_s for state in states] == [None, None, None, 1, 1, 1, None]


@given(st.integers(0, 300), st.integers(0, 200), st.integers(16, 1500), st.integers(16, 800))
def test_boxes_come_back_to_where_they_were(x, y, width, height):
    request = prepare(np.zeros((1080, 1920, 3), np.uint8), Rect(x, y, width, height))
    box = np.array([x + 1, y + 2, x + width - 3, y + height - 4])
    assert request.to_source(request.to_sent(box)) == pytest.approx(box)


@given(st.integers(16, 400), st.integers(16, 400), st.integers(2, 40), st.integers(0, 99))
def test_any_frame_gives_a_picture_inside_it_or_none(width, height, cells, seed):
    patches = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), np.uint8)
    image = cv2.resize(patches, (width, height), interpolation=seed % 2)
    picture = find_picture(image)
    assert picture is None or picture.rect.crop(image).shape[1::-1] == picture.rect[2:]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (None, "NumPy array"),
        (np.zeros((0, 0, 3), np.uint8), "too small"),
        (np.zeros((64, 64), np.uint8), "BGR"),
        (np.zeros((64, 64, 3)), "uint8"),
        (np.broadcast_to(np.uint8(0), (9000, 9000, 3)), "too large"),
    ],
)
def test_a_bad_frame_is_refused_before_it_is_sent(bad, cause):
    with pytest.raises(BadInputError, match=cause):
        prepare(bad)


def test_a_picture_outside_the_frame_is_refused():
    with pytest.raises(BadInputError, match="inside the 768x480 frame"):
        prepare(frame(), Rect(700, 0, 100, 100))
