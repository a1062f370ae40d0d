"""The records of a load's input files, in the format that their names give."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from tidewheel import records
from tidewheel._core.redaction import redact_urls
from tidewheel._io.csv import CsvTable, Unsplit
from tidewheel._io.parts import decompressing, folder_values, parts_of
from tidewheel.stores.sql.batches import Batch, BatchedRows, Columns, Lines, Place, Records
from tidewheel.stores.sql.cells import BLANK, Cells
from tidewheel.stores.sql.load import folded
from tidewheel.stores.values import Text

_EXTENSION = re.compile(r"\.(csv|tsv|tab|json|jsonl|ndjson|parquet|pq)(\.(gz|bz2|xz))?/?$", re.IGNORECASE)
_LONGEST_TITLE = 20
_VALUES_PER_BATCH = 2000


def _name(source: Any) -> str:
    return redact_urls(str(getattr(source, "path", source)))


def format_of(source: Any) -> str:
    """A directory's own name counts first, and then its parts'."""
    found = _EXTENSION.search(_name(source)) or next(
        filter(None, (_EXTENSION.search(_name(part)) for part in parts_of(source))), None
    )
    return found[1].lower() if found else ""


class InputRows(BatchedRows):
    """Dicts, or lists for a file without a header."""

    def __init__(self, sources: Sequence[Any], separator: str, column_names: Callable[[], list[str]]) -> None:
        self._separator = separator
        self._column_names = column_names
        self._batches = chain.from_iterable(map(self._with_folders, map(decompressing, sources)))
        self._rows: Iterator[Any] | None = None

    def batches(self) -> Iterator[Batch] | None:
        return None if self._rows else self._batches

    def __iter__(self) -> Iterator[Any]:
        self._rows = self._rows or chain.from_iterable(map(_rows_of, self._batches))
        return self._rows

    def __next__(self) -> Any:
        return next(iter(self))

    def _with_folders(self, source: Any) -> Iterator[Batch]:
        """A folder such as `shop=7` fills that column of the table, where its parts leave it out."""
        start, columns = len(_name(source).rstrip("/")), set(map(folded, self._column_names()))
        for batch in self._read(source):
            said = folder_values((batch.place.file or "")[start:].replace(os.sep, "/"))
            said = {name: value for name, value in said.items() if folded(name) in columns}
            yield _filled(batch, said) if said else batch

    def _read(self, source: Any) -> Iterator[Batch]:
        format = format_of(source)
        if format == "csv":
            return _csv(source, None)
        if format in ("tsv", "tab"):
            return self._tsv(source)
        if format in ("parquet", "pq"):
            return _parquet(source)
        parts = parts_of(source)
        return chain.from_iterable(_json(part) if format else _split(part, self._separator) for part in parts)

    def _tsv(self, source: Any) -> Iterator[Batch]:
        """Unlike a CSV file, it often has no header."""
        delimiter = None if self._separator == "\t" else self._separator
        for part in parts_of(source):
            with records.open_csv(part, delimiter, _name(source), BLANK) as file:
                number = 1
                for lines, rows in file:
                    if number == 1 and self._has_header(rows):
                        break
                    yield Records(Place(_name(part), number, lines), list(map(list, rows)))
                    number += len(rows)
                else:
                    continue
            yield from _csv(source, delimiter)
            return

    def _has_header(self, rows: Sequence[Sequence[str]]) -> bool:
        """One below a title counts too, so that the title is refused and the header not loaded as a row."""
        names = set(map(folded, self._column_names()))
        shared = [len(names.intersection(map(folded, cells))) for cells in rows[:_LONGEST_TITLE]]
        return 2 * shared[0] >= min(len(names), len(rows[0])) > 0 or any(
            count == len(cells) > 1 for count, cells in zip(shared, rows, strict=False)
        )


def _filled(batch: Batch, values: dict[str, Any]) -> Batch:
    def lacking(names: Iterable[Any]) -> dict[str, Any]:
        present = set(map(folded, names))
        return {name: value for name, value in values.items() if folded(name) not in present}

    if isinstance(batch, Records):
        return batch._replace(rows=[row | lacking(row) if type(row) is dict else row for row in batch.rows])
    if isinstance(batch, Columns) and (added := lacking(batch.names)):
        columns = [*batch.columns, *([value] * batch.size for value in added.values())]
        return Columns(batch.place, [*batch.names, *added], columns, batch.size)
    return batch


def _rows_of(batch: Batch) -> Iterable[Any]:
    if isinstance(batch, Records):
        return batch.rows
    assert isinstance(batch, Columns)
    columns = [column.to_pylist() if hasattr(column, "to_pylist") else column for column in batch.columns]
    return (dict(zip(batch.names, row, strict=True)) for row in zip(*columns, strict=True))


def _csv(source: Any, delimiter: str | None) -> Iterator[Batch]:
    file, number = None, 1
    for part, table, lines, rows in records.csv_batches(source, delimiter, BLANK):
        if part is not file:
            file, number = part, 1
        place = Place(_name(part), number, lines)
        if isinstance(rows, Unsplit):
            yield Lines(place, rows.text, table.delimiter, len(lines))
        elif rows:
            yield Columns(place, table.names, list(zip(*rows, strict=True)), len(rows))
        else:
            yield Columns(place, table.names, [()] * len(table.names), 0, partial(_leave_plain_rows, table))
        number += len(lines)


def _leave_plain_rows(table: CsvTable, columns: Sequence[Cells]) -> None:
    """Those that every reader of CSV takes alike: no padding, no guard against a formula, and not blank."""
    if table.delimiter not in ",;|\t":
        return
    between = re.escape(table.delimiter)
    cells = []
    for column in columns:
        if isinstance(column.rule, Text):
            more = "*+" if column.rule.length is None else f"{{0,{max(column.rule.length, 1) - 1}}}+"
            bare = rf"""[^\s"'\\{between}][^"\r\n{between}]{more}(?<!\s)"""
            cells.append(rf"""(?:{bare}|"(?!')(?:[^"\r\n]|""){more}")?+""")
        elif pattern := column.plain_text():
            cells.append(f"(?a:{pattern})?+")
        else:
            return
    are_plain = re.compile(rf'(?:(?![{between}"]*+[\r\n]){between.join(cells)}\r?\n)++').fullmatch
    table.leave_unsplit(lambda text: "\0" not in text and ";'" not in text and are_plain(text))


def _parquet(source: Any) -> Iterator[Columns]:
    place = Place(_name(source), 1)
    for batch in records.parquet_batches(source):
        yield Columns(place, batch.schema.names, batch.columns, len(batch))
        place = place.after(len(batch))


def _json(part: Any) -> Iterator[Records]:
    """A value on each line, or one that spans the file. A list of records counts as its records."""
    name, number = _name(part), 1
    is_whole = next((text for _, text in _lines(part) if text.strip()), "").rstrip().endswith(("[", "{", ","))
    blocks = [(part, (), [records.read_json(part)])] if is_whole else records.jsonl_blocks(part)
    for _, lines, block in blocks:
        values = list(block)
        if list in map(type, values):
            lines, values = (), [row for value in values for row in (value if _is_table(value) else [value])]
        for start in range(0, len(values), _VALUES_PER_BATCH):
            yield Records(Place(name, number, lines).after(start), values[start : start + _VALUES_PER_BATCH])
        number += len(values)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict | list) for row in value)


def _lines(part: Any) -> Iterator[tuple[int, str]]:
    with records.reading(part, "text") as file:
        for number, line in enumerate(file, 1):
            if text := line.removeprefix("\ufeff").rstrip("\r\n"):
                yield number, text


def _split(part: Any, separator: str) -> Iterator[Records]:
    lines, number = _lines(part), 1
    while some := list(islice(lines, _VALUES_PER_BATCH)):
        yield Records(
            Place(_name(part), number, [n for n, _ in some]), [text.split(separator) for _, text in some]
        )
        number += len(some)
