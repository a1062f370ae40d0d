"""`restore`: a version comes back from the trash."""

import os
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from tidewheel._io import databases
from tidewheel._io.sync import sync_paths
from tidewheel.engine.amend import resuming
from tidewheel.engine.amend.accept import accepted
from tidewheel.engine.amend.batches import Wanted, in_batches
from tidewheel.engine.amend.clean import Fate, fates_of
from tidewheel.engine.amend.command import Command, Move
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.outputs import Output, fingerprint_of
from tidewheel.engine.ledger import Ledger, history
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Mark, Mode, Note, Noted, Removal, TaskRef, Version
from tidewheel.engine.safety import foreign_files, returning, trash
from tidewheel.engine.worker.input_copies import INPUT
from tidewheel.errors import GraphError, TidewheelError, UsageError
from tidewheel.target import Target
from tidewheel.task import Task

_FIRST_OTHER_POSITION = 500


class Restored(NamedTuple):
    version: Version
    is_accepted: bool


class Restoration(NamedTuple):
    restored: list[Restored]
    back: list[TaskRef]
    """Tasks that an earlier restore had done when it was cut short."""


def versions(command: Command, tasks: Sequence[Task] | None) -> list[Version]:
    """Those that can come back, each task's newest first. With no tasks, all that the ledger lists."""
    if tasks is None:
        return command.ledger.versions()
    nodes = command.nodes_for(tasks)
    return [v for node in nodes for v in command.ledger.versions(node.key) if _slots(command, v, node)]


def restore(command: Command, tasks: Sequence[Task] | None, name: str | None, accept: bool) -> Restoration:
    """Each task's newest whole version, or the one called `name`. With `accept`, even a failed attempt's counts."""
    nodes = command.nodes_for(tasks or ())
    chosen: list[Wanted] = []
    keys = {node.key for node in nodes}
    back = {
        attempt.ref.key: attempt
        for attempt in resuming.back_already(command.ledger)
        if name in (None, attempt.detail["version"]) and (attempt.ref.key in keys or (name and not tasks))
    }
    if name is None:
        for node in (node for node in nodes if node.key not in back):
            whole = (
                v for v in command.ledger.versions(node.key) if _is_whole(command, v, node, unasked=True)
            )
            chosen += [Wanted(version, node) for version in [next(whole, None)] if version]
    for version in command.ledger.versions(name=name) if name else ():
        owner = command.graph.nodes.get(version.ref.key) if tasks else _node_of(command, version)
        if (owner in nodes or not tasks) and _slots(command, version, owner):
            chosen.append(Wanted(version, owner))
    if not chosen and not back:
        what = f" of {nodes[0].label if len(nodes) == 1 else 'these tasks'}" if nodes else ""
        if name:
            raise UsageError(f"The trash has no version '{name}'{what}. See them with restore --list.")
        raise TidewheelError(f"The trash has no whole version{what}. See what it has with restore --list.")
    restored = bring_back(command, chosen, accept)
    resuming.take_over(command, list(back.values()))
    command.finish({"restored": len(restored)})
    return Restoration(restored, [attempt.ref for attempt in back.values()])


def _node_of(command: Command, version: Version) -> Node | None:
    """Files come back even if today's code no longer has their task."""
    try:
        return command.nodes_for([command.graph.loader.task(version.ref)])[0]
    except GraphError:
        return None


def _known(command: Command, node: Node | None) -> dict[str, Target]:
    return command.targets_of(node) if node else {}


def _slots(command: Command, version: Version, node: Node | None) -> Sequence[trash.Kept]:
    return trash.slots_of(version, _known(command, node), command.graph.addresses)


def is_there(command: Command, version: Version, node: Node | None) -> bool:
    return bool(_slots(command, version, node))


def _is_whole(command: Command, version: Version, node: Node, unasked: bool = False) -> bool:
    """A finished result, with all that is the task's own. `unasked`, it must not undo other tasks' work."""
    if version.why not in (Removal.REPLACED, Removal.CLEANED) or version.name.endswith(INPUT):
        return False
    there = {kept.address for kept in _slots(command, version, node)}
    if len(there) < len(version.places):
        return False
    for output, fated in fates_of(command.graph, node):
        if output.position < len(node.addresses) and fated.fate is Fate.TRASH and output.address not in there:
            return False
        if unasked and not fated.is_replaceable and output.address in there and output.before is not None:
            return False
    return True


def _in_the_way(command: Command, version: Version, node: Node | None, is_whole: bool) -> list[Output]:
    """What is at the version's addresses now, with its parts; for a whole version, all of the task's outputs."""
    graph, wanted = command.graph, version.addresses
    fates = fates_of(graph, node) if node else []
    chosen = {
        o.position for o, fated in fates if o.address in wanted or (is_whole and fated.fate is Fate.TRASH)
    }
    outputs = {o.address: o for o, _ in fates if o.position in chosen or o.part_of in chosen}
    for address in wanted:
        endings = databases.sidecars_of(graph.addresses.path(address)) if is_local(address) else []
        for place in (address, *(address + ending for ending in endings)):
            if place not in outputs:
                target = trash.target_at(place, _known(command, node), graph.addresses)
                outputs[place] = Output(
                    _FIRST_OTHER_POSITION + len(outputs), target, place, Mode.COPY, fingerprint_of(target)
                )
    present = [output for output in outputs.values() if output.has_remains()]
    for output in present:
        if graph.ownership.holds_others(output.address):
            raise TidewheelError(
                f"{output.address} now has the outputs of other tasks in it. Clean those first."
            )
        if why := output.target.why_not_keepable():
            raise TidewheelError(f"What is at {output.address} now cannot be kept: {why}")
    return present


def bring_back(command: Command, wanted: Sequence[Wanted], accept: bool) -> list[Restored]:
    return [one for batch in in_batches(command, wanted) for one in _bring_batch(command, batch, accept)]


def _bring_batch(command: Command, batch: Sequence[Wanted], accept: bool) -> list[Restored]:
    """After an error or an interrupt, the versions that have come back are still put on record."""
    nodes, places = (
        [one.node for one in batch if one.node],
        [a for one in batch for a in one.version.addresses],
    )
    names = [command.checkpoints.next_name() for _ in batch]
    are_whole = [node is not None and _is_whole(command, version, node) for version, node, _ in batch]
    steps = list(zip(batch, names, are_whole, strict=True))

    def moves() -> Iterator[Move]:
        for (version, node, _), name, is_whole in steps:
            coming = {
                kept.address: returning.as_claimed(version, kept) for kept in _slots(command, version, node)
            }
            yield Move(name, version.ref, _in_the_way(command, version, node, is_whole), coming)

    restored, stop = list[Restored](), None
    with command.moving(nodes, moves, places, reading=True):
        try:
            for one, name, is_whole in steps:
                restored.append(_bring_one(command, one, name, is_whole, accept))
        except BaseException as error:
            if not restored:
                raise
            stop = error
        for name in names[len(restored) + 1 :]:  # never begun
            command.withdraw(name)
        sync_paths(command.graph.addresses.path(address) for address in places if is_local(address))
    if stop:
        command.give_up(stop)
        raise stop
    return restored


def _bring_one(command: Command, wanted: Wanted, name: str, is_whole: bool, accept: bool) -> Restored:
    version, node, has_lasting_work = wanted
    graph, ref, places = command.graph, version.ref, version.addresses
    slots = _slots(command, version, node)
    if not slots:
        raise TidewheelError(f"The version {version.name} has just left the trash.")
    going = _in_the_way(command, version, node, is_whole)
    is_foreign = any(node is None or graph.outputs.is_foreign(node, output) for output in going)
    is_foreign = is_foreign or any(
        foreign_files.are_lost(graph, node, output, output.target, slot)
        for output in going
        for _, address, slot in slots
        if node and address == output.address
    )
    replaced = command.take(name, ref, Removal.REPLACED, going, is_foreign)
    for _, address, slot in slots[::-1]:  # an output last, after its parts
        trash.put_back(slot, trash.target_at(address, _known(command, node), graph.addresses))
    record, mark, notes, owned = None, None, list[Noted](), places
    if version.why == Removal.UNFINISHED and not accept:
        mark = Mark.UNFINISHED  # also if its task cannot be made just now, or a run would adopt the files
    if node is not None and not version.name.endswith(INPUT):  # an input that it edited is no result of it
        graph.observer.observe([node], published=_companions(command, version, node))
        owned = graph.ownership.owned_by(node)
        notes = [(a, Note.EDITED, node.key if version.is_foreign else None) for a in owned]
        if accept or version.why not in (Removal.UNFINISHED, Removal.GROWN):
            record = accepted(command, node)
            if has_lasting_work and node.record:
                record = record._replace(inputs=node.record.inputs)
    for address in filter(graph.ownership.is_added_to, places):
        notes += _hand_back(command, version, address)
    command.log(
        name, ref, Outcome.RESTORED, owned, record, versions=replaced, notes=notes, mark=mark,
        detail={"version": version.name},
    )  # fmt: skip
    command.ledger.remove_version(version.name)
    if node and record:  # for its dependants in the batch
        graph.records.replace(node, record, notes)
    return Restored(version, record is not None)


def _hand_back(command: Command, version: Version, address: str) -> list[Noted]:
    """A shared file is as it once was, so the tasks that added to it only later have no share in it."""
    ledger, noted = command.ledger, command.graph.records.noted
    # Only what an earlier restore replaced has shares that have ended since.
    writers = noted(address, Note.FOUND if version.why == Removal.REPLACED else Note.SHARE)
    within = [key for key in sorted(writers) if _ran_before(ledger, key, version)]
    if set(within) == set(noted(address, Note.SHARE)) or not within:
        return []
    for key, record in ledger.records(within[-1:]).items():  # a later task must not stay the owner
        ledger.put_records([(ledger.references([key])[key], record, [address])], take_over=True)
    return [(address, Note.SHARE, key) for key in (None, *within)]


def _ran_before(ledger: Ledger, key: str, version: Version) -> bool:
    """True also if the history does not reach back to it."""
    runs = [attempt for attempt in history.attempts(ledger, key=key) if attempt.outcome == Outcome.RAN]
    return not runs or any(
        run.started <= version.created and not f"{version.name}-".startswith(f"{run.name}-") for run in runs
    )


def _companions(command: Command, version: Version, node: Node) -> dict[str, list[str]]:
    """What came back beside an output, and is none itself, was published with the one whose name is most alike."""
    graph = command.graph
    if set(version.addresses) <= set(node.addresses):
        return {}
    declared = {output.address for output in graph.outputs.of(node) if output.part_of is None}
    paths = [os.path.realpath(graph.addresses.path(a)) for a in node.addresses if is_local(a)]
    parts = [
        os.path.realpath(graph.addresses.path(a))
        for _, a, _ in version.places
        if is_local(a) and a not in declared
    ]
    found: dict[str, list[str]] = {}
    for part in parts:
        beside = [path for path in paths if os.path.dirname(path) == os.path.dirname(part)]
        if beside and any(address in declared for _, address, _ in version.places):
            main = max(beside, key=lambda path: SequenceMatcher(None, path, part).ratio())
            found.setdefault(main, []).append(os.path.basename(part))
    return found
