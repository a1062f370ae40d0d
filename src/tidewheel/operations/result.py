"""What a run or a plan found, for programs."""

from collections.abc import Sequence
from enum import Enum
from functools import cached_property
from typing import Any

from tidewheel._core.settings import Settings
from tidewheel.engine.events import Findings, TaskReport
from tidewheel.engine.ledger.rows import Version
from tidewheel.engine.reasons import State
from tidewheel.operations.advice import restore_command
from tidewheel.operations.summary import summarise
from tidewheel.task import original_of


class LuigiStatusCode(Enum):
    SUCCESS = "everything requested is complete"
    SUCCESS_WITH_RETRY = "everything requested is complete, after retries"
    FAILED = "a task failed"
    FAILED_AND_SCHEDULING_FAILED = "a task failed, and another could not be examined"
    SCHEDULING_FAILED = "a task could not be examined, or the graph is broken"
    NOT_RUN = "a task is held, or may not run yet"
    MISSING_EXT = "external data is missing"


class RunResult:
    """True when all that was requested is complete and nothing is held."""

    def __init__(
        self, settings: Settings, findings: Findings, notes: Sequence[str] = (), error: str | None = None
    ) -> None:
        self.settings = settings
        self.findings = findings
        self.run = findings.run
        """None for a plan."""
        self.counts = findings.counts()
        self.notes = [*notes, *findings.notes]
        self.error = error
        """Why the graph could not be run at all."""

    def tasks_in(self, state: State) -> list[Any]:
        return [original_of(report.task) for report in self.findings.in_state(state)]

    ran = property(lambda self: self.tasks_in(State.RAN))
    fresh = property(lambda self: self.tasks_in(State.FRESH))
    failed = property(lambda self: self.tasks_in(State.FAILED))
    held = property(lambda self: self.tasks_in(State.HELD))
    waiting = property(lambda self: self.tasks_in(State.WAITING))
    noted = property(lambda self: self.tasks_in(State.NOTED))
    will_run = property(lambda self: self.tasks_in(State.WILL_RUN))
    may_run = property(lambda self: self.tasks_in(State.MAY_RUN))
    gaps = property(lambda self: self.tasks_in(State.GAP))
    blocked = property(lambda self: self.tasks_in(State.BLOCKED))

    @property
    def exit_status(self) -> int:
        if self.error or State.FAILED in self.counts or State.BLOCKED in self.counts:
            return 1
        is_stuck = State.HELD in self.counts or State.WAITING in self.counts
        return 3 if is_stuck or self.findings.lacks_a_request else 0

    def __bool__(self) -> bool:
        return self.exit_status == 0 and not self.findings.lost_requests

    @property
    def needs_attention(self) -> bool:
        """Whether even a quiet run has something to say. A gap has that only once."""
        findings = self.findings
        undated = {(report.family, report.ref.period) for report in findings.undated}
        is_misfiled = len(undated) > len(dict(undated))  # the same present, under several periods
        return bool(
            self.exit_status or findings.new_gaps or State.NOTED in findings.lost_requests or is_misfiled
        )

    @property
    def scheduling_succeeded(self) -> bool:
        return bool(self)

    @property
    def status(self) -> LuigiStatusCode:
        failed = self.findings.in_state(State.FAILED)
        unexamined = self.error is not None or any(not task.failures for task in failed)
        if any(task.failures for task in failed):
            return LuigiStatusCode.FAILED_AND_SCHEDULING_FAILED if unexamined else LuigiStatusCode.FAILED
        if unexamined:
            return LuigiStatusCode.SCHEDULING_FAILED
        if State.HELD not in self.counts and any(
            n.is_external for n in self.findings.in_state(State.WAITING)
        ):
            return LuigiStatusCode.MISSING_EXT
        if not self:
            return LuigiStatusCode.NOT_RUN
        retried = any(task.failures for task in self.findings.in_state(State.RAN))
        return LuigiStatusCode.SUCCESS_WITH_RETRY if retried else LuigiStatusCode.SUCCESS

    @cached_property
    def summary_text(self) -> str:
        return self.error or summarise(self.findings, self.settings, self.notes)

    @property
    def one_line_summary(self) -> str:
        return self.summary_text.partition("\n")[0]

    def __repr__(self) -> str:
        return f"<RunResult {self.status.name}: {self.one_line_summary}>"

    def as_json(self) -> dict[str, Any]:
        return {
            "run": self.run,
            "exit_status": self.exit_status,
            "summary": self.summary_text,
            "counts": self.counts,
            "tasks": list(map(_task_as_json, self.findings.all())),
            "adopted": self.findings.adopted.total(),
            "new_gaps": sorted(self.findings.new_gaps),
            "trashed": list(map(version_as_json, self.findings.trashed)),
            **({"error": self.error} if self.error else {}),
        }


def _task_as_json(task: TaskReport) -> dict[str, Any]:
    return {
        "id": task.key,
        "family": task.family,
        "params": task.ref.params,
        "state": task.state,
        "reasons": [str(reason) for reason in task.reasons],
        "reason_kinds": [reason.kind for reason in task.reasons],
        "provisional": task.is_provisional,
        "outputs": task.addresses,
        "seconds": task.seconds,
        "error": task.error,
    }


def version_as_json(version: Version) -> dict[str, Any]:
    return {
        "id": version.ref.key,
        "family": version.ref.family,
        "params": version.ref.params,
        "version": version.name,
        "trashed": version.created,
        "why": version.why,
        "outputs": version.addresses,
        "expires": not version.is_foreign,
        "restore": restore_command(version.name),
    }
