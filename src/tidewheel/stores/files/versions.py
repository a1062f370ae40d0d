"""A target and its companions on their way to the trash and back."""

import posixpath
from collections.abc import Callable
from contextlib import suppress

from tidewheel.stores.files import companions, hiding, slots, trees
from tidewheel.stores.files.store import Found, Store, below
from tidewheel.target import TRASH_FOLDER

Transfer = Callable[[Store, str, Found, str], None]


def copy(store: Store, key: str, found: Found, destination: str) -> None:
    _carry(trees.copy, store, key, found, destination)


def move(store: Store, key: str, found: Found, destination: str) -> None:
    names = _carry(trees.move, store, key, found, destination)
    for name in names:
        trees.delete_if_there(store, companions.place(key, name))
    companions.forget(store, key, names)
    if names:
        companions.set_flag(store, key, False)
    if slots.mark_of(key):
        store.remove_if_empty(posixpath.dirname(key))


def _carry(how: Transfer, store: Store, key: str, found: Found, destination: str) -> list[str]:
    """Companions are copied first, so the target itself seals the set. Gives their names."""
    if slots.mark_of(destination):
        hiding.make_holder(store, posixpath.dirname(destination), posixpath.dirname(key))
    names = companions.names_of(store, key) if slots.mark_of(key) or slots.mark_of(destination) else []
    for name in names:
        source, place = companions.place(key, name), companions.place(destination, name)
        if companion := store.look(source):
            companions.note(store, destination, name)
            if trees.inventory(store, place) != trees.inventory(store, source):
                if slots.is_slot(place):
                    trees.delete_if_there(store, place)
                else:
                    set_aside(store, place, f"What was at {store.url(place)}")
                trees.copy(store, source, companion, place)
    if names:
        companions.set_flag(store, destination, store.stat(companions.flag_of(key)) is not None)
    how(store, key, found, destination)
    return names


def are_alike(store: Store, key: str, other: str) -> bool:
    def everything(key: str) -> dict[str, dict[str, str] | None]:
        beside = {name: companions.place(key, name) for name in companions.names_of(store, key)}
        return {name: trees.inventory(store, place) for name, place in {"": key, **beside}.items()}

    own = everything(key)
    return own[""] is not None and own == everything(other)


def drop(store: Store, slot: str) -> None:
    trees.delete_if_there(store, slot)
    if slots.mark_of(slot):
        holder = posixpath.dirname(slot)
        trees.delete_if_there(store, holder)
        _drop_expired(store, posixpath.dirname(holder))


def set_aside(store: Store, key: str, what: str, how: Transfer = trees.move, expires: bool = True) -> None:
    """Keep whatever is at `key` in the trash, although the ledger will not know of it."""
    if (found := store.look(key)) is None:
        return
    if not found.files:
        trees.delete(store, key, found)
        return
    folder = posixpath.dirname(key)
    is_in_trash = posixpath.basename(folder) == TRASH_FOLDER
    home = posixpath.dirname(folder) if is_in_trash else hiding.home_of(store, key)
    slot = slots.slot_in(home, slots.aside_version(expires), key)
    hiding.make_holder(store, posixpath.dirname(slot), folder)
    how(store, key, found, slot)
    slots.announce(what, f"tw.target_for({store.url(slot)!r}).move(NEW_URL)", expires)
    _drop_expired(store, below(home, TRASH_FOLDER))


def _drop_expired(store: Store, trash: str) -> None:
    if trash not in store.swept:
        store.swept.add(trash)
        with suppress(Exception):  # they may be another user's
            for holder in filter(slots.has_expired, store.names_in(trash, slots.ASIDE)):
                trees.delete_if_there(store, below(trash, holder))
