"""`build`, `rerun` and `plan` from a program. A run reports through `logging`."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, overload

from tidewheel._core.import_guard import stop_if_importing
from tidewheel._core.settings import Settings, current_settings, settings_for_operation
from tidewheel._core.structure import flatten
from tidewheel.engine.events import Findings, Listener, TaskReport
from tidewheel.engine.graph.loader import label_of
from tidewheel.engine.ledger.rows import Version
from tidewheel.engine.reasons import Reason
from tidewheel.errors import GraphError, UsageError
from tidewheel.operations import running
from tidewheel.operations.result import RunResult
from tidewheel.operations.summary import announcement, because
from tidewheel.task import Task

_log = logging.getLogger("tidewheel")
# Luigi's settings for its central scheduler and process lock. There is neither here.
_WITHOUT_EFFECT = re.compile(
    "local_scheduler|scheduler_(host|port|url)|(no|take)_lock|lock_(size|pid_dir)|assistant"
    "|parallel_scheduling(_processes)?|logging_conf_file|no_configure_logging"
)


class _LoggingListener(Listener):
    _last_cause = ""

    def started(self, task: Task, reasons: Sequence[Reason]) -> None:
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("running %s: %s", label_of(task), because(reasons))

    def said(self, task: TaskReport, kind: str, value: object) -> None:
        _log.log(logging.DEBUG if kind == "progress" else logging.INFO, "%s: %s %s", task.label, kind, value)

    def retrying(self, task: TaskReport, error: str, delay: float) -> None:
        _log.warning("%s failed, and is tried again in %g s:\n%s", task.label, delay, error)

    def failed(self, task: TaskReport, decided: int) -> None:
        _log.error("%s failed:\n%s", task.label, task.error)

    def trashed(self, version: Version) -> None:
        _log.warning("%s", announcement(version, current_settings()))

    def waiting(self, cause: str) -> None:
        if cause != self._last_cause:
            self._last_cause = cause
            _log.info("waiting for %s", cause)


@overload
def build(tasks: Iterable[Any], *, detailed_summary: Literal[True], **settings: Any) -> RunResult: ...
@overload
def build(tasks: Iterable[Any], *, detailed_summary: Literal[False] = False, **settings: Any) -> bool: ...
def build(
    tasks: Iterable[Any],
    *,
    detailed_summary: bool = False,
    log_level: str | int | None = None,
    **settings: Any,
) -> RunResult | bool:
    """Bring tasks up to date. True only when all of them are complete and nothing is held.

    Any setting may be given by name, such as `workers=4` or `check="exists"`.
    """
    result = _logged_run(tasks, "build()", log_level, settings)
    return result if detailed_summary else bool(result)


def rerun(
    tasks: Iterable[Any], *, with_missing: bool = False, with_held: bool = False,
    log_level: str | int | None = None, **settings: Any,
) -> RunResult:  # fmt: skip
    """Redo tasks whatever their state, then all that was built on them. The result is true as `build` is."""
    how = {"redo": True, "check": settings.get("check"), "with_missing": with_missing, "with_held": with_held}
    return _logged_run(tasks, "rerun()", log_level, settings, **how)


def plan(tasks: Iterable[Any], **settings: Any) -> RunResult:
    """What `build` would do, and why. Changes nothing."""
    return running.plan(flatten(tasks), _settings_with(settings))


def _settings_with(values: Mapping[str, Any]) -> Settings:
    stop_if_importing()
    return settings_for_operation(
        **{name: value for name, value in values.items() if not _WITHOUT_EFFECT.fullmatch(name)}
    )


def _logged_run(
    tasks: Iterable[Any], command: str, log_level: str | int | None, settings: Mapping[str, Any], **how: Any
) -> RunResult:
    chosen = _settings_with(settings)
    level, handler = _log.level, logging.StreamHandler()
    is_ours_to_show = not _log.hasHandlers()
    try:
        _log.setLevel(
            (log_level.upper() if isinstance(log_level, str) else log_level)
            or level
            or is_ours_to_show * logging.INFO
        )
    except ValueError:
        raise UsageError(
            f"log_level {log_level!r} is not one of DEBUG, INFO, WARNING, ERROR and CRITICAL."
        ) from None
    if is_ours_to_show:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        _log.addHandler(handler)
    try:
        try:
            result = running.run(flatten(tasks), chosen, _LoggingListener(), command, **how)
        except GraphError as error:
            result = RunResult(chosen, Findings(), error=str(error))
        _log.log(logging.INFO if result else logging.WARNING, "%s", result.summary_text)
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
    return result
