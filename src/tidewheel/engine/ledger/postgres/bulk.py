"""Turns a statement for one row into one for many, whose values travel as a JSON array for each column."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tidewheel.engine.ledger.base import Row
from tidewheel.engine.ledger.encoding import encode

FEW = 8
"""Up to this many rows or keys are sent as they are."""
ELEMENTS = "json_array_elements_text(?::json)"
_INSERT = re.compile(r"(INSERT INTO [^?]+) VALUES \(([?,]+)\)([^?]*)")
_DELETE = re.compile(r"(DELETE FROM \w+) (WHERE \w+ = \?(?: AND \w+ = \?)*)")
_UPDATED_BY = re.compile(r"ON CONFLICT \((.+?)\) DO UPDATE")


def as_one_statement(sql: str, rows: Sequence[Row]) -> tuple[str, list[str]] | None:
    """None where that might not do the same as one statement for each row."""
    columns = list(zip(*rows, strict=True))
    if key := _UPDATED_BY.search(sql):  # one statement may not update a row twice; keys lead each table
        width = key[1].count(",") + 1
        if len(set(zip(*columns[:width], strict=True))) < len(rows):
            return None
    statement = _rewritten(sql, tuple(map(_type_of, columns)))
    return (statement, list(map(encode, columns))) if statement else None


def _type_of(column: Sequence[object]) -> str | None:
    sample = next((value for value in column if value is not None), None)
    return None if sample is None else "text" if isinstance(sample, str) else "numeric"


@lru_cache(64)
def _rewritten(sql: str, types: tuple[str | None, ...]) -> str | None:
    values = [f"c{n}::{kind}" if kind else "NULL" for n, kind in enumerate(types)]
    names = ",".join(f"c{n}" for n in range(len(types)))
    source = f"ROWS FROM ({','.join([ELEMENTS] * len(types))}) AS given ({names})"
    if insert := _INSERT.fullmatch(sql):
        return f"{insert[1]} SELECT {','.join(values)} FROM {source}{insert[3]}"
    if delete := _DELETE.fullmatch(sql):
        return f"{delete[1]} USING {source} {delete[2].replace('?', '{}').format(*values)}"
    return None
