"""The home page: a row for each task and a cell for each period, and what needs attention."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel.errors import UsageError, suggest
from tidewheel.operations import browsing
from tidewheel.operations.lateness import lateness
from tidewheel.operations.neighbours import periods_in
from tidewheel.operations.status import Row, Status, status
from tidewheel.operations.variants import Window
from tidewheel.periods import DAY, HOUR, Period, project_zone, read_date
from tidewheel.task import Task
from tidewheel.web import looks
from tidewheel.web.drawing.strips import Axis, Box
from tidewheel.web.links import task_link
from tidewheel.web.messages import Answer
from tidewheel.web.pages.concerns import concerns_in, end_of, plan_of
from tidewheel.web.pages.search import Search, has_variants, read_search, split_period
from tidewheel.web.pages.visit import Visit

USUAL_DAYS = 28
_ZOOMS = {"Day": 1, "Week": 7, "4 weeks": USUAL_DAYS, "Quarter": 91, "Year": 365}
_MOST_DAYS = 732
_MOST_PERIODS = 10_000
_MOST_CELLS_OF_A_CLASS = 40_000
_MOST_ROWS_OF_A_CLASS = 30
_VARIANTS_EXAMINED = 200
VARIANTS_EXAMINED_FOR_A_FILTER = 2000
_MOST_CONCERNS = 30
_LATE = "late"
_ALL = Search()


class Line(NamedTuple):
    row: Row
    href: str
    range_href: str | None
    boxes: list[Box]


def days_up_to(last: date, days: int) -> Window:
    return Window(read_date(last - timedelta(days - 1)).start_time, read_date(last).end_time)


def today() -> date:
    return DAY.period_at(clock.now(), project_zone()).start.date()


def survey(
    classes: Sequence[type[Task]], window: Window, settings: Settings, search: Search = _ALL,
    variants: int = _VARIANTS_EXAMINED,
) -> Status:  # fmt: skip
    """The status of those classes that the window does not hold too many periods of."""
    sizes = {cls: periods_in(cls, window) for cls in classes}
    shown = [cls for cls in classes if sizes[cls] <= _MOST_PERIODS]
    widest = max([1, *(sizes[cls] for cls in shown if has_variants(cls))])
    variants = min(variants, int(_MOST_CELLS_OF_A_CLASS / widest))
    found = status(shown, window, settings, search.params, variants, search.matches if search.words else None)
    found.notes.extend(
        f"{cls.get_task_family()} has over {_MOST_PERIODS:,} periods in this window. Choose a shorter one to see it."
        for cls in classes
        if cls not in shown
    )
    return found


def show(visit: Visit) -> Answer:
    rest, period = split_period(visit.query.get("q", ""), visit.catalog.classes)
    if period:
        days = {"from": period.start.date(), "to": period.last_instant.date(), "days": None}
        return Answer(303, visit.varied("/", {"q": rest, **days}))
    settings, window = visit.settings, _window(visit)
    wanted = visit.choice("state", ("", _LATE, *looks.WORST_FIRST))
    kept = {name: visit.query.get(name, "") for name in ("q", "exact", "state", "rows")}
    search = read_search(kept["q"], visit.catalog.classes, window, settings, bool(kept["exact"]))
    classes = [cls for cls in visit.catalog.classes if search.may_match(cls)]
    variants = VARIANTS_EXAMINED_FOR_A_FILTER if wanted else _VARIANTS_EXAMINED
    found = survey(classes, window, settings, search, variants)
    rows = [row for row in found.rows if row.cells and search.matches(row.label)]
    overdue = lateness(dict.fromkeys(row.cls for row in rows), settings, search.params, window)
    late = {cell.report.key for one in overdue.late for cell in one.cells}
    states = [(row, [looks.of_cell(cell) for cell in row.cells]) for row in rows]
    chosen = [
        (row, of_row)
        for row, of_row in states
        if wanted in ("", *of_row) or (wanted == _LATE and any(cell.report.key in late for cell in row.cells))
    ]
    concerns = concerns_in(chosen, late, browsing.first_periods({row.family for row in rows}, settings))
    concerns = [c for c in concerns if wanted in ("", c.look, c.is_late and _LATE)]
    shown, crowded = ([row for row, _ in chosen], {}) if kept["rows"] else _worst_of_each_class(chosen)
    families = [entry.family for entry in visit.catalog.entries]
    axis, whole = Axis(window), Period.between(*window, project_zone())
    first, last = whole.start.date(), whole.last_instant.date()
    return visit.page(
        "calendar.html",
        axis=axis,
        lines=[_line(row, axis.boxes(row, kept)) for row in shown if row.grain],
        undated=sorted(
            (row for row in shown if not row.grain),
            key=lambda row: looks.WORST_FIRST.index(looks.of_cell(row.cells[0])),
        ),
        counts=looks.tally(look for _, of_row in states for look in of_row),
        late=sum(cell.report.key in late for row in rows for cell in row.cells) if late else 0,
        wanted=wanted,
        search=search,
        concerns=concerns[:_MOST_CONCERNS],
        concerns_left_out=max(0, len(concerns) - _MOST_CONCERNS),
        errors=visit.broken(overdue.errors | found.errors),
        notes=found.notes,
        crowded=crowded,
        most_rows=_MOST_ROWS_OF_A_CLASS,
        guess="" if rows or not search.words else suggest(search.words[0], set(families) - {search.words[0]}),
        overdue_jobs=_overdue_jobs(settings),
        first=first,
        last=last,
        zone=project_zone(),
        moves=_moves(visit, first, last),
        latest=browsing.runs(settings, "all", [], 1, None).items,
    )


def _overdue_jobs(settings: Settings) -> dict[str, float | None]:
    try:
        return browsing.overdue_jobs(settings)
    except UsageError:  # the page of runs says what is wrong with the schedule
        return {}


def _worst_of_each_class(rows: Sequence[tuple[Row, list[str]]]) -> tuple[list[Row], dict[str, int]]:
    """The rows that there is room for, in their order, and how many each class has that has more."""

    def trouble(n: int) -> list[int]:
        return [-rows[n][1].count(look) for look in looks.TROUBLE]

    seen: Counter[str] = Counter()
    kept = []
    for n in sorted(range(len(rows)), key=trouble):
        seen[rows[n][0].family] += 1
        kept += [n] if seen[rows[n][0].family] <= _MOST_ROWS_OF_A_CLASS else []
    crowded = {family: count for family, count in seen.items() if count > _MOST_ROWS_OF_A_CLASS}
    return [rows[n][0] for n in sorted(kept)], crowded


def _window(visit: Visit) -> Window:
    first, last = visit.query.get("from"), visit.query.get("to")
    end = read_date(last or today())
    if first:
        window = Window(read_date(first).start_time, end.end_time)
    else:
        days = min(visit.number("days") or USUAL_DAYS, _MOST_DAYS + 1)
        window = days_up_to(end.last_instant.date(), days)
    if window.start >= window.end:
        raise UsageError(f"The range is reversed: {first} is after {end}. Swap its ends.")
    if window.end - window.start > _MOST_DAYS * 86400 + 3600:
        raise UsageError("The calendar shows at most two years at once. Choose a shorter range.")
    zone = project_zone()
    return Window(
        HOUR.period_at(window.start, zone).start_time, HOUR.period_at(window.end - 1e-6, zone).end_time
    )


def _moves(visit: Visit, first: date, last: date) -> dict[str, object]:
    days = (last - first).days + 1

    def to(end: date, length: int) -> str:
        changes: dict[str, object] = {"from": None, "days": None if length == USUAL_DAYS else length}
        return visit.varied("/", changes | {"to": None if end == today() else end})

    return {
        "earlier": to(first - timedelta(1), days),
        "later": to(last + timedelta(days), days),
        "today": to(today(), days),
        "zooms": [(name, to(last, length), length == days) for name, length in _ZOOMS.items()],
    }


def _line(row: Row, boxes: list[Box]) -> Line:
    now = clock.now()
    finished = [cell for cell in row.cells if end_of(cell) <= now] or row.cells[:1]
    range_href = None if finished[0].report.is_external else plan_of("backfill", row, finished)
    return Line(row, task_link(finished[-1].report.ref), range_href, boxes)
