"""Run a skill on many items: reuse what the journal has, bound the rest, and stop if too many err."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from skillopt_async.backends.call import CallSite
from skillopt_async.backends.failures import Deferred
from skillopt_async.concurrency import task_group
from skillopt_async.config.schema import Config
from skillopt_async.engine.episode import EpisodeOrder
from skillopt_async.engine.executor import Executor
from skillopt_async.engine.semaphore import PrioritySemaphore
from skillopt_async.engine.student import EpisodeModels
from skillopt_async.engine.zeros import cause_of
from skillopt_async.errors import RunStopped
from skillopt_async.records.episodes import Episode, Item, Split, Trajectory
from skillopt_async.records.proposals import BatchRef
from skillopt_async.records.skills import Skill, main_text
from skillopt_async.skill.placeholders import suits_str_format
from skillopt_async.skill.text import skill_hash
from skillopt_async.store.tables import ItemScore

MOST_EPISODES = 2048  # of one batch at once; it keeps memory flat however many items there are
LAUNCHES_PER_TURN = 8  # of the event loop, so that starting a large batch does not stall the host
MOST_TIMED = 500
FORMAT_ERRORS = ("KeyError:", "IndexError:", "ValueError:")


Arrival = tuple[str, ItemScore | None]
"""An item's id and its score, which is None if it erred."""


class EpisodeBatch(NamedTuple):
    """A skill to run on some items. The journal files the episodes under ``site.path`` and the skill's hash."""

    skill: Skill
    item_ids: Sequence[str]
    site: CallSite
    seed: int
    sitting: int = 0
    """Calls that were journaled in another sitting are not reused."""
    challenger: bool = False
    """Its errors are taken as its losses, so they do not count towards ``limits.max_error_rate``."""

    @property
    def ref(self) -> BatchRef:
        return BatchRef(self.site.path, skill_hash(self.skill), tuple(self.item_ids))


class Runner:
    def __init__(
        self,
        executor: Executor,
        splits: Mapping[Split, Sequence[Item]],
        group_of: Callable[[Item], str],
        models: EpisodeModels,
        config: Config,
        notify: Callable[[str], None],
    ) -> None:
        self.finished = 0
        """Episodes run by this process."""
        self.seconds: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=MOST_TIMED))
        """By a skill's hash, how long the student took over the latest of those."""
        self.expects_template = False
        """A skill whose braces make the agent's ``str.format`` fail is then a bad candidate, and no reason to stop."""
        self.ids = {split: tuple(item["id"] for item in items) for split, items in splits.items()}
        self._items = {item["id"]: (split, item) for split, items in splits.items() for item in items}
        self._executor = executor
        self._group_of = group_of
        self._models = models
        self._journal = models.accounts.journal
        self._config = config
        workers = executor.workers
        self._places = PrioritySemaphore(workers) if workers else None
        self._most_episodes = workers or MOST_EPISODES
        self._reserve = models.accounts.budget.reserve
        self._max_error_rate = config.limits.max_error_rate
        self._erring: dict[Split, set[str]] = defaultdict(set)
        self._notify = notify
        self._mentioned: set[str] = set()

    async def episodes(self, job: EpisodeBatch) -> tuple[Episode, ...]:
        """Whole episodes, in the order of the job's items."""
        await self.scores(job)
        return await self._journal.episodes(job.ref)

    async def scores(
        self, job: EpisodeBatch, arrivals: MemoryObjectSendStream[Arrival] | None = None
    ) -> dict[str, ItemScore]:
        """Scores alone, so that transcripts need not stay in memory. Items that erred are left out."""
        known = await self.known(job)
        missing = [item_id for item_id in job.item_ids if item_id not in known]

        def record(item_id: str, score: ItemScore | None) -> None:
            if score:
                known[item_id] = score
            if arrivals:
                arrivals.send_nowait((item_id, score))

        for item_id in job.item_ids:
            if item_id in known:
                record(item_id, known[item_id])
        await self.run_in_order([(job, item_id) for item_id in missing], record)
        return {item_id: known[item_id] for item_id in job.item_ids if item_id in known}

    async def stored(self, ref: BatchRef) -> tuple[Episode, ...]:
        """Episodes that were run earlier."""
        return await self._journal.episodes(ref)

    async def known(self, job: EpisodeBatch) -> dict[str, ItemScore]:
        """What the journal has of a job, without running anything."""
        return await self._journal.scores(job.site.path, skill_hash(job.skill))

    async def known_of_items(self, job: EpisodeBatch) -> dict[str, ItemScore]:
        """The same, for the job's own items alone and in their order."""
        known = await self.known(job)
        return {item_id: known[item_id] for item_id in job.item_ids if item_id in known}

    async def run_in_order(
        self,
        episodes: Sequence[tuple[EpisodeBatch, str]],
        record: Callable[[str, ItemScore | None], None] = lambda item_id, score: None,
    ) -> list[tuple[EpisodeBatch, str]]:
        """Run each job on its item, whatever the journal has, on one budget. Gives those that wait for a batch API."""
        put_off: list[tuple[EpisodeBatch, str]] = []
        if not episodes:
            return put_off
        hashes = {skill: skill_hash(skill) for skill in {job.skill for job, _ in episodes}}
        for skill, name in hashes.items():
            await self._journal.add_skill(name, skill)

        async def work(queue: Iterator[tuple[EpisodeBatch, str]]) -> None:
            for job, item_id in queue:
                ref = BatchRef(job.site.path, hashes[job.skill], (item_id,))
                try:
                    record(item_id, await self._run_one(job, ref, item_id))
                except Deferred:
                    put_off.append((job, item_id))

        began, queue = time.monotonic(), iter(episodes)
        async with task_group() as tasks:
            for launched in range(1, min(len(episodes), self._most_episodes) + 1):
                tasks.start_soon(work, queue)
                if launched % LAUNCHES_PER_TURN == 0:
                    await anyio.lowlevel.checkpoint()
        if not episodes[0][0].site.from_reserve:
            self._reserve.note_batch(len(episodes), time.monotonic() - began)
        return put_off

    async def _run_one(self, job: EpisodeBatch, ref: BatchRef, item_id: str) -> ItemScore | None:
        if self._places is None:
            return await self._run_now(job, ref, item_id)
        async with self._places.enter(job.site.priority):
            return await self._run_now(job, ref, item_id)

    async def _run_now(self, job: EpisodeBatch, ref: BatchRef, item_id: str) -> ItemScore | None:
        split, item = self._items[item_id]
        batch, seconds = f"{ref.batch}@{job.sitting}" if job.sitting else ref.batch, self._config.env.exec_timeout
        site = job.site._replace(path=f"{batch}/{ref.skill_hash}/{item_id}")
        order = EpisodeOrder(item, split, self._group_of, job.skill, self._models, site, job.seed, seconds)
        async with self._models.accounts.budget.episode(site.path, from_reserve=site.from_reserve):
            episode, cost = await self._executor.run(order)
        await self._journal.add_episode(ref, episode, cost)
        self.finished += 1
        self.seconds[ref.skill_hash].append(cost.seconds)
        self._reserve.note_episode(cost if episode.trajectory else None, of_the_test=site.from_reserve)
        if (done := episode.trajectory) is None:
            if job.challenger:
                self._mention_once("loss", f"Item {item_id} ended in an error, which counts as a loss: {episode.error}")
            elif self._broke_template(job.skill, episode):
                self._mention_once("braces", f"The agent could not fill a candidate's braces: {episode.error}")
            else:
                self._count_error(split, episode)
            return None
        if not job.challenger:
            self._erring[split].discard(item_id)
        self._mention_setting(done)
        return ItemScore(done.hard, done.hard if done.soft is None else done.soft, done.task_type)

    def _broke_template(self, skill: Skill, episode: Episode) -> bool:
        suspect = self.expects_template and (episode.error or "").startswith(FORMAT_ERRORS)
        return suspect and not suits_str_format(main_text(skill))

    def _mention_setting(self, done: Trajectory) -> None:
        """Zeros that a setting can cause look like a bad skill unless someone says so."""
        if (cause := cause_of(done, self._config)) and (setting := cause.setting):
            why = done.fail_reason if done.fail_reason.startswith(("timeout:", "truncated:")) else cause.reason
            self._mention_once(setting, f"An item scored 0 ({why}). If many do, start afresh with a larger {setting}.")

    def _mention_once(self, subject: str, message: str) -> None:
        if subject not in self._mentioned:
            self._mentioned.add(subject)
            self._notify(message)

    def _count_error(self, split: Split, episode: Episode) -> None:
        erring, size = self._erring[split], len(self.ids[split])
        if not erring:
            self._notify(f"Item {episode.id} ended in an error and is not scored: {episode.error}")
        erring.add(episode.id)
        if len(erring) > self._max_error_rate * size:
            raise RunStopped(
                f"{len(erring)} of the {size} {split} items ended in errors, which is over limits.max_error_rate "
                f"({self._max_error_rate:g}). The last was item {episode.id}: {episode.error}\n"
                "Remove the cause, or raise the limit to go on without those items.",
                cause="errors",
            )
