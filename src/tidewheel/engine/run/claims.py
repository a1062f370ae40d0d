"""Gets ready tasks their locks, and claims quick tasks ahead so that many share one checkpoint."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from tidewheel import clock
from tidewheel.engine.graph.loader import reference_to
from tidewheel.engine.graph.node import CALLED, DECIDED, ONE_MISSING, RUNNABLE, Node, reads_of
from tidewheel.engine.graph.resources import Amounts, fits, total
from tidewheel.engine.graph.traits import PROCESS
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Evidence, Intent, Mode
from tidewheel.engine.run.attempts import Attempts
from tidewheel.engine.run.ready import Needs
from tidewheel.engine.safety.checkpoints import Checkpoints, Ticket, Wants
from tidewheel.errors import LedgerError

if TYPE_CHECKING:
    from tidewheel.engine.decide.trying import Trying

BATCH_SECONDS = 0.5
"""How much work is claimed at once, and how long finished work waits for its checkpoint."""
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 2048
_QUICK_SECONDS, _QUICK_SECONDS_ON_A_CLUSTER = 0.002, 0.02
_A_WORKER = Needs(PROCESS, {})
_KEEP, _HARMLESS = Mode.KEEP, Evidence.HARMLESS


class Claims:
    def __init__(
        self,
        graph: Graph,
        checkpoints: Checkpoints,
        attempts: Attempts,
        capacities: Amounts,
        trial: "Trying | None",
    ) -> None:
        self._trial = trial
        self._graph = graph
        self._checkpoints = checkpoints
        self._attempts = attempts
        self._capacities = capacities
        self._seconds: dict[type, float] = {}
        """How long an attempt of each class is expected to take, once one has been seen in this run."""
        self._quick_seconds = _QUICK_SECONDS_ON_A_CLUSTER if attempts.are_on_a_cluster else _QUICK_SECONDS
        self._batch_size = _SMALLEST_BATCH
        self._closed = threading.Event()
        self._is_watching = False

    def can_start(self, needs: Needs, node: Node | None = None) -> bool:
        if not self._attempts.has_room(needs.lane):
            if node is None or node.key not in self._checkpoints.tickets:
                return False
            return self._attempts.has_backlog_room() and self.is_quick(node, needs)
        if not needs.demand:
            return True
        taken = total([self._attempts.held(), self._checkpoints.locks.resources])
        return fits(needs.demand, taken, self._capacities)

    def is_quick(self, node: Node, needs: Needs) -> bool:
        """Whether it may wait in a worker's backlog: nothing is set aside for it, and a kill may repeat it."""
        traits = node.traits
        return (
            self._seconds.get(traits.cls, BATCH_SECONDS) < self._quick_seconds
            and node.seen is ONE_MISSING
            and needs == _A_WORKER
            and not (traits.needs_care or node.priority or traits.timeout(node.task))
            and self._graph.records.evidence(traits.family) == _HARMLESS
        )

    def is_reserved(self, demand: Amounts) -> bool:
        return not demand or fits(demand, self._attempts.held(), self._checkpoints.reserved, unlisted=0)

    def claim(self, nodes: list[Node], needs: Needs) -> list[Ticket] | None:
        """The tickets for an attempt at these nodes, or None if another run is in the way."""
        checkpoints = self._checkpoints
        if len(nodes) == 1:
            ticket = checkpoints.tickets.get(nodes[0].key)
            if (
                ticket
                and _is_current(ticket, nodes[0])
                and (not needs.demand or self.is_reserved(needs.demand))
            ):
                return [ticket]
        tickets = list(map(self._ticket_for, nodes))
        if not all(map(checkpoints.is_free, tickets)):
            return None
        self.checkpoint([*tickets, *self._look_ahead(nodes, needs.lane)], needs.demand)
        if len(checkpoints.tickets) > len(tickets):
            self._watch_for_slow_tasks()
        granted = all(checkpoints.tickets.get(ticket.key) is ticket for ticket in tickets)
        return tickets if granted and self.is_reserved(needs.demand) else None

    def checkpoint(self, wanted: list[Ticket], demand: Amounts | None = None) -> None:
        self._checkpoints.checkpoint(wanted, Wants(self._attempts.held(), demand or {}, self._capacities))

    def holds_more_than_it_uses(self) -> bool:
        checkpoints = self._checkpoints
        return bool(
            checkpoints.unstored or checkpoints.tickets or checkpoints.reserved != self._attempts.held()
        )

    def _ticket_for(self, node: Node) -> Ticket:
        if node.traits.checks and node.is_to_be_checked:
            intent = Intent(self._checkpoints.next_name(), node.ref, [], [], [], only_checks=True)
            return Ticket(
                node.key, intent, [], [], [*node.addresses, *reads_of(node.deps)], clock.monotonic()
            )
        outputs = self._graph.outputs.of(node)
        if len(outputs) == 1 and outputs[0].mode is not _KEEP:  # most are, and a million lists count
            (only,) = outputs
            addresses = node.addresses if only.address is node.addresses[0] else [only.address]
            intent = Intent(
                self._checkpoints.next_name(), reference_to(node.task), addresses, [only.mode], [only.before]
            )
        else:
            if any(output.mode is _KEEP for output in outputs):
                outputs = self._graph.outputs.with_lent(node, outputs)
            addresses, modes = [out.address for out in outputs], [out.mode for out in outputs]
            intent = Intent(
                self._checkpoints.next_name(), node.ref, addresses, modes, [out.before for out in outputs]
            )
        if self._trial:
            self._trial.confirm(intent)
        if node.traits.has_side_effects:
            intent = intent._replace(has_side_effects=True)
        return Ticket(node.key, intent, outputs, intent.written, reads_of(node.deps), clock.monotonic())

    def took(self, node: Node, seconds: float) -> None:
        cls = node.traits.cls
        fading = self._seconds.get(cls, 1e-6) * 0.9
        self._seconds[cls] = seconds if seconds > fading else fading

    def _look_ahead(self, starting: list[Node], lane: str) -> list[Ticket]:
        """Tickets for the quick tasks that come next. One that takes turns needs a ticket made after the last."""
        checkpoints, first, nodes = self._checkpoints, starting[0], self._graph.nodes
        takes_turns, seconds = self._graph.ownership.takes_turns, self._seconds
        if takes_turns(first) or seconds.get(first.traits.cls, BATCH_SECONDS) >= BATCH_SECONDS:
            return []
        used = checkpoints.unstored * 2 >= self._batch_size
        size = self._batch_size * 4 if used else self._batch_size // 2
        self._batch_size = min(max(size, _SMALLEST_BATCH), _LARGEST_BATCH)
        oldest = clock.monotonic() - 4 * BATCH_SECONDS
        ahead = {
            node: ticket
            for key, ticket in checkpoints.tickets.items()
            if (node := nodes[key]).phase is not DECIDED and ticket.made > oldest and node not in starting
        }
        budget = BATCH_SECONDS * self._attempts.slots(lane) - sum(seconds.get(n.traits.cls, 0) for n in ahead)
        for node in self._graph.order[first.rank + 1 : first.rank + 1 + 4 * self._batch_size]:
            if node.phase is DECIDED or node in ahead or checkpoints.is_active(node.key) or node in starting:
                continue
            traits = node.traits
            if (
                node.is_external
                or traits.is_wrapper
                or node.seen.error
                or node.requires_error
                or node.failures
                or (self._trial and not self._trial.is_relocated(node))
            ):
                continue
            is_likely = node.need is CALLED or node.phase is RUNNABLE
            if not (is_likely or any(dep in ahead or dep is first for dep in node.deps)):
                continue
            if traits.cls not in seconds or traits.batchable or traits.has_side_effects or takes_turns(node):
                break
            budget -= seconds[traits.cls]
            if budget < 0 or len(ahead) >= self._batch_size:
                break
            try:
                ahead[node] = self._ticket_for(node)
            except LedgerError:
                raise
            except Exception:  # it is reported when the task's own turn comes
                break
        return list(ahead.values())

    def _watch_for_slow_tasks(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            threading.Thread(target=self._watch, daemon=True, name="tidewheel-checkpoints").start()

    def _watch(self) -> None:
        """A task that was expected to be quick must not keep the locks of those around it."""
        checkpoints, attempts = self._checkpoints, self._attempts
        seen: list[str] = []
        while not self._closed.wait(BATCH_SECONDS):
            with attempts.mutex:
                running = [attempt.name for attempt in attempts if attempt.is_running]
                if (
                    running == seen
                    and (checkpoints.tickets or checkpoints.unstored)
                    and not self._closed.is_set()
                ):
                    with suppress(LedgerError, OSError):  # the loop meets the same error, and reports it
                        checkpoints.checkpoint([], Wants(attempts.held()), look=False)
                seen = running

    def close(self) -> None:
        self._closed.set()


def _is_current(ticket: Ticket, node: Node) -> bool:
    """Whether the outputs still are as the intent says, which a rollback relies on."""
    if node.traits.checks and (ticket.intent.only_checks or node.is_to_be_checked):
        return ticket.intent.only_checks and node.is_to_be_checked
    if node.seen is ONE_MISSING:
        return ticket.intent.before[0] is None
    before, digests = ticket.intent.before, node.seen.digests
    has_link_appeared = before == [None] and any(node.seen.stamps)
    return before[: len(digests)] == digests and not has_link_appeared
