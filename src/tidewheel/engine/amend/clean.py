"""`clean`: outputs go to the trash."""

from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from tidewheel._io.mounts import is_mounted_file
from tidewheel.engine.amend.accept import accepted
from tidewheel.engine.amend.command import Command, Move, in_chunks
from tidewheel.engine.graph import adoption
from tidewheel.engine.graph.node import Node, sources_of
from tidewheel.engine.graph.outputs import Output
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Mode, Note, Removal, TaskRef
from tidewheel.engine.safety import trash
from tidewheel.engine.safety.foreign_files import Siblings
from tidewheel.local_target import LocalTarget
from tidewheel.task import Task


class Fate(StrEnum):
    TRASH = "trash"
    DELETE = "delete"
    """In a store that has no trash."""
    KEEP = "keep"
    """It is not the task's to remove."""
    REFUSED = "refused"


class Fated(NamedTuple):
    address: str
    fate: Fate
    why: str = ""
    is_mounted: bool = False
    """A file of the task's own that cannot be removed, only written over."""

    @property
    def is_replaceable(self) -> bool:
        return self.fate is Fate.TRASH or self.is_mounted


class Cleaned(NamedTuple):
    ref: TaskRef
    outputs: list[Fated]
    """Those that are there."""
    is_retired: bool

    @property
    def is_refused(self) -> bool:
        return any(output.fate is Fate.REFUSED for output in self.outputs)


def fates_of(graph: Graph, node: Node, together: Collection[str] = ()) -> list[tuple[Output, Fated]]:
    """What removing each output comes to, whether it is there or not. `together` are the ids of all that go."""
    found: list[tuple[Output, Fated]] = []
    for output in graph.outputs.of(node):
        if output.mode != Mode.LINK:
            fated = (
                _fate_of(graph, node, output, together)
                if output.part_of is None
                else found[output.part_of][1]
            )
            found.append((output, fated._replace(address=output.address)))
    return found


def _fate_of(graph: Graph, node: Node, output: Output, together: Collection[str]) -> Fated:
    target, n, ownership = output.target, output.position, graph.ownership
    address = node.addresses[n] if n < len(node.addresses) else output.address
    if node.is_external or output.mode == Mode.KEEP:
        return Fated(address, Fate.KEEP)
    is_owner = ownership.owner(address) in (None, node.key)
    if not is_owner and not (
        node.traits.own_complete or node.key in graph.records.noted(address, Note.SHARE)
    ):
        return Fated(address, Fate.KEEP)  # another task has put its own result there
    others = ownership.other_writers(node, n) if n < len(node.addresses) else set()
    if others is None:
        why = (
            "nothing shows that this task alone wrote it, and other periods may add to it. Remove it by hand"
        )
        return Fated(address, Fate.REFUSED, why)
    if staying := sorted(others.difference(together)):
        first = graph.ledger.references(staying[:1]).get(staying[0], staying[0])
        more = f" and {len(staying) - 1:,} more" if len(staying) > 1 else ""
        return Fated(address, Fate.REFUSED, f"it is also written by {first}{more}. Name them all to clean it")
    if output.before is not None and (why := target.why_not_keepable() or ""):
        return Fated(address, Fate.REFUSED, why.rstrip("."))
    if isinstance(target, LocalTarget) and is_mounted_file(target.path):
        return Fated(address, Fate.KEEP, is_mounted=True)
    if trash.has_trash(target):
        return Fated(address, Fate.TRASH)
    return Fated(address, Fate.DELETE if target.can_remove() else Fate.KEEP)


def _present(graph: Graph, node: Node, together: Collection[str], retire: bool) -> list[tuple[Output, Fated]]:
    """With one output refused the others stay too, or the next run would add to that one again.

    A task that is retired does not run again, so its own outputs may go.
    """
    found = [pair for pair in fates_of(graph, node, together) if pair[0].has_remains()]
    refused = [pair for pair in found if pair[1].fate is Fate.REFUSED]
    if refused and retire and any(fated.fate in (Fate.TRASH, Fate.DELETE) for _, fated in found):
        return [(o, f._replace(fate=Fate.KEEP) if f.fate is Fate.REFUSED else f) for o, f in found]
    return [pair for pair in refused if pair[0].part_of is None] or refused or found


def _outputs(fates: Sequence[tuple[Output, Fated]], fate: Fate) -> list[Output]:
    return [output for output, fated in fates if fated.fate is fate]


def _summed_up(node: Node, fates: Sequence[tuple[Output, Fated]], retire: bool) -> Cleaned:
    goes = bool(_outputs(fates, Fate.TRASH) or _outputs(fates, Fate.DELETE))
    is_gone_already = not fates and bool(node.targets) and not node.is_external
    was_retired = bool(node.record and node.record.retired)
    return Cleaned(
        node.ref, [fated for _, fated in fates], retire and (goes or (is_gone_already and not was_retired))
    )


def clean(command: Command, tasks: Sequence[Task], preview: bool, retire: bool) -> list[Cleaned]:
    """With `retire`, no run makes them again, nor those of them that are missing already."""
    graph, nodes = command.graph, command.nodes_for(tasks)
    together = {node.key for node in nodes}
    found = {node: _summed_up(node, _present(graph, node, together, retire), retire) for node in nodes}
    found = {node: cleaned for node, cleaned in found.items() if cleaned.outputs or cleaned.is_retired}
    siblings = Siblings(graph)

    def moves(names: dict[Node, str]) -> Iterator[Move]:
        for node, name in names.items():
            yield Move(name, node.ref, _outputs(_present(graph, node, together, retire), Fate.TRASH))

    for chunk in () if preview else in_chunks(list(found)):
        names = {node: command.checkpoints.next_name() for node in chunk}
        with command.moving(chunk, partial(moves, names)):
            for node, name in names.items():
                found[node] = _clean(
                    command, node, name, _present(graph, node, together, retire), retire, siblings
                )
    if not preview:
        changed = [
            c
            for c in found.values()
            if c.is_retired or {Fate.TRASH, Fate.DELETE} & {o.fate for o in c.outputs}
        ]
        command.finish({"cleaned": len(changed)})
    return list(found.values())


def _clean(
    command: Command,
    node: Node,
    name: str,
    fates: Sequence[tuple[Output, Fated]],
    retire: bool,
    siblings: Siblings,
) -> Cleaned:
    graph, cleaned = command.graph, _summed_up(node, fates, retire)
    going, deleted = _outputs(fates, Fate.TRASH), _outputs(fates, Fate.DELETE)
    # With no record, all that is there counts as the task's result, as it would on adoption.
    is_foreign = node.record is not None and any(graph.outputs.is_foreign(node, output) for output in going)
    is_foreign = is_foreign or any(siblings.lack_files_of(node, output) for output in going)
    record = None
    if cleaned.is_retired:
        record = (node.record or accepted(command, node))._replace(retired=True)
    elif node.record is None and node.seen.complete:
        record = adoption.as_it_stands(graph, node, node.is_boundary)
    versions = command.take(name, node.ref, Removal.CLEANED, going, is_foreign)
    for output in deleted:
        trash.destroy(output.target)
    if going or deleted or cleaned.is_retired:
        outcome = Outcome.CLEANED if going or deleted else Outcome.RETIRED
        command.log(name, node.ref, outcome, graph.ownership.owned_by(node), record, versions=versions)
    else:
        command.withdraw(name)
    return cleaned


def have_traces(command: Command, tasks: Sequence[Task]) -> list[bool]:
    """For each task, whether it, or something that it stands for, has a record or an output of its own."""
    graph = command.graph
    nodes = command.nodes_for(tasks, with_inputs=False)
    there = {
        a for n in nodes for a, digest in zip(n.addresses, n.seen.digests, strict=True) if digest is not None
    }
    own = there - graph.ownership.shared
    return [
        any(
            n.record is not None or not own.isdisjoint(n.addresses)
            for n in sources_of([graph.nodes[task.task_id]])
        )
        for task in tasks
    ]
