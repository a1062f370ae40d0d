"""The command try."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tidewheel.cli.arguments import Invocation
from tidewheel.cli.progress import progress_display
from tidewheel.operations import diffs
from tidewheel.operations.summary import because, counted
from tidewheel.operations.trying import FAILED, FRESH, NOT_TRIED, TRIED, TrialResult, Tried, trying

_MOST_OF_A_CLASS = 3
_NO_FILE = re.compile("FileNotFoundError|No such file|No files found")
_PARAMETERS = re.compile(r"(?<=\w)\(\w+=[^()]*\)")


def do_try(invocation: Invocation) -> int:
    options = invocation.options
    against = options.against and os.path.join(invocation.folder, os.path.expanduser(options.against))
    with progress_display(quiet=bool(options.quiet)) as listener:
        result = trying(invocation.tasks, invocation.settings, listener, against)
    status = int(any(one.state == FAILED for one in result.tasks))
    summary = "\n".join(_lines(result, bool(against)))
    invocation.output.say(summary)
    if invocation.output.wants_json:
        invocation.output.report(
            {
                "exit_status": status,
                "summary": summary,
                "folder": result.folder,
                "tasks": [_as_json(one, result.diffs) for one in result.tasks],
            }
        )
    return status


def _lines(result: TrialResult, is_against: bool) -> Iterator[str]:
    def having(state: str) -> list[Tried]:
        return [one for one in result.tasks if one.state == state]

    tried, fresh = having(TRIED), having(FRESH)
    rest = "".join(
        f", {len(having(state)):,} {state}" for state in (FAILED, NOT_TRIED, FRESH) if having(state)
    )
    rejected = [one for one in having(FAILED) if one.new]
    if len(fresh) == len(result.tasks):
        yield f"Nothing to try, all fresh ({counted(len(fresh))})."
    else:
        yield f"Tried {counted(len(tried)) if tried else 'nothing'}{rest}. Production is as it was."
    if tried:
        yield diffs.summarise((one.task.task, result.diffs[one.task.key]) for one in tried)
    yield from _by_class(
        "note", [(one, f"it rests on {one.rests_on}, which was not tried") for one in tried if one.rests_on]
    )
    yield from _by_class(FAILED, [(one, because(one.task.reasons)) for one in having(FAILED)])
    if rejected:
        yield "What failed a check would have changed this:"
        yield diffs.summarise((one.task.task, result.diffs[one.task.key]) for one in rejected)
    yield from _by_class(NOT_TRIED, [(one, one.cause or "") for one in having(NOT_TRIED)])
    yield from result.notes
    if is_against and any(_NO_FILE.search(one.task.error or "") for one in having(FAILED)):
        yield "note: with --against, input() leads to production's data, and a task's own paths to this checkout"
    if tried or rejected:
        yield f"The new files are in {result.folder}. To remove them: tidewheel gc"


def _by_class(title: str, causes: list[tuple[Tried, str]]) -> Iterator[str]:
    """Causes that differ only in the parameters of a task that they name are told once."""
    classes: dict[str, dict[str, list[tuple[Tried, str]]]] = {}
    for one, cause in causes:
        classes.setdefault(one.task.family, {}).setdefault(_PARAMETERS.sub("", cause), []).append(
            (one, cause)
        )
    for family, by_cause in classes.items():
        for (first, cause), *rest in list(by_cause.values())[:_MOST_OF_A_CLASS]:
            who = first.task.label
            if any(other != cause for _, other in rest):
                who += f" and {len(rest):,} more"
            elif rest:
                who = f"{family} ({counted(len(rest) + 1)})"
            yield f"{title}: {who}: {cause}"
        if more := sum(map(len, list(by_cause.values())[_MOST_OF_A_CLASS:])):
            yield f"{title}: {more:,} more of {family}; --json lists them"


def _as_json(one: Tried, found: Mapping[str, diffs.Diff]) -> dict[str, Any]:
    task = one.task
    return {
        "id": task.key,
        "family": task.family,
        "params": task.ref.params,
        "state": one.state,
        "reasons": list(map(str, one.reasons)),
        "not_tried": one.cause,
        "rests_on": one.rests_on,
        "outputs": one.addresses,
        "files": [getattr(target, "path", "").removeprefix("file://") for target in one.new],
        "error": task.error if one.state == FAILED else None,
        **({"diff": found[task.key].as_json()} if task.key in found else {}),
    }
