"""What the gate decided. Committed verdicts are a run's checkpoint."""

from collections import Counter
from typing import Literal

from msgspec import field

from skillopt_async.records.base import Record
from skillopt_async.records.edits import Applied
from skillopt_async.records.proposals import BatchRef, DraftProposal, Proposal, StepProposal
from skillopt_async.records.skills import Skill
from skillopt_async.records.state import Slot, State, StepSummary

ACCEPTED = ("accept_new_best", "accept", "force_accept")
ALL_SKIPPED = "those chosen were skipped, as they no longer fitted the skill or were no longer needed"
_DROPPED_FOR = {
    "dropped_by_screen": "did not help when tried alone",
    "dropped_tried_before": "had failed before",
    "dropped_copies_item": "copied a training item",
    "dropped_unknown_file": "named a file that is not trained",
    "dropped_placeholder": "lost or invented a placeholder",
    "dropped_repeats_rule": "repeated the skill",
    "dropped_repeats_edit": "repeated another edit",
    "dropped_stale": "no longer changed the skill",
}


class Rewrite(Record, frozen=True):
    reasoning: str = ""
    change_summary: tuple[str, ...] = ()


class Candidate(Record, frozen=True):
    """A proposal written onto the current skill."""

    text: Skill | None = None
    skipped: str = ""
    """The action to record when there is no text."""
    rule: Literal["baseline", "strict", "forced", "current_only"] = "strict"
    """How the gate treats it. ``forced`` always becomes current; ``current_only`` also cannot become best."""
    report: tuple[Applied, ...] = ()
    rewrite: Rewrite | None = None
    notes: tuple[str, ...] = ()
    ties_pass: bool = False
    """There is a reason to prefer it that the validation split may be too small to show."""
    credit: float = 0.0
    """By how many validation items it may trail and still become current, though not the best."""
    lead: int = 0
    """By how many validation items it must lead, unless it scores in full."""


class Comparison(Record, frozen=True):
    """Two skills on the same items, item by item. Items where ``before`` erred are left out.

    In a verdict, an error of ``after`` alone is a score of 0. The gate leaves it out here, and weighs it apart.
    """

    n: int
    before: float
    after: float
    low: float
    high: float
    """``low`` and ``high`` bound the gain with 95% confidence."""
    p_value: float
    """The chance of so large a gain if the skills were equally good."""
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def proven(self) -> bool:
        # On a handful of items the interval alone is too bold, so the exact test must agree.
        return self.low > 0 and self.p_value <= 0.025


class Measurement(Record, frozen=True):
    """One skill on one list of items. Means leave out the errors."""

    ref: BatchRef
    hard: float | None
    soft: float | None
    score: float | None
    errors: int = 0
    partial: bool = False
    """The gate stopped early, so this covers only the items in ``ref``."""


class GateDecision(Record, frozen=True):
    action: str
    state: State
    reason: str = ""
    measurement: Measurement | None = None
    comparison: Comparison | None = None


class AppendixUpdate(Record, frozen=True):
    proposed: tuple[str, ...]
    added: int = 0
    total: int = 0
    consolidated: int = 0
    notes: tuple[str, ...] = ()


class Verdict(Record, frozen=True):
    proposal: Proposal
    candidate: Candidate
    ruling: GateDecision
    state: State
    """After the ruling and the ungated changes that follow it."""
    digest: StepSummary | None = None
    appendix: AppendixUpdate | None = None
    timing: dict[str, float] = field(default_factory=dict)
    """Seconds in each stage, and ``wall`` from first to last."""

    @property
    def slot(self) -> Slot:
        return self.proposal.slot

    @property
    def accepted(self) -> bool:
        return self.ruling.action in ACCEPTED

    @property
    def reason(self) -> str:
        """The gate's, or else why a step had nothing to put before it."""
        batches = self.proposal.batches if isinstance(self.proposal, StepProposal) else ()
        if batches and not any(batch.ref.item_ids for batch in batches):
            return "none of this step's items had anything left to teach"
        all_passed = any(batch.n_scored for batch in batches) and not any(batch.n_fail for batch in batches)
        if isinstance(self.proposal, StepProposal) and self.ruling.action == "skip_no_patches":
            return "the student failed none of this step's items" if all_passed else _why_no_edit(self.proposal)
        report = self.candidate.report
        return ALL_SKIPPED if report and not any(each.took_effect for each in report) else self.ruling.reason

    @property
    def notes(self) -> tuple[str, ...]:
        return self.proposal.notes + self.candidate.notes + (self.appendix.notes if self.appendix else ())

    @property
    def early_stop(self) -> str:
        """For the user, if training ended here with steps to spare."""
        reason = self.proposal.stopped if isinstance(self.proposal, DraftProposal) else ""
        when = f"after step {self.slot.step}" if self.slot.step else "before the first step"
        return reason and f"Training stopped {when} with nothing left to learn: {reason}."


def _why_no_edit(proposal: StepProposal) -> str:
    proposed = len(proposal.carried) + sum(len(analysis.patch.edits) for analysis in proposal.analyses)
    proposed += sum(bool(each.edit.carried_from) and each.edit not in proposal.carried for each in proposal.dropped)
    if not proposed:
        unusable = any(analysis.teacher_failed for analysis in proposal.analyses)
        return "the teacher gave no usable reply" if unusable else "the teacher proposed none"
    causes = Counter(_DROPPED_FOR.get(each.status, "failed a check") for each in proposal.dropped)
    causes += Counter({"did not survive the merge": proposed - len(proposal.dropped)})
    if proposed == 1:
        return f"the one proposed was dropped, as it {next(iter(causes))}"
    why = ", ".join(f"{'they' if count == proposed else count} {cause}" for cause, count in causes.most_common())
    return f"the {proposed} proposed were dropped, as {why}"
