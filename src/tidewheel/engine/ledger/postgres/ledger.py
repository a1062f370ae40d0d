"""The ledger in a schema of a PostgreSQL database, for runs that start on several hosts.

The right to write is a row, not a lock, so it outlasts a restart of the server. A transaction whose connection
breaks therefore finds the ledger as it left it, and sends its statements again. Its COMMIT also frees that row,
which tells afterwards whether a COMMIT that got no answer took effect.
"""

import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel.engine.ledger import presence
from tidewheel.engine.ledger.base import Row
from tidewheel.engine.ledger.encoding import encode
from tidewheel.engine.ledger.journal_files import JournalFiles
from tidewheel.engine.ledger.masking import MaskingLedger
from tidewheel.engine.ledger.postgres import bulk
from tidewheel.engine.ledger.postgres.connection import Damaged, Link, Server
from tidewheel.engine.ledger.postgres.home import HomeKeeper
from tidewheel.engine.ledger.postgres.journals import OwnJournal, joined
from tidewheel.engine.ledger.postgres.session import LOCK_SPACE, Session, dead_sessions
from tidewheel.engine.ledger.rows import Claim
from tidewheel.engine.ledger.schema import VERSION
from tidewheel.errors import LedgerError

DEFAULT_SCHEMA = "tidewheel"
_FIRST_CONTACT_SECONDS = 10.0
_LONGEST_POLL = 0.05
_ROWS_AT_ONCE = 10_000
_OWN_TABLES = """
CREATE TABLE sessions (
    name TEXT PRIMARY KEY, key INTEGER NOT NULL, run TEXT, seen TIMESTAMPTZ NOT NULL, grace DOUBLE PRECISION NOT NULL
);
CREATE TABLE writer (holder TEXT REFERENCES sessions ON DELETE SET NULL);
INSERT INTO writer VALUES (NULL);
CREATE TABLE journal (run TEXT, number INTEGER, pid BIGINT, line TEXT NOT NULL, PRIMARY KEY (run, number, pid));
CREATE TABLE home (host TEXT, path TEXT, token TEXT, inode TEXT, changed TEXT)
"""


class PostgresLedger(MaskingLedger):
    dialect = {
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "key": 'TEXT COLLATE "C"',
        "clustered": "",
    }

    def __init__(self, url: str, settings: Settings, read_only: bool) -> None:
        self._server = Server(url, settings.ledger_schema or DEFAULT_SCHEMA, settings.ledger_grace)
        self.name = self._server.name
        self._read_only = read_only
        self._runs = os.path.join(settings.state_dir, "runs")
        # Held for the length of each transaction. The keys of sessions are not negative.
        self._lock_key = f"{LOCK_SPACE}, {-1 - (zlib.crc32(self._server.schema.encode()) >> 2)}"
        self._link = Link(self._server)
        self._pid = os.getpid()
        self._mutexes = {self._pid: threading.RLock()}
        self._session: Session | None = None
        self._files = JournalFiles(self._runs)
        self._journal: OwnJournal | None = None
        """Of the run that has entered."""
        self._is_closed = False
        self._sent: list[tuple[str, Any, bool]] | None = None
        """What the transaction under way has written."""
        self._begun_on = 0
        self._home = HomeKeeper(self, settings, None if read_only else self._writing)
        self.brief_patience = min(_FIRST_CONTACT_SECONDS, self._server.patience)
        try:
            self.exists = self._link.persist(self._has_tables, self.brief_patience)
        except BaseException:
            self.close()
            raise

    def make_ready(self) -> None:
        """Create or migrate it, and find out whose it is."""
        if not (self.exists or self._read_only):
            with self._access():
                self._link.persist(self._create, self.brief_patience)
            self.exists = True
        if self.exists:
            if self.version() < VERSION:
                with self.transaction():
                    self.refuse_older_runs()
                    self.migrate()
            self._find_home()

    def _has_tables(self) -> bool:
        return bool(
            self._link.execute("SELECT 1 FROM pg_tables WHERE schemaname = ? LIMIT 1", [self._server.schema])
        )

    def _create(self) -> None:
        execute, schema = self._link.execute, self._server.schema
        execute(f"BEGIN; SELECT pg_advisory_xact_lock({self._lock_key})")
        if not self._has_tables():
            if not execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [schema]):
                execute(f'CREATE SCHEMA "{schema}"')
            execute(";".join([*self.table_statements(), _OWN_TABLES]))
        execute("COMMIT")

    # Statements

    @contextmanager
    def _access(self) -> Iterator[None]:
        # A lock that another thread held at a fork would never be released in the child.
        with self._mutexes.setdefault(os.getpid(), threading.RLock()):
            try:
                yield
            except Damaged as error:
                raise self.damaged(error) from None

    def query(self, sql: str, values: Row = ()) -> list[Any]:
        return self._execute(sql, values, many=False)

    def write_many(self, sql: str, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            chunk = rows[start : start + _ROWS_AT_ONCE]
            if len(chunk) == 1:
                self.query(sql, chunk[0])
            elif len(chunk) > bulk.FEW and (statement := bulk.as_one_statement(sql, chunk)):
                self.query(*statement)
            else:
                self._execute(sql, chunk, many=True)

    def query_in(self, sql: str, keys: Sequence[str]) -> list[Any]:
        if len(keys) <= bulk.FEW:
            return super().query_in(sql, keys)
        sql, starts = sql.format(f"SELECT {bulk.ELEMENTS}"), range(0, len(keys), _ROWS_AT_ONCE)
        return [row for n in starts for row in self.query(sql, [encode(keys[n : n + _ROWS_AT_ONCE])])]

    def _execute(self, sql: str, values: Any, many: bool) -> list[Any]:
        def attempt() -> list[Any]:
            self.confirm()
            if sent is not None and not self._resume():
                raise self._own_session().declared_dead()
            return self._link.execute(sql, values, many)

        with self._access():
            sent = self._sent if self._pid == os.getpid() else None
            rows = self._link.persist(attempt)
            if sent is not None and not sql.lstrip().startswith("SELECT"):
                sent.append((sql, list(values), many))
            return rows

    # Transactions

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        with self._access():
            session = self._own_session()
            self._roll_back()  # an interrupt can land just outside the block below
            try:
                self._become_writer(session)
                self._sent = []
                yield
                self._link.persist(self._commit)
                self._sent, self._begun_on = None, 0
            except BaseException:
                self._roll_back()
                if not session.lost:
                    with suppress(LedgerError):  # the right to write also ends with the session
                        self._link.query("UPDATE writer SET holder = NULL WHERE holder = ?", [session.name])
                raise

    def _become_writer(self, session: Session) -> None:
        take = (
            "UPDATE writer SET holder = name FROM sessions WHERE name = ? AND COALESCE(holder, name) = name "
            "RETURNING 1"
        )
        pause = 0.002
        while True:
            for name, run, seen in dead_sessions(self.query, self._runs):
                if self.query("DELETE FROM sessions WHERE name = ? AND seen = ? RETURNING 1", (name, seen)):
                    presence.forget(self._runs, name)
                    if run and not self.query("SELECT 1 FROM claims WHERE run = ?", [run]):
                        self.clear_journal(run)
            if self.query(take, [session.name]):
                return
            if not self.query("SELECT 1 FROM sessions WHERE name = ?", [session.name]):
                raise session.declared_dead()
            if not self.query("SELECT 1 FROM writer"):
                raise self.damaged("its table 'writer' is empty")
            clock.sleep(pause)
            pause = min(pause * 2, _LONGEST_POLL)

    def _resume(self) -> bool:
        """See that the transaction is open, with all that it has written. False if it has no right to write."""
        link = self._link
        if link.is_open() and link.generation == self._begun_on:
            return True
        self._begun_on = -1  # so that an interrupt rolls it back
        # The lock waits out a COMMIT that is under way.
        has_right = link.execute(
            f"BEGIN; SELECT pg_advisory_xact_lock({self._lock_key}); "
            f"SELECT 1 FROM writer WHERE holder = '{self._own_session().name}'"
        )
        self._begun_on = link.generation
        if not has_right:
            link.execute("ROLLBACK")
            self._begun_on = 0
            return False
        for statement in self._sent or ():
            link.execute(*statement)
        return True

    def _commit(self) -> None:
        link, session = self._link, self._own_session()
        if not self._resume():
            # The right to write goes only with this transaction's COMMIT, or with the session.
            if not link.execute("SELECT 1 FROM sessions WHERE name = ?", [session.name]):
                raise session.declared_dead()
        elif link.execute("UPDATE writer SET holder = NULL WHERE holder = ? RETURNING 1", [session.name]):
            link.execute("COMMIT")
        else:
            raise session.declared_dead()

    def _roll_back(self) -> None:
        if self._begun_on:
            self._link.close()
        self._sent, self._begun_on = None, 0

    def __exit__(self, *error: object) -> None:
        lost = self._session.lost if self._session else None
        self.close()
        if lost and isinstance(error[1], KeyboardInterrupt):  # which is how `on_lost` ends a task
            raise lost from None

    def close(self) -> None:
        with self._access():
            self._is_closed = True
            self._roll_back()
            if self._session and self._journal is None and self._pid == os.getpid():
                session, self._session = self._session, None
                session.end(self._link)
            self._link.close()

    # Presence and journals

    def _own_session(self) -> Session:
        if self._session is None:
            self._session = Session(self._server, self._runs, lambda: self.on_lost())
        return self._session

    def confirm(self) -> None:
        if self._session and self._pid == os.getpid():
            self._session.confirm()

    def enter(self, run: str) -> None:
        with self._access():
            self.query("UPDATE sessions SET run = ? WHERE name = ?", (run, self._own_session().name))
            self._journal = OwnJournal(run, self._files, self._link, self._own_session())

    def leave(self, run: str, keep_journal: bool) -> None:
        with self._access():
            self._journal = None
            self._files.close(run)
            if not self._own_session().lost:
                with suppress(LedgerError):  # the run also ends with its session
                    if not keep_journal:
                        self.clear_journal(run)
                    self.query("UPDATE sessions SET run = NULL WHERE run = ?", [run])
            if self._is_closed:
                self.close()

    def worker_presence(self, run: str) -> Callable[[], object]:
        return self._own_session().for_workers()

    def is_alive(self, run: str) -> bool:
        with self._access():
            if not self.query("SELECT 1 FROM sessions WHERE run = ?", [run]):
                return False
            # A transaction acts on the answer, so there only a run that was declared dead at its start counts.
            return self._sent is not None or all(
                run != dead[1] for dead in dead_sessions(self.query, self._runs)
            )

    def other_runs(self) -> list[str]:
        """Inside a transaction, before this one has entered."""
        return [run for (run,) in self.query("SELECT run FROM sessions WHERE run IS NOT NULL")]

    def set_claim(self, run: str, claim: Claim | None) -> None:
        super().set_claim(run, claim)
        if self.is_home and (journal := self._own_journal(run)):
            journal.expect(claim)

    def _own_journal(self, run: str) -> OwnJournal | None:
        return self._journal if self._journal and self._journal.run == run else None

    def append_journal(self, run: str, line: str) -> None:
        assert self._journal is not None
        self.confirm()
        if not self._journal.file(line):
            with self._access():
                self._journal.send(line)

    def add_journal(self, run: str, lines: Sequence[str]) -> None:
        """Of a dead run."""
        self.write_many(
            "INSERT INTO journal VALUES (?,?,?,?)", [(run, n, 0, line) for n, line in enumerate(lines)]
        )

    def read_journal(self, run: str) -> list[str]:
        if journal := self._own_journal(run):
            sent = journal.lines
        else:
            sent = [
                line
                for (line,) in self.query("SELECT line FROM journal WHERE run = ? ORDER BY number", [run])
            ]
        return joined(self._files.read(run), sent)

    def clear_journal(self, run: str) -> None:
        with self._access():
            self._files.clear(run)
            journal = self._own_journal(run)
            if journal is None or journal.forget_sent():
                self.query("DELETE FROM journal WHERE run = ?", [run])

    # Whose ledger it is

    def _find_home(self) -> None:
        self.is_home = self._home.is_here()
        if not self.is_home and self._home.is_in_doubt:
            self.settle_here(
                "If this is another project, give it a ledger_schema of its own. If it is the same project, and all "
                f'its outputs are on servers, set ledger_schema = "{DEFAULT_SCHEMA}" to say so.'
            )

    def require_home(self) -> None:
        if not self.is_home:
            self.settle_here(
                "Local outputs can be built and trusted only there: share that folder between the hosts, or give "
                "this one a ledger_schema of its own."
            )

    def settle_here(self, advice: str) -> None:
        self._home.settle_here(advice)
        self.is_home = True

    def _writing(self) -> AbstractContextManager[None]:
        return self.transaction() if self._sent is None else nullcontext()
