"""Training rows as worked examples, kept in a protected region of a skill's main file."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest

from skillopt_async.records.skills import Skill, main_text, with_main_text
from skillopt_async.records.state import Seen
from skillopt_async.skill.placeholders import placeholder_problem
from skillopt_async.skill.regions import read_region, regions, strip_markers, write_region

HEADING = "## Examples"
_GAP = "\n\n"
_PLAIN_LINE = re.compile(r"(?![#<`~]|[-=\s]+$)[^\r\n]+")  # not one that Markdown takes for a heading, markup or code


def as_example(seen: Seen) -> str:
    """Empty if the item cannot be one. Where there is no label, an answer that the scorer passed serves."""
    task, reply = seen.task.strip(), (seen.expected or seen.answer * seen.solved).strip()
    if not (seen.quotable and task and reply):
        return ""
    # A small student copies captions into its reply, so they are left out where two plain lines need none.
    plain = all(_PLAIN_LINE.fullmatch(part) for part in (task, reply))
    example = f"{task}\n{reply}" if plain else f"Input: {task}\nReply: {reply}"
    example = re.sub(r"\n\s*\n", "\n", strip_markers(example)).strip()
    return "" if placeholder_problem("", example) else example


def examples_in(skill: Skill) -> list[str]:
    return [block for block in read_region(main_text(skill), "EXAMPLES").split(_GAP) if block not in ("", HEADING)]


def with_examples(skill: Skill, examples: Sequence[str]) -> Skill:
    """In place of those that it has."""
    if list(examples) == examples_in(skill):
        return skill
    text, content = main_text(skill), _GAP.join([HEADING, *examples]) * bool(examples)
    old = [region for region in regions(text) if region.owner == "EXAMPLES"]
    if content and len(old) == 1:  # where it stands, so that nothing else about the skill changes
        start, end = old[0].start, old[0].end
        return with_main_text(skill, text[:start] + text[start:end].replace(old[0].content, content, 1) + text[end:])
    return with_main_text(skill, write_region(text, "EXAMPLES", content))


def without_examples(skill: Skill, unwanted: Collection[str]) -> Skill:
    return with_examples(skill, [example for example in examples_in(skill) if example not in unwanted])


def within(examples: Iterable[str], limit: int) -> list[str]:
    """The first that fit in so many characters."""
    kept = []
    for example in dict.fromkeys(examples):
        if example and (size := len(example) + len(_GAP)) <= limit:
            kept.append(example)
            limit -= size
    return kept


def choose_examples(seen: Iterable[Seen], limit: int) -> list[str]:
    """Each expected answer in turn, so that all are covered and none runs on. Within each, failures come first."""
    by_answer = defaultdict(list)
    for item in sorted(seen, key=lambda item: item.solved):
        by_answer[item.expected].append(as_example(item))
    return within(chain.from_iterable(zip_longest(*by_answer.values(), fillvalue="")), limit)


def examples_notice(skill: Skill) -> str:
    """For whoever is about to use or share the skill. Empty if it holds none."""
    if not (count := len(examples_in(skill))):
        return ""
    return (
        f"The best skill holds {count} of your training items, word for word, as examples. "
        "To train one without them, start afresh with pipeline.max_example_chars=0."
    )
