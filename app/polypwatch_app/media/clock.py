"""Give each frame of a video a time that rises, whatever its timestamps do."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

LEAST_INTERVAL_S = 0.002  # no endoscope is that fast: a muxer has nudged a repeated timestamp
_LOOK_AHEAD = 4  # frames


def with_times(
    stamped: Iterable[tuple[Item, float | None]], interval_s: float, longest_gap_s: float = math.inf
) -> Iterator[tuple[Item, float]]:
    """Yield each frame with its time from the first one, in seconds.

    A timestamp counts if it is later than the frame before, and no later than the next few. Any
    other frame is placed between its neighbours. So a variable rate is kept, and timestamps that
    repeat, come out of order or jump once do no harm. After a reset, the time goes on.

    Args:
        stamped: The frames in the order in which they are shown, with their timestamps or None.
        interval_s: The time between frames, for where the timestamps do not tell it.
        longest_gap_s: A longer step forward is a reset too.
    """
    offset_s = 0.0  # from timestamps to times
    last_s = None
    for (item, stamp_s), ahead_s in _with_those_ahead(stamped):
        if last_s is None:
            offset_s = -(stamp_s or 0.0)
            last_s = 0.0
            yield item, last_s
            continue

        earliest_s = last_s + LEAST_INTERVAL_S
        expected_s = last_s + (_usual_interval_s(ahead_s) or interval_s)
        next_s = ahead_s[0] + offset_s if ahead_s else -math.inf
        if stamp_s is not None and min(ahead_s, default=math.inf) > stamp_s - LEAST_INTERVAL_S:
            # The frames ahead agree with this timestamp.
            time_s = stamp_s + offset_s
            is_reset = time_s + LEAST_INTERVAL_S < next_s < earliest_s
            if is_reset or time_s - last_s > longest_gap_s:
                offset_s = expected_s - stamp_s
            if stamp_s + offset_s >= earliest_s:
                last_s = stamp_s + offset_s
                yield item, last_s
                continue

        halfway_s = (last_s + next_s) / 2
        last_s = min(expected_s, halfway_s) if halfway_s >= earliest_s else expected_s
        yield item, last_s


def _with_those_ahead(
    stamped: Iterable[tuple[Item, float | None]],
) -> Iterator[tuple[tuple[Item, float | None], list[float]]]:
    """Each frame, with the timestamps of the next few."""
    rest = iter(stamped)
    window = deque(itertools.islice(rest, _LOOK_AHEAD))
    while window:
        window.extend(itertools.islice(rest, 1))
        first = window.popleft()
        yield first, [stamp_s for _, stamp_s in window if stamp_s is not None]


def _usual_interval_s(stamps_s: Sequence[float]) -> float | None:
    steps_s = [later - earlier for earlier, later in itertools.pairwise(sorted(stamps_s))]
    real_s = [step_s for step_s in steps_s if step_s >= LEAST_INTERVAL_S]
    return min(real_s) if len(real_s) > 1 else None  # one step alone could be a jump
