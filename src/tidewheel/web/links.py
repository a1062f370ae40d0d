"""The pages' addresses. A task's parameters are in the query as p.NAME, apart from the page's own options."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from tidewheel.operations.history import PastAttempt
from tidewheel.operations.reports import TaskRef
from tidewheel.periods.zones import local_time, project_zone

PARAMETER = "p."


def link(path: str, query: Mapping[str, object] = {}, params: Mapping[str, str] = {}) -> str:
    """Options that are None or empty are left out."""
    pairs = [(PARAMETER + name, text) for name, text in params.items()]
    pairs += [(name, str(value)) for name, value in query.items() if value not in (None, "")]
    return f"{path}?{urlencode(pairs, safe=':', errors='replace')}" if pairs else path


def _part(text: str) -> str:
    return quote(text, safe="", errors="replace")


def task_link(ref: TaskRef, **query: object) -> str:
    return link(f"/tasks/{_part(ref.family)}", query, ref.params)


def graph_link(ref: TaskRef, **query: object) -> str:
    return link(f"/graph/{_part(ref.family)}", query, ref.params)


def plan_link(
    verb: str,
    family: str,
    params: Mapping[str, str],
    first: object = None,
    last: object = None,
    **query: object,
) -> str:
    return link(f"/plan/{verb}/{_part(family)}", {"from": first, "to": last, **query}, params)


def stretch_link(first: TaskRef, last: TaskRef) -> str:
    """The calendar of their class, over the days of both."""
    days = sorted(
        local_time(ref.period, project_zone()).date() for ref in (first, last) if ref.period is not None
    )
    window = {"to": days[-1], "days": min(365, (days[-1] - days[0]).days + 1)} if days else {}
    return link("/", {"q": first.family, "rows": "all", **window})


def diff_link(ref: TaskRef, version: str | None = None) -> str:
    return link(f"/diff/{_part(ref.family)}", {"version": version}, ref.params)


def restore_link(ref: TaskRef, version: str) -> str:
    return link(f"/restore/{_part(ref.family)}", {"version": version}, ref.params)


def undo_link(run: str) -> str:
    return f"/undo/{_part(run)}"


def run_link(run: str, **query: object) -> str:
    return link(f"/runs/{_part(run)}", query)


def attempt_link(attempt: PastAttempt, **query: object) -> str:
    return link(f"/attempts/{_part(attempt.name)}", {"task": attempt.ref.key, **query})
