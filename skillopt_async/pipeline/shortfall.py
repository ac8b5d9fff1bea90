"""For a run that its budget ended: roughly what its next step needs, and a cap that would pay for it."""

import math

from skillopt_async.backends.spend.budget import BudgetSpent
from skillopt_async.backends.spend.ledger import needs_of
from skillopt_async.jobs.session import Session
from skillopt_async.pipeline.affordable import TYPICAL_STEP_MINUTES, rollouts_in_a_step, typical_episode
from skillopt_async.pipeline.final_test import skills_to_test
from skillopt_async.pipeline.history import History
from skillopt_async.pipeline.plan import WIDE_STEP_EPISODES, Plan
from skillopt_async.records.results import Shortfall
from skillopt_async.records.usage import Spend


def shortfall(session: Session, spent: BudgetSpent, history: History, plan: Plan) -> Shortfall:
    """Call it after the final test, whose cost counts too. It errs on the high side, since a cap is only a bound."""
    config, sizes, ledger = session.task.config, session.task.sizes, session.budget.own
    name, remaining = str(spent).removeprefix("budget."), history.remaining
    typical = session.episode_models.accounts.price(
        "student", typical_episode(session.task, history.state.current.text)
    )
    each = session.budget.reserve.for_episodes(1)[name] or needs_of("student", typical)[name]
    first = next((n for n, slot in enumerate(remaining) if slot.kind == "step"), None)
    if first is None or not spent.is_own or not (each or name == "max_minutes"):
        return Shortfall(spent.explanation)
    rollouts = min(sizes["train"], plan.pooled_steps * rollouts_in_a_step(session.task))
    episodes = rollouts * (WIDE_STEP_EPISODES if plan.revision > 1 else 2)
    # Each slot up to the step goes through the gate. Items are rolled out and screened, also by steps that overlap.
    proposing = 1 + plan.lookahead + sum(slot.kind in ("opening_survey", "opening_review") for slot in remaining)
    step = ((first + 1) * sizes["val"] + proposing * episodes) * each
    if name == "max_minutes":
        step = max(step, TYPICAL_STEP_MINUTES)
    elif name != "max_student_calls":
        so_far = needs_of("teacher", ledger.by_role.get("teacher", Spend()))[name]
        step += proposing * max(so_far / max(1, remaining[first].step - 1), rollouts * each)
    test = skills_to_test(config) * sizes.get("test", 0) * each
    enough = max(ledger.used()[name] + test, ledger.caps[name]) + step + session.budget.largest_hold[name]
    return Shortfall(spent.explanation, _round_up(step), _round_up(enough))


def _round_up(amount: float) -> float:
    """To two significant figures, and at least to cents."""
    unit = 10.0 ** max(-2, math.floor(math.log10(amount)) - 1)
    return round(math.ceil(amount / unit) * unit, 2)
