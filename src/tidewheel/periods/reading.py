"""Dates as people spell them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo

from tidewheel import clock
from tidewheel.periods.grains import DAY, HOUR, MONTH, QUARTER, WEEK, YEAR
from tidewheel.periods.period import DateError, Grain, Period
from tidewheel.periods.zones import instants_at, jump_over, local_time, project_zone

_FORMS = "Write it like 2026-11-03, 2026-W45, 2026-11, 2026-Q4, 2026-11-03T10:00+01:00, today or yesterday."
_DATE = r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:(?:T| +)(\d.*))?"
_IN_WORDS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_FIRST_YEAR, _LAST_YEAR = 1000, 9998
_LEAST_TIMESTAMP = 10**8  # smaller whole numbers are dates, such as 20261103
_MOST_REMEMBERED = 1024
_fixed: dict[str, Period] = {}
"""Texts that mean the same tomorrow. Each task of a class reads the same `first_period`."""


def read_date(value: object, zone: tzinfo | None = None) -> Period:
    """The stretch of time that a value names: a day for a date, a week for 2026-W45, an instant for a time.

    It may be text, a date, a datetime, an Arrow, a timestamp or a period. An offset is converted to the
    zone (by default the project's); without one the value is a time in that zone.
    """
    zone = zone or project_zone()
    if isinstance(value, Period):
        return value if value.zone is zone else _in_zone(value, zone)
    try:
        if isinstance(value, str):
            period = _fixed.get(value)
            if period is None or period.zone is not zone:
                period = _read_text(value.strip().upper(), zone)
                if value[:1].isdigit() and len(_fixed) < _MOST_REMEMBERED:
                    _fixed[value] = period
            return period
        moment = getattr(value, "datetime", value)  # an Arrow has one
        if isinstance(moment, datetime):
            return Period.instant(_instant_of(moment, zone), zone)
        if isinstance(value, date):
            return _starting_on(value, DAY, zone)
        if isinstance(value, int | float) and not isinstance(value, bool):
            if abs(value) >= _LEAST_TIMESTAMP:
                return Period.instant(_instant_of(local_time(value, zone), zone), zone)
            return _read_text(str(value), zone)
        raise ValueError(f"it is of type {type(value).__name__}. {_FORMS}")
    except (ValueError, OverflowError) as error:
        raise DateError(f"{value!r:.80} cannot be used as a date: {str(error).rstrip('.')}.") from None


def refuse_date_in_utc(value: object, grain: Grain, zone: tzinfo) -> None:
    """`arrow.get("2026-11-03")` is midnight in UTC, and so the day before in America. Either day may be meant."""
    moment = getattr(value, "datetime", None)
    if grain.within_day or not isinstance(moment, datetime) or moment.time() != time():
        return
    if moment.tzinfo is not UTC and type(moment.tzinfo).__name__ != "tzutc":  # Arrow's own, before 1.4
        return
    day, around = moment.date(), grain.period_at(moment.timestamp(), zone)
    if around != _starting_on(day, grain, zone):
        raise DateError(
            f"{value!r} is midnight in UTC, when it is still {local_time(moment.timestamp(), zone).date()} in "
            f"{zone}. If you mean {day}, pass its .date() or the text. If you mean that instant, pass its .datetime."
        )


def read_fixed_date(value: object) -> object:
    """Checks a date that is to mean the same tomorrow. It is given back unread, since each task has its zone."""
    if isinstance(value, str) and not value.strip()[:1].isdigit():
        raise DateError("expected a date such as 2026-11-01")
    read_date(value)
    return value


def read_day_range(text: object, zone: tzinfo | None = None) -> Period:
    """The days of a range such as 2014-10-01-2014-10-07, both ends included."""
    day = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8})"
    found = re.fullmatch(rf"\s*{day}\s*(?:-|\.\.|/)\s*{day}\s*", text) if isinstance(text, str) else None
    if not found:
        raise DateError(f"{text!r:.80} is not a range of days. Write it like 2026-10-01-2026-10-07.")
    first, last = read_date(found[1], zone), read_date(found[2], zone)
    if first.start_time > last.start_time:
        raise DateError(f"The range {text} is reversed: it ends before it begins. Swap its ends.")
    return Period.between(first.start_time, last.end_time, first.zone)


def _in_zone(period: Period, zone: tzinfo) -> Period:
    if period.grain and not period.grain.within_day:  # Tuesday is Tuesday in any zone
        return _starting_on(period.start, period.grain, zone)
    return Period.between(period.start_time, period.end_time, zone)


def _read_text(text: str, zone: tzinfo) -> Period:
    if text == "NOW":
        return Period.instant(clock.now(), zone)
    if text in ("TODAY", "YESTERDAY", "TOMORROW"):
        today = DAY.period_at(clock.now(), zone)
        return today if text == "TODAY" else today.previous() if text == "YESTERDAY" else today.next()
    if len(text) > 64:
        raise ValueError(f"it is too long. {_FORMS}")
    if found := re.fullmatch(_DATE, text):
        day = date(int(found[1]), int(found[2] or found[4]), int(found[3] or found[5]))
        return _at_time(day, found[6], zone) if found[6] else _starting_on(day, DAY, zone)
    if found := re.fullmatch(r"(\d{4})-?W(\d\d?)(?:-?(\d))?", text):
        day = date.fromisocalendar(int(found[1]), int(found[2]), int(found[3] or 1))
        return _starting_on(day, DAY if found[3] else WEEK, zone)
    if found := re.fullmatch(r"(\d{4})-?Q([1-4])", text):
        return _starting_on(date(int(found[1]), int(found[2]) * 3 - 2, 1), QUARTER, zone)
    if found := re.fullmatch(r"(\d{4})(?:[-/](\d\d?))?", text):
        return _starting_on(date(int(found[1]), int(found[2] or 1), 1), MONTH if found[2] else YEAR, zone)
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", text):
        raise ValueError("the order of day and month is ambiguous. Put the year first, as in 2026-11-03.")
    for pattern in _IN_WORDS:
        with suppress(ValueError):
            return _starting_on(datetime.strptime(re.sub(r"[-,.\s]+", " ", text), pattern), DAY, zone)
    raise ValueError(f"it is in no known form. {_FORMS}")


def _check_year(day: date) -> None:
    if not _FIRST_YEAR <= day.year <= _LAST_YEAR:
        raise ValueError(f"the year must be from {_FIRST_YEAR} to {_LAST_YEAR}")


def _starting_on(day: date, grain: Grain, zone: tzinfo) -> Period:
    _check_year(day)
    # Noon is clear of every clock change, bar a day that was left out altogether.
    noon = datetime(day.year, day.month, day.day, 12, 0, 0, 0, zone)
    period = grain.period_at(noon.timestamp(), zone)
    if grain is DAY and period.start.day != day.day:
        raise ValueError(f"that day does not exist in {zone}")
    return period


def _at_time(day: date, text: str, zone: tzinfo) -> Period:
    text = re.sub(r"^(?=\d:)", "0", re.sub(r" *UTC$", "Z", re.sub(r" +(?=[-+Z])", "", text)))
    if re.fullmatch(r"\d\d(Z|[-+].*)?", text):
        return HOUR.period_at(_instant_of(datetime.combine(day, time.fromisoformat(text)), zone), zone)
    if not re.fullmatch(r"\d\d(:?\d\d){1,2}((?<=\d\d)[.,]\d+)?(Z|[-+][\d:]+)?", text):
        raise ValueError("the time is in no known form. Write it like 10:30, 10:30:15 or 10:30+01:00.")
    return Period.instant(_instant_of(datetime.combine(day, time.fromisoformat(text)), zone), zone)


def _instant_of(moment: datetime, zone: tzinfo) -> float:
    _check_year(moment)
    if moment.tzinfo:
        return moment.timestamp()
    instants = instants_at(moment, zone)
    if not instants:
        jump = local_time(jump_over(moment, zone), zone)
        raise ValueError(f"that time does not exist in {zone}, where the clocks go forward to {jump:%H:%M}")
    if len(instants) > 1 and not moment.fold:
        both = " or ".join(Period.instant(instant, zone).text for instant in instants)
        raise ValueError(f"that time occurs twice in {zone}, so it is ambiguous. Add the offset: {both}")
    return instants[-1]
