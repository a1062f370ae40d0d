"""Notices the files that are only asked for their size or their time.

Python raises no event for that, so `os.stat` is wrapped, but only once the project's code has shown a sign of asking.
"""

import os
import sys
from functools import cache
from types import FrameType
from typing import Any

from tidewheel._witness.effects.patching import Function, replace
from tidewheel._witness.frames import PLUMBING, PROJECT, is_library, roles
from tidewheel._witness.reads import content
from tidewheel._witness.reads.files import path_of
from tidewheel._witness.reads.notes import MEASURE, Sighting, note
from tidewheel._witness.reads.variables import only_logs
from tidewheel.running import TEMPORARY_PREFIX

_PASSING_ON = frozenset({"getsize", "getmtime", "getctime", "stat", "lstat"})
_OF_TIME = frozenset({"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"})
_OF_NEITHER = frozenset({"st_mode", "st_uid", "st_gid", "st_ino", "st_dev"})


@cache
def watch() -> None:
    for name in ("stat", "lstat"):
        original = getattr(os, name)
        replace(os, name, _noting)
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(getattr(os, name))
    replace(os.DirEntry, "stat", _noting)


def _noting(stat: Function) -> Function:
    def asking(path: Any, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe().f_back
        while frame and roles[frame.f_code.co_filename] == PLUMBING and frame.f_code.co_name in _PASSING_ON:
            frame = frame.f_back
        if frame and roles[frame.f_code.co_filename] == PROJECT and kwargs.get("dir_fd") is None:
            _note(path, frame)
        return stat(path, *args, **kwargs)

    return asking


def _note(given: object, frame: FrameType) -> None:
    path, names = path_of(given), frame.f_code.co_names
    if not path or TEMPORARY_PREFIX in path or is_library(path):
        return
    if _OF_TIME.isdisjoint(names) and ("st_size" in names or "getsize" in names):
        measure = content.SIZE
    elif not _OF_TIME.isdisjoint(names) or _OF_NEITHER.isdisjoint(names):
        measure = content.TIME
    else:
        return

    def look() -> Sighting | None:
        state = content.state_of(path)
        return None if state[:1] == (-1,) or only_logs(frame) else Sighting(MEASURE, path, state, measure)

    note(MEASURE, path, frame, look, measure)
