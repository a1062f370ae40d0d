"""All that is part of a task's result, and what the engine may do with each piece before an attempt."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tidewheel._core.struct import Struct
from tidewheel._io import databases
from tidewheel._io.fingerprint import UNREAD, companions_in, is_directory
from tidewheel._io.mounts import holds_mount_point, is_mounted_file
from tidewheel._io.moving import bare, content_of
from tidewheel.engine.graph.addresses import Addresses, folders_above, is_local
from tidewheel.engine.graph.node import CALLED, ONE_MISSING, Node, reads_of
from tidewheel.engine.graph.ownership import Ownership, names_task
from tidewheel.engine.graph.records import Records
from tidewheel.engine.ledger.rows import Mode, Note
from tidewheel.local_target import LocalTarget
from tidewheel.running import BESIDE
from tidewheel.target import MARKER, FileSystemTarget, Target

_MOVE = Mode.MOVE


class Output(Struct):
    """One of a task's outputs, or a side output, a companion of one, or the link in front of one."""

    position: int
    """The declared outputs come first. It is part of the name of the output's slot in the trash."""
    target: Target
    address: str
    mode: str
    before: str | None
    """Its fingerprint, or where a link leads; None if nothing is there."""
    part_of: int | None = None
    """The position of the declared output that it belongs to."""
    is_linked_folder: bool = False
    """A link leads to it, so an empty folder stays in its place, and counts as nothing."""
    lent_as: int | None = None
    """It is an input, listed again so that it is locked and copied. The position of the declared output."""

    def has_remains(self) -> bool:
        if self.is_linked_folder and isinstance(self.target, LocalTarget) and os.path.isdir(self.target.path):
            return bool(content_of(self.target.path))
        return self.target.has_remains()


def fingerprint_of(target: Target) -> str | None:
    """UNREAD if there is something, but too little to exist."""
    digest = type(target).fingerprint_many([target])[0]
    return UNREAD if digest is None and target.has_remains() else digest


def mode_of(target: Target, may_move: bool) -> Mode:
    if type(target) is not LocalTarget:
        if target.replaces_itself:
            return Mode.SWAP
        if not target.can_remove():
            return Mode.STAY
        if target.trash_slot("probe") is None:
            return Mode.DROP if may_move else Mode.STAY
        may_move = may_move and not target.run_builds_on_remains()
    return Mode.MOVE if may_move else Mode.COPY


class Outputs:
    def __init__(self, addresses: Addresses, ownership: Ownership, records: Records) -> None:
        self._addresses = addresses
        self._ownership = ownership
        self._records = records

    def of(self, node: Node) -> list[Output]:
        """As last observed."""
        targets, traits = node.targets, node.traits
        if (
            node.seen is ONE_MISSING
            and node.record is None
            and not (traits.has_side_outputs or self._ownership.shared)
        ):
            return [Output(0, targets[0], node.addresses[0], _MOVE, None)]
        borrowed = self._ownership.borrowed(node)
        outputs = [self._declared(node, n, borrowed) for n in range(len(targets))]
        for address, side in (
            self._addresses.side_outputs(node.task).items() if traits.has_side_outputs else ()
        ):
            mode = mode_of(side, may_move=node.record is not None or node.seen.complete)
            outputs.append(Output(len(outputs), side, address, mode, fingerprint_of(side)))
        for output in list(outputs):
            if is_local(output.address) and output.mode != Mode.KEEP:
                self._add_parts(node, output, outputs)
        return outputs

    def with_lent(self, node: Node, outputs: list[Output]) -> list[Output]:
        """For an attempt. An input that it works on in place stays its maker's, and must survive a failure."""
        borrowed, outputs = self._ownership.borrowed(node), list(outputs)
        for output in outputs[: len(node.targets)]:
            n, target, address, before = output.position, output.target, output.address, output.before
            if address not in borrowed or not before or not isinstance(target, FileSystemTarget):
                continue
            if isinstance(target, LocalTarget) and os.path.islink(bare(target.path)):
                address = self._addresses.behind_links(address)
                target = target.at(self._addresses.path(address))
            if mode_of(target, may_move=False) is Mode.COPY and not self._is_unmovable(node, n, address):
                first = len(outputs)
                outputs.append(Output(first, target, address, Mode.COPY, before))
                if is_local(address):
                    self._add_parts(node, outputs[first], outputs)
                if address != node.addresses[n]:
                    outputs.append(self._link(len(outputs), node.addresses[n], first))
                outputs[first:] = [part._replace(lent_as=n) for part in outputs[first:]]
        return outputs

    def _declared(self, node: Node, n: int, borrowed: list[str]) -> Output:
        target, address, before = node.targets[n], node.addresses[n], node.seen.digests[n]
        if before is None and type(target) is not LocalTarget and target.has_remains():
            before = UNREAD
        if address in borrowed or self._is_anothers(node, n, address):
            return Output(n, target, address, Mode.KEEP, before)
        is_linked_folder = False
        if isinstance(target, LocalTarget) and os.path.islink(bare(target.path)):
            real = self._addresses.local(os.path.realpath(target.path))
            if not self._is_own_link(node, address, real):
                if before is None and node.record and any(map(is_directory, node.record.stamps[n : n + 1])):
                    is_linked_folder = True  # even if the folder is gone, as after a kill in its move
                else:
                    is_linked_folder = os.path.isdir(target.path)
                target, address = target.at(self._addresses.path(real)), real
                if self._is_anothers(node, n, address):
                    return Output(n, target, address, Mode.KEEP, before)
            elif before is None:
                before = UNREAD
        is_left_over = len(node.targets) == 1 and self._records.is_left_over(node)
        is_own = before is None or is_left_over or self._ownership.wrote_alone(node, n)
        mode = mode_of(target, may_move=is_own and not node.traits.own_complete)
        if mode is Mode.MOVE and before and isinstance(target, LocalTarget) and is_mounted_file(target.path):
            mode = Mode.COPY
        # Where nothing says that it is stale, what could not come back is left for run() to write over.
        is_unasked = mode is Mode.DROP and node.need is CALLED and not node.marks
        if before is not None and (is_unasked or (not is_own and mode is Mode.STAY and target.can_remove())):
            mode = Mode.SWAP if is_unasked or not node.marks else Mode.DROP
        return Output(n, target, address, mode, before, is_linked_folder=is_linked_folder)

    def _is_own_link(self, node: Node, address: str, real: str) -> bool:
        """Whether the link is the result, and not a way to where the result is kept."""
        if self._records.noted(address, Note.LINK):
            return True
        read = {self._addresses.local(os.path.realpath(self._addresses.path(a))) for a in reads_of(node.deps)}
        return not read.isdisjoint((real, *folders_above(real))) or self._ownership.owner(real) not in (
            None,
            node.key,
        )

    def _is_anothers(self, node: Node, n: int, address: str) -> bool:
        ownership, digest = self._ownership, node.seen.digests[n]
        is_external = address in ownership.shared and any(
            user.is_external for user in ownership.users(address)
        )
        if is_external and digest is not None and not ownership.is_owner(node, address):
            return True
        return self._is_unmovable(node, n, address)

    def _is_unmovable(self, node: Node, n: int, address: str) -> bool:
        digest, target = node.seen.digests[n], node.targets[n]
        if is_local(address):
            if digest == MARKER:  # a device or a pipe
                return True
            if not is_directory(node.seen.stamps[n]) and (digest or type(target) is LocalTarget):
                return False
            if holds_mount_point(self._addresses.path(address)):
                return True
        return isinstance(target, FileSystemTarget) and self._ownership.holds_others(address)

    def _add_parts(self, node: Node, output: Output, outputs: list[Output]) -> None:
        n, path = output.position, self._addresses.path(output.address)
        is_declared = n < len(node.targets)
        beside = [path + ending for ending in databases.sidecars_of(path)]
        if is_declared and node.record is not None and n < len(node.record.stamps):
            beside += [
                os.path.join(os.path.dirname(path), name) for name in companions_in(node.record.stamps[n])
            ]
        for part in dict.fromkeys(beside):
            address, target = self._addresses.local(part), LocalTarget(part)
            if all(address != other.address for other in outputs):
                outputs.append(Output(len(outputs), target, address, output.mode, fingerprint_of(target), n))
        if is_declared and output.address != node.addresses[n]:
            outputs.append(self._link(len(outputs), node.addresses[n], n))

    def _link(self, position: int, address: str, part_of: int) -> Output:
        path = bare(self._addresses.path(address))
        return Output(position, LocalTarget(path), address, Mode.LINK, os.readlink(path), part_of)

    def own_companions(self, nodes: Sequence[Node], said: Mapping[str, Any]) -> dict[str, list[str]]:
        """What an attempt published beside each path, but for such files as a `schema.json` that every day writes."""
        published = {k.removeprefix(BESIDE): names for k, names in said.items() if k.startswith(BESIDE)}
        for path, names in published.items():
            folder, own_name = os.path.split(self._addresses.local(path))
            if any(names_task(node, own_name) and not names_task(node, folder) for node in nodes):
                stem = os.path.splitext(own_name)[0]
                published[path] = [n for n in names if stem in n or any(names_task(t, n) for t in nodes)]
        return published

    def is_foreign(self, node: Node, output: Output) -> bool:
        """Whether it held bytes that are not a task's recorded result."""
        n = output.position if output.lent_as is None or output.part_of is not None else output.lent_as
        if n >= len(node.addresses):  # a part counts in its output's fingerprint, and a side output has none
            return output.part_of is None and output.mode == Mode.COPY
        address = node.addresses[n]
        if self._records.noted(address, Note.EDITED):
            return True
        if node.record is not None and output.before in node.record.digests:
            return False
        if output.before == self._ownership.written_at(node, address):
            return False
        return (address, output.before) not in self._ownership.left_in_place(node)
