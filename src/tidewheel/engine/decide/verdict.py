"""Whether a task runs, and why. Pure: every fact is passed in, and nothing else chooses a state."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from tidewheel._core.tracebacks import headline
from tidewheel.engine.decide.case import Comparison, Facts, Failure, Members, Obstacles, Outdated
from tidewheel.engine.decide.policy import NO_REQUIREMENTS, lost_requirements, policy_of
from tidewheel.engine.graph.node import CALLED, DEMANDED
from tidewheel.engine.graph.traits import Policy
from tidewheel.engine.ledger.rows import Mark, ReadKind, Record
from tidewheel.engine.reasons import AHEAD, Reason, State, Verdict, Why

FAILED_REBUILDS_IN_A_ROW = 10
_MOST_REASONS_OF_A_KIND = 5
_ONE_MISSING = [None]
_WILL_RUN, _RAN, _OUTPUT_MISSING = State.WILL_RUN, State.RAN, Why.OUTPUT_MISSING
UNCHANGED = Verdict(State.FRESH, (Reason(Why.UNCHANGED),))
ADOPTED = Verdict(State.FRESH, (Reason(Why.ADOPTED),))
_PASSING_ON = (State.FRESH, State.NOTED, State.HELD, State.WAITING)
_MAY_BE_DEMANDED = (Why.NEEDS, Why.NEEDS_RETIRED)
_STOPPED = Verdict(State.BLOCKED, (Reason(Why.STOPPED),))


class Question(Enum):
    """What `judge` needs before it can answer."""

    COMPARISON = auto()
    OBSTACLES = auto()
    YIELDS = auto()
    """Add what it yielded last time to its requirements."""
    DEMAND = auto()
    """Run the requirements that are unavailable."""


def is_unchanged(
    record: Record, digests: list[str | None], inputs: Mapping[str, str | None], code: str | None
) -> bool:
    """The one shortcut. For a complete, unmarked task that nothing holds up, `judge` then gives `unchanged`."""
    return (
        record.digests == digests
        and record.inputs == inputs
        and record.code == code
        and not (record.config or record.yields or record.is_provisional)
    )


def unchanged(record: Record | None) -> Verdict:
    return ADOPTED if record is None or record.origin == "adopted" else UNCHANGED


def judge(
    facts: Facts, comparison: Comparison | None = None, obstacles: Obstacles | None = None
) -> Verdict | Question:
    verdict = _without_work(facts) or _of_work(facts, comparison)
    if isinstance(verdict, Question):
        return verdict
    if facts.may_be_held and verdict.state in AHEAD and not _runs_as_in_luigi(facts):
        verdict = verdict._replace(reasons=[*verdict.reasons, Reason(Why.HELD_IF, facts.may_be_held)])
    if verdict.state is _WILL_RUN:
        return _if_nothing_is_in_the_way(facts, verdict, obstacles)
    return _STOPPED if facts.is_stopping and verdict.state is State.RUNNING else verdict


# Rows that need no comparison with the record


def _without_work(facts: Facts) -> Verdict | None:
    if facts.in_flux:
        return Verdict(State.HELD, [Reason(Why.NOT_TRIED, facts.in_flux)], is_superseded=True)
    if facts.claimant and not facts.output_error:
        return Verdict(State.RUNNING, [Reason(Why.ELSEWHERE, facts.claimant)])
    if facts.failure:
        return _behind_failure(facts, facts.failure)
    if facts.members and not facts.requires_error and not facts.output_error:
        return _of_wrapper(facts, facts.members)
    if facts.requires_error and facts.complete and Mark.FORCED not in facts.marks:
        return Verdict(State.NOTED, [Reason(Why.CANNOT_EXAMINE, headline(facts.requires_error))])
    if error := facts.output_error or facts.requires_error:
        return (
            failed(error)._replace(state=State.NOTED)
            if facts.is_survey and not facts.output_error
            else failed(error)
        )
    if facts.is_external:
        return _of_external(facts)
    if facts.has_succeeded:
        return Verdict(State.FRESH, [Reason(Why.RAN_ELSEWHERE)])
    if facts.twin and facts.complete:
        return Verdict(State.NOTED, [Reason(Why.OTHER_WRITER, facts.twin)])
    if facts.twin and not facts.is_survey:
        return Verdict(State.MAY_RUN, [Reason(Why.BEHIND, facts.twin)])
    if facts.is_outside:
        return Verdict(State.FRESH if facts.complete else State.NOTED, [Reason(Why.EXISTS)])
    if not facts.is_deep and facts.complete and not facts.marks and facts.need not in (CALLED, DEMANDED):
        return Verdict(State.FRESH, [Reason(Why.EXISTS)])
    return None


def _behind_failure(facts: Facts, failure: Failure) -> Verdict:
    if not facts.is_survey:
        return blocked_by(failure)
    if facts.members:
        return Verdict(State.FAILED, failure.verdict.reasons)
    if facts.complete:
        return Verdict(
            State.NOTED, [Reason(Why.CANNOT_EXAMINE, f"{failure.label}: {failure.verdict.reasons[0]}")]
        )
    return Verdict(State.NOTED, [Reason(Why.BEHIND_FAILURE, failure.label)])


def _of_wrapper(facts: Facts, members: Members) -> Verdict:
    if facts.not_yet:
        return Verdict(State.WAITING, [Reason(Why.NOT_YET, facts.not_yet)])
    is_due = facts.need is CALLED and members.are_available and members.have_new_work
    state = State.MAY_RUN if members.are_ahead else State.FRESH
    if is_due and members.has_own_work and not facts.has_succeeded:
        state = State.WILL_RUN
    return Verdict(state, [Reason(Why.WRAPPER)], is_whole=members.are_available, has_new_work=is_due)


def _of_external(facts: Facts) -> Verdict:
    if facts.complete:
        return Verdict(State.FRESH, [Reason(Why.EXTERNAL)])
    if facts.record is not None and facts.record.retired:
        return Verdict(State.NOTED, [Reason(Why.GIVEN_UP)], is_lost=True)
    reasons = [Reason(Why.OUTPUT_MISSING, address) for address in _missing(facts)] or [Reason(Why.INCOMPLETE)]
    if facts.need is CALLED:
        return Verdict(State.WAITING, reasons)
    return Verdict(State.NOTED, reasons, if_needed=State.WAITING)


# Tasks that do work


def _of_work(facts: Facts, comparison: Comparison | None) -> Verdict | Question:
    is_retired = facts.record is not None and facts.record.retired and not facts.complete
    if facts.timing.missed and not facts.complete and not is_retired and Mark.FORCED not in facts.marks:
        return _lost(facts, [Reason(Why.MISSED, facts.timing.missed)], State.GAP)
    if facts.need is CALLED and not facts.marks and not is_retired:  # rule A
        verdict = _run_if_possible(facts, _incompleteness(facts))
    elif comparison is None:
        return Question.COMPARISON
    else:
        verdict = _compared(facts, comparison, is_retired)
        if verdict.state is not State.WILL_RUN:
            is_asked_for = facts.need is CALLED or Mark.FORCED in facts.marks  # it will yield them afresh
            if facts.has_unexamined_yields and not is_asked_for:
                return Question.YIELDS
            if facts.lost_yield and verdict.state is State.FRESH:
                return Verdict(State.NOTED, [Reason(Why.CANNOT_EXAMINE, facts.lost_yield)])
            if facts.outdated and not facts.outdated.is_as_of and not verdict.is_lost:
                verdict = _behind_outdated(facts.outdated, policy_of(facts, comparison.habits), verdict)
            verdict = _as_dependants_see_it(facts, comparison, verdict)
            if comparison.is_unchecked and verdict.state in _PASSING_ON and not verdict.is_superseded:
                return _unchecked(verdict, comparison.rejection)
    if facts.can_demand and any(reason.why in _MAY_BE_DEMANDED for reason in verdict.reasons):
        return Question.DEMAND
    return verdict


def _compared(facts: Facts, comparison: Comparison, is_retired: bool) -> Verdict:
    record, policy = facts.record, policy_of(facts, comparison.habits)
    is_forced, is_doubtful = Mark.FORCED in facts.marks, Mark.DOUBTFUL in facts.marks
    if is_doubtful and not is_forced and policy.name != "auto":
        return Verdict(State.HELD, [*_new_inputs(facts, comparison), Reason(Why.DOUBTFUL)], is_stale=True)
    if Mark.KILLED in facts.marks and not is_forced:
        return Verdict(State.HELD, [*_new_inputs(facts, comparison), Reason(Why.KILLED)], is_stale=True)
    if is_retired and not is_forced:
        missed = [Reason(Why.MISSED, facts.timing.missed)] if facts.timing.missed else []
        return Verdict(State.NOTED, [Reason(Why.RETIRED), *missed], is_lost=True)

    gone = _incompleteness(facts)
    if is_forced or is_doubtful or facts.need in (CALLED, DEMANDED):
        reasons = [Reason(Why.FORCED), *gone] if is_forced else gone or [Reason(Why.UNFINISHED)]
        verdict = _run_if_possible(facts, [*reasons, *_new_inputs(facts, comparison)])
        return verdict._replace(is_stale=is_forced or is_doubtful)
    if not facts.addresses and not facts.own_complete:
        return Verdict(State.FRESH, [Reason(Why.NOT_CALLED_FOR)])
    if facts.complete and comparison.other_writer and (record is not None or facts.shares_paths):
        return Verdict(State.NOTED, [Reason(Why.OTHER_WRITER, comparison.other_writer)])
    if facts.complete and facts.is_boundary and record is None and not comparison.other_writer:
        return Verdict(State.FRESH, [Reason(Why.BOUNDARY)])

    if facts.timing.due and not facts.is_boundary:
        return _run_if_possible(facts, gone or [Reason(Why.DUE, facts.timing.due)])._replace(
            is_stale=not gone
        )

    edited, changed = _edits(facts, comparison), _changes(facts, comparison, policy)
    if comparison.habits.is_constant and (
        edited or not changed
    ):  # only a change of code is a reason to redo it
        policy = NO_REQUIREMENTS
    if facts.timing.partial:
        reasons = [*edited, *changed, Reason(Why.PARTIAL, facts.timing.partial)]
        verdict = _run_if_possible(facts, reasons) if policy.name == "auto" else Verdict(State.HELD, reasons)
        return verdict._replace(is_stale=True)
    if not gone and not changed:
        if not edited:
            if comparison.ahead and policy.name != "never":
                return _behind(facts, comparison, policy)
            return _fresh(facts, comparison)
        if policy.name == "never":
            return Verdict(State.FRESH, [Reason(Why.EDIT_ACCEPTED, reason.subject) for reason in edited])
    is_stale = bool(edited or changed)
    return _by_policy(facts, comparison, policy, [*gone, *edited, *changed], is_stale)._replace(
        is_stale=is_stale
    )


def _fresh(facts: Facts, comparison: Comparison) -> Verdict:
    reasons = list(unchanged(facts.record).reasons)
    if comparison.keeps_old_code:
        reasons = [Reason(Why.OLD_CODE)]
    elif facts.is_boundary and facts.record is not None:
        reasons = [Reason(Why.BOUNDARY)]
    if comparison.is_provisional:
        until = facts.timing.provisional_until
        reasons.append(Reason(Why.PROVISIONAL, f" until {until}" if until else ", since its inputs are"))
    return Verdict(State.FRESH, tuple(reasons))


def _by_policy(
    facts: Facts, comparison: Comparison, policy: Policy, reasons: list[Reason], is_stale: bool
) -> Verdict:
    if facts.retired or facts.gaps or facts.timing.missed:  # whatever the policy, there is nothing to ask
        return _run_if_possible(facts, reasons)
    if facts.timing.not_begun and not facts.complete:
        return Verdict(State.NOTED, _run_if_possible(facts, reasons).reasons, if_needed=State.WAITING)
    if policy.name == "never":
        return Verdict(State.NOTED, [*reasons, Reason(Why.POLICY_NEVER, policy.cause)])
    if comparison.lost_inputs and facts.complete:  # a rebuild would come out without them
        return Verdict(State.NOTED, [*reasons, *_some(Why.NEEDS_RETIRED, comparison.lost_inputs)])
    asking = State.HELD if facts.complete else State.NOTED
    reads = comparison.changed_reads
    undeclared = _some(
        Why.UNDECLARED, [r.name for r in reads if not (r.kind is ReadKind.LOGIC or r.is_declared)]
    )
    if policy.name == "ask":
        return Verdict(asking, [*reasons, *undeclared, Reason(Why.POLICY_ASK, policy.cause)])
    has_other_logic = comparison.is_code_changed or any(read.kind is ReadKind.LOGIC for read in reads)
    if lost_requirements(comparison.recorded_inputs, comparison.inputs, has_other_logic):
        return Verdict(State.HELD, reasons)
    if undeclared or comparison.is_outgrown:
        return Verdict(asking, [*reasons, *(undeclared or [Reason(Why.NEW_NEEDS)])])
    verdict = _run_if_possible(facts, reasons)
    if verdict.state is _WILL_RUN:
        return verdict._replace(is_guarded=comparison.habits.declared is None)
    return verdict if is_stale else Verdict(State.NOTED, verdict.reasons, if_needed=verdict.state)


def _unchecked(verdict: Verdict, rejection: str | None) -> Verdict:
    if rejection:
        return rejected(rejection)._replace(is_unchecked=True)
    return verdict._replace(reasons=[Reason(Why.UNCHECKED), *verdict.reasons], is_unchecked=True)


def _behind_outdated(outdated: Outdated, policy: Policy, verdict: Verdict) -> Verdict:
    if verdict.state in (State.FRESH, State.MAY_RUN):
        verdict = Verdict(State.NOTED if policy.name == "never" else State.HELD, [], is_stale=True)
    return _stopped_by(outdated, verdict)


def _stopped_by(outdated: Outdated, verdict: Verdict) -> Verdict:
    """Whatever else is the matter, no command of its own can end this."""
    reasons = [reason for reason in verdict.reasons if reason.why is not Why.BEHIND_OUTDATED]
    state = State.WAITING if outdated.is_waiting else State.HELD
    return verdict._replace(
        state=state if verdict.state in (State.HELD, State.WAITING) else verdict.state,
        reasons=[*reasons, Reason(Why.BEHIND_OUTDATED, outdated.key)],
        is_behind_waiting=outdated.is_waiting,
    )


def _behind(facts: Facts, comparison: Comparison, policy: Policy) -> Verdict:
    """A plan does not judge an input that is about to be rebuilt. On a calendar it counts as it is now."""
    changed = _some(Why.INPUT_CHANGED, _differing(comparison, comparison.ahead)) if facts.is_survey else []
    reasons = [*changed, Reason(Why.BEHIND, comparison.ahead[0])]
    if facts.retired or facts.gaps or facts.timing.missed or comparison.lost_inputs:
        reasons.append(Reason(Why.THEN_NOTED))
    elif policy.name == "ask":
        reasons.append(Reason(Why.THEN_HELD, policy.cause))
    return Verdict(State.MAY_RUN, reasons, is_stale=bool(changed))


def _as_dependants_see_it(facts: Facts, comparison: Comparison, verdict: Verdict) -> Verdict:
    if not comparison.other_writer and not comparison.stand_ins:
        return verdict
    is_superseded = bool(comparison.other_writer) and not facts.shares_paths
    return verdict._replace(is_superseded=is_superseded, stand_ins=comparison.stand_ins)


def _run_if_possible(facts: Facts, reasons: list[Reason]) -> Verdict:
    timing, outdated = facts.timing, facts.outdated
    if timing.missed:
        reason = Reason(Why.MISSED, timing.missed)
        if Mark.FORCED in facts.marks:
            return Verdict(
                State.FAILED, [reason], error=f"{reason}, so today's data would be filed under it."
            )
        return Verdict(State.NOTED, [*reasons, reason])
    if not_yet := timing.not_begun or facts.not_yet:
        return Verdict(State.WAITING, [*reasons, Reason(Why.NOT_YET, not_yet)])
    if timing.undated and Mark.FORCED not in facts.marks:
        return Verdict(State.HELD, [*reasons, Reason(Why.UNDATED, timing.undated)])
    if facts.gaps:
        return _lost(facts, [*reasons, *_some(Why.NEEDS_GAP, facts.gaps)], State.GAP)
    if facts.retired:
        return _lost(facts, [*reasons, *_some(Why.NEEDS_RETIRED, facts.retired)], State.NOTED)
    if outdated and not _runs_as_in_luigi(facts):
        return _stopped_by(outdated, Verdict(State.HELD, reasons))
    if facts.unavailable:
        return Verdict(State.HELD, [*reasons, *_some(Why.NEEDS, facts.unavailable)])
    if facts.awaited:
        return Verdict(State.WAITING, [*reasons, *_some(Why.WAITS_FOR, facts.awaited)])
    return Verdict(_WILL_RUN, reasons)


def _runs_as_in_luigi(facts: Facts) -> bool:
    return facts.is_adapted and facts.need is CALLED


def _lost(facts: Facts, reasons: list[Reason], if_missing: State) -> Verdict:
    """No run can make it. What was once made, and is not asked for, is no news."""
    if Mark.FORCED in facts.marks and (facts.complete or if_missing is not State.GAP):
        return Verdict(State.HELD, reasons, is_lost=not facts.complete)
    if facts.complete:
        return Verdict(State.NOTED, reasons)
    is_news = facts.record is None or facts.need is CALLED or Mark.FORCED in facts.marks
    return Verdict(if_missing if is_news else State.NOTED, reasons, is_lost=True)


def _if_nothing_is_in_the_way(
    facts: Facts, verdict: Verdict, obstacles: Obstacles | None
) -> Verdict | Question:
    if facts.is_disabled and not facts.members:
        return verdict._replace(state=State.HELD, reasons=[*verdict.reasons, Reason(Why.DISABLED)])
    if facts.is_stopping:
        return _STOPPED
    if facts.is_given_up and facts.complete:
        return Verdict(State.BLOCKED, [Reason(Why.LEFT, str(FAILED_REBUILDS_IN_A_ROW))])
    if facts.was_cut_short and not facts.marks:
        verdict = verdict._replace(reasons=[*verdict.reasons, Reason(Why.UNFINISHED)])
    if not facts.has_guarded_outputs:
        return verdict
    if obstacles is None:
        return Question.OBSTACLES
    if obstacles.not_triable:
        reason = Reason(Why.NOT_TRIED, obstacles.not_triable)
        return verdict._replace(state=State.HELD, reasons=[*verdict.reasons, reason])
    is_forced = Mark.FORCED in facts.marks
    if obstacles.not_keepable:
        reason = Reason(Why.NO_WAY_BACK, obstacles.not_keepable)
        if is_forced:
            return Verdict(State.FAILED, [reason], error=str(reason))
        return verdict._replace(state=State.HELD, reasons=[*verdict.reasons, reason])
    if obstacles.foreign_content and not is_forced:
        reason = Reason(Why.FOREIGN_CONTENT, obstacles.foreign_content)
        return verdict._replace(state=State.HELD, reasons=[*verdict.reasons, reason])
    return verdict


# Later verdicts on the same task


def when_needed(verdict: Verdict) -> Verdict:
    """A missing output that was only noted matters after all, since a dependant cannot run without it."""
    return verdict._replace(state=verdict.if_needed or verdict.state, if_needed=None)


def blocked_by(failure: Failure) -> Verdict:
    if failure.verdict.state is State.BLOCKED and failure.verdict.reasons[0].why is not Why.LEFT:
        return Verdict(State.BLOCKED, failure.verdict.reasons)
    return Verdict(State.BLOCKED, [Reason(Why.BEHIND_FAILURE, failure.label)])


def without_yielded(begun: Verdict, label: str, lacking: Verdict, is_complete: bool) -> Verdict:
    """For an attempt that yielded a task which cannot be had."""
    is_awaited = lacking.has_dependants_wait or lacking.if_needed is State.WAITING
    state, why = (State.WAITING, Why.WAITS_FOR) if is_awaited else (State.HELD, Why.NEEDS)
    if lacking.is_lost:
        why = Why.NEEDS_GAP if lacking.rests_on_gap else Why.NEEDS_RETIRED
        state = State.GAP if lacking.rests_on_gap and not is_complete else State.NOTED
    elif lacking.holds_dependants:
        why = Why.BEHIND_OUTDATED
    return Verdict(state, [*begun.reasons, Reason(why, label)], is_lost=lacking.is_lost and not is_complete)


def overtaken(label: str) -> Verdict:
    """For an attempt whose input changed while it waited at a yield, and that cannot safely begin again."""
    return Verdict(State.HELD, [Reason(Why.INPUT_CHANGED, label)])


def stopped_before(begun: Verdict, effect: str, is_complete: bool) -> Verdict:
    """For a guarded attempt that was about to have a side effect."""
    reasons = [*begun.reasons, Reason(Why.SIDE_EFFECT, effect)]
    return Verdict(State.HELD if is_complete else State.NOTED, reasons, is_stale=begun.is_stale)


def ran(begun: Verdict) -> Verdict:
    return Verdict(_RAN, begun.reasons)


def rejected(error: str) -> Verdict:
    """For a result that was there, and stays."""
    return Verdict(State.FAILED, [Reason(Why.REJECTED, headline(error))], error=error)


def failed(error: str) -> Verdict:
    return Verdict(State.FAILED, [Reason(Why.ERROR, headline(error))], error=error)


# Reasons


def _missing(facts: Facts) -> list[str]:
    return [address for address, digest in zip(facts.addresses, facts.digests, strict=True) if digest is None]


def _incompleteness(facts: Facts) -> list[Reason]:
    if facts.marks and Mark.UNFINISHED in facts.marks:
        return [Reason(Why.UNFINISHED)]
    if facts.complete and facts.need not in (CALLED, DEMANDED):
        return []
    if facts.digests == _ONE_MISSING:
        return [Reason(_OUTPUT_MISSING, facts.addresses[0])]
    missing = _missing(facts)
    if facts.own_complete and not missing:
        return [Reason(Why.INCOMPLETE)]
    return _some(Why.OUTPUT_MISSING, missing or facts.addresses) or [Reason(Why.NO_OUTPUTS)]


def _edits(facts: Facts, comparison: Comparison) -> list[Reason]:
    record = facts.record
    if record is None or facts.own_complete or record.digests == facts.digests:
        return []
    # By address where it is the same, so that the order of outputs does not matter; else by position.
    written = dict(zip(facts.addresses, record.digests, strict=False))
    written.update(zip(record.addresses, record.digests, strict=True))
    edited = [
        address
        for address, digest in zip(facts.addresses, facts.digests, strict=True)
        if digest is not None
        and digest not in comparison.stand_ins
        and written.get(address) not in (None, digest)
    ]
    return _some(Why.OUTPUT_EDITED, edited)


def _changes(facts: Facts, comparison: Comparison, policy: Policy) -> list[Reason]:
    if facts.record is None:
        if facts.complete and comparison.other_writer:
            return [Reason(Why.OTHER_WRITER, comparison.other_writer)]
        if facts.complete and comparison.changed_requirement:
            return [Reason(Why.NO_RECORD, comparison.changed_requirement)]
        return []
    now, then, ahead = comparison.inputs, comparison.recorded_inputs, set(comparison.ahead)
    reads = [r for r in comparison.changed_reads if policy.name != "never" or r.kind is ReadKind.LOGIC]
    return [
        *([Reason(Why.CODE_CHANGED)] if comparison.is_code_changed else []),
        *_some(Why.INPUT_CHANGED, _differing(comparison, [key for key in now if key not in ahead])),
        *_some(Why.INPUT_GAINED, [key for key in now if key not in then]),
        *_some(Why.INPUT_LOST, [key for key in then if key not in now]),
        *_some(Why.CONFIG_CHANGED, comparison.changed_config),
        *_some(Why.CODE_CHANGED, [f" ({read.name})" for read in reads if read.kind is ReadKind.LOGIC]),
        *_some(Why.READ_CHANGED, [read.name for read in reads if read.kind is not ReadKind.LOGIC]),
    ]


def _new_inputs(facts: Facts, comparison: Comparison) -> list[Reason]:
    """For a result that stays for some other reason, and must still hold its dependants."""
    if not facts.complete:
        return []
    settled = [key for key in comparison.inputs if key not in comparison.ahead]
    return _some(Why.INPUT_CHANGED, _differing(comparison, settled))


def _differing(comparison: Comparison, keys: Sequence[str]) -> list[str]:
    now, then = comparison.inputs, comparison.recorded_inputs
    return [key for key in keys if now[key] is not None and then.get(key) not in (None, now[key])]


def _some(why: Why, subjects: Sequence[str]) -> list[Reason]:
    reasons = [Reason(why, subject) for subject in subjects[:_MOST_REASONS_OF_A_KIND]]
    if len(subjects) > _MOST_REASONS_OF_A_KIND:
        reasons[-1] = reasons[-1]._replace(detail=f", and {len(subjects) - _MOST_REASONS_OF_A_KIND:,} more")
    return reasons
