"""The paths that a call or a query names, for libraries whose reading we cannot see."""

import os
import re
from types import FrameType

from tidewheel._witness.reads.files import matches, note_file, note_listing, pattern_in
from tidewheel._witness.reads.notes import DATA_AS_PATHS, note_written

LONGEST_PATH = 1000
MOST_WORDS = 5000
FILE_NAME = r"(?:\.[A-Za-z]\w{0,9}|/\*+)$"
_NO_FILES = r"--[^\n]*|/\*.*?\*/|(?:\bi?like|<>|!=)\s*'[^']*'"
_IN_SQL = rf"""(?is){_NO_FILES}|(\bto\s+)?(?:'([^']*)'|"([^"]*)")|\b(?:from|join)\s+(\w+\.\w+)"""
_JOINED = r"'\s*\|\|\s*'"


def note_source(given: object, frame: FrameType, may_be_written: bool = False, enters: bool = True) -> None:
    """A file, a pattern or a folder that a library is about to read."""
    if isinstance(given, list | tuple):
        for each in given:
            note_source(each, frame, may_be_written, enters)
        return
    if not isinstance(given, str | os.PathLike):
        return
    text = os.path.expanduser(os.fsdecode(given).removeprefix("file://"))
    if not text or "://" in text or len(text) > LONGEST_PATH or re.search(r"[\n\0]", text):
        return
    path = os.path.abspath(text)
    if os.path.isdir(path):
        files = listed(pattern_in(path, "**/*"), frame) if enters else []
    elif re.search(r"[*?[]", text) and not os.path.exists(path):
        files = listed(pattern_in(".", text), frame)
    else:
        files = [path] if not may_be_written or os.path.exists(path) else []
    for file in files:
        note_file(file, frame, may_be_written=may_be_written, is_hashed=len(files) == 1)


def listed(pattern: str, frame: FrameType, may_be_written: bool = False) -> list[str]:
    note_listing(pattern, frame, may_be_written)
    return matches(pattern)


def note_query(query: object, parameters: object, frame: FrameType) -> None:
    """SQL for an engine that reads files by their names, as DuckDB does."""
    texts = list(parameters.values()) if isinstance(parameters, dict) else parameters
    names = (
        [n for t in texts for n in (t if type(t) is list else [t])] if isinstance(texts, list | tuple) else []
    )
    if not isinstance(query, str) or not re.search(r"(?i)\b(?:read_|glob|copy|_scan)", query):
        names = []  # they are values
    if isinstance(query, str) and "getvariable" in query.lower():
        note_written(DATA_AS_PATHS)
    for is_target, *found in (
        re.findall(_IN_SQL, re.sub(_JOINED, "", query)) if isinstance(query, str) else ()
    ):
        if (name := "".join(found)) and is_target:
            note_written(os.path.abspath(name))
        elif name:
            names.append(name)
    for name in names[:MOST_WORDS]:
        if isinstance(name, str | os.PathLike) and re.search(FILE_NAME, str(name)):
            note_source(name, frame, may_be_written=True, enters=False)
