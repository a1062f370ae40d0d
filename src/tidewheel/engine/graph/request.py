"""What a run or a plan is asked for."""

from collections.abc import Collection, Sequence

from tidewheel._core.struct import Struct
from tidewheel.task import Task


class Request(Struct):
    tasks: Sequence[Task] = ()
    """Rule A starts at these."""
    forced: Sequence[Task] = ()
    examined: Sequence[Task] = ()
    """These only follow their policy."""
    with_missing: bool = False
    """Whatever the forced tasks need and cannot have is forced too."""
    consented: Collection[str] = ()
    """The ids of tasks that are redone if they are stale, though their policy is to ask."""
