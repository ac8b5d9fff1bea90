"""After the gate: add the analysts' reminders to the current skill's appendix, whatever the verdict was."""

from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from skillopt_async.engine.call_sites import at_gate
from skillopt_async.records.proposals import Proposal, StepProposal
from skillopt_async.records.skills import main_text, with_main_text
from skillopt_async.records.state import Slot, State
from skillopt_async.records.verdicts import AppendixUpdate
from skillopt_async.skill.appendix import distinct_notes, read_notes, write_notes
from skillopt_async.skill.placeholders import placeholder_problem
from skillopt_async.stages.gate import Gate
from skillopt_async.teacher.prompting import as_json, sections
from skillopt_async.teacher.teacher import Question, Teacher, Unusable

MOST_NOTES = 50


class _Condensed(Struct):
    appendix_notes: list[str]


@dataclass(frozen=True)
class Appendix:
    teacher: Teacher
    gate: Gate
    consolidate_above: int

    async def __call__(self, proposal: Proposal, state: State) -> tuple[State, AppendixUpdate | None]:
        analyses = proposal.analyses if isinstance(proposal, StepProposal) else ()
        if not (proposed := tuple(note for analysis in analyses for note in analysis.appendix_notes)):
            return state, None
        old = read_notes(main := main_text(state.current.text))
        joined = distinct_notes([*old, *(note for note in proposed if _fits(main, [note]))])
        if len(joined) <= len(old):
            return state, AppendixUpdate(proposed, total=len(old))
        condensed, remarks = await self._condense(proposal.slot, joined)
        if not _fits(main, condensed):
            condensed = joined
        if len(condensed) > MOST_NOTES:
            remarks.append(f"the appendix holds {MOST_NOTES} notes, so its oldest were dropped")
        kept = condensed[-MOST_NOTES:]
        text = with_main_text(state.current.text, write_notes(main, kept))
        if len(str(text)) > self.gate.max_skill_chars:
            return state, AppendixUpdate(proposed, total=len(old), notes=("new appendix notes exceed the size cap",))
        # The change is ungated, but the next candidate must be compared with a real measurement of it.
        current, _ = await self.gate.score(proposal.slot, text)
        if current.score is None:
            return state, AppendixUpdate(proposed, total=len(old), notes=("every item erred with the new reminders",))
        update = AppendixUpdate(
            proposed, len(joined) - len(old), len(kept), len(joined) - len(condensed), tuple(remarks)
        )
        return replace(state, current=current), update

    async def _condense(self, slot: Slot, notes: list[str]) -> tuple[list[str], list[str]]:
        if not 0 < self.consolidate_above < len(notes):
            return notes, []
        question = Question(["appendix_consolidate"], _Condensed, sections(notes=as_json(notes)))
        try:
            reply = await self.teacher.ask(question, at_gate(slot, "appendix_consolidate"))
        except Unusable as problem:
            return notes, [f"the appendix was not condensed: {problem}"]
        fewer = distinct_notes(reply.appendix_notes)
        return (fewer if 0 < len(fewer) < len(notes) else notes), []


def _fits(skill: str, notes: list[str]) -> bool:
    return not placeholder_problem(skill, write_notes(skill, notes))
