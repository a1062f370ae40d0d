"""`temporary_path()` on the local disk: a hidden folder in which the output is written under its own name."""

import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from xxhash import xxh32_intdigest

from tidewheel._core.settings import current_settings
from tidewheel._io import databases, moving, slots
from tidewheel._io.atomic import behind_link, remove_path
from tidewheel._io.mounts import must_stay
from tidewheel.running import (
    BESIDE,
    LONGEST_KEPT_NAME,
    LUIGI_TEMPORARY,
    PUBLISHED,
    current_attempt,
    ensure_may_publish,
    temporary_name,
    temporary_owner,
)
from tidewheel.target import FileAlreadyExists

_MOVED_AFTER_NS = 5_000_000
_CLOCK_TICK_NS = 20_000_000


class Unpublished(NamedTuple):
    path: str
    files: dict[str, str]
    """Where each part of it is, by where it was meant to go."""


def position_of(companion: str) -> int:
    """A companion's number among its task's outputs, which is part of its slot's name."""
    return 1000 + xxh32_intdigest(os.fsencode(os.path.basename(companion)))


@contextmanager
def temporary_path(given: str) -> Iterator[str]:
    path = os.path.abspath(behind_link(moving.bare(given)))
    attempt = current_attempt()
    folder, name = os.path.split(path)
    is_volume = os.path.isdir(path) and must_stay(path)
    work = os.path.join(path if is_volume else folder, temporary_name(name))
    is_private = attempt and attempt.modes and not attempt.modes.get(path, 0o777) & 0o007
    os.makedirs(os.path.dirname(work), exist_ok=True)
    os.mkdir(work, 0o700 if is_private else 0o777)
    try:
        yield os.path.join(work, name) + given[len(moving.bare(given)) :][:1]
        ensure_may_publish()
        if not os.path.lexists(os.path.join(work, name)):
            raise FileNotFoundError(f"Nothing was written at the temporary path for {given}.")
        _make_way(path, is_directory := os.path.isdir(os.path.join(work, name)), given)
        _empty_duckdb_log(os.path.join(work, name))
        _publish_companions(work, path)
        moving.move(os.path.join(work, name), path)
        if is_directory and attempt:
            attempt.report(PUBLISHED + path, time.time_ns())
    finally:
        may_be_only_copy = attempt and attempt.may_have_deleted and os.path.isdir(work) and os.listdir(work)
        if not (may_be_only_copy or holds_what_was_moved_in(work)):
            remove_path(work)


def _empty_duckdb_log(path: str) -> None:
    """A connection that is still open could not delete its log under the new name, and the first reader would."""
    if (duckdb := sys.modules.get("duckdb")) and os.path.exists(path + ".wal"):
        with suppress(duckdb.Error), duckdb.connect(path) as same_database:
            same_database.execute("CHECKPOINT")


def _make_way(path: str, is_directory: bool, given: str) -> None:
    attempt = current_attempt()
    is_only_a_place = moving.is_empty_volume(path) or (is_directory and moving.leads_to_empty_folder(given))
    is_taken = os.path.lexists(path) and not is_only_a_place
    if is_taken and (is_directory or os.path.isdir(path)):
        if attempt is None or path not in attempt.copied:
            raise FileAlreadyExists(f"{given} is there already, and a directory is not overwritten.")
        moving.discard(path)
    for ending in databases.sidecars_of(path):  # the old database's log would be replayed into the new one
        os.remove(path + ending)


def _publish_companions(work: str, path: str) -> None:
    """Before the output itself, whose name says that all is there."""
    folder, own_name = os.path.split(path)
    names = sorted(set(os.listdir(work)) - {own_name})
    attempt = current_attempt()
    if names and attempt:
        attempt.report(BESIDE + os.path.join(os.path.realpath(folder), own_name), names)
    for name in names:
        companion = os.path.join(folder, name)
        if attempt and os.path.lexists(companion) and companion not in attempt.copied:
            version = f"{attempt.name}-{position_of(companion)}"
            slot = slots.slot_for(companion, version, current_settings().state_dir)
            if not os.path.lexists(slot):
                slots.put(companion, slot, leave_original=os.path.isfile(companion))
        if os.path.isdir(companion):
            moving.discard(companion)
        moving.move(os.path.join(work, name), companion)


def has_older_files(path: str, since_ns: float, is_exact: bool = True) -> bool:
    """Whether something at or below `path` was written before that time, and moved or linked there since."""
    inner = (os.path.join(folder, n) for folder, folders, files in os.walk(path) for n in (*folders, *files))
    return any(
        status.st_mtime_ns < min(since_ns, status.st_ctime_ns - _MOVED_AFTER_NS)
        and (status.st_ctime_ns > since_ns - _CLOCK_TICK_NS or not is_exact)
        for status in map(os.lstat, (path, *inner))
    )


def holds_what_was_moved_in(temporary: str) -> bool:
    """Such a temporary file or folder may have the only copy, and is never simply deleted."""
    with suppress(FileNotFoundError):
        is_ours = temporary_owner(os.path.basename(temporary)) is not None
        return has_older_files(temporary, os.lstat(temporary).st_mtime_ns if is_ours else float("inf"), False)
    return False


def unpublished(paths: Collection[str], attempts: Collection[str]) -> list[Unpublished]:
    """What these attempts, or Luigi's own targets, left in the folders of these outputs."""
    outputs: dict[str, list[str]] = {}
    for path in map(os.path.abspath, paths):
        outputs.setdefault(os.path.dirname(path), []).append(path)
        if os.path.isdir(path) and must_stay(path):
            outputs.setdefault(path, []).append(path)
    found = []
    for folder, meant in outputs.items():
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            path = os.path.join(folder, name)
            output, _, number = path.rpartition(LUIGI_TEMPORARY)
            if number.isdecimal() and output in meant:
                found.append(Unpublished(path, {output: path}))
            elif temporary_owner(name) in attempts:
                found.append(Unpublished(path, _parts_of(path, meant)))
    return found


def _parts_of(work: str, meant: list[str]) -> dict[str, str]:
    for output in meant:
        if work.endswith(f"~{os.path.basename(output)[-LONGEST_KEPT_NAME:]}"):
            if not os.path.isdir(work):
                return {output: work}
            return {os.path.join(os.path.dirname(output), n): os.path.join(work, n) for n in os.listdir(work)}
    return {}
