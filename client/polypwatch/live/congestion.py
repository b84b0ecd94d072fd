"""When a room should keep only one frame in flight."""

import math

_FIRST_HOLD_S = 0.5
_LONGEST_HOLD_S = 30.0
_GROWTH = 4


class Congestion:
    """Starts with a slow answer, and lasts longer each time that it returns as soon as it ends.

    On a server that is short of compute, the second frame is itself what makes answers slow.
    """

    def __init__(self, slow_s: float) -> None:
        self._slow_s = slow_s
        self._hold_s = _FIRST_HOLD_S
        self._until_s = -math.inf

    def answered(self, delay_s: float, now_s: float) -> None:
        if delay_s <= self._slow_s:
            return
        if not self.holds(now_s):
            relapsed = now_s - self._until_s < self._hold_s
            longer_s = min(_GROWTH * self._hold_s, _LONGEST_HOLD_S)
            self._hold_s = longer_s if relapsed else _FIRST_HOLD_S
        self._until_s = now_s + self._hold_s

    def holds(self, now_s: float) -> bool:
        return now_s < self._until_s
