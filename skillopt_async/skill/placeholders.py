"""The placeholders of a skill that is a template, which no change may lose or invent."""

import re
from collections.abc import Iterator
from string import Formatter

from skillopt_async.skill.regions import body, front_matter

_NAME = r"[^\W\d][\w.-]{0,80}"
_DOUBLE = rf"(?<!\\)\{{\{{[{{~#/]? *(?P<double>{_NAME}(?:\[\w+\])?) *(?:\|[^{{}}\n]{{0,80}})?\}}\}}"
# After a backslash or a caret, braces are LaTeX's. One letter is as likely a set's member.
_SINGLE = r"(?<![\\^{$])\{(?P<field>[^\W\d][\w.]{1,80})(?:![rsa])?(?::[<>^,.\d]+[a-z%]?)?\}"
_VARIABLE = r"(?P<variable>\$\{[A-Za-z_]\w*\})"
_PLACEHOLDER = re.compile(f"{_DOUBLE}|{_VARIABLE}|{_SINGLE}")
_ARGUMENTS = re.compile(r"\$ARGUMENTS\b(?:\[\d+\])?")
_NUMBERED = re.compile(r"\$\d(?![.,]?\d|\w)")
_LATEX = re.compile(r"\\[a-zA-Z]{2,}(?:\{[^{}\n]*\})+|(?<=\b\w)_\{\w+\}")
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*([\w+#-]*)[ \t]*\n(.*?)(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_INLINE = re.compile(r"(?<!`)(`{1,3})([^`\n]+)\1(?!`)")
_LABEL = re.compile(r"^[\w ]{1,40}:|</?\w+>|[\s\"']")
_TEXT_BLOCKS = ("", "text", "txt", "plaintext", "markdown", "md", "xml", "json", "yaml")


def placeholder_problem(before: str, after: str) -> str:
    """What a change to one file does to its placeholders, in words. Empty if it leaves them alone.

    One that is set as code may be real or an example. So it must stay, but a new one is no invention.
    """
    if not any(mark in before or mark in after for mark in "{$"):
        return ""
    numbered = bool(_ARGUMENTS.search(before)) or "argument-hint" in front_matter(before)  # or else $5 is money
    # Guidance and reminders are replaced whole, so a placeholder that is only there is as good as lost.
    lost = _found(body(before), numbered).keys() - _found(body(after), numbered).keys()
    invented = {name for name, sure in _found(after, numbered).items() if sure} - _found(before, numbered).keys()
    changes = {"loses": lost, "invents": invented}
    return " and ".join(f"{verb} {', '.join(sorted(names))}" for verb, names in changes.items() if names)


def sure_placeholders(text: str) -> list[str]:
    """Those that no change can have invented."""
    return [name for name, sure in _found(text, numbered=False).items() if sure]


def suits_str_format(text: str) -> bool:
    """Whether it has fields for ``str.format``, and no braces but theirs and doubled ones."""
    try:
        fields = [field for _, field, _, _ in Formatter().parse(text) if field is not None]
    except ValueError:
        return False
    return bool(fields) and all(re.fullmatch(_NAME, field) for field in fields)


def _found(text: str, numbered: bool) -> dict[str, bool]:
    """Each placeholder in one spelling, and whether it is surely one."""
    prose = _INLINE.sub(" ", _FENCED.sub("\n", text))
    sure = [*_names(prose), *_ARGUMENTS.findall(text), *(_NUMBERED.findall(prose) if numbered else ())]
    return dict.fromkeys(_set_as_code(text), False) | dict.fromkeys(sure, True)


def _set_as_code(text: str) -> Iterator[str]:
    """Those that code marks only frame, as a prompt frames a document. A program's own braces are left out."""
    for _, language, code in _FENCED.findall(text):
        for line in code.splitlines() if language.lower() in _TEXT_BLOCKS else ():
            yield from (name for name in _names(line) if name.startswith("{{") or _stands_alone(line))
    for _, code in _INLINE.findall(_FENCED.sub("\n", text)):
        yield from _names(code) if _stands_alone(code) else ()


def _stands_alone(code: str) -> bool:
    return not _LABEL.sub("", _PLACEHOLDER.sub("", code)).strip("{}")


def _names(text: str) -> Iterator[str]:
    for found in _PLACEHOLDER.finditer(_LATEX.sub(" ", text)):
        yield f"{{{{{found['double']}}}}}" if found["double"] else found["variable"] or f"{{{found['field']}}}"
