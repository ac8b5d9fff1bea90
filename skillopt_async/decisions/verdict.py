"""The verdict on a skill: its numbers, its word, and what must be said beside it. Every display asks here."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from skillopt_async.data.families import Kinship
from skillopt_async.decisions.statistics import TIE, compare
from skillopt_async.engine.zeros import Cause
from skillopt_async.records.results import Word
from skillopt_async.records.verdicts import Comparison

MUCH = 1 / 3  # of a gain, or of a skill's failures
FEWEST_TO_BLAME = 2
TESTED_APART = (
    "An earlier release tested the two skills at different times, so a change of agent or model in between would "
    "look like a gain. `eval --split test` runs them side by side."
)


def with_errors_lost(before: Mapping[str, float], after: Mapping[str, float]) -> dict[str, float]:
    """``after`` on the items of ``before``, with 0 where it erred. Else a skill could gain by crashing on hard ones."""
    return {item_id: after.get(item_id, 0.0) for item_id in before}


def weigh(before: Mapping[str, float], after: Mapping[str, float], kinship: Kinship) -> Comparison | None:
    """Compare two skills that were run side by side. A gain must also stand without the items that leaked."""
    after = with_errors_lost(before, after)
    whole = compare(before, after, family_of=kinship.family_of)
    if whole is None or kinship.leaked.isdisjoint(before):
        return whole
    clean = {item_id: score for item_id, score in before.items() if item_id not in kinship.leaked}
    unseen = compare(clean, after, family_of=kinship.family_of)
    low, p_value = (unseen.low, unseen.p_value) if unseen else (-1.0, 1.0)
    return replace(whole, low=min(whole.low, low), p_value=max(whole.p_value, p_value))


def word_for(comparison: Comparison | None, *, changed: bool = True) -> Word:
    if not changed:
        return "No change"
    if comparison is None:
        return "Not tested"
    return "Proven gain" if comparison.proven else "Worse" if comparison.high < 0 else "Not proven"


class Side(NamedTuple):
    """How one skill did. An item that erred has no score."""

    name: str
    scores: Mapping[str, float]
    causes: Mapping[str, Cause]
    """Of the zeros that were not wrong answers."""

    @property
    def zeros(self) -> dict[str, int]:
        return dict(Counter(cause.reason for cause in self.causes.values()).most_common())


def on_errors(items: int, before: Side, after: Side) -> Iterator[str]:
    if lost := len(before.scores.keys() - after.scores.keys()):
        yield f"Items that ended in errors only under {after.name}, and count as its losses: {lost}."
    if left_out := items - len(before.scores):
        yield f"Items left out because they ended in errors under {before.name}: {left_out}."


def on_kinship(item_ids: Sequence[str], kinship: Kinship) -> Iterator[str]:
    if leaked := len(kinship.leaked.intersection(item_ids)):
        yield (
            f"The splits overlap: {leaked} of the {len(item_ids)} test items repeat, or belong with, an item of "
            "training or validation. A gain is proven only if it also stands without them."
        )
    if (units := len({kinship.family_of.get(item_id, item_id) for item_id in item_ids})) < len(item_ids):
        yield f"Items that belong together count as one piece of evidence, so these {len(item_ids)} count as {units}."


def on_rivals(challengers: int) -> Iterator[str]:
    if challengers > 1:
        yield (
            f"{challengers} skills were compared with the first, and each is another chance of a lucky verdict. "
            "Confirm the one that you pick on new examples."
        )


def on_models(served: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for role, names in served.items():
        if names[1:]:
            yield f"The {role}'s model changed during the run: the provider served {', then '.join(names)}."


def on_zeros(side: Side) -> Iterator[str]:
    if not side.causes:
        return
    ((cause, count),) = Counter(side.causes.values()).most_common(1)
    failures = max(len(side.causes), sum(score < TIE for score in side.scores.values()))
    to_blame = count >= max(FEWEST_TO_BLAME, MUCH * failures)
    if count < len(side.causes) or not to_blame:
        counts = ", ".join(f"{number} {reason}" for reason, number in side.zeros.items())
        yield f"Scores of 0 under {side.name} that were not wrong answers: {counts}."
    if to_blame:
        yield f"{count} of the {failures} failures of {side.name} have one reason: {cause.reason}. {_remedy(cause)}"


def on_gain(before: Side, after: Side) -> Iterator[str]:
    changes = {id_: score - before.scores[id_] for id_, score in with_errors_lost(before.scores, after.scores).items()}
    gain = sum(changes.values())
    for cause in dict.fromkeys(before.causes.values()):
        moved = [change for id_, change in changes.items() if cause in (before.causes.get(id_), after.causes.get(id_))]
        if gain > TIE and len(moved) >= FEWEST_TO_BLAME and sum(moved) >= MUCH * gain:
            part, whole = (f"{100 * amount / len(changes):.1f}" for amount in (min(gain, sum(moved)), gain))
            yield (
                f"{part} of the {whole} points gained come from items that scored 0 under {before.name} for one "
                f"reason: {cause.reason}. {_remedy(cause)}"
            )


def _remedy(cause: Cause) -> str:
    if cause.setting:
        return f"A larger {cause.setting} may mend that, whatever the skill."
    return "Another model.student may mend that, whatever the skill."
