"""The commands run, plan and rerun."""

from typing import Any

from tidewheel.cli.arguments import Invocation
from tidewheel.cli.progress import progress_display
from tidewheel.operations import running
from tidewheel.operations.result import RunResult
from tidewheel.operations.summary import because


def _choices(invocation: Invocation) -> dict[str, Any]:
    return {
        "check": invocation.options.check,
        "with_missing": bool(getattr(invocation.options, "with_missing", False)),
        "with_held": bool(getattr(invocation.options, "with_held", False)),
    }


def run_tasks(invocation: Invocation, redo: bool = False) -> RunResult:
    tasks = invocation.tasks()
    with progress_display(quiet=bool(invocation.options.quiet)) as listener:
        result = running.run(
            tasks, invocation.settings, listener, invocation.line, redo, **_choices(invocation)
        )
    if result.needs_attention or not invocation.options.quiet:
        invocation.output.say(result.summary_text)
    if invocation.output.wants_json:
        invocation.output.report(result.as_json())
    return result


def do_run(invocation: Invocation) -> int:
    return run_tasks(invocation).exit_status


def do_plan(invocation: Invocation, redo: bool = False) -> int:
    result = running.plan(invocation.tasks(), invocation.settings, redo, **_choices(invocation))
    output = invocation.output
    if output.wants_json:
        output.report(result.as_json())
        return result.exit_status
    shown = result.findings.all(with_fresh=bool(invocation.options.all))
    lines = [
        f"{task.state if task.is_counted else 'wrapper':<9}{task.label}: {because(task.reasons)}"
        for task in shown
    ]
    lines += [task.error for task in shown if task.error and "\n" in task.error]
    if not shown:
        lines.append("Add --all to see why each task is fresh.")
    output.say("\n".join([*lines, result.summary_text] if shown else [result.summary_text, *lines]))
    return result.exit_status


def do_rerun(invocation: Invocation) -> int:
    if invocation.options.plan:
        return do_plan(invocation, redo=True)
    return run_tasks(invocation, redo=True).exit_status
