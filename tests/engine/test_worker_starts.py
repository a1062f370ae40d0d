"""Workers started in the default way, beside libraries that a plain fork would break."""

import json
import sys
from textwrap import dedent, indent

import pytest
from support.postgres import postgres, postgres_url  # noqa: F401

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are always spawned")

HEAD = """
import os, sys, tidewheel as tw
with open("imports.log", "a") as log:
    log.write("x")
del log
"""
TASKS = """
class Work(tw.Task):
    rebuild_policy = "auto"
    n = tw.IntParameter()
    def output(self):
        return tw.LocalTarget(f"data/{self.n}.json")
    def run(self):
        self.output().write_json([os.getpid(), VALUE])
class All(tw.WrapperTask):
    def requires(self):
        return [Work(n) for n in range(4)]
"""
BUILD = "assert tw.build([All()], workers=2)\nprint(os.getpid())\n"
POOL = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
"""
THREAD = """
import threading
threading.Thread(target=lambda: threading.Event().wait(), daemon=True).start()
"""
POLARS = """
import polars as pl
TABLE = pl.DataFrame({"a": [1, 2, 2] * 1000}).group_by("a").len()
"""
SUM = 'TABLE.lazy().group_by("a").sum().collect()["len"].sum()'


def source(top, value):
    return HEAD + dedent(top) + TASKS.replace("VALUE", value)


def results(project):
    """The processes, and the values."""
    pairs = [json.loads(path.read_text()) for path in sorted((project / "data").glob("*.json"))]
    return {pid for pid, _ in pairs}, [value for _, value in pairs]


def run(project, top, value, settings="workers = 2"):
    project.pipeline(source(top, value), settings)
    outcome = project.cli("run", "All")
    assert outcome.status == 0 and "one at a time" not in outcome.text, outcome.text
    return results(project)[1]


def run_script(project, text, *command):
    project.write("script.py", text)
    outcome = project.python(*command, "script.py")
    assert outcome.status == 0, outcome.text
    return outcome, int(outcome.stdout.split()[-1])


def imports(project):
    return len(project.read("imports.log"))


GENERATORS = """
import random, numpy as np, pandas as pd
random.seed(SEED), np.random.seed(SEED)
rng, kept = np.random.default_rng(SEED), {"own": random.Random(SEED)}
"""
DRAWS = "[pd.Series(range(999)).sample(9).tolist(), random.random(), rng.random(), kept['own'].random()]"


def draws_of_two_builds(project, top):
    builds = """
        import json, shutil
        for _ in range(2):
            AGAIN
            assert tw.build([All()], workers=2)
            print(json.dumps([Work(n).output().read_json()[1] for n in range(4)]), file=open("draws", "a"))
            shutil.rmtree("data")
        print(0)
    """
    again = "random.seed(7), np.random.seed(7); rng = np.random.default_rng(7); kept['own'].seed(7)"
    run_script(project, source(top, DRAWS) + dedent(builds).replace("AGAIN", again if "7" in top else ""))
    return [json.loads(line) for line in project.read("draws").splitlines()]


def are_all_different(draws):
    return all(len(set(map(str, column))) == len(draws) for column in zip(*draws, strict=True))


def test_tasks_and_builds_draw_differently(project):
    first, second = draws_of_two_builds(project, GENERATORS.replace("SEED", "None"))
    assert are_all_different(first + second)


def test_generators_that_only_functions_hold_draw_differently(project):
    script = """
        import functools, json, random, numpy as np, tidewheel as tw
        cached = functools.cache(random.Random)
        uniform, integers = random.Random().uniform, np.random.default_rng().integers
        def by_default(own=random.Random()):
            return own.random()
        def main():
            rng, _ = np.random.default_rng(), cached()
            class Draw(tw.Task):
                n = tw.IntParameter()
                def output(self):
                    return tw.LocalTarget(f"out/{self.n}")
                def run(self):
                    drawn = [rng.random(), cached().random(), uniform(0, 1), int(integers(2**60)), by_default()]
                    self.output().write_json(drawn)
            tw.build([Draw(n) for n in range(6)], workers=3)
        main()
    """
    project.write("script.py", script)
    assert project.python("script.py").status == 0
    assert are_all_different([json.loads(project.read(f"out/{n}")) for n in range(6)])


def test_a_seed_repeats_the_draws(project):
    import random

    first, second = draws_of_two_builds(project, GENERATORS.replace("SEED", "7"))
    assert first == second and are_all_different(first)
    assert first[0][1] == random.Random(7).random()


def test_a_seed_gives_the_same_draws_however_workers_start(project):
    top, value = "import random\nrandom.seed(3)\nown = random.Random(4)\n", "[random.random(), own.random()]"
    forked = run(project, top, value)
    for path in (project / "data").glob("*.json"):
        path.unlink()
    run_script(project, source(top + THREAD, value) + BUILD)
    assert results(project)[1] == forked and are_all_different(forked)


def test_a_project_with_numpy_a_log_and_a_ledger_on_a_server_is_forked(project, postgres_url):  # noqa: F811
    top = "import logging, numpy\nlogging.basicConfig(filename='own.log')\nnumpy.ones((300, 300)) @ numpy.ones(300)"
    assert run(project, top, "1", f'workers = 2\nledger = "{postgres_url}"') == [1] * 4
    assert imports(project) == 1


def test_polars_and_duckdb_at_import(project):
    top = POLARS + "import duckdb\nduckdb.sql('SELECT 1').fetchall()"
    value = f"[{SUM}, duckdb.sql('SELECT count(*) FROM range(500000)').fetchall()[0][0]]"
    assert run(project, top, value) == [[3000, 500000]] * 4


def test_a_timeout_after_a_task_that_started_threads(project):
    top = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        class Timed:
            def __get__(self, task, cls):
                return 60 * bool(task and task.n)
    """
    project.pipeline(source(top, "pool.submit(int, 5).result()") + "Work.worker_timeout = Timed()")
    assert project.cli("run", "All").status == 0
    pids, values = results(project)
    assert (len(pids), values) == (2, [5] * 4)


ENGINE = """
import sqlalchemy
engine = sqlalchemy.create_engine("URL")
def backend():
    with engine.connect() as connection:
        return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
backend()
"""


@pytest.mark.parametrize("is_script", [False, True])
def test_each_worker_has_its_own_database_connection(project, postgres_url, is_script):  # noqa: F811
    top = ENGINE.replace("URL", postgres_url.replace("postgresql:", "postgresql+psycopg:"))
    if is_script:
        run_script(project, source(top, "backend()") + BUILD)
    else:
        run(project, top, "backend()")
    pids, backends = results(project)
    assert len(pids) == len(set(backends)) == 2


def test_a_file_open_since_import_is_not_shared(project):
    project.write("lines.txt", "first\n")
    run(project, "file = open('lines.txt', 'rb', 0)", "file.read().decode()")
    assert results(project)[1].count("first\n") == 2


def test_values_that_an_import_does_not_repeat(project):
    values = run(project, POOL + "import uuid\nRUN = uuid.uuid4()", "RUN.hex")
    assert len(set(values)) == 1 and imports(project) == 3


def test_what_a_fresh_worker_reads_is_seen(project):
    top = POOL + "from functools import cache\n@cache\ndef rate():\n    return open('rate.sql').read()"
    project.write("rate.sql", "1")
    assert run(project, top, "rate()") == ["1"] * 4
    project.write("rate.sql", "22")
    assert run(project, top, "rate()") == ["22"] * 4


@pytest.mark.parametrize("is_script", [False, True])
def test_a_fresh_worker_is_stopped_before_a_side_effect(project, is_script):
    def build(value):
        text = source(THREAD, value).replace('rebuild_policy = "auto"', "def requires(self): return Base()")
        text += dedent("""
            class Base(tw.Task):
                def output(self):
                    return tw.LocalTarget("base.json")
                def run(self):
                    self.output().write_json(1)
        """)
        if is_script:
            return run_script(project, text + "tw.build([All()], workers=2)\nprint(0)")[0]
        project.pipeline(text, "workers = 2")
        return project.cli("run", "All")

    project.write("outbox", "")
    build("1")
    outcome = build("open('outbox', 'a').write('sent')")
    assert "stopped before appending to outbox" in outcome.text and "one at a time" not in outcome.text
    assert results(project)[1] == [1] * 4 and not project.read("outbox")


def test_a_script_without_a_guard_runs_once(project):
    text = source(POLARS, f"[{SUM}, Shade.DARK.value, self.twice, open('rate.sql').read()]") + dedent("""
        import enum, functools
        class Shade(enum.Enum):
            DARK = "dark"
        Work.twice = functools.cached_property(lambda self: self.n * 2)
        Work.twice.__set_name__(Work, "twice")
        @Work.event_handler(tw.Event.SUCCESS)
        def told(task):
            print("told", task.n)
    """)
    project.write("rate.sql", "1")
    outcome, parent = run_script(project, text + BUILD)
    pids, values = results(project)
    assert values == [[3000, "dark", n * 2, "1"] for n in range(4)]
    assert len(pids - {parent}) == 2 and imports(project) == 1 and outcome.stdout.count("told") == 4


@pytest.mark.parametrize("command", [(), ("-m", "tidewheel", "exec")])
def test_a_guarded_script_keeps_what_it_assigned(project, command):
    project.write("options.py", "LIMITS = {'rows': 1}\nNAME = 'unset'")
    top = POOL + "import options\nfrom options import LIMITS\nDAY = None"
    main = "DAY, LIMITS['rows'], options.NAME, Work.unit = 'monday', 5, 'set', 'kg'\n" + BUILD
    value = "[pool.submit(int, 5).result(), DAY, LIMITS['rows'], options.NAME, self.unit]"
    text = source(top, value) + 'if __name__ == "__main__":\n' + indent(main, "    ")
    _, parent = run_script(project, text, *command)
    pids, values = results(project)
    assert values == [[5, "monday", 5, "set", "kg"]] * 4 and len(pids - {parent}) == 2


@pytest.mark.parametrize("guard", ["", 'if __name__ == "__main__": '])
def test_a_luigi_script(project, guard):
    text = """
        import json, luigi
        class Work(luigi.Task):
            n = luigi.IntParameter()
            def output(self):
                return luigi.LocalTarget(f"data/{self.n}.json")
            def run(self):
                with self.output().open("w") as file:
                    json.dump([os.getpid(), self.n], file)
        @Work.event_handler(luigi.Event.SUCCESS)
        def told(task):
            print("told", task.n)
    """
    build = "print(luigi.build([Work(0), Work(1)], workers=2, local_scheduler=True), os.getpid())"
    outcome, parent = run_script(
        project, HEAD + THREAD + dedent(text) + guard + build, "-m", "tidewheel", "exec"
    )
    pids, values = results(project)
    assert values == [0, 1] and outcome.stdout.count("told") == 2, outcome.text
    assert len(pids - {parent}) == 2, outcome.text


def test_classes_made_in_a_function_yield_each_other(project):
    text = """
        def main(word):
            class Inner(tw.Task):
                rebuild_policy = "auto"
                def output(self):
                    return tw.LocalTarget("data/inner.json")
                def run(self):
                    self.output().write_json([os.getpid(), word + open("rate.sql").read()])
            class Outer(tw.Task):
                rebuild_policy = "auto"
                def output(self):
                    return tw.LocalTarget("data/outer.json")
                def run(self):
                    self.output().write_json((yield Inner()).read_json())
            assert tw.build([Outer()], workers=2)
        main("rate ")
        print(os.getpid())
    """
    for rate in ("1", "22"):
        project.write("rate.sql", rate)
        _, parent = run_script(project, HEAD + THREAD + dedent(text))
        pids, values = results(project)
        assert values == [f"rate {rate}"] * 2 and parent not in pids


def test_a_sandbox_stays_fenced_where_a_fork_is_unsafe(project):
    project.write("tidewheel.toml", "")
    project.write("data/real.txt", "precious")
    text = source(
        THREAD + "REAL = os.path.abspath('data/real.txt')", "open(REAL, 'w').write('lost')"
    ) + dedent("""
        from tidewheel.testing import sandbox
        with sandbox(workers=2):
            assert not tw.build([All()])
        print(0)
    """)
    outcome, _ = run_script(project, text)
    assert "outside the sandbox" in outcome.text
    assert project.read("data/real.txt") == "precious"


def test_options_that_a_script_set_in_libraries(project):
    top = (
        THREAD
        + "import decimal, pandas as pd\ndecimal.getcontext().prec = 3\npd.set_option('display.precision', 2)"
    )
    value = "[str(decimal.Decimal(1) / 3), pd.Series([1 / 3]).to_string(index=False)]"
    _, parent = run_script(project, source(top, value) + BUILD)
    pids, values = results(project)
    assert values == [["0.333", "0.33"]] * 4 and parent not in pids


def test_a_retry_draws_other_numbers(project):
    top = """
        import random
        def draw():
            print(random.random(), file=open("draws", "a"))
            raise ValueError
    """
    project.pipeline(source(top, "draw()"), "workers = 2\nretry_count = 1\nretry_delay = 0")
    assert project.cli("run", "All").status == 1
    assert len(set(project.read("draws").split())) == 8


def test_a_notebook(project):
    project.write("cell.txt", source(THREAD + "WORD = 'cell'", "WORD") + BUILD)
    text = """
        from IPython.core.interactiveshell import InteractiveShell
        InteractiveShell.instance().run_cell(open("cell.txt").read(), store_history=True).raise_error()
    """
    project.env["IPYTHONDIR"] = str(project / "ipython")
    outcome = project.python("-c", dedent(text))
    pids, values = results(project)
    assert values == ["cell"] * 4 and len(pids - {int(outcome.stdout.split()[-1])}) == 2


@pytest.mark.parametrize(
    ("top", "value"),
    [
        (POOL, "pool.submit(int, 5).result()"),
        (THREAD + "import multiprocessing\nshared = multiprocessing.Value('i', 5)", "shared.value"),
        (
            THREAD + "import duckdb\nduckdb.execute('CREATE TABLE t AS SELECT 5')",
            "duckdb.execute('FROM t').fetchall()[0][0]",
        ),
        (
            THREAD + "import unittest.mock\nunittest.mock.patch('os.getlogin', lambda: 5).start()",
            "os.getlogin()",
        ),
    ],
)
def test_what_cannot_travel_runs_in_the_calling_process(project, top, value):
    outcome, parent = run_script(project, source(top, value) + BUILD)
    assert results(project) == ({parent}, [5] * 4)
    assert outcome.stderr.count("Work runs one at a time, in this process") == 1


def test_what_cannot_travel_is_still_timed(project):
    text = source(POOL, "pool.submit(int, 5).result()") + "Work.worker_timeout = 0.3\n"
    outcome, _ = run_script(project, text + "assert not tw.build([Work(0)])\nprint(0)")
    assert "may hang until its worker_timeout" in outcome.stderr and "stopped after 0.3 s" in outcome.text


def test_a_database_that_only_one_process_may_open(project):
    top = "import duckdb\ndatabase = duckdb.connect('own.duckdb')"
    project.pipeline(source(top, "database.sql('SELECT 5').fetchall()[0][0]"), "workers = 2")
    outcome = project.cli("run", "All")
    assert outcome.status == 0 and "in this process" in outcome.stderr, outcome.text
    assert results(project)[1] == [5] * 4


JOB = """
import random
own = random.Random()
class Lines(tw.ExternalTask):
    def output(self):
        return [tw.LocalTarget("a.txt"), tw.LocalTarget("b.txt")]
class Job(tw.TaskDayHadoop):
    n_reduce_tasks = 2
    def requires(self):
        return Lines()
    def output(self):
        return tw.LocalTarget("out")
    def mapper(self, line):
        yield line, VALUE
    def reducer(self, key, values):
        yield key, [os.getpid(), own.random(), *values]
"""


@pytest.mark.parametrize(
    ("top", "value", "is_guarded", "is_apart"),
    [
        ("", "5", False, True),
        (POOL, "pool.submit(int, 5).result()", True, True),
        (THREAD, "5", False, True),
        (POOL, "pool.submit(int, 5).result()", False, False),
    ],
    ids=["forked", "imported", "copied", "kept"],
)
def test_the_processes_of_a_mapreduce_job(project, top, value, is_guarded, is_apart):
    for name in "ab":
        project.write(f"{name}.txt", "".join(f"{name}{n}\n" for n in range(10)))
    project.write("tidewheel.toml", "[mapreduce]\nprocesses = 2")
    main = """
        assert tw.build([Job("2024-09-02")])
        import json
        print(json.dumps([row for _, row in tw.TargetUtils.mr_read("out")]), file=open("rows", "w"))
        print(os.getpid())
    """
    main = 'if __name__ == "__main__":' + main if is_guarded else dedent(main)
    _, parent = run_script(project, HEAD + top + JOB.replace("VALUE", value) + main)
    pids, drawn, values = zip(*json.loads(project.read("rows")), strict=True)
    assert len(set(drawn)) == 20 and set(values) == {5}
    assert len(set(pids) - {parent}) == (2 if is_apart else 0)
