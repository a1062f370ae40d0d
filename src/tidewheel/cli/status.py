"""The command status."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tidewheel import clock
from tidewheel.cli.arguments import Invocation
from tidewheel.cli.calendar import MARKS, calendar_lines, legend
from tidewheel.cli.late import report_late
from tidewheel.cli.output import printable
from tidewheel.errors import UsageError
from tidewheel.kinds.time.calendar import date_parameter_name, task_grain, task_zone
from tidewheel.operations.advice import command_for
from tidewheel.operations.project.catalog import catalog
from tidewheel.operations.reports import State
from tidewheel.operations.status import Cell, Row, Standing, Status, Window, default_window, status
from tidewheel.operations.summary import counted
from tidewheel.periods import DAY, select_periods
from tidewheel.task import Task

_MOST_CAUSES_SHOWN = 5
_DONE_WITHOUT_PERIOD_SHOWN = 10


def do_status(invocation: Invocation) -> int:
    selection, settings = invocation.selection, invocation.settings
    failures: dict[str, str] = {}
    if selection:
        classes = [selection.cls]
    else:
        found = catalog(settings)
        classes, failures = found.classes, found.failures
    params = selection.params if selection else {}
    if invocation.options.late:
        return report_late(invocation, classes, failures, _chosen_window(invocation))
    if window := _chosen_window(invocation):
        results = [status(classes, window, settings, params)]
    else:
        results = [
            _without_what_is_not_due(status(group, window, settings, params))
            for window, group in _default_windows(classes, invocation).items()
        ]
    rows = [row for result in results for row in result.rows if row.cells]
    errors = failures | {family: why for result in results for family, why in result.errors.items()}
    notes = [note for result in results for note in result.notes]
    if invocation.output.wants_json:
        tasks = [cell.as_json() for row in rows for cell in row.cells]
        invocation.output.report(
            {"rows": [_row_as_json(row) for row in rows], "tasks": tasks, "errors": errors, "notes": notes}
        )
    else:
        _show(_text(rows, errors, notes, invocation))
    return 1 if errors else 0


def _chosen_window(invocation: Invocation) -> Window | None:
    selection, options = invocation.selection, invocation.options
    if selection is None:
        choice = {"date": options.date, "first": getattr(options, "from"), "last": options.to}
        last_n = invocation.whole_number("last")
        if last_n is None and not any(choice.values()):
            return None
        periods = select_periods(DAY, **choice, last_n=last_n)
    else:
        cls = selection.cls
        # The class's own date parameter chooses a period as --date does.
        date = selection.date or selection.params.get(date_parameter_name(cls) or "")
        if not selection.has_periods and not date:
            return None
        grain = task_grain(cls)
        if grain is None:
            family = cls.get_task_family()
            raise UsageError(f"{family} has no date, so --date, --from, --to and --last do not apply.")
        periods = select_periods(
            grain, date=date, first=selection.first, last=selection.last, last_n=selection.last_n,
            zone=task_zone(cls),
        )  # fmt: skip
    return Window(periods[0].start_time, periods[-1].end_time)


def _default_windows(classes: Sequence[type[Task]], invocation: Invocation) -> dict[Window, list[type[Task]]]:
    windows = {}
    for grain in dict.fromkeys(map(task_grain, classes)):
        windows[grain] = default_window(classes, invocation.settings, grain or DAY)
    groups: dict[Window, list[type[Task]]] = {}
    for cls in classes:
        groups.setdefault(windows[task_grain(cls)], []).append(cls)
    return groups


def _without_what_is_not_due(result: Status) -> Status:
    """A period that is not over is not yet missed, so unasked it is shown only once there is something to see."""
    now = clock.now()
    for row in result.rows:
        while row.grain and row.cells and row.cells[-1].state in (Standing.MISSING, Standing.WAITING):
            if not (period := row.cells[-1].period) or period.end_time <= now:
                break
            row.cells.pop()
    return result


def _row_as_json(row: Row) -> dict[str, Any]:
    ranges = {
        state: [{"from": str(cells[0].period), "to": str(cells[-1].period)} for cells in row.stretches(state)]
        for state in (row.counts() if row.grain else ())
    }
    grain = row.grain.name if row.grain else None
    return {
        "family": row.family,
        "params": row.params,
        "grain": grain,
        "counts": row.counts(),
        "ranges": ranges,
    }


def _text(rows: Sequence[Row], errors: dict[str, str], notes: Sequence[str], invocation: Invocation) -> str:
    dated = [row for row in rows if row.grain]
    blocks = ["\n".join(_row_lines(row, invocation)) for row in dated]
    blocks.append("\n".join(_lines_without_period([row for row in rows if not row.grain], invocation)))
    blocks.append(
        "\n".join(f"broken: {why if name in why else f'{name}: {why}'}" for name, why in errors.items())
    )
    blocks.append("\n".join(f"note: {note}" for note in notes))
    if dated:
        blocks.append(f"{legend()}\nFor other periods, add --from A --to B or --last N.")
    return "\n\n".join(filter(None, blocks)) or "There is no task to show for this time."


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _row_lines(row: Row, invocation: Invocation) -> Iterator[str]:
    counts = row.counts()
    tally = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    yield f"{_one_line(row.label)}, {_span(row.cells)}: {tally}"
    lines = list(calendar_lines(row))
    width = max(len(title) for title, _ in lines)
    yield from (f"  {title:<{width}} | {marks}" for title, marks in lines)
    for state in counts:
        if state is not Standing.DONE:
            causes = list(_causes([cell for cell in row.cells if cell.state is state], invocation))
            if counts[state] == 1 and causes:  # the cause's line names the period
                yield from (f"  {state}: {causes[0].lstrip()}", *causes[1:])
            else:
                yield from (f"  {state}: {', '.join(map(_span, row.stretches(state)))}", *causes)
    if behind := [
        cell for cell in row.cells if cell.state is Standing.DONE and cell.report.state is State.MAY_RUN
    ]:
        yield f"  {len(behind):,} done may run again, as for {behind[0].period}: {_because(behind[0])}"


def _span(cells: Sequence[Cell]) -> str:
    return f"{cells[0].period} to {cells[-1].period}" if len(cells) > 1 else str(cells[0].period)


def _because(cell: Cell) -> str:
    if cell.state in (Standing.FAILED, Standing.WAITING):
        return _one_line(str(cell.reasons[0]))
    return _one_line("; ".join(map(str, cell.reasons)))


def _causes(cells: Sequence[Cell], invocation: Invocation) -> Iterator[str]:
    """A line for each kind of cause, where the state alone does not tell it."""
    state, is_all = cells[0].state, invocation.options.all
    if state in (Standing.MISSING, Standing.RETIRED) and not is_all:
        return
    groups: dict[object, list[Cell]] = {}
    for cell in cells:
        kind = cell.reasons[0] if state is Standing.FAILED else frozenset(r.why for r in cell.reasons)
        groups.setdefault(cell.report if is_all else kind, []).append(cell)
    for first, *others in list(groups.values())[: None if is_all else _MOST_CAUSES_SHOWN]:
        yield f"    {first.period}{f' and {len(others):,} more' if others else ''}: {_because(first)}"
    if len(groups) > _MOST_CAUSES_SHOWN and not is_all:
        yield f"    and {counted(len(groups) - _MOST_CAUSES_SHOWN, 'other cause')}; add --all to see them"
    if failed := next((cell for cell in cells if cell.attempt), None):
        yield f"    its traceback: {command_for('logs', [failed.report], invocation.settings)}"


def _lines_without_period(rows: Sequence[Row], invocation: Invocation) -> Iterator[str]:
    done = [row for row in rows if row.cells[0].state is Standing.DONE]
    is_folded = len(done) > _DONE_WITHOUT_PERIOD_SHOWN and not invocation.options.all
    for row in rows:
        cell = row.cells[0]
        if cell.state is not Standing.DONE:
            yield f"{cell.state:<7} {_one_line(row.label)}: {_because(cell)}"
        elif not is_folded:
            yield f"{cell.state:<8}{_one_line(row.label)}"
    if is_folded:
        yield f"{Standing.DONE:<8}{counted(len(done))}; add --all to list them"


def _show(text: str) -> None:
    if not sys.stdout.isatty():
        print(printable(text), flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(printable(text))
    styles = dict(MARKS.values())
    for line in re.finditer(rf"(?m)^  \S+ +\| (.*)|^{re.escape(legend())}", styled.plain):
        for at in range(line.start(1 if line[1] else 0), line.end()):
            if style := styles.get(styled.plain[at]):
                styled.stylize(style, at, at + 1)
    for state, (_, style) in MARKS.items():
        styled.highlight_regex(rf"(?m)^ *{state}\b", style)
    styled.highlight_regex(r"(?m)^broken\b", "bold red")
    styled.highlight_regex(r"(?m)^\S.*(?=\n  .* \| )", "bold")
    Console(soft_wrap=True).print(styled)
