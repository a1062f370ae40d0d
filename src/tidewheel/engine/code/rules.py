"""What counts in a fingerprint now, and what did in the first release."""

from tidewheel._core.struct import Struct
from tidewheel.task import Task

_OPERATIONAL_SINCE_0_2 = frozenset(
    {"also_reads", "untracked", "previous_names", "snapshot", "settles_after", "max_age", "max_lateness"}
    | {"runs_ahead", "rebuild_since", "due", "diff_key"}
)
MARK = "2-"
"""Begins every digest taken by the present rules. Without it, a change that only they see would pass for a
record of the first release."""


class Rules(Struct):
    knows_declarations: bool = True
    """The later operational attributes, `previous_names`, `omit_default` and `@verify`."""
    skips_logging: bool = True
    sees_indirect_use: bool = True
    """Aliases, plug-ins, the targets of inputs, and operational attributes that the work reads."""

    @property
    def operational(self) -> frozenset[str]:
        return Task.operational_attributes - self.unknown_attributes

    @property
    def unknown_attributes(self) -> frozenset[str]:
        return frozenset() if self.knows_declarations else _OPERATIONAL_SINCE_0_2


PRESENT = Rules()
FORMER = (Rules(False, False, False), Rules(True, False, False), Rules(True, True, False))
"""Exactly 0.1.0's; then as 0.1.0 saw the code before declarations, or logging, were added with the upgrade."""
