"""Whether the folder that a failed attempt left may also hold a file that someone saved there meanwhile."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from tidewheel._core.state_place import is_within
from tidewheel._io import slots, strangers
from tidewheel._io.fingerprint import is_directory, probe_path
from tidewheel._io.moving import bare
from tidewheel._witness.reads.notes import A_PROCESS, MAY_WRITE
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.outputs import fingerprint_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import lookups
from tidewheel.engine.ledger.rows import Origin, Record, TaskRef
from tidewheel.engine.safety import foreign_files
from tidewheel.errors import LedgerError
from tidewheel.local_target import LocalTarget
from tidewheel.running import TEMPORARY_PREFIX
from tidewheel.target import FileSystemTarget, Target


class Unseen(NamedTuple):
    """The files that the attempt was not seen to write."""

    names: set[str]
    may_be_its_own: bool
    """It had a way to write there unseen, such as a program."""


def unseen_in(
    target: Target, old: Target | None, wrote: Collection[str] | None, said: Mapping[str, Any]
) -> Unseen:
    """Before the rollback. `wrote` is None if the attempt's process died without telling."""
    if not isinstance(target, LocalTarget):
        return Unseen(strangers.without_parts(_names_on_server(target)), True)
    if os.path.islink(bare(target.path)) or not os.path.isdir(target.path):
        return Unseen(set(), False)
    real = os.path.realpath(target.path)
    former = dict(slots.files_in(old.path)) if isinstance(old, LocalTarget) else {}
    files = (
        path
        for path in foreign_files.unseen_files(real, wrote or (), said)
        if TEMPORARY_PREFIX not in path and not _is_copy(former.get(os.path.relpath(path, real)), path)
    )
    names = strangers.lasting_names(real, files)
    if wrote is None or A_PROCESS in wrote or _has_compiled_writer(real, wrote):
        return Unseen(strangers.without_parts(names), True)
    return Unseen(names, False)


def may_be_anothers(graph: Graph, ref: TaskRef, position: int, unseen: Unseen) -> bool:
    """After the rollback, so that the task's own result is among those that tell what its class writes."""
    names = foreign_files.undated(unseen.names)
    for address, usual in _intact_results(graph, ref, position) if names else ():
        if not unseen.may_be_its_own:  # so only what a library that is not watched has written before
            noted = foreign_files.noted_unseen(graph, address, graph.addresses.path(address))
            usual -= strangers.without_parts(usual) - noted
        if not (names := names - foreign_files.undated(usual)):
            break
    return bool(names)


def _names_on_server(target: Target) -> set[str]:
    if not isinstance(target, FileSystemTarget):
        return set()
    files = (path for path in target._files_below() if TEMPORARY_PREFIX not in path)
    return strangers.lasting_names(target.path, files)


def _is_copy(copy: str | None, path: str) -> bool:
    if copy is None:
        return False
    one, other = os.lstat(copy), os.lstat(path)
    return (one.st_size, one.st_mtime_ns) == (other.st_size, other.st_mtime_ns)


def _has_compiled_writer(real: str, wrote: Collection[str]) -> bool:
    """One that was given the folder, or a folder in it, and names the files itself."""
    given = (path.removeprefix(MAY_WRITE) for path in wrote if path.startswith(MAY_WRITE))
    return any(is_within(path, real) and os.path.isdir(path) for path in given)


def _intact_results(graph: Graph, own: TaskRef, n: int) -> Iterator[tuple[str, set[str]]]:
    """The address and the files' names of folders that the class has made, and nobody has changed since."""
    refs = {
        ref.key: ref
        for ref in (own, *lookups.latest_recorded(graph.ledger, own.family, foreign_files.SAMPLE))
    }
    for key, record in graph.ledger.records(list(refs)).items():
        if record.origin == Origin.RAN and n < len(record.addresses):
            try:
                names = _names_if_intact(graph, refs[key], record, n)
            except LedgerError:
                raise
            except Exception:  # its task is gone from the code, or it cannot be read: it tells nothing
                continue
            yield record.addresses[n], names


def _names_if_intact(graph: Graph, ref: TaskRef, record: Record, n: int) -> set[str]:
    address, digest, stamp = record.addresses[n], record.digests[n], record.stamps[n]
    if not is_local(address):
        target = graph.addresses.targets_by_address(graph.loader.task(ref))[address]
        return _names_on_server(target) if fingerprint_of(target) == digest else set()
    path = graph.addresses.path(address)
    is_intact = is_directory(stamp) and probe_path(path, digest, stamp)[0] == digest
    return strangers.names_in(path) if is_intact else set()
