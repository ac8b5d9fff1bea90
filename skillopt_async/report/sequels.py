"""What happened to an edit after its own step, without which its fate there would mislead."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from skillopt_async.records.edits import Edit
from skillopt_async.records.names import slot_title
from skillopt_async.records.skills import Skill
from skillopt_async.records.state import OPENING
from skillopt_async.report.steps import EditOutcome, Step
from skillopt_async.skill.examples import examples_in, with_examples


def with_sequels(steps: Sequence[Step], best: Skill) -> list[Step]:
    sequels = _Sequels(steps, best)
    return [replace(step, outcomes=tuple(sequels.told(step, each) for each in step.outcomes)) for step in steps]


class _Sequels:
    def __init__(self, steps: Sequence[Step], best: Skill) -> None:
        outcomes = [(step, outcome) for step in steps for outcome in step.outcomes]
        self._turns: dict[str, list[tuple[Step, EditOutcome]]] = defaultdict(list)
        for step, each in outcomes:
            for source in each.edit.sources:
                self._turns[source].append((step, each))
        self._accepted = {_wording(each.edit): step for step, each in outcomes if each.fate == "accepted"}
        openings = [step for step in steps if step.verdict.slot.kind in OPENING and step.verdict.accepted]
        self._opening = openings[-1] if openings else None
        self._best = str(best)
        self._best_at = next((s.verdict.slot.index for s in steps if s.verdict.state.current.text == best), len(steps))

    def told(self, step: Step, outcome: EditOutcome) -> EditOutcome:
        if second := self._second_turn(step, outcome):
            sequel = f"It got a second turn in {_title(second[0])}, where it was {second[1].fate}."
            return replace(outcome, fate="carried over", reason=f"{outcome.reason} {sequel}")
        return replace(outcome, reason=f"{outcome.reason} {self._sequel(step, outcome)}".strip())

    def _second_turn(self, step: Step, outcome: EditOutcome) -> tuple[Step, EditOutcome] | None:
        """The edits of one merge can share their sources, so the wording decides among them."""
        if outcome.fate == "accepted":
            return None
        turns = [turn for source in outcome.edit.sources for turn in self._turns.get(f"{step.name}/{source}", ())]
        return max(turns, key=lambda turn: _wording(turn[1].edit) == _wording(outcome.edit), default=None)

    def _sequel(self, step: Step, outcome: EditOutcome) -> str:
        if step.verdict.slot.kind in OPENING and (winner := self._opening):
            if winner is not step and _is_part(step, winner):
                return f"It came in as part of the {_title(winner)}."
            replaced = outcome.fate == "accepted" and winner is not step
            return f"Then the {_title(winner)} beat it, and took its place." * replaced
        if outcome.fate != "accepted":
            twin = self._accepted.get(_wording(outcome.edit))
            return f"An edit in the same words was accepted in {_title(twin)}." if twin else ""
        if step.verdict.slot.index > self._best_at:
            return "It is not in the best skill, which came earlier."
        gone = not step.verdict.candidate.rewrite and outcome.edit.content.strip() not in self._best
        return "It was later reworded or removed." * gone


def _is_part(step: Step, winner: Step) -> bool:
    own, whole = step.verdict.candidate.text, winner.verdict.candidate.text
    if own is None or whole is None:
        return False
    if step.verdict.slot.kind == "opening_examples":
        return examples_in(own) == examples_in(whole)
    return winner.verdict.slot.kind == "opening_recheck" and with_examples(own, ()) == with_examples(whole, ())


def _title(step: Step) -> str:
    return slot_title(step.name).lower()


def _wording(edit: Edit) -> tuple[str, ...]:
    return edit.file, edit.op, edit.target, edit.content, *edit.change_summary
