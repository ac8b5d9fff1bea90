"""What an engine owns for all its jobs: the endpoints, and one budget."""

import asyncio
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from skillopt_async.backends.spend.ledger import Ledger
from skillopt_async.config.schema import Config
from skillopt_async.engine.routes import Endpoints
from skillopt_async.records.usage import Spend


class EngineCore:
    """Jobs use this. Hosts use ``Engine``, which holds one."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.loop = asyncio.get_running_loop()
        self.endpoints = Endpoints((config.model.student, config.model.teacher, config.model.judge))
        self.ledger = Ledger(config.budget)
        self._counted: set[Hashable] = set()
        self._resuming: set[asyncio.Event] = set()

    @contextmanager
    def resuming(self) -> Iterator[asyncio.Event]:
        """For a run with earlier spending, which sets the event once that is counted."""
        self._resuming.add(counted := asyncio.Event())
        try:
            yield counted
        finally:
            counted.set()
            self._resuming.remove(counted)

    async def all_counted(self) -> None:
        """Of runs that resume together, the quickest would otherwise spend what the others already have."""
        for counted in list(self._resuming) if self.ledger.caps else ():
            await counted.wait()

    def count_earlier(self, job: Hashable, spent: Mapping[str, Spend]) -> None:
        """Take in, once, what a job spent before it came here. Otherwise each restart would renew the budget."""
        if job not in self._counted:
            self._counted.add(job)
            for role, spend in spent.items():
                self.ledger.add(role, spend)


@asynccontextmanager
async def open_engine(config: Config) -> AsyncIterator[EngineCore]:
    engine = EngineCore(config)
    try:
        yield engine
    finally:
        await engine.endpoints.close()
