"""Faults to plant in the process of a command. Each is given the function that it replaces."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple


class Fault(NamedTuple):
    owner: str
    name: str
    change: Callable
    first_seed: int = 0
    """Starting at one that caught it saves time."""

    def plant(self):
        owner = resolve_name(self.owner)
        setattr(owner, self.name, self.change(getattr(owner, self.name)))


def no_early_cutoff(passes_on):
    return lambda node, *more: (
        (passed := passes_on(node, *more)) and passed + (node.record.token if node.record else "")
    )


def changes_of_code_go_unseen(_):
    return lambda graph, node: False


def ask_counts_as_auto(declared_policy):
    def instead(traits, task):
        policy = declared_policy(traits, task)
        return policy._replace(name="auto") if policy and policy.name == "ask" else policy

    return instead


def hold_does_not_reach_dependants(_):
    return False


def rebuild_is_not_guarded(set_aside):
    return lambda *arguments: set_aside(*arguments)._replace(is_guarded=False)


def yields_are_forgotten(_):
    return lambda *arguments: ([], None)


def plan_overlooks_a_killed_run(_):
    return lambda recovery: None


def advice_lacks_with_missing(redo):
    return lambda *arguments: redo(*arguments).removesuffix(" --with-missing")


FAULTS = [
    Fault("tidewheel.engine.graph.node:Node", "passes_on", no_early_cutoff),
    Fault("tidewheel.engine.graph.walk:Graph", "has_other_code", changes_of_code_go_unseen),
    Fault("tidewheel.engine.graph.traits:Traits", "declared_policy", ask_counts_as_auto, 1),
    Fault("tidewheel.engine.reasons:Verdict", "holds_dependants", hold_does_not_reach_dependants, 2),
    Fault("tidewheel.engine.run.commit:Commit", "set_aside", rebuild_is_not_guarded, 8),
    Fault("tidewheel.engine.graph.loader:TaskLoader", "yields_of", yields_are_forgotten, 4),
    Fault("tidewheel.engine.safety.recovery:Recovery", "foresee", plan_overlooks_a_killed_run, 17),
    Fault("tidewheel.operations.advice", "_redo", advice_lacks_with_missing, 2),
]
