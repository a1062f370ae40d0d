"""Files that were published beside a target and belong to it, as a .dbf does to its .shp.

An empty file in the folder's own `.tw-trash` notes each. In a slot, they are the other names in its holder.

Most files have a format that needs no companion, and asking costs a request for each folder. So theirs count in a
fingerprint only if there is a *flag*: one more empty file, whose name is known, so that a listing can rule it out.
Earlier releases wrote none, and what they published keeps its fingerprint.
"""

import posixpath
from collections.abc import Iterable, Mapping, Sequence

from tidewheel.stores.files.slots import digest, disguise, is_slot, mark_of, reveal
from tidewheel.stores.files.store import Found, Store, below, by_folder, concurrently, unless_refused
from tidewheel.target import TRASH_FOLDER

_NOTE, _NOTE_MARK = "with-", ".tw-note"
_SELF_CONTAINED = (
    *("", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".html", ".xml", ".xlsx", ".done"),
    *(".parquet", ".avro", ".orc", ".feather", ".arrow", ".pkl", ".gz", ".bz2", ".xz", ".zst", ".zip"),
)


def place(key: str, name: str) -> str:
    """Where the companion of this name is, for the target or slot at `key`."""
    return below(posixpath.dirname(key), disguise(name, mark_of(key)))


def _start(key: str) -> str:
    return _NOTE + digest(posixpath.basename(key))


def _note(key: str, name: str) -> str:
    return below(posixpath.dirname(key), f"{TRASH_FOLDER}/{_start(key)}{disguise(name, _NOTE_MARK)}")


def flag_of(key: str) -> str:
    folder, name = posixpath.split(key)
    return below(folder, ".tw-flag" if mark_of(key) else f"{TRASH_FOLDER}/{_NOTE}flag-{digest(name)}")


def needs_flag(key: str) -> bool:
    return posixpath.splitext(key)[1].lower() in _SELF_CONTAINED


def _noted(store: Store, keys: Sequence[str], only_counted: bool = False) -> dict[str, list[str]]:
    folders = list(by_folder(keys))

    def notes_in(folder: str) -> set[str]:
        """Credentials for an input may reach that one file and no more."""
        return unless_refused(lambda: store.names_in(below(folder, TRASH_FOLDER), _NOTE)) or set()

    listings = dict(zip(folders, concurrently(notes_in, folders), strict=True))
    if only_counted:
        keys = [
            key
            for key in keys
            if not needs_flag(key) or posixpath.basename(flag_of(key)) in listings[posixpath.dirname(key)]
        ]
    by_start: dict[tuple[str, str], list[str]] = {}
    for folder, notes in listings.items():
        for start, dot, rest in (note.partition(".") for note in sorted(notes)):
            by_start.setdefault((folder, start), []).append(reveal(dot + rest, _NOTE_MARK))
    return {key: by_start.get((posixpath.dirname(key), _start(key)), []) for key in keys}


def names_of(store: Store, key: str) -> list[str]:
    if mark := mark_of(key):
        holder, own = posixpath.split(key)
        return [reveal(name, mark) for name in store.names_in(holder, ".") - {own} if name.endswith(mark)]
    return [] if is_slot(key) else _noted(store, [key])[key]


def for_fingerprints(
    store: Store, keys: Sequence[str], flags: Mapping[str, Found | None]
) -> dict[str, list[str]]:
    """`flags` has those that are known to be there or not."""
    asked = [key for key in keys if not needs_flag(key) or flags.get(flag_of(key), True)]
    return _noted(store, asked, only_counted=True)


def set_flag(store: Store, key: str, is_set: bool) -> None:
    if is_set:
        store.put_empty(flag_of(key))
    elif store.stat(flag_of(key)):
        store.delete_files([flag_of(key)])


def note(store: Store, key: str, name: str) -> None:
    if not is_slot(key):
        store.put_empty(_note(key, name))


def forget(store: Store, key: str, names: Iterable[str]) -> None:
    if not is_slot(key) and (notes := [_note(key, name) for name in names]):
        store.delete_files(notes)
