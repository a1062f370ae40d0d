"""Runs a pipeline again and again, killing the engine one step later each time. Started by test_crashes.py."""

import os
import random
import shutil
import sys
from importlib import import_module
from pathlib import Path

import crash_pipeline as pipeline
from crash_pipeline import Export, Fetch, Parse, note

from tidewheel import build as build_tasks
from tidewheel._io import sync

SCENARIO, FAULT, CHECK = sys.argv[1:]
CHAINS = range(12 if SCENARIO == "batch" else 1)
STEPS = {"write", "replace", "remove", "unlink", "mkdir", "rmdir", "fsync", "ftruncate", "close"}


def data():
    return {path.name: path.read_text() for path in Path("data").iterdir()}


def note_syncs():
    fsync, sync_all = os.fsync, sync._sync_file_systems

    def noting_fsync(descriptor):
        fsync(descriptor)
        note("synced.log", os.fstat(descriptor).st_ino)

    def noting_sync_all(folders):
        sync_all(folders)
        for path in Path("data").iterdir():
            note("synced.log", path.stat().st_ino)

    os.fsync, sync._sync_file_systems = noting_fsync, noting_sync_all


def build(folder, kill_at=None):
    """In a child process. Gives 0 for success and 9 if it was killed."""
    os.chdir(folder)
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    steps = iter(range(10**9))

    def count_steps(frame, event, function):
        if event == "c_return":
            is_commit = function.__name__ == "execute" and frame.f_locals.get("sql") == "COMMIT"
            is_reading = "fingerprint" in frame.f_code.co_filename or "importlib" in frame.f_code.co_filename
            if (is_commit or (function.__name__ in STEPS and not is_reading)) and next(steps) == kill_at:
                os._exit(9)

    note_syncs()
    sys.setprofile(count_steps if kill_at is not None else None)
    # With the machine's own lock_dir, the number of steps would depend on what else is running.
    settings = {"check": CHECK, "log_level": "CRITICAL", "lock_dir": "locks", "untracked": ["data"]}
    status = 0 if build_tasks([Export(n) for n in CHAINS], **settings) else 1
    if folder == clean:
        Path("modules.log").write_text(" ".join(sys.modules))
    os._exit(status)


def lose_power(old_files, chance):
    """Cut short every file that was written and not synced, the journal too."""
    synced = {*Path("synced.log").read_text().split()} if Path("synced.log").exists() else set()
    for path in (*Path().glob("data/*"), *Path().glob(".tidewheel/runs/*.journal")):
        status = path.stat()
        if (status.st_ino, status.st_mtime_ns) not in old_files and str(status.st_ino) not in synced:
            os.truncate(path, chance.choice([0, status.st_size // 2, status.st_size]))


home = Path.cwd()
start, work, clean = home / "start", home / "work", home / "clean"


def kill_at_each_step():
    start.mkdir()
    clean.mkdir()
    Parse.code_version = "1"
    if SCENARIO == "rebuild":
        assert build(start) == 0
        for name in ("ran.log", "synced.log"):
            os.remove(name)
    Parse.code_version = pipeline.version = "new"
    assert build(clean) == 0
    expected = data()
    for module in [*Path("modules.log").read_text().split(), "tidewheel.engine.safety.recovery"]:
        import_module(module)  # once here, not in every child

    step = 0
    while True:
        os.chdir(home)
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(start, work)
        old_files = {(path.stat().st_ino, path.stat().st_mtime_ns) for path in work.glob("data/*")}
        if build(work, kill_at=step) == 0:
            break
        if FAULT == "power":
            lose_power(old_files, random.Random(step))
        assert build(work) == 0, f"the run after a kill at step {step} failed"
        assert data() == expected, f"after a kill at step {step}: {data()}"
        ran = Path("ran.log").read_text().split()
        assert FAULT == "power" or len(ran) - len(set(ran)) <= 1, (
            f"finished work was repeated after step {step}: {ran}"
        )
        assert build(work) == 0 and Path("ran.log").read_text().split() == ran, (
            f"a third run did work after step {step}"
        )
        if SCENARIO == "rebuild":
            kept = [path.read_text() for path in Path(".tidewheel/trash").glob("*/*")]
            assert sum(text.startswith("old") for text in kept) == 3, (
                f"an old version was lost at step {step}"
            )
            assert Fetch(0).task_id not in ran
        step += 9 if SCENARIO == "batch" else 1
    print(step)


if __name__ == "__main__":
    kill_at_each_step()
