"""Reading past and present runs and attempts from a ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from tidewheel._core.renames import current_name
from tidewheel.engine.ledger.base import Ledger, Row
from tidewheel.engine.ledger.journal import read_journal
from tidewheel.engine.ledger.rows import TaskRef

SELECT_ATTEMPTS = (
    "SELECT task, module, family, params, period, run, number, outcome, started, seconds, detail, id "
    "FROM attempts WHERE "
)


class PastAttempt(NamedTuple):
    name: str
    ref: TaskRef
    outcome: str
    """Of an attempt: ran, failed, timed out, crashed, killed, interrupted, abandoned or running.
    Of a command: accepted, retired, cleaned or restored."""
    started: float
    seconds: float | None
    detail: dict[str, Any]

    @property
    def run(self) -> str:
        return self.name.rpartition(".")[0]


class PastRun(NamedTuple):
    run: str
    command: str
    host: str
    started: float
    ended: float | None
    summary: dict[str, Any]
    """ "counts" by state, "undone" and "new_gaps" if it left any task so, and "error" if it was cut short."""
    is_alive: bool


def attempt_of(ledger: Ledger, row: Row) -> PastAttempt:
    """From a row of `SELECT_ATTEMPTS`."""
    run, number, outcome, started, seconds, detail, _ = row[5:]
    return PastAttempt(
        f"{run}.{number}", ledger.reference(row), outcome, started, seconds, ledger.decode(detail)
    )


def attempts(
    ledger: Ledger,
    *,
    key: str | None = None,
    family: str | None = None,
    run: str | None = None,
    since: float | None = None,
    periods: tuple[float, float] | None = None,
    limit: int | None = None,
) -> list[PastAttempt]:
    """Newest first, beginning with those that no checkpoint has stored yet.

    With `periods`, those whose period begins from the first time on, and before the second.
    """
    recent = [
        attempt
        for attempt in unstored_attempts(ledger)
        if key in (None, attempt.ref.key)
        and family in (None, current_name(attempt.ref.family))
        and run in (None, attempt.run)
        and attempt.started >= (since or 0.0)
        and (
            not periods or (attempt.ref.period is not None and periods[0] <= attempt.ref.period < periods[1])
        )
    ]
    tests = {"task = ?": key, "run = ?": run, "started >= ?": since}
    given: dict[str, Row] = {test: [value] for test, value in tests.items() if value is not None}
    given.update([ledger.family_test(family)] if family else [])
    given.update({"period >= ? AND period < ?": periods} if periods else {})
    ending = f" LIMIT {int(limit)}" if limit else ""
    sql = f"{SELECT_ATTEMPTS}{' AND '.join(given) or '1 = 1'} ORDER BY id DESC{ending}"
    stored = [attempt_of(ledger, row) for row in ledger.query(sql, [*chain(*given.values())])]
    names = {attempt.name for attempt in stored}
    return [*(attempt for attempt in recent if attempt.name not in names), *stored][:limit]


def unstored_attempts(ledger: Ledger) -> list[PastAttempt]:
    found = []
    for run, claim in ledger.claims().items():
        journal = read_journal(ledger, run, claim)
        unended = "running" if ledger.is_alive(run) else "killed"
        for intent in claim.intents:
            if entry := journal.ended.get(intent.name):
                found.append(
                    PastAttempt(
                        entry.name, entry.ref, entry.outcome, entry.started, entry.seconds, entry.detail
                    )
                )
            elif intent.name in journal.started:
                said = journal.messages.get(intent.name, {})
                found.append(
                    PastAttempt(intent.name, intent.ref, unended, journal.started[intent.name], None, said)
                )
    return sorted(found, key=lambda attempt: -attempt.started)


def runs(
    ledger: Ledger,
    *,
    names: Sequence[str] | None = None,
    since: float | None = None,
    limit: int | None = None,
) -> list[PastRun]:
    """Newest first."""
    select = "SELECT id, run, command, host, started, ended, summary FROM runs WHERE "
    if names is not None:
        rows = sorted(ledger.query_in(select + "run IN ({})", names), reverse=True)
    else:
        ending = f" LIMIT {int(limit)}" if limit else ""
        rows = ledger.query(select + "started >= ? ORDER BY id DESC" + ending, [since or 0.0])
    return [
        PastRun(
            run,
            command,
            host,
            started,
            ended,
            ledger.decode(summary or "{}"),
            not ended and ledger.is_alive(run),
        )
        for _, run, command, host, started, ended, summary in rows
    ]


def forget_before(ledger: Ledger, time: float) -> list[str]:
    """Delete the runs that began before `time`, with their attempts. Gives their names."""
    old = "SELECT run FROM runs WHERE started < ? AND run NOT IN (SELECT run FROM claims)"
    names = [run for (run,) in ledger.query(old, [time])]
    forget(ledger, names)
    return names


def forget(ledger: Ledger, names: Sequence[str]) -> None:
    ledger.query_in("DELETE FROM attempts WHERE run IN ({})", names)
    ledger.query_in("DELETE FROM runs WHERE run IN ({})", names)


@contextmanager
def present(ledger: Ledger, name: str) -> Iterator[None]:
    """Others see this name as alive, as they would a run's, until the block or the process ends."""
    ledger.enter(name)
    try:
        yield
    finally:
        ledger.leave(name, keep_journal=False)


def latest_successes(ledger: Ledger, keys: Sequence[str]) -> dict[str, int]:
    """When each task last ran, or was accepted, retired or restored, as `last_change` counts."""
    good = "outcome IN ('ran', 'accepted', 'retired', 'restored')"
    sql = f"SELECT task, MAX(id) FROM attempts WHERE task IN ({{}}) AND {good} GROUP BY task"
    return dict(ledger.query_in(sql, keys))
