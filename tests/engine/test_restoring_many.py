"""Versions that come back together, in one transaction, end as they would one by one."""

import json
from functools import partial

import pytest

CHAIN = """
STEP = 1

class Total(tw.TaskDay):
    first_period, rebuild_policy = "2026-09-01", "auto"

    def requires(self):
        return self.pre_task_by_self

    def run(self):
        ran(self)
        self.output().write_json(STEP + (0 if self.is_reach_the_edge else self.input().read_json()))
"""
DAYS = ("Total", "--from", "2026-09-01", "--to", "2026-09-20")


def totals(project):
    return [json.loads(project.read(f"data/2026-09-{day:02}/total.json")) for day in range(1, 21)]


def rebuilt(project, source, *words):
    project.pipeline(source)
    assert project.cli("run", *words).status == 0
    project.edit("pipeline.py", "STEP = 1", "STEP = 100")
    return project.cli("run", *words, "--json").json["run"]


def test_a_chain_that_comes_back_is_fresh(quick):
    run = rebuilt(quick, CHAIN, *DAYS)
    assert quick.cli("restore", "--run", run, "--yes").status == 0
    assert totals(quick) == list(range(1, 21))
    assert quick.cli("run", *DAYS).ran == []
    versions = quick.cli("restore", "--list", "--json").json["versions"]
    assert len(versions) == 20 and "does not expire" not in quick.cli("restore", "--list").stdout


def stop_at_the_tenth(error):
    from tidewheel.engine.safety import trash

    take, calls = trash.take, []

    def failing(output, slot):
        calls.append(slot)
        if len(calls) == 10:
            raise error
        return take(output, slot)

    trash.take = failing


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (OSError("No room"), 1)])
def test_what_came_back_before_a_stop_is_on_record(quick, error, status):
    run = rebuilt(quick, CHAIN, *DAYS)
    stopped = quick.commands.run(
        "restore", "--run", run, "--yes", folder=quick.root, prepare=partial(stop_at_the_tenth, error)
    )
    assert stopped.status == status
    assert totals(quick) == [*range(1, 10), *range(1000, 2001, 100)]
    assert len(quick.cli("restore", "--list", "--json").json["versions"]) <= 21  # with the one under way
    again = quick.cli("restore", "--run", run, "--yes")
    assert again.status == 0 and "what 9 tasks had before is back already" in again.stdout
    assert totals(quick) == list(range(1, 21)) and quick.cli("run", *DAYS).ran == []


FOLDER = """
STEP = 1

class Part(tw.Task):
    n = tw.IntParameter()
    rebuild_policy = "auto"

    def output(self):
        return tw.LocalTarget(f"parts/{self.n}.json")

    def run(self):
        self.output().write_json(self.n * STEP)

class Parts(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("parts")

class Sum(tw.Task):
    def requires(self):
        return [Part(n) for n in range(1, 6)], Parts()

    def output(self):
        return tw.LocalTarget("sum.json")

    def run(self):
        ran(self)
        self.output().write_json(sum(part.read_json() for part in self.input()[0]))
"""


def test_a_folder_around_restored_files_is_looked_at_afresh(quick):
    quick.write("parts/notes.txt", "by hand")
    run = rebuilt(quick, FOLDER, "Sum")
    assert quick.cli("restore", "--run", run, "--yes").status == 0
    after = quick.cli("run", "Sum")
    assert (after.status, after.ran, json.loads(quick.read("sum.json"))) == (0, [], 15)
