"""What a run tells a worker, and what it hears back. `name` is always that of the attempt."""

from collections.abc import Mapping, Sequence
from typing import Any

from tidewheel._core.struct import Struct
from tidewheel._witness.reads.notes import Seen
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.running import BESIDE, EDITING, LAUNCHED, MOVED, PUBLISHED, READ, TOUCHED, WITHHELD
from tidewheel.task import Task

RESOURCES = "resources"
"""The kind of `Said` whose value holds the amounts that a task has given back."""


class Start(Struct):
    name: str
    task: Task
    code: str | None
    """The fingerprint of the code that the run means to be run."""
    checks_outputs: bool
    copied: Sequence[str] = ()
    """The outputs that stay in place with a copy in the trash, by their targets' addresses."""
    modes: Mapping[str, int] | None = None
    """The permissions of local outputs that not everybody could read, by path."""
    is_guarded: bool = False
    """Nobody asked for this rebuild, so it is to be stopped before any side effect."""
    optional_inputs: Mapping[str, bool] = {}
    has_checks: bool = False
    only_checks: bool = False
    """The result that is there is to be checked, and `run()` is not called."""
    also_writes: Sequence[str] = ()
    """For a batch, the paths of its members' outputs."""
    checked_members: Sequence[Mapping[str, object]] = ()
    """For a batch with checks, the parameter values in which each member differs from it."""


class Resume(Struct):
    name: str
    abandon: bool


class Said(Struct):
    """A status, progress or the like, while the attempt goes on."""

    name: str
    kind: str
    value: Any


def is_for_people(kind: str) -> bool:
    """The other kinds of `Said` are for a rollback."""
    return not kind.startswith((BESIDE, PUBLISHED, TOUCHED, READ, MOVED, LAUNCHED, WITHHELD))


def copied_inputs(said: Mapping[str, Any]) -> dict[str, bool]:
    """By path, whether the attempt itself was seen to change each, and not only a program that might."""
    return {kind.removeprefix(EDITING): is_seen for kind, is_seen in said.items() if kind.startswith(EDITING)}


class Yielded(Struct):
    """The attempt waits for a `Resume`."""

    name: str
    tasks: Sequence[Task]
    error: str | None = None
    """Why the tasks did not arrive."""
    side_effect: str | None = None


class Ended(Struct):
    name: str
    outcome: Outcome
    error: str | None = None
    note: str | None = None
    """What `on_success` or `on_failure` returned."""
    side_effect: str | None = None
    config_reads: dict[tuple[str, str, str], str] | None = None
    seconds: float | None = None
    worker: str = ""
    reads: Seen | None = None
    checks: dict[str, str] | None = None


Report = Said | Yielded | Ended
