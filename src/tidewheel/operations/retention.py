"""Which tasks `clean --older-than` means."""

from tidewheel._core.settings import Settings
from tidewheel.engine.amend.command import Command
from tidewheel.errors import UsageError
from tidewheel.kinds.time.calendar import task_grain, task_period, task_zone
from tidewheel.operations.running import operating
from tidewheel.operations.selection import Selection, rebuild_all
from tidewheel.operations.unrecorded import since_first_trace
from tidewheel.periods.selection import ended_before
from tidewheel.task import Task

_DAY = 86400


def older_than(selection: Selection, age: str, settings: Settings) -> tuple[list[Task], list[str]]:
    """Of the chosen periods, or else of all since the class's first, those that ended longer ago than `age`."""
    family, grain = selection.cls.get_task_family(), task_grain(selection.cls)
    if grain is None:
        raise UsageError(f"{family} has no date parameter, so --older-than does not apply.")
    with operating(settings, read_only=True) as ledger:
        zone = task_zone(selection.cls)
        limit = ended_before(age, zone)
        if selection.has_periods:
            tasks, notes = selection.tasks(), list[str]()
        else:
            # With a margin, since the ledger places a plain date in the machine's zone.
            old = [ref for ref in ledger.family_references(family) if (ref.period or 0) < limit + 2 * _DAY]
            tasks, notes = rebuild_all(selection.among(old))
            last = grain.period_at(limit, zone)
            tasks += since_first_trace(selection, tasks, last, limit, Command(settings, ledger, None))
        ended = {
            task.task_id: (period.start_time, task)
            for task in tasks
            if (period := task_period(task)) and period.end_time <= limit
        }
    return [task for _, task in sorted(ended.values(), key=lambda pair: pair[0])], notes
