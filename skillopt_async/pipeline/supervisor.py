"""The supervisor: start each slot when the state it reads exists, and take the slots through the gate in order."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from skillopt_async.concurrency import task_group
from skillopt_async.pipeline.channels import Receiver, Sender, Wiring
from skillopt_async.pipeline.history import History
from skillopt_async.pipeline.method import Method
from skillopt_async.pipeline.plan import Plan
from skillopt_async.pipeline.tracker import Tracker
from skillopt_async.records.proposals import BaselineProposal, EpochProposal, MetaProposal, Proposal, StepProposal
from skillopt_async.records.state import OPENING, Slot, SlotKind, State, StepInput
from skillopt_async.records.verdicts import Verdict
from skillopt_async.stages.opening import beside_examples, recheck
from skillopt_async.teacher.summaries import digest


@dataclass
class Supervisor:
    plan: Plan
    method: Method
    history: History
    tracker: Tracker
    stage_bounds: Mapping[str, int]
    commit: Callable[[Verdict], Awaitable[None]]
    _ready: dict[int, Proposal] = field(default_factory=dict)
    _arrived: anyio.Event = field(default_factory=anyio.Event)

    async def run(self) -> None:
        remaining = self.history.remaining
        stopped = await self._run_slots([slot for slot in remaining if slot.kind != "tidy"])
        if remaining[-1].kind == "tidy":
            done = self.history.committed
            slot = replace(remaining[-1], index=done, reads=done, step=self.history.step)
            with self.tracker.inside("tidy", slot.name):
                proposal = await self.method.tidy(await self._now(slot), self.history.applied)
            await self._settle(replace(proposal, stopped=stopped))

    async def _run_slots(self, slots: list[Slot]) -> str:
        """Why it stopped before the last of them, if it did."""
        stopped = ""
        with ExitStack() as closer:
            async with task_group() as tasks:
                in_flight = min(self.plan.lookahead + 1, self.plan.total_steps)
                wiring = Wiring(tasks, closer, self.tracker, in_flight, self.stage_bounds)
                inputs, proposals = wiring.join(self.method.proposing)
                tasks.start_soon(self._collect, proposals)
                tasks.start_soon(self._launch_steps, [slot for slot in slots if slot.kind == "step"], inputs)
                self._launch_others([slot for slot in slots if slot.kind != "step"], tasks)
                for slot in slots:
                    if slot.kind == "step" and (stopped := self.method.focus.nothing_left(await self._now(slot))):
                        break
                    await self._settle(await self._next(slot))
                tasks.cancel_scope.cancel()
        self.tracker.clear("waiting")
        return stopped

    async def _now(self, slot: Slot) -> StepInput:
        now = await self.history.step_input(slot, slot.index)
        return replace(now, state=self.method.at_the_end(now.state)) if slot.kind == "tidy" else now

    async def _settle(self, proposal: Proposal) -> None:
        verdict = await self._decide(proposal)
        await self.commit(verdict)
        self.history.add(verdict)

    async def _decide(self, proposal: Proposal) -> Verdict:
        slot = proposal.slot
        now = await self._now(slot)
        with self.tracker.inside("update", slot.name):
            candidate = await self.method.update(proposal, now)
        with self.tracker.inside("gate", slot.name):
            ruling = await self.method.gate(slot, candidate, now.state)
            state, appendix = await self.method.appendix(proposal, ruling.state)
        entry = digest(proposal, candidate, ruling) if isinstance(proposal, StepProposal) else None
        timing = self.tracker.take_timing(slot)
        return Verdict(proposal, candidate, ruling, _with_memory(state, proposal), entry, appendix, timing)

    async def _launch_steps(self, slots: list[Slot], inputs: Sender) -> None:
        for slot in slots:
            await inputs.send((slot, await self.history.step_input(slot)))

    def _launch_others(self, slots: list[Slot], tasks: TaskGroup) -> None:
        if opening := {slot.kind: slot for slot in slots if slot.kind in OPENING}:
            tasks.start_soon(self._open, opening)
        for slot in slots:
            if slot.kind == "baseline":
                self._offer(BaselineProposal(slot))
            elif slot.kind not in OPENING:
                tasks.start_soon(self._end_epoch if slot.kind == "slow_update" else self._meta_reflect, slot)

    async def _open(self, slots: Mapping[SlotKind, Slot]) -> None:
        """The teacher surveys while the examples are at the gate. A resumed run may have only the later slots left."""
        examples, survey, review, last = map(slots.get, OPENING)
        if survey:
            start = await self.history.step_input(survey)
            with self.tracker.inside("rollout", (examples or survey).name):
                batch = await self.method.opening.look(replace(start, slot=self.plan.slots[survey.index - 1]))
            if examples:
                self._offer(self.method.opening.examples(examples, start.skill, batch))
            with self.tracker.inside("survey", survey.name):
                proposal = await self.method.opening.survey(start, batch)
            await self.history.state_after(survey.index)
            self._offer(beside_examples(proposal, self.history.opening[0]))
        if review:
            now = await self.history.step_input(review)
            with self.tracker.inside("survey", review.name):
                proposal = await self.method.opening.review(now, self.history.opening[1])
            self._offer(proposal)
        if last:
            await self.history.state_after(last.reads)
            self._offer(recheck(last, self.history.opening))

    async def _end_epoch(self, slot: Slot) -> None:
        opening = await self.history.state_after(slot.epoch_start)
        with ExitStack() as watch:

            async def ready() -> StepInput:
                step_input = await self.history.step_input(slot)
                watch.enter_context(self.tracker.inside("slow_update", slot.name))
                return step_input

            proposal = await self.method.epoch_end(slot, opening.current.text, ready)
        self._offer(proposal)

    async def _meta_reflect(self, slot: Slot) -> None:
        step_input = await self.history.step_input(slot)
        with self.tracker.inside("meta_reflect", slot.name):
            proposal = await self.method.meta_reflect(step_input)
        self._offer(proposal)

    async def _collect(self, proposals: Receiver) -> None:
        async for _, proposal in proposals:
            self._offer(proposal)

    def _offer(self, proposal: Proposal) -> None:
        self._ready[proposal.slot.index] = proposal
        self.tracker.enter("waiting", proposal.slot.name)
        self._arrived.set()

    async def _next(self, slot: Slot) -> Proposal:
        while slot.index not in self._ready:
            self._arrived = anyio.Event()
            await self._arrived.wait()
        self.tracker.leave("waiting", slot.name)
        return self._ready.pop(slot.index)


def _with_memory(state: State, proposal: Proposal) -> State:
    """The teacher's notes to itself take effect whatever the verdict. A failed call erases nothing."""
    if isinstance(proposal, EpochProposal) and proposal.memory and proposal.memory.content:
        return replace(state, meta_skill=proposal.memory.content)
    if isinstance(proposal, MetaProposal) and proposal.meta_summary:
        return replace(state, meta_summary=proposal.meta_summary)
    return state
