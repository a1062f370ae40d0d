"""Attempts that wait at a yield: their requirements join the graph, and they go on once those are decided."""

from collections.abc import Callable

from tidewheel._core.struct import Struct
from tidewheel.engine.decide import verdict as verdicts
from tidewheel.engine.decide.facts import failure_among
from tidewheel.engine.decide.resolver import Resolver
from tidewheel.engine.graph.node import CALLED, DECIDED, Node, inputs_of, reads_of, sources_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.reasons import Verdict
from tidewheel.engine.run.attempts import Attempt, Attempts, YieldedWork
from tidewheel.engine.run.claims import Claims
from tidewheel.engine.run.ready import put_near
from tidewheel.engine.safety.checkpoints import Checkpoints
from tidewheel.engine.worker.messages import Yielded
from tidewheel.errors import GraphError


class Cut(Struct):
    """Why an attempt did not get past a yield, through no fault of its run()."""

    verdict: Verdict | None
    """None if its worker died of another task."""
    may_begin_again: bool = False


class _Course:
    """What one attempt has yielded so far."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.awaited: list[Node] = []
        """What it yielded last."""
        self.inputs: dict[str, str | None] = {}
        self.has_side_effect = False
        self.cut: Cut | None = None


class Yields:
    def __init__(
        self, graph: Graph, resolver: Resolver, attempts: Attempts, claims: Claims, checkpoints: Checkpoints
    ) -> None:
        self._graph = graph
        self._resolver = resolver
        self._attempts = attempts
        self._claims = claims
        self._checkpoints = checkpoints
        self.courses: dict[Attempt, _Course] = {}
        """Of the attempts that have yielded."""
        self._suspended: dict[Node, Attempt] = {}
        self._resumable: list[Attempt] = []

    def can_resume(self) -> bool:
        if self._suspended:
            self._resumable += [
                self._suspended.pop(n) for n in self._resolver.woken() if n in self._suspended
            ]
        return bool(self._resumable)

    def suspend(self, attempt: Attempt, report: Yielded) -> None:
        node, graph = attempt.node, self._graph
        course = self.courses.setdefault(attempt, _Course())
        course.awaited, course.has_side_effect = [], bool(report.side_effect)
        known, error, must_wait = len(graph.order), report.error, False
        self.can_resume()  # so that no earlier waking is taken for this one
        self._resolver.woken()
        try:
            course.awaited = graph.nodes_for(report.tasks)
            must_wait = self._resolver.add_yielded(node, course.awaited)
            if graph.ownership.may_append(node):
                _refuse_second_appender(graph, node, course.awaited)
        except GraphError as failure:
            error = str(failure)
        if error:
            course.cut = Cut(verdicts.failed(error))
        else:
            put_near(graph.order[known:], node)
            course.nodes += course.awaited
        if must_wait and not error:
            self._suspended[node] = attempt
        else:
            self._resumable.append(attempt)

    def end(self, attempt: Attempt) -> tuple[YieldedWork, Cut | None]:
        course = self.courses.pop(attempt, None)
        if course is None:
            return NOTHING_YIELDED
        was_waiting = self._suspended.pop(attempt.node, None) is not None or attempt in self._resumable
        self._resumable = [other for other in self._resumable if other is not attempt]
        cut = course.cut or (Cut(None, may_begin_again=True) if was_waiting else None)
        if cut and course.has_side_effect:
            cut = cut._replace(may_begin_again=False)
        return YieldedWork(course.nodes, course.inputs), cut

    def release_reads(self) -> bool:
        """An idle run holds nothing that another may be waiting for. True if any attempt had read locks."""
        keys = [a.node.key for a in self.courses if self._checkpoints.reads_of(a.node.key)]
        for key in keys:
            self._checkpoints.set_reads(key, [])
        return bool(keys)

    def resume_next(self, catch_up: Callable[[], None]) -> Attempt | None:
        """`catch_up` takes in what other runs have changed."""
        for attempt in self._resumable:
            course = self.courses[attempt]
            if not (self._claims.can_start(attempt.needs) and attempt.executor.can_resume(attempt.name)):
                continue
            course.cut = course.cut or self._cut(attempt, course)
            if course.cut or self._lock_yielded(attempt, course, catch_up):
                self._resumable.remove(attempt)
                self._attempts.resume(attempt, abandon=course.cut is not None)
                return attempt
        return None

    def _cut(self, attempt: Attempt, course: _Course) -> Cut | None:
        node = attempt.node
        if failure := failure_among(course.awaited):
            return Cut(verdicts.blocked_by(failure))
        runs_anyway = node.traits.is_adapted and node.need is CALLED
        for other in (*sources_of(course.awaited), *course.awaited):  # a wrapper too may have to wait
            verdict = other.verdict
            assert verdict is not None and node.verdict is not None
            if not other.is_available or (verdict.holds_dependants and not runs_anyway):
                return Cut(verdicts.without_yielded(node.verdict, other.label, verdict, node.is_complete))
        if not self._resolver.is_current(
            node
        ):  # what it has read so far may have been rebuilt while it waited
            self._resolver.confirm(node)
            read = {**attempt.inputs[0], **course.inputs}
            for source in sources_of(node.deps):
                if source.key in read and source.passes_on() != read[source.key]:
                    return Cut(verdicts.overtaken(source.label), may_begin_again=True)
        return None

    def _lock_yielded(self, attempt: Attempt, course: _Course, catch_up: Callable[[], None]) -> bool:
        """Take read locks on what the task yielded, and note those inputs as they are now."""
        checkpoints, claims, key, demand = (
            self._checkpoints,
            self._claims,
            attempt.node.key,
            attempt.needs.demand,
        )
        former = checkpoints.reads_of(key)
        new = reads_of(course.awaited if former else attempt.node.deps)
        ticket = attempt.tickets[0]._replace(reads=[*former, *new])
        checkpoints.set_reads(key, ticket.reads)
        if not (checkpoints.has_locked(new) and claims.is_reserved(demand)):
            if checkpoints.is_free(ticket):
                nodes = self._graph.nodes
                claims.checkpoint(
                    [t for k, t in checkpoints.tickets.items() if nodes[k].phase is not DECIDED], demand
                )
            if not checkpoints.is_free(ticket) or not claims.is_reserved(demand):
                checkpoints.set_reads(key, former)
                return False
        catch_up()
        sources = sources_of(course.awaited)
        self._graph.observer.read_fully(sources)
        course.inputs.update(inputs_of(sources))
        return True


NOTHING_YIELDED = (YieldedWork(), None)


def _refuse_second_appender(graph: Graph, node: Node, awaited: list[Node]) -> None:
    """A failure puts the file back as it was, which would undo the other's work too."""
    stack, seen = list(awaited), set(awaited)
    while stack:
        other = stack.pop()
        if other.phase is not DECIDED and other is not node:
            shared = next((address for address in other.addresses if address in node.addresses), None)
            is_merely_missed = node.traits.shares_paths and not graph.ownership.may_append(
                other
            )  # and redone
            if shared and other.need is CALLED and not is_merely_missed:
                raise GraphError(
                    f"{node.label} yields {other.label}, and both write {shared}. Return it from requires() instead."
                )
            stack += [dep for dep in other.deps if dep not in seen]
            seen.update(other.deps)
