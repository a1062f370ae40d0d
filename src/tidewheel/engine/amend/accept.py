"""`accept`: the present state of a task is recorded as right."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.traits import has_period
from tidewheel.engine.amend.command import Command, in_chunks
from tidewheel.engine.graph import adoption, times
from tidewheel.engine.graph.node import Node, inputs_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Origin, ReadKind, Record, TaskRef
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.task import Task


class Accepted(NamedTuple):
    ref: TaskRef
    is_retired: bool
    """Its output is missing, and is not made again until `rerun`."""
    is_external: bool = False


def accept(command: Command, tasks: Sequence[Task], preview: bool) -> list[Accepted]:
    nodes = [node for node in command.nodes_for(tasks) if not node.is_external or _is_awaited(node)]
    keys, together = {node.key for node in nodes}, set(nodes)
    if left := next((version for version in command.checkpoints.announced if version.ref.key in keys), None):
        raise TidewheelError(
            f"An attempt of {left.ref} was killed, so what was at its path has just gone to the trash. If it is "
            f"right, accept it with: tidewheel restore --version {left.name} --accept, which brings it back."
        )
    if early := [node for node in nodes if _would_retire(node) and times.has_not_begun(node.task)]:
        more = f", nor have {len(early) - 1:,} more" if len(early) > 1 else ""
        raise UsageError(
            f"The period of {early[0].label} has not begun{more}. Accepting would retire what is still to come, "
            "so that no run ever makes it. Choose periods up to today. Nothing was changed."
        )
    for chunk in () if preview else in_chunks(nodes):
        with command.holding(chunk, reading=True):
            for node in chunk:
                record = accepted(command, node, together)
                notes = (
                    adoption.edits_in(node, node.record, record)
                    if node.record
                    else adoption.shares(command.graph, node)
                )
                outcome = Outcome.ACCEPTED if node.seen.complete else Outcome.RETIRED
                owned = command.graph.ownership.owned_by(node)
                command.log(command.checkpoints.next_name(), node.ref, outcome, owned, record, notes=notes)
    done = [Accepted(node.ref, _would_retire(node), node.is_external) for node in nodes]
    if not preview:
        retired = sum(one.is_retired for one in done)
        command.finish({"accepted": len(done) - retired} | ({"retired": retired} if retired else {}))
    return done


def accept_code(command: Command, tasks: Sequence[Task]) -> list[Accepted]:
    """Whatever else has changed since their records stays changed."""
    graph, ledger, done = command.graph, command.ledger, []
    for chunk in in_chunks(
        [n for n in command.nodes_for(tasks, with_inputs=False) if _has_new_code(graph, n)]
    ):
        with command.holding(chunk):
            marks, owners = ledger.marks(), ledger.owners([a for node in chunk for a in node.addresses])
            for node in chunk:
                if node.record is not None and node.key not in marks:  # a new record would end its marks
                    reads = graph.reads.as_they_are(node, only_logic=True)
                    record = node.record._replace(code=graph.code_of(node), reads=reads)
                    owned = [address for address in node.addresses if owners.get(address) == node.key]
                    command.log(command.checkpoints.next_name(), node.ref, Outcome.ACCEPTED, owned, record)
                    done.append(Accepted(node.ref, False))
    command.finish({"accepted": len(done)})
    return done


def _has_new_code(graph: Graph, node: Node) -> bool:
    return graph.has_other_code(node) or any(
        read.kind is ReadKind.LOGIC for read in graph.reads.changed(node)
    )


def _is_awaited(node: Node) -> bool:
    """Of external data, that it has never come. Accepting gives it up, until it comes after all."""
    return not node.seen.complete and node.record is None and has_period(node.task)


def _would_retire(node: Node) -> bool:
    return not node.seen.complete and not node.has_nothing_to_show


def accepted(command: Command, node: Node, along_with: Collection[Node] = ()) -> Record:
    graph, old = command.graph, node.record
    is_boundary = old.origin == Origin.BOUNDARY if old else graph.lacks_a_requirement(node)
    new = adoption.as_it_stands(graph, node, is_boundary, along_with)._replace(retired=_would_retire(node))
    if old is None:
        return new
    # What is gone keeps its recorded fingerprint, so that dependants stay fresh.
    digests = new.digests
    if len(old.digests) == len(digests):
        digests = [then if now is None else now for now, then in zip(digests, old.digests, strict=True)]
    yielded, _ = graph.loader.yields_of(node.task, old)
    return old._replace(
        code=new.code,
        inputs=new.inputs if node.is_expanded else old.inputs,
        addresses=new.addresses,
        digests=digests,
        stamps=new.stamps,
        reads=new.reads,
        checks=old.checks if digests == old.digests else None,
        rejection=None,
        made=clock.now(),
        is_provisional=times.is_provisional(node, clock.now()),
        config=graph.loader.current_config(old.config),
        yield_inputs=inputs_of(command.nodes_for(yielded)) if yielded else None,
        changed=old.changed or digests != old.digests,
        retired=new.retired,
    )
