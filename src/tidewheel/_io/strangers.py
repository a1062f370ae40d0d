"""Tells by their names which files in an output folder may be someone else's, for where no record does."""

import os
import re
from collections.abc import Collection, Iterable

from tidewheel._io import slots
from tidewheel._io.fingerprint import is_from_a_desktop

_RANDOM = r"(?<![0-9a-z])(?!(?:19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,})*(?![0-9a-z])"
_COUNTED = r"(?:part|chunk)(?:-[mr])?[-._]?\d+|data_\d{1,3}|\d{1,3}"
_PART = re.compile(rf"(?:{_COUNTED}|{_RANDOM})(?:[-._](?:{_RANDOM}|c?\d+))*(?P<ending>(?:\.\w+)*)")
_OF_DATA = (
    r"|.*\.(?:[ct]sv|(?:nd)?jsonl?|parquet|pq|orc|avro|arrow|ipc|feather|gz|bz2|xz|zst|lz4|snappy|deflate)"
)
_BOOKKEEPING = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|\..*\.crc")
_ANY = "*"


def are_in(folder: str, compared_with: str) -> bool:
    """Whether it has a file that another version of it lacks, beside a kind of file that both have.

    Either folder may be in the trash.
    """
    names, usual = names_in(folder), names_in(compared_with)
    return bool(names - usual and _kinds(names) & _kinds(usual))


def names_in(folder: str) -> set[str]:
    """As `lasting_names`."""
    paths = (os.path.join(inner, name) for inner, _, names in os.walk(folder) for name in names)
    return lasting_names(folder, paths)


def lasting_names(folder: str, paths: Iterable[str]) -> set[str]:
    """What the next run would call these files. Writers of parts make up new names, so those become `*.csv`."""
    names = set()
    for inner, name in map(os.path.split, paths):
        name = slots.plain_name(folder, name)
        if (part := _PART.fullmatch(name)) and _is_written_in_parts(name, part["ending"]):
            names.add(_ANY + part["ending"])
        elif not (_BOOKKEEPING.fullmatch(name) or is_from_a_desktop(name)):
            names.add(re.sub(_RANDOM, _ANY, os.path.relpath(os.path.join(inner, name), folder)))
    return names


def _is_written_in_parts(name: str, ending: str) -> bool:
    """People number their files too, as in `data_1.xlsx`."""
    is_sparks_text = name.startswith("part-") and ending == ".txt"
    return bool(is_sparks_text or re.search(_RANDOM, name) or re.fullmatch(_OF_DATA, ending))


def without_parts(names: Collection[str]) -> set[str]:
    return {name for name in names if name != _ANY and not name.startswith(f"{_ANY}.")}


def _kinds(names: Collection[str]) -> set[str]:
    return {os.path.splitext(name)[1].lower() for name in names}
