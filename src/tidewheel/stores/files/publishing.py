"""Work that is written in a folder of its own, out of the readers' sight, and then given its name."""

import posixpath
import re
from collections.abc import Collection, Sequence
from functools import partial

from tidewheel.running import TEMPORARY_PREFIX, current_attempt, temporary_name, temporary_owner
from tidewheel.stores.files import companions, hiding, slots, trees, versions
from tidewheel.stores.files.object_store import HADOOP_FOLDER
from tidewheel.stores.files.store import SUCCESS, Store, below, by_folder, concurrently, unless_refused
from tidewheel.target import TRASH_FOLDER, FileAlreadyExists

_WORK = "work"
_HOLDER = re.compile(rf"(.*/)?{re.escape(f'{TRASH_FOLDER}/{TEMPORARY_PREFIX}')}[^/]*~{_WORK}(?=/)")
_MOVED_IN = ".tw-moved-in"


def note_move(store: Store, key: str, destination: str) -> None:
    """What is moved to a temporary path from outside is the only copy, and must never expire."""
    if (holder := _HOLDER.match(destination)) and not key.startswith(f"{holder[0]}/"):
        store.put_empty(below(holder[0], _MOVED_IN))


def begin(store: Store, key: str) -> str:
    """The key to write at. It has the target's own name, from which writers derive formats and companions."""
    folder, name = posixpath.split(key)
    store.make_directory(folder)
    holder = below(below(hiding.home_of(store, key), TRASH_FOLDER), temporary_name(_WORK))
    hiding.make_holder(store, holder, folder)
    store.make_directory(holder)
    return below(holder, name)


def publish(store: Store, work: str, key: str, declared: Collection[str]) -> None:
    """Companions go first. Those in `declared` are outputs in their own right, which the engine looks after."""
    holder, own = posixpath.split(work)
    if not store.is_complete(work):
        store.put_empty(below(work, SUCCESS))
    names = store.names_in(holder, "") - {own, ""}
    names = {name for name in names if not name.startswith(".tw-") and not name.endswith(HADOOP_FOLDER)}
    if store.has_anything(key):
        _clear(store, work, key)
    outdated = set(companions.names_of(store, key)) - names
    for name in sorted(names | outdated):
        place = companions.place(key, name)
        versions.set_aside(store, place, f"What was at {store.url(place)}")
        if name in names:
            if name not in declared:
                companions.note(store, key, name)
            _move(store, below(holder, name), place)
    companions.forget(store, key, outdated)
    if (names or outdated) and companions.needs_flag(key):
        companions.set_flag(store, key, not names <= set(declared))
    _move(store, work, key)
    trees.delete_if_there(store, holder)


def former_mode(store: Store, key: str, position: int | None, is_directory: bool) -> int | None:
    """That of what is being replaced, which the engine may have moved away as its task's nth output."""
    places = [key]
    if (attempt := current_attempt()) and position is not None:
        places += [
            slots.slot_in(home, f"{attempt.name}-{position}", key) for home in hiding.all_homes(store, key)
        ]
    former = next(filter(None, (unless_refused(partial(store.stat, place)) for place in places)), None)
    return former.mode if former and former.is_directory == is_directory else None


def _move(store: Store, key: str, destination: str) -> None:
    if found := store.look(key):
        trees.move(store, key, found, destination)


def _clear(store: Store, work: str, key: str) -> None:
    """Make sure that what is at `key` outlives its replacement. A file stays in place until then."""
    old, new = store.look(key), store.look(work)
    is_swap = bool(old and new and not old.is_directory and not new.is_directory)
    copies = _copies_by_this_attempt(store, key)
    if not is_swap and not copies:
        raise FileAlreadyExists(f"{store.url(key)} is there already, and a directory is not overwritten.")
    present = trees.inventory(store, key)
    if not any(trees.inventory(store, other) == present for other in (*copies, work)):
        versions.set_aside(store, key, f"What was at {store.url(key)}", trees.copy if is_swap else trees.move)
    elif not is_swap:
        trees.delete_if_there(store, key)


def _copies_by_this_attempt(store: Store, key: str) -> list[str]:
    """The engine makes one of an output that `run()` must find in place."""
    if (attempt := current_attempt()) is None:
        return []
    home, end = hiding.home_of(store, key), f"-{slots.digest(key)}"
    holders = store.names_in(below(home, TRASH_FOLDER), f"{attempt.name}-")
    return [slots.slot_in(home, name.removesuffix(end), key) for name in holders if name.endswith(end)]


def abandon(store: Store, temporary: str) -> None:
    """A task may have moved the only copy of something here, so only our own scratch is deleted."""
    if temporary.endswith((slots.SCRATCH, slots.UPLOAD_NOTE)):
        trees.delete_if_there(store, temporary)
    else:
        if was_moved := store.stat(below(temporary, _MOVED_IN)):
            store.delete_files([was_moved.key])
        versions.set_aside(store, temporary, slots.UNPUBLISHED, expires=not was_moved)


def abandon_all(store: Store, keys: Sequence[str], attempts: Collection[str]) -> None:
    owners = tuple(f"{attempt}-" for attempt in attempts)

    def sweep(folder: str) -> None:
        for name in unless_refused(lambda: store.names_in(folder, TEMPORARY_PREFIX)) or ():
            if f"{temporary_owner(name)}-".startswith(owners):
                abandon(store, below(folder, name))

    homes = {home for key in keys for home in hiding.all_homes(store, key)}
    concurrently(sweep, [*by_folder(keys), *(below(home, TRASH_FOLDER) for home in homes)])
