"""What a person is told in place of the names that records are filed under."""

import re

_SLOTS = {
    "initial_skill": "Starting skill",
    "opening_examples": "Opening examples",
    "opening_survey": "Opening rewrite",
    "opening_review": "Second rewrite",
    "opening_recheck": "Opening recheck",
    "tidy": "Tidy pass",
}
_LEADING_SLOT = re.compile(rf"^(?:step_\d+|\w+_epoch_\d+|{'|'.join(_SLOTS)})(?=: )")
_MINIBATCH = re.compile(r"batch_\d+/(?:probe/)?minibatch_(fail|succ)\w+( gave no patch)?")


def slot_title(name: str) -> str:
    """``step_0007`` reads "Step 7"."""
    words = (word.lstrip("0") for word in name.replace("_epoch", ",_epoch").split("_"))
    return _SLOTS.get(name) or " ".join(words).capitalize()


def in_words(note: str) -> str:
    """A verdict's note, or a notice made of one. They are stored with the names of their slot and minibatch."""

    def reading(found: re.Match[str]) -> str:
        items = "failures" if found[1] == "fail" else "successes"
        return f"the teacher's reading of some {items}{' gave no edit' * bool(found[2])}"

    return _MINIBATCH.sub(reading, _LEADING_SLOT.sub(lambda found: slot_title(found[0]), note))
