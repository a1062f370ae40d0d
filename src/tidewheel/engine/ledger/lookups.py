"""Questions about a class or some tasks, each answered from an index whatever the ledger's size."""

from collections.abc import Sequence

from tidewheel._core.renames import current_name
from tidewheel.engine.ledger.base import Ledger, Row
from tidewheel.engine.ledger.history import SELECT_ATTEMPTS, PastAttempt, attempt_of, unstored_attempts
from tidewheel.engine.ledger.masking import masked
from tidewheel.engine.ledger.rows import TaskRef

_REFERENCE = "task, module, family, params, period"


def last_attempts(ledger: Ledger, keys: Sequence[str]) -> dict[str, PastAttempt]:
    latest = "id IN (SELECT MAX(id) FROM attempts WHERE task IN ({}) GROUP BY task)"
    stored = {row[0]: attempt_of(ledger, row) for row in ledger.query_in(SELECT_ATTEMPTS + latest, keys)}
    return stored | {attempt.ref.key: attempt for attempt in reversed(unstored_attempts(ledger))}


def recorded_among(ledger: Ledger, keys: Sequence[str]) -> set[str]:
    return {key for (key,) in ledger.query_in("SELECT task FROM records WHERE task IN ({})", keys)}


def latest_recorded(ledger: Ledger, family: str, limit: int, before: float | None = None) -> list[TaskRef]:
    """The family's recorded tasks, latest period first."""
    where, values = ("", []) if before is None else (" AND period < ?", [before])
    test, names = ledger.family_test(family)
    sql = f"SELECT {_REFERENCE} FROM records WHERE {test}{where} ORDER BY period DESC LIMIT {int(limit)}"
    return _references(ledger, ledger.query(sql, [*names, *values]))


def latest_attempted(ledger: Ledger, family: str, limit: int) -> list[TaskRef]:
    """The tasks of the family's latest attempts. Those that never succeeded are recorded nowhere else."""
    test, names = ledger.family_test(family)
    sql = f"SELECT {_REFERENCE} FROM attempts WHERE {test} ORDER BY id DESC LIMIT {int(limit)}"
    unstored = [attempt.ref for attempt in unstored_attempts(ledger) if attempt.ref.family in names]
    return [*unstored, *_references(ledger, ledger.query(sql, names))]


def latest_unsuccessful(ledger: Ledger, family: str, limit: int) -> list[TaskRef]:
    """The tasks of the family's latest attempts that did not simply run, however many have run since."""
    test, names = ledger.family_test(family)
    sql = f"SELECT {_REFERENCE} FROM attempts WHERE {test} AND outcome != 'ran' ORDER BY id DESC LIMIT {int(limit)}"
    return _references(ledger, ledger.query(sql, names))


def _references(ledger: Ledger, rows: Sequence[Row]) -> list[TaskRef]:
    """One call of the decoder for all rows is several times faster than one for each."""
    params = ledger.decode(f"[{','.join(row[3] for row in rows)}]")
    return [
        TaskRef(row[0], row[1], current_name(row[2]), masked(values), row[4])
        for row, values in zip(rows, params, strict=True)
    ]


def first_period(ledger: Ledger, family: str) -> float | None:
    test, names = ledger.family_test(family)
    start: float | None = ledger.query(f"SELECT MIN(period) FROM records WHERE {test}", names)[0][0]
    return start
