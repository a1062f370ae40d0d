"""A run's standing in the ledger: its claim, its journal, and when what it has done is stored.

A checkpoint is one durable transaction. It stores the attempts that have ended, whose outputs were synced
just before, and replaces the run's claim: the attempts it may make next. Between checkpoints a journal
notes each start and end. So a kill loses no finished work, and a power loss trusts no torn file.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING

from tidewheel import clock
from tidewheel._core.redaction import redact
from tidewheel._core.struct import Struct
from tidewheel._core.tracebacks import describe
from tidewheel._io.fingerprint import UNSETTLED, is_directory, probe_path
from tidewheel._io.sync import BackgroundSync, sync_paths
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.resources import Amounts, fits, total
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import journal
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Claim, Entry, Evidence, Intent, Removal, Version
from tidewheel.engine.safety.locks import Locks
from tidewheel.engine.safety.neighbours import Neighbours
from tidewheel.target import Target

if TYPE_CHECKING:
    from tidewheel.engine.graph.outputs import Output
    from tidewheel.engine.safety.recovery import Recovery, Settled

POLL_SECONDS = 0.05
_HEAD_START = 128  # with this many tasks of a large batch left, the outputs of the others begin to be synced
_COPIES_OF_A_GROWING_FILE = 2


class Ticket(Struct):
    """An intent, with the locks that it needs."""

    key: str
    intent: Intent
    outputs: "list[Output]"
    writes: list[str]
    reads: list[str]
    made: float

    @property
    def owned(self) -> list[str]:
        """What it writes, but for the inputs that it works on in place."""
        if len(self.outputs) < 2:
            return self.writes
        lent = {output.address for output in self.outputs if output.lent_as is not None}
        return [address for address in self.writes if address not in lent]


class Wants(Struct):
    """Of the named resources."""

    held: Amounts = {}
    """By running attempts."""
    demand: Amounts = {}
    """To be reserved on top, if it fits."""
    capacities: Amounts = {}


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(clock.now()))}-{os.urandom(4).hex()}"


def host_name() -> str:
    return os.uname().nodename if sys.platform != "win32" else os.environ.get("COMPUTERNAME", "")


class Checkpoints:
    """`announce` is given each version with unrecorded bytes as soon as it is in the trash."""

    def __init__(
        self,
        graph: Graph,
        command: str,
        announce: Callable[[Version], object],
        settle_everything: bool = False,
        run: str | None = None,
    ) -> None:
        self.run = run or new_run_id()
        self.locks = Locks(graph.addresses)
        self._neighbours = Neighbours(graph, self.locks, self.run)
        self.announced: list[Version] = []
        self.reserved: Amounts = {}
        self.last_checkpoint = clock.monotonic()
        self._graph = graph
        self._ledger = graph.ledger
        self._settle_everything = settle_everything
        self._announce = announce
        self._command = redact(command).encode(errors="backslashreplace").decode()
        self.started = clock.now()
        self._numbers = count(1)
        self.tickets: dict[str, Ticket] = {}
        """Claimed and not started. Only this class changes them."""
        self._active: dict[str, tuple[Ticket, float]] = {}
        """Started, at that time, and not ended."""
        self._messages: dict[str, dict[str, object]] = {}
        self._ended: list[Entry] = []
        self._locked: set[str] = set()
        self._has_claim = self._has_entered = self._has_checkpoint = False
        self._seen_change = self._ledger.last_change()
        self._syncing: tuple[BackgroundSync, int] | None = None
        """A sync under way, and how many of `_ended` it covers."""
        self._needless: list[Target] = []
        self._unannounced: list[Version] = []
        self._dead: list[str] = []
        self._stored_codes: set[str] = set()

    @cached_property
    def _recovery(self) -> "Recovery":
        from tidewheel.engine.safety.recovery import Recovery  # most runs meet no dead one

        return Recovery(self._graph, self.locks, self._settle_everything)

    def begin(self) -> None:
        """From now on the history shows the run, also while it only plans or waits."""
        self._enter()
        with self._ledger.transaction(durable=False):
            self._store_ended()

    def _enter(self) -> None:
        if not self._has_entered:
            self._ledger.enter(self.run)
            self._has_entered = True

    def next_name(self) -> str:
        return f"{self.run}.{next(self._numbers)}"

    # The claim

    @property
    def unstored(self) -> int:
        return len(self._ended)

    def is_active(self, key: str) -> bool:
        return key in self._active

    def has_locked(self, addresses: Iterable[str]) -> bool:
        return self._locked.issuperset(addresses)

    def is_free(self, ticket: Ticket) -> bool:
        return not self.locks.in_the_way(ticket.key, ticket.writes, ticket.reads)

    def void(self, keys: Iterable[str]) -> None:
        """These tickets no longer say what is at their addresses."""
        for key in list(keys):
            self.tickets.pop(key, None)

    def reads_of(self, key: str) -> list[str]:
        return self._active[key][0].reads

    def set_reads(self, key: str, reads: list[str]) -> None:
        """For an attempt under way. It holds from the next checkpoint."""
        ticket, started = self._active[key]
        self._active[key] = ticket._replace(reads=reads), started

    # Other runs

    def look(self) -> None:
        """Learn what other runs hold and have changed, and settle the claims of dead ones."""
        claims = self._ledger.claims(self.run)
        # Each is asked once: a run that died between two questions would be neither waited for nor settled.
        live = {run: claim for run, claim in claims.items() if self._ledger.is_alive(run)}
        if any(run not in live and self._may_settle(claim) for run, claim in claims.items()):
            with self._ledger.transaction():
                self._look_and_recover()
            self._tidy()
        else:
            self._learn(live)

    def _may_settle(self, claim: Claim) -> bool:
        return bool(claim.reads or claim.resources or any(map(self._recovery.can_settle, claim.intents)))

    def _look_and_recover(self) -> None:
        live = {}
        for run, claim in self._ledger.claims(self.run).items():
            if self._ledger.is_alive(run):
                live[run] = claim
            elif self._may_settle(claim) and self._take_in(self._recovery.settle(run, claim)):
                self._dead.append(run)
        self._learn(live)

    def _take_in(self, settled: "Settled") -> bool:
        self._needless += settled.needless
        self._unannounced += settled.versions
        return settled.is_whole

    def _learn(self, claims: dict[str, Claim]) -> None:
        """The claims must have been read before the changes are, so that no change falls between them."""
        self.locks.learn(claims)
        self._neighbours.look()
        for change, run, key, outcome, addresses in self._ledger.changes_since(self._seen_change):
            self._seen_change = max(self._seen_change, change)
            if run != self.run:
                self.locks.note_change(
                    key, addresses.splitlines(), outcome == Outcome.RAN and run not in self._dead
                )

    @contextmanager
    def exclusive(
        self, writes: Mapping[str, Sequence[str]], reads: Sequence[str], on_wait: Callable[[str], object]
    ) -> Iterator[None]:
        """A transaction, begun once no run is in the way of these tasks' addresses. None can start in it."""
        while True:
            with self._ledger.transaction():
                self._look_and_recover()
                self._neighbours.look(chain(reads, *writes.values()))
                holders = [self.locks.in_the_way(key, places) for key, places in writes.items()]
                other = next(filter(None, holders), None) or self.locks.in_the_way("", (), reads)
                if not other:
                    yield
                    self._store_ended()
                    self._ended = []
            self._tidy()
            if not other:
                return
            on_wait(f"run {other}, which holds what this command needs")
            clock.sleep(POLL_SECONDS)

    # Attempts

    def start(self, ticket: Ticket, started: float) -> None:
        self._active[ticket.key] = self.tickets.pop(ticket.key), started
        self._ledger.append_journal(self.run, journal.start_line(ticket.intent.name, started))

    def say(self, name: str, messages: dict[str, object]) -> None:
        self._messages[name] = messages
        self._ledger.append_journal(self.run, journal.message_line(name, messages))

    def end(self, entry: Entry, needless: Sequence[Target] = ()) -> None:
        """`needless` slots are dropped once the attempt is safely on record."""
        self._ledger.append_journal(self.run, journal.end_line(entry))
        del self._active[entry.ref.key]
        self._ended.append(entry)
        if self._messages:
            self._messages.pop(entry.name, None)
        if needless:
            self._needless += needless
        if entry.versions:
            self._tell_of(entry.versions)
        if len(self.tickets) == _HEAD_START and len(self._ended) > 2 * _HEAD_START and not self._syncing:
            self._syncing = (BackgroundSync(self._local_paths(self._ended)), len(self._ended))

    def add(self, entry: Entry) -> None:
        """What a command did, inside `exclusive`."""
        self._ended.append(entry)
        self._unannounced += entry.versions

    def _tell_of(self, versions: Iterable[Version]) -> None:
        for version in versions:
            if version.is_unrecorded:
                self.announced.append(version)
                self._announce(version)

    # Checkpoints

    def checkpoint(self, wanted: Sequence[Ticket], wants: Wants, look: bool = True) -> None:
        """Store what has ended, and claim what is free of `wanted` in place of the unstarted tickets.

        Without `look` no code of the user's is called, and nothing new may be wanted.
        """
        ledger, locks = self._ledger, self.locks
        if not self._has_checkpoint:
            ledger.verify()
            self._enter()
            self._has_checkpoint = True
        self._sync()
        with ledger.transaction():
            if look:
                self._look_and_recover()
                self._store_amendments()
            self._store_ended()
            intents = [ticket.intent._replace(started=started) for ticket, started in self._active.values()]
            granted = {ticket.key: ticket for ticket in self._grant(wanted, intents)}
            reserved = dict(wants.held)
            if wants.demand and fits(wants.demand, total([reserved, locks.resources]), wants.capacities):
                reserved = total([reserved, wants.demand])
            intents += [ticket.intent for ticket in granted.values()]
            tickets = [*(ticket for ticket, _ in self._active.values()), *granted.values()]
            writes = {address for ticket in tickets for address in ticket.writes}
            reads = {address for ticket in tickets for address in ticket.reads} - writes
            claim = Claim(intents, list(reads), reserved, self._graph.addresses.checkout if intents else None)
            self._has_claim = self._has_claim or any(claim)
            ledger.set_claim(self.run, claim)
            if look:
                self._seen_change = ledger.last_change()
        self.tickets, self.reserved, self._has_claim = granted, reserved, any(claim)
        self._locked = writes | reads
        self._ended = []
        ledger.clear_journal(self.run)
        for name, messages in self._messages.items():  # a rollback goes by them
            ledger.append_journal(self.run, journal.message_line(name, messages))
        if look:
            self._tidy()
        self.last_checkpoint = clock.monotonic()

    def _grant(self, wanted: Sequence[Ticket], active: list[Intent]) -> Sequence[Ticket]:
        """No transaction keeps out another ledger's runs, so a claim is posted first and then withdrawn if need be."""
        wanted = self._free_of(wanted)
        self._neighbours.post([*active, *(ticket.intent for ticket in wanted)])
        if wanted:
            self._neighbours.look(address for t in wanted for address in (*t.writes, *t.reads))
        if len(free := self._free_of(wanted)) < len(wanted):
            self._neighbours.post([*active, *(ticket.intent for ticket in free)])
        return free

    def _free_of(self, tickets: Sequence[Ticket]) -> Sequence[Ticket]:
        locks = self.locks
        if locks.is_quiet():
            return tickets
        return [t for t in tickets if self.is_free(t) and not locks.has_changed(t.key, t.intent.addresses)]

    def _local_paths(self, entries: list[Entry]) -> list[str]:
        written = [address for entry in entries for address in entry.addresses]
        written += [a for e in entries if e.record and e.record.in_place for a in e.record.addresses]
        return list(map(self._graph.addresses.path, filter(is_local, written)))

    def _sync(self) -> None:
        path = self._graph.addresses.path
        (begun, covered), self._syncing = self._syncing or (None, 0), None
        if begun:
            begun.finish()
        sync_paths(self._local_paths(self._ended[covered:]))
        for entry in self._ended:
            if record := entry.record:
                for n, stamp in enumerate(record.stamps):
                    # By now most files are old enough for their stamps to be trusted.
                    if stamp[:1] == UNSETTLED and not is_directory(stamp):
                        with suppress(OSError):
                            digest, stamp = probe_path(path(record.addresses[n]), None, stamp, enter=False)
                            if digest == record.digests[n]:
                                record.stamps[n] = stamp

    def _store_ended(self) -> None:
        self._ledger.begin_run(self.run, self._command, host_name(), self.started)
        self._ledger.apply(self._ended)
        if self._ended:
            if not self._stored_codes:
                from tidewheel.engine.ledger import libraries

                libraries.note_run(self._ledger, self.run)
            self._store_codes()
            self._thin_out([v for entry in self._ended for v in entry.versions if v.why == Removal.GROWN])

    def _thin_out(self, newest: list[Version]) -> None:
        """A file that every day's task adds to must not be in the trash once for each."""
        from tidewheel.engine.safety import trash

        for new in newest:
            older = [
                version
                for version in self._ledger.versions(ending=trash.GROWN)
                if version.places[0][1] == new.places[0][1] and version.name != new.name
            ]
            for version in older[_COPIES_OF_A_GROWING_FILE - 1 :]:
                self._ledger.remove_version(version.name)
                self._needless += [kept.slot for kept in trash.slots_of(version, {}, self._graph.addresses)]

    def _store_codes(self) -> None:
        codes = list(self._graph.codes.values())
        prints = {code.digest: code for code in codes if code and code.digest not in self._stored_codes}
        # Parts are not cached, so asking for them analyses the project's code.
        known = self._ledger.known_codes(list(prints))
        self._ledger.add_codes({digest: code.parts for digest, code in prints.items() if digest not in known})
        self._stored_codes.update(prints)

    def _store_amendments(self) -> None:
        locks, ledger = self.locks, self._ledger
        amended = [
            one
            for one in self._graph.records.take_amendments(self._graph.ownership.owned_by)
            if not locks.has_changed(one.ref.key, one.record.addresses)
            and not (locks.are_writing and locks.claimant(one.ref.key, one.record.addresses))
        ]
        if amended:
            ledger.put_records([(one.ref, one.record, one.owned) for one in amended], take_over=False)
            ledger.add_notes([noted for one in amended for noted in one.notes])
            ledger.add_evidence((one.ref.family, Evidence.ONLY_ADOPTED) for one in amended if one.is_adoption)
            self._store_codes()

    def _tidy(self) -> None:
        versions, self._unannounced = self._unannounced, []
        self._tell_of(versions)
        while self._needless:
            from tidewheel.engine.safety import trash

            with suppress(Exception):  # a copy too many is no reason to fail a run; gc finds it
                trash.drop(self._needless.pop())
        while self._dead:
            self._neighbours.forget(self._dead[-1])
            self._ledger.clear_journal(self._dead.pop())

    # The end

    def close(self, summary: dict[str, object]) -> None:
        """Store everything and give up the claim. Attempts that could not be rolled back stay in it."""
        if self._has_checkpoint:
            self.checkpoint([], Wants())
        records = self._graph.records
        with self._ledger.transaction(durable=records.has_adoptions()):
            if records.has_amendments():
                self._look_and_recover()
                self._store_amendments()
            self._store_ended()
            self._ledger.end_run(self.run, clock.now(), summary)
        self._tidy()
        self.leave()
        self._graph.save_codes()

    def abort(self, counts: object, error: BaseException) -> None:
        """After an interrupt at any point, do for this run what the next would do for a dead one."""
        cause = "interrupted" if isinstance(error, KeyboardInterrupt) else describe(error)
        self._needless, self._ended = [], []
        with self._ledger.transaction():
            claim = self._ledger.claims().get(self.run)
            is_whole = not claim or self._take_in(self._recovery.settle(self.run, claim, Outcome.INTERRUPTED))
            self._store_ended()
            self._ledger.end_run(self.run, clock.now(), {"counts": counts, "error": cause})
        self._has_claim = not is_whole
        self._tidy()

    def leave(self) -> None:
        if self._has_entered:
            self._has_entered = False
            self._neighbours.leave(is_settled=not self._has_claim)
            self._ledger.leave(self.run, keep_journal=self._has_claim)
