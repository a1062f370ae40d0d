"""`verify` methods on loads, and taking a run of loads back."""

import pytest
from support.databases import bigquery_client
from support.sql import COLUMNS, MONDAY, Database, loader, only

import tidewheel as tw
from tidewheel.cli import execute

DAY = "2026-11-02"


def prices(target):
    with target.connect() as connection:
        return [price for (price,) in connection.exec_driver_sql("SELECT price FROM prices")]


def checked_load(db, check, **attributes):
    given = [1]
    cls = loader(db, rows=lambda self: [(MONDAY, "tea", given[0])], check=tw.verify(check), **attributes)
    return cls(DAY), given


def test_only_the_check_sees_the_rows_until_it_has_passed(db):
    seen = []

    def check(self):
        seen.append((prices(self.output()), db.lines()))
        assert seen[-1][0] != [0]

    task, given = checked_load(db, check)
    assert tw.build([task]) and seen == [([1], [])]
    given[0] = 0
    result = tw.rerun([task])
    assert result.failed == [task] and seen[1:] == [([0], [f"{DAY} tea 1"])]
    assert db.lines() == [f"{DAY} tea 1"]
    given[0] = 2
    result = tw.rerun([task])
    assert db.lines() == [f"{DAY} tea 2"]
    assert execute(["restore", "--run", result.run, "--yes"]) == 0
    assert db.lines() == [f"{DAY} tea 1"] and tw.plan([task]).fresh == [task]


def test_a_check_can_neither_commit_the_load_nor_change_it(db):
    def check(self):
        with self.output().connect() as connection:
            connection.exec_driver_sql("UPDATE prices SET price = 7")
            connection.commit()
            connection.rollback()
            with connection.begin():
                connection.exec_driver_sql("DELETE FROM prices")
        return prices(self.output()) == [2]

    task, given = checked_load(db, check, partition=None)
    assert not tw.build([task]) and db.lines() == [] and not task.complete()
    given[0] = 2
    assert tw.build([task]) and db.lines() == [f"{DAY} tea 2"]


@only("sqlite")
def test_a_check_on_another_connection_is_not_fooled_by_the_old_rows(db):
    task, given = checked_load(db, lambda self: f"{DAY} tea 0" not in db.lines())
    assert tw.build([task])
    given[0] = 0
    assert not tw.rerun([task]) and db.lines() == [f"{DAY} tea 1"]


@only("sqlite")
def test_a_check_that_looks_elsewhere_is_told_where_the_rows_are(db):
    task, _ = checked_load(db, lambda self: db.count() == 1)
    assert "self.output().connect()" in tw.build([task], detailed_summary=True).as_json()["tasks"][0]["error"]


@only("sqlite")
@pytest.mark.parametrize("file_first", [True, False])
def test_checks_wait_for_the_last_output_and_a_caught_failure_still_fails(db, file_first):
    db.run(f"CREATE TABLE prices ({', '.join(name for name, _ in COLUMNS)})")
    given = [1]

    class Both(tw.Task):
        def output(self):
            return tw.SQLTarget(db.url, "prices", partition={"item": "tea"}), tw.LocalTarget("note.json")

        def run(self):
            table, note = self.output()
            file_first and note.write_json(given)
            try:
                with table.transaction() as connection:
                    connection.exec_driver_sql(f"INSERT INTO prices VALUES ('{DAY}', 'tea', {given[0]})")
            except AssertionError:
                pass
            file_first or note.write_json(given)

        @tw.verify
        def agree(self):
            assert prices(self.output()[0]) == self.output()[1].read_json() != [0]

    assert tw.build([Both()])
    given[0] = 0
    assert not tw.rerun([Both()])
    assert (Database(db.url).lines(), Both().output()[1].read_json()) == ([f"{DAY} tea 1"], [1])


@pytest.mark.xdist_group("mongo")
def test_mongo_checks_the_collection_before_it_is_swapped_in(mongo, mongo_url):
    given, seen = [1], []

    class SourceDay(tw.TaskDay):
        def run(self):
            self.output().write_jsonl([{"price": given[0]}])

    class ImportDay(tw.MongoImportTask):
        source_task, mongodb_connection, database_name = SourceDay, mongo_url, mongo.name

        @tw.verify
        def is_priced(self):
            own = self.output().get_collection().distinct("price")
            seen.append((own, mongo[self.collection_name].distinct("price")))
            assert self.output().read() == 1 and own != [0]

    assert tw.build([ImportDay(DAY)]) and seen == [([1], [])]
    given[0] = 0
    assert tw.rerun([SourceDay(DAY), ImportDay(DAY)]).failed == [ImportDay(DAY)] and seen[1:] == [([0], [1])]
    assert mongo["import_day_20261102"].distinct("price") == [1]
    assert not [name for name in mongo.list_collection_names() if name.startswith("tw_tmp")]


@pytest.mark.xdist_group("bigquery")
def test_bigquerys_old_rows_come_back(bigquery_endpoint):
    client, given = bigquery_client(bigquery_endpoint), [0]
    client.create_dataset("checked")

    def loaded():
        return [row[0] for row in client.query("SELECT price FROM `shop.checked.prices`").result()]

    class WarehouseDay(tw.TaskDay):
        def output(self):
            return tw.BigQueryPartitionTarget(
                "shop", "checked", "prices", client=client, replaces_itself=True
            )

        def run(self):
            self.output().load([{"day": MONDAY, "price": given[0]}], {"day": "DATE", "price": "INT64"})

        @tw.verify
        def is_priced(self):
            assert loaded() != [0]

    assert not tw.build([WarehouseDay(DAY)]) and loaded() == []
    given[0] = 1
    assert tw.build([WarehouseDay(DAY)])
    given[0] = 0
    assert not tw.rerun([WarehouseDay(DAY)]) and loaded() == [1]
