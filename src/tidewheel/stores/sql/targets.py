"""Targets that stand for rows in an SQL table, through a marker that commits with them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self

from tidewheel.errors import UsageError
from tidewheel.stores.owning_task import owning_task, resolve_update_id
from tidewheel.stores.sql import trash
from tidewheel.stores.sql.authors import author_of
from tidewheel.stores.sql.bookkeeping import Load, MarkedRows, Marking
from tidewheel.stores.sql.database import MYSQL, SQLITE, Database, database_at, has_table
from tidewheel.stores.sql.partition import Partition, count_rows
from tidewheel.stores.sql.replacement import RepeatedLoadError as RepeatedLoadError
from tidewheel.stores.sql.replacement import Replacement
from tidewheel.stores.sql.rows import PartitionRows
from tidewheel.target import MARKER

if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    from tidewheel.stores.sql.database import sa


class SQLTarget(MarkedRows):
    """Exists once a task's rows are in `table`.

    `partition` says which rows are the task's, so that writing again replaces them and the old ones go to
    the trash, unless `keep_old_rows` is false. Without one it cannot be removed, and a second write is
    refused unless `repeatable`. `count_rows=False` stops watching the size of the partition.
    `replaces_earlier` lets a task replace the rows that its class loaded into the partition for an earlier date.
    """

    def __init__(
        self,
        url: "str | sa.URL",
        table: str,
        update_id: object = None,
        *,
        partition: Mapping[str, Any] | None = None,
        repeatable: bool = False,
        count_rows: bool = True,
        keep_old_rows: bool = True,
        replaces_earlier: bool = False,
        marker_table: str | None = None,
    ) -> None:
        self.database = database_at(url)
        for name in table.split(".", 1) if isinstance(table, str) else [table]:
            self.database.check_name(name)
        if not isinstance(partition, Mapping | None):
            raise UsageError("A target's partition gives columns their values, as in {'day': self.day}.")
        self.table = table
        self.update_id = resolve_update_id(update_id)
        self.partition = None if partition is None else Partition(self.database.kind, table, partition)
        self.replaces_itself = partition is not None
        self.repeatable = repeatable
        self.count_rows = count_rows
        self.keep_old_rows = keep_old_rows
        self.replaces_earlier = replaces_earlier or partition == {}
        if partition is not None:
            self.author = author_of(update_id if hasattr(update_id, "task_id") else owning_task())
        self.marker_table = marker_table or self.marker_table

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address()!r})"

    def address(self) -> str:
        return f"{self.database.address()}/{self.table}#{self.partition or self.update_id}"

    # Probing

    def exists(self) -> bool:
        return self.exists_many([self])[0]

    @classmethod
    def exists_many(cls, targets: Sequence[Self]) -> list[bool]:
        return [marking is not None for marking in cls._markings_anywhere(targets)]

    @classmethod
    def _markings_anywhere(cls, targets: Sequence[Self]) -> list[Marking | None]:
        groups: dict[tuple[Database, str], dict[int, Self]] = defaultdict(dict)
        for index, target in enumerate(targets):
            groups[target.database, target._marker_table_name()][index] = target
        found: dict[int, Marking | None] = {}
        for (database, _), group in groups.items():
            if not database.is_unmade_file():
                with database.connect() as connection:
                    found.update(zip(group, cls._markings(connection, [*group.values()]), strict=True))
        return [found.get(index) for index in range(len(targets))]

    def fingerprint(self) -> str | None:
        return self.fingerprint_many([self])[0]

    @classmethod
    def fingerprint_many(cls, targets: Sequence[Self]) -> list[str | None]:
        """A count shows that rows were lost, and a stamp that another load came. It is still a marker."""
        markings = cls._markings_anywhere(targets)
        marks = [MARKER if marking else None for marking in markings]
        groups: dict[tuple[Database, str], dict[int, Partition]] = defaultdict(dict)
        for index, target in enumerate(targets):
            if marks[index] and target.partition and target.count_rows:
                groups[target.database, target.table][index] = target.partition
        for (database, _), partitions in groups.items():
            with database.connect() as connection:
                for index, count in zip(
                    partitions, count_rows(connection, [*partitions.values()]), strict=True
                ):
                    marks[index] = f"{MARKER}{'no table' if count is None else f'{count} rows'}"
        return [
            f"{mark} #{marking.stamp}" if marking and marking.stamp else mark
            for mark, marking in zip(marks, markings, strict=True)
        ]

    def has_remains(self) -> bool:
        return self.exists() or bool(self.partition and self._ask(self.has_rows))

    def _ask(self, question: Callable[["sa.Connection"], Any]) -> Any:
        if self.database.is_unmade_file():
            return None
        with self.database.connect() as connection:
            return question(connection)

    def size(self, connection: "sa.Connection") -> int:
        """The partition's rows. A table without one may be huge, so it counts as one row or none."""
        return self._rows(connection).count() if self.partition else int(self.has_rows(connection))

    def foreign_content(self, written: str | None) -> str | None:
        if not self.partition:
            return None
        found: str | None = self._ask(lambda link: self._foreign_rows(link, written))
        return found

    def _foreign_rows(self, connection: "sa.Connection", written: str | None) -> str | None:
        rows = self._rows(connection)
        if not rows.exist():
            return None
        if (load := self.last_load(connection)) is None:
            return trash.counted_rows(self._rows_beyond_record(rows, written))
        if self._may_replace(load):
            return trash.counted_rows(rows.beyond(load.tally))
        return f"{trash.counted_rows(rows.count())} of {load.update_id}, which has the same partition,"

    def _may_replace(self, load: Load) -> bool:
        if load.update_id == self.update_id:
            return True
        if self.author and load.author:
            return self.author.may_replace(load.author, self.replaces_earlier)
        return self.replaces_earlier

    def _rows_beyond_record(self, rows: PartitionRows, written: str | None) -> int:
        """Without a receipt. The record may be another task's, if this one has no marker."""
        is_marked = self.marked_at(rows.connection)
        if not (is_marked or self.replaces_earlier):
            return rows.count()
        written = (written or "").partition(" #")[0]
        if counted := re.fullmatch(rf"{MARKER}(\d+) rows", written):
            return max(rows.count() - int(counted[1]), 0)
        return 0 if written == MARKER or is_marked else rows.count()

    # The trash

    def can_remove(self) -> bool:
        return bool(self.partition and self.keep_old_rows) or type(self).remove is not SQLTarget.remove

    def remove(self) -> None:
        """Delete the partition's rows and the marker."""
        if not self.partition:
            raise NotImplementedError(f"{self!r} has no partition, so its rows cannot be told from others.")
        if not self.database.is_unmade_file():
            self.allow_deletes()
            with self.database.transaction() as connection:
                self._rows(connection).delete()
                self.unmark(connection)

    def trash_slot(self, version: str) -> trash.KeptRows | None:
        return (
            trash.KeptRows(self, self.partition, version) if self.partition and self.keep_old_rows else None
        )

    def why_not_keepable(self) -> str | None:
        if not (self.partition and self.keep_old_rows):
            return None
        why: str | None = self._ask(lambda link: trash.why_not_keepable(self._rows(link), self.database.kind))
        return why

    def copy_to(self, destination: trash.KeptRows) -> None:
        destination.fill(take=False)

    def move_to(self, destination: trash.KeptRows) -> None:
        destination.fill(take=True)

    def has_same_content(self, slot: trash.KeptRows) -> bool:
        return slot.is_like_origin()

    # Writing

    def connect(self) -> AbstractContextManager["sa.Connection"]:
        """An SQLAlchemy connection, for reading. Nothing is committed unless the caller does so."""
        return self.database.connect()

    def touch(self, connection: "sa.Connection | None" = None) -> None:
        """Write the marker: at once, or in the transaction of an SQLAlchemy connection."""
        if self.partition:
            raise UsageError(
                f"{self!r} has a partition, whose old rows touch() would not replace. "
                "Write the rows inside `with target.transaction() as connection`."
            )
        markers = self._markers()
        if connection is None or self.database.kind == MYSQL:
            self.database.ensure_table(markers.name, markers.create)
        elif not has_table(connection, markers.name):
            markers.create(connection)
        if self.marked_at(connection) if connection else self.exists():  # a first marker needs no stamp
            self._stamps().ensure(connection if self.database.kind == SQLITE else None)
        with self.database.transaction() if connection is None else nullcontext(connection) as writer:
            self.mark(writer)
            self.write_stamp(writer)

    def transaction(
        self,
        prepare: Callable[["sa.Connection"], object] | None = None,
        *,
        only_files: bool = False,
        only_checked_rows: bool = False,
    ) -> AbstractContextManager["sa.Connection"]:
        """A connection whose work commits together with the marker, and in place of the partition's rows.

        `prepare` is called in the transaction before anything else. `only_files` promises that the work
        reads the database through no other connection, which lets SQLite do with less memory. `only_checked_rows`
        promises that it runs none of the user's SQL, so that nothing needs watching.
        """
        return Replacement(self).transaction(prepare, only_files, has_users_sql=not only_checked_rows)


class _ServerTarget(SQLTarget):
    driver: str

    def __init__(
        self,
        host: str,
        database: str,
        user: str,
        password: str | None,
        table: str,
        update_id: object = None,
        port: int | None = None,
        **options: Any,
    ) -> None:
        name, _, given_port = host.partition(":")
        if given_port.isdecimal():
            host, port = name, int(given_port)
        url = sa.URL.create(self.driver, user, password, host, port, database)
        super().__init__(url, table, update_id, **options)


class PostgresTarget(_ServerTarget):
    """An `SQLTarget` with the arguments of Luigi's."""

    driver = "postgresql"


class MySqlTarget(_ServerTarget):
    """An `SQLTarget` with the arguments of Luigi's."""

    driver = "mysql"
