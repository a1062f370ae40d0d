"""The names in a time task's default path."""

import os
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache

from xxhash import xxh3_64_hexdigest

from tidewheel._core.project_root import is_working_in
from tidewheel._core.settings import current_settings
from tidewheel.errors import UsageError
from tidewheel.periods.period import Grain, Period, as_arrow

SHOWN_OF_VALUE = 24
_LONGEST_VALUE = 40
_LONGEST_VARIANT = 120


@cache
def snake_case(name: str) -> str:
    """HTTPLogDay gives http_log_day."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def from_project_root(location: "str | os.PathLike[str]") -> str:
    """A relative path starts at the project's root, wherever the command is run."""
    path = os.fspath(location)
    if path.startswith("/") or "://" in path:
        return path
    if path.startswith("~"):
        return os.path.expanduser(path)
    root = current_settings().root
    return path if is_working_in(root) else os.path.join(root, path)


def time_of_day(period: Period) -> str:
    """Such as .T1000, or .T0200+0100 for an hour that occurs twice; nothing for whole days."""
    time = period.text[10:]
    return time and "." + time.replace(":", "")


def parameters_in_name(values: Iterable[tuple[str, str]]) -> str:
    """Such as .region=eu. Other values give another name, also where the file system ignores case."""
    variant = "".join(f".{name}={_safe(text)}" for name, text in values)
    if len(variant.encode()) <= _LONGEST_VARIANT:
        return variant
    return f"{variant.encode()[: _LONGEST_VARIANT - 17].decode(errors='ignore')}~{_digest(variant)}"


@cache
def namespace_in_name(family: str) -> str:
    space = family.rpartition(".")[0]
    return parameters_in_name([("namespace", space)]) if space else ""


def _safe(text: str) -> str:
    if len(text) <= _LONGEST_VALUE and re.fullmatch(r"[a-z0-9_-]*", text):
        return text
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', text[:SHOWN_OF_VALUE]).strip('_')}~{_digest(text)}"


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


def format_date(moment: datetime, pattern: str) -> str:
    """`pattern` is strftime's (%Y%m%d) or Arrow's (YYYYMMDD)."""
    return moment.strftime(pattern) if "%" in pattern else as_arrow(moment).format(pattern)


@cache
def check_date_format(pattern: str, grain: Grain) -> None:
    """Refuse a format that leaves the root, or gives two periods the same folder."""
    new_year = datetime(2001, 1, 1)
    days = [new_year + timedelta(days) for days in (*range(400), 730, 1096, 2191)]
    seen: dict[str, datetime] = {}
    for start in dict.fromkeys(grain.floor(day) for day in days):
        text = format_date(start, pattern)
        if ".." in re.split(r"[/\\]", text):
            raise UsageError(f"date_format = {pattern!r} leads outside root_dir. Remove the '..'.")
        if seen.setdefault(text, start) != start:
            raise UsageError(
                f"date_format = {pattern!r} gives {text!r} for both {seen[text].date()} and {start.date()}. "
                "Use a format such as YYYYMMDD or %Y/%m/%d."
            )
