"""The local trash: where a version lies, who may see it, and the names that hide it from readers of the data.

A *slot* is `TRASH/VERSION/NAME`. NAME and every name below it are disguised, so that no pattern for the data
matches: `parse.json` becomes `_1a2b3c4d~parse,json`.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from xxhash import xxh32_hexdigest

from tidewheel._io import moving
from tidewheel._io.atomic import entry_at, remove_path
from tidewheel._io.mounts import is_mount_point, mount_of
from tidewheel.target import TRASH_FOLDER

_DOTS_AND_COMMAS = str.maketrans(".,", ",.")
_LONGEST_TOP_NAME = 50


def slot_for(path: str, version: str, state_dir: str) -> str:
    """In the state folder if that is on the output's file system, else as far above the output as can be."""
    trash, real = os.path.join(state_dir, "trash"), entry_at(path)
    mount = mount_of(os.path.dirname(real))
    if is_mount_point(real):
        if os.path.isdir(real) and not _fits(real, state_dir):  # inside, a listing would show it
            trash = os.path.join(real, TRASH_FOLDER)
    elif mount is not None and mount != mount_of(trash):
        above = [folder for folder in _folders_above(real) if len(folder) >= len(mount.point)]
        folder = next(filter(_may_hold_trash, reversed(above)), None)
        trash = os.path.join(folder, TRASH_FOLDER) if folder else trash
    return _slot_in(trash, version, real)


def possible_slots(path: str, version: str, state_dir: str) -> list[str]:
    """Wherever `slot_for` may have put a version, and where format 1 has it."""
    trash, real = os.path.join(state_dir, "trash"), entry_at(path)
    folders = [trash, *(os.path.join(folder, TRASH_FOLDER) for folder in (real, *_folders_above(real)))]
    undisguised = os.path.join(trash, version, os.path.basename(real))
    return [*(_slot_in(folder, version, real) for folder in folders), undisguised]


def put(path: str, slot: str, leave_original: bool) -> None:
    folder = os.path.dirname(slot)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with suppress(FileExistsError):
        os.mkdir(folder, _reach_of(path, os.stat(os.path.dirname(folder))))
    if leave_original:
        moving.copy(path, slot)
    else:
        moving.move(path, slot)
    tag = _tag(slot)
    _rename_files(slot, lambda name: name if name.startswith(tag) else tag + name.translate(_DOTS_AND_COMMAS))


def take(slot: str, path: str) -> None:
    _rename_files(slot, lambda name: plain_name(slot, name))
    moving.move(slot, path)


def copy_back(slot: str, path: str) -> None:
    copy = moving.temporary_beside(path)
    moving.copy(slot, copy, follow_links=False)
    _rename_files(copy, lambda name: plain_name(slot, name))
    moving.move(copy, path)


def drop(slot: str) -> None:
    """With what a kill left of a copy on its way there."""
    folder = os.path.dirname(slot)
    if os.path.lexists(slot):
        moving.discard(slot)
    if os.path.isdir(folder) and not moving.content_of(folder):
        remove_path(folder)


def plain_name(slot: str, name: str) -> str:
    tag = _tag(slot)
    return name.removeprefix(tag).translate(_DOTS_AND_COMMAS) if name.startswith(tag) else name


def files_in(slot: str) -> Iterator[tuple[str, str]]:
    """Of a directory in the trash: each file's and folder's former relative name, and its path."""
    for folder, folders, files in os.walk(slot):
        for name in (*folders, *files):
            former = os.path.relpath(os.path.join(folder, plain_name(slot, name)), slot)
            yield former, os.path.join(folder, name)


def size_of(path: str) -> int:
    inner = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    with suppress(OSError):
        return sum(os.lstat(file).st_size for file in (inner if os.path.isdir(path) else [path]))
    return 0


def _folders_above(path: str) -> Iterator[str]:
    while (folder := os.path.dirname(path)) != path:
        yield (path := folder)


def _may_hold_trash(folder: str) -> bool:
    """Not the root, nor a folder like /tmp, which belongs to everybody and gets emptied."""
    is_writable = folder != os.path.dirname(folder) and os.access(folder, os.W_OK)
    return is_writable and not os.stat(folder).st_mode & stat.S_ISVTX


def _fits(path: str, state_dir: str) -> bool:
    import shutil

    there = next(filter(os.path.isdir, (state_dir, *_folders_above(state_dir))))
    return 2 * size_of(path) < shutil.disk_usage(there).free


def _slot_in(trash: str, version: str, real: str) -> str:
    name = os.path.basename(real)[-_LONGEST_TOP_NAME:].translate(_DOTS_AND_COMMAS)
    return os.path.join(trash, version, _tag(os.path.join(version, "")) + name)


def _tag(slot: str) -> str:
    """Particular to the slot, so that disguising and undisguising may both be repeated after a kill."""
    return f"_{xxh32_hexdigest(os.fsencode(os.path.basename(os.path.dirname(slot))))}~"


def _rename_files(slot: str, rename: Callable[[str], str]) -> None:
    for folder, _, names in os.walk(slot) if not os.path.islink(slot) else ():
        for name in names:
            if (new := rename(name)) != name:
                try:
                    os.rename(os.path.join(folder, name), os.path.join(folder, new))
                except OSError:  # too long a name, or a read-only folder: it keeps the name that it has
                    if len(new) < len(name):
                        raise


def _reach_of(path: str, trash: os.stat_result) -> int:
    """The mode of a folder that lets in nobody whom the folders above `path` keep out."""
    group = trash.st_gid if trash.st_mode & stat.S_ISGID or not hasattr(os, "getegid") else os.getegid()
    mode = 0o777
    for status in map(os.stat, _folders_above(entry_at(path))):
        if not status.st_mode & stat.S_IXOTH:
            mode &= 0o770 if status.st_mode & stat.S_IXGRP and status.st_gid == group else 0o700
    return mode
