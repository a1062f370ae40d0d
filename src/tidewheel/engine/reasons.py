"""The words of a verdict: the states that a task can end in, and the typed reasons for them."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from tidewheel._core.struct import Struct


class State(StrEnum):
    FRESH = "fresh"
    RAN = "ran"
    NOTED = "noted"
    HELD = "held"
    WAITING = "waiting"
    GAP = "gap"
    """A snapshot that was missed, or a task that cannot do without one."""
    FAILED = "failed"
    BLOCKED = "blocked"
    """Not run, because a requirement failed or the run was stopped."""
    WILL_RUN = "will run"
    MAY_RUN = "may run"
    RUNNING = "running"
    """In a plan: another run is at work on it."""


AHEAD = (State.WILL_RUN, State.MAY_RUN, State.RUNNING)
"""In a plan, the outputs of such a task are still to come."""
FAILURES = (State.FAILED, State.BLOCKED)


class Standing(StrEnum):
    """How a verdict reads on a calendar."""

    DONE = "done"
    PROVISIONAL = "provisional"
    STALE = "stale"
    MISSING = "missing"
    FAILED = "failed"
    """Its last attempt failed and it is not fresh, or it cannot be examined."""
    WAITING = "waiting"
    """Missing, and held up by a time check or by external data."""
    RUNNING = "running"
    RETIRED = "retired"
    GAP = "gap"


class Why(StrEnum):
    """Each value is the sentence, with {} for the subject."""

    UNCHANGED = "its outputs, inputs and code are as they were"
    EXISTS = "it is complete, and nothing else was checked"
    ADOPTED = "it was complete with no record, so it was adopted as it stood, and never verified"
    BOUNDARY = "it was adopted with a requirement missing, so nothing behind it is examined"
    EXTERNAL = "it is made elsewhere, and is there"
    WRAPPER = "it stands for its requirements"
    RETIRED = "its missing output was accepted, so only rerun makes it again"
    GIVEN_UP = "it was given up, so nothing waits for it"
    EDIT_ACCEPTED = "{} was edited, and the edit is kept"
    OLD_CODE = "its code changed, but its period is before rebuild_since"
    PROVISIONAL = "it is provisional{}"
    UNCHECKED = "its checks are still to be run on this result"
    REJECTED = "its result failed a check: {}"
    RAN_ELSEWHERE = "another run has just done it"
    NOT_CALLED_FOR = "it has no outputs, so it runs only for a task that is incomplete"

    OUTPUT_MISSING = "{} is missing"
    OUTPUT_EDITED = "{} differs from what the task wrote"
    INCOMPLETE = "its complete() is false"
    NO_OUTPUTS = "it has no outputs, so it is never complete"
    UNFINISHED = "an attempt did not finish, and what it left is not trusted"
    INPUT_CHANGED = "its input {} changed"
    INPUT_GAINED = "it now also requires {}"
    INPUT_LOST = "it no longer requires {}"
    CODE_CHANGED = "its code changed{}"
    READ_CHANGED = "{}, which it read, changed"
    UNDECLARED = "it does not declare that it reads {}"
    CONFIG_CHANGED = "the setting {} changed"
    DUE = "{}, so it is due again"
    PARTIAL = "it was made at {}, before its period was over, so it may be partial"
    FORCED = "rerun asked for it"
    OTHER_WRITER = "its path was last written by {}"
    NO_RECORD = "it has no record, and {} has changed"

    POLICY_NEVER = 'its rebuild policy is "never" ({})'
    POLICY_ASK = 'its rebuild policy is "ask" ({})'
    SIDE_EFFECT = "a rebuild was stopped before {}"
    DOUBTFUL = (
        "an attempt did not finish, and left work that cannot be undone, which a rerun may do a second time"
    )
    KILLED = "it may have side effects, and an attempt was killed midway"
    NEW_NEEDS = "its period is before rebuild_since, and today's code requires more"
    FOREIGN_CONTENT = "a run would replace what it did not write: {}"
    NO_WAY_BACK = "its old output cannot be kept: {}"
    NEEDS = "it needs {}, which is incomplete and is not redone unasked"
    NEEDS_RETIRED = "it needs {}, which was retired or rests on what was"
    NEEDS_GAP = "it needs {}, which is a gap"
    MISSED = "it is a snapshot, and {} is past"
    UNDATED = "its run() asks a server and never looks at its date, so today's data would be filed under {}"
    BEHIND_OUTDATED = "it needs {}, which is out of date"
    LEFT = "it is left for a later run, since {} rebuilds of its class have failed in a row"
    WAITS_FOR = "it waits for {}"
    NOT_YET = "it may not run yet: {}"
    NOT_TRIED = "it is not tried: {}"
    DISABLED = "it is disabled"
    BEHIND = "{} will run first"
    THEN_HELD = 'if its input then differs it is held, since its rebuild policy is "ask" ({})'
    HELD_IF = "it is held if {} is"
    THEN_NOTED = "if its input then differs it is noted, since it can no longer be made as it was"
    BEHIND_FAILURE = "{} did not succeed"
    STOPPED = "the run stopped at the first failure"
    ERROR = "{}"
    CANNOT_EXAMINE = "it is complete, but cannot be examined: {}"
    ELSEWHERE = "run {} is at work on it"


_OF_INPUTS = frozenset(
    (Why.INPUT_CHANGED, Why.INPUT_GAINED, Why.CONFIG_CHANGED, Why.NO_RECORD, Why.BEHIND_OUTDATED)
)


class Reason(NamedTuple):
    why: Why
    subject: str = ""
    detail: str = ""

    @property
    def kind(self) -> str:
        return self.why.name.lower()

    def __str__(self) -> str:
        return str.format(self.why, self.subject) + self.detail


class Verdict(Struct):
    state: State
    reasons: Sequence[Reason]
    error: str | None = None
    """The whole text, with the traceback."""
    if_needed: State | None = None
    """For a task that only lacks an output: its state if a dependant turns out to need it."""
    is_stale: bool = False
    """Its result is not what a run would give now."""
    is_superseded: bool = False
    """Another task has since written its path, so dependants cannot read it."""
    stand_ins: Mapping[str | None, str | None] | None = None
    """For outputs that other tasks have rightly changed: what dependants see in place of each fingerprint."""
    is_whole: bool = False
    """For a wrapper: all that it stands for is there, or will be."""
    has_new_work: bool = False
    """For a wrapper: rule A ran some of that."""
    is_guarded: bool = False
    """It will run unasked, on no more than the evidence that this is harmless."""
    is_unchecked: bool = False
    """A run is to call its `verify` methods, and then ask again."""
    is_lost: bool = False
    """It is missing, and no run will make it: a gap, a retired task, or one that needs either."""
    is_behind_waiting: bool = False
    """The outdated task before it only waits, so there is nothing to ask of anyone."""

    @property
    def has_dependants_wait(self) -> bool:
        """If it `holds_dependants`: they are waiting, and not held."""
        return self.state is State.WAITING or self.is_behind_waiting

    @property
    def holds_dependants(self) -> bool:
        """Its result is about other data than its inputs now hold, and is still to be redone."""
        causes = _OF_INPUTS if self.state in (State.HELD, State.WAITING) else (Why.BEHIND_OUTDATED,)
        return any(reason.why in causes for reason in self.reasons)

    @property
    def rests_on_gap(self) -> bool:
        kinds = {reason.why for reason in self.reasons}
        return Why.RETIRED not in kinds and not kinds.isdisjoint((Why.MISSED, Why.NEEDS_GAP))
