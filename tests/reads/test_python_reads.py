import psutil
import pytest

import tidewheel as tw

READER = """
class Reader(Built):
    def text(self):
        return {}

class Other(Built):
    def text(self):
        return "other"
"""


@pytest.mark.parametrize("name", ["q.sql", "rules.yaml", "rules.toml", "page.html.j2"])
def test_a_logic_file_counts_as_code(pipeline, name):
    pipeline.build(READER.format(f"Path('logic/{name}').read_text()"), files={f"logic/{name}": "1"})
    pipeline.write(f"logic/{name}", "2")
    assert pipeline.run() == {"Reader": "ran"}
    assert f"its code changed (logic/{name})" in pipeline.last.text
    assert pipeline.read("data/Reader.txt") == "2"


@pytest.mark.parametrize(
    "reading",
    [
        "open('tables/a.csv').read()",
        "tw.LocalTarget('tables/a.csv').open().read()",
        "(Path(__file__).parent / 'tables' / 'a.csv').read_bytes()",
        "__import__('concurrent.futures').futures.ThreadPoolExecutor().submit(Path('tables/a.csv').read_text).result()",
    ],
)
def test_another_file_holds_the_task(pipeline, reading):
    pipeline.build(READER.format(reading), files={"tables/a.csv": "1"})
    pipeline.write("tables/a.csv", "1")
    assert pipeline.run() == {}
    pipeline.write("tables/a.csv", "2")
    assert pipeline.run() == {"Reader": "held"}
    assert "tables/a.csv, which it read, changed" in pipeline.last.text
    assert pipeline.command("accept", "Reader").status == 0
    assert pipeline.run() == {}


@pytest.mark.parametrize(
    "listing",
    [
        "os.listdir('tables')",
        "glob.glob('tables/*.csv')",
        "list(Path('tables').glob('*.csv'))",
        "list(Path('.').rglob('*.csv'))",
        "list(os.walk('tables'))",
        "os.path.exists('tables/b.csv')",
        "Path('tables/b.csv').is_file()",
    ],
)
def test_a_file_that_appears_where_it_looked_holds_the_task(pipeline, listing):
    pipeline.build(READER.format(listing), files={"tables/a.csv": "1"})
    for name in ("tables/a.csv", "tables/.DS_Store", "tables/load.log", "elsewhere/b.txt"):
        pipeline.write(name, "2")
    assert pipeline.run() == {}
    pipeline.write("tables/b.csv", "2")
    assert pipeline.run() == {"Reader": "held"}


@pytest.mark.parametrize(
    "reading", ["os.environ['VAT']", "os.getenv('VAT')", "'VAT' in os.environ", "os.path.expandvars('$VAT')"]
)
def test_a_variable_holds_the_task_and_is_not_stored(pipeline, monkeypatch, tmp_path, reading):
    monkeypatch.setenv("VAT", "nineteen percent")
    pipeline.build(READER.format(reading))
    monkeypatch.setenv("VAT", "twenty percent")
    assert pipeline.run() == {"Reader": "held"}
    assert "$VAT" in pipeline.last.text
    assert not any(b"nineteen" in p.read_bytes() for p in (tmp_path / ".tidewheel").rglob("*") if p.is_file())


def test_variables_that_are_no_inputs(pipeline, monkeypatch):
    source = """
    class Reader(Built):
        def text(self):
            import getpass
            os.environ["STAGE"] = "reading"
            names = ["API_KEY", "PGPASSWORD", "TIDEWHEEL_THREADS", "DATABASE_URL", "STAGE"]
            return len([getpass.getuser(), dict(os.environ), {**os.environ}, os.environ.copy(), *map(os.getenv, names)])
    """

    def set_all(value):
        for name in ("API_KEY", "PGPASSWORD", "TIDEWHEEL_THREADS", "LOGNAME", "UNRELATED"):
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("DATABASE_URL", f"postgresql://shop:{value}@db/shop")

    set_all("1")
    pipeline.build(source)
    set_all("2")
    assert pipeline.run() == {}


def test_what_is_the_tasks_own_is_no_read(pipeline):
    source = """
    class Day(Built):
        n = tw.IntParameter()

        def text(self):
            Path("scratch.csv").write_text(str(self.n))
            with tw.LocalTarget("made.yaml").open("w") as file:
                file.write(str(self.n))
            count = json.loads(Path("count.json").read_text())
            with tw.LocalTarget("count.json").open("w") as file:
                file.write(str(count + 1))
            names = ["scratch.csv", "made.yaml", "tidewheel.toml", "old.log", ".cache/x.json", self.input().path]
            return len([Path(name).read_text() for name in names])

    TASKS = [Day(1), Day(2)]
    """
    pipeline.build(source, files={"count.json": "0", "old.log": "", ".cache/x.json": ""})
    for name in ("old.log", ".cache/x.json"):
        pipeline.write(name, "2")
    pipeline.edit("tidewheel.toml", "\n", "\nretry_count = 1\n")
    assert pipeline.run() == {}


def test_yaml_that_another_task_wrote_is_data(pipeline):
    source = """
    class Rules(Step):
        def output(self):
            return tw.LocalTarget("rules.yaml")

        def text(self):
            return os.urandom(8).hex()

    class Reader(Built):
        def text(self):
            return open("rules.yaml").read()
    """
    pipeline.define(source)
    assert pipeline.command("run", "Rules").status == 0
    pipeline.build(source)
    assert pipeline.command("rerun", "Rules").status == 0
    assert pipeline.run() == {"Reader": "held"}


def test_data_under_a_root_dir_outside_the_project_counts(pipeline, tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    (lake / "a.csv").write_text("1")
    pipeline.build(READER.format(f"open('{lake}/a.csv').read()"), f"root_dir = '{lake}'")
    (lake / "a.csv").write_text("2")
    assert pipeline.run() == {"Reader": "held"}


@pytest.mark.parametrize(
    ("name", "old", "new", "is_change"),
    [
        (
            "q.sql",
            "select a,\n b from t",
            "\ufeff-- the shop's rows\r\nselect a, /* ids */\r\n    b from t\r\n",
            False,
        ),
        ("q.sql", "select '-- a'", "select '-- b'", True),
        ("q.sql", "select 'a  b'", "select 'a b'", True),
        ("q.sql", "select $$ -- a\n$$", "select $$ -- b\n$$", True),
        ("q.sql", "select 'a\\' -- a'", "select 'a\\' -- b'", True),
        ("q.sql", "-- name: a\nselect 1", "-- name: b\nselect 1", True),
        ("q.sql", "select 5--1", "select 5--2", True),
        ("r.yaml", "a: 1\n", "# the shop's rate\na: 1\n", False),
        ("r.yaml", "a: |\n  # one\n", "a: |\n  # two\n", True),
        ("r.toml", 'a = """\n# one\n"""', 'a = """\n# two\n"""', True),
        (".env", "VAT=1\nDB_PASSWORD=a", "VAT=1\nDB_PASSWORD=b", False),
        (".env", "VAT=1", "VAT=2", True),
    ],
)
def test_only_an_edit_that_can_matter_is_a_change(pipeline, tmp_path, name, old, new, is_change):
    pipeline.build(READER.format(f"len(open('{name}').read())"), files={name: old})
    (tmp_path / name).write_bytes(new.encode())
    assert bool(pipeline.run()) == is_change


@pytest.mark.parametrize(
    ("pick", "later", "held"),
    [
        ("[n for n in names if str(self.day) in n]", "in/2026-01-02-b.csv", ["Day2026-01-02"]),
        ("[n for n in names if n[3:13] <= str(self.day)]", "in/2025-12-31.csv", ["Day2026-01-02"]),
    ],
)
def test_a_new_days_file_leaves_the_days_that_picked_their_own(pipeline, pick, later, held):
    source = f"""
    import datetime

    class Day(Built):
        day = tw.DateParameter()

        def text(self):
            names = glob.glob("in/*")
            return [open(name).read() for name in {pick}]

    TASKS = [Day(datetime.date(2026, 1, n)) for n in (1, 2)]
    """
    pipeline.build(source, files={"in/2026-01-01.csv": "1", "in/2026-01-02.csv": "2"})
    pipeline.write("in/2026-01-03.csv", "3")
    assert pipeline.run() == {}
    pipeline.write(later, "3")
    assert pipeline.run() == dict.fromkeys(held, "held")


def test_a_temporary_copy_that_is_removed_does_not_hide_the_original(pipeline):
    source = """
    import shutil, tempfile

    class Reader(Built):
        def text(self):
            with tempfile.TemporaryDirectory() as folder:
                return open(shutil.copy("a.csv", folder)).read()
    """
    pipeline.build(source, files={"a.csv": "1"})
    pipeline.write("a.csv", "2")
    assert pipeline.run() == {"Reader": "held"}


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path):
    class Reader(tw.Task):
        n = tw.IntParameter()
        rebuild_policy = "auto"

        def output(self):
            return tw.LocalTarget(f"data/{self.n}")

        def run(self):
            with open("large.bin", "rb") as source, self.output().open("wb") as file:
                file.write(source.read(1))

    def bytes_read_by_a_run():
        before = psutil.Process().io_counters().read_chars
        assert tw.build([Reader(n) for n in range(5)])
        return psutil.Process().io_counters().read_chars - before

    size = 30 << 20
    (tmp_path / "large.bin").write_bytes(bytes(size))
    assert size <= bytes_read_by_a_run() < 2 * size
    assert bytes_read_by_a_run() < size


def test_a_month_that_picked_its_only_day_sees_the_next_day_arrive(pipeline):
    source = """
    import datetime

    class Month(Built):
        month = tw.MonthParameter()

        def text(self):
            return [open(name).read() for name in glob.glob("in/*") if f"{self.month:%Y-%m}" in name]

    TASKS = [Month(datetime.date(2026, 1, 1))]
    """
    pipeline.build(source, files={"in/2026-01-01.csv": "1"})
    pipeline.write("in/2026-02-01.csv", "2")
    assert pipeline.run() == {}
    pipeline.write("in/2026-01-02.csv", "2")
    assert pipeline.run() == {"Month2026-01": "held"}


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_what_a_tasks_own_pool_of_processes_reads(pipeline, start_method):
    source = f"""
    import multiprocessing

    def size(name):
        return len(open(name).read())

    class Reader(Built):
        def text(self):
            with multiprocessing.get_context("{start_method}").Pool(1) as pool:
                return pool.map(size, ["a.csv"])
    """
    pipeline.define(source, files={"a.csv": "1"})
    assert pipeline.project.cli("run", "All").status == 0
    pipeline.write("a.csv", "2")
    assert pipeline.run() == {"Reader": "held"}


def test_what_only_a_check_reads_is_no_input(pipeline):
    source = """
    class Reader(Built):
        def text(self):
            return "text"

        @tw.verify
        def is_long_enough(self):
            assert int(open("shortest.csv").read()) < 4
    """
    pipeline.build(source, files={"shortest.csv": "1"})
    pipeline.write("shortest.csv", "2")
    assert pipeline.run() == {}
