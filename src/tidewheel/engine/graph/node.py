"""A task in the graph, with what has been found out about it. Each field has one module that writes it."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from xxhash import xxh3_128_hexdigest

from tidewheel._core.struct import Struct
from tidewheel._core.traits import is_external
from tidewheel.engine.graph.loader import label_of, reference_to
from tidewheel.engine.graph.traits import Traits
from tidewheel.engine.ledger.rows import Mark, Record, TaskRef
from tidewheel.engine.reasons import AHEAD, State, Verdict
from tidewheel.target import MARKER, Target
from tidewheel.task import Task

NO_MARKS: frozenset[str] = frozenset()
NOTHING: list[Any] = []
"""Shared by all nodes until they have something of their own. Never changed in place."""


class Need(Enum):
    """Why a task is in the graph."""

    EXAMINED = auto()
    """Only rule B looks at it."""
    REACHED = auto()
    """Requested, or required by a task that rule A runs."""
    CALLED = auto()
    """Reached and incomplete: rule A runs it."""
    DEMANDED = auto()
    """It has nothing to show for its work, and a dependant that must run needs that work done."""


class Phase(Enum):
    NEW = auto()
    AWAITING = auto()
    """Some of its requirements are not decided."""
    RUNNABLE = auto()
    """It has a verdict, on which the run has yet to act."""
    DECIDED = auto()


# Reading a member from its enum is slow enough to show in a large graph.
EXAMINED, REACHED, CALLED, DEMANDED = Need
NEW, AWAITING, RUNNABLE, DECIDED = Phase


class Observation(Struct):
    """A task's outputs at one moment."""

    digests: list[str | None]
    """None where an output is missing."""
    stamps: list[str]
    complete: bool
    error: str | None = None
    """Why the outputs could not be found or asked."""


ONE_MISSING = Observation([None], [""], False)
"""Of a task whose only output is a plain local path, with not even a link there."""
_UNSEEN = Observation(NOTHING, NOTHING, False)


class Links(Struct):
    """Of a task with `optional` or `as_of` requirements."""

    by_id: Mapping[str, int]
    unbegun: Collection[str]
    """The optional ones whose periods are still to come. They are not among its requirements."""


class Node:
    __slots__ = (
        "addresses",
        "deps",
        "failures",
        "has_succeeded",
        "is_boundary",
        "is_expanded",
        "is_external",
        "judged_at",
        "key",
        "links",
        "marks",
        "need",
        "not_yet",
        "pending",
        "phase",
        "priority",
        "rank",
        "record",
        "required",
        "requires_error",
        "seconds",
        "seen",
        "state",
        "targets",
        "task",
        "traits",
        "turn",
        "verdict",
        "waiters",
        "wrote",
    )  # fmt: skip

    def __init__(self, task: Task, traits: Traits) -> None:
        # graph/walk.py
        self.task = task
        self.key = task.task_id
        self.traits = traits
        self.is_external = is_external(task)
        self.targets: list[Target] = NOTHING
        self.addresses: list[str] = NOTHING
        self.required: list[Node] = NOTHING
        """What `requires()` gave."""
        self.deps: list[Node] = NOTHING
        """The very list `required`, until yielded tasks are added to a copy."""
        self.links: Links | None = None
        self.is_expanded = False
        self.requires_error: str | None = None
        self.not_yet: str | None = None
        self.is_boundary = False
        self.need = EXAMINED
        self.rank = -1
        """Its place in the graph's order; -1 if it was only peeked at, or made to do a batch's work."""
        # graph/observe.py
        self.seen = _UNSEEN
        # graph/records.py
        self.record: Record | None = None
        self.marks = NO_MARKS
        self.has_succeeded = False
        """Since this run began."""
        self.wrote: list[str] = NOTHING
        """The addresses that an attempt of this run has had as its own."""
        # decide/resolver.py
        self.phase = NEW
        self.verdict: Verdict | None = None
        self.state: State | None = None
        """The verdict's, once the task is DECIDED."""
        self.pending = 0
        self.waiters: list[Node] = NOTHING
        self.judged_at = 0
        # run/ready.py
        self.priority: float = 0
        self.turn = -1
        """When it runs, among ready tasks of one priority. By default, its rank."""
        # run/attempts.py
        self.failures = 0
        self.seconds: float | None = None

    @property
    def ref(self) -> TaskRef:
        return reference_to(self.task)

    @property
    def label(self) -> str:
        return label_of(self.task)

    @property
    def is_complete(self) -> bool:
        return self.seen.complete or (self.verdict is not None and self.verdict.is_whole)

    @property
    def has_nothing_to_show(self) -> bool:
        """No outputs and no `complete()`: incomplete until it has run."""
        return not self.targets and not self.traits.own_complete and not self.is_external

    @property
    def is_available(self) -> bool:
        """Whether a dependant may read the outputs, now or once the task has run."""
        verdict = self.verdict
        is_there = self.seen.complete or (verdict is not None and verdict.is_whole)
        if is_there and not (verdict and verdict.is_superseded):
            return not self.marks or Mark.DOUBTFUL not in self.marks or self.state in AHEAD
        return self.state in AHEAD

    @property
    def is_to_be_checked(self) -> bool:
        return self.phase is RUNNABLE and self.verdict is not None and self.verdict.is_unchecked

    @property
    def is_lost(self) -> bool:
        """It is missing, and no run will make it."""
        return self.verdict is not None and self.verdict.is_lost

    @property
    def is_awaited(self) -> bool:
        """It is missing only for now: made elsewhere, or not yet due."""
        return self.verdict is not None and State.WAITING in (self.state, self.verdict.if_needed)

    def passes_on(self, stand_ins: Mapping[str | None, str | None] | None = None) -> str | None:
        """What a dependant records as this input: the outputs as they are or, if gone, as they were.

        `stand_ins` are for a task that has no verdict to tell them.
        """
        digests, record, verdict = self.seen.digests, self.record, self.verdict
        is_superseded = verdict is not None and verdict.is_superseded
        if stand_ins := stand_ins if verdict is None else verdict.stand_ins:
            digests = [stand_ins.get(digest, digest) for digest in digests]
        if len(digests) == 1 and not is_superseded:
            digest = digests[0]
            if digest and digest[0] != MARKER:
                return digest
        if self.has_nothing_to_show:
            return "-"
        if is_superseded or None in digests:
            if record is None or len(record.digests) != len(digests):
                return None
            pairs = zip(digests, record.digests, strict=True)
            digests = [then if now is None or is_superseded else now for now, then in pairs]
        known = [digest for digest in digests if digest is not None]
        if len(known) < len(digests):
            return None
        passed = known[0] if len(known) == 1 else xxh3_128_hexdigest("\0".join(known).encode())
        if not known or any(digest.startswith(MARKER) for digest in known):
            return f"{passed}@{record.token if record else ''}"
        return passed


def sources_of(deps: list[Node]) -> list[Node]:
    """The requirements, with each wrapper replaced by what it stands for."""
    for dep in deps:
        if dep.traits.is_wrapper:
            break
    else:
        return deps
    seen: dict[Node, None] = {}
    stack = deps[::-1]
    while stack:
        node = stack.pop()
        if node not in seen:
            seen[node] = None
            if node.traits.is_wrapper:
                stack += reversed(node.deps)
    return [node for node in seen if not node.traits.is_wrapper]


def is_built_on(node: Node, other: Node) -> bool:
    """Whether it requires the other, directly or not."""
    seen, stack = {node}, [node]
    while stack and other not in seen:
        new = [dep for dep in stack.pop().deps if dep not in seen]
        seen.update(new)
        stack += new
    return other in seen


def inputs_of(sources: Sequence[Node]) -> dict[str, str | None]:
    return {source.key: source.passes_on() for source in sources}


def reads_of(deps: list[Node]) -> list[str]:
    if len(deps) == 1 and not deps[0].traits.is_wrapper:
        return deps[0].addresses
    return [address for source in sources_of(deps) for address in source.addresses]
