"""Tasks that have a period and take in data, but declare nothing of time and never look at their date."""

from collections.abc import Sequence

from tidewheel import clock
from tidewheel._core.timing import Rules
from tidewheel.engine.code import CodePrint
from tidewheel.engine.code.sight import Sight
from tidewheel.engine.graph.node import Node

_LATENESS = Rules().max_lateness


def sight_of(node: Node, code: CodePrint | None) -> str | None:
    """Of a task with a period. None if anything can tell it which period is meant."""
    traits = node.traits
    if code is None or traits.may_yield or traits.is_wrapper or traits.rules(node.task).is_source:
        return None
    if any(dep.traits.has_period or dep.traits.is_wrapper for dep in node.required) or (
        node.links and node.links.unbegun
    ):
        return None
    sight = code.sight
    return None if node.required and sight != Sight.A_SERVER else sight


def is_past(node: Node) -> bool:
    period = node.task.task_period()
    return period is not None and clock.now() >= period.end_time + _LATENESS


class Rivals:
    """What a server says now can be right for one period at most."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._counted = 0
        self._latest: dict[type, dict[str, float]] = {}

    def would_misfile(self, node: Node, code: CodePrint) -> bool:
        return sight_of(node, code) == Sight.A_SERVER and is_past(node) and self._has_later(node)

    def _has_later(self, node: Node) -> bool:
        """Whether the graph has the same task for a later period that has begun."""
        cls, period = node.traits.cls, node.task.task_period()
        if self._counted != len(self._nodes):
            self._counted, self._latest = len(self._nodes), {}
        if cls not in self._latest:
            latest, now = self._latest.setdefault(cls, {}), clock.now()
            for other in self._nodes:
                if other.traits.cls is cls and (its := other.task.task_period()) and its.start_time <= now:
                    variant = _variant(other)
                    latest[variant] = max(its.start_time, latest.get(variant, its.start_time))
        return period is not None and self._latest[cls].get(_variant(node), 0) >= period.end_time


def _variant(node: Node) -> str:
    """Its other values, which may well carry the date, as a URL does."""
    values = node.task.param_kwargs
    return repr([values[name] for name, parameter in node.task.get_params() if not parameter.names_period])
