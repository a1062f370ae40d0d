"""The commands ls, info and graph."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tidewheel._core.redaction import redact_urls
from tidewheel._core.state_place import LEDGER_FILE
from tidewheel.cli.arguments import Invocation
from tidewheel.cli.graph_formats import FORMATS
from tidewheel.cli.output import printable
from tidewheel.errors import UsageError, suggest
from tidewheel.kinds.time.calendar import task_period
from tidewheel.operations.lineage import Links, Relative, class_links, lineage, task_links
from tidewheel.operations.made_with import MadeWith, made_with
from tidewheel.operations.project.catalog import Catalog, ClassEntry, ParameterEntry, catalog, describe_class
from tidewheel.operations.reports import label_of, reference_to
from tidewheel.operations.selection import Selection
from tidewheel.operations.status import Cell, cells_of
from tidewheel.operations.summary import counted

_MOST_TASKS_SHOWN = 5


def _flag(parameter: ParameterEntry) -> str:
    return f"--{parameter.name.replace('_', '-')}"


def _table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    widths = [max(map(len, column)) for column in columns]
    padded = [[text.ljust(width) for text in column] for column, width in zip(columns, widths, strict=True)]
    return [indent + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _nature(entry: ClassEntry) -> str:
    return " ".join(filter(None, (entry.grain, entry.kind if entry.kind != "task" else None))) or "-"


def do_ls(invocation: Invocation) -> int:
    os.chdir(invocation.settings.root)
    entries, failures = catalog(invocation.settings)
    rows = [
        (
            entry.family if entry.is_own else f"{entry.family} (of {entry.module.partition('.')[0]})",
            _nature(entry),
            " ".join(
                _flag(parameter) if parameter.required else f"[{_flag(parameter)}]"
                for parameter in entry.parameters
                if parameter.name != entry.date_parameter and parameter.name != "date_value"
            ),
            entry.doc.partition("\n")[0],
        )
        for entry in entries
    ]
    lines = _table(rows) or ["There is no task yet. Add one with: tidewheel generate NameDay"]
    invocation.output.say("\n".join([*lines, *(f"broken: {why}" for why in failures.values())]))
    invocation.output.report({"tasks": [entry.as_json() for entry in entries], "errors": failures})
    return 1 if failures else 0


def _names_tasks(selection: Selection, entry: ClassEntry) -> bool:
    """Whether the command line names single tasks, and not just their class."""
    lacks_a_value = any(
        p.required or (p.name == entry.date_parameter and not p.default) for p in entry.parameters
    )
    return selection.has_periods or bool(selection.params) or not lacks_a_value


def _with_class(invocation: Invocation) -> Catalog:
    """The project's classes, with the named one even if it is not the project's."""
    settings, selection = invocation.settings, invocation.selection
    found = catalog(settings) if settings.module or not selection else Catalog([], {})
    if selection and selection.cls not in found.classes:
        found.entries.append(describe_class(selection.cls, settings))
    return found


def _project_info(invocation: Invocation) -> int:
    settings = invocation.settings
    data, ledger = settings.root_dir, settings.ledger or os.path.join(settings.state_dir, LEDGER_FILE)
    data, ledger = (
        redact_urls(place) if "://" in place else os.path.join(settings.root, os.path.expanduser(place))
        for place in (data, ledger)
    )
    places = {"project": settings.root, "root_dir": data, "state_dir": settings.state_dir, "ledger": ledger}
    notes = [note for note in (settings.state.refusal, settings.state.remark) if note]
    invocation.output.say("\n".join([*_table(list(places.items())), *(f"note: {note}" for note in notes)]))
    invocation.output.report({**places, "notes": notes})
    return 0


def do_info(invocation: Invocation) -> int:
    selection, settings = invocation.selection, invocation.settings
    if selection is None:
        return _project_info(invocation)
    found = _with_class(invocation)
    entry = next(entry for entry in found.entries if entry.cls is selection.cls)
    report: dict[str, Any] = entry.as_json()
    lines = list(_class_lines(entry))
    if _names_tasks(selection, entry):
        tasks = invocation.tasks()
        needs, needed_by, notes = lineage(tasks, found.classes, settings)
        cells = cells_of(tasks, settings)
        made = made_with(tasks, settings)
        for cell in cells[:_MOST_TASKS_SHOWN]:
            lines += _cell_lines(cell, made.get(cell.report.key))
        if len(cells) > _MOST_TASKS_SHOWN:
            lines.append(f"and {counted(len(cells) - _MOST_TASKS_SHOWN, 'more task')}; see: tidewheel status")
        if invocation.output.wants_json:
            report["tasks"] = [_cell_as_json(cell, made.get(cell.report.key)) for cell in cells]
            report["needs"], report["needed_by"] = map(_relatives_as_json, (needs, needed_by))
        tables = [_task_rows(needs), _task_rows(needed_by)]
    else:
        links = class_links(found.classes, settings)
        notes = links.notes()
        report["needs"], report["needed_by"] = (
            _families(way, entry.family) for way in (links, links.reversed())
        )
        tables = [
            [(other["family"], _steps(other["distance"])) for other in report[way]]
            for way in ("needs", "needed_by")
        ]
    for title, rows in zip(("needs", "needed by"), tables, strict=True):
        lines += ["", f"{title}:", *_table(rows, "  ")] if rows else ["", f"{title}: nothing"]
    notes += found.failures.values()
    invocation.output.say("\n".join([*lines, *(f"note: {note}" for note in notes)]))
    invocation.output.report({**report, "notes": notes})
    return 0


def _class_lines(entry: ClassEntry) -> Iterator[str]:
    nature = _nature(entry)
    yield f"{entry.family}{f' ({nature})' if nature != '-' else ''}, in {entry.module}"
    yield from (f"  {line}".rstrip() for line in entry.doc.splitlines())
    rows = [
        (
            _flag(p),
            "required" if p.required else f"default: {p.default}" if p.default else "optional",
            p.description,
        )
        for p in entry.parameters
    ]
    yield from ["", "parameters:", *_table(rows, "  ")] if rows else []


def _cell_as_json(cell: Cell, made: MadeWith | None) -> dict[str, Any]:
    return {**cell.as_json(), "outputs": cell.report.addresses, "made_with": made.versions if made else None}


def _cell_lines(cell: Cell, made: MadeWith | None) -> Iterator[str]:
    yield f"\n{cell.state} {cell.report.label}: {'; '.join(map(str, cell.reasons))}"
    yield from (f"  output: {address}" for address in cell.report.addresses)
    yield from (f"  {line}" for line in (made.lines() if made else ()))


def _steps(distance: int) -> str:
    return "directly" if distance == 1 else f"{distance:,} steps away"


def _families(links: Links, family: str) -> list[dict[str, Any]]:
    # Starting from its neighbours lets a class that needs its own earlier periods list itself.
    distances = links.distances(links.needs[family])
    return [{"family": other, "distance": distance + 1} for other, distance in distances.items()]


def _relatives_as_json(relatives: Sequence[Relative]) -> list[dict[str, Any]]:
    references = ((reference_to(task), distance) for task, distance in relatives)
    return [
        {"id": r.key, "family": r.family, "params": r.params, "distance": steps} for r, steps in references
    ]


def _task_rows(relatives: Sequence[Relative]) -> list[tuple[str, ...]]:
    """A row for each class, nearest first."""
    groups: dict[str, list[Relative]] = {}
    for relative in relatives:
        groups.setdefault(relative.task.task_family, []).append(relative)
    rows: list[tuple[str, ...]] = []
    for family, group in groups.items():
        periods = sorted((p for task, _ in group if (p := task_period(task))), key=lambda p: p.start_time)
        if len(group) == 1:
            what = label_of(group[0].task)
        elif periods and periods[0] != periods[-1]:
            what = f"{len(group):,} {family}, from {periods[0]} to {periods[-1]}"
        else:
            what = f"{len(group):,} {family}, such as {label_of(group[0].task)}"
        rows.append((what, _steps(group[0].distance)))
    return rows


def do_graph(invocation: Invocation) -> int:
    selection, settings, options = invocation.selection, invocation.settings, invocation.options
    name, depth = options.format or "tree", invocation.whole_number("depth")
    if name not in FORMATS:
        raise UsageError(f"--format is tree, dot or mermaid, not '{name}'.{suggest(name, FORMATS)}")
    failures: dict[str, str] = {}
    if selection and not options.classes and _names_tasks(selection, describe_class(selection.cls, settings)):
        tasks = invocation.tasks()
        roots, links = [task.task_id for task in tasks], task_links(tasks, settings, depth)
    else:
        found = _with_class(invocation)
        links, failures = class_links(found.classes, settings), found.failures
        roots = [selection.cls.get_task_family()] if selection else _tops(links)
        links = links.behind(roots, depth)
        links = links._replace(problems={f: why for f, why in links.problems.items() if f in links.needs})
    notes = links.notes()
    notes += failures.values()
    if invocation.output.wants_json:
        nodes = [
            {"id": key, "label": links.labels[key], "needs": needed} for key, needed in links.needs.items()
        ]
        invocation.output.report({"roots": roots, "nodes": nodes, "notes": notes})
    else:
        print("\n".join(FORMATS[name](links, roots)), flush=True)
        for note in notes:  # apart from the graph, which may be piped to a program
            print(f"note: {printable(note)}", file=sys.stderr)
    return 1 if failures else 0


def _tops(links: Links) -> list[str]:
    """What nothing else needs, and a way into each cycle that those do not reach."""
    needed = {other for key, others in links.needs.items() for other in others if other != key}
    tops = [key for key in links.needs if key not in needed]
    reached = links.distances(tops)
    for key in links.needs:
        if key not in reached:
            tops.append(key)
            reached.update(links.distances([key]))
    return tops
