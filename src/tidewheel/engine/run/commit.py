"""What the start and the end of an attempt do to its tasks' records, the trash and the ledger."""

import os
import stat
from collections.abc import Mapping
from typing import Any

from tidewheel import clock
from tidewheel._core.checks import PASSED
from tidewheel._core.tracebacks import describe
from tidewheel._core.traits import may_omit_outputs
from tidewheel._io.fingerprint import is_directory, was_rewritten
from tidewheel.engine.graph import edited_inputs, times
from tidewheel.engine.graph.links import optional_inputs
from tidewheel.engine.graph.node import Node, sources_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.ledger.rows import Entry, Evidence, Intent, Mark, Mode, Origin, Record, Removal
from tidewheel.engine.run.attempts import Attempt, YieldedWork
from tidewheel.engine.safety import replacing, trash
from tidewheel.engine.safety.checkpoints import Checkpoints
from tidewheel.engine.worker.messages import Ended, Start, copied_inputs, is_for_people
from tidewheel.engine.worker.outputs import missing_outputs, paths_of
from tidewheel.errors import LedgerError
from tidewheel.local_target import LocalTarget
from tidewheel.running import MOVED
from tidewheel.target import MARKER
from tidewheel.task import original_of

_CHANGED_MEANWHILE = "changed during the run"
_RAN, _ORIGIN, _KEEP, _HARMLESS = Outcome.RAN, Origin.RAN, Mode.KEEP, Evidence.HARMLESS
_REPEATED = (
    "it changed {} again, on top of its earlier work there. To replace that work, have run() remove it first. "
    "To undo this: tidewheel restore --version {}"
)
_ONE_MISSING = [None]
_NOTHING_KEPT: dict[int, trash.Kept] = {}


class Commit:
    def __init__(self, graph: Graph, checkpoints: Checkpoints) -> None:
        self._graph = graph
        self._records = graph.records
        self._checkpoints = checkpoints

    # The start

    def note_start(self, attempt: Attempt) -> None:
        tickets = iter(attempt.tickets)
        for node in attempt.nodes:
            ticket = next(tickets)
            self._checkpoints.start(ticket, attempt.started)
            self._records.started(node, ticket.owned)

    def set_aside(self, attempt: Attempt, checks_outputs: bool) -> Start:
        """Move or copy the old outputs to the trash. Gives what the executor is to be told."""
        copied: list[str] = []
        modes: dict[str, int] = {}
        for ticket in attempt.tickets:
            if ticket.intent.before.count(None) == len(ticket.outputs):
                attempt.kept.append(_NOTHING_KEPT)
                continue
            for output in ticket.outputs:
                target, mode, before = output.target, output.mode, output.before
                if before is not None and mode == Mode.COPY:
                    copied.append(target.address() or "")
                if before and mode in (Mode.MOVE, Mode.COPY) and isinstance(target, LocalTarget):
                    modes.update(_mode_if_private(target.address()))
            attempt.kept.append(trash.set_aside(ticket.outputs, ticket.intent.name))
        node, *members = attempt.nodes
        is_guarded = node.verdict is not None and node.verdict.is_guarded
        if self._graph.perhaps_renamed and not is_guarded:
            is_guarded = not self._graph.perhaps_renamed.keys().isdisjoint(attempt.nodes)
        return Start(
            attempt.name, node.task, self._graph.code_of(node), checks_outputs, copied, modes,
            is_guarded, optional_inputs(node) if node.links else {},
            bool(node.traits.checks), attempt.only_checks,
            paths_of(target for member in members for target in member.targets) if members else (),
            [_own_values(member, node) for member in members] if node.traits.checks else (),
        )  # fmt: skip

    # Success

    def succeed(self, attempt: Attempt, ended: Ended, yielded: YieldedWork) -> str | None:
        """Gives the error if the outputs are not as they should be; then nothing is recorded."""
        graph, nodes, said = self._graph, attempt.nodes, attempt.said
        published = graph.outputs.own_companions(nodes, said) if said else said
        for node in nodes:
            self._records.set_succeeded(node)
        graph.reads.take_in(ended.reads)
        reviews = []
        try:
            if any(attempt.kept):
                for ticket, kept in zip(attempt.tickets, attempt.kept, strict=True):
                    if kept:
                        replacing.hand_over(graph, ticket.outputs, kept)
            graph.observer.observe(nodes, True, True, published)
            error = None if len(nodes) == 1 and nodes[0].seen.complete else _error_in_outputs(nodes)
            for n, ticket in enumerate(() if error else attempt.tickets):
                reviews.append(
                    replacing.review(
                        graph, nodes[n], ticket.intent, ticket.outputs, attempt.kept[n], said, ended.reads
                    )
                )
        except LedgerError:
            raise
        except Exception as failure:
            error = describe(failure)
        if error:
            for node in nodes:
                self._records.set_succeeded(node, False)
            return error
        for n, review in enumerate(reviews):
            self._enter(attempt, n, ended, yielded, review)
        return None

    def _enter(
        self, attempt: Attempt, n: int, ended: Ended, yielded: YieldedWork, review: replacing.Replaced
    ) -> None:
        """The success of the attempt's nth task."""
        node, ticket, inputs, record = attempt.nodes[n], attempt.tickets[n], attempt.inputs[n], None
        intent, old, versions, notes = ticket.intent, node.record, review.versions, review.notes
        if review.repeated:
            attempt.said["note"] = _REPEATED.format(", ".join(review.repeated), intent.name)
        if node.traits.may_edit_inputs:
            wrote = _written_by(attempt, ended)
            notes = [*notes, *edited_inputs.take_in(self._graph, node, inputs, wrote, attempt.began_ns)]
        elif _KEEP in intent.modes:
            edited_inputs.take_in_external(self._graph, node, inputs)
        if not node.seen.complete:
            self._graph.observer.count_as_complete(node)
        elif not node.traits.is_wrapper:
            record = self._record(node, intent, inputs, ended, yielded, attempt)
        detail = _detail(attempt, node, ended)
        if versions or (old and None not in intent.before):  # `restore --run` goes by these
            detail["replaced"] = any(v.why == Removal.REPLACED and v.name == intent.name for v in versions)
        self._records.replace(node, record, notes)
        entry = Entry(
            intent.name, intent.ref, _RAN, attempt.started, ended.seconds, ticket.owned, detail, record, None,
            self._evidence(attempt.node, ended), versions, notes,
        )  # fmt: skip
        self._checkpoints.end(entry, review.needless)

    def _record(
        self, node: Node, intent: Intent, inputs: dict[str, str | None], ended: Ended, yielded: YieldedWork,
        attempt: Attempt,
    ) -> Record:  # fmt: skip
        graph, old, digests = self._graph, node.record, node.seen.digests
        may_be_provisional = graph.has_links or node.traits.has_rules
        for source in sources_of(node.deps):
            passed = inputs if source.key in inputs else yielded.inputs or {}
            if source.key in passed and self._was_rewritten(source, node):
                passed[source.key] = _CHANGED_MEANWHILE
            may_be_provisional = may_be_provisional or bool(source.record and source.record.is_provisional)
        if old is not None:
            changed = old.changed or _differ(old.digests, digests)
        else:
            changed = intent.before != _ONE_MISSING and _differ(intent.before, digests)
        # With no period, the run's start: so that a daily run finds it a day old, however long it queued.
        made = attempt.made or self._checkpoints.started
        read = graph.reads.of_attempt(node, ended.reads, attempt.nodes, attempt.began_ns)
        config = {**ended.config_reads, **read.config} if ended.config_reads else read.config
        return Record(
            _ORIGIN, graph.code_of(node), intent.name, inputs, node.addresses, digests, node.seen.stamps,
            config=graph.loader.config_for_record(config) if config else (),
            yields=[dep.ref for dep in dict.fromkeys(yielded.nodes)] if yielded.nodes else (),
            yield_inputs=yielded.inputs,
            changed=changed,
            in_place=_KEEP in intent.modes and _differ(intent.before, digests),
            reads=read.reads,
            only_computed=read.read_nothing_else and not ended.side_effect,
            made=made,
            checks=graph.checks_of(node) if node.traits.checks else None,
            is_provisional=may_be_provisional and times.is_provisional(node, made),
        )  # fmt: skip

    def _was_rewritten(self, source: Node, reader: Node) -> bool:
        """Catches an input that was changed while it was read, even if it was changed back."""
        graph = self._graph
        if source.traits.own_complete or (source.verdict and source.verdict.stand_ins):
            return False
        for n, stamp in enumerate(source.seen.stamps):  # only local paths have stamps
            address = source.addresses[n]
            is_only_read = stamp and not is_directory(stamp) and address not in reader.addresses
            is_changed = is_only_read and was_rewritten(graph.addresses.path(address), stamp)
            if is_changed and not graph.ownership.is_added_to(address):
                return True
        return False

    def note_check(self, attempt: Attempt, ended: Ended) -> None:
        """Of a result that was there."""
        node, has_passed = attempt.node, ended.outcome is _RAN
        self._records.set_checked(node, self._graph.checks_of(node), None if has_passed else ended.error)
        entry = Entry(
            name=attempt.name, ref=node.ref, outcome=Outcome.CHECKED if has_passed else Outcome.REJECTED,
            started=attempt.started, seconds=ended.seconds, addresses=[], detail=_detail(attempt, node, ended),
        )  # fmt: skip
        self._checkpoints.end(entry)

    # Failure

    def fail(self, attempt: Attempt, ended: Ended) -> str | None:
        """Roll the attempt back. Gives the error if that fails; its claim then stays for the next run."""
        from tidewheel.engine.safety import rollback

        graph, evidence = self._graph, self._evidence(attempt.node, ended)
        may_have_moved = MOVED in attempt.said
        for node, ticket in zip(attempt.nodes, attempt.tickets, strict=True):
            intent, outputs, was_complete = ticket.intent, ticket.outputs, node.seen.complete
            unfinished = rollback.Unfinished(
                intent, outputs, True, attempt.said, attempt.began_ns, may_have_moved=may_have_moved,
                is_rejected=any(outcome != PASSED for outcome in (ended.checks or {}).values()),
                wrote=ended.reads.wrote if ended.reads else None,
            )  # fmt: skip
            try:
                steps, mark = rollback.diagnose(graph, unfinished)
                versions = rollback.undo(graph, unfinished, steps)
                if ended.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT):
                    trash.discard_temporaries([output.target for output in outputs], {attempt.name})
            except LedgerError:
                raise
            except Exception as error:
                return f"Its outputs could not be put back; the next run will try again: {describe(error)}"
            graph.observer.observe([node])
            if node.traits.own_complete and node.seen.complete and not (was_complete or mark):
                mark = Mark.DOUBTFUL  # its own complete() now sees the work of an attempt that failed
            if ended.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT):
                mark = intent.mark_after_kill(mark)
            if mark:
                self._records.add_mark(node, mark)
            self._records.withdraw(node)
            seconds = ended.seconds if ended.seconds is not None else clock.now() - attempt.started
            entry = Entry(
                name=intent.name, ref=intent.ref, outcome=ended.outcome, started=attempt.started, seconds=seconds,
                addresses=intent.written, detail=_detail(attempt, node, ended), mark=mark, evidence=evidence,
                versions=versions,
            )  # fmt: skip
            self._checkpoints.end(entry)
        return None

    def _evidence(self, node: Node, ended: Ended) -> str | None:
        seen = ended.side_effect or (_HARMLESS if ended.outcome is _RAN else None)
        return seen if seen and self._records.add_evidence(node.traits.family, seen) else None


def _written_by(attempt: Attempt, ended: Ended) -> set[str]:
    """With the inputs that it was seen to edit through a library."""
    edited = {path for path, is_seen in copied_inputs(attempt.said).items() if is_seen}
    return edited.union(ended.reads.wrote if ended.reads else ())


def _own_values(member: Node, batch: Node) -> dict[str, object]:
    own, shared = (original_of(node.task).param_kwargs for node in (member, batch))
    return {name: value for name, value in own.items() if value != shared[name]}


def _mode_if_private(path: str) -> Mapping[str, int]:
    mode = os.stat(path).st_mode
    return {} if mode & stat.S_IROTH else {path: stat.S_IMODE(mode)}


def _detail(attempt: Attempt, node: Node, ended: Ended) -> dict[str, Any]:
    detail: dict[str, Any] = {
        "reasons": list(map(str, node.verdict.reasons if node.verdict else ())),
        "worker": ended.worker,
    }
    if attempt.said:
        detail.update((kind, value) for kind, value in attempt.said.items() if is_for_people(kind))
    if ended.error:
        detail["error"] = ended.error
    if ended.checks:
        detail["checks"] = ended.checks
    if ended.note:
        detail["note"] = ended.note
    return detail


def _error_in_outputs(nodes: list[Node]) -> str | None:
    for node in nodes:
        if node.seen.error:
            return node.seen.error
    first = nodes[0]
    if first.seen.complete or may_omit_outputs(first.task):
        return None
    if len(nodes) == 1:
        missing = [
            address for address, d in zip(first.addresses, first.seen.digests, strict=True) if d is None
        ]
        return str(missing_outputs(first.task, missing))
    # A batch may write its own output or its members', so only the engine can tell that it wrote none.
    if not any(node.seen.complete for node in nodes):
        return f"run() of the batch {first.label} returned without writing its outputs, or any member's."
    return None


def _differ(former: list[str | None], present: list[str | None]) -> bool:
    pairs = zip(former, present, strict=False)
    return any(then is not None and (then != now or then.startswith(MARKER)) for then, now in pairs)
