"""Settles the claim of a run that died: what it finished is kept if whole, and the rest is rolled back."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tidewheel import clock
from tidewheel._core.tracebacks import describe
from tidewheel._io.fingerprint import companions_in, probe_path, stamp_naming
from tidewheel._io.sync import sync_paths
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.outputs import Output
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.journal import Journal, read_journal
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Claim, Entry, Intent, Mark, Mode, Version
from tidewheel.engine.safety import rollback, trash
from tidewheel.engine.safety.checkouts import as_seen_here
from tidewheel.engine.safety.locks import Locks
from tidewheel.engine.safety.rollback import Action, Unfinished
from tidewheel.engine.worker.process_tags import end_processes_of
from tidewheel.errors import GraphError, LedgerError
from tidewheel.target import Target


class Settled(NamedTuple):
    needless: list[Target]
    """Slots to drop once the transaction has committed."""
    versions: list[Version]
    is_whole: bool


class Recovery:
    """With `everything`, it also settles attempts on servers that the graph does not touch."""

    def __init__(self, graph: Graph, locks: Locks, everything: bool = False) -> None:
        self._graph = graph
        self._ledger = graph.ledger
        self._locks = locks
        self._everything = everything
        self._given_up: set[str] = set()

    def can_settle(self, intent: Intent) -> bool:
        """Local files need only their addresses. A target on a server comes from its task."""
        if intent.name in self._given_up:
            return False
        graph = self._graph
        is_in_graph = intent.ref.key in graph.nodes or any(map(graph.ownership.users, intent.addresses))
        return self._everything or is_in_graph or all(map(is_local, intent.addresses))

    def settle(self, run: str, claim: Claim, outcome: Outcome = Outcome.KILLED) -> Settled:
        """Inside a transaction."""
        claim = as_seen_here(claim, self._graph.addresses)
        journal = read_journal(self._ledger, run, claim)
        kept = self._kept(claim, journal)
        end_processes_of(intent.name for intent in claim.intents if intent.name not in kept)
        finished = [address for entry in kept.values() for address in entry.addresses]
        entries, left, needless, versions = [], [], list[Target](), list[Version]()
        touched: dict[str, Target] = {}
        for intent in reversed(claim.intents):
            if not self.can_settle(intent):
                left.append(intent)
                continue
            try:
                attempt = self._unfinished(intent, journal, finished)
                if entry := kept.get(intent.name):
                    needless += self._unlisted_slots(attempt, entry)
                else:
                    entry = self._roll_back(attempt, journal, outcome, versions)
                if not all(map(is_local, intent.addresses)):
                    trash.discard_temporaries([output.target for output in attempt.outputs], {intent.name})
            except LedgerError:
                raise
            except Exception as error:  # its store is down: the intent stays, and its tasks cannot be trusted
                left.append(intent)
                self._given_up.add(intent.name)
                cause = f"An unfinished attempt of {intent.ref} cannot be rolled back: {describe(error)}"
                self._locks.set_stuck(intent, cause)
                continue
            touched.update({out.address: out.target for out in attempt.outputs if is_local(out.address)})
            entries += [entry] if entry else []
        trash.discard_temporaries(touched.values(), {intent.name for intent in claim.intents})
        sync_paths(map(self._graph.addresses.path, touched))
        self._ledger.apply(entries[::-1])
        self._ledger.set_claim(run, Claim(left[::-1], [], {}, claim.checkout if left else None))
        return Settled(needless, versions, not left)

    def foresee(self) -> None:
        """For a plan: have the graph see what a run would find, once it had settled the claims of dead ones."""
        records, live = self._graph.records, {}
        for run, stored in self._ledger.claims().items():
            claim = as_seen_here(stored, self._graph.addresses)
            journal = read_journal(self._ledger, run, claim)
            is_alive = self._ledger.is_alive(run)
            kept = journal.ended if is_alive else self._kept(claim, journal)
            unended = [intent for intent in claim.intents if intent.name not in kept]
            finished = [address for entry in kept.values() for address in entry.addresses]
            for entry in kept.values():
                records.expect(entry)
            if is_alive:
                live[run] = Claim([intent for intent in unended if intent.name in journal.started], [], {})
            for intent in () if is_alive else unended:
                try:
                    self._foresee_rollback(self._unfinished(intent, journal, finished), journal)
                except LedgerError:
                    raise
                except Exception:  # the task's own probe says what is wrong with its store
                    records.expect_mark(intent.ref.key, Mark.UNFINISHED)
        self._locks.learn(live)

    def _foresee_rollback(self, attempt: Unfinished, journal: Journal) -> None:
        graph, intent = self._graph, attempt.intent
        ended = journal.ended.get(intent.name)
        if ended is not None and ended.outcome != Outcome.RAN:
            return graph.records.expect(ended)
        steps, mark = rollback.diagnose(graph, attempt)
        mark = intent.mark_after_kill(mark)
        if attempt.has_started:
            graph.records.expect_rollback(intent.ref.key)
        if mark:
            graph.records.expect_mark(intent.ref.key, mark, intent.written)
        links = {
            self._behind(output): output.address for output in attempt.outputs if output.mode == Mode.LINK
        }
        for output, action, *_ in steps:
            if action is Action.UNDO and output.mode != Mode.LINK:
                graph.observer.expect(links.get(output.address, output.address), output.before)
        return None

    def _behind(self, link: Output) -> str:
        return self._graph.addresses.local(os.path.realpath(self._graph.addresses.path(link.address)))

    def _kept(self, claim: Claim, journal: Journal) -> dict[str, Entry]:
        """The successes that stand. What was built on a torn one goes too, or nothing would call for it again."""
        intents = {intent.name: intent for intent in claim.intents}
        kept = {}
        torn: set[str] = set()
        for name, entry in journal.ended.items():
            if entry.outcome == Outcome.RAN and (intent := intents.get(name)):
                can_go = bool(intent.modes) and set(intent.modes) <= {Mode.MOVE, Mode.LINK}
                reads_torn = entry.record is not None and not torn.isdisjoint(entry.record.inputs)
                if (can_go and reads_torn) or not self._is_whole(intent, entry):
                    torn.add(entry.ref.key)
                else:
                    kept[name] = entry
        return kept

    def _is_whole(self, intent: Intent, entry: Entry) -> bool:
        """An attempt that ended after the last sync may have had its files cut short by a power loss."""
        record = entry.record
        if record is None:
            return True
        path = self._graph.addresses.path
        return all(
            probe_path(path(address), digest, stamp_naming(companions_in(stamp)))[0] == digest
            for address, digest, stamp, mode in zip(
                record.addresses, record.digests, record.stamps, intent.modes, strict=False
            )
            if stamp and (mode in (Mode.MOVE, Mode.COPY) or (mode == Mode.KEEP and address in intent.written))
        )

    def _unfinished(self, intent: Intent, journal: Journal, finished: list[str]) -> Unfinished:
        targets = self._targets(intent)
        outputs = list(
            map(Output, range(len(targets)), targets, intent.addresses, intent.modes, intent.before)
        )
        said = journal.messages.get(intent.name, {})
        return Unfinished(intent, outputs, intent.name in journal.started, said, finished=finished)

    def _roll_back(
        self, attempt: Unfinished, journal: Journal, outcome: Outcome, trashed: list[Version]
    ) -> Entry | None:
        intent = attempt.intent
        ended = journal.ended.get(intent.name)
        if ended is not None and ended.outcome != Outcome.RAN:  # it was rolled back before that was noted
            return ended
        steps, mark = rollback.diagnose(self._graph, attempt)
        mark = intent.mark_after_kill(mark)
        versions = rollback.undo(self._graph, attempt, steps)
        trashed += versions
        if not (attempt.has_started or mark or versions):
            if not any(step.old or step.home for step in steps):
                return None
            outcome = Outcome.INTERRUPTED  # a command's moves were undone, which other runs must learn
        began = journal.started.get(intent.name) or clock.now()
        return Entry(
            name=intent.name, ref=intent.ref, outcome=outcome, started=began, seconds=None,
            addresses=intent.written, detail={}, mark=mark, versions=versions,
        )  # fmt: skip

    def _unlisted_slots(self, attempt: Unfinished, entry: Entry) -> list[Target]:
        listed = {position for version in entry.versions for position, _, _ in version.places}
        unlisted = [out for out in attempt.outputs if out.before is not None and out.position not in listed]
        kept = [out for out in unlisted if out.mode != Mode.LINK and trash.has_trash(out.target)]
        return [slot for out in kept if (slot := trash.find(out.target, entry.name, out.position))]

    def _targets(self, intent: Intent) -> Sequence[Target]:
        graph, known = self._graph, dict[str, Target]()
        if any(map(is_local, intent.addresses)):
            self._ledger.require_home()
        if not all(map(is_local, intent.addresses)):
            for node in (user for address in intent.addresses for user in graph.ownership.users(address)):
                known.update(zip(node.addresses, node.targets, strict=True))
            with suppress(GraphError):
                own = graph.nodes.get(intent.ref.key)
                known.update(
                    graph.addresses.targets_by_address(own.task if own else graph.loader.task(intent.ref))
                )
        return [trash.target_at(address, known, graph.addresses) for address in intent.addresses]
