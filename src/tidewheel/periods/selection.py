"""Which periods a backfill means. A selection is whole, or refused."""

from datetime import tzinfo

from tidewheel import clock
from tidewheel._core.settings import current_settings, read_seconds
from tidewheel.errors import UsageError
from tidewheel.periods.period import DateError, Grain, Period
from tidewheel.periods.reading import read_date, refuse_date_in_utc
from tidewheel.periods.zones import project_zone

_SAMPLE = 12


def select_periods(
    grain: Grain,
    *,
    date: object = None,
    first: object = None,
    last: object = None,
    last_n: int | None = None,
    zone: tzinfo | None = None,
) -> list[Period]:
    """The periods for `--date`, `--from` and `--to`, or `--last`, oldest first.

    A date stands for every period that it touches. `first` alone runs up to the last finished period.
    """
    ways = (date is not None) + (first is not None or last is not None) + (last_n is not None)
    if ways != 1:
        raise UsageError("Choose the periods in one way: --date D, --from A --to B, or --last N.")
    if last_n is not None:
        return last_periods(grain, last_n, zone)
    if date is not None:
        return periods_between(grain, date, date, zone)
    if first is None:
        raise UsageError("--to needs a --from.")
    if last is None:
        last = last_periods(grain, 1, zone)[0]
        if read_date(first, zone).start_time >= last.end_time:
            raise DateError(f"No {grain.name} has finished since {first}. Add --to for an unfinished one.")
    return periods_between(grain, first, last, zone)


def periods_between(grain: Grain, first: object, last: object, zone: tzinfo | None = None) -> list[Period]:
    """Every period from the one where `first` begins to the one where `last` ends."""
    begin, finish = read_date(first, zone), read_date(last, zone)
    for end in (first, last):
        refuse_date_in_utc(end, grain, begin.zone)
    if begin.start_time >= finish.end_time:
        raise DateError(f"The range is reversed: {begin} is after {finish}. Swap its ends.")
    span = Period.between(begin.start_time, finish.end_time, begin.zone)
    what = f"{begin} to {finish}"
    _refuse_past_limit(_estimate(grain, span) * 0.99 - 2, what, grain)
    periods = span.split(grain)
    _refuse_past_limit(len(periods), what, grain)
    return periods


def last_periods(grain: Grain, count: int, zone: tzinfo | None = None) -> list[Period]:
    """The latest periods that have finished, oldest first."""
    if count < 1:
        raise UsageError(f"--last needs a number of periods, 1 or more, not {count}.")
    _refuse_past_limit(count, f"--last {count}", grain)
    period = grain.period_at(clock.now(), zone or project_zone())
    if count * _mean_length(grain, period) > (period.start.year - 1000) * 365 * 86400:
        raise DateError(f"--last {count} reaches back before the year 1000. Give a smaller number.")
    return [period := period.previous() for _ in range(count)][::-1]


def step_from(period: Period, steps: int) -> Period:
    """The period so many later, or earlier if `steps` is negative."""
    assert period.grain
    _refuse_past_limit(abs(steps), f"A window of {abs(steps):,}", period.grain)
    for _ in range(abs(steps)):
        period = period.next() if steps > 0 else period.previous()
    return period


def ended_before(age: object, zone: tzinfo | None = None) -> float:
    """For retention: periods whose `end_time` is at most this are older than `age` (90d, or a date)."""
    text = str(age).strip()
    if text[-1:].isalpha() and text[:-1].replace(".", "", 1).isdecimal() and text[-1] not in "zZ":
        if text[-1] in "mM":  # months taken for minutes would retire nearly everything
            raise DateError(f"{text!r:.80} could be minutes or months. Write the age like 0.5h, 90d or 4w.")
        try:
            return clock.now() - read_seconds(text)
        except ValueError:
            pass
    elif not text.isdecimal() or len(text) == len("20261103"):
        try:
            return read_date(age, zone).start_time
        except DateError as error:
            raise DateError(f"{error} Or give an age, such as 90d.") from None
    raise DateError(f"{text!r:.80} is not an age. Write it like 36h, 90d or 4w, or give a date.")


def _mean_length(grain: Grain, near: Period) -> float:
    start = end = grain.floor(near.start.replace(year=2001, day=1, tzinfo=None))
    for _ in range(_SAMPLE):
        end = grain.next(end)
    return (end - start).total_seconds() / _SAMPLE


def _estimate(grain: Grain, span: Period) -> float:
    return (span.end_time - span.start_time) / _mean_length(grain, span)


def _refuse_past_limit(count: float, what: str, grain: Grain) -> None:
    limit = current_settings().max_tasks
    if count > limit:
        raise UsageError(
            f"{what} is more than {limit:,} periods of one {grain.name}. "
            "Choose fewer, or raise the setting max_tasks."
        )
