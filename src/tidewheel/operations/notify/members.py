"""The tasks in a trouble, as it remembers them from run to run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel._core.timing import rules_of, timing_of
from tidewheel.engine.events import TaskReport
from tidewheel.engine.graph.loader import TaskLoader
from tidewheel.engine.ledger import history
from tidewheel.engine.ledger.rows import TaskRef
from tidewheel.engine.reasons import Reason, State, Why
from tidewheel.operations.advice import command_for
from tidewheel.operations.notify.troubles import Trouble, Troubles

_MOST_NAMED = 5


class Member(NamedTuple):
    label: str
    period: float | None
    job: str
    """Of the run that met it."""
    change: int
    """How far the ledger was then."""
    ref: Sequence[Any] = ()
    """The fields of its `TaskRef`. Earlier releases did not keep them."""
    was_complete: bool = False


def unsettled(trouble: Trouble, troubles: Troubles) -> dict[str, Member]:
    members = {key: Member(*fields) for key, fields in trouble.members.items()}
    successes = history.latest_successes(troubles.ledger, list(members))
    return {key: member for key, member in members.items() if successes.get(key, 0) <= member.change}


def reports_on(members: Mapping[str, Member]) -> list[TaskReport]:
    """Of those that today's code can still make. A snapshot that can no longer be taken is a gap."""
    loader, reports = TaskLoader(), []
    for member in members.values():
        with suppress(Exception):  # the project's code must not keep a notice from going out
            if member.ref:
                task = loader.task(TaskRef(*member.ref))
                period = task.task_period()
                missed = timing_of(rules_of(task, period is not None), period, None, clock.now()).missed
                is_gap = missed and not member.was_complete
                reports.append(TaskReport(
                    task, State.GAP if is_gap else State.NOTED, [Reason(Why.MISSED, missed)] if missed else [],
                    error=None, addresses=(), digests=(), is_complete=member.was_complete,
                    is_external=task.run is None, is_wrapper=False, is_requested=False, has_record=False,
                    failures=0, seconds=None,
                ))  # fmt: skip
    return reports


def moved_on(members: Mapping[str, Member]) -> str:
    labels = sorted(member.label for member in members.values())
    more = f" and {len(labels) - _MOST_NAMED:,} more" if len(labels) > _MOST_NAMED else ""
    return f"The job has moved on, and has not made up for {', '.join(labels[:_MOST_NAMED])}{more}."


def with_ways_out(members: Mapping[str, Member], settings: Settings) -> str:
    reports, lines = reports_on(members), [moved_on(members)]
    if missing := [report for report in reports if not report.is_complete]:
        if not missing[0].is_external:
            lines.append(f"To make it: {command_for('run', missing, settings)}")
        lines.append(f"To do without it for good: {command_for('accept', missing, settings)}")
    if complete := [report for report in reports if report.is_complete]:
        if redoable := [report for report in complete if not report.reasons]:
            lines.append(f"To redo: {command_for('rerun', redoable, settings)}")
        lines.append(f"To keep it as it is: {command_for('accept', complete, settings)}")
    return "\n".join(lines)
