"""What DuckDB writes: its database files, those that it attaches, and those that it copies to."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tidewheel._witness.effects import files
from tidewheel._witness.effects.allowance import is_url
from tidewheel._witness.effects.duckdb_sql import Act, Step, steps_in
from tidewheel._witness.effects.noting import happens, is_in_an_attempt, shown, suspects, traced_attempt
from tidewheel._witness.effects.patching import Function, precede, replace
from tidewheel._witness.effects.writers import reads_url
from tidewheel._witness.libraries import call_as
from tidewheel.running import trusted

Ask = Callable[[str], list[Any]]

_BETWEEN = ("duckdb.", "tidewheel._witness.")
_RUNNING = "execute executemany sql query from_query query_appender"
_CHANGES = (Act.CHANGE, Act.CREATE, Act.ENSURE)
_APPENDING = "append appender"
_IN_A_FILE = ("", "duckdb", "sqlite", "sqlite3")
_PREFIX = re.compile(r"([a-z]\w+):(?!//)(.*)|(postgres|mysql)\w*://.*", re.S)
_DATABASES = (
    "SELECT lower(database_name), path, type, database_name = current_database() FROM duckdb_databases()"
)
_OBJECTS = " UNION ".join(
    f"SELECT lower(database_name), lower({kind}_name) FROM duckdb_{plural}()"
    for kind, plural in (
        ("table", "tables"), ("view", "views"), ("schema", "schemas"), ("sequence", "sequences"), ("index", "indexes"),
    )
)  # fmt: skip
_harmless: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""Connections that have only an attempt's own files open, with its name."""
_noted: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""The same for connections whose files an attempt is known to be changing."""
_NAMING_A_PLACE = re.compile(r"\b(ATTACH|COPY|EXPORT)\b", re.I)


def watch(duckdb: Any) -> None:
    def on_default(
        check: Callable[..., None], /, *arguments: Any, connection: Any = None, **options: Any
    ) -> None:
        if is_in_an_attempt():
            check(connection or duckdb.default_connection(), *arguments, **options)

    precede(duckdb, "connect", _on_connect)
    for names, check in ((_RUNNING, _on_sql), (_APPENDING, _on_append)):
        precede_query(duckdb.DuckDBPyConnection, names, check)
        precede_query(duckdb, names, partial(on_default, check))
    precede(duckdb, "write_csv", _on_export)
    relation = duckdb.DuckDBPyRelation
    precede(relation, "write_csv to_csv write_parquet to_parquet", _on_export)
    precede(relation, "insert_into", partial(_on_relation, "INSERT INTO {}"))
    precede(relation, "create to_table create_view to_view", partial(_on_relation, "CREATE TABLE {}"))
    precede(relation, "insert update", lambda own, *_, **__: _on_relation("INSERT INTO {}", own, own.alias))
    precede_query(
        relation, "query", lambda own, virtual_table_name, sql_query: _on_relation("{}", own, sql_query)
    )


def precede_query(owner: Any, names: str, check: Function) -> None:
    def make(function: Function) -> Function:
        def checked(*arguments: Any, **options: Any) -> Any:
            check(*arguments, **options)
            caller = sys._getframe(1)
            while caller.f_back and str(caller.f_globals.get("__name__")).startswith(_BETWEEN):
                caller = caller.f_back
            return call_as(caller, partial(function, *arguments, **options))

        return checked

    for name in names.split():
        replace(owner, name, make)


def _on_connect(database: object = "", read_only: bool = False, *_: object, **__: object) -> None:
    if suspects() and not read_only:
        _opens(files.text_of(database) or "", "")


def _on_export(source: object, path: object = None, /, *_: object, **options: object) -> None:
    files.writes(path or options.get("file_name") or options.get("filename"))


def _on_sql(connection: Any, query: Any = "", parameters: Any = None, *_: object, **options: Any) -> None:
    if is_in_an_attempt():
        script = query if isinstance(query, str) else getattr(query, "query", "")
        _check(
            script,
            connection,
            lambda sql: connection.execute(sql).fetchall(),
            parameters or options.get("params"),
        )


def _on_append(connection: Any, table_name: str = "", *_: object, **options: object) -> None:
    _on_sql(connection, f"INSERT INTO {table_name or options.get('table')}")


def _on_relation(form: str, relation: Any, name: str = "", /, *_: object, **options: object) -> None:
    if is_in_an_attempt():
        script = form.format(name or options.get("table_name") or options.get("view_name"))
        _check(script, None, lambda sql: relation.query("_tidewheel", sql).fetchall(), None)


def _check(script: str, connection: Any, ask: Ask, parameters: Any) -> None:
    """Asking for the databases costs more than inserting a row, so it is not done for each."""
    catalog, name = _Catalog(ask), "".join(attempt.name for attempt in suspects()[:1])
    if attempt := traced_attempt():
        _note_changes(script, connection, catalog, parameters, attempt.name)
    for step in steps_in(script) if name else ():
        is_change = step.act in _CHANGES
        if step.act is Act.ATTACH:
            _harmless.clear()  # other connections may share its databases
        elif is_change and connection is not None and _harmless.get(connection) == name:
            continue
        catalog.follow(step._replace(place=_given(step.place, parameters)))
        if is_change and connection is not None and catalog.is_harmless():
            _harmless[connection] = name


def _note_changes(script: str, connection: Any, catalog: "_Catalog", parameters: Any, attempt: str) -> None:
    """So that a change of these files is not taken for someone else's."""
    if _NAMING_A_PLACE.search(script):
        _noted.clear()
    elif connection is not None and _noted.get(connection) == attempt:
        return
    attached, paths = [], []
    for step in steps_in(script):
        if step.act is Act.ATTACH:
            attached.append(_given(step.place, parameters))
        elif step.act is Act.EXPORT:
            paths.append(_given(step.place, parameters))
        elif step.act in _CHANGES:
            paths += [*attached, *catalog.paths()]
            if connection is not None and not _NAMING_A_PLACE.search(script):
                _noted[connection] = attempt
    for path in filter(None, paths):
        files.announce_writing(path)


def _given(place: str | None, parameters: Any) -> str | None:
    if not place or not place.startswith("$"):
        return place
    with suppress(LookupError, TypeError, ValueError):
        return files.text_of(parameters[place[1:] if isinstance(parameters, dict) else int(place[1:]) - 1])
    return None


class _Database(NamedTuple):
    path: str | None
    kind: str


def _opens(place: str, kind: str) -> _Database:
    if prefixed := _PREFIX.fullmatch(place):
        kind, place = prefixed[1] or prefixed[3], prefixed[2] or ""
    if kind not in _IN_A_FILE:
        happens(f"using a {kind} database through DuckDB")
    elif is_url(place):
        reads_url(place, "DuckDB")
    elif place and not place.startswith(":"):
        if not os.path.exists(os.path.expanduser(place)):
            files.writes(place)
        return _Database(place, kind)
    return _Database(None, kind)


def _foreign_file(path: str | None) -> str | None:
    real = os.path.realpath(path) if path and not path.startswith(":") else None
    return real if real and not files.is_permitted(real) else None


class _Catalog:
    """A connection's databases, as they will be at each step of a script."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._current = ""
        self._temporary: set[str] = set()

    def _rows(self, sql: str) -> list[Any]:
        try:
            with trusted():
                return self._ask(sql)
        except Exception:  # it is closed, or its transaction has failed: the script will be told so too
            return []

    @cached_property
    def _databases(self) -> dict[str, _Database]:
        rows = self._rows(_DATABASES)
        self._current = next((name for name, _, _, is_current in rows if is_current), "")
        return {name: _Database(path, kind) for name, path, kind, _ in rows}

    @cached_property
    def _objects(self) -> set[tuple[str, str]]:
        return set(self._rows(_OBJECTS))

    def paths(self) -> list[str | None]:
        return [database.path for database in self._databases.values()]

    def is_harmless(self) -> bool:
        return bool(self._databases) and all(
            kind in _IN_A_FILE and not _foreign_file(path) for path, kind in self._databases.values()
        )

    def follow(self, step: Step) -> None:
        act, name, place, kind = step
        if act is Act.READ_URL:
            reads_url(place or "", "DuckDB")
        elif act is Act.CALL_SERVER:
            _opens("", kind)
        elif act is Act.EXPORT:
            files.writes(place) if place else happens("writing a file through DuckDB")
        elif act is Act.ATTACH:
            alias = name[0] if name else os.path.basename(place or "").partition(".")[0].lower()
            self._databases[alias] = _opens(place or "", kind)
        elif act is Act.USE:
            self._current = name[0] if name[0] in self._databases else self._current
        elif act is Act.CREATE_TEMPORARY:
            self._temporary.add(name[-1])
        else:
            self._changes(act, name or ("",))

    def _changes(self, act: Act, name: tuple[str, ...]) -> None:
        is_qualified = name[0] in self._databases and (len(name) > 1 or act is Act.CHANGE)
        database = name[0] if is_qualified else self._current
        path, kind = self._databases.get(database, (None, ""))
        if kind not in _IN_A_FILE:
            happens(f"using a {kind} database through DuckDB")
        elif path := _foreign_file(path):
            if act is Act.ENSURE and (database, name[-1]) in self._objects:
                return
            may_be_temporary = act is Act.CHANGE and len(name) == 1
            if not (may_be_temporary and (name[0] in self._temporary or ("temp", name[0]) in self._objects)):
                happens(f"changing the database {shown(path)} through DuckDB", path=path)
