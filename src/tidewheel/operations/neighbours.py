"""The tasks within a few steps of one. Unlike a lineage, this costs the same at any place in a long chain."""

from collections.abc import Sequence
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel.engine.ledger import paging
from tidewheel.kinds.time.calendar import task_period
from tidewheel.operations.lineage import LinkFinder
from tidewheel.operations.project.catalog import calendar_grain
from tidewheel.operations.running import operating
from tidewheel.operations.selection import rebuild_all
from tidewheel.operations.variants import Window
from tidewheel.periods import Period, project_zone
from tidewheel.task import Task

MOST_TASKS = 5000
"""A walk goes no further from a step that has brought it to this many."""
_VARIANTS = 20
_MOST_CANDIDATE_PERIODS = 100
_DAY = 86400


class Neighbourhood(NamedTuple):
    tasks: dict[str, Task]
    steps: dict[str, int]
    """Negative for what the task needs, positive for what needs it, and 0 for itself."""
    links: list[tuple[str, str]]
    """A requirement, and the task that requires it."""
    notes: list[str]

    def at(self, step: int) -> list[Task]:
        return [self.tasks[key] for key, steps in self.steps.items() if steps == step]

    def cut_at(self, depth: int) -> "tuple[Neighbourhood, dict[str, set[str]]]":
        """The part within `depth` steps, and for each task at its rim the neighbours that are left out."""
        steps = {key: steps for key, steps in self.steps.items() if abs(steps) <= depth}
        beyond: dict[str, set[str]] = {}
        for pair in self.links:
            for inner, outer in (pair, pair[::-1]):
                if inner in steps and outer not in steps:
                    beyond.setdefault(inner, set()).add(outer)
        links = [(source, key) for source, key in self.links if source in steps and key in steps]
        return Neighbourhood({key: self.tasks[key] for key in steps}, steps, links, self.notes), beyond


def periods_in(cls: type[Task], window: Window) -> float:
    """About how many periods of the class the window holds."""
    grain = calendar_grain(cls)
    if grain is None:
        return 1
    period = grain.period_at(window.start, project_zone())
    return (window.end - window.start) / (period.end_time - period.start_time)


def _windows_from(first: Period, count: int) -> list[Window]:
    """Each has one more of the following periods."""
    windows, last = [], first
    for _ in range(count):
        last = last.next()
        windows.append(Window(first.start_time, last.end_time))
    return windows


def neighbourhood(task: Task, classes: Sequence[type[Task]], settings: Settings, depth: int) -> Neighbourhood:
    """Dependants come from the ledger and, for the task's own period and one more a step, from the code."""
    with operating(settings, read_only=True) as ledger:
        behind = LinkFinder(settings, ledger)
        behind.add([task], lambda _: len(behind.tasks) < MOST_TASKS, depth)
        steps = {key: -distance for key, distance in behind.links().distances([task.task_id]).items()}
        links = [(other, key) for key, needed in behind.needs.items() for other in needed]
        notes = behind.links().notes()

        period, now = task_period(task), clock.now()
        windows = _windows_from(period, depth) if period else [Window(now - _DAY, now)]
        ahead = LinkFinder(settings, ledger)
        candidates = []
        for cls in classes:
            if fitting := [one for one in windows if periods_in(cls, one) <= _MOST_CANDIDATE_PERIODS]:
                candidates += ahead.likely_dependants(task, cls, fitting[-1], _VARIANTS)
        ahead.add(candidates, lambda _: True, depth=1)
        tasks, level = ahead.tasks | behind.tasks, {task.task_id}
        for step in range(1, depth + 1):
            found = paging.some_dependants(ledger, list(level), MOST_TASKS)
            found += [
                (other, key) for key, needed in ahead.needs.items() for other in level.intersection(needed)
            ]
            unknown = ledger.references([key for _, key in found if key not in tasks])
            recorded, lost = rebuild_all(list(unknown.values()))
            tasks.update({other.task_id: other for other in recorded})
            found = [(source, key) for source, key in found if key in tasks]
            level = {key for _, key in found if key not in steps}
            steps.update(dict.fromkeys(sorted(level), step))
            links += found
            notes += lost
            if len(steps) >= MOST_TASKS:
                notes.append(f"the search stopped at {len(steps):,} tasks, so there may be more")
                break
    return Neighbourhood({key: tasks[key] for key in steps}, steps, list(dict.fromkeys(links)), notes)
