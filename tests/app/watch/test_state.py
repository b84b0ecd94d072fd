"""The state that a room shows, on a clock of the test's own."""

import itertools

import pytest

from polypwatch import State, View
from polypwatch_app.live.state import Steadier


def shown(*stretches):
    """From pairs of a room's state and its seconds, to each state shown and the time it began."""
    steadier = Steadier(now_s=0)
    states = [State(state) for state, seconds in stretches for _ in range(round(10 * seconds))]
    timed = []
    for tick, state in enumerate(states):
        error = "why" if state in (State.UNAVAILABLE, State.NO_SIGNAL) else None
        condition = steadier.update(View(state, (), (), None, 0, None, error), tick / 10)
        timed.append(((condition.state, condition.detail), tick / 10))
    runs = itertools.groupby(timed, key=lambda pair: pair[0])
    return [(*key, pytest.approx(next(run)[1], abs=0.11)) for key, run in runs]


def test_a_loss_shows_at_once_and_its_error_goes_with_it():
    assert shown(("live", 5), ("unavailable", 3), ("live", 5)) == [
        ("live", None, 0),
        ("unavailable", "why", 5),
        ("live", None, 9.9),
    ]


@pytest.mark.parametrize(("better", "worse"), [("live", "degraded"), ("degraded", "unavailable")])
def test_a_server_at_the_limit_does_not_flicker(better, worse):
    states = shown(("live", 1), *[(worse, 0.2), (better, 0.9)] * 50)
    assert [state for state, _, _ in states] == ["live", worse]


def test_trouble_that_keeps_returning_is_shown_without_a_break():
    states = shown(("live", 1), *[("degraded", 1), ("live", 6)] * 10)
    assert [state for state, _, _ in states] == ["live", "degraded", "live", "degraded"]


def test_the_wait_for_the_first_answer_is_no_loss_unless_it_lasts():
    assert shown(("unavailable", 1), ("live", 1)) == [("starting", None, 0), ("live", None, 1)]
    assert shown(("unavailable", 5)) == [("starting", None, 0), ("unavailable", "why", 2)]


def test_one_dark_frame_is_no_loss_of_the_picture():
    assert shown(("live", 1), ("no_signal", 0.2), ("live", 1)) == [("live", None, 0)]
    assert shown(("live", 1), ("no_signal", 2)) == [("live", None, 0), ("no_picture", "why", 1.5)]
