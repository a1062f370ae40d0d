"""Tags that a process hands down to all that it starts, and by which those are found and ended.

Ancestry and process groups would not do: a shell's background job loses its parent, and `setsid` leaves the group.
On Linux the tag is the soft limit on file locks, which the kernel has ignored since 2.4 and which, unlike the
environment, no launcher clears. Elsewhere it is an environment variable.
"""

import os
import sys
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from xxhash import xxh32_intdigest

UNTAGGED = -1
_BITS = 31
_MASK = (1 << _BITS) - 1
_ABOVE_ANY_PID = 1 << _BITS - 1
_VARIABLE = "_TIDEWHEEL_TAG"
_RLIMIT_LOCKS = 10
_POLL_SECONDS = 0.002


class InEnvironment:
    is_cheap_to_search = False

    def read(self, pid: int = 0) -> int:
        """The tag of a process; by default, of this one."""
        if not pid:
            return int(os.environ.get(_VARIABLE, UNTAGGED))
        import psutil

        with suppress(psutil.Error, OSError, ValueError):
            return int(psutil.Process(pid).environ().get(_VARIABLE, UNTAGGED))
        return UNTAGGED

    def write(self, tag: int, pid: int = 0) -> None:
        if pid:  # another process's environment cannot be changed
            return
        if tag == UNTAGGED:
            os.environ.pop(_VARIABLE, None)
        else:
            os.environ[_VARIABLE] = str(tag)

    def pids(self) -> Iterable[int]:
        import psutil

        return filter(None, psutil.pids())


class InLimit:
    is_cheap_to_search = True

    def __init__(self) -> None:
        """Raises OSError or ValueError where the limit is not free to use."""
        resource: Any = import_module("resource")
        self._prlimit = resource.prlimit
        self._prlimit(0, _RLIMIT_LOCKS, (self.read(), resource.RLIM_INFINITY))

    def read(self, pid: int = 0) -> int:
        try:
            limit: int = self._prlimit(pid, _RLIMIT_LOCKS)[0]
        except OSError:  # it has ended, or is another user's
            return UNTAGGED
        return limit if 0 <= limit < 1 << 2 * _BITS else UNTAGGED

    def write(self, tag: int, pid: int = 0) -> None:
        try:
            self._prlimit(pid, _RLIMIT_LOCKS, (tag, UNTAGGED))
        except OSError:
            return

    def pids(self) -> Iterable[int]:
        return map(int, filter(str.isdigit, os.listdir("/proc")))


def _choose_carrier() -> InLimit | InEnvironment:
    if sys.platform == "linux" and os.path.isdir("/proc/self"):
        with suppress(OSError, ValueError):
            return InLimit()
    return InEnvironment()


carrier = _choose_carrier()


def tag_for(attempt: str, enclosing: int, pid: int) -> int:
    """The lower half is the attempt's number. The upper half is the id of the process that makes the attempt.

    For a run inside a task it is that task's number instead, so that all of the run ends with the task.
    """
    upper = pid if enclosing == UNTAGGED else enclosing
    return (upper & _MASK) << _BITS | _number(attempt)


def _number(attempt: str) -> int:
    return xxh32_intdigest(attempt.encode()) & _MASK | _ABOVE_ANY_PID


def _was_started_by(numbers: set[int], pid: int) -> bool:
    """The process that makes an attempt has its tag too. It may be alive, though its run was declared dead."""
    tag = carrier.read(pid)
    upper, lower = tag >> _BITS, tag & _MASK
    return tag != UNTAGGED and upper != pid and (lower in numbers or upper in numbers)


def is_within(attempts: Iterable[str]) -> bool:
    """Whether one of these attempts started this process."""
    return carrier.read() != UNTAGGED and _was_started_by(set(map(_number, attempts)), os.getpid())


def end_processes_of(attempts: Iterable[str], spared: Collection[int] = ()) -> None:
    """Kill all that these attempts started on this machine. Returns once none of it can write any more."""
    numbers = set(map(_number, attempts))
    while numbers and (found := _find(numbers, {os.getpid(), *spared})):
        import psutil

        # All are stopped first, or the end of a pipeline would take the death of its start for the end of the data.
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in found:
                try:
                    act(process)
                except psutil.AccessDenied:
                    spared = [*spared, process.pid]
                except psutil.NoSuchProcess:
                    pass
        time.sleep(_POLL_SECONDS)


def _find(numbers: set[int], spared: set[int]) -> list[Any]:
    found = []
    for pid in carrier.pids():
        if pid not in spared and _was_started_by(numbers, pid):
            import psutil

            with suppress(psutil.Error):
                process = psutil.Process(pid)
                # Python's resource tracker serves every task, and cleans up after those that are killed.
                is_tracker = "multiprocessing.resource_tracker import" in " ".join(process.cmdline())
                if not is_tracker and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
    return found
