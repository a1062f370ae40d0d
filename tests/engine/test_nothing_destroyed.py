"""Whatever the engine takes away can be brought back, and it says so when that is no task's result."""

import os
import re
import sqlite3
from contextlib import closing

import pytest

FAR_FUTURE = "2999-01-01T00:00+00:00"
ENDS = {"raise": "raise ValueError", "kill": "os.kill(os.getpid(), signal.SIGKILL)"}


def follow_advice(project, outcome):
    words = re.search(r"To bring it back: tidewheel (.*)", outcome.text)[1].split()
    restored = project.cli(*words)
    assert restored.status == 0, restored.text
    return restored


def expire(project, *flags):
    project.env["TIDEWHEEL_NOW"] = FAR_FUTURE
    collected = project.cli("gc", *flags)
    del project.env["TIDEWHEEL_NOW"]
    return collected


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return sorted(value for (value,) in database.execute("SELECT v FROM t"))


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("how", ["plain", "temporary_path"])
def test_only_copies_that_a_failed_task_moved_come_back(steps, end, how):
    steps.steps(f"""
        from contextlib import nullcontext
        class Take(tw.Task):
            def output(self):
                return tw.LocalTarget("archive")
            def run(self):
                with nullcontext("archive") if "{how}" == "plain" else self.output().temporary_path() as path:
                    os.mkdir(path)
                    os.rename("inbox/a.csv", path + "/a.csv")
                    {ENDS[end]}
    """)
    steps.write("inbox/a.csv", "the only copy")
    outcome = steps.cli("run", "Take", "--quiet")
    if end == "kill":
        outcome = steps.cli("gc")
    assert not (steps / "archive").exists()
    assert "do not expire" in expire(steps).stdout
    assert "not taken for a result" in follow_advice(steps, outcome).stdout
    assert steps.read("archive/a.csv") == "the only copy"
    assert steps.cli("plan", "Take", "--json").states == {"Take": "will run"}


def test_output_beside_a_missing_one_is_kept(steps):
    steps.steps("""
        class Split(tw.Task):
            def output(self):
                return [tw.LocalTarget("good.csv"), tw.LocalTarget("rejects.csv")]
            def run(self):
                open("good.csv", "w").write("rows")
    """)
    failed = steps.cli("run", "Split")
    assert failed.status == 1 and "without writing rejects.csv" in failed.text
    follow_advice(steps, failed)
    assert steps.read("good.csv") == "rows"


def test_what_a_failed_attempt_wrote_itself_expires(steps):
    steps.steps(
        "class Half(Step):\n    def run(self):\n        os.mkdir('data'); open('data/half.txt', 'w').write('h'); 1 / 0"
    )
    assert "kept for 30 days" in steps.cli("run", "Half").text
    assert expire(steps, "--json").json["versions"] == 1


HISTORY = """
    class Source(Step):
        pass
    class Add(tw.TaskDay):
        def requires(self):
            return Source()
        def output(self):
            return [tw.LocalTarget("history.csv"), tw.LocalTarget(f"{self.date_str}.done")]
        def run(self):
            ran(self)
            with open("history.csv", "w" if trial("overwrite") else "a") as file:
                file.write(self.date_str[-1] + "\\n")
            assert not trial("fail")
            self.output()[1].write_json(self.date_str)
    @tw.requires(Add)
    class Count(tw.TaskDay):
        def run(self):
            ran(self)
            self.output().write_json(self.input()[1].read_json())
"""
DAYS = ("--from", "2026-11-01", "--to", "2026-11-03")


@pytest.mark.parametrize("workers", [None, 1, 2])
def test_history_that_each_day_appends_to_has_all_days(steps, workers):
    steps.steps(HISTORY)
    for day in () if workers else "123":
        assert steps.cli("run", "Count", "--date", f"2026-11-0{day}").status == 0
    assert steps.cli("run", "Count", *DAYS, "--workers", workers or 1).status == 0
    assert sorted(steps.read("history.csv").split()) == ["1", "2", "3"]
    assert "all fresh" in steps.cli("run", "Count", *DAYS).stdout
    assert steps.cli("restore", "--list", "--json").json["versions"] == []

    steps.arm("fail")
    assert steps.cli("run", "Add", "--date", "2026-11-04").status == 1
    steps.disarm("fail")
    steps.edit("pipeline.py", "date_str[-1]", "date_str[9]")
    held = steps.cli("run", "Add", *DAYS)
    assert (held.status, held.ran) == (3, []) and "would add again" in held.stdout
    again = steps.cli("rerun", "Add", "--date", "2026-11-01")
    assert again.status == 0 and "changed history.csv again" in again.stdout
    assert sorted(steps.read("history.csv").split()) == ["1", "1", "2", "3"]
    assert steps.cli(*again.advice[-1]).status == 0
    assert sorted(steps.read("history.csv").split()) == ["1", "2", "3"]
    assert "noted" not in steps.cli("plan", "Add", *DAYS).stdout


def test_history_that_is_written_anew_with_a_row_more_is_rolled_back(steps):
    anew = """rows = open("history.csv").read() if os.path.exists("history.csv") else ""
            with self.output()[0].open("w") as file:
                file.write(rows)"""
    steps.steps(
        HISTORY.replace("""with open("history.csv", "w" if trial("overwrite") else "a") as file:""", anew)
    )
    steps.cli("run", "Add", "--date", "2026-11-01")
    steps.arm("fail")
    assert steps.cli("run", "Add", "--date", "2026-11-02").status == 1
    assert steps.read("history.csv") == "1\n"


COMPILED = """
    import duckdb, polars, pyarrow.csv, sqlite3
    class Add(tw.TaskDay):
        def output(self):
            return [tw.LocalTarget("history"), tw.LocalTarget(f"{self.date_str}.done")]
        def run(self):
            days = polars.DataFrame({"day": range(self.period.start.day)})
            open("effect", "a").close()
            WRITE
            assert not trial("fail")
            self.output()[1].write_json("done")
"""


@pytest.mark.parametrize(
    "write",
    [
        'days.write_csv("history")',
        'pyarrow.csv.write_csv(days.to_arrow(), "history")',
        """duckdb.sql("COPY days TO 'history' (FORMAT csv)")""",
        'db = sqlite3.connect("history"); db.execute("CREATE TABLE IF NOT EXISTS t (v)"); '
        'db.execute("-- the day\\n/* one row */ INSERT INTO t VALUES (1)"); db.commit(); db.close()',
    ],
    ids=["polars", "pyarrow", "duckdb", "sqlite"],
)
def test_what_compiled_code_added_to_a_history_is_rolled_back(steps, write):
    steps.steps(COMPILED.replace("WRITE", write))
    assert steps.cli("run", "Add", "--date", "2026-11-01").status == 0
    before = (steps / "history").read_bytes()
    steps.arm("fail")
    assert steps.cli("run", "Add", "--date", "2026-11-02").status == 1
    assert (steps / "history").read_bytes() == before


def test_history_from_before_the_ledger_stays(steps):
    steps.steps(HISTORY)
    steps.write("history.csv", "1\n2\n")
    for day in "12":
        steps.write(f"2026-11-0{day}.done", "then")
    assert steps.cli("clean", "Add", "--date", "2026-11-02", "--yes").status == 1
    assert steps.cli("rerun", "Add", "--date", "2026-11-02").status == 3  # its source was never made
    steps.cli("run", "Source")
    steps.cli("run", "Add", *DAYS)
    assert sorted(steps.read("history.csv").split()) == ["1", "2", "2", "3"]


def test_tasks_of_one_graph_may_not_write_over_each_other(steps):
    steps.steps(HISTORY)
    steps.arm("overwrite")
    result = steps.cli("run", "Add", *DAYS)
    assert result.status == 1 and "both write history.csv" in result.stdout
    assert steps.read("history.csv") == "1\n"


def test_shared_file_is_cleaned_only_for_all_its_writers(steps):
    steps.steps(HISTORY)
    steps.cli("run", "Add", *DAYS)
    for day in "13":
        refused = steps.cli("clean", "Add", "--date", f"2026-11-0{day}", "--yes")
        assert refused.status == 1 and "history.csv: it is also written by Add(" in refused.stdout
        assert (steps / f"2026-11-0{day}.done").exists()
    assert steps.cli("clean", "Add", *DAYS, "--yes").status == 0
    assert not (steps / "history.csv").exists()
    assert steps.cli("restore", "Add", *DAYS).status == 0
    assert steps.read("history.csv").split() == ["1", "2", "3"]
    assert steps.cli("run", "Add", *DAYS).ran == []


DATABASE = """
    import sqlite3
    from contextlib import closing
    class Load(tw.Task):
        n = tw.IntParameter()
        def output(self):
            return tw.LocalTarget("shop.db")
        def complete(self):
            with sqlite3.connect("shop.db") as db:
                return bool(db.execute("SELECT 1 FROM t WHERE v = ?", [self.n]).fetchall())
        def run(self):
            if trial("read") or trial("undone"):
                db = sqlite3.connect("shop.db")
                db.execute("INSERT INTO t VALUES (-1)" if trial("undone") else "SELECT * FROM t").fetchall()
                db.rollback()
            if trial("wait"):
                gate("load")
                os.kill(os.getpid(), signal.SIGKILL) if trial("kill") else 1 / 0
            with closing(sqlite3.connect("shop.db")) as db, db:
                if trial("wipe"):
                    db.execute("DELETE FROM t")
                db.execute("INSERT INTO t VALUES (?)", [self.n])
            assert not trial("fail")
    class All(tw.WrapperTask):
        def requires(self):
            return [Load(n) for n in range(1, 31)]
"""


@pytest.fixture
def shop(steps):
    steps.steps(DATABASE)
    with closing(sqlite3.connect(steps / "shop.db")) as database, database:
        database.execute("CREATE TABLE t (v)")
    return steps


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("trial", ["untouched", "read", "undone", "kill"])
def test_row_of_another_program_survives_a_failure(shop, trial, journal):
    with closing(sqlite3.connect(shop / "shop.db")) as database:
        database.execute(f"PRAGMA journal_mode = {journal}")
    shop.arm("wait"), shop.arm(trial)
    running = shop.start("run", "Load", "--n", 1)
    shop.wait_at("load")
    with closing(sqlite3.connect(shop / "shop.db")) as database, database:
        database.execute("INSERT INTO t VALUES (99)")
    shop.open_gate("load")
    assert shop.finish(running).status != 0
    shop.disarm("wait")
    assert shop.cli("run", "Load", "--n", 1).status == 0
    assert rows(shop / "shop.db") == [1, 99]


@pytest.mark.parametrize("workers", [1, 2])
def test_rows_that_the_failed_task_committed_are_undone(shop, workers):
    shop.arm("fail")
    assert shop.cli("run", "Load", "--n", 1, "--workers", workers).status == 1
    assert rows(shop / "shop.db") == []


def test_trash_of_a_database_that_every_day_adds_to_is_bounded(shop):
    assert shop.cli("run", "All").status == 0
    assert len(os.listdir(shop / ".tidewheel/trash")) == 2
    shop.arm("wipe")
    shop.cli("run", "Load", "--n", 31)
    shop.disarm("wipe")
    for n in (32, 33, 34):
        shop.cli("run", "Load", "--n", n)
    (before_the_wipe,) = [
        v for v in shop.cli("restore", "--list", "--json").json["versions"] if v["why"] == "replaced"
    ]
    assert shop.cli("restore", "--version", before_the_wipe["version"]).status == 0
    assert rows(shop / "shop.db") == list(range(1, 31))


FOLDER = """
    class Source(Step):
        pass
    class Site(tw.Task):
        def requires(self):
            return Source()
        def output(self):
            return tw.LocalTarget("site")
        def run(self):
            ran(self)
            tw.LocalTarget("site/index.json").write_json("version 1")
"""


@pytest.mark.parametrize("way", ["run", "clean", "accepted", "never"])
def test_colleagues_notes_are_announced_and_never_expire(steps, way):
    steps.steps(FOLDER, 'rebuild_policy = "never"' if way == "never" else "")
    steps.cli("run", "Site")
    steps.write("site/notes.txt", "mine")
    if way in ("accepted", "never"):
        assert steps.cli("accept" if way == "accepted" else "run", "Site").ran == []
    words = {"run": ["run", "Site", "--quiet"], "clean": ["clean", "Site", "--yes"]}
    moved = steps.cli(*words.get(way, ["rerun", "Site", "--quiet"]))
    assert moved.status == 0 and not (steps / "site/notes.txt").exists()
    assert expire(steps, "--json").json["foreign_bytes"] > len("mine")
    follow_advice(steps, moved)
    assert steps.read("site/notes.txt") == "mine"
    steps.cli("rerun", "Site")
    assert expire(steps, "--json").json["foreign"] != []
    assert steps.cli("gc", "--drop-foreign", "--json").json["foreign"] == []
    assert os.listdir(steps / ".tidewheel/trash") == []


def test_files_that_a_desktop_drops_are_no_change(steps):
    steps.steps(FOLDER)
    steps.cli("run", "Site")
    for name in (
        ".DS_Store",
        "Thumbs.db",
        "desktop.ini",
        "._index.json",
        "~$index.xlsx",
        ".~lock.index.json#",
    ):
        steps.write(f"site/{name}", "view settings")
    assert "all fresh" in steps.cli("run", "Site").stdout


def test_output_with_no_way_back_is_not_rebuilt_unasked(steps):
    steps.chain("""
        class Table(tw.Target):
            def exists(self):
                return os.path.exists("table")
            def fingerprint(self):
                return open("table").read()
            def remove(self):
                os.remove("table")
        @tw.requires(Parse)
        class Load(tw.Task):
            def output(self):
                return Table()
            def run(self):
                ran(self)
                open("table", "x").write(self.input().open().read())
                assert not trial("fail")
    """)
    steps.cli("run", "Load")
    steps.edit("pipeline.py", '"v1:"', '"v2:"')
    held = steps.cli("run", "Load")
    assert (held.status, held.ran) == (3, ["Parse"]) and "removes it for good" in held.stdout
    steps.arm("fail")
    assert steps.cli("rerun", "Load").status == 1
    assert steps.read("table").startswith("v2")  # not even what a failure left is removed unasked
    steps.disarm("fail")
    assert steps.cli("rerun", "Load").status == 0


def test_old_periods_are_cleaned_and_retired_with_or_without_a_record(steps):
    steps.steps("""
        class Fetch(tw.TaskDay):
            def run(self):
                ran(self)
                self.output().write_json("page")
    """)
    steps.env["TIDEWHEEL_NOW"] = "2026-11-20T12:00+00:00"
    steps.cli("run", "Fetch", "--from", "2026-11-04", "--to", "2026-11-05")
    for day in ("2025-06-01", "2026-11-01", "2026-11-03", "2026-11-19"):
        steps.write(f"data/{day}/fetch.json", '"from before"')
    (steps / "data/2026-11-04/fetch.json").unlink()
    cleaned = steps.cli("clean", "Fetch", "--older-than", "2026-11-06", "--yes")
    assert "Cleaned 4 outputs" in cleaned.stdout
    assert [path.parent.name for path in (steps / "data").glob("*/*")] == ["2026-11-19"]
    assert steps.cli("run", "Fetch", "--from", "2026-11-01", "--to", "2026-11-06").ran == ["Fetch"]
    assert "nothing to clean" in steps.cli("clean", "Fetch", "--older-than", "2026-11-06").stdout
    assert expire(steps, "--json").json["versions"] == 4


NESTED = """
    class Part(Step):
        def output(self):
            return tw.LocalTarget("lake/part.txt")
        def text(self):
            trial("slow_part") and gate("part")
            return "5"
    class Lake(tw.ExternalTask):
        def output(self):
            return tw.LocalTarget("lake")
    @tw.requires(Lake)
    class Total(Step):
        def text(self):
            gate("total")
            return str(os.listdir("lake"))
    class Whole(tw.Task):
        def output(self):
            return tw.LocalTarget("lake")
        def run(self):
            pass
"""


@pytest.mark.parametrize("command", [["clean", "Part", "--yes"], ["restore", "Part"], ["rerun", "Part"]])
def test_change_to_a_file_waits_for_a_run_that_reads_its_folder(steps, command):
    steps.steps(NESTED)
    steps.cli("run", "Part")
    steps.write("lake/part.txt", "edited")
    steps.cli("rerun", "Part")
    reader = steps.start("run", "Total")
    steps.wait_at("total")
    changer = steps.start(*command)
    assert "waiting for run" in changer.stderr.readline()
    steps.open_gate("total")
    assert (reader.wait(), changer.wait(), steps.read("data/total.txt")) == (0, 0, "['part.txt']")


def test_cleaning_a_folder_waits_for_a_run_that_writes_in_it(steps):
    steps.steps(NESTED)
    steps.write("lake/old.txt", "old")
    steps.arm("slow_part")
    writer = steps.start("run", "Part")
    steps.wait_at("part")
    cleaner = steps.start("clean", "Whole", "--yes")
    assert "waiting for run" in cleaner.stderr.readline()
    steps.open_gate("part")
    assert (writer.wait(), cleaner.wait(), steps.read("lake/part.txt")) == (0, 0, "5")
