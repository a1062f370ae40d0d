"""Time zones, and the step between a wall clock's reading and an instant (seconds since the epoch)."""

import os
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from io import BytesIO
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from tidewheel._core.settings import current_settings
from tidewheel.errors import UsageError, suggest

EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = datetime(1970, 1, 1, tzinfo=UTC)
_MACHINE_FILE = "/etc/localtime"
zone_key = object.__hash__
"""Tells zones apart while they live. Some cannot be hashed, and `id` would raise an audit event."""


def project_zone(name: str | None = None) -> tzinfo:
    """The zone called `name`, else that of the setting `timezone`, else the machine's."""
    name = name or current_settings().timezone
    return _named_zone(name) if name else _machine_zone()


@cache
def _named_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name.strip())
    except (LookupError, ValueError, OSError):
        known = sorted(available_timezones())
        in_city = [zone for zone in known if zone.lower().endswith("/" + name.lower())]
        hint = f" Did you mean {in_city[0]}?" if in_city else suggest(name, known)
        raise UsageError(
            f"The time zone {name!r} is unknown. Set timezone to a name such as Europe/Berlin or UTC.{hint}"
        ) from None


@cache
def _machine_zone() -> tzinfo:
    path = os.environ.get("TZ", _MACHINE_FILE).lstrip(":") or "UTC"
    name = os.path.realpath(path).rpartition("/zoneinfo/")[2] if os.path.isabs(path) else path
    try:
        return _zone_in_file(_read(name)) if os.path.isabs(name) else ZoneInfo(name)
    except (LookupError, ValueError, OSError):  # Windows, or a rule such as TZ=CST-8
        from dateutil.tz import tzlocal

        return tzlocal()


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


class _UnnamedZone(ZoneInfo):
    """A zone known only by its file's content, which is what a worker is sent."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _zone_in_file, (self.content,)


@cache
def _zone_in_file(content: bytes) -> tzinfo:
    zone = _UnnamedZone.from_file(BytesIO(content), key="local time")
    zone.content = content
    return zone


def local_time(instant: float, zone: tzinfo) -> datetime:
    try:
        return datetime.fromtimestamp(instant, zone)
    except OSError:  # Windows, before 1970
        return (_EPOCH_IN_UTC + timedelta(seconds=instant)).astimezone(zone)


def wall_clock(instant: float, zone: tzinfo) -> datetime:
    return local_time(instant, zone).replace(tzinfo=None, fold=0)


def instants_at(wall: datetime, zone: tzinfo) -> list[float]:
    """When the clock reads `wall`: once, twice as the clocks go back, or never as they go forward."""
    readings = sorted({wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)})
    return [instant for instant in readings if wall_clock(instant, zone) == wall]


def jump_over(wall: datetime, zone: tzinfo) -> float:
    """The instant at which the clock jumps over `wall`, a reading that it never shows."""
    before = int((wall - EPOCH).total_seconds()) - 86400
    after = before + 2 * 86400
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (middle, after) if wall_clock(middle, zone) < wall else (before, middle)
    return float(after)
