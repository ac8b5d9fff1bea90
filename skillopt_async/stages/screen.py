"""Screen: try each failure edit alone on training items.

The gate judges a step's edits together, so a harmful one can sink a good one, or ride along with it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from anyio import to_thread
from msgspec.structs import replace

from skillopt_async.concurrency import map_in_order
from skillopt_async.decisions.focus import held_out
from skillopt_async.decisions.likeness import Likeness
from skillopt_async.decisions.metric import Metric
from skillopt_async.decisions.statistics import TIE
from skillopt_async.engine.call_sites import place
from skillopt_async.engine.runner import EpisodeBatch, Runner
from skillopt_async.records.edits import Analysis, Dropped, Edit, Tryout
from skillopt_async.records.proposals import Reflection
from skillopt_async.records.skills import Skill
from skillopt_async.records.state import Known
from skillopt_async.skill.edits import apply_edits
from skillopt_async.skill.examples import as_example
from skillopt_async.skill.text import skill_hash

SHARE_TO_FIX = 0.5
MOST_CITED = 4
OTHER_FAILURES = 4
SOLVED_ITEMS = 4
ENOUGH_TO_GENERALISE = 2


async def screen(reflection: Reflection, *, runner: Runner) -> Reflection:
    """On the failures that the edit was written for. One that only memorises them passes."""
    step_input = reflection.rollouts.step_input

    async def try_out(pair: tuple[Analysis, Edit]) -> Dropped | None:
        analysis, edit = pair
        edited, (applied,) = apply_edits(step_input.skill, [edit])
        if edited == step_input.skill:
            return Dropped(edit, "dropped_by_screen", f"it changes nothing ({applied.status})")
        seed = reflection.rollouts.batches[analysis.batch].seed
        at = place(step_input.slot, "screen", f"screen/{edit.sources[0]}")
        scores = await runner.scores(EpisodeBatch(edited, edit.evidence, at, seed))
        fixed = sum(score.hard >= 1e-9 for score in scores.values())
        if fixed >= SHARE_TO_FIX * len(scores):
            return None
        return Dropped(edit, "dropped_by_screen", f"it fixed {fixed} of its {len(scores)} failures")

    edits = [(a, edit) for a, patch in reflection.surviving if a.source_type == "failure" for edit in patch.edits]
    dropped = [found for found in await map_in_order(try_out, edits) if found]
    return replace(reflection, dropped=(*reflection.dropped, *dropped))


@dataclass(frozen=True)
class WideScreen:
    """Also on failures of the same kind that its analyst never saw, and on the solved items that it may break."""

    runner: Runner
    metric: Metric

    async def __call__(self, reflection: Reflection) -> Reflection:
        experience = reflection.rollouts.step_input.experience
        edits = [(a, edit) for a, patch in reflection.surviving if a.source_type == "failure" for edit in patch.edits]
        if not (edits and experience):
            return reflection
        likeness = await to_thread.run_sync(Likeness, experience)
        results = await map_in_order(lambda pair: self._try_out(reflection, experience.items, likeness, *pair), edits)
        passed = {result.sources: result for result in results if isinstance(result, Edit)}
        analyses = tuple(
            replace(a, patch=replace(a.patch, edits=tuple(passed.get(edit.sources, edit) for edit in a.patch.edits)))
            for a in reflection.analyses
        )
        dropped = (result for result in results if isinstance(result, Dropped))
        return replace(reflection, analyses=analyses, dropped=(*reflection.dropped, *dropped))

    async def _try_out(
        self, reflection: Reflection, known: Mapping[str, Known], likeness: Likeness, analysis: Analysis, edit: Edit
    ) -> Edit | Dropped:
        step_input, seed = reflection.rollouts.step_input, reflection.rollouts.batches[analysis.batch].seed
        cited, others, solved = _items_for(edit, analysis, known, likeness)
        plain = held_out(step_input.skill, step_input.experience, (*cited, *others, *solved))
        edited, (applied,) = apply_edits(plain, [edit])
        if edited == plain:
            return Dropped(edit, "dropped_by_screen", f"it changes nothing ({applied.status})")

        async def run(skill: Skill, item_ids: Sequence[str]) -> dict[str, float]:
            at = place(step_input.slot, "screen", f"screen/{edit.sources[0]}")
            return self.metric.by_item(await self.runner.scores(EpisodeBatch(skill, item_ids, at, seed)))

        before = {item_id: known[item_id].seen.score or 0.0 for item_id in (*cited, *others, *solved)}
        own = await run(edited, cited)
        if cited and not own:
            return Dropped(edit, "dropped_by_screen", "it ended in an error on each of its failures")
        if len(fixed := _gains(before, own)) < SHARE_TO_FIX * len(own):
            return Dropped(edit, "dropped_by_screen", f"it fixed {len(fixed)} of its {len(own)} failures")
        after = await run(edited, (*others, *solved))
        # They were last run under an older skill, so a change is the edit's doing only if this skill does not show it.
        before |= await run(plain, [item_id for item_id in after if abs(after[item_id] - before[item_id]) > TIE])
        further, broken = _gains(before, after), _gains(after, before)
        missed = sum(item_id in after and before[item_id] < 1 - TIE for item_id in others)
        if cited and not further and missed >= ENOUGH_TO_GENERALISE:
            return Dropped(edit, "dropped_by_screen", f"it fixed none of {missed} other failures of the same kind")
        fixed += further
        if broken and len(broken) >= len(fixed):
            return Dropped(edit, "dropped_by_screen", f"it fixed {len(fixed)} item(s) and broke {len(broken)}")
        gain = math.fsum(score - before[item_id] for item_id, score in (own | after).items())
        tryout = Tryout(skill_hash(step_input.skill), fixed, broken, gain)
        return replace(edit, support_count=len(fixed), tryout=tryout)


def _items_for(
    edit: Edit, analysis: Analysis, known: Mapping[str, Known], likeness: Likeness
) -> tuple[list[str], list[str], list[str]]:
    """Its own failures, others like them, and solved items like them."""
    own = [item_id for item_id in edit.evidence if not known[item_id].seen.solved]
    if changed := {*edit.add_examples, *edit.remove_examples}:  # an example proves nothing on its own row
        rows = {item_id for item_id, each in known.items() if as_example(each.seen) in changed}
        others = likeness.nearest(own, likeness.failing, OTHER_FAILURES, rows)
        return [], others, likeness.nearest(own, likeness.solved, SOLVED_ITEMS, rows)
    others = likeness.nearest(own, likeness.same_mistake(own), OTHER_FAILURES, analysis.item_ids)
    return own[:MOST_CITED], others, likeness.nearest(own, likeness.solved, SOLVED_ITEMS)


def _gains(before: Mapping[str, float], after: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(item_id for item_id in after if item_id in before and after[item_id] > before[item_id] + TIE)
