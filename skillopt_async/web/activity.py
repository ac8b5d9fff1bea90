"""Views of a run at work: its pipeline, its rate limits, its budget and its log."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from skillopt_async.config.stages import STAGES
from skillopt_async.records.events import Judged, Load, Progress, Started
from skillopt_async.records.usage import Spend
from skillopt_async.report import wording
from skillopt_async.report.overview import Overview
from skillopt_async.store.reader import read_log

ALWAYS_SHOWN = ("rollout", "reflect", "merge", "rank", "waiting", "gate")
WINDOW_SECONDS = 60
LOG_LINES = 200


class Gauge(NamedTuple):
    name: str
    used: float
    limit: float | None
    text: str


class LogLine(NamedTuple):
    time: str
    tone: str
    text: str


def lanes(run: Overview) -> dict[str, tuple[str, ...]]:
    """The stages in the order of work, and then any work that runs beside them."""
    inside, screens = run.progress.stages, run.setting("pipeline", "screen")
    usual = [*ALWAYS_SHOWN, *["screen"] * (run.setting("pipeline", "preset") == "fast" if screens is None else screens)]
    order = (*STAGES, "waiting", "update", "gate")
    return {stage: () for stage in order if stage in usual or stage in inside} | inside


def budget(run: Overview, spend: Spend) -> Iterator[Gauge]:
    progress = run.progress
    used = {
        "max_usd": ("Dollars", spend.usd, "${:,.2f}"),
        "max_student_calls": ("Student calls", progress.loads.get("student", Load()).calls, "{:,.0f}"),
        "max_tokens": ("Tokens", spend.total_tokens, "{:,.0f}"),
        "max_minutes": ("Minutes", progress.seconds / 60, "{:,.1f}"),
    }
    for key, (name, amount, form) in used.items():
        if cap := run.setting("budget", key):
            yield Gauge(name, amount, cap, f"{form.format(amount)} of {form.format(cap)}")


class Throughput:
    """A run records only totals, so rates come from the totals that we have seen in the last minute."""

    def __init__(self) -> None:
        self._seen: dict[str, list[Progress]] = {}

    def of(self, name: str, now: Progress) -> dict[str, list[Gauge]]:
        earlier = [seen for seen in self._seen.get(name, ()) if 0 < now.seconds - seen.seconds <= WINDOW_SECONDS]
        self._seen[name] = [*earlier, now]
        then = earlier[0] if earlier else Progress()  # at first sight, the whole run's average
        minutes = max(now.seconds - then.seconds, 1) / 60
        rates = {}
        for role, load in now.loads.items():
            before = then.loads.get(role, Load())
            rates[role] = [
                _rate("Requests", (load.calls - before.calls) / minutes, load.rpm),
                _rate("Tokens", (load.tokens - before.tokens) / minutes, load.tpm),
            ]
        return rates


def _rate(name: str, rate: float, limit: float | None) -> Gauge:
    rate = max(0, rate)
    return Gauge(f"{name} a minute", rate, limit, f"{rate:,.0f} of {limit:,.0f}" if limit else f"{rate:,.0f}")


def log(folder: Path) -> list[LogLine]:
    """The newest first."""
    lines = []
    for entry in reversed(read_log(folder, LOG_LINES)):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            time = datetime.fromisoformat(entry["timestamp"]).astimezone().strftime("%H:%M:%S")
            lines.append(LogLine(time, *_in_words(entry)))
    return lines


def _in_words(entry: Mapping[str, Any]) -> tuple[str, str]:
    match entry["event"]:
        case "started":
            return "", wording.started(msgspec.convert(entry, Started))
        case "judged":
            return "good" * ("accept" in entry["action"]), wording.judged(msgspec.convert(entry, Judged))
        case "notice":
            return "warn", entry["message"]
        case "finished":  # at a budget too
            return "", "The run ended."
    ending = f"{entry['event']}. {entry.get('message', '')}".strip()
    return "bad" * (entry.get("level") == "error"), ending[:1].upper() + ending[1:]
