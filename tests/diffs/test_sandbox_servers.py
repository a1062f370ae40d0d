"""A sandbox keeps a test from servers that are not its own. Here production is a server that is older than the test."""

import sqlite3

import pytest
from support.emulators import moto  # noqa: F401
from support.file_stores import keep_clients_on_loopback, make_place
from support.postgres import postgres, postgres_url  # noqa: F401

import tidewheel as tw
from tidewheel.testing import sandbox
from tidewheel.testing.servers import Servers

TEST = """
import sys, duckdb, polars, psycopg, psycopg2
import tidewheel as tw
from tidewheel.testing import sandbox

DATABASE, FILE, ENDPOINT = sys.argv[1:]
EARLY = psycopg.connect(DATABASE, autocommit=True)
WAYS = {
    "psycopg": lambda: psycopg.connect(DATABASE, autocommit=True).execute("CREATE TABLE a ()"),
    "psycopg2": lambda: psycopg2.connect(DATABASE).cursor().execute("CREATE TABLE b (); COMMIT"),
    "early": lambda: EARLY.execute("CREATE TABLE c ()"),
    "duckdb": lambda: duckdb.execute(f"COPY (SELECT 1) TO '{FILE}.csv'"),
    "polars": lambda: polars.DataFrame({"a": [1]}).write_parquet(FILE + ".parquet"),
}

class Write(tw.Task):
    way = tw.Parameter()
    def output(self):
        return tw.target_for(FILE if self.way == "target" else self.way)
    def run(self):
        WAYS.get(self.way, int)()
        self.output().write_json(1)

if __name__ == "__main__":
    spawning = {"workers": 2, "start_method": "spawn"}
    for way, settings in [*((way, {}) for way in WAYS), ("psycopg", spawning), ("target", {})]:
        with sandbox(**settings):
            result = tw.build([Write(way)], detailed_summary=True)
            assert not result and "outside the sandbox" in result.summary_text, (way, result.summary_text)
    assert EARLY.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'").fetchall() == []
    with sandbox(Load={"database": DATABASE}) as box:
        assert tw.build([Write("psycopg")])
        box.allow(ENDPOINT)
        tw.target_for(FILE + ".allowed").write_json(1)
"""


@pytest.fixture
def bucket(request, monkeypatch):
    keep_clients_on_loopback(monkeypatch)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    return make_place("moto", request, monkeypatch)


def test_urls_in_a_task_do_not_lead_to_production(project, postgres_url, bucket, moto):  # noqa: F811
    project.write("check.py", TEST)
    outcome = project.python("check.py", postgres_url, f"{bucket.url}/report", moto)
    assert outcome.status == 0, outcome.text
    assert bucket.files() == ["report.allowed"]


def test_servers_that_the_tests_started_stay_usable(postgres_url, bucket):  # noqa: F811
    import psycopg

    with sandbox(), psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)
        tw.target_for(f"{bucket.url}/report").write_json(1)
    assert bucket.files() == ["report"]


def test_another_machine_is_the_test_s_own_only_if_named():
    servers = Servers()
    servers.allow(["postgresql://tester@staging.invalid:5433/shop"])
    assert servers.is_own("staging.invalid", 5433)
    assert not servers.is_own("staging.invalid", 5432) and not servers.is_own("production.invalid", 5433)


def test_database_files_of_the_project_are_closed(tmp_path, monkeypatch):
    import duckdb
    import polars

    from tidewheel.stores.sql.database import database_at

    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    with sandbox():
        for write in (
            lambda: sqlite3.connect(tmp_path / "data/shop.db"),
            lambda: duckdb.connect(tmp_path / "data/shop.duckdb"),
            lambda: database_at(f"sqlite:///{tmp_path}/shop.db").connect().__enter__(),
        ):
            with pytest.raises(RuntimeError, match="outside the sandbox"):
                write()
        days = polars.DataFrame({"day": [1]})  # noqa: F841
        assert duckdb.connect("own.duckdb").execute("FROM days").fetchall() == [(1,)]
    assert [path.name for path in tmp_path.rglob("*")] == ["data"]
