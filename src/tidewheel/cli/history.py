"""The commands history and logs."""

from contextlib import suppress

from tidewheel import clock
from tidewheel._core.checks import PASSED
from tidewheel._core.redaction import TAGGED
from tidewheel._core.settings import read_seconds
from tidewheel._core.tracebacks import headline
from tidewheel.cli.arguments import Invocation
from tidewheel.cli.commands import HISTORY_LIMIT
from tidewheel.cli.output import duration, timestamp
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.operations import history
from tidewheel.operations.history import PastAttempt, PastRun

_RECENT_RUNS = 10
_MOST_LINES_A_RUN = 20
_NOT_RUNS = ("accepted", "retired", "cleaned", "restored")


def _read_since(text: str) -> float:
    from tidewheel.periods import read_date

    if not (text.isdecimal() and len(text) == len("20261103")):
        with suppress(ValueError):
            return clock.now() - read_seconds(text)
    try:
        return read_date(text).start_time
    except UsageError as error:
        raise UsageError(f"--since: {error} Or give a duration, such as 24h.") from None


def _attempts(
    invocation: Invocation, run: str | None, since: float | None, limit: int | None
) -> list[PastAttempt]:
    """A value with a masked credential is compared as it is, so that the credential need not be at hand."""
    selection = invocation.selection
    masked = {name: text for name, text in (selection.params if selection else {}).items() if TAGGED in text}
    if selection is None or not masked:
        return history.attempts(invocation.settings, selection, run=run, since=since, limit=limit)
    others = {name: text for name, text in selection.params.items() if name not in masked}
    found = history.attempts(invocation.settings, selection._replace(params=others), run=run, since=since)
    return [attempt for attempt in found if masked.items() <= attempt.ref.params.items()][: limit or None]


def do_history(invocation: Invocation) -> int:
    options, settings = invocation.options, invocation.settings
    since = _read_since(options.since) if options.since else None
    limit = invocation.whole_number("limit")
    if limit is None and not (since or options.run):
        limit = HISTORY_LIMIT
    found = _attempts(invocation, options.run, since, limit + 1 if limit else None)
    attempts = found[: limit or None]
    names = {attempt.run for attempt in attempts} | ({options.run} if options.run else set())
    if invocation.selection is None and not options.run:  # runs that did nothing are part of the answer
        names |= {
            run.run for run in history.runs(settings, since=since, limit=None if since else _RECENT_RUNS)
        }
    runs = history.runs(settings, names=list(names))
    by_run: dict[str, list[PastAttempt]] = {}
    for attempt in reversed(attempts):
        by_run.setdefault(attempt.run, []).append(attempt)
    lines = ["Older attempts are left out; raise --limit to see them."] if len(found) > len(attempts) else []
    is_overview = since is not None and limit is None and not (invocation.selection or options.run)
    for run in reversed(runs):
        own = by_run.get(run.run, [])
        is_long = is_overview and len(own) > _MOST_LINES_A_RUN
        lines += [_run_line(run), *(_lines_by_class(own) if is_long else map(_attempt_line, own))]
    invocation.output.say("\n".join(lines) or "Nothing is on record.")
    invocation.output.report(
        {"runs": [run._asdict() for run in runs], "attempts": [history.attempt_as_json(a) for a in attempts]}
    )
    return 0


def _run_line(run: PastRun) -> str:
    if run.ended is None:
        result = "still running" if run.is_alive else "killed"
    else:
        counts = [f"{count:,} {state}" for state, count in run.summary.get("counts", {}).items()]
        error = [headline(run.summary["error"])] if run.summary.get("error") else []
        result = ", ".join([*counts, *error, duration(run.ended - run.started)])
    return f"{timestamp(run.started)}  {run.command}: {result}  (run {run.run})"


def _attempt_line(attempt: PastAttempt) -> str:
    error = attempt.detail.get("error")
    why = headline(error) if error else "; ".join(attempt.detail.get("reasons", ()))
    if checks := attempt.detail.get("checks"):
        failed = [name for name, result in checks.items() if result != PASSED]
        why += f" (failed {', '.join(failed)})" if failed else f" (passed {', '.join(checks)})"
    when = timestamp(attempt.started)[-8:]
    return f"  {attempt.outcome:<12}{when} {duration(attempt.seconds):>8}  {attempt.ref}" + (
        f": {why}" if why else ""
    )


def _lines_by_class(attempts: list[PastAttempt]) -> list[str]:
    """One line for each class and outcome, with their total time. What went wrong keeps its own line."""
    groups: dict[object, list[PastAttempt]] = {}
    for attempt in attempts:
        is_routine = attempt.outcome in ("ran", "checked", *_NOT_RUNS)
        groups.setdefault((attempt.outcome, attempt.ref.family) if is_routine else id(attempt), []).append(
            attempt
        )
    lines = [_group_line(group) if len(group) > 1 else _attempt_line(group[0]) for group in groups.values()]
    if len(lines) < len(attempts):
        lines.append(f"  for each attempt: tidewheel history --run {attempts[0].run}")
    return lines


def _group_line(group: list[PastAttempt]) -> str:
    first, longest = group[0], max(group, key=lambda attempt: attempt.seconds or 0)
    total, what = None, f"{len(group):,} {first.ref.family}"
    if first.outcome == "ran":
        total = sum(attempt.seconds or 0 for attempt in group)
        what += f"; the longest took {duration(longest.seconds)}: {longest.ref}"
    return f"  {first.outcome:<12}{timestamp(first.started)[-8:]} {duration(total):>8}  {what}"


def do_logs(invocation: Invocation) -> int:
    name = invocation.options.attempt
    run = name.rpartition(".")[0] if name else None
    found = _attempts(invocation, run, None, None if name else 1000)
    found = [
        attempt for attempt in found if attempt.outcome not in _NOT_RUNS and name in (None, attempt.name)
    ]
    if not found:
        raise TidewheelError("No such attempt is on record. tidewheel history lists those that are.")
    if invocation.selection is None:  # of the latest run, a failure is what one is looking for
        latest = found[0].run
        found.sort(key=lambda attempt: attempt.run != latest or attempt.outcome == "ran")
    attempt = found[0]
    log = history.read_log(invocation.settings, attempt)
    took = f" after {duration(attempt.seconds)}" if attempt.seconds is not None else ""
    parts = [
        f"{attempt.outcome}{took}: {attempt.ref}, started {timestamp(attempt.started)} (attempt {attempt.name})"
    ]
    parts += [
        log.rstrip("\n") or "It printed nothing.",
        *(f"check {name}: {result}" for name, result in attempt.detail.get("checks", {}).items()),
        *(attempt.detail.get(key, "") for key in ("error", "note")),
    ]
    invocation.output.say("\n".join(part for part in parts if part))
    invocation.output.report({**history.attempt_as_json(attempt), "log": log})
    return 0
