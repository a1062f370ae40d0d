"""An input that a Luigi task edits in place is in the trash as it was, and comes back if the task fails."""

import sqlite3
from contextlib import closing

import pytest

FLOW = """
import errno, fileinput, multiprocessing, os, pathlib, shutil, signal, sqlite3, subprocess, sys
import luigi

def in_a_pool(method, path):
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.starmap(pathlib.Path.write_text, [(pathlib.Path(path), "new")])

def move_from_another_disk(path):
    def refuse(event, arguments):
        if event == "os.rename" and arguments[0] == "new.tmp":
            raise OSError(errno.EXDEV, "Invalid cross-device link")

    sys.addaudithook(refuse)
    pathlib.Path("new.tmp").write_text("new")
    shutil.move("new.tmp", path)

class Raw(luigi.ExternalTask):
    def output(self):
        return luigi.LocalTarget({input!r})

class Fix(luigi.Task):
    def requires(self):
        return Raw()

    def output(self):
        return luigi.LocalTarget("fixed")

    def run(self):
        ran(self)
        path = self.input().path
        {edit}
        if trial("kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        if trial("fail"):
            raise OSError("No room")
        self.output().open("w").close()
"""
FILE = "in/rows.csv"
EDITS = {
    "open": (FILE, "open(path, 'w').write('new')"),
    "target": (FILE, "with self.input().open('w') as file: file.write('new')"),
    "fileinput": (FILE, "for line in fileinput.input(path, inplace=True): print('new', end='')"),
    "sed": (FILE, "subprocess.run(['sed', '-i', 's/old/new/', path], check=True)"),
    "pattern": (FILE, "subprocess.run('sed -i s/old/new/ in/*.csv', shell=True, check=True)"),
    "find": (FILE, "subprocess.run('find in -type f | xargs sed -i s/old/new/', shell=True, check=True)"),
    "forked pool": (FILE, "in_a_pool('fork', path)"),
    "spawned pool": (FILE, "in_a_pool('spawn', path)"),
    "another disk": (FILE, "move_from_another_disk(path)"),
    "in a folder": ("in", "open(path + '/rows.csv', 'r+').write('new')"),
    "folder": ("in", "shutil.rmtree(path); os.mkdir(path); open(path + '/rows.csv', 'w').write('new')"),
}


@pytest.fixture
def editing(quick, needs):
    needs("luigi")

    def define(given, edit):
        quick.pipeline(FLOW.format(input=given, edit=edit))
        return quick

    quick.write(FILE, "old")
    return define


def versions(project):
    return [version["version"] for version in project.cli("restore", "--list", "--json").json["versions"]]


@pytest.mark.parametrize("way", EDITS)
def test_it_can_be_restored(editing, way):
    project = editing(*EDITS[way])
    ran = project.cli("run", "Fix")
    assert (ran.status, project.read(FILE)) == (0, "new"), ran.text
    project.cli("gc", "--trash-days", "0")
    [advice] = ran.advice
    assert "not taken for a result" in project.cli(*advice).stdout
    assert project.read(FILE) == "old"


@pytest.mark.parametrize(
    ("way", "mishap"), [("open", "fail"), ("folder", "fail"), ("fileinput", "kill"), ("forked pool", "fail")]
)
def test_it_comes_back_after_a_failure(editing, way, mishap):
    project = editing(*EDITS[way])
    project.arm(mishap)
    assert project.cli("run", "Fix").status != 0
    project.cli("gc")
    assert project.read(FILE) == "old"


@pytest.mark.parametrize("use", ["subprocess.run(['wc', path], check=True)", "os.remove(path)"])
def test_nothing_stays_of_one_that_is_only_read_or_is_used_up(editing, use):
    project = editing(FILE, use)
    assert project.cli("run", "Fix").status == 0
    assert versions(project) == [] == list((project / ".tidewheel").glob("trash/*"))


def test_a_database_is_kept_as_it_was_before_the_first_change(editing):
    project = editing(
        "shop.db", "db = sqlite3.connect(path); db.execute('DELETE FROM rows'); db.commit(); db.close()"
    )
    with closing(sqlite3.connect(project / "shop.db")) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE rows (n); INSERT INTO rows VALUES (1)"
        )
    assert project.cli("run", "Fix").status == 0
    assert project.cli("plan", "Fix", "--json").states["Fix"] == "fresh"
    assert project.cli("restore", "--version", *versions(project)).status == 0
    with closing(sqlite3.connect(project / "shop.db")) as database:
        assert list(database.execute("SELECT n FROM rows")) == [(1,)]


def test_taking_the_run_back_brings_it_back(editing):
    project = editing(*EDITS["open"])
    run = project.cli("run", "Fix", "--workers", "2", "--json").json["run"]
    assert (project.cli("restore", "--run", run, "--yes").status, project.read(FILE)) == (0, "old")
    assert project.cli("plan", "Fix", "--json").states["Fix"] != "fresh"


@pytest.mark.parametrize("meanwhile", ["run", "accept"])
def test_the_editor_is_stale_once_its_edit_is_gone_whatever_came_between(editing, meanwhile):
    project = editing(*EDITS["open"])
    project.cli("run", "Fix")
    assert project.cli(meanwhile, "Fix").status == 0
    assert project.cli("run", "Fix", "--json").states["Fix"] == "fresh"
    project.write(FILE, "old")
    assert project.cli("plan", "Fix", "--json").states["Fix"] == "held"


MADE_HERE = """
import luigi

class Raw(luigi.Task):
    def output(self):
        return luigi.LocalTarget("rows.csv")

    def run(self):
        open("rows.csv", "w").write("old")

class Fix(luigi.Task):
    def requires(self):
        return Raw()

    def output(self):
        return luigi.LocalTarget("fixed")

    def run(self):
        open("rows.csv", "w").write("new")
        self.output().open("w").close()

class Both(luigi.WrapperTask):
    def requires(self):
        return Raw(), Fix()
"""


@pytest.mark.parametrize("meanwhile", [("run", "Fix"), ("accept", "Fix"), ("accept", "Both")])
def test_the_same_for_an_input_that_a_task_makes(quick, needs, meanwhile):
    needs("luigi")
    quick.pipeline(MADE_HERE)
    quick.cli("run", "Fix")
    assert quick.cli(*meanwhile).status == 0
    assert quick.cli("run", "Fix", "--json").states == {"Raw": "fresh", "Fix": "fresh"}
    assert quick.cli("rerun", "Raw").status in (0, 3)
    assert quick.cli("plan", "Fix", "--json").states["Fix"] == "held"
