"""Notices when a task writes to an output that stayed in place, or deletes a file that it found.

If the attempt then fails, this tells its work, which is undone, from another program's, which must stay.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tidewheel._io import databases
from tidewheel._witness.audit import listen
from tidewheel._witness.effects.files import COMPILED_WRITE
from tidewheel.running import (
    LAUNCHED,
    MOVED,
    READ,
    TEMPORARY_PREFIX,
    TOUCHED,
    AttemptContext,
    attempt_in_context,
    current_attempt,
    is_trusted,
)

_PATHS_IN = {"open": 1, "os.remove": 1, "os.truncate": 1, "os.rename": 2, "os.link": 2}
_PROCESSES = frozenset({"subprocess.Popen", "os.system", "os.spawn", "os.posix_spawn", "os.fork"})
_CONNECTING, _CONNECTED = "sqlite3.connect", "sqlite3.connect/handle"
_EVENTS = frozenset({*_PATHS_IN, *_PROCESSES, _CONNECTING, _CONNECTED, COMPILED_WRITE})
_WRITING = os.O_WRONLY | os.O_RDWR
_CLOCK_TICK_NS = 20_000_000
_READS_ONLY = re.compile(
    r"$|(SELECT|PRAGMA|EXPLAIN|ATTACH|DETACH|CREATE\s+TEMP|CREATE.*?IF NOT EXISTS)", re.I
)
_BEFORE_THE_WORD = re.compile(r"(\s+|--.*|/\*(?s:.*?)\*/)*")

watches: dict[AttemptContext, "Watch"] = {}
"""Of the attempts that are running in this process."""


def _notice(event: str, arguments: tuple[Any, ...]) -> None:
    """A thread that a task started cannot be traced to it, so every running task may be the one."""
    own = attempt_in_context.get()
    for attempt, watch in list(watches.items()) if watches else ():
        if own in (None, attempt):
            watch.notice(event, arguments)


def notice_removal(event: str, arguments: tuple[Any, ...]) -> None:
    """As when files from an inbox are joined, packed or copied into an output, and then deleted."""
    (path, folder), attempt = arguments, current_attempt()
    if attempt is None or attempt.has_deleted:
        return
    with suppress(OSError):
        status = os.lstat(path, dir_fd=None if folder == -1 else folder)
        if status.st_size and status.st_mtime_ns < attempt.began_ns - _CLOCK_TICK_NS:
            real = os.path.abspath(os.fsdecode(path))
            if TEMPORARY_PREFIX not in real and real not in attempt.copied:
                attempt.has_deleted = True
                attempt.report(MOVED, True)


def notice_launch(event: str, arguments: tuple[Any, ...]) -> None:
    """As of `tar --remove-files`."""
    if (attempt := current_attempt()) and not (attempt.has_launched or is_trusted.get()):
        attempt.has_launched = True
        attempt.report(LAUNCHED, True)


class Watch:
    def __init__(self, attempt: AttemptContext) -> None:
        listen(_EVENTS, _notice)
        self._attempt = attempt
        self._unseen = {os.path.realpath(path): path for path in attempt.copied if os.path.isfile(path)}
        self._has_started_a_process = False
        self._unread: set[str] = set()
        self._connecting = ""
        if self._unseen and self._held_open():
            import gc

            gc.collect()  # a connection that was merely not closed, as by complete(), goes only now
            for real in self._held_open():
                self._tell_of_unseen(real)
        self._unread.update(self._unseen)

    def _held_open(self) -> set[str]:
        import psutil

        return {file.path for file in psutil.Process().open_files()} & self._unseen.keys()

    def _tell(self, real: str, is_sure: bool = True) -> None:
        if path := (self._unseen.pop(real, None) if is_sure else self._unseen.get(real)):
            self._attempt.report(TOUCHED + path, is_sure)

    def _tell_of_unseen(self, real: str) -> None:
        """Others may commit to a SQLite file at any time, so there it matters whether this one did."""
        if real in self._unseen:
            self._tell(real, is_sure=databases.kind_of(real) != databases.SQLITE)

    def _notice_reading(self, path: object) -> None:
        if self._unread and isinstance(path, str | bytes | os.PathLike):
            real = os.path.realpath(os.fsdecode(path))
            if real in self._unread and real in self._unseen:
                self._unread.remove(real)
                self._attempt.report(READ + self._unseen[real], True)

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._unseen:
            return
        if event in _PATHS_IN:
            if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                self._notice_reading(arguments[0])
            if event != "open" or arguments[2] & _WRITING:
                for path in arguments[: _PATHS_IN[event]]:
                    if isinstance(path, str | bytes | os.PathLike):
                        self._tell(os.path.realpath(os.fsdecode(path)))
        elif event == COMPILED_WRITE:
            self._tell_of_unseen(os.path.realpath(arguments[0]))
        elif event == _CONNECTING:
            name = re.sub(r"^file:(//)?|\?.*", "", os.fsdecode(arguments[0]))
            self._connecting = os.path.realpath(name)
        elif event == _CONNECTED:
            if (real := self._connecting) in self._unseen:
                _trace_once_open(arguments[0], _Commits(lambda: self._tell(real)))
        elif not self._has_started_a_process:
            self._has_started_a_process = True
            for real in list(self._unseen):
                self._tell(real, is_sure=False)


class _Commits:
    """Given each statement of a connection, and calls back when a change is about to be committed."""

    def __init__(self, on_commit: Callable[[], None]) -> None:
        self._on_commit = on_commit
        self._in_transaction = self._has_changes = False

    def __call__(self, statement: str) -> None:
        statement = _BEFORE_THE_WORD.sub("", statement, 1)  # what a trigger does comes as a mere comment
        word = statement[:5].upper()
        if word in ("BEGIN", "SAVEP"):
            self._in_transaction = True
        elif word.startswith(("COMMI", "END", "RELEA")):
            self._in_transaction = self._in_transaction and word == "RELEA"
            if self._has_changes:
                self._on_commit()
        elif word == "ROLLB":
            if "TO" not in statement.upper().split():
                self._in_transaction = self._has_changes = False
        elif not self._has_changes and not _READS_ONLY.match(statement):
            self._has_changes = True
            if not self._in_transaction:
                self._on_commit()


def _trace_once_open(connection: Any, trace: Callable[[str], None]) -> None:
    """The audit event comes before the connection can be used, so this waits for the next call."""
    import sqlite3

    profiler = sys.getprofile()

    def install(*_: object) -> None:
        try:
            connection.set_trace_callback(trace)
        except sqlite3.ProgrammingError:
            return
        sys.setprofile(profiler if callable(profiler) else None)

    sys.setprofile(install)
