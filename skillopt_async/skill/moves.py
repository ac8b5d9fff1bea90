"""Move detail out of one file of a skill folder and into another, as a single edit."""

import posixpath
from itertools import pairwise

from skillopt_async.records.edits import Edit
from skillopt_async.records.skills import Skill, file_named
from skillopt_async.skill.links import headings
from skillopt_async.skill.regions import blanked, regions


def as_plain_edits(skill: Skill, edit: Edit) -> tuple[Edit, ...]:
    """The edits that do what this one asks. All must take effect, or none."""
    source, text = file_named(skill, edit.file)
    if not edit.move_to or edit.op not in ("replace", "delete") or not edit.target or not text:
        return (edit,)
    first, *rest = _section_under(text, edit.target.strip()) or [edit.target]
    link = posixpath.relpath(f"/{edit.move_to}", f"/{posixpath.dirname(source)}")
    pointer = edit.content.strip() or f"See [{link}]({link})."
    return (
        Edit("replace", pointer, first, file=source),
        *(Edit("delete", "", piece, file=source) for piece in rest),
        Edit("append", "\n\n".join((first, *rest)), file=edit.move_to),
    )


def _section_under(text: str, heading: str) -> list[str]:
    """In pieces, since examples may stand in the middle of it. Empty unless that is a whole heading line."""
    plain = blanked(text)
    lines, found = plain.split("\n"), headings(plain)
    if not (first := next((each for each in found if lines[each.line].strip() == heading), None)):
        return []
    last = next((each.line for each in found if each.line > first.line and each.level <= first.level), len(lines))
    start, end = (len("\n".join(lines[:line])) for line in (first.line, last))
    edges = [start, *(region.start for region in regions(text) if start < region.start < end), end]
    return [piece for begin, stop in pairwise(edges) if (piece := plain[begin:stop].strip())]
