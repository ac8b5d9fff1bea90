"""The parts of a skill that edits may not touch: front matter, slow-update guidance, the appendix and examples."""

import re
from typing import Literal, NamedTuple, get_args

from skillopt_async.skill.closing import closing_words

Owner = Literal["SLOW_UPDATE", "APPENDIX", "EXAMPLES"]

MARKER = re.compile(r"<!-- (SLOW_UPDATE|APPENDIX|EXAMPLES)_(START|END) -->")
_LONGEST_MARKER = len("<!-- SLOW_UPDATE_START -->")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\r?\n(?:.*?\n)??---[ \t]*(?=\r?\n|\Z)", re.DOTALL)


class Region(NamedTuple):
    owner: str
    start: int
    end: int
    content: str


def front_matter(skill: str) -> str:
    """The opening YAML block, up to its closing dashes; empty if there is none."""
    match = _FRONT_MATTER.match(skill)
    return match.group() if match else ""


def regions(skill: str) -> list[Region]:
    """Each runs from a start marker to its owner's next end marker. One pattern for that would be quadratic."""
    last_end = {owner: skill.rfind(f"<!-- {owner}_END -->") for owner in get_args(Owner)}
    found, opening = [], None
    for marker in MARKER.finditer(skill, len(front_matter(skill))):
        if opening is None and marker[2] == "START" and marker.start() < last_end[marker[1]]:
            opening = marker
        elif opening and marker.groups() == (opening[1], "END"):
            content = skill[opening.end() : marker.start()].strip()
            found.append(Region(opening[1], opening.start(), marker.end(), content))
            opening = None
    return found


def protected_spans(skill: str) -> list[tuple[int, int]]:
    head = len(front_matter(skill))
    return ([(0, head)] if head else []) + [(region.start, region.end) for region in regions(skill)]


def same_protected_text(before: str, after: str) -> bool:
    """False if a change damaged a protected part, or forged one out of neighbouring text."""

    def protected(skill: str) -> tuple[list[str], list[tuple[str, str]]]:
        return [skill[start:end] for start, end in protected_spans(skill)], MARKER.findall(skill)

    return protected(before) == protected(after)


def strip_markers(text: str) -> str:
    """Removing one can join its neighbours into another, so what has been kept is checked after each ``>``."""
    if not MARKER.search(text):
        return text
    kept: list[str] = []
    for piece in re.split("(?<=>)", text):
        kept += piece
        if marker := MARKER.search("".join(kept[-_LONGEST_MARKER:])):
            del kept[-len(marker[0]) :]
    return "".join(kept)


def body(skill: str) -> str:
    """The text outside every protected part."""
    edges = [0, *(edge for span in protected_spans(skill) for edge in span), len(skill)]
    return "".join(skill[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def blanked(skill: str) -> str:
    """With spaces in place of every protected part, so that offsets and line numbers hold."""
    for start, end in protected_spans(skill):
        skill = skill[:start] + re.sub(r"[^\n]", " ", skill[start:end]) + skill[end:]
    return skill


def read_region(skill: str, owner: Owner) -> str:
    return "\n".join(region.content for region in regions(skill) if region.owner == owner)


def write_region(skill: str, owner: Owner, content: str) -> str:
    """Replace the owner's region with one in its usual place. Empty content just removes it."""
    pieces, cursor = [front_matter(skill)], len(front_matter(skill))
    loose = ""
    for region in regions(skill):
        loose += skill[cursor : region.start]
        cursor = region.end
        if region.owner != owner:
            pieces += [_tidy(loose), skill[region.start : region.end]]
            loose = ""
    text = trim_end("".join(pieces) + _tidy(loose + skill[cursor:]))
    content = strip_markers(content).strip()
    if not content:
        return text + "\n"
    return _placed(text, owner, f"<!-- {owner}_START -->\n{content}\n<!-- {owner}_END -->") + "\n"


def without_empty_regions(skill: str) -> str:
    """An empty region tells the student nothing, so it is never part of what is prompted or hashed."""
    for region in reversed(regions(skill)):
        if not region.content:
            head, tail = trim_end(skill[: region.start]), skill[region.end :].lstrip("\n")
            skill = "\n\n".join(filter(None, (head, tail))) if tail else head + "\n" * bool(head)
    return skill


def with_body_of(skill: str, rewritten: str) -> str:
    """A rewrite's body under the old skill's protected parts, whatever the rewrite did to them."""
    text = strip_markers(body(rewritten.lstrip())).strip()
    while front_matter(text):
        text = text[len(front_matter(text)) :].strip()
    text = "\n\n".join(filter(None, (front_matter(skill), text)))
    for region in regions(skill):
        text = _placed(text, region.owner, skill[region.start : region.end]).lstrip("\n")
    return text + "\n"


def unpaired_marker(skill: str) -> int | None:
    """The offset of the first marker that does not open or close a region of its own."""
    edges = {edge for region in regions(skill) for edge in (region.start, region.end)}
    markers = MARKER.finditer(skill, len(front_matter(skill)))
    return next((m.start() for m in markers if (m.start() if m[2] == "START" else m.end()) not in edges), None)


def _placed(text: str, owner: str, region: str) -> str:
    """At the end, but for examples: a small student that reads them last forgets what its reply should look like."""
    if owner == "EXAMPLES" and (at := closing_words(blanked(text))):
        return f"{trim_end(text[:at])}\n\n{region}\n\n{text[at:]}"
    return f"{text}\n\n{region}"


def _tidy(text: str) -> str:
    return re.sub(r"\n{3,}", "\n\n", strip_markers(text))


def trim_end(text: str) -> str:
    """``rstrip`` that spares spaces on the closing line of the front matter."""
    head = front_matter(text)
    return head + text[len(head) :].rstrip()
