"""Adds all that one ledger knows to another, which may have a past of its own."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import count, islice
from operator import itemgetter

from tidewheel.engine.ledger.base import Ledger, Row
from tidewheel.engine.ledger.rows import Claim, Origin, Record, TaskRef

_PAGE = 50_000
_RUNS = "run, command, host, started, ended, summary"
_ATTEMPTS = "run, number, task, module, family, params, period, outcome, started, seconds, addresses, detail"
_KEYS = {
    "other_records": "task, place",
    "owners": "address",
    "notes": "address, note, task",
    "codes": "digest",
    "memos": "topic, name",
    "trash": "name",
}
"""The tables in which a row of the target's simply stays. `carry` deals with each of the others."""


def carry(source: Ledger, target: Ledger) -> dict[str, Claim]:
    """Inside a transaction of the target's. Gives the claims that were added, whose journals must follow."""
    known_runs = {run for (run,) in target.query("SELECT run FROM runs")}
    shared = _carry_records(source, target)
    _insert(target, "edges", (row for row in _rows(source, "edges", "source, task") if row[1] not in shared))
    for table, key in _KEYS.items():
        _insert(target, table, _rows(source, table, key))
    target.add_evidence(source.evidence().items())
    # A run that both know is from before one was copied from the other, and the target has settled it.
    for table, columns in (("runs", _RUNS), ("attempts", _ATTEMPTS)):
        own = list(_rows(target, table, "id", columns))
        new = (row for row in _rows(source, table, "id", columns) if row[0] not in known_runs)
        target.query(f"DELETE FROM {table}")  # ids must follow time
        _insert(
            target,
            f"{table} ({columns})",
            merge(own, new, key=itemgetter(columns.split(", ").index("started"))),
        )
    claims = {run: claim for run, claim in source.claims().items() if run not in known_runs}
    for run, claim in claims.items():
        target.set_claim(run, claim)
    return claims


def _rows(ledger: Ledger, table: str, order: str, columns: str = "*") -> Iterator[Row]:
    for start in count(0, _PAGE):
        yield from (
            page := ledger.query(
                f"SELECT {columns} FROM {table} ORDER BY {order} LIMIT {_PAGE} OFFSET {start}"
            )
        )
        if len(page) < _PAGE:
            return


def _insert(target: Ledger, table: str, rows: Iterable[Row]) -> None:
    rows = iter(rows)
    while page := list(islice(rows, _PAGE)):
        target.write_many(
            f"INSERT INTO {table} VALUES ({','.join('?' * len(page[0]))}) ON CONFLICT DO NOTHING", page
        )


class _Knowledge:
    """What one ledger has on some tasks."""

    def __init__(self, ledger: Ledger, keys: Sequence[str]) -> None:
        self._ledger = ledger
        self.records = ledger.records(keys)
        sql = "SELECT task, MAX(started) FROM attempts WHERE task IN ({}) "
        good = "AND outcome IN ('ran', 'accepted', 'retired', 'restored') "
        self.tried: dict[str, float] = dict(ledger.query_in(f"{sql}GROUP BY task", keys))
        self._succeeded: dict[str, float] = dict(ledger.query_in(f"{sql}{good}GROUP BY task", keys))

    def is_guess(self, key: str) -> bool:
        """The outputs were adopted, and nobody has vouched for them."""
        return self.records[key].origin in (Origin.ADOPTED, Origin.BOUNDARY) and key not in self._succeeded

    def time(self, key: str) -> float:
        return max(self.records[key].made or 0.0, self._succeeded.get(key, 0.0))

    def has_succeeded_since(self, key: str, time: float) -> bool:
        return key in self.records and not self.is_guess(key) and self.time(key) > time

    def to_store(self, keys: Sequence[str]) -> list[tuple[TaskRef, Record, Sequence[str]]]:
        """With their parameters as stored, and no addresses: those come with the table of owners."""
        ledger = self._ledger
        rows = ledger.query_in(
            "SELECT task, module, family, params, period FROM records WHERE task IN ({})", keys
        )
        return [(Ledger.reference(ledger, row), self.records[row[0]], ()) for row in rows]


def _carry_records(source: Ledger, target: Ledger) -> set[str]:
    """And the marks. Gives the tasks that both had a record of."""
    keys = "SELECT task FROM records"
    shared = {key for (key,) in target.query(keys)}
    shared &= {key for (key,) in source.query(keys)} if shared else set()
    their_marks, our_marks = source.marks(), target.marks()
    asked = list(shared | their_marks.keys() | our_marks.keys())
    theirs, ours = _Knowledge(source, asked), _Knowledge(target, asked)

    won = {key for key in shared if _is_better(theirs, ours, key)}
    # Storing a record puts by one about other addresses, so such a loser is stored first.
    elsewhere = [
        key for key in shared - won if set(theirs.records[key].addresses) != set(ours.records[key].addresses)
    ]
    for records in (theirs.to_store([*won, *elsewhere]), ours.to_store(elsewhere)):
        Ledger.put_records(target, records, take_over=False)
    _insert(target, "records", _rows(source, "records", "task"))

    def is_outlived(key: str, own: _Knowledge, other: _Knowledge) -> bool:
        return key in own.tried and other.has_succeeded_since(key, own.tried[key])

    target.remove_marks(
        [(k, m) for k, marks in our_marks.items() if is_outlived(k, ours, theirs) for m in marks]
    )
    target.add_marks([
        (key, mark)
        for key, marks in their_marks.items()
        if not is_outlived(key, theirs, ours)
        for mark in marks - our_marks.get(key, set())
    ])  # fmt: skip
    return shared


def _is_better(theirs: _Knowledge, ours: _Knowledge, key: str) -> bool:
    """The later record describes what is there now. But an adoption knows less than any earlier record of it."""
    their, our = theirs.records[key], ours.records[key]
    is_later = theirs.time(key) > ours.time(key)
    if (their.addresses, their.digests) != (our.addresses, our.digests):
        return is_later
    if theirs.is_guess(key) and ours.is_guess(key):
        return theirs.time(key) <= ours.time(key)
    return ours.is_guess(key) or (is_later and not theirs.is_guess(key))
