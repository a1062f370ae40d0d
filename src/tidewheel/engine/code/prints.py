"""What the engine knows of a task class's code."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from tidewheel.engine.code.rules import FORMER, MARK, PRESENT, Rules

if TYPE_CHECKING:
    from tidewheel.engine.code.task_code import TaskCode

T = TypeVar("T")


class CodePrint:
    """Everything but the digest is worked out when it is first asked for."""

    def __init__(
        self, digest: str, analyse: "Callable[[Rules], TaskCode | None]", facts: dict[str, Any]
    ) -> None:
        self.digest = digest
        self.facts = facts
        self._analyse = analyse

    def fact(self, name: str, find: "Callable[[TaskCode], T]", otherwise: T, rules: Rules = PRESENT) -> T:
        """Something that follows from the code alone, as a JSON value. `otherwise` is for a class with no source."""
        if name not in self.facts:
            code = self._analyse(rules)
            self.facts[name] = otherwise if code is None else find(code)
        return self.facts[name]  # type: ignore[no-any-return]

    @property
    def parts(self) -> dict[str, str]:
        """A hash for each piece, by a readable name such as "shop.helpers.clean_price"."""
        return self.fact("parts", lambda code: code.parts(), {})

    def matches(self, recorded: str) -> bool:
        """Whether a record's digest is of this same code, be it from an earlier version of tidewheel."""
        if recorded == self.digest or recorded.startswith(MARK) or not self.digest.startswith(MARK):
            return recorded == self.digest
        return any(
            self.fact(f"former {number}", lambda code: code.digest, "", rules) == recorded
            for number, rules in enumerate(FORMER)
        )

    @property
    def checks(self) -> str | None:
        """A digest of the `@verify` methods and what only they use."""
        return self.fact("checks", lambda code: code.checks(), None)

    @property
    def driver(self) -> str | None:
        """The driver of a database server that its run can reach, other than through a target."""
        return self.fact("driver", lambda code: code.work.driver(), None)

    @property
    def only_computes(self) -> bool:
        """Its run reaches nothing that tells of the world outside, such as the clock or chance."""
        return self.fact("only_computes", lambda code: code.work.only_computes(), False)

    @property
    def looks_at_period(self) -> bool:
        """Its run may look at the task's date, other than to name its outputs and requirements."""
        return self.fact("looks_at_period", lambda code: code.work.looks_at_period(), True)

    @cached_property
    def sight(self) -> str | None:
        """A `Sight`, or None if its run may look at the task's date."""
        return self.fact("sight", lambda code: code.work.sight(), None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodePrint) and (self.digest, self.parts) == (other.digest, other.parts)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"CodePrint({self.digest!r}, {self.parts!r})"
