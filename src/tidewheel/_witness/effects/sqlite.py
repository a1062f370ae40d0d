"""Changes to SQLite files. SQLite itself says what a statement is going to write, when it compiles it."""

import os
import re
import sys
from functools import cache
from typing import Any

from tidewheel._witness import audit
from tidewheel._witness.effects import blame, files
from tidewheel._witness.effects.noting import happens, is_in_an_attempt, shown, suspects, traced_attempt
from tidewheel._witness.effects.patching import Function, precede, replace
from tidewheel._witness.effects.stopping import Stopped, StoppedError
from tidewheel._witness.frames import ENGINE
from tidewheel._witness.reads.files import note_database
from tidewheel._witness.reads.notes import note_may_write
from tidewheel.running import AttemptContext, lent, trusted

_QUERY = re.compile(r"\s*SELECT\b", re.I)
_ATTACH = re.compile(r"\s*ATTACH\b", re.I)
_ATTACHING = re.compile(r"\b(ATTACH|VACUUM)\b", re.I)
_ATTACHED = re.compile(r"""\bATTACH\s+(?:DATABASE\s+)?['"](.*?)['"]\s+AS\s+\W?(\w+)""", re.I)
_STORED_PRAGMAS = ("user_version", "application_id")
_harmless: dict[int, str] = {}
"""Connections that have only an attempt's own files open: its name, by their ids."""
_CHANGING = re.compile(
    r"\b((INSERT|UPDATE|DELETE|REPLACE|DROP|ALTER|VACUUM|ANALYZE|REINDEX)\s*\b|PRAGMA.*=|CREATE\s+(?!TEMP))",
    re.I,
)
_noted: dict[int, str] = {}
"""The same for connections whose files an attempt is known to be changing."""


def watch() -> None:
    audit.listen(["sqlite3.connect"], _on_connect)


def _on_connect(event: str, arguments: tuple[Any, ...]) -> None:
    if blame.role_of(sys._getframe(2)) != ENGINE:
        _harmless.clear()  # an id may be used again
        _noted.clear()
        watch_statements()
        _opens(files.text_of(arguments[0]) or "")


def _opens(name: str) -> None:
    if (path := _path_of(name)) and not os.path.exists(path) and not re.search(r"[?&]mode=r[ow]\b", name):
        files.writes(path)


def _path_of(name: str) -> str | None:
    if name.startswith("file:"):
        from urllib.parse import unquote

        if "mode=memory" in name or "vfs=memdb" in name:
            return None
        name = unquote(re.sub(r"^file:(//[^/]*)?|\?.*", "", name))
    return None if name in ("", ":memory:") else os.path.realpath(name)


@cache
def watch_statements() -> None:
    """Not before the project shows a sign of using SQLite, since the ledger does."""
    import sqlite3

    for cls in (sqlite3.Connection, sqlite3.Cursor):
        for name in ("execute", "executemany", "executescript"):
            replace(cls, name, _checking)
    precede(sqlite3.Connection, "backup", _on_backup)


def _checking(execute: Function) -> Function:
    import sqlite3

    is_script = execute.__name__ == "executescript"

    def checked(subject: Any, sql: Any, /, *values: Any) -> Any:
        if isinstance(sql, str) and (is_script or _ATTACH.match(sql)):
            _noted.clear()
            _note_attached(sql, values)
        connection = subject.connection if isinstance(subject, sqlite3.Cursor) else subject
        if (
            isinstance(sql, str)
            and (attempt := traced_attempt())
            and _noted.get(id(connection)) != attempt.name
        ):
            _note_changes(connection, sql, attempt)
        attempts = suspects()
        if not attempts or not isinstance(sql, str) or (not is_script and _QUERY.match(sql)):
            return execute(subject, sql, *values)
        if (paths := _paths_at_risk(connection, sql, attempts[0])) is None:
            return execute(subject, sql, *values)
        was_in_transaction, authorizer = connection.in_transaction, _Authorizer(paths)
        connection.set_authorizer(authorizer)  # which has a cached statement compiled again
        try:
            return execute(subject, sql, *values)
        finally:
            connection.set_authorizer(None)
            if authorizer.has_refused and not was_in_transaction:
                connection.rollback()

    return checked


def _note_changes(connection: Any, sql: str, attempt: AttemptContext) -> None:
    """So that a change of its files is not taken for someone else's."""
    if _CHANGING.search(sql) and (";" in sql.rstrip("; \n") or not _QUERY.match(sql)):
        _noted[id(connection)] = attempt.name
        for path in filter(None, (*_paths_of(connection).values(), *(n for n, _ in _ATTACHED.findall(sql)))):
            note_may_write(path)
            sys.audit(files.SQLITE_WRITE, path)


def _note_attached(sql: str, values: tuple[Any, ...]) -> None:
    given = values[0] if values and isinstance(values[0], list | tuple) else ()
    for name in (*(name for name, _ in _ATTACHED.findall(sql)), *map(files.text_of, given[:1])):
        note_database(name or "", sys._getframe(2))


def _paths_at_risk(connection: Any, sql: str, attempt: AttemptContext) -> dict[str, str | None] | None:
    """The connection's files by schema, unless it does not matter what the statement writes."""
    if _ATTACHING.search(sql):
        _harmless.pop(id(connection), None)
    elif _harmless.get(id(connection)) == attempt.name:
        return None
    if id(connection) in lent or blame.is_for_others():
        return None
    paths = _paths_of(connection)
    if not _ATTACHING.search(sql) and all(map(files.is_permitted, filter(None, paths.values()))):
        _harmless[id(connection)] = attempt.name
        return None
    return paths | {schema: _path_of(name) for name, schema in _ATTACHED.findall(sql)}


def _paths_of(connection: Any) -> dict[str, str | None]:
    import sqlite3

    with trusted():
        rows = sqlite3.Cursor(connection).execute("PRAGMA database_list").fetchall()  # has no row_factory
    return {os.fsdecode(schema): _path_of(os.fsdecode(name or "")) for _, schema, name in rows}


def _on_backup(source: Any, target: Any, **_: object) -> None:
    if is_in_an_attempt():
        files.writes(_paths_of(target)["main"], files.CHANGING)


class _Authorizer:
    def __init__(self, paths: dict[str, str | None]) -> None:
        self._paths = paths
        self._is_creating = self.has_refused = False

    def __call__(
        self, action: int, first: str | None, second: str | None, schema: str | None, _: object
    ) -> int:
        import sqlite3

        try:
            if action == sqlite3.SQLITE_ATTACH:
                _opens(first or "")
            elif self._is_change(action, first, second):
                schema = first if action == sqlite3.SQLITE_ALTER_TABLE else schema
                if (path := self._paths.get(schema or "main")) and not files.is_permitted(path):
                    happens(f"changing the SQLite database {shown(path)}", path=path)
        except (Stopped, StoppedError):
            self.has_refused = True
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def _is_change(self, action: int, first: str | None, second: str | None) -> bool:
        import sqlite3 as s

        if action in (s.SQLITE_CREATE_TABLE, s.SQLITE_CREATE_VIEW):
            self._is_creating = True  # with IF NOT EXISTS, only an update of the schema shows that it does
        elif action in (s.SQLITE_INSERT, s.SQLITE_UPDATE, s.SQLITE_DELETE):
            return first != "sqlite_master" or (action == s.SQLITE_UPDATE and self._is_creating)
        elif action == s.SQLITE_PRAGMA:
            return second is not None and str(first).lower() in _STORED_PRAGMAS
        return action in (
            s.SQLITE_CREATE_INDEX, s.SQLITE_CREATE_TRIGGER, s.SQLITE_CREATE_VTABLE, s.SQLITE_ALTER_TABLE,
            s.SQLITE_DROP_TABLE, s.SQLITE_DROP_VIEW, s.SQLITE_DROP_INDEX, s.SQLITE_DROP_TRIGGER, s.SQLITE_DROP_VTABLE,
        )  # fmt: skip
