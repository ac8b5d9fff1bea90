"""The calls that each slot of a plan makes under one scenario."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from skillopt_async.backends.layers.retry import PROBE
from skillopt_async.backends.messages import CHARS_PER_TOKEN
from skillopt_async.config.schema import Config
from skillopt_async.config.stages import carries_over, gate_stop, stages_in_use, uses_screen
from skillopt_async.decisions.stopping import stopping_policy
from skillopt_async.estimate.scenarios import Scenario
from skillopt_async.pipeline.episode_size import tokens_in
from skillopt_async.pipeline.plan import Plan
from skillopt_async.records.state import Slot
from skillopt_async.stages.reflect import CONTRASTS
from skillopt_async.teacher.small_survey import MOST_ANSWERS, MOST_SHOWN
from skillopt_async.teacher.small_teacher import MAX_EXAMPLES, MAX_FIELD_CHARS
from skillopt_async.teacher.views import HISTORY_CHARS

FORMAT_TOKENS = 300  # a teacher call's schema and the instructions on its reply's shape
OUTCOME_TOKENS = 40  # the scores and labels around a transcript
JUDGE_TOKENS = 200
SHORTEST_CACHED_TOKENS = 1024
SURVEY_TOKENS = 800  # that the survey may add to a skill
WIDER_SCREEN = 2  # the reruns of revision 2, for each of revision 1


class Wave(NamedTuple):
    """Calls that can run side by side. A slot's waves follow one another."""

    role: str
    calls: float
    prompt: float
    reply: float
    cached: float = 0
    at_gate: bool = False
    """The gate takes one slot at a time, so lookahead cannot overlap these."""


@dataclass(frozen=True)
class Workload:
    config: Config
    plan: Plan
    case: Scenario
    sizes: Mapping[str, int]
    prompts: Mapping[str, str]
    task_tokens: float
    skill_tokens: float
    steps_done: int
    judge_calls: float

    def of(self, slot: Slot) -> list[Wave]:
        skill = self.skill_tokens if slot.kind == "baseline" else self._skill_after(slot.step)
        if slot.kind == "baseline":
            checks = [Wave(role, 1, PROBE.estimate_prompt_tokens(), 1) for role in self.case.replies]
            return [*checks, *self._episodes(self.sizes["val"], skill, at_gate=True)]
        if self._is_revised and slot.epoch > 1 and not self.case.keeps_learning:
            return []
        kinds = {
            "step": self._step,
            "slow_update": self._epoch_end,
            "meta_reflect": self._meta_reflect,
            "tidy": self._tidy,
        }
        waves = kinds.get(slot.kind, self._opening)
        return [wave for wave in waves(slot, skill) if wave.calls]

    def test(self, episodes: int) -> list[Wave]:
        skill = (self.skill_tokens + self._skill_after(self.plan.total_steps)) / 2
        return list(self._episodes(episodes, skill, at_gate=True))

    def _opening(self, slot: Slot, skill: float) -> Iterator[Wave]:
        """``skill`` is what the opening may leave, so it stands for each of the candidates."""
        if slot.kind == "opening_examples":
            yield from self._episodes(self._surveyed, self.skill_tokens)
        if not self.case.keeps_learning or (slot.kind == "opening_review" and (self._is_brief or not slot.batches)):
            return
        if slot.kind == "opening_review":
            yield from self._episodes(len(slot.batches[0].item_ids), self.skill_tokens + SURVEY_TOKENS)
        rewrites = slot.kind in ("opening_survey", "opening_review")
        if rewrites and self._is_brief:
            prompt = tokens_in(self.prompts["brief_topic"]) + MOST_SHOWN * self.task_tokens
            yield Wave("teacher", min(MOST_ANSWERS, self._surveyed // 2), prompt, self.case.replies["teacher"])
        elif rewrites:
            material = self.skill_tokens + self._transcripts(self._surveyed)
            yield self._teacher("survey", 1, material, writes=self.skill_tokens + SURVEY_TOKENS)
        if rewrites or self.config.pipeline.max_example_chars:
            yield from self._gate(skill, stops_early=True)

    def _tidy(self, slot: Slot, skill: float) -> Iterator[Wave]:
        if self.case.keeps_learning and not self._is_brief:
            yield self._teacher("tidy", 1, skill, writes=skill)._replace(at_gate=True)
            yield from self._gate(skill, stops_early=True)

    def _step(self, slot: Slot, skill: float) -> Iterator[Wave]:
        batches = [len(batch.item_ids) for batch in slot.batches]
        for stage in stages_in_use(self.config):  # each has a method of its name here
            yield from getattr(self, stage)(slot, batches, skill)
        yield from self._update(skill, stops_early=self.config.evaluation.use_gate)
        if self.config.optimizer.use_skill_aware_reflection:  # new reminders make the current skill be measured again
            yield from self._episodes(self.sizes["val"] * self.case.failures, skill, at_gate=True)

    def rollout(self, slot: Slot, batches: list[int], skill: float) -> Iterator[Wave]:
        return self._episodes(sum(batches), skill)

    def reflect(self, slot: Slot, batches: list[int], skill: float) -> Iterable[Wave]:
        return self._brief_analysts(batches, skill) if self._is_brief else [self._analysts(slot, batches, skill)]

    def deep_reflect(self, slot: Slot, batches: list[int], skill: float) -> Iterator[Wave]:
        most = self.config.gradient.deep_reflect_failures + self.config.gradient.deep_reflect_successes
        probed = [min(most, size) for size in batches]
        yield self._teacher("deep_probe", len(batches), skill + self._transcripts(most))
        yield from self._episodes(sum(probed), skill + self.case.edit_tokens)
        yield self._analysts(slot, probed, skill)

    def vet(self, slot: Slot, batches: list[int], skill: float) -> Iterable[Wave]:
        return ()

    def screen(self, slot: Slot, batches: list[int], skill: float) -> Iterator[Wave]:
        reruns = sum(batches) * self.case.failures * self.case.screen_reruns * (WIDER_SCREEN if self._is_revised else 1)
        return self._episodes(reruns, skill + self.case.edit_tokens)

    def merge(self, slot: Slot, batches: list[int], skill: float) -> Iterator[Wave]:
        if self._is_brief or self._chooses_by_results:
            return
        share, sides = self.case.proposing, self._minibatches(batches)
        if self.case.odd_minibatches and self._reads_successes:
            sides = (sum(sides) - sum(sides) // 2, sum(sides) // 2)  # an even split has the most to merge
        writes = skill * self._writes_whole_skills
        patch = writes or self._patch_tokens
        merges = sum(math.ceil((count - 1) / (self.config.gradient.merge_batch_size - 1)) for count in sides if count)
        yield self._teacher("merge_failure", share * merges, skill + patch * sum(sides) / max(1, merges), writes=writes)
        # With one side, only edits that are carried over call for a final merge, and only the dear case has them.
        joins = share if all(sides) else float(share == 1 and carries_over(self.config))
        yield self._teacher("merge_final", joins, skill + 2 * patch, writes=writes)

    def rank(self, slot: Slot, batches: list[int], skill: float) -> Iterator[Wave]:
        optimizer, share, material = self.config.optimizer, self.case.proposing, skill + 2 * self._patch_tokens
        if self._is_brief or self._writes_whole_skills or optimizer.lr_control_mode == "none":
            return
        if optimizer.lr_control_mode == "autonomous":
            yield self._teacher("edit_budget", share, material)
        if optimizer.lr_scheduler != "autonomous" and not self._chooses_by_results:
            yield self._teacher("rank", share**3, material)  # only a pool over the edit budget is ranked

    def _minibatches(self, batches: list[int]) -> tuple[int, int]:
        """Of failures, and of successes."""
        case, each = self.case, self.config.gradient.minibatch_size
        failures = sum(math.ceil(round(size * case.failures) / each) for size in batches)
        both = sum(math.ceil(size / each) + case.odd_minibatches for size in batches)
        return failures, both - failures if self._reads_successes else 0

    def _analysts(self, slot: Slot, batches: list[int], skill: float) -> Wave:
        calls = sum(self._minibatches(batches))
        read = sum(batches) * (1 if self._reads_successes else self.case.failures)
        read += calls * CONTRASTS * (self._is_revised and not self.config.gradient.failure_only)
        recent = min(slot.step - 1, self.plan.steps_per_epoch) * self.case.buffer_tokens
        material = skill + min(recent, HISTORY_CHARS / CHARS_PER_TOKEN) + self._transcripts(read / max(1, calls))
        return self._teacher("analyst_failure", calls, material, writes=skill * self._writes_whole_skills)

    def _brief_analysts(self, batches: list[int], skill: float) -> Iterator[Wave]:
        calls, _ = self._minibatches(batches)
        example = min(self.task_tokens + self.case.replies["student"], 2 * MAX_FIELD_CHARS / CHARS_PER_TOKEN)
        for name, material in (("brief_observe", skill + MAX_EXAMPLES * example), ("brief_rule", OUTCOME_TOKENS)):
            yield Wave("teacher", calls, tokens_in(self.prompts[name]) + material, self.case.replies["teacher"])

    def _update(self, skill: float, *, stops_early: bool = True) -> Iterator[Wave]:
        edits = self.plan.pooled_steps * self.config.optimizer.learning_rate * self.case.edit_tokens
        if self.config.optimizer.skill_update_mode == "rewrite_from_suggestions":
            yield self._teacher("rewrite", self.case.proposing, skill + edits, writes=skill)._replace(at_gate=True)
        yield from self._gate(skill + edits, stops_early=stops_early)

    def _gate(self, candidate: float, *, stops_early: bool) -> Iterator[Wave]:
        policy, size = gate_stop(self.config), self.sizes["val"]
        looks = stopping_policy(policy, self.plan.revision).looks(size) if stops_early else []
        episodes = self.case.proposing * size * (self.case.gate_shares[policy] if looks else 1)
        for _ in range(stretches := len(looks) + 1):
            yield from self._episodes(episodes / stretches, candidate, at_gate=True)

    def _epoch_end(self, slot: Slot, skill: float) -> Iterator[Wave]:
        if slot.epoch == 1:
            return
        optimizer, items = self.config.optimizer, self.sizes["train"]
        shown = min(optimizer.slow_update_samples, items)
        hunted = (items - shown) * self.case.failures * (optimizer.longitudinal_pair_policy == "changed")
        yield from self._episodes(2 * (shown + hunted), skill)
        material = 2 * skill + self._transcripts(2 * shown * self.case.failures)
        yield self._teacher("slow_update", optimizer.use_slow_update + optimizer.use_meta_skill, material)
        if optimizer.use_slow_update:
            gated = optimizer.slow_update_gate_with_selection
            yield from self._gate(skill + 3 * self.case.edit_tokens, stops_early=gated)

    def _meta_reflect(self, slot: Slot, skill: float) -> Iterator[Wave]:
        yield self._teacher("meta_reflect", 1, skill + self.plan.steps_per_epoch * self.case.buffer_tokens)
        yield from self._update(skill)

    def _episodes(self, count: float, skill: float, *, at_gate: bool = False) -> Iterator[Wave]:
        case, reply = self.case, self.case.replies["student"]
        prompt = skill + self.task_tokens + case.agent_tokens + self._conversation / 2
        cached = skill if case.cached and skill >= SHORTEST_CACHED_TOKENS else 0
        for _ in range(turns := math.ceil(case.turns)):
            calls = count * case.turns / turns
            yield Wave("student", calls, prompt * case.tokenizer, reply, cached * case.tokenizer, at_gate)
        if "judge" in case.replies:
            prompt = (JUDGE_TOKENS + self.task_tokens + reply) * case.tokenizer
            rulings = count * self.judge_calls * case.asked_again
            yield Wave("judge", rulings, prompt, case.replies["judge"], at_gate=at_gate)

    def _teacher(self, name: str, calls: float, material: float, *, writes: float = 0) -> Wave:
        prompt = (tokens_in(self.prompts[name]) + FORMAT_TOKENS + material) * self.case.tokenizer
        return Wave("teacher", calls * self.case.asked_again, prompt, self.case.replies["teacher"] + writes)

    def _transcripts(self, count: float) -> float:
        each = self.task_tokens + self.case.agent_tokens + self._conversation + self.case.replies["student"]
        return min(count * (each + OUTCOME_TOKENS), self.config.gradient.max_transcript_chars / CHARS_PER_TOKEN)

    def _skill_after(self, step: int) -> float:
        grown = self.skill_tokens + self.plan.pooled_steps * self.case.growth * max(0, step - self.steps_done)
        if self._surveyed and self.case.keeps_learning and not self.steps_done:
            rows = self._surveyed * (self.task_tokens + OUTCOME_TOKENS)
            grown += min(rows, self.config.pipeline.max_example_chars / CHARS_PER_TOKEN)
            grown += SURVEY_TOKENS * (not self._is_brief)
        return min(grown, self.config.optimizer.max_skill_chars / CHARS_PER_TOKEN)

    @property
    def _conversation(self) -> float:
        """The tokens of the turns before an episode's last."""
        return (self.case.turns - 1) * (self.case.replies["student"] + self.case.observation_tokens)

    @property
    def _patch_tokens(self) -> float:
        return self.config.optimizer.learning_rate * (self.case.edit_tokens + OUTCOME_TOKENS)

    @property
    def _surveyed(self) -> int:
        first = self.plan.slots[1]
        return len(first.batches[0].item_ids) if first.kind == "opening_examples" else 0

    @property
    def _is_revised(self) -> bool:
        return self.plan.revision > 1

    @property
    def _chooses_by_results(self) -> bool:
        return self._is_revised and uses_screen(self.config)

    @property
    def _reads_successes(self) -> bool:
        return not (self._is_revised or self.config.gradient.failure_only)

    @property
    def _is_brief(self) -> bool:
        return self.config.gradient.reflection == "brief"

    @property
    def _writes_whole_skills(self) -> bool:
        return self.config.optimizer.skill_update_mode == "full_rewrite_minibatch"
