"""What a candidate must do to be accepted. The gate, early stopping, carry-over and Sleep all ask here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from skillopt_async.decisions.metric import Metric
from skillopt_async.decisions.statistics import TIE
from skillopt_async.records.skills import Skill
from skillopt_async.records.verdicts import Comparison


class Bar(NamedTuple):
    """What one candidate must clear against one incumbent."""

    head_start: float = 0.0
    """Added to the candidate's score on every item."""
    ties_pass: bool = False
    max_regressions: int | None = None
    significance: float | None = None
    refusal: str = ""
    """Why no score would do, so that nothing is spent on measuring it."""

    def cleared_by(self, lead: float) -> bool:
        """``lead`` includes the head start."""
        return lead >= -TIE if self.ties_pass else lead > TIE

    def vetoes(self, comparison: Comparison) -> bool:
        return self.max_regressions is not None and len(comparison.broken) > self.max_regressions

    def objection(self, comparison: Comparison | None, unverified: float = 0.0) -> str:
        """Empty if it passes. ``unverified`` is what the incumbent scored on the items where the candidate erred."""
        if comparison is None:
            return "no item was scored for both skills"
        lead = comparison.gain + self.head_start
        if not self.cleared_by(lead):
            if self.cleared_by(comparison.gain):
                return "it did not lead by enough"
            return "it scored lower" if self.ties_pass else "it did not score higher"
        if not self.cleared_by(lead - unverified / comparison.n):
            return "its gain could be undone by the items that ended in errors"
        if self.vetoes(comparison):
            return f"it broke {len(comparison.broken)} items, more than evaluation.max_regressions"
        if self.significance and comparison.p_value > self.significance:
            return f"its gain is not significant (p = {comparison.p_value:.2g})"
        return self.refusal


Acceptance = Callable[[Skill, Skill], Bar]
"""A policy: it sets the bar for a candidate, given that and the incumbent."""


@dataclass(frozen=True)
class Better:
    metric: Metric

    def __call__(self, candidate: Skill, incumbent: Skill) -> Bar:
        settings, head_start = self.metric.settings, self.metric.bonus(candidate) - self.metric.bonus(incumbent)
        return Bar(head_start, max_regressions=settings.max_regressions, significance=settings.significance)


@dataclass(frozen=True)
class NoWorseAndShorter:
    margin: float

    def __call__(self, candidate: Skill, incumbent: Skill) -> Bar:
        shorter = len(str(candidate)) < len(str(incumbent))
        return Bar(self.margin, ties_pass=True, refusal="" if shorter else "it is no shorter")
