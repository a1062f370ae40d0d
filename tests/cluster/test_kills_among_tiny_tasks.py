"""Tiny tasks travel to a worker together. A kill still costs no more side effects than in the local pool."""

import signal
from collections import Counter

import pytest

pytestmark = pytest.mark.xdist_group("cluster")

PIPELINE = """
import os, time
import psutil
from pathlib import Path
from tidewheel.running import trusted

def strike():
    "Signal the run, or the Dask worker above this process, as the test has asked."
    if trial("strike"):
        with trusted():
            pid, number = map(int, Path("strike.trial").read_text().split())
            os.remove("strike.trial")
            os.kill(pid, number)
        time.sleep(60)

class Mail(tw.Task):
    n = tw.IntParameter()
    may_have_side_effects = {declared}

    def output(self):
        return tw.LocalTarget(f"done/{{self.n}}")

    def run(self):
        if self.n == 45:
            strike()
        if self.n == 45 and trial("slow"):
            time.sleep(0.5)  # by when the worker has handed back those behind it
            gate("slow")
        if self.n >= {first_effect}:
            with open("sent.txt", "a") as file:
                file.write(f"{{self.n}}\\n")
        self.output().write_json(self.n)

class All(tw.WrapperTask):
    def requires(self):
        return [Mail(n) for n in range(60)]

class Add(tw.Task):
    def output(self):
        return [tw.LocalTarget("history.csv"), tw.LocalTarget("added")]

    def run(self):
        with open("history.csv", "a") as file:
            file.write("today\\n")
        strike()
        self.output()[1].write_json("done")

class Rows(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("rows.csv")

@tw.requires(Rows)
class Fix(tw.Task):
    may_edit_inputs = True

    def run(self):
        Path("rows.csv").write_text("half")
        raise OSError("No room")

class Pack(tw.Task):
    def output(self):
        return tw.LocalTarget("packed.txt")

    def run(self):
        with self.output().temporary_path() as path:
            Path(path).write_text(Path("inbox.txt").read_text())
            os.remove("inbox.txt")
            strike()
"""


@pytest.fixture
def worker(_cluster, project):
    """The only one."""
    _cluster.man(1)
    project.env["TIDEWHEEL_EXECUTOR"] = _cluster.url
    project.pipeline(PIPELINE.format(declared=None, first_effect=0))
    return _cluster.workers[0]


def struck(project, task, cluster=None, number=signal.SIGKILL):
    """With a cluster its worker is the victim, and is replaced."""
    victim = cluster and cluster.workers[0]
    run = project.start("run", task)
    project.write("strike.trial", f"{(victim or run).pid} {number}")
    if victim:
        victim.wait()
        cluster.man(1)
    assert project.finish(run).status != 0
    project.env = {}


@pytest.mark.parametrize(
    ("victim", "number", "declared", "first_effect"),
    [
        ("run", signal.SIGKILL, True, 0),
        ("run", signal.SIGKILL, None, 40),
        ("run", signal.SIGINT, None, 0),
        ("worker", signal.SIGKILL, None, 0),
    ],
)
def test_no_finished_side_effect_is_repeated(
    project, worker, _cluster, victim, number, declared, first_effect
):
    project.pipeline(PIPELINE.format(declared=declared, first_effect=first_effect))
    struck(project, "All", _cluster if victim == "worker" else None, number)
    after = project.cli("run", "All", "--json")
    held = [45] if declared else []
    assert Counter(map(int, project.read("sent.txt").split())) == Counter(
        set(range(first_effect, 60)) - {*held}
    )
    assert sum(task["state"] == "held" and task["family"] == "Mail" for task in after.json["tasks"]) == len(
        held
    )


def test_tasks_that_wait_for_a_lost_worker_go_to_the_next(project, worker, _cluster):
    project.pipeline(PIPELINE.format(declared=None, first_effect=99))
    project.arm("slow")
    run = project.start("run", "All", "--json")
    project.wait_at("slow")
    worker.kill()
    worker.wait()
    _cluster.man(1)
    assert [task["state"] for task in project.finish(run).json["tasks"]].count("failed") == 1


def test_a_line_that_was_added_just_before_a_kill_is_not_added_twice(project, worker):
    project.write("history.csv", "yesterday\n")
    struck(project, "Add")
    assert project.cli("run", "Add").status == 0
    assert project.read("history.csv") == "yesterday\ntoday\n"


def test_work_whose_source_was_deleted_just_before_a_kill_is_kept(project, worker):
    project.write("inbox.txt", "the only copy")
    struck(project, "Pack")
    project.cli("gc", "--trash-days", "0")
    [version] = project.cli("restore", "--list", "--json").json["versions"]
    project.cli("restore", "--version", version["version"])
    assert project.read("packed.txt") == "the only copy"


def test_what_a_worker_puts_in_the_trash_is_in_the_run_s_own(project, worker):
    project.write("rows.csv", "whole")
    assert (project.cli("run", "Fix").status, project.read("rows.csv")) == (1, "whole")
