"""The gate: measure a candidate on the validation split, and keep it only if it clears the policy's bar."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from skillopt_async.data.sampling import shuffled
from skillopt_async.decisions.acceptance import Acceptance, Bar
from skillopt_async.decisions.metric import Metric
from skillopt_async.decisions.statistics import compare
from skillopt_async.decisions.stopping import Stopping
from skillopt_async.decisions.trial import Trial
from skillopt_async.engine.call_sites import validation
from skillopt_async.engine.runner import EpisodeBatch, Runner
from skillopt_async.errors import RunStopped
from skillopt_async.records.skills import Skill
from skillopt_async.records.state import Scored, Slot, State
from skillopt_async.records.verdicts import Candidate, GateDecision, Measurement

# Times the root of the split's size: about one standard error between two skills that differ on a tenth of the items.
MOST_CREDIT = 0.3


@dataclass(frozen=True)
class Gate:
    runner: Runner
    metric: Metric
    acceptance: Acceptance
    stopping: Stopping
    max_skill_chars: int
    seed: int

    async def __call__(self, slot: Slot, candidate: Candidate, state: State) -> GateDecision:
        text = candidate.text
        if text is None:
            return GateDecision(candidate.skipped, state)
        if candidate.rule == "baseline":
            scored, measurement = await self.score(slot, text)
            if scored.score is None:
                raise RunStopped("Every validation item ended in an error, so there is no baseline.", cause="errors")
            return GateDecision("baseline", replace(state, current=scored, best=scored), measurement=measurement)
        if str(text).strip() == str(state.current.text).strip():  # measured again, it could win by noise alone
            return GateDecision("reject", state, "it leaves the skill unchanged")
        if (size := len(str(text))) > self.max_skill_chars:
            return GateDecision("reject", state, f"its {size} characters exceed optimizer.max_skill_chars")
        return await self._judge(slot, candidate, text, state)

    async def score(self, slot: Slot, text: Skill) -> tuple[Scored, Measurement]:
        """Measure a text on the whole split."""
        job = self._job(text, slot.name)
        measurement = self.metric.measure(job, await self.runner.scores(job), bonus=self.metric.bonus(text))
        return _scored(slot, text, measurement), measurement

    async def beats(self, challenger: Scored, holder: Scored, *, ties_pass: bool = False) -> bool:
        """Whether one measured text passes the gate against another."""
        if challenger.text == holder.text:
            return False
        before, after = await self._measured(holder.text), await self._measured(challenger.text)
        bar = self.acceptance(challenger.text, holder.text)
        return not _objection(bar._replace(ties_pass=bar.ties_pass or ties_pass), before, after)

    async def _judge(self, slot: Slot, candidate: Candidate, text: Skill, state: State) -> GateDecision:
        rule, bar = candidate.rule, self.acceptance(text, state.current.text)
        if rule == "strict" and bar.refusal:
            return GateDecision("reject", state, bar.refusal)
        incumbent, whole = await self._measured(state.current.text), self._job(text, slot.name)
        size, lead = len(whole.item_ids), min(candidate.lead, sum(1 - score for score in incumbent.values()))
        head_start = bar.head_start + (min(candidate.credit, MOST_CREDIT * math.sqrt(size)) - lead) / size
        bar = bar._replace(head_start=head_start, ties_pass=bar.ties_pass or candidate.ties_pass)
        # A fresh order for each slot: the incumbent was lucky on the items that it was first looked at on.
        whole = whole._replace(item_ids=shuffled(whole.item_ids, self.seed + slot.index))
        trial = Trial(whole, incumbent, bar, self.metric, self.stopping if rule == "strict" else Stopping())
        job, stopped = await trial.run(self.runner)
        scores = await self.runner.known_of_items(job)
        measurement = self.metric.measure(job, scores, bonus=self.metric.bonus(text), partial=bool(stopped))
        comparison = compare(incumbent, self.metric.by_item(scores))
        if stopped:
            reason = f"{stopped} after {len(job.item_ids)} of {len(whole.item_ids)} items"
            return GateDecision("reject", state, reason, measurement, comparison)
        if rule == "strict" and (objection := _objection(bar, incumbent, self.metric.by_item(scores))):
            return GateDecision("reject", state, objection, measurement, comparison)
        if not scores:  # ungated or not, no step could learn from it
            return GateDecision("reject", state, "every item ended in an error", measurement, comparison)
        scored = _scored(slot, text, measurement)
        new_best = rule != "current_only" and await self.beats(scored, state.best, ties_pass=candidate.ties_pass)
        action = "force_accept" if rule != "strict" else "accept_new_best" if new_best else "accept"
        after = replace(state, current=scored, best=scored if new_best else state.best)
        return GateDecision(action, after, "", measurement, comparison)

    async def _measured(self, text: Skill) -> dict[str, float]:
        return self.metric.by_item(await self.runner.known_of_items(self._job(text, "")))

    def _job(self, text: Skill, account: str) -> EpisodeBatch:
        return EpisodeBatch(text, self.runner.ids["val"], validation(account), self.seed)


def _objection(bar: Bar, before: Mapping[str, float], after: Mapping[str, float]) -> str:
    unverified = sum(score for item_id, score in before.items() if item_id not in after)
    return bar.objection(compare(before, after), unverified)


def _scored(slot: Slot, text: Skill, measurement: Measurement) -> Scored:
    return Scored(text, slot.name, slot.version, measurement.hard, measurement.soft, measurement.score)
