import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch import BadInputError, Rect
from polypwatch.picture import PictureFinder, find_picture
from polypwatch.screen import Screen
from polypwatch.wire import SENT_SIDE, prepare
from polypwatch_app.synthetic import PICTURE
from polypwatch_serving.blur import sharpness
from support.frames import frame, moving

HD_PICTURE = Rect(550, 0, 1350, 1080)


def hd_screen(panel=(0, 0, 0), picture=None, inset=True):
    screen = np.full((1080, 1920, 3), panel, np.uint8)
    HD_PICTURE.crop(screen)[:] = cv2.resize(
        PICTURE.crop(frame() if picture is None else picture), HD_PICTURE[2:]
    )
    for line, text in enumerate(["DOE, JANE", "1961-04-12", "ID 0012345"]):
        cv2.putText(screen, text, (30, 90 + 70 * line), 0, 2, (255, 255, 255), 4)
    if inset:
        screen[700:, :550] = (140, 175, 20)
    return screen


def close_to(found, expected, pixels):
    return found is not None and np.abs(np.subtract(found, expected)).max() <= pixels


@pytest.mark.parametrize(
    "panel", [(0, 0, 0), (16, 16, 16), (40, 40, 40), (110, 50, 20), (200, 200, 200)]
)
def test_panel_text_and_inset_stay_outside(panel):
    assert close_to(find_picture(hd_screen(panel)), HD_PICTURE, 24)


def test_a_round_picture():
    screen = np.zeros((600, 900, 3), np.uint8)
    lens = cv2.circle(np.zeros((600, 900), np.uint8), (550, 300), 280, 1, -1) > 0
    screen[lens] = cv2.resize(frame()[100:400, 330:650], (900, 600))[lens]
    assert close_to(find_picture(screen), (270, 20, 560, 560), 12)


def test_a_dark_lumen_is_not_cut_off_once_the_picture_has_been_seen():
    dark = hd_screen()
    dark[:, 1400:] = 0
    finder = PictureFinder()
    finder.update(hd_screen())
    assert close_to(finder.update(dark), HD_PICTURE, 16)
    assert find_picture(dark).width < 900


def test_a_screen_without_a_picture_sends_nothing_of_itself():
    request = prepare(hd_screen(picture=np.zeros_like(frame())))
    assert request.picture is None
    assert not cv2.imdecode(np.frombuffer(request.jpeg, np.uint8), cv2.IMREAD_COLOR).any()


def test_what_is_sent_is_small_and_does_not_depend_on_the_panel():
    first, second = hd_screen(), hd_screen()
    cv2.putText(second, "ANOTHER NAME", (30, 400), 0, 2, (255, 255, 255), 4)
    assert prepare(first).jpeg == prepare(second).jpeg
    assert max(prepare(first).sent_size) == SENT_SIDE


@given(st.integers(0, 300), st.integers(0, 200), st.integers(16, 1500), st.integers(16, 800))
def test_boxes_come_back_to_where_they_were(x, y, width, height):
    request = prepare(np.zeros((1080, 1920, 3), np.uint8), Rect(x, y, width, height))
    box = np.array([x + 1, y + 2, x + width - 3, y + height - 4])
    assert request._to_source(request.to_sent(box[None])[0]) == pytest.approx(box)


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


def test_sharpness_ignores_size_and_screen_furniture():
    picture = PICTURE.crop(frame())
    sharp, blurred = sharpness(picture), sharpness(PICTURE.crop(frame(blur=9)))
    assert sharp > 20 * blurred
    assert sharpness(cv2.resize(picture, (2700, 2160))) == pytest.approx(sharp, rel=0.6)
    assert sharpness(hd_screen(picture=frame(blur=9))) < sharp / 10


def test_a_repeated_frame_is_frozen_despite_noise_and_a_running_clock():
    screen, noisy = Screen(), frame() + np.random.default_rng(0).normal(0, 1.5, frame().shape)
    noisy = noisy.clip(0, 255).round().astype(np.uint8)
    cv2.putText(noisy, "12:00:01", (10, 300), 0, 1, (255, 255, 255), 2)
    assert [screen.look(f).frozen for f in (frame(), frame(), noisy, moving(1))] == [
        False,
        True,
        True,
        False,
    ]
