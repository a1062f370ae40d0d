"""After an attempt has succeeded: which of the old outputs are kept, and what it has shown of their addresses."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tidewheel._core.struct import Struct
from tidewheel._io import modes
from tidewheel._io.fingerprint import companions_in, is_directory, may_be_link
from tidewheel._io.growth import Growth, growth
from tidewheel._witness.reads.notes import Seen
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.node import CALLED, Node
from tidewheel.engine.graph.outputs import Output, fingerprint_of
from tidewheel.engine.graph.ownership import two_writers
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Intent, Mark, Mode, Note, Noted, Removal, Version
from tidewheel.engine.safety import trash
from tidewheel.engine.safety.trash import GROWN, Kept
from tidewheel.engine.worker.messages import copied_inputs
from tidewheel.errors import GraphError
from tidewheel.local_target import LocalTarget
from tidewheel.running import READ
from tidewheel.target import MARKER, FileSystemTarget, Target, fingerprint_listing

_EMPTY_DIRECTORY = fingerprint_listing([])


class Replaced(Struct):
    versions: Sequence[Version] = ()
    needless: Sequence[Target] = ()
    """Slots to drop once the attempt is safely on record."""
    notes: Sequence[Noted] = ()
    repeated: Sequence[str] = ()
    """Files that still had the task's earlier work when it did that work again."""


def hand_over(graph: Graph, outputs: Sequence[Output], kept: dict[int, Kept]) -> None:
    """Before the new outputs are looked at, since this changes their stamps."""
    for output in outputs:
        if output.mode == Mode.LINK and output.part_of in kept and not _leads_as_before(graph, output):
            # The link itself is the task's result after all, so the file that was behind it is someone else's.
            real, old = outputs[output.part_of], kept[output.part_of]
            if not real.has_remains():
                trash.put_back(kept.pop(old.position).slot, real.target)
    for position, _, slot in kept.values():
        target = outputs[position].target
        if isinstance(slot, LocalTarget) and isinstance(target, LocalTarget):
            modes.carry_over(slot.path, target.path)


def _leads_as_before(graph: Graph, link: Output) -> bool:
    path = graph.addresses.path(link.address)
    return os.path.islink(path) and os.readlink(path) == link.before


def review(
    graph: Graph, node: Node, intent: Intent, outputs: Sequence[Output], kept: Mapping[int, Kept],
    said: Mapping[str, Any], seen: Seen | None,
) -> Replaced:  # fmt: skip
    """With the new outputs seen, and the old record still in place. Raises if it wrote over another's result."""
    is_plain = not graph.records.has_notes() and not may_be_link("".join(node.seen.stamps))
    notes = [] if is_plain else _notes_on_new_outputs(graph, node, outputs, said, seen)
    if node.record is not None and not kept:
        _take_modes_from_cleaned(graph, node, outputs)
    if not kept and not said:
        return Replaced(notes=notes) if notes else _NOTHING_REPLACED
    versions, needless, whole = [], list[Target](), list[Kept]()
    is_lost = is_foreign = False
    repeated: list[str] = []
    for output in outputs:
        if output.part_of is not None:
            continue
        parts = [
            kept[o.position]
            for o in outputs
            if output.position in (o.position, o.part_of) and o.position in kept
        ]
        displaced, copies = _displaced_companions(graph, intent, outputs, output, said)
        needless += copies
        if parts and output.position not in kept:  # companions that outlived their output
            is_lost = True
            is_foreign = is_foreign or not _are_as_recorded(
                node, output, [outputs[p.position] for p in parts]
            )
        change = _change(node, output, outputs, kept) if output.position in kept else None
        if change is Growth.REPLACED and f"{READ}{output.target.address()}" in said:
            change = Growth.UPDATED
        is_shared = (
            output.mode == Mode.COPY and output.before != _EMPTY_DIRECTORY and _is_shared(graph, node, output)
        )
        if is_shared and output.position < len(node.addresses):
            notes += _notes_on_shared(graph, node, output, change)
        if is_shared and change and _has_repeated(graph, node, output, change):
            repeated.append(output.address)
            whole, is_lost = [*whole, *parts, *displaced], True
        elif is_shared and change is Growth.GREW and not displaced:
            name = f"{intent.name}-{output.position}{GROWN}"
            versions.append(trash.version_of(name, intent.ref, Removal.GROWN, parts, graph.addresses))
        elif is_shared and change in (None, Growth.CONTAINS) and not displaced:
            needless += [part.slot for part in parts]
        else:
            whole += [*parts, *displaced]
            is_lost = is_lost or change is not None or bool(displaced)
            if displaced or (
                change not in (None, Growth.CONTAINS) and _was_foreign(graph, node, output, kept)
            ):
                is_foreign = True
    if node.traits.may_edit_inputs and copied_inputs(said):
        from tidewheel.engine.safety import kept_inputs

        versions += kept_inputs.after_success(graph, intent, said)
    if is_lost:
        versions.append(
            trash.version_of(intent.name, intent.ref, Removal.REPLACED, whole, graph.addresses, is_foreign)
        )
    else:
        needless += [part.slot for part in whole]
    return Replaced(versions, needless, notes, repeated)


_NOTHING_REPLACED = Replaced()


def _take_modes_from_cleaned(graph: Graph, node: Node, outputs: Sequence[Output]) -> None:
    cleaned = next((v for v in graph.ledger.versions(node.key) if v.why == Removal.CLEANED), None)
    for _, address, slot in cleaned.places if cleaned else ():
        if is_local(slot) and any(output.address == address and output.before is None for output in outputs):
            modes.carry_over(graph.addresses.path(slot), graph.addresses.path(address))


def _are_as_recorded(node: Node, output: Output, parts: Sequence[Output]) -> bool:
    stamps = node.record.stamps[output.position :] if node.record else ()
    recorded = companions_in(stamps[0]) if stamps else {}
    return all(recorded.get(os.path.basename(part.address)) == part.before for part in parts)


def _was_foreign(graph: Graph, node: Node, output: Output, kept: Mapping[int, Kept]) -> bool:
    old = kept[output.position].slot
    if graph.outputs.is_foreign(node, output):
        return True
    if not (isinstance(old, LocalTarget) and os.path.isdir(old.path)):
        return False
    from tidewheel.engine.safety import foreign_files

    return foreign_files.are_lost(graph, node, output, old, output.target)


def _displaced_companions(
    graph: Graph, intent: Intent, outputs: Sequence[Output], output: Output, said: Mapping[str, Any]
) -> tuple[list[Kept], list[Target]]:
    """Files that were where the attempt published a companion that is not on record: those that it changed,
    and the slots of the rest."""
    from tidewheel.engine.safety.rollback import published_beside

    changed, same = [], []
    for new in published_beside(graph, output, said) if is_local(output.address) else ():
        is_known = any(new.address == other.address for other in outputs)
        if slot := None if is_known else trash.find(new.target, intent.name, new.position):
            if fingerprint_of(slot) == fingerprint_of(new.target):
                same.append(slot)
            else:
                changed.append(Kept(new.position, new.address, slot))
    return changed, same


def _change(node: Node, output: Output, outputs: Sequence[Output], kept: Mapping[int, Kept]) -> Growth | None:
    """None if the new output is the same as the old."""
    old = kept[output.position]
    target, n = output.target, output.position if output.lent_as is None else output.lent_as
    now = node.seen.digests[n] if n < len(node.targets) else fingerprint_of(target)
    is_mere_mark = not now or (
        now[0] == MARKER and (now == MARKER or not isinstance(target, FileSystemTarget))
    )
    if (
        target.has_same_content(old.slot)
        if is_mere_mark and now
        else now == output.before and not is_mere_mark
    ):
        return None
    if output.mode == Mode.COPY and isinstance(old.slot, LocalTarget) and isinstance(target, LocalTarget):
        companions = {
            target.path + part.address.removeprefix(output.address): part.slot.path
            for part in kept.values()
            if outputs[part.position].part_of == output.position and isinstance(part.slot, LocalTarget)
        }
        return growth(old.slot.path, target.path, companions)
    return Growth.REPLACED


def _is_shared(graph: Graph, node: Node, output: Output) -> bool:
    """Whether what the attempt found there was not, or not only, this task's earlier result."""
    if output.before is None:
        return False
    if output.position >= len(node.addresses) or node.record is None:
        return True
    address = node.addresses[output.position]
    others = {*graph.records.noted(address, Note.FOUND), graph.ownership.owner(address) or node.key} - {
        node.key
    }
    return bool(others) or address not in node.record.addresses


def _has_repeated(graph: Graph, node: Node, output: Output, change: Growth) -> bool:
    """Whether the attempt has built on what an earlier one of the task had left in a file."""
    address = output.address
    if Mark.DOUBTFUL in node.marks:
        return change is not Growth.REPLACED
    if node.need is CALLED or node.record is None:
        return False
    if output.lent_as is not None:
        return output.before in node.record.digests
    if change is not Growth.CONTAINS or node.key not in graph.records.noted(address, Note.SHARE):
        return False
    return output.before == graph.ownership.written_at(node, address)


def _notes_on_shared(graph: Graph, node: Node, output: Output, change: Growth | None) -> list[Noted]:
    address = node.addresses[output.position]
    writers = {node.key, graph.ownership.owner(address) or node.key}
    notes: list[Noted] = [(address, Note.FOUND, key) for key in writers]
    may_append = change in (None, Growth.UPDATED) and graph.ownership.may_append(node)
    if may_append or change in (Growth.CONTAINS, Growth.GREW):
        return notes + [(address, Note.SHARE, key) for key in writers]
    if change is not None and node.key not in graph.records.noted(address, Note.SHARE):
        others = [other for other in graph.writers_of(address) if other is not node]
        if others and not node.traits.own_complete:
            advice = "If each is meant to change that one file, give their class its own complete()."
            raise GraphError(f"{two_writers(others[0], node, address)} {advice}")
        notes.append((address, Note.SHARE, None))
    return notes


def _notes_on_new_outputs(
    graph: Graph, node: Node, outputs: Sequence[Output], said: Mapping[str, Any], seen: Seen | None
) -> list[Noted]:
    notes: list[Noted] = []
    for n, address in enumerate(node.addresses):
        output = outputs[n]
        if output.mode == Mode.KEEP:
            continue
        if graph.records.has_notes():
            is_anew = output.before is None or output.mode == Mode.MOVE
            ending = tuple(Note) if is_anew else (Note.EDITED,) if output.mode == Mode.SWAP else ()
            notes += [(address, note, None) for note in ending if graph.records.noted(address, note)]
        if may_be_link(node.seen.stamps[n]) and os.path.islink(graph.addresses.path(address)):
            link = next((o for o in outputs if o.mode == Mode.LINK and o.part_of == n), None)
            if link is None or not _leads_as_before(graph, link):
                notes.append((address, Note.LINK, node.key))
                continue
        if is_directory(node.seen.stamps[n]) and (
            output.mode == Mode.MOVE or not graph.ownership.owner(address)
        ):
            from tidewheel.engine.safety import foreign_files

            notes += foreign_files.notes_on(graph, node, output, seen.wrote if seen else (), said)
    return notes
