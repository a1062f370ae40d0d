"""What a run says about troubles: those that it met, and those that it shows to be over."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import headline
from tidewheel.engine.events import TaskReport
from tidewheel.engine.graph.loader import reference_to
from tidewheel.engine.reasons import State, Why
from tidewheel.operations.advice import command_for, ways_out
from tidewheel.operations.notify.members import Member, moved_on, reports_on, unsettled, with_ways_out
from tidewheel.operations.notify.troubles import Kind, Trouble, Troubles, digest
from tidewheel.operations.result import RunResult
from tidewheel.operations.summary import because, in_order, named
from tidewheel.task import Task

TOLD_GAPS = "told_gaps"
_DATE = re.compile(r"\d{4}-?(W\d\d|Q\d|\d\d)[\d:.TZ+-]*")
_STATES = {Kind.FAILED: State.FAILED, Kind.HELD: State.HELD, Kind.WAITING: State.WAITING}
_UNTRIED = (State.BLOCKED, State.WAITING)

Owners = Callable[[Sequence[TaskReport]], list[str]]


def subject_of(task: Task) -> str:
    """Its label without its period."""
    parameters = task.task_signature().parameters
    values = ", ".join(
        f"{name}={text}"
        for name, text in reference_to(task).params.items()
        if parameters[name].significant and not parameters[name].names_period
    )
    return f"{task.task_family}({values})" if values else task.task_family


def by_subject(reports: Iterable[TaskReport]) -> dict[str, list[TaskReport]]:
    groups: dict[str, list[TaskReport]] = {}
    for report in reports:
        groups.setdefault(subject_of(report.task), []).append(report)
    return {subject: in_order(group) for subject, group in groups.items()}


def tell_of_gaps(troubles: Troubles, gaps: Sequence[TaskReport], owners: Owners) -> None:
    untold = troubles.untold(TOLD_GAPS, [report.key for report in gaps])
    for subject, group in by_subject(report for report in gaps if report.key in untold).items():
        detail = f"{named(group)}: {because(group[0].reasons)}"
        trouble = Trouble(Kind.GAP, subject, detail, size=len(group), owners=owners(group))
        troubles.tell_once(trouble, TOLD_GAPS, [report.key for report in group])


def meet_breakdown(troubles: Troubles, command: str, description: str) -> None:
    """Commands that break in the same way share a trouble, and one that breaks anew keeps its own."""
    words = _DATE.sub("", command)
    cause = headline(description)
    known = next((one for one in troubles.of_kind(Kind.BROKEN) if words in one.members), None)
    known = known or troubles.get(Trouble(Kind.BROKEN, cause, "").name)
    members = {**(known.members if known else {}), words: None}
    troubles.meet(
        Trouble(Kind.BROKEN, known.subject if known else cause, f"{command.strip()}: {cause}", members)
    )


class RunSeen:
    def __init__(
        self, result: RunResult, command: str, asked: Sequence[Task], kinds: Sequence[Kind], owners: Owners
    ) -> None:
        self._findings, self._settings = result.findings, result.settings
        self._words = _DATE.sub("", command)
        self._asked = asked
        self._kinds = kinds
        self._owners = owners
        self._is_whole = result.exit_status != 1
        self._met = [
            (Trouble(kind, subject, _detail(group, result.settings), {}, len(group), owners(group)), group)
            for kind in kinds
            for subject, group in by_subject(result.findings.in_state(_STATES[kind])).items()
        ]

    def revise(self, troubles: Troubles) -> None:
        for trouble in troubles.of_kind(Kind.BROKEN):
            # A command that could not import the project is known only by its first words.
            if any(set(words.split()) <= set(self._words.split()) for words in trouble.members):
                troubles.end(trouble)
        change = troubles.ledger.last_change() if self._met else 0
        met = {trouble.name for trouble, _ in self._met}
        for trouble in troubles.of_kind(Kind.UNDONE):
            self._revise_undone(trouble, troubles)
        for trouble in troubles.of_kind(*self._kinds):
            remaining, left_behind = self._remaining(trouble, troubles)
            troubles.amend(trouble._replace(members=remaining))
            goes_on = self._leave_undone(trouble, left_behind, troubles)
            if remaining or trouble.name in met:
                continue
            if goes_on or self._became_a_gap(trouble, troubles):
                troubles.drop(trouble)
            else:
                troubles.end(trouble, moved_on(left_behind) if left_behind else "")
        for trouble, group in self._met:
            members = dict((troubles.get(trouble.name) or trouble).members)
            for report in group:
                ref = report.ref
                members[ref.key] = Member(
                    report.label, ref.period, self._job, change, ref, report.is_complete
                )
            troubles.meet(trouble._replace(members=members))
        tell_of_gaps(troubles, self._gaps, self._owners)

    def _leave_undone(self, trouble: Trouble, members: dict[str, Member], troubles: Troubles) -> bool:
        """These are a trouble of their own, so that the job's next failure is news. Whether there is any news."""
        reports = reports_on(members)
        if trouble.subject not in self._by_subject:
            reports = [report for report in reports if report.ref.period is not None]
            members = {report.key: members[report.key] for report in reports}
        gaps = [report for report in reports if report.state is State.GAP]
        has_new_gap = bool(gaps and troubles.untold(TOLD_GAPS, [gap.key for gap in gaps]))
        tell_of_gaps(troubles, gaps, self._owners)
        undone = Trouble(Kind.UNDONE, trouble.subject, "", owners=trouble.owners)
        if new := {key: members[key] for key in members.keys() - {gap.key for gap in gaps}}:
            known = troubles.get(undone.name)
            troubles.meet(self._holding(undone, (unsettled(known, troubles) if known else {}) | new))
        return bool(new) or has_new_gap

    def _revise_undone(self, trouble: Trouble, troubles: Troubles) -> None:
        again = {report.key for _, group in self._met for report in group}
        members = {
            key: member
            for key, member in unsettled(trouble, troubles).items()
            if key not in again
            and not (key in self._reports and _shows_end(self._reports[key], trouble.kind))
        }
        if members:
            if len(members) < len(trouble.members):
                troubles.amend(self._holding(trouble, members))
        elif self._became_a_gap(trouble, troubles) or not again.isdisjoint(trouble.members):
            troubles.drop(trouble)
        else:
            troubles.end(trouble)

    def _holding(self, trouble: Trouble, members: dict[str, Member]) -> Trouble:
        detail = with_ways_out(members, self._settings)
        return trouble._replace(detail=detail, members=members, size=len(members))

    def _became_a_gap(self, trouble: Trouble, troubles: Troubles) -> bool:
        """One that this notice tells of."""
        keys = [report.key for report in self._gaps if report.key in trouble.members]
        return bool(keys and troubles.untold(TOLD_GAPS, keys))

    def _remaining(self, trouble: Trouble, troubles: Troubles) -> tuple[dict[str, Member], dict[str, Member]]:
        """The members that may still be in trouble, and those that this job has moved past."""
        remaining, left_behind = {}, {}
        for key, member in unsettled(trouble, troubles).items():
            report = self._reports.get(key)
            if report and _shows_end(report, trouble.kind):
                continue
            is_passed_over = not report or (report.state is State.NOTED and not report.is_requested)
            if is_passed_over and member.job == self._job and self._has_moved_past(trouble, member):
                left_behind[key] = member
            else:
                remaining[key] = member
        return remaining, left_behind

    def _has_moved_past(self, trouble: Trouble, member: Member) -> bool:
        others = self._by_subject.get(trouble.subject)
        if not others:  # the job no longer needs the task
            return self._is_whole and self._settings.check == "fresh"
        start = math.inf if member.period is None else member.period
        return any((r.ref.period or -math.inf) > start and _shows_end(r, trouble.kind) for r in others)

    @cached_property
    def _job(self) -> str:
        """The same for the runs of one line of a crontab, whatever dates it fills in."""
        subjects = sorted({subject_of(task) for task in self._asked})
        return digest(repr((self._words, subjects)))

    @cached_property
    def _reports(self) -> dict[str, TaskReport]:
        return {report.key: report for report in self._findings.all()}

    @cached_property
    def _by_subject(self) -> dict[str, list[TaskReport]]:
        return by_subject(self._reports.values())

    @cached_property
    def _gaps(self) -> list[TaskReport]:
        """What merely rests on a gap is news only if it was asked for."""
        findings = self._findings
        gaps = [report for report in findings.in_state(State.GAP) if report.key in findings.new_gaps]
        return gaps if findings.lacks_a_request else [report for report in gaps if is_missed(report)]


def is_missed(report: TaskReport) -> bool:
    return any(reason.why is Why.MISSED for reason in report.reasons)


def end_what_was_settled(troubles: Troubles) -> None:
    """By a command such as accept, or by a run that sends no notices."""
    for trouble in troubles.of_kind(*_STATES, Kind.UNDONE):
        if not unsettled(trouble, troubles):
            troubles.end(trouble)


def _shows_end(report: TaskReport, kind: str) -> bool:
    is_unexamined = any(reason.why is Why.EXISTS for reason in report.reasons)
    if kind == Kind.HELD:
        return not is_unexamined and report.state not in (State.HELD, *_UNTRIED)
    if kind == Kind.UNDONE and (is_unexamined or report.state in _STATES.values()):
        return False
    if report.state in (State.NOTED, State.HELD) and not (report.is_complete or report.is_lost):
        return False  # it is still missing
    return report.state not in (_STATES.get(Kind(kind)), *_UNTRIED)


def _detail(group: Sequence[TaskReport], settings: Settings) -> str:
    ways = ways_out(group, settings)
    if group[0].failures:
        ways = [f"Its output and traceback: {command_for('logs', group[:1], settings)}"]
    return "\n".join([f"{named(group)}: {because(group[0].reasons)}", *ways])
