"""The capacity page's plots."""

from unittest.mock import patch

from matplotlib.figure import Figure

from polypwatch_app.load.page import write_capacity


def test_a_network_is_not_drawn_beside_the_stage_that_contains_it(tmp_path):
    # Few frames reach the detector, so a call of it takes longer than the stage's mean.
    times_ms = {"afp_net": 80, "classifier": 30, "classify": 2, "detect": 9, "gate": 3}
    trial = {
        "rooms": 1,
        "fps": 5,
        "holds": True,
        "on_time": 1,
        "analysed_fps": 5,
        "latency_ms": {"p50": 20, "p99": 99},
        "shares": [1],
        "fates": {},
        "statuses": {},
        "stages": {
            name: {"batch": 1, "queue_ms": 1, "compute_ms": ms} for name, ms in times_ms.items()
        },
    }
    goal = {"on_time": 0.99, "budget_ms": 120, "max_rooms": 8, "fps": 5}
    found = {"goal": goal, "rooms": 1, "fps": 5, "frames": [], "trials": [trial]}
    with patch.object(Figure, "savefig", autospec=True) as savefig:
        page = write_capacity(found, tmp_path).read_text()
    plots = {call.args[0].axes[0].get_title(): call.args[0].axes[0] for call in savefig.mock_calls}
    bars = [label.get_text() for label in plots["Time in each stage"].get_yticklabels()]
    assert bars == ["classify", "detect", "gate"]
    assert "Each such call takes 81.0 ms" in page
