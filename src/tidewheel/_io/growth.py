"""What a task did to the content of a file or folder that it found, and so whether the copy of it may go."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from tidewheel._io import databases, lost_rows, slots

_LARGEST_COMPARED_IN_MEMORY = 64 << 20
_MOST_ROWS_COMPARED = 500_000


class Growth(Enum):
    CONTAINS = auto()
    """All that was there still is."""
    GREW = auto()
    """A database that kept nearly all its rows, or a folder in which only such files as `_metadata` changed."""
    UPDATED = auto()
    """It builds on what was there, of which some may be gone."""
    REPLACED = auto()


def growth(slot: str, path: str, companions: Mapping[str, str] | None = None) -> Growth:
    """`companions` has the slots of the files that lay beside it, by their former paths."""
    if os.path.isdir(slot):
        return _of_folder(slot, path)
    return _of_file(slot, path, _log_among(companions or {}, path), os.path.dirname(slot))


def _log_among(files: Mapping[str, str], name: str) -> str | None:
    logs = (files.get(name + ending) for ending in databases.LOGS)
    return next((log for log in logs if log and os.path.isfile(log) and os.path.getsize(log)), None)


def _of_folder(slot: str, path: str) -> Growth:
    files = {name: old for name, old in slots.files_in(slot) if os.path.islink(old) or not os.path.isdir(old)}
    found = {
        name: _of_file(old, os.path.join(path, name), _log_among(files, name), os.path.dirname(slot))
        for name, old in files.items()
    }
    worst = max(found.values(), key=lambda kind: kind.value, default=Growth.CONTAINS)
    if worst is not Growth.REPLACED:
        return worst
    data = {kind for name, kind in found.items() if not os.path.basename(name).startswith(("_", "."))}
    has_gained = sum(len(names) for _, _, names in os.walk(path)) > len(found)
    if not has_gained or data <= {Growth.REPLACED}:
        return Growth.REPLACED
    return Growth.GREW if data <= {Growth.CONTAINS, Growth.GREW} else Growth.UPDATED


def _of_file(old: str, new: str, old_log: str | None, scratch: str) -> Growth:
    if os.path.islink(old):
        is_same = os.path.islink(new) and os.readlink(old) == os.readlink(new)
        return Growth.CONTAINS if is_same else Growth.REPLACED
    if not (os.path.isfile(old) and os.path.isfile(new)):
        return Growth.REPLACED
    kind = databases.kind_of(old)
    has_log = kind and (old_log or databases.log_of(new))  # which may delete rows that the file still has
    if not has_log and _begins_with(new, old):
        return Growth.CONTAINS
    if kind and kind == databases.kind_of(new):
        return Growth.UPDATED if lost_rows.are_many(old, old_log, new, scratch) else Growth.GREW
    if not os.path.getsize(old) < os.path.getsize(new):
        return Growth.REPLACED
    has_all = _TESTS.get(os.path.splitext(new)[1].lower(), _has_every_line)
    if os.path.getsize(new) <= _LARGEST_COMPARED_IN_MEMORY:
        with suppress(Exception):  # not what its name says, too many rows, or no library
            return Growth.CONTAINS if has_all(new, old) else Growth.REPLACED
    return Growth.REPLACED if has_all is _has_every_line else Growth.UPDATED  # these are never appended to


def _begins_with(new: str, old: str) -> bool:
    with open(old, "rb") as former, open(new, "rb") as present:
        return all(chunk == present.read(len(chunk)) for chunk in iter(lambda: former.read(1 << 20), b""))


# A file that was read, extended, perhaps sorted, and written again.


def _has_every_line(new: str, old: str) -> bool:
    with open(old, "rb") as former, open(new, "rb") as present:
        return Counter(former) <= Counter(present)


def _has_every_value(new: str, old: str) -> bool:
    with open(old, "rb") as former, open(new, "rb") as present:
        try:
            return _is_within(json.load(former), json.load(present))
        except ValueError:
            return _has_every_line(new, old)


def _is_within(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and _is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return Counter(map(repr, old)) <= Counter(map(repr, new))
    return repr(old) == repr(new)


def _has_every_member(new: str, old: str) -> bool:
    from zipfile import ZipFile

    with ZipFile(old) as former, ZipFile(new) as present:
        then, now = ({(m.filename, m.file_size, m.CRC) for m in z.infolist()} for z in (former, present))
    return then <= now


def _has_every_row(new: str, old: str) -> bool:
    from tidewheel._io.parquet import pq

    def rows_of(path: str, columns: list[str]) -> Counter[int]:
        with pq.ParquetFile(path) as file:
            batches = file.iter_batches(columns=columns, use_threads=False)
            return Counter(hash(repr(row)) for batch in batches for row in batch.to_pylist())

    with pq.ParquetFile(old) as former:
        # pandas numbers the rows anew.
        names = [name for name in former.schema_arrow.names if not name.startswith("__index_level_")]
        if former.metadata.num_rows > _MOST_ROWS_COMPARED:
            raise OverflowError
    return rows_of(old, names) <= rows_of(new, names)


_TESTS: dict[str, Callable[[str, str], bool]] = {
    ".json": _has_every_value,
    ".zip": _has_every_member,
    ".parquet": _has_every_row,
}
