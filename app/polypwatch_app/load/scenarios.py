"""What the simulated rooms do."""

from dataclasses import dataclass

FPS = 30
BUDGET_MS = 120
ON_TIME = 0.99


@dataclass(frozen=True)
class Scenario:
    polyp_share: float = 0.1
    in_phase: bool = False
    """All the cameras capture at the same instant."""
    join_every_s: float = 0
    greedy: bool = False
    """The first room sends far more than its share."""
    bad_share: float = 0
    seconds: int = 60
    """How long a headless run lasts, unless it is told."""


SCENARIOS = {
    "typical": Scenario(),
    "polyps": Scenario(polyp_share=1),
    "in-phase": Scenario(in_phase=True),
    "ramp": Scenario(join_every_s=10),
    "greedy": Scenario(greedy=True),
    "soak": Scenario(bad_share=0.01, seconds=1200),
}
