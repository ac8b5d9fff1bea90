"""Update: write a proposal onto the skill that is current when its turn at the gate comes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from skillopt_async.decisions.focus import held_out
from skillopt_async.decisions.metric import Metric
from skillopt_async.decisions.selection import credit
from skillopt_async.decisions.statistics import TIE
from skillopt_async.engine.call_sites import at_gate
from skillopt_async.engine.runner import EpisodeBatch, Runner
from skillopt_async.records.edits import Applied, Edit
from skillopt_async.records.proposals import DraftProposal, EpochProposal, MetaProposal, Proposal, StepProposal
from skillopt_async.records.skills import file_named, main_text, trained, with_main_text, with_texts
from skillopt_async.records.state import StepInput
from skillopt_async.records.verdicts import Candidate, Rewrite
from skillopt_async.skill.edits import apply_edits
from skillopt_async.skill.examples import examples_in, with_examples, within
from skillopt_async.skill.links import link_problem, with_new_files_linked
from skillopt_async.skill.placeholders import placeholder_problem
from skillopt_async.skill.regions import body, with_body_of, write_region
from skillopt_async.skill.text import skill_hash
from skillopt_async.teacher.modes import SUGGESTIONS, as_lines
from skillopt_async.teacher.prompting import as_json, sections
from skillopt_async.teacher.rewriting import RewriteReply, rewrite_question
from skillopt_async.teacher.teacher import Teacher, Unusable
from skillopt_async.teacher.views import history_view, skill_view

RECHECKED = 4
STALE = "the skill has since come to solve the failures that it fixed"

Writer = Callable[[StepInput, Sequence[Edit]], Awaitable[Candidate]]
"""Turns an update mode's changes into a candidate."""


@dataclass(frozen=True)
class Update:
    write_step: Writer
    write_meta: Writer
    nothing_from_meta: str
    gate_steps: bool
    gate_guidance: bool

    async def __call__(self, proposal: Proposal, now: StepInput) -> Candidate:
        candidate = await self._write(proposal, now)
        if candidate.text is None:
            return candidate
        if problem := link_problem(now.skill, candidate.text):  # edits are checked singly, but not rewrites or guidance
            return Candidate(skipped="skip_no_rewrite", notes=(f"the new text was dropped: it {problem}",))
        return replace(candidate, text=with_new_files_linked(now.skill, candidate.text))

    async def _write(self, proposal: Proposal, now: StepInput) -> Candidate:
        match proposal:
            case StepProposal() if not proposal.merged.edits:
                return Candidate(skipped="skip_no_patches")
            case StepProposal():
                candidate = await self.write_step(now, proposal.edits)
                earned = credit(applied.edit for applied in candidate.report if applied.took_effect)
                rule = "strict" if self.gate_steps else "forced"
                return replace(candidate, rule=rule, ties_pass=earned >= 1, credit=earned if earned >= 1 else 0.0)
            case DraftProposal():
                rewrite = None if proposal.text is None else Rewrite(proposal.reasoning, proposal.summary)
                candidate = Candidate(proposal.text, proposal.skipped, rewrite=rewrite)
                return replace(candidate, ties_pass=proposal.ties_pass, lead=proposal.lead)
            case EpochProposal(guidance=guidance) if guidance and guidance.content:
                text = write_region(main_text(now.skill), "SLOW_UPDATE", guidance.content)
                if problem := placeholder_problem(main_text(now.skill), text):
                    return Candidate(skipped="no_content", notes=(f"the guidance was dropped: it {problem}",))
                return Candidate(
                    with_main_text(now.skill, text), rule="strict" if self.gate_guidance else "current_only"
                )
            case EpochProposal(guidance=guidance):
                return Candidate(skipped=guidance.action if guidance else "skip_slow_update")
            case MetaProposal() if not proposal.patch.edits:
                return Candidate(skipped=self.nothing_from_meta)
            case MetaProposal():
                return await self.write_meta(now, proposal.patch.edits)
        return Candidate(now.skill, rule="baseline")


@dataclass(frozen=True)
class ApplyEdits:
    skip_repeats: bool

    async def __call__(self, now: StepInput, edits: Sequence[Edit]) -> Candidate:
        text, report = apply_edits(now.skill, edits, skip_repeats=self.skip_repeats)
        return Candidate(text, report=report)


@dataclass(frozen=True)
class ApplyFreshEdits:
    """Under a lookahead, another step may have mended the same failures in other words. Such an edit is left out."""

    apply: Writer
    runner: Runner
    metric: Metric
    max_example_chars: int

    async def __call__(self, now: StepInput, edits: Sequence[Edit]) -> Candidate:
        stale = await self._stale(now, edits)
        candidate = await self.apply(now, [edit for edit in edits if edit not in stale])
        text, skipped = candidate.text, (Applied(edit, "skipped_stale", STALE) for edit in stale)
        if text is not None and any(edit.add_examples for edit in edits):  # the oldest make room
            text = with_examples(text, within(examples_in(text)[::-1], self.max_example_chars)[::-1])
        return replace(candidate, text=text, report=(*candidate.report, *skipped))

    async def _stale(self, now: StepInput, edits: Sequence[Edit]) -> list[Edit]:
        current = skill_hash(now.skill)
        fixes = {e: e.tryout.fixed[:RECHECKED] for e in edits if e.tryout and e.tryout.skill_hash != current}
        item_ids = list(dict.fromkeys(item_id for fixed in fixes.values() for item_id in fixed))
        skill, at = held_out(now.skill, now.experience, item_ids), at_gate(now.slot, "screen")
        scores = await self.runner.scores(EpisodeBatch(skill, item_ids, at, now.slot.batches[0].seed))
        solved = {item_id for item_id, score in self.metric.by_item(scores).items() if score > 1 - TIE}
        return [edit for edit, fixed in fixes.items() if len(solved.intersection(fixed)) > len(fixed) / 2]


async def take_whole_skill(now: StepInput, edits: Sequence[Edit]) -> Candidate:
    notes = []
    for edit in edits:
        path, text = file_named(now.skill, edit.file)
        if text is not None and body(edit.content).strip():
            rewritten = with_body_of(text, edit.content)
            if not (problem := placeholder_problem(text, rewritten)):
                skill = with_texts(now.skill, {path: rewritten})
                return Candidate(skill, rewrite=Rewrite(edit.title, edit.change_summary))
            notes.append(f"a rewrite was dropped: it {problem}")
    return Candidate(skipped="skip_no_rewrite", notes=tuple(notes))


@dataclass(frozen=True)
class RewriteFromSuggestions:
    teacher: Teacher
    max_skill_chars: int

    async def __call__(self, now: StepInput, suggestions: Sequence[Edit]) -> Candidate:
        """One call for each file that they are about."""
        named = (file_named(now.skill, suggestion.file) for suggestion in suggestions)
        files = trained(now.skill) | {path: text for path, text in named if text is not None}
        wanted = {path: [s for s in suggestions if file_named(now.skill, s.file)[0] == path] for path in files}
        try:
            replies = {path: await self._rewrite(now, path, own) for path, own in wanted.items() if own}
        except Unusable as problem:
            return Candidate(skipped="skip_no_rewrite", notes=(f"there was no rewrite: {problem}",))
        if not replies:
            return Candidate(skipped="skip_no_rewrite")
        texts = {path: with_body_of(files[path], reply.new_skill) for path, reply in replies.items()}
        reasoning = "\n".join(reply.reasoning for reply in replies.values())
        summary = tuple(line for reply in replies.values() for line in as_lines(reply.change_summary))
        return Candidate(with_texts(now.skill, texts), rewrite=Rewrite(reasoning, summary))

    async def _rewrite(self, now: StepInput, path: str, suggestions: Sequence[Edit]) -> RewriteReply:
        shown = "\n".join(as_json(SUGGESTIONS.show(suggestion)) for suggestion in suggestions)
        rest = sections(recent_steps=history_view(now.buffer, SUGGESTIONS), suggestions=shown, file_to_rewrite=path)
        material = f"{skill_view(now.skill, self.max_skill_chars)}\n\n{rest}"
        question = rewrite_question("rewrite", trained(now.skill).get(path, ""), material)
        return await self.teacher.ask(question, at_gate(now.slot, "rewrite"))
