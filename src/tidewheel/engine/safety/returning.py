"""What a killed `restore` had taken out of the trash goes back there, so that its rollback can follow.

Its claim lists each such address a second time, with `Mode.RETURN`.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tidewheel._io import slots
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.outputs import Output
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Mode, Version
from tidewheel.engine.safety import trash
from tidewheel.local_target import LocalSlot
from tidewheel.target import Target, fingerprint_listing


class Home(NamedTuple):
    """The slot from which an output was to be restored."""

    version: Version
    slot: Target
    state: str


def as_claimed(version: Version, kept: trash.Kept) -> str:
    """What the intent has in place of a fingerprint."""
    return f"{version.name} {_state_of(kept.slot)}"


def homes_of(graph: Graph, outputs: Sequence[Output]) -> Iterator[tuple[str, Home]]:
    for output in outputs:
        if output.mode == Mode.RETURN:
            name, _, state = (output.before or "").rpartition(" ")
            for version in graph.ledger.versions(name=name):
                for position, address, place in version.places:
                    if address == output.address:
                        slot = _slot_at(graph, output, name, position, place)
                        yield address, Home(version, slot, state)


def _slot_at(graph: Graph, output: Output, version: str, position: int, place: str) -> Target:
    if is_local(place):
        return LocalSlot(graph.addresses.path(place))
    usual = trash.slot_for(output._replace(position=position), version)
    return trash.find(output.target, version, position) or usual


def send_home(graph: Graph, output: Output, home: Home) -> list[Version]:
    """Gives the version if someone may have changed it meanwhile. It then no longer expires."""
    is_away = not home.slot.has_remains() and output.has_remains()
    if is_away:
        trash.take(output, home.slot)
    is_local_slot = isinstance(home.slot, LocalSlot)
    if not (_state_of(home.slot) not in ("", home.state) if is_local_slot else is_away):
        return []
    changed = [home.version._replace(is_foreign=True)]
    graph.ledger.remove_version(home.version.name)
    graph.ledger.add_versions(changed)
    return changed


def _state_of(slot: Target) -> str:
    """Of a local one: its files' names, sizes and times, which a move keeps."""
    if not isinstance(slot, LocalSlot) or not slot.has_remains():
        return ""
    is_folder = os.path.isdir(slot.path) and not os.path.islink(slot.path)
    files = slots.files_in(slot.path) if is_folder else [("", slot.path)]
    states = ((name, os.lstat(path)) for name, path in files if not os.path.isdir(path))
    return fingerprint_listing((name, f"{s.st_size} {s.st_mtime_ns}") for name, s in states)
