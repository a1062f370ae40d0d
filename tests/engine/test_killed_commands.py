"""A `restore` or `clean` that is killed leaves each task as it was, or as it should be."""

import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from functools import partial
from itertools import count

import pytest
from support.forked import KILLED
from support.project import QuickProject

PIPELINE = """
import os
from pathlib import Path

WORD = "old"

class Report(tw.TaskDay):
    rebuild_policy = "auto"

    def output(self):
        return [tw.LocalTarget(f"out/{self.date_str}.txt"), tw.LocalTarget(f"out/{self.date_str}")]

    def run(self):
        ran(self)
        os.makedirs(self.output()[1].path)
        for path in (self.output()[0].path, f"{self.output()[1].path}/rows.csv"):
            Path(path).write_text(WORD)
"""
DAYS = ("Report", "--from", "2026-01-01", "--to", "2026-01-03")
STRIDE = int(os.environ.get("KILL_STRIDE", 11))  # with 1, every step is tried


def die_at(step):
    """After that many changes to the disk or the ledger."""
    steps = count()

    def watch(frame, event, function):
        if event == "c_return":
            is_commit = function.__name__ == "execute" and frame.f_locals.get("sql") == "COMMIT"
            is_move = function in (os.replace, os.rename, os.rmdir)
            if (is_commit or is_move) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


def die_after_putting_back(times):
    from tidewheel.engine.safety import trash

    put_back, calls = trash.put_back, count(1)

    def dying(*arguments):
        put_back(*arguments)
        if next(calls) == times:
            os.kill(os.getpid(), signal.SIGKILL)

    trash.put_back = dying


@pytest.fixture
def rebuilt(tmp_path, commands):
    project = QuickProject(tmp_path / "start", commands)
    project.pipeline(PIPELINE)
    project.cli("run", *DAYS)
    project.edit("pipeline.py", '"old"', '"new"')
    project.run = project.cli("run", *DAYS, "--json").json["run"]
    return project


def killed_copies(project, *words):
    for step in count(STRIDE // 2, STRIDE):
        copy = QuickProject(
            shutil.copytree(project.root, project.root.with_name(str(step))), project.commands
        )
        if project.commands.run(*words, folder=copy.root, prepare=partial(die_at, step)).status != KILLED:
            assert step > STRIDE
            return
        with closing(sqlite3.connect(copy / ".tidewheel/ledger.sqlite")) as ledger:
            [(ended,)] = ledger.execute("SELECT COUNT(ended) FROM runs")
        if ended == 2:  # else it had done all but exit
            yield copy


def words_in(project, folder="out"):
    return [path.read_text() for path in sorted((project / folder).rglob("*"), key=str) if path.is_file()]


def listed(project):
    return [(v["why"], v["expires"]) for v in project.cli("restore", "--list", "--json").json["versions"]]


@pytest.mark.parametrize("by", ["task", "run"])
def test_a_restore_that_is_repeated_ends_as_if_never_killed(rebuilt, by):
    words = ("restore", *(DAYS if by == "task" else ("--run", rebuilt.run, "--yes")))
    for project in killed_copies(rebuilt, *words):
        assert project.cli(*words).status == 0
        assert words_in(project) == ["old"] * 6
        assert words_in(project, ".tidewheel/trash") == ["new"] * 6
        assert listed(project) == [("replaced", True)] * 3
        after = project.cli("run", *DAYS)
        assert (after.status, after.ran) == (0, [])


def test_a_run_after_a_killed_restore_finds_whole_results(rebuilt):
    for project in killed_copies(rebuilt, "restore", *DAYS):
        assert set(project.cli("plan", *DAYS, "--json").states.values()) == {"fresh"}
        after = project.cli("run", *DAYS)
        assert (after.status, after.ran) == (0, [])
        words = words_in(project)
        assert words[::2] == words[1::2]
        assert sorted(words + words_in(project, ".tidewheel/trash")) == ["new"] * 6 + ["old"] * 6


def test_a_clean_that_is_repeated_can_be_undone(rebuilt):
    for project in killed_copies(rebuilt, "clean", *DAYS, "--yes"):
        assert project.cli("clean", *DAYS, "--yes").status == 0
        assert words_in(project) == []
        assert sorted(listed(project)) == [("cleaned", True)] * 3 + [("replaced", True)] * 3
        assert project.cli("restore", *DAYS).status == 0
        assert words_in(project) == ["new"] * 6


def test_an_edit_of_what_a_killed_restore_brought_back_is_kept(rebuilt):
    rebuilt.commands.run("restore", *DAYS, folder=rebuilt.root, prepare=partial(die_after_putting_back, 2))
    rebuilt.write("out/2026-01-01/rows.csv", "mine")
    assert "It does not expire" in rebuilt.cli("run", *DAYS).text
    assert words_in(rebuilt) == ["new"] * 6
    rebuilt.cli("gc", "--trash-days", "0")
    assert rebuilt.cli("restore", *DAYS).status == 0
    assert words_in(rebuilt) == ["old", "mine"] + ["new"] * 4


def test_a_restore_that_was_seen_to_its_end_is_undone_by_the_next(rebuilt):
    rebuilt.commands.run("restore", *DAYS, folder=rebuilt.root, prepare=partial(die_after_putting_back, 3))
    for word in ("old", "new"):
        assert rebuilt.cli("restore", *DAYS).status == 0
        assert words_in(rebuilt) == [word] * 6


OTHER_PLACES = """
import os, sqlite3
from pathlib import Path

WORD = "old"

class Load(tw.CopyToTable):
    url, table, columns, partition = "sqlite:///shop.db", "words", [("word", "TEXT")], {}

    def rows(self):
        ran(self)
        return [(WORD,)]

class Folder(tw.Task):
    rebuild_policy = "auto"

    def output(self):
        return tw.LocalTarget("link")

    def run(self):
        ran(self)
        Path("link/rows.csv").write_text(WORD)

class Stored(Folder):
    def output(self):
        return tw.target_for(f"file://{os.getcwd()}/store/rows.csv")

    def run(self):
        ran(self)
        with self.output().open("w") as file:
            file.write(WORD)
"""


def word_of(project, task):
    if task != "Load":
        return project.read("link/rows.csv" if task == "Folder" else "store/rows.csv")
    with closing(sqlite3.connect(project / "shop.db")) as database:
        [(word,)] = database.execute("SELECT word FROM words")
    return word


@pytest.mark.parametrize("task", ["Load", "Folder", "Stored"])
def test_in_a_table_behind_a_link_and_in_a_store(quick, task):
    (quick / "disk").mkdir()
    (quick / "link").symlink_to("disk")
    quick.pipeline(OTHER_PLACES)
    quick.cli("run", task)
    quick.edit("pipeline.py", '"old"', '"new"')
    assert quick.cli("rerun", task).ran == [task]
    for following, word in ("run", "new"), ("restore", "old"):
        killed = quick.commands.run(
            "restore", task, folder=quick.root, prepare=partial(die_after_putting_back, 1)
        )
        assert (killed.status, word_of(quick, task)) == (KILLED, "old")
        after = quick.cli(following, task)
        assert (after.status, after.ran, word_of(quick, task)) == (0, [], word)
    assert quick.cli("run", task).ran == []
    assert (quick.cli("restore", task).status, word_of(quick, task)) == (0, "new")
