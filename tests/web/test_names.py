"""What a newcomer reads of runs that have something of everything."""

import html
import re
import shutil

import pytest

from skillopt_async.report.run_view import read_run_view
from skillopt_async.web import fields
from tests.support import helpdesk, rich_runs
from tests.support.helpdesk_runs import command
from tests.web.test_pages import text_of

pytestmark = pytest.mark.slow

INTERNAL = re.compile(
    r"\b(step|batch|epoch|minibatch|opening|initial|slow|meta|skip|skipped|dropped|applied|accept|insert|lr)_\w+"
    r"|\w+_(START|END)\b|</?file\b|#\d|\b(incumbent|analysts?|baseline|survey|n = \d)\b"
)
LABELLED = re.compile("|".join(rf"{re.escape(field.key)}\b" for field in (*fields.EXAMPLES, *fields.SETTINGS)))


@pytest.fixture
def runs(tmp_path, varied):
    return shutil.copytree(varied, tmp_path / "runs")


def shown(page):
    """Its text, with tooltips and what a screen reader says."""
    page = re.sub(r"<style>.*?</style>", "", page, flags=re.DOTALL)
    said = re.findall(r'(?:title|aria-label|placeholder|data-label)="([^"]*)"', page)
    return " ".join(html.unescape(" ".join([re.sub(r"<[^>]+>", " ", page), *said])).split())


async def test_no_internal_name_reaches_a_person(client, runs):
    waiting, pages = ["/", "/compare?run=rich&run=worse"], {}
    while waiting:
        response = await client.get(address := waiting.pop())
        assert response.status_code == 200, address
        pages[re.sub(r"id=[^&]+", "", address)] = shown(response.text)
        for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', response.text)):
            if (shape := re.sub(r"id=[^&]+", "", link)) not in pages and "sort=" not in link:
                pages[shape] = ""
                waiting.append(link)
    for name in ("rich", "worse", "folder/run"):
        pages[f"/report in the terminal {name}"] = command("report", runs / name).output.replace(str(runs), "")
    assert {"/step?run=rich&step=tidy", "/item?run=rich&step=step_0001&edit=0&", "/report?run=worse"} <= pages.keys()
    assert "gave no edit" in pages["/run?run=worse"]
    assert "start afresh with “Most copied characters” = 0" in pages["/run?run=rich"]
    assert "Edits per step learning_rate 8" in pages["/settings?run=rich"]
    assert "points not proven with 1 caveat" in pages["/"]

    # These two list settings that no field of the form sets, by the keys that a config file needs.
    prose = {address: text for address, text in pages.items() if not address.startswith(("/settings", "/compare"))}
    assert {address: found[0] for address, text in prose.items() if (found := INTERNAL.search(text))} == {}
    dashboard = {address: text for address, text in pages.items() if not address.startswith("/report")}
    assert {address: found[0] for address, text in dashboard.items() if (found := LABELLED.search(text))} == {}


async def test_a_carried_edit_is_counted_once_under_its_last_fate(client):
    assert "8 of 18 edits accepted" in text_of(await client.get("/run?run=rich"))
    lists = {fate: text_of(await client.get(f"/edits?run=rich&show={fate}")) for fate in ("accepted", "dropped")}
    assert [text.count(helpdesk.rule("invoice")) for text in lists.values()] == [1, 0]
    first = text_of(await client.get("/step?run=rich&step=step_0001"))
    assert re.search(r"carried over Insert .{60,80} It got a second turn in step 2, where it was accepted", first)


async def test_a_step_without_an_edit_says_what_became_of_the_proposals(client):
    said = "no edit to try: the 2 proposed were dropped, as they had failed before"
    assert f"Step 3 {said}" in text_of(await client.get("/edits?run=rich"))
    assert f"Step 3: {said}" in text_of(await client.get("/run?run=rich"))


async def test_the_opening_says_where_its_examples_went(client):
    page = text_of(await client.get("/step?run=rich&step=opening_examples"))
    assert "It came in as part of the opening rewrite." in page


def test_a_tidied_line_keeps_its_edit(varied):
    with read_run_view(varied / "rich") as view:
        line = next(origin for origin in view.origins if origin.text == rich_runs.TIDIED)
        assert (line.step.name, line.tidied, line.edits[0].content) == ("step_0002", True, helpdesk.rule("crash"))


def test_without_a_screen_an_item_is_never_shown_beside_a_skill_that_lacks_the_edit(varied):
    with read_run_view(varied / "worse") as view:
        outcomes = [(step, outcome.edit) for step in view.steps for outcome in step.outcomes]
        effects = [effect for step, edit in outcomes for effect in view.attempts.effects(step, edit)]
    assert {(effect.without.score, effect.with_edit) for effect in effects} == {(0, None)}


async def test_with_partial_credit_an_item_is_in_one_list_and_groups_add_up_to_the_headline(client, varied):
    page = text_of(await client.get("/items?run=graded"))
    assert "Improved 4 Worsened 1 Still failing 10 Still right 1 All 16" in page
    assert "✗ wrong wrong ◐ 50.0% close" in page
    assert "! error" in text_of(await client.get("/items?run=graded&show=worsened"))
    with read_run_view(varied / "graded") as view:
        groups = view.contrast.groups
        assert sum(group.n * group.after for group in groups) / 16 == view.overview.test.after == 3 / 16


async def test_a_diff_counts_the_rows_that_it_shows(client):
    response = await client.get("/diff?run=rich")
    rows = response.text.count('<tr class="added">')
    assert f"{rows} lines added" in text_of(response)


async def test_a_folder_is_shown_file_by_file(client):
    page = text_of(await client.get("/skill?run=folder/run"))
    assert re.search(r"SKILL\.md 1 --- .* references/style\.md 1 # Style .* 7 - Close every reply", page)
    assert re.search(r"but not trained: .*scripts/sign\.sh", page)
    assert "Add in references/style.md" in text_of(await client.get("/edits?run=folder/run&show=accepted"))
