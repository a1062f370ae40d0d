"""The order of deciding: each task is judged once its requirements are decided."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tidewheel._core.garbage import long_lived
from tidewheel._core.tracebacks import describe
from tidewheel.engine.decide import verdict as verdicts
from tidewheel.engine.decide.case import Comparison
from tidewheel.engine.decide.facts import (
    OtherRuns,
    changed_requirement,
    gather_comparison,
    gather_facts,
    gather_obstacles,
    lacking_for,
)  # fmt: skip
from tidewheel.engine.decide.verdict import Question, is_unchanged, judge, unchanged
from tidewheel.engine.decide.wording import Wording
from tidewheel.engine.graph import adoption, edited_inputs, times
from tidewheel.engine.graph.links import needed_by
from tidewheel.engine.graph.node import (
    AWAITING,
    CALLED,
    DECIDED,
    NEW,
    NOTHING,
    REACHED,
    RUNNABLE,
    Node,
    inputs_of,
    sources_of,
)  # fmt: skip
from tidewheel.engine.graph.order import cycle_error
from tidewheel.engine.graph.request import Request
from tidewheel.engine.graph.resources import demand_of, read_capacities
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Mark
from tidewheel.engine.reasons import FAILURES, State, Verdict
from tidewheel.errors import LedgerError
from tidewheel.task import Task

if TYPE_CHECKING:
    from tidewheel.engine.decide.trying import Trying

_UP_TO_DATE = (State.RAN, State.FRESH)
_FRESH, _HELD_UP = State.FRESH, (State.HELD, State.WAITING)
_COMPARISON, _OBSTACLES = Question.COMPARISON, Question.OBSTACLES
_FOR_THE_DRIVER = (State.WILL_RUN, State.RUNNING, State.FAILED)


class Resolver:
    """A run or a plan drives it. `on_admitted` is called when new tasks have been seen, and none is decided."""

    def __init__(
        self,
        graph: Graph,
        others: OtherRuns,
        on_admitted: Callable[[], object] = lambda: None,
        trial: "Trying | None" = None,
    ) -> None:
        self.capacities = read_capacities()
        self.decided = 0
        self._graph = graph
        self._others = others
        self._trial = trial
        self._on_admitted = on_admitted
        self._wording = Wording(graph)
        self._todo: deque[Node] = deque()
        self._woken: list[Node] = []
        self._lost_yields: dict[Node, str] = {}
        self._given_up: set[str] = set()
        self._epoch = 0
        """Counts the events that outdate the verdicts on tasks which have not started yet."""
        self._is_disturbed = False
        self._is_stopping = False

    # Adding tasks

    def request(self, request: Request) -> list[Node]:
        """Gives the tasks at which rule A starts."""
        graph = self._graph
        graph.request = request
        graph.records.force(task.task_id for task in request.forced)
        with long_lived():
            roots = graph.nodes_for(request.tasks)
            self._admit([*roots, *graph.nodes_for([*request.forced, *request.examined])], reached=roots)
            if request.with_missing:
                self._force_what_is_gone(
                    [s for node in graph.nodes_for(request.forced) for s in needed_by(node)]
                )
        return roots

    def _force_what_is_gone(self, nodes: list[Node]) -> None:
        """Before anything is decided on their absence. One that was never made may be a gap, which takes a verdict."""
        while nodes := [node for node in dict.fromkeys(nodes) if _can_be_made_again(node)]:
            for node in nodes:
                self._graph.demand(node)
                self._force(node)
            self._reopen_all(nodes)
            self._admit(nodes)
            nodes = [source for node in nodes for source in needed_by(node)]

    def _force(self, node: Node) -> None:
        self._graph.records.force([node.key])
        self._graph.records.add_mark(node, Mark.FORCED)

    def examine(self, tasks: Sequence[Task]) -> None:
        self._admit(self._graph.nodes_for(tasks))

    def _admit(self, nodes: Sequence[Node], reached: Sequence[Node] = (), only_new: bool = False) -> None:
        graph = self._graph
        graph.inspect()
        self._reopen_all(graph.reach(reached, only_new))
        added = graph.grow(nodes)
        for node in added:
            if node.traits.has_resources and not node.seen.complete and not node.is_external:
                demand_of(node, self.capacities)
        graph.require_home_for(added)
        self._on_admitted()
        if graph.is_deep:
            for node in added:
                if node.record is None and node.seen.complete and self._may_adopt_early(node):
                    adoption.adopt(graph, node)
        self._todo += added

    def _may_adopt_early(self, node: Node) -> bool:
        if node.marks or node.seen.error or node.requires_error:
            return False
        sources, others = sources_of(node.deps), self._others
        if others.are_writing and any(
            others.claimant(n.key, n.addresses) or others.stuck(n.key, n.addresses) for n in (node, *sources)
        ):
            return False
        if node.is_boundary and (others.are_writing or self._is_disturbed):
            return False  # the missing requirement may only have been under rebuild
        return node.is_external or not (
            self._graph.ownership.other_writer(node, node.seen.digests) or changed_requirement(sources)
        )

    def add_yielded(self, node: Node, yielded: list[Node]) -> bool:
        """For a running task. True if it must wait; `woken` then gives it once they are decided.

        Under rule B it calls only for those that have never been made.
        """
        epoch = self._epoch
        self._graph.add_yielded(node, yielded)
        if node.need is not CALLED:
            self._admit(yielded)
        if self._graph.request.with_missing and Mark.FORCED in node.marks:
            self._force_what_is_gone(sources_of(yielded))
        self._admit(yielded, reached=yielded, only_new=node.need is not CALLED)
        return self._wait_for(node, yielded if epoch == self._epoch else node.deps)

    def woken(self) -> list[Node]:
        if not self._woken:
            return NOTHING
        nodes, self._woken = self._woken, []
        return nodes

    # Deciding again

    def _reopen(self, node: Node) -> None:
        """Decide again a task that was passed over before anything called for it."""
        if node.phase is DECIDED and node.state not in FAILURES and not node.has_succeeded:
            node.state = node.verdict = None
            self.decided -= 1
            self.requeue(node)

    def _reopen_all(self, called: list[Node]) -> None:
        """A task that is called for late may give other outputs, so what was settled on it is decided again."""
        late = {node for node in called if node.phase is DECIDED and node.targets}
        for node in called:
            self._reopen(node)
        if late:
            self._epoch += 1
            for node in self._graph.order:
                if not late.isdisjoint(node.deps) and not node.has_succeeded:
                    late.add(node)
                    self._reopen(node)

    def requeue(self, node: Node) -> None:
        node.phase = AWAITING if node.pending else NEW
        self._todo.append(node)

    def invalidate(self, nodes: Sequence[Node], succeeded: Collection[str]) -> None:
        """Another run has changed the outputs of these tasks, and finished those whose ids are given."""
        graph = self._graph
        self._epoch += 1
        self._is_disturbed = True
        for node in nodes:
            graph.records.withdraw(node)
            if node.key in succeeded and node.phase is not DECIDED and not graph.records.is_forced_here(node):
                graph.records.set_succeeded(node, node.has_nothing_to_show or node.traits.own_complete)
        graph.refresh(nodes)
        for node in nodes:
            if node.phase is not DECIDED and node.seen.complete:
                graph.release(node)
            elif node.state is State.FRESH and not node.seen.complete and node.need in (REACHED, CALLED):
                self._reopen(node)

    def outdate(self) -> None:
        """Have the tasks that have not started yet judged again."""
        self._epoch += 1

    def give_up_rebuilding(self, family: str) -> None:
        self._given_up.add(family)
        self.outdate()

    def is_current(self, node: Node) -> bool:
        """Whether nothing has happened since its verdict that could change it."""
        return node.judged_at == self._epoch

    def confirm(self, node: Node) -> None:
        node.judged_at = self._epoch

    def share_verdict(self, node: Node, batch: Node) -> None:
        batch.verdict, batch.judged_at = node.verdict, node.judged_at

    def stop(self) -> None:
        """From now on no task is runnable."""
        self._is_stopping = True

    # Deciding

    @property
    def has_work(self) -> bool:
        return bool(self._todo)

    def advance(self) -> Iterator[Node]:
        """Decide all that can be decided now, and give each task whose verdict the driver must act on.

        It will run, another run has it, it failed, it is to be checked, or it is external and late. It then
        waits for `settle` or `requeue`.
        """
        todo = self._todo
        while todo:
            node = todo.popleft()
            if node.phase is not NEW or ((node.deps or node.pending) and self._wait_for(node, node.deps)):
                continue
            verdict = (
                unchanged(node.record) if node.record and self._is_unchanged(node) else self._judge(node)
            )
            if verdict is None:
                continue
            is_late = node.is_external and verdict.state is State.WAITING
            if verdict.state in _FOR_THE_DRIVER or verdict.is_unchecked or is_late:
                node.verdict, node.phase, node.judged_at = verdict, RUNNABLE, self._epoch
                yield node
            else:
                self.settle(node, verdict)

    def _wait_for(self, node: Node, deps: Iterable[Node]) -> bool:
        for dep in deps:
            if dep.phase is not DECIDED:
                node.pending += 1
                if dep.waiters is NOTHING:
                    dep.waiters = []
                dep.waiters.append(node)
        if node.pending and node.phase is NEW:
            node.phase = AWAITING
        return node.pending > 0

    def settle(self, node: Node, verdict: Verdict) -> None:
        node.verdict, node.state, node.phase = verdict, verdict.state, DECIDED
        self.decided += 1
        if node.deps is not node.required and node.state in _HELD_UP:  # stopped at a yield
            _show_what_is_lacking(node)
        if node.has_succeeded and node.traits.may_edit_inputs:
            for source in edited_inputs.affected_by(self._graph, node):
                source.verdict = source.verdict and self._with_edits(source, source.verdict)
        if node.waiters:
            waiters, node.waiters = node.waiters, NOTHING
            for waiter in waiters:
                waiter.pending -= 1
                if waiter.pending:
                    continue
                if waiter.phase is AWAITING:
                    self.requeue(waiter)
                elif waiter.phase is RUNNABLE:
                    self._woken.append(waiter)

    def _with_edits(self, node: Node, verdict: Verdict) -> Verdict:
        edits = self._graph.records.has_notes() and self._graph.ownership.reworked(node)
        return verdict._replace(stand_ins={**(verdict.stand_ins or {}), **edits}) if edits else verdict

    def _is_unchanged(self, node: Node) -> bool:
        """Whether `is_unchanged` applies and holds. It is most of what a run with nothing to do does."""
        record, seen, traits, graph = node.record, node.seen, node.traits, self._graph
        if record is None or not seen.complete or not node.is_expanded or node.need is CALLED:
            return False
        if node.marks or node.requires_error or traits.own_complete or self._others.are_writing:
            return False
        if record.stamps != seen.stamps or record.addresses != node.addresses:  # the record is to be amended
            return False
        for dep in node.deps:
            if dep.state not in _UP_TO_DATE or not dep.seen.complete or dep.traits.is_wrapper:
                return False
            if dep.record is not None and dep.record.is_provisional:
                return False
        if node.links or (
            traits.is_timed
            and (timing := times.timing(node))
            and (timing.due or timing.partial or timing.provisional_until)
        ):
            return False
        if traits.checks and (record.rejection or record.checks != graph.checks_of(node)):
            return False
        if not graph.reads.are_as_recorded(node):
            return False
        # A requirement may have written a shared output since it was seen.
        return graph.ownership.shared.isdisjoint(node.addresses) and is_unchanged(
            record, seen.digests, inputs_of(node.deps), graph.code_of(node)
        )

    def _judge(self, node: Node) -> Verdict | None:
        """None if more must be decided first. The task then comes up again."""
        graph = self._graph
        if node.traits.shares_paths and (twin := graph.ownership.twin_of(node)) and twin.has_succeeded:
            graph.observer.observe([node])
            if node.seen.complete:
                graph.release(node)
        if node.need is not CALLED and self._is_newly_called(node):
            self._todo.append(node)
            return None
        comparison = obstacles = None
        while True:
            try:
                facts = gather_facts(
                    graph, node, self._others, self._is_stopping, self._lost_yields.get(node)
                )
                if self._given_up and node.traits.family in self._given_up:
                    facts = facts._replace(is_given_up=True)
                if self._trial:
                    facts = self._trial.facts(node, facts)
                answer = judge(facts, comparison, obstacles)
                if answer is _COMPARISON:
                    comparison = self._compare(node)
                    is_as_seen = node.seen.digests is facts.digests and node.not_yet is facts.not_yet
                    if not is_as_seen or node.seen.error:
                        continue
                    answer = judge(facts, comparison)
                if answer is _OBSTACLES:
                    obstacles = self._trial.obstacles(node) if self._trial else gather_obstacles(graph, node)
                    answer = judge(facts, comparison, obstacles)
            except LedgerError:
                raise
            except Exception as error:
                return verdicts.failed(describe(error))
            if isinstance(answer, Verdict):
                return self._act_on(node, answer, comparison)
            (self._examine_yields if answer is Question.YIELDS else self._demand)(node)
            return None

    def _compare(self, node: Node) -> Comparison:
        graph = self._graph
        if not graph.is_deep:
            graph.observer.read_fully([node, *sources_of(node.deps)])
        if node.traits.may_wait:
            graph.ask_not_yet(node)
        comparison = gather_comparison(graph, node)
        return self._trial.comparison(node, comparison) if self._trial else comparison

    def _is_newly_called(self, node: Node) -> bool:
        """A requirement's run may have made the task incomplete."""
        graph, traits = self._graph, node.traits
        if traits.is_wrapper or node.seen.error or any(dep.state in FAILURES for dep in node.deps):
            return False
        if self._others.are_writing and self._others.claimant(node.key, node.addresses):
            return False
        depends_on_inputs = traits.own_complete or not graph.ownership.shared.isdisjoint(node.addresses)
        if depends_on_inputs and any(source.has_succeeded for source in sources_of(node.deps)):
            graph.observer.observe([node])
        if node.need is not REACHED or node.seen.complete:
            return False
        self._admit([node], reached=[node])
        return node.need is CALLED

    def _act_on(self, node: Node, verdict: Verdict, comparison: Comparison | None) -> Verdict:
        state = verdict.state
        if not comparison:
            verdict = self._with_edits(node, verdict)
        if state is _FRESH and node.seen.complete:
            if comparison and not (node.is_boundary and node.record is None):
                adoption.bring_up_to_date(self._graph, node, comparison.stand_ins, comparison.keeps_old_code)
            elif node.is_external and self._graph.is_deep:
                adoption.bring_up_to_date(self._graph, node, {})
        elif state in _HELD_UP and not node.traits.is_wrapper:
            _show_what_is_lacking(node)
        return self._wording.named(node, verdict)

    def _examine_yields(self, node: Node) -> None:
        assert node.record is not None
        tasks, lost = self._graph.loader.yields_of(node.task, node.record)
        if lost:
            self._lost_yields[node] = lost
        yielded = self._graph.nodes_for(tasks)
        self._graph.add_yielded(node, yielded)
        self._admit(yielded)
        self._todo.append(node)

    def _demand(self, node: Node) -> None:
        graph = self._graph
        lacking = [source for source in lacking_for(node) if not source.is_awaited]
        for source in lacking:
            graph.demand(source)
            if Mark.FORCED in node.marks and (source.has_nothing_to_show or graph.request.with_missing):
                self._force(source)
        self._reopen_all(lacking)
        self._admit(lacking)
        if not self._wait_for(node, lacking):
            self._todo.append(node)

    def refuse_cycle(self) -> None:
        """With nothing left to do, a task that is still undecided waits on itself through a yield."""
        node = next((node for node in self._graph.order if node.phase is not DECIDED), None)
        path: dict[Node, None] = {}
        while node is not None and node not in path:
            path[node] = None
            node = next((dep for dep in node.deps if dep.phase is not DECIDED), None)
        if node is not None:
            raise cycle_error(list(path)[list(path).index(node) :])


def _show_what_is_lacking(node: Node) -> None:
    """Missing outputs that were only noted matter after all, since this task is held or waits."""
    stack = list(sources_of(node.deps))
    while stack:
        source = stack.pop()
        if source.verdict and source.verdict.if_needed:
            source.verdict = verdicts.when_needed(source.verdict)
            source.state = source.verdict.state
            stack += sources_of(source.deps)


def _can_be_made_again(node: Node) -> bool:
    if node.record is None or node.seen.complete or node.is_external or node.has_succeeded:
        return False
    timing = times.timing(node)
    return Mark.FORCED not in node.marks and node.need is not CALLED and not (timing and timing.missed)
