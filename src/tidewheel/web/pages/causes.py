"""What a task's trouble comes down to, when that lies in another task."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidewheel.operations.reports import Why
from tidewheel.operations.status import Cell
from tidewheel.operations.summary import because
from tidewheel.web import looks

_AS_A_CAUSE = {"failed": "failed", "running": "is running", "retired": "is retired", "held": "is held"}
_HANDED_ON = (Why.WAITS_FOR, Why.NEEDS_GAP, Why.BEHIND_OUTDATED)


class Cause(NamedTuple):
    cell: Cell
    text: str
    is_in_the_way: bool = False
    """No action on the task itself helps, until this is dealt with."""


def cause_behind(cell: Cell) -> Cause | None:
    if looks.of_cell(cell) == "failed":
        return None
    if (root := _start_of_chain(cell)) is not cell:
        return Cause(root, f"it comes down to {root.report.label}: {because(root.reasons)}", True)
    return _missing_behind(cell) if looks.of_cell(cell) == "missing" else None


def _start_of_chain(cell: Cell) -> Cell:
    """A wait, a gap and a hold are handed on, and each task names only the one before it."""
    while named := {reason.subject for reason in cell.reasons if reason.why in _HANDED_ON}:
        before = next((other for other in _behind(cell, lambda _: True) if other.report.label in named), None)
        if before is None:
            break
        cell = before
    return cell


def _missing_behind(cell: Cell) -> Cause | None:
    first = None
    # One that is lost must be optional, or this would be lost too.
    for other in _behind(cell, lambda dep: not dep.report.is_complete and not dep.report.is_lost):
        if cause := _AS_A_CAUSE.get(looks.of_cell(other)):
            return Cause(other, f"it needs {other.report.label}, which {cause}")
        first = first or Cause(other, f"it needs {other.report.label}, which is missing too")
    return first


def _behind(cell: Cell, counts: Callable[[Cell], bool]) -> Iterator[Cell]:
    """What it needs through tasks that count, nearest first."""
    found, seen = [cell], {cell.report.key}
    for other in found:  # grows as it goes
        for dep in other.needs:
            if dep.report.key not in seen and counts(dep):
                seen.add(dep.report.key)
                found.append(dep)
                yield dep
