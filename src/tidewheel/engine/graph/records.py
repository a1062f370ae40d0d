"""What the ledger says of the graph's tasks, with what this run has added and not yet stored."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from tidewheel._core import renames
from tidewheel._core.struct import Struct
from tidewheel._io.fingerprint import UNREAD
from tidewheel.engine.graph.node import NO_MARKS, Node
from tidewheel.engine.graph.read_ahead import ReadAhead
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import Entry, Evidence, Mark, Marked, Note, Noted, Origin, Record, TaskRef

_NOBODY: frozenset[str] = frozenset()


class Amendment(Struct):
    """A record that changed without an attempt."""

    ref: TaskRef
    record: Record
    owned: Sequence[str]
    notes: Sequence[Noted]

    @property
    def is_adoption(self) -> bool:
        return self.record.origin in (Origin.ADOPTED, Origin.BOUNDARY)


class Records:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._marks = ledger.marks()
        self._forced: set[str] = set()
        self._cut_short: set[str] = set()
        self._left_over: dict[str, str] = {}
        """The marks of tasks whose outputs a killed run of another ledger had begun."""
        self._evidence = ledger.evidence()
        self._unstored: dict[str, Record] = {}
        """From the journals of other runs."""
        self._amended: dict[Node, Sequence[Noted]] = {}
        self._notes: dict[tuple[str, str], set[str]] | None = None
        self.adopted: set[Node] = set()
        """By this run."""
        self.checked: set[Node] = set()

    # Reading

    def load(self, nodes: Sequence[Node], ahead: ReadAhead | None = None) -> None:
        records = ahead.records(nodes) if ahead else self._ledger.records([node.key for node in nodes])
        if self._unstored:
            records.update(self._unstored)
        marks, moved = self._marks, {}
        for node in nodes:
            record = node.record = records.get(node.key)
            if record is not None and record.addresses != node.addresses:
                moved[node.key] = node
            if marks or node.marks:
                found = marks.get(node.key, ())
                node.marks = frozenset(m.mark for m in found if m.applies_at(node.addresses)) or NO_MARKS
        for node in nodes if self._left_over else ():
            if mark := self._left_over.get(node.key):
                node.marks |= {mark}
        if moved:
            for key, record in self._ledger.records_at({k: n.addresses for k, n in moved.items()}).items():
                self.amend(moved[key], record)

    def drop_outdated(self, nodes: Sequence[Node]) -> None:
        """Once the outputs have been seen."""
        for node in nodes:
            record = node.record
            if record is not None and (record.addresses != node.addresses or record.origin == "external"):
                node.record = record if _still_applies(record, node) else None
            if node.marks and not node.seen.complete and not any(d is not None for d in node.seen.digests):
                node.marks -= {Mark.DOUBTFUL}  # whatever the attempt left is gone

    def reload(self) -> None:
        """After another run has changed something."""
        self._marks, self._notes = self._ledger.marks(), None
        self.force(self._forced)

    def evidence(self, family: str) -> str | None:
        """An `Evidence`, or the side effect that the class was seen to have."""
        if not renames.renamed:
            return self._evidence.get(family)
        seen = [self._evidence[name] for name in renames.names_of(family) if name in self._evidence]
        return max(seen, key=lambda one: [*Evidence, one].index(one), default=None)

    def noted(self, address: str, note: Note) -> Collection[str]:
        """The tasks that have this note on an address."""
        return self._all_notes().get((address, note), _NOBODY)

    def has_notes(self) -> bool:
        return bool(self._all_notes() if self._notes is None else self._notes)

    def _all_notes(self) -> dict[tuple[str, str], set[str]]:
        if self._notes is None:
            self._notes = {}
            self._note([*self._ledger.notes(), *(n for notes in self._amended.values() for n in notes)])
        return self._notes

    def _note(self, notes: Iterable[Noted]) -> None:
        for address, note, task in notes:
            if task is None:
                self._all_notes().pop((address, note), None)
            else:
                self._all_notes().setdefault((address, note), set()).add(task)

    # Marks

    def force(self, keys: Iterable[str]) -> None:
        """For this run. It shows in the tasks that are loaded from now on."""
        for key in list(keys):
            self._forced.add(key)
            self.expect_mark(key, Mark.FORCED)

    def is_forced_here(self, node: Node) -> bool:
        return node.key in self._forced

    def expect_mark(self, key: str, mark: str, addresses: Sequence[str] = ()) -> None:
        self._marks.setdefault(key, set()).add(Marked(mark, "\n".join(addresses)))

    def set_left_over(self, node: Node, mark: str | None) -> bool:
        """True if it is news. It shows when the task is next loaded."""
        before = self._left_over.pop(node.key, None)
        if mark:
            self._left_over[node.key] = mark
        return mark != before

    def is_left_over(self, node: Node) -> bool:
        return node.key in self._left_over

    def expect_rollback(self, key: str) -> None:
        self._cut_short.add(key)

    def was_cut_short(self, node: Node) -> bool:
        return node.key in self._cut_short

    def add_mark(self, node: Node, mark: str) -> None:
        node.marks |= {mark}

    def ignore_marks(self) -> None:
        self._marks, self._left_over = {}, {}

    def expect(self, entry: Entry) -> None:
        """For a plan: an attempt that is in a journal, and will be in the ledger."""
        if entry.record:
            self._unstored[entry.ref.key] = entry.record
            self._marks.pop(entry.ref.key, None)
        if entry.mark:
            self.expect_mark(entry.ref.key, entry.mark, entry.addresses)
        if entry.evidence:
            self._evidence[entry.ref.family] = entry.evidence
        self._note(entry.notes)

    # Attempts

    def started(self, node: Node, addresses: list[str]) -> None:
        node.wrote = addresses

    def set_succeeded(self, node: Node, has_succeeded: bool = True) -> None:
        node.has_succeeded = has_succeeded

    def replace(self, node: Node, record: Record | None, notes: Sequence[Noted]) -> None:
        """With the result of an attempt, which the run stores with that attempt."""
        node.record, node.marks = record, NO_MARKS
        if self._left_over:
            self._left_over.pop(node.key, None)
        if self._amended or self.adopted:
            self.withdraw(node)
        if notes:
            self._note(notes)
        if self._marks:
            self._forced.discard(node.key)
            self._marks.pop(node.key, None)

    def add_evidence(self, family: str, seen: str) -> bool:
        """True if it is news. A side effect outweighs a harmless run, and that outweighs adoption."""
        known = self._evidence.get(family)
        if seen == known or known not in (None, *Evidence):
            return False
        self._evidence[family] = seen
        return True

    # Amendments

    def amend(self, node: Node, record: Record, notes: Sequence[Noted] = ()) -> None:
        if node.record is None and not node.is_external:
            self.adopted.add(node)
            self._evidence.setdefault(node.traits.family, Evidence.ONLY_ADOPTED)
        node.record = record
        self._amended[node] = [*self._amended.get(node, ()), *notes] or ()
        self._note(notes)

    def set_checked(self, node: Node, checks: str | None, rejection: str | None) -> None:
        self.checked.add(node)
        if node.record is not None:
            self.amend(node, node.record._replace(checks=checks, rejection=rejection))

    def withdraw(self, node: Node) -> None:
        self._amended.pop(node, None)
        self.adopted.discard(node)

    def has_amendments(self) -> bool:
        return bool(self._amended)

    def has_adoptions(self) -> bool:
        return any(n.record and n.record.origin in (Origin.ADOPTED, Origin.BOUNDARY) for n in self._amended)

    def take_amendments(self, owned_by: Callable[[Node], Sequence[str]]) -> list[Amendment]:
        amended: Mapping[Node, Sequence[Noted]] = self._amended
        self._amended = {}
        return [Amendment(n.ref, n.record, owned_by(n), notes) for n, notes in amended.items() if n.record]


def _still_applies(record: Record, node: Node) -> bool:
    """False for the record of an external task that is now run, or of other data in another place."""
    if record.origin == Origin.EXTERNAL:
        return node.is_external
    digests = node.seen.digests
    moved = record.addresses and node.addresses and set(record.addresses).isdisjoint(node.addresses)
    return not moved or None in digests or UNREAD in digests or record.digests == digests
