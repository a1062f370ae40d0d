"""Runs and attempts a page at a time. A page costs the same however long the history is."""

import json
import re
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from tidewheel.engine.ledger import history
from tidewheel.engine.ledger.base import Ledger
from tidewheel.engine.ledger.history import SELECT_ATTEMPTS, PastAttempt, PastRun, attempt_of
from tidewheel.engine.ledger.rows import TaskRef

_RUNS_OF_KIND = {
    "all": "1 = 1",
    "worked": "EXISTS (SELECT 1 FROM attempts WHERE attempts.run = runs.run)",
    "troubled": "1 = 1",  # told from the summary, once that is decoded
}
_TROUBLE = frozenset({"failed", "blocked", "held", "waiting"})
_RUNS_AT_ONCE = 2000
RUN_KINDS = tuple(_RUNS_OF_KIND)
_BEYOND_ALL = 2**62
ATTEMPT_NAME = re.compile(r"([\w-]+)\.(\d{1,9})", re.ASCII)

Item = TypeVar("Item")


class Page(NamedTuple, Generic[Item]):
    """Newest first."""

    items: list[Item]
    older: int | None
    """The `before` of the next page, if there is one."""


def _attempts(
    ledger: Ledger, test: str, value: str, unstored: list[PastAttempt], size: int, before: int | None
) -> Page[PastAttempt]:
    sql = f"{SELECT_ATTEMPTS}{test} AND id < ? ORDER BY id DESC LIMIT {size + 1}"
    rows = ledger.query(sql, [value, before or _BEYOND_ALL])
    stored = [attempt_of(ledger, row) for row in rows[:size]]
    names = {attempt.name for attempt in stored}
    newer = [] if before else [attempt for attempt in unstored if attempt.name not in names]
    return Page([*newer, *stored], rows[size - 1][-1] if len(rows) > size else None)


def attempts_of_task(ledger: Ledger, key: str, size: int, before: int | None = None) -> Page[PastAttempt]:
    unstored = [attempt for attempt in history.unstored_attempts(ledger) if attempt.ref.key == key]
    return _attempts(ledger, "task = ?", key, unstored, size, before)


def attempts_of_run(
    ledger: Ledger, run: str, size: int, before: int | None = None, only_unusual: bool = False
) -> Page[PastAttempt]:
    """With `only_unusual`, those that simply ran are left out."""
    unstored = [
        attempt
        for attempt in history.unstored_attempts(ledger)
        if attempt.run == run and not (only_unusual and attempt.outcome == "ran")
    ]
    test = "run = ? AND outcome != 'ran'" if only_unusual else "run = ?"
    return _attempts(ledger, test, run, unstored, size, before)


def attempt_named(ledger: Ledger, key: str, name: str) -> PastAttempt | None:
    if not (parts := ATTEMPT_NAME.fullmatch(name)):
        return None
    run, number = parts[1], int(parts[2])
    unstored = [found for found in history.unstored_attempts(ledger) if found.name == name]
    # The concatenation keeps the database to the task's index: a run may have a great many attempts.
    rows = ledger.query(f"{SELECT_ATTEMPTS}task = ? AND run || '' = ? AND number = ?", [key, run, number])
    return attempt_of(ledger, rows[0]) if rows else next(iter(unstored), None)


def outcomes_so_far(ledger: Ledger, run: str) -> dict[str, int]:
    """For a run that has no summary yet."""
    counts = dict(
        ledger.query("SELECT outcome, COUNT(*) FROM attempts WHERE run = ? GROUP BY outcome", [run])
    )
    for attempt in history.unstored_attempts(ledger):
        if attempt.run == run:
            counts[attempt.outcome] = counts.get(attempt.outcome, 0) + 1
    return counts


class ClassTime(NamedTuple):
    family: str
    attempts: int
    seconds: float
    longest: float


def times_of_run(ledger: Ledger, run: str, most: int) -> tuple[list[ClassTime], list[PastAttempt]]:
    """Where a run's time went: to which classes, and to which attempts. Both have the slowest first."""
    timed = "run = ? AND seconds IS NOT NULL"
    sums = f"SELECT family, COUNT(*), SUM(seconds), MAX(seconds) FROM attempts WHERE {timed} GROUP BY family"
    classes = {row[0]: ClassTime(*row) for row in ledger.query(sums, [run])}
    rows = ledger.query(f"{SELECT_ATTEMPTS}{timed} ORDER BY seconds DESC LIMIT {most}", [run])
    slowest = {attempt.name: attempt for attempt in (attempt_of(ledger, row) for row in rows)}
    for attempt in history.unstored_attempts(ledger):
        if attempt.run == run and (seconds := attempt.seconds) is not None:
            family = attempt.ref.family
            _, count, total, longest = classes.get(family, (family, 0, 0.0, 0.0))
            classes[family] = ClassTime(family, count + 1, total + seconds, max(longest, seconds))
            slowest[attempt.name] = attempt
    return (
        sorted(classes.values(), key=lambda one: -one.seconds),
        sorted(slowest.values(), key=lambda attempt: -(attempt.seconds or 0))[:most],
    )


def last_successes(ledger: Ledger, keys: Sequence[str]) -> list[PastAttempt]:
    latest = "SELECT MAX(id) FROM attempts WHERE task IN ({}) AND outcome = 'ran' GROUP BY task"
    return [attempt_of(ledger, row) for row in ledger.query_in(f"{SELECT_ATTEMPTS}id IN ({latest})", keys)]


def runs(ledger: Ledger, kind: str, words: Sequence[str], size: int, before: int | None) -> Page[PastRun]:
    """The runs of one of the `RUN_KINDS` that have all the words: in the command, with one task or with the error."""
    like = "LOWER({}) LIKE LOWER(?) ESCAPE '!'".format

    def with_words(text: str) -> str:
        return " AND ".join([f"({like('command')} OR {like(text)})"] * len(words)) or "1 = 1"

    patterns = [_pattern(text) for word in words for text in (word, word.replace("=", '":"', 1))]
    values = [_pattern(text) for word in words for text in (word, json.dumps(word.rpartition("=")[2])[1:-1])]
    in_task = (
        f"EXISTS (SELECT 1 FROM attempts WHERE attempts.run = runs.run AND {with_words('family || params')})"
    )
    columns = (
        "id, run, command, CASE WHEN ended IS NOT NULL THEN summary END AS summary, "
        f"({with_words('command')} OR {in_task}) AS is_found, ({with_words('summary')}) AS may_be_found"
    )
    step = _RUNS_AT_ONCE if kind == "troubled" else size + 1
    sql = (
        f"SELECT id, run, command, summary, is_found FROM (SELECT {columns} FROM runs WHERE {_RUNS_OF_KIND[kind]} "
        f"AND id < ?) AS judged WHERE is_found OR may_be_found ORDER BY id DESC LIMIT {step}"
    )
    rows: list[tuple[int, str]] = []
    while len(rows) <= size and (some := ledger.query(sql, [*patterns * 2, *values, before or _BEYOND_ALL])):
        rows += [
            (id, run)
            for id, run, command, summary, is_found in some
            if (kind != "troubled" or _is_troubled(ledger, summary))
            and (is_found or _tells_of(words, command, ledger.decode(summary or "{}")))
        ]
        before = some[-1][0]
    found = history.runs(ledger, names=[run for _, run in rows[:size]])
    return Page(found, rows[size - 1][0] if len(rows) > size else None)


def _tells_of(words: Sequence[str], command: str, summary: dict[str, Any]) -> bool:
    """Whether the words are in the run's error, or in a task that it left undone. SQL would match the keys too."""
    texts = [summary.get("error", "")]
    for group in summary.get("undone", ()):
        texts += [f"{group['state']} {TaskRef(*ref)} {why}" for ref, why in group["tasks"]]
    return any(all(word.lower() in f"{command} {text}".lower() for word in words) for text in texts)


def _pattern(word: str) -> str:
    return f"%{word.replace('!', '!!').replace('%', '!%').replace('_', '!_')}%"


def _is_troubled(ledger: Ledger, stored: str | None) -> bool:
    """A run with no summary was killed, or has not ended."""
    if stored is None:
        return True
    summary = ledger.decode(stored)
    if summary.get("new_gaps"):
        return True
    return "error" in summary or not _TROUBLE.isdisjoint(summary.get("counts", ()))


def last_run_number(ledger: Ledger) -> int:
    return int(ledger.query("SELECT COALESCE(MAX(id), 0) FROM runs")[0][0])


def first_run_after(ledger: Ledger, number: int, command: str) -> str | None:
    rows = ledger.query(
        "SELECT run FROM runs WHERE id > ? AND command = ? ORDER BY id LIMIT 1", [number, command]
    )
    return rows[0][0] if rows else None


def some_dependants(ledger: Ledger, keys: Sequence[str], most: int) -> list[tuple[str, str]]:
    """Pairs of a task and a recorded task that read it."""
    return ledger.query_in(f"SELECT source, task FROM edges WHERE source IN ({{}}) LIMIT {most}", keys)[:most]
