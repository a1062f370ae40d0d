"""Puts every watch in place."""

from functools import cache

from tidewheel._witness.effects import carrying, connections, drivers, files, processes, sqlite, writers
from tidewheel._witness.reads import readers


@cache
def watch() -> None:
    """For good, when the first task of this process runs."""
    for part in (files, processes, connections, carrying, sqlite, drivers, writers):
        part.watch()
    readers.catch_up()
    carrying.prepare_child.append(watch)
