"""What needs attention on a calendar: stretches of periods, with their causes and their ways out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from tidewheel.kinds.time.calendar import date_parameter_name
from tidewheel.operations.reports import Why
from tidewheel.operations.status import Cell, Row
from tidewheel.operations.summary import because
from tidewheel.web import looks
from tidewheel.web.links import plan_link, task_link
from tidewheel.web.pages.causes import cause_behind
from tidewheel.web.pages.search import Search

_WAYS_OUT = {
    "failed": ("rerun",),
    "held": ("rerun", "accept"),
    "stale": ("rerun", "accept"),
    "missing": ("backfill",),
}
_FEWEST_ROWS_JOINED = 3


class Concern(NamedTuple):
    """Tasks of one class in the same trouble: neighbouring periods of one row, or any periods of several rows."""

    rows: list[Row]
    cells: list[Cell]
    """Oldest first."""
    is_late: bool
    is_before_start: bool
    """They are older than the first result of their class, so perhaps nobody wants them."""

    @property
    def look(self) -> str:
        return looks.of_cell(self.cells[0])

    def urgency(self) -> tuple[bool, bool, int, float]:
        return (
            not self.is_late,
            self.is_before_start,
            looks.WORST_FIRST.index(self.look),
            -end_of(self.cells[-1]),
        )

    def why(self) -> str:
        """For its first task."""
        cell = self.cells[0]
        if cause := cause_behind(cell):
            return cause.text
        return because(cell.reasons[:1] if self.look in ("failed", "waiting") else cell.reasons)

    def ways_out(self, search: Search) -> dict[str, str]:
        """The text and the link of each button."""
        first, last, row = self.cells[0], self.cells[-1], self.rows[0]
        if (cause := cause_behind(first)) and cause.is_in_the_way:
            return {"Open the cause": task_link(cause.cell.report.ref)}
        if len(self.rows) == 1:
            return {f"{verb.capitalize()}…": plan_of(verb, row, self.cells) for verb in self._verbs()}
        which = {"like": trouble_of(first), "q": " ".join(search.words)}
        return {
            f"{verb.capitalize()} all…": plan_link(
                verb, row.family, search.params, first.period, last.period, **which
            )
            for verb in self._verbs()
        }

    def _verbs(self) -> Sequence[str]:
        if self.cells[0].report.is_external:
            return ("accept",) if can_be_given_up(self.cells[0]) else ()
        if (
            self.look == "failed"
            and self.cells[1:]
            and not any(cell.report.is_complete for cell in self.cells)
        ):
            return ("backfill",)
        return _WAYS_OUT.get(self.look, ())


def trouble_of(cell: Cell) -> str:
    """The same for tasks that are in one state for the same kinds of reason, or of exception."""
    kinds = (r.subject.partition(":")[0] if r.why is Why.ERROR else r.kind for r in cell.reasons)
    return " ".join([looks.of_cell(cell), *dict.fromkeys(kinds)])


def can_be_given_up(cell: Cell) -> bool:
    """Of external data: its period is over, and it has never come."""
    return looks.of_cell(cell) == "missing" and cell.period is not None and not cell.report.has_record


def end_of(cell: Cell) -> float:
    return cell.period.end_time if cell.period else 0


def plan_of(verb: str, row: Row, cells: Sequence[Cell]) -> str:
    params = cells[0].report.ref.params
    if len(cells) == 1:
        return plan_link(verb, row.family, params)
    others = {name: text for name, text in params.items() if name != date_parameter_name(row.cls)}
    return plan_link(verb, row.family, others, cells[0].period, cells[-1].period)


def concerns_in(
    rows: Sequence[tuple[Row, list[str]]], late: Collection[str], starts: Mapping[str, float | None]
) -> list[Concern]:
    """Most urgent first. `late` has the ids of tasks past their due time, and `starts` each class's first period."""
    alike: dict[object, list[Concern]] = {}
    for row, states in rows:
        has_own_range = not row.grain and row.cells[0].period  # no one range would name several of those
        for one in _stretches(row, states, late, starts[row.family]):
            kind = (trouble_of(one.cells[0]), one.is_late, one.is_before_start)
            alike.setdefault((row.label if has_own_range else row.family, kind), []).append(one)
    return sorted((one for group in alike.values() for one in _joined(group)), key=Concern.urgency)


def _stretches(row: Row, states: list[str], late: Collection[str], start: float | None) -> Iterator[Concern]:
    def kind(pair: tuple[str, Cell]) -> tuple[str, bool]:
        look, cell = pair
        return trouble_of(cell) if look in looks.TROUBLE else "", cell.report.key in late

    # A wrapper's trouble is that of the tasks it stands for.
    is_borrowed = row.cells[0].report.is_wrapper and not any(cell.report.error for cell in row.cells)
    for (trouble, is_late), alike in groupby(zip(states, row.cells, strict=True), kind):
        if is_late or (trouble and not is_borrowed):
            cells = [cell for _, cell in alike]
            is_early = start is not None and 0 < end_of(cells[-1]) <= start
            yield Concern([row], cells, is_late, is_early and looks.of_cell(cells[0]) != "failed")


def _joined(group: list[Concern]) -> list[Concern]:
    group = sorted(group, key=lambda one: end_of(one.cells[0]))
    rows = list({one.rows[0].label: one.rows[0] for one in group}.values())
    if len(rows) < _FEWEST_ROWS_JOINED:
        return group
    return [group[0]._replace(rows=rows, cells=sorted((c for one in group for c in one.cells), key=end_of))]
