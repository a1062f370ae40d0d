"""What an action would do, task by task. Only the plan that was shown is ever started."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from tidewheel._core.settings import Settings
from tidewheel.operations import amending, running
from tidewheel.operations.advice import ways_out
from tidewheel.operations.amending import Fate
from tidewheel.operations.reports import State, TaskRef, TaskReport, Why
from tidewheel.operations.retention import older_than
from tidewheel.operations.selection import Selection
from tidewheel.operations.summary import because, counted
from tidewheel.task import Task

_MAY_BE_HELD, _MAY_BE_NOTED, _WILL_BE_CHECKED = "may be held", "may be noted", "will be checked"
_UNLESS_HELD = "will run unless held"
_ORDER = (
    State.FAILED, State.WILL_RUN, _UNLESS_HELD, _WILL_BE_CHECKED, State.MAY_RUN, _MAY_BE_HELD, _MAY_BE_NOTED,
    State.RUNNING, State.HELD, State.WAITING, State.BLOCKED, State.GAP, State.NOTED, "retired", "accepted",
    "cleaned", "restored", "gone", "not taken back",
)  # fmt: skip
_WORK = (State.WILL_RUN, _UNLESS_HELD, _WILL_BE_CHECKED, "retired", "accepted", "cleaned", "restored")
_RETIRED = "its output is missing, and from then on only a rerun makes it again"
_GIVEN_UP = "nothing waits for it any more, and it is used if it comes after all"
_ACCEPTED = "its outputs, inputs and code count as right as they are now"
_FATES = {"trash": "goes to the trash", "delete": "is deleted, as its store has no trash"}


class Step(NamedTuple):
    state: str
    ref: TaskRef
    why: str


class Group(NamedTuple):
    """Tasks of one class, with one state and the same kinds of reason."""

    steps: list[Step]
    ways_out: Sequence[str] = ()


class Plan(NamedTuple):
    headline: str
    groups: list[Group]
    notes: Sequence[str] = ()
    fresh: int = 0
    lacking: Sequence[TaskRef] = ()
    """What is no longer there, so that some task is held."""
    basis: str = ""
    """What else must be as it was when the plan was shown."""

    @property
    def steps(self) -> list[Step]:
        return [step for group in self.groups for step in group.steps]

    @property
    def has_work(self) -> bool:
        return any(group.steps[0].state in _WORK for group in self.groups)

    def keys(self, *states: str) -> set[str]:
        return {step.ref.key for step in self.steps if step.state in states}

    def frees_any_of(self, other: "Plan") -> bool:
        """Whether it runs a task that the other leaves held."""
        return not self.keys(*_WORK).isdisjoint(other.keys(State.HELD))

    def digest(self, words: list[str]) -> str:
        changes = sorted((s.ref.key, str(s.state)) for s in self.steps if s.state in (*_WORK, State.MAY_RUN))
        return xxh3_128_hexdigest(ascii((words, changes, self.basis)).encode())


def by_class(steps: Sequence[Step]) -> list[Group]:
    groups: dict[tuple[str, str], Group] = {}
    for step in steps:
        groups.setdefault((step.state, step.ref.family), Group([])).steps.append(step)
    return _in_order(list(groups.values()))


def _in_order(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: _ORDER.index(group.steps[0].state))


def plan_to_run(tasks: list[Task], settings: Settings, redo: bool, with_missing: bool) -> Plan:
    result = running.plan(tasks, settings, redo=redo, with_missing=with_missing)
    alike: dict[tuple[str, str, tuple[object, ...]], list[TaskReport]] = {}
    for report in (report for state in result.counts for report in result.findings.in_state(state)):
        word = _foreseen(report)
        if word != State.FRESH:
            kinds = (reason if reason.why is Why.ERROR else reason.why for reason in report.reasons)
            alike.setdefault((word, report.family, tuple(dict.fromkeys(kinds))), []).append(report)
    groups = _in_order([
        Group([Step(word, report.ref, _why(report)) for report in reports], ways_out(reports, settings))
        for (word, _, _), reports in alike.items()
    ])  # fmt: skip
    counts = Counter(step.state for group in groups for step in group.steps)
    fresh, notes = result.counts.get(State.FRESH, 0) - counts[_WILL_BE_CHECKED], list(result.notes)
    if provisional := result.findings.provisional():
        notes.append(f"provisional for now: {', '.join(f'{n:,} {name}' for name, n in provisional.items())}")
    lacking = {one.key: one.ref for report in result.findings.in_state(State.HELD) for one in report.lacking}
    return Plan(_headline(counts), groups, notes, fresh, list(lacking.values()))


def _why(report: TaskReport) -> str:
    if all(reason.why is not Why.HELD_IF for reason in report.reasons):
        return because(report.reasons)
    return because([reason for reason in report.reasons if reason.why not in (Why.BEHIND, Why.THEN_HELD)])


def _foreseen(report: TaskReport) -> str:
    kinds = {reason.why for reason in report.reasons}
    if report.state is State.FRESH and Why.UNCHECKED in kinds:
        return _WILL_BE_CHECKED
    if not kinds.isdisjoint((Why.THEN_HELD, Why.HELD_IF)):
        return _MAY_BE_HELD if report.state is State.MAY_RUN else _UNLESS_HELD
    return _MAY_BE_NOTED if report.state is State.MAY_RUN and Why.THEN_NOTED in kinds else report.state


def _headline(counts: Counter[str]) -> str:
    certain, possible = counts.pop(State.WILL_RUN, 0), counts.pop(State.MAY_RUN, 0)
    headline = f"{counted(certain) if certain else 'Nothing'} will run"
    headline += f", and {possible:,} more may." if certain and possible else "."
    rest = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f"{headline} {rest}." if rest else headline


def plan_to_accept(tasks: list[Task], settings: Settings) -> Plan:
    steps = [
        Step("retired", ref, _GIVEN_UP if is_external else _RETIRED)
        if is_retired
        else Step("accepted", ref, _ACCEPTED)
        for ref, is_retired, is_external in amending.accept(tasks, settings, preview=True)
    ]
    retired = sum(step.state == "retired" for step in steps)
    headline = f"Would accept {counted(len(steps) - retired)}"
    headline += f", and retire {retired:,} with a missing output." if retired else "."
    return Plan(headline, by_class(steps))


def plan_to_clean(selection: Selection, age: str, settings: Settings) -> Plan:
    tasks, notes = older_than(selection, age, settings)
    cleaned, _ = amending.clean(tasks, settings, preview=True, retire=True)
    steps = [
        Step("cleaned", ref, "; ".join(going) or "its outputs are missing already")
        for ref, outputs, is_retired in cleaned
        for going in [[f"{out.address} {_FATES[out.fate]}" for out in outputs if out.fate in _FATES]]
        if is_retired or going
    ]
    notes += dict.fromkeys(
        f"{out.address} stays: {out.why}." for task in cleaned for out in task.outputs if out.why
    )
    if not steps:
        return Plan("There is nothing that old to clean.", [], notes)
    fates = Counter(out.fate for task in cleaned for out in task.outputs)
    effects = []
    if fates[Fate.TRASH]:
        effects.append(f"move {counted(fates[Fate.TRASH], 'output')} to the trash")
        notes.append(f"The first tidewheel gc after {settings.trash_days} days frees the space.")
    if fates[Fate.DELETE]:
        effects.append(f"delete {counted(fates[Fate.DELETE], 'output')} for good")
    headline = f"Would {', and '.join(effects) or f'retire {counted(len(steps))}'}."
    return Plan(headline, by_class(steps), notes)
