"""Runs a pipeline again and again, killing the engine one step later each time. Started by test_crashes.py.

Steps are known by name, so `str.replace` is one too. Such a step leaves the disk as the step before it did, unless
something was written in between. Steps that leave the same disk share a moment, which is tried once for each way
in which their power losses cut its files.
"""

import os
import random
import shutil
import sys
from collections import deque
from importlib import import_module
from itertools import count, islice
from pathlib import Path

import crash_pipeline as pipeline
from crash_pipeline import Export, Fetch, Parse, note

from tidewheel import build as build_tasks
from tidewheel._io import sync

SCENARIO, FAULT, CHECK = sys.argv[1:]
CHAINS = range(12 if SCENARIO == "batch" else 1)
STEPS = {"write", "replace", "remove", "unlink", "mkdir", "rmdir", "fsync", "ftruncate", "close"}
OTHER_WRITES = {
    *("open", "flush", "__exit__", "print", "writelines", "writev", "pwrite", "truncate", "sendfile", "rename"),
    *("link", "symlink", "utime", "chmod", "flock", "connect", "execute", "executemany", "executescript", "commit"),
}  # fmt: skip
WATCHED = STEPS | OTHER_WRITES
IN_MEMORY = (str, bytes, list, set, deque)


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


def at_each_step(act):
    """From now on, call `act` with the number of each step's moment."""
    moment, has_written = -1, True

    def watch(frame, event, function):
        nonlocal moment, has_written
        if event != "c_return" or (name := function.__name__) not in WATCHED:
            return
        has_written = has_written or not isinstance(function.__self__, IN_MEMORY)
        is_commit = name == "execute" and frame.f_locals.get("sql") == "COMMIT"
        is_reading = "fingerprint" in frame.f_code.co_filename or "importlib" in frame.f_code.co_filename
        if is_commit or (name in STEPS and not is_reading):
            moment, has_written = moment + has_written, False
            act(moment)

    sys.setprofile(watch)


def build(folder, act=None):
    """In a child process. Gives 0 for success and 9 if it was killed."""
    os.chdir(folder)
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    note_syncs()
    if act:
        at_each_step(act)
    # With the machine's own lock_dir, the number of steps would depend on what else is running.
    settings = {"check": CHECK, "log_level": "CRITICAL", "lock_dir": "locks", "untracked": ["data"]}
    status = 0 if build_tasks([Export(n) for n in CHAINS], **settings) else 1
    if folder == clean:
        Path("modules.log").write_text(" ".join(sys.modules))
    os._exit(status)


def kill_at(chosen):
    return lambda moment: moment == chosen and os._exit(9)


def unsynced(old_files):
    """Every file that was written and not synced, the journal too."""
    synced = {*Path("synced.log").read_text().split()} if Path("synced.log").exists() else set()
    for path in (*Path().glob("data/*"), *Path().glob(".tidewheel/runs/*.journal")):
        status = path.stat()
        if (status.st_ino, status.st_mtime_ns) not in old_files and str(status.st_ino) not in synced:
            yield path


def halves_left(step, files):
    """Of each file, after the power is lost at this step."""
    chance = random.Random(step)
    return tuple(chance.choice([0, 1, 2]) for _ in files)


home = Path.cwd()
start, work, clean = home / "start", home / "work", home / "clean"


def begin_again():
    os.chdir(home)
    shutil.rmtree(work, ignore_errors=True)
    shutil.copytree(start, work)


def moments_of_steps():
    """Without end, since the number of steps varies a little with timing."""
    begin_again()
    with open(home / "moments.log", "ab", buffering=0) as log:
        assert build(work, lambda moment: log.write(b"%d " % moment)) == 0
    moments = list(map(int, (home / "moments.log").read_text().split()))
    yield from moments
    yield from count(moments[-1] + 1)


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

    at_risk, tried = {}, set()
    for step, moment in islice(enumerate(moments_of_steps()), 0, None, 9 if SCENARIO == "batch" else 1):
        if moment in at_risk and (moment, halves_left(step, at_risk[moment])) in tried:
            continue
        begin_again()
        old_files = {(path.stat().st_ino, path.stat().st_mtime_ns) for path in work.glob("data/*")}
        if build(work, kill_at(moment)) == 0:
            break
        files = at_risk[moment] = list(unsynced(old_files)) if FAULT == "power" else []
        tried.add((moment, halves_left(step, files)))
        for path, halves in zip(files, halves_left(step, files), strict=True):
            os.truncate(path, path.stat().st_size * halves // 2)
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
    print(len(at_risk))


if __name__ == "__main__":
    kill_at_each_step()
