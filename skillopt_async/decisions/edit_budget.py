"""How many edits a step may make."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from skillopt_async.config.schema import Optimizer
from skillopt_async.records.proposals import BudgetDecision, Pool

UNLIMITED = 999


class Allowance(NamedTuple):
    edits: int | None
    decision: BudgetDecision | None = None
    notes: tuple[str, ...] = ()


BudgetPolicy = Callable[[Pool], Awaitable[Allowance]]


async def unlimited(_: Pool) -> Allowance:
    return Allowance(None)


@dataclass(frozen=True)
class Scheduled:
    settings: Optimizer
    total_steps: int
    pooled_steps: int = 1

    async def __call__(self, pool: Pool) -> Allowance:
        settings, step = self.settings, pool.reflection.rollouts.step_input.slot.step
        high, low = self.pooled_steps * settings.learning_rate, self.pooled_steps * settings.min_learning_rate
        return Allowance(
            edit_budget(settings.lr_scheduler, high=high, low=low, step=step, total_steps=self.total_steps)
        )


def edit_budget(scheduler: str, *, high: int, low: int, step: int, total_steps: int) -> int:
    if scheduler == "autonomous":
        return UNLIMITED
    if scheduler == "constant" or total_steps <= 1 or high == 0:
        return high
    progress = min(step, total_steps) / total_steps
    if scheduler == "linear":
        return max(low, round(high + (low - high) * progress))
    return max(low, round(low + (high - low) * (1 + math.cos(math.pi * progress)) / 2))
