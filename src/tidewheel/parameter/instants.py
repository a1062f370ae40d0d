"""Parameters whose value is an Arrow in the project's zone."""

from collections.abc import Hashable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tidewheel.parameter.base import Parameter
from tidewheel.periods.period import DateError, Grain, Period
from tidewheel.periods.reading import read_date, refuse_date_in_utc
from tidewheel.periods.zones import project_zone, zone_key

if TYPE_CHECKING:
    from arrow import Arrow


class ArrowParameter(Parameter["Arrow"]):
    """An instant, read from any spelling of a date or time. Offsets are converted to the project's zone."""

    names_period = True

    @staticmethod
    def get(*args: Any) -> "Arrow":
        """An Arrow from one value, from text and an Arrow pattern, or from a year, month, day and so on."""
        if len(args) > 2:
            return read_date(datetime(*args)).arrow
        if len(args) == 2 and isinstance(args[0], str):
            from arrow.parser import DateTimeParser

            try:
                return read_date(DateTimeParser().parse(args[0], args[1])).arrow
            except ValueError as error:
                raise DateError(str(error)) from None
        if len(args) == 2:
            from arrow import get

            return read_date(get(*args)).arrow
        return read_date(args[0] if args else "now").arrow

    @staticmethod
    def now() -> "Arrow":
        return read_date("now").arrow

    def parse(self, text: str) -> "Arrow":
        return read_date(text).arrow

    def normalize(self, value: Any) -> Any:
        return None if value is None and self.default is None else read_date(value).arrow

    def serialize(self, value: Any) -> str:
        return "" if value is None else read_date(value).text

    def read(self, given: Any, family: str, name: str) -> Any:
        return None if given == "" and self.default is None else super().read(given, family, name)

    def cache_key(self, value: Any) -> Hashable:
        # Arrows compare equal across zones, and across the two readings of a repeated hour.
        return value and (value.timestamp(), zone_key(value.tzinfo))


class DateValueParameter(ArrowParameter):
    """A time task's `date_value`. It holds a period, and makes the Arrow only when a task asks for it."""

    grain: Grain | None = None
    timezone: str | None = None

    @classmethod
    def like(
        cls, declared: Parameter[Any], grain: Grain | None, timezone: str | None
    ) -> "DateValueParameter":
        parameter = cls()
        vars(parameter).update(vars(declared), grain=grain, timezone=timezone, declared_order=-1)
        return parameter

    def parse(self, text: str) -> Any:
        return read_date(text, project_zone(self.timezone))

    def normalize(self, value: Any) -> Any:
        zone = project_zone(self.timezone)
        if type(value) is Period:
            if value.zone is zone:
                return value
        elif value is None and self.default is None:
            return None
        elif self.grain and type(moment := getattr(value, "datetime", None)) is datetime:
            # The usual Arrow is a period's start, as from `days_in_week`, and that period is cached.
            instant = moment.timestamp()
            period = self.grain.period_at(instant, zone)
            if period.start_time == instant:
                return period
            refuse_date_in_utc(value, self.grain, zone)
        return read_date(value, zone)

    def serialize(self, value: Any) -> str:
        return "" if value is None else (value if type(value) is Period else self.normalize(value)).text

    def cache_key(self, value: Any) -> Hashable:
        return value and (value.start_time, zone_key(value.zone))

    if not TYPE_CHECKING:

        def __get__(self, task: Any, owner: type | None = None) -> Any:
            if task is None:
                return self
            value = task.__dict__.get("date_value")
            return value.arrow if type(value) is Period else value

        def __set__(self, task: Any, value: Any) -> None:
            task.__dict__["date_value"] = value
