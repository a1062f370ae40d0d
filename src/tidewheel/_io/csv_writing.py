"""CSV that reads back as it was given, and that a spreadsheet cannot take for formulas."""

import re
import string
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from numbers import Number
from types import NoneType
from typing import Any

from tidewheel._io.csv_formulas import INNER_START, guarded
from tidewheel._io.tables import is_gap

_NEGATIVE = re.compile(r"-[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_SPECIAL = '",;|\t\r\n'
_HAS_SPECIAL = re.compile(f"[{_SPECIAL}]")
_NEEDS_QUOTES = re.compile(rf"[{_SPECIAL}]|\A[\s\ufeff]|\Asep=\Z|\s\Z", re.IGNORECASE)
# In cells that are joined by NULs, the start of any that could need more than quotes for a special character.
_ODD_START = re.compile(r"\0(?:[\s\x01-\x1f\ufeff'=+@\uff1d\uff0b\uff0d\uff20]|(?i:sep=))")
_MINUS_FIRST = re.compile(rf"\0-(?!{_NEGATIVE.pattern[1:]}\0)")
_HARMLESS = (string.ascii_letters + string.digits + "\0-.:/_").encode()
_AFTER_SEMICOLON = re.compile(f";{INNER_START}")
_GAPS_AS_PRINTED = frozenset({"nan", "NaT", "<NA>"})
_IMMUTABLE = frozenset([str, int, float, bool, NoneType, Decimal, date, datetime])


def frozen(cells: Iterable[object]) -> tuple[object, ...]:
    """The cells as they are now, whatever a generator does to them before they are written."""
    row = tuple(cells)
    if _IMMUTABLE.issuperset(map(type, row)):
        return row
    return tuple(cell if is_gap(cell) or isinstance(cell, Number) else str(cell) for cell in row)


def format_rows(rows: Sequence[Sequence[object]]) -> str:
    """Rows of one length. They are formatted a column at a time, since most columns need nothing done."""
    columns = [_format_column(cells) for cells in zip(*rows, strict=True)] or [[""] * len(rows)]
    lines = list(map(",".join, zip(*columns, strict=True)))
    if (blank := "," * (len(columns) - 1)) in lines:  # it would be read as a blank line
        lines = ['""' + line if line == blank else line for line in lines]
    return "\n".join(lines) + "\n"


def _format_column(values: Sequence[object]) -> Sequence[str]:
    texts: list[Any] = list(values)
    if set(map(type, texts)) != {str}:
        texts = ["" if value is None else str(value) for value in values]
        if not _GAPS_AS_PRINTED.isdisjoint(texts):
            texts = ["" if is_gap(value) else text for value, text in zip(values, texts, strict=True)]
    joined = "\0" + "\0".join(texts) + "\0"
    if joined.count("\0") > len(texts) + 1 or ("-" in joined and _MINUS_FIRST.search(joined)):
        return list(map(_format_cell, values, texts))
    if not joined.encode(errors="replace").translate(None, _HARMLESS):  # numbers, dates, codes
        return texts
    if (
        _ODD_START.search(joined)
        or (";" in joined and _AFTER_SEMICOLON.search(joined))
        or list(map(str.rstrip, texts)) != texts
    ):
        return list(map(_format_cell, values, texts))
    if any(special in joined for special in _SPECIAL):
        is_special = _HAS_SPECIAL.search
        return ['"' + text.replace('"', '""') + '"' if is_special(text) else text for text in texts]
    return texts


def _format_cell(value: object, text: str) -> str:
    may_be_formula = not text[:1].isalnum() or ";" in text
    if may_be_formula and not (
        _NEGATIVE.fullmatch(text) or (isinstance(value, Number) and text[-1:].isdigit())
    ):
        text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
