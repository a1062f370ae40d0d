"""What becomes of the copies that an attempt made of inputs which it was about to edit."""

import os
from collections.abc import Mapping
from typing import Any

from tidewheel._io import databases
from tidewheel._io.growth import Growth, growth
from tidewheel.engine.graph.addresses import folders_above
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.outputs import Output, fingerprint_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Intent, Mode, Note, Removal, Version
from tidewheel.engine.safety import trash
from tidewheel.engine.safety.trash import Kept
from tidewheel.engine.worker.input_copies import INPUT, position_of
from tidewheel.engine.worker.messages import copied_inputs
from tidewheel.local_target import LocalTarget
from tidewheel.running import EDITING


def after_success(graph: Graph, intent: Intent, said: Mapping[str, Any]) -> list[Version]:
    """Before the inputs are looked at again. One that the task has deleted was meant to go."""
    changed = _changed(graph, intent, said, if_gone=False)
    return _version(graph, intent, changed, not all(_is_replaceable(graph, *one) for one in changed.items()))


def after_failure(graph: Graph, intent: Intent, said: Mapping[str, Any]) -> list[Version]:
    """An input comes back, unless the change may be its maker's, or is a database's whole commit."""
    staying, taken, name = {}, [], f"{intent.name}{INPUT}-left-{os.urandom(3).hex()}"
    changed = _changed(graph, intent, said, if_gone=True)
    for path, kept in reversed(changed.items()):  # a folder before the files that were copied from it earlier
        assert isinstance(kept.slot, LocalTarget)
        if not said[EDITING + path] or databases.kind_of(kept.slot.path) or _database_of(path) in changed:
            staying[path] = kept
            continue
        now = Output(kept.position, LocalTarget(path), kept.address, Mode.MOVE, None)
        if now.has_remains():
            taken.append(trash.take(now, trash.slot_for(now, name)))
        trash.put_back(kept.slot, now.target)
        graph.observer.observe(_sources_at(graph, kept.address))
    left = [trash.version_of(name, intent.ref, Removal.UNFINISHED, taken[::-1], graph.addresses, True)]
    return [*(left if taken else ()), *_version(graph, intent, dict(reversed(staying.items())), True)]


def _changed(graph: Graph, intent: Intent, said: Mapping[str, Any], if_gone: bool) -> dict[str, Kept]:
    """By path. The other copies are dropped."""
    paths = copied_inputs(said)
    with_logs = {database for path in paths if (database := _database_of(path)) in paths}
    changed: dict[str, Kept] = {}
    for path, is_seen in paths.items():
        target, position = LocalTarget(path), position_of(path)
        if (slot := trash.find(target, intent.name + INPUT, position)) is None:
            continue
        if _database_of(path) in with_logs:
            is_needed = _database_of(path) in changed
        elif isinstance(slot, LocalTarget) and os.path.isdir(path):
            is_needed = is_seen or growth(slot.path, path) is not Growth.CONTAINS
        elif target.has_remains():
            is_needed = path in with_logs or fingerprint_of(slot) != fingerprint_of(target)
        else:
            is_needed = if_gone
        if is_needed:
            changed[path] = Kept(position, graph.addresses.local(path), slot)
        else:
            trash.drop(slot)
    return changed


def _database_of(log: str) -> str | None:
    return next((log.removesuffix(ending) for ending in databases.LOGS if log.endswith(ending)), None)


def _version(graph: Graph, intent: Intent, kept: Mapping[str, Kept], is_foreign: bool) -> list[Version]:
    name, why = intent.name + INPUT, Removal.REPLACED
    return (
        [trash.version_of(name, intent.ref, why, kept.values(), graph.addresses, is_foreign)] if kept else []
    )


def _sources_at(graph: Graph, address: str) -> list[Node]:
    return [node for place in (address, *folders_above(address)) for node in graph.ownership.users(place)]


def _is_replaceable(graph: Graph, path: str, kept: Kept) -> bool:
    """Whether all of it is still there, or was a task's recorded result."""
    for source in _sources_at(graph, kept.address):
        if source.record and not source.is_external:
            known = {*source.record.digests, *((source.verdict and source.verdict.stand_ins) or ())}
            is_edited = any(graph.records.noted(address, Note.EDITED) for address in source.addresses)
            if known.issuperset(source.seen.digests) and not is_edited:
                return True
    return isinstance(kept.slot, LocalTarget) and growth(kept.slot.path, path) is Growth.CONTAINS
