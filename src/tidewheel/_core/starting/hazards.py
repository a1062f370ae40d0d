"""Finds what a forked process could not use safely, by asking the system and not each library."""

import gc
import os
import re
import socket
import stat
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from tidewheel._core.settings import Settings
from tidewheel._core.starting.own import own_connections

# These belong to what hosts the program, or start their threads again after a fork.
_HARMLESS_PACKAGES = frozenset(
    "tidewheel rich tqdm fsspec sentry_sdk IPython ipykernel debugpy pydevd _pydevd_bundle _pydev_bundle "  # noqa: SIM905
    "execnet pytest_timeout".split()
)
_HARMLESS_NATIVE = ("jemalloc_bg_thd", "ZMQbg/")
_RUNS_TASKS = "tidewheel.engine.executors.local"
_HARMLESS_FILES = re.compile(r"^/(dev|proc|sys)/| \(deleted\)$|/profile_[^/]+/history\.sqlite")


def find_hazard(settings: Settings) -> str | None:
    """In words, one thing that a fork would break. Linux only."""
    try:
        return _python_thread() or _open_descriptor(settings) or _native_thread()
    except OSError:
        return "no /proc to look into"


def _python_thread() -> str | None:
    for ident, frame in sys._current_frames().items():
        if ident != threading.get_ident():
            owner = _owner_of(frame)
            if owner == _RUNS_TASKS:
                return "a task running in a thread"
            if owner.partition(".")[0] not in _HARMLESS_PACKAGES:
                return f"a thread of {owner}"
    return None


def _owner_of(frame: FrameType | None) -> str:
    """The outermost module of a stack that is more than a way to start a thread."""
    modules = []
    while frame:
        modules.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    starters = ("threading", "tidewheel._witness", "sentry_sdk.integrations")
    # A Timer shows nothing but `threading`, and no child could want it to fire a second time.
    return next((name for name in reversed(modules) if not name.startswith(starters)), "tidewheel")


def _native_thread() -> str | None:
    if _count_native_threads() > 0:
        # OpenBLAS, which NumPy starts on import, ends its threads for a fork. Those that stay are the danger.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not (child := os.fork()):
                os._exit(0)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
        if _count_native_threads() > 0:
            return "a library's pool of threads"
    return None


def _count_native_threads() -> int:
    threads = threading.enumerate()
    # After a fork the thread's object still has the parent's id.
    known = {threading.get_native_id(), *(thread.native_id for thread in threads)}
    count = -len(sys._current_frames().keys() - {thread.ident for thread in threads})  # started by `_thread`
    for number in os.listdir("/proc/self/task"):
        if int(number) not in known:
            with (
                suppress(FileNotFoundError, ProcessLookupError),
                open(f"/proc/self/task/{number}/comm") as name,
            ):
                count += not name.read().startswith(_HARMLESS_NATIVE)
    return count


def _open_descriptor(settings: Settings) -> str | None:
    import fcntl

    ours = {0, 1, 2, *(connection.fileno() for connection in list(own_connections))}
    places = (settings.state_dir, settings.ledger, settings.lock_dir)
    own_places = tuple(
        os.path.realpath(os.path.join(settings.root, os.path.expanduser(place))) for place in places if place
    )
    sockets = []
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - ours:
        with suppress(OSError):  # closed meanwhile
            mode = os.fstat(descriptor).st_mode
            if stat.S_ISSOCK(mode):
                sockets.append(descriptor)
            # A log is shared rightly. A reader would share its position, and a database lose its locks.
            elif stat.S_ISREG(mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
                path = os.readlink(f"/proc/self/fd/{descriptor}")
                if not (
                    path.startswith(own_places) or _HARMLESS_FILES.search(path) or _is_a_lock(descriptor)
                ):
                    return f"{path} open"
    return _connection_among(sockets) if sockets else None


def _is_a_lock(descriptor: int) -> bool:
    """Such as that of `flock FILE tidewheel run`. A new SQLite database is empty too, but is not inherited."""
    return os.get_inheritable(descriptor) and not os.fstat(descriptor).st_size


def _connection_among(descriptors: list[int]) -> str | None:
    """A stream that this process opened as a client. Those that it accepted, as a notebook does, are no task's."""
    listening, connected = set(), []
    for descriptor in descriptors:
        with suppress(OSError), _borrowed(descriptor) as borrowed:
            near = borrowed.getsockname()
            port = near[1] if isinstance(near, tuple) else near
            if borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                listening.add(port)
            elif borrowed.type == socket.SOCK_STREAM:
                connected.append((port, borrowed.getpeername()))
    for port, far in connected:
        # A socketpair() has no names, and systemd leads the standard streams to its journal.
        if far and port not in listening and "/journal/" not in str(far):
            return f"a connection to {':'.join(map(str, far[:2])) if isinstance(far, tuple) else far}"
    return None


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    is_blocking = os.get_blocking(descriptor)
    borrowed = socket.socket(fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()
        os.set_blocking(descriptor, is_blocking)  # which `socket.setdefaulttimeout` would have changed


def close_idle_connections() -> None:
    """Those that wait in a pool, which opens others when it needs them."""
    sqlalchemy, urllib3 = sys.modules.get("sqlalchemy.pool"), sys.modules.get("urllib3.poolmanager")
    for thing in gc.get_objects() if sqlalchemy or urllib3 else ():
        if sqlalchemy and type(thing) is sqlalchemy.QueuePool and not thing.checkedout():
            # Closing a database in memory would lose it, and one in a file may have others attached.
            if getattr(thing._dialect, "name", None) not in ("sqlite", "duckdb"):
                thing.dispose()
        elif urllib3 and issubclass(type(thing), urllib3.PoolManager):
            thing.clear()
