"""The ledger in a SQLite file, with journals and lock files beside it."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from tidewheel._core.permissions import why_denied
from tidewheel._io.mounts import network_kind
from tidewheel.engine.ledger import presence
from tidewheel.engine.ledger.base import Row
from tidewheel.engine.ledger.journal_files import JournalFiles
from tidewheel.engine.ledger.masking import MaskingLedger
from tidewheel.engine.ledger.schema import RECEIPTS, SEALED, VERSION
from tidewheel.errors import LedgerError, UsageError

_BUSY_SECONDS = 600
_LARGEST_VERIFIED = 64 << 20  # checking takes about a second for this much


class SqliteLedger(MaskingLedger):
    dialect = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "key": "TEXT", "clustered": " WITHOUT ROWID"}

    def __init__(self, path: str, read_only: bool) -> None:
        self.name = self.local_path = path
        self._runs = os.path.join(os.path.dirname(path), "runs")
        self._held: dict[str, int] = {}
        self._journals = JournalFiles(self._runs)
        self._durable: bool | None = None
        try:
            self._db = self._connect(path, read_only)
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from None
        try:
            self._prepare(read_only)
        except BaseException:
            self._db.close()
            raise

    def _connect(self, path: str, read_only: bool) -> sqlite3.Connection:
        folder = os.path.dirname(path)
        if read_only and _is_absent(path):
            return _open(":memory:")
        self._refuse_place(folder)
        # Asked first: SQLite would open it to read, and leave files beside it that lock its owner out.
        denial = self._denial()
        if denial and not (read_only and os.access(path, os.R_OK)):
            raise LedgerError(
                f"The ledger {self.name} cannot be {'read' if read_only else 'written'}: {denial}"
            )
        if denial:
            from pathlib import Path

            # Without a write-ahead log no run is at work, and SQLite need not create its shared memory.
            return _open(
                Path(path).as_uri() + ("?mode=ro" if os.path.exists(f"{path}-wal") else "?immutable=1")
            )
        os.makedirs(folder, exist_ok=True)
        with suppress(FileExistsError):  # SQLite would keep the group from writing, whatever the umask
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        return _open(path)

    def _refuse_place(self, folder: str) -> None:
        _refuse_network_file_system(folder)

    def _denial(self, *further: str) -> str | None:
        folder = os.path.dirname(self.name)
        is_ours = os.path.basename(folder) == ".tidewheel"
        paths = (*further, folder, self.name, f"{self.name}-wal", f"{self.name}-shm")
        return next(filter(None, (why_denied(path, folder if is_ours else None) for path in paths)), None)

    def _prepare(self, read_only: bool) -> None:
        if not self.query("SELECT 1 FROM sqlite_master LIMIT 1"):
            if read_only:
                self._db.close()
                self._db = _open(":memory:")
            else:
                self._use_write_ahead_log()
            with self.transaction():
                if not self.query("SELECT 1 FROM sqlite_master LIMIT 1"):
                    for statement in self.table_statements():
                        self.query(statement)
                    self.query(f"PRAGMA user_version = {VERSION}")
        ((version,),) = self.query("PRAGMA user_version")
        if version == SEALED:
            self._refuse_sealed()
        elif version > VERSION:
            raise self.too_new(version)
        if self.version() < VERSION:
            self._upgrade(read_only)
        self.query("PRAGMA cache_size = -8000")
        self.query("PRAGMA temp_store = MEMORY")  # a trial may not write to the system's temporary folder
        self.query("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache

    def _refuse_sealed(self) -> None:
        ((name,),) = self.query("SELECT body FROM memos WHERE topic = ? LIMIT 1", [RECEIPTS])
        raise UsageError(
            f"The ledger {self.name} has moved to {self.decode(name)}, and what is left of it is out of date. "
            "Set 'ledger' to that URL, best in tidewheel.toml."
        )

    def _upgrade(self, read_only: bool) -> None:
        if read_only:  # a plan changes nothing, so it works on a copy
            stored, self._db = self._db, _open(":memory:")
            try:
                with closing(stored):
                    stored.backup(self._db)
            except sqlite3.Error as error:
                raise self._explain(error) from None
        with self.transaction():
            if not read_only:
                self.refuse_older_runs()
            self.migrate()
            self.query(f"PRAGMA user_version = {VERSION}")

    def _use_write_ahead_log(self) -> None:
        for _ in range(500):  # this pragma does not wait for other runs that are starting too
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise self._explain(error) from None
                time.sleep(0.02)

    def _explain(self, error: Exception) -> LedgerError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return LedgerError(
                f"The ledger {self.name} stayed locked by another program. Close it and retry."
            )
        unwritable = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")
        if isinstance(error, OSError) or code.startswith(unwritable):
            cause = self._denial(*filter(None, [getattr(error, "filename", None)])) or (
                f"{getattr(error, 'strerror', None) or error}. If the disk is full, free some space."
            )
            return LedgerError(f"The ledger {self.name} cannot be written: {cause}")
        return self.damaged(error)

    def query(self, sql: str, values: Row = ()) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def write_many(self, sql: str, rows: Sequence[Row]) -> None:
        try:
            if rows:
                self._db.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        self._roll_back()  # an interrupt can land between BEGIN and the block
        if durable != self._durable:
            self.query(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self.query("BEGIN IMMEDIATE")
        try:
            yield
            self.query("COMMIT")
        finally:
            self._roll_back()

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error):
            self._db.rollback()

    def verify(self) -> None:
        if os.path.getsize(self.name) <= _LARGEST_VERIFIED:
            ((finding,),) = self.query("PRAGMA quick_check(1)")
            if finding != "ok":
                raise self.damaged(finding.splitlines()[-1])

    def close(self) -> None:
        self._db.close()

    # Presence and journals

    def enter(self, run: str) -> None:
        try:
            os.makedirs(self._runs, exist_ok=True)
            self._held[run] = presence.hold(self._runs, run)
            self._journals.open(run)
        except OSError as error:
            raise self._explain(error) from None

    def leave(self, run: str, keep_journal: bool) -> None:
        if run in self._held:
            presence.release(self._held.pop(run))
            self._journals.close(run)
        if not keep_journal:
            self.clear_journal(run)

    def worker_presence(self, run: str) -> Callable[[], object]:
        return partial(presence.hold, self._runs, run)

    def is_alive(self, run: str) -> bool:
        try:
            return presence.is_held(self._runs, run)
        except PermissionError as error:
            raise self._explain(error) from None

    def append_journal(self, run: str, line: str) -> None:
        try:
            self._journals.append(run, line)
        except OSError as error:
            raise self._explain(error) from None

    def read_journal(self, run: str) -> list[str]:
        return self._journals.read(run)

    def clear_journal(self, run: str) -> None:
        if run not in self._held:
            presence.forget(self._runs, run)
        self._journals.clear(run)


def _is_absent(path: str) -> bool:
    """A ledger in a folder that may not be entered is not an empty one."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _open(target: str) -> sqlite3.Connection:
    return sqlite3.connect(
        target,
        timeout=_BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=target.startswith("file:"),
    )


def _refuse_network_file_system(folder: str) -> None:
    folder = os.path.join(os.path.realpath(folder), "")
    if kind := network_kind(folder):
        raise LedgerError(
            f"{folder} is on a network file system ({kind}), where SQLite and its locks are not "
            'safe. Set ledger = "postgresql://..." or, if only this machine starts runs, a path on a local disk.'
        )
