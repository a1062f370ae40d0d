"""Notices the files that Python opens or looks for, and the folders that it lists."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType, ModuleType
from typing import Any

from tidewheel._core.imported_source import is_installed, is_never_counted
from tidewheel._io.atomic import fit_for_abspath
from tidewheel._witness.audit import listen
from tidewheel._witness.frames import LIBRARY, OURS, PLUMBING, PROJECT, SILENT, is_library, roles
from tidewheel._witness.libraries import when_imported
from tidewheel._witness.reads import content
from tidewheel._witness.reads.notes import AN_EFFECT, FILE, FOLDER, Sighting, note, note_written
from tidewheel._witness.reads.stack import asker, was_given
from tidewheel.running import TEMPORARY_PREFIX, attempt_in_context, attempts_in_process, is_trusted

_WRITING = os.O_WRONLY | os.O_RDWR
_DATA = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".txt", ".xml", ".html", ".xlsx", ".xls", ".ini"),
    *(".cfg", ".conf", ".pkl", ".pickle", ".gz", ".zip", ".db", ".sqlite", ".duckdb", ".feather", ".arrow", ".npy"),
)  # fmt: skip
_NEVER_READS = (".pyc", ".log", ".so")
_GLOBBERS = frozenset({"_iterdir", "_select_from", "_iterate_directories", "select_wildcard", "scandir"})
lately_opened: list[str] = []
"""By the project. Code that it runs from a text is likely to be from one of these."""


def watch() -> None:
    listen(["open"], _on_open)
    listen(["os.rename", "os.link", "os.remove"], _on_change)
    listen(["os.listdir", "os.scandir"], _on_listing)
    listen(["glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"], _on_glob)
    for name in ("exists", "isfile"):
        asking = _noting_absence(getattr(os.path, name))
        for module in (os.path, sys.modules[asking.__module__]):  # the second is where pickle looks for it
            setattr(module, name, asking)
    when_imported("pathlib", _watch_pathlib)


def path_of(given: object) -> str | None:
    try:
        return os.path.abspath(fit_for_abspath(os.fsdecode(given)))  # type: ignore[arg-type]
    except (TypeError, OSError, ValueError):
        return None


def note_file(
    path: str, frame: FrameType, *, is_direct: bool = True, is_logic: bool = False, may_be_written: bool = False,
    is_hashed: bool = True, is_guess: bool = False, is_by_library: bool = False,
) -> None:  # fmt: skip
    """`path` is absolute, and is about to be read."""

    def look() -> Sighting | None:
        state = content.state_of(path)
        if state[:1] == (-1,) and os.path.isdir(path):
            return None
        if not state and not is_direct and not path.lower().endswith(_DATA + content.LOGIC):
            return None
        logic = is_logic or content.is_logic(path)
        is_small = len(state) == 2 and 0 <= state[0] <= content.LARGEST_HASHED
        digest = content.digest_of(path) if is_small and (logic or is_hashed) else None
        is_incidental = is_by_library and not was_given(path, frame)
        return Sighting(
            FILE, path, state, digest, is_direct, logic, may_be_written, is_guess, "", is_incidental
        )

    if not (path.endswith(_NEVER_READS) or is_library(path) or is_never_counted(path)):
        note(FILE, path, frame, look, "guess" if is_guess else is_logic)


def note_database(name: str, frame: FrameType) -> None:
    if name.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        name = "" if "mode=memory" in name else unquote(urlsplit(name).path)
    if name and not name.startswith((":", "md:")) and "\0" not in name:
        note_file(os.path.abspath(name), frame, may_be_written=True, is_hashed=False)
        if is_trusted.get():  # so a change will not show as a side effect
            note_written(AN_EFFECT)


def matches(pattern: str) -> list[str]:
    import glob

    return sorted(glob.glob(pattern, recursive=True))


def escaped(path: str) -> str:
    return "".join(f"[{letter}]" if letter in "*?[" else letter for letter in path)


def note_listing(pattern: str, frame: FrameType, may_be_written: bool = False) -> None:
    def look() -> Sighting:
        is_incidental = asker(frame) == LIBRARY and not may_be_written and not was_given(pattern, frame)
        return Sighting(
            FOLDER,
            pattern,
            value=matches(pattern),
            may_be_written=may_be_written,
            is_incidental=is_incidental,
        )

    if not (is_installed(pattern) or is_never_counted(pattern) or TEMPORARY_PREFIX in pattern):
        note(FOLDER, pattern, frame, look)


def pattern_in(folder: str, pattern: str) -> str:
    return os.path.normpath(os.path.join(escaped(os.path.abspath(folder)), pattern))


def _caller() -> FrameType | None:
    """Of the event that is being handled."""
    return sys._getframe(2).f_back


def _on_open(event: str, arguments: tuple[Any, ...]) -> None:
    given, _, flags = arguments
    if type(given) is int or (type(given) is str and (TEMPORARY_PREFIX in given or given[-4:] == ".pyc")):
        return
    frame = _caller()
    role = asker(frame)
    if frame is None or role >= SILENT or (flags & _WRITING and not attempts_in_process):
        return
    if (path := path_of(given)) is None or "rmtree" in frame.f_code.co_name:
        return
    if flags & _WRITING:
        note_written(path)
    elif role == PROJECT or not path.endswith(".py"):
        note_file(
            path, frame, is_direct=role != LIBRARY, is_hashed=role != OURS, is_by_library=role == LIBRARY
        )
        if role == PROJECT:
            lately_opened[:] = [path, *lately_opened[:3]]


def _on_change(event: str, arguments: tuple[Any, ...]) -> None:
    attempt = attempt_in_context.get()
    count = len(arguments) // 2  # the paths, and then the open folder that each starts from, if any
    if attempt and (attempt.reads is not None or event != "os.remove"):
        for n in range(event == "os.link", count):
            is_plain = arguments[count + n] in (-1, None) and TEMPORARY_PREFIX not in str(arguments[n])
            if is_plain and (path := path_of(arguments[n])):
                note_written(path)


def _on_listing(event: str, arguments: tuple[Any, ...]) -> None:
    frame = _caller()
    role = asker(frame)
    if frame is None or role >= SILENT or _is_globbing(frame):
        return
    folder = path_of("." if arguments[0] is None else arguments[0])
    if folder and (role != LIBRARY or (folder not in sys.path and folder != os.getcwd())):
        note_listing(pattern_in(folder, "*"), frame)


def _is_globbing(frame: FrameType | None) -> bool:
    while frame and roles[frame.f_code.co_filename] == PLUMBING:
        if frame.f_code.co_name in _GLOBBERS or frame.f_code.co_filename.endswith("glob.py"):
            return True
        frame = frame.f_back
    return False


def _on_glob(event: str, arguments: tuple[Any, ...]) -> None:
    frame = _caller()
    if frame is None or asker(frame) >= SILENT:
        return
    if event == "glob.glob/2":
        pattern, is_recursive, folder = os.fsdecode(arguments[0]), arguments[1], arguments[2] or "."
        pattern = pattern if is_recursive else pattern.replace("**", "*")
    else:
        folder, pattern = arguments[0], ("**/" if event.endswith("rglob") else "") + str(arguments[1])
    note_listing(pattern_in(os.fsdecode(folder), pattern), frame)


def _noting_absence(ask: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(ask)
    def asking(path: Any, *args: Any, **kwargs: Any) -> bool:
        if ask(path, *args, **kwargs):
            return True
        frame = sys._getframe().f_back
        if frame and roles[frame.f_code.co_filename] == PROJECT and (absent := path_of(path)):
            note_file(absent, frame, is_direct=False)  # which leaves out flags and locks, by their names
        return False

    return asking


def _watch_pathlib(pathlib: ModuleType) -> None:
    for name in ("exists", "is_file"):
        setattr(pathlib.Path, name, _noting_absence(getattr(pathlib.Path, name)))
