"""Periods, and the grains that cut time into them."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import TYPE_CHECKING, Any

from tidewheel.errors import UsageError
from tidewheel.periods.zones import EPOCH, instants_at, jump_over, local_time, zone_key

if TYPE_CHECKING:
    from arrow import Arrow

TICK = 1e-6
_MOST_CACHED = 200_000
_PAST_ANY_JUMP = timedelta(hours=25)
_periods: dict[tuple["Grain", int, float], "Period"] = {}  # a period keeps its zone, and so the key, alive


class DateError(UsageError, ValueError):
    """A date or range that cannot be read, or does not exist."""


class Grain(ABC):
    """A way to cut the calendar. A subclass works on naive wall-clock times; zones are handled here."""

    name: str
    within_day: bool = False
    """True if periods are shorter than a day. One that the clock repeats is then two periods."""

    @abstractmethod
    def floor(self, wall: datetime) -> datetime:
        """The start of the period that holds `wall`."""

    @abstractmethod
    def next(self, start: datetime) -> datetime:
        """The start of the period after the one that begins at `start`."""

    def label(self, period: "Period") -> str:
        """What a calendar calls the period."""
        return period.text

    def __repr__(self) -> str:
        return f"<grain {self.name}>"

    def period_at(self, instant: float, zone: tzinfo) -> "Period":
        """The period that holds an instant, given in seconds since the epoch."""
        period = _periods.get((self, zone_key(zone), instant))
        if period is None:
            try:
                period = self._find(instant, zone)
            except (OverflowError, ValueError) as error:
                raise DateError(f"That {self.name} is outside the calendar: {error}.") from None
            if len(_periods) > _MOST_CACHED:
                _periods.clear()
            period = _periods.setdefault((self, zone_key(zone), period.start_time), period)
        return period

    def _find(self, instant: float, zone: tzinfo) -> "Period":
        local = local_time(instant, zone)
        wall = datetime.combine(local, local.time())
        if wall.fold:
            wall = wall.replace(fold=0)
        first = self.floor(wall)
        following = self.next(first)
        if not first <= wall < following:
            raise UsageError(f"{type(self).__name__} puts {wall} in {first} to {following}. Fix that grain.")
        offset_at: Any = zone.utcoffset
        offset = offset_at(local)
        offsets = {
            offset,
            offset_at(first),
            offset_at(following),
            # A reading that is repeated or skipped has the offset from before.
            offset_at(first + _PAST_ANY_JUMP),
            offset_at(following + _PAST_ANY_JUMP),
        }
        if len(offsets) == 1:
            origin = EPOCH + offset
            start, end = (first - origin).total_seconds(), (following - origin).total_seconds()
            period = Period(self, local if start == instant else local_time(start, zone), start, end)
            period._repeated = False
            if not self.within_day:
                period._text = first.date().isoformat()
            elif not (first.second or first.microsecond):
                period._text = first.isoformat("T", "minutes")
            return period
        shift = max(offsets) - min(offsets)
        bounds = self._boundaries(first - shift, following + shift, zone)
        after = bisect_right(bounds, instant)
        return Period(self, local_time(bounds[after - 1], zone), bounds[after - 1], bounds[after])

    def _boundaries(self, earliest: datetime, latest: datetime, zone: tzinfo) -> list[float]:
        starts = [self.floor(earliest)]
        while starts[-1] < latest:
            starts.append(self.next(starts[-1]))
        bounds: set[float] = set()
        for start in starts:
            instants = instants_at(start, zone) or [jump_over(start, zone)]
            bounds.update(instants if self.within_day else instants[:1])
        return sorted(bounds)


class Period:
    """From `start` up to, but not including, `end`. Without a grain it is a mere instant or run of days.

    Compare `start_time` and `end_time`: Python calls the two readings of a repeated hour equal.
    """

    __slots__ = (
        "_arrow",
        "_previous",
        "_repeated",
        "_text",
        "end_time",
        "grain",
        "start",
        "start_time",
        "zone",
    )

    def __init__(self, grain: Grain | None, start: datetime, start_time: float, end_time: float) -> None:
        assert start.tzinfo
        self.grain = grain
        self.start = start
        self.zone = start.tzinfo
        self.start_time = start_time
        self.end_time = end_time
        self._arrow: Arrow | None = None
        self._previous: Period | None = None
        self._repeated: bool | None = None
        self._text = ""

    @staticmethod
    def between(start_time: float, end_time: float, zone: tzinfo, grain: Grain | None = None) -> "Period":
        return Period(grain, local_time(start_time, zone), start_time, end_time)

    @staticmethod
    def instant(instant: float, zone: tzinfo) -> "Period":
        return Period.between(instant, instant + TICK, zone)

    @property
    def end(self) -> datetime:
        return local_time(self.end_time, self.zone)

    @property
    def date_a(self) -> datetime:
        """The start, under the name that date intervals give it."""
        return self.start

    @property
    def last_instant(self) -> datetime:
        return local_time(self.end_time - TICK, self.zone)

    @property
    def arrow(self) -> "Arrow":
        """The start, as an Arrow."""
        if self._arrow is None:
            self._arrow = as_arrow(self.start)
        return self._arrow

    @property
    def is_repeated(self) -> bool:
        """Whether the clock shows the start's time twice that day."""
        if self._repeated is None:
            self._repeated = len(instants_at(self.start.replace(tzinfo=None), self.zone)) > 1
        return self._repeated

    @property
    def has_time(self) -> bool:
        """Whether a date alone is too little to name the start."""
        if self.grain:
            return self.grain.within_day
        return local_time(self.start_time - TICK, self.zone).date() == self.start.date()

    @property
    def text(self) -> str:
        """The start, as `read_date` reads it back. It has an offset only where the time occurs twice."""
        if not self._text:
            start = self.start
            if self.has_time:
                shown = start if self.is_repeated else start.replace(tzinfo=None)
                self._text = shown.isoformat(
                    timespec="auto" if start.second or start.microsecond else "minutes"
                )
            else:
                self._text = start.date().isoformat()
        return self._text

    @property
    def label(self) -> str:
        """Such as 2026-11-03T10:00, 2026-11-03, 2026-W45, 2026-11, 2026-Q4 or 2026."""
        if self.grain:
            return self.grain.label(self)
        if self.end_time - self.start_time < 1:
            return self.text
        return f"{self.start.date()}-{self.last_instant.date()}"

    def next(self) -> "Period":
        if self.grain:
            return self.grain.period_at(self.end_time, self.zone)
        return self._moved(1)

    def previous(self) -> "Period":
        if self._previous is None:
            grain = self.grain
            self._previous = grain.period_at(self.start_time - 0.5, self.zone) if grain else self._moved(-1)
        return self._previous

    def _moved(self, steps: int) -> "Period":
        step = (self.last_instant.date() - self.start.date() + timedelta(1)) * steps
        start, end = (day_start(moment.date() + step, self.zone) for moment in (self.start, self.end))
        return Period.between(start, end, self.zone)

    def split(self, grain: Grain) -> "list[Period]":
        """The periods of another grain that overlap this one."""
        periods = [grain.period_at(self.start_time, self.zone)]
        while periods[-1].end_time < self.end_time:
            periods.append(grain.period_at(periods[-1].end_time, self.zone))
        return periods

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Period) and (self.start_time, self.end_time) == (
            other.start_time,
            other.end_time,
        )

    def __hash__(self) -> int:
        return hash(self.start_time)

    def __reduce__(self) -> tuple[Any, ...]:
        return Period.between, (self.start_time, self.end_time, self.zone, self.grain)

    def __repr__(self) -> str:
        return f"<Period {self.label}>"

    def __str__(self) -> str:
        return self.label


def day_start(day: Any, zone: tzinfo) -> float:
    """The first instant of a date, which is not midnight in every zone."""
    midnight = datetime(day.year, day.month, day.day)
    return (instants_at(midnight, zone) or [jump_over(midnight, zone)])[0]


def as_arrow(moment: datetime) -> "Arrow":
    return _arrow_class().fromdatetime(moment)


@cache
def _arrow_class() -> "type[Arrow]":
    from arrow import Arrow

    return Arrow
