"""What a task's run can reach: a database's driver, the world outside, its own date."""

import pytest
from support.code_lab import examined


def task(*lines, above="", base="tw.Task"):
    return f"{above}\nclass T({base}):\n" + "".join(f"    {line}\n" for line in lines)


def run(statement, above="", *members, base="tw.Task"):
    return task(*members, f"def run(self): {statement}", above=above, base=base)


ENGINE = "from sqlalchemy import create_engine\nimport os\n"
HELPER = """import psycopg
class Base:
    def publish(self): self.connect()
    def connect(self): psycopg.connect()
class Shop(Base):
    def clean(self): pass
    def both(self): self.clean(), self.publish()
SHOP = Shop()
"""
DRIVERS = [
    (None, run("Shop().clean(), SHOP.clean()", HELPER)),
    (None, run("json.load(1)", "import json, psycopg", "def load(self): psycopg.connect()")),
    ("psycopg", run("SHOP.both()", HELPER)),
    ("psycopg", run("shop = Shop(); shop.publish()", HELPER)),
    ("psycopg", run("getattr(SHOP, self.step)()", HELPER)),
    (
        "psycopg",
        run(
            "Shop().start()",
            HELPER.replace("Base:", "Base(Thread):").replace("\n", "\nfrom threading import Thread\n", 1),
        ),
    ),
    ("psycopg", run("psycopg.connect()", "import psycopg")),
    ("psycopg2", run("db()", "def db():\n    import psycopg2 as pg\n    return pg.connect()")),
    ("psycopg", run("h.POOL.get()", "import h") + "--- h.py\nimport psycopg\nPOOL = [psycopg.Connection]"),
    ("psycopg", run("connect()", "from psycopg import *")),
    ("mysql.connector", run("import mysql.connector; mysql.connector.connect()")),
    ("redis", task("def on_success(self): self.tell()", "def tell(self): import redis; redis.Redis()")),
    ("redis", run("f(self)", "def f(t): t.tell()", "def tell(self): import redis; redis.Redis()")),
    ("redis", task("pass") + "def f(self): import redis; redis.Redis()\nT.run = f"),
    ("sqlalchemy", run("create_engine(os.environ['URL'])", ENGINE)),
    ("sqlalchemy", run("create_engine(f'postgresql://{self.host}')", ENGINE)),
    ("sqlalchemy", run("make('x')", ENGINE + "import functools\nmake = functools.partial(create_engine)")),
    ("to_sql", run("self.frame.to_sql('t', URL)", "URL = 'mysql://host/db'")),
    ("read_database_uri", run("self.pl.read_database_uri('q', uri=os.environ['URL'])", "import os")),
    ("duckdb", run("import duckdb; duckdb.sql(\"ATTACH '' AS p (TYPE postgres)\")")),
    (None, run("E.begin()", ENGINE + "URL = 'sqlite://'\nE = create_engine(URL)")),
    (None, run("create_engine(url())", ENGINE + "def url(): return f'duckdb:///{1}'")),
    (None, run("from sqlalchemy import create_engine as make; make('sqlite:///' + self.x)")),
    (None, run("self.frame.to_sql('t', db())", "import sqlite3\ndef db(): return sqlite3.connect('x')")),
    (None, run("self.frame.to_sql('t', self.output().connect())")),
    (None, run("self.output()", "import psycopg", "def output(self): psycopg.connect()")),
    (None, run("self.input()", "import psycopg", "def requires(self): psycopg.connect()")),
    (None, run("raise psycopg.DataError", "import psycopg\ndef unused(): psycopg.connect()")),
]
COMPUTES = [
    (True, run("self.output().open('w').write(json.dumps(K))", "import json\nK = {'a': 1}")),
    (True, run("import pandas as pd; pd.DataFrame({'a': [1]}).to_csv(self.output().path)")),
    (True, run("datetime.date(2020, 1, 1)", "import datetime, os", "def output(self): os.environ['A']")),
    (False, run("datetime.date.today()", "import datetime")),
    (False, run("K", "import time\nK = time.time()")),
    (False, run("self.K", "import uuid", "K = uuid.uuid4()")),
    (False, run("f()", "from random import choice\ndef f(): choice([1])")),
    (False, run("import numpy as np; np.random.normal()")),
    (False, run("import pandas as pd; pd.Timestamp('now')")),
    (False, run("import pandas as pd; pd.read_csv('x')")),
    (False, run("os.environ['A']", "import os")),
    (False, run("input()")),
    (False, run("open('/etc/hostname').read()")),
    (False, run("import unheard_of; unheard_of.f()")),
    (False, run("tw.clock.now()")),
    (False, task("pass", base="tw.FetchPages")),
]
DAY = "tw.TaskDay"
LOOKS = [
    (False, run("self.output(), self.input(), self.data_file", base=DAY)),
    (False, run("self.n, self.K, self.f()", "", "n = tw.IntParameter()", "K = 1", "def f(s): s.K", base=DAY)),
    (False, run("save(1, self)", "def save(rows, task): task.output()", base=DAY)),
    (False, run("self.output()", "", "on = tw.DateParameter()", "def output(self): self.on")),
    (True, run("self.on", "", "on = tw.DateParameter()")),
    (True, run("self.day", "", "day = tw.Parameter()")),
    (True, run("self.date_str", base=DAY)),
    (True, run("self.task_id", base=DAY)),
    (True, run("self.requires().period", base=DAY)),
    (True, run("self.f", "", "@property", "def f(s): s.period", base=DAY)),
    (True, run("save(task=self)", "def save(task): deeper(task)\ndef deeper(t): t.period", base=DAY)),
    (True, run("'{0.period}'.format(self)", base=DAY)),
    (True, run("self.start", "", "def __init__(self): self.start = self.period", base=DAY)),
    (True, run("pass", "def d(f): return lambda *a: a[0].date_value and f(*a)", "@d", base=DAY)),
    (True, run("super().run()", "class B(tw.TaskDay):\n    def run(self): self.period", base="B")),
    (True, task("pass", base="tw.TaskDayHadoop")),
]


@pytest.mark.parametrize(
    ("fact", "expected", "source"),
    [
        (fact, *case)
        for fact, cases in {"driver": DRIVERS, "only_computes": COMPUTES, "looks_at_period": LOOKS}.items()
        for case in cases
    ],
)
def test_what_the_run_can_reach(tmp_path, fact, expected, source):
    with examined(tmp_path, source) as code:
        assert getattr(code, fact) == expected


def test_a_declared_version_hides_no_driver(tmp_path):
    with examined(tmp_path, run("import redis; redis.Redis()", "", "code_version = '1'")) as code:
        assert code.driver == "redis"
