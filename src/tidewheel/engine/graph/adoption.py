"""Records that no attempt made: of a task that is adopted, found fresh, or accepted as it stands."""

from collections.abc import Collection, Mapping

from tidewheel.engine.graph import edited_inputs, times
from tidewheel.engine.graph.links import required_sources
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Note, Noted, Origin, Record


def as_it_stands(graph: Graph, node: Node, is_boundary: bool, along_with: Collection[Node] = ()) -> Record:
    """A record of the present outputs, inputs and code. The tasks `along_with` it get such a record too."""
    origin = Origin.EXTERNAL if node.is_external else Origin.BOUNDARY if is_boundary else Origin.ADOPTED
    made = times.made_if_adopted(node)
    return Record(
        origin=origin,
        code=None if node.is_external else graph.code_of(node),
        token="",
        inputs=_inputs(graph, node, along_with),
        addresses=node.addresses,
        digests=node.seen.digests,
        stamps=node.seen.stamps,
        reads=graph.reads.as_they_are(node),
        made=made,
        is_provisional=times.is_provisional(node, made),
    )


def _inputs(graph: Graph, node: Node, taken_as_they_are: Collection[Node] = ()) -> dict[str, str | None]:
    sources = required_sources(node)
    inputs = {
        source.key: source.passes_on(
            None if source in taken_as_they_are else edited_inputs.stand_ins_of(graph, source)
        )
        for source in sources
    }
    if node.record and node.traits.may_edit_inputs:
        edited_inputs.mark_those_still_edited(graph, node.record, sources, inputs)
    return inputs


def adopt(graph: Graph, node: Node) -> None:
    graph.records.amend(node, as_it_stands(graph, node, node.is_boundary), shares(graph, node))


def shares(graph: Graph, node: Node) -> list[Noted]:
    """Tasks that are each complete by something of their own have all added to a file that they share."""
    if node.is_external or (len(node.addresses) == 1 and not node.traits.own_complete):
        return []
    notes: list[Noted] = []
    for address in graph.ownership.owned_by(node):
        is_in_graph = any(
            other is not node and not other.is_external and address in graph.ownership.owned_by(other)
            for other in graph.ownership.users(address)
        )
        keys = {node.key, graph.ownership.owner(address) or node.key}
        if is_in_graph or len(keys) > 1:
            notes += [(address, note, key) for key in keys for note in (Note.FOUND, Note.SHARE)]
    return notes


def bring_up_to_date(
    graph: Graph, node: Node, stand_ins: Mapping[str | None, str | None], keeps_old_code: bool = False
) -> None:
    """For a fresh task: store new stamps, addresses, a kept edit, and whatever was not known before."""
    old, seen = node.record, node.seen
    if old is None:
        return adopt(graph, node)
    if node.is_external and old.origin != Origin.EXTERNAL:  # the record is that of the task it stands for
        return None
    new = old._replace(retired=False, is_provisional=times.is_provisional(node))
    notes: list[Noted] = []
    if not node.traits.own_complete or node.is_external:
        digests = [stand_ins.get(digest, digest) for digest in seen.digests]
        stamps = [old.stamps[n] if d in stand_ins else seen.stamps[n] for n, d in enumerate(seen.digests)]
        edited = old.digests != digests and not node.is_external and not old.retired
        new = new._replace(
            addresses=node.addresses, digests=digests, stamps=stamps, changed=old.changed or edited
        )
        if edited and node not in graph.records.checked:
            new = new._replace(checks=None, rejection=None)
        notes = [] if node.is_external else edits_in(node, old, new)
    if not keeps_old_code:
        new = new._replace(reads=graph.reads.when_fresh(node))
        if node.is_expanded:
            known = {key: now or old.inputs.get(key) for key, now in _inputs(graph, node).items()}
            new = new._replace(inputs=known, code=graph.code_of(node) or old.code)
    if new != old:
        graph.records.amend(node, new, notes)
    return None


def edits_in(node: Node, old: Record, new: Record) -> list[Noted]:
    """Bytes that a record takes in without an attempt are somebody's own, and must never expire."""
    pairs = zip(new.addresses, new.digests, strict=True)
    return [
        (a, Note.EDITED, node.key) for a, digest in pairs if digest is not None and digest not in old.digests
    ]
