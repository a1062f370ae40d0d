"""Files of JSON, JSON Lines, CSV and Parquet. File targets have these as methods.

Each reader but `read_json` also takes a directory, and reads its parts in order.
"""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import IO, TYPE_CHECKING, Any

from tidewheel._core.redaction import redact
from tidewheel._io.atomic import AtomicText
from tidewheel.errors import TidewheelError

if TYPE_CHECKING:
    from tidewheel._io.csv import CsvRows, CsvTable

_ROWS_PER_WRITE = 256
_FORMATS = {"gz": "Gzip", "bz2": "Bzip2"}
_TAB_SEPARATED = r"(?i)\.(tsv|tab)(\.(gz|bz2))?/?$"


class RecordError(TidewheelError, ValueError):
    """A file's content is not what it was read as."""


def _open(target: "RecordFile", mode: str) -> IO[Any]:
    return target.open(mode + "t" if getattr(target, "format", None) else mode)


@contextmanager
def naming(target: object, problem: str) -> Iterator[None]:
    try:
        yield
    except RecordError:
        raise
    except (ValueError, RecursionError, EOFError) as error:
        cause = str(error).rstrip(".")
        if isinstance(error, UnicodeDecodeError):
            cause = _why_no_text(target)
        elif isinstance(error, RecursionError):
            cause = "it is nested too deeply"
        raise RecordError(redact(f"{target} {problem}: {cause}.")) from None
    except OSError as error:
        if type(error).__name__ != "BadGzipFile":
            raise
        raise RecordError(redact(f"{target} {problem}: it is not gzip data, or is damaged.")) from None


def _why_no_text(target: object) -> str:
    ending = str(getattr(target, "path", "")).rpartition(".")[2].lower()
    if ending in _FORMATS and getattr(target, "format", None) is None:
        return f"it is compressed. Give its target format=tidewheel.format.{_FORMATS[ending]}"
    if ending in ("zip", "xz", "zst", "7z", "xlsx", "xls"):
        return f"a .{ending} file is not text. Unpack or convert it first"
    return "it is not UTF-8 text. Save it as UTF-8"


@contextmanager
def reading(target: "RecordFile", kind: str) -> Iterator[IO[Any]]:
    with naming(target, f"cannot be read as {kind}"):
        if isinstance(target, RecordFile):
            with _open(target, "r") as file:
                yield file
        else:  # of other libraries' targets, Luigi's interface promises only "r"
            with target.open("r") as file:
                yield io.TextIOWrapper(file, "utf-8-sig") if isinstance(file.read(0), bytes) else file


def _refuse_single(values: object, function: str) -> None:
    if isinstance(values, str | bytes | Mapping):
        raise TypeError(f"{function}() takes a list, not a {type(values).__name__}. Put it in [...].")


# JSON


def json_line(value: Any) -> str:
    from tidewheel._io.json_writing import json_lines

    return b"".join(json_lines([value])).decode()


def read_json(target: "RecordFile") -> Any:
    from json import JSONDecodeError

    from tidewheel._io.json_reading import parse_json

    with reading(target, "JSON") as file:
        try:
            return parse_json(file.read())
        except JSONDecodeError as error:
            if error.msg == "Extra data":
                raise ValueError(f"{error}. For one value a line, use read_jsonl()") from None
            raise


def write_json(target: "RecordFile", value: Any) -> None:
    write_jsonl(target, [value])


def jsonl_blocks(target: "RecordFile") -> Iterator[tuple["RecordFile", Sequence[int], Iterable[Any]]]:
    """A few values at a time, with their file and the numbers of their lines."""
    from tidewheel._io.json_reading import numbered_blocks
    from tidewheel._io.parts import parts_of

    for part in parts_of(target):
        with reading(part, "JSON Lines") as file:
            for lines, values in numbered_blocks(file):
                yield part, lines, values


def iter_jsonl(target: "RecordFile") -> Iterator[Any]:
    """The values one at a time, for a file too large to hold."""
    return chain.from_iterable(values for _, _, values in jsonl_blocks(target))


def read_jsonl(target: "RecordFile") -> list[Any]:
    return list(iter_jsonl(target))


def write_jsonl(target: "RecordFile", values: Iterable[Any]) -> None:
    from tidewheel._io.json_writing import json_lines
    from tidewheel._io.tables import is_table, names_and_rows

    _refuse_single(values, "write_jsonl")
    if is_table(values):
        _, values = names_and_rows(values)
    with _open(target, "w") as file:
        for block in json_lines(values):
            if isinstance(file, AtomicText):  # UTF-8 already, with line ends as given
                file.buffer.write(block)
            else:
                file.write(block.decode())


# CSV


@contextmanager
def open_csv(
    file: "RecordFile", delimiter: str | None = None, name: str = "", blank: str = ""
) -> Iterator["CsvRows"]:
    """One file's rows, with no header told apart. `name` is its directory's, if it is a part."""
    from tidewheel._io.csv import CsvRows

    is_tsv = re.search(_TAB_SEPARATED, name) or re.search(_TAB_SEPARATED, getattr(file, "path", ""))
    with reading(file, "CSV") as stream:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(newline="")  # a line end within a cell is data
        yield CsvRows(stream, delimiter, "\t" if is_tsv else ",", blank)


def csv_batches(
    target: "RecordFile", delimiter: str | None = None, blank: str = ""
) -> Iterator[tuple["RecordFile", "CsvTable", Sequence[int], list[tuple[str, ...]]]]:
    """A few rows at a time, with their file, its table's names and dialect, and the numbers of their lines.

    Each file that has a header begins with no rows, so that it is seen even if it has nothing else.
    """
    from tidewheel._io.csv import CsvTable
    from tidewheel._io.parts import parts_of

    before = None
    for part in parts_of(target):
        with open_csv(part, delimiter, getattr(target, "path", ""), blank) as rows:
            table = CsvTable(rows, before)
            if table.header_line:
                before = table
                yield part, table, (), []
            for lines, cells in table:
                yield part, table, lines, cells


def iter_csv(target: "RecordFile", delimiter: str | None = None) -> Iterator[dict[str, str]]:
    """The rows one at a time, for a file too large to hold."""
    return chain.from_iterable(table.as_dicts(rows) for _, table, _, rows in csv_batches(target, delimiter))


def read_csv(target: "RecordFile", delimiter: str | None = None) -> list[dict[str, str]]:
    return list(iter_csv(target, delimiter))


def _cells(rows: Iterable[Any], columns: Sequence[str]) -> Iterator[Sequence[Any]]:
    pick = itemgetter(*columns) if len(columns) > 1 else lambda row: [row[name] for name in columns]
    for number, row in enumerate(rows, 1):
        if type(row) is dict:
            try:
                cells = pick(row)
            except KeyError:
                cells = tuple(map(row.get, columns))
        elif isinstance(row, Mapping) or hasattr(row, "_asdict"):
            cells = tuple(map(_fields(row).get, columns))
        else:
            _refuse_single(row, "Each row of write_csv")
            cells = tuple(row)
            if columns and len(cells) != len(columns):
                raise RecordError(f"Row {number} has {len(cells)} cells for {len(columns)} columns.")
        yield cells


def _fields(row: Any) -> Mapping[str, Any]:
    return row._asdict() if hasattr(row, "_asdict") else row if isinstance(row, Mapping) else {}


def write_csv(target: "RecordFile", rows: Iterable[Any], columns: Sequence[str] | None = None) -> None:
    """Rows are a table, dicts, named tuples or lists. `columns` picks the keys, or heads the lists."""
    from tidewheel._io.csv_writing import format_rows, frozen
    from tidewheel._io.tables import is_table, names_and_rows

    _refuse_single(rows, "write_csv")
    if is_table(rows):
        names, rows = names_and_rows(rows)
        if missing := [name for name in columns or () if name not in names]:
            raise RecordError(f"The table has no column {missing[0]!r}, only {names!r:.300}.")
        columns = names if columns is None else columns
    seen: dict[str, Any] = {}
    if columns is None:
        rows = rows if isinstance(rows, list) else [dict(row) if type(row) is dict else row for row in rows]
        for row in rows:
            seen.update(row if type(row) is dict else _fields(row))
    columns = list(seen if columns is None else columns)
    cells = _cells(rows, columns) if isinstance(rows, list) else map(frozen, _cells(rows, columns))
    with _open(target, "w") as file:
        if columns:
            file.write(format_rows([columns]))
        for alike in [cells] if columns else (alike for _, alike in groupby(cells, len)):
            while batch := list(islice(alike, _ROWS_PER_WRITE)):
                file.write(format_rows(batch))


# Parquet


def parquet_batches(target: "RecordFile", columns: Sequence[str] | None = None) -> Iterator[Any]:
    """Arrow record batches. In a directory, folders such as `day=1` add their columns."""
    from tidewheel._io import parquet
    from tidewheel._io.parts import parts_of

    _refuse_single(columns, "read_parquet")
    parts = parts_of(target)
    names = [part.path[len(target.path.rstrip("/")) :] for part in parts]
    for part, constants in zip(parts, parquet.partition_columns(names), strict=True):
        with naming(part, "cannot be read as Parquet"), part.open("rb") as file:
            yield from parquet.read_batches(file, columns, constants)


def read_parquet(target: "RecordFile", columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    return [row for batch in parquet_batches(target, columns) for row in batch.to_pylist()]


def write_parquet(target: "RecordFile", rows: Any, schema: Any = None) -> None:
    """`rows` is a table of pandas, Polars, DuckDB or Arrow, or any number of those, dicts or named tuples."""
    from tidewheel._io import parquet

    _refuse_single(rows, "write_parquet")
    with target.open("wb") as file:
        try:
            parquet.write(file, rows, schema)
        except parquet.UNFIT as error:
            raise RecordError(redact(f"{target} cannot be written as Parquet: {error}.")) from None


class RecordFile(ABC):
    """Gives whatever can be opened the functions above as methods."""

    path: str

    @abstractmethod
    def open(self, mode: str = "r") -> IO[Any]: ...

    read_json = read_json
    write_json = write_json
    read_jsonl = read_jsonl
    iter_jsonl = iter_jsonl
    write_jsonl = write_jsonl
    read_csv = read_csv
    iter_csv = iter_csv
    write_csv = write_csv
    read_parquet = read_parquet
    parquet_batches = parquet_batches
    write_parquet = write_parquet
