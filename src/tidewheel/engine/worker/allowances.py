"""What an attempt at a task may write."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tidewheel._core.settings import Settings
from tidewheel._core.structure import flatten
from tidewheel._witness.effects.allowance import Allowance
from tidewheel.engine.worker.messages import Start
from tidewheel.engine.worker.outputs import paths_of


def allowance_for(start: Start, folder: str, settings: Settings) -> Allowance:
    """Its outputs, its side outputs, and the outputs of the members of its batch."""
    task = start.task
    outputs = [*paths_from(task.output), *paths_from(task.side_outputs), *start.also_writes]
    homes = [settings.root, os.path.join(settings.root, settings.root_dir)]
    make: Callable[..., Allowance] = settings.enclosure.allowance if settings.enclosure else Allowance
    allowance = make(outputs, lambda: paths_from(task.input), folder, homes, settings.state_dir)
    if start.is_guarded:  # by the task's end, such an output has been replaced for good
        with suppress(Exception):
            if any(getattr(target, "replaces_itself", False) for target in flatten(task.output())):
                allowance.tolerates_scratch = False
    return allowance


def paths_from(method: Any) -> list[str]:
    with suppress(Exception):  # this is called from within the task's own calls, which must not fail for it
        return paths_of(flatten(method()))
    return []
