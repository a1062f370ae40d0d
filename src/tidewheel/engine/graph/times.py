"""What the clock and a class's declarations say of the graph's tasks."""

import math
import os
from datetime import UTC, datetime

from tidewheel import clock
from tidewheel._core.timing import Rules, Timing, ends_before, rules_of, timing_of
from tidewheel._core.traits import has_period
from tidewheel.engine.graph.links import sources_for
from tidewheel.engine.graph.node import Node
from tidewheel.engine.ledger.rows import Mark, Origin
from tidewheel.local_target import LocalTarget
from tidewheel.task import Task


def timing(node: Node, made: float | None = None) -> Timing | None:
    """None if the clock has no say. `made` is for a result that is not on record yet."""
    traits = node.traits
    if not traits.is_timed or node.is_external:
        return None
    rules, record = traits.rules(node.task), node.record
    if not rules.is_source:
        if traits.is_adapted or traits.may_yield or not node.is_expanded or not traits.has_period:
            return None
        if node.required or node.links:
            return _unless_dated_by_requirements(node, rules)
        if made is None and record is not None and record.origin == Origin.RAN and node.seen.complete:
            made = record.made
    elif made is None:
        made = _made(node)
        if made is None and rules.max_age is not None and (record or not node.seen.complete):
            made = None if traits.has_period else -math.inf
    return timing_of(rules, node.task.task_period(), made, clock.now())


def _unless_dated_by_requirements(node: Node, rules: Rules) -> Timing | None:
    """A list of shops or a login says nothing of a period, so what needs only those must wait for its own."""
    for dep in node.required:
        if dep.traits.has_period or dep.traits.is_wrapper:
            return None
    if node.links and node.links.unbegun:
        return None
    return timing_of(rules, node.task.task_period(), None, clock.now())


def _made(node: Node) -> float | None:
    """A record of format 1 has the time only in its attempt's name."""
    record = node.record
    if record is None or not (node.seen.complete or (record.is_provisional and not record.retired)):
        return None
    if record.made is None and record.token:
        return datetime.fromisoformat(record.token[:15]).replace(tzinfo=UTC).timestamp()
    return record.made


def made_if_adopted(node: Node) -> float:
    """Now, but a file that may only get so old is as old as it says."""
    now = clock.now()
    if not node.traits.has_rules or node.traits.has_period or not node.seen.complete:
        return now
    files = [t.path for t in node.targets if isinstance(t, LocalTarget) and os.path.exists(t.path)]
    return min([now, *map(os.path.getmtime, files)])


def is_provisional(node: Node, made: float | None = None) -> bool:
    """By its own declaration, or by what it is built on."""
    if node.traits.has_rules and (own := timing(node, made)) and own.provisional_until:
        return True
    sources = sources_for(node)
    return sources.has_unbegun or any(
        s.record and s.record.is_provisional and not s.record.retired for s in sources.compared
    )


def has_not_begun(task: Task) -> bool:
    period = task.task_period()
    return (
        period is not None
        and clock.now() < period.start_time
        and not rules_of(task, has_period(task)).runs_ahead
    )


def keeps_old_code(node: Node, since: object) -> bool:
    """Whether its period lies before `rebuild_since`, which the class may declare in place of `since`."""
    traits = node.traits
    if not traits.has_period or node.record is None or not node.seen.complete or Mark.FORCED in node.marks:
        return False
    since = traits.rules(node.task).rebuild_since or since
    period = node.task.task_period() if since else None
    return period is not None and ends_before(period, since)
