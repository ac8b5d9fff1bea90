"""A proposal as it grows from stage to stage on its way to the gate."""

from typing import Literal

from skillopt_async.records.base import Record
from skillopt_async.records.edits import Analysis, Dropped, Edit, Patch
from skillopt_async.records.episodes import Episode
from skillopt_async.records.skills import Skill
from skillopt_async.records.state import FailurePattern, Seen, Slot, StepInput

Category = Literal["regressed", "persistent_fail", "improved", "stable_success"]


class BatchRef(Record, frozen=True):
    """Where the journal keeps a set of episodes."""

    batch: str
    skill_hash: str
    item_ids: tuple[str, ...]


class Batch(Record, frozen=True):
    index: int
    seed: int
    ref: BatchRef
    episodes: tuple[Episode, ...]
    seen: tuple[Seen, ...] = ()


class Rollouts(Record, frozen=True):
    step_input: StepInput
    batches: tuple[Batch, ...]


class Probe(Record, frozen=True):
    batch: int
    reasoning: str
    probe_instruction: str
    ref: BatchRef


class Reflection(Record, frozen=True):
    rollouts: Rollouts
    analyses: tuple[Analysis, ...]
    dropped: tuple[Dropped, ...] = ()
    probes: tuple[Probe, ...] = ()
    notes: tuple[str, ...] = ()
    """Fallbacks, truncations and the like, for the user."""
    carried: tuple[Edit, ...] = ()
    contrasts: tuple[Episode, ...] = ()
    """The solved items that analysts were shown beside their failures."""

    @property
    def surviving(self) -> list[tuple[Analysis, Patch]]:
        """Each analysis with what is left of its patch after the drops. Empty patches are left out."""
        gone = {dropped.edit.sources for dropped in self.dropped}
        kept = ((a, tuple(edit for edit in a.patch.edits if edit.sources not in gone)) for a in self.analyses)
        return [(analysis, Patch(edits, analysis.patch.reasoning)) for analysis, edits in kept if edits]


class Pool(Record, frozen=True):
    reflection: Reflection
    merged: Patch
    notes: tuple[str, ...] = ()


class BatchSummary(Record, frozen=True):
    seed: int
    ref: BatchRef
    n_scored: int
    n_fail: int
    hard: float | None
    soft: float | None
    seen: tuple[Seen, ...] = ()


class BudgetDecision(Record, frozen=True, omit_defaults=False):
    learning_rate: int
    raw_learning_rate: int | None
    available_update_items: int
    clamped: bool = False
    fallback: bool = False
    reasoning: str = ""
    confidence: str = ""
    risk_notes: tuple[str, ...] = ()


class Ranking(Record, frozen=True):
    reasoning: str
    selected_indices: tuple[int, ...]


class BaselineProposal(Record, frozen=True, tag="baseline"):
    slot: Slot
    notes: tuple[str, ...] = ()


class StepProposal(Record, frozen=True, tag="step"):
    slot: Slot
    edits: tuple[Edit, ...]
    batches: tuple[BatchSummary, ...]
    failure_patterns: tuple[FailurePattern, ...]
    analyses: tuple[Analysis, ...]
    merged: Patch
    dropped: tuple[Dropped, ...] = ()
    probes: tuple[Probe, ...] = ()
    edit_budget: int | None = None
    """None when there is no limit."""
    budget_decision: BudgetDecision | None = None
    ranking: Ranking | None = None
    notes: tuple[str, ...] = ()
    carried: tuple[Edit, ...] = ()
    """An earlier step's edits that went into the merge."""


class Attempt(Record, frozen=True, omit_defaults=False):
    hard: float
    soft: float
    predicted_answer: str
    fail_reason: str


class Pair(Record, frozen=True):
    """One training item under the skill that began an epoch and the one that ended it."""

    id: str
    task: str
    category: Category
    prev: Attempt
    curr: Attempt


class Advice(Record, frozen=True):
    """Text from an epoch-end teacher call. ``action`` says why there is none."""

    action: str
    content: str = ""
    reasoning: str = ""


class EpochProposal(Record, frozen=True, tag="slow_update"):
    slot: Slot
    guidance: Advice | None = None
    memory: Advice | None = None
    pairs: tuple[Pair, ...] = ()
    previous: BatchRef | None = None
    current: BatchRef | None = None
    notes: tuple[str, ...] = ()


class MetaProposal(Record, frozen=True, tag="meta_reflect"):
    slot: Slot
    patch: Patch = Patch()
    meta_summary: str = ""
    notes: tuple[str, ...] = ()


class DraftProposal(Record, frozen=True, tag="draft"):
    """A whole skill: one of the opening's candidates, or the tidied one."""

    slot: Slot
    text: Skill | None = None
    skipped: str = ""
    """The action to record when there is no text."""
    reasoning: str = ""
    summary: tuple[str, ...] = ()
    ties_pass: bool = False
    lead: int = 0
    batches: tuple[BatchSummary, ...] = ()
    notes: tuple[str, ...] = ()
    stopped: str = ""
    """Why the plan's remaining steps were left out before it."""


Proposal = BaselineProposal | StepProposal | EpochProposal | MetaProposal | DraftProposal
