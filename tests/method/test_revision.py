"""The second revision of the method: the opening, examples, focused steps, the wide screen and the tidy."""

import json
import re

import pytest
from msgspec.structs import replace

from skillopt_async import ConfigError, Reply, Trajectory
from skillopt_async.report.export import skill_file
from skillopt_async.report.html import render_report
from skillopt_async.report.run_view import read_run_view
from tests.support.topics import NOTHING, SKILL, Student, Teacher, Topics, proposing, run, section, teacher_says

FAST = "pipeline.preset=fast"
NO_OPENING = (FAST, "pipeline.opening_items=0", "train.batch_size=16", "gradient.minibatch_size=16")
ONE_STEP = (*NO_OPENING, "train.num_epochs=1")


class Labelled(Topics):
    """Its rows can be examples, and each topic has a wrong answer of its own."""

    async def run(self, item, skill, student):
        question = f"{item['id']} is about topic-{item['topic']}"
        answer = await student.ask(question, system=skill)
        reason = "" if answer == "right" else f"wrong answer: missed-{item['topic']}"
        texts = {"task_description": question, "predicted_answer": answer, "expected_answer": "right"}
        return Trajectory(float(answer == "right"), fail_reason=reason, **texts)


class Template(Labelled):
    initial_skill = "Answer as {persona}."

    async def run(self, item, skill, student):
        return await super().run(item, skill.format(persona="a clerk"), student)


def examples(skill):
    return re.findall(r"(?m)^(train-.*)\nright$", skill)


def imitator(**options):
    """Learns topics 1 to 3 from any example of them."""

    def answer(skill, question):
        return "right" if question[-1] in {*"123"} & {row[-1] for row in examples(skill)} else None

    return Student(answer, **options)


def surveyor(**options):
    def rewrite(request):
        return {"new_skill": f"{SKILL}\n- know-4\n"} if "<items>" in request.messages[1].text else None

    return Teacher(rewrite=rewrite, **options)


def actions(out):
    return {line["name"]: line["action"] for line in out.lines("log.jsonl") if line["event"] == "judged"}


async def test_the_opening_races_its_candidates_and_the_steps_edit_from_the_winner(tmp_path):
    out = await run(tmp_path, FAST, env=Labelled(), student=imitator(), teacher=surveyor())
    opening = [actions(out)[f"opening_{name}"] for name in ("examples", "survey", "recheck")]
    assert opening == ["accept_new_best", "accept_new_best", "reject"]
    assert out.json("opening/recheck/result.json")["best_score"] == 5 / 8
    assert (out.result.test.after, out.text("skills/skill_v0000.md")) == (1, SKILL)
    assert "holds 16 of your training items" in out.notices
    with read_run_view(tmp_path) as view:
        assert "holds 16 of your training items" in "".join(skill_file(view).warnings)
        assert "holds 16 of your training items" in render_report(view)
        assert next(each.step.name for each in view.origins if "know-4" in each.text) == "opening_survey"

    shown = "\n".join(message.text for request in out.teacher.requests for message in request.messages)
    assert not re.search(r"(val|test)-\d", shown + out.result.best_skill)
    assert '14 of the 16 that expect "right" got "wrong"' in out.teacher.material("rewrite")[0]
    assert not [kind for kind in ("success", "merge", "rank") if out.teacher.calls(kind)]
    asked = [(request.messages[0].text, request.messages[-1].text) for request in out.student.requests]
    assert not [question for skill, question in asked if question in examples(skill)]


@pytest.mark.parametrize(("second", "kept"), [("- know-4\n- know-5", "review"), ("- harm-0", "survey")])
async def test_the_teacher_sees_its_rewrite_at_work_and_the_better_one_gets_the_examples(tmp_path, second, kept):
    def rewrite(request):
        return {"new_skill": f"{SKILL}\n{second if 'second pass' in request.messages[0].text else '- know-4'}\n"}

    settings = (FAST, "train.num_epochs=1")
    out = await run(tmp_path, *settings, env=Labelled(), student=imitator(), teacher=Teacher(rewrite=rewrite))
    first, again = out.teacher.material("rewrite")[:2]
    assert ("know-4" in first, "know-4" in section(again, "skill")) == (False, True)
    assert ("14 of 16 training items failed" in first, "12 of 16 training items failed" in again) == (True, True)
    assert not examples(again)
    better, alone = (out.text(f"opening/{name}/candidate_skill.md") for name in (kept, "recheck"))
    assert better.startswith(alone.strip()) and (len(examples(better)), examples(alone)) == (16, [])
    assert out.json("opening/recheck/result.json")["best_origin"] == f"opening_{kept}"
    with read_run_view(tmp_path) as view:
        parts = [step.name for step in view.steps if any("as part of" in each.reason for each in step.outcomes)]
    assert parts == ["opening_examples"]


@pytest.mark.parametrize(("distracted_on", "kept"), [(3, True), (4, False)])
async def test_examples_that_won_are_left_out_only_if_the_rewrite_alone_leads_clearly(tmp_path, distracted_on, kept):
    spoilt = [f"val-{number} " for number in (4, 12, 20, 28)[:distracted_on]]

    def answer(skill, question):
        if examples(skill) and question.startswith(tuple(spoilt)):
            return "wrong"
        return "right" if question[-1] == "1" and (examples(skill) or "know-4" in skill) else None

    models = {"student": Student(answer), "teacher": surveyor(failure=NOTHING)}
    out = await run(tmp_path, FAST, "train.num_epochs=1", env=Labelled(), **models)
    assert bool(examples(out.result.best_skill)) == kept
    assert out.json("opening/recheck/result.json")["reason"] == "it did not lead by enough" * kept


async def test_examples_that_lost_alone_are_tried_beside_the_rewrite(tmp_path):
    def answer(skill, question):
        if examples(skill) and question[-1] in "01":
            return "right" if question[-1] == "1" or "know-4" in skill else "wrong"
        return None

    models = {"student": Student(answer), "teacher": surveyor(failure=NOTHING)}
    out = await run(tmp_path, FAST, "train.num_epochs=1", env=Labelled(), **models)
    assert [actions(out)[f"opening_{name}"] for name in ("examples", "recheck")] == ["reject", "accept_new_best"]
    assert examples(out.result.best_skill) and "know-4" in out.result.best_skill


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Sort the message.", "Reply in one word."),
        ("Sort the message.", "## Reply\n\nUse this form:\n\nOne word."),
        ("---\nname: sorter\n---\n\nSort the message.", "Reply in\none word."),
        ("Sort the message.", "**The reply:**\n\nOne word."),
        ("Sort the message.", "Message: {{input}}\n\nCategory:"),
        ("Sort the message.", "It follows.\n\n${INPUT}"),
        ("Sort the message.", "Message:\n\n```\n{input}\n```"),
        ("Sort the message.", "<message>\n\n{input}\n\n</message>"),
        ("Sort the message.", "{% if vip %}\nBe kind.\n\nOffer a call.\n{% endif %}"),
        ("Sort the message.\n\n- by topic\n\n- then by tone", ""),
        ("Sort the message.\n\n```\none\n\nword\n```", ""),
        ("# Sorter\n\nReply in one word.", ""),
    ],
)
async def test_examples_stand_before_the_closing_paragraph(tmp_path, before, after):
    env = Labelled(val=8, test=8)
    env.initial_skill = f"{before}\n\n{after}".strip() + "\n"
    out = await run(tmp_path, FAST, "train.num_epochs=1", env=env, student=imitator(), teacher=Teacher(failure=NOTHING))
    around = re.split(r"(?s)<!-- EXAMPLES_START.*EXAMPLES_END -->", out.result.best_skill)
    assert [part.strip() for part in around] == [before, after]


@pytest.mark.parametrize("form", ["{}\nand more", "# {}", "```{}"])
async def test_only_examples_that_need_captions_get_them(tmp_path, form):
    class Odd(Labelled):
        async def run(self, item, skill, student):
            done = await super().run(item, skill, student)
            return replace(done, task_description=form.format(done.task_description)) if item["topic"] else done

    out = await run(tmp_path, FAST, "train.num_epochs=1", env=Odd(val=8, test=8))
    skill = out.text("opening/examples/candidate_skill.md")
    assert f"\n\nInput: {form.format('train-1 is about topic-1')}\nReply: right\n" in skill
    assert "\n\ntrain-0 is about topic-0\nright\n" in skill


@pytest.mark.parametrize(("val", "cap", "pooled"), [(40, 0, 1), (40, 500, 4), (40, 150, 1), (16, 300, 2), (8, 200, 1)])
async def test_a_tight_budget_pools_steps_where_the_gate_is_dear(tmp_path, val, cap, pooled):
    settings = (*ONE_STEP, "train.batch_size=8", f"budget.max_student_calls={cap}", "evaluation.eval_test=false")
    settings += ("optimizer.learning_rate=1", "optimizer.min_learning_rate=1")
    out = await run(tmp_path, *settings, env=Topics(train=320, val=val))
    first = next(line for line in out.lines("log.jsonl") if line["event"] == "judged" and "step" in line["name"])
    assert first["action"] == "accept_new_best"
    assert out.text("steps/step_0001/candidate_skill.md").count("know-") == pooled


async def test_the_cap_that_a_stopped_run_suggests_pays_for_a_pooled_step(tmp_path):
    settings = (*ONE_STEP, "train.batch_size=8", "pipeline.pooled_steps=2", "evaluation.eval_test=false")
    stopped = await run(tmp_path, *settings, "budget.max_student_calls=60")
    raised = await run(tmp_path, *settings, f"budget.max_student_calls={stopped.result.shortfall.enough:.0f}")
    assert (stopped.result.best_step, raised.result.best_step) == (0, 1)


async def test_a_tight_budget_and_many_items_leave_out_the_second_rewrite(tmp_path):
    settings = (FAST, "pipeline.pooled_steps=2", "pipeline.opening_items=104", "train.num_epochs=1")
    settings += ("train.batch_size=52",)
    out = await run(tmp_path, *settings, env=Labelled(train=104, val=8, test=8), teacher=surveyor())
    assert (actions(out)["opening_survey"], actions(out)["opening_review"]) == ("accept_new_best", "skip_tight_budget")


async def test_shuffled_replies_and_a_stop_inside_the_opening_change_nothing(tmp_path):
    settings = (FAST, "pipeline.lookahead=1", "pipeline.pooled_steps=1", "pipeline.opening_items=16")
    settings += ("evaluation.eval_test=false",)
    calm = await run(tmp_path / "calm", *settings, env=Labelled(), student=imitator(), teacher=surveyor())
    for cap in (110, 150, 0):
        models = {"student": imitator(jitter=cap), "teacher": surveyor(jitter=cap)}
        rough = await run(tmp_path / "rough", *settings, f"budget.max_student_calls={cap}", env=Labelled(), **models)
        assert rough.result.best_step > 0
        assert bool(rough.history) == (cap == 0)
    assert rough.decisions() == calm.decisions()


@pytest.mark.parametrize(("limit", "rows"), [(0, 0), (150, 4)])
async def test_examples_keep_to_their_limit(tmp_path, limit, rows):
    def learner(skill, question):
        return "right" if examples(skill) else None

    settings = (FAST, f"pipeline.max_example_chars={limit}")
    out = await run(tmp_path, *settings, env=Labelled(), student=Student(learner))
    assert (len(examples(out.result.best_skill)), "your training items" in out.notices) == (rows, bool(rows))


async def test_a_template_gets_no_example_with_braces(tmp_path):
    class Filled(Template):
        async def items(self, split):
            return [item | {"id": item["id"] + "{" * item["topic"]} for item in await super().items(split)]

    out = await run(tmp_path, FAST, "train.num_epochs=1", env=Filled(val=8, test=8))
    assert len(examples(out.text("opening/examples/candidate_skill.md"))) == 2


@pytest.mark.parametrize("braces", ['{"topic": 4}', "{}", ":-}"])
async def test_a_candidate_whose_braces_break_a_template_is_not_kept_and_the_run_goes_on(tmp_path, braces):
    edits = proposing(f"- know-1, like {braces}")
    teacher = Teacher(rewrite={"new_skill": f"Answer as {{persona}}, like {braces}."}, failure=edits)
    out = await run(tmp_path, FAST, env=Template(), teacher=teacher)
    assert (out.result.stop_reason, out.result.best_skill.strip()) == ("completed", Template.initial_skill)
    assert "ended in an error" in out.json("steps/step_0001/dropped_edits.json")[0]["detail"]
    assert "could not fill a candidate's braces" in out.notices
    assert actions(out)["opening_review"] == "skip_nothing_to_review"


@pytest.mark.parametrize("ungated", ["use_skill_aware_reflection=true", "slow_update_gate_with_selection=false"])
async def test_ungated_text_that_breaks_a_template_does_not_become_current(tmp_path, ungated):
    note = 'Reply like {"topic": 4}.'

    def analyst(request):
        return teacher_says(request.schema, request.messages[1].text) | {"appendix_notes": [note]}

    teacher = Teacher(failure=analyst, slow_update={"slow_update_content": note})
    out = await run(tmp_path, f"optimizer.{ungated}", "train.num_epochs=3", env=Template(), teacher=teacher)
    assert "could not fill" in out.notices
    assert all(out.column("rollout_n")) and None not in out.column("current_score")


async def test_the_teacher_can_swap_examples_but_not_write_them(tmp_path):
    held = "Input: a misleading row\nReply: harm-0"
    env = Labelled()
    env.initial_skill = f"{SKILL}\n<!-- EXAMPLES_START -->\n## Examples\n\n{held}\n<!-- EXAMPLES_END -->\n"
    reply = proposing("Input: forged", op="examples")
    reply |= {"examples_to_add": ["train-1", "val-2"], "examples_to_remove": ["a misleading row"]}
    out = await run(tmp_path, *ONE_STEP, env=env, student=imitator(), teacher=Teacher(failure=reply))
    assert examples(out.result.best_skill) == ["train-1 is about topic-1"]
    assert not re.search("misleading|forged|val-2", out.result.best_skill)


async def test_a_student_that_is_always_right_costs_no_teacher_call(tmp_path):
    out = await run(tmp_path, FAST, student=Student(lambda skill, question: "right"))
    assert [request for request in out.teacher.requests if request.schema] == []
    assert "nothing left to learn: the student solves every training item" in out.notices
    assert (out.result.stop_reason, out.result.best_step) == ("completed", 0)
    assert (await run(tmp_path, FAST)).student.requests == []


async def test_an_unchanged_skill_is_neither_run_again_nor_compared_with_itself(tmp_path):
    out = await run(tmp_path, *NO_OPENING, teacher=Teacher(failure=NOTHING))
    assert out.column("rollout_n") == [16, 14]
    assert sum(request.messages[-1].text.startswith("train-") for request in out.student.requests) == 16
    assert actions(out)["slow_update_epoch_02"] == "skip_unchanged"


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("- know-1, harm-0", "it fixed 1 item(s) and broke 2"),
        ("- recall train-1.", "it fixed none of 3 other failures"),
    ],
)
async def test_the_screen_sees_what_an_edit_breaks_and_what_it_only_memorises(tmp_path, rule, why):
    def memoriser(skill, question):
        return "right" if f"recall {question.split()[0]}." in skill else None

    def analyst(request):
        return proposing(rule) if '<item id="train-1">' in section(request.messages[1].text, "items") else NOTHING

    env = Labelled(train=9 if "harm" in rule else 32)
    settings = (*ONE_STEP, "train.batch_size=32", "gradient.minibatch_size=1")
    out = await run(tmp_path, *settings, env=env, student=Student(memoriser), teacher=Teacher(failure=analyst))
    assert why in out.json("steps/step_0001/dropped_edits.json")[0]["detail"]


async def test_the_analyst_is_told_of_the_student_of_solved_items_and_of_earlier_proposals(tmp_path):
    def rambler(skill, question):
        return Reply("Well, it", finish="truncated") if question.endswith("7") else None

    teacher = Teacher(failure=proposing("- Try harder."))
    settings = (*NO_OPENING, "model.student=tiny-1b", "env.max_completion_tokens=16")
    out = await run(tmp_path, *settings, env=Labelled(), student=Student(rambler), teacher=teacher)
    second = teacher.material("failure")[1]
    assert re.search("tiny-1b.* 16 tokens", section(second, "student"))
    assert "topic-0" in section(second, "solved_items")
    assert second.count("cut off by the output cap") == 2
    assert json.loads(section(second, "earlier_proposals"))["outcome"].startswith("dropped: tried alone, it fixed 0")
    assert out.json("steps/step_0002/dropped_edits.json")[0]["status"] == "dropped_tried_before"


async def test_training_results_let_a_candidate_trail_but_never_lower_the_best(tmp_path):
    def unlucky(skill, question):
        if question.startswith("val-"):
            return "wrong" if "know-" in skill and question.startswith("val-0 ") else "right"
        return None

    out = await run(tmp_path, *ONE_STEP, student=Student(unlucky))
    assert (out.column("action"), out.column("current_score")) == (["accept"], [39 / 40])
    assert (out.result.best_skill, out.json("summary.json")["current_origin"]) == (SKILL, "initial_skill")


async def test_an_edit_that_an_overlapping_step_has_made_needless_is_left_out(tmp_path):
    def analyst(request):
        first = re.search(r"train-\d+", section(request.messages[1].text, "items"))[0]
        return proposing(f"- Everything is easy, as {first} shows.")

    student = Student(lambda skill, question: "right" if "easy" in skill else None)
    settings = (*ONE_STEP, "train.batch_size=8", "pipeline.lookahead=1")
    out = await run(tmp_path, *settings, student=student, teacher=Teacher(failure=analyst))
    assert out.json("steps/step_0002/edit_apply_report.json")[0]["status"] == "skipped_stale"


@pytest.mark.parametrize(("tidied", "kept"), [("Use know-1 to know-7", False), ("Use {}.", True)])
async def test_the_tidied_skill_is_kept_unless_it_scores_lower(tmp_path, tidied, kept):
    text = tidied.format(", ".join(f"know-{topic}" for topic in (1, 2, 3)))
    teacher = Teacher(failure=proposing("- know-1", "- know-2", "- know-3"), rewrite={"new_skill": text})
    out = await run(tmp_path, *ONE_STEP, "pipeline.screen=false", teacher=teacher)
    assert (out.result.best_skill.strip() == text, out.result.best_score) == (kept, 0.5)


async def test_a_run_keeps_the_revision_that_it_began_with(tmp_path):
    await run(tmp_path, FAST, "pipeline.revision=1", "budget.max_student_calls=100")
    with pytest.raises(ConfigError, match=r"pipeline\.revision was 1 and is now 2"):
        await run(tmp_path, FAST, "pipeline.revision=2")
    out = await run(tmp_path, FAST)
    assert out.teacher.calls("success")
    assert not {"opening_examples", "tidy"} & actions(out).keys()


class Sorted(Topics):
    """Each topic has a label of its own."""

    async def run(self, item, skill, student):
        question, label = f"{item['id']} is about topic-{item['topic']}", f"desk-{item['topic']}"
        answer = await student.ask(question, system=skill)
        texts = {"task_description": question, "predicted_answer": answer, "expected_answer": label}
        return Trajectory(float(answer == label), **texts)


@pytest.mark.parametrize(("silent_on", "action"), [("", "accept_new_best"), ("topic-3", "skip_no_rewrite")])
async def test_a_small_teacher_names_each_labels_topic_or_none(tmp_path, silent_on, action):
    class Namer:
        async def complete(self, request):
            topics = set(re.findall(r"topic-\d", request.messages[-1].text))
            named = len(topics) == 1 and silent_on not in topics
            return Reply(f"Sure! They are all about {min(topics)}. Anything else?" if named else "They are all about")

    def follower(skill, question):
        return next(iter(re.findall(rf"(?m)^- {question[-7:]}: (.*)", skill)), "nobody")

    settings = (FAST, "gradient.reflection=brief", "pipeline.max_example_chars=0", "train.num_epochs=1")
    out = await run(tmp_path, *settings, env=Sorted(), student=Student(follower), teacher=Namer())
    assert (actions(out)["opening_survey"], out.result.best_score) == (action, float(not silent_on))


async def test_a_template_gets_no_topics_with_braces(tmp_path):
    class Filled(Sorted):
        initial_skill = "Answer as {persona}."

        async def run(self, item, skill, student):
            done = await super().run(item, skill.format(persona="a clerk"), student)
            return replace(done, expected_answer=f'{{"desk": {item["topic"]}}}')

    class Namer:
        async def complete(self, request):
            return Reply("They are all about desks.")

    settings = (FAST, "gradient.reflection=brief", "pipeline.max_example_chars=0", "train.num_epochs=1")
    out = await run(tmp_path, *settings, env=Filled(), teacher=Namer())
    assert actions(out)["opening_survey"] == "skip_no_rewrite"
