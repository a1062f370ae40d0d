"""`restore --run`: all that one run replaced comes back."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tidewheel.engine.amend import restore, resuming
from tidewheel.engine.amend.accept import accepted
from tidewheel.engine.amend.batches import Wanted
from tidewheel.engine.amend.command import Command, in_chunks
from tidewheel.engine.graph.node import Node
from tidewheel.engine.ledger import history
from tidewheel.engine.ledger.history import PastAttempt
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Evidence, Removal, TaskRef, Version
from tidewheel.engine.safety import trash
from tidewheel.engine.worker.input_copies import INPUT
from tidewheel.errors import GraphError, UsageError
from tidewheel.target import FileSystemTarget


class Undone(NamedTuple):
    versions: list[Version]
    overtaken: list[Version]
    """Those whose tasks have had a later result, which goes to the trash."""
    gone: list[TaskRef]
    """Tasks whose replaced results are no longer in the trash."""
    new: int
    """How many tasks had nothing to replace. Their results stay."""
    lasting: list[tuple[TaskRef, str]]
    """Tasks that did something which no version takes back, each with the cause."""
    back: list[TaskRef]
    """Tasks whose replaced results an earlier command has brought back."""


def undo(command: Command, run: str, preview: bool) -> Undone:
    ledger = command.ledger
    attempts = history.attempts(ledger, run=run)[::-1]  # a requirement comes before its dependants
    if not attempts and not history.runs(ledger, names=[run]):
        raise UsageError(f"There is no run '{run}' on record. See them with: tidewheel history")
    if not preview and ledger.is_alive(run):
        raise UsageError(f"Run {run} is still at work. Stop it, or let it end, and try again.")
    kept = {
        v.name: v
        for v in ledger.versions(beginning=f"{run}.")
        if v.why in (Removal.REPLACED, Removal.CLEANED)
    }
    firsts: dict[str, PastAttempt] = {}
    for attempt in attempts:
        if attempt.outcome in resuming.CHANGING:
            firsts.setdefault(attempt.ref.key, attempt)
    records, nodes = ledger.records(list(firsts)), _nodes_of(command, [a.ref for a in firsts.values()])
    found, wanted, unchanged = Undone([], [], [], 0, [], []), list[Wanted](), list[Node]()
    for attempt in reversed(attempts):  # first, so that what an input was before the run comes back last
        edited, node = kept.get(attempt.name + INPUT), nodes.get(attempt.ref.key)
        if edited is not None and restore.is_there(command, edited, node):
            found.versions.append(edited)
            wanted.append(Wanted(edited, node))
    for key, attempt in firsts.items():
        record, version, node = records.get(key), kept.get(attempt.name), nodes.get(key)
        is_latest = attempt.outcome != Outcome.RAN or (record is not None and record.token == attempt.name)
        is_redone = attempt.outcome == Outcome.RAN and "replaced" in attempt.detail
        lasting = _lasting_work(command, node) if node and is_redone else None
        found.lasting.extend([(attempt.ref, lasting)] if lasting else [])
        if version is not None and restore.is_there(command, version, node):
            found.versions.append(version)
            found.overtaken.extend([] if is_latest else [version])
            wanted.append(Wanted(version, node, bool(lasting)))
        elif version is not None or attempt.detail.get("replaced") or attempt.outcome == Outcome.CLEANED:
            (found.back if _is_back(command, attempt) else found.gone).append(attempt.ref)
        elif "replaced" not in attempt.detail:
            found = found._replace(new=found.new + (attempt.outcome == Outcome.RAN))
        elif node is not None and is_latest and not lasting:
            unchanged.append(node)
    if not preview:
        restore.bring_back(command, wanted, accept=False)
        for chunk in in_chunks(unchanged):
            _accept_same_bytes(command, chunk)
        if back := {ref.key for ref in found.back}:
            resuming.take_over(command, [a for a in resuming.back_already(ledger) if a.ref.key in back])
        command.finish({"restored": len(found.versions)})
    return found


def _lasting_work(command: Command, node: Node) -> str | None:
    """A marker file that is as it was says nothing of the table that was loaded or the mail that was sent."""
    traits = node.traits
    if not node.targets:
        return None if traits.is_wrapper else "it has no outputs to bring back"
    if not all(map(trash.has_trash, node.targets)):
        return "its store has no trash"
    is_source = not (node.record and node.record.inputs) or (
        traits.has_rules and traits.rules(node.task).is_source
    )
    if is_source or not all(isinstance(target, FileSystemTarget) for target in node.targets):
        return None  # its connections are how it came by its result, or how it wrote it
    if (seen := command.graph.records.evidence(traits.family)) not in (None, *Evidence):
        return f"its class was seen {seen}"
    return "its class may have side effects" if traits.has_side_effects else None


def _is_back(command: Command, attempt: PastAttempt) -> bool:
    latest = resuming.latest_change(command.ledger, attempt.ref.key) or attempt
    return latest.detail.get("version") == attempt.name


def _nodes_of(command: Command, references: Sequence[TaskRef]) -> dict[str, Node]:
    """Of those that today's code can make and examine."""
    tasks, nodes = {}, {}
    for ref in references:
        with suppress(GraphError):
            tasks[ref.key] = command.graph.loader.task(ref)
    with suppress(GraphError):  # so that the ledger and each store are asked about all at once
        command.nodes_for(list(tasks.values()))
    for key, task in tasks.items():
        with suppress(GraphError, IndexError):
            nodes[key] = command.nodes_for([task])[0]
    return nodes


def _accept_same_bytes(command: Command, nodes: Sequence[Node]) -> None:
    """Their rebuilds came out as before, so they are as right for the inputs that are back."""
    with command.holding(nodes, reading=True):
        for node in nodes:
            if node.record and node.record.digests == node.seen.digests:
                name, owned = command.checkpoints.next_name(), command.graph.ownership.owned_by(node)
                command.log(name, node.ref, Outcome.ACCEPTED, owned, accepted(command, node))
