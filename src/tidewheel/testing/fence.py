"""Keeps a test in a sandbox from real files and servers, to which a task's absolute path or URL would lead it."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from tidewheel._core.settings import Settings, current_settings
from tidewheel._core.state_place import is_within
from tidewheel.configuration import get_config
from tidewheel.running import TEMPORARY_PREFIX, TRASH_FOLDER
from tidewheel.testing import clients
from tidewheel.testing.servers import Servers

_WRITING = os.O_WRONLY | os.O_RDWR
# For each event, the places of its paths among the arguments, each with that of its folder's descriptor.
_PATHS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.rename": ((0, 2), (1, 3)),
    "os.remove": ((0, 1),),
    "os.mkdir": ((0, 2),),
    "os.truncate": ((0, None),),
    "shutil.rmtree": ((0, 1),),
}


class _Fence:
    def __init__(self, root: str, real: Settings, servers: Servers) -> None:
        self._servers = servers
        self.open_ground = [root]
        self._root = root
        self._temporary = os.path.realpath(tempfile.gettempdir())
        places = [p.removeprefix("file://") for p in (real.root_dir, real.usual_root_dir, real.state_dir)]
        self._real = [os.path.realpath(os.path.join(real.root, os.path.expanduser(p))) for p in places]

    def check_server(self, host: str, port: int | None) -> None:
        is_socket = host.startswith(("/", "\0"))
        if not (self._servers.is_own_socket(host) if is_socket else self._servers.is_own(host, port)):
            name = f"{host}:{port}" if port else host
            raise OutsideSandbox(
                f"The server {name} is outside the sandbox, so it was left as it is. If it is the test's own, "
                f'call allow("{name}") on the sandbox.'
            )

    def check_file(self, path: str, is_target: bool = False) -> None:
        self.check([os.path.realpath(os.path.expanduser(path))], is_target)

    def check(self, paths: list[str], is_target: bool = False) -> None:
        """The project's data and state are closed to all. Other places are closed to targets and the trash."""
        outside = [path for path in paths if not any(is_within(path, own) for own in self.open_ground)]
        is_ours = is_target or any(
            TEMPORARY_PREFIX in path
            or TRASH_FOLDER in path
            or is_within(path, f"{self._root}/.tidewheel/trash")
            for path in paths
        )
        for path in outside:
            is_real = any(is_within(path, place) for place in self._real) and "__pycache__" not in path
            if is_real or (is_ours and os.path.dirname(path) != self._temporary):
                place = os.path.dirname(path) if TEMPORARY_PREFIX in path else path
                raise OutsideSandbox(
                    f"{place} is outside the sandbox, so it was left as it is. Give the task a relative "
                    "path, or one that begins with its root_dir."
                )


class OutsideSandbox(RuntimeError):
    """No OSError, which whatever makes a folder or tidies up may pass over."""


_fences: list[_Fence] = []


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _fences:
        return
    if event == "tempfile.mkdtemp":
        _fences[-1].open_ground.append(os.path.realpath(arguments[0]))
    elif event in _PATHS and (event != "open" or arguments[2] & _WRITING):
        given = [arguments[n] for n, fd in _PATHS[event] if fd is None or arguments[fd] in (None, -1)]
        split = [os.path.split(os.path.abspath(os.fsdecode(p))) for p in given if not isinstance(p, int)]
        _fences[-1].check([os.path.join(os.path.realpath(folder), name) for folder, name in split])


@cache
def _listen() -> None:
    sys.addaudithook(_hear)  # not through _witness, whose hook passes over a target's temporary files


@contextmanager
def fenced(root: str, real: Settings, servers: Servers) -> Iterator[None]:
    _put_up(fence := _Fence(root, real, servers))
    setups = get_config().worker_setup
    setups.append(setup := partial(_put_up_in_worker, fence))
    try:
        yield
    finally:
        setups.remove(setup)
        _fences.pop()
        clients.guards.pop()


def _put_up(fence: _Fence) -> None:
    _listen()
    clients.watch()
    _fences.append(fence)
    clients.guards.append(fence)


def _put_up_in_worker(fence: _Fence) -> None:
    if not current_settings().executor:  # a cluster's workers outlive the test
        _put_up(fence)
