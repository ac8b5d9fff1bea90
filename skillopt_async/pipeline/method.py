"""Assemble the method: pick each stage and policy from the settings, and hand it its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from skillopt_async.config.schema import Config, Role
from skillopt_async.config.stages import carries_over, gate_stop, gates_everything, stages_in_use, uses_screen
from skillopt_async.decisions.acceptance import Better
from skillopt_async.decisions.carry_over import LeftOver, SecondChance, nothing
from skillopt_async.decisions.edit_budget import BudgetPolicy, Scheduled, unlimited
from skillopt_async.decisions.focus import Focus
from skillopt_async.decisions.metric import Metric
from skillopt_async.decisions.stopping import stopping_policy
from skillopt_async.engine.runner import Runner
from skillopt_async.engine.semaphore import PrioritySemaphore
from skillopt_async.jobs.task import Task
from skillopt_async.pipeline.channels import Stage
from skillopt_async.pipeline.plan import Plan
from skillopt_async.records.skills import Skill
from skillopt_async.records.state import State
from skillopt_async.stages.appendix import Appendix
from skillopt_async.stages.deep_reflect import DeepReflect
from skillopt_async.stages.epoch_end import EpochEnd
from skillopt_async.stages.gate import Gate
from skillopt_async.stages.merge import Merge, merge_by_results
from skillopt_async.stages.meta_reflect import MetaReflect
from skillopt_async.stages.meta_skill import meta_skill
from skillopt_async.stages.opening import Opening
from skillopt_async.stages.rank import Rank
from skillopt_async.stages.reflect import AnalystPool, reflect
from skillopt_async.stages.rollout import FocusedRollout, rollout
from skillopt_async.stages.screen import WideScreen, screen
from skillopt_async.stages.slow_update import slow_update
from skillopt_async.stages.tidy import Tidy
from skillopt_async.stages.update import (
    ApplyEdits,
    ApplyFreshEdits,
    RewriteFromSuggestions,
    Update,
    Writer,
    take_whole_skill,
)
from skillopt_async.stages.vet import vet
from skillopt_async.teacher.analysts import BriefAnalyst, FullAnalyst
from skillopt_async.teacher.autonomous_budget import Autonomous
from skillopt_async.teacher.modes import MODES, PATCH, SUGGESTIONS, Mode
from skillopt_async.teacher.teacher import Teacher


@dataclass(frozen=True)
class Method:
    proposing: Mapping[str, Stage]
    """From a step's input to its proposal, in order."""
    update: Update
    gate: Gate
    appendix: Appendix
    left_over: LeftOver
    epoch_end: EpochEnd
    meta_reflect: MetaReflect
    focus: Focus
    opening: Opening
    tidy: Tidy
    ends_on_the_best: bool

    def at_the_end(self, state: State) -> State:
        """A current skill that got in on credit, and never caught up with the best, is given up."""
        return replace(state, current=state.best) if self.ends_on_the_best else state


def assemble(config: Config, runner: Runner, teacher: Teacher, plan: Plan, skill: Skill) -> Method:
    revised = plan.revision > 1
    measured = revised and uses_screen(config)  # each edit has results of its own, so code can choose among them
    gradient, optimizer = config.gradient, config.optimizer
    mode = MODES[optimizer.skill_update_mode].on(skill)
    cap, small = optimizer.max_skill_chars, gradient.reflection == "brief"
    examples = measured and config.pipeline.max_example_chars > 0
    full = FullAnalyst(teacher, mode, optimizer, gradient.max_transcript_chars, gradient.max_images, examples)
    large = None if small else teacher
    workers = PrioritySemaphore(gradient.analyst_workers)
    analysts = AnalystPool(BriefAnalyst(teacher) if small else full, gradient, workers)
    metric = Metric(config.evaluation)
    gate = Gate(
        runner, metric, Better(metric), stopping_policy(gate_stop(config), plan.revision), cap, config.train.seed
    )
    meta_mode = PATCH.on(skill) if mode.whole_skill else mode
    focus = Focus(
        runner.ids["train"], min(plan.lookahead + 1, plan.total_steps), config.train.num_epochs, config.train.seed
    )
    focused = FocusedRollout(runner, metric, focus, config.train.batch_size)
    write = _writer(config, teacher, mode)
    stages: dict[str, Stage] = {
        "rollout": focused if revised else partial(rollout, runner=runner),
        "reflect": partial(reflect, analysts=analysts, runner=runner),
        "deep_reflect": DeepReflect(teacher, runner, analysts, mode, cap),
        "vet": partial(vet, settings=optimizer),
        "screen": WideScreen(runner, metric) if revised else partial(screen, runner=runner),
        "merge": merge_by_results if measured else Merge(large, mode, gradient.merge_batch_size, cap, workers),
        "rank": Rank(None if measured else large, _budget_policy(config, teacher, mode, plan), mode, cap),
    }
    return Method(
        proposing={name: stages[name] for name in stages_in_use(config)},
        update=Update(
            write_step=ApplyFreshEdits(write, runner, metric, config.pipeline.max_example_chars) if measured else write,
            write_meta=_writer(config, teacher, meta_mode),
            nothing_from_meta="skip_no_suggestions" if mode.prompt == SUGGESTIONS.prompt else "skip_no_edits",
            gate_steps=config.evaluation.use_gate,
            gate_guidance=optimizer.slow_update_gate_with_selection,
        ),
        gate=gate,
        appendix=Appendix(teacher, gate, optimizer.skill_aware_consolidate_threshold),
        left_over=SecondChance(gate.acceptance) if carries_over(config) else nothing,
        epoch_end=_epoch_end(config, runner, teacher, revised),
        meta_reflect=MetaReflect(teacher, meta_mode, mode, optimizer.meta_learning_rate, cap),
        focus=focus,
        opening=Opening(focused, teacher, config),
        tidy=Tidy(large, cap),
        ends_on_the_best=measured and gates_everything(config),
    )


def describe_student(task: Task) -> str:
    """For the teacher."""
    if not task.traits.uses_student:
        return "An agent program that brings its own model."
    role = task.config.model.student
    unnamed = "student" in task.given.backends and role.model == Role().model
    cap = min(filter(None, (task.config.env.max_completion_tokens, role.max_tokens)))
    where = ", a small one that runs on the user's own machine" * (role.backend == "local")
    name = "A language model" if unnamed else f"The model {role.model}{where}"
    return f"{name}. Each of its replies, with any thinking, is cut off after {cap} tokens."


def _budget_policy(config: Config, teacher: Teacher, mode: Mode, plan: Plan) -> BudgetPolicy:
    optimizer = config.optimizer
    if mode.whole_skill or optimizer.lr_control_mode == "none":
        return unlimited
    if optimizer.lr_control_mode == "autonomous":
        return Autonomous(teacher, mode, optimizer.max_skill_chars)
    return Scheduled(optimizer, plan.total_steps, plan.pooled_steps)


def _writer(config: Config, teacher: Teacher, mode: Mode) -> Writer:
    if mode.prompt == SUGGESTIONS.prompt:
        return RewriteFromSuggestions(teacher, config.optimizer.max_skill_chars)
    return take_whole_skill if mode.whole_skill else ApplyEdits(config.optimizer.drop_repeated_edits)


def _epoch_end(config: Config, runner: Runner, teacher: Teacher, revised: bool) -> EpochEnd:
    optimizer = config.optimizer
    guide = partial(slow_update, max_copied_words=optimizer.max_copied_words)
    return EpochEnd(
        runner,
        teacher,
        config.gradient.max_transcript_chars,
        optimizer.slow_update_samples,
        optimizer.longitudinal_pair_policy,
        config.train.seed,
        guide if optimizer.use_slow_update else None,
        meta_skill if optimizer.use_meta_skill else None,
        skips_unchanged=revised,
    )
