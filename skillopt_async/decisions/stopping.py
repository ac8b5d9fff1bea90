"""When the gate may give up on a candidate. Acceptance always needs the whole split.

A policy fixes the order of the items and the points at which to look, so timing cannot change a verdict.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillopt_async.decisions.acceptance import Bar
from skillopt_async.decisions.statistics import TIE

RACE_LOOKS = 4
RACE_MARGIN = 1.0  # standard errors; half of one saves a tenth of the calls but drops too many small, real gains
EXACT_LOOKS = 10
FEWEST_BEFORE_A_LOOK = 10
FEWEST_BEFORE_A_PATIENT_LOOK = 20
FEWEST_NET_LOSSES = 3
FEWEST_TO_SHOW_NO_EFFECT = 50


class Standing(NamedTuple):
    """The candidate against the incumbent after the first ``seen`` of ``total`` items."""

    net: float
    """Wins less losses, with the bar's head start."""
    spread: float
    """The sum of squared differences: for right-or-wrong scores, the number of disagreements."""
    headroom: float
    """The most that the remaining items could add to ``net``."""
    seen: int
    total: int


class Stopping:
    """It takes no looks, and so never stops. The other policies build on it."""

    def order(self, item_ids: Sequence[str], incumbent: Mapping[str, float]) -> Sequence[str]:
        return item_ids

    def looks(self, total: int) -> list[int]:
        """After how many items to look, short of all."""
        return []

    def gives_up(self, standing: Standing, bar: Bar) -> str:
        """The reason to stop at a look, or an empty string."""
        return "" if bar.cleared_by(standing.net + standing.headroom) else "it could no longer win"


class Exact(Stopping):
    """Stops only when no outcome of the remaining items could change the verdict."""

    def order(self, item_ids: Sequence[str], incumbent: Mapping[str, float]) -> Sequence[str]:
        # Once the incumbent's failures are behind it, a candidate can only lose ground.
        return sorted(item_ids, key=lambda item_id: incumbent.get(item_id, 1.0))

    def looks(self, total: int) -> list[int]:
        return sorted({total * look // EXACT_LOOKS for look in range(1, EXACT_LOOKS)} - {0})


class Race(Stopping):
    """Also stops a candidate that is clearly behind."""

    def looks(self, total: int) -> list[int]:
        points = (total * look // RACE_LOOKS for look in range(1, RACE_LOOKS))
        return [point for point in points if point >= FEWEST_BEFORE_A_LOOK]

    def gives_up(self, standing: Standing, bar: Bar) -> str:
        margin = RACE_MARGIN * math.sqrt(standing.spread * (1 - standing.seen / standing.total))
        return super().gives_up(standing, bar) or ("it had fallen behind" if standing.net < -margin - TIE else "")


class PatientRace(Race):
    """A race for screened candidates, which are mostly good: it looks once, and never stops on a loss or two."""

    def looks(self, total: int) -> list[int]:
        """Each look holds up every later step until its slowest reply, and a second would seldom stop anything."""
        return [point for point in (total // 4, total // 2) if point >= FEWEST_BEFORE_A_PATIENT_LOOK][:1]

    def gives_up(self, standing: Standing, bar: Bar) -> str:
        if standing.seen >= FEWEST_TO_SHOW_NO_EFFECT and not standing.spread and not bar.cleared_by(standing.net):
            return "it had changed no score"
        if standing.net > TIE - FEWEST_NET_LOSSES:
            return Stopping.gives_up(self, standing, bar)
        return super().gives_up(standing, bar)


POLICIES: dict[str, Stopping] = {"never": Stopping(), "exact": Exact(), "race": Race()}


def stopping_policy(name: str, revision: int) -> Stopping:
    return PatientRace() if name == "race" and revision > 1 else POLICIES[name]
