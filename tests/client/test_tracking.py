import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch.tracking import Tracker
from support.frames import polyp, result


def play(frames, rate=25, tracker=None, start_s=0.0, frozen=False):
    tracker, shown = tracker or Tracker(), []
    for index, polyps in enumerate(frames):
        tracker.update(result(*polyps), time_s := start_s + index / rate, frozen)
        shown.append(tracker.tracks(time_s))
    return shown


def ids(shown):
    return {track.id for tracks in shown for track in tracks}


@pytest.mark.parametrize(("rate", "first"), [(25, 3), (50, 6), (60, 8)])
def test_the_hold_off_is_a_time_not_a_count(rate, first):
    shown = play([[polyp()]] * 12, rate)
    assert [bool(tracks) for tracks in shown].index(True) == first


@pytest.mark.parametrize("frames", [[], [[polyp()]] * 3 + [[]] * 9, ([[polyp()]] + [[]] * 4) * 9])
def test_flickers_raise_no_alert(frames):
    assert ids(play(frames)) == set()


def test_a_marker_outlasts_a_short_gap_but_not_a_stale_answer():
    shown = play([[polyp()]] * 5 + [[]] * 20)
    assert shown[10] and not shown[18]
    play([[polyp()]] * 5, tracker=(tracker := Tracker()))
    assert tracker.tracks(0.6) and not tracker.tracks(0.7)


@pytest.mark.parametrize(("gap", "expected"), [(8, {1}), (50, {1}), (100, {1, 2})])
def test_a_polyp_that_comes_back_soon_keeps_its_id(gap, expected):
    assert ids(play([[polyp()]] * 6 + [[]] * gap + [[polyp(x=140)]] * 6)) == expected


def test_a_polyp_far_from_the_last_gets_its_own_alert():
    assert ids(play([[polyp()]] * 6 + [[]] * 60 + [[polyp(x=500)]] * 6)) == {1, 2}


def test_a_nodule_inside_a_marked_polyp_raises_no_second_alert():
    whole, nodule = [[polyp(size=300)]] * 6, [[polyp(150, 300, size=30)]] * 6
    assert ids(play(whole + nodule + whole)) == {1}


def test_two_polyps_keep_their_ids_whatever_the_order_of_the_boxes():
    frames = [
        [polyp(100 + 9 * i), polyp(400 - 5 * i, 200)][:: 1 if i % 2 else -1] for i in range(15)
    ]
    owners = {(track.id, track.xyxy[1] > 150) for tracks in play(frames) for track in tracks}
    assert len(owners) == len({number for number, _ in owners}) == 2


def test_a_box_moves_on_between_answers():
    play([[polyp(100 + 20 * i)] for i in range(10)], rate=10, tracker=(tracker := Tracker()))
    assert tracker.tracks(0.95)[0].xyxy[0] == pytest.approx(290, abs=1)


def test_the_label_is_steady_through_wrong_and_abstaining_frames():
    frames = [
        [polyp(neoplastic=0.1 if i % 7 == 6 else 0.95, abstains=i % 5 == 4)] for i in range(60)
    ]
    assert {tracks[0].label for tracks in play(frames)[3:]} == {"neoplastic"}


@pytest.mark.parametrize(
    "votes", [[polyp(abstains=True)], [polyp(neoplastic=0.9), polyp(neoplastic=0.1)]]
)
def test_a_track_abstains_when_its_frames_do_or_disagree(votes):
    (track,) = play([[vote] for vote in votes * 20])[-1]
    assert (track.label, track.confidence) == (None, None)


def test_a_frozen_picture_is_no_evidence_but_keeps_a_marker():
    play([[polyp()]], tracker=(tracker := Tracker()))
    assert ids(play([[polyp()]] * 50, tracker=tracker, start_s=0.04, frozen=True)) == set()
    play([[polyp()]] * 5, tracker=(tracker := Tracker()))
    (track,) = play([[polyp(neoplastic=0.0)]] * 99, tracker=tracker, start_s=0.2, frozen=True)[-1]
    assert (track.label, track.confidence) == ("neoplastic", pytest.approx(0.9))


def test_detection_is_forced_at_intervals_and_while_tracking():
    tracker = Tracker()
    assert [i for i in range(30) if tracker.force_detect(i / 25)] == [0, 13, 26]
    tracker.update(result(polyp()), 1.2)
    assert all(tracker.force_detect(1.2 + i / 25) for i in range(10))


@given(st.lists(st.lists(st.builds(polyp, *[st.floats(5, 300)] * 3), max_size=3), max_size=40))
def test_ids_are_unique_in_a_frame_and_count_from_one(frames):
    shown = play(frames, tracker=Tracker(hold_off_ms=40))
    assert all(len({track.id for track in tracks}) == len(tracks) for tracks in shown)
    assert ids(shown) == set(range(1, len(ids(shown)) + 1))
