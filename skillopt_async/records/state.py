"""The plan of a run, and the state that its verdicts are folded into."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import field
from msgspec.structs import replace

from skillopt_async.records.base import Record
from skillopt_async.records.edits import Edit, Finding, Tried
from skillopt_async.records.skills import Skill

OpeningKind = Literal["opening_examples", "opening_survey", "opening_review", "opening_recheck"]
SlotKind = Literal["baseline", "step", "slow_update", "meta_reflect", "tidy", OpeningKind]
OPENING: tuple[SlotKind, ...] = get_args(OpeningKind)


class BatchPlan(Record, frozen=True):
    seed: int
    item_ids: tuple[str, ...]


class Slot(Record, frozen=True):
    """One turn at the gate. A run is a fixed list of these."""

    index: int
    kind: SlotKind
    reads: int
    """It proposes from the state after this many verdicts."""
    epoch: int = 0
    step: int = 0
    """Its own step, or the last step before it."""
    step_in_epoch: int = 0
    batches: tuple[BatchPlan, ...] = ()
    epoch_start: int = 0
    """How many verdicts precede its epoch's first step."""

    @property
    def name(self) -> str:
        """Also the origin of a skill that it produces."""
        if self.kind == "baseline":
            return "initial_skill"
        if self.kind in (*OPENING, "tidy"):
            return self.kind
        return f"step_{self.step:04d}" if self.kind == "step" else f"{self.kind}_epoch_{self.epoch:02d}"

    @property
    def version(self) -> int:
        """The number of a skill that it produces. 0 is the starting skill alone, so the opening counts to step 1."""
        return 0 if self.kind == "baseline" else max(self.step, 1)


class Scored(Record, frozen=True):
    """A skill with the validation scores that were measured on exactly this text."""

    text: Skill
    origin: str = "initial_skill"
    step: int = 0
    hard: float | None = None
    soft: float | None = None
    score: float | None = None
    """By the gate's metric. None only before the baseline's verdict."""


class State(Record, frozen=True):
    current: Scored
    best: Scored
    meta_skill: str = ""
    meta_summary: str = ""


class FailurePattern(Record, frozen=True):
    pattern: str
    count: int
    task_ids: tuple[str, ...]


class StepSummary(Record, frozen=True):
    """What later teacher calls may know of a gated step. It names no validation item."""

    step: int
    epoch: int
    action: str
    n_total: int
    n_fail: int
    failure_patterns: tuple[FailurePattern, ...] = ()
    findings: tuple[Finding, ...] = ()
    edits: tuple[Edit, ...] = ()
    reason: str = ""
    score_before: float | None = None
    score_after: float | None = None


class Seen(Record, frozen=True):
    """One training episode in brief. Long texts have lost their middle."""

    id: str
    score: float | None = None
    """By the gate's metric. None if it ended in an error."""
    task: str = ""
    expected: str = ""
    answer: str = ""
    reason: str = ""
    quotable: bool = False
    """The texts are whole, and the item is one exchange without images."""

    @property
    def solved(self) -> bool:
        return self.score is not None and self.score > 1 - 1e-9


class Known(Record, frozen=True):
    """A training item's latest rollout."""

    seen: Seen
    skill: Skill
    """The one that was current."""
    skill_hash: str
    """Of the text that was run, which may lack some examples."""
    turns: int
    """How many steps have taken it."""
    streak: int
    """How many times in a row it has been solved."""


class Experience(Record, frozen=True):
    """What a run knows of its student and its training items. It is worked out from the verdicts, and not stored."""

    student: str
    items: dict[str, Known] = field(default_factory=dict)
    tried: tuple[Tried, ...] = ()

    def after(self, rollouts: Iterable[Seen], skill: Skill, skill_hash: str, *, turn: bool = True) -> "Experience":
        items = dict(self.items)
        for seen in rollouts:
            old = items.get(seen.id, Known(seen, skill, skill_hash, 0, 0))
            if not seen.task:  # it was cut short, and its example must still be recognised
                seen = replace(seen, task=old.seen.task, expected=old.seen.expected, quotable=old.seen.quotable)
            items[seen.id] = Known(seen, skill, skill_hash, old.turns + turn, (old.streak + 1) * seen.solved)
        return replace(self, items=items)


class StepInput(Record, frozen=True):
    """Everything that a slot proposes from. The plan fixes it, so timing cannot change it."""

    slot: Slot
    state: State
    buffer: tuple[StepSummary, ...] = ()
    remembered: tuple[Edit, ...] = ()
    """Rejected edits that have left the buffer."""
    carried: tuple[Edit, ...] = ()
    """Edits that an earlier step left over."""
    experience: Experience | None = None
    """None in the method's first revision."""

    @property
    def skill(self) -> Skill:
        return self.state.current.text
