"""What ran when, and what it printed."""

from typing import Any

from tidewheel._core.settings import Settings
from tidewheel.engine.ledger import history
from tidewheel.engine.ledger.history import PastAttempt, PastRun
from tidewheel.engine.worker.capture import log_path
from tidewheel.operations.running import operating
from tidewheel.operations.selection import Selection

__all__ = ["PastAttempt", "PastRun", "attempt_as_json", "attempts", "read_log", "runs"]
_WIDENING = 16


def attempts(
    settings: Settings, selection: Selection | None = None, *, run: str | None = None, since: float | None = None,
    limit: int | None = None,
) -> list[PastAttempt]:  # fmt: skip
    """Newest first."""
    with operating(settings, read_only=True) as ledger:
        if selection is None:
            return history.attempts(ledger, run=run, since=since, limit=limit)
        family, span, searched = selection.cls.get_task_family(), selection.span(), limit
        while True:  # the ledger cannot choose by parameter values, so the search widens until it has enough
            found = history.attempts(
                ledger, family=family, run=run, since=since, periods=span, limit=searched
            )
            keys = {ref.key for ref in selection.among([attempt.ref for attempt in found])}
            chosen = [attempt for attempt in found if attempt.ref.key in keys]
            if not (limit and searched) or len(chosen) >= limit or len(found) < searched:
                return chosen[:limit]
            searched *= _WIDENING


def runs(
    settings: Settings,
    *,
    names: list[str] | None = None,
    since: float | None = None,
    limit: int | None = None,
) -> list[PastRun]:
    """Newest first."""
    with operating(settings, read_only=True) as ledger:
        return history.runs(ledger, names=names, since=since, limit=limit)


def read_log(settings: Settings, attempt: PastAttempt) -> str:
    try:
        with open(log_path(settings.state_dir, attempt.name), encoding="utf-8", errors="replace") as log:
            return log.read()
    except FileNotFoundError:  # it printed nothing
        return ""


def attempt_as_json(attempt: PastAttempt) -> dict[str, Any]:
    ref = attempt.ref
    task = {"id": ref.key, "family": ref.family, "params": ref.params}
    timing = {"started": attempt.started, "seconds": attempt.seconds}
    return {
        "attempt": attempt.name,
        "run": attempt.run,
        **task,
        "outcome": attempt.outcome,
        **timing,
        **attempt.detail,
    }
