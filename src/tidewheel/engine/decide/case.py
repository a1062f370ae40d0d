"""All that `judge` goes by."""

from collections.abc import Mapping, Sequence

from tidewheel._core.struct import Struct
from tidewheel._core.timing import Timing
from tidewheel.engine.graph.node import EXAMINED, NO_MARKS, Need
from tidewheel.engine.graph.reads import ChangedRead
from tidewheel.engine.graph.traits import Policy
from tidewheel.engine.ledger.rows import Evidence, Record
from tidewheel.engine.reasons import Verdict

_TIMELESS = Timing()


class Failure(Struct):
    """A requirement that failed or is blocked."""

    label: str
    verdict: Verdict


class Outdated(Struct):
    """A requirement whose verdict holds its dependants."""

    key: str
    is_waiting: bool = False
    is_as_of: bool = False


class Members(Struct):
    """What a wrapper stands for."""

    are_available: bool = True
    are_ahead: bool = False
    """Some are still to run, in a plan."""
    have_new_work: bool = False
    has_own_work: bool = False
    """The wrapper has a `run()` or listeners."""


class Facts(Struct):
    """A task as it stands once its requirements are decided. These cost nothing to gather."""

    complete: bool
    need: Need = EXAMINED
    addresses: Sequence[str] = ()
    digests: Sequence[str | None] = ()
    """None where an output is missing."""
    record: Record | None = None
    marks: frozenset[str] = NO_MARKS
    own_complete: bool = False
    is_deep: bool = True
    """Rule B applies."""
    is_external: bool = False
    members: Members | None = None
    is_boundary: bool = False
    is_disabled: bool = False
    has_succeeded: bool = False
    """Since this run began."""
    was_cut_short: bool = False
    """In a plan: a dead run's attempt at it is still to be rolled back. The other facts are as they will be then."""
    not_yet: str | None = None
    output_error: str | None = None
    requires_error: str | None = None
    failure: Failure | None = None
    unavailable: Sequence[str] = ()
    """Requirements that are incomplete and will not run."""
    can_demand: bool = False
    """Those only lack work that may be done unasked."""
    awaited: Sequence[str] = ()
    """Requirements that are external and missing, or are waiting themselves."""
    retired: Sequence[str] = ()
    """Requirements that are lost, though not for a gap."""
    gaps: Sequence[str] = ()
    outdated: Outdated | None = None
    may_be_held: str | None = None
    """In a plan: a task upstream that is held if its input turns out to differ."""
    is_adapted: bool = False
    timing: Timing = _TIMELESS
    is_given_up: bool = False
    """Too many rebuilds of its class have failed in this run."""
    has_unexamined_yields: bool = False
    lost_yield: str | None = None
    """Why a task that it yielded cannot be made again."""
    has_guarded_outputs: bool = False
    """A target may have something to say against being replaced."""
    claimant: str | None = None
    """Another run that is at work on it."""
    shares_paths: bool = False
    twin: str | None = None
    """A task with the same outputs that has run in this run, or is to run in this plan."""
    is_stopping: bool = False
    is_survey: bool = False
    """For a calendar, where one broken task must not hide the state of all that is behind it."""
    is_outside: bool = False
    """Beyond a survey's window."""
    in_flux: str | None = None
    """In a trial: why production's outputs can be neither judged nor read."""


class Habits(Struct):
    """What the default policy goes by."""

    has_requirements: bool
    declared: Policy | None = None
    may_have_side_effects: bool = False
    is_adapted: bool = False
    """That is only assumed."""
    unsafe_output: str | None = None
    """Why one of its outputs speaks against redoing it."""
    evidence: str | None = Evidence.HARMLESS
    driver: str | None = None
    """Of a database server, within reach of its code."""
    is_source: bool = False
    """By its own declaration."""
    is_constant: bool = False
    """It has no requirements or parameters, and its run only computed."""


class Comparison(Struct):
    """The task beside its record."""

    habits: Habits
    inputs: Mapping[str, str | None] = {}
    """What each requirement passes on; None where that is not known."""
    recorded_inputs: Mapping[str, str | None] = {}
    is_code_changed: bool = False
    keeps_old_code: bool = False
    """Its code changed, which `rebuild_since` says to overlook. The other fields do overlook it."""
    is_outgrown: bool = False
    """That change gave it requirements which were not examined."""
    is_provisional: bool = False
    is_unchecked: bool = False
    """Its `verify` methods, as they are now, have not passed its outputs as they are now."""
    rejection: str | None = None
    """Why they failed those, when they last ran."""
    lost_inputs: Sequence[str] = ()
    """Optional requirements that it was built on, and that are gone for good."""
    changed_config: Sequence[str] = ()
    changed_reads: Sequence[ChangedRead] = ()
    stand_ins: Mapping[str | None, str | None] = {}
    other_writer: str | None = None
    changed_requirement: str | None = None
    """One that has replaced its outputs with different ones."""
    ahead: Sequence[str] = ()
    """Requirements that are still to run, in a plan. Their present outputs are in `inputs`."""


class Obstacles(Struct):
    """What the targets say against being replaced."""

    not_keepable: str | None = None
    foreign_content: str | None = None
    not_triable: str | None = None
