"""`python -m tests.promises.stored_run` makes the run directory that stands for the current format.

Run it when the format's version goes up. The directories of released formats stay as they are.
"""

import asyncio
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing

import msgspec

from skillopt_async.records.results import Process
from skillopt_async.store.checksums import seal
from skillopt_async.store.tables import FORMAT_VERSION, JOURNAL
from tests.promises.release import STORED, refuse_to_overwrite
from tests.support.topics import run

CURRENT = STORED / f"format_{FORMAT_VERSION}"
# Every kind of verdict, and a budget that stops the run in its last epoch, so that resuming has work to do.
SMALL = ("env.limit=8", "train.num_epochs=3", "train.batch_size=4", "optimizer.use_meta_reflect=true")
SETTINGS = {
    "format_1": SMALL,
    "format_2": (*SMALL, "pipeline.preset=fast", "pipeline.pooled_steps=1", "optimizer.learning_rate=2"),
}
BUDGET = "budget.max_student_calls=110"


def main():
    refuse_to_overwrite(CURRENT)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        made = asyncio.run(run("run", *SETTINGS[CURRENT.name], BUDGET, "env.workers=1"))
        assert made.result.stop_reason != "completed" and made.result.best_step
        with closing(sqlite3.connect(made.folder / JOURNAL, isolation_level=None)) as journal:
            nowhere = seal(msgspec.json.encode(Process(pid=0, cwd=".")))
            journal.execute("UPDATE meta SET value = ? WHERE key = 'process'", (nowhere,))
            journal.execute("VACUUM")  # which also drops the old value from the free pages
        assert scratch.encode() not in (made.folder / JOURNAL).read_bytes()
        CURRENT.mkdir(parents=True, exist_ok=True)
        for name in (JOURNAL, "best_skill.md", "history.json"):  # the other files are made again from the journal
            shutil.copy(made.folder / name, CURRENT)


if __name__ == "__main__":
    main()
