"""What leaves the engine: reports on tasks, which never change, and the events of a run."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tidewheel._core.links import OPTIONAL
from tidewheel.engine.graph.links import links_of, sources_for
from tidewheel.engine.graph.loader import label_of, reference_to
from tidewheel.engine.graph.node import CALLED, REACHED, Node, sources_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import memos
from tidewheel.engine.ledger.rows import TaskRef, Version
from tidewheel.engine.reasons import Reason, State
from tidewheel.task import Task

GAPS = "gaps"
"""The topic under which the ledger remembers that a gap was announced."""
_MERELY_STANDING_FOR = (State.FRESH, State.BLOCKED, State.MAY_RUN)


class TaskReport(NamedTuple):
    task: Task
    state: State
    reasons: Sequence[Reason]
    error: str | None
    addresses: tuple[str, ...]
    digests: tuple[str | None, ...]
    """None where an output is missing."""
    is_complete: bool
    is_external: bool
    is_wrapper: bool
    is_requested: bool
    """Rule A reached it."""
    has_record: bool
    failures: int
    seconds: float | None
    is_provisional: bool = False
    is_lost: bool = False
    lacking: "tuple[TaskReport, ...]" = ()
    """The requirements that a rerun of it would lack, without theirs."""

    @property
    def key(self) -> str:
        return self.task.task_id

    @property
    def is_counted(self) -> bool:
        """A wrapper is not, unless it did something itself."""
        return not (self.is_wrapper and self.state in _MERELY_STANDING_FOR)

    @property
    def family(self) -> str:
        return self.task.task_family

    @property
    def label(self) -> str:
        return label_of(self.task)

    @property
    def ref(self) -> TaskRef:
        return reference_to(self.task)


def report_on(node: Node, with_lacking: bool = False) -> TaskReport:
    verdict = node.verdict
    assert verdict is not None
    lacking: tuple[TaskReport, ...] = ()
    if with_lacking and verdict.state in (State.HELD, State.NOTED):
        sources = [s for s in sources_for(node).needed if s.verdict and not s.is_available]
        lacking = tuple(
            report_on(s) for s in sources if not s.has_nothing_to_show or s.state is not State.FRESH
        )
    return TaskReport(
        task=node.task, state=verdict.state, reasons=verdict.reasons, error=verdict.error,
        addresses=tuple(node.addresses), digests=tuple(node.seen.digests), is_complete=node.is_complete,
        is_external=node.is_external, is_wrapper=node.traits.is_wrapper,
        is_requested=node.need is CALLED or node.need is REACHED, has_record=node.record is not None,
        failures=node.failures, seconds=node.seconds, is_provisional=_is_provisional(node),
        is_lost=verdict.is_lost, lacking=lacking,
    )  # fmt: skip


def _is_provisional(node: Node) -> bool:
    return node.record is not None and node.record.is_provisional and node.seen.complete


class Findings:
    """The end of a run or a plan. Reports are made when they are asked for, since there may be a million."""

    def __init__(
        self,
        nodes: Sequence[Node] = (),
        run: str | None = None,
        trashed: Sequence[Version] = (),
        notes: Sequence[str] = (),
        adopted: Collection[Node] = (),
        new_gaps: Collection[Node] = (),
        lost_requests: Collection[Node] = (),
        checked: Collection[Node] = (),
        graph: Graph | None = None,
    ) -> None:
        self.run = run
        """None for a plan."""
        self.trashed = tuple(trashed)
        """What went to the trash without being a task's recorded result."""
        self.notes = tuple(notes)
        """What tasks that succeeded want said all the same."""
        self.adopted = Counter(node.traits.family for node in sorted(adopted, key=lambda node: node.rank))
        self.checked = Counter(node.traits.family for node in checked if node.state is not State.FAILED)
        """Results that were there, and passed their `verify` methods."""
        self.new_gaps = frozenset(node.key for node in new_gaps)
        """The ids of the gaps that no earlier run has announced."""
        self.lost_requests = frozenset(node.state for node in lost_requests)
        """The states of the tasks that were asked for, not merely as optional, and that no run will make."""
        self.lacks_a_request = any(node.key in self.new_gaps for node in lost_requests)
        """One of those is a new gap."""
        self._nodes = nodes
        self._by_state: dict[State, list[Node]] = {}
        for node in nodes:
            # A wrapper only stands for its requirements, unless it did something itself.
            if node.state and not (node.traits.is_wrapper and node.state in _MERELY_STANDING_FOR):
                self._by_state.setdefault(node.state, []).append(node)
        self.undated: Sequence[TaskReport] = ()
        self.restorable: Sequence[TaskReport] = ()
        self.asking_behind: Mapping[str, Sequence[str]] = {}
        if graph:
            self._add_remarks(graph)

    def _add_remarks(self, graph: Graph) -> None:
        is_dated = any(traits.has_period for traits in graph.traits.values())
        working = self._by_state.get(State.RAN if self.run else State.WILL_RUN, ()) if is_dated else ()
        is_held = State.HELD in self._by_state
        if working or is_held or graph.request.forced:
            from tidewheel.engine.decide import remarks

            self.undated = list(map(report_on, remarks.misfiled(graph, working)))
            self.restorable = list(map(report_on, remarks.restorable(graph)))
            self.asking_behind = remarks.asking_behind(graph) if is_held else {}

    def counts(self) -> dict[State, int]:
        return {state: len(nodes) for state, nodes in self._by_state.items()}

    def families(self, state: State) -> Counter[str]:
        return Counter(node.traits.family for node in self._by_state.get(state, ()))

    def provisional(self) -> Counter[str]:
        return Counter(node.traits.family for node in self._nodes if _is_provisional(node))

    def in_state(self, state: State) -> list[TaskReport]:
        return [report_on(node, with_lacking=True) for node in self._by_state.get(state, ())]

    def all(self, with_fresh: bool = True) -> list[TaskReport]:
        """Every task that was examined, requirements first."""
        return [report_on(node) for node in self._nodes if with_fresh or node.state is not State.FRESH]


def findings_of(
    graph: Graph, roots: list[Node], run: str | None = None, trashed: Sequence[Version] = (), notes: Sequence[str] = ()
) -> Findings:  # fmt: skip
    lost = [node for node in graph.order if node.verdict and node.verdict.is_lost]
    gaps = {node.key: node for node in lost if node.state is State.GAP}
    for key in memos.recall(graph.ledger, GAPS, list(gaps)):
        del gaps[key]
    asked = []
    for root in [*roots, *graph.nodes_for(graph.request.forced)] if lost else ():
        links = links_of(root) if root.traits.is_wrapper else {}
        asked += [s for s in sources_of([root]) if s.is_lost and not links.get(s, 0) & OPTIONAL]
    adopted, checked = graph.records.adopted, graph.records.checked
    return Findings(graph.order, run, trashed, notes, adopted, gaps.values(), asked, checked, graph)


class Listener:
    def planned(self, total: int) -> None:
        """The graph now has this many tasks."""

    def started(self, task: Task, reasons: Sequence[Reason]) -> None:
        pass

    def said(self, task: TaskReport, kind: str, value: object) -> None:
        """A running task gave a "status", a "progress" or a "url"."""

    def retrying(self, task: TaskReport, error: str, delay: float) -> None:
        pass

    def finished(self, task: Task, seconds: float, decided: int) -> None:
        """A task ran, and that many tasks are now decided."""

    def failed(self, task: TaskReport, decided: int) -> None:
        pass

    def trashed(self, version: Version) -> None:
        """Bytes that were no task's recorded result have gone to the trash."""

    def waiting(self, cause: str) -> None:
        """Nothing can be done until `cause` has passed."""
