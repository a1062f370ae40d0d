"""How a verdict reads on a calendar, which also shows whether the last attempt failed. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from tidewheel.engine.reasons import Reason, Standing, State, Verdict, Why

# These say why nothing runs unasked. They are untrue of a missing period once a run asks for it.
_ONLY_IF_UNASKED = frozenset((Why.POLICY_NEVER, Why.POLICY_ASK, Why.NEEDS, Why.NOT_CALLED_FOR))
_WORST_FIRST = (
    Standing.FAILED,
    Standing.RUNNING,
    Standing.MISSING,
    Standing.WAITING,
    Standing.STALE,
    Standing.GAP,
    Standing.PROVISIONAL,
)


class Requirement(NamedTuple):
    label: str
    standing: Standing
    is_external: bool


class Past(NamedTuple):
    failure: str | None = None
    """Why the last attempt failed."""
    is_provisional: bool = False
    is_all_to_show: bool = False
    """The task has no outputs, and its last attempt ran."""


def standing_of(
    verdict: Verdict, complete: bool, not_yet: str | None, past: Past, behind: Sequence[Requirement]
) -> tuple[Standing, Sequence[Reason]]:
    """`behind` are the requirements that are not done."""
    reasons = verdict.reasons
    if verdict.state is State.RUNNING:
        return Standing.RUNNING, reasons
    if verdict.error:
        return Standing.FAILED, reasons
    if reasons[0].why is Why.RETIRED:
        return Standing.RETIRED, reasons
    if verdict.is_lost:
        return Standing.GAP if verdict.rests_on_gap else Standing.RETIRED, reasons
    is_only_due = past.is_provisional and reasons[0].why is Why.DUE and not past.failure
    if complete and (is_only_due or not verdict.is_stale):
        return Standing.PROVISIONAL if past.is_provisional else Standing.DONE, reasons
    if not complete:
        reasons = [reason for reason in reasons if reason.why not in _ONLY_IF_UNASKED]
    if past.failure:
        return Standing.FAILED, [Reason(Why.ERROR, past.failure), *reasons]
    if complete:
        return Standing.STALE, reasons
    if past.is_all_to_show:
        return Standing.DONE, verdict.reasons
    reasons = [reason for reason in reasons if reason.why not in (Why.NOT_YET, Why.WAITS_FOR)]
    if not_yet:
        return Standing.WAITING, [Reason(Why.NOT_YET, not_yet), *reasons]
    for label, standing, is_external in behind:
        if standing is Standing.WAITING or (is_external and standing is Standing.MISSING):
            return Standing.WAITING, [Reason(Why.WAITS_FOR, label), *reasons]
    return Standing.MISSING, reasons or [Reason(Why.NO_OUTPUTS)]


def standing_of_wrapper(behind: Sequence[Requirement]) -> tuple[Standing, Sequence[Reason]]:
    """The worst among what it stands for."""
    for standing in _WORST_FIRST:
        if worst := next((other for other in behind if other.standing is standing), None):
            return standing, [Reason(Why.ERROR, f"{worst.label} is {standing}")]
    return Standing.DONE, [Reason(Why.WRAPPER)]
