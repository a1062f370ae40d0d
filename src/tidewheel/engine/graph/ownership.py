"""Whose each address is, where the outputs of tasks overlap."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from tidewheel._io.fingerprint import is_directory
from tidewheel.engine.graph.addresses import Addresses, folders_above, is_local, prefix_of
from tidewheel.engine.graph.node import CALLED, Node, is_built_on, sources_of
from tidewheel.engine.graph.records import Records
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import Note, Origin
from tidewheel.engine.reasons import AHEAD
from tidewheel.errors import GraphError
from tidewheel.target import Target

_NOT_IN_A_NAME = r"[\W_]+"


class Ownership:
    def __init__(self, addresses: Addresses, records: Records, ledger: Ledger) -> None:
        self._addresses = addresses
        self._records = records
        self._ledger = ledger
        self._users: dict[str, list[Node]] = {}
        self._sorted: list[str] = []
        self._families: dict[str, dict[str, set[str]]] = {}
        self.shared: set[str] = set()
        """The addresses that several tasks of the graph have among their outputs."""

    # In the graph

    def add(self, node: Node) -> None:
        for address in node.addresses:
            if address in self._users:
                self._users[address].append(node)
                self.shared.add(address)
            else:
                self._users[address] = [node]

    def users(self, address: str) -> Sequence[Node]:
        return self._users.get(address, ())

    def inside(self, address: str) -> list[str]:
        """The graph's addresses below a directory."""
        prefix = prefix_of(address)
        if len(self._sorted) != len(self._users):
            self._sorted = sorted(self._users)
        start = bisect_left(self._sorted, prefix)
        below = self._sorted[start : bisect_left(self._sorted, prefix + "\U0010ffff", start)]
        return [other for other in below if other != address]

    def touched_by(self, addresses: Iterable[str]) -> set[Node]:
        """The tasks with an output at, inside or around any of these."""
        around = {
            a for address in addresses for a in (address, *self.inside(address), *folders_above(address))
        }
        return {node for address in around for node in self.users(address)}

    def may_append(self, node: Node) -> bool:
        """Whether it may add to a file that other tasks of the graph write, so that they must take turns."""
        if node.traits.own_complete:
            return True
        return len(node.addresses) > 1 and 0 < len(self.shared.intersection(node.addresses)) < len(
            node.addresses
        )

    def is_sharing(self, node: Node) -> bool:
        """Whether another task of the graph has one of its outputs, which its class allows."""
        return node.traits.shares_paths and not self.shared.isdisjoint(node.addresses)

    def takes_turns(self, node: Node) -> bool:
        return node.traits.own_complete or (
            bool(self.shared) and (self.may_append(node) or self.is_sharing(node))
        )

    def twin_of(self, node: Node) -> Node | None:
        """A task that has made all of this one's outputs in this run, or will in this plan."""
        if not self.is_sharing(node) or node.traits.own_complete or node.marks or node.is_external:
            return None
        for other in self.users(node.addresses[0]):
            has_made = other is not node and (other.has_succeeded or other.state in AHEAD)
            if has_made and set(node.addresses) <= set(other.addresses):
                return None if is_built_on(node, other) else other
        return None

    def borrowed(self, node: Node) -> list[str]:
        """The node's outputs that are also its inputs, or are part of one."""
        found = []
        sources = sources_of(node.deps)
        folders = tuple(
            f"{a}/"
            for s in sources
            for a, stamp in zip(s.addresses, s.seen.stamps, strict=False)
            if is_directory(stamp)
        )
        for address, target, digest in zip(node.addresses, node.targets, node.seen.digests, strict=False):
            if address in self.shared and any(address in source.addresses for source in sources):
                found.append(address)
            elif address.startswith(folders):
                if digest is not None and not _claims(node, address) and not self.is_owner(node, address):
                    found.append(address)
            elif not is_local(address) and target.address() is None:
                inputs = (other for source in sources for other in source.targets)
                if any(_look_alike(target, other) for other in inputs):
                    found.append(address)
        return found

    def owned_by(self, node: Node) -> list[str]:
        borrowed = self.borrowed(node)
        return [address for address in node.addresses if address not in borrowed]

    # Directories

    def owned_inside(self, address: str) -> list[str]:
        """What other tasks have written below a directory, and the ledger if it is there."""
        owned = [a for a in self.inside(address) if any(_claims(user, a) for user in self._users[a])]
        owned += self._ledger.owned_under(prefix_of(address))
        if is_local(address):
            owned += self._addresses.state_inside(address, self._ledger.local_path)
        return [other for other in owned if other != address]

    def holds_others(self, address: str, also: Iterable[str] = ()) -> bool:
        """Whether moving a directory would take along what is not its task's. `also` are others' outputs."""
        others = self.owned_inside(address)
        others += [a for a in self.inside(address) if any(user.is_external for user in self._users[a])]
        others += [a for a in also if a.startswith(prefix_of(address))]
        return any(not is_local(other) or os.path.lexists(self._addresses.path(other)) for other in others)

    # By the ledger

    def owner(self, address: str) -> str | None:
        """The task that last wrote there, or first adopted it."""
        return self._ledger.owners([address]).get(address)

    def is_owner(self, node: Node, address: str) -> bool:
        return address in node.wrote or self.owner(address) == node.key

    def written_at(self, node: Node, address: str) -> str | None:
        """The fingerprint with which an address's owner left it."""
        owner = self.owner(address) or node.key
        record = node.record if owner == node.key else self._ledger.records([owner]).get(owner)
        return dict(zip(record.addresses, record.digests, strict=True)).get(address) if record else None

    def wrote_alone(self, node: Node, n: int) -> bool:
        """Whether all that a task ever put at an output's address was this task's, so that it may be moved."""
        address, record = node.addresses[n], node.record
        if self._records.noted(address, Note.FOUND):
            return False
        if record is None and not node.seen.complete:
            return False
        if record is not None and address not in record.addresses:
            return False
        if record is not None and record.origin == Origin.RAN and node.seen.digests[n] in record.digests:
            return True
        if self.owner(address) not in (None, node.key):
            return False
        return (record is not None and record.origin == Origin.RAN) or not _may_be_shared(node, address)

    def other_writers(self, node: Node, n: int) -> set[str] | None:
        """The other tasks whose work may be in an output. None if there may be some that the ledger cannot name."""
        address, record = node.addresses[n], node.record
        others = {*self._records.noted(address, Note.FOUND), self.owner(address) or node.key} - {node.key}
        if not _may_be_shared(node, address):
            return others
        others |= self._writers_in_family(node.traits.family).get(address, set())
        others.discard(node.key)
        return others if record is not None and record.origin == Origin.RAN else None

    def _writers_in_family(self, family: str) -> dict[str, set[str]]:
        """By their records, since a ledger of an earlier release has no notes."""
        if family not in self._families:
            writers = self._families[family] = {}
            keys = [ref.key for ref in self._ledger.family_references(family)]
            for key, record in self._ledger.records(keys).items():
                for address in record.addresses:
                    writers.setdefault(address, set()).add(key)
        return self._families[family]

    def is_added_to(self, address: str) -> bool:
        return bool(self._records.noted(address, Note.SHARE))

    def other_writer(self, node: Node, digests: Sequence[str | None]) -> str | None:
        """The task that has put its own result in place of this one's."""
        record = node.record
        if node.traits.own_complete or not node.seen.complete or (record and record.digests == digests):
            return None
        borrowed, owners = self.borrowed(node), self._ledger.owners(node.addresses)
        others = {a: owner for a, owner in owners.items() if owner != node.key and a not in borrowed}
        if record is not None:
            others = {
                a: key for a, key in others.items() if node.key not in self._records.noted(a, Note.SHARE)
            }
        elif len(others) < len(node.addresses):  # it has an output of its own, and may have added to the rest
            kin = self._ledger.records(list(others.values()))
            ran = {key for key, other in kin.items() if other.origin == Origin.RAN}
            others = {a: key for a, key in others.items() if key in ran and not self.is_added_to(a)}
        return next(iter(others.values()), None)

    def stand_ins(self, node: Node) -> Mapping[str | None, str | None]:
        """The recorded fingerprint for each present one that is only due to other tasks' rightful work."""
        record, digests = node.record, node.seen.digests
        if record is None and node.traits.shares_paths:  # its twin has the record
            return self.reworked(node)
        if record is None or record.digests == digests or record.addresses != node.addresses:
            return {}
        left, owners = self.left_in_place(node), self._ledger.owners(node.addresses)
        return self.reworked(node) | {
            now: then
            for address, now, then in zip(node.addresses, digests, record.digests, strict=True)
            if now is not None and now != then
            if (address, now) in left
            or (owners.get(address, node.key) != node.key and self._keeps_its_share(node, address))
        }

    def reworked(self, node: Node) -> dict[str | None, str | None]:
        """For each fingerprint that readers have left by editing its outputs, the one before any of them did."""
        notes = (note for address in node.addresses for note in self._records.noted(address, Note.REWORKED))
        return {after: before for after, _, before in (note.partition("\n") for note in notes)}

    def _keeps_its_share(self, node: Node, address: str) -> bool:
        if node.traits.own_complete:
            return node.seen.complete
        return node.key in self._records.noted(address, Note.SHARE)

    def left_in_place(self, node: Node) -> set[tuple[str, str | None]]:
        """What dependants that have the node's outputs as their own too have made of them."""
        left: set[tuple[str, str | None]] = set()
        level, seen = [node.key], {node.key}
        while level:
            found = self._ledger.records([key for key in self._ledger.dependants(level) if key not in seen])
            seen.update(found)
            level = [
                key for key, other in found.items() if not set(other.addresses).isdisjoint(node.addresses)
            ]
            ran = [found[key] for key in level if found[key].in_place]
            left.update(pair for other in ran for pair in zip(other.addresses, other.digests, strict=True))
        return left


def _may_be_shared(node: Node, address: str) -> bool:
    """Whether other tasks of its class could add to this path: something else tells when each is complete,
    and the path has none of the task's values in it."""
    if len(node.addresses) == 1 and not node.traits.own_complete:
        return False
    return bool(node.task.to_str_params(only_significant=True)) and not names_task(node, address)


def names_task(node: Node, path: str) -> bool:
    """Whether a path has the task's id or one of its values in it."""
    values = (
        re.sub(_NOT_IN_A_NAME, "", text) for text in node.task.to_str_params(only_significant=True).values()
    )
    letters = re.sub(_NOT_IN_A_NAME, "", path)
    return node.key in path or any(value and value in letters for value in values)


def _claims(node: Node, address: str) -> bool:
    """Whether a task has an address that the ledger may not know as its own yet: by writing, or by adoption."""
    has_run = node.record is not None and node.record.origin == Origin.RAN
    is_adopted = node.seen.complete and node.need is not CALLED and not has_run
    return address in node.wrote or (is_adopted and not node.is_external)


def _look_alike(one: Target, other: Target) -> bool:
    try:
        return one is other or (type(one) is type(other) and vars(one) == vars(other))
    except (TypeError, ValueError):
        return False


def two_writers(one: Node, other: Node, address: str) -> GraphError:
    return GraphError(
        f"{one.label} and {other.label} both write {address}. "
        "Put every significant parameter in the path, so that each task has its own."
    )
