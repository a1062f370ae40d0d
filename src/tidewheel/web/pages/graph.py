"""The graph of classes, and the graph around one task."""

from collections.abc import Sequence

from tidewheel.operations.lineage import class_links
from tidewheel.operations.neighbours import neighbourhood
from tidewheel.operations.status import Cell, cells_of
from tidewheel.web import looks
from tidewheel.web.drawing.layout import Beyond, Card, Drawing
from tidewheel.web.links import graph_link, link, task_link
from tidewheel.web.messages import Answer
from tidewheel.web.pages.calendar import USUAL_DAYS, days_up_to, survey, today
from tidewheel.web.pages.search import Search
from tidewheel.web.pages.task import calendar_link, in_order
from tidewheel.web.pages.visit import Visit

_DEPTHS = ("2", "1", "3", "4", "5", "6")
_MOST_SHOWN_SINGLY = 3


def _summary(cells: Sequence[Cell]) -> tuple[str, str]:
    """The state in words, and the look."""
    counts = looks.tally(map(looks.of_cell, cells))
    if len(counts) > 1:
        counts.pop(looks.NOT_DUE, None)
    if len(cells) <= 1:
        return next(iter(counts), "nothing to show"), next(iter(counts), looks.NOT_DUE)
    trouble = [(look, count) for look, count in counts.items() if look not in ("done", "retired")]
    return looks.in_words(dict(trouble[:2]) or counts) + (", …" if trouble[2:] else ""), next(iter(counts))


def show_classes(visit: Visit) -> Answer:
    catalog, settings = visit.catalog, visit.settings
    links = class_links(catalog.classes, settings)
    search = Search(visit.query.get("q", "").split())
    named = [family for family in links.needs if search.matches(family)]
    shown = {*links.distances(named), *links.reversed().distances(named)}
    entries = {entry.family: entry for entry in catalog.entries if entry.family in shown}
    cells: dict[str, list[Cell]] = {}
    classes = [entry.cls for entry in entries.values()]
    found = survey(classes, days_up_to(today(), USUAL_DAYS), settings)
    for row in found.rows:
        cells.setdefault(row.family, []).extend(row.cells)
    cards = {}
    for family in sorted(shown):
        entry = entries.get(family)
        traits = [entry.grain or "no period", entry.kind] if entry else []
        traits += ["needs itself"] if family in links.needs[family] else []
        subtitle = " · ".join(trait for trait in traits if trait != "task")
        href, is_named = link("/", {"q": family}), bool(search.words) and family in named
        cards[family] = Card(family, subtitle, *_summary(cells.get(family, [])), href, is_named)
    pairs = [(other, family) for family in shown for other in links.needs[family] if other in shown]
    drawing, errors = Drawing(cards, pairs), visit.broken(found.errors)
    return visit.page("graph.html", drawing=drawing, notes=links.notes(), errors=errors, focus=None)


def show_around(visit: Visit) -> Answer:
    (task,), depth = visit.selection().tasks(), int(visit.choice("depth", _DEPTHS))
    near, beyond = neighbourhood(task, visit.catalog.classes, visit.settings, depth + 1).cut_at(depth)
    groups: dict[tuple[int, str], list[Cell]] = {}
    for cell in cells_of(list(near.tasks.values()), visit.settings):
        steps = near.steps[cell.report.key]
        groups.setdefault(((steps > 0) - (steps < 0), cell.report.family), []).append(cell)
    focus, cards, card_of = groups[0, task.task_family][0], {}, {}
    for (side, family), group in groups.items():
        for cells in [in_order(group)] if len(group) > _MOST_SHOWN_SINGLY else [[cell] for cell in group]:
            first, last = cells[0], cells[-1]
            card_of.update(dict.fromkeys((cell.report.key for cell in cells), first.report.key))
            if first is last:
                href = task_link(first.report.ref)
                card = Card(family, looks.values_of(first), *_summary(cells), href, is_focus=not side)
            else:
                span = " to ".join(dict.fromkeys(str(cell.period) for cell in (first, last) if cell.period))
                title = f"{family} \N{MULTIPLICATION SIGN} {len(cells):,}"
                card = Card(title, span, *_summary(cells), calendar_link(cells), is_stack=True)
            if more := {other for cell in cells for other in beyond.get(cell.report.key, ())}:
                is_deepest = str(depth + 1) not in _DEPTHS
                href = graph_link((first if is_deepest else focus).report.ref, depth=depth + (not is_deepest))
                card = card._replace(beyond=Beyond(len(more), side, href))
            cards[first.report.key] = card
    drawing = Drawing(cards, [(card_of[source], card_of[target]) for source, target in near.links])
    return visit.page(
        "graph.html", drawing=drawing, notes=near.notes, errors=visit.broken(), focus=focus, depth=depth
    )
