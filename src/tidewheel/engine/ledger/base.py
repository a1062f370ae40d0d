"""What the engine reads from and writes to a ledger, in SQL that SQLite and PostgreSQL share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import repeat
from typing import Any, Self

from tidewheel._core.renames import names_of
from tidewheel.engine.ledger.encoding import encode, encode_each
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import (
    Claim,
    Entry,
    Evidence,
    Marked,
    Noted,
    Origin,
    Record,
    TaskRef,
    Version,
    load_intent,
    load_records,
    load_version,
    place_of,
)
from tidewheel.engine.ledger.schema import MIGRATIONS, TABLES, VERSION
from tidewheel.errors import LedgerError

Row = Sequence[Any]
_CHUNK = 500
_DECODED_AT_ONCE = 5000
_EXTERNAL = Origin.EXTERNAL


class Ledger(ABC):
    name: str
    """Where it is, for messages. No password."""
    dialect: Mapping[str, str]
    """The words that `schema.py` leaves open."""
    local_path: str | None = None
    is_home = True
    """Whether its local addresses are known to mean the files that this host sees."""
    tenants: Any = None
    """The operation's `Tenants`, if `root_dir` is outside the project."""
    on_lost: Callable[[], object] = staticmethod(lambda: None)
    """Called, from another thread, once `confirm` would fail."""

    # What each database does in its own way

    @abstractmethod
    def query(self, sql: str, values: Row = ()) -> list[Any]:
        """Run one statement, with ? for each value. Every failure is a LedgerError."""

    @abstractmethod
    def write_many(self, sql: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def transaction(self, durable: bool = True) -> AbstractContextManager[None]:
        """Excludes every other writer. A durable one survives a power loss once it has ended."""

    @abstractmethod
    def close(self) -> None: ...

    def verify(self) -> None:  # noqa: B027
        """Look for damage. Called once, before a run first changes an output."""

    def require_home(self) -> None:  # noqa: B027
        """Raise a UsageError if its local addresses mean files that this host does not see."""

    def confirm(self) -> None:  # noqa: B027
        """Raise a LedgerError if other runs may take this one for dead, so that it must touch no output."""

    @abstractmethod
    def enter(self, run: str) -> None:
        """From now until `leave` or the death of this process and its workers, the run is alive."""

    @abstractmethod
    def leave(self, run: str, keep_journal: bool) -> None: ...

    @abstractmethod
    def worker_presence(self, run: str) -> Callable[[], object]:
        """Something picklable that a local worker calls and keeps, so that the run is alive while it is."""

    @abstractmethod
    def is_alive(self, run: str) -> bool: ...

    @abstractmethod
    def append_journal(self, run: str, line: str) -> None:
        """Keep a line about an attempt of the present claim. It must survive a kill, but not a power loss."""

    @abstractmethod
    def read_journal(self, run: str) -> list[str]:
        """The whole lines."""

    @abstractmethod
    def clear_journal(self, run: str) -> None:
        """Empty this process's own journal, or remove that of a dead run."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def table_statements(self) -> list[str]:
        first = TABLES.format(**self.dialect).split(";")
        return [*first, "INSERT INTO meta VALUES (1)", *self._migration_from(1)]

    def _migration_from(self, version: int) -> list[str]:
        scripts = [MIGRATIONS[n].format(**self.dialect) for n in range(version + 1, VERSION + 1)]
        return [*(s for script in scripts for s in script.split(";")), f"UPDATE meta SET version = {VERSION}"]

    def version(self) -> int:
        versions = [version for (version,) in self.query("SELECT version FROM meta")]
        if len(versions) != 1 or not isinstance(versions[0], int) or versions[0] < 1:
            raise self.damaged("it has no format version")
        if versions[0] > VERSION:
            raise self.too_new(versions[0])
        return versions[0]

    def migrate(self) -> None:
        """Inside a transaction, so that a kill leaves the one format or the other."""
        if (version := self.version()) < VERSION:
            for statement in self._migration_from(version):
                self.query(statement)

    def refuse_older_runs(self) -> None:
        """They could not read what this release writes."""
        if self.version() < VERSION and (run := next(filter(self.is_alive, self.claims()), None)):
            raise LedgerError(
                f"Run {run} of an older tidewheel is at work, so the ledger {self.name} cannot be upgraded yet. "
                "Try again when it has ended."
            )

    def too_new(self, version: int) -> LedgerError:
        return LedgerError(
            f"The ledger {self.name} was written by a newer tidewheel (format {version}; this one reads "
            f"{VERSION}). Upgrade tidewheel. No output was changed."
        )

    def damaged(self, cause: object) -> LedgerError:
        return LedgerError(
            f"The ledger {self.name} is damaged ({cause}). Restore it from a backup, or move it away: "
            "complete outputs are then adopted again, and only history is lost."
        )

    def decode(self, text: str, load: Callable[[Any], Any] = lambda value: value) -> Any:
        try:
            return load(json.loads(text))
        except (ValueError, TypeError, LookupError) as error:
            raise self.damaged(f"a row cannot be read: {error}") from None

    def query_in(self, sql: str, keys: Sequence[str]) -> list[Any]:
        """Run a statement whose {} is a list of keys."""
        rows = []
        for start in range(0, len(keys), _CHUNK):
            chunk = keys[start : start + _CHUNK]
            rows += self.query(sql.format("?" + ",?" * (len(chunk) - 1)), chunk)
        return rows

    def family_test(self, family: str) -> tuple[str, list[str]]:
        """A condition for a class's rows, also those from before it was renamed, and its values."""
        names = names_of(family)
        return f"family IN ({','.join('?' * len(names))})", names

    # Records

    def records(self, keys: Sequence[str]) -> dict[str, Record]:
        records: dict[str, Record] = {}
        for start in range(0, len(keys), _DECODED_AT_ONCE):
            sql = "SELECT task, body FROM records WHERE task IN ({})"
            records.update(self._records_in(self.query_in(sql, keys[start : start + _DECODED_AT_ONCE])))
        return records

    def records_up_to(self, key: str, count: int) -> dict[str, Record]:
        """The last so many, in order of id."""
        sql = "SELECT task, body FROM records WHERE task <= ? ORDER BY task DESC LIMIT ?"
        return self._records_in(self.query(sql, (key, count)))

    def _records_in(self, rows: Sequence[Row]) -> dict[str, Record]:
        if not rows:
            return {}
        keys, bodies = zip(*rows, strict=True)
        records: dict[str, Record] = self.decode(
            f"[{','.join(map(str, bodies))}]", lambda all: dict(zip(keys, load_records(all), strict=True))
        )
        return records

    def records_at(self, places: Mapping[str, Sequence[str]]) -> dict[str, Record]:
        """The records that tasks had at these addresses, before they wrote elsewhere."""
        rows = self.query_in("SELECT task, place, body FROM other_records WHERE task IN ({})", list(places))
        return {
            key: self.decode(body, lambda fields: Record(*fields))
            for key, place, body in rows
            if place == place_of(places[key])
        }

    def has_provisional(self) -> bool:
        return bool(list(self.query("SELECT 1 FROM records WHERE provisional = 1 LIMIT 1")))

    def provisional_references(self, family: str) -> list[TaskRef]:
        test, names = self.family_test(family)
        sql = f"SELECT task, module, family, params, period FROM records WHERE {test} AND provisional = 1"
        return [self.reference(row) for row in self.query(sql + " ORDER BY period, task", names)]

    def references(self, keys: Sequence[str]) -> dict[str, TaskRef]:
        sql = "SELECT task, module, family, params, period FROM records WHERE task IN ({})"
        return {row[0]: self.reference(row) for row in self.query_in(sql, keys)}

    def reference(self, row: Row) -> TaskRef:
        return TaskRef(row[0], row[1], row[2], self.decode(row[3]), row[4])

    def family_references(
        self, family: str, start: float | None = None, end: float | None = None
    ) -> list[TaskRef]:
        """The family's recorded tasks; with bounds, those whose period begins in [start, end)."""
        is_of_family, values = self.family_test(family)
        sql = f"SELECT task, module, family, params, period FROM records WHERE {is_of_family}"
        bounds = [(test, bound) for test, bound in ((">=", start), ("<", end)) if bound is not None]
        sql += "".join(f" AND period {test} ?" for test, _ in bounds) + " ORDER BY period, task"
        return [self.reference(row) for row in self.query(sql, [*values, *(bound for _, bound in bounds)])]

    def dependants(self, keys: Sequence[str]) -> list[str]:
        rows = self.query_in("SELECT task FROM edges WHERE source IN ({})", keys)
        return list(dict.fromkeys(task for (task,) in rows))

    def owners(self, addresses: Sequence[str]) -> dict[str, str]:
        return dict(self.query_in("SELECT address, task FROM owners WHERE address IN ({})", addresses))

    def owned_under(self, prefix: str) -> list[str]:
        sql = "SELECT address FROM owners WHERE address >= ? AND address < ?"
        return [address for (address,) in self.query(sql, (prefix, prefix + "\U0010ffff"))]

    def put_records(self, records: Sequence[tuple[TaskRef, Record, Sequence[str]]], take_over: bool) -> None:
        """Store each record with the addresses that it owns. Only an attempt takes an address over."""
        if not records:
            return
        refs, bodies, owned = zip(*records, strict=True)
        keys, modules, families, params, periods = zip(*refs, strict=True)
        if former := self.records(keys):
            self._take_back(former, dict(zip(keys, bodies, strict=True)))
        provisional = [+record.is_provisional for record in bodies]
        columns = (keys, modules, families, encode_each(params), periods, encode_each(bodies), provisional)
        self.write_many(
            "INSERT INTO records VALUES (?,?,?,?,?,?,?) ON CONFLICT (task) DO UPDATE SET module = excluded.module, "
            "params = excluded.params, period = excluded.period, body = excluded.body, "
            "provisional = excluded.provisional",
            list(zip(*columns, strict=True)),
        )
        edges, owners = [], []
        for key, record, addresses in zip(keys, bodies, owned, strict=True):
            for source in _sources(record) if record.yield_inputs else record.inputs:
                edges.append((source, key))
            for address in addresses if record.origin != _EXTERNAL else ():
                owners.append((address, key))
        self.write_many("INSERT INTO edges VALUES (?,?) ON CONFLICT DO NOTHING", edges)
        conflict = "(address) DO UPDATE SET task = excluded.task" if take_over else "DO NOTHING"
        self.write_many(f"INSERT INTO owners VALUES (?,?) ON CONFLICT {conflict}", owners)

    def _take_back(self, former: Mapping[str, Record], new: Mapping[str, Record]) -> None:
        """A record about other addresses stays true of those, so it is put by."""
        self.write_many(
            "DELETE FROM edges WHERE source = ? AND task = ?",
            [(source, key) for key, record in former.items() for source in _sources(record)],
        )
        moved = {
            key: old
            for key, old in former.items()
            if old.addresses
            and set(old.addresses) != set(new[key].addresses)
            and old.origin != Origin.EXTERNAL
        }
        self.write_many(
            "DELETE FROM owners WHERE address = ? AND task = ?",
            [(a, key) for key, record in former.items() if key not in moved for a in record.addresses],
        )
        self.write_many(
            "DELETE FROM other_records WHERE task = ? AND place = ?",
            [(key, place_of(record.addresses)) for key, old in moved.items() for record in (old, new[key])],
        )
        self.write_many(
            "INSERT INTO other_records VALUES (?,?,?)",
            [(key, place_of(old.addresses), encode(old)) for key, old in moved.items()],
        )

    # Marks, classes and code

    def marks(self) -> dict[str, set[Marked]]:
        marks: dict[str, set[Marked]] = {}
        for task, mark, place in self.query("SELECT task, mark, place FROM marks"):
            marks.setdefault(task, set()).add(Marked(mark, place))
        return marks

    def add_marks(self, marks: Sequence[tuple[str, Marked]]) -> None:
        rows = [(key, *marked) for key, marked in marks]
        self.write_many("INSERT INTO marks VALUES (?,?,?)", rows)

    def remove_marks(self, marks: Sequence[tuple[str, Marked]]) -> None:
        rows = [(key, *marked) for key, marked in marks]
        self.write_many("DELETE FROM marks WHERE task = ? AND mark = ? AND place = ?", rows)

    def notes(self) -> list[Noted]:
        return self.query("SELECT address, note, task FROM notes")

    def add_notes(self, notes: Sequence[Noted]) -> None:
        for address, note, task in notes:
            if task is None:
                self.query("DELETE FROM notes WHERE address = ? AND note = ?", (address, note))
            else:
                self.query("INSERT INTO notes VALUES (?,?,?) ON CONFLICT DO NOTHING", (address, note, task))

    def evidence(self) -> dict[str, str]:
        return dict(self.query("SELECT family, evidence FROM classes"))

    def add_evidence(self, seen: Iterable[tuple[str, str]]) -> None:
        """Evidence only grows: a side effect outweighs a harmless run, and that outweighs adoption."""
        self.write_many(
            "INSERT INTO classes VALUES (?,?) ON CONFLICT (family) DO UPDATE SET evidence = excluded.evidence "
            f"WHERE excluded.evidence != '{Evidence.ONLY_ADOPTED}' "
            f"AND classes.evidence IN ('{Evidence.ONLY_ADOPTED}', '{Evidence.UNWATCHED}', '{Evidence.HARMLESS}')",
            list(dict.fromkeys(seen)),
        )

    def code_parts(self, digest: str) -> dict[str, str]:
        rows = self.query("SELECT parts FROM codes WHERE digest = ?", (digest,))
        return self.decode(rows[0][0]) if rows else {}

    def known_codes(self, digests: Sequence[str]) -> set[str]:
        return {
            digest for (digest,) in self.query_in("SELECT digest FROM codes WHERE digest IN ({})", digests)
        }

    def add_codes(self, codes: Mapping[str, Mapping[str, str]]) -> None:
        rows = [(digest, encode(parts)) for digest, parts in codes.items()]
        self.write_many("INSERT INTO codes VALUES (?,?) ON CONFLICT DO NOTHING", rows)

    # Attempts

    def apply(self, entries: Sequence[Entry]) -> None:
        """Store attempts with all that they change."""
        if not entries:
            return
        names, refs, outcomes, starts, seconds, addresses, details, records, *_ = zip(*entries, strict=True)
        recorded = [row for row in zip(refs, records, addresses, strict=True) if row[1]]
        self.put_records(recorded, take_over=True)
        if marks := self.marks():
            self.remove_marks([
                (entry.ref.key, marked)
                for entry in entries
                if entry.record or entry.outcome == Outcome.RAN
                for marked in marks.get(entry.ref.key, ())
                if marked.applies_at([*entry.addresses, *(entry.record.addresses if entry.record else ())])
            ])  # fmt: skip
        unusual = [e for e in entries if e.mark or e.evidence or e.versions or e.notes]
        self.add_marks([(e.ref.key, marked) for e in unusual if (marked := e.marked)])
        self.add_evidence((entry.ref.family, entry.evidence) for entry in unusual if entry.evidence)
        self.add_versions([version for entry in unusual for version in entry.versions])
        self.add_notes([noted for entry in unusual for noted in entry.notes])
        runs, _, numbers = zip(*map(str.rpartition, names, repeat(".")), strict=True)
        keys, modules, families, params, periods = zip(*refs, strict=True)
        who = (runs, map(int, numbers), keys, modules, families, encode_each(params), periods)
        what = (outcomes, starts, seconds, map("\n".join, addresses), encode_each(details))
        rows = list(zip(*who, *what, strict=True))
        self.write_many(
            "INSERT INTO attempts (run, number, task, module, family, params, period, outcome, started, seconds, "
            "addresses, detail) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
            rows,
        )

    def last_change(self) -> int:
        return int(self.query("SELECT COALESCE(MAX(id), 0) FROM attempts")[0][0])

    def changes_since(self, change: int) -> list[tuple[int, str, str, str, str]]:
        """Of each later attempt: its id, run, task, outcome, and addresses, one a line."""
        return self.query("SELECT id, run, task, outcome, addresses FROM attempts WHERE id > ?", (change,))

    # Claims and runs

    def claims(self, except_run: str = "") -> dict[str, Claim]:
        def load(fields: Row) -> Claim:
            return Claim([load_intent(intent) for intent in fields[0]], *fields[1:])

        rows = self.query("SELECT run, body FROM claims WHERE run != ?", (except_run,))
        return {run: self.decode(body, load) for run, body in rows}

    def set_claim(self, run: str, claim: Claim | None) -> None:
        self.query("DELETE FROM claims WHERE run = ?", (run,))
        if claim is not None and any(claim):
            self.query("INSERT INTO claims VALUES (?,?)", (run, encode(claim)))

    def begin_run(self, run: str, command: str, host: str, started: float) -> None:
        sql = "INSERT INTO runs (run, command, host, started) VALUES (?,?,?,?) ON CONFLICT DO NOTHING"
        self.query(sql, (run, command, host, started))

    def report_on_run(self, run: str, so_far: Mapping[str, Any]) -> None:
        """It stands in for the summary until the run ends."""
        self.query("UPDATE runs SET summary = ? WHERE run = ?", (json.dumps(so_far), run))

    def withdraw_run(self, run: str) -> None:
        """One that has made no attempt."""
        self.query("DELETE FROM runs WHERE run = ?", [run])

    def end_run(self, run: str, ended: float, summary: Mapping[str, Any]) -> None:
        self.query("UPDATE runs SET ended = ?, summary = ? WHERE run = ?", (ended, json.dumps(summary), run))

    # The trash

    def add_versions(self, versions: Sequence[Version]) -> None:
        """The column `created` orders a task's versions, even if the clock stands still or is set back."""
        later = "SELECT CASE WHEN MAX(created) >= ? THEN MAX(created) + 0.001 ELSE ? END FROM trash WHERE task = ?"
        self.write_many(
            f"INSERT INTO trash VALUES (?,?,({later}),?) ON CONFLICT DO NOTHING",
            [(v.name, v.ref.key, v.created, v.created, v.ref.key, encode(v)) for v in versions],
        )

    def versions(
        self, key: str | None = None, *, name: str | None = None, beginning: str = "", ending: str = ""
    ) -> list[Version]:
        """The versions of a task, or with a name, or whose name begins or ends so; newest first."""
        pattern = f"{beginning}%{ending}"
        test, value = ("task = ?", key) if key else ("name = ?", name) if name else ("name LIKE ?", pattern)
        rows = self.query(f"SELECT body FROM trash WHERE {test} ORDER BY created DESC, name DESC", [value])
        return [self.decode(body, load_version) for (body,) in rows]

    def remove_version(self, name: str) -> None:
        self.query("DELETE FROM trash WHERE name = ?", (name,))


def _sources(record: Record) -> Iterable[str]:
    return [*record.inputs, *record.yield_inputs] if record.yield_inputs else record.inputs
