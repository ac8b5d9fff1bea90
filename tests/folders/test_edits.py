"""What an edit may do to a folder."""

import pytest

from skillopt_async.records.edits import Edit
from skillopt_async.records.skills import SkillFiles
from skillopt_async.skill.edits import apply_edits
from skillopt_async.skill.examples import examples_in, with_examples
from tests.support.folders import MAIN, NOTES, make_folder, models, train_folder
from tests.support.lessons import propose
from tests.support.server import Server

SKILL = SkillFiles({"SKILL.md": MAIN, NOTES: "# Style\n\n## Tone\n"}, assets={"scripts/a.md": "0"}, is_folder=True)
NEW = "references/refunds.md"


def test_a_heading_moves_with_all_that_is_under_it():
    skill, [applied] = apply_edits(SKILL, [Edit("replace", target="## Refunds", move_to=NEW)])
    assert applied.status == "applied_move"
    assert skill.texts[NEW] == "## Refunds\n\nRefunds take five days.\n\n### Abroad\n\nThey take ten abroad.\n"
    assert f"answer.\n\nSee [{NEW}]({NEW}).\n\n## Hours" in skill.texts["SKILL.md"]


@pytest.mark.parametrize("rules", ["Five days.", "Five days.\n\nTen abroad."])
def test_the_last_section_moves_whole_from_around_the_examples(rules):
    before = SkillFiles({"SKILL.md": f"Be brief.\n\n## Refunds\n\n{rules}\n"}, is_folder=True)
    skill, _ = apply_edits(with_examples(before, ["Hi\nHello"]), [Edit("replace", target="## Refunds", move_to=NEW)])
    assert (skill.texts[NEW].strip(), examples_in(skill)) == (f"## Refunds\n\n{rules}", ["Hi\nHello"])
    assert with_examples(skill, []).texts["SKILL.md"].split() == ["Be", "brief.", "See", f"[{NEW}]({NEW})."]


def test_a_link_may_come_before_the_file_that_it_names():
    link = Edit("append", f"For refunds, read [this]({NEW}).")
    skill, report = apply_edits(SKILL, [link, Edit("append", "# Refunds", file=NEW)])
    assert [(done.edit.file, done.took_effect) for done in report] == [("", True), (NEW, True)]
    assert skill.texts["SKILL.md"].count(NEW) == 1


@pytest.mark.parametrize(
    "edit",
    [
        Edit("append", "See [more](references/absent.md)."),
        Edit("append", "See [more](../other/SKILL.md)."),
        Edit("delete", target="## Tone", file=NOTES),
        Edit("delete", target=f"[the style guide]({NOTES}#tone)"),
        Edit("replace", "name: Desk!", "name: desk"),
        Edit("replace", "More.", "absent", file=NEW),
        Edit("replace", target="## Refunds", move_to="../refunds.md"),
        Edit("replace", target="name: desk", move_to=NEW),
        *(
            Edit("append", "More.", file=path)
            for path in ("references/../../a.md", "/a.md", "evals/a.md", "scripts/a.md", "references/STYLE.md")
        ),
    ],
)
def test_an_edit_that_would_spoil_the_folder_changes_nothing(edit):
    skill, [applied] = apply_edits(SKILL, [edit])
    assert (skill, applied.took_effect) == (SKILL, False)


def test_an_example_of_a_link_is_no_link():
    assert apply_edits(SKILL, [Edit("append", "Write `[title](page.md)` or [this](https://a.example).")])[0] != SKILL


async def test_a_rewrite_that_loses_a_link_is_dropped(tmp_path):
    def answer(seen):
        if "new_skill" in str(seen.schema):
            return propose("", seen.schema, file="SKILL.md", new_skill="Always add the motto.")
        return models()(seen)

    with Server(answer) as server:
        await train_folder(make_folder(tmp_path, 3), server, "optimizer.skill_update_mode=full_rewrite_minibatch")
    assert "skip_no_rewrite" in (tmp_path / "run/history.json").read_text()
