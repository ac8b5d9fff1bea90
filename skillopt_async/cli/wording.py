"""A run's progress in one line of a terminal."""

from collections.abc import Sequence

from skillopt_async.records.events import Progress
from skillopt_async.records.names import slot_title
from skillopt_async.report.wording import duration, percent, spending, stage_title, waiting


def progress(event: Progress) -> str:
    where = f"step {event.step}/{event.total_steps}" if event.total_steps else f"{event.episodes:,} items done"
    if event.per_second is not None:
        where = f"{event.episodes:,}{f'/{event.total_episodes:,}' * bool(event.total_episodes)} rows"
        where += f", {event.per_second:,.1f} a second"
    parts = [where, f"best {percent(event.best_score)}" * (event.best_score is not None), spending(event.spend)]
    left = "" if event.seconds_left is None else f", about {duration(event.seconds_left)} left"
    return " | ".join(filter(None, [*parts, duration(event.seconds) + left]))


def waits(event: Progress) -> list[str]:
    """Roles on one endpoint have the same wait, which is told once."""
    return list({wait.reason: waiting(wait) for load in event.loads.values() if (wait := load.wait)}.values())


def stages(event: Progress) -> str:
    def told(stage: str, names: Sequence[str]) -> str:
        title, inside = stage_title(stage), ", ".join(slot_title(name).lower() for name in names)
        return inside.capitalize() if stage == "survey" or inside == title.lower() else f"{title}: {inside}"

    return "  ".join(told(stage, names) for stage, names in event.stages.items())
