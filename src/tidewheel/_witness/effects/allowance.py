"""Which files an attempt may change without having a side effect."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from tidewheel._io.atomic import entry_at
from tidewheel._io.databases import SIDECARS
from tidewheel._io.mounts import temporary_folders
from tidewheel.running import TEMPORARY_PREFIX, TRASH_FOLDER, trusted

_DISPOSABLE_NAME = re.compile(
    r"\.log(\.[\d_-]+)?(\.gz)?$|[._-]tmp([._-]|$)|^tmp([._-]|\w{8}(\.|$))|(\.(temp|part|partial|lock|pyc)|~)$",
    re.I,
)
_DISPOSABLE_FOLDER = re.compile(r"[._]*(tmp|temp|(py|\w+[_-])?caches?_*)|.+\.tmp|tmp\w{8}", re.I)
_CACHE_FOLDERS = frozenset({"__pycache__", ".cache"})
_IN_HOME = ("Library/Caches", ".config/matplotlib", ".matplotlib", ".duckdb/extensions", ".ipython")
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "MPLCONFIGDIR", "PYTHONPYCACHEPREFIX", "NUMBA_CACHE_DIR")


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in ("", os.sep, "/"))


def is_url(path: str) -> bool:
    return "://" in path


class Allowance:
    """Its methods take real paths, or URLs. To let an attempt write other things, give it another one."""

    tolerates_scratch = True
    """Whether a new file may be judged when the task ends, by whether it is still there."""

    def __init__(
        self, outputs: Iterable[str], inputs: Callable[[], Iterable[str]], folder: str, homes: Sequence[str],
        state_dir: str,
    ) -> None:  # fmt: skip
        """Paths are relative to `folder`. `homes` are the folders of the project and its data."""
        self._folder, self._given_homes, self._given_state_dir = folder, homes, state_dir
        self._outputs = self._places(outputs)
        self._find_inputs = inputs

    # Most attempts write only their outputs, and need none of the rest.

    @cached_property
    def _homes(self) -> list[str]:
        return sorted(set(map(os.path.realpath, (self._folder, *self._given_homes))), key=len, reverse=True)

    @cached_property
    def _state_dir(self) -> str:
        return os.path.realpath(self._given_state_dir)

    def _places(self, paths: Iterable[str]) -> set[str]:
        places = set()
        for path in paths:
            if is_url(path):
                places.add(path.rstrip("/"))
            else:
                entry = entry_at(os.path.join(self._folder, path))
                places |= {entry, os.path.realpath(entry)} if os.path.islink(entry) else {entry}
        return places

    @cached_property
    def _inputs(self) -> set[str]:
        with trusted():
            return self._places(self._find_inputs())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inputs": self._inputs, "_find_inputs": None}

    def permits(self, path: str) -> bool:
        return self._is_output(path) or (not is_url(path) and self._is_disposable(path))

    def is_lasting(self, path: str) -> bool:
        """It is permitted only for lying in a folder of the project such as `cache`, which nothing clears."""
        home = next((home for home in self._homes if is_within(path, home)), None)
        if not home or self._is_output(path) or _DISPOSABLE_NAME.search(os.path.basename(path)):
            return False
        if TEMPORARY_PREFIX in path or TRASH_FOLDER in path or is_within(path, self._state_dir):
            return False
        is_a_tools = any(
            is_within(path, folder) and not is_within(home, folder) for folder in cache_folders()
        )
        return not is_a_tools and self._looks_disposable(path)

    def is_input(self, path: str) -> bool:
        return any(is_within(path, place) for place in self._inputs)

    def may_be_scratch(self, path: str) -> bool:
        """Whether a new file may be made here, on condition that it is gone when the task ends."""
        folder = os.path.dirname(path)
        return folder in self._homes or any(folder == os.path.dirname(place) for place in self._outputs)

    def _is_output(self, path: str) -> bool:
        return any(
            is_within(path, place) or (path.startswith(place) and path[len(place) :] in SIDECARS)
            for place in self._outputs
        )

    def _is_disposable(self, path: str) -> bool:
        if TEMPORARY_PREFIX in path or TRASH_FOLDER in path or path.startswith(("/dev/", "/proc/")):
            return True
        if is_within(path, self._state_dir) and self._state_dir not in self._homes:
            return True
        return self._looks_disposable(path) and not self.is_input(path)

    def _looks_disposable(self, path: str) -> bool:
        if _DISPOSABLE_NAME.search(os.path.basename(path)):
            return True
        home = next((home for home in self._homes if is_within(path, home)), None)
        for folder in cache_folders():
            if is_within(path, folder) and not (home and is_within(home, folder)):
                return True
        if home:  # which may itself lie in a folder called tmp
            return any(map(_DISPOSABLE_FOLDER.fullmatch, path[len(home) :].split(os.sep)[:-1]))
        return not _CACHE_FOLDERS.isdisjoint(path.split(os.sep)) or self._is_in_temporary_folder(path)

    def _is_in_temporary_folder(self, path: str) -> bool:
        """Where the project itself is in one, what lies around it is no more temporary than it is."""
        for folder in temporary_folders():
            if is_within(path, folder):
                top = os.path.join(folder, path[len(folder) + 1 :].partition(os.sep)[0])
                if not any(is_within(home, top) for home in self._homes):
                    return True
        return False


def cache_folders() -> list[str]:
    folders = [os.path.expanduser(f"~/{name}") for name in _IN_HOME]
    return [os.path.realpath(folder) for folder in (*folders, *map(os.getenv, _CACHE_VARIABLES)) if folder]
