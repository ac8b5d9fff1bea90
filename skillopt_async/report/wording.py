"""Scores, spending and verdicts in words."""

from collections.abc import Mapping

from skillopt_async.decisions.verdict import word_for
from skillopt_async.records.events import Judged, Started, Wait
from skillopt_async.records.names import slot_title
from skillopt_async.records.usage import Spend
from skillopt_async.records.verdicts import ALL_SKIPPED, Comparison

_ACTIONS = {
    "accept_new_best": "accepted, new best",
    "accept": "accepted as the current skill, but not the best",
    "force_accept": "accepted without the gate",
    "reject": "rejected",
    "baseline": "measured",
    "skip_no_patches": "no edit to try",
    "skip_no_rewrite": "nothing to try: the teacher gave no usable rewrite",
    "skip_no_edits": "no edit to try: the teacher proposed none",
    "skip_no_suggestions": "no edit to try: the teacher proposed none",
    "skip_slow_update": "nothing to try: no guidance was asked for",
    "inject_placeholder": "nothing to try: there is no earlier epoch to compare with",
    "skip_unchanged": "nothing to try: the epoch did not change the skill",
    "skip_nothing_failed": "nothing to try: the student failed none of the sampled items",
    "skip_no_examples": "nothing to try: no training item may or can be an example",
    "skip_small_teacher": "nothing to try: it is too much for a small teacher",
    "skip_tight_budget": "nothing to try: the budget is kept for the steps",
    "skip_nothing_to_review": "nothing to try: there was no working opening rewrite to correct",
    "skip_nothing_to_recheck": "nothing to try: it needs both a rewrite and examples that helped",
    "skip_nothing_to_tidy": "nothing to try: the steps added fewer than two passages",
    "no_content": "nothing to try: the teacher wrote no usable guidance",
}
_STAGES = {
    "check": ("Model check", "a first call, to see that each model answers"),
    "rollout": ("Rollout", "the student does training items"),
    "survey": ("Opening rewrite", "the teacher rewrites the starting skill"),
    "reflect": ("Reflect", "the teacher proposes edits"),
    "deep_reflect": ("Deep reflect", "the teacher questions the student"),
    "vet": ("Vet", "edits that copy or repeat are dropped"),
    "screen": ("Screen", "each edit is tried alone"),
    "merge": ("Merge", "edits that overlap are joined"),
    "rank": ("Rank", "the step's edits are chosen"),
    "waiting": ("Waiting for the gate", "it takes one candidate at a time"),
    "update": ("Update", "the edits are written into the skill"),
    "gate": ("Gate", "the student does validation items"),
    "slow_update": ("Slow update", "the teacher writes guidance after an epoch"),
    "meta_skill": ("Meta skill", "the teacher writes notes for itself"),
    "meta_reflect": ("Meta reflect", "the teacher merges and prunes rules"),
    "appendix_consolidate": ("Reminders", "the teacher condenses them"),
    "tidy": ("Tidy pass", "the teacher puts the rules in order"),
    "test": ("Final test", "the student does test items"),
    "lost": ("Lost calls", "no reply came, so the worst case is assumed"),
    "judge": ("Judge", "a model scores the student's answers"),
    "judge_check": ("Judge check", "the judge is compared with your own grades"),
}
# Calls are charged under the name of their prompt, which is not always that of their stage.
_STAGE_OF = {
    "analyst": "reflect",
    "deep_probe": "deep_reflect",
    "ranking": "rank",
    "lr_autonomous": "rank",
    "rewrite": "update",
}


def percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.1f}%"


def points(change: float) -> str:
    return f"{100 * change:+.1f}"


def count(number: float) -> str:
    return f"{number:,.0f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "min"), (rest * (minutes < 60), "s"))
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount) or "0 s"


def waiting(wait: Wait) -> str:
    next_try = f", next try in {duration(left)}" if (left := wait.next_try_in or 0) >= 1 else ""
    return f"{wait.calls:,} call{'s' * (wait.calls != 1)} waiting for {duration(wait.seconds)}{next_try}: {wait.reason}"


def dollars(spend: Spend) -> str:
    measured = f"{'at least ' * bool(spend.unpriced_calls)}${spend.usd - spend.assumed_usd:,.2f}"
    return f"{measured} + ${spend.assumed_usd:,.2f} assumed" if spend.assumed_usd >= 0.005 else measured


def small_dollars(usd: float | None) -> str:
    return "-" if usd is None else f"${usd:,.{4 if 0 < abs(usd) < 0.1 else 2}f}"


def spending(spend: Spend) -> str:
    """What providers reported, and apart from it what we had to assume."""
    unseen = spend.estimated_calls
    measured = _amounts(spend.calls - unseen, spend.total_tokens - spend.assumed_tokens, spend.usd - spend.assumed_usd)
    if spend.usd and spend.unpriced_calls:
        measured = measured.replace("$", "at least $")
    if not unseen:
        return measured
    assumed = f"{_amounts(unseen, spend.assumed_tokens, spend.assumed_usd)} assumed"
    return assumed if unseen == spend.calls else f"{measured} measured; {assumed}"


def _amounts(calls: int, tokens: int, usd: float) -> str:
    text = f"{calls:,} call{'s' * (calls != 1)}, {tokens:,} tokens"
    return f"{text}, ${usd:,.2f}" if usd > 1e-12 else text


def gain(comparison: Comparison) -> str:
    interval = f"{points(comparison.low)} to {points(comparison.high)}"
    return f"{points(comparison.gain)} points (95% interval {interval}, on {counted(comparison.n, 'item')})"


def move_names(comparison: Comparison) -> tuple[str, str]:
    """For items whose score rose, and fell. With partial credit, one that rose may be far from fixed."""
    right_before, net = comparison.before * comparison.n, len(comparison.fixed) - len(comparison.broken)
    whole_items = abs(right_before - round(right_before)) < 1e-6 and abs(comparison.gain * comparison.n - net) < 1e-6
    return ("fixed", "broken") if whole_items else ("improved", "worsened")


def moves(comparison: Comparison) -> str:
    rose, fell = move_names(comparison)
    return f"{counted(len(comparison.fixed), 'item')} {rose}, {len(comparison.broken):,} {fell}"


def action(name: str, reason: str = "") -> str:
    if reason == ALL_SKIPPED:  # the gate files that as a rejection, but it had nothing to judge
        name = "skip_no_patches"
    return _ACTIONS.get(name, name.replace("_", " ")) + (f": {reason}" if reason else "")


def stage_title(name: str) -> str:
    return _STAGES.get(_STAGE_OF.get(name, name), (name.replace("_", " ").capitalize(), ""))[0]


def stage_meaning(title: str) -> str:
    return dict(_STAGES.values()).get(title, "")


def change(comparison: Comparison) -> str:
    return f"{percent(comparison.before)} -> {percent(comparison.after)}, {gain(comparison)}"


def finding(comparison: Comparison) -> str:
    return word_for(comparison).lower()


def splits(sizes: Mapping[str, int]) -> str:
    names = {"train": "training", "val": "validation"}
    return ", ".join(f"{size} {names.get(split, split)}" for split, size in sizes.items())


def started(event: Started) -> str:
    items = splits(event.items)
    if not event.total_steps:
        return f"Evaluating on {items} items."
    verb = f"Resuming after step {event.completed_steps} of" if event.completed_steps else "Training for"
    overlap = f"; up to {event.lookahead + 1} steps at once" * bool(event.lookahead)
    return f"{verb} {counted(event.total_steps, 'step')} in {event.out_dir} ({items} items{overlap})."


def judged(event: Judged) -> str:
    parts = [action(event.action, event.reason)]
    if event.candidate_score is not None and not event.partial:
        parts.append(f"validation score {percent(event.candidate_score)}")
    if event.comparison:
        parts.append(moves(event.comparison))
    if event.name != "initial_skill" and event.candidate_score is not None:
        parts.append(f"best so far {percent(event.best_score)}")
    return f"{slot_title(event.name) + ':':<17} {' | '.join(parts)}"
