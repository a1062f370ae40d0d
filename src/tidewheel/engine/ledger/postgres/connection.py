"""A connection to the ledger's PostgreSQL that is made again when it breaks, and what its errors mean."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from tidewheel import clock
from tidewheel._core.redaction import MASK
from tidewheel._core.starting.own import own_connections
from tidewheel.engine.ledger.base import Row
from tidewheel.errors import LedgerError, UsageError, import_extra

psycopg: Any = import_extra("psycopg", "postgres")
T = TypeVar("T")

_RETRY_SECONDS = 0.1
_CONNECTION_ENDED = ("08", "57P")  # classes of SQLSTATE
_DAMAGED = ("42P01", "42703", "XX")
# libpq gives no SQLSTATE for a refused login.
_LOGIN_REFUSED = re.compile(
    "authentication failed|no password supplied|does not exist|pg_hba|permission denied"
)


class Disconnected(Exception):
    """The server cannot be reached just now. The statement under way may or may not have taken effect."""


class Damaged(LedgerError):
    pass


class Server:
    """Where the ledger is, and how long a run may be out of touch with it."""

    def __init__(self, url: str, schema: str, grace: float) -> None:
        try:
            given = psycopg.conninfo.conninfo_to_dict("postgresql://" + url.partition("://")[2])
        except psycopg.Error:
            given = None
        # A raw @ or / puts a part of the password where libpq's messages would show it.
        if given is None or any("@" in given.get(part, "") for part in ("host", "port", "dbname")):
            raise UsageError(
                "The ledger's URL cannot be read. Write it as postgresql://user:password@host:port/database, "
                "with any @, / or % in the password percent-encoded."
            )
        self.schema = schema
        self.grace = grace
        self.keeps_sessions = False
        """Whether each connection is known to have a server process to itself."""
        self.patience = grace * 2 / 3
        """A run gives up this soon, so that it has stopped before others take it for dead."""
        self._password = given.get("password")
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')} (schema {schema})"
        moment = max(2, int(grace / 12))
        self.parameters = {
            "connect_timeout": moment,
            "keepalives_idle": moment,
            "keepalives_interval": moment,
            "keepalives_count": 2,
            "tcp_user_timeout": moment * 1000,
            **given,
            "client_encoding": "utf8",
        }
        self.preamble = (
            f'SET search_path = "{schema}"; SET default_transaction_isolation = "read committed"; '
            "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0; "
            # So that the server notices a host that has vanished.
            f"SET tcp_keepalives_idle = {moment}; SET tcp_keepalives_interval = {moment}; "
            "SET tcp_keepalives_count = 3; "
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )

    def cause(self, error: Exception) -> str:
        line = str(error).strip().partition("\n")[0].rstrip(".")
        return line.replace(self._password, MASK) if self._password else line

    def unreachable(self, cause: object) -> LedgerError:
        return LedgerError(
            f"The ledger {self.name} cannot be reached ({cause}). "
            "Check that the server is up and that the URL is right, then run again."
        )


class Link:
    """One connection, for one thread at a time."""

    def __init__(self, server: Server) -> None:
        self.generation = 0
        """Counts the connections that have been made."""
        self._server = server
        self._connection: Any = None
        self._pid = os.getpid()
        self._name = f"tidewheel {os.urandom(6).hex()}"
        self._has_given_up = False
        own_connections.add(self)

    def is_open(self) -> bool:
        if self._pid != os.getpid():
            # The socket is the parent's. psycopg sends nothing on it when a child lets go of it.
            self._pid, self._connection = os.getpid(), None
            self._name = f"tidewheel {os.urandom(6).hex()}"
        return self._connection is not None

    def fileno(self) -> int | None:
        with suppress(psycopg.Error, AttributeError):
            return int(self._connection.fileno())
        return None

    def _connect(self) -> None:
        server = self._server
        try:
            parameters = {**server.parameters, "application_name": self._name}
            self._connection = psycopg.connect(autocommit=True, **parameters)
        except psycopg.Error as error:
            if not self.generation and _LOGIN_REFUSED.search(str(error)):
                raise LedgerError(
                    f"The ledger {server.name} refused the login ({server.cause(error)}). "
                    "Check the user, the password and the database in its URL."
                ) from None
            raise Disconnected(server.cause(error)) from None
        self.generation += 1
        try:
            self._refuse_shared_sessions(parameters)
            self._connection.execute(server.preamble)
            if self.generation > 1:  # the server may not have noticed that the former connection broke
                self._connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE application_name = %s AND pid != pg_backend_pid()",
                    [self._name],
                )
        except psycopg.Error as error:
            self.close()
            raise Disconnected(server.cause(error)) from None

    def _refuse_shared_sessions(self, parameters: dict[str, Any]) -> None:
        """A pooler in transaction mode would mix up the schemas and the locks of its clients."""

        def process(connection: Any) -> int:
            return int(connection.execute("SELECT pg_backend_pid()").fetchone()[0])

        server, own = self._server, self._connection
        if not server.keeps_sessions and (first := process(own)) != own.info.backend_pid:  # there is a pooler
            # It hands out the process that was used last, or each in turn.
            with psycopg.connect(autocommit=True, **parameters) as other:
                if process(own) != first or process(other) == first:
                    raise UsageError(
                        f"The ledger {server.name} is behind a pooler in transaction mode, where locks do not hold. "
                        "Give the URL of the server itself, or of a pool in session mode."
                    )
        server.keeps_sessions = True

    def execute(self, sql: str, values: Row | Sequence[Row] = (), many: bool = False) -> list[Any]:
        """Connects if need be. Raises Disconnected or LedgerError."""
        try:
            if not self.is_open():
                self._connect()
            with self._connection.cursor() as cursor:
                if many:
                    cursor.executemany(_with_placeholders(sql), values)
                    return []
                cursor.execute(_with_placeholders(sql), values)
                while cursor.nextset():  # of several statements, the last one answers
                    pass
                return list(cursor.fetchall()) if cursor.description else []
        except psycopg.Error as error:
            raise self._explain(error) from None
        except BaseException:  # an interrupt can leave the connection in the middle of a statement
            self.close()
            raise

    def _explain(self, error: Any) -> Exception:
        state, cause = error.sqlstate or "", self._server.cause(error)
        is_cut_off = not state and isinstance(error, psycopg.OperationalError)
        if is_cut_off or self._connection.closed or state.startswith(_CONNECTION_ENDED):
            self.close()
            return Disconnected(cause)
        if state.startswith(_DAMAGED):
            return Damaged(cause)
        return LedgerError(
            f"The ledger {self._server.name} cannot be used: {cause}. Check that the server has room and "
            "takes writes, and that the user may create or change that schema."
        )

    def persist(self, action: Callable[[], T], patience: float | None = None) -> T:
        """Repeat an action until the server has answered. Nobody waits twice, or after Ctrl-C."""
        deadline = None
        is_hurried = self._has_given_up or isinstance(sys.exception(), KeyboardInterrupt)
        while True:
            try:
                return action()
            except Disconnected as error:
                if deadline is None:  # a dropped connection is always worth one more try
                    wait = self._server.patience if patience is None else patience
                    deadline = clock.monotonic() + (0 if is_hurried else wait)
                    continue
                if clock.monotonic() >= deadline:
                    self._has_given_up = True
                    raise self._server.unreachable(error) from None
            clock.sleep(_RETRY_SECONDS)

    def query(self, sql: str, values: Row = (), patience: float | None = None) -> list[Any]:
        """For a statement that may safely take effect twice."""
        return self.persist(lambda: self.execute(sql, values), patience)

    def close(self) -> None:
        if self.is_open():
            connection, self._connection = self._connection, None
            connection.close()


@lru_cache(256)
def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")
