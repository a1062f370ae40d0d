"""Copying, moving and deleting a file or a directory, so that a kill at any point leaves nothing torn.

Where a directory cannot be renamed it travels file by file, and a *seal* tells a whole one from a part:
the seal is the last to arrive and the first to be deleted. It is _SUCCESS, or in the trash a file that
stays there.
"""

import posixpath
from contextlib import suppress
from itertools import groupby

from tidewheel.running import NOTES_FOLDER, TEMPORARY_PREFIX
from tidewheel.stores.files.slots import is_slot, mark_of, respell, scratch_name
from tidewheel.stores.files.store import SUCCESS, Entry, Found, Store, below, concurrently
from tidewheel.target import TRASH_FOLDER, FileAlreadyExists

_TRASH_SEAL = ".tw-whole"


def _is_hidden(name: str) -> bool:
    return any(
        part in (TRASH_FOLDER, NOTES_FOLDER) or part.startswith(TEMPORARY_PREFIX) for part in name.split("/")
    )


def contents(key: str, found: Found) -> dict[str, Entry]:
    """A directory's files by relative path, without unpublished work, trash and stand-ins for folders."""
    start, mark = len(below(key)), mark_of(key)
    files = {file.key[start:]: file for file in found.files if not file.key.endswith("/")}
    if mark:
        files = {respell(name, mark, ""): file for name, file in files.items()}
    return {name: file for name, file in files.items() if name != _TRASH_SEAL and not _is_hidden(name)}


def _by_ending(key: str, entries: list[Entry], new_mark: str = "") -> dict[str, Entry]:
    """By what follows `key` in their keys, spelled for a place with `new_mark`."""
    endings, mark = {}, mark_of(key)
    for entry in entries:
        own, slash, inner = entry.key[len(key) :].partition("/")
        if inner != _TRASH_SEAL or not is_slot(key):
            endings[own + slash + respell(inner, mark, new_mark)] = entry
    return endings


def inventory(store: Store, key: str) -> dict[str, str] | None:
    """The fingerprint of every file at `key`, those that `contents` leaves out too."""
    if (found := store.look(key)) is None:
        return None
    files = _by_ending(key, found.files)
    return dict(zip(files, store.fingerprints(list(files.values())), strict=True))


def _seals(key: str) -> tuple[str, str, str]:
    """An object store may have an empty object at the directory's own key, which would read as a file."""
    return below(key, SUCCESS), below(key, _TRASH_SEAL), key


def has_remains(store: Store, key: str) -> bool:
    if store.renames or not is_slot(key):
        return store.has_anything(key)
    return store.is_complete(key) or store.stat(below(key, _TRASH_SEAL)) is not None


def delete(store: Store, key: str, found: Found) -> None:
    if not found.is_directory:
        store.delete_files([key])
        return
    if store.renames and is_slot(key):
        doomed = below(posixpath.dirname(key), scratch_name())
        store.rename(key, doomed)
        key, found = doomed, store.look(doomed) or Found(True, [])
    seals = [file.key for file in found.files if file.key in _seals(key)]
    for first in (seals, [marker.key for marker in store.folder_markers(key)]):
        if first:
            store.delete_files(first)
    store.delete_directory(key, [file for file in found.files if file.key not in seals])


def delete_if_there(store: Store, key: str) -> None:
    if found := store.look(key):
        delete(store, key, found)


def _make_way(store: Store, found: Found, destination: str) -> None:
    """A file may replace a file. Nothing else is written over, except a part of a version in the trash."""
    if (taken := store.look(destination)) is None:
        return
    if not has_remains(store, destination):
        delete(store, destination, taken)
    elif taken.is_directory or found.is_directory:
        raise FileAlreadyExists(store.url(destination))


def copy(store: Store, key: str, found: Found, destination: str, is_move: bool = False) -> None:
    _make_way(store, found, destination)
    is_version = is_slot(key) or is_slot(destination)
    if not found.is_directory:
        store.copy_file(found.files[0], destination, is_version)
        return
    arrival = below(posixpath.dirname(destination), scratch_name()) if store.renames else destination
    entries = [*store.folders_in(key), *found.files, *store.folder_markers(key)]
    places = {
        arrival + ending: entry
        for ending, entry in _by_ending(key, entries, mark_of(destination)).items()
        if is_move or is_version or not _is_hidden(ending)
    }
    late = [place for place in _seals(arrival) if place in places and not places[place].is_directory]

    def send(place: str) -> None:
        store.copy_file(places[place], place, is_version)

    try:
        store.make_directory(arrival)
        concurrently(send, [place for place in places if place not in late])
        for place in late:
            send(place)
        if store.renames:
            store.rename(arrival, destination)
        elif is_slot(destination):
            store.put_empty(below(arrival, _TRASH_SEAL))
    except BaseException:
        with suppress(Exception):
            delete_if_there(store, arrival)
        raise


def _respell_in_place(store: Store, slot: str, new_mark: str) -> None:
    """Deepest first. It can be repeated, in either direction, after a kill."""
    if not (mark := mark_of(slot)):
        return

    def rename(key: str) -> None:
        folder, name = posixpath.split(key)
        if (new_name := respell(name, mark, new_mark)) != name:
            store.rename(key, below(folder, new_name))

    keys = [entry.key for entry in store.walk(slot)]
    for _, level in groupby(reversed(keys), lambda key: key.count("/")):
        concurrently(rename, list(level))


def move(store: Store, key: str, found: Found, destination: str) -> None:
    if not store.renames:
        copy(store, key, found, destination, is_move=True)
        delete(store, key, found)
        return
    _make_way(store, found, destination)
    store.make_directory(posixpath.dirname(destination))
    if found.is_directory:
        _respell_in_place(store, key, "")
    store.rename(key, destination)
    if found.is_directory:
        _respell_in_place(store, destination, mark_of(destination))
