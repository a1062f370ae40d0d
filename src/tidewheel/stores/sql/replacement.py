"""The transaction of a load: the old rows go, the new ones and the marker come, or nothing changes."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from tidewheel.errors import TidewheelError
from tidewheel.running import current_attempt, untrusted
from tidewheel.stores.before_commit import check_before_commit, has_checks
from tidewheel.stores.sql import trash
from tidewheel.stores.sql.bookkeeping import MarkedRows, Marking
from tidewheel.stores.sql.database import MYSQL
from tidewheel.stores.sql.mysql import WholeTransaction
from tidewheel.stores.sql.rows import PartitionRows
from tidewheel.stores.sql.strays import Strays
from tidewheel.stores.sql.tally import Tally
from tidewheel.stores.sql.undivided import undivided

if TYPE_CHECKING:
    import sqlalchemy as sa


class RepeatedLoadError(TidewheelError):
    """A load would add its rows a second time."""


class Replacement:
    _marking: Marking | None
    _receipt: Tally | None
    _was_loaded: bool

    def __init__(self, target: MarkedRows) -> None:
        self._target = target
        self._markers = target._markers()

    @contextmanager
    def transaction(
        self, prepare: Callable[["sa.Connection"], object] | None, only_files: bool, has_users_sql: bool
    ) -> Iterator["sa.Connection"]:
        target, database, partition = self._target, self._target.database, self._target.partition
        target.ensure_bookkeeping()
        if partition:
            target.allow_deletes()
        with database.transaction() as connection, ExitStack() as guards:
            whole = strays = None
            if has_users_sql:
                if database.kind == MYSQL:
                    guards.enter_context((whole := WholeTransaction(connection, database)).kept())
                guards.enter_context(undivided(connection))
                if partition and partition.values:
                    strays = Strays(connection, database, partition)
            database.require_rollback(connection, target.table)
            replaceable = self._replaceable_rows(connection)
            database.expect_users_code(connection, not only_files or has_checks())
            if prepare:
                next(untrusted(map(prepare, [connection])))
            if whole:
                whole.open_with(lambda: self._make_room(connection, replaceable))
            else:
                self._make_room(connection, replaceable)
            yield connection
            if whole:  # the task may have made the table
                database.require_rollback(connection, target.table)
            if strays and (count := strays.count()):
                raise RepeatedLoadError(
                    f"{target.update_id} added {trash.counted_rows(count)} to '{target.table}' outside its "
                    f"partition {partition}, which each rebuild would add again. Nothing was changed. "
                    "Write only the partition's rows, or widen the partition."
                )
            self._mark(connection)
            check_before_commit(target, database, connection, "self.output().connect()")

    def _make_room(self, connection: "sa.Connection", replaceable: float) -> None:
        target = self._target
        self._marking = target.marking(connection)
        self._receipt = target.receipt(connection) if target.partition else None
        self._was_loaded = self._markers.refresh(connection, target.update_id, target.table)
        if target.partition:
            if PartitionRows(connection, target.partition).delete() > replaceable:
                raise self._unkept_rows()
        elif self._was_loaded and not target.repeatable and target.has_rows(connection):
            raise RepeatedLoadError(
                f"{target.update_id} is already loaded into '{target.table}' in {target.database}, and loading "
                "it again would duplicate its rows. Nothing was changed. Declare which rows are its own "
                '(partition = "day"), or set repeatable = True if it deletes them itself. '
                "To keep the table as it is, run `tidewheel accept` on the task."
            )

    def _mark(self, connection: "sa.Connection") -> None:
        target = self._target
        if not self._was_loaded and not self._markers.add(connection, target.update_id, target.table):
            raise RepeatedLoadError(
                f"{target.update_id} was marked as loaded into '{target.table}' while this load ran, "
                "by another run or by touch(). This load was undone."
            )
        stamp = None
        if target.partition:
            target.write_receipt(connection, tally := PartitionRows(connection, target.partition).tally())
            if self._marking and tally == self._receipt:  # the same rows again
                stamp = self._marking.stamp
        target.write_stamp(connection, stamp or None)

    def _replaceable_rows(self, connection: "sa.Connection") -> float:
        """How many may be deleted. The run copied the partition before the task began, which may be long ago."""
        target = self._target
        if not (target.partition and target.keep_old_rows and current_attempt()):
            return math.inf
        rows = PartitionRows(connection, target.partition)
        count = rows.count()
        if not count or ((receipt := target.receipt(connection)) and not rows.beyond(receipt)):
            return count
        if trash.is_kept(rows, target.partition):
            return count
        raise self._unkept_rows(trash.why_not_keepable(rows, target.database.kind))

    def _unkept_rows(self, why: str | None = None) -> trash.KeptRowsError:
        why = why or (
            "they were written while the task ran. If the target is the task's output, `tidewheel rerun` "
            "keeps them and loads it; or set keep_old_rows = False to replace rows for good"
        )
        return trash.KeptRowsError(
            f"Nothing was changed in {self._target.address()}, some of whose rows are not in the trash: {why}."
        )
