"""The commands accept, clean, restore and gc."""

from collections import Counter
from typing import Any

from tidewheel.cli.arguments import Invocation
from tidewheel.cli.output import timestamp
from tidewheel.cli.progress import PlainProgress
from tidewheel.errors import UsageError
from tidewheel.operations import amending
from tidewheel.operations.advice import restore_command
from tidewheel.operations.amending import LASTING_WORK, Fate
from tidewheel.operations.project.imports import import_modules
from tidewheel.operations.reports import TaskRef
from tidewheel.operations.result import version_as_json
from tidewheel.operations.summary import counted

_FATES = {
    Fate.TRASH: ("would move to the trash", "moved to the trash"),
    Fate.DELETE: ("would delete for good (its store has no trash)", "deleted (its store has no trash)"),
    Fate.KEEP: ("would stay (not this task's to remove)", "stays (not this task's to remove)"),
    Fate.REFUSED: ("refused", "refused"),
}
_MOST_FOREIGN_SHOWN = 20

_RETIRED = "it is incomplete, and only rerun makes it again"
_GIVEN_UP = "nothing waits for it any more, and it is used if it comes after all"


def _task_as_json(ref: TaskRef) -> dict[str, Any]:
    return {"id": ref.key, "family": ref.family, "params": ref.params}


def _accept_code(invocation: Invocation) -> int:
    accepted, notes = amending.accept_code(
        invocation.selection, invocation.settings, invocation.line, PlainProgress()
    )
    counts = Counter(one.ref.family for one in accepted)
    lines = [f"accepted the code of {family} for {counted(n, 'result')}" for family, n in counts.items()]
    lines = lines or ["There is no change of code to accept."]
    invocation.output.say("\n".join([*lines, *(f"note: {note}" for note in notes)]))
    tasks = [{**_task_as_json(one.ref), "state": "accepted"} for one in accepted]
    invocation.output.report({"tasks": tasks, "notes": notes})
    return 0


def do_accept(invocation: Invocation) -> int:
    if invocation.options.code:
        return _accept_code(invocation)
    if invocation.selection is None:
        raise UsageError(
            "Name the task: tidewheel accept TASK. For all changes of code: tidewheel accept --code"
        )
    accepted = amending.accept(
        invocation.tasks(), invocation.settings, invocation.line, listener=PlainProgress()
    )
    lines = [
        f"retired {ref}: {_GIVEN_UP if is_external else _RETIRED}" if is_retired else f"accepted {ref}"
        for ref, is_retired, is_external in accepted
    ]
    invocation.output.say(
        "\n".join(lines) or "There is nothing to accept: external tasks are never out of date."
    )
    tasks = [
        {**_task_as_json(ref), "state": "retired" if is_retired else "accepted"}
        for ref, is_retired, _ in accepted
    ]
    invocation.output.report({"tasks": tasks})
    return 0


def do_clean(invocation: Invocation) -> int:
    options, settings = invocation.options, invocation.settings
    is_done = bool(options.yes)
    if options.older_than and invocation.selection:
        from tidewheel.operations.retention import older_than

        tasks, notes = older_than(invocation.selection, options.older_than, settings)
    else:
        tasks, notes = invocation.tasks(), []
    cleaned, more_notes = amending.clean(
        tasks, settings, invocation.line, preview=not is_done, downstream=bool(options.downstream),
        retire=bool(options.older_than), listener=PlainProgress(),
    )  # fmt: skip
    outputs = list({output.address: output for task in cleaned for output in task.outputs}.values())
    lines = [
        f"{_FATES[out.fate][is_done]}: {out.address}{f': {out.why}.' if out.why else ''}" for out in outputs
    ]
    lines += [f"note: {note}" for note in (*notes, *more_notes)]
    count = sum(output.fate in (Fate.TRASH, Fate.DELETE) for output in outputs)
    missing = sum(task.is_retired and not task.outputs for task in cleaned)
    status = int(any(task.is_refused for task in cleaned))
    also = f" {counted(missing)} whose outputs are missing already" if missing else ""
    if not count and not missing:
        lines.append("Nothing was cleaned." if status else "There is nothing to clean.")
    elif is_done:
        lines.append(f"Cleaned {counted(count, 'output')}{also and ', and retired'}{also}.")
        lines[-1] += f" The trash keeps a version for {settings.trash_days} days." if count else ""
    else:
        what = f"{counted(count, 'output')}{also and ', and retire'}{also}"
        lines.append(f"Nothing was changed. Add --yes to clean {what}.")
    invocation.output.say("\n".join(lines))
    listed = [
        {**_task_as_json(ref), "outputs": [output._asdict() for output in found], "retired": is_retired}
        for ref, found, is_retired in cleaned
    ]
    invocation.output.report({"preview": not is_done, "tasks": listed, "notes": [*notes, *more_notes]})
    return status


def _undo(invocation: Invocation) -> int:
    options, settings = invocation.options, invocation.settings
    if invocation.selection or options.version or options.list or options.accept:
        raise UsageError("--run undoes a whole run, so it takes no task, --version, --list or --accept.")
    import_modules(settings)
    is_done = bool(options.yes)
    found = amending.undo(
        options.run, settings, invocation.line, preview=not is_done, listener=PlainProgress()
    )
    overtaken = {version.name for version in found.overtaken}
    lines = [
        f"{'restored' if is_done else 'would restore'}: {', '.join(version.addresses)}"
        + " (its later result goes to the trash)" * (version.name in overtaken)
        for version in found.versions
    ]
    lines += [f"no longer in the trash: what {ref} had before" for ref in found.gone]
    for (family, cause), refs in _by_cause(found.lasting).items():
        who = refs[0] if len(refs) == 1 else f"{family} ({counted(len(refs))})"
        lines.append(f"not taken back: {who}: {cause}")
    lines += [f"note: {LASTING_WORK}"] * bool(found.lasting)
    lines += [f"note: what {counted(len(found.back))} had before is back already"] * bool(found.back)
    lines += [f"note: {counted(found.new)} replaced nothing, and what they made stays"] * bool(found.new)
    count = counted(len(found.versions), "version")
    if not found.versions:
        lines.append("There is nothing to restore.")
    else:
        lines.append(
            f"Restored and accepted {count}."
            if is_done
            else f"Nothing was changed. Add --yes to restore {count}."
        )
    invocation.output.say("\n".join(lines))
    versions, gone = list(map(version_as_json, found.versions)), list(map(_task_as_json, found.gone))
    lasting = [{**_task_as_json(ref), "cause": cause} for ref, cause in found.lasting]
    invocation.output.report(
        {"preview": not is_done, "versions": versions, "gone": gone, "not_taken_back": lasting}
    )
    return 1 if found.gone else 0


def _by_cause(tasks: list[tuple[TaskRef, str]]) -> dict[tuple[str, str], list[TaskRef]]:
    groups: dict[tuple[str, str], list[TaskRef]] = {}
    for ref, cause in tasks:
        groups.setdefault((ref.family, cause), []).append(ref)
    return groups


def do_restore(invocation: Invocation) -> int:
    options, settings = invocation.options, invocation.settings
    if options.run:
        return _undo(invocation)
    tasks = invocation.tasks() if invocation.selection else None
    if options.list:
        versions = amending.versions(tasks, settings)
        lines = [
            f"{v.name}  {timestamp(v.created)}  {v.why:<10}  {v.ref}{'  (does not expire)' * v.is_foreign}"
            for v in versions
        ]
    elif tasks is None and not options.version:
        raise UsageError(
            "Name a task or a version: tidewheel restore TASK, or tidewheel restore --version NAME"
        )
    else:
        restored, back = amending.restore(
            tasks, settings, invocation.line, options.version, bool(options.accept), PlainProgress()
        )
        versions = [version for version, _ in restored]
        lines = [
            f"restored and accepted {v.ref}, as it was until {timestamp(v.created)}"
            if is_accepted
            else f"restored {', '.join(v.addresses)}, which is not taken for a result of {v.ref}"
            for v, is_accepted in restored
        ]
        lines += [f"note: what {counted(len(back))} had before is back already"] * bool(back)
    invocation.output.say("\n".join(lines) or f"The trash {'has no version of it' if tasks else 'is empty'}.")
    invocation.output.report({"versions": list(map(version_as_json, versions))})
    return 0


def do_gc(invocation: Invocation) -> int:
    from rich.filesize import decimal

    settings = invocation.settings
    found = amending.collect_garbage(settings, PlainProgress(), bool(invocation.options.drop_foreign))
    lines = [
        *found.problems,
        f"Removed {counted(found.versions, 'expired version')}, the history of {counted(found.runs, 'run')} "
        f"and {counted(found.temporary_files, 'temporary file')}.",
    ]
    if found.tries:
        lines.append(f"Removed the files of {counted(found.tries, 'trial')}.")
    size = sum(one.size for one in found.foreign)
    if found.foreign:
        lines.append(
            f"Kept {counted(len(found.foreign), 'item')} ({decimal(size)}) that may hold hand edits or foreign "
            "files, which do not expire. To delete them for good: tidewheel gc --drop-foreign"
        )
        for what, bytes, name in sorted(found.foreign, key=lambda one: -one.size)[:_MOST_FOREIGN_SHOWN]:
            lines.append(f"  {what} ({decimal(bytes)})" + (f": {restore_command(name)}" if name else ""))
    invocation.output.say("\n".join(lines))
    foreign = [one._asdict() for one in found.foreign]
    invocation.output.report({**found._asdict(), "foreign": foreign, "foreign_bytes": size})
    return 1 if found.problems else 0
