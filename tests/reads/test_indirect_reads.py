"""Reads that are hard to see: behind views, in other programs, through copies of the environment, or amid an edit."""

import sqlite3
from contextlib import closing

import pytest

WORKERS = pytest.mark.parametrize("flags", [(), ("--workers", "2")])
RUNS = """
def printed(*command):
    return subprocess.check_output(command, text=True)
"""


def tasks(**bodies):
    """A class for each expression."""
    return "".join(
        f"class {name}(Built):\n    rebuild_policy = 'auto'\n    def text(self):\n        return {body}\n"
        for name, body in bodies.items()
    )


def each_edit_holds(pipeline, readers):
    for name, family in readers.items():
        pipeline.write(name, "x\n22\n")
        assert pipeline.run() == ({family: "held"} if family else {}), name
        if family:
            assert pipeline.command("accept", family).status == 0


@WORKERS
def test_paths_that_a_program_works_out(pipeline, flags):
    readers = {
        "in/rates.csv": "Joined", "in/fees.csv": "Configured", "in/tax.csv": "Looped", "in/made.csv": "Made",
        "texts/a.txt": "Searched", "texts/new.txt": "Searched", "in/other.csv": None, "exports/old.txt": None,
    }  # fmt: skip
    scripts = {
        "join.py": "import pathlib, sys\nprint((pathlib.Path('in') / (sys.argv[1] + '.csv')).read_text())",
        "follow.py": "import json\nprint(open(json.load(open('settings.json'))['table']).read())",
        "settings.json": '{"table": "in/fees.csv"}',
        "loop.sh": "for name in tax; do cat in/$name.csv; done",
        "Makefile": "all:\n\t@cat in/made.csv\n",
        "export.sh": 'date > "$1/$$"',
    }
    source = tasks(
        Joined="printed(sys.executable, 'join.py', 'rates')",
        Configured="printed(sys.executable, 'follow.py')",
        Looped="printed('sh', 'loop.sh')",
        Made="printed('make')",
        Searched="printed('grep', '-r', 'x', 'texts')",
        Exported="printed('sh', 'export.sh', 'exports')",
    )
    files = {name: "x\n1\n" for name in readers if "new" not in name}
    pipeline.build(RUNS + source, files=files | scripts, flags=flags)
    each_edit_holds(pipeline, readers)


def test_a_script_is_not_taken_to_read_what_is_built_on_it(pipeline):
    source = """
class Made(Built):
    def text(self):
        return printed("sh", "make.sh")

class Later(Step):
    def requires(self):
        return Made()

    def text(self):
        return 1

TASKS = [Later()]
"""
    pipeline.build(RUNS + source, files={"make.sh": "echo data for later as txt"})
    assert pipeline.command("rerun", "Made").status == 0
    pipeline.edit("pipeline.py", "return 1", "return 2")
    assert pipeline.run() == {"Later": "ran"}
    assert pipeline.run() == {}


def test_a_path_that_is_worked_out_for_a_compiled_library(pipeline):
    pytest.importorskip("pyarrow")
    source = """
import pyarrow

def table(name):
    return pyarrow.OSFile("in/%s.csv" % name).read()
"""
    readers = {"in/rates.csv": "Rates", "in/other.csv": None}
    pipeline.build(source + tasks(Rates="table('rates')"), files=dict.fromkeys(readers, "x\n1\n"))
    each_edit_holds(pipeline, readers)


def test_files_behind_the_views_of_a_database(pipeline):
    duckdb = pytest.importorskip("duckdb")
    readers = {
        "a.csv": "Nested",
        "b.csv": "Attached",
        "c.csv": "Named",
        "d.csv": "Joined",
        "e.csv": None,
        "f.csv": "Macro",
        "g.csv": "Scalar",
        "h.csv": "ScalarInView",
        "i.csv": "Projected",
    }
    for name in readers:
        pipeline.write(name, "x\n1\n")
    with duckdb.connect("shop.duckdb") as shop:
        for name in "abce":
            shop.execute(f"CREATE VIEW {name}_rows AS FROM '{name}.csv'")
        shop.execute("CREATE VIEW outer_rows AS FROM a_rows")
        shop.execute("CREATE MACRO above(n) AS TABLE FROM 'f.csv' WHERE x > n")
        shop.execute("CREATE MACRO rate() AS (SELECT max(x) FROM 'g.csv')")
        shop.execute("CREATE MACRO gross(n) AS n * rate()")
        shop.execute("CREATE MACRO fee() AS (SELECT max(x) FROM 'h.csv')")
        shop.execute("CREATE MACRO tax() AS (SELECT max(x) FROM 'i.csv')")
        shop.execute("CREATE VIEW fees AS SELECT fee()")
    source = """
import duckdb

def shop():
    return duckdb.connect("shop.duckdb", read_only=True)

def attached():
    return duckdb.connect().execute("ATTACH 'shop.duckdb' (READ_ONLY)").execute("FROM shop.b_rows").fetchall()
""" + tasks(
        Nested="(held := shop()).execute('FROM Outer_Rows').fetchall()",
        Attached="attached()",
        Macro="(held := shop()).execute('FROM above(0)').fetchall()",
        Scalar="(held := shop()).execute('SELECT round(Gross(2))').fetchall()",
        ScalarInView="(held := shop()).execute('FROM fees').fetchall()",
        Projected="(held := shop()).sql('SELECT 1 AS n').project('n * tax()').fetchall()",
        Named="(held := shop()).view('c_rows').fetchall()",
        Joined="""duckdb.sql("FROM read_csv('d' || '.csv') WHERE x::text NOT LIKE '*.csv'").fetchall()""",
    )
    pipeline.build(source)
    each_edit_holds(pipeline, readers)


def change(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize("attach", ["\"ATTACH 'rates.db' AS r\"", "'ATTACH ? AS r', ['rates.db']"])
def test_a_database_that_sqlite_attaches(pipeline, attach):
    change("rates.db", "CREATE TABLE rates AS SELECT 1")
    query = f"sqlite3.connect(':memory:').execute({attach}).execute('SELECT * FROM r.rates').fetchall()"
    pipeline.build("import sqlite3\n" + tasks(Rates=query))
    change("rates.db", "INSERT INTO rates VALUES (2)")
    assert pipeline.run() == {"Rates": "held"}


def while_it_waits(pipeline, edit):
    command = pipeline.commands.start("run", "All")
    pipeline.project.wait_at("edit")
    edit()
    pipeline.project.open_gate("edit")
    assert command.finish().status == 0


def test_a_file_that_someone_edits_just_before_it_is_read_stays_tracked(pipeline):
    pipeline.define(tasks(Rates="gate('edit') or open('rates.csv').read()"), files={"rates.csv": "1"})
    while_it_waits(pipeline, lambda: pipeline.write("rates.csv", "2"))
    assert pipeline.run() == {}
    each_edit_holds(pipeline, {"rates.csv": "Rates"})


@pytest.mark.parametrize(
    "query",
    [
        "sqlite3.connect('rates.db').execute('SELECT * FROM rates').fetchall()",
        "__import__('duckdb').sql(\"FROM 'rates.csv'\").fetchall()",
    ],
)
def test_what_someone_edits_just_after_it_was_read_leaves_the_task_stale(pipeline, query):
    change("rates.db", "CREATE TABLE rates AS SELECT 1")
    pipeline.define("import sqlite3\n" + tasks(Rates=f"{query}, gate('edit')"), files={"rates.csv": "x\n1\n"})
    while_it_waits(
        pipeline,
        lambda: (change("rates.db", "INSERT INTO rates VALUES (2)"), pipeline.write("rates.csv", "22")),
    )
    assert pipeline.run() == {"Rates": "held"}


def test_a_file_that_each_task_writes_and_reads_back_is_no_read(pipeline):
    pytest.importorskip("duckdb")
    pipeline.build("""
import duckdb, sqlite3
from tidewheel.running import trusted

class Day(Built):
    n = tw.IntParameter()

    def text(self):
        with tw.LocalTarget("latest.txt").open("w") as file:
            file.write(str(self.n))
        duckdb.sql(f"SELECT {self.n}").write_csv("latest.csv")
        return open("latest.txt").read(), open("latest.csv").read()

class Remembering(Day):
    def text(self):
        with trusted(), sqlite3.connect("known.db") as known:
            known.execute(f"CREATE TABLE t{self.n} (x)")

TASKS = [cls(n) for cls in (Day, Remembering) for n in range(3)]
""")


def test_variables_that_are_taken_from_a_copy_of_the_environment(pipeline, monkeypatch):
    readers = {
        "VAT": "Copied",
        "FEE": "Filled",
        "SHOP_SIZE": "Picked",
        "TZ": None,
        "HOME": None,
        "LOG_LEVEL": None,
    }
    for name in readers:
        monkeypatch.setenv(name, "1")
    source = tasks(
        Copied="os.environ.copy()['VAT']",
        Filled="open('fee.sql').read().format(**os.environ)",
        Picked="[value for name, value in os.environ.items() if name.startswith('SHOP_')]",
        Passed="subprocess.call(['true'], env={**os.environ, 'TZ': 'UTC'})",
        Harmless="Path.home() and os.getenv('LOG_LEVEL')",
    )
    source += """
import logging

class Logged(Built):
    def text(self):
        logging.info("in %s", os.getenv("TZ"))
"""
    pipeline.build(source, files={"fee.sql": "SELECT {FEE}"})
    for name, family in readers.items():
        monkeypatch.setenv(name, "2")
        assert pipeline.run() == ({family: "held"} if family else {}), name
        monkeypatch.setenv(name, "1")


def test_variables_that_a_settings_library_reads(pipeline, monkeypatch):
    pytest.importorskip("pydantic_settings"), pytest.importorskip("decouple")
    source = """
import decouple, pydantic_settings

class Shop(pydantic_settings.BaseSettings, env_prefix="shop_"):
    vat: int = 19

SHOP = Shop()
"""
    pipeline.build(source + tasks(Typed="SHOP.vat", Asked="decouple.config('FEE', default=1)", Neither="1"))
    monkeypatch.setenv("VAT", "7")
    assert pipeline.run() == {}
    monkeypatch.setenv("SHOP_VAT", "7")
    monkeypatch.setenv("FEE", "7")
    assert pipeline.run() == {"Typed": "held", "Asked": "held"}


def test_a_dotenv_that_one_task_loads_for_the_next(pipeline):
    pytest.importorskip("dotenv")
    source = tasks(
        Loads="dotenv.load_dotenv('.env') and os.environ['VAT']", Uses="os.environ['VAT']", Neither="1"
    )
    pipeline.build("import dotenv\n" + source, files={".env": "VAT=19\nAPI_KEY=a\n"})
    pipeline.edit(".env", "=a", "=b")
    assert pipeline.run() == {}
    pipeline.edit(".env", "19", "7")
    assert pipeline.run() == {"Loads": "held", "Uses": "held"}


def test_text_in_a_folder_of_templates_counts_as_code(pipeline):
    pipeline.build(tasks(Page="open('templates/page.html').read()"), files={"templates/page.html": "$a"})
    pipeline.write("templates/page.html", "<b>$a</b>")
    assert pipeline.run() == {"Page": "ran"}


def test_a_query_from_outside_the_project_counts_as_code(pipeline, tmp_path_factory):
    query = tmp_path_factory.mktemp("shared") / "a.sql"
    query.write_text("SELECT 1")
    pipeline.build(tasks(Shared=f"open({str(query)!r}).read()"))
    query.write_text("SELECT 22")
    assert pipeline.run() == {"Shared": "ran"}
    query.write_text("SELECT 333")
    pipeline.write("tidewheel.toml", f"module = 'pipeline'\nuntracked = [{str(query)!r}]")
    assert pipeline.run() == {}


def test_a_new_partition_holds_only_a_backfill_that_ignores_its_date(pipeline):
    pytest.importorskip("duckdb")
    source = """
import duckdb

class Total(tw.TaskDay):
    def requires(self):
        return Source()

    def run(self):
        self.output().write_json(self.count())

    def count(self):
        return len(duckdb.sql("FROM 'in/*/*.csv'"))

class Filtered(Total):
    def count(self):
        return len(duckdb.sql(f"FROM 'in/*/*.csv' WHERE day = '{self.date_str}'"))

class Given(Total):
    def count(self):
        return printed("grep", "-r", "x", "in", "--include", self.date_str, "--include", "a.*")

TASKS = [cls("2026-01-01") for cls in (Total, Filtered, Given)]
"""
    pipeline.build(RUNS + source, files={f"in/day=2026-01-0{n}/a.csv": "x\n1\n" for n in (1, 2)})
    pipeline.write("in/day=2026-01-03/a.csv", "x\n1\n")
    assert pipeline.run() == {"Total2026-01-01": "held"}
    pipeline.write("in/day=2026-01-01/b.csv", "x\n1\n")
    assert list(pipeline.run().values()) == ["held"] * 3


def test_an_edit_during_an_attempt_is_not_put_down_to_its_program_or_its_side_effect(pipeline):
    change("rates.db", "CREATE TABLE rates AS SELECT 1")
    change("out.db", "CREATE TABLE sent (n)")
    source = """
import sqlite3
EARLY = sqlite3.connect("rates.db")

class Mixed(Built):
    rebuild_policy = "auto"

    def text(self):
        open("audit.txt", "a").write("x")
        with sqlite3.connect("out.db") as out:
            out.execute("INSERT INTO sent VALUES (1)")
        return printed("cat", "fees.csv"), EARLY.execute("SELECT * FROM rates").fetchall(), gate("edit")
"""
    pipeline.define(RUNS + source, files={"fees.csv": "1"})
    while_it_waits(
        pipeline,
        lambda: (change("rates.db", "INSERT INTO rates VALUES (2)"), pipeline.write("fees.csv", "22")),
    )
    assert pipeline.run() == {"Mixed": "held"}
    told = pipeline.last.text
    assert "rates.db, which it read" in told and "fees.csv, which it read" in told and "out.db" not in told
    assert pipeline.command("rerun", "Mixed").status == 0
    assert pipeline.run() == {}


def test_a_file_that_was_there_and_that_each_task_s_program_rewrites_is_no_read(pipeline):
    source = """
class Day(Built):
    n = tw.IntParameter()

    def text(self):
        subprocess.run(f"echo {self.n} > latest.csv", shell=True)
        return open("latest.csv").read()

TASKS = [Day(n) for n in range(3)]
"""
    pipeline.build(source, files={"latest.csv": "old"})


def test_a_program_that_shows_no_sign_of_writing_is_asked_about_once(pipeline):
    files = {"state.txt": "0", "tool.sh": 'F=$1; date +%N | dd status=none "o""f=$F"'}
    pipeline.define(RUNS + tasks(Tool="printed('sh', 'tool.sh', 'state.txt')"), files=files)
    assert pipeline.run()["Tool"] == "ran"
    assert pipeline.run() == {"Tool": "held"}
    assert pipeline.command("rerun", "Tool").status == 0
    assert pipeline.run() == {}
