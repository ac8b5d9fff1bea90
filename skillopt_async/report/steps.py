"""Each turn at the gate, with every edit that was proposed for it and what became of that edit."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from skillopt_async.records.edits import Applied, Edit
from skillopt_async.records.proposals import BatchRef, DraftProposal, EpochProposal, MetaProposal, StepProposal
from skillopt_async.records.skills import Skill
from skillopt_async.records.verdicts import Verdict
from skillopt_async.report.wording import action, counted

Fate = Literal["accepted", "rejected", "skipped", "dropped", "carried over"]

FATES: dict[Fate, str] = {
    "accepted": "its candidate passed the gate",
    "rejected": "its candidate lost at the gate",
    "skipped": "chosen, but then not applied",
    "dropped": "ruled out before the gate",
}
"""An edit that was carried over is counted once, under the fate of its second turn."""

_SKIPPED = {
    "protected_region": "it touches a protected part of the skill",
    "repeats_rule": "the skill already says this",
    "target_not_found": "the text that it changes is not in the skill",
    "missing_target": "it names no text to change",
    "empty_content": "it is empty",
    "unknown_op": "it is no kind of edit that is known",
    "placeholder": "it loses or invents a placeholder",
    "breaks_link": "it breaks a link between the skill's files",
}
_NO_EFFECT = re.compile(r"it (?:changes nothing|no longer changes the skill) \((\w+)\)")
_KINDS = {"append": "add", "insert_after": "insert", "rewrite": "whole skill"}
_PURPOSES = {
    "baseline": "The starting skill is scored on the validation items, so that candidates have a score to beat.",
    "opening_examples": "The starting skill, with training items added to it as examples.",
    "opening_survey": "The teacher read many training items at once, and rewrote the starting skill.",
    "opening_review": "The teacher saw how the student did with the opening rewrite, and corrected it.",
    "opening_recheck": "The better rewrite again: without the examples if it had them, and with them if not.",
    "step": "The student did some training items, and the teacher proposed edits from how they went.",
    "slow_update": "The teacher compared the skills that began and ended the epoch, to write standing guidance.",
    "meta_reflect": "The teacher looked back over the epoch, to merge and prune rules.",
    "tidy": "The teacher joins rules that overlap and puts them in order. That is kept unless it scores lower.",
}


@dataclass(frozen=True)
class EditOutcome:
    edit: Edit
    fate: Fate
    reason: str = ""

    @property
    def kind(self) -> str:
        return "move" if self.edit.move_to else _KINDS.get(self.edit.op, self.edit.op.replace("_", " "))


@dataclass(frozen=True)
class Step:
    verdict: Verdict
    skill_before: Skill
    outcomes: tuple[EditOutcome, ...]

    @property
    def name(self) -> str:
        return self.verdict.slot.name

    @property
    def purpose(self) -> str:
        return _PURPOSES[self.verdict.slot.kind]

    @property
    def batches(self) -> list[BatchRef]:
        """The training episodes that it learnt from."""
        proposal = self.verdict.proposal
        return [batch.ref for batch in proposal.batches] if isinstance(proposal, StepProposal | DraftProposal) else []

    @property
    def tally(self) -> str:
        return tally(Counter(outcome.fate for outcome in self.outcomes))

    @property
    def edits_accepted(self) -> int:
        return sum(outcome.fate == "accepted" for outcome in self.outcomes)

    @property
    def score(self) -> float | None:
        """The candidate's. If the gate stopped early it is an estimate: the incumbent's, plus the gain so far.

        Its own score on a few items says more about how easy they were than about the candidate.
        """
        ruling = self.verdict.ruling
        if self.partial and ruling.comparison and ruling.state.current.score is not None:
            return max(0.0, ruling.state.current.score + ruling.comparison.gain)
        return ruling.measurement.score if ruling.measurement else None

    @property
    def partial(self) -> bool:
        measured = self.verdict.ruling.measurement
        return bool(measured and measured.partial)

    @property
    def ruling(self) -> str:
        return action(self.verdict.ruling.action, self.verdict.reason)


def tally(fates: Counter[Fate]) -> str:
    return ", ".join(f"{fates[fate]:,} {fate}" for fate in (*FATES, "carried over") if fates[fate])


def steps_of(initial_skill: Skill, verdicts: Sequence[Verdict]) -> list[Step]:
    before = [initial_skill, *(_met(verdict, previous) for previous, verdict in pairwise(verdicts))]
    return [Step(verdict, text, tuple(_outcomes(verdict))) for verdict, text in zip(verdicts, before, strict=False)]


def _met(verdict: Verdict, previous: Verdict) -> Skill:
    """The skill that its candidate had to beat. The tidy pass may go back from the current one to the best."""
    state, versus = previous.state, verdict.ruling.comparison
    if not verdict.accepted:
        return verdict.ruling.state.current.text
    if verdict.slot.kind == "tidy" and versus:
        return min(state.best, state.current, key=lambda skill: abs((skill.score or 0) - versus.before)).text
    return state.current.text


def _outcomes(verdict: Verdict) -> Iterator[EditOutcome]:
    if verdict.candidate.report:
        yield from (_of_applied(applied, verdict) for applied in verdict.candidate.report)
    else:
        yield from (_at_gate(edit, verdict) for edit in _offered(verdict))
    if isinstance(verdict.proposal, StepProposal):
        yield from _before_gate(verdict.proposal)


def _offered(verdict: Verdict) -> Sequence[Edit]:
    match verdict.proposal:
        case StepProposal(edits=edits):
            return edits
        case MetaProposal(patch=patch):
            return patch.edits
        case DraftProposal(summary=summary, reasoning=reasoning) if summary:
            return [Edit("rewrite", motivation=reasoning, change_summary=summary)]
        case EpochProposal(guidance=guidance) if guidance and guidance.content:
            return [Edit("guidance", guidance.content, motivation=guidance.reasoning)]
    return []


def _at_gate(edit: Edit, verdict: Verdict) -> EditOutcome:
    if verdict.accepted:
        return EditOutcome(edit, "accepted")
    if verdict.candidate.text is None:
        return EditOutcome(edit, "skipped", _sentence(action(verdict.ruling.action)))
    return EditOutcome(edit, "rejected", f"Its candidate lost at the gate: {verdict.ruling.reason}.")


def _of_applied(applied: Applied, verdict: Verdict) -> EditOutcome:
    if applied.took_effect:
        return _at_gate(applied.edit, verdict)
    return EditOutcome(applied.edit, "skipped", f"Not applied: {applied.error or _why(applied.status)}.")


def _why(status: str) -> str:
    return next((words for ending, words in _SKIPPED.items() if status.endswith(ending)), "it changes nothing")


def _before_gate(proposal: StepProposal) -> Iterator[EditOutcome]:
    for edit in proposal.merged.edits:
        if edit not in proposal.edits:
            room = counted(len(proposal.edits), "edit")
            yield EditOutcome(edit, "dropped", f"The step had room for {room}, and this was not among the best.")
    for dropped in proposal.dropped:
        if unapplied := _NO_EFFECT.fullmatch(dropped.detail):
            detail = _why(unapplied[1])
        else:
            detail = "tried alone on training items, " * (dropped.status == "dropped_by_screen") + dropped.detail
        yield EditOutcome(dropped.edit, "dropped", _sentence(detail))
    later = [*proposal.merged.edits, *(dropped.edit for dropped in proposal.dropped)]
    merged = {source for edit in later for source in edit.sources}
    for edit in (*(edit for analysis in proposal.analyses for edit in analysis.patch.edits), *proposal.carried):
        if merged.isdisjoint(edit.sources):
            yield EditOutcome(edit, "dropped", "The teacher left it out when it merged the step's edits.")


def _sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."
