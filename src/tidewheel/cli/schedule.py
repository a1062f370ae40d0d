"""The command schedule."""

import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tidewheel import clock
from tidewheel._core.tracebacks import describe
from tidewheel._io.screen import show
from tidewheel.cli.arguments import Invocation
from tidewheel.cli.luigi_line import Run
from tidewheel.cli.output import Output, printable, timestamp
from tidewheel.configuration import get_config
from tidewheel.errors import UsageError
from tidewheel.operations.schedule.errands import Mishap, wait_for_any
from tidewheel.operations.schedule.jobs import Job
from tidewheel.operations.schedule.overview import JobOverview, schedule_overview
from tidewheel.operations.schedule.scheduler import Scheduler, Tried, required_schedule, try_jobs
from tidewheel.periods.zones import local_time, project_zone

_OF_A_SHELL = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}


def _say(text: str) -> None:
    show(sys.stderr, f"{timestamp(clock.now())} {printable(text)}\n", flush=True)


def _try_words(jobs: list[Job], options: tuple[str, ...]) -> dict[str, Tried]:
    """In a process of its own, since it imports the project."""
    tried = {}
    with Output(wants_json=True) as output:  # so that what the project prints is not on standard output
        for job in jobs:
            get_config().flags.clear()
            try:
                if {"-h", "--help", "--help-all"}.intersection(job.words):
                    raise UsageError("With --help it would run nothing.")
                line = Run([*job.words[1:], *options], output).tried_line()
                tried[job.name] = Tried(printable(line))
            except Exception as error:
                has_shell_words = _OF_A_SHELL.intersection(job.words) or "$" in "".join(job.words)
                hint = " A job's words are not given to a shell." if has_shell_words else ""
                is_broken = getattr(error, "may_be_in_broken_file", False) or not isinstance(
                    error, UsageError
                )
                status = 1 if is_broken else 2
                tried[job.name] = Tried(job.beginning, describe(error) + hint, status)
    return tried


def _options(invocation: Invocation) -> tuple[str, ...]:
    module, is_quiet = invocation.options.module, getattr(invocation.options, "quiet", False)
    return (*(("--module", module) if module else ()), *(("--quiet",) if is_quiet else ()))


def scheduler_for(invocation: Invocation) -> Scheduler:
    return Scheduler(invocation.settings, _try_words, _say, _options(invocation))


@contextmanager
def _stopping_at_signals(scheduler: Scheduler) -> Iterator[list[int]]:
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        scheduler.is_stopping = True

    former = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def do_schedule(invocation: Invocation) -> int:
    options = invocation.options
    if options.list and options.once:
        raise UsageError("--list starts nothing, so it does not go with --once.")
    if options.list:
        return _list(invocation)
    scheduler = scheduler_for(invocation)
    with _stopping_at_signals(scheduler) as received:
        scheduler.start()
        if options.once:
            status = scheduler.run_once()
            status = 128 + received[0] if received else status
        else:
            _say(f"Scheduling {invocation.settings.root}. Ctrl-C or SIGTERM stops this, and its runs.")
            scheduler.run()
            status = 0
    invocation.output.report({"exit_status": status})
    return status


def _list(invocation: Invocation) -> int:
    settings = invocation.settings
    schedule = required_schedule(settings)
    errand = try_jobs(_try_words, schedule, _options(invocation))
    while (answer := errand.answer()) is None:
        wait_for_any([errand], 0.5)
    if isinstance(answer, Mishap):
        why = f"Its words could not be checked: {answer.cause}"
        answer = {name: Tried(job.beginning, why, 1) for name, job in schedule.jobs.items() if job.is_run}
    tried: Mapping[str, Tried] = answer
    jobs = [
        job._replace(command=one.command, problem=one.problem or job.problem)
        if (one := tried.get(job.name))
        else job
        for job in schedule_overview(settings)
    ]
    invocation.output.say("\n".join(line for job in jobs for line in _job_lines(job)))
    invocation.output.report({"jobs": [job.as_json() for job in jobs]})
    return 2 if schedule.problems else max((one.exit_status for one in tried.values()), default=0)


def _job_lines(job: JobOverview) -> Iterator[str]:
    def shown(instant: float) -> str:
        return local_time(instant, project_zone()).strftime("%a %Y-%m-%d %H:%M %Z")

    yield f"{job.name}: {job.command}  ({job.cron})" if job.cron else f"{job.name}:"
    if job.cron:
        yield f"  next: {', '.join(['due now'] * job.is_due + [*map(shown, job.next_times)])}"
    if last := job.last:
        yield f"  last: {shown(last.started)}, {last.result}" + (f" (run {last.run})" if last.run else "")
    if job.problem:
        yield "  problem: " + job.problem.replace("\n", "\n    ")
