"""What someone saves into an output folder never expires with the leftovers of an attempt that failed."""

import pytest

PIPELINE = """
import os, signal, subprocess
from pathlib import Path

class Parts(tw.TaskDay):
    def output(self):
        return tw.LocalTarget(f"out/{self.date_str}")

    def run(self):
        path = self.output().path
        if trial("aside"):
            with self.output().temporary_path() as aside:
                os.makedirs(aside)
                Path(aside, "totals.csv").write_text(os.urandom(8).hex())
        else:
            os.makedirs(path, exist_ok=True)
        if trial("program"):
            subprocess.run(["sh", "-c", f"echo $$ > {path}/totals.csv; echo $$ > {path}/part-$$.csv"], check=True)
        elif not trial("idle") and not trial("aside"):
            Path(path, "totals.csv").write_text(os.urandom(8).hex())
            tw.LocalTarget(f"{path}/inner/about.json").write_json(os.urandom(8).hex())
        if trial("pause"):
            gate("written")
        if trial("crash"):
            os.kill(os.getpid(), signal.SIGKILL)
        if trial("fail"):
            raise OSError("The source is down")
"""
DAY, EARLIER = (("Parts", "--date", f"2026-01-0{day}") for day in (3, 2))
FOLDER = "out/2026-01-03"


def outlasting(project):
    project.cli("gc", "--trash-days", "0")
    return [version["version"] for version in project.cli("restore", "--list", "--json").json["versions"]]


def fail(project, command, trials, saving=None):
    for trial in (*trials, "pause", "fail"):
        project.arm(trial)
    workers = ("--workers", "2") if "crash" in trials else ()
    running = project.commands.start(command, *DAY, *workers, folder=project.root)
    project.wait_at("written")
    if saving:
        project.write(f"{FOLDER}/{saving}", "mine")
    project.open_gate("written")
    ended = running.finish()
    assert ended.status == 1
    for trial in (*trials, "pause", "fail"):
        project.disarm(trial)
    return ended.stdout + ended.stderr


def assert_outlasts(project, name):
    assert project.cli("run", *DAY).status == 0
    [version] = outlasting(project)
    assert project.cli("restore", "--version", version).status == 0
    assert project.read(f"{FOLDER}/{name}") == "mine"


@pytest.mark.parametrize(
    ("way", "name"),
    [
        ("plain", "notes.txt"),
        ("plain", "inner/001.jpg"),
        ("idle", ".notes"),
        ("aside", "mine.csv"),
        ("program", "notes.txt"),
        ("crash", "notes.txt"),
    ],
)
def test_in_a_first_attempt(quick, way, name):
    quick.pipeline(PIPELINE)
    assert "It does not expire" in fail(quick, "run", [way], name)
    assert_outlasts(quick, name)


@pytest.mark.parametrize("name", ["data_1.xlsx", "part-2.docx", "1.txt"])
def test_though_its_name_is_numbered_like_a_part(quick, name):
    quick.pipeline(PIPELINE)
    quick.arm("program")
    quick.cli("run", *EARLIER)
    fail(quick, "run", ["program"], name)
    assert_outlasts(quick, name)


@pytest.mark.parametrize("name", ["notes.txt", "totals.csv"])
def test_in_a_rebuild_that_had_written_nothing(quick, name):
    quick.pipeline(PIPELINE)
    quick.cli("run", *DAY)
    fail(quick, "rerun", ["idle"], name)
    assert_outlasts(quick, name)


def test_though_another_day_has_someone_s_file_of_that_name(quick):
    quick.pipeline(PIPELINE)
    quick.cli("run", *EARLIER)
    quick.write("out/2026-01-02/notes.txt", "older")
    fail(quick, "run", ["program"], "notes.txt")
    assert_outlasts(quick, "notes.txt")


@pytest.mark.parametrize(
    ("way", "before"),
    [("plain", None), ("aside", None), ("program", EARLIER), ("program", DAY), ("crash", EARLIER)],
)
def test_the_attempt_s_own_leftovers_expire(quick, way, before):
    quick.pipeline(PIPELINE)
    if before:
        quick.arm(way if way == "program" else "plain")
        assert quick.cli("run", *before).status == 0
    fail(quick, "rerun", [way])
    assert len(quick.cli("restore", "--list", "--json").json["versions"]) == 1
    assert outlasting(quick) == []
