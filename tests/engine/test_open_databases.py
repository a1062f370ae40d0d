"""A shared database whose connection outlives the task has its latest rows, and deletions, in its log."""

import pytest

CONNECTING = {
    "duckdb": "import duckdb; db = duckdb.connect(PATH)",
    "sqlite": "import sqlite3; db = sqlite3.connect(PATH, isolation_level=None); db.execute('PRAGMA journal_mode=WAL')",
}
PIPELINE = """
import os
PATH, KEPT = "{path}", []

class Add(tw.TaskDay):
    def output(self):
        return [tw.LocalTarget(PATH.split("/")[0]), tw.LocalTarget(f"done/{{self.date_str}}")]

    def run(self):
        os.makedirs(os.path.dirname(PATH) or ".", exist_ok=True)
        {connect}
        KEPT.append(db)
        db.execute("CREATE TABLE IF NOT EXISTS t (day TEXT)")
        if self.date_str == "2026-01-03":
            db.execute("DELETE FROM t")
        db.execute("INSERT INTO t VALUES (?)", [self.date_str])
        self.output()[1].write_json("done")
"""


@pytest.mark.parametrize(
    ("kind", "path"), [("duckdb", "history.db"), ("sqlite", "history.db"), ("duckdb", "mart/history.db")]
)
def test_deleted_rows_can_be_restored_and_added_ones_cost_no_copy_each(quick, kind, path):
    quick.pipeline(PIPELINE.format(path=path, connect=CONNECTING[kind]))
    result = quick.cli("run", "Add", "--from", "2026-01-01", "--to", "2026-01-07")
    assert result.status == 0, result.text
    versions = quick.cli("restore", "--list", "--json").json["versions"]
    [lost] = [version for version in versions if "2026-01-03" in str(version)]
    assert len(versions) == 3
    assert quick.cli("restore", "--version", lost["version"]).status == 0
    scope = {"PATH": str(quick / path)}
    exec(CONNECTING[kind], scope)
    assert scope["db"].execute("SELECT * FROM t").fetchall() == [("2026-01-01",), ("2026-01-02",)]
    scope["db"].close()
