"""A relative path starts at the project's root: in a command, in `build`, and in the program around it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tidewheel._core.settings import current_settings, is_operating
from tidewheel.running import attempts_in_process

_ways_back: list[list[str]] = []
"""For each operation under way, the folder to return to and the one that it works in."""
_mutex = threading.Lock()


def anchored(path: str) -> str:
    """The path as it is, unless the working directory would give it another meaning than an operation does."""
    if is_operating() or os.path.isabs(path):
        return path
    root = current_settings().root
    return path if os.getcwd() == root else os.path.join(root, path)


def is_working_in(folder: str) -> bool:
    """Only a task's own code leaves the folder of an operation, so the system need not be asked for each path."""
    latest = _ways_back[-1:]
    return (bool(latest) and not attempts_in_process and latest[0][1] == folder) or os.getcwd() == folder


def started_in() -> str:
    """The working directory from before the operations that are under way."""
    return _ways_back[0][0] if _ways_back else os.getcwd()


@contextmanager
def working_in(root: str) -> Iterator[None]:
    with _mutex:
        here = os.getcwd()
        way_back = [here, root]
        if here != root:
            os.chdir(root)
            if "" in sys.path and here not in sys.path:  # a notebook's imports go on meaning its own folder
                sys.path.insert(sys.path.index(""), here)
        _ways_back.append(way_back)
    try:
        yield
    finally:
        with _mutex:
            n = next(n for n, other in enumerate(_ways_back) if other is way_back)
            del _ways_back[n]
            if n < len(_ways_back):  # another thread's operation goes on, and returns in this one's place
                _ways_back[n][0] = way_back[0]
            elif way_back[0] != root:
                with suppress(OSError):
                    os.chdir(way_back[0])
