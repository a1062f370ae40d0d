"""Connections to PostgreSQL, MySQL, MariaDB and SQLite: safe across forks, and with errors that name them."""

import atexit
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from tidewheel._core.settings import current_settings
from tidewheel.errors import StoreError, UsageError, import_extra
from tidewheel.running import ensure_may_publish, lending, refuse_in_a_trial, trusted
from tidewheel.stores.before_commit import uncommitted
from tidewheel.stores.failures import store_error
from tidewheel.stores.sql.borrowing import borrowed

if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    sa = import_extra("sqlalchemy", "sql")

POSTGRES, MYSQL, SQLITE = "postgres", "mysql", "sqlite"
CONNECT_SECONDS = 10
_ASIDE_LOCK_SECONDS = 30
_SQLITE_LOCK_SECONDS = 600  # its loads take turns
# Until a load outgrows these pages of memory, it does not lock readers out.
_SQLITE_UNSPILLED_PAGES = 2048
_SQLITE_UNSPILLED_PAGES_FOR_USERS_CODE = 65536  # which may itself be one of those readers
_LONGEST_POSTGRES_NAME = 63
_KINDS = {"postgresql": POSTGRES, "postgres": POSTGRES, "mysql": MYSQL, "mariadb": MYSQL, "sqlite": SQLITE}
_DRIVERS = {POSTGRES: "postgresql+psycopg", MYSQL: "mysql+pymysql", SQLITE: "sqlite"}
_TITLES = {POSTGRES: "PostgreSQL", MYSQL: "MySQL/MariaDB", SQLITE: "SQLite"}
_PORTS = {POSTGRES: 5432, MYSQL: 3306}
_SECOND_AT = re.compile(r"://[^:/]*:[^@]*@(?:[^?]*|[^=]*)@")  # one in an option's value is in order
_PLACE_OPTIONS = ("host", "port", "dbname", "service", "unix_socket", "options")


def database_at(location: "str | sa.URL") -> "Database":
    url = _parse(location)
    if url.drivername == SQLITE:
        url = url.set(database=os.path.abspath(os.path.join(current_settings().root, url.database or "")))
    return _database(url)


@cache
def _parse(location: "str | sa.URL") -> "sa.URL":
    # The URL is never quoted back: in a broken one, there is no telling where the password is.
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(
            "The database URL cannot be read. Write it as postgresql://user:password@host/database, "
            "mysql://user:password@host/database or sqlite:///file.db."
        ) from None
    kind = _KINDS.get(url.get_backend_name())
    if kind is None:
        raise UsageError(f"'{url.get_backend_name()}' is not a known database. Use {', '.join(_KINDS)}.")
    if kind == SQLITE and url.database in (None, "", ":memory:"):
        raise UsageError(
            "An SQLite database in memory is lost after the run. Give a file: sqlite:///file.db."
        )
    if kind == SQLITE and "uri" in url.query:
        raise UsageError("SQLite's file: URIs are not supported. Give the path: sqlite:///file.db.")
    if kind != SQLITE and isinstance(location, str) and _SECOND_AT.search(location):
        raise UsageError("The database URL has a second '@'. In a password, write it as %40.")
    if kind == MYSQL:  # the server converts for each column, and "utf8" lacks a part of Unicode
        url = url.difference_update_query(["charset", "collation"])
    return url.set(drivername=_DRIVERS[kind])


@cache
def _database(url: "sa.URL") -> "Database":
    return Database(url)


def split_table_name(name: str) -> tuple[str | None, str]:
    """The schema, if the name has a dot, and the table."""
    schema, dot, table = name.partition(".")
    return (schema, table) if dot else (None, name)


def table_clause(name: str, *columns: str) -> "sa.TableClause":
    schema, table = split_table_name(name)
    return sa.table(quoted(table), *map(column_clause, columns), schema=schema and quoted(schema))


def column_clause(name: str) -> "sa.ColumnClause[Any]":
    return sa.column(quoted(name))


def quoted(name: str) -> str:
    return sa.quoted_name(name, quote=True)


def spelled(connection: "sa.Connection", name: str) -> str:
    """A table's name in SQL. For a server each % is doubled, which `% ()` or the driver undoes."""
    return connection.dialect.identifier_preparer.format_table(table_clause(name))


def is_denied(error: BaseException | None) -> bool:
    """Whether a server's error, or ours in its place, says that the role lacks a right."""
    refusal: Any = getattr(
        error if isinstance(error, sa.exc.DBAPIError) else error and error.__context__, "orig", None
    )
    code = getattr(refusal, "args", ())[:1]
    return getattr(refusal, "sqlstate", None) == "42501" or code in ((1044,), (1142,), (1143,))


def has_table(connection: "sa.Connection", name: str) -> bool:
    schema, table = split_table_name(name)
    return sa.inspect(connection).has_table(table, schema)


def from_user(rows: Iterable[Any]) -> Iterator[Any]:
    """The same rows. An error in making them, perhaps from another database, is not taken for ours."""
    try:
        yield from rows
    except Exception as error:
        vars(error)["_is_users_own"] = True
        raise


def is_users_own(error: Exception) -> bool:
    return "_is_users_own" in vars(error)


class Database:
    def __init__(self, url: "sa.URL") -> None:
        self.url = url
        self.kind = _KINDS[url.get_backend_name()]
        self._engines: dict[int, sa.Engine] = {}
        """By process. A child keeps its parent's, unused, as closing them would end the parent's sessions."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _database, (self.url,)

    def __str__(self) -> str:
        return f"{_TITLES[self.kind]} at {self.address()}"

    def address(self) -> str:
        """The same for every user, password and driver, and after the project has moved."""
        url = self.url
        if self.kind == SQLITE:
            path = (url.database or "").removeprefix(os.path.join(current_settings().root, ""))
            return f"sqlite:///{path.replace(os.sep, '/')}"
        options = "&".join(f"{name}={url.query[name]}" for name in _PLACE_OPTIONS if name in url.query)
        server = f"{url.host or ''}:{url.port or _PORTS[self.kind]}"
        return f"{url.get_backend_name()}://{server}/{url.database or ''}{options and '?'}{options}"

    def check_name(self, name: object) -> None:
        if not isinstance(name, str) or not name or "\0" in name:
            raise UsageError(f"{name!r} cannot be the name of a table or column.")
        if self.kind == POSTGRES and len(name.encode()) > _LONGEST_POSTGRES_NAME:
            raise UsageError(f"PostgreSQL would cut the name '{name}' to 63 bytes. Choose a shorter one.")

    def error(self, cause: object) -> StoreError:
        return store_error(str(self), cause, self.url.password)

    def is_unmade_file(self) -> bool:
        """Whether this is an SQLite file that a connection would create."""
        try:
            return self.kind == SQLITE and not os.stat(self.url.database or "")
        except FileNotFoundError:
            return True
        except OSError as error:
            raise self.error(error) from None

    @contextmanager
    def connect(self) -> Iterator["sa.Connection"]:
        refuse_in_a_trial(f"using {self}")
        try:
            if (loading := uncommitted(self)) is not None:
                with borrowed(loading) as connection:
                    yield connection
                return
            with trusted():
                connection = self._engine().connect()
            with lending(connection, connection.connection.dbapi_connection), connection:
                yield connection
        except sa.exc.DBAPIError as error:
            if is_users_own(error):
                raise
            raise self.error(error.orig) from None

    @contextmanager
    def transaction(self, one_snapshot: bool = False) -> Iterator["sa.Connection"]:
        """A connection whose work is committed if the block ends without an error."""
        if self.kind == SQLITE:
            try:
                os.makedirs(os.path.dirname(self.url.database or ""), exist_ok=True)
            except OSError as error:
                raise self.error(error) from None
        if uncommitted(self) is not None:
            raise UsageError("A verify method may not write to the database that is being loaded.")
        with self.connect() as connection:
            connection.detach()  # the user's session settings must not reach later probes
            if self.kind == SQLITE:
                self.expect_users_code(connection, False)
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif one_snapshot and self.kind == POSTGRES:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection
            ensure_may_publish()
            connection.commit()

    @contextmanager
    def aside(self) -> Iterator["sa.Connection"]:
        """A second connection to a server during a load. It must not wait for ever for the load's own locks."""
        with self.connect() as connection:
            connection.detach()
            limit = "lock_wait_timeout = {}" if self.kind == MYSQL else "lock_timeout = '{}s'"
            connection.exec_driver_sql(f"SET SESSION {limit.format(_ASIDE_LOCK_SECONDS)}")
            yield connection

    def expect_users_code(self, connection: "sa.Connection", expected: bool) -> None:
        if self.kind == SQLITE:
            pages = _SQLITE_UNSPILLED_PAGES_FOR_USERS_CODE if expected else _SQLITE_UNSPILLED_PAGES
            connection.exec_driver_sql(
                f"PRAGMA cache_spill = {pages + 1}"
            )  # a multiple of 256 may mean "never"

    def ensure_table(self, name: str, create: Callable[["sa.Connection"], object]) -> None:
        """Create a table in a transaction of its own, since on MySQL that would commit any other."""
        if self._has_table(name):
            return
        try:
            with self.transaction() as connection:
                if not has_table(connection, name):
                    create(connection)
        except StoreError:
            if not self._has_table(name):  # or else another worker was quicker
                raise

    def _has_table(self, name: str) -> bool:
        if self.is_unmade_file():
            return False
        with self.connect() as connection:
            return has_table(connection, name)

    def require_rollback(self, connection: "sa.Connection", name: str) -> None:
        """Refuse a MySQL table that would keep the rows of a failed load."""
        if self.kind != MYSQL:
            return
        schema, table = split_table_name(name)
        storage = connection.scalar(
            sa.text(
                "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)"
                " WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :table"
                " AND transactions <> 'YES'"
            ),
            {"schema": schema, "table": table},
        )
        if storage:
            raise self.error(
                f"the table '{name}' is stored by {storage}, which cannot undo a failed load. "
                "Convert it with ALTER TABLE ... ENGINE = InnoDB."
            )

    def _engine(self) -> "sa.Engine":
        process = os.getpid()
        if process not in self._engines:
            self._engines.setdefault(process, self._create_engine())
            atexit.register(lambda: self._engines[process].dispose(close=os.getpid() == process))
        return self._engines[process]

    def _create_engine(self) -> "sa.Engine":
        options: dict[str, Any] = {"pool_pre_ping": True, "pool_size": 2, "max_overflow": -1}
        defaults: dict[str, Any]
        if self.kind == POSTGRES:
            import_extra("psycopg", "postgres")
            defaults = {"connect_timeout": CONNECT_SECONDS, "client_encoding": "utf8", "keepalives_idle": 30}
        elif self.kind == MYSQL:
            import_extra("pymysql", "mysql")
            # The default level locks the gaps between rows, so loads of neighbouring days would deadlock.
            options["isolation_level"] = "READ COMMITTED"
            defaults = {"connect_timeout": CONNECT_SECONDS, "charset": "utf8mb4"}
        else:
            options = {"poolclass": sa.NullPool}  # an open SQLite file must not be carried across a fork
            defaults = {"timeout": _SQLITE_LOCK_SECONDS}
        arguments = {name: value for name, value in defaults.items() if name not in self.url.query}
        engine = sa.create_engine(self.url, connect_args=arguments, **options)
        if self.kind == MYSQL:
            sa.event.listen(engine, "do_connect", _connect_to_mysql)
        return engine


def _connect_to_mysql(dialect: Any, _record: object, arguments: Any, options: dict[str, Any]) -> Any:
    """PyMySQL's connect_timeout leaves out the handshake, and its read_timeout would end long queries."""
    connection = dialect.connect(*arguments, **{**options, "read_timeout": options["connect_timeout"]})
    connection._read_timeout = options.get("read_timeout")
    return connection
