"""The opening: four whole skills challenge the starting one, and the steps edit from the winner.

They are the starting skill with examples, the teacher's rewrite after a survey of the training items, a second rewrite
after it has seen the first at work, and the better rewrite with the opposite choice about the examples.
"""

import dataclasses
from collections.abc import Sequence

from anyio import to_thread
from msgspec.structs import replace

from skillopt_async.concurrency import map_in_order
from skillopt_async.config.schema import Config
from skillopt_async.engine.call_sites import place
from skillopt_async.records.edits import Edit
from skillopt_async.records.proposals import Batch, DraftProposal
from skillopt_async.records.skills import Skill, main_text, with_main_text
from skillopt_async.records.state import Scored, Slot, StepInput
from skillopt_async.records.verdicts import Verdict
from skillopt_async.skill.edits import apply_edits
from skillopt_async.skill.examples import as_example, choose_examples, examples_in, with_examples
from skillopt_async.skill.guards import CopyGuard
from skillopt_async.skill.placeholders import placeholder_problem
from skillopt_async.skill.regions import with_body_of
from skillopt_async.stages.rollout import FocusedRollout
from skillopt_async.teacher.experience import tally_view
from skillopt_async.teacher.modes import as_lines
from skillopt_async.teacher.pictures import ask_with_pictures, pictures_for
from skillopt_async.teacher.prompting import sections
from skillopt_async.teacher.rewriting import rewrite_question
from skillopt_async.teacher.small_survey import ask_for_topic, read_topic, tasks_by_answer, topics_section
from skillopt_async.teacher.summaries import summarise_batch
from skillopt_async.teacher.teacher import Teacher, Unusable
from skillopt_async.teacher.views import skill_view, survey_view, surveyed_in_full

ROOM_FOR_RULES = 0.3  # of optimizer.max_skill_chars, which examples leave free
BRACES = frozenset("{}")  # whatever fills a template may trip on one
# In validation items. Examples that help alone mostly help beside rules too, by less than a small split's noise.
CLEAR_LEAD = 4


@dataclasses.dataclass(frozen=True)
class Opening:
    rollout: FocusedRollout
    teacher: Teacher
    config: Config

    async def look(self, step_input: StepInput) -> Batch:
        """The starting skill on the items that the candidates are made from."""
        return await self.rollout.run(step_input, 0, step_input.slot.batches[0].item_ids)

    def examples(self, slot: Slot, skill: Skill, batch: Batch) -> DraftProposal:
        free = int((1 - ROOM_FOR_RULES) * self.config.optimizer.max_skill_chars) - len(str(skill))
        batches = (summarise_batch(batch),)
        if not _has_failures(batch):
            return DraftProposal(slot, skipped="skip_nothing_failed", batches=batches)
        rows = batch.seen
        if _is_template(skill):
            rows = tuple(row for row in rows if not BRACES & set(as_example(row)))
        if not (chosen := choose_examples(rows, min(self.config.pipeline.max_example_chars, free))):
            return DraftProposal(slot, skipped="skip_no_examples", batches=batches)
        summary = f"Add {len(chosen)} of the training items as examples."
        return DraftProposal(slot, with_examples(skill, chosen), summary=(summary,), batches=batches)

    async def survey(self, step_input: StepInput, batch: Batch) -> DraftProposal:
        if not _has_failures(batch):
            return DraftProposal(step_input.slot, skipped="skip_nothing_failed")
        if self.config.gradient.reflection == "brief":
            return await self._name_topics(step_input.slot, step_input.skill, batch)
        return await self._rewrite(step_input, batch)

    async def review(self, now: StepInput, surveyed: Verdict) -> DraftProposal:
        """The first rewrite was written blind: only a rollout shows which of its lines this student cannot follow."""
        if self.config.gradient.reflection == "brief":
            return DraftProposal(now.slot, skipped="skip_small_teacher")
        if not now.slot.batches:
            return DraftProposal(now.slot, skipped="skip_tight_budget")
        measured = surveyed.ruling.measurement
        if (text := surveyed.candidate.text) is None or (measured and measured.score is None):
            return DraftProposal(now.slot, skipped="skip_nothing_to_review")
        under_it = replace(now, state=replace(now.state, current=Scored(with_examples(text, ()))))
        if not _has_failures(batch := await self.look(under_it)):
            return DraftProposal(now.slot, skipped="skip_nothing_failed")
        proposal = await self._rewrite(under_it, batch, "review")
        if proposal.text is None:
            return proposal
        return replace(proposal, text=with_examples(proposal.text, examples_in(text)), ties_pass=_yields_ties(surveyed))

    async def _rewrite(self, step_input: StepInput, batch: Batch, *more_prompts: str) -> DraftProposal:
        slot, skill = step_input.slot, step_input.skill
        student = step_input.experience.student if step_input.experience else ""

        def material(room: int) -> tuple[str, int]:
            items, left_out = survey_view(batch, room)
            rest = sections(student=student, training_so_far=tally_view(batch.seen), items=items)
            return f"{skill_view(skill, self.config.optimizer.max_skill_chars)}\n\n{rest}", left_out

        question, room = rewrite_question("survey", main_text(skill)), self.config.gradient.max_transcript_chars
        question = dataclasses.replace(question, prompts=[*question.prompts, *more_prompts])
        pictures, at = (
            await pictures_for(surveyed_in_full(batch), self.config.gradient.max_images),
            place(slot, "survey"),
        )
        try:
            reply, left_out, unseen = await ask_with_pictures(self.teacher, question, material, room, pictures, at)
        except Unusable as problem:
            return DraftProposal(slot, skipped="skip_no_rewrite", notes=(f"there was no rewrite: {problem}",))
        written, copies = await to_thread.run_sync(self._without_copies, reply.new_skill, skill, batch)
        text = with_body_of(main_text(skill), written)
        notes = [f"{left_out} item(s) did not fit in what the teacher read"] * bool(left_out) + [unseen] * bool(unseen)
        notes += [f"{copies} line(s) were dropped because they copy a training item"] * bool(copies)
        if not written.strip() or placeholder_problem(main_text(skill), text):
            return DraftProposal(slot, skipped="skip_no_rewrite", notes=tuple(notes))
        summary = as_lines(reply.change_summary) or ("Rewrite the skill after a survey of the training items.",)
        return DraftProposal(slot, with_main_text(skill, text), "", reply.reasoning, summary, notes=tuple(notes))

    async def _name_topics(self, slot: Slot, skill: Skill, batch: Batch) -> DraftProposal:
        if not (tasks := tasks_by_answer(batch.seen)):
            return DraftProposal(slot, skipped="skip_small_teacher")

        async def name(answer: str) -> str:
            request = ask_for_topic(self.teacher.prompts["brief_topic"], tasks[answer])
            return read_topic(await self.teacher.complete(request, place(slot, "survey", f"survey/{answer}")))

        try:
            topics = dict(zip(tasks, await map_in_order(name, list(tasks)), strict=True))
        except Unusable as problem:
            return DraftProposal(slot, skipped="skip_no_rewrite", notes=(f"there was no rewrite: {problem}",))
        section, copies = await to_thread.run_sync(self._without_copies, topics_section(topics), skill, batch)
        if BRACES & set(section) and _is_template(skill):
            return DraftProposal(slot, skipped="skip_no_rewrite", notes=("the topics' braces could break a template",))
        text, _ = apply_edits(skill, [Edit("append", section)])
        if copies or not all(topics.values()) or text == skill:  # a list that lacks an answer would mislead
            return DraftProposal(slot, skipped="skip_no_rewrite", notes=("the teacher did not name every topic",))
        return DraftProposal(slot, text, summary=(f"Say what each of the {len(topics)} answers is for.",))

    def _without_copies(self, text: str, skill: Skill, batch: Batch) -> tuple[str, int]:
        guard, lines = CopyGuard(batch.episodes, skill, self.config.optimizer.max_copied_words), text.split("\n")
        kept = [line for line in lines if not guard.copied(line)]
        return "\n".join(kept), len(lines) - len(kept)


def beside_examples(proposal: DraftProposal, shown: Verdict) -> DraftProposal:
    """A rewrite keeps the examples if they won. It then knows all that they do, so it wins a tie with them."""
    if proposal.text is None or not shown.accepted:
        return proposal
    text = with_examples(proposal.text, examples_in(shown.state.current.text))
    return replace(proposal, text=text, ties_pass=True)


def recheck(slot: Slot, earlier: Sequence[Verdict]) -> DraftProposal:
    """The better rewrite without the examples if they won, and with them if they lost but were not hopeless."""
    shown, first, second = earlier
    better = max(second, first, key=lambda verdict: (verdict.accepted, _whole_score(verdict)))
    with_rows, rewritten, comparison = shown.candidate.text, better.candidate.text, shown.ruling.comparison
    of_use = shown.accepted or (_whole_score(shown) >= 0 and comparison and comparison.fixed)
    if with_rows is None or rewritten is None or not of_use:
        return DraftProposal(slot, skipped="skip_nothing_to_recheck")
    if shown.accepted:
        summary = ("Keep the better rewrite, and leave out the examples.",)
        return DraftProposal(slot, with_examples(rewritten, ()), summary=summary, ties_pass=True, lead=CLEAR_LEAD)
    text, summary = with_examples(rewritten, examples_in(with_rows)), ("Add the examples to the better rewrite.",)
    return DraftProposal(slot, text, summary=summary, ties_pass=_yields_ties(better))


def _yields_ties(rewrite: Verdict) -> bool:
    """It leads, but short of a full score, so a candidate that builds on it need only match it."""
    return rewrite.accepted and _whole_score(rewrite) < 1


def _whole_score(verdict: Verdict) -> float:
    """Below every score if it was not measured on the whole split."""
    measured = verdict.ruling.measurement
    return (measured.score or 0.0) if measured and not measured.partial else -1.0


def _is_template(skill: Skill) -> bool:
    return bool(placeholder_problem(main_text(skill), ""))


def _has_failures(batch: Batch) -> bool:
    return any(item.score is not None and not item.solved for item in batch.seen)
