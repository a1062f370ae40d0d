"""A load's own connection, in the hands of its checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import sqlalchemy as sa


@contextmanager
def overridden(connection: Any, **methods: Any) -> Iterator[None]:
    before = {name: vars(connection).get(name) for name in methods}
    vars(connection).update(methods)
    try:
        yield
    finally:
        for name, method in before.items():
            vars(connection).update({name: method}) if method else vars(connection).pop(name)


@contextmanager
def borrowed(connection: "sa.Connection") -> Iterator["sa.Connection"]:
    """Whatever is done with it is undone afterwards, and nothing that is done ends the load's transaction."""
    savepoints = [connection.begin_nested()]

    def start_over() -> None:
        savepoints.pop().rollback()
        savepoints.append(connection.begin_nested())

    harmless = {"commit": lambda: None, "close": lambda: None, "rollback": start_over}
    try:
        with overridden(connection, **harmless, begin=connection.begin_nested):
            yield connection
    finally:
        savepoints.pop().rollback()
