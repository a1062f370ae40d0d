"""CSV and TSV as people save them, read a block at a time.

The csv module is not used because it does not tell a quoted cell, whose spaces count, from a bare one.
Whatever cannot be read without a guess raises a ValueError that names the line.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from operator import itemgetter
from typing import IO, NamedTuple

from tidewheel._io.csv_formulas import unguarded

_SEPARATORS = ",;\t|"
_BLOCK = 1 << 16
_LONGEST_ROW = 1 << 26
_QUOTED = re.compile(r'"([^"]*+(?:""[^"]*+)*+)"')
_STILL_OPEN = re.compile(r'\s*+"[^"]*+(?:""[^"]*+)*+\Z')
EXCELS_HINT = re.compile(r'("?)sep=([,;|\t])\1[,;\t ]*(?:\r\n?|\n|\Z)', re.IGNORECASE)

Row = tuple[str, ...]


class Unsplit(list[Row]):
    """In place of rows, their text: one a line. Only a reader who asks for it is given this."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __bool__(self) -> bool:
        return True


class Batch(NamedTuple):
    lines: Sequence[int]
    """The line of the file on which each row begins."""
    rows: list[Row]


class CsvRows:
    """A file's rows, header and all, less the blank ones. `file` is text with its line ends untranslated.

    `usual` is the separator that the file's name promises. It wins wherever the file leaves a doubt.
    `blank` is the empty text to give for a cell with nothing in it, not even quotes.
    """

    def __init__(
        self, file: IO[str], delimiter: str | None = None, usual: str = ",", blank: str = ""
    ) -> None:
        self._file = file
        self._blank = blank
        self.leaves_unsplit: Callable[[str], object] | None = None
        self._pending = self._read(_BLOCK).removeprefix("\ufeff")
        self._line = 1
        if hint := EXCELS_HINT.match(self._pending):
            self._pending, self._line, delimiter = self._pending[hint.end() :], 2, delimiter or hint[2]
        self.delimiter = delimiter or _separator_in(re.sub(r'"[^"]*"', "x", self._pending[:_BLOCK]), usual)
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            raise ValueError(f"the delimiter {delimiter!r} cannot be used. Give one character, such as ';'")
        between = re.escape(self.delimiter)
        space = rf"[^\S\r\n{between}]*+"
        self._cell = re.compile(
            rf'{space}(?:{_QUOTED.pattern}{space}|(?!")([^\r\n{between}]*+))(?:({between})|\r\n?|\n|\Z)'
        )

    def __iter__(self) -> Iterator[Batch]:
        text, self._pending = self._pending, ""
        while True:
            more = self._read(max(_BLOCK, len(text) // 2))
            end = _last_row_end(text) if more else len(text)
            if batch := self._unsplit(text[:end]) or self._in_bulk(text[:end]):
                text = text[end:]
            else:
                batch, text = self._cell_by_cell(text, is_last=not more)
            if batch.rows:
                yield batch
            if not more and not text:
                return
            if len(text) > _LONGEST_ROW:
                raise self._unclosed()
            text += more

    def _read(self, size: int) -> str:
        """Whole lines."""
        block, rest = self._file.read(size), self._file.readline(_LONGEST_ROW)
        if len(rest) == _LONGEST_ROW:
            raise ValueError(f"a line is longer than {_LONGEST_ROW >> 20} MiB")
        return block + rest

    def _unclosed(self) -> ValueError:
        return ValueError(f'line {self._line} has a quote that does not close its cell. Write a " as ""')

    def _unsplit(self, text: str) -> Batch | None:
        if not (self.leaves_unsplit and text and self.leaves_unsplit(text)):
            return None
        first, self._line = self._line, self._line + text.count("\n")
        return Batch(range(first, self._line), Unsplit(text))

    def _in_bulk(self, text: str) -> Batch | None:
        """What `_cell_by_cell` would give, many times faster. None unless the rows are alike and regular."""
        pieces = _QUOTED.split(text) if '"' in text else [text]
        quoted = pieces[1::2]
        bare = '"'.join(pieces[::2])  # a lone quote stands in for each quoted cell
        if "\r" in bare:
            bare = bare.replace("\r\n", "\n").replace("\r", "\n")
        lines = bare.removesuffix("\n").split("\n")
        widths = set(map(str.count, lines, repeat(self.delimiter)))
        cells = list(map(str.strip, self.delimiter.join(lines).split(self.delimiter)))
        if len(widths) > 1 or ('"' in bare and not bare.count('"') == cells.count('"') == len(quoted)):
            return None
        if type(self._blank) is not str and not all(cells):
            cells = [cell or self._blank for cell in cells]
        if quoted:
            take = map(str.replace, quoted, repeat('""'), repeat('"')).__next__
            cells = [take() if cell == '"' else cell for cell in cells]
        if "'" in text:
            cells = [unguarded(cell) if "'" in cell else cell for cell in cells]
        rows = list(zip(*[iter(cells)] * (widths.pop() + 1), strict=True))
        if not all(map(any, rows)):
            return None
        starts: Sequence[int] = range(self._line, self._line + len(rows) + 1)
        if _line_ends("".join(quoted)):
            starts = list(accumulate((_line_ends(" ".join(row)) + 1 for row in rows), initial=self._line))
        self._line = starts[-1]
        return Batch(starts[:-1], rows)

    def _cell_by_cell(self, text: str, is_last: bool) -> tuple[Batch, str]:
        """The rows, and the start of one that goes on in the next block."""
        lines: list[int] = []
        rows: list[Row] = []
        position = 0
        while position < len(text):
            start, cells, more = position, [], True
            while more:
                found = self._cell.match(text, position)
                if found is None:
                    if is_last or not _STILL_OPEN.match(text, position):
                        raise self._unclosed()
                    return Batch(lines, rows), text[start:]
                quoted = found[1]
                value = (found[2].strip() or self._blank) if quoted is None else quoted.replace('""', '"')
                cells.append(unguarded(value) if "'" in value else value)
                position, more = found.end(), bool(found[3])
            written = text[start:position]
            # A row of empty cells is a blank line, unless marked as `write_csv` marks it.
            if any(cells) or written.rstrip(self.delimiter + "\r\n") == '""':
                lines.append(self._line)
                rows.append(tuple(cells) if any(cells) else (self._blank,) * len(cells))
            self._line += _line_ends(written)
        return Batch(lines, rows), ""


class CsvTable:
    """The rows under a header. Each has a cell for each of `names`, in that order.

    `before` is the table of the part before this one in a directory. The header may then be left out.
    """

    def __init__(self, rows: CsvRows, before: "CsvTable | None" = None) -> None:
        self.delimiter = rows.delimiter
        self._rows, self._batches = rows, iter(rows)
        lines, first = next(self._batches, Batch([0], [()]))
        self.header_line: int = lines[0]
        """The line on which the header begins, or 0 if the file has none."""
        self.header: Row = first[0]
        """As the file has it, with any columns that have no name."""
        self._first = Batch(lines[1:], first[1:])
        self._parts_have_headers = False
        if before and not self._repeats_header_of(before):
            self.header_line, self.header = 0, before.header
            self._first = Batch(lines, first) if first[0] else self._first
        self._width = max((n + 1 for n, name in enumerate(self.header) if name), default=0)
        self._kept = self._named_columns()
        self.names: Row = tuple(self.header[n] for n in self._kept)
        if before:
            if self.names != before.names:
                places = {self.header[n].casefold(): n for n in self._kept}
                self._kept = [places.get(name.casefold(), 0) for name in before.names]
            self.names = before.names
            self._parts_have_headers = before._parts_have_headers or bool(self.header_line)

    def _repeats_header_of(self, before: "CsvTable") -> bool:
        theirs, own = ({name.casefold() for name in table.header if name} for table in (before, self))
        if own and own != theirs and (before._parts_have_headers or 2 * len(own & theirs) > len(theirs)):
            raise ValueError(
                f"line {self.header_line} has {', '.join(self.header):.200}, where the header of the parts "
                f"before it has {', '.join(before.header):.200}. Give every part the same columns"
            )
        return own == theirs

    def _named_columns(self) -> list[int]:
        kept: dict[str, int] = {}
        for n, name in enumerate(self.header[: self._width]):
            if name in kept:
                raise self._bad_name(n, f"repeats the name {name!r}")
            # The first column may lack a name, as a data frame's index does.
            if name or (n == 0 and any(row[0] for row in self._first.rows)):
                kept[name] = n
        return list(kept.values())

    def _bad_name(self, column: int, problem: str) -> ValueError:
        return ValueError(
            f"column {column + 1} of the header on line {self.header_line} {problem}. Name each once"
        )

    def __iter__(self) -> Iterator[Batch]:
        is_whole = self._kept == list(range(self._width))
        for batch in chain([self._first], self._batches):
            if isinstance(batch.rows, Unsplit):
                yield batch
            elif batch.rows:
                yield batch if is_whole and set(map(len, batch.rows)) == {self._width} else self._fit(batch)

    def leave_unsplit(self, test: Callable[[str], object]) -> None:
        """From now on, blocks that pass the test come as `Unsplit`, if their cells are those of `names`."""
        if self._kept == list(range(self._width)):
            self._rows.leaves_unsplit = test

    def _fit(self, batch: Batch) -> Batch:
        width = self._width
        unnamed = sorted(set(range(width)).difference(self._kept))
        for line, row in zip(*batch, strict=True):
            if len(row) < width or any(row[width:]):
                header = f"on line {self.header_line}" if self.header_line else "of the first part"
                raise ValueError(
                    f"line {line} has {len(row)} cells, but the header {header} has {width}. "
                    "Remove any title or note, and quote cells that hold the separator"
                )
            for n in unnamed:
                if row[n]:
                    raise self._bad_name(n, "has no name")
        columns = [map(itemgetter(n), batch.rows) for n in self._kept]
        return Batch(batch.lines, list(zip(*columns, strict=True)))

    def as_dicts(self, rows: list[Row]) -> Iterator[dict[str, str]]:
        return map(dict, map(zip, repeat(self.names), rows))


def _line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _last_row_end(text: str) -> int:
    """Where the last whole row ends, if every quote is one of a pair."""
    end, quotes = len(text), text.count('"')
    while quotes % 2:
        start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
        end, quotes = start, quotes - text.count('"', start, end)
    return end


def _separator_in(bare: str, usual: str) -> str:
    lines = [line.strip(" ") for line in bare.splitlines() if line.strip(_SEPARATORS + " ")][:20]
    used = [separator for separator in _SEPARATORS if lines and separator in lines[0]]
    if usual != "," and (usual in used or not used):
        return usual
    if not used:  # one column, or a title above a table, which its separator then gives away
        return next((separator for separator in ",;\t" if lines[1:2] and separator in lines[1]), ",")
    steady = [s for s in used if all(line.count(s) == lines[0].count(s) for line in lines[:19])] or used
    most = max(map(lines[0].count, steady))
    best = [separator for separator in steady if lines[0].count(separator) == most]
    if len(best) > 1 and "\t" not in best:
        raise ValueError(f"its separator could be {best[0]!r} or {best[1]!r}. Pass the delimiter")
    return "\t" if "\t" in best else best[0]
