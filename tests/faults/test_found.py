"""What the fault campaign has found, each with its right outcome."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from skillopt_async import ConfigError, RunStopped, evaluate
from skillopt_async.benchmarks.markup import visible_text
from skillopt_async.benchmarks.spreadsheet.positions import parse_position
from skillopt_async.report.run_view import read_run_view
from skillopt_async.scorers.json_fields import last_object
from skillopt_async.skill.regions import body, strip_markers
from skillopt_async.store.journal import Journal
from tests.promises.stored_run import CURRENT, SETTINGS
from tests.support.topics import SKILL, Student, Topics, configure, run


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(CURRENT, tmp_path / "run")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE verdicts SET verdict = CAST(replace(verdict, 'know-1', 'harm-1') AS BLOB)",
        "UPDATE calls SET reply = CAST(replace(reply, 'wrong', 'right') AS BLOB)",
        "UPDATE meta SET value = CAST(replace(value, 'Answer', 'Ignore') AS BLOB)",
        "UPDATE episodes SET result = CAST(replace(result, 'missed', 'hissed') AS BLOB)",
        "UPDATE episodes SET hard = 1 - hard WHERE rowid = 3",
        "DELETE FROM verdicts WHERE slot = 1",
        "PRAGMA user_version = 0",
    ],
)
async def test_damage_that_sqlite_accepts_is_refused_before_any_call(stored, damage):
    with closing(sqlite3.connect(stored / "journal.sqlite")) as journal, journal:
        journal.execute(damage)
    student = Student()
    with pytest.raises(ConfigError, match=r"journal\.sqlite.*Nothing was changed"):
        await run(stored, *SETTINGS[CURRENT.name], student=student)
    assert ((stored / "best_skill.md").read_text(), student.requests) == ((CURRENT / "best_skill.md").read_text(), [])


async def test_an_edited_best_skill_is_kept_and_an_emptied_file_restored(stored):
    (stored / "best_skill.md").write_text("My own edit.")
    (stored / "steps/step_0001").mkdir(parents=True)
    (stored / "steps/step_0001/step_record.json").touch()
    out = await run(stored, *SETTINGS[CURRENT.name])
    assert [path.read_text() for path in stored.glob("best_skill.replaced-*.md")] == ["My own edit."]
    assert out.text("best_skill.md") == out.result.best_skill
    assert out.json("steps/step_0001/step_record.json") == out.history[0]


async def test_no_call_starts_once_replies_cannot_be_kept(tmp_path, monkeypatch):
    add_call = Journal.add_call

    async def add_until_full(journal, key, seconds, reply, charge):
        if charge.stage != "check":
            raise RunStopped("The disk is full.")
        await add_call(journal, key, seconds, reply, charge)

    monkeypatch.setattr(Journal, "add_call", add_until_full)
    student = Student()
    with pytest.raises(RunStopped, match="disk is full"):
        await run(tmp_path, "model.max_concurrency=2", student=student)
    assert len(student.requests) <= 2


async def test_an_evaluation_that_cannot_write_its_summary_says_so(tmp_path):
    (tmp_path / "eval_summary.json").mkdir()
    with pytest.raises(RunStopped, match="Cannot write to"):
        await evaluate(configure(tmp_path), SKILL, split="test", env=Topics(), student=Student())


def test_markers_that_are_nested_or_never_closed():
    assert strip_markers("a" + "<!-- APPENDIX_" * 50 + "END -->" * 50 + "b") == "ab"
    assert body("a<!-- SLOW_UPDATE_START -->b<!-- APPENDIX_START -->c<!-- APPENDIX_END -->d") == (
        "a<!-- SLOW_UPDATE_START -->bd"
    )


@pytest.mark.parametrize(("html", "text"), [("a<![ b]>c", "ac"), ("a <b c", "a"), ("a<!-- b", "a"), ("R&D", "R&D")])
def test_broken_markup_reads_as_in_a_browser(html, text):
    assert visible_text(html) == text


def test_spanning_cells_cannot_blow_a_page_up():
    html = "<td colspan=99 rowspan=99>" + "a" * 5000 + "<tr><td>b" * 99
    assert len(visible_text(html)) < 200_000


@pytest.mark.parametrize("position", ["A0", "3:00", "A1:A1048577", "XFE1", "A1," * 1000])
def test_cells_that_no_sheet_has_are_refused(position):
    with pytest.raises(ValueError, match=r"not a range|characters"):
        parse_position(position)


@pytest.mark.parametrize(("depth", "read"), [(99, True), (500, False)])
def test_json_is_read_to_a_fixed_depth(depth, read):
    assert (last_object('{"a":' * depth + "1" + "}" * depth) is not None) is read


async def test_a_scored_item_that_the_index_has_lost_is_called_damage(tmp_path):
    await run(tmp_path, "train.num_epochs=1")
    with (
        pytest.raises(ConfigError, match=r"journal\.sqlite: a scored item is missing"),
        read_run_view(tmp_path) as view,
    ):
        view.contrast.changes(view.run, ["test-1", "tesu-2"])
