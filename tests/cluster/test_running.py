"""Tasks of every kind on a cluster, and the workers that are refused."""

import os
import sys

import pytest
import trustme
from support.project import Project, wait_until
from support.servers import free_port

pytestmark = pytest.mark.xdist_group("cluster")

WRITER = """
import os

class Writer(tw.Task):
    def output(self):
        return tw.LocalTarget(f"{self.task_id if self.param_kwargs else self.task_family}.txt")
    def write(self, text):
        with self.output().open("w") as f:
            f.write(str(text))
"""
HELLO = f"""{WRITER}
class Hello(Writer):
    rebuild_policy = "auto"
    def run(self):
        ran(self)
        self.write("first")
"""


def test_what_tasks_read_on_the_workers_is_recorded(project, cluster):
    project.write("q.sql", "1")
    project.write("rates.csv", "1")
    project.pipeline(
        f"""{WRITER}
import functools

@functools.cache
def query():
    return open("q.sql").read()

class Query(Writer):
    n = tw.IntParameter()
    rebuild_policy = "auto"
    def run(self):
        ran(self)
        self.write(query())

class Lookup(Writer):
    rebuild_policy = "auto"
    def run(self):
        self.write(open("rates.csv").read())

class All(tw.WrapperTask):
    def requires(self):
        return [Lookup(), *map(Query, range(6))]
"""
    )
    assert project.cli("run", "All").status == 0
    project.write("q.sql", "2")
    project.write("rates.csv", "2")
    again = project.cli("run", "All", "--json")
    assert (again.ran, again.states["Lookup"]) == (["Query"] * 6, "held")


def test_yields_async_settings_and_many_quick_tasks(project, cluster):
    project.pipeline(
        f"""{WRITER}
import asyncio, psutil

class Shop(tw.Config):
    factor = tw.IntParameter(default=1)

class Leaf(Writer):
    n = tw.IntParameter()
    async def run(self):
        ran(f"Leaf{{self.n}} on {{psutil.Process().parents()[1].pid}}")
        await asyncio.sleep(0)
        self.write(self.n * Shop().factor)

class Sum(Writer):
    def run(self):
        ran(self)
        first = yield [Leaf(n) for n in range(100)]
        second = yield Leaf(100)
        self.write(sum(int(open(target.path).read()) for target in [*first, second]))
"""
    )
    result = project.cli("run", "Sum", "--Shop-factor", 2)
    assert result.status == 0, result.text
    assert project.read("Sum.txt") == "10100"
    assert len(result.ran) == len({line.split()[0] for line in result.ran}) == 102
    assert {int(line.split()[-1]) for line in result.ran[1:]} == {worker.pid for worker in cluster.workers}
    assert not list(project.root.glob(".tw-tmp-*"))


def test_messages_and_logs_arrive_while_a_task_runs(project, cluster):
    project.pipeline(
        """
        import os

        class Talk(tw.Task):
            key = tw.SecretParameter()
            def run(self):
                print("early, with", self.key)
                self.set_status_message("half way")
                gate("talk")
                os.system("echo late")
                self.set_status_message("giving up")
                raise ValueError("no luck")
        """
    )
    run = project.start("run", "Talk", "--key", "hush-hush")
    wait_until(lambda: [log for log in project.root.glob(".tidewheel/logs/*/*.log") if log.read_text()])
    wait_until(
        lambda: any("half way" in j.read_text() for j in project.root.glob(".tidewheel/runs/*.journal"))
    )
    project.open_gate("talk")
    result = project.finish(run)
    assert result.status == 1 and "ValueError: no luck" in result.text and "giving up" in result.text
    (log,) = project.root.glob(".tidewheel/logs/*/*.log")
    assert log.read_text() == "early, with ***\nlate\n"


def test_a_timeout_or_a_crash_fails_one_task_and_spares_the_workers(project, cluster):
    project.pipeline(
        f"""{HELLO}
class Stuck(tw.Task):
    worker_timeout = 0.3
    def run(self):
        gate("never")

class Crash(tw.Task):
    def run(self):
        os._exit(7)

class All(tw.WrapperTask):
    def requires(self):
        return [Stuck(), Crash(), Hello()]
"""
    )
    result = project.cli("run", "All", "--json")
    assert [result.states[name] for name in ("Stuck", "Crash", "Hello")] == ["failed", "failed", "ran"]
    assert "stopped after 0.3 s" in result.text and "exit status 7" in result.text
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def test_workers_serve_edited_code_and_other_projects(project, cluster, tmp_path_factory):
    other = Project(tmp_path_factory.mktemp("other"))
    other.pipeline(HELLO.replace("first", "another's"))
    project.pipeline(HELLO)
    runs = [each.start("run", "Hello", "--executor", cluster.url) for each in (project, other)]
    assert [project.finish(run).status for run in runs] == [0, 0]
    project.edit("pipeline.py", "first", "second")
    assert project.cli("run", "Hello").ran == ["Hello"]
    assert (project.read("Hello.txt"), other.read("Hello.txt")) == ("second", "another's")


@pytest.mark.parametrize("guard", ['if __name__ == "__main__": ', ""])
def test_a_script_that_defines_its_own_tasks(project, cluster, guard):
    project.pipeline(f"{HELLO}\n{guard}raise SystemExit(not tw.build([Hello()]))")
    (project / "tidewheel.toml").unlink()
    result = project.python("pipeline.py")
    if guard:
        assert (result.status, result.ran) == (0, ["Hello"]), result.text
    else:
        assert result.ran == [] and "Importing it starts a run" in result.text


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        (HELLO.replace("first", "older"), "It has other code for Hello"),
        ("import absent", "No module named 'absent'"),
    ],
    ids=["other", "broken"],
)
def test_a_worker_with_other_code_is_refused(project, cluster, tmp_path_factory, theirs, message):
    ours, installed = (Project(tmp_path_factory.mktemp("installed")) for _ in range(2))
    ours.pipeline(HELLO)
    installed.pipeline(theirs)
    project.env["PYTHONPATH"] = str(ours.root)
    project.write("Hello.txt", "old")
    with cluster.environment(only_one=True, PYTHONPATH=str(installed.root)):
        result = project.cli("rerun", "Hello", "--module", "pipeline")
    assert (result.status, result.ran) == (2, [])
    assert message in result.text and "more)" not in result.text
    assert project.read("Hello.txt") == "old" and not (project / ".tidewheel/trash").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_the_outputs_is_refused(project, cluster):
    descriptor = os.open(project.root, os.O_RDONLY)
    folder = f"/proc/self/fd/{descriptor}"  # a path that means this folder only in the run's own process
    project.pipeline(HELLO.replace('LocalTarget(f"', f'LocalTarget(f"{folder}/'))
    result = project.cli("run", "Hello", pass_fds=[descriptor])
    os.close(descriptor)
    assert (result.status, result.ran) == (2, [])
    assert f"cannot see the outputs in {folder}" in result.text


def test_outputs_that_depend_on_a_workers_environment(project, cluster):
    project.pipeline(
        HELLO.replace('LocalTarget(f"', """LocalTarget(os.environ.get("SCRATCH", "") + f\"""")
        + "\nclass Yielder(tw.Task):\n    def run(self):\n        yield Hello()"
    )
    with cluster.environment(SCRATCH="theirs/"):
        known, yielded = project.cli("run", "Hello"), project.cli("run", "Yielder")
    assert (known.status, known.ran) == (2, []) and "theirs/Hello.txt" in known.text
    assert yielded.status == 1 and "which this host cannot see" in yielded.text


def test_no_workers_no_scheduler_and_no_url(project, scheduler_alone):
    project.pipeline(HELLO, "executor_grace = 1")
    cases = [
        (scheduler_alone.url, 1, "has no workers"),
        (f"dask://127.0.0.1:{free_port()}", 1, "cannot be reached"),
        ("ray://127.0.0.1", 2, "must be dask://host:port"),
    ]
    for url, status, message in cases:
        result = project.cli("run", "Hello", "--executor", url)
        assert (result.status, result.ran) == (status, [])
        assert message in result.text and "Traceback" not in result.text


def test_a_cluster_behind_tls(project, tls_cluster):
    project.pipeline(HELLO, f'executor = "{tls_cluster.url}"')
    trustme.CA().cert_pem.write_to_path(project / "other.pem")
    authority = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE"
    cases = [
        ({}, 2, f"Set {authority}"),
        ({**tls_cluster.tls, authority: "absent.pem"}, 2, "cannot be loaded from absent.pem"),
        ({**tls_cluster.tls, authority: "other.pem"}, 1, "certificate verify failed"),
        (tls_cluster.tls, 0, "Ran 1 task"),
    ]
    for project.env, status, message in cases:
        result = project.cli("run", "Hello")
        assert (result.status, result.ran) == (status, [] if status else ["Hello"]), result.text
        assert message in result.text and "Traceback" not in result.text


def test_an_unasked_rebuild_is_stopped_on_a_worker_before_its_side_effect(project, cluster):
    project.pipeline(
        f"""{HELLO}
@tw.requires(Hello)
class Report(Writer):
    def run(self):
        self.write("plain")
"""
    )
    assert project.cli("run", "Report").status == 0
    project.edit("pipeline.py", 'self.write("plain")', 'self.write(open("audit.csv", "a").write("sent"))')
    held = project.cli("run", "Report")
    assert held.status == 3
    assert "stopped before appending to audit.csv" in held.stdout
    assert project.read("Report.txt") == "plain"
    assert not (project / "audit.csv").exists()


def test_a_slow_task_among_quick_ones_holds_none_of_them_back(project, cluster):
    project.pipeline(
        f"""{WRITER}
class Step(Writer):
    n = tw.IntParameter()
    def run(self):
        ran(str(self.n))
        if self.n == 40:
            gate("slow")
        self.write(self.n)

class Others(Writer):
    def requires(self):
        return [Step(n) for n in range(80) if n != 40]
    def run(self):
        self.write("all")

class All(tw.WrapperTask):
    def requires(self):
        return [*map(Step, range(80)), Others()]
"""
    )
    run = project.start("run", "All")
    wait_until((project / "Others.txt").exists)
    project.open_gate("slow")
    result = project.finish(run)
    assert (result.status, sorted(map(int, result.ran))) == (0, list(range(80)))
