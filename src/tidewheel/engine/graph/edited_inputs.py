"""Inputs that a task has rightly edited. Other tasks go on seeing them as they were before."""

import os
from collections.abc import Collection, Mapping

from tidewheel._io.fingerprint import is_directory, may_be_link, was_rewritten
from tidewheel.engine.graph.addresses import folders_above
from tidewheel.engine.graph.node import Node, is_built_on, sources_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Note, Noted, Record

_EDITED = " edited"
"""Ends the input in the editor's own record, so that it is stale once its edit is gone."""
_CLOCK_TICK_NS = 20_000_000


def within_reach(graph: Graph, editor: Node) -> list[Node]:
    """A requirement with the very same outputs is left out: the editor's own record tells what it did there."""
    sources = sources_of(editor.deps)
    if not graph.ownership.is_sharing(editor):
        return sources
    sharing = {other for address in editor.addresses for other in graph.ownership.users(address)}
    further_back = [other for other in sharing - {editor, *sources} if is_built_on(editor, other)]
    return [source for source in sources if source.addresses != editor.addresses] + further_back


def affected_by(graph: Graph, editor: Node) -> set[Node]:
    """What is within its reach, and the tasks that have the same outputs as those."""
    sources = within_reach(graph, editor)
    shared = [source for source in sources if graph.ownership.is_sharing(source)]
    alike = (o for s in shared for o in graph.ownership.users(s.addresses[0]) if o.addresses == s.addresses)
    return {*sources, *alike} - {editor}


def take_in(
    graph: Graph, editor: Node, inputs: dict[str, str | None], wrote: Collection[str], began_ns: int
) -> list[Noted]:
    """After an attempt has succeeded. It wrote the paths `wrote`. Amends `inputs`, and gives notes to store."""
    notes: list[Noted] = []
    for source in within_reach(graph, editor):
        if source.verdict is None or not _is_edited(graph, source, wrote, began_ns):
            continue
        known = source.verdict.stand_ins or {}
        before = [(digest, known.get(digest, digest)) for digest in source.seen.digests]
        graph.observer.observe([source])
        for address, (last, first), now in zip(source.addresses, before, source.seen.digests, strict=True):
            if first and now and now != last:
                notes.append((address, Note.REWORKED, f"{now}\n{first}"))
                if (passed := inputs.get(source.key)) and not passed.endswith(_EDITED):
                    inputs[source.key] = passed + _EDITED
    return notes


def take_in_external(graph: Graph, editor: Node, inputs: dict[str, str | None]) -> None:
    """After work in place. No record says what external data was, so the editor's has it as the editor left it."""
    worked_on = {a for own in graph.ownership.borrowed(editor) for a in (own, *folders_above(own))}
    for source in sources_of(editor.deps):
        if source.is_external and source.key in inputs and not worked_on.isdisjoint(source.addresses):
            graph.observer.observe([source])
            inputs[source.key] = source.passes_on()


def _is_edited(graph: Graph, source: Node, wrote: Collection[str], began_ns: int) -> bool:
    """External data may also be changed by its maker, so there the task must have been seen writing."""
    for address, stamp in zip(source.addresses, source.seen.stamps, strict=False):
        if stamp:  # only local paths have one
            path = graph.addresses.path(address)
            places = (path, os.path.realpath(path)) if may_be_link(stamp) else (path,)
            inside = tuple(place + os.sep for place in places) if is_directory(stamp) else ()
            if any(place in wrote for place in places) or (
                inside and any(w.startswith(inside) for w in wrote)
            ):
                return os.path.exists(path)
            if not source.is_external and _has_changed(path, stamp, began_ns):
                return True
    return False


def _has_changed(path: str, stamp: str, began_ns: int) -> bool:
    if not is_directory(stamp):
        return was_rewritten(path, stamp)
    return os.path.isdir(path) and os.stat(path).st_mtime_ns >= began_ns - _CLOCK_TICK_NS


def mark_those_still_edited(
    graph: Graph, record: Record, sources: list[Node], inputs: dict[str, str | None]
) -> None:
    """Make the present inputs comparable with those that `take_in` amended."""
    for source in sources:
        if (passed := inputs[source.key]) and record.inputs.get(source.key) == passed + _EDITED:
            edits = stand_ins_of(graph, source)
            if any(digest is None or digest in edits for digest in source.seen.digests):
                inputs[source.key] = passed + _EDITED


def stand_ins_of(graph: Graph, source: Node) -> Mapping[str | None, str | None]:
    """As its verdict has them, or will: there is none yet when a dependant is adopted or accepted."""
    if source.verdict:
        return source.verdict.stand_ins or {}
    return graph.ownership.reworked(source) if source.is_external else graph.ownership.stand_ins(source)
