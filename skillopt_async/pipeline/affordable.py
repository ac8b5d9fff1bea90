"""Roughly how many steps a budget pays for, judged before any call. It only serves to shape the plan."""

from collections.abc import Mapping

from skillopt_async.backends.messages import CHARS_PER_TOKEN
from skillopt_async.backends.spend.ledger import left_for_training
from skillopt_async.backends.spend.prices import Tariff, cost
from skillopt_async.jobs.task import Task
from skillopt_async.pipeline.episode_size import item_chars
from skillopt_async.pipeline.final_test import skills_to_test
from skillopt_async.pipeline.plan import steps_per_epoch, typical_step_episodes
from skillopt_async.records.skills import Skill
from skillopt_async.records.usage import Usage

TYPICAL_OUTPUT_TOKENS = 200
TYPICAL_STEP_MINUTES = 0.25


def typical_episode(task: Task, skill: Skill) -> Usage:
    return Usage((len(str(skill)) + item_chars(task.splits["train"])) // CHARS_PER_TOKEN, TYPICAL_OUTPUT_TOKENS)


def rollouts_in_a_step(task: Task) -> int:
    return min(task.sizes["train"], task.config.train.batch_size) * task.config.train.accumulation


def affordable_steps(task: Task, skill: Skill, tariffs: Mapping[str, Tariff]) -> float:
    config, sizes = task.config, task.sizes
    episode = typical_episode(task, skill)
    rollouts = rollouts_in_a_step(task)
    episodes = typical_step_episodes(rollouts, sizes["val"])
    tokens, usd = episode.prompt_tokens + episode.completion_tokens, cost(tariffs["student"], episode) or 0
    reading = rollouts * (cost(tariffs["teacher"], episode) or 0)  # the analysts read every rollout
    steps: list[float] = [steps_per_epoch(config.train, sizes["train"]) * config.train.num_epochs]
    for cap, each, extra in (
        (config.budget.max_student_calls, 1, 0),
        (config.budget.max_tokens, tokens, rollouts * tokens),
        (config.budget.max_usd, usd, reading),
    ):
        if cap and (per_step := episodes * each + extra):
            left = left_for_training(cap, skills_to_test(config) * sizes.get("test", 0) * each)
            steps.append(max(0, left - sizes["val"] * each) / per_step)
    if config.budget.max_minutes:
        steps.append(config.budget.max_minutes / TYPICAL_STEP_MINUTES)
    return min(steps)
