"""The history in bounded pieces, for a reader who moves through it."""

import io
import os
from collections.abc import Iterable
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.redaction import redact
from tidewheel._core.settings import Settings
from tidewheel.engine.graph.loader import reference_to
from tidewheel.engine.ledger import history, lookups, paging
from tidewheel.engine.ledger.history import PastAttempt, PastRun
from tidewheel.engine.ledger.paging import ATTEMPT_NAME, RUN_KINDS, ClassTime, Page
from tidewheel.engine.ledger.rows import TaskRef
from tidewheel.engine.worker.capture import log_path
from tidewheel.kinds.time.calendar import date_parameter_name, task_period
from tidewheel.operations.running import operating
from tidewheel.operations.schedule.jobs import read_schedule
from tidewheel.operations.schedule.overview import schedule_overview
from tidewheel.task import Task

__all__ = ["RUN_KINDS", "LogPiece", "Page", "RunDetail"]

_TIMED = 60
"""How many runs of a task, or of its periods, make its plot."""
_SEARCHED = 1000
_SLOWEST = 5
_SCHEDULER_SLACK = 900  # it may itself be started by cron, every few minutes
_FOLDED_BYTES = 8_000_000


class Undone(NamedTuple):
    """Tasks of one class that a run left in one state, for one kind of cause."""

    state: str
    total: int
    tasks: list[tuple[TaskRef, str]]
    """The first few and the last, each with its reasons as they were then."""
    error: str | None
    """Of the first, if it could not be examined."""


class RunDetail(NamedTuple):
    run: PastRun
    counts: dict[str, int]
    attempts: Page[PastAttempt]
    unusual: Page[PastAttempt]
    """The latest of those that did not simply run, whichever page they are on."""
    undone: list[Undone]
    classes: list[ClassTime]
    slowest: list[PastAttempt]


class LogPiece(NamedTuple):
    text: str
    start: int
    """In bytes. If it is not 0, it is the `end` of the piece before."""


def runs(settings: Settings, kind: str, words: list[str], size: int, before: int | None) -> Page[PastRun]:
    with operating(settings, read_only=True) as ledger:
        return paging.runs(ledger, kind, words, size, before)


def run_detail(
    settings: Settings, name: str, size: int, before: int | None, only_unusual: bool
) -> RunDetail | None:
    with operating(settings, read_only=True) as ledger:
        for run in history.runs(ledger, names=[name]):
            counts = run.summary.get("counts", {}) if run.ended else paging.outcomes_so_far(ledger, name)
            attempts = paging.attempts_of_run(ledger, name, size, before, only_unusual)
            unusual = paging.attempts_of_run(ledger, name, 10, None, True)
            times = paging.times_of_run(ledger, name, _SLOWEST)
            return RunDetail(run, counts, attempts, unusual, _undone(run), *times)
    return None


def _undone(run: PastRun) -> list[Undone]:
    return [
        Undone(one["state"], one["count"], [(TaskRef(*ref), why) for ref, why in one["tasks"]], one["error"])
        for one in run.summary.get("undone", ())
    ]


def first_periods(families: Iterable[str], settings: Settings) -> dict[str, float | None]:
    with operating(settings, read_only=True) as ledger:
        return {family: lookups.first_period(ledger, family) for family in families}


def overdue_jobs(settings: Settings) -> dict[str, float | None]:
    """The jobs that a scheduler would have started, and since when. That is None if no job has ever run."""
    due = [job for job in schedule_overview(settings) if job.is_due]
    jobs = read_schedule(settings).jobs
    if len(due) == len(jobs) and not any(job.last for job in due):
        return dict.fromkeys(jobs)
    times = {job.name: jobs[job.name].cron.next_after(job.last.started) for job in due if job.last}
    return {name: time for name, time in times.items() if time < clock.now() - _SCHEDULER_SLACK}


def running_attempts(settings: Settings) -> list[PastAttempt]:
    with operating(settings, read_only=True) as ledger:
        return [attempt for attempt in history.unstored_attempts(ledger) if attempt.outcome == "running"]


def attempts_of(task: Task, settings: Settings, size: int, before: int | None) -> Page[PastAttempt]:
    with operating(settings, read_only=True) as ledger:
        return paging.attempts_of_task(ledger, task.task_id, size, before)


def attempt_named(settings: Settings, key: str, name: str) -> PastAttempt | None:
    with operating(settings, read_only=True) as ledger:
        return paging.attempt_named(ledger, key, name)


def timings(task: Task, settings: Settings) -> list[tuple[float, PastAttempt]]:
    """Successes on a time axis: of the periods up to and just after the task's, or else the task's own."""
    with operating(settings, read_only=True) as ledger:
        period = task_period(task)
        if period is None:
            own = paging.attempts_of_task(ledger, task.task_id, _TIMED).items
            return [(attempt.started, attempt) for attempt in reversed(own) if attempt.outcome == "ran"]
        date_name = date_parameter_name(type(task))
        shared = [
            (name, text)
            for name, text in reference_to(task).params.items()
            if name != date_name and task.task_signature().parameters[name].significant
        ]
        end = period.end_time + _TIMED // 6 * (period.end_time - period.start_time)
        for searched in (_TIMED, _SEARCHED):  # further only if other variants take up the nearest records
            near = lookups.latest_recorded(ledger, task.task_family, searched, end)
            keys = [ref.key for ref in near if all(ref.params.get(name) == text for name, text in shared)]
            if len(keys) == len(near):
                break
        found = [
            (attempt.ref.period or 0, attempt) for attempt in paging.last_successes(ledger, keys[:_TIMED])
        ]
        return sorted(found, key=lambda pair: pair[0])


def read_log_piece(settings: Settings, attempt: PastAttempt, size: int, end: int | None = None) -> LogPiece:
    """At most `size` bytes that lead up to `end`, by default the log's own, from the start of a line.

    A line that was written over, as a progress bar is, counts only as it last stood.
    """
    path = log_path(settings.state_dir, attempt.name)
    if not ATTEMPT_NAME.fullmatch(attempt.name) or os.path.islink(path) or not os.path.isfile(path):
        return LogPiece("", 0)
    with open(path, "rb") as log:
        length = log.seek(0, os.SEEK_END)
        end = min(end or length, length)
        for reach in (size, _FOLDED_BYTES):
            start = log.seek(max(0, end - reach))
            content = log.read(end - start)
            if b"\r" not in content:
                break
    lines = io.BytesIO(content).readlines()
    shown: list[bytes] = []
    for line in reversed(lines[1:] if start and len(lines) > 1 else lines):
        text = line.rstrip(b"\r\n").rpartition(b"\r")[2] + b"\n" * line.endswith(b"\n")
        if len(text) > size:
            if not shown:  # one line fills the piece
                shown, end = [text[-size:]], end - size
            break
        shown.append(text)
        size, end = size - len(text), end - len(line)
    return LogPiece(b"".join(reversed(shown)).decode(errors="replace"), end)


def activity(settings: Settings) -> str:
    """Text that changes whenever a run or an attempt begins or ends."""
    with operating(settings, read_only=True) as ledger:
        unstored = [(attempt.name, attempt.outcome) for attempt in history.unstored_attempts(ledger)]
        return repr((ledger.last_change(), history.runs(ledger, limit=5), unstored))


def last_run_number(settings: Settings) -> int:
    with operating(settings, read_only=True) as ledger:
        return paging.last_run_number(ledger)


def run_begun_after(settings: Settings, number: int, command: str) -> str | None:
    with operating(settings, read_only=True) as ledger:
        return paging.first_run_after(ledger, number, redact(command))
