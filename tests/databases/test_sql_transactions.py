"""The user's own SQL in a load: it stays in its partition, and commits whole or not at all."""

import pytest
from support.sql import MONDAY, TUESDAY, load, loader, only

import tidewheel as tw
from tidewheel.errors import TidewheelError, UsageError

sa = pytest.importorskip("sqlalchemy")
pytestmark = pytest.mark.xdist_group("sql")

CREATE = "CREATE TABLE IF NOT EXISTS prices (day DATE, item TEXT, price INTEGER)"
OLD = ["2026-11-02 old 1"]


def insert(day, item="new", table="prices"):
    return f"INSERT INTO {table} VALUES ('{day}', '{item}', 1)".replace("'None'", "NULL")


def transact(db, *steps, table="prices"):
    with tw.SQLTarget(db.url, table, "load", partition={"day": MONDAY}).transaction() as connection:
        for step in steps:
            step(connection) if callable(step) else connection.exec_driver_sql(step)


def fail(_):
    raise ZeroDivisionError


@pytest.fixture
def loaded(db):
    transact(db, CREATE, insert(MONDAY, "old"))
    return db


def test_a_row_outside_the_partition_fails_the_transaction(db):
    with pytest.raises(TidewheelError, match="added 1 row to 'prices' outside its partition day=2026-11-02"):
        transact(db, CREATE, insert(MONDAY), insert(TUESDAY))
    transact(db, CREATE, insert(MONDAY, "old"))

    def in_a_savepoint(connection):
        with connection.begin_nested():
            connection.exec_driver_sql(insert(TUESDAY))

    for stray in (insert(None), f"UPDATE prices SET day = '{TUESDAY}'", in_a_savepoint):
        with pytest.raises(TidewheelError, match="outside its partition"):
            transact(db, insert(MONDAY), stray)
    assert db.lines() == OLD


@pytest.mark.parametrize("hook", ["init_copy", "post_copy"])
def test_so_does_one_from_a_hook(db, hook):
    task = loader(db, **{hook: lambda self, connection: connection.exec_driver_sql(insert(TUESDAY))})(MONDAY)
    with pytest.raises(TidewheelError, match="outside its partition"):
        load(task, [(MONDAY, "tea", 1)])
    assert db.lines() == []


def test_other_work_is_not_taken_for_stray_rows(loaded):
    db = loaded
    db.run("CREATE TABLE audit (day DATE, item TEXT, price INTEGER)")
    db.run(insert(TUESDAY, "kept"))

    def undone(connection):
        savepoint = connection.begin_nested()
        connection.exec_driver_sql(insert(TUESDAY))
        savepoint.rollback()

    def neighbour(_):
        if db.kind != "sqlite":
            db.run(insert("2026-11-04", "neighbour"))

    transact(db, insert(MONDAY), neighbour, undone, insert(TUESDAY, table="audit"))
    transact(db, insert(MONDAY), "UPDATE prices SET price = 2", neighbour)
    assert db.lines()[:2] == ["2026-11-02 new 2", "2026-11-03 kept 2"]


@only("postgres")
def test_strays_are_found_behind_a_view_and_in_a_partitioned_table(db):
    db.run(f"{CREATE} PARTITION BY LIST (day)")
    db.run("CREATE TABLE rest PARTITION OF prices DEFAULT")
    db.run("CREATE VIEW shown AS SELECT * FROM prices")
    for table in ("prices", "shown"):
        transact(db, insert(MONDAY, "old", table), table=table)
        with pytest.raises(TidewheelError, match="outside its partition"):
            transact(db, insert(TUESDAY, table=table), table=table)
    assert db.lines() == OLD


def test_a_commit_waits_for_the_end_and_a_rollback_fails_the_load(loaded):
    with pytest.raises(ZeroDivisionError):
        transact(loaded, "BEGIN", insert(MONDAY), lambda connection: connection.commit(), "COMMIT;", fail)
    with pytest.raises(UsageError, match="begin_nested"):
        transact(loaded, lambda connection: connection.rollback(), insert(MONDAY))
    assert loaded.lines() == OLD
    transact(loaded, insert(MONDAY), lambda connection: connection.commit())
    assert loaded.lines() == ["2026-11-02 new 1"]


@only("postgres", "sqlite")
def test_a_script_does_not_commit_halfway(loaded):
    def script(connection):
        run = getattr(connection.connection, "executescript", connection.exec_driver_sql)
        run(f"BEGIN; {insert(MONDAY)};\nCOMMIT;\n")
        connection.connection.commit()

    with pytest.raises(ZeroDivisionError):
        transact(loaded, script, fail)
    if loaded.kind == "postgres":
        with pytest.raises(TidewheelError, match="COMMIT in the middle of a load is refused"):
            transact(loaded, f"{insert(MONDAY)}; COMMIT; SELECT 1")
    with pytest.raises(UsageError, match="rolled back"):
        transact(loaded, lambda connection: connection.connection.rollback(), insert(MONDAY))
    assert loaded.lines() == OLD
    transact(loaded, script)
    assert loaded.lines() == ["2026-11-02 new 1"]


def test_pandas_makes_and_fills_the_table(db):
    frame = pytest.importorskip("pandas").DataFrame({"day": [MONDAY], "item": ["tea"]})
    for _ in range(2):
        transact(db, lambda connection: frame.to_sql("prices", connection, if_exists="append"))
    assert db.lines() == ["0 2026-11-02 tea"]


@only("mariadb")
@pytest.mark.parametrize(
    "steps",
    [
        ["/* all */ truncate table `prices`;", insert(MONDAY)],
        [lambda connection: connection.connection.cursor().execute("TRUNCATE prices"), insert(MONDAY)],
        [CREATE, "CREATE UNIQUE INDEX IF NOT EXISTS one ON prices (day)", insert(MONDAY)],
        ["ALTER TABLE prices ADD COLUMN IF NOT EXISTS n INT INVISIBLE", insert(MONDAY)],
        [
            insert(MONDAY),
            "CREATE TABLE IF NOT EXISTS audit (n INT COMMENT '5%%')",
            "INSERT INTO audit VALUES (1)",
        ],
        [insert(MONDAY), "ANALYZE TABLE prices", lambda connection: connection.connection.commit()],
        ["DROP TABLE IF EXISTS t", "CREATE TEMPORARY TABLE t (n INT)", insert(MONDAY), "DROP TABLE t"],
    ],
)
def test_mysql_does_not_commit_halfway(loaded, steps):
    with pytest.raises(ZeroDivisionError):
        transact(loaded, *steps, fail)
    assert loaded.lines() == OLD
    transact(loaded, *steps)
    assert loaded.lines() == ["2026-11-02 new 1"]


@only("mariadb")
def test_an_index_on_loaded_rows_is_made_after_the_commit(loaded):
    transact(loaded, insert(MONDAY), "CREATE INDEX by_price ON prices (price)")
    assert [row[2] for row in loaded.run("SHOW INDEX FROM prices")] == ["by_price"]

    def again(connection):
        with pytest.raises(sa.exc.DBAPIError, match="Duplicate key name"):
            connection.exec_driver_sql("CREATE INDEX by_price ON prices (price)")

    transact(loaded, again, insert(MONDAY, "old"))
    assert loaded.lines() == OLD


@only("mariadb")
def test_mysql_refuses_what_it_could_not_undo(loaded):
    loaded.run("CREATE PROCEDURE wipe() TRUNCATE prices")
    loaded.run("CREATE TABLE shops (id INT PRIMARY KEY)")
    loaded.run("CREATE TABLE staff (shop INT REFERENCES shops (id) ON DELETE CASCADE)")
    for statement in (
        *("DROP TABLE prices", "CREATE OR REPLACE TABLE prices (n INT)", "ALTER TABLE prices DROP item"),
        *("RENAME TABLE prices TO gone", "CALL wipe()", "LOCK TABLES prices WRITE", "TRUNCATE shops"),
    ):
        with pytest.raises(UsageError, match="would commit the load halfway"):
            transact(loaded, statement)
    assert loaded.lines() == OLD


def test_a_failed_load_undoes_the_emptying_of_its_table(db):
    emptying = "DELETE FROM prices" if db.kind == "sqlite" else "TRUNCATE prices"
    task = loader(db, partition=None, init_copy=lambda self, link: link.exec_driver_sql(emptying))(MONDAY)
    load(task, [(MONDAY, "old", 1)])
    with pytest.raises(TidewheelError, match="whole number"):
        load(task, [(MONDAY, "new", 2.5)])
    assert db.lines() == OLD
