"""What training did to single items and to groups of them."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec.structs import replace

from skillopt_async.decisions.metric import Metric
from skillopt_async.decisions.statistics import TIE, compare
from skillopt_async.decisions.verdict import with_errors_lost
from skillopt_async.records.episodes import Episode
from skillopt_async.records.proposals import BatchRef
from skillopt_async.records.results import RunOutcome
from skillopt_async.records.verdicts import Comparison
from skillopt_async.report.steps import Step
from skillopt_async.report.wording import move_names
from skillopt_async.store.reader import StoredRun
from skillopt_async.store.tables import ItemScore


@dataclass(frozen=True)
class ItemChange:
    before: Episode
    after: Episode
    scores: tuple[float | None, float | None]


@dataclass(frozen=True)
class Group:
    name: str
    n: int
    before: float
    after: float


@dataclass(frozen=True)
class BeforeAndAfter:
    """The starting skill against the best one, on the items and by the measure that ``comparison`` has."""

    split: str
    before: BatchRef
    after: BatchRef
    comparison: Comparison
    metric: Metric
    scores: dict[str, tuple[float, float]]
    group_of: dict[str, str]

    @property
    def lists(self) -> dict[str, Sequence[str]]:
        """By what happened to them. An item is in one list, and in ``all``."""
        rose, fell = move_names(self.comparison)
        same = {item_id: new for item_id, (old, new) in self.scores.items() if abs(new - old) <= TIE}
        return {
            rose: self.comparison.fixed,
            fell: self.comparison.broken,
            "still failing": [item_id for item_id, score in same.items() if score < 1 - TIE],
            "still right": [item_id for item_id, score in same.items() if score >= 1 - TIE],
            "all": list(self.scores),
        }

    @property
    def graded(self) -> bool:
        return any(TIE < score < 1 - TIE for pair in self.scores.values() for score in pair)

    @property
    def groups(self) -> list[Group]:
        """The largest first. Empty if the items have no groups."""
        members = defaultdict(list)
        for item_id, pair in self.scores.items():
            members[self.group_of[item_id] or "(none)"].append(pair)
        groups = [Group(name, len(pairs), *map(fmean, zip(*pairs, strict=True))) for name, pairs in members.items()]
        return sorted(groups, key=lambda group: (-group.n, group.name)) if len(groups) > 1 else []

    def changes(self, run: StoredRun, item_ids: Sequence[str]) -> list[ItemChange]:
        sides = [run.episodes(replace(ref, item_ids=tuple(item_ids))) for ref in (self.before, self.after)]
        if any(len(side) < len(item_ids) for side in sides):
            raise sqlite3.DatabaseError("a scored item is missing from it")
        return [
            ItemChange(old, new, (score_of(old, self.metric), score_of(new, self.metric)))
            for old, new in zip(*sides, strict=True)
        ]


def score_of(episode: Episode, metric: Metric) -> float | None:
    """None if it ended in an error."""
    done = episode.trajectory
    return metric.of(ItemScore(done.hard, done.hard if done.soft is None else done.soft)) if done else None


def contrast(
    run: StoredRun, closing: RunOutcome | None, steps: Sequence[Step], best_hash: str, metric: Metric
) -> BeforeAndAfter | None:
    """On the test split if it has been run, and until then on the validation split."""
    if closing and closing.baseline_test and closing.best_test and closing.comparison:
        before, after, tested = closing.baseline_test.ref, closing.best_test.ref, closing.comparison
    elif baseline := steps[0].verdict.ruling.measurement if steps else None:
        before, after, tested = baseline.ref, replace(baseline.ref, skill_hash=best_hash), None
    else:
        return None
    started = run.scores(before)
    old, new = metric.by_item(started), metric.by_item(run.scores(after))
    if tested:  # as the verdict counts them
        new = with_errors_lost(old, new)
    if not (comparison := tested or compare(old, new)):
        return None
    scores = {item_id: (score, new[item_id]) for item_id, score in old.items() if item_id in new}
    group_of = {item_id: score.task_type for item_id, score in started.items()}
    return BeforeAndAfter("test" if tested else "validation", before, after, comparison, metric, scores, group_of)
