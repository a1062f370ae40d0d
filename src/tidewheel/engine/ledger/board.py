"""A folder in which every run on this machine posts what it is writing, for the runs of other ledgers.

A run's note is a locked file with a line for each checkpoint. Paths appear in it only as hashes. A note is named
`.live` at first; then `.done`, for as long as another run may not have read it; or `.dead`, if its run was killed.
"""

import json
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from tidewheel._core.struct import Struct
from tidewheel.engine.ledger import presence
from tidewheel.engine.ledger.encoding import encode

_NAME = re.compile(r"((\d{1,20})\.([0-9a-f]+)\.([0-9a-f-]+))\.(live|done|dead)")
_SHARED = stat.S_ISVTX | 0o777
_LONGEST_NOTE, _LONGEST_READ = 1 << 20, 1 << 26
_KEEP_DONE_NS, _KEEP_DEAD_NS = 30 * 10**9, 30 * 86400 * 10**9


class Posted(Struct):
    """A run's claim at one checkpoint."""

    run: str
    user: int
    writes: dict[int, str]
    """For each path: the attempt's number and the end of its task's id, with a space between."""
    above: frozenset[int]
    """The folders that hold those paths."""
    started: list[str]
    """The numbers of the attempts that were under way."""
    died_by: int = 0


def usable_folder(chosen: str | None) -> str | None:
    """Not under TMPDIR, which differs between cron and a shell. /var/tmp also outlasts a power loss."""
    if not hasattr(os, "geteuid"):
        return None
    usual = [f"{top}/tidewheel-runs{own}" for top in ("/var/tmp", "/tmp") for own in ("", f"-{os.geteuid()}")]
    for folder in [os.path.realpath(chosen)] if chosen else usual:
        with suppress(OSError):
            if not os.path.lexists(folder):
                with suppress(FileExistsError):
                    os.makedirs(folder)
                    os.chmod(folder, _SHARED)
            status = os.lstat(folder)
            is_safe = chosen or status.st_uid == os.geteuid() or status.st_mode & stat.S_ISVTX
            if stat.S_ISDIR(status.st_mode) and is_safe and os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                return folder
    return None


class Note:
    """This run's. A full disk under the board fails no run."""

    def __init__(self, folder: str, ledger: str, run: str, runs_folder: str) -> None:
        self._folder, self._name, self._runs_folder = folder, f"{ledger}.{run}", runs_folder
        self._open: tuple[int, str] | None = None
        self._size = 0
        self._last = ""

    def post(self, writes: dict[int, str], above: set[int], started: list[str]) -> None:
        if not writes and not self._open:
            return
        line = encode([list(writes), list(writes.values()), list(above), started])
        if line == self._last:
            return
        full = self._open if self._size > _LONGEST_NOTE else None
        try:
            if full or not self._open:
                self._begin()
            self._write(line)
            self._last = line
        except OSError:
            self.close(is_settled=True)  # or it would hold its last claim for as long as the run lasts
        if full:
            _end(*full, is_settled=True)

    def _begin(self) -> None:
        self._open, self._size = None, 0
        stem = os.path.join(self._folder, f"{time.time_ns()}.{self._name}")
        descriptor = os.open(f"{stem}.live", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._open = presence.lock(descriptor), stem
        os.fchmod(descriptor, 0o644)  # only now, so that no other user could take the lock first
        self._write(json.dumps(self._runs_folder))

    def _write(self, line: str) -> None:
        assert self._open is not None
        data = f"{line}\n".encode()
        self._size += len(data)
        while data:
            data = data[os.write(self._open[0], data) :]

    def close(self, is_settled: bool) -> None:
        if self._open:
            _end(*self._open, is_settled)
            self._open, self._last = None, ""


def _end(descriptor: int, stem: str, is_settled: bool) -> None:
    with suppress(OSError):
        if is_settled:
            os.utime(descriptor)
            os.rename(f"{stem}.live", f"{stem}.done")
    presence.release(descriptor)


class Board:
    """Reads the notes of the runs that have another ledger."""

    def __init__(self, folder: str, ledger: str) -> None:
        self._folder, self._ledger = folder, ledger
        self._read_to: dict[str, int] = {}
        self._held: dict[str, Posted] = {}
        self._over: set[str] = set()
        self._dead: dict[str, Posted | None] = {}
        self._is_first_look = True

    @property
    def has_dead(self) -> bool:
        return bool(self._dead)

    def look(self) -> tuple[list[Posted], list[Posted]]:
        """What is claimed now, and what was claimed at some time since the last look."""
        notes, past = self._list(), list(self._held.values())
        for _, stem, _, ledger, run, state in notes:
            if ledger == self._ledger or stem in self._over:
                continue
            if state == "live" or not self._is_first_look:
                past += self._follow(stem, run, state)
            elif state == "dead":
                self._dead[stem] = None
            if state != "live":
                self._over.add(stem)
        listed = {note[1] for note in notes}
        self._held = {stem: held for stem, held in self._held.items() if stem in listed}
        self._dead = {stem: dead for stem, dead in self._dead.items() if stem in listed}
        self._is_first_look = False
        return [held for held in self._held.values() if held.writes], [one for one in past if one.writes]

    def _list(self) -> list[tuple[str, ...]]:
        try:
            names = os.listdir(self._folder)
        except OSError:
            return []
        return [(name, *match.groups()) for name in names if (match := _NAME.fullmatch(name))]

    def _follow(self, stem: str, run: str, state: str) -> list[Posted]:
        start = self._read_to.get(stem, 0)
        for name in dict.fromkeys((state, "done", "dead")):  # it may be renamed at any moment
            with suppress(OSError):
                data, status, is_locked = self._read(f"{stem}.{name}", start)
                break
        else:
            return []
        self._read_to[stem] = start + len(data)
        lines = data.splitlines()[0 if start else 1 :]
        claims = list(_parse(lines[-1:] if self._is_first_look else lines, run, status))
        if claims:
            self._held[stem] = claims[-1]
        if stem in self._held and not (name == "live" and (is_locked or self._has_workers(stem, run))):
            del self._held[stem]
            self._over.add(stem)
            if name != "done" and not os.path.exists(self._path(stem, "done")):
                self._bury(stem)
        return claims

    def _read(self, name: str, start: int = 0) -> tuple[bytes, os.stat_result, bool]:
        """Whole lines. Anyone may have put anything there."""
        descriptor = os.open(os.path.join(self._folder, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            is_locked, status = presence.is_locked(descriptor), os.fstat(descriptor)
            data = os.pread(descriptor, min(max(status.st_size - start, 0), _LONGEST_READ), start)
            return data[: data.rfind(b"\n") + 1], status, is_locked
        finally:
            os.close(descriptor)

    def _is_locked(self, name: str) -> bool:
        return self._read(name, start=_LONGEST_READ)[2]

    def _path(self, stem: str, state: str) -> str:
        return os.path.join(self._folder, f"{stem}.{state}")

    def _has_workers(self, stem: str, run: str) -> bool:
        with suppress(OSError):
            data, status, _ = self._read(f"{stem}.live")
            return bool(folder := _runs_folder(data, status)) and presence.is_held(folder, run)
        return False

    def _bury(self, stem: str) -> None:
        """From now on the note's time says by when the run was dead. Another user's stays as it is."""
        self._dead[stem] = None
        with suppress(OSError):
            os.utime(self._path(stem, "live"), ns=(now := time.time_ns(), now), follow_symlinks=False)
            os.rename(self._path(stem, "live"), self._path(stem, "dead"))

    def unfinished(self) -> list[Posted]:
        """What killed runs had begun to write, and their own ledgers have not rolled back."""
        for stem in [stem for stem, known in self._dead.items() if known is None]:
            for state in ("live", "dead"):
                with suppress(OSError):
                    data, status, _ = self._read(f"{stem}.{state}")
                    for last in _parse(data.splitlines()[1:][-1:], stem.rpartition(".")[2], status):
                        died_by = status.st_mtime_ns if state == "dead" else time.time_ns()
                        self._dead[stem] = _begun(last._replace(died_by=died_by), _runs_folder(data, status))
        return [dead for dead in self._dead.values() if dead and dead.writes]

    def forget(self, run: str) -> None:
        """Its own ledger has rolled it back."""
        for name, _, _, _, of_run, state in self._list():
            if of_run == run and state != "done":
                with suppress(OSError):
                    os.remove(os.path.join(self._folder, name))

    def prune(self) -> None:
        notes, now = self._list(), time.time_ns()
        needed_from = now - _KEEP_DONE_NS
        for name, _, began, _, _, state in notes:
            with suppress(OSError):
                if state == "live" and int(began) < needed_from and self._is_locked(name):
                    needed_from = int(began)
        for name, _, began, _, _, state in notes:
            path = os.path.join(self._folder, name)
            limit = needed_from if state == "done" else now - _KEEP_DEAD_NS
            with suppress(OSError):
                is_old = int(began) < limit and os.lstat(path).st_mtime_ns < limit
                if is_old and not (state == "live" and self._is_locked(name)):
                    os.remove(path)


def _parse(lines: list[bytes], run: str, status: os.stat_result) -> Iterator[Posted]:
    for line in lines:
        with suppress(ValueError, TypeError, RecursionError):
            paths, attempts, above, started = json.loads(line)
            writes = dict(zip(paths, map(str, attempts), strict=True))
            yield Posted(run, status.st_uid, writes, frozenset(above), list(map(str, started)))


def _runs_folder(note: bytes, status: os.stat_result) -> str:
    """Where the run has its journal and its workers' locks. A path from another user is not followed."""
    with suppress(ValueError):
        return str(json.loads(note.partition(b"\n")[0])) if status.st_uid == os.geteuid() else ""
    return ""


def _begun(claim: Posted, runs_folder: str) -> Posted:
    """Without the attempts that had ended or not started. If no journal tells which, all are in doubt."""
    if not os.path.isdir(runs_folder):
        return claim
    try:
        with open(
            os.path.join(runs_folder, f"{claim.run}.journal"), encoding="utf-8", errors="replace"
        ) as file:
            events = re.findall(r'^\["(start|end)", ?"[^"]*\.(\d+)"', file.read(), re.MULTILINE)
    except FileNotFoundError:
        return claim._replace(writes={})
    begun = {*claim.started, *(n for _, n in events)} - {n for kind, n in events if kind == "end"}
    return claim._replace(writes={p: by for p, by in claim.writes.items() if by.partition(" ")[0] in begun})
