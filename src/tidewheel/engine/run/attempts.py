"""The attempts under way, the executors that make them, and how much room is left for more."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel._core.struct import Struct
from tidewheel.engine.executors.base import Executor, Work
from tidewheel.engine.graph.links import inputs_now
from tidewheel.engine.graph.node import DECIDED, Node, sources_of
from tidewheel.engine.graph.resources import Amounts, total
from tidewheel.engine.graph.traits import PROCESS, THREAD
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.run.ready import Needs
from tidewheel.engine.safety.checkpoints import Ticket
from tidewheel.engine.worker.messages import Report, Said

if TYPE_CHECKING:
    from tidewheel.engine.safety import trash


class YieldedWork(Struct):
    """What an attempt yielded, and what each of those passed on when it went on."""

    nodes: Sequence[Node] = ()
    inputs: dict[str, str | None] | None = None


class Attempt:
    """The first node is the task that runs; any others are the members of its batch. Each has a ticket."""

    is_running = True
    """False while it waits at a yield."""
    may_append = False

    def __init__(
        self, nodes: list[Node], tickets: list[Ticket], executor: Executor, needs: Needs, clock_offset: float
    ):
        self.nodes = nodes
        self.node = nodes[0]
        self.tickets = tickets
        self.name = tickets[0].intent.name
        self.executor = executor
        self.needs = needs
        self.holding = needs.demand
        self.began_ns = time.time_ns()
        self.started = self.began_ns / 1e9 + clock_offset
        self.only_checks = tickets[0].intent.only_checks
        self.made = clock.now() if nodes[0].traits.has_period else None
        self.inputs = list(map(inputs_now, nodes))
        self.kept: list[dict[int, trash.Kept]] = []
        """For each ticket, the old outputs that are in the trash."""
        self.said: dict[str, Any] = {}


class Attempts:
    def __init__(
        self, settings: Settings, graph: Graph, presence: Callable[[], Callable[[], object]],
        on_said: Callable[[Said], object],
    ) -> None:  # fmt: skip
        self.mutex = threading.RLock()
        """Held by the loop, except while a task runs in the loop's own thread."""
        self.are_on_a_cluster = bool(settings.executor)
        self._is_capturing = False
        self._settings = settings
        self._graph = graph
        self._presence = presence
        self._on_said = on_said
        self._by_name: dict[str, Attempt] = {}
        self._running = {THREAD: 0, PROCESS: 0}
        self._appending: set[str] = set()
        self._executors: dict[str, Executor] = {}
        self._chosen: dict[tuple[str, bool], Executor] = {}
        self._cleanup = ExitStack()
        self._clock_offset = clock.now() - time.time()

    def __iter__(self) -> Iterator[Attempt]:
        return iter(list(self._by_name.values()))

    def get(self, name: str) -> Attempt | None:
        return self._by_name.get(name)

    @property
    def any_running(self) -> bool:
        return any(self._running.values())

    # An attempt's course

    def begin(self, nodes: list[Node], tickets: list[Ticket], needs: Needs, timeout: float) -> Attempt:
        executor = self._chosen.get((needs.lane, not timeout)) or self._executor_for(needs.lane, timeout)
        attempt = Attempt(nodes, tickets, executor, needs, self._clock_offset)
        self._by_name[attempt.name] = attempt
        self._running[needs.lane] += 1
        node, ownership = attempt.node, self._graph.ownership
        if (ownership.shared or node.traits.own_complete) and ownership.may_append(node):
            attempt.may_append = True
            self._appending.update(attempt.node.addresses)
        return attempt

    def pause(self, attempt: Attempt) -> None:
        attempt.is_running = False
        self._running[attempt.needs.lane] -= 1

    def resume(self, attempt: Attempt, abandon: bool) -> None:
        attempt.is_running, attempt.holding = True, attempt.needs.demand
        self._running[attempt.needs.lane] += 1
        attempt.executor.resume(attempt.name, abandon)

    def give_back(self, attempt: Attempt, amounts: Amounts) -> None:
        attempt.holding = {name: max(0, n - amounts.get(name, 0)) for name, n in attempt.holding.items()}

    def end(self, attempt: Attempt) -> None:
        self._running[attempt.needs.lane] -= attempt.is_running
        del self._by_name[attempt.name]
        if attempt.may_append:
            self._appending.difference_update(attempt.node.addresses)

    def count_success(self, attempt: Attempt, seconds: float) -> None:
        for node in attempt.nodes:
            node.seconds = seconds

    def count_failure(self, attempt: Attempt) -> int:
        failures = attempt.node.failures + 1
        for node in attempt.nodes:
            node.failures = failures
        return failures

    # Room

    def slots(self, lane: str) -> int:
        if self._settings.executor:
            return self._executor_for(lane, 0).slots
        return self._settings.threads if lane == THREAD else self._settings.workers

    def has_room(self, lane: str) -> bool:
        if self._settings.executor and not self._executors:
            self.slots(
                lane
            )  # before any claim: a script that starts a run when workers import it would wait for that
        return not self._running[lane] or self._running[lane] < self.slots(lane)

    def has_backlog_room(self) -> bool:
        """For a quick attempt that needs only a worker. It would start even if another failed first."""
        executor = self._chosen.get((PROCESS, True))
        if executor is None or self._settings.fail_fast:
            return False
        return self._running[PROCESS] < executor.slots + executor.backlog

    def held(self) -> dict[str, float]:
        return total(attempt.holding for attempt in self._by_name.values() if attempt.is_running)

    def is_running_at(self, addresses: Sequence[str]) -> bool:
        return any(a.is_running and not set(addresses).isdisjoint(a.node.addresses) for a in self)

    def is_being_appended_to(self, addresses: Sequence[str]) -> bool:
        return bool(self._appending) and not self._appending.isdisjoint(addresses)

    # Executors

    def _executor_for(self, lane: str, timeout: float) -> Executor:
        settings = self._settings
        if settings.executor:
            kind = "cluster"
        elif lane == THREAD:
            kind = "threads"
        else:
            kind = "pool" if settings.workers > 1 or timeout else "inline"
        if kind not in self._executors:
            self._executors[kind] = self._make_executor(kind)
        executor = self._chosen[lane, not timeout] = self._executors[kind]
        return executor

    def _make_executor(self, kind: str) -> Executor:
        settings, graph = self._settings, self._graph
        if kind == "pool":
            from tidewheel.engine.executors.pool import PoolExecutor

            return PoolExecutor(
                settings, self._presence(), lambda: graph.nodes, lambda: self._make_executor("inline")
            )
        if kind == "cluster":
            from tidewheel.engine.executors.dask.executor import DaskExecutor

            has_script = any(
                traits.cls.code_class().__module__ == "__main__" for traits in graph.traits.values()
            )
            return DaskExecutor(settings, self._presence(), self._samples(), has_script)
        from tidewheel.engine.executors.local import InlineExecutor, ThreadExecutor
        from tidewheel.engine.worker.capture import Capture
        from tidewheel.engine.worker.children import drop_tag

        if not self._is_capturing:
            self._is_capturing = True
            self._cleanup.enter_context(Capture())
            self._cleanup.callback(drop_tag)
        if kind == "threads":
            return ThreadExecutor(settings.state_dir, settings.threads)
        return InlineExecutor(settings.state_dir, self._on_said, self.mutex)

    def _samples(self) -> list[Work]:
        nodes: dict[type, Node] = {}
        for node in self._graph.order:
            if (
                node.phase is not DECIDED
                and node.traits.has_body
                and not (node.is_external or node.seen.error)
            ):
                nodes.setdefault(node.traits.cls, node)
        return [
            Work(
                node.task, self._graph.code_of(node), node.targets,
                [t for s in sources_of(node.deps) if s.is_external and s.seen.complete for t in s.targets],
            )
            for node in nodes.values()
        ]  # fmt: skip

    def collect(self, timeout: float) -> Iterator[Report]:
        """What has happened, waiting at most `timeout` for something to."""
        executors = list(self._executors.values())
        deadlines = [deadline for executor in executors if (deadline := executor.next_deadline()) is not None]
        timeout = max(0.0, min([timeout, *(deadline - clock.monotonic() for deadline in deadlines)]))
        waitables: list[Any] = [thing for executor in executors for thing in executor.waitables()]
        if waitables and self.any_running:
            from tidewheel.engine.executors.waiting import wait

            wait(waitables, timeout)
        elif timeout:
            clock.sleep(timeout)
        for executor in executors:
            yield from executor.collect()

    def collect_after(self, attempt: Attempt) -> Sequence[Report]:
        """If the attempt's step was made in this very thread: its end, and what threads did meanwhile."""
        if attempt.executor is not self._executors.get("inline"):
            return ()
        reports = attempt.executor.collect()
        return [*reports, *self.collect(0)] if self._running[THREAD] else reports

    def close(self) -> None:
        with self._cleanup:
            for executor in self._executors.values():
                executor.close()

    def stop(self) -> list[Executor]:
        """End every attempt. Gives the executors in which some go on."""
        with self._cleanup:
            return [executor for executor in self._executors.values() if not executor.stop()]
