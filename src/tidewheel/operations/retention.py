"""Which tasks `clean --older-than` means."""

from tidewheel._core.settings import Settings
from tidewheel.engine.amend.clean import have_traces
from tidewheel.engine.amend.command import Command
from tidewheel.errors import UsageError
from tidewheel.kinds.time.calendar import task_grain, task_period, task_zone
from tidewheel.operations.running import operating
from tidewheel.operations.selection import Selection, rebuild_all
from tidewheel.operations.variants import Window, variants_of
from tidewheel.periods.selection import ended_before
from tidewheel.task import Task

_DAY = 86400
_LONGEST_GAP, _LONGEST_GAP_IN_PERIODS = 400 * _DAY, 10_000
_ALWAYS_SEARCHED = 3653 * _DAY
_MOST_STRETCHES = 100
_MOST_VARIANTS = 10_000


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
            length = last.end_time - last.start_time
            stretch = max(2 * length, min(_LONGEST_GAP, _LONGEST_GAP_IN_PERIODS * length))
            at_least = min(_ALWAYS_SEARCHED, _LONGEST_GAP_IN_PERIODS * length)
            tasks += _unrecorded(selection, limit, stretch, at_least, Command(settings, ledger, None))
        ended = {
            task.task_id: (period.start_time, task)
            for task in tasks
            if (period := task_period(task)) and period.end_time <= limit
        }
    return [task for _, task in sorted(ended.values(), key=lambda pair: pair[0])], notes


def _unrecorded(
    selection: Selection, limit: float, stretch: float, at_least: float, command: Command
) -> list[Task]:
    """Files need no record to be old. The search goes back `at_least`, and until a whole stretch has nothing."""
    rows: dict[str, list[tuple[Task, bool]]] = {}
    for n in range(_MOST_STRETCHES):
        window = Window(limit - (n + 1) * stretch, limit - n * stretch)
        has_news = False
        for variant in variants_of(selection, window, command.ledger, _MOST_VARIANTS)[0]:
            traces = have_traces(command, variant.tasks)
            rows[repr(variant.params)] = [
                *zip(variant.tasks, traces, strict=True),
                *rows.get(repr(variant.params), ()),
            ]
            has_news = has_news or any(traces)
        if not has_news and (n + 1) * stretch >= at_least:
            break
    firsts = {
        key: next((n for n, (_, seen) in enumerate(row) if seen), len(row)) for key, row in rows.items()
    }
    return [task for key, row in rows.items() for task, _ in row[firsts[key] :]]
