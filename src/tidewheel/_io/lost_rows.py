"""Compares a SQLite or DuckDB file with an earlier copy of it."""

import os
from collections.abc import Iterator
from contextlib import closing

from tidewheel._core.struct import Struct
from tidewheel._io import databases
from tidewheel.running import TEMPORARY_PREFIX

_MOST_LOST = 0.1
"""The share of its rows that a database loses in the ordinary way, as when one day of many is loaded again."""


class _Table(Struct):
    rows_then: int
    rows_now: int
    lost: int


class _InUse(Exception):
    """DuckDB lets nobody read a file that is open for writing."""


def are_many(old: str, old_log: str | None, new: str, scratch: str) -> bool:
    """Whether a table has shrunk, or more than a few of all rows are changed or gone. True if there is no telling.

    `scratch` is a folder on the disk of `old`.
    """
    try:
        tables = _compared(old, old_log, new, scratch)
    except Exception:  # a table or a column is gone, or the library is missing
        return True
    lost, rows = sum(table.lost for table in tables), sum(table.rows_then for table in tables)
    return lost > _MOST_LOST * rows or any(table.rows_now < table.rows_then for table in tables)


def _compared(old: str, old_log: str | None, new: str, scratch: str) -> list[_Table]:
    import shutil
    import tempfile

    is_sqlite = databases.kind_of(old) == databases.SQLITE
    compare, ending = (_in_sqlite, "-wal") if is_sqlite else (_in_duckdb, ".wal")
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=scratch) as folder:
        if old_log:  # in the trash it does not have the name by which its database finds it
            os.link(old, old := os.path.join(folder, "old"))
            shutil.copyfile(old_log, old + ending)
        try:
            return list(compare(old, new))
        except _InUse:
            copy = shutil.copyfile(new, os.path.join(folder, "new"))
            if log := databases.log_of(new):
                shutil.copyfile(log[0], copy + ending)
            return list(compare(old, copy))


def _quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, 2 * mark) + mark


def _in_sqlite(old: str, new: str) -> Iterator[_Table]:
    import sqlite3
    from pathlib import Path

    def uri(path: str) -> str:
        how = "mode=ro" if databases.log_of(path) else "immutable=1"  # which makes no files beside it
        return f"{Path(path).absolute().as_uri()}?{how}"

    with closing(sqlite3.connect(uri(old), uri=True)) as database:
        database.execute("ATTACH ? AS new", [uri(new)])
        listing = "SELECT name, sql FROM main.sqlite_master WHERE type = 'table' AND rootpage > 0"
        for name, definition in database.execute(listing).fetchall():
            table = _quoted(name)
            columns = [_quoted(row[1]) for row in database.execute(f"PRAGMA main.table_info({table})")]
            # By its rowid, or else its key, each row is found without sorting the table.
            columns += [] if "WITHOUT ROWID" in definition.upper() else ["_rowid_"]
            same = " AND ".join(f"n.{column} IS o.{column}" for column in columns)
            lost = f"main.{table} o WHERE NOT EXISTS (SELECT 1 FROM new.{table} n WHERE {same})"
            yield _Table(*database.execute(_counts(f"main.{table}", f"new.{table}", lost)).fetchone())


def _in_duckdb(old: str, new: str) -> Iterator[_Table]:
    import duckdb

    with duckdb.connect(config={"threads": 1, "temp_directory": ""}) as database:
        try:
            for alias, path in (("former", old), ("present", new)):
                literal = _quoted(path, "'")
                database.execute(f"ATTACH {literal} AS {alias} (READ_ONLY)")
        except duckdb.Error as error:
            raise _InUse from error
        listing = (
            "SELECT schema_name, table_name, list(column_name) FROM duckdb_columns() "
            "SEMI JOIN duckdb_tables() USING (database_name, table_oid) WHERE database_name = 'former' GROUP BY ALL"
        )
        for schema, name, columns in database.execute(listing).fetchall():
            then, now = (f"{alias}.{_quoted(schema)}.{_quoted(name)}" for alias in ("former", "present"))
            row = f"hash({', '.join(map(_quoted, columns))})"
            lost = f"(SELECT {row} FROM {then} EXCEPT ALL SELECT {row} FROM {now})"
            yield _Table(*database.execute(_counts(then, now, lost)).fetchall()[0])


def _counts(*sources: str) -> str:
    return "SELECT " + ", ".join(f"(SELECT COUNT(*) FROM {source})" for source in sources)
