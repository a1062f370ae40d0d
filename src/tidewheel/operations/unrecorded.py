"""Finds a class's old periods by their files, which need no record to be old."""

import os
from collections.abc import Sequence
from typing import Any

from tidewheel.engine.amend.clean import have_traces
from tidewheel.engine.amend.command import Command
from tidewheel.kinds.time.calendar import date_parameter_name, task_period, tasks_at
from tidewheel.local_target import LocalTarget
from tidewheel.operations.selection import Selection
from tidewheel.operations.variants import Window, periods_in, significant_values, variants_of
from tidewheel.periods import Period
from tidewheel.task import Task

_DAY = 86400
_LONGEST_GAP, _LONGEST_GAP_IN_PERIODS = 400 * _DAY, 10_000
_ALWAYS_SEARCHED = 3653 * _DAY
_MOST_STRETCHES = 100
_MOST_VARIANTS = 10_000
_DIGITS = "0123456789"


def since_first_trace(
    selection: Selection, recorded: Sequence[Task], last: Period, limit: float, command: Command
) -> list[Task]:
    """Each variant's tasks up to `limit`, from its first with a record or a file. `last` is the period at `limit`."""
    cls, length = selection.cls, last.end_time - last.start_time
    latest = variants_of(selection, Window(limit - length, limit), command.ledger, _MOST_VARIANTS)[0]
    grain = next((variant.grain for variant in latest if variant.grain), None)
    if grain is None or (date_name := date_parameter_name(cls)) is None:
        return []
    search = _Search(cls, date_name, command)
    for task in recorded:
        search.add(task, has_trace=True)
    for variant in latest:
        search.add(variant.tasks[0], has_trace=False)
    # It goes back `at_least`, and until a whole stretch has nothing.
    stretch = max(2 * length, min(_LONGEST_GAP, _LONGEST_GAP_IN_PERIODS * length))
    at_least = min(_ALWAYS_SEARCHED, _LONGEST_GAP_IN_PERIODS * length)
    searched: list[Period] = []
    for n in range(_MOST_STRETCHES):
        window = Window(limit - (n + 1) * stretch, limit - n * stretch)
        if not (periods := periods_in(cls, grain, window)):
            break
        searched[:0] = periods
        search.look_in(periods)
        if (n + 1) * stretch >= at_least and not any(
            window.start <= start < window.end for start in search.starts
        ):
            break
    return search.tasks_from_first(searched)


class _Search:
    def __init__(self, cls: type[Task], date_name: str, command: Command) -> None:
        self._cls, self._date_name, self._command = cls, date_name, command
        self._variants: dict[str, dict[str, Any]] = {}
        self._firsts: dict[str, float] = {}
        self.starts: set[float] = set()
        """Of the periods that have a trace."""

    def add(self, task: Task, has_trace: bool) -> None:
        key = repr(significant_values(task))
        if key not in self._variants:
            self._variants[key] = {n: value for n, value in task.param_kwargs.items() if n != self._date_name}
        if has_trace and (period := task_period(task)):
            self.starts.add(period.start_time)
            self._firsts[key] = min(period.start_time, self._firsts.get(key, period.start_time))

    def tasks_from_first(self, periods: Sequence[Period]) -> list[Task]:
        return [
            task
            for key, first in self._firsts.items()
            for task in self._tasks(self._variants[key], [p for p in periods if p.start_time >= first])
        ]

    def look_in(self, periods: Sequence[Period]) -> None:
        """Making a task costs far more than looking for a file, so only one variant's are all made."""
        model = self._paths(next(iter(self._variants.values())), periods)
        for values in list(self._variants.values()):
            tasks = self._tasks(values, self._likely(values, periods, model))
            for task, has_trace in zip(
                tasks, have_traces(self._command, tasks) if tasks else (), strict=True
            ):
                if has_trace:
                    self.add(task, has_trace)

    def _tasks(self, values: dict[str, Any], periods: Sequence[Period]) -> list[Task]:
        return tasks_at(self._cls, self._date_name, periods, values)

    def _paths(self, values: dict[str, Any], periods: Sequence[Period]) -> list[list[str]] | None:
        """For each period. None unless all outputs are plain local files or folders."""
        locate, found = self._command.graph.addresses.locate, list[list[str]]()
        for task in self._tasks(values, periods):
            try:
                targets = locate(task, [], True)[0]
            except Exception:  # `have_traces` tells of it
                return None
            paths = [
                t.path for t in targets if isinstance(t, LocalTarget) and type(t).exists is LocalTarget.exists
            ]
            if not paths or len(paths) < len(targets) or (found and len(paths) != len(found[0])):
                return None
            found.append(paths)
        return found if len(found) == len(periods) else None

    def _likely(
        self, values: dict[str, Any], periods: Sequence[Period], model: list[list[str]] | None
    ) -> Sequence[Period]:
        """Those that may have a file: all, unless its paths differ from the model's only around the date."""
        picks = sorted({n * (len(periods) - 1) // 4 for n in range(5)})
        if model is None or (samples := self._paths(values, [periods[n] for n in picks])) is None:
            return periods
        if len(picks) < 2 or len(samples[0]) != len(model[0]):
            return periods
        found: set[int] = set()
        for position, own in enumerate(zip(*samples, strict=True)):
            if len(set(own)) == 1:  # a file that all periods share is a trace of none
                continue
            paths = _translated([row[position] for row in model], picks, own)
            if paths is None:
                return periods
            found.update(n for n, path in enumerate(paths) if path is None or os.access(path, os.F_OK))
        return [periods[n] for n in sorted(found)]


def _translated(model: list[str], picks: list[int], samples: Sequence[str]) -> list[str | None] | None:
    """The model's paths, with the start and the end that the samples have. None where that cannot be told."""
    (head, tail), (own_head, own_tail) = _ends([model[n] for n in picks]), _ends(samples)
    paths = [
        own_head + path[len(head) : len(path) - len(tail)] + own_tail
        if path.startswith(head) and path.endswith(tail)
        else None
        for path in model
    ]
    return paths if [paths[n] for n in picks] == list(samples) else None


def _ends(paths: Sequence[str]) -> tuple[str, str]:
    """What they all begin and end with, short of a number, which other periods may not share."""
    head = _start_of(paths)
    return head, _start_of([path[len(head) :][::-1] for path in paths])[::-1]


def _start_of(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts).rstrip(_DIGITS)  # noqa: RUF071
