"""A place is the same place however its path is written, for everything that guards data."""

import stat
import tempfile
from pathlib import Path

import pytest

FOLDER = """
import os
from pathlib import Path

class Parts(tw.Task):
    def output(self):
        return tw.LocalTarget({spelling!r})

    def run(self):
        os.makedirs(self.output().path)
        Path(self.output().path, os.environ["NAME"]).write_text("rows")
"""
SCRATCH = """
import os, tempfile
from pathlib import Path

if trial("tempdir"):
    tempfile.tempdir = {given!r}

class Read(tw.Task):
    rebuild_policy = "auto"

    def output(self):
        return tw.LocalTarget("out.txt")

    def run(self):
        ran(self)
        Path("out.txt").write_text(Path({folder!r}, "rows.csv").read_text())
"""


@pytest.mark.parametrize(
    "spelling", ["vault/out", "vault/out/", "./vault/in/../out", "door/out/", "inner/../out"]
)
def test_a_folder_is_its_tasks_own_and_stays_private_in_the_trash(quick, spelling):
    (quick / "vault/in").mkdir(parents=True)
    (quick / "vault").chmod(0o700)
    (quick / "door").symlink_to("vault")
    (quick / "inner").symlink_to("vault/in")
    quick.pipeline(FOLDER.format(spelling=spelling))
    for quick.env["NAME"], command in ("first.csv", "run"), ("second.txt", "rerun"):
        ended = quick.cli(command, "Parts")
        assert ended.status == 0
        assert "side effect" not in ended.text
        assert "does not expire" not in ended.text
    [version] = (quick / ".tidewheel/trash").iterdir()
    assert stat.S_IMODE(version.stat().st_mode) == 0o700
    assert quick.cli("restore", "Parts").status == 0
    assert [file.name for file in (quick / "vault/out").iterdir()] == ["first.csv"]


def test_a_file_that_is_read_by_going_up_from_a_link_is_tracked(quick):
    (quick / "vault/in").mkdir(parents=True)
    (quick / "inner").symlink_to("vault/in")
    quick.write("vault/rows.csv", "rows")
    quick.pipeline(SCRATCH.format(given=None, folder="inner/.."))
    assert quick.cli("run", "Read").ran == ["Read"]
    quick.write("vault/rows.csv", "other rows")
    assert quick.cli("plan", "Read", "--json").states != {"Read": "fresh"}


@pytest.fixture
def elsewhere():
    """Outside /tmp, where all would be temporary anyway."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (Path(folder) / "real").mkdir()
        (Path(folder) / "link").symlink_to("real")
        yield Path(folder)


@pytest.mark.parametrize(
    ("setting", "given", "used"),
    [
        ("TMPDIR", "link/", "link"),
        ("TMPDIR", "link", "real"),
        ("TEMP", "real", "real"),
        ("TMP", "real", "real"),
        ("tempdir", "real", "real"),
    ],
)
def test_a_file_that_is_cleared_from_the_temporary_folder_is_no_change(
    quick, elsewhere, setting, given, used
):
    quick.pipeline(SCRATCH.format(given=f"{elsewhere}/{given}", folder=f"{elsewhere}/{used}"))
    quick.arm(setting)
    quick.env[setting] = f"{elsewhere}/{given}"
    (elsewhere / "real/rows.csv").write_text("rows")
    first = quick.cli("run", "Read")
    assert (first.status, first.ran) == (0, ["Read"])
    (elsewhere / "real/rows.csv").unlink()
    assert quick.cli("plan", "Read", "--json").states == {"Read": "fresh"}
    (elsewhere / "real/rows.csv").write_text("other rows")
    assert quick.cli("plan", "Read", "--json").states != {"Read": "fresh"}
