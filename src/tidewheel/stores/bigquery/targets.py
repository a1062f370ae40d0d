"""Targets in BigQuery: a table, and one time partition of a table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from tidewheel import clock
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.running import ensure_may_publish
from tidewheel.stores.bigquery import notes, partitions
from tidewheel.stores.bigquery.constraints import keeping_keys, put_back_keys
from tidewheel.stores.bigquery.encoding import spooled
from tidewheel.stores.bigquery.notes import Notes
from tidewheel.stores.bigquery.partition_ids import UNITS, bounds_of, partition_id_of
from tidewheel.stores.bigquery.partitions import mark, rows_in
from tidewheel.stores.bigquery.place import Place
from tidewheel.stores.bigquery.rows import Rows, between, everything
from tidewheel.stores.bigquery.schemas import have_same_columns, keeping_settings, schema_fields
from tidewheel.stores.bigquery.service import Session, library
from tidewheel.stores.bigquery.trash import KeptTable

_LOOKUPS_AT_ONCE = 8
_CLEANED = "tw_cleaned"
"""A label for a table whose rows went to the trash. To drop the table would lose who may read it."""


def _was_cleaned(table: Any) -> bool:
    return bool(table.labels.get(_CLEANED) == "true")


class InTable(Place):
    """Without `replaces_itself` other tasks' rows may be here too, so none are ever taken away."""

    def can_remove(self) -> bool:
        return self.replaces_itself

    def trash_slot(self, version: str) -> KeptTable | None:
        return KeptTable(self, version) if self.replaces_itself else None

    def copy_to(self, destination: KeptTable) -> None:
        destination.fill()

    def move_to(self, destination: KeptTable) -> None:
        destination.fill()
        self.remove()

    def foreign_content(self, written: str | None) -> str | None:
        added = rows_in(self.fingerprint()) - rows_in(written) if self.replaces_itself else 0
        return f"{added} row{'s' * (added > 1)}" if added > 0 else None

    def has_same_content(self, slot: KeptTable) -> bool:
        with self.session() as service:
            table, kept = service.table(self.reference()), slot.table(service)
            if table is None or kept is None or not have_same_columns(table.schema, kept.schema):
                return False
            own, old = self.rows(service, table), Rows(service, kept)
            return own.size() == old.size() and own.checksum() == old.checksum()


class BigQueryTarget(InTable):
    """A table, even an empty one. Pass `replaces_itself=True` if `run` replaces it whole, as `load` does."""

    @classmethod
    def fingerprint_many(cls, targets: Sequence[Self]) -> list[str | None]:
        if len(targets) < 2:
            return [target._version() for target in targets]
        first = targets[0]._version()  # alone, so that a service that is down fails once
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            return [first, *pool.map(cls._version, targets[1:])]

    def _version(self) -> str | None:
        with self.session() as service:
            table = service.table(self.reference())
            if table is None or (_was_cleaned(table) and not Rows(service, table).size()):
                return None
        return mark(table.num_rows, table.modified)

    def rows(self, service: Session, table: Any) -> Rows:
        return Rows(service, table)

    def why_not_keepable(self) -> str | None:
        if self.replaces_itself and (table := self._table()) is not None and table.streaming_buffer:
            return (
                "it has rows in the streaming buffer, which a copy would miss. That empties within 90 minutes"
            )
        return None

    def remove(self) -> None:
        with self.session() as service:
            if (table := service.table(self.reference())) is not None:
                service.update(table, labels={_CLEANED: "true"})
                Rows(service, table).delete()

    def put_back(self, service: Session, kept: Any) -> None:
        put_back_keys(service, self.reference())
        table = service.table(self.reference())
        if table is not None and have_same_columns(table.schema, kept.schema):
            Rows(service, table).replace_by(kept)
        elif table is not None:
            self._refuse_to_lose_policies(service, table)
            with keeping_keys(service, table, kept.schema) as job:
                service.copy(kept, self.reference(), job)
        else:
            service.copy(kept, self.reference())
        self._unlabel(service, table)

    @classmethod
    def discard_temporaries(cls, targets: Sequence[Self], attempts: Collection[str]) -> None:
        for target in targets:
            target._put_back_keys()

    def _put_back_keys(self) -> None:
        with self.session() as service:
            put_back_keys(service, self.reference())

    def _unlabel(self, service: Session, table: Any) -> None:
        if table is not None and _was_cleaned(table):
            service.update(table, labels={_CLEANED: "false"})

    def _refuse_to_lose_policies(self, service: Session, table: Any) -> None:
        if service.has_row_policies(table, everything(table)):
            raise TidewheelError(
                f"The columns of {self.table_name} differ from those of the rows, and replacing the table "
                "would remove its row access policies. Nothing was changed. Use ALTER TABLE to make them match."
            )

    def load(self, rows: Iterable[Mapping[str, Any]], schema: Iterable[Any] = ()) -> None:
        """Replace the table's rows in one step. `schema` is needed for a new table, or for new columns."""
        self._put_back_keys()
        table = self._table()
        present = [] if table is None else table.schema
        if not (fields := keeping_settings(schema_fields(schema), present) or present):
            raise self._no_schema()
        with spooled(rows, fields, self.table_name) as file, self.session() as service:
            ensure_may_publish()
            if table is None and file is None:
                service.create(library().Table(self.reference(), fields))
            elif table is None:
                service.load(file, self.reference(), fields, "WRITE_EMPTY")
            elif file is None:
                Rows(service, table).delete()
            elif have_same_columns(fields, present):
                with (own := Rows(service, table)).staged(file) as staging:
                    ensure_may_publish()
                    own.replace_by(staging)
            else:
                self._refuse_to_lose_policies(service, table)
                with keeping_keys(service, table, fields) as job:
                    service.load(file, self.reference(), fields, "WRITE_TRUNCATE", job)
            self._unlabel(service, table)


class BigQueryPartitionTarget(InTable):
    """One partition of a table that is partitioned by time. By default, that of the task's period.

    Pass `replaces_itself=True` if `run` replaces the partition's rows, as `load` does.
    """

    def __init__(
        self,
        project_id: str,
        dataset_id: str,
        table_id: str,
        partition: Any = None,
        *more: Any,
        **options: Any,
    ) -> None:
        super().__init__(project_id, dataset_id, table_id, *more, **options)
        self.partition_id = partition_id_of(partition)

    def address(self) -> str:
        return f"{super().address()}${self.partition_id}"

    @classmethod
    def fingerprint_many(cls, targets: Sequence[Self]) -> list[str | None]:
        tables = defaultdict(list)
        for target in targets:
            tables[target.table_name, target.client].append(target)
        marks = {key: group[0]._partitions(group) for key, group in tables.items()}
        return [marks[target.table_name, target.client].get(target.partition_id) for target in targets]

    def _partitions(self, wanted: Sequence[Self]) -> dict[str, str]:
        with self.session() as service:
            if (table := service.table(self.reference())) is None:
                return {}
            for target in wanted:
                target._check_unit(table)
            return partitions.fingerprints(service, table, {target.partition_id for target in wanted})

    def _check_unit(self, table: Any) -> None:
        unit, actual = (
            UNITS[len(self.partition_id)],
            table.time_partitioning and table.time_partitioning.type_,
        )
        if unit != actual:
            raise UsageError(
                f"The partition {self.partition_id} is one {unit}, but the table {self.table_name} is "
                + (f"partitioned by {actual}." if actual else "not partitioned by time. Use BigQueryTarget.")
            )

    def rows(self, service: Session, table: Any) -> Rows:
        self._check_unit(table)
        return Rows(service, table, between(table, *bounds_of(self.partition_id)))

    def _check_loadable(self, table: Any) -> None:
        self._check_unit(table)
        if table.time_partitioning.field is None:
            raise UsageError(
                f"{self.table_name} is partitioned by ingestion time, which load() cannot set. "
                f"Load into {self.table_id}${self.partition_id} with a client of your own."
            )
        life = (table.time_partitioning.expiration_ms or 0) / 1000
        if life and bounds_of(self.partition_id)[1].timestamp() + life <= clock.now():
            raise TidewheelError(
                f"{self.table_name} keeps a partition for {life / 86400:g} days, so BigQuery would delete "
                f"{self.partition_id} as soon as it was loaded. Nothing was loaded. Leave such periods out, "
                f"retire them with `tidewheel clean TASK --older-than {life // 86400:.0f}d`, or raise the "
                "table's partition_expiration_days."
            )

    def why_not_keepable(self) -> str | None:
        table = self._table() if self.replaces_itself else None
        if table is not None and table.time_partitioning and table.time_partitioning.field is None:
            return (
                "its table is partitioned by ingestion time, so old rows could not be put back. "
                "Partition it by a column, or leave out replaces_itself and use `tidewheel rerun`"
            )
        return None

    def remove(self) -> None:
        with self.session() as service:
            if (table := service.table(self.reference())) is not None:
                self.rows(service, table).delete()
                self._note(service, table, is_empty=False)

    def put_back(self, service: Session, kept: Any) -> None:
        if (table := service.table(self.reference())) is None:
            raise TidewheelError(
                f"Create {self.table_name} again, then restore. The rows are in {kept.table_id}."
            )
        self._check_loadable(table)
        if gone := {c.name.lower() for c in kept.schema} - {c.name.lower() for c in table.schema}:
            raise TidewheelError(
                f"{self.table_name} no longer has the column '{min(gone)}'. Add it, then restore. "
                f"The rows are in {kept.table_id}."
            )
        self.rows(service, table).replace_by(kept)
        self._note(service, table, is_empty=not Rows(service, kept).size())

    def _note(self, service: Session, table: Any, is_empty: bool) -> None:
        Notes(service, table, notes.EMPTY).write(self.partition_id, is_empty)
        Notes(service, table, notes.STREAMED).write(self.partition_id, False)

    def load(
        self, rows: Iterable[Mapping[str, Any]], schema: Iterable[Any] = (), field: str | None = None
    ) -> None:
        """Replace the partition's rows in one step. A new table needs `schema`.

        It is partitioned by the column `field`; by default, its only date or time.
        """
        present = self._table()
        table = self._new_table(schema_fields(schema), field) if present is None else present
        self._check_loadable(table)
        with spooled(rows, table.schema, self.table_name) as file, self.session() as service:
            if present is None:
                self._check_loadable(table := service.create(table))  # the dataset may give it an expiry
            own = self.rows(service, table)
            if file is None:
                ensure_may_publish()
                own.delete()
            else:
                with own.staged(file) as staging:
                    self._refuse_strays(own, staging)
                    ensure_may_publish()
                    own.replace_by(staging)
            self._note(service, table, is_empty=file is None)

    def _refuse_strays(self, own: Rows, staging: Any) -> None:
        outside = f"{everything(staging)} AND NOT COALESCE({own.condition}, FALSE)"
        if strays := Rows(own.service, staging, outside).size():
            raise TidewheelError(
                f"{strays} of the rows for {self.table_name} lie outside its partition {self.partition_id}, "
                f"going by the column '{own.table.time_partitioning.field}'. Nothing was loaded."
            )

    def _new_table(self, fields: list[Any], field: str | None) -> Any:
        if not fields:
            raise self._no_schema()
        times = [f.name for f in fields if f.field_type.upper() in ("DATE", "DATETIME", "TIMESTAMP")]
        if field not in times and (field or len(times) != 1):
            raise UsageError(f"Pass load() the field that partitions {self.table_name}: one of {times}.")
        table = library().Table(self.reference(), fields)
        table.time_partitioning = library().TimePartitioning(UNITS[len(self.partition_id)], field or times[0])
        return table
