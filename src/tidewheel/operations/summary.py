"""What a run or a plan found, for people: what happened, why, and what to type next."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tidewheel._core.settings import Settings
from tidewheel.engine.events import Findings, TaskReport
from tidewheel.engine.ledger.rows import Removal, Version
from tidewheel.engine.reasons import Reason, State, Why
from tidewheel.operations.advice import command_for, restore_command, stretches_of, ways_out, ways_to_declare

_MOST_FAILURES_SHOWN = 10
_MOST_STRETCHES_SHOWN = 8


def counted(number: int, noun: str = "task") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def summarise(findings: Findings, settings: Settings, notes: Sequence[str]) -> str:
    lines = [_headline(findings)]
    if families := findings.families(State.RAN):
        lines.append(f"  ran: {_by_family(families)}")
    if findings.checked:
        lines.append(f"  checked: {_by_family(findings.checked)}")
    if findings.adopted:
        verb = "adopted" if findings.run else "would adopt"
        lines.append(f"  {verb} {findings.adopted.total():,}, never verified: {_by_family(findings.adopted)}")
    if families := findings.provisional():
        lines.append(f"  provisional: {_by_family(families)}")
    lines += _failures(findings, settings)
    for state in (State.GAP, State.HELD, State.WAITING, State.NOTED):
        reports = findings.in_state(state)
        for group in _groups(
            [r for r in reports if state is not State.GAP or _is_worth_telling(r, findings)]
        ):
            line = f"  {state}: {named(group)}: {because(group[0].reasons)}"
            ways = ways_out(group, settings, findings.asking_behind.get(group[0].family, ()))
            lines += (
                [". ".join([line, *ways])]
                if state is State.NOTED
                else [line, *(f"    {way}" for way in ways)]
            )
    lines += _remarks(findings, settings)
    lines += [f"  {announcement(version, settings)}" for version in findings.trashed[:_MOST_FAILURES_SHOWN]]
    if len(findings.trashed) > _MOST_FAILURES_SHOWN:
        more_kept = len(findings.trashed) - _MOST_FAILURES_SHOWN
        lines.append(f"  in the trash: {more_kept:,} more; see: tidewheel restore --list")
    return "\n".join([*lines, *(f"  note: {note}" for note in notes)])


def _remarks(findings: Findings, settings: Settings) -> Iterator[str]:
    for group in _by_class(findings.restorable):
        yield f"  in the trash: {named(group)}: a past snapshot cannot be taken again"
        yield f"    To bring it back: {command_for('restore', group, settings)}"
    for group in _by_class(findings.undated):
        filed = f"today's data {'was' if findings.run else 'would be'} filed under the past"
        yield f"  undated: {named(group)}: its run() never looks at its date, so {filed}"
        yield from (f"    {way}" for way in ways_to_declare(group[0].family))


def _by_class(reports: Sequence[TaskReport]) -> list[list[TaskReport]]:
    groups: dict[str, list[TaskReport]] = {}
    for report in reports:
        groups.setdefault(report.family, []).append(report)
    return [in_order(group) for group in groups.values()]


def in_order(group: Sequence[TaskReport]) -> list[TaskReport]:
    """A line names the first task, and gives that task's reasons."""
    return sorted(group, key=lambda report: report.ref.period or 0)


def _is_worth_telling(gap: TaskReport, findings: Findings) -> bool:
    """A new gap, or one that `rerun` named. What needs it is no news if all that was asked for can do without."""
    kinds = {reason.why for reason in gap.reasons}
    if Why.FORCED in kinds:
        return bool(findings.lost_requests)
    return gap.key in findings.new_gaps and (Why.MISSED in kinds or bool(findings.lost_requests))


def _by_family(counts: Counter[str]) -> str:
    return ", ".join(name if n == 1 else f"{n:,} {name}" for name, n in counts.items())


def named(group: Sequence[TaskReport]) -> str:
    """The first of a class's tasks, how many more there are, and the periods of all."""
    if len(group) == 1:
        return group[0].label
    stretches = (stretch for _, stretch in stretches_of(group) if stretch)
    spans = list(dict.fromkeys(f"{s[0]} to {s[-1]}" if len(s) > 1 else str(s[0]) for s in stretches))
    if len(spans) > _MOST_STRETCHES_SHOWN:
        spans[_MOST_STRETCHES_SHOWN - 1 : -1] = ["..."]
    return f"{group[0].label} and {len(group) - 1:,} more" + (f" ({', '.join(spans)})" if spans else "")


def _failures(findings: Findings, settings: Settings) -> Iterator[str]:
    equal: dict[tuple[str, str], list[TaskReport]] = {}
    for report in findings.in_state(State.FAILED):
        equal.setdefault((report.family, because(report.reasons)), []).append(report)
    for (_, cause), group in list(equal.items())[:_MOST_FAILURES_SHOWN]:
        group = in_order(group)
        yield f"  failed: {named(group)}: {cause}"
        if group[0].failures:
            yield f"    its output and traceback: {command_for('logs', group[:1], settings)}"
        if group[0].reasons[0].why is Why.REJECTED:
            yield f"    To make it again: {command_for('rerun', group, settings)}"
            yield f"    To keep it as it is: {command_for('accept', group, settings)}"
    if more := sum(map(len, list(equal.values())[_MOST_FAILURES_SHOWN:])):
        yield f"  failed: {more:,} more; see: tidewheel history"
    if equal:
        left = [r for r in findings.in_state(State.BLOCKED) if r.reasons[0].why is Why.LEFT]
        for group in _groups(left):
            yield f"  not tried: {named(group)}: {because(group[0].reasons)}"
            if ends := [period.end for report in group if (period := report.task.task_period())]:
                day = max(ends).isoformat(timespec="minutes").partition("T00:00")[0]
                since = f'set rebuild_since = "{day}"'
                yield f"    If a change of code is not meant for these periods: {since} on {group[0].family}"


def announcement(version: Version, settings: Settings) -> str:
    """For bytes that went to the trash without being a task's recorded result."""
    places = ", ".join(version.addresses)
    if version.why == Removal.UNFINISHED:
        what = f"as an unfinished attempt of {version.ref} left it"
    else:
        what = f"with changes or files that {version.ref} did not write"
    stay = (
        "It does not expire"
        if version.is_foreign
        else f"It is kept for {counted(settings.trash_days, 'day')}"
    )
    return f"in the trash: {places}, {what}. {stay}. To bring it back: {restore_command(version.name)}"


def because(reasons: Sequence[Reason]) -> str:
    return "; ".join(map(str, reasons))


def _headline(findings: Findings) -> str:
    counts = findings.counts()
    main, verb = (State.RAN, "Ran") if findings.run else (State.WILL_RUN, "Would run")
    done = counts.pop(main, 0)
    if not done and list(counts) == [State.FRESH]:
        return f"{verb} nothing, all fresh ({counted(counts[State.FRESH])})."
    rest = "".join(f", {counts[state]:,} {state}" for state in State if state in counts)
    return f"{verb} {counted(done) if done else 'nothing'}{rest}."


def _groups(reports: Sequence[TaskReport]) -> list[list[TaskReport]]:
    """One line for each class and cause, since the ways out differ."""
    groups: dict[tuple[object, ...], list[TaskReport]] = {}
    for report in reports:
        *_, last = reasons = report.reasons
        if (
            reasons[0].why is Why.RETIRED and not report.is_requested
        ):  # retention is not worth a line every day
            continue
        cause = Why.POLICY_ASK if last.why is Why.SIDE_EFFECT else last.why  # one stop holds its whole class
        key = (report.family, cause, any(source.is_lost for source in report.lacking))
        if last.why is Why.BEHIND_OUTDATED and last.subject.startswith(f"{report.family}("):
            # A chain, such as a running total, is settled as a whole.
            key = next((other for other in groups if other[0] == report.family), key)  # type: ignore[assignment]
        groups.setdefault(key, []).append(report)
    return [in_order(group) for group in groups.values()]
