"""The whole run as a list of gate slots, worked out before the first call."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from skillopt_async.config.schema import Config, Optimizer, Train
from skillopt_async.data.sampling import shuffled
from skillopt_async.records.state import BatchPlan, Slot, SlotKind

LONGEST_LOOKAHEAD = 8
FEW_STEPS = 12
MOST_POOLED = 4
TYPICAL_GATE_SHARE = 0.6
WIDE_STEP_EPISODES = 6  # for each of a step's items, at worst: its rollout, and the wide screen's reruns
OPENING_BATCHES = 5
MOST_OPENING_ITEMS = 200
MANY_OPENING_ITEMS = 100
MOST_REVIEWED_ITEMS = 64
ROUNDS = 5  # a run should be at least this many lookaheads long, or most steps never see an accepted edit


class PlanChoices(NamedTuple):
    """What is chosen at a run's first start, and kept. Each is the setting of its name in ``pipeline``."""

    lookahead: int
    revision: int = 1
    opening_items: int = 0
    pooled_steps: int = 1


@dataclass(frozen=True)
class Plan:
    slots: Sequence[Slot]
    lookahead: int
    steps_per_epoch: int
    total_steps: int
    revision: int = 1
    pooled_steps: int = 1


def steps_per_epoch(train: Train, train_items: int) -> int:
    return math.ceil(train_items / (train.batch_size * train.accumulation))


def choose_lookahead(config: Config, affordable_steps: float) -> int:
    if config.optimizer.skill_update_mode == "full_rewrite_minibatch":
        return 0  # a rewrite of a stale skill would undo whatever was accepted since
    if config.pipeline.lookahead is not None:
        return config.pipeline.lookahead
    return min(LONGEST_LOOKAHEAD, int(affordable_steps / ROUNDS)) if config.pipeline.preset == "fast" else 0


def choose_shape(config: Config, sizes: Mapping[str, int], affordable_steps: float) -> PlanChoices:
    pipeline, train = config.pipeline, config.train
    if (pipeline.revision or (2 if pipeline.preset == "fast" else 1)) == 1:
        return PlanChoices(choose_lookahead(config, affordable_steps))
    batches = min(OPENING_BATCHES, max(1, int(affordable_steps)) * train.accumulation)
    usual = min(MOST_OPENING_ITEMS, batches * train.batch_size)
    opening = usual if pipeline.opening_items is None else pipeline.opening_items
    tight = _is_short_of_calls(config, sizes, affordable_steps)
    pooled = pipeline.pooled_steps or (_steps_to_pool(train, sizes, affordable_steps, opening) if tight else 1)
    return PlanChoices(choose_lookahead(config, 0 if tight or pooled > 1 else affordable_steps), 2, opening, pooled)


def typical_step_episodes(rollouts: int, validation_items: int) -> float:
    return 2 * rollouts + TYPICAL_GATE_SHARE * validation_items  # the screen reruns about as many again


def _is_short_of_calls(config: Config, sizes: Mapping[str, int], affordable_steps: float) -> bool:
    """A cap on spending leaves only a few steps, and most of each would go on the gate."""
    train = config.train
    few = min(FEW_STEPS, steps_per_epoch(train, sizes["train"]) * train.num_epochs)
    dear_gate = sizes["val"] >= 2 * train.batch_size * train.accumulation
    return 2 <= affordable_steps < few and dear_gate and not config.budget.max_minutes


def _steps_to_pool(train: Train, sizes: Mapping[str, int], affordable_steps: float, opening_items: int) -> int:
    """No more than what the opening leaves can pay for, since a step that is cut short teaches nothing."""
    each, gate = train.batch_size * train.accumulation, sizes["val"]
    left = affordable_steps * typical_step_episodes(each, gate) - gate
    if opening_items > MANY_OPENING_ITEMS:
        left -= opening_items + 2 * gate
    elif opening_items:
        left -= 2 * opening_items + 4 * gate
    fitting = int(left / (WIDE_STEP_EPISODES * each))
    return max(1, min(MOST_POOLED, gate // each, max(2, int(affordable_steps / 2)), fitting))


def make_plan(train: Train, optimizer: Optimizer, train_ids: Sequence[str], shape: PlanChoices) -> Plan:
    train = replace(train, accumulation=shape.pooled_steps * train.accumulation)
    per_epoch, lookahead = steps_per_epoch(train, len(train_ids)), shape.lookahead
    total = per_epoch * train.num_epochs
    slots = [Slot(0, "baseline", reads=0)]
    if shape.opening_items:
        slots += _opening(BatchPlan(train.seed, tuple(shuffled(train_ids, train.seed)[: shape.opening_items])), shape)
    # The baseline changes no text, so without an opening the first steps need not wait for it.
    first_reads = len(slots) if shape.opening_items else 0
    index_of: dict[int, int] = {}  # by step
    for step, planned in enumerate(_steps(train, train_ids, per_epoch), 1):
        index_of[step] = len(slots)
        reads = index_of[step - lookahead] if step - lookahead > 1 else first_reads
        slots.append(replace(planned, index=len(slots), step=step, reads=reads))
        for epoch in range(1, planned.epoch + 1):
            last = epoch * per_epoch
            if step == min(last + lookahead, total):
                for kind in _epoch_end_kinds(optimizer):
                    reads = index_of[last] + 1 if lookahead else len(slots)
                    slots.append(Slot(len(slots), kind, reads, epoch, step, epoch_start=index_of[last - per_epoch + 1]))
    if shape.revision > 1:
        slots.append(Slot(len(slots), "tidy", len(slots), step=total))
    return Plan(slots, lookahead, per_epoch, total, shape.revision, shape.pooled_steps)


def _opening(sample: BatchPlan, shape: PlanChoices) -> list[Slot]:
    """With much data and few calls, a second rewrite would take the place of a whole step, and gets no items."""
    too_dear = shape.pooled_steps > 1 and len(sample.item_ids) > MANY_OPENING_ITEMS
    again = () if too_dear else (replace(sample, item_ids=sample.item_ids[:MOST_REVIEWED_ITEMS]),)
    return [
        Slot(1, "opening_examples", 0, batches=(sample,)),
        Slot(2, "opening_survey", 0),
        Slot(3, "opening_review", 3, batches=again),
        Slot(4, "opening_recheck", 4),
    ]


def remaining_slots(plan: Plan, done: Sequence[Slot]) -> Sequence[Slot]:
    """Tidying is always last, and comes early when nothing is left to learn."""
    return () if done and done[-1].kind == "tidy" else plan.slots[len(done) :]


def _epoch_end_kinds(optimizer: Optimizer) -> Iterator[SlotKind]:
    if optimizer.use_slow_update or optimizer.use_meta_skill:
        yield "slow_update"
    if optimizer.use_meta_reflect:
        yield "meta_reflect"


def _steps(train: Train, train_ids: Sequence[str], per_epoch: int) -> Iterator[Slot]:
    for epoch in range(1, train.num_epochs + 1):
        seed = train.seed + 1000 * epoch
        order = shuffled(train_ids, seed)
        for step in range(per_epoch):
            numbers = range(step * train.accumulation, (step + 1) * train.accumulation)
            batches = tuple(_batch(order, number, train.batch_size, seed + number + 1) for number in numbers)
            yield Slot(0, "step", 0, epoch, step_in_epoch=step, batches=batches)


def _batch(order: Sequence[str], number: int, size: int, seed: int) -> BatchPlan:
    return BatchPlan(seed, tuple(order[number * size : (number + 1) * size] or shuffled(order, seed)[:size]))
