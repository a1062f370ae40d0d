"""Against an emulator, and against a loopback stand-in for the answers that the emulator never gives."""

import json
import os
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from math import inf, nan
from zoneinfo import ZoneInfo

import pytest
from support.databases import bigquery_client
from support.servers import free_port

import tidewheel as tw
from tidewheel import clock
from tidewheel.errors import StoreError, TidewheelError, UsageError
from tidewheel.stores.bigquery import encoding
from tidewheel.stores.bigquery.service import Session
from tidewheel.testing import TargetConformance

bigquery = pytest.importorskip("google.cloud.bigquery")
pytestmark = pytest.mark.xdist_group("bigquery")

SCHEMA = {"day": "DATE", "item": "STRING"}


class Dataset:
    def __init__(self, endpoint):
        self.client = bigquery_client(endpoint)
        self.name = f"test_{os.urandom(4).hex()}"

    def table(self, name="prices", **options):
        return tw.BigQueryTarget("shop", self.name, name, self.client, **options)

    def partition(self, day, **options):
        return tw.BigQueryPartitionTarget("shop", self.name, "prices", day, self.client, **options)

    def query(self, sql):
        return self.client.query(sql.replace("prices", f"`shop.{self.name}.prices`")).result()

    def lines(self):
        return sorted(" ".join(map(str, row)) for row in self.query("SELECT * FROM prices"))

    def tables(self):
        return sorted(table.table_id for table in self.client.list_tables(self.name))


@pytest.fixture
def dataset(bigquery_endpoint):
    dataset = Dataset(bigquery_endpoint)
    dataset.client.create_dataset(dataset.name)
    return dataset


class TestTable(TargetConformance):
    holds_content = False  # the emulator never changes a table's time

    @pytest.fixture(autouse=True)
    def _emulator(self, dataset):
        self.dataset = dataset
        self.closed = Dataset(f"http://127.0.0.1:{free_port()}")
        self.years = iter(range(2000, 2100))

    def make_target(self):
        return self.dataset.table(f"t{next(self.years)}", replaces_itself=True)

    def write(self, target, content):
        target.load([{"item": content}], SCHEMA)

    def make_unreachable_target(self):
        return self.closed.table(timeout=0.01)


class TestPartition(TestTable):
    def make_target(self):
        return self.dataset.partition(date(next(self.years), 1, 1), replaces_itself=True)

    def write(self, target, content):
        target.load([{"day": f"{target.partition_id[:4]}-01-01", "item": content}], SCHEMA)

    def make_unreachable_target(self):
        return self.closed.partition("2026", timeout=0.01)


def test_a_table_is_replaced_whole(dataset):
    target = dataset.table()
    with pytest.raises(UsageError, match="pass load"):
        target.load([{"item": "tea"}])
    target.load([], SCHEMA)
    assert target.exists()
    target.load([{"item": "tea"}, {"item": "jam"}])
    target.load([{"day": date(2026, 11, 3), "item": "世界'"}])
    assert dataset.lines() == ["2026-11-03 世界'"]
    target.load([])
    assert dataset.lines() == []


def test_one_table_grows_daily(dataset):
    monday, tuesday, holiday = days = [dataset.partition(f"2026-11-0{n}") for n in (2, 3, 4)]
    assert not monday.exists()
    assert dataset.tables() == []
    monday.load([{"day": "2026-11-02", "item": "tea"}], SCHEMA)
    assert tw.BigQueryPartitionTarget.exists_many(days) == [True, False, False]
    for item in ("old", "new"):
        tuesday.load([{"day": "2026-11-03", "item": item}])
    with pytest.raises(TidewheelError, match=r"1 of the rows .* outside its partition 20261103"):
        tuesday.load([{"day": "2026-11-03", "item": "fine"}, {"day": "2026-11-02", "item": "stray"}])
    with pytest.raises(TidewheelError, match=r"Row 1 for shop.*'day' takes a date"):
        tuesday.load([{"day": "no date"}])
    assert dataset.lines() == ["2026-11-02 tea", "2026-11-03 new"]
    assert dataset.tables() == ["prices"]

    holiday.load([])
    tuesday.load([])
    assert tw.BigQueryPartitionTarget.exists_many(days) == [True, True, True]
    assert dataset.lines() == ["2026-11-02 tea"]
    holiday.load([{"day": "2026-11-04", "item": "jam"}])
    dataset.query("DELETE FROM prices WHERE item = 'jam'")
    assert not holiday.exists()


def test_over_a_thousand_partitions_take_one_listing(dataset, monkeypatch):
    dataset.partition("20200101").load([{"day": "2020-01-01"}], SCHEMA)
    dataset.query(
        "INSERT INTO prices SELECT DATE_ADD(DATE '2020-01-01', INTERVAL n DAY), 'tea'"
        " FROM UNNEST(GENERATE_ARRAY(1, 1199)) n"
    )
    first = date(2020, 1, 1).toordinal()
    targets = [dataset.partition(date.fromordinal(first + n)) for n in range(1300)]
    queries, query = [], dataset.client.query
    monkeypatch.setattr(dataset.client, "query", lambda *a, **k: queries.append(a) or query(*a, **k))
    assert tw.BigQueryPartitionTarget.exists_many(targets) == [n < 1200 for n in range(1300)]
    assert len(queries) == 1


@pytest.mark.parametrize(
    ("partition", "kind"), [("2026110323", "TIMESTAMP"), ("202612", "DATETIME"), ("2024", "DATE")]
)
def test_hours_months_and_years(dataset, partition, kind):
    last, beyond = {
        "TIMESTAMP": ("2026-11-03 23:59:59+00:00", "2026-11-04 00:00:00+00:00"),
        "DATETIME": ("2026-12-31 23:59:59", "2027-01-01 00:00:00"),
        "DATE": ("2024-12-31", "2025-01-01"),
    }[kind]
    target = dataset.partition(partition)
    for _ in range(2):
        target.load([{"seen": last}], {"seen": kind})
    assert (target.exists(), dataset.lines()) == (True, [last])
    with pytest.raises(TidewheelError, match="outside its partition"):
        target.load([{"seen": beyond}])
    with pytest.raises(UsageError, match="is one DAY, but"):
        dataset.partition("20261103").exists()


def test_a_load_leaves_the_tables_settings(dataset):
    target = dataset.table()
    target.load([{"item": "tea"}], [bigquery.SchemaField("item", "STRING", "REQUIRED", description="What")])
    for schema in ({"ITEM": "STRING"}, SCHEMA):
        target.load([{"item": "jam"}], schema)
        item = dataset.client.get_table(target.table_name).schema[-1]
        assert (item.mode, item.description) == ("REQUIRED", "What")
    with pytest.raises(TidewheelError, match="'item' is REQUIRED"):
        target.load([{"item": nan}], {"item": "STRING"})


def test_rows_under_an_access_policy_never_lie_in_a_table_without_it(dataset, monkeypatch):
    """The emulator's copies drop policies, which the service's keep. So this shows only which jobs are run."""
    target = dataset.partition("20261103", replaces_itself=True)
    dataset.partition("20261102").load([{"day": "2026-11-02"}], SCHEMA)
    dataset.query("CREATE ROW ACCESS POLICY whole ON prices GRANT TO ('allUsers') FILTER USING (TRUE)")
    copies, copy = [], dataset.client.copy_table
    monkeypatch.setattr(dataset.client, "copy_table", lambda *a, **k: copies.append(a[1]) or copy(*a, **k))
    target.load([{"day": "2026-11-03", "item": "tea"}])
    target.copy_to(slot := target.trash_slot("1"))
    assert [table.table_id[:6] for table in copies] == ["tw_tmp", "tw_tra"] and target.has_same_content(slot)
    with pytest.raises(TidewheelError, match="would remove its row access policies"):
        dataset.table().load([{"other": 1}], {"other": "INT64"})
    assert dataset.lines() == ["2026-11-02 None", "2026-11-03 tea"]


@pytest.mark.parametrize("kind", ["table", "partition"])
def test_replaced_rows_come_back(dataset, kind):
    options = {"replaces_itself": True}
    target = dataset.table(**options) if kind == "table" else dataset.partition("20261103", **options)
    others = [] if kind == "table" else ["2026-11-02 None"]
    if others:
        dataset.partition("20261102").load([{"day": "2026-11-02"}], SCHEMA)
    target.load([{"day": "2026-11-03", "item": "old"}], SCHEMA)
    written = target.fingerprint()
    target.copy_to(slot := target.trash_slot("1"))
    assert target.has_same_content(slot) and target.why_not_keepable() is None
    target.load([{"day": "2026-11-03", "item": "new"}])
    assert not target.has_same_content(slot) and target.foreign_content(written) is None
    dataset.query("INSERT INTO prices (day, item) VALUES ('2026-11-03', 'by hand')")
    if kind == "partition":  # the emulator does not keep a table's size up to date
        assert target.foreign_content(written) == "1 row"
    slot.move_to(target)
    assert (dataset.lines(), dataset.tables()) == ([*others, "2026-11-03 old"], ["prices"])


def test_a_table_that_may_be_shared_has_no_trash_and_is_never_emptied(dataset):
    assert dataset.table().trash_slot("1") is None and not dataset.table().can_remove()


def test_streamed_rows_count_at_once_and_settling_is_no_edit(dataset, monkeypatch):
    """The emulator has no streaming buffer, so its listing is made to say what the service's would."""
    old, streamed, missing = targets = [dataset.partition(f"2026110{n}") for n in (2, 3, 4)]
    old.load([{"day": "2026-11-02"}], SCHEMA)
    before = old.fingerprint()
    dataset.query("INSERT INTO prices (day) VALUES ('2026-11-03'), ('2026-11-03')")
    query = Session.query

    def while_buffered(service, sql, **parameters):
        rows = query(service, sql, **parameters)
        if "INFORMATION_SCHEMA" not in sql:
            return rows
        return [("__UNPARTITIONED__", 0, None) if row[0] == "20261103" else row for row in rows]

    with monkeypatch.context() as patch:
        patch.setattr(Session, "query", while_buffered)
        marks = tw.BigQueryPartitionTarget.fingerprint_many(targets)
    assert marks == [before, "!2 rows at None", None] == tw.BigQueryPartitionTarget.fingerprint_many(targets)
    assert streamed.exists() and not missing.exists()


def test_a_partition_that_would_expire_at_once_is_not_loaded(dataset, monkeypatch):
    table = bigquery.Table(f"shop.{dataset.name}.prices", [bigquery.SchemaField("day", "DATE")])
    table.time_partitioning = bigquery.TimePartitioning("DAY", "day", expiration_ms=7 * 86_400_000)
    dataset.client.create_table(table)
    monkeypatch.setattr(clock, "now", datetime(2026, 11, 11, tzinfo=UTC).timestamp)
    dataset.partition("20261104").load([{"day": "2026-11-04"}])
    with pytest.raises(TidewheelError, match=r"for 7 days.*--older-than 7d"):
        dataset.partition("20261103").load([{"day": "2026-11-03"}])
    assert dataset.lines() == ["2026-11-04"]


def test_an_upload_has_a_timeout_and_an_interrupt_cancels_its_job(dataset, monkeypatch):
    seen = {}

    class Job:
        state = "RUNNING"

        def result(self, **_):
            raise KeyboardInterrupt

        def cancel(self, **_):
            self.state = "DONE"

    job = Job()
    monkeypatch.setattr(dataset.client, "load_table_from_file", lambda *_, **more: seen.update(more) or job)
    with pytest.raises(KeyboardInterrupt):
        dataset.table(timeout=7).load([{"item": "tea"}], SCHEMA)
    assert (seen["timeout"], job.state) == (7, "DONE")


def encoded(kind, value, mode="NULLABLE"):
    inner = [bigquery.SchemaField("n", "INT64")] if kind == "RECORD" else ()
    with encoding.spooled([{"V": value}], [bigquery.SchemaField("v", kind, mode, fields=inner)], "t") as file:
        file.seek(0)
        return json.loads(file.read(), parse_float=Decimal)["v"]


@pytest.mark.parametrize(
    ("kind", "value", "sent"),
    [
        *[(kind, nan, None) for kind in ("FLOAT64", "STRING", "INT64", "TIMESTAMP", "RECORD")],
        ("INT64", 2**53 + 1, "9007199254740993"),
        ("INT64", 1.0, 1),
        ("FLOAT64", -inf, "-Infinity"),
        ("BIGNUMERIC", Decimal("1234567890.123456789"), "1234567890.123456789"),
        ("NUMERIC", Decimal("1E+2"), "100"),
        ("BOOL", "True", True),
        ("BYTES", b"\xff", "/w=="),
        ("TIME", time(9, 5), "09:05:00"),
        ("TIMESTAMP", "2026-11-03T15:30:00+01:00", "2026-11-03 14:30:00+00:00"),
        ("TIMESTAMP", datetime(2026, 11, 3, 23, 30), "2026-11-03 14:30:00+00:00"),
        ("DATETIME", datetime(2026, 11, 3, 14, 30, tzinfo=UTC), "2026-11-03 23:30:00"),
        ("JSON", {"n": Decimal("0.1234567890123456789")}, {"n": Decimal("0.1234567890123456789")}),
        ("JSON", '{\n"n": 1}', {"n": 1}),
        ("RECORD", {"N": 2**60}, {"n": str(2**60)}),
    ],
)
def test_a_value_is_sent_exactly(monkeypatch, kind, value, sent):
    monkeypatch.setattr(encoding, "project_zone", lambda: ZoneInfo("Asia/Tokyo"))
    assert encoded(kind, value) == sent
    if sent is not None:
        assert encoded(kind, [value], "REPEATED") == [sent]


@pytest.mark.parametrize(
    ("kind", "value", "mode", "message"),
    [
        ("INT64", 2.6, "NULLABLE", "'v' takes a whole number"),
        ("INT64", 2**63, "NULLABLE", "'v' takes a whole number from"),
        ("NUMERIC", "0.1234567891", "NULLABLE", "rounded to 9 decimal places"),
        ("INT64", [1, None], "REPEATED", "a list without gaps"),
        ("RECORD", {"m": 1}, "NULLABLE", "'v.m' is not in the table"),
    ],
)
def test_a_value_that_would_change_is_refused(kind, value, mode, message):
    with pytest.raises(TidewheelError, match=f"Row 1 for t: .*{message}"):
        encoded(kind, value, mode)


def test_exact_values_arrive(dataset):
    schema = {"n": "INT64", "price": "NUMERIC", "seen": "TIMESTAMP", "sold": "BOOL", "gap": "FLOAT64"}
    row = {"n": 2**53 + 1, "price": Decimal("1234567890.123456789"), "seen": datetime(2026, 1, 1, tzinfo=UTC)}
    dataset.table().load([{**row, "sold": "True", "gap": nan}], schema)
    assert [dict(row) for row in dataset.query("SELECT * FROM prices")] == [
        {**row, "sold": True, "gap": None}
    ]


def test_the_partition_follows_from_the_task():
    def output(self):
        return tw.BigQueryPartitionTarget("shop", "sales", "prices")

    def partition(base, value="2026-11-03T00:30", **more):
        body = {"output": output, "timezone": "Europe/Paris", **more}
        return type("Load", (base,), body)(value).output().partition_id

    grains = (tw.TaskHour, tw.TaskDay, tw.TaskMonth, tw.TaskYear)
    assert [partition(base) for base in grains] == ["2026110223", "20261103", "202611", "2026"]
    assert partition(tw.Task, date(2026, 11, 3), day=tw.DateParameter()) == "20261103"
    with pytest.raises(UsageError, match="not a BigQuery partition"):
        partition(tw.TaskWeek)
    with pytest.raises(UsageError, match="not a BigQuery partition"):
        partition(tw.TaskHour, timezone="Asia/Kolkata")


@pytest.mark.parametrize(
    ("table", "partition"),
    [
        ("a`; DROP TABLE b", "2026"),
        ("a/b", "2026"),
        ("a", "20261340"),
        ("a", datetime(2026, 1, 1, 5)),
        ("a", None),
    ],
)
def test_bad_names_are_refused(table, partition):
    with pytest.raises(UsageError):
        tw.BigQueryPartitionTarget("shop", "sales", table, partition)


@contextmanager
def answering(*answers):
    """A service that gives these errors in turn: a status, a reason and a message."""
    pending = iter(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, reason, message = next(pending)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(
                json.dumps({"error": {"message": message, "errors": [{"reason": reason}]}}).encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield Dataset(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "answer",
    [
        (403, "accessDenied", "Access Denied"),
        (401, "required", "Login Required"),
        (404, "notFound", "Not found: Project shop"),
    ],
)
def test_a_refusal_is_not_a_missing_table(answer):
    with answering(*[answer] * 5) as dataset, pytest.raises(StoreError, match=r"^BigQuery, table shop"):
        dataset.table().exists()


def test_a_passing_fault_is_retried():
    with answering(
        (503, "backendError", "Try again"), (404, "notFound", "Not found: Dataset shop:a")
    ) as dataset:
        assert not dataset.table().exists()


def test_missing_credentials_name_the_store(monkeypatch, tmp_path):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    with pytest.raises(StoreError, match=r"^BigQuery, table shop.sales.prices: .*absent.json"):
        tw.BigQueryTarget("shop", "sales", "prices").exists()


def test_new_columns_leave_the_keys(dataset, monkeypatch):
    """The emulator has no keys, so they are added to its answers, and looked for in the requests."""
    target, keys, requests = dataset.table(), {"primaryKey": {"columns": ["item"]}}, []
    target.load([{"item": "tea"}], SCHEMA)
    call = dataset.client._connection.api_request

    def with_keys(**request):
        requests.append(request)
        answer = call(**request)
        has_keys = request["path"].endswith("/prices") and all(r["method"] != "POST" for r in requests)
        return {**answer, "tableConstraints": keys} if has_keys else answer

    monkeypatch.setattr(dataset.client._connection, "api_request", with_keys)
    with pytest.raises(TidewheelError, match="'item' is in a key"):
        target.load([{"other": 1}], {"other": "INT64"})
    assert dataset.lines() == ["None tea"]
    requests.clear()
    target.load([{"item": "jam"}], {"item": "STRING"})
    assert [r["data"] for r in requests if r["method"] == "PATCH"] == [{"tableConstraints": keys}]
