"""What a class declares about time, and what follows from that for one task at one moment."""

import math
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from tidewheel._core.settings import read_seconds
from tidewheel._core.struct import Struct
from tidewheel.errors import UsageError
from tidewheel.parameter.base import Parameter
from tidewheel.task import Task

if TYPE_CHECKING:
    from tidewheel.periods.period import Period

_DECLARATIONS = ("snapshot", "max_lateness", "settles_after", "max_age", "runs_ahead", "rebuild_since")
_NEEDING_A_PERIOD = ("snapshot", "settles_after", "runs_ahead", "rebuild_since")
_PLAIN = str | int | float | timedelta | date
_USUAL_LATENESS = 3600.0
_JITTER = 30.0  # or a daily job that starts a second sooner than yesterday would skip a day


class Rules(Struct):
    snapshot: bool = False
    max_lateness: float = _USUAL_LATENESS
    settles_after: float | None = None
    max_age: float | None = None
    runs_ahead: bool = False
    rebuild_since: object = None

    @property
    def is_source(self) -> bool:
        """Whatever it requires."""
        return self.snapshot or self.runs_ahead or self.settles_after is not None or self.max_age is not None


class Timing(Struct):
    """Of a source. Each text completes a sentence of `Why`."""

    not_begun: str | None = None
    missed: str | None = None
    """A snapshot can no longer be taken."""
    provisional_until: str | None = None
    """For the result that it has."""
    due: str | None = None
    """Why that result is to be made again."""
    partial: str | None = None
    """That result was made during its period, which is now over, and nothing says that this is right."""
    undated: str | None = None
    """A run would file what a server says now under this period, and under a later one too."""


def rules_vary(cls: type[Task]) -> bool:
    """Whether properties may give each task its own."""
    values = (getattr(cls, name) for name in _DECLARATIONS)
    return any(hasattr(value, "__get__") and not isinstance(value, Parameter) for value in values)


def rules_of(task: Task, has_period: bool) -> Rules:
    family = task.task_family
    if not hasattr(type(task).due, "__get__"):  # no run needs it, so a property is left until it is asked
        due_of(task, has_period)
    given = {name: value for name in _DECLARATIONS if (value := _declared(task, name)) is not None}
    if not given:
        return Rules()
    rules = Rules(**{name: _read(family, name, value) for name, value in given.items()})
    for name in _NEEDING_A_PERIOD:
        if given.get(name, False) is not False and not has_period:
            raise UsageError(
                f"{family}: {name} is about a task's period, and it has none. Derive it from TaskDay, say, or give "
                "it a date parameter. To refresh a task with no period, set max_age."
            )
    for name in ("settles_after", "runs_ahead"):
        if rules.snapshot and given.get(name, False) is not False:
            fix = "Set urls_are_dated = True, or take" if hasattr(task, "urls_are_dated") else "Take"
            raise UsageError(
                f"{family}: it is a snapshot, which sees only the present, but {name} says that it can be asked "
                f"about other times. {fix} one of them out."
            )
    if "max_lateness" in given and type(task).snapshot is False:
        raise UsageError(
            f"{family}: max_lateness applies only to a snapshot. Set snapshot = True, or take it out."
        )
    return rules


def due_of(task: Task, has_period: bool) -> float | None:
    """How long after its period's end the task must be complete."""
    if type(task).due is None or (value := _declared(task, "due")) is None:
        return None
    if isinstance(value, date) and hasattr(type(task).due, "__get__"):  # such as an invoice's
        return None
    if not has_period:
        raise UsageError(
            f"{task.task_family}: due counts from the end of a task's period, and it has none. Derive it from "
            "TaskDay, say, or give it a date parameter."
        )
    seconds: float = _read(task.task_family, "due", value)
    return seconds


def _declared(task: Task, name: str) -> object:
    """A parameter, a method or a property may have the name for a purpose of its own."""
    in_class = getattr(type(task), name)
    if isinstance(in_class, Parameter) and name != "max_lateness":
        return None
    value = getattr(task, name)
    is_anothers = hasattr(in_class, "__get__") and not isinstance(value, _PLAIN)
    return None if is_anothers or value is False else value


def _read(family: str, name: str, value: Any) -> Any:
    try:
        if name in ("snapshot", "runs_ahead"):
            if value is not True:
                raise ValueError("expected True or False")
            return value
        if name == "rebuild_since":
            from tidewheel.periods.reading import read_fixed_date

            return read_fixed_date(value)
        return read_seconds(value.total_seconds() if isinstance(value, timedelta) else value)
    except ValueError as error:
        raise UsageError(f"{family}: {name} = {value!r} cannot be used: {str(error).rstrip('.')}.") from None


def ends_before(period: "Period", since: object) -> bool:
    from tidewheel.periods.reading import read_date

    return period.end_time <= read_date(since, period.zone).start_time


def timing_of(rules: Rules, period: "Period | None", made: float | None, now: float) -> Timing:
    """`made` is when the source's result was made, if it has one."""
    limit = rules.max_age
    is_old = limit is not None and made is not None and now - made >= limit - min(limit / 100, _JITTER)
    old = f"it is older than its max_age of {_duration(limit or 0)}" if is_old else None
    if period is None:
        return Timing(due=old)
    if now < period.start_time and not rules.runs_ahead:
        return Timing(
            not_begun=f"{period} has not begun; it can run from {_shown(period.start_time, period)}"
        )
    if rules.snapshot and now >= period.end_time + rules.max_lateness:
        return Timing(missed=str(period))
    if rules.snapshot and now >= period.end_time:  # one that was taken in time beats any that is late
        return Timing()
    if rules.settles_after is None:
        is_partial = not rules.is_source and made is not None and made < period.end_time <= now
        return Timing(due=old, partial=_shown(made or 0, period) if is_partial else None)
    settled = period.end_time + rules.settles_after
    if made is None or made >= settled:
        return Timing()
    if now >= settled:
        due: str | None = "its data has settled since it was made"
    elif rules.max_age is not None:
        due = old
    else:
        due = (
            "it is provisional, and was made in an earlier period"
            if now >= _next_start(period, made)
            else None
        )
    return Timing(provisional_until=_shown(settled, period), due=due)


def _next_start(period: "Period", instant: float) -> float:
    """Of the period after the one that holds this instant. A range of days goes by the day."""
    from tidewheel.periods.grains import DAY

    return (period.grain or DAY).period_at(instant, period.zone).end_time


def _shown(instant: float, period: "Period") -> str:
    from tidewheel.periods.zones import local_time

    return local_time(instant, period.zone).isoformat(timespec="minutes")


def _duration(seconds: float) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, length = next(((u, n) for u, n in units if seconds and not math.fmod(seconds, n)), ("s", 1))
    return f"{seconds / length:g}{unit}"
