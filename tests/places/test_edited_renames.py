"""A class that is renamed and edited in one step does not repeat its side effects."""

import sqlite3
from contextlib import closing

import pytest
from support.postgres import postgres, postgres_url  # noqa: F401

DAYS = ("--from", "2026-01-05", "--to", "2026-01-06")
FETCH = """
import tidewheel as tw

class Fetch(tw.TaskDay):
    def run(self):
        self.output().write_json([{"n": 1}])
"""
MAIL = """
class Mail(tw.TaskDay):
    def requires(self):
        return Fetch(self.date_value)

    def run(self):
        with open("outbox.txt", "a") as outbox:
            outbox.write("sent\\n")
        self.output().write_json({"rows": 1})
"""
SEND = MAIL.replace("Mail", "Send").replace("sent", "sent again").replace("rows", "count")
ADVICE = 'previous_names = ["Mail"]'


def declared(source, line):
    return source.replace("(tw.TaskDay):\n", f"(tw.TaskDay):\n    {line}\n")


@pytest.fixture
def shop(checkout):
    shop = checkout("shop", FETCH + MAIL)
    shop.ok("run", "Mail", *DAYS)
    return shop


def is_refused(shop, *words, advice=ADVICE):
    ended = shop.do("run", *words)
    return ended.status == 1 and advice in ended.text


def test_it_stops_before_the_effect_and_its_advice_works(shop):
    shop.pipeline(FETCH + SEND)
    assert is_refused(shop, "Send", *DAYS)
    assert is_refused(shop, "Send", *DAYS)  # by now the class is known to have an effect
    assert shop.read("outbox.txt") == "sent\n" * 2
    shop.pipeline(FETCH + declared(SEND, ADVICE))
    shop.ok("accept", "Send", "--code")
    shop.ok("run", "Send", "--from", "2026-01-05", "--to", "2026-01-07")
    assert shop.read("outbox.txt") == "sent\n" * 2 + "sent again\n"


@pytest.mark.parametrize("line", ["may_have_side_effects = True", "region = tw.Parameter(default='eu')"])
def test_a_new_day_runs_and_history_does_not(shop, line):
    shop.pipeline(FETCH + declared(SEND, line))
    shop.ok("run", "Send", "--date", "2026-01-07")
    assert is_refused(shop, "Send", *DAYS)
    assert shop.read("outbox.txt").count("again") == 1


def test_a_new_class_may_say_so(shop):
    shop.pipeline(FETCH + declared(SEND, "previous_names = []"))
    shop.ok("run", "Send", *DAYS)


def test_a_new_class_with_no_effect_just_runs(shop):
    shop.pipeline(FETCH + SEND.replace('"outbox.txt"', '"/dev/null"'))
    shop.ok("run", "Send", *DAYS)


def test_a_class_that_ran_beside_the_old_one_is_not_its_successor(shop):
    shop.pipeline(FETCH + MAIL + SEND)
    for family in ("Send", "Mail"):
        shop.ok("run", family, "--date", "2026-01-07")
    shop.pipeline(FETCH + SEND)
    shop.ok("run", "Send", *DAYS)


def test_a_move_out_of_a_module_that_is_no_longer_imported(checkout):
    shop = checkout("shop", "from old import *")
    shop.write("old.py", FETCH + MAIL)
    shop.ok("run", "Mail", *DAYS)
    shop.pipeline(FETCH + SEND)
    shop.ok("run", "Send", "--date", "2026-01-05")  # the old class is still there
    shop.write("old.py", "LEFT = 1")
    assert is_refused(shop, "Send", *DAYS)


def test_a_script(checkout):
    shop = checkout("shop", "")
    shop.write("job.py", FETCH + MAIL + "tw.build([Mail('2026-01-05')])")
    shop.python("job.py")
    shop.write("job.py", FETCH + SEND + "tw.build([Send('2026-01-05')])")
    assert ADVICE in shop.python("job.py").text
    assert shop.read("outbox.txt") == "sent\n"


def test_an_append_with_pandas_by_a_task_with_no_period(checkout):
    source = """
    import sqlite3, pandas as pd

    class Load(tw.Task):
        def output(self):
            return tw.LocalTarget(f"data/{self.task_family}.json")

        def run(self):
            pd.DataFrame({"n": [1]}).to_sql("sales", sqlite3.connect("shop.db"), if_exists="append")
            self.output().write_json(1)
    """
    shop = checkout("shop", source)
    shop.ok("run", "Load")
    shop.pipeline(source.replace("Load", "LoadSales").replace("[1]", "[2]"))
    assert is_refused(shop, "LoadSales", advice='previous_names = ["Load"]')
    with closing(sqlite3.connect(shop / "shop.db")) as connection:
        assert connection.execute("SELECT n FROM sales").fetchall() == [(1,)]


def test_a_load_that_only_adds_rows(checkout):
    load = """
@tw.requires(Fetch)
class Load(tw.CopyToTable, tw.TaskDay):
    url = "sqlite:///shop.db"
    table = "sales"
    columns = [("n", int)]

    def rows(self):
        return [(1,)]
"""
    shop = checkout("shop", FETCH + load)
    shop.ok("run", "Load", *DAYS)
    shop.pipeline(FETCH + load.replace("Load", "LoadSales").replace("(1,)", "(2,)"))
    assert is_refused(shop, "LoadSales", *DAYS, advice='previous_names = ["Load"]')
    with closing(sqlite3.connect(shop / "shop.db")) as connection:
        assert connection.execute("SELECT n FROM sales").fetchall() == [(1,), (1,)]


def test_an_insert_with_psycopg(checkout, postgres_url):  # noqa: F811
    load = f"""
import psycopg

@tw.requires(Fetch)
class Load(tw.TaskDay):
    def run(self):
        with psycopg.connect({postgres_url.replace("+psycopg", "")!r}) as db:
            db.execute("CREATE TABLE IF NOT EXISTS sales (n int); INSERT INTO sales VALUES (1)")
        self.output().write_json(1)
"""
    shop = checkout("shop", FETCH + load)
    shop.ok("run", "Load", *DAYS)
    shop.pipeline(FETCH + load.replace("Load", "LoadSales").replace("VALUES (1)", "VALUES (2)"))
    assert is_refused(shop, "LoadSales", *DAYS, advice='previous_names = ["Load"]')
    assert not list((shop / "data").rglob("load_sales*"))
