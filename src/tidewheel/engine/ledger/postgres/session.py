"""Which users of a PostgreSQL ledger are alive.

Each has a row in `sessions`, a connection that holds an advisory lock, and a file lock. It is dead when that
connection is gone and either its file lock is free, which only its own machine can tell, or it has been silent
for its grace period. Deleting the row declares it dead, and nothing that it writes afterwards is committed.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tidewheel import clock
from tidewheel.engine.ledger import presence
from tidewheel.engine.ledger.machine import machine_id
from tidewheel.engine.ledger.postgres.connection import Disconnected, Link, Server
from tidewheel.errors import LedgerError

LOCK_SPACE = 0x74776C67
"""The first half of each advisory lock's key, to keep clear of other programs' locks."""
_LONGEST_BEAT = 1.0
_LAST_CHANCE_SECONDS = 5.0

_UNCONNECTED = f"""
SELECT name, run, seen,
    clock_timestamp() > greatest(seen, pg_postmaster_start_time()) + grace * interval '1 second'
FROM sessions WHERE NOT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = {LOCK_SPACE} AND objid = key::oid AND objsubid = 2
)
"""


def dead_sessions(query: Callable[[str], list[Any]], folder: str) -> list[tuple[str, str | None, Any]]:
    """The name, run and last sign of life of each."""
    dead = []
    for name, run, seen, has_expired in query(_UNCONNECTED):
        lock = f"{name}.{machine_id()}"
        if not presence.is_held(folder, lock) and (has_expired or presence.was_held(folder, lock)):
            dead.append((name, run, seen))
    return dead


class Session:
    """This process's own. A thread renews it, and calls `on_lost` if it cannot."""

    def __init__(self, server: Server, folder: str, on_lost: Callable[[], object]) -> None:
        self.name = os.urandom(8).hex()
        self.lost: LedgerError | None = None
        self._server = server
        self._folder = folder
        self._on_lost = on_lost
        self._key = int.from_bytes(os.urandom(4)) >> 1
        self._link = Link(server)
        self._ended = threading.Event()
        self._lent: list[socket.socket] = []
        os.makedirs(folder, exist_ok=True)
        self._file_lock = presence.hold(folder, f"{self.name}.{machine_id()}")
        try:
            self._link.persist(self._register)
        except BaseException:
            self._link.close()
            presence.release(self._file_lock)
            raise
        presence.sockets.append(self._link.fileno)
        self._contact = (clock.monotonic(), time.time())
        threading.Thread(target=self._keep_up, daemon=True, name="tidewheel-session").start()

    def _take_lock(self) -> None:
        if not self._link.is_open():
            self._link.execute(f"SELECT pg_advisory_lock_shared({LOCK_SPACE}, {self._key})")

    def _register(self) -> None:
        self._take_lock()
        self._link.execute(
            "INSERT INTO sessions VALUES (?, ?, NULL, clock_timestamp(), ?) ON CONFLICT DO NOTHING",
            (self.name, self._key, self._server.grace),
        )

    def _keep_up(self) -> None:
        while not self.lost and not self._ended.wait(min(self._server.grace / 20, _LONGEST_BEAT)):
            began = (clock.monotonic(), time.time())
            try:
                self._take_lock()
                renewal = "UPDATE sessions SET seen = clock_timestamp() WHERE name = ? RETURNING 1"
                if self._link.execute(renewal, (self.name,)):
                    self._contact = began
                else:
                    self.declared_dead()
            except (Disconnected, LedgerError) as error:
                if self._is_overdue():
                    self.lost = self._server.unreachable(error)
        if not self._ended.is_set():
            self._on_lost()
            self._ended.wait()
        self._link.close()

    def _is_overdue(self) -> bool:
        # The monotonic clock stands still while a machine sleeps.
        silence = max(clock.monotonic() - self._contact[0], time.time() - self._contact[1])
        return silence > self._server.patience

    def declared_dead(self) -> LedgerError:
        self.lost = LedgerError(
            f"This run was out of touch with the ledger {self._server.name} for so long that another run took it "
            "for dead and took over its tasks. It has stopped. Run again, and raise ledger_grace if this recurs."
        )
        return self.lost

    def confirm(self) -> None:
        deadline = clock.monotonic() + _LAST_CHANCE_SECONDS
        while not self.lost and self._is_overdue():  # the process may only have been suspended
            if clock.monotonic() > deadline:
                self.lost = self._server.unreachable("it does not answer")
            clock.sleep(0.01)
        if self.lost:
            raise self.lost

    def for_workers(self) -> "WorkerPresence":
        return WorkerPresence(self._folder, f"{self.name}.{machine_id()}", self._lend_socket)

    def _lend_socket(self) -> socket.socket | None:
        descriptor = self._link.fileno()
        if descriptor is None:
            return None
        self._lent.append(socket.socket(fileno=socket.dup(descriptor)))
        presence.sockets.append(self._lent[-1].fileno)
        return self._lent[-1]

    def end(self, link: Link) -> None:
        self._ended.set()
        presence.release(self._file_lock)
        ours = [self._link.fileno, *(lent.fileno for lent in self._lent)]
        presence.sockets[:] = [fileno for fileno in presence.sockets if fileno not in ours]
        for lent in self._lent:
            lent.close()
        with suppress(LedgerError):  # then it is found dead like any other
            link.query(
                "DELETE FROM sessions WHERE name = ?", (self.name,), _LAST_CHANCE_SECONDS * (not self.lost)
            )
            presence.forget(self._folder, self.name)


class WorkerPresence:
    """A worker takes a file lock, and keeps the session's socket open, which is what other hosts see.

    A forked worker has that socket already, and a spawned one is handed it.
    """

    def __init__(self, folder: str, lock: str, lend_socket: Callable[[], object]) -> None:
        self._place = (folder, lock)
        self._lend_socket = lend_socket

    def __call__(self) -> object:
        return presence.hold(*self._place)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen

        return presence.Holder, (*self._place, self._lend_socket() if get_spawning_popen() else None)
