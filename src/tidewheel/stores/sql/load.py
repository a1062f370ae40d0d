"""Matches rows with a table's columns, and streams them into it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from difflib import get_close_matches
from itertools import chain, groupby, repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from tidewheel._core.redaction import redact
from tidewheel.errors import TidewheelError, suggest
from tidewheel.stores import values
from tidewheel.stores.sql.batches import Batch, Columns, Lines, Place, Records, batches_of
from tidewheel.stores.sql.cells import BadCellError, Cells
from tidewheel.stores.sql.columns import read_columns, rule_for
from tidewheel.stores.sql.database import MYSQL, POSTGRES, SQLITE, from_user
from tidewheel.stores.sql.partition import column_types
from tidewheel.stores.sql.rows import PartitionRows
from tidewheel.stores.sql.targets import SQLTarget
from tidewheel.stores.sql.writers import Chunk, CsvFormat, Writer, exact_session

if TYPE_CHECKING:
    import sqlalchemy as sa

_MOST_KEYS_REMEMBERED = 1000


class BadRowError(TidewheelError):
    """A row does not fit the table or the task's partition."""


def folded(name: object) -> str:
    """What a header and a column's name must share."""
    return str(name).strip().casefold()


class TableLoad:
    """One task's rows on their way into a table, inside the target's transaction."""

    def __init__(
        self,
        connection: "sa.Connection",
        target: SQLTarget,
        columns: Sequence[str],
        null_values: Collection[Any],
        zone: tzinfo,
        keep_empty_text: bool,
    ) -> None:
        self.count = 0
        self._connection = connection
        self._target = target
        self._kind = target.database.kind
        self._writer = Writer(connection, target.database, target.table)
        self._columns = read_columns(connection, target.table)
        self._declared = list(columns)
        self._wanted = self._declared or [name for name, c in self._columns.items() if not c.is_generated]
        self._keys = list(target.partition.values) if target.partition else []
        self._defaults: dict[str, Any] = {}
        self._by_folded: dict[str, list[str]] = {}
        for name in dict.fromkeys([*self._wanted, *self._keys]):
            if name not in self._columns:
                raise BadRowError(
                    f"The table '{target.table}' has no column {name!r}.{suggest(name, self._columns)}"
                )
            self._by_folded.setdefault(folded(name), []).append(name)
        self._cells = {
            name: self._cells_for(name, zone, null_values) for name in chain(*self._by_folded.values())
        }
        for name, cells in self._cells.items():
            is_required = self._columns[name].is_required or self._defaults.get(name) is not None
            cells.keeps_blanks = cells.rule.holds_text and (keep_empty_text or is_required)
        self._has_null_values = any(value is not None for value in null_values)
        self._header: tuple[str, ...] = ()
        self._filled: set[str] = set()
        self._unused: set[str] = set()

    def _cells_for(self, name: str, zone: tzinfo, null_values: Collection[Any]) -> Cells:
        partition = self._target.partition
        if not partition or name not in self._keys:
            return Cells(
                self._connection, self._kind, rule_for(self._kind, self._columns[name], zone), null_values
            )
        own_zone = partition.zone_of(name)
        rule = rule_for(self._kind, self._columns[name], own_zone or zone)
        if isinstance(
            rule, values.Instant
        ):  # where the partition's times go by the session's clock, so do these
            if self._kind == MYSQL:
                rule = values.WallClock(rule.zone, rule.digits)
            elif self._kind == POSTGRES and not own_zone:
                rule = values.Moment(rule.zone, rule.digits)
        cells = Cells(self._connection, self._kind, rule, null_values)
        value = partition.values[name]
        self._defaults[name] = partition.default(name)
        if isinstance(rule, values.Day | values.Moment) and not isinstance(value, slice):
            compared = partition.comparable(column_types(self._connection, partition.table)[name], value)
            self._defaults[name] = compared
            if self._kind == SQLITE:
                cells.key = (rule.fit(compared), compared)
        return cells

    def write(self, source: Any, chunk_size: int) -> None:
        in_utc = self._kind == MYSQL and any(isinstance(c.rule, values.Instant) for c in self._cells.values())
        if in_utc and any(self._columns[key].family == "timestamp" for key in self._keys):
            in_utc = False  # the session has one clock
            for cells in self._cells.values():
                if isinstance(cells.rule, values.Instant):
                    cells.rule = values.WallClock(cells.rule.zone, cells.rule.digits)
        with exact_session(self._connection, strict=True, in_utc=in_utc):
            chunks = self._chunks(from_user(batches_of(source, max(chunk_size, 1))))
            for (names, csv), alike in groupby(chunks, attrgetter("names", "csv")):
                self._writer.write(names, csv, alike)
        self._check_spelling()
        self._check_partition()

    def _chunks(self, batches: Iterable[Batch]) -> Iterator[Chunk]:
        for batch in batches:
            if isinstance(batch, Lines):
                self.count += batch.size
                yield self._from_lines(batch)
                continue
            pieces = self._from_records(batch) if isinstance(batch, Records) else self._from_columns(batch)
            for place, size, given in pieces:
                given |= {key: [value] * size for key, value in self._defaults.items() if key not in given}
                names = tuple(name for name in self._cells if name in given)
                self.count += size
                yield Chunk(place, size, names, [self._converted(name, given[name], place) for name in names])

    def _converted(self, name: str, column: Any, place: Place) -> Sequence[Any]:
        try:
            return self._cells[name].convert(column)
        except BadCellError as bad:
            shown = redact(bad.value) if isinstance(bad.value, str) else bad.value
            raise self._bad_row(
                place.row(bad.index),
                f"has {shown!r:.80} for '{name}', which takes {bad.wanted}. Correct the input, "
                "convert it in rows(), or list it in null_values",
            ) from None

    def _bad_row(self, row: str, problem: str) -> BadRowError:
        return BadRowError(
            redact(f"{row} for the table '{self._target.table}' {problem}. Nothing was loaded.")
        )

    # From a batch to the table's columns: each gives places, sizes, and values by column

    def _column_of(self, key: Any, beside: Collection[Any]) -> str | None:
        if key in self._cells:
            return str(key)
        names = [name for name in self._by_folded.get(folded(key), ()) if name not in beside]
        return names[0] if len(names) == 1 else None

    def _matched(self, keys: Sequence[Any], where: str) -> dict[str, int]:
        """For each column, the position of its key."""
        matched: dict[str, int] = {}
        for position, key in enumerate(keys):
            name = self._column_of(key, keys)
            if name in matched:
                raise self._bad_row(where, f"has both {keys[matched[name]]!r} and {key!r} for '{name}'")
            if name is not None:
                matched[name] = position
            elif not self._declared and key not in self._columns:
                raise self._bad_row(
                    where,
                    f"has {key!r}, but the table has no column of that name.{suggest(str(key), self._columns)} "
                    "To leave it out, declare the columns",
                )
            elif len(self._unused) < _MOST_KEYS_REMEMBERED:
                self._unused.add(str(key))
        if not matched and (keys or not self._keys):
            raise self._bad_row(where, f"has no {self._wanted[-1]!r} nor any other column, only {list(keys)}")
        self._filled.update(matched)
        return matched

    def _from_columns(self, batch: Columns) -> Iterator[tuple[Place, int, dict[str, Any]]]:
        names: Sequence[Any] = batch.names
        if not names and not batch.size:  # a data frame that was made from no rows
            return
        if list(names) == list(range(len(self._wanted))):  # or from tuples
            names = self._wanted
        where = f"The header of {batch.place.file}" if batch.place.file else "A table from rows()"
        matched = self._matched(names, where)
        if missing := [name for name in self._declared if name not in matched and name not in self._keys]:
            raise self._bad_row(where, f"has no {missing[0]!r}, only {list(names)}")
        if (
            batch.offer
            and self._writer.takes_csv
            and len(matched) == len(names)
            and not self._has_null_values
        ):
            self._header = tuple(matched)
            batch.offer([self._cells[name] for name in matched])
        if batch.size:
            yield batch.place, batch.size, {name: batch.columns[n] for name, n in matched.items()}

    def _from_lines(self, batch: Lines) -> Chunk:
        text = batch.text.replace("\r", "")
        added = [key for key in self._keys if key not in self._header]
        if added:
            cells = [self._converted(key, [self._defaults[key]], batch.place)[0] for key in added]
            quoted = ["" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells]
            text = text.replace("\n", batch.delimiter.join(["", *quoted]) + "\n")
        texts = tuple(name for name in self._header if self._cells[name].keeps_blanks)
        return Chunk(
            batch.place, batch.size, (*self._header, *added), [[text]], CsvFormat(batch.delimiter, texts)
        )

    def _from_records(self, batch: Records) -> Iterator[tuple[Place, int, dict[str, Any]]]:
        place = batch.place
        for kind, alike in groupby(batch.rows, type):
            rows = list(alike)
            yield from (self._from_dicts if issubclass(kind, Mapping) else self._from_sequences)(place, rows)
            place = place.after(len(rows))

    def _from_sequences(self, place: Place, rows: list[Any]) -> Iterator[tuple[Place, int, dict[str, Any]]]:
        if isinstance(rows[0], str | bytes | set) or not isinstance(rows[0], Iterable):
            raise self._bad_row(
                place.row(0), f"is a {type(rows[0]).__name__}. Give a tuple or a dict for each row"
            )
        width = len(self._wanted)
        if set(map(len, rows)) != {width}:
            index, row = next((n, row) for n, row in enumerate(rows) if len(row) != width)
            raise self._bad_row(
                place.row(index), f"has {len(row)} values for the {width} columns {self._wanted}"
            )
        self._filled.update(self._wanted)
        fields = getattr(rows[0], "_fields", ())
        named = [self._column_of(field, fields) or "" for field in fields]
        order = named if set(named) == set(self._wanted) else self._wanted  # just the columns' names decide
        yield place, len(rows), dict(zip(order, zip(*rows, strict=True), strict=True))

    def _from_dicts(self, place: Place, rows: list[Any]) -> Iterator[tuple[Place, int, dict[str, Any]]]:
        """A declared column that a row lacks is NULL. Without declared columns it has its default."""
        shapes = list(map(tuple, rows))
        keys_of: dict[tuple[Any, ...], dict[str, Any]] = {}
        for index, shape in enumerate(shapes):
            if shape not in keys_of:
                keys_of[shape] = {
                    name: shape[n] for name, n in self._matched(shape, place.row(index)).items()
                }
        # Rows go together unless they differ in a column for which NULL would not do.
        special = [
            *self._keys,
            *(n for n in self._wanted if self._columns[n].has_default and not self._declared),
        ]
        lacking = {shape: [name for name in special if name not in keys] for shape, keys in keys_of.items()}
        start = 0
        for left_out, run in groupby(map(lacking.__getitem__, shapes)):
            end = start + len(list(run))
            some, their_shapes = rows[start:end], shapes[start:end]
            given = {}
            for name in self._cells:
                if name not in left_out and (self._declared or name in self._filled):
                    given[name] = _values_of(name, some, their_shapes, keys_of)
            yield place.after(start), len(some), given
            start = end

    # After the last row

    def _check_spelling(self) -> None:
        """A column that no record has is optional, unless they have something very like it."""
        for name in self._declared:
            is_missed = name not in self._filled and name not in self._keys
            if is_missed and (near := get_close_matches(name, self._unused, 1, 0.8)):
                raise self._bad_row(
                    "Row 1",
                    f"has no {name!r}, nor has any other, but there is {near[0]!r}. "
                    f"Rename one of them, or give {name!r} as None",
                )

    def _check_partition(self) -> None:
        """A row outside the partition would be duplicated by the next rebuild."""
        partition = self._target.partition
        if partition and (inside := PartitionRows(self._connection, partition).count()) != self.count:
            raise BadRowError(
                f"After loading {self.count} rows, the partition {partition} of '{self._target.table}' "
                f"held {inside}. Every row must lie in the task's partition, and nothing else may write "
                "there. Nothing was loaded."
            )


def _values_of(
    name: str, rows: list[Any], shapes: list[tuple[Any, ...]], keys_of: Mapping[Any, Mapping[str, Any]]
) -> list[Any]:
    spellings = {keys[name] for keys in keys_of.values() if name in keys}
    if len(spellings) == 1:
        return list(map(type(rows[0]).get, rows, repeat(spellings.pop())))
    return [
        row[keys_of[shape][name]] if name in keys_of[shape] else None
        for row, shape in zip(rows, shapes, strict=True)
    ]
