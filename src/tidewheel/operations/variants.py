"""Which tasks of a class there are in a window of time. Parameters other than the date come from the ledger."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tidewheel._core.redaction import MASK, TAGGED, redact_parameter
from tidewheel._core.signature import public_text
from tidewheel._core.task_periods import parameter_grain
from tidewheel.configuration import ABSENT
from tidewheel.engine.graph.loader import reference_to
from tidewheel.engine.ledger import Ledger, lookups
from tidewheel.engine.ledger.rows import TaskRef
from tidewheel.errors import UsageError
from tidewheel.kinds.time.calendar import (
    date_parameter_name,
    task_period,
    task_zone,
    tasks_at,
)
from tidewheel.kinds.time.tasks import TaskRange
from tidewheel.operations.project.catalog import calendar_grain
from tidewheel.operations.selection import Selection, rebuild_all
from tidewheel.parameter.dates import DateIntervalParameter
from tidewheel.periods import Grain, Period, periods_between, read_date
from tidewheel.task import Task

_RECENT = 2000
"""How many of a class's latest records and attempts are searched for variants, beyond the window's own."""
_RECENT_PER_VARIANT = 10  # a caller that wants few variants is spared the whole search
_ZONE_SLACK = 2 * 86400  # the ledger places a plain date in the machine's zone, not the project's

Wanted = Callable[[str], bool]
"""Is given a variant's label."""


class Window(NamedTuple):
    """From `start` up to `end`, in seconds since the epoch. A period that overlaps it belongs to it."""

    start: float
    end: float

    def touches(self, period: Period) -> bool:
        return period.start_time < self.end and self.start < period.end_time


class Variant(NamedTuple):
    params: dict[str, str]
    """The significant values that its tasks share, as text."""
    grain: Grain | None
    """None if its tasks have no period, or periods of their own choosing."""
    tasks: list[Task]


def variants_of(
    selection: Selection, window: Window, ledger: Ledger, most: int, wanted: Wanted | None = None
) -> tuple[list[Variant], list[str]]:
    """At most `most` wanted variants of the class that have the selection's values, and notes on the rest."""
    cls = selection.cls
    grain, date_name = calendar_grain(cls), date_parameter_name(cls)
    selection = Selection(cls, {name: text for name, text in selection.params.items() if name != date_name})
    if _has_irregular_periods(cls):
        return _recorded_in(selection, window, ledger)
    if grain is None or date_name is None:
        found, notes = _distinct_values(selection, None, None, ledger, most, wanted)
        tasks = [cls(**values) for values in found]
        return [Variant(significant_values(task), None, [task]) for task in tasks], notes
    periods = periods_in(cls, grain, window)
    if not periods:
        return [], []
    span = Window(periods[0].start_time, periods[-1].end_time)
    found, notes = _distinct_values(selection, date_name, span, ledger, most, wanted)
    rows = [tasks_at(cls, date_name, periods, values) for values in found]
    return [Variant(significant_values(tasks[0]), grain, tasks) for tasks in rows], notes


def variant_label(family: str, params: Mapping[str, str]) -> str:
    values = ", ".join(f"{name}={text}" for name, text in params.items())
    return f"{family}({values})" if values else family


def values_of(cls: type[Task], name: str, window: Window, ledger: Ledger) -> set[str]:
    """Those that a parameter has had in the window or lately, and its default."""
    found = {ref.params[name] for ref in _known(Selection(cls), window, ledger) if name in ref.params}
    parameter = cls.task_signature().parameters[name]
    default = parameter.fallback(cls.get_task_family(), name)
    return (
        found
        if default is ABSENT or default is None
        else {*found, redact_parameter(public_text(parameter, default))}
    )


def _has_irregular_periods(cls: type[Task]) -> bool:
    parameters = [parameter for _, parameter in cls.get_params() if parameter.significant]
    dates = [parameter for parameter in parameters if parameter_grain(parameter)]
    if issubclass(cls, TaskRange) or sum(parameter.default is ABSENT for parameter in dates) > 1:
        return True
    return not dates and any(isinstance(parameter, DateIntervalParameter) for parameter in parameters)


def periods_in(cls: type[Task], grain: Grain, window: Window) -> list[Period]:
    zone, start = task_zone(cls), window.start
    first = getattr(cls, "first_period", None)
    if first is not None and not hasattr(first, "__get__"):
        start = max(start, read_date(first, zone).start_time)
    if start >= window.end:
        return []
    return periods_between(grain, Period.instant(start, zone), Period.instant(window.end - 0.5, zone), zone)


def _significant(task: Task, leave_out: str | None = None) -> dict[str, str]:
    parameters = task.task_signature().parameters
    texts = reference_to(task).params
    return {name: text for name, text in texts.items() if name != leave_out and parameters[name].significant}


def significant_values(task: Task) -> dict[str, str]:
    """Those that make its variant."""
    return _significant(task, date_parameter_name(type(task)))


def _known(
    selection: Selection, window: Window | None, ledger: Ledger, recent: int = _RECENT
) -> list[TaskRef]:
    """What was tried lately comes first, so that a failure is never among the variants left out."""
    family = selection.cls.get_task_family()
    found = lookups.latest_unsuccessful(ledger, family, _RECENT) + lookups.latest_attempted(
        ledger, family, recent
    )
    recorded = lookups.recorded_among(ledger, [ref.key for ref in found])
    found.sort(key=lambda ref: ref.key in recorded)
    if window is None:
        found += lookups.latest_recorded(ledger, family, _RECENT)
    else:
        found += ledger.family_references(family, window.start - _ZONE_SLACK, window.end + _ZONE_SLACK)
        # A variant that has stopped running has nothing in the window, and is the one to see.
        found += lookups.latest_recorded(ledger, family, recent, before=window.start)
    return selection.among(found)


def _distinct_values(
    selection: Selection, date_name: str | None, window: Window | None, ledger: Ledger, most: int,
    wanted: Wanted | None,
) -> tuple[list[dict[str, Any]], list[str]]:  # fmt: skip
    cls, given = selection.cls, selection.values()
    family = cls.get_task_family()
    free = {name: p for name, p in cls.get_params() if name != date_name and name not in given}
    fallbacks = {name: parameter.fallback(family, name) for name, parameter in free.items()}
    needed = [name for name, value in fallbacks.items() if value is ABSENT]
    varying = [name for name, parameter in free.items() if parameter.significant]
    distinct: dict[tuple[str | None, ...], Mapping[str, str]] = {}
    if varying or needed:
        recent = _RECENT if given or wanted else min(_RECENT, _RECENT_PER_VARIANT * most)
        for ref in _known(selection, window, ledger, recent):
            distinct.setdefault(tuple(map(ref.params.get, varying)), ref.params)
    has_run = bool(distinct)
    for key, texts in list(distinct.items()) if wanted else ():
        shown = {name: texts[name] for name in (*given, *varying) if name in texts}
        if wanted and not wanted(variant_label(family, shown)):
            del distinct[key]
    found: dict[str, dict[str, Any]] = {}
    notes = []
    for texts in list(distinct.values())[:most]:
        try:
            names = [name for name in (*varying, *needed) if name in texts]
            values = {name: _value_again(cls, name, texts[name]) for name in names}
        except UsageError as error:
            notes.append(f"A variant of {family} is left out. {error}")
            continue
        if values.keys() >= set(needed):
            found[repr({**fallbacks, **values})] = {**values, **given}
    if len(distinct) > most:
        notes.append(f"{family} has more than {most:,} variants. Choose among them with {_flags(varying)}.")
    if needed and not found and not notes and not (wanted and has_run):
        notes.append(f"{family} needs {_flags(needed)}, and no run has given any yet.")
    return [found[key] for key in sorted(found)] or ([] if needed else [given]), notes


def _value_again(cls: type[Task], name: str, text: str) -> Any:
    """A recorded value. One with a password was stored masked, so only the settings can supply it."""
    family, parameter = cls.get_task_family(), cls.task_signature().parameters[name]
    if MASK not in text.replace(TAGGED, ""):
        return parameter.read(text, family, name)
    value = parameter.fallback(family, name)
    if value is ABSENT or redact_parameter(public_text(parameter, value)) != text:
        raise UsageError(f"The password in {text} is not stored. Give the value with {_flags([name])}.")
    return value


def _flags(names: list[str]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in names)


def _recorded_in(selection: Selection, window: Window, ledger: Ledger) -> tuple[list[Variant], list[str]]:
    """Nothing says which ranges there should be, so these are the ones that were run."""
    references = {ref.key: ref for ref in _known(selection, window, ledger)}
    tasks, notes = rebuild_all(sorted(references.values(), key=lambda ref: (ref.period or 0, ref.key)))
    tasks = [task for task in tasks if (period := task_period(task)) is None or window.touches(period)]
    if not tasks:
        notes.append(f"{selection.cls.get_task_family()} runs over ranges, and none was run in this window.")
    return [Variant(_significant(task), None, [task]) for task in tasks], notes
