"""What a summary needs to know beyond the verdicts, gathered while the ledger is open."""

from collections.abc import Sequence
from contextlib import suppress

from tidewheel.engine.code.sight import Sight
from tidewheel.engine.decide.facts import lacking_for, would_ask
from tidewheel.engine.graph import undated
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Removal
from tidewheel.engine.reasons import State, Why

_WORKING = (State.RAN, State.WILL_RUN)


def misfiled(graph: Graph, working: Sequence[Node]) -> list[Node]:
    """Those that file the present under a period that is past."""
    found, dated = [], set[type]()
    for node in working:
        if node.traits.cls in dated or not node.traits.has_period:
            continue
        sight = undated.sight_of(node, graph.code_print(node))
        if sight is None:
            dated.add(node.traits.cls)
            continue
        took_in_data = node.state is State.RAN and node.record and not node.record.only_computed
        if (took_in_data or sight != Sight.UNKNOWN) and undated.is_past(node):
            found.append(node)
    return found


def restorable(graph: Graph) -> list[Node]:
    """Past snapshots that a rerun lacks, and that the trash has."""
    forced = (graph.nodes.get(task.task_id) for task in graph.request.forced)
    stuck = [node for node in forced if node and node.state not in _WORKING]
    seen = set(stuck)
    for node in stuck:  # grows as it goes
        lacking = [source for source in lacking_for(node) if source not in seen]
        seen.update(lacking)
        stuck += lacking
    return [
        node
        for node in stuck
        if not node.seen.complete and node.verdict and any(r.why is Why.MISSED for r in node.verdict.reasons)
        if any(v.why in (Removal.CLEANED, Removal.REPLACED) for v in graph.ledger.versions(node.key))
    ]


def asking_behind(graph: Graph) -> dict[str, list[str]]:
    """For each held class: the adapted classes that are built on it, and would be held in their turn.

    Any other class asks for a cause of its own, such as a mail that it sends, and is worth a question of its own.
    """
    held_before: dict[Node, set[str]] = {}
    asks: dict[str, bool] = {}
    found: dict[str, dict[str, None]] = {}
    for node in graph.order:
        own, before = node.traits.family, {family for dep in node.deps for family in held_before.get(dep, ())}
        if (
            before
            and node.record
            and node.seen.complete
            and node.traits.is_adapted
            and not node.traits.is_wrapper
        ):
            if own not in asks:
                asks[own] = False
                with suppress(Exception):  # a property or a store that raises has failed its own task
                    asks[own] = would_ask(graph, node)
            for family in before - {own} if asks[own] else ():
                found.setdefault(family, {})[own] = None
        if before or node.state is State.HELD:
            held_before[node] = before | {own} if node.state is State.HELD else before
    return {family: list(others) for family, others in found.items()}
