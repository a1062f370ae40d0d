"""A task's rebuild policy, as declared or by the evidence. Pure."""

from collections.abc import Mapping

from tidewheel.engine.decide.case import Facts, Habits
from tidewheel.engine.graph.traits import Policy
from tidewheel.engine.ledger.rows import Evidence

NO_REQUIREMENTS = Policy("never", "it has no requirements")
CONSENTED = Policy("auto", "--with-held")


def policy_of(facts: Facts, habits: Habits) -> Policy:
    if facts.is_boundary:
        return Policy("never", "it was adopted with a requirement missing")
    if habits.declared:
        return habits.declared
    if habits.is_source:
        return Policy("never", "it is a source")
    policy = _by_evidence(facts, habits)
    is_recomputed = habits.is_constant and policy.name == "auto"
    return policy if habits.has_requirements or is_recomputed else NO_REQUIREMENTS


def _by_evidence(facts: Facts, habits: Habits) -> Policy:
    if habits.may_have_side_effects:
        return Policy(
            "ask", "it is a Luigi class" if habits.is_adapted else "its class may have side effects"
        )
    if facts.own_complete:
        return Policy("ask", "it has its own complete()")
    if habits.unsafe_output:
        return Policy("ask", habits.unsafe_output)
    if habits.evidence == Evidence.ONLY_ADOPTED or (habits.evidence is None and facts.complete):
        return Policy("ask", "its class has never been seen running")
    if habits.evidence == Evidence.UNWATCHED:
        return Policy("ask", "its class has never been seen running since tidewheel was upgraded")
    if habits.evidence not in (None, Evidence.HARMLESS):
        return Policy("ask", f"its class was seen {habits.evidence}")
    if habits.driver:
        return Policy("ask", f"its code can reach a database through {habits.driver}")
    return Policy("auto", "the default")


def lost_requirements(
    recorded: Mapping[str, object], inputs: Mapping[str, object], is_code_changed: bool
) -> bool:
    """Requirements went while the code stayed, as when a glob's files are pruned. A rebuild would lose data."""
    return not is_code_changed and not recorded.keys() <= inputs.keys()
