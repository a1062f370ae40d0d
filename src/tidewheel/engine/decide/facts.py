"""Gathers what `judge` goes by. It decides nothing."""

from collections.abc import Mapping
from typing import Protocol

from tidewheel._core.links import AS_OF
from tidewheel.engine.decide.case import Comparison, Facts, Failure, Habits, Members, Obstacles, Outdated
from tidewheel.engine.decide.policy import CONSENTED, lost_requirements, policy_of
from tidewheel.engine.graph import edited_inputs, times
from tidewheel.engine.graph.links import links_of, sources_for
from tidewheel.engine.graph.node import CALLED, DEMANDED, Node, inputs_of, sources_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Mark, Mode, ReadKind
from tidewheel.engine.reasons import AHEAD, FAILURES, State, Why
from tidewheel.target import MARKER, Target

_UP_TO_DATE = (State.RAN, State.FRESH)


class OtherRuns(Protocol):
    """What the locks know."""

    @property
    def are_writing(self) -> bool: ...

    def claimant(self, key: str, addresses: list[str]) -> str | None: ...

    def stuck(self, key: str, addresses: list[str]) -> str | None: ...


def gather_facts(
    graph: Graph, node: Node, others: OtherRuns, is_stopping: bool, lost_yield: str | None
) -> Facts:
    seen, record, traits = node.seen, node.record, node.traits
    # A call with more than fifteen keywords takes twice as long.
    facts = Facts(
        seen.complete, node.need, node.addresses, seen.digests, record, node.marks, traits.own_complete, graph.is_deep,
        node.is_external, members=_members(node) if traits.is_wrapper else None, is_boundary=node.is_boundary,
        is_disabled=bool(node.task.disabled), has_succeeded=node.has_succeeded, not_yet=node.not_yet,
        output_error=seen.error, requires_error=node.requires_error,
        has_unexamined_yields=bool(record and record.yields and node.deps is node.required and node.is_expanded),
        lost_yield=lost_yield, has_guarded_outputs=any(map(_is_guarded, node.targets)), is_stopping=is_stopping,
        is_survey=graph.is_survey, is_outside=node in graph.outside, was_cut_short=graph.records.was_cut_short(node),
    )  # fmt: skip
    if traits.shares_paths:
        twin = graph.ownership.twin_of(node)
        counts = twin and (seen.complete or twin.state in AHEAD)
        facts = facts._replace(shares_paths=True, twin=twin.key if twin and counts else None)
    if others.are_writing:
        error = seen.error or others.stuck(node.key, node.addresses)
        facts = facts._replace(claimant=others.claimant(node.key, node.addresses), output_error=error)
    if traits.is_timed:
        facts = _with_timing(graph, node, facts)
    for dep in node.deps:
        if dep.state not in _UP_TO_DATE or dep.traits.is_wrapper or not dep.is_available:
            return _with_requirements(graph, node, facts)
    return facts


def _with_timing(graph: Graph, node: Node, facts: Facts) -> Facts:
    timing = times.timing(node)
    if timing is None:
        return facts
    if _would_misfile(graph, node):
        timing = timing._replace(undated=str(node.task.task_period()))
    if not any(timing._values()):
        return facts
    if timing.partial and (code := graph.code_print(node)) and not code.looks_at_period:
        timing = timing._replace(partial=None)
    if graph.request.forced:  # a rerun fetches nothing but what it names
        timing = timing._replace(due=None)
    return facts._replace(timing=timing)


def _would_misfile(graph: Graph, node: Node) -> bool:
    code = graph.code_print(node) if node.traits.has_period and not node.traits.has_source_rules else None
    return code is not None and code.sight is not None and graph.rivals.would_misfile(node, code)


def _with_requirements(graph: Graph, node: Node, facts: Facts) -> Facts:
    if failure := failure_among(node.deps):
        return facts._replace(failure=failure)
    if node.traits.is_wrapper:
        return facts
    lacking = lacking_for(node)
    lost = [source for source in lacking if source.is_lost]
    gaps = [source.key for source in lost if source.verdict and source.verdict.rests_on_gap]
    unavailable = [source.key for source in lacking if not source.is_awaited and not source.is_lost]
    wanting = [source for source in lacking if not (source.is_awaited and graph.request.with_missing)]
    return facts._replace(
        unavailable=unavailable,
        awaited=[source.key for source in lacking if source.is_awaited],
        retired=[source.key for source in lost if source.key not in gaps],
        gaps=gaps,
        can_demand=bool(unavailable or lost)
        and not gaps
        and all(_can_demand(graph, node, s) for s in wanting),
        outdated=_outdated(node),
        may_be_held=None if graph.is_survey else _may_be_held(node),
        is_adapted=node.traits.is_adapted,
    )


def _outdated(node: Node) -> Outdated | None:
    """A missing requirement has no result to be outdated, but hands on the hold that it is behind."""
    links, found = links_of(node), []
    for source in sources_of(node.deps):
        verdict = source.verdict
        if verdict is None or verdict.is_lost or not verdict.holds_dependants:
            continue
        behind = (reason.subject for reason in verdict.reasons if reason.why is Why.BEHIND_OUTDATED)
        if key := source.key if source.is_available else next(behind, None):
            found.append(Outdated(key, verdict.has_dependants_wait, bool(links.get(source, 0) & AS_OF)))
    return min(found, key=lambda one: (one.is_as_of, one.is_waiting), default=None)


def _may_be_held(node: Node) -> str | None:
    for source in sources_of(node.deps):
        for why, subject, _ in source.verdict.reasons if source.verdict and source.state in AHEAD else ():
            if why is Why.THEN_HELD or why is Why.HELD_IF:
                return source.label if why is Why.THEN_HELD else subject
    return None


def failure_among(deps: list[Node]) -> Failure | None:
    return next(
        (Failure(dep.label, dep.verdict) for dep in deps if dep.state in FAILURES and dep.verdict), None
    )


def lacking_for(node: Node) -> list[Node]:
    return [source for source in sources_for(node).needed if not source.is_available]


def changed_requirement(sources: list[Node]) -> str | None:
    return next((source.key for source in sources if source.record and source.record.changed), None)


def _members(node: Node) -> Members:
    def has_new_work(dep: Node) -> bool:
        return dep.has_succeeded or dep.state in AHEAD or bool(dep.verdict and dep.verdict.has_new_work)

    absent = sources_for(node).absent if node.links else ()
    return Members(
        are_available=all(dep.is_available or dep in absent for dep in node.deps),
        are_ahead=any(dep.state in AHEAD for dep in node.deps),
        have_new_work=any(dep.need is CALLED and has_new_work(dep) for dep in node.deps),
        has_own_work=node.traits.has_body or node.traits.has_listeners,
    )


def _can_demand(graph: Graph, node: Node, source: Node) -> bool:
    """Whether a requirement has nothing to show for its work, and may do it again unasked."""
    if graph.request.with_missing and Mark.FORCED in node.marks:
        return not source.is_external and Mark.FORCED not in source.marks and not source.has_succeeded
    if source.need in (CALLED, DEMANDED) or source.is_external or None in source.seen.digests:
        return False
    if (source.verdict and source.verdict.is_superseded) or Mark.DOUBTFUL in source.marks:
        return False
    if source.record is not None and source.record.retired:
        return False
    if Mark.FORCED in node.marks and source.has_nothing_to_show:
        return True
    return _policy_name(graph, source) == "auto"


def would_ask(graph: Graph, node: Node) -> bool:
    return _policy_name(graph, node) == "ask"


def _policy_name(graph: Graph, node: Node) -> str:
    facts = Facts(node.seen.complete, own_complete=node.traits.own_complete, is_boundary=node.is_boundary)
    return policy_of(facts, _habits(graph, node, bool(node.deps))).name


# The comparison with the record


def gather_comparison(graph: Graph, node: Node) -> Comparison:
    record = node.record
    _, sources, absent, _ = sources_for(node, record.inputs if record else ())
    inputs = inputs_of(sources)
    if record and node.traits.may_edit_inputs:
        edited_inputs.mark_those_still_edited(graph, record, sources, inputs)
    recorded = _recorded_inputs(graph, node, inputs)
    is_code_changed, reads = graph.has_other_code(node), graph.reads.changed(node)
    data_reads = [read for read in reads if read.kind is not ReadKind.LOGIC]
    keeps_old_code = (is_code_changed or len(data_reads) < len(reads)) and graph.keeps_old_code(node)
    if keeps_old_code:
        inputs = {key: now for key, now in inputs.items() if key in recorded}
        recorded = {key: then for key, then in recorded.items() if key in inputs}
        is_code_changed, reads = False, data_reads
    has_requirements = bool(
        node.deps
        or node.links
        or (record and record.yields)
        or lost_requirements(recorded, inputs, is_code_changed)
    )
    habits = _habits(graph, node, has_requirements)
    if (
        node.key in graph.request.consented
        and node.seen.complete
        and not node.marks
        and would_ask(graph, node)
    ):
        habits = habits._replace(declared=CONSENTED)
    stand_ins = graph.ownership.stand_ins(node)
    checks = graph.checks_of(node) if node.seen.complete else None
    is_same = record is not None and record.checks == checks and _has_recorded_outputs(node, stand_ins)
    rejection = record.rejection if record and is_same else None
    return Comparison(
        is_unchecked=bool(checks and (rejection or not is_same) and node not in graph.records.checked),
        rejection=rejection,
        habits=habits,
        inputs=inputs,
        recorded_inputs=recorded,
        is_code_changed=is_code_changed,
        changed_config=graph.loader.changed_config(record.config) if record and record.config else (),
        keeps_old_code=keeps_old_code,
        is_outgrown=node in graph.outgrown,
        is_provisional=times.is_provisional(node),
        lost_inputs=[source.key for source in sources if source in absent],
        changed_reads=reads,
        stand_ins=stand_ins,
        other_writer=graph.ownership.other_writer(node, [stand_ins.get(d, d) for d in node.seen.digests]),
        changed_requirement=None if record else changed_requirement(sources),
        ahead=[source.key for source in sources if source.state in AHEAD and source.key in inputs],
    )


def _has_recorded_outputs(node: Node, stand_ins: Mapping[str | None, str | None]) -> bool:
    digests = [stand_ins.get(digest, digest) for digest in node.seen.digests]
    return node.traits.own_complete or (node.record is not None and node.record.digests == digests)


def _recorded_inputs(graph: Graph, node: Node, inputs: dict[str, str | None]) -> dict[str, str | None]:
    record = node.record
    if record is None or not node.is_expanded:
        return {}
    recorded = dict(record.inputs)
    if node.deps is not node.required and record.yield_inputs:
        recorded.update({key: value for key, value in record.yield_inputs.items() if key in inputs})
        recorded.update(
            {s.key: None for s in sources_of(node.deps[len(node.required) :]) if s.key not in recorded}
        )
    for source, link in links_of(node).items():
        if link & AS_OF:
            recorded.pop(source.key, None)
    lost = [key for key in recorded if key not in inputs]
    if lost and len(lost) > len(recorded) - len(inputs):
        # A requirement that got a new id but writes the same place is the same input.
        gained = {tuple(s.addresses): s.key for s in sources_of(node.deps) if s.key not in recorded}
        for key, former in graph.ledger.records(lost).items():
            if former.addresses and tuple(former.addresses) in gained:
                recorded[gained[tuple(former.addresses)]] = recorded.pop(key)
    return recorded


def _habits(graph: Graph, node: Node, has_requirements: bool) -> Habits:
    traits, record, code = node.traits, node.record, graph.code_print(node)
    declared = traits.declared_policy(node.task)
    is_source = traits.has_rules and traits.rules(node.task).is_source
    is_constant = bool(
        record and record.only_computed and not (has_requirements or node.task.param_kwargs or declared)
    ) and bool(code and code.only_computes)
    if declared or is_source or not (has_requirements or is_constant):
        return Habits(has_requirements, declared, is_source=is_source)
    return Habits(
        has_requirements,
        may_have_side_effects=node.task.may_have_side_effects,
        is_adapted=traits.is_adapted and not traits.has_side_effects,
        unsafe_output=_unsafe_output(graph, node),
        evidence=graph.records.evidence(traits.family),
        driver=code.driver if code else None,
        is_constant=is_constant,
    )


def _unsafe_output(graph: Graph, node: Node) -> str | None:
    record, digests = node.record, node.seen.digests
    written = record.digests if record and len(record.digests) == len(digests) else digests
    for address, output, digest in zip(node.addresses, graph.outputs.of(node), written, strict=False):
        if output.mode == Mode.STAY:
            return f"{address} cannot be removed"
        if output.mode == Mode.DROP and output.before is not None:
            return f"{address} has no trash, so a rebuild removes it for good"
        if output.mode == Mode.KEEP and address not in graph.ownership.borrowed(node):
            return f"{address} is not its own to remove"
        if output.mode == Mode.COPY and graph.ownership.is_added_to(address):
            return f"it adds to {address}, and would add again"
        if output.mode != Mode.SWAP and digest and digest.startswith(MARKER):
            return f"{address} is a mere flag"
    return None


# What the targets say


def _is_guarded(target: Target) -> bool:
    cls = type(target)
    return (
        cls.why_not_keepable is not Target.why_not_keepable
        or cls.foreign_content is not Target.foreign_content
    )


def gather_obstacles(graph: Graph, node: Node) -> Obstacles:
    not_keepable = foreign = None
    borrowed = graph.ownership.borrowed(node)
    for target, address, digest in zip(node.targets, node.addresses, node.seen.digests, strict=True):
        if address in borrowed:
            continue
        if digest is not None and (cause := target.why_not_keepable()):
            not_keepable = not_keepable or cause.rstrip(".")
        asks = type(target).foreign_content is not Target.foreign_content
        if asks and (content := target.foreign_content(graph.ownership.written_at(node, address))):
            foreign = foreign or f"{content} in {address}"
    return Obstacles(not_keepable, foreign)
