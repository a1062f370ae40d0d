"""Finds rows that a transaction added outside its partition, which every rebuild would add again.

Other loads of the table commit meanwhile, so on a server a count before and after would tell nothing. The
server's own counters usually show that all is well; only otherwise is the table scanned.
"""

from typing import TYPE_CHECKING

from tidewheel.stores.sql import postgres
from tidewheel.stores.sql.database import MYSQL, SQLITE, Database
from tidewheel.stores.sql.mysql import counted
from tidewheel.stores.sql.partition import Partition
from tidewheel.stores.sql.rows import PartitionRows

if TYPE_CHECKING:
    import sqlalchemy as sa

_MOST_LOOKS = 5


class Strays:
    """Make it before the transaction writes anything."""

    def __init__(self, connection: "sa.Connection", database: Database, partition: Partition) -> None:
        self._connection, self._database, self._partition = connection, database, partition
        rows = PartitionRows(connection, partition)
        if database.kind == SQLITE:
            self._before = rows.count_outside()
        elif database.kind == MYSQL:
            self._before = counted(connection, "Handler_write")
        else:
            self._before = (postgres.growth(connection, rows.table) or 0) - rows.count()

    def count(self) -> int:
        """By how many the rows outside have grown. Changing or deleting some is the task's own business."""
        connection = self._connection
        rows = PartitionRows(connection, self._partition)
        if self._database.kind == SQLITE:  # which has one writer at a time
            return max(rows.count_outside() - self._before, 0)
        if self._database.kind == MYSQL:
            written = counted(connection, "Handler_write") - self._before  # to any table
            return self._beyond_committed(rows) if written > rows.count() else 0
        if (growth := postgres.growth(connection, rows.table)) is None:
            return self._beyond_committed(rows)
        most = growth - self._before - rows.count()  # with those of savepoints that were rolled back
        return min(most, rows.count_outside(postgres.written_by_this_transaction())) if most > 0 else 0

    def _beyond_committed(self, rows: PartitionRows) -> int:
        """Compares with what another connection sees, just before and just after."""
        if not rows.columns:
            return 0
        excesses = []
        with self._database.aside() as other:
            committed = PartitionRows(other, self._partition)
            before = committed.count_outside()
            for _ in range(_MOST_LOOKS):
                own, after = rows.count_outside(), committed.count_outside()
                if before == after:
                    return max(own - after, 0)
                excesses.append(own - max(before, after))
                before = after
        return max(min(excesses), 0)
