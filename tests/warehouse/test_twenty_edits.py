"""examples/warehouse lives through twenty ordinary edits, against a real PostgreSQL and a webhook."""

import json
import re
import shutil
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support.postgres import postgres  # noqa: F401
from support.project import Project

psycopg = pytest.importorskip("psycopg")
parquet = pytest.importorskip("pyarrow.parquet")

EXAMPLE = Path(__file__).parents[2] / "examples/warehouse"
DAYS = ["2026-03-01", "2026-03-02"]
RANGE = ["--from", DAYS[0], "--to", DAYS[-1]]
TRANSFORMS = {"CleanOrders", "OrdersInEuros", "Revenue", "CheckRevenue", "LoadRevenue"}
EVERYTHING = """
import pipeline
import tidewheel as tw

class Everything(tw.WrapperTask, tw.TaskDay):
    def requires(self):
        return [cls(self.date_value) for cls in (pipeline.LoadRevenue, *pipeline.Transform.__subclasses__())]
"""


@dataclass
class Edit:
    name: str
    changes: list
    """Each is (file, old, new)."""
    ran: set = field(default_factory=set)
    held: dict = field(default_factory=dict)
    """For each class, the printed command that the user picks."""


NEW_NUMBERS = {"Announce": "accept"}
FROM_EUROS = TRANSFORMS - {"CleanOrders"}
FROM_REVENUE = FROM_EUROS - {"OrdersInEuros"}
EDITS = [
    Edit(
        "log in the shared helper",
        [("db.py", "def connect():\n", 'def connect():\n    log.debug("connecting")\n')],
    ),
    Edit("a comment in SQL", [("sql/revenue.sql", "FROM source", "-- in euros already\n  FROM source")]),
    Edit("a filter in SQL", [("sql/revenue.sql", "<> 'cancelled'", "= 'paid'")], FROM_REVENUE, NEW_NUMBERS),
    Edit("SQL that means the same", [("sql/revenue.sql", "GROUP BY country", "GROUP BY ALL")], {"Revenue"}),
    Edit(
        "a corrected rate",
        [("lookups/rates.csv", "1.17", "1.19")],
        FROM_EUROS,
        {"OrdersInEuros": "rerun", **NEW_NUMBERS},
    ),
    Edit("a setting", [("tidewheel.toml", "= 1.0", "= 12.5")], TRANSFORMS, NEW_NUMBERS),
    Edit(
        "a constant",
        [("pipeline.py", '"qa@example.com"', '"qa@example.com", "customer7@example.com"')],
        TRANSFORMS,
        NEW_NUMBERS,
    ),
    Edit(
        "type hints and a docstring",
        [
            (
                "db.py",
                "def query(name):\n",
                'def query(name: str) -> str:\n    """The text of a file in sql/."""\n',
            )
        ],
    ),
    Edit(
        "Polars that means the same", [("pipeline.py", '.sort("id")', '.sort(pl.col("id"))')], {"CleanOrders"}
    ),
    Edit("a stricter check", [("pipeline.py", "revenue.empty or", "len(revenue) < 2 or")], {"CheckRevenue"}),
    Edit(
        "a timeout in the shared helper",
        [("db.py", "connect(DATABASE_URL)", "connect(DATABASE_URL, connect_timeout=5)")],
        held={"LogExtract": "accept"},
    ),
    Edit(
        "the message's template",
        [("templates/announcement.txt", "Revenue on", "Sales on")],
        held={"Announce": "accept"},
    ),
    Edit(
        "retries",
        [
            (
                "pipeline.py",
                "class Announce(tw.TaskDay):\n",
                "class Announce(tw.TaskDay):\n    retry_count = 3\n\n",
            )
        ],
    ),
    Edit(
        "a new task with its own query",
        [
            (
                "sql/customers.sql",
                "",
                "SELECT customer, count(*) AS orders FROM source GROUP BY 1 ORDER BY 1\n",
            ),
            (
                "pipeline.py",
                "@tw.requires(Announce, LogExtract)",
                '@tw.requires(CleanOrders)\nclass Customers(Transform):\n    query = "customers"\n\n\n'
                "@tw.requires(Announce, LogExtract, Customers)",
            ),
        ],
        {"Customers"},
    ),
    Edit(
        "that query alone",
        [("sql/customers.sql", "count(*) AS orders", "sum(amount) AS spent")],
        {"Customers"},
    ),
    Edit(
        "a renamed source",
        [
            ("pipeline.py", "ExtractOrders", "FetchOrders"),
            ("pipeline.py", 'only copy."""\n\n', 'only copy."""\n\n    previous_names = ["ExtractOrders"]\n'),
        ],
    ),
    Edit("a renamed transform", [("pipeline.py", "OrdersInEuros", "Converted")], {"Converted", "Revenue"}),
    Edit(
        "a declared lookup, and a new rate",
        [
            (
                "pipeline.py",
                '    query = "orders_in_euros"\n',
                '    query = "orders_in_euros"\n    also_reads = ["lookups/rates.csv"]\n',
            ),
            ("lookups/rates.csv", "0.92", "0.95"),
        ],
        FROM_REVENUE | {"Converted"},
        NEW_NUMBERS,
    ),
    Edit(
        "the load's rows",
        [("pipeline.py", ".assign(day=self.date_str)", ".assign(day=self.date_str).round()")],
        {"LoadRevenue"},
        NEW_NUMBERS,
    ),
    Edit(
        "a message from a report",
        [
            (
                "pipeline.py",
                '    query = "customers"\n',
                '    query = "customers"\n\n    def on_success(self):\n'
                '        urllib.request.urlopen(os.environ["WAREHOUSE_WEBHOOK"], b\'{"day": "any"}\')\n',
            )
        ],
        held={"Customers": "accept"},
    ),
]


class Warehouse(Project):
    """A copy of `source`, with a shop of its own."""

    def __init__(self, source, root, url, webhook):
        shutil.copytree(source, root, ignore=shutil.ignore_patterns("data", ".tidewheel", "__pycache__"))
        super().__init__(root)
        self.url = url
        self.env = {"WAREHOUSE_DATABASE_URL": url, "WAREHOUSE_WEBHOOK": webhook}
        self.sql(self.read("sql/shop.sql").replace("now()", "timestamptz '2026-03-05 12:00Z'"))

    def sql(self, statement):
        with psycopg.connect(self.url) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def results(self):
        files = {
            str(path.relative_to(self.root)): parquet.read_table(path).to_pylist()
            for path in self.root.glob("data/*/*.parquet")
        }
        return {**files, "revenue": self.sql("SELECT * FROM revenue ORDER BY day, country")}


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/trial":
                server.days.append(message["day"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.days, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def settle(warehouse, edit, workers):
    """Run, and answer each hold with a command that was printed. Gives the classes that ran and that were held."""
    outcome = warehouse.cli("run", "Nightly", *RANGE, "--workers", workers)
    ran, held = set(), set()
    while True:
        assert outcome.status in (0, 3), outcome.text
        ran.update(re.findall(r"[A-Z]\w+", " ".join(re.findall(r"(?m)^  ran: (.*)", outcome.stdout))))
        if outcome.status == 0:
            return ran, held
        family = re.search(r"held: (\w+)", outcome.stdout)[1]
        assert family in edit.held.keys() - held, f"{edit.name}: {outcome.text}"
        held.add(family)
        for words in [words for words in outcome.advice if words[:2] == [edit.held[family], family]]:
            if "--code" not in words:
                outcome = warehouse.cli(*words)


@pytest.mark.timeout(900)
def test_twenty_edits_leave_nothing_stale_and_repeat_nothing(tmp_path, postgres, webhook):  # noqa: F811
    def from_nothing(name):
        with postgres.database() as database:
            fresh = Warehouse(warehouse.root, tmp_path / name, postgres.url(database), f"{webhook.url}trial")
            fresh.preload("pandas", "psycopg", "pyarrow.parquet")
            fresh.write("everything.py", EVERYTHING)
            assert fresh.cli("run", "Everything", "--module", "everything", *RANGE).status == 0
            return fresh.results()

    with postgres.database() as database:
        warehouse = Warehouse(EXAMPLE, tmp_path / "warehouse", postgres.url(database), webhook.url)
        assert warehouse.cli("run", "Nightly", *RANGE).status == 0
        warehouse.sql("UPDATE orders SET amount = 999")  # so that a second extract would show

        holds = Counter()
        for number, edit in enumerate(EDITS):
            for name, old, new in edit.changes:
                warehouse.edit(name, old, new) if old else warehouse.write(name, new)
            ran, held = settle(warehouse, edit, workers=1 + number % 2)
            assert (ran, held) == (edit.ran, set(edit.held)), edit.name
            holds.update(held)

            results, expected = warehouse.results(), from_nothing(f"fresh{number}")
            assert {name: results.get(name) for name in expected} == expected, edit.name
            assert sorted(webhook.days) == DAYS, edit.name
            assert warehouse.sql("SELECT day::text FROM extract_log ORDER BY 1") == [(day,) for day in DAYS]
        assert warehouse.cli("run", "Nightly", *RANGE).stdout.startswith("Ran nothing, 16 fresh, 2 noted.")

    assert len(EDITS) == 20
    assert holds == {"Announce": 7, "LogExtract": 1, "Customers": 1, "OrdersInEuros": 1}
