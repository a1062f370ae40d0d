"""Someone's file in an output folder never expires, even if the folder's record has taken it in."""

import shutil

import pytest

PIPELINE = """
import os, subprocess
from contextlib import nullcontext
from pathlib import Path

class Parts(tw.TaskDay):
    def output(self):
        return tw.LocalTarget(f"out/{self.date_str}")

    def run(self):
        with self.output().temporary_path() if trial("aside") else nullcontext(self.output().path) as path:
            os.makedirs(path)
            if trial("program"):
                subprocess.run(["sh", "-c", f"echo $$ > {path}/readme.txt"], check=True)
            else:
                Path(path, "other.txt" if trial("renamed") else "readme.txt").write_text(os.urandom(8).hex())
            Path(path, f"part-0-{os.urandom(8).hex()}.csv").write_text("rows")
        if trial("pause"):
            gate("written")
"""
DAY = ("Parts", "--date", "2026-01-03")
DAYS = ("Parts", "--from", "2026-01-01", "--to", "2026-01-03")
REMOVALS = {"rerun": ("rerun", *DAY), "clean": ("clean", *DAYS, "--yes")}


def outlasting(project):
    project.cli("gc", "--trash-days", "0")
    return [version["version"] for version in project.cli("restore", "--list", "--json").json["versions"]]


def assert_comes_back(project, name):
    [version] = outlasting(project)
    assert project.cli("restore", "--version", version).status == 0
    assert project.read(f"out/2026-01-03/{name}") == "mine"


@pytest.mark.parametrize(
    ("removal", "name"), [("rerun", "notes.txt"), ("rerun", "_ann.csv"), ("clean", "notes.txt")]
)
def test_in_an_adopted_folder_that_has_such_files_of_its_own(quick, removal, name):
    quick.pipeline(PIPELINE)
    quick.cli("run", *DAYS)
    quick.write(f"out/2026-01-03/{name}", "mine")
    shutil.rmtree(quick / ".tidewheel")
    quick.cli("run", *DAYS)
    quick.cli("rerun", "Parts", "--date", "2026-01-01")
    assert "It does not expire" in quick.cli(*REMOVALS[removal]).text
    assert_comes_back(quick, name)


@pytest.mark.parametrize(("way", "removal"), [("plain", "clean"), ("aside", "rerun"), ("program", "rerun")])
def test_saved_while_the_task_runs(quick, way, removal):
    quick.pipeline(PIPELINE)
    quick.arm(way)
    quick.arm("pause")
    running = quick.commands.start("run", *DAY, folder=quick.root)
    quick.wait_at("written")
    quick.write("out/2026-01-03/notes.txt", "mine")
    quick.open_gate("written")
    assert running.finish().status == 0
    assert "It does not expire" in quick.cli(*REMOVALS[removal]).text
    assert_comes_back(quick, "notes.txt")


@pytest.mark.parametrize("way", ["plain", "aside", "program"])
def test_a_task_s_own_files_expire(quick, way):
    quick.pipeline(PIPELINE)
    quick.arm(way)
    quick.cli("run", *DAYS)
    quick.arm("renamed")
    assert quick.cli("rerun", *DAY).status == quick.cli(*REMOVALS["clean"]).status == 0
    assert outlasting(quick) == []
