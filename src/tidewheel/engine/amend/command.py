"""What accept, clean and restore share: their tasks, their locks and their lines in the history."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel.engine.events import Listener
from tidewheel.engine.graph.node import Node, reads_of, sources_of
from tidewheel.engine.graph.outputs import Output
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Entry, Evidence, Mark, Noted, Record, Removal, TaskRef, Version
from tidewheel.engine.safety import trash
from tidewheel.engine.safety.checkpoints import Checkpoints
from tidewheel.errors import GraphError, TidewheelError
from tidewheel.target import Target
from tidewheel.task import Task

TASKS_PER_TRANSACTION = 100  # other runs cannot claim anything during one
_Item = TypeVar("_Item")


def in_chunks(items: Sequence[_Item]) -> list[Sequence[_Item]]:
    return [items[n : n + TASKS_PER_TRANSACTION] for n in range(0, len(items), TASKS_PER_TRANSACTION)]


class Command:
    """With no `line` for the history, it only looks."""

    def __init__(
        self, settings: Settings, ledger: Ledger, line: str | None, listener: Listener | None = None
    ):
        self.ledger = ledger
        self.graph = Graph(settings.replace(check="fresh"), ledger)
        self._listener = listener or Listener()
        self.checkpoints = Checkpoints(self.graph, line or "", self._listener.trashed)
        self._nodes_read = 0
        self._listed_ahead: set[str] = set()
        self._targets: dict[Node, dict[str, Target]] = {}
        if line is not None:
            ledger.verify()
            self.checkpoints.look()

    def nodes_for(self, tasks: Sequence[Task], with_inputs: bool = True) -> list[Node]:
        """Each wrapper is replaced by what it stands for."""
        graph = self.graph
        named = graph.nodes_for(tasks)
        graph.inspect()
        for node in named:
            if node.traits.is_wrapper:
                graph.peek(node)
        nodes = sources_of(named)
        graph.peek(*nodes if with_inputs else ())
        graph.require_home_for(nodes)
        if with_inputs:
            new = islice(reversed(graph.nodes.values()), len(graph.nodes) - self._nodes_read)
            graph.observer.read_fully(list(new))
            self._nodes_read = len(graph.nodes)
        for node in (*named, *nodes):
            if error := node.seen.error or (node.traits.is_wrapper and node.requires_error):
                raise GraphError(f"{node.label}: {error}")
        return nodes

    def targets_of(self, node: Node) -> dict[str, Target]:
        if node not in self._targets:
            self._targets[node] = self.graph.addresses.targets_by_address(node.task)
        return self._targets[node]

    def places_of(self, node: Node) -> list[str]:
        return [*node.addresses, *(output.address for output in self.graph.outputs.of(node))]

    @contextmanager
    def holding(
        self, nodes: Sequence[Node], also: Sequence[str] = (), reading: bool = False
    ) -> Iterator[None]:
        """Keep every run away from the tasks' outputs, and look at those afresh."""
        writes = {node.key: self.places_of(node) for node in nodes}
        reads = [address for node in nodes for address in reads_of(node.deps)] if reading else ()
        with self.checkpoints.exclusive({**writes, "": also}, reads, self._listener.waiting):
            self.refresh(nodes)
            yield

    def refresh(self, nodes: Sequence[Node]) -> None:
        """Whatever is there now is taken as it stands."""
        self.graph.records.reload()
        self.graph.records.ignore_marks()
        self.graph.refresh(
            list(dict.fromkeys(other for node in nodes for other in (*sources_of(node.deps), node)))
        )
        for node in nodes:
            if error := node.seen.error or self.checkpoints.locks.stuck(node.key, node.addresses):
                raise TidewheelError(f"{node.label}: {error}")

    def list_ahead(self, name: str, ref: TaskRef, why: Removal, outputs: Sequence[Output]) -> None:
        """In a transaction before the one that moves them, so that a crash loses no version."""
        kept = [trash.Kept(out.position, out.address, trash.slot_for(out, name)) for out in outputs]
        if kept:
            self._listed_ahead.add(name)
            self.ledger.add_versions(
                [trash.version_of(name, ref, why, kept, self.graph.addresses, is_foreign=True)]
            )

    def unlist(self, name: str) -> None:
        if name in self._listed_ahead:
            self.ledger.remove_version(name)

    def take(
        self, name: str, ref: TaskRef, why: Removal, outputs: Sequence[Output], is_foreign: bool
    ) -> list[Version]:
        """Gives the version, for `log`."""
        kept = [trash.take(output, trash.slot_for(output, name)) for output in outputs]
        return [trash.version_of(name, ref, why, kept, self.graph.addresses, is_foreign)] if kept else []

    def log(
        self, name: str, ref: TaskRef, outcome: Outcome, addresses: Sequence[str], record: Record | None = None, *,
        versions: Sequence[Version] = (), notes: Sequence[Noted] = (), mark: Mark | None = None,
        detail: Mapping[str, str] | None = None,
    ) -> None:  # fmt: skip
        entry = Entry(
            name=name, ref=ref, outcome=outcome, started=clock.now(), seconds=None, addresses=list(addresses),
            detail=dict(detail or {}), record=record, mark=mark, evidence=Evidence.ONLY_ADOPTED if record else None,
            versions=versions, notes=notes,
        )  # fmt: skip
        self.checkpoints.add(entry)
        self.unlist(name)  # the entry lists what did go

    def finish(self, counts: Mapping[str, int]) -> None:
        self.checkpoints.close({"counts": counts})
