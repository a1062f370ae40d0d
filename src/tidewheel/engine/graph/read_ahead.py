"""Records for a deep and narrow walk, as back through a running total, which would ask the ledger at each step."""

from collections.abc import Sequence

from tidewheel.engine.graph.node import Node
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import Record

_NARROW = 16
_STEPS_BEFORE = 32
_LARGEST = 1024


class _Stretch:
    """Every record with an id from `first` to `last`. Ids begin with the class and, mostly, the date."""

    def __init__(self, ledger: Ledger, last: str, size: int) -> None:
        self.records = ledger.records_up_to(last, size)
        self.first = min(self.records) if len(self.records) == size else ""
        self.last = last
        self.size = size
        self.uses = 0

    def next_size(self) -> int:
        """Where ids do not follow the walk, it stays small."""
        is_of_use = self.uses * 4 > self.size
        return min(self.size * 2, _LARGEST) if is_of_use else self.size // 2


class ReadAhead:
    """For one walk. What other runs change meanwhile is caught up with after it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._steps = 0
        self._stretches: dict[str, _Stretch] = {}

    def records(self, nodes: Sequence[Node]) -> dict[str, Record]:
        self._steps += 1
        if len(nodes) > _NARROW or self._steps < _STEPS_BEFORE:
            return self._ledger.records([node.key for node in nodes])
        found = {}
        for node in nodes:
            key, stretch = node.key, self._stretches.get(node.traits.family)
            if stretch is None or not stretch.first <= key <= stretch.last:
                size = stretch.next_size() if stretch else _NARROW
                stretch = self._stretches[node.traits.family] = _Stretch(self._ledger, key, size)
            stretch.uses += 1
            if record := stretch.records.get(key):
                found[key] = record
        return found
