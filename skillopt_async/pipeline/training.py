"""One training run, from its config to its result."""

import asyncio
import math
import time
from contextlib import suppress
from pathlib import Path

import anyio
from anyio import to_thread
from msgspec.structs import replace

from skillopt_async.backends.spend.budget import BudgetSpent
from skillopt_async.config import Config
from skillopt_async.engine.event_log import EventLog
from skillopt_async.engine.recorder import Recorder, record_failed_start
from skillopt_async.errors import SkillOptError
from skillopt_async.jobs.judge_check import check_judge
from skillopt_async.jobs.session import Session, open_session
from skillopt_async.jobs.task import HostOverrides, open_task
from skillopt_async.pipeline.final_test import FinalTest, skills_to_test, splits_of_training
from skillopt_async.pipeline.history import History
from skillopt_async.pipeline.method import assemble, describe_student
from skillopt_async.pipeline.opening import ResumePoint, open_run, warnings
from skillopt_async.pipeline.shortfall import shortfall
from skillopt_async.pipeline.supervisor import Supervisor
from skillopt_async.pipeline.tracker import Tracker
from skillopt_async.records.events import Judged, Progress, Started
from skillopt_async.records.names import in_words
from skillopt_async.records.results import RunOutcome, TrainResult
from skillopt_async.records.skills import Skill, main_text
from skillopt_async.records.state import Scored, State
from skillopt_async.records.verdicts import Verdict
from skillopt_async.skill.examples import examples_notice
from skillopt_async.skill.placeholders import suits_str_format
from skillopt_async.store.journal import open_journal
from skillopt_async.store.run_files import RunFiles
from skillopt_async.store.tables import JOURNAL
from skillopt_async.teacher.prompting import prompts_with
from skillopt_async.teacher.teacher import Teacher


async def run_training(config: Config, given: HostOverrides, events: EventLog) -> TrainResult:
    if not (given.engine and _has_begun(config)):
        return await _run(config, given, events, asyncio.Event())
    with given.engine.resuming() as counted:
        return await _run(config, given, events, counted)


def _has_begun(config: Config) -> bool:
    with suppress(OSError, RuntimeError):  # opening the run says what is wrong with the path
        return Path(config.env.out_root, JOURNAL).expanduser().exists()
    return False


async def _run(config: Config, given: HostOverrides, events: EventLog, counted: asyncio.Event) -> TrainResult:
    splits = splits_of_training(config)
    async with open_task(config, given, splits, ("student", "teacher"), notify=events.notify) as task:
        source, skill = await to_thread.run_sync(task.starting_skill)
        prompts = await to_thread.run_sync(prompts_with, task.traits.prompts)
        async with open_journal(task.out_root, events.scrubber) as journal:
            opening = await open_run(task, journal, source, skill)
            for warning in await to_thread.run_sync(list, warnings(task, skill)):
                events.notify(warning)
            training = None
            try:
                async with open_session(task, journal, events, seconds=opening.seconds) as session:
                    counted.set()
                    if given.engine:
                        await given.engine.all_counted()
                    teacher = Teacher(session.models["teacher"], config.model, prompts)
                    training = Training(session, teacher, opening, skill, events)
                    async with Recorder(journal, events, training.progress, RunFiles(journal.folder).update).running():
                        return await training.run()
            except SkillOptError as error:
                if training is None:
                    await record_failed_start(journal, error)
                raise


class Training:
    def __init__(
        self, session: Session, teacher: Teacher, opening: ResumePoint, skill: Skill, events: EventLog
    ) -> None:
        self._config = config = session.task.config
        self._session = session
        self._plan = opening.plan
        self._events = events
        self._tracker = Tracker()
        session.runner.expects_template = suits_str_format(main_text(skill))
        self._method = assemble(config, session.runner, teacher, opening.plan, skill)
        initial = State(Scored(skill), Scored(skill))
        self._history = History(
            opening.plan,
            initial,
            opening.verdicts,
            config.optimizer.remember_rejected,
            self._method.left_over,
            describe_student(session.task),
            opening.rejected_earlier,
        )
        self._test = FinalTest(session, self._method.gate.metric, self._tracker, skill, events.notify)
        self._began = (time.monotonic(), self._history.step)

    async def run(self) -> TrainResult:
        session, plan, history = self._session, self._plan, self._history
        started = Started(
            out_dir=self._config.env.out_root,
            items=session.task.sizes,
            total_steps=plan.total_steps,
            completed_steps=history.step,
            lookahead=plan.lookahead,
        )
        self._events.emit(started)
        spent = await self._train()
        closing = await self._close(str(spent or "completed"))
        if spent and closing.stop_reason == str(spent):
            closing = replace(closing, shortfall=shortfall(session, spent, history, plan))
        await session.journal.set_meta(closing=closing)
        best = closing.best
        if notice := examples_notice(best.text):
            self._events.notify(notice)
        return TrainResult(
            best_skill=str(best.text),
            best_score=best.score,
            best_step=best.step,
            baseline_score=history.baseline_score,
            test=closing.comparison,
            stop_reason=closing.stop_reason,
            spend=session.budget.own.total,
            out_dir=self._config.env.out_root,
            verdict=closing.verdict or "Not tested",
            caveats=closing.caveats,
            zeros=closing.zeros,
            served_models=closing.served_models,
            shortfall=closing.shortfall,
        )

    async def _train(self) -> BudgetSpent | None:
        """Take the plan as far as the budget allows."""
        if not self._history.remaining:
            return None
        budget, bounds = self._session.budget, self._config.pipeline.stage_concurrency
        if skills := skills_to_test(self._config):
            self._test.keep_back(skills)
        try:
            async with budget.time_limit(from_reserve=False):
                await self._session.check_roles()
                await check_judge(self._session, self._events.notify)
                await Supervisor(self._plan, self._method, self._history, self._tracker, bounds, self._commit).run()
        except BudgetSpent as spent:
            self._events.notify(spent.explanation)
            return spent
        return None

    async def _close(self, stop_reason: str) -> RunOutcome:
        state = self._method.at_the_end(self._history.state)
        promoted = await self._method.gate.beats(state.current, state.best)
        closing = RunOutcome(stop_reason, state.current if promoted else state.best, state.current)
        return await self._test(closing, wanted=bool(self._config.evaluation.eval_test and self._history.committed))

    async def _commit(self, verdict: Verdict) -> None:
        earlier = await self._session.journal.meta("closing", RunOutcome)
        if earlier and earlier.best.text not in (verdict.state.best.text, verdict.state.current.text):
            await self._session.journal.set_meta(closing=None)  # first, so that no kill leaves it on another skill
        with anyio.CancelScope(shield=True):  # the history must not fall behind the journal
            await self._session.journal.add_verdict(verdict)
        for note in verdict.notes:
            self._events.notify(in_words(f"{verdict.slot.name}: {note}"))
        if verdict.early_stop:
            self._events.notify(verdict.early_stop)
        self._events.emit(_judged(verdict))

    def progress(self) -> Progress:
        state, step, total = self._history.state, self._history.step, self._plan.total_steps
        seconds, steps = time.monotonic() - self._began[0], step - self._began[1]
        progress = self._session.progress()
        moving = not any(load.wait and load.wait.stuck for load in progress.loads.values())
        return replace(
            progress,
            step=step,
            total_steps=total,
            stages=self._tracker.stages(),
            current_score=state.current.score,
            best_score=state.best.score,
            seconds_left=math.ceil(seconds / steps * (total - step)) if moving and steps > 0 and step < total else None,
        )


def _judged(verdict: Verdict) -> Judged:
    slot, ruling, measured = verdict.slot, verdict.ruling, verdict.ruling.measurement
    return Judged(
        name=slot.name,
        step=slot.step,
        action=ruling.action,
        reason=verdict.reason,
        candidate_score=measured.score if measured else None,
        partial=bool(measured and measured.partial),
        current_score=verdict.state.current.score,
        best_score=verdict.state.best.score,
        comparison=ruling.comparison,
    )
