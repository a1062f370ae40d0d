"""What a database remembers of a load. All of it commits with the rows.

The marker says that it is done. The stamp tells it from other loads of the same place, whichever ledger they
used. A partition's receipt is a tally of the rows as loaded; without one they are only counted.
"""

import json
from collections.abc import Sequence
from os import urandom
from typing import TYPE_CHECKING, NamedTuple, Self

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from tidewheel.configuration import get_config
from tidewheel.stores.sql import postgres
from tidewheel.stores.sql.authors import Author
from tidewheel.stores.sql.database import POSTGRES, Database
from tidewheel.stores.sql.markers import MarkerTable
from tidewheel.stores.sql.partition import Partition
from tidewheel.stores.sql.rows import PartitionRows
from tidewheel.stores.sql.side_table import SideTable
from tidewheel.stores.sql.tally import Tally
from tidewheel.target import Target

if TYPE_CHECKING:
    import sqlalchemy as sa


class Marking(NamedTuple):
    """A marker that is there."""

    time: str
    stamp: str
    """Empty if no load has left one, as Luigi's and version 0.1's do not."""


class Load(NamedTuple):
    update_id: str
    author: Author | None
    tally: Tally


class MarkedRows(Target):
    database: Database
    table: str
    update_id: str
    partition: Partition | None
    repeatable: bool
    keep_old_rows: bool
    marker_table: str | None = None
    author: Author | None = None

    def _marker_table_name(self) -> str:
        config = get_config()
        name = self.marker_table or config.get(self.database.kind, "marker_table", None)
        return name or config.get("sqlalchemy", "marker_table", "table_updates")

    def _markers(self) -> MarkerTable:
        return MarkerTable(self._marker_table_name())

    def _stamps(self) -> SideTable:
        """Random, so anyone may read them; roles that share a ledger must see the same fingerprints."""
        return SideTable(self.database, self._marker_table_name(), "tw_loads", is_public=True)

    def _receipts(self) -> SideTable:
        return SideTable(self.database, self._marker_table_name(), "tw_loaded_partitions", is_public=False)

    def _place(self) -> str:
        return xxh3_128_hexdigest(f"{self.table}#{self.partition or self.update_id}".encode())

    def _seal(self, time: str | None) -> str:
        return xxh3_64_hexdigest(f"{self.update_id} {time}".encode())

    def ensure_bookkeeping(self) -> None:
        markers = self._markers()
        self.database.ensure_table(markers.name, markers.create)
        self._stamps().ensure()
        if self.partition:
            self._receipts().ensure()

    def allow_deletes(self) -> None:
        if self.database.kind == POSTGRES:
            with self.database.connect() as connection:  # apart from the load, since it locks readers out
                postgres.allow_published_deletes(connection, self.table)
                connection.commit()

    # Reading

    def _rows(self, connection: "sa.Connection") -> PartitionRows:
        return PartitionRows(connection, self.partition or Partition(self.database.kind, self.table, {}))

    def has_rows(self, connection: "sa.Connection") -> bool:
        """In the partition, or else in the table."""
        return self._rows(connection).exist()

    @classmethod
    def _markings(cls, connection: "sa.Connection", targets: Sequence[Self]) -> list[Marking | None]:
        """Of targets that share their table of markers."""
        times = targets[0]._markers().times(connection, [(each.update_id, each.table) for each in targets])
        places = [target._place() for target, time in zip(targets, times, strict=True) if time]
        stamps = targets[0]._stamps().read(connection, places) if places else {}
        return [
            target._marking(time, stamps.get(target._place(), "")) if time else None
            for target, time in zip(targets, times, strict=True)
        ]

    def _marking(self, time: str, stored: str) -> Marking:
        stamp, _, seal = stored.partition(" ")
        if stored and seal != self._seal(time):  # a load that could leave no stamp has come since
            stamp = xxh3_64_hexdigest(f"{stamp} {time}".encode())
        return Marking(time, stamp)

    def marking(self, connection: "sa.Connection") -> Marking | None:
        return self._markings(connection, [self])[0]

    def marked_at(self, connection: "sa.Connection", update_id: str | None = None) -> str | None:
        return self._markers().times(connection, [(update_id or self.update_id, self.table)])[0]

    def last_load(self, connection: "sa.Connection") -> Load | None:
        """Of the partition, by whichever task, unless one that left no receipt has come since."""
        for text in self._receipts().read(connection, [self._place()]).values():
            update_id, time, tally, *author = json.loads(text)
            if self.marked_at(connection, update_id) in (None, time):
                return Load(update_id, Author(*author) if author else None, Tally.from_json(tally))
        return None

    def receipt(self, connection: "sa.Connection") -> Tally | None:
        load = self.last_load(connection)
        return load.tally if load else None

    # Writing

    def mark(self, connection: "sa.Connection") -> None:
        if not self._markers().refresh(connection, self.update_id, self.table):
            self._markers().add(connection, self.update_id, self.table)

    def mark_as_before(self, connection: "sa.Connection", marking: Marking) -> None:
        self.mark(connection)
        if marking.time != str(None):
            self._markers().refresh(connection, self.update_id, self.table, marking.time)
        self.write_stamp(connection, marking.stamp)

    def unmark(self, connection: "sa.Connection") -> None:
        self._markers().delete(connection, self.update_id, self.table)
        self.write_stamp(connection, "")
        self.write_receipt(connection, None)

    def write_stamp(self, connection: "sa.Connection", stamp: str | None = None) -> None:
        """By default a new one."""
        stamp = urandom(8).hex() if stamp is None else stamp
        sealed = stamp and f"{stamp} {self._seal(self.marked_at(connection))}"
        self._stamps().write(connection, self._place(), sealed)

    def write_receipt(self, connection: "sa.Connection", tally: Tally | None) -> None:
        receipt = tally and [
            self.update_id,
            self.marked_at(connection),
            tally.as_json(),
            *(self.author or ()),
        ]
        text = json.dumps(receipt, separators=(",", ":")) if receipt else None
        self._receipts().write(connection, self._place(), text)
