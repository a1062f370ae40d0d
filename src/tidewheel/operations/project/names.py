"""The names of a project's tasks and parameters, for completion. They are kept, so that a tab imports nothing."""

import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tidewheel._core.settings import Settings

_FILE = "completion.json"
_SECONDS_KEPT = 3600  # classes may also come from a variable or a data file


class Names(NamedTuple):
    purpose: str
    parameters: dict[str, str]
    """Each with its description."""


def project_names(settings: Settings) -> dict[str, Names]:
    """By family."""
    path, project = os.path.join(settings.state_dir, _FILE), [sys.prefix, settings.root, *settings.module]
    with suppress(OSError, ValueError, TypeError), open(path, encoding="ascii") as file:
        made, then, stamps, kept = json.load(file)
        if 0 <= time.time() - made < _SECONDS_KEPT and then == project and _stamps_of(stamps) == stamps:
            return {family: Names(*names) for family, names in kept.items()}
    from tidewheel._io.atomic import open_atomic
    from tidewheel.operations.project.catalog import catalog

    before = set(sys.modules)
    entries, failures = catalog(settings)
    found = {
        entry.family: Names(entry.doc.partition("\n")[0], {p.name: p.description for p in entry.parameters})
        for entry in entries
    }
    if os.path.isdir(settings.state_dir) and not failures:  # a file that failed is not among the modules
        with suppress(OSError, TypeError), open_atomic(path, text=True) as file:
            stamps = _stamps_of(_sources_of(sys.modules.keys() - before))
            json.dump([time.time(), project, stamps, found], file)
    return found


def _sources_of(modules: Iterable[str]) -> set[str]:
    """With the packages' folders, which change when a task file is added."""
    spaces = [getattr(sys.modules[name], "__dict__", {}) for name in modules]
    paths = (path for space in spaces for path in (space.get("__file__"), *(space.get("__path__") or ())))
    return {path for path in paths if isinstance(path, str) and os.path.exists(path)}


def _stamps_of(paths: Iterable[str]) -> dict[str, list[int]]:
    return {path: [(status := os.stat(path)).st_ctime_ns, status.st_size] for path in paths}
