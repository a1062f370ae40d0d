"""Keeps the task's own code from ending the transaction of its load."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tidewheel.errors import UsageError
from tidewheel.stores.sql.borrowing import overridden
from tidewheel.stores.sql.database import MYSQL, SQLITE

if TYPE_CHECKING:
    import sqlalchemy as sa

_BOUNDARY = re.compile(
    r"\s*(?:begin|start|commit|end|(rollback))(?:\s+(?:work|transaction))?[\s;]*", re.IGNORECASE
)
_LAST_COMMIT = re.compile(r";\s*+(?:--.*+\s*+)*+commit(?:\s+(?:work|transaction))?[\s;]*\Z", re.IGNORECASE)
# A commit must first work out this cursor's rows, which fails. So whatever commits early undoes everything.
_TRIPWIRE = """
    DECLARE tw_load NO SCROLL CURSOR WITH HOLD FOR
    SELECT CAST('a COMMIT in the middle of a load is refused: remove it' || left(CAST(random() AS text), 0) AS int)
"""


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
        return _LAST_COMMIT.sub("", statement), values  # of a script

    event.listen(connection, "before_cursor_execute", screen, retval=True)
    with (
        overridden(connection, commit=lambda: None, rollback=lambda: rollbacks.append(True)),
        _undivided_driver(connection, rollbacks),
    ):
        yield
        refuse_to_go_on()


@contextmanager
def _undivided_driver(connection: "sa.Connection", rollbacks: list[bool]) -> Iterator[None]:
    """The same for scripts and the bare connection. MySQL's is seen to by `WholeTransaction`."""
    driver: Any = connection.connection.dbapi_connection
    if connection.dialect.name == SQLITE:
        import sqlite3

        def authorize(action: int, verb: str | None, *_: object) -> int:
            if action != sqlite3.SQLITE_TRANSACTION:
                return sqlite3.SQLITE_OK
            rollbacks.extend([True] if verb == "ROLLBACK" else [])
            return sqlite3.SQLITE_IGNORE  # also the COMMIT with which executescript() begins

        driver.set_authorizer(authorize)
        try:
            yield
        finally:
            driver.set_authorizer(None)
    elif connection.dialect.name == MYSQL:
        yield
    else:
        connection.exec_driver_sql(_TRIPWIRE)
        with overridden(driver, commit=lambda: None, rollback=lambda: rollbacks.append(True)):
            yield
        connection.exec_driver_sql("CLOSE tw_load")
