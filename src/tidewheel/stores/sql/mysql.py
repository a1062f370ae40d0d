"""Keeps a MySQL transaction whole, though TRUNCATE, CREATE and many other statements commit by themselves.

The usual ones are done in a way that commits nothing. It is an XA transaction, so the server refuses all
others, also inside a stored procedure.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import urandom
from typing import TYPE_CHECKING, Any

from tidewheel.errors import UsageError
from tidewheel.running import ensure_may_publish
from tidewheel.stores.sql.database import Database

if TYPE_CHECKING:
    import sqlalchemy as sa

_NOT_IN_THIS_TRANSACTION, _NO_SUCH_TABLE = 1399, 1146
_WRITES = (
    *("Com_insert", "Com_insert_select", "Com_replace", "Com_replace_select", "Com_load", "Com_savepoint"),
    *("Com_update", "Com_update_multi", "Com_delete", "Com_delete_multi"),
)
_FLAGS = re.IGNORECASE | re.DOTALL
_COMMENT = r"/\*(?!M?!).*?\*/|(?:--\s|#)[^\n]*"
_MAY_COMMIT = re.compile(
    rf"(?:\s|{_COMMENT})*+(?!(?:create(?:\s+or\s+replace)?|drop)\s+temporary|drop\s+prepare)"
    r"(?:truncate|create|alter|drop|rename|(?:analyze|optimize)(?=\s+(?:\w+\s+)?tables?\b))\b",
    _FLAGS,
)
_TEXT_OR_COMMENT = re.compile(rf"""(`[^`]*`|"[^"]*")|('(?:\\.|[^'\\])*')|{_COMMENT}""", _FLAGS)
_NAME = r"""(?:`[^`]*`|"[^"]*"|[\w$])+"""
_TABLE = rf"(?:(?P<schema>{_NAME})\.)?(?P<table>{_NAME})"
_TRUNCATE = re.compile(rf"truncate (?:table )?(?P<name>{_TABLE})", _FLAGS)
_DROP = re.compile(rf"drop table (?P<optional>if exists )?(?P<name>{_TABLE})", _FLAGS)
_NEW_TABLE = re.compile(
    rf"create table (?P<optional>if not exists )?(?P<name>{_TABLE})(?P<filled>.*\bselect\b)?", _FLAGS
)
_KEEPS_ROWS = re.compile(
    r"(?:create (?!or replace (?:table|database|schema))|drop (?:index|view|trigger|procedure|function)\b|"
    r"analyze|optimize|alter (?!ignore)(?!.*\b(?:truncate|rename|exchange|discard|"
    r"drop(?! (?:index|key|primary|foreign|constraint|check|default)\b))\b))",
    _FLAGS,
)
_CAN_WAIT = re.compile(
    rf"(?:analyze|optimize|create (?:fulltext |spatial )?index) .*|alter table {_TABLE} "
    r"(?:(?:en|dis)able keys|add (?:fulltext |spatial )?(?:index|key)\b(?:[^,()]|\((?:[^()]|\(\d+\))*\))*)",
    _FLAGS,
)
_REACTS_TO_DELETE = """
    SELECT 1 FROM information_schema.triggers WHERE event_manipulation = 'DELETE'
        AND event_object_schema = COALESCE(%(schema)s, DATABASE()) AND event_object_table = %(table)s
    UNION SELECT 1 FROM information_schema.referential_constraints WHERE @@foreign_key_checks
        AND unique_constraint_schema = COALESCE(%(schema)s, DATABASE()) AND referenced_table_name = %(table)s
        AND table_name <> %(table)s AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')
"""


def counted(connection: "sa.Connection", *counters: str) -> int:
    """The sum of some of the session's counters."""
    found = connection.exec_driver_sql("SHOW SESSION STATUS WHERE variable_name IN %s", (counters,))
    return sum(int(value) for _, value in found)


def _outline(statement: str) -> str:
    """On one line, without comments and texts."""
    bare = _TEXT_OR_COMMENT.sub(lambda found: found[1] or ("''" if found[2] else " "), statement)
    return re.sub(r"""(`[^`]*`|"[^"]*")|\s+""", lambda found: found[1] or " ", bare).strip("; ")


def _refusal(statement: str) -> UsageError:
    return UsageError(
        f"MySQL would commit the load halfway at `{statement:.80}`, and could not undo it if it then failed. "
        "The load was undone. Change a table's columns or keys before the first write, as in init_copy(); empty "
        "one with DELETE; make a passing one TEMPORARY; or run the statement on a connection of its own, "
        "before or after the load."
    )


class WholeTransaction:
    """It stands in the driver, so that it also sees the statements of a bare cursor."""

    def __init__(self, connection: "sa.Connection", database: Database) -> None:
        self._connection, self._database = connection, database
        driver: Any = connection.connection.dbapi_connection
        self._driver, self._send = driver, driver.query
        self._error: Any = connection.dialect.loaded_dbapi.Error
        self._name: str | None = f"'tidewheel-{urandom(12).hex()}'"
        self._afterwards: list[str] = []
        self._opening: Callable[[], object] | None = None
        self._writes_so_far = 0

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Commits at the end."""
        self._begin()
        vars(self._driver).update(query=self._query, commit=lambda: None, begin=lambda: None)
        try:
            yield
            ensure_may_publish()
            self._end("COMMIT")
        except BaseException:
            with suppress(self._error):
                self._driver.close()  # the server then undoes it, whatever state it is in
            self._connection.invalidate()
            raise
        finally:
            for name in ("query", "commit", "begin"):
                del vars(self._driver)[name]
        for statement in self._afterwards:
            try:
                self._send(statement)
            except self._error as error:
                cause = f"the rows are loaded, but `{_outline(statement):.80}` then failed: {error}"
                raise self._database.error(cause) from None

    def open_with(self, opening: Callable[[], object]) -> None:
        """Do the load's own first writes. They can be undone and done again, to let a statement go first."""
        is_untouched = self._is_untouched()
        opening()
        if is_untouched:
            self._opening, self._writes_so_far = opening, counted(self._connection, *_WRITES)

    def _is_untouched(self) -> bool:
        return counted(self._connection, *_WRITES) == self._writes_so_far

    def _begin(self) -> None:
        if self._name:
            try:
                self._send(f"XA START {self._name}")
            except self._error:  # a cluster may have no XA
                self._name = None
        self._writes_so_far = counted(self._connection, *_WRITES)

    def _end(self, verb: str) -> None:
        try:
            if self._name:
                self._send(f"XA END {self._name}")
            self._send(f"XA {verb} {self._name}{' ONE PHASE' * (verb == 'COMMIT')}" if self._name else verb)
        except self._error as error:
            raise self._database.error(error) from None

    def _query(self, statement: Any, unbuffered: bool = False) -> Any:
        is_text = isinstance(statement, str)
        if is_text and _MAY_COMMIT.match(statement):
            statement = self._in_place_of(statement) or "DO 0"
        try:
            return self._send(statement, unbuffered)
        except self._error as error:
            if is_text and error.args[0] == _NOT_IN_THIS_TRANSACTION:
                raise _refusal(_outline(statement)) from None
            raise

    def _in_place_of(self, statement: str) -> str | None:
        """What to run instead, if anything is left to do."""
        outline = _outline(statement)
        if found := _TRUNCATE.fullmatch(outline):
            names = {part: found[part] and found[part].strip('`"') for part in ("schema", "table")}
            if self._connection.exec_driver_sql(_REACTS_TO_DELETE, names).first():
                raise _refusal(outline)
            return f"DELETE FROM {found['name']}"
        if found := _DROP.fullmatch(outline):
            if self._definition(found["name"]).startswith("CREATE TABLE"):
                raise _refusal(outline)
            return f"DROP TEMPORARY TABLE {found['optional'] or ''}{found['name']}"
        new = _NEW_TABLE.match(outline)
        if new and new["optional"] and self._definition(new["name"]):
            return None
        is_filled = bool(new and new["filled"])  # perhaps from rows that the opening has deleted
        if _KEEPS_ROWS.match(outline) and self._is_untouched() and not (is_filled and self._opening):
            self._run_first(statement)
        elif new and not is_filled:
            with self._database.aside() as other:
                other.exec_driver_sql(statement.replace("%", "%%"))
        elif _CAN_WAIT.fullmatch(outline):
            self._afterwards.append(statement)
        else:
            raise _refusal(outline)
        return None

    def _definition(self, table: str) -> str:
        """Empty if there is no such table."""
        with self._driver.cursor() as cursor:
            try:
                cursor.execute(f"SHOW CREATE TABLE {table}")
            except self._error as error:
                if error.args[0] == _NO_SUCH_TABLE:
                    return ""
                raise
            return str(cursor.fetchone()[1])

    def _run_first(self, statement: str) -> None:
        self._end("ROLLBACK")
        try:
            self._send(statement)
        finally:  # the task may catch an error, such as for an index that exists, and go on
            try:
                self._send("COMMIT")
                self._begin()
                if self._opening:
                    self.open_with(self._opening)
            except BaseException:
                with suppress(self._error):  # but not without the opening
                    self._driver.close()
                raise
