"""Which task loaded a partition, so that another task with the same partition does not replace its rows."""

from datetime import date
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from tidewheel._core.redaction import identity_of
from tidewheel._core.renames import id_family
from tidewheel.task import Task

NOT_IN_PARTITION = frozenset(
    {"url", "connection_string", "host", "port", "database", "user", "password", "table"}  # choose the table
    | {"root_dir", "date_range"}
)


def is_date(value: Any) -> bool:
    return isinstance(getattr(value, "date_a", value), date)


class Author(NamedTuple):
    series: str
    """A hash of its class, and of the parameters that are no dates."""
    dates: str

    def may_replace(self, other: "Author", earlier_too: bool) -> bool:
        is_in_turn = other.dates == self.dates or (earlier_too and other.dates < self.dates)
        return other.series == self.series and is_in_turn


def author_of(task: Any) -> Author | None:
    if not hasattr(task, "to_str_params"):
        return None
    dates, others = [], [id_family(type(task)) if isinstance(task, Task) else task.task_family]
    for name, text in sorted(task.to_str_params(only_significant=True).items()):
        if name == "date_value" or is_date(task.param_kwargs[name]):
            dates.append(text)
        elif name not in NOT_IN_PARTITION:
            others.append(f"{name}={identity_of(text)}")
    return Author(xxh3_64_hexdigest("\0".join(others).encode(errors="replace")), " ".join(dates))
