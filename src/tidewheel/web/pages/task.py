"""One task: its verdict, its neighbours, its attempts and its versions."""

from collections.abc import Sequence
from typing import NamedTuple

from tidewheel._core.checks import checks_of
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import headline
from tidewheel.errors import GraphError, TidewheelError, UsageError
from tidewheel.kinds.time.calendar import date_parameter_name, task_period, tasks_at
from tidewheel.operations import browsing
from tidewheel.operations.advice import ways_out
from tidewheel.operations.kept import Kept, bytes_in, kept_versions
from tidewheel.operations.lateness import lateness
from tidewheel.operations.neighbours import neighbourhood
from tidewheel.operations.outlook import if_asked_for
from tidewheel.operations.project.catalog import calendar_grain, describe_class
from tidewheel.operations.reports import Reason, State, Why, reference_to
from tidewheel.operations.status import Cell, Window, cells_of
from tidewheel.operations.summary import because
from tidewheel.parameter.base import ParameterVisibility
from tidewheel.task import Task, flatten
from tidewheel.web import looks
from tidewheel.web.drawing.charts import plot
from tidewheel.web.links import link, task_link
from tidewheel.web.messages import Answer
from tidewheel.web.pages.causes import cause_behind
from tidewheel.web.pages.concerns import can_be_given_up
from tidewheel.web.pages.versions import compared
from tidewheel.web.pages.visit import Visit

_ATTEMPTS = 15
_LOG_BYTES = 6000
_LISTED_OF_A_CLASS = 8
_VERSIONS = 20
_COMPARED_UNASKED = 2_000_000
"""In bytes. Anything larger waits for a click."""
_NOT_ATTEMPTS = ("accepted", "retired", "cleaned", "restored", "checked")


class Outlook(NamedTuple):
    case: str
    state: State
    why: str
    """What the calendar's reasons do not say already."""
    ways_out: list[str]


class Kin(NamedTuple):
    """Tasks of one class."""

    family: str
    counts: dict[str, int]
    listed: list[Cell]
    left_out: int
    href: str
    """Their stretch of the calendar."""


def calendar_link(cells: Sequence[Cell]) -> str:
    periods = [cell.period for cell in cells if cell.period]
    query: dict[str, object] = {"q": cells[0].report.family, "rows": "all"}
    if periods:
        last = max(period.last_instant for period in periods).date()
        query |= {
            "to": last,
            "days": min(365, (last - min(period.start for period in periods).date()).days + 1),
        }
    return link("/", query)


def _row_link(cell: Cell) -> str:
    words = [cell.report.family, *looks.other_values(cell).values()]
    return link("/", {"q": " ".join(words), "to": cell.period and cell.period.last_instant.date()})


def _verbs(cell: Cell, look: str) -> list[str]:
    """The actions that can do something for it."""
    if cell.report.is_external:
        return ["accept"] if can_be_given_up(cell) else []
    if look == "gap" or any(reason.why is Why.MISSED for reason in cell.reasons):
        return []
    is_to_make = look in ("missing", "waiting", looks.NOT_DUE)
    return [*["backfill"] * is_to_make, "rerun", *["accept"] * (look in looks.TROUBLE)]


def in_order(cells: Sequence[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: (cell.period.start_time if cell.period else 0, cell.report.key))


def _by_class(tasks: Sequence[Task], settings: Settings) -> list[Kin]:
    families: dict[str, list[Cell]] = {}
    for cell in cells_of(tasks, settings) if tasks else ():
        families.setdefault(cell.report.family, []).append(cell)
    found = []
    for family, cells in families.items():
        worst = sorted(in_order(cells), key=lambda cell: looks.WORST_FIRST.index(looks.of_cell(cell)))
        listed, counts = in_order(worst[:_LISTED_OF_A_CLASS]), looks.tally(map(looks.of_cell, cells))
        found.append(Kin(family, counts, listed, len(cells) - len(listed), calendar_link(cells)))
    return found


def _adjacent(task: Task) -> dict[str, tuple[str, str]]:
    """The label and the link of the periods before and after."""
    cls, period = type(task), task_period(task)
    name = date_parameter_name(cls)
    if not (period and period.grain and name and calendar_grain(cls)):
        return {}
    others = {key: value for key, value in task.param_kwargs.items() if key != name}
    found = {}
    for side, other in (("prev", period.previous()), ("next", period.next())):
        try:
            found[side] = (other.label, task_link(reference_to(tasks_at(cls, name, [other], others)[0])))
        except Exception:  # the class does not take that period
            continue
    return found


def _outlooks(cell: Cell, settings: Settings) -> list[Outlook]:
    """As a plan has it. A missing result is made when it is asked for, and may be merely noted otherwise."""
    asked, unasked = if_asked_for(cell.report.task, settings), cell.report
    cases = [("If a run asks for it", asked)] if asked else []
    is_noted = unasked.state is State.NOTED and unasked.has_record and not unasked.is_complete
    if is_noted and asked and asked.state is not State.NOTED:
        cases.append(("If a run only asks for what was built on it", unasked))
    return [
        Outlook(case, report.state, _unless_said(report.reasons, cell), ways_out([report], settings))
        for case, report in cases
    ]


def _unless_said(reasons: Sequence[Reason], cell: Cell) -> str:
    return because([reason for reason in reasons if reason not in cell.reasons])


def _missed_due_time(cell: Cell, settings: Settings) -> float | None:
    if cell.period is None:
        return None
    window, task = Window(cell.period.start_time, cell.period.end_time), cell.report.task
    for late in lateness([type(task)], settings, window=window).late:
        for other, due in zip(late.cells, late.due_times, strict=True):
            if other.report.key == cell.report.key:
                return due
    return None


def _is_quick_to_compare(task: Task, versions: Sequence[Kept]) -> bool:
    sizes = [*(kept.size for kept in versions), *map(bytes_in, flatten(task.output()))]
    return all(size is not None and size <= _COMPARED_UNASKED for size in sizes)


def show(visit: Visit) -> Answer:
    settings, (task,) = visit.settings, visit.selection().tasks()
    (cell,) = cells_of([task], settings)
    report, near = cell.report, neighbourhood(task, visit.catalog.classes, settings, depth=1)
    before = visit.number("before")
    attempts = browsing.attempts_of(task, settings, _ATTEMPTS, before)
    latest = next((attempt for attempt in attempts.items if attempt.outcome not in _NOT_ATTEMPTS), None)
    timings, notes, look = browsing.timings(task, settings), near.notes, looks.of_cell(cell)
    try:
        outlooks = _outlooks(cell, settings) if look in (*looks.TROUBLE, "retired") else []
    except (GraphError, UsageError) as error:
        outlooks, notes = [], [*notes, f"what a run would do is not shown: {headline(str(error))}"]
    versions, older_versions, change = list[Kept](), 0, None
    try:
        if report.addresses and not report.is_wrapper:
            versions, older_versions = kept_versions(task, settings, _VERSIONS)
        if versions and look != "running" and _is_quick_to_compare(task, versions):
            change = compared(task, settings)[0]
    except (TidewheelError, OSError) as error:
        notes = [*notes, f"its versions cannot be {'compared' if versions else 'read'}: {error}"]
    return visit.page(
        "task.html",
        cell=cell,
        report=report,
        look=look,
        cause=cause_behind(cell),
        verbs=_verbs(cell, look),
        outlooks=outlooks,
        due=_missed_due_time(cell, settings) if look in looks.TROUBLE else None,
        errors=visit.broken(),
        entry=describe_class(type(task), settings),
        secrets=[name for name, p in task.get_params() if p.visibility == ParameterVisibility.PRIVATE],
        outputs=list(zip(report.addresses, report.digests, strict=False)),
        adjacent=_adjacent(task),
        calendar=_row_link(cell),
        needs=_by_class(near.at(-1), settings),
        needed_by=_by_class(near.at(1), settings),
        notes=notes,
        attempts=attempts,
        latest=None if before else latest,
        log=browsing.read_log_piece(settings, latest, _LOG_BYTES) if latest else None,
        plot=plot(timings) if len(timings) > 1 else None,
        versions=versions,
        older_versions=older_versions,
        change=change,
        checks=checks_of(type(task).code_class()),
        checked=None if before else next((one for one in attempts.items if "checks" in one.detail), None),
    )
