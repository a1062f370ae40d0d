"""One column's values, checked by its rule and spelled for its database, many at a time.

PostgreSQL gets text or None, MySQL literals, and SQLite Python's values. Every shortcut here gives what the
rule would give for each value, and leaves to the rule whatever it is unsure of.
"""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from types import NoneType
from typing import TYPE_CHECKING, Any

from tidewheel._io.tables import python_values
from tidewheel.errors import import_extra
from tidewheel.stores import values
from tidewheel.stores.sql.database import MYSQL, POSTGRES, SQLITE
from tidewheel.stores.values import Rule, UnfitValueError

if TYPE_CHECKING:
    import sqlalchemy as sa

_DAY = (  # all but 29 February
    r"[1-9]\d{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d"
_OFFSET = r"(?:Z|[-+](?:0\d|1[0-4]):[0-5]\d)"
_ALIKE_IF_EQUAL = (str, int, bool, date)


class Blank(str):
    """A cell of a CSV file with nothing in it. To `rows()` it is empty text, and to a table NULL."""

    __slots__ = ()


BLANK = Blank()


class BadCellError(Exception):
    def __init__(self, index: int, value: Any, wanted: str) -> None:
        self.index, self.value, self.wanted = index, value, wanted


@cache
def _each_is(pattern: str) -> Callable[[str], Any]:
    """A test of cells that each end in a NUL."""
    return re.compile(rf"(?:(?:{pattern})?+\x00)*+", re.ASCII).fullmatch


def _plain_pattern(kind: str, rule: Rule) -> str | None:
    """Text that fits the rule, and that the database reads as the rule does."""
    if isinstance(rule, values.Whole) and rule.lowest <= 0:
        return rf"{'-?' * (rule.lowest < 0)}\d{{1,{len(str(rule.highest)) - 1}}}+"
    if isinstance(rule, values.Real) and not rule.single:
        return r"-?\d{1,15}+(?:\.\d{1,30}+)?+"
    if isinstance(rule, values.Exact) and kind != SQLITE and rule.whole_digits > 0 and rule.places >= 0:
        fraction = rf"(?:\.\d{{1,{min(rule.places, 30)}}}+0{{0,30}}+)?+" if rule.places else ""
        return rf"-?\d{{1,{min(rule.whole_digits, 35)}}}+{fraction}"
    if isinstance(rule, values.Moment):
        if kind == SQLITE:  # which keeps the spelling
            return rf"{_DAY} {_CLOCK}" + r"(?:\.(?!0{6})\d{6})?" * (rule.digits >= 6)
        fraction = (
            rf"(?:\.(?=\d)\d{{0,{rule.digits}}}+0{{0,{(9 if kind == POSTGRES else 6) - rule.digits}}}+)?+"
        )
        return rf"{_DAY}[T ]{_CLOCK}{fraction}"
    return None


class Cells:
    def __init__(
        self, connection: "sa.Connection", kind: str, rule: Rule, null_values: Collection[Any]
    ) -> None:
        self.rule = rule
        self.key: tuple[Any, Any] | None = None
        """A value, and what to store in its place so that a partition finds it."""
        self.keeps_blanks = False
        """Whether a blank cell is empty text here."""
        self._kind = kind
        self._driver: Any = connection.connection.dbapi_connection
        self._null_values = tuple(value for value in null_values if value is not None)
        has_infinity = kind == POSTGRES and isinstance(rule, values.Day | values.Moment)
        self._own_words = ("infinity", "-infinity") if has_infinity else ()
        self._pattern = _plain_pattern(kind, rule)
        self._offset_on = lru_cache(4096)(self._steady_offset)

    def plain_text(self) -> str | None:
        """A pattern for text that PostgreSQL may be given as it is."""
        if isinstance(self.rule, values.Day):
            return _DAY
        if isinstance(self.rule, values.Truth):
            return "[Tt]rue|[Ff]alse|TRUE|FALSE|[tf01]"
        return f"{self._pattern}{_OFFSET}" if isinstance(self.rule, values.Instant) else self._pattern

    def convert(self, column: Any) -> Sequence[Any]:
        cells: Sequence[Any] = self._as_list(column)
        if self._null_values:
            cells = [None if self._is_null(cell) else cell for cell in cells]
        kinds = set(map(type, cells))
        if Blank in kinds:
            blank = None if self.rule.holds_text and not self.keeps_blanks else ""
            cells = [blank if type(cell) is Blank else cell for cell in cells]
            kinds = set(map(type, cells))
        has_gaps = NoneType in kinds
        kinds.discard(NoneType)
        only = kinds.pop() if len(kinds) == 1 else None
        if only and not self.key and (quick := self._at_once(cells, only, has_gaps)) is not None:
            return quick
        try:
            if only in _ALIKE_IF_EQUAL:
                known = {cell: self._one(cell) for cell in set(cells)}
                return list(map(known.__getitem__, cells))
            return list(map(self._one, cells))
        except UnfitValueError:
            for index, cell in enumerate(cells):
                try:
                    self._one(cell)
                except UnfitValueError as wanted:
                    raise BadCellError(index, cell, str(wanted)) from None
            raise

    def _is_null(self, cell: Any) -> bool:
        try:
            return cell in self._null_values
        except (TypeError, ValueError):  # pandas' NA and arrays are neither equal nor unequal
            return False

    def _as_list(self, column: Any) -> Any:
        if hasattr(column, "to_pylist"):
            return self._from_arrow(column)
        return column.tolist() if hasattr(column, "tolist") else column

    def _from_arrow(self, array: Any) -> Any:
        """Arrow spells dates and decimals far sooner than it makes Python's objects, and with all digits."""
        pa = import_extra("pyarrow", "parquet")
        kind = array.type
        if pa.types.is_dictionary(kind):
            return self._from_arrow(array.dictionary_decode())
        if pa.types.is_map(kind) or pa.types.is_interval(kind):
            return python_values(array)
        if self._null_values or self.rule.holds_text or isinstance(self.rule, values.Json):
            return array.to_pylist()
        if pa.types.is_timestamp(kind) and isinstance(self.rule, values.Moment):
            array = array.cast(pa.timestamp(kind.unit))  # in UTC, if it has a zone
            texts = array.cast(pa.string()).to_pylist()
            return [text and text + "Z" for text in texts] if kind.tz else texts
        if pa.types.is_date32(kind) or pa.types.is_time(kind) or pa.types.is_decimal(kind):
            is_known = isinstance(self.rule, values.Day | values.TimeOfDay | values.Exact)
            return (array.cast(pa.string()) if is_known else array).to_pylist()
        return array.to_pylist()

    # A value at a time

    def _one(self, cell: Any) -> Any:
        if type(cell) is str and cell in self._own_words:
            return cell
        value = self.rule.fit(cell)
        if self.key and value == self.key[0]:
            return self.key[1]
        if self._kind == SQLITE:
            return str(value) if isinstance(value, date | time) else value
        if self._kind == MYSQL:
            return self._literal(value)
        if value is None or type(value) is str:
            return value
        return str(value) if isinstance(value, int | float | Decimal | date | time) else self._dumped(value)

    def _literal(self, value: Any) -> str:
        if isinstance(value, bytes):
            return f"X'{value.hex()}'"
        if isinstance(value, Decimal):  # with an exponent it would be read as a float
            return format(value, "f")
        return str(self._driver.escape(value))

    def _dumped(self, value: Any) -> str:
        from psycopg import ProgrammingError, adapt

        try:
            dumper = adapt.Transformer(self._driver).get_dumper(value, adapt.PyFormat.TEXT)
        except ProgrammingError:
            raise UnfitValueError(f"no {type(value).__name__}") from None
        return bytes(dumper.dump(value) or b"").decode(self._driver.info.encoding)

    # Many of one type

    def _at_once(self, cells: Sequence[Any], only: type, has_gaps: bool) -> Sequence[Any] | None:
        if isinstance(self.rule, values.Text):
            return self._texts(self.rule, cells, has_gaps) if only is str else None
        if self._pattern is None or only not in (str, int, float, Decimal, datetime):
            return None
        texts = cells
        if has_gaps or only is not str:
            texts = ["" if cell is None or cell != cell else str(cell) for cell in cells]
        joined = "\0".join(texts) + "\0"
        if joined.count("\0") != len(texts):
            return None
        if isinstance(self.rule, values.Instant):
            if self._kind != POSTGRES:
                return None
            if not _each_is(self._pattern + _OFFSET)(joined):
                return self._with_offsets(texts) if _each_is(self._pattern)(joined) else None
        elif not _each_is(self._pattern)(joined):
            return None
        return self._plain(texts, has_gaps="\0\0" in joined or joined[0] == "\0")

    def _plain(self, texts: Sequence[str], has_gaps: bool) -> Sequence[Any]:
        is_number = not isinstance(self.rule, values.Moment)
        if self._kind == MYSQL:
            if not is_number:
                return [f"'{text}'" if text else "NULL" for text in texts]
            return [text or "NULL" for text in texts] if has_gaps else texts
        if self._kind == SQLITE and is_number:
            number = int if isinstance(self.rule, values.Whole) else float
            return (
                [number(text) if text else None for text in texts] if has_gaps else list(map(number, texts))
            )
        return [text or None for text in texts] if has_gaps else texts

    def _with_offsets(self, texts: Sequence[str]) -> Sequence[Any] | None:
        offsets = {day: self._offset_on(day) for day in {text[:10] for text in texts if text}}
        return (
            [text + offsets[text[:10]] if text else None for text in texts] if all(offsets.values()) else None
        )

    def _steady_offset(self, day: str) -> str:
        """Empty if the clocks change on that day."""
        assert isinstance(self.rule, values.Moment)
        start = datetime.fromisoformat(day).replace(tzinfo=self.rule.zone)
        edges = (start, start + timedelta(days=1, microseconds=-1))
        is_steady = len({edge.replace(fold=fold).utcoffset() for edge in edges for fold in (0, 1)}) == 1
        return start.isoformat()[19:] if is_steady else ""

    def _texts(self, rule: values.Text, cells: Sequence[Any], has_gaps: bool) -> Sequence[Any] | None:
        present = [cell for cell in cells if cell is not None] if has_gaps else cells
        joined = "".join(present)
        try:
            values.Text(nul=rule.nul).fit(joined)
        except UnfitValueError:
            return None
        if rule.length is not None and max(map(len, present)) > rule.length:
            return None
        if self._kind != MYSQL:
            return cells
        if any(special in joined for special in "'\\\0"):
            return list(map(self._driver.escape, cells))
        return ["NULL" if cell is None else f"'{cell}'" for cell in cells]
