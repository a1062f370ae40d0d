"""A table's columns as its database declares them, and the rule for each one's values."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from tidewheel.stores import values
from tidewheel.stores.sql.database import MYSQL, POSTGRES, SQLITE, has_table, spelled, split_table_name
from tidewheel.stores.values import Rule, UnfitValueError

if TYPE_CHECKING:
    import sqlalchemy as sa
else:
    from tidewheel.stores.sql.database import sa

SQLITE_DECIMAL = "DECIMAL_BLOB"
"""SQLite leaves values alone in a type whose name has BLOB in it. DECIMAL would round them to floats."""

_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64}
_DECIMALS = ("numeric", "decimal", "dec", "number")
_FLOATS = ("real", "float", "double", "float4", "float8")
_TEXTS = (
    *("text", "tinytext", "mediumtext", "longtext", "citext"),
    *("character", "char", "bpchar", "varchar", "enum", "set"),
)
_POSTGRES_COLUMNS = """
    SELECT attname,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
        attgenerated <> '', atthasdef OR attidentity <> '' OR typdefault IS NOT NULL, attnotnull OR typnotnull
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


class Column(NamedTuple):
    name: str
    type: str
    """As in CREATE TABLE."""
    is_generated: bool = False
    has_default: bool = False
    is_required: bool = False

    @property
    def family(self) -> str:
        """The first word of its type."""
        return "array" if self.type.endswith("[]") else re.split(r"[ (]", self.type.lower())[0]


def read_columns(connection: "sa.Connection", table: str) -> dict[str, Column]:
    """In their order, or nothing if there is no such table."""
    rows: Any
    if connection.dialect.name == SQLITE:
        schema, name = split_table_name(table)
        query = 'SELECT name, type, hidden > 0, dflt_value IS NOT NULL, "notnull" OR pk FROM pragma_table_xinfo(?, ?)'
        rows = connection.exec_driver_sql(query, (name, schema or "main"))
    elif connection.dialect.name == MYSQL:
        rows = _mysql_columns(connection, table) if has_table(connection, table) else ()
    else:
        rows = connection.execute(sa.text(_POSTGRES_COLUMNS), {"table": spelled(connection, table) % ()})
    return {name: Column(name, kind, *map(bool, flags)) for name, kind, *flags in rows}


def _mysql_columns(connection: "sa.Connection", table: str) -> list[tuple[str, str, bool, bool, bool]]:
    # MariaDB's JSON is text with a check.
    definition = connection.exec_driver_sql(f"SHOW CREATE TABLE {spelled(connection, table)}").one()[1]
    columns = []
    for row in connection.exec_driver_sql(f"SHOW FULL COLUMNS FROM {spelled(connection, table)}"):
        name, kind, collation, nullable, _, default, extra = row[:7]
        if re.search(rf"json_valid\([`\"]{re.escape(name)}[`\"]\)", definition):
            kind = "json"
        elif collation:
            kind = f"{kind} COLLATE {collation}"
        is_generated = bool(re.search("(VIRTUAL|STORED) GENERATED", extra))
        columns.append(
            (name, kind, is_generated, default is not None or "auto_increment" in extra, nullable == "NO")
        )
    return columns


def rule_for(kind: str, column: Column, zone: tzinfo) -> Rule:
    """`zone` is the clock of times that have no offset, and of columns that keep none."""
    family, words = column.family, column.type.lower()
    sizes = [int(size) for size in re.findall(r"(?<=[(,]) *(-?\d+) *(?=[,)])", words)]
    if family == "array":
        return _Array(rule_for(kind, column._replace(type=column.type[:-2]), zone))
    if family in ("bool", "boolean") or (kind == MYSQL and words in ("tinyint(1)", "bit(1)")):
        return values.Truth()
    if family in _BITS or (kind == SQLITE and re.search(r"int\d*\b", words) and family != "point"):
        bits = 64 if kind == SQLITE else _BITS[family]
        is_unsigned = kind == MYSQL and "unsigned" in words
        return values.Whole(*((0, 2**bits - 1) if is_unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)))
    if family in (*_DECIMALS, SQLITE_DECIMAL.lower()) or (family in _FLOATS and len(sizes) == 2):
        scale = (*sizes, 0, 0)[1]
        exact = values.Exact(sizes[0] - scale, scale) if sizes else values.Exact()
        holds_any = family == SQLITE_DECIMAL.lower()
        return _SqliteExact(exact.whole_digits, exact.places, holds_any) if kind == SQLITE else exact
    if family in _FLOATS:
        return values.Real(
            single=(kind, family) in ((POSTGRES, "real"), (MYSQL, "float")), infinite=kind != MYSQL
        )
    if family in _TEXTS or (kind == SQLITE and re.search("char|clob|text", words)):
        length = sizes[0] if sizes and "char" in family else None
        return values.Text(length, nul=kind != POSTGRES)
    if family == "date":
        return values.Day(zone)
    if family in ("timestamp", "timestamptz", "datetime", "time"):
        return _time_rule(kind, column, zone, sizes[0] if sizes else 0 if kind == MYSQL else 6)
    if family == "bytea" or family.endswith(("blob", "binary")):
        return values.Binary()
    if family in ("json", "jsonb"):
        return _SqliteJson() if kind == SQLITE else values.Json()
    if family == "uuid" and kind != SQLITE:
        return values.Identifier()
    if (kind, family) == (MYSQL, "year"):
        return values.Whole(1901, 2155)
    return (_SqliteNumeric() if words else _SqliteUntyped()) if kind == SQLITE else values.Other()


def _time_rule(kind: str, column: Column, zone: tzinfo, digits: int) -> Rule:
    has_zone = "with time zone" in column.type
    if column.family == "time":
        return (
            values.Other() if has_zone else _MysqlTime(digits) if kind == MYSQL else values.TimeOfDay(digits)
        )
    if kind == SQLITE:
        return _SqliteClock(zone, digits)
    is_instant = has_zone or (kind == MYSQL and column.family == "timestamp")
    return values.Instant(zone, digits) if is_instant else values.WallClock(zone, digits)


class _Array(values.Several):
    def _fit(self, value: Any) -> Any:
        is_literal = isinstance(value, str) and value.startswith("{")  # as psql writes it
        return value if is_literal else super()._fit(value)


class _MysqlTime(values.TimeOfDay):
    """It holds durations too, and PyMySQL reads every value as one."""

    def _fit(self, value: Any) -> Any:
        if isinstance(value, timedelta):
            values.check_fraction(value.microseconds, self.digits)
            hours, rest = divmod(abs(value), timedelta(hours=1))
            return f"{'-' * (value.days < 0)}{hours}{str(rest)[1:]}"
        is_duration = isinstance(value, str) and re.fullmatch(r"-?\d+:\d\d:\d\d", value)
        return value if is_duration else super()._fit(value)


class _SqliteClock(values.WallClock):
    def _repeated(self, local: datetime) -> datetime:
        return local  # text has room for its offset


def _as_sqlite_number(number: Decimal) -> int | float | None:
    if number == number.to_integral_value() and -(2**63) <= number < 2**63:
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else None


@dataclass(frozen=True)
class _SqliteExact(values.Exact):
    holds_any: bool = False

    def _fit(self, value: Any) -> Any:
        number = super()._fit(value)
        if (short := _as_sqlite_number(number)) is not None:
            return short
        if not self.holds_any:
            raise UnfitValueError("about 15 digits in SQLite, unless its type is Decimal or TEXT")
        return format(number, "f")


def _check_stays_text(text: str) -> None:
    """SQLite makes a number of any text that looks like one, unless the column's type says text."""
    looks_like_number = re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", text, re.ASCII)
    if looks_like_number and (
        len(text) > 24 or str(_as_sqlite_number(Decimal(text))) != text.removesuffix(".0")
    ):
        raise UnfitValueError("this for a number, as SQLite does unless the type is TEXT")


class _SqliteJson(values.Json):
    def _fit(self, value: Any) -> str:
        _check_stays_text(text := super()._fit(value))
        return text


class _SqliteNumeric(values.Other):
    """A type that SQLite does not know."""

    def _fit(self, value: Any) -> Any:
        if isinstance(value, int):
            return values.Whole().fit(value)
        return value if isinstance(value, float | bytes) else self._text(values.Text().fit(value))

    def _text(self, text: str) -> str:
        _check_stays_text(text)
        return text


class _SqliteUntyped(_SqliteNumeric):
    holds_text = True

    def _text(self, text: str) -> str:
        return text
