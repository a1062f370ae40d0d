"""What a task's requirements are to it, where some are `optional` or `as_of`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tidewheel._core.links import AS_OF, OPTIONAL
from tidewheel.engine.graph.node import Node, inputs_of, sources_of

_NONE: Mapping[Node, int] = {}


class Sources(NamedTuple):
    needed: list[Node]
    """All but the optional ones that are not to be had."""
    compared: list[Node]
    """Those whose changes make it stale."""
    absent: Collection[Node] = ()
    has_unbegun: bool = False


def links_of(node: Node) -> Mapping[Node, int]:
    """For each source that is not plainly required. A wrapper hands its link on, and the tightest way counts."""
    if node.links is None and not any(dep.traits.is_wrapper for dep in node.deps):
        return _NONE
    found: dict[Node, int] = {}
    stack = [(node, 0)]
    while stack:
        holder, inherited = stack.pop()
        own = holder.links.by_id if holder.links else {}
        for dep in holder.deps:
            link = (inherited | own.get(dep.key, 0)) & found.get(dep, OPTIONAL | AS_OF)
            if found.get(dep) != link:
                found[dep] = link
                if dep.traits.is_wrapper:
                    stack.append((dep, link))
    return {dep: link for dep, link in found.items() if link}


def sources_for(node: Node, recorded: Collection[str] = ()) -> Sources:
    """Once its requirements are decided. An optional one that is `recorded` as an input counts though it is gone."""
    sources = sources_of(node.deps)
    if sources is node.deps and node.links is None:
        return Sources(sources, sources)
    links = links_of(node)
    has_unbegun = any(
        other.links and other.links.unbegun
        for other in (node, *(d for d in node.deps if d.traits.is_wrapper))
    )
    if not links:
        return Sources(sources, sources, (), has_unbegun)
    absent = {s for s in sources if links.get(s, 0) & OPTIONAL and s.is_lost}
    compared = [s for s in sources if not links.get(s, 0) & AS_OF and (s not in absent or s.key in recorded)]
    return Sources([s for s in sources if s not in absent], compared, absent, has_unbegun)


def inputs_now(node: Node) -> dict[str, str | None]:
    """What an attempt that begins now is built on."""
    inputs = {}
    for dep in node.deps:
        if node.links or dep.traits.is_wrapper:
            return inputs_of(sources_for(node).compared)
        inputs[dep.key] = dep.passes_on()
    return inputs


def needed_by(node: Node) -> list[Node]:
    """All but its optional requirements."""
    links = links_of(node)
    return [source for source in sources_of(node.deps) if not links.get(source, 0) & OPTIONAL]


def required_sources(node: Node) -> list[Node]:
    """For a record that no attempt makes. What the task yielded is kept apart."""
    compared = sources_for(node, node.record.inputs if node.record else ()).compared
    required = set(sources_of(node.required))
    # Only a verdict calls a task lost, and there is none yet when a task is adopted or accepted.
    links, had = links_of(node), node.record.inputs if node.record else {}
    return [s for s in compared if s in required and (s not in links or s.seen.complete or s.key in had)]


def optional_inputs(node: Node) -> dict[str, bool]:
    """For its attempt: whether each of its own optional requirements is there."""
    if node.links is None:
        return {}
    deps = [dep for dep in node.deps if node.links.by_id.get(dep.key, 0) & OPTIONAL]
    there = {dep.key: not any(source.is_lost for source in sources_of([dep])) for dep in deps}
    return there | dict.fromkeys(node.links.unbegun, False)
