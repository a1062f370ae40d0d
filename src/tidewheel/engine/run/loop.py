"""The loop of a run: decide, start, collect, and wait for other runs."""

import threading
from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from tidewheel import clock
from tidewheel._core.lazy_attribute import lazy_attribute
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import describe
from tidewheel.engine.decide import verdict as verdicts
from tidewheel.engine.decide.resolver import Resolver
from tidewheel.engine.events import Findings, Listener, findings_of, report_on
from tidewheel.engine.executors.base import Executor
from tidewheel.engine.graph import times
from tidewheel.engine.graph.node import CALLED, Node, sources_of
from tidewheel.engine.graph.order import sort_by_priority
from tidewheel.engine.graph.request import Request
from tidewheel.engine.graph.resources import demand_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Mark
from tidewheel.engine.reasons import State, Verdict
from tidewheel.engine.run import leftovers
from tidewheel.engine.run.attempts import Attempt, Attempts
from tidewheel.engine.run.claims import BATCH_SECONDS, Claims
from tidewheel.engine.run.interrupts import Interrupts
from tidewheel.engine.run.ready import Needs, ReadyQueues, batch_of, needed_by_missing, spread_priorities
from tidewheel.engine.run.yields import NOTHING_YIELDED, Cut, Yields
from tidewheel.engine.safety.checkpoints import POLL_SECONDS, Checkpoints
from tidewheel.engine.worker.messages import RESOURCES, Ended, Report, Said, Yielded, is_for_people
from tidewheel.errors import LedgerError
from tidewheel.event import Event
from tidewheel.running import UNHEARD, attempts_in_process

if TYPE_CHECKING:
    from tidewheel.engine.decide.trying import Trying
    from tidewheel.engine.run.commit import Commit

_EXTERNAL_POLL_SECONDS = 5.0
_LARGE_BATCH = 64
_EVENTS = {Outcome.TIMED_OUT: Event.TIMEOUT, Outcome.CRASHED: Event.PROCESS_FAILURE}
_WILL_RUN, _RAN = State.WILL_RUN, Outcome.RAN


class RunLoop:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        listener: Listener,
        command: str,
        run: str | None = None,
        trial: "Trying | None" = None,
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._listener = listener
        self._trial = trial
        graph = self._graph = trial.graph if trial else Graph(settings, ledger)
        checkpoints = self._checkpoints = Checkpoints(graph, command, listener.trashed, run=run)
        self._locks = checkpoints.locks
        self._resolver = Resolver(graph, self._locks, self._on_admitted, trial)
        self._attempts = Attempts(
            settings, graph, lambda: ledger.worker_presence(checkpoints.run), self._on_said
        )
        self._claims = Claims(graph, checkpoints, self._attempts, self._resolver.capacities, trial)
        self._yields = Yields(graph, self._resolver, self._attempts, self._claims, checkpoints)
        self._interrupts = Interrupts()
        self._ready = ReadyQueues()
        self._parked: list[Node] = []
        """Until another run, or another attempt that appends to the same file, lets go."""
        self._timers: list[tuple[float, int, Node]] = []
        self._last_progress: dict[str, float] = {}
        self._notes: list[str] = []
        self._failed_rebuilds: Counter[str] = Counter()
        """In a row, by family."""
        self._prioritised = 0
        self._has_priorities = False
        self._last_look = self._last_total = float("-inf")
        self._succeeded = self._total = 0
        self._give_up_waiting = clock.monotonic() + settings.wait
        self._is_stopping = self._is_looping = False
        ledger.on_lost = self._stop_inline_task

    def run(self, request: Request) -> Findings:
        graph, checkpoints = self._graph, self._checkpoints
        with self._interrupts, self._attempts.mutex:
            try:
                checkpoints.begin()
                checkpoints.look()
                graph.records.reload()
                roots = self._resolver.request(request)
                if request.forced:  # only now, so that a broken graph leaves nothing forced
                    with self._ledger.transaction():
                        self._ledger.add_marks(leftovers.forced_marks(graph.nodes_for(request.forced)))
                self._is_looping = True
                self._loop()
                if self._trial:
                    self._resolver.examine(self._trial.further())
                    self._loop()
                self._claims.close()
                self._attempts.close()
                findings = findings_of(graph, roots, checkpoints.run, checkpoints.announced, self._notes)
                leftovers.remember(graph, findings)
                checkpoints.close(leftovers.summary(graph, findings))
            except BaseException as error:
                self._abort(error)
                raise
            finally:
                self._is_looping = False
        return findings

    @lazy_attribute
    def _commit(self) -> "Commit":
        from tidewheel.engine.run.commit import Commit  # a run with nothing to do needs none of the trash

        return Commit(self._graph, self._checkpoints)

    def _stop_inline_task(self) -> None:
        """The loop notices by itself that the ledger is lost, unless it has let go of the mutex for a task."""
        with self._attempts.mutex:
            if self._is_looping:
                for context in attempts_in_process:
                    context.cancelled = context.cancelled or self._attempts.get(context.name) is not None
                self._interrupts.send()

    def _abort(self, error: BaseException) -> None:
        self._claims.close()
        lingering = self._attempts.stop()
        if lingering:  # the claim stays, and the run counts as alive, for as long as they may write
            threading.Thread(target=self._leave_after, args=(lingering,), daemon=True).start()
            return
        try:
            self._checkpoints.abort(Findings(self._graph.order).counts(), error)
        except (LedgerError, OSError):
            pass  # the claim stays, and the next run settles it
        finally:
            self._checkpoints.leave()

    def _leave_after(self, executors: list[Executor]) -> None:
        for executor in executors:
            executor.join()
        self._checkpoints.leave()

    # The loop

    def _loop(self) -> None:
        resolver, ready, yields = self._resolver, self._ready, self._yields
        while True:
            self._interrupts.check()
            if self._locks.has_changes:
                self._catch_up()
            # In a large batch, deciding many tasks in a row is cheaper than deciding one between any two runs.
            tickets, first = self._checkpoints.tickets, ready.first()
            if len(tickets) < _LARGE_BATCH or self._has_priorities or not first or first.key not in tickets:
                self._decide()
            if yields.courses and yields.can_resume() and (attempt := yields.resume_next(self._catch_up)):
                self._collect_after(attempt)
            elif chosen := ready.pop(self._claims.can_start):
                self._start(*chosen)
            elif resolver.has_work:
                self._decide()
            elif self._attempts.any_running or ready or self._parked or self._timers or yields.can_resume():
                self._wait()
            else:
                return resolver.refuse_cycle()

    def _wait(self) -> None:
        checkpoints, claims = self._checkpoints, self._claims
        self._ledger.confirm()
        idle = not self._attempts.any_running
        on_others = bool(
            self._parked or (self._ready and self._locks.resources) or (idle and self._yields.can_resume())
        )
        if idle:  # hold nothing that another run may be waiting for
            if self._yields.release_reads() or claims.holds_more_than_it_uses():
                claims.checkpoint([])
            if on_others and (other := self._locks.any_holder()):
                self._listener.waiting(f"run {other}, which holds what this run needs")
        timeout = POLL_SECONDS if on_others else BATCH_SECONDS
        if self._timers:
            until_timer = self._timers[0][0] - clock.monotonic()
            timeout = until_timer if idle and not on_others else min(timeout, until_timer)
        nothing_happened = True
        for report in self._attempts.collect(timeout):
            nothing_happened = nothing_happened and isinstance(report, Said)
            self._on_report(report)
        now = clock.monotonic()
        if (
            nothing_happened
            and claims.holds_more_than_it_uses()
            and now - checkpoints.last_checkpoint >= BATCH_SECONDS
        ):
            claims.checkpoint([])
        if on_others and now - self._last_look >= POLL_SECONDS / 2:
            self._last_look = now
            checkpoints.look()
            while self._parked:
                self._resolver.requeue(self._parked.pop())
        while self._timers and self._timers[0][0] <= now:
            node = heappop(self._timers)[2]
            if node.is_external:
                self._graph.observer.observe([node], read=self._graph.is_deep)
            self._resolver.requeue(node)

    def _on_admitted(self) -> None:
        self._checkpoints.look()
        self._catch_up()
        self._listener.planned(len(self._graph.order))

    def _catch_up(self) -> None:
        """Look again at whatever other runs have changed."""
        if not self._locks.has_changes:
            return
        graph, (changed, succeeded) = self._graph, self._locks.take_changes()
        nodes = {node for key in changed if (node := graph.nodes.get(key))} | graph.ownership.touched_by(
            changed
        )
        graph.records.reload()
        if stale := [n for n in nodes if not self._checkpoints.is_active(n.key) and not n.traits.is_wrapper]:
            self._checkpoints.void(node.key for node in stale)
            self._resolver.invalidate(stale, succeeded)

    # Acting on verdicts

    def _decide(self) -> None:
        for node in self._resolver.advance():
            verdict = node.verdict
            assert verdict is not None
            if verdict.state is _WILL_RUN or (verdict.is_unchecked and not self._is_stopping):
                self._queue(node)
            elif verdict.state is State.RUNNING:
                self._parked.append(node)
            elif verdict.state is State.WAITING and node.is_external:
                self._wait_for_external(node, verdict)
            else:
                self._settle([node], verdict)

    def _wait_for_external(self, node: Node, verdict: Verdict) -> None:
        remaining = self._give_up_waiting - clock.monotonic()
        if remaining <= 0 or self._is_stopping:
            return self._resolver.settle(node, verdict)
        self._listener.waiting(f"{node.label}, which is made elsewhere")
        return self._come_back_to(node, min(remaining, _EXTERNAL_POLL_SECONDS, self._settings.wait / 20))

    def _come_back_to(self, node: Node, delay: float) -> None:
        heappush(self._timers, (clock.monotonic() + delay, node.rank, node))

    def _queue(self, node: Node) -> None:
        task, traits = node.task, node.traits
        try:
            if self._trial and not node.is_to_be_checked:
                self._trial.relocate(node)
            if self._prioritised < len(self._graph.order):
                self._prioritise()
            demand = (
                demand_of(node, self._resolver.capacities) if traits.has_resources or task.resources else {}
            )
            # A rebuild of history must not keep today's work waiting.
            lateness = 0 if node.need is CALLED else 1 if node in self._needed_by_missing else 2
            self._ready.push(
                node,
                traits.lane(task),
                demand,
                batch_of(node) if traits.batchable and not node.is_to_be_checked else None,
                lateness,
            )
        except Exception as error:
            self._settle([node], verdicts.failed(describe(error)))

    @lazy_attribute
    def _needed_by_missing(self) -> set[Node]:
        return needed_by_missing(self._graph.order)

    def _prioritise(self) -> None:
        order, start = self._graph.order, self._prioritised
        self._prioritised = len(order)
        self._has_priorities |= spread_priorities(order[start:])
        if self._has_priorities and not start:
            sort_by_priority(order)

    def _settle(self, nodes: Sequence[Node], verdict: Verdict) -> None:
        """For tasks that do not run, or whose attempt did not succeed."""
        for node in nodes:
            self._resolver.settle(node, verdict)
            if verdict.state is State.FAILED:
                self._listener.failed(report_on(node), self._resolver.decided)
        if verdict.state is State.FAILED and self._settings.fail_fast and not self._is_stopping:
            self._is_stopping = True
            self._resolver.stop()
            waiting = [*self._ready.take_all(), *self._parked, *(timer[2] for timer in self._timers)]
            self._parked, self._timers = [], []
            self._requeue(waiting)

    def _requeue(self, nodes: Sequence[Node]) -> None:
        for node in _in_the_graph(nodes):
            self._resolver.requeue(node)

    # Attempts

    def _start(self, node: Node, needs: Needs) -> None:
        graph, resolver = self._graph, self._resolver
        is_too_late = node.traits.has_rules and (timing := times.timing(node)) and timing.missed
        if is_too_late or not resolver.is_current(node):
            return resolver.requeue(node)
        nodes = [node]
        try:
            if node.traits.batchable and not node.is_to_be_checked:
                nodes = self._gather_batch(node)
                node = nodes[0]
            may_meet_others = graph.ownership.shared or node.traits.own_complete
            if may_meet_others and self._must_wait_its_turn(node):
                return self._parked.extend(_in_the_graph(nodes))
            graph.observer.observe_again(nodes)
            if may_meet_others and node.seen.complete and graph.ownership.twin_of(node):
                return self._requeue(nodes)
            if not graph.is_deep:
                graph.observer.read_fully(sources_of(node.deps))
            if node.seen.error:
                return self._settle(nodes, verdicts.failed(node.seen.error))
            timeout = node.traits.timeout(node.task)
            tickets = self._claims.claim(nodes, needs)
        except LedgerError:
            raise
        except Exception as error:
            return self._settle(nodes, verdicts.failed(describe(error)))
        if self._locks.has_changes:
            self._catch_up()
            if not resolver.is_current(node):
                return self._requeue(nodes)
        if tickets is None:
            return self._parked.extend(_in_the_graph(nodes))

        if clock.monotonic() - self._last_total >= BATCH_SECONDS:
            self._tell_total()
        for member in nodes:
            if member.deps is not member.required and not member.is_to_be_checked:
                graph.forget_yielded(member)  # it will say afresh what it yields
        attempt = self._attempts.begin(nodes, tickets, needs, timeout)
        self._commit.note_start(attempt)
        if not attempt.only_checks:
            self._listener.started(node.task, node.verdict.reasons if node.verdict else ())
        # The outputs are probed here afterwards anyway. The attempt looks first only if that can tell more.
        traits = node.traits
        checks_outputs = len(nodes) == 1 and bool(
            traits.has_hooks or traits.own_complete or traits.checks or self._settings.executor
        )
        try:
            start = self._commit.set_aside(attempt, checks_outputs)
        except Exception as error:
            cause = f"Its old outputs could not be moved to the trash: {describe(error)}"
            return self._on_report(Ended(attempt.name, Outcome.FAILED, cause))
        if attempt.executor.hears_late:
            self._on_said(Said(attempt.name, UNHEARD, True))
        if attempt.executor.backlog and self._claims.is_quick(node, needs):
            return attempt.executor.start_quick(start, node.targets)
        attempt.executor.start(start, node.targets, timeout)
        return self._collect_after(attempt)

    def _must_wait_its_turn(self, node: Node) -> bool:
        ownership, attempts = self._graph.ownership, self._attempts
        if attempts.is_being_appended_to(node.addresses) and ownership.may_append(node):
            return True
        return ownership.is_sharing(node) and attempts.is_running_at(node.addresses)

    def _tell_total(self) -> None:
        """For whoever watches the run: how many tasks it runs at most, as far as it knows them."""
        self._last_total = clock.monotonic()
        total = self._succeeded + len(self._graph.order) - self._resolver.decided
        if total != self._total:
            self._total = total
            with self._ledger.transaction(durable=False):
                self._ledger.report_on_run(self._checkpoints.run, {"total": total})

    def _gather_batch(self, node: Node) -> list[Node]:
        others = self._ready.take_batch(node)
        nodes = [node]
        try:
            if members := [other for other in others if self._resolver.is_current(other)]:
                nodes = self._graph.merge([node, *members])
                self._resolver.share_verdict(node, nodes[0])
        finally:
            taken = set(nodes)
            self._requeue([other for other in others if other not in taken])
        return nodes

    def _collect_after(self, attempt: Attempt) -> None:
        for report in self._attempts.collect_after(attempt):
            self._on_report(report)

    def _on_said(self, said: Said) -> None:
        name, kind, value = said.name, said.kind, said.value
        if (attempt := self._attempts.get(name)) is None:
            return
        if kind == RESOURCES:
            return self._attempts.give_back(attempt, value)
        attempt.said[kind] = value
        if is_for_people(kind):
            self._listener.said(report_on(attempt.node), kind, value)
        if kind == "progress":
            if clock.monotonic() - self._last_progress.get(name, 0) <= BATCH_SECONDS:
                return
            self._last_progress[name] = clock.monotonic()
        self._checkpoints.say(name, attempt.said)

    def _on_report(self, report: Report) -> None:
        if isinstance(report, Said):
            return self._on_said(report)
        self._interrupts.check()
        self._ledger.confirm()
        attempt = self._attempts.get(report.name)
        assert attempt is not None
        if isinstance(report, Yielded):
            self._attempts.pause(attempt)
            return self._yields.suspend(attempt, report)
        self._attempts.end(attempt)
        if attempt.only_checks:
            return self._on_checked(attempt, report)
        yielded, cut = self._yields.end(attempt) if self._yields.courses else NOTHING_YIELDED
        if report.outcome is _RAN:
            if (error := self._commit.succeed(attempt, report, yielded)) is None:
                return self._succeed(attempt, report)
            report = report._replace(outcome=Outcome.FAILED, error=error)
        return self._on_failure(attempt, report, cut)

    def _on_checked(self, attempt: Attempt, ended: Ended) -> None:
        self._commit.note_check(attempt, ended)
        if ended.outcome is _RAN:
            self._claims.took(attempt.node, ended.seconds or 0.0)
            return self._resolver.requeue(attempt.node)
        self._attempts.count_failure(attempt)
        return self._settle([attempt.node], verdicts.rejected(ended.error or ended.outcome))

    def _succeed(self, attempt: Attempt, ended: Ended) -> None:
        seconds = ended.seconds or 0.0
        self._claims.took(attempt.node, seconds)
        self._attempts.count_success(attempt, seconds)
        self._succeeded += len(attempt.nodes)
        if self._failed_rebuilds and attempt.node.need is not CALLED:
            del self._failed_rebuilds[attempt.node.traits.family]
        if "note" in attempt.said:
            self._notes.append(f"{attempt.node.label}: {attempt.said['note']}")
        for node in attempt.nodes:
            assert node.verdict is not None
            verdict = verdicts.ran(node.verdict)
            self._resolver.settle(node, self._trial.ran(node, ended, verdict) if self._trial else verdict)
            self._listener.finished(node.task, seconds, self._resolver.decided)
        if attempt.may_append:  # the next one's intent must come after this
            self._checkpoints.void(self._checkpoints.tickets)

    def _on_failure(self, attempt: Attempt, ended: Ended, cut: Cut | None) -> None:
        node, nodes = attempt.node, attempt.nodes
        stuck = self._commit.fail(attempt, ended)
        error = "\n".join(text for text in (ended.error, stuck) if text)
        is_undone = not stuck and node.marks.isdisjoint((Mark.DOUBTFUL, Mark.KILLED))
        if cut and cut.may_begin_again and is_undone:
            self._graph.forget_yielded(node)
            return self._requeue(nodes)
        if cut and cut.verdict and not stuck:
            return self._settle(nodes, cut.verdict)
        if ended.outcome is Outcome.STOPPED and node.verdict and not stuck:
            self._resolver.outdate()  # the evidence on its class has changed
            if advice := next(filter(None, map(self._graph.perhaps_renamed.get, nodes)), None):
                return self._settle(nodes, verdicts.failed(advice))
            return self._settle(
                nodes, verdicts.stopped_before(node.verdict, ended.side_effect or "", node.is_complete)
            )
        if ended.outcome in _EVENTS:
            node.task.trigger_event(_EVENTS[ended.outcome], node.task, error)
        failures, delay = self._attempts.count_failure(attempt), None
        try:
            if is_undone and not self._is_stopping and failures <= node.traits.retries(node.task):
                delay = node.traits.backoff(node.task, failures)
        except Exception as unusable:  # a property may give each task another value
            error += f"\n{describe(unusable)}"
        if delay is None:
            self._count_failed_rebuild(node)
            return self._settle(nodes, verdicts.failed(error))
        self._listener.retrying(report_on(node), error, delay)
        for member in _in_the_graph(nodes):
            self._graph.forget_yielded(member)
            self._come_back_to(member, delay)
        return None

    def _count_failed_rebuild(self, node: Node) -> None:
        if node.need is not CALLED and node.seen.complete:
            family = node.traits.family
            self._failed_rebuilds[family] += 1
            if self._failed_rebuilds[family] == verdicts.FAILED_REBUILDS_IN_A_ROW:
                self._resolver.give_up_rebuilding(family)


def _in_the_graph(nodes: Sequence[Node]) -> list[Node]:
    """Without the one that was made to do a batch's work."""
    return [node for node in nodes if node.rank >= 0]
