import pytest
from hypothesis import given
from hypothesis import strategies as st

from polypwatch import Status
from polypwatch.live.tracker import Tracker
from polypwatch.picture.screen import ScreenState
from support.frames import polyp, result

REPEATED = ScreenState(None, repeated=True)
FROZEN = ScreenState(None, repeated=True, frozen_since_s=0)
HYPERPLASTIC = polyp(neoplastic=0.05, looks=0)
ADENOMA = polyp(neoplastic=0.95, looks=120)


def play(frames, rate=25, tracker=None, start_s=0.0, screen=None, **answer):
    """The markers after each frame, where a frame is a list of polyps."""
    tracker = tracker or Tracker()
    shown = []
    for index, polyps in enumerate(frames):
        time_s = start_s + index / rate
        tracker.update(result(*polyps, **answer), time_s, screen)
        shown.append(tracker.tracks(time_s))
    return shown


def ids(shown):
    return {track.id for tracks in shown for track in tracks}


def captions(shown):
    return {(track.id, track.label) for tracks in shown for track in tracks}


@pytest.mark.parametrize(("rate", "first"), [(25, 3), (50, 6), (60, 8)])
def test_the_hold_off_is_a_time_not_a_count(rate, first):
    shown = play([[polyp()]] * 12, rate)
    assert [bool(tracks) for tracks in shown].index(True) == first


@pytest.mark.parametrize("frames", [[], [[polyp()]] * 3 + [[]] * 9, ([[polyp()]] + [[]] * 4) * 9])
def test_flickers_raise_no_alert(frames):
    assert ids(play(frames)) == set()


@pytest.mark.parametrize("rate", [0.1, 0.5, 1, 1.9, 3])
@pytest.mark.parametrize("looks", [0, None])
def test_slow_video_gets_one_polyp_and_its_diagnosis(rate, looks):
    shown = play([[polyp(looks=looks)]] * 8, rate)
    assert all(shown[1:])
    assert ids(shown) == {1}
    assert shown[-1][0].label == "neoplastic"


def test_in_slow_video_one_sighting_is_enough_but_not_after_a_pause():
    assert ids(play([[], [], [polyp()], []], rate=1)) == {1}
    tracker = Tracker()
    play([[]] * 5, tracker=tracker)
    assert ids(play([[polyp()], []], tracker=tracker, start_s=9)) == set()


def test_a_marker_outlasts_a_short_gap_but_not_a_stale_answer():
    shown = play([[polyp()]] * 5 + [[]] * 20)
    assert shown[10]
    assert not shown[18]
    tracker = Tracker()
    play([[polyp()]] * 5, tracker=tracker)
    assert tracker.tracks(0.6)
    assert not tracker.tracks(0.7)


@pytest.mark.parametrize("gap", [8, 100, 5000])
def test_a_polyp_that_comes_back_anywhere_keeps_its_id_and_diagnosis(gap):
    shown = play([[polyp()]] * 40 + [[]] * gap + [[polyp(x=500, looks=30)]] * 6)
    assert ids(shown) == {1}
    assert captions(shown[-1:]) == {(1, "neoplastic")}


def test_a_pause_or_an_outage_adds_no_polyp():
    tracker = Tracker()
    play([[polyp()]] * 9, tracker=tracker)
    assert ids(play([[polyp(x=300)]] * 9, tracker=tracker, start_s=30)) == {1}


@pytest.mark.parametrize("gap", [0, 2, 50])
def test_another_polyp_in_the_same_place_gets_its_own_alert_and_diagnosis(gap):
    shown = play([[HYPERPLASTIC]] * 40 + [[]] * gap + [[ADENOMA]] * 40)
    assert captions(shown[39:40]) == {(1, "non_neoplastic")}
    assert captions(shown[40 + gap :]) == {(2, None), (2, "neoplastic")}


@pytest.mark.parametrize("gap", [0, 2, 50])
@pytest.mark.parametrize("abstains", [False, True])
def test_without_an_embedding_no_diagnosis_is_passed_on(gap, abstains):
    first = [[polyp(neoplastic=0.05, looks=None)]] * 40
    second = [[polyp(neoplastic=0.95, looks=None, abstains=abstains)]] * 40
    shown = play(first + [[]] * gap + second)
    assert captions(shown[39:40]) == {(1, "non_neoplastic")}
    assert "non_neoplastic" not in {label for _, label in captions(shown[40 + gap :])}


def test_a_doubtful_return_alerts_and_is_merged_once_it_is_recognised():
    turning = [[polyp(looks=max(0, 100 - 5 * index))] for index in range(60)]
    shown = play([[polyp()]] * 9 + [[]] * 50 + turning)
    assert ids(shown) == {1, 2}
    assert [(track.id, track.merged_ids) for track in shown[-1]] == [(1, (2,))]


def test_a_lookalike_that_earns_another_diagnosis_becomes_a_polyp_of_its_own():
    shown = play([[HYPERPLASTIC]] * 40 + [[]] * 50 + [[polyp(neoplastic=0.95, looks=62)]] * 40)
    assert captions(shown[-1:]) == {(2, "neoplastic")}


def test_after_a_long_absence_a_polyp_must_look_more_alike():
    def comes_back_as(absent_s):
        tracker = Tracker()
        play([[polyp()]] * 9, tracker=tracker)
        return ids(play([[polyp(looks=66)]] * 9, tracker=tracker, start_s=absent_s))

    assert (comes_back_as(10), comes_back_as(300)) == ({1}, {2})


@pytest.mark.parametrize(("gap", "polyps"), [(25, 1), (50, 2)])
def test_after_a_brief_loss_a_polyp_may_look_a_little_less_alike(gap, polyps):
    assert len(ids(play([[polyp()]] * 10 + [[]] * gap + [[polyp(looks=74)]] * 10))) == polyps


def test_twins_that_were_in_view_together_stay_two():
    both = [[polyp(), polyp(x=500)]] * 9
    shown = play(both + [[]] * 50 + [[polyp()]] * 40)
    assert ids(shown) == {1, 2}
    assert shown[-1][0].merged_ids == ()


def test_a_fragment_of_a_marked_polyp_raises_no_second_alert():
    whole = polyp(size=300)
    nodule = polyp(150, 300, size=30, looks=120)
    assert ids(play([[whole]] * 6 + [[nodule]] * 8 + [[whole, nodule]] * 40)) == {1}


def test_two_polyps_keep_their_ids_whatever_the_order_of_the_boxes():
    pairs = [[polyp(100 + 9 * index), polyp(400 - 5 * index, 200)] for index in range(15)]
    shown = play([pair if index % 2 else pair[::-1] for index, pair in enumerate(pairs)])
    owners = {(track.id, track.xyxy[1] > 150) for tracks in shown for track in tracks}
    assert len(owners) == len(ids(shown)) == 2


def test_a_box_moves_on_between_answers_and_carries_its_detection():
    tracker = Tracker()
    play([[polyp(100 + 20 * index)] for index in range(10)], rate=10, tracker=tracker)
    (track,) = tracker.tracks(0.95)
    assert track.xyxy[0] == pytest.approx(290, abs=1)
    assert track.detection == polyp(280)


def test_leaving_the_body_ends_every_marker_at_once():
    tracker = Tracker()
    play([[polyp()]] * 9, tracker=tracker)
    assert play([[]], tracker=tracker, start_s=0.36, outside=True) == [()]


def test_frames_that_the_gate_misses_outside_the_body_raise_no_alert():
    tracker = Tracker()
    play([[]], tracker=tracker, outside=True)
    shown = play([[polyp()]] * 25, tracker=tracker, start_s=0.04)
    assert (ids(shown[:14]), ids(shown)) == (set(), {1})


def test_the_label_is_steady_through_wrong_and_abstaining_frames():
    frames = [
        [polyp(neoplastic=0.1 if n % 7 == 6 else 0.95, abstains=n % 5 == 4)] for n in range(99)
    ]
    assert captions(play(frames)[25:]) == {(1, "neoplastic")}


@pytest.mark.parametrize("rate", [4, 10, 25, 60])
def test_a_label_takes_a_second_and_is_the_same_at_any_rate(rate):
    frames = [[polyp(neoplastic=0.8 if n <= 2 * rate else 1.0)] for n in range(4 * rate + 1)]
    shown = play(frames, rate)
    assert [any(track.label for track in tracks) for tracks in shown].index(True) == rate
    assert shown[-1][0].confidence == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("votes", "answer"),
    [
        ([polyp(abstains=True)], {}),
        ([polyp(neoplastic=0.9), polyp(neoplastic=0.1)], {}),
        ([polyp(score=0.5)], {}),
        ([polyp()], {"sharpness": 10}),
        ([polyp()], {"gate": Status.OBSCURED}),
    ],
)
def test_frames_that_abstain_disagree_or_show_little_give_no_label(votes, answer):
    (track,) = play([[vote] for vote in votes * 60], **answer)[-1]
    assert (track.label, track.confidence) == (None, None)


def test_a_repeat_is_no_evidence_and_a_frozen_polyp_is_marked_but_not_diagnosed():
    tracker = Tracker()
    play([[polyp()]], tracker=tracker)
    assert ids(play([[polyp()]] * 11, tracker=tracker, start_s=0.04, screen=REPEATED)) == set()
    frozen = play([[polyp()]] * 99, tracker=tracker, start_s=0.52, screen=FROZEN)
    assert captions(frozen) == {(1, None)}


def test_the_live_inset_of_a_frozen_picture_adds_no_polyp():
    tracker = Tracker()
    play([[polyp()]] * 9, tracker=tracker)
    with_inset = [[polyp(), polyp(x=500, size=20, looks=120)]] * 50
    assert ids(play(with_inset, tracker=tracker, start_s=0.36, screen=FROZEN)) == {1}


def test_detection_is_forced_at_intervals_and_while_tracking():
    tracker = Tracker()
    assert [index for index in range(30) if tracker.force_detect(index / 25)] == [0, 13, 26]
    tracker.update(result(polyp()), 1.2)
    assert all(tracker.force_detect(1.2 + index / 25) for index in range(10))


any_polyp = st.builds(polyp, *[st.floats(5, 300)] * 3, looks=st.sampled_from([0, 60, 120, 200]))


@given(st.lists(st.lists(any_polyp, max_size=3), max_size=40), st.sampled_from([1, 5, 25]))
def test_an_id_marks_one_box_at_a_time_and_never_returns_once_merged(frames, rate):
    merged = set()
    for tracks in play(frames, rate, Tracker(hold_off_ms=40)):
        numbers = [track.id for track in tracks]
        assert len(set(numbers)) == len(numbers)
        merged.update(number for track in tracks for number in track.merged_ids)
        assert merged.isdisjoint(numbers)
