"""What accept, clean and restore share: their tasks, their locks and their lines in the history."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple, TypeVar

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel._io.fingerprint import UNREAD
from tidewheel.engine.events import Listener
from tidewheel.engine.graph.node import Node, reads_of, sources_of
from tidewheel.engine.graph.outputs import Output
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import Ledger, history
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import (
    Claim,
    Entry,
    Evidence,
    Intent,
    Mark,
    Mode,
    Noted,
    Record,
    Removal,
    TaskRef,
    Version,
)
from tidewheel.engine.safety import trash
from tidewheel.engine.safety.checkpoints import Checkpoints
from tidewheel.errors import GraphError, LedgerError, TidewheelError
from tidewheel.target import Target
from tidewheel.task import Task

TASKS_PER_TRANSACTION = 100  # other runs cannot claim anything during one
_Item = TypeVar("_Item")


def in_chunks(items: Sequence[_Item]) -> list[Sequence[_Item]]:
    return [items[n : n + TASKS_PER_TRANSACTION] for n in range(0, len(items), TASKS_PER_TRANSACTION)]


class Move(NamedTuple):
    """What a command is about to do to one task's outputs."""

    name: str
    ref: TaskRef
    going: Sequence[Output]
    coming: Mapping[str, str] = {}
    """The addresses that a version comes back to, each with `returning.as_claimed`."""


def _intent_for(move: Move) -> Intent:
    before: dict[str, str | None] = {output.address: output.before or UNREAD for output in move.going}
    before |= {address: None for address in move.coming if address not in before}
    modes: list[str] = [*[Mode.MOVE] * len(before), *[Mode.RETURN] * len(move.coming)]
    return Intent(
        move.name, move.ref, [*before, *move.coming], modes, [*before.values(), *move.coming.values()]
    )


def _was_one_killed(ledger: Ledger) -> bool:
    """A command's moves on a server must be rolled back before the next chooses what to move."""
    claimed = history.runs(ledger, names=list(ledger.claims()))
    return any(not run.is_alive and {"clean", "restore"} & set(run.command.split()) for run in claimed)


class Command:
    """With no `line` for the history, it only looks."""

    def __init__(
        self, settings: Settings, ledger: Ledger, line: str | None, listener: Listener | None = None
    ):
        self.ledger = ledger
        self.graph = Graph(settings.replace(check="fresh"), ledger)
        self._listener = listener or Listener()
        settles_all = line is not None and _was_one_killed(ledger)
        self.checkpoints = Checkpoints(self.graph, line or "", self._listener.trashed, settles_all)
        self._nodes_read = 0
        self._intents: dict[str, Intent] = {}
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

    @contextmanager
    def moving(
        self, nodes: Sequence[Node], moves: Callable[[], Iterable[Move]], also: Sequence[str] = (),
        reading: bool = False,
    ) -> Iterator[None]:  # fmt: skip
        """As `holding`, with the moves claimed in a transaction before. One that is not logged is rolled back."""
        with self.holding(nodes, also, reading):
            self._intents = {move.name: _intent_for(move) for move in moves()}
            used = [
                a
                for node in nodes
                for a in (*self.places_of(node), *(reads_of(node.deps) if reading else ()))
            ]
            self._claim(used)
        try:
            with self.holding(nodes, also, reading):
                yield
                self._claim([])
        except BaseException as error:
            self.give_up(error)
            raise

    def _claim(self, reads: list[str]) -> None:
        intents = [intent for intent in self._intents.values() if intent.addresses]
        claim = Claim(intents, reads, {}, self.graph.addresses.checkout if intents else None)
        self.ledger.set_claim(self.checkpoints.run, claim)

    def give_up(self, error: BaseException) -> None:
        """Roll back the moves that are claimed."""
        with suppress(LedgerError, OSError):  # the claim stays, and the next command settles it
            self.checkpoints.abort({}, error)

    def take(
        self, name: str, ref: TaskRef, why: Removal, outputs: Sequence[Output], is_foreign: bool
    ) -> list[Version]:
        """Gives the version, for `log`."""
        claimed, kept = self._intents[name].addresses, []
        for n, output in enumerate(outputs, len(claimed)):
            # A rollback finds a slot by the output's place in the intent.
            output = output._replace(
                position=claimed.index(output.address) if output.address in claimed else n
            )
            kept.append(trash.take(output, trash.slot_for(output, name)))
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
        self.withdraw(name)

    def withdraw(self, name: str) -> None:
        """A move that is done, or will not be made."""
        self._intents.pop(name, None)

    def finish(self, counts: Mapping[str, int]) -> None:
        self.checkpoints.close({"counts": counts})
