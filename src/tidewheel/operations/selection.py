"""From a class, parameter values as text and a choice of periods, to tasks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from tidewheel import clock
from tidewheel._core.signature import public_text
from tidewheel._core.struct import Struct
from tidewheel._core.structure import flatten
from tidewheel._core.traits import has_period, is_wrapper
from tidewheel.engine.graph.loader import TaskLoader
from tidewheel.engine.graph.requirements import requirements_of
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import TaskRef
from tidewheel.errors import GraphError, UsageError
from tidewheel.task import Task

if TYPE_CHECKING:
    from tidewheel.periods import Period


class Selection(Struct):
    cls: type[Task]
    params: Mapping[str, str] = {}
    date: str | None = None
    first: str | None = None
    last: str | None = None
    last_n: int | None = None
    others: "tuple[Selection, ...]" = ()
    """Further tasks of the class."""

    @property
    def has_periods(self) -> bool:
        return any(choice is not None for choice in (self.date, self.first, self.last, self.last_n))

    def values(self) -> dict[str, Any]:
        signature = self.cls.task_signature()
        return {
            name: signature.parameters[name].read(text, signature.family, name)
            for name, text in self.params.items()
        }

    def tasks(self) -> list[Task]:
        return [task for selection in (self, *self.others) for task in selection._own_tasks()]

    def _own_tasks(self) -> list[Task]:
        if not self.has_periods:
            return [self.cls(**self.values())]
        from tidewheel.kinds.time.calendar import tasks_for_periods

        return tasks_for_periods(
            self.cls, self.values(), date=self.date, first=self.first, last=self.last, last_n=self.last_n
        )

    def among(self, references: Sequence[TaskRef]) -> list[TaskRef]:
        """Those that have the given values and begin in the chosen periods. Other parameters may be anything."""
        return list({r.key: r for one in (self, *self.others) for r in one._own_among(references)}.values())

    def _own_among(self, references: Sequence[TaskRef]) -> list[TaskRef]:
        parameters = self.cls.task_signature().parameters
        wanted = {name: public_text(parameters[name], value) for name, value in self.values().items()}
        if omitted := self.cls.task_signature().omitted:
            references = [ref._replace(params=omitted | ref.params) for ref in references]
        found = [ref for ref in references if wanted.items() <= ref.params.items()]
        if (span := self._own_span()) is None:
            return found
        return [ref for ref in found if ref.period is not None and span[0] <= ref.period < span[1]]

    def span(self) -> tuple[float, float] | None:
        """From the start of the first chosen period to the end of the last. None if any period will do."""
        spans = [span for one in (self, *self.others) if (span := one._own_span())]
        if len(spans) <= len(self.others):
            return None
        return min(start for start, _ in spans), max(end for _, end in spans)

    def _own_span(self) -> tuple[float, float] | None:
        if not self.has_periods:
            return None
        from tidewheel.kinds.time.calendar import task_grain, task_zone
        from tidewheel.periods import select_periods

        grain = task_grain(self.cls)
        if grain is None:
            raise UsageError(
                f"{self.cls.get_task_family()} has no date, so --date, --from, --to and --last do not apply."
            )
        periods = select_periods(
            grain,
            date=self.date,
            first=self.first,
            last=self.last,
            last_n=self.last_n,
            zone=task_zone(self.cls),
        )
        return periods[0].start_time, periods[-1].end_time


def rebuild_all(references: Sequence[TaskRef]) -> tuple[list[Task], list[str]]:
    """The recorded tasks that today's code can make again, and a sentence for each class that it cannot."""
    loader = TaskLoader()
    tasks = []
    lost: dict[str, str] = {}
    for ref in references:
        try:
            tasks.append(loader.task(ref))
        except GraphError as error:
            lost.setdefault(ref.family, str(error))
    return tasks, list(lost.values())


def still_provisional(ledger: Ledger, tasks: Sequence[Task], most_tasks: int) -> list[Task]:
    """The earlier periods whose results are provisional, of those tasks that keep up with the present.

    No later run of the same job would name them, however it spells its dates. A backfill is left to its own periods.
    """
    if not ledger.has_provisional():
        return []
    starts: dict[tuple[object, ...], float] = {}
    current: dict[tuple[object, ...], str] = {}
    for task in _with_what_they_stand_for(tasks, most_tasks):
        if period := task.task_period():
            variant = _variant(task)
            starts[variant] = min(period.start_time, starts.get(variant, period.start_time))
            if _is_current(period):
                current[variant] = task.task_family
    references = (r for family in sorted({*current.values()}) for r in ledger.provisional_references(family))
    return [
        task
        for task in rebuild_all(list(references))[0]
        if (variant := _variant(task)) in current
        and (period := task.task_period())
        and period.start_time < starts[variant]
    ]


def _is_current(period: "Period") -> bool:
    """It is the last that has ended, or a later one."""
    return clock.now() < period.next().end_time


def _with_what_they_stand_for(tasks: Sequence[Task], most_tasks: int) -> list[Task]:
    """A task with no period or no outputs leaves no provisional result of its own for each period."""
    found, seen = list(tasks), {task.task_id for task in tasks}
    for task in islice(found, most_tasks):  # grows as it goes
        with suppress(Exception):  # the run reports it
            if is_wrapper(task) or not has_period(task) or not flatten(task.output()):
                new = {
                    other.task_id: other for other in requirements_of(task)[0] if other.task_id not in seen
                }
                seen.update(new)
                found += new.values()
    return found


def _variant(task: Task) -> tuple[object, ...]:
    """The same for a task in every period."""
    parameters = task.task_signature().parameters.items()
    values = (
        public_text(p, task.param_kwargs[name])
        for name, p in parameters
        if p.significant and not p.names_period and name != "date_range"
    )
    return (task.task_family, *values)


def recorded_dependants(ledger: Ledger, tasks: Sequence[Task]) -> tuple[list[Task], list[str]]:
    """All that was built on these tasks, directly or not, as `rebuild_all` gives it."""
    return built_on(ledger, [task.task_id for task in tasks])


def built_on(ledger: Ledger, ids: Sequence[str]) -> tuple[list[Task], list[str]]:
    named = set(ids)
    found: dict[str, None] = {}
    level = list(named)
    while level:
        level = [key for key in ledger.dependants(level) if key not in found and key not in named]
        found.update(dict.fromkeys(level))
    references = sorted(ledger.references(list(found)).values(), key=lambda ref: (ref.period or 0, ref.key))
    dependants, lost = rebuild_all(references)
    written_over = _written_over(
        ledger, [task for task in dependants if type(task).complete is Task.complete]
    )
    return [task for task in dependants if task.task_id not in written_over], lost


def _written_over(ledger: Ledger, tasks: Sequence[Task]) -> set[str]:
    """The ids of those whose path another task has written since, so that they are left alone."""
    records = {
        key: r for key, r in ledger.records([task.task_id for task in tasks]).items() if not r.in_place
    }
    owners = ledger.owners([address for record in records.values() for address in record.addresses])
    rivals = {
        key: {owners[address] for address in record.addresses if address in owners} - {key, *record.inputs}
        for key, record in records.items()
    }
    theirs = ledger.records(list({rival for found in rivals.values() for rival in found}))
    return {
        key
        for key, record in records.items()
        if any(rival in theirs and theirs[rival].digests != record.digests for rival in rivals[key])
    }
