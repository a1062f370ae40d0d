"""Which versions may come back from the trash in one transaction, and so share its syncs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tidewheel import clock
from tidewheel.engine.amend.command import TASKS_PER_TRANSACTION, Command
from tidewheel.engine.graph.addresses import folders_above
from tidewheel.engine.graph.node import Node, sources_of
from tidewheel.engine.ledger.rows import Version

_BRIEF_SECONDS = 0.5


class Wanted(NamedTuple):
    version: Version
    node: Node | None
    """None if today's code no longer has its task."""
    has_lasting_work: bool = False
    """What the task did beside its outputs still rests on the inputs that it last had."""


def in_batches(command: Command, wanted: Sequence[Wanted]) -> Iterator[Sequence[Wanted]]:
    """In order. Batches grow while they are brief, so large files or a slow store keep no run waiting long."""
    start, size = 0, 1
    while start < len(wanted):
        batch, began = list(_while_apart(command, wanted[start : start + size])), clock.monotonic()
        yield batch
        start += len(batch)
        is_brief = clock.monotonic() - began < _BRIEF_SECONDS
        size = min(2 * size, TASKS_PER_TRANSACTION) if is_brief else max(1, len(batch) // 2)


def _while_apart(command: Command, wanted: Sequence[Wanted]) -> Iterator[Wanted]:
    """A batch's files are looked at before any is moved, so none may be at, in or around an earlier one's."""
    members, written, around = set[Node | None](), set[str](), set[str]()
    for one in wanted:
        own = {*one.version.addresses, *(command.places_of(one.node) if one.node else ())}
        sources = (
            [source for source in sources_of(one.node.deps) if source not in members] if one.node else []
        )
        used = own.union(*(source.addresses for source in sources))
        if used & written or used & around or any(written.intersection(folders_above(a)) for a in used):
            return
        yield one
        members.add(one.node)
        written |= own
        around.update(*map(folders_above, own))
