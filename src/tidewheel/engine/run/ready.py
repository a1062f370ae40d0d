"""Tasks that are ready to run, by where they run and what they hold, each queue in order of priority."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from heapq import heappop, heappush
from itertools import islice

from tidewheel._core.struct import Struct
from tidewheel.engine.graph.node import CALLED, Node
from tidewheel.engine.graph.resources import Amounts
from tidewheel.engine.graph.traits import PROCESS

# About this many attempts wait at a yield at once: enough for what they yield to share a checkpoint, and few
# enough for their open files.
_SUSPENDED = 32
_AFTER_ALL = 1 << 40


class Needs(Struct):
    lane: str
    demand: Amounts


class ReadyQueues:
    def __init__(self) -> None:
        self._queues: dict[Hashable, tuple[Needs, list[tuple[float, int, int, Node]]]] = {}
        self._batches: dict[Hashable, dict[Node, None]] = {}
        self._batch_of: dict[Node, Hashable] = {}
        self._taken: Counter[Node] = Counter()
        """Members of a batch that has started. Their places in a queue are skipped."""

    def __bool__(self) -> bool:
        return bool(self._queues)

    def push(self, node: Node, lane: str, demand: Amounts, batch: Hashable | None, lateness: int = 0) -> None:
        """Among tasks of one priority, those with less `lateness` all go first."""
        key = (lane, frozenset(demand.items())) if demand else lane
        if key not in self._queues:
            self._queues[key] = (Needs(lane, demand), [])
        turn = (node.rank if node.turn < 0 else node.turn) + lateness * _AFTER_ALL
        heappush(self._queues[key][1], (-node.priority, turn, node.rank, node))
        if batch is not None:
            self._batch_of[node] = (key, batch)
            self._batches.setdefault((key, batch), {})[node] = None

    def first(self) -> Node | None:
        """The next of the tasks that need only a worker."""
        queue = self._queues.get(PROCESS)
        return queue[1][0][3] if queue else None

    def pop(self, can_start: Callable[[Needs, Node], bool]) -> tuple[Node, Needs] | None:
        """The most urgent task that can start."""
        best = None
        for key, (needs, heap) in self._queues.items():
            if (best is None or heap[0] < self._queues[best][1][0]) and can_start(needs, heap[0][3]):
                best = key
        if best is None:
            return None
        needs, heap = self._queues[best]
        node = heappop(heap)[3]
        if self._batch_of and node in self._batch_of:
            del self._batches[self._batch_of[node]][node]
        if self._taken or not heap:
            self._tidy(best)
        return node, needs

    def _tidy(self, key: Hashable) -> None:
        heap = self._queues[key][1]
        while self._taken and heap and self._taken[heap[0][3]]:
            self._taken.subtract([heappop(heap)[3]])
        if not heap:
            del self._queues[key]

    def take_batch(self, first: Node) -> list[Node]:
        """Remove the tasks that can join one that `pop` gave."""
        group = self._batches.get(self._batch_of.pop(first, None), {})
        others = list(islice(group, int(min(first.task.max_batch_size - 1, len(group)))))
        for node in others:
            del group[node], self._batch_of[node]
        self._taken.update(others)
        for key in list(self._queues) if others else ():
            self._tidy(key)
        return others

    def take_all(self) -> list[Node]:
        return [chosen[0] for chosen in iter(lambda: self.pop(lambda *_: True), None)]


def spread_priorities(order: list[Node]) -> bool:
    """Raise each requirement to the priority of its most urgent dependant. True if any task has one."""
    for node in order:
        if priority := node.traits.priority(node.task):
            node.priority = priority
    if not any(node.priority for node in order):
        return False
    for node in reversed(order):
        for dep in node.deps:
            dep.priority = max(dep.priority, node.priority)
    return True


def needed_by_missing(order: list[Node]) -> set[Node]:
    """All that is behind the tasks that rule A calls for."""
    needed: set[Node] = set()
    for node in reversed(order):
        if node in needed or (node.need is CALLED and not node.traits.is_wrapper):
            needed.update(node.deps)
    return needed


def put_near(added: Iterable[Node], yielder: Node) -> None:
    """What a task yields is as urgent as that task, and runs soon after it."""
    for node in added:
        node.priority = max(node.priority, yielder.priority)
        node.turn = yielder.turn if yielder.turn >= 0 else yielder.rank + _SUSPENDED


def batch_of(node: Node) -> Hashable | None:
    """Equal for tasks that may merge. A rebuild runs alone, since a batch need not write each member's output."""
    task = node.task
    if not task.batchable or (not node.traits.own_complete and any(d is not None for d in node.seen.digests)):
        return None
    names = task.batch_param_names()
    fixed = [p.serialize(task.param_kwargs[name]) for name, p in task.get_params() if name not in names]
    return (type(task), *fixed)
