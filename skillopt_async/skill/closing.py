"""Where a skill's closing words begin: its last paragraph, with all that cannot be parted from it."""

import re
from itertools import pairwise
from typing import NamedTuple

# A run of braces is tried from its start only. From each of them, that would be quadratic.
_FIELD = re.compile(r"\$?(?<!\{)\{+ *[^\W\d][\w.]* *\}|\$ARGUMENTS")
_CLOSER = re.compile(r"</([\w-]+)>|\{%-? *end(\w+)|\{\{/(\w+)")
MOST_BLOCKS = 12


class _Block(NamedTuple):
    kind: str
    start: int
    text: str


def closing_words(text: str) -> int:
    """0 if the text ends in neither a paragraph nor a template's input, or has nothing before them."""
    blocks = _blocks(text)[-MOST_BLOCKS:]
    ends_in_input = any(_FIELD.search(block.text) for block in blocks[-2:])
    if not blocks or not (blocks[-1].kind == "paragraph_open" or ends_in_input):
        return 0
    for before, block in reversed(list(pairwise(blocks))):
        if not (_leads_into(before, block) or _closes_what_it_did_not_open(text[block.start :])):
            return block.start
    return 0


def _blocks(text: str) -> list[_Block]:
    from markdown_it import MarkdownIt

    starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", text)), len(text)]
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    spans = [(token.type, token.map) for token in tokens if token.map and token.level == 0]
    return [_Block(kind, starts[first], text[starts[first] : starts[last]].strip()) for kind, (first, last) in spans]


def _leads_into(before: _Block, block: _Block) -> bool:
    if before.kind == "heading_open" or before.text.rstrip("*_").endswith(":"):
        return True
    # An input belongs with the cue after it, and one without a caption with the sentence before it.
    return bool(_FIELD.search(before.text) or _FIELD.match(block.text))


def _closes_what_it_did_not_open(text: str) -> bool:
    closed = ((end.start(), end[end.lastindex or 0]) for end in _CLOSER.finditer(text))
    return any(not re.search(rf"(<|\{{%-? *|\{{\{{#){name}\b", text[:at]) for at, name in closed)
