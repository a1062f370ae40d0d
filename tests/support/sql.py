"""Looks into an SQL database without going through tidewheel."""

import os
from datetime import date

import pytest

import tidewheel as tw

DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}
LIBRARIES = {
    "postgres": ("sqlalchemy.dialects.postgresql", "psycopg"),
    "mariadb": ("sqlalchemy.dialects.mysql", "pymysql"),
    "sqlite": ("sqlalchemy.dialects.sqlite",),
}
MONDAY, TUESDAY = date(2026, 11, 2), date(2026, 11, 3)
COLUMNS = [("day", "DATE"), ("item", "TEXT"), ("price", int)]


def loader(db, bases=(tw.CopyToTable, tw.TaskDay), **attributes):
    body = {"url": db.url, "table": "prices", "columns": COLUMNS, "partition": "day", **attributes}
    return type("Load", bases, body)


def load(task, rows):
    task.rows = lambda: rows
    task.run()
    return task


def only(*kinds):
    """Limit a test's `db` fixture to these kinds."""
    return pytest.mark.parametrize("db", kinds, indirect=True)


class Database:
    def __init__(self, url, kind=None):
        self.sa = pytest.importorskip("sqlalchemy")
        self.url = url
        self.kind = kind
        parsed = self.sa.make_url(url)
        parsed = parsed.set(drivername=DRIVERS[parsed.drivername])
        self.engine = self.sa.create_engine(parsed, poolclass=self.sa.NullPool)

    def run(self, statement):
        if self.kind == "sqlite":
            os.makedirs(os.path.dirname(self.engine.url.database), exist_ok=True)
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(
                statement.replace("%", "%" if self.kind == "sqlite" else "%%")
            )
            return [tuple(row) for row in result] if result.returns_rows else []

    def quote(self, name):
        mark = "`" if self.kind == "mariadb" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def lines(self, table="prices"):
        """A table's rows as sorted text, which is the same in every database."""
        return sorted(" ".join(map(str, row)) for row in self.run(f"SELECT * FROM {self.quote(table)}"))

    def count(self, table="prices"):
        return self.run(f"SELECT count(*) FROM {table}")[0][0]

    def tables(self):
        if self.kind == "sqlite" and not os.path.exists(self.engine.url.database):
            return []
        return sorted(self.sa.inspect(self.engine).get_table_names())
