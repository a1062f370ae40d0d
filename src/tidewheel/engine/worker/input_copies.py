"""Copies an input to the trash just before a task that may edit its inputs changes it.

Copying them all beforehand would cost too much, since every task of Luigi's may.
"""

import glob
import os
import re
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from xxhash import xxh32_intdigest

from tidewheel._core.state_place import is_within
from tidewheel._io import databases, moving, slots
from tidewheel._io.atomic import entry_at, remove_path
from tidewheel._witness.audit import listen
from tidewheel._witness.effects.files import COMPILED_WRITE, SQLITE_WRITE
from tidewheel.engine.worker.allowances import paths_from
from tidewheel.running import (
    EDITING,
    LUIGI_TEMPORARY,
    TEMPORARY_PREFIX,
    AttemptContext,
    current_attempt,
    trusted,
)
from tidewheel.task import Task

INPUT = "-input"
"""Follows the attempt's name in that of the version."""
_PROGRAMS = ("subprocess.Popen", "os.system", "os.spawn", "os.posix_spawn")
_COMPILED = (COMPILED_WRITE, SQLITE_WRITE)
_REMOVALS = ("os.remove", "shutil.rmtree")
_EVENTS = ("open", "os.truncate", "os.rename", *_REMOVALS, *_COMPILED, *_PROGRAMS)
_LARGEST_IN_DOUBT = 64 << 20
_MOST_FILES_OF_A_FOLDER = 100
_IN_PLACE = r"\b(?:sed|perl)\b[^|;&]*\s-\w*i|\bin-?place\b"


def position_of(path: str) -> int:
    return 1000 + xxh32_intdigest(os.fsencode(path))


def _notice(event: str, arguments: tuple[Any, ...]) -> None:
    if (attempt := current_attempt()) and attempt.keeper:
        attempt.keeper.notice(event, arguments)


class Keeper:
    def __init__(self, task: Task | None, state_dir: str, began_ns: int) -> None:
        self._task, self._state_dir, self._began_ns = task, state_dir, began_ns
        self._folder = os.getcwd()
        self._settled: set[str] = set()
        """Paths that have their copy, or that the attempt has made."""
        self._linked: set[str] = set()
        """Those whose copy is only a second name, since they were about to lose their first."""
        self._counts: Counter[str] = Counter()

    def watch(self, attempt: AttemptContext, report: Callable[[str, object], None]) -> None:
        self._name, self._report = attempt.name, report
        self._held = ExitStack()
        self._turn, self._is_busy = threading.RLock(), False
        listen(_EVENTS, _notice)
        attempt.keeper = self

    def close(self, attempt: AttemptContext) -> None:
        attempt.keeper = None
        self._held.close()

    def for_a_child(self) -> "Keeper":
        """One that can be pickled, for a process that works for the attempt."""
        other = Keeper(None, self._state_dir, self._began_ns)
        with trusted():
            other._inputs, other._outputs, other._settled = self._inputs, self._outputs, set(self._settled)
        return other

    @cached_property
    def _inputs(self) -> set[str]:
        return self._places("input")

    @cached_property
    def _outputs(self) -> set[str]:
        return self._places("output") | self._places("side_outputs")

    def _places(self, method: str) -> set[str]:
        paths = paths_from(getattr(self._task, method))
        return {os.path.realpath(os.path.join(self._folder, path)) for path in paths}

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        with self._turn, trusted():  # another thread must not write before the copy is made
            if not self._is_busy:
                self._is_busy = True
                try:
                    self._act_on(event, arguments)
                finally:
                    self._is_busy = False

    def _act_on(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _PROGRAMS:
            for path in self._given_to(" ".join(_words(arguments[:3]))):
                with suppress(OSError):  # most programs only read
                    self._keep(path, event)
            return
        is_unlinked = event == "os.rename" or event in _REMOVALS
        given = arguments[: 1 + (event == "os.rename")]
        folders = arguments[len(given) :] if is_unlinked else (None,)
        for n, (name, folder) in enumerate(zip(given, folders, strict=True)):
            if folder in (None, -1) and isinstance(name, str | bytes | os.PathLike):
                path = (entry_at if is_unlinked else os.path.realpath)(os.fsdecode(name))
                # What is moved away may be edited under its new name.
                is_moved = event == "os.rename" and n == 0
                self._keep(path, event, may_link=is_unlinked and not is_moved, is_moved=is_moved)

    def _given_to(self, command: str) -> Iterator[str]:
        """The inputs, and the files in them, that a command may change."""
        is_in_place = re.search(_IN_PLACE, command)
        found = _found_by(command) if is_in_place else ()
        for place in self._inputs:
            if any(is_within(place, path) for path in found):
                yield place
                continue
            if os.path.basename(place) not in command:
                continue
            inner = (os.path.join(folder, name) for folder, _, names in os.walk(place) for name in names)
            for path in [place] if is_in_place or not os.path.isdir(place) else inner:
                name = os.path.basename(path)
                if name in command and (
                    is_in_place
                    or slots.size_of(path) <= _LARGEST_IN_DOUBT
                    or re.search(rf"(?:>|\s-o\s)\s*\S*{re.escape(name)}(?![\w.])", command)
                ):
                    yield path

    def _keep(self, path: str, event: str, may_link: bool = False, is_moved: bool = False) -> None:
        if path in self._linked and not may_link:
            self._unlink_copy(path)
        if path in self._settled or TEMPORARY_PREFIX in path or LUIGI_TEMPORARY in path:
            return
        if os.path.islink(path) or not (
            os.path.isfile(path) or (os.path.isdir(path) and event not in _COMPILED)
        ):
            return self._settled.add(path) if not os.path.lexists(path) else None
        place = next((place for place in self._inputs if is_within(path, place)), None)
        if place is None or any(is_within(path, own) or is_within(own, path) for own in self._outputs):
            return
        if path != place:
            if place in self._settled or os.stat(path).st_mtime_ns > self._began_ns:
                return
            self._counts[place] += 1
            if self._counts[place] > _MOST_FILES_OF_A_FOLDER and not may_link:
                self._keep(place, event)
                if place in self._settled:
                    return
        may_link = may_link or (is_moved and slots.size_of(path) > _LARGEST_IN_DOUBT)
        logs = [path + ending for ending in databases.LOGS if os.path.isfile(path + ending)]
        for part in (path, *filter(os.path.getsize, logs)):
            self._report(EDITING + part, event not in _PROGRAMS)
            self._copy(part, may_link and part == path, may_be_locked=event in _COMPILED)
            self._settled.add(part)

    def _slot_for(self, path: str) -> str:
        return slots.slot_for(path, f"{self._name}{INPUT}-{position_of(path)}", self._state_dir)

    def _unlink_copy(self, path: str) -> None:
        """Where a rename fails, as it does between file systems, `shutil.move` writes over the file instead."""
        self._linked.remove(path)
        slot = self._slot_for(path)
        if os.path.isfile(path) and os.path.isfile(slot) and os.path.samefile(path, slot):
            moving.copy(path, slot)

    def _copy(self, path: str, may_link: bool, may_be_locked: bool) -> None:
        slot = self._slot_for(path)
        if os.path.lexists(slot):  # by a process that the attempt has forked
            return
        if not (may_link or may_be_locked):
            return slots.put(path, slot, leave_original=True)
        twin = moving.temporary_beside(path)
        try:
            if may_be_locked:  # closing the file would drop the locks that a database has on it
                with open(twin, "wb") as copy:
                    shutil.copymode(path, twin)
                    shutil.copyfileobj(self._held.enter_context(open(path, "rb")), copy)  # noqa: SIM115
            elif os.path.isdir(path):
                moving.copy(path, twin, is_leaving=True)
            else:
                moving.link_or_copy(path, twin)
                self._linked.add(path)
            slots.put(twin, slot, leave_original=False)
        finally:
            remove_path(twin)


def _found_by(command: str) -> set[str]:
    """What its words name, as paths or as patterns. `find` and `xargs` may go on into a folder."""
    words = re.findall(r"""[^\s'"|;&<>()]+""", command)
    may_descend = not {"find", "xargs"}.isdisjoint(words)
    paths = (os.path.realpath(path) for word in words for path in glob.glob(word))
    return {path for path in paths if may_descend or not os.path.isdir(path)}


def _words(given: object) -> Iterator[str]:
    if isinstance(given, str | bytes | os.PathLike):
        yield os.fsdecode(given)
    elif isinstance(given, list | tuple):
        for part in given:
            yield from _words(part)
