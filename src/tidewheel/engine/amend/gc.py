"""`gc`: empties expired trash, old history and stray temporary files."""

import calendar
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import describe
from tidewheel._io import strangers
from tidewheel._io.atomic import remove_path
from tidewheel._io.growth import Growth, growth
from tidewheel._io.publishing import holds_what_was_moved_in
from tidewheel._io.slots import size_of
from tidewheel.engine.amend.command import in_chunks
from tidewheel.engine.events import Listener
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import Ledger, history
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Removal, Version
from tidewheel.engine.safety import side_folders, trash
from tidewheel.engine.safety.checkpoints import Checkpoints
from tidewheel.errors import GraphError
from tidewheel.local_target import LocalSlot, LocalTarget
from tidewheel.running import temporary_owner
from tidewheel.target import TRASH_FOLDER, Target

_DAY = 86400


class Foreign(NamedTuple):
    """Something that may be the only copy of a person's work."""

    what: str
    size: int
    """Of what is on this machine."""
    version: str | None = None


class Collected(NamedTuple):
    versions: int
    runs: int
    temporary_files: int
    foreign: list[Foreign]
    """What stays because it does not expire."""
    problems: list[str]
    tries: int


def collect(settings: Settings, ledger: Ledger, listener: Listener, drop_foreign: bool) -> Collected:
    ledger.verify()
    graph = Graph(settings, ledger)
    # First, since a dead run's old outputs are in the trash with no entry of their own.
    checkpoints = Checkpoints(graph, "gc", listener.trashed, settle_everything=True)
    checkpoints.look()
    expiry = clock.now() - settings.trash_days * _DAY
    going, foreign = [], []
    for version in ledger.versions():
        if version.created > expiry and not version.is_foreign:
            continue
        if not (ledger.is_home or not any(is_local(slot) for _, _, slot in version.places)):
            continue
        if not drop_foreign and _is_on_absent_disk(graph, version):
            continue
        if version.created <= expiry and not version.is_foreign and _has_unnoticed_files(graph, version):
            version = version._replace(is_foreign=True)
        is_spare = version.is_foreign and version.created <= expiry and _is_all_in_place(graph, version)
        if version.is_foreign and not is_spare and (not drop_foreign or version in checkpoints.announced):
            size = sum(size_of(graph.addresses.path(slot)) for _, _, slot in version.places if is_local(slot))
            foreign.append(Foreign(", ".join(version.addresses), size, version.name))
        else:
            going.append(version)
    problems = [problem for chunk in in_chunks(going) for problem in _drop_all(graph, chunk)]
    unlisted = list(_unlisted(settings, ledger, expiry))
    strays = list(_stray_temporaries(settings, ledger))
    precious = dict.fromkeys(
        ()
        if drop_foreign
        else (*filter(os.listdir, unlisted), *(p for p in strays if _is_precious(ledger, p)))
    )
    foreign += [Foreign(graph.addresses.local(path), size_of(path)) for path in precious]
    unlisted, strays = ([path for path in paths if path not in precious] for paths in (unlisted, strays))
    for path in (*unlisted, *strays):
        remove_path(path)
    runs = _forget_history(settings, ledger, expiry)
    return Collected(
        len(going) - len(problems) + len(unlisted),
        runs,
        len(strays),
        foreign,
        problems,
        side_folders.remove_ended(settings.state_dir),
    )


def _targets_of(graph: Graph, version: Version) -> dict[str, Target]:
    if not all(is_local(slot) for _, _, slot in version.places):
        with suppress(GraphError):
            return graph.addresses.targets_by_address(graph.loader.task(version.ref))
    return {}


def _is_on_absent_disk(graph: Graph, version: Version) -> bool:
    """It must stay listed until the disk is mounted again."""
    slots = [graph.addresses.path(slot) for _, _, slot in version.places if is_local(slot)]
    trashes = {os.path.dirname(os.path.dirname(slot)) for slot in slots}
    return any(os.path.basename(folder) == TRASH_FOLDER and not os.path.isdir(folder) for folder in trashes)


def _has_unnoticed_files(graph: Graph, version: Version) -> bool:
    """Format 1, whose slots have their outputs' names, did not note whose bytes a version holds."""
    path = graph.addresses.path
    return any(
        strangers.are_in(path(slot), compared_with=path(address))
        for _, address, slot in version.places
        if is_local(slot) and os.path.basename(slot) == os.path.basename(address)
    )


def _is_all_in_place(graph: Graph, version: Version) -> bool:
    """What a killed attempt left is usually the start of what the next one wrote."""
    if version.why != Removal.UNFINISHED:
        return False
    with suppress(Exception):  # in doubt it stays
        known = _targets_of(graph, version)
        for _, address, slot in trash.slots_of(version, known, graph.addresses):
            target = trash.target_at(address, known, graph.addresses)
            if isinstance(slot, LocalSlot) and isinstance(target, LocalTarget):
                if growth(slot.path, target.path) is not Growth.CONTAINS:
                    return False
            elif not target.has_same_content(slot):
                return False
        return True
    return False


def _drop_all(graph: Graph, versions: Sequence[Version]) -> list[str]:
    """Gives the problems."""
    dropped, problems = [], []
    for version in versions:
        try:
            _drop(graph, version)
            dropped.append(version)
        except Exception as error:
            problems.append(f"The version {version.name} of {version.ref} stays: {describe(error)}")
    with graph.ledger.transaction(durable=False):
        for version in dropped:
            graph.ledger.remove_version(version.name)
    return problems


def _drop(graph: Graph, version: Version) -> None:
    known = _targets_of(graph, version)
    for kept in trash.slots_of(version, known, graph.addresses):
        trash.drop(kept.slot)
    for _, _, slot in version.places:  # and what a kill left of one
        if is_local(slot):
            trash.drop(LocalSlot(graph.addresses.path(slot)))


def _forget_history(settings: Settings, ledger: Ledger, expiry: float) -> int:
    with ledger.transaction():
        forgotten = history.forget_before(ledger, clock.now() - settings.history_days * _DAY)
    for run in forgotten:
        remove_path(os.path.join(settings.state_dir, "logs", run))
    for path in _entries(settings, "partial"):
        if os.path.getmtime(path) < expiry:
            remove_path(path)
    claimed = ledger.claims()
    for run in {os.path.basename(path).partition(".")[0] for path in _entries(settings, "runs")}:
        if (
            ledger.local_path
            and run not in claimed
            and _began(run) < clock.now() - _DAY
            and not ledger.is_alive(run)
        ):
            ledger.clear_journal(run)  # it was killed while it had no claim
    return len(forgotten)


def _entries(settings: Settings, folder: str) -> list[str]:
    path = os.path.join(settings.state_dir, folder)
    return [os.path.join(path, name) for name in os.listdir(path)] if os.path.isdir(path) else []


def _unlisted(settings: Settings, ledger: Ledger, expiry: float) -> Iterator[str]:
    """Old trash that the ledger does not know, as after it was deleted. Nothing tells whose bytes those are."""
    runs = {path: os.path.basename(path).rpartition(".")[0] for path in _entries(settings, "trash")}
    old = {path: run for path, run in runs.items() if _began(run) <= expiry}
    claimed = ledger.claims()
    listed = {
        os.path.basename(os.path.dirname(slot))
        for version in (ledger.versions() if old else ())
        for *_, slot in version.places
    }
    for path, run in old.items():
        if os.path.basename(path) not in listed and run not in claimed and not ledger.is_alive(run):
            yield path


@lru_cache(1024)
def _began(run: str) -> float:
    """By the run's name. A name that is not one of ours never expires."""
    try:
        return calendar.timegm(time.strptime(run[:15], "%Y%m%d-%H%M%S"))
    except ValueError:
        return float("inf")


def _is_precious(ledger: Ledger, temporary: str) -> bool:
    """Files were moved into it, or its attempt succeeded, so that it is a part of the result under a wrong name."""
    attempt = temporary_owner(os.path.basename(temporary)) or ""
    past = history.attempts(ledger, run=attempt.rpartition(".")[0]) if "." in attempt else []
    return holds_what_was_moved_in(temporary) or any(
        a.name == attempt and a.outcome == Outcome.RAN for a in past
    )


def _stray_temporaries(settings: Settings, ledger: Ledger) -> Iterator[str]:
    import psutil

    def is_stray(name: str) -> bool:
        owner = temporary_owner(name)
        if owner is None or ledger.is_alive(owner.rpartition(".")[0]):
            return False
        pid = name.partition("~")[2].partition(".")[0]
        return pid.isdecimal() and not psutil.pid_exists(int(pid))

    outside = {os.path.dirname(address) for address in ledger.owned_under("") if os.path.isabs(address)}
    for folder in outside:
        with suppress(OSError):
            yield from (os.path.join(folder, name) for name in os.listdir(folder) if is_stray(name))
    for folder, folders, files in os.walk(settings.root):
        yield from (os.path.join(folder, name) for name in (*folders, *files) if is_stray(name))
        folders[:] = [
            name for name in folders if not name.startswith(".") or name in (".tidewheel", TRASH_FOLDER)
        ]
