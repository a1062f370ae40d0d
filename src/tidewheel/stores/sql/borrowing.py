"""A load's own connection, in the hands of the task and of its checks. Neither can end its transaction."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tidewheel.errors import UsageError

if TYPE_CHECKING:
    import sqlalchemy as sa

_BOUNDARY = re.compile(
    r"\s*(?:begin|start|commit|end|(rollback))(?:\s+(?:work|transaction))?[\s;]*", re.IGNORECASE
)


@contextmanager
def _overridden(connection: "sa.Connection", **methods: Any) -> Iterator[None]:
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
        with _overridden(connection, **harmless, begin=connection.begin_nested):
            yield connection
    finally:
        savepoints.pop().rollback()


@contextmanager
def undivided(connection: "sa.Connection") -> Iterator[None]:
    """A commit waits for the end. A rollback would bring the replaced rows back, so it fails the load."""
    from sqlalchemy import event

    rollbacks: list[bool] = []

    def refuse_to_go_on() -> None:
        if rollbacks:
            raise UsageError(
                "The task rolled back its load's transaction and went on. Nothing was loaded. "
                "To undo only a part, put that in `with connection.begin_nested():`."
            )

    def screen(_link: object, _cursor: object, statement: str, values: Any, *_: object) -> tuple[str, Any]:
        refuse_to_go_on()
        if found := _BOUNDARY.fullmatch(statement):
            rollbacks.extend([True] if found[1] else [])
            return "SELECT 1 WHERE 1 = 0", values
        return statement, values

    event.listen(connection, "before_cursor_execute", screen, retval=True)
    with _overridden(connection, commit=lambda: None, rollback=lambda: rollbacks.append(True)):
        yield
    refuse_to_go_on()
