"""What to type, or to write in a class, about tasks that do not run."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidewheel._core.redaction import identity_of, redact, tag_value
from tidewheel._core.settings import Settings, load_settings
from tidewheel.configuration import get_config
from tidewheel.engine.events import TaskReport
from tidewheel.engine.reasons import State, Why

if TYPE_CHECKING:
    from tidewheel.periods import Period

_OF_CODE_ALONE = {Why.CODE_CHANGED, Why.POLICY_ASK, Why.SIDE_EFFECT}
_WITH_NO_COMMAND = {Why.CANNOT_EXAMINE, Why.BEHIND_OUTDATED, Why.MISSED, Why.NEEDS_GAP, Why.NOT_YET}


def recorded_line(words: Sequence[str]) -> str:
    """A command as the history keeps it. Masked word by word, since only they tell where a value ends."""
    import shlex

    return shlex.join(["tidewheel", *map(redact, words)])


def restore_command(version: str) -> str:
    return f"tidewheel restore --version {version}"


def ways_out(group: Sequence[TaskReport], settings: Settings, asking_behind: Sequence[str] = ()) -> list[str]:
    """For tasks of one class that have the same state for the same cause. The first command ends it.

    `asking_behind` are the classes that would then be held in their turn.
    """
    report, family = group[0], group[0].family
    kinds = {reason.why for reason in report.reasons}
    if report.state is State.GAP and Why.NEEDS_GAP in kinds:
        return [f"To do without it: wrap it in tw.optional(...) in requires() of {family}"]
    if report.state not in (State.NOTED, State.HELD) or report.is_external or kinds & _WITH_NO_COMMAND:
        return []
    if Why.DISABLED in kinds:
        return [f"To run it: take disabled = True out of {family}"]
    keep = _keep(group, kinds, settings)
    if Why.UNDATED in kinds:
        anyway = f"To file today's data there all the same: {command_for('rerun', group, settings)}"
        return [*ways_to_declare(family), keep, anyway]
    if Why.NO_WAY_BACK in kinds:
        return [keep]
    lacking = list({source.key: source for member in group for source in member.lacking}.values())
    if not all(map(_can_be_made, lacking)) or (Why.NEEDS_RETIRED in kinds and not lacking):
        return []
    if Why.FORCED in kinds and lacking and all(map(_was_never_made, (*group, *lacking))):
        # Accepting would retire these periods, and no policy is at fault.
        command = command_for("run", group, settings)
        return [f"It was never made, so there is nothing to redo. To make it: {command}"]
    redo = _redo(group, kinds, lacking, settings)
    if report.state is State.NOTED:
        return [redo, keep] if Why.OTHER_WRITER in kinds and not report.has_record else [redo]
    if not report.is_complete and kinds & {Why.FOREIGN_CONTENT, Why.NEEDS_RETIRED}:
        return [redo]
    lines = [redo, keep, *_lines_of_code(group, kinds, lacking, settings)]
    if asking_behind and not lacking:
        command = f"{command_for('rerun', group, settings)} --with-held"
        lines.append(
            f"To redo it, and all that would be held next, such as {', '.join(asking_behind)}: {command}"
        )
    return lines


def ways_to_declare(family: str) -> list[str]:
    """For a source that never looks at its date."""
    return [
        f'If it sees only the present: set snapshot = True on {family}, and max_lateness = "1d" to fetch a day late',
        f"If its data is right for any period: set settles_after = 0 on {family}",
    ]


def _keep(group: Sequence[TaskReport], kinds: set[Why], settings: Settings) -> str:
    """Accepting a missing output retires it, which nobody must do unawares."""
    if complete := [report for report in group if report.is_complete]:
        return f"To keep it as it is: {command_for('accept', complete, settings)}"
    purpose = "If its work was done, to retire it" if Why.KILLED in kinds else "To do without it for good"
    return f"{purpose}: {command_for('accept', group, settings)}"


def _redo(
    group: Sequence[TaskReport], kinds: set[Why], lacking: Sequence[TaskReport], settings: Settings
) -> str:
    command = command_for("rerun", group, settings)
    if families := ", ".join(dict.fromkeys(source.family for source in lacking if not source.is_external)):
        return f"To redo it, and first make what it needs ({families}): {command} --with-missing"
    return f"{'To replace it, and keep it in the trash' if Why.FOREIGN_CONTENT in kinds else 'To redo'}: {command}"


def _lines_of_code(
    group: Sequence[TaskReport], kinds: set[Why], lacking: Sequence[TaskReport], settings: Settings
) -> list[str]:
    """What settles it for good."""
    family, lines = group[0].family, []
    if Why.CODE_CHANGED in kinds and kinds <= _OF_CODE_ALONE:
        command = " ".join(_naming_class("accept", group[0], settings))
        lines.append(f"To accept the new code for all its results: {command} --code")
    if Why.PARTIAL in kinds:
        lines.append(f"If it sees only the present: set snapshot = True on {family}")
        lines.append(f'If it can be asked about any time: set settles_after = 0 (or "3d", say) on {family}')
    if Why.UNDECLARED in kinds:
        import json

        reasons = (reason for member in group for reason in member.reasons if reason.why is Why.UNDECLARED)
        names = json.dumps(list(dict.fromkeys(reason.subject for reason in reasons)), ensure_ascii=False)
        lines.append(f"To follow its policy when that changes: set also_reads = {names} on {family}")
        lines.append(f"To ignore such changes: set untracked = {names} on {family}")
    if kinds & {Why.POLICY_ASK, Why.SIDE_EFFECT}:
        lines.append(f'To always redo it: set rebuild_policy = "auto" on {family}')
    elif lacking and lacking[0].reasons[-1].why in (Why.POLICY_NEVER, Why.POLICY_ASK):
        lines.append(f'To always make it: set rebuild_policy = "auto" on {lacking[0].family}')
    return lines


def _can_be_made(source: TaskReport) -> bool:
    """As far as can be told from its own verdict."""
    kinds = [reason.why for reason in source.reasons]
    return Why.UNDATED not in kinds and (not source.is_lost or kinds == [Why.RETIRED])


def _was_never_made(report: TaskReport) -> bool:
    return not report.has_record and not report.is_complete and not report.is_external


def _naming_class(verb: str, report: TaskReport, settings: Settings) -> list[str]:
    words = ["tidewheel", verb, report.family]
    if not load_settings(settings.root).module and (module := _importable(report.ref.module, settings)):
        words += ["--module", ",".join(settings.module) or module]
    return words


def _importable(module: str, settings: Settings) -> str | None:
    """A script's name as a module, if it has one in the project."""
    if module != "__main__":
        return module
    main = sys.modules[module]
    if main.__spec__:
        return main.__spec__.name
    path = os.path.relpath(getattr(main, "__file__", None) or settings.root, settings.root)
    names = path.removesuffix(".py").split(os.sep)
    return ".".join(names) if path.endswith(".py") and os.pardir not in names else None


def command_for(verb: str, reports: Sequence[TaskReport], settings: Settings) -> str:
    """The command that names just these tasks of one class."""
    import shlex

    words = _naming_class(verb, reports[0], settings)
    for n, (params, stretch) in enumerate(stretches_of(reports)):
        words += ["--and"] * (n > 0)
        if stretch:
            first, last = str(stretch[0]), str(stretch[-1])
            words += ["--from", first, "--to", last] if len(stretch) > 1 else ["--date", first]
        for name, text in params.items():
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    for (family, name), text in get_config().flags.items():
        if family != reports[0].family and (family, name) not in get_config().flags_of_the_run:
            words += [f"--{family}-{name.replace('_', '-')}", tag_value(identity_of(text), name)]
    return shlex.join(words)


def stretches_of(reports: Sequence[TaskReport]) -> "list[tuple[dict[str, str], list[Period]]]":
    """Tasks of one class as runs of neighbouring periods, each with its other values that are not defaults."""
    variants: dict[tuple[tuple[str, str], ...], list[Period]] = {}
    for report in reports:
        params = {name: text for name, text in report.ref.params.items() if not _is_default(report, name)}
        period = _chosen_period(report, params)
        variants.setdefault(tuple(params.items()), []).extend([period] if period else [])
    found: list[tuple[dict[str, str], list[Period]]] = []
    for values, periods in variants.items():
        stretches: list[list[Period]] = [[]]
        for period in sorted(periods, key=lambda period: period.start_time):
            if stretches[-1] and stretches[-1][-1].end_time != period.start_time:
                stretches.append([])
            stretches[-1].append(period)
        found += [(dict(values), stretch) for stretch in stretches]
    return found


def _chosen_period(report: TaskReport, params: dict[str, str]) -> "Period | None":
    """If --date can name it. Its parameter is then taken out of `params`."""
    if report.ref.period is None:
        return None
    from tidewheel.kinds.time.calendar import date_parameter_name

    name, period = date_parameter_name(type(report.task)), report.task.task_period()
    if name is None or period is None or not period.grain:
        return None
    params.pop(name, None)
    return period


def _is_default(report: TaskReport, name: str) -> bool:
    parameter = report.task.task_signature().parameters[name]
    if (report.family, name) in get_config().flags:
        return False
    return bool(parameter.fallback(report.family, name) == report.task.param_kwargs[name])
