"""The files that DuckDB is told to read: databases, and those that its SQL or its methods name."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import FrameType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from tidewheel._witness.libraries import call_as
from tidewheel._witness.reads.files import note_database, path_of
from tidewheel._witness.reads.mentions import note_query, note_source
from tidewheel._witness.reads.notes import note_written
from tidewheel._witness.reads.stack import caller_of
from tidewheel.running import trusted

Notice = Callable[[FrameType, Any, Any], None]
_NAMES = (
    "query",
    "path_or_buffer",
    "file_glob",
    "file_globs",
    "database",
    "name",
    "table_name",
    "view_name",
    "file_name",
)
_VIEWS = "SELECT lower(view_name), sql FROM duckdb_views() WHERE NOT internal"
_MACROS = "SELECT lower(function_name), macro_definition FROM duckdb_functions() WHERE NOT internal"
_views: WeakKeyDictionary[Any, list[tuple[str, str]]] = WeakKeyDictionary()
"""The names and texts of a database's views and macros, if one may read a file, by the connection that opened it."""
_with_unknown_macros: WeakSet[Any] = WeakSet()
"""Asking for macros takes as long as connecting, so it waits for a query that may call one."""
_BUILT_IN = (
    "SELECT lower(function_name) FROM duckdb_functions() WHERE internal "
    "UNION SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
)
_built_in: set[str] = set()
_FROM_A_MACRO = r"\b(?:from|join)\s+(?!read_|range|generate_series|unnest|glob|duckdb_|lateral)[\w.]+\s*\("


def watch(duckdb: ModuleType) -> None:
    doors: dict[str, Notice] = {
        "execute executemany sql query from_query table view": _on_query,
        "read_csv read_json read_parquet from_csv_auto from_parquet": _on_source,
    }
    for names, notice in doors.items():
        for name in names.split():
            _wrap(duckdb, name, 0, notice)
            _wrap(duckdb.DuckDBPyConnection, name, 1, notice)
    _wrap(duckdb, "connect", 0, _on_connect)
    for name in ("project", "select", "filter", "aggregate", "order"):
        _wrap(duckdb.DuckDBPyRelation, name, 1, _on_query)
    for name in ("write_csv", "to_csv", "write_parquet", "to_parquet"):
        _wrap(duckdb.DuckDBPyRelation, name, 1, _on_export)


def _wrap(owner: Any, name: str, position: int, notice: Notice) -> None:
    if (function := getattr(owner, name, None)) is None:
        return

    @wraps(function)
    def door(*args: Any, **kwargs: Any) -> Any:
        caller = caller_of(sys._getframe())
        first = args[position] if len(args) > position else next(filter(None, map(kwargs.get, _NAMES)), None)
        values = (
            args[position + 1] if len(args) > position + 1 else kwargs.get("parameters", kwargs.get("params"))
        )
        notice(caller, first, None if name == "executemany" else values)
        result = call_as(caller, partial(function, *args, **kwargs))
        if notice is _on_connect and os.path.isfile(path_of(first) or ""):
            _learn_views(result)
        elif notice is _on_query and isinstance(first, str) and re.search(r"(?i)\battach\b", first):
            _learn_views(args[0] if position else kwargs.get("connection") or owner.default_connection())
        return result

    setattr(owner, name, door)


def _on_query(frame: FrameType, query: Any, values: Any) -> None:
    text = getattr(query, "query", query)
    note_query(text, values, frame)
    if _with_unknown_macros and isinstance(text, str) and _may_call_a_macro(text):
        while _with_unknown_macros:
            _learn_macros(_with_unknown_macros.pop())
    if _views and isinstance(text, str):
        pending, texts = [view for views in list(_views.values()) for view in views], [text.lower()]
        for used in texts:
            for view in [v for v in pending if v[0] in used and re.search(rf"\b{re.escape(v[0])}\b", used)]:
                pending.remove(view)
                note_query(view[1], None, frame)
                texts.append(view[1].lower())


def _may_call_a_macro(query: str) -> bool:
    query = query.lower()
    return bool(re.search(_FROM_A_MACRO, query)) or not _built_in.issuperset(
        re.findall(r'\b(\w+)"?\s*\(', query)
    )


def _learn_views(connection: Any) -> None:
    """Through a cursor, which leaves the connection's own result and transaction alone."""
    with suppress(Exception), trusted(), connection.cursor() as cursor:
        views = cursor.execute(_VIEWS).fetchall()
        _with_unknown_macros.add(connection)
        if any(re.search(r"""['"]""", text) for _, text in views):
            _views[connection] = views
        if any(_may_call_a_macro(text) for _, text in views):
            _views[connection] = views
            _learn_macros(connection)


def _learn_macros(connection: Any) -> None:
    with suppress(Exception), trusted(), connection.cursor() as cursor:
        _views.setdefault(connection, []).extend(row for row in cursor.execute(_MACROS).fetchall() if row[1])
        if not _built_in:
            _built_in.update(name for (name,) in cursor.execute(_BUILT_IN).fetchall())


def _on_export(frame: FrameType, destination: Any, _: Any) -> None:
    if path := path_of(destination):
        note_written(path)


def _on_source(frame: FrameType, source: Any, _: Any) -> None:
    note_source(source, frame)


def _on_connect(frame: FrameType, database: Any, _: Any) -> None:
    if isinstance(database, str | os.PathLike):
        note_database(os.path.expanduser(database), frame)
