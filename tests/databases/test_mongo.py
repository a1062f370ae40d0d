import os
from datetime import datetime
from decimal import Decimal

import pytest
from support.databases import PASSWORD, mongo_replica_set
from support.servers import free_port

import tidewheel as tw
from tidewheel.errors import StoreError, TidewheelError, UsageError
from tidewheel.stores.mongo import edits
from tidewheel.testing import TargetConformance

pymongo = pytest.importorskip("pymongo")
pytestmark = pytest.mark.xdist_group("mongo")


def closed_url():
    return f"mongodb://tester:wrong-word@127.0.0.1:{free_port()}/?serverSelectionTimeoutMS=50"


class TestCollection(TargetConformance):
    @pytest.fixture(autouse=True)
    def _server(self, mongo_url, mongo):
        self.place = (mongo_url, mongo.name)

    def make_target(self):
        return tw.MongoCollectionTarget(*self.place, os.urandom(4).hex())

    def write(self, target, content):
        target.write([{"text": content}])

    def make_unreachable_target(self):
        return tw.MongoCollectionTarget(closed_url(), "shop", "prices")


class TestCell(TestCollection):
    def make_target(self):
        return tw.MongoCellTarget(*self.place, "cells", os.urandom(4).hex(), "a.b")

    def write(self, target, content):
        target.write(content)

    def make_unreachable_target(self):
        return tw.MongoCellTarget(closed_url(), "shop", "prices", 1, "a")


def test_a_client_and_a_url_name_one_place_and_probing_creates_nothing(mongo, mongo_url):
    by_client, by_url = (
        tw.MongoCollectionTarget(it, mongo.name, "prices") for it in (mongo.client, mongo_url)
    )
    assert not by_client.exists()
    assert not tw.MongoCellTarget(mongo_url, mongo.name, "prices", 1, "a").exists()
    assert mongo.name not in mongo.client.list_database_names()
    by_url.write([])
    assert (by_client.exists(), by_client.read()) == (True, 0)
    assert by_client.address() == by_url.address()
    assert PASSWORD not in repr(by_url)


def test_many_collections_are_probed_in_two_commands(mongo, mongo_url):
    commands = []

    class Listener(pymongo.monitoring.CommandListener):
        def started(self, event):
            commands.append(event.command_name)

        succeeded = failed = print

    for n in range(1, 6):
        mongo[f"day.{n}"].insert_many([{} for _ in range(n)])
    with pymongo.MongoClient(mongo_url, event_listeners=[Listener()]) as client:
        targets = [tw.MongoCollectionTarget(client, mongo.name, f"day.{n}") for n in range(1, 1501)]
        marks = tw.MongoCollectionTarget.fingerprint_many(targets)
        assert [name for name in commands if "sasl" not in name] == ["listCollections", "aggregate"]
    assert [mark and mark[-2:] for mark in marks] == [":1", ":2", ":3", ":4", ":5"] + [None] * 1495


def test_a_collection_that_goes_while_it_is_probed_is_missing(mongo, mongo_url):
    class Rival(pymongo.monitoring.CommandListener):
        def started(self, event):
            if event.command_name == "aggregate":
                mongo.going.drop()

        succeeded = failed = print

    for name in ("staying", "going"):
        mongo[name].insert_one({})
    with pymongo.MongoClient(mongo_url, event_listeners=[Rival()]) as client:
        targets = [tw.MongoCollectionTarget(client, mongo.name, name) for name in ("staying", "going")]
        assert tw.MongoCollectionTarget.fingerprint_many(targets) == [targets[0].fingerprint(), None]


def test_cells_of_any_id_and_value(mongo):
    def cell(document_id, path="a.b"):
        return tw.MongoCellTarget(mongo.client, mongo.name, "cells", document_id, path)

    mongo.cells.insert_many([{"_id": n, "a": {"b": [0, None][n % 2]}, "list": [5]} for n in range(2500)])
    assert tw.MongoCellTarget.exists_many([cell(n) for n in range(2600)]) == [
        n < 2500 and n % 2 == 0 for n in range(2600)
    ]
    ids = [datetime(2026, 11, 3, 0, 0, 0, 123456), {"shop": "north"}, "$text"]
    for document_id in ids:
        cell(document_id).write({"$literal": False})
    others = [cell(1, "list.0"), cell(0, "a"), cell(1, "list.1"), cell({"$ne": None})]
    assert tw.MongoCellTarget.exists_many([*map(cell, ids), *others]) == [True] * 5 + [False] * 2
    cell(0, "a.flag").write("done")
    assert cell(0, "a").read() == {"b": 0, "flag": "done"}
    assert cell(0, "a.flag").fingerprint().startswith("!")


def test_a_copy_in_the_trash_keeps_documents_and_indexes(mongo):
    target = tw.MongoCollectionTarget(mongo.client, mongo.name, "ü" * 100)
    target.write([{"n": 1}], [pymongo.IndexModel("n", unique=True)])
    slot = target.trash_slot("20261103-060000-abcdef.12")
    target.copy_to(slot)
    assert slot.read() == 1
    assert slot.get_collection().index_information() == target.get_collection().index_information()


@pytest.fixture
def read_write_url(mongo, mongo_url):
    mongo.command("createUser", "loader", pwd=PASSWORD, roles=["readWrite"])
    return f"{mongo_url.replace('tester', 'loader')}/{mongo.name}"


VALIDATOR = {"$jsonSchema": {"required": ["uid"]}}


@pytest.mark.parametrize("old", [{"uid": 1}, {"from": "before the validator"}])
def test_the_read_write_role_keeps_and_restores_a_collection_with_a_validator(
    mongo, read_write_url, old, caplog
):
    mongo.prices.insert_one(dict(old))
    mongo.command("collMod", "prices", validator=VALIDATOR, validationLevel="moderate")
    options = mongo.prices.options()
    target = tw.MongoCollectionTarget(read_write_url, mongo.name, "prices")
    slot = target.trash_slot("1")
    target.copy_to(slot)
    assert target.has_same_content(slot)
    target.write([{"uid": 2}])
    slot.move_to(target)
    assert documents(mongo.prices) == [old]
    assert (mongo.prices.options() == options) == ("validation off" not in caplog.text) == ("uid" in old)
    target.write([{"uid": 3}])
    assert mongo.prices.options() == options


def test_a_slot_has_the_same_content_only_if_nothing_would_be_lost(mongo):
    target = tw.MongoCollectionTarget(mongo.client, mongo.name, "prices")
    slot = target.trash_slot("1")
    for change in (
        lambda: mongo.prices.update_one({"_id": 2}, {"$set": {"n": 2.0}}),
        lambda: mongo.prices.delete_one({"_id": 2}),
        lambda: mongo.prices.drop_index("n_1"),
        mongo.prices.drop,
    ):
        target.write([{"_id": 1, "n": 1}, {"_id": 2, "n": 2}], ["n"])
        target.copy_to(slot)
        assert target.has_same_content(slot)
        change()
        assert not target.has_same_content(slot)


def test_a_client_that_prefers_secondaries_or_unanswered_writes_is_not_followed(tmp_path_factory):
    with mongo_replica_set(tmp_path_factory.mktemp("replicas")) as url:
        url += "&readPreference=secondary&readConcernLevel=linearizable&w=0&serverSelectionTimeoutMS=5000"
        target = tw.MongoCollectionTarget(url, "shop", "prices")
        target.write([{"n": 1}], ["n"])
        with pytest.raises(StoreError, match=r"document 2: .*duplicate key"):
            target.write([{"_id": 1}, {"_id": 1}])
        target.copy_to(target.trash_slot("1"))
        assert target.has_same_content(target.trash_slot("1"))
        assert (target.read(), target.fingerprint()[-2:]) == (1, ":1")
        cell = tw.MongoCellTarget(url, "shop", "cells", 1, "a")
        cell.write(5)
        assert cell.read() == 5
        assert target.get_collection().read_preference == pymongo.ReadPreference.SECONDARY


def test_a_failure_names_the_store_and_not_the_password(mongo_url):
    for url, cause in [
        (mongo_url.replace(PASSWORD, "wrong-word"), "Authentication"),
        (closed_url(), "refused"),
    ]:
        with pytest.raises(StoreError, match=f"^MongoDB at mongodb://127.0.0.1:.*{cause}") as caught:
            tw.MongoCollectionTarget(url, "shop", "prices").exists()
        assert "wrong-word" not in str(caught.value)
    with pytest.raises(UsageError, match="percent-encoded") as caught:
        tw.MongoCollectionTarget("mongodb://me:hunter/two@127.0.0.1", "shop", "prices")
    assert "hunter" not in str(caught.value)


class Source(tw.TaskWeek):
    pass


@pytest.fixture
def importer(mongo, mongo_url):
    def make(lines, date="2014-09-02", **attributes):
        place = {"mongodb_connection": mongo_url, "database_name": mongo.name}
        body = {"source_task": Source, "report_name": "parents", "index_schema": {"uid": 1}, **place}
        task = type("ParentReportWeek", (tw.MongoImportTask,), {**body, **attributes})(date)
        with Source(date).output().open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        return task

    return make


def documents(collection):
    return list(collection.find({}, {"_id": False}))


def test_an_import_is_indexed_swapped_in_and_announced(importer, mongo, monkeypatch):
    monkeypatch.setenv("TIDEWHEEL_NOW", "2014-09-08T06:00Z")
    mongo.report_status.insert_one({"latestCollection": {"other": {"collection_name": "kept"}}})
    seen = []
    hooks = {
        name: lambda self: seen.append(self.complete()) for name in ("run_before_hook", "run_after_hook")
    }
    lines = ['1@@2\t{"uid": 1}', "", "junk", '{"uid": 2, "at": {"$date": "2014-09-01T00:00:00Z"}}\r']
    task = importer(lines, find_invalid_record=lambda self, line: line == "junk", **hooks)
    assert task.requires() == [Source("2014-09-01")]
    task.run()
    collection = mongo.parent_report_week_20140901
    assert documents(collection) == [{"uid": 1}, {"uid": 2, "at": datetime(2014, 9, 1)}]
    assert set(collection.index_information()) == {"_id_", "uid_1"}
    latest = {"collection_name": collection.name, "updated_at": datetime(2014, 9, 8, 6)}
    assert documents(mongo.report_status) == [
        {"latestCollection": {"other": {"collection_name": "kept"}, "parents": latest}}
    ]
    assert seen == [False, True]
    with task.errput().open() as file:
        assert file.read() == "junk\n"

    importer(['{"uid": 3}']).run()
    assert documents(collection) == [{"uid": 3}]
    assert not task.errput().exists()


def test_a_backfill_does_not_turn_the_status_back(importer, mongo):
    for date in ("2014-09-01", "2014-09-15", "2014-09-08"):
        importer([], date).run()
    (status,) = documents(mongo.report_status)
    assert status["latestCollection"]["parents"]["collection_name"] == "parent_report_week_20140915"


@pytest.mark.parametrize(
    ("last", "message"),
    [("{broken", "cannot be imported"), ("5", "no JSON object"), ('{"uid": 0}', "duplicate key")],
)
def test_a_failed_import_changes_nothing(importer, mongo, last, message):
    importer(['{"uid": "old"}']).run()
    status = documents(mongo.report_status)
    lines = [*(f'{{"uid": {n}}}' for n in range(1100)), last]
    with pytest.raises(TidewheelError, match=message):
        importer(lines, index_schema=[pymongo.IndexModel("uid", unique=True)]).run()
    assert documents(mongo.parent_report_week_20140901) == [{"uid": "old"}]
    assert documents(mongo.report_status) == status
    assert len(mongo.list_collection_names()) == 2


def test_an_import_keeps_the_validator_the_collation_and_the_indexes(importer, mongo, read_write_url):
    def load(*lines, **attributes):
        importer(lines, mongodb_connection=read_write_url, **attributes).run()

    loaded = mongo.create_collection(
        "parent_report_week_20140901", validator=VALIDATOR, collation={"locale": "fr"}
    )
    loaded.create_index("uid", unique=True)
    loaded.create_index([("note", "text")], collation={"locale": "simple"})
    rules = loaded.options(), loaded.index_information()
    load('{"uid": 1}')
    assert (loaded.options(), loaded.index_information()) == rules
    with pytest.raises(StoreError, match="duplicate key"):
        load('{"uid": 2}', '{"uid": 2}')
    with pytest.raises(StoreError, match=r"source\.json, line 1103: .*validation.*uid"):
        load("", *(f'{{"uid": {n}}}' for n in range(1101)), "{}", '{"uid": -1}')
    assert documents(loaded) == [{"uid": 1}]
    load('{"uid": 2}', '{"uid": 2}', index_schema=[pymongo.IndexModel("uid", unique=False)])
    assert len(documents(loaded)) == 2


def test_values_are_stored_exactly(importer, mongo, monkeypatch):
    from bson import Decimal128

    monkeypatch.setenv("TIDEWHEEL_TIMEZONE", "Asia/Tokyo")
    expected = {
        "1234567890123456789": 1234567890123456789,
        "12345678901234567890": Decimal128("12345678901234567890"),
        "[1234567890.123456789]": [Decimal128("1234567890.123456789")],
        "19.99": 19.99,
        "NaN": None,
        "1e300": 1e300,
        "0.10000000000000001": 0.1,
        '{"$numberDecimal": "19.90"}': Decimal128("19.90"),
        '{"$date": "2014-09-01T23:30:00"}': datetime(2014, 9, 1, 14, 30),
        '{"$date": "2014-09-01T16:30:00.250+02:00"}': datetime(2014, 9, 1, 14, 30, 0, 250000),
        '{"$date": {"$numberLong": "1000"}}': datetime(1970, 1, 1, 0, 0, 1),
    }
    loaded = mongo.parent_report_week_20140901
    importer([f'{{"x": {text}}}' for text in expected]).run()
    assert [document["x"] for document in documents(loaded)] == list(expected.values())
    given = {"price": Decimal("19.90"), "at": datetime(2014, 9, 1, 23, 30), "text": {"$date": "stays"}}
    importer(["any"], convert_line_to_json=lambda self, line: given).run()
    assert documents(loaded) == [{**given, "price": Decimal128("19.90"), "at": datetime(2014, 9, 1, 14, 30)}]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("1." + "1" * 34, "34 digits"),
        ('{"$date": "2014-09-01T00:00:00.000001Z"}', "milliseconds"),
        ('{"$date": "2014-10-26T02:30:00"}', "skip or repeat"),
        ('{"$numberDecimal": "many"}', "Extended JSON"),
    ],
)
def test_a_value_that_would_change_is_refused_with_its_place(importer, monkeypatch, value, cause):
    monkeypatch.setenv("TIDEWHEEL_TIMEZONE", "Europe/Berlin")
    with pytest.raises(TidewheelError, match=rf"source\.json, line 2: .* field 'a\.0' .*{cause}"):
        importer(["{}", f'{{"a": [{value}]}}']).run()


def test_hours_and_parameters_get_collections_of_their_own():
    class Visits(tw.MongoImportTask, tw.TaskHour):
        shop = tw.Parameter()

    assert Visits("2026-11-03T05:00", "north").collection_name == "visits_20261103.T0500.shop=north"


@pytest.mark.parametrize(
    "edit",
    [
        lambda prices: prices.update_one({}, {"$set": {"price": 2.75}}),
        lambda prices: prices.database.client.bulk_write(
            [pymongo.ReplaceOne({}, {}, namespace=prices.full_name)]
        ),
        lambda prices: prices.find_one_and_replace({}, {"price": 2.75}),
        lambda prices: prices.aggregate([{"$set": {"price": 2.75}}, {"$merge": "prices"}]),
        lambda prices: (prices.delete_one({}), prices.insert_one({"price": 2.5})),
    ],
)
def test_an_edit_that_keeps_the_count_is_seen_and_holds_an_import(mongo, monkeypatch, edit):
    monkeypatch.setattr(edits, "_LONGEST_TRANSACTION", -1)
    os.mkdir(".tidewheel")
    target = tw.MongoCollectionTarget(mongo.client, mongo.name, "prices")
    target.replaces_itself = True
    target.write([{"price": 2.5}])
    written = target.fingerprint()
    assert written == f"{next(mongo.list_collections())['info']['uuid'].hex()}:1"  # as ledgers hold it
    mongo.prices.update_one({}, {"$set": {"price": 2.5}})
    assert (target.fingerprint(), target.foreign_content(written)) == (written, None)
    edit(mongo.prices)
    edited = target.fingerprint()
    assert edited != written
    assert (target.foreign_content(written), target.foreign_content(edited)) == ("edited documents", None)
    monkeypatch.delattr(pymongo.collection.Collection, "find_raw_batches")  # no write, so no reading
    assert target.fingerprint() == edited
