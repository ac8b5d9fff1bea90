"""Jobs on one engine, through the public API."""

import asyncio
import threading

import anyio
import psutil
import pytest

from benchmarks.scripted.model import Model
from skillopt_async import (
    ConfigError,
    Engine,
    Message,
    Request,
    RunStopped,
    Trajectory,
    Usage,
    evaluate,
    load_config,
    start,
    train,
)
from tests.support.server import Server, error
from tests.support.topics import SIZES, SKILL, Student, Teacher, Topics, configure, run, serve


def hosted(folder, server, *settings, key="a-key-for-all"):
    environ = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": key}
    return load_config(None, [f"env.out_root={folder}", "model.model=m", *settings], environ=environ)


def score(config, engine, items=20, **models):
    return evaluate(config, SKILL, split="test", env=Topics(test=items), engine=engine, **models)


def budget(*settings):
    return Engine(load_config(None, settings, environ={}))


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)


async def test_sharing_an_engine_changes_no_result(tmp_path):
    alone, student, teacher = await run(tmp_path / "alone"), Student(jitter=1), Teacher(jitter=2)
    async with Engine() as engine:
        models = {"student": student, "teacher": teacher, "engine": engine}
        results = await asyncio.gather(*(train(configure(tmp_path / n), env=Topics(), **models) for n in "ab"))
    assert [(each.best_skill, each.test) for each in results] == [(alone.result.best_skill, alone.result.test)] * 2
    assert engine.spend.calls == 2 * alone.result.spend.calls == sum(each.spend.calls for each in results)


async def test_jobs_share_one_limiter_and_its_connections(tmp_path):
    peers, lock = set(), threading.Lock()

    def handler(seen):
        with lock:
            peers.update(connection.getpeername() for connection in list(server.connections))
        return serve(seen)

    with Server(handler) as server:
        async with Engine() as engine:
            settings = "model.student_max_concurrency=2", "model.options={stream: false}"  # it hangs up after a stream
            configs = [hosted(tmp_path / n, server, *settings) for n in "abc"]
            await asyncio.gather(*(score(config, engine) for config in configs[:2]))
            await score(configs[2], engine)
    assert len(server.requests) >= 60 and len(peers) <= 2


async def test_the_limits_of_the_engines_config_hold_for_its_jobs(tmp_path):
    with Server(serve) as server:
        async with (
            Engine(hosted(tmp_path, server, "model.student_rpm=60000")) as engine,
            start(hosted(tmp_path, server, "train.num_epochs=1"), env=Topics(), engine=engine) as running,
        ):
            progress = await anext(event async for event in running.events() if hasattr(event, "loads"))
    assert progress.loads["student"].rpm == 60000


@pytest.mark.parametrize("trouble", ["key", "fatal error on the same key", "budget", "cancellation"])
async def test_one_jobs_trouble_leaves_the_others_alone(tmp_path, trouble):
    began, over = threading.Event(), threading.Event()

    def handler(seen):
        if seen.headers["authorization"] == "Bearer a-bad-key":
            return error(401)
        if "doomed" in seen.system and trouble != "budget":
            began.set()
            return over.wait(60) and "late" if trouble == "cancellation" else error(429, "insufficient_quota")
        if "doomed" not in seen.system and not seen.is_probe:
            over.wait(60)  # so that this job has calls in flight and in the queue when the other ends
        return serve(seen)

    with Server(handler) as server:
        async with Engine() as engine:
            shared = "model.student_max_concurrency=8"
            settings = (shared, f"budget.max_student_calls={5 if trouble == 'budget' else 0}")
            config = hosted(tmp_path / "b", server, *settings, key="a-bad-key" if trouble == "key" else "a-key-for-all")
            healthy = asyncio.create_task(score(hosted(tmp_path / "a", server, shared, "env.workers=6"), engine))
            await until(lambda: len(server.requests) == 7)
            doomed = asyncio.create_task(evaluate(config, "doomed", split="test", env=Topics(), engine=engine))
            if trouble == "cancellation":
                await until(began.is_set)
                doomed.cancel()
            (ended,) = await asyncio.gather(doomed, return_exceptions=True)
            over.set()
            result = await healthy
    expected = {"budget": "budget.max_student_calls", "cancellation": asyncio.CancelledError}.get(trouble, RunStopped)
    assert getattr(ended, "stop_reason", type(ended)) == expected
    assert (result.stop_reason, result.skills[0].errors, result.spend.calls) == ("completed", 0, 21)


async def test_one_budget_caps_all_jobs_and_keeps_room_for_each_final_test(tmp_path):
    class Late(Topics):
        async def items(self, split):
            await asyncio.sleep(0.1 * (tmp_path / "c").exists())  # on a restart
            return await super().items(split)

    async def train_three(cap):
        student, envs = Student(jitter=1), {"a": Topics(), "b": Topics(), "c": Late()}
        async with budget(f"budget.max_student_calls={cap}") as engine:
            models = {"student": student, "teacher": Teacher(), "engine": engine}
            results = await asyncio.gather(*(train(configure(tmp_path / n), env=envs[n], **models) for n in envs))
        return results, len(student.requests)

    results, calls = await train_three(400)
    assert [(each.stop_reason, each.test.n) for each in results] == [("budget.max_student_calls", SIZES["test"])] * 3
    assert 350 < calls <= 400
    assert calls + (await train_three(400))[1] <= 400  # a restart does not renew it
    assert {each.stop_reason for each in (await train_three(4000))[0]} == {"completed"}


async def test_final_tests_that_do_not_all_fit_share_what_is_left(tmp_path):
    async with budget("budget.max_student_calls=900") as engine:
        models = {"student": Student(jitter=1), "teacher": Teacher(), "engine": engine}
        results = await asyncio.gather(*(train(configure(tmp_path / n), env=Topics(test=400), **models) for n in "abc"))
    tested = [each.test.n for each in results]
    assert max(tested) < 400 and min(tested) > 75 and 850 < len(models["student"].requests) <= 900


async def test_agents_that_report_their_spending_do_not_wait_for_each_other_for_ever(tmp_path):
    class Judged(Topics):
        uses_judge = reports_usage = True

        async def run(self, item, skill, student):
            await student.judge.complete(Request((Message("user", item["id"]),), max_tokens=500))
            await student.report_usage(Usage(1000, 0))
            return Trajectory(1)

    with anyio.fail_after(60):
        async with budget("budget.max_tokens=20000") as engine:
            models = {"student": Student(), "judge": Model("fine", jitter=1), "engine": engine}
            results = await asyncio.gather(
                *(evaluate(configure(tmp_path / n), "", env=Judged(), **models) for n in "ab")
            )
    assert ({each.stop_reason for each in results}, engine.spend.total_tokens <= 20000) == ({"budget.max_tokens"}, True)


async def test_an_engines_dollar_cap_needs_prices_and_lends_its_own(tmp_path):
    config = configure(tmp_path, "model.model=own")
    async with budget("budget.max_usd=5") as engine:
        with pytest.raises(ConfigError, match=r"price of the student's model, own, is not known"):
            await score(config, engine, student=Student())
    async with budget("budget.max_usd=5", "budget.prices={own: {input: 1, output: 1}}") as engine:
        assert (await score(config, engine, student=Student())).spend.usd == pytest.approx((20 * 12 + 2) / 1e6)


PLUGIN = """
from contextlib import asynccontextmanager
import anyio
from skillopt_async import Reply, RunStopped

log = []

class Backend:
    async def complete(self, request):
        if "fatal" in request.messages[0].text:
            raise RunStopped("its process died")
        return Reply("right")

@asynccontextmanager
async def backend(role):
    async with anyio.create_task_group():  # which must be left by the task that entered it
        log.append("opened")
        yield Backend()
        await anyio.sleep(0)
        log.append("closed")
"""


async def test_a_backend_outlives_its_job_unless_it_broke(tmp_path, monkeypatch):
    (tmp_path / "kept_backend.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    from kept_backend import log

    config = configure(tmp_path / "run", "model.backend=kept_backend:backend")
    async with Engine() as engine:
        await score(config, engine, 2)
        await score(config, engine, 3)
        assert log == ["opened"]
        with pytest.raises(RunStopped, match="died"):
            await evaluate(config, "fatal", env=Topics(), engine=engine)
        await score(config, engine, 4)
    assert log == ["opened", "closed"] * 2


@pytest.mark.parametrize("cancellations", [0, 1, 5])
async def test_closing_stops_the_jobs_and_leaves_nothing_behind(tmp_path, cancellations):
    tasks, jobs, leave = asyncio.all_tasks(), [], asyncio.Event()

    async def host(server):
        async with Engine() as engine:
            jobs.extend(asyncio.create_task(score(hosted(tmp_path / n, server), engine, 3)) for n in "ab")
            await leave.wait()

    with Server(Model(lambda seen: server.closing.wait() and "late")) as server:
        hosting = asyncio.create_task(host(server))
        await until(lambda: sum(not seen.is_probe for seen in server.requests) == 6)
        leave.set()
        for _ in range(cancellations):
            hosting.cancel()
            await asyncio.sleep(0)
        await asyncio.wait([hosting])
        assert not [task for task in asyncio.all_tasks() - tasks if task not in jobs]
        assert [type(ended) for ended in await asyncio.gather(*jobs, return_exceptions=True)] == [RunStopped] * 2
        port = server.server_address[1]
        assert not [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


async def test_an_engine_that_is_not_open_says_so(tmp_path):
    engine = Engine()
    with pytest.raises(ConfigError, match="async with Engine"):
        await score(configure(tmp_path), engine, student=Student())
    async with engine:
        pass
    with pytest.raises(ConfigError, match="async with Engine"):
        await score(configure(tmp_path), engine, student=Student())
    assert not list(tmp_path.iterdir())
