"""Run, plan and rerun."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from tidewheel._core.garbage import collecting_seldom
from tidewheel._core.project_root import working_in
from tidewheel._core.settings import Settings, use_settings
from tidewheel._core.traits import is_external
from tidewheel.engine.events import Listener
from tidewheel.engine.graph.request import Request
from tidewheel.engine.ledger import Ledger, open_ledger
from tidewheel.engine.run.loop import RunLoop
from tidewheel.operations.arrival import Arrival, arriving, is_mistyped, taking_over
from tidewheel.operations.project.luigi_hooks import luigi_adapter
from tidewheel.operations.result import RunResult
from tidewheel.operations.selection import recorded_dependants, still_provisional
from tidewheel.task import Task, as_task


@contextmanager
def operating(settings: Settings, read_only: bool = False) -> Iterator[Ledger]:
    """Put the settings in force, change to the project's root, and open the ledger."""
    luigi_adapter()
    with (
        collecting_seldom(),
        use_settings(settings),
        working_in(settings.working_dir or settings.root),
        open_ledger(settings, read_only) as ledger,
        nullcontext() if read_only or settings.enclosure else _noting_the_state(settings),
    ):
        if settings.state.is_data_apart:
            from tidewheel.engine.graph.tenants import Tenants

            ledger.tenants = Tenants(settings, ledger)
        yield ledger
        if ledger.tenants and not read_only:
            ledger.tenants.sign()


@contextmanager
def _noting_the_state(settings: Settings) -> Iterator[None]:
    """Afterwards too, since the first run makes the data's folder."""
    places = settings.state_places()
    places.leave_note(settings.state_dir)
    try:
        yield
    finally:
        places.leave_note(settings.state_dir)


@contextmanager
def noticing(
    settings: Settings, command: str, is_news: Callable[[Exception], bool] = lambda e: not is_mistyped(e)
) -> Iterator[Callable[[Ledger, RunResult, Sequence[Task]], None]]:
    """Send what notice is due, if any are configured, for an error in the block or the result it hands in."""
    if "notify" not in settings.sections and not any(
        key.startswith("TIDEWHEEL_NOTIFY__") for key in os.environ
    ):
        yield lambda *_: None
        return
    from tidewheel.operations.notify.notifier import Notifier

    notifier = Notifier(settings, command)
    try:
        yield notifier.ended
    except Exception as error:
        if is_news(error):
            notifier.broke(error)
        raise


@contextmanager
def starting(settings: Settings, command: str) -> Iterator[Arrival]:
    """Around a command that leads to `run`, so that the history and the notices tell if it never gets there."""
    with arriving(settings, command) as arrival, noticing(settings, command, arrival.is_news):
        yield arrival


def run(
    tasks: Iterable[object], settings: Settings, listener: Listener | None = None, command: str = "run",
    redo: bool = False, check: str | None = None, with_missing: bool = False, with_held: bool = False,
) -> RunResult:  # fmt: skip
    """Bring tasks up to date. With `redo`, force them and then bring their recorded dependants up to date."""
    settings = _examining(settings, redo, check)
    with ExitStack() as stack:
        with taking_over() as name:
            notice = stack.enter_context(noticing(settings, command))
            ledger = stack.enter_context(operating(settings))
        request, notes = _request(tasks, settings, ledger, redo, with_missing, with_held)
        findings = RunLoop(settings, ledger, listener or Listener(), command, name).run(request)
        result = RunResult(settings, findings, [*notes, *filter(None, [settings.state.remark])])
        notice(ledger, result, [*request.tasks, *request.forced])
        return result


def plan(
    tasks: Iterable[object], settings: Settings, redo: bool = False, check: str | None = None,
    with_missing: bool = False, with_held: bool = False,
) -> RunResult:  # fmt: skip
    """What `run` would do. Changes nothing."""
    from tidewheel.engine import plan as planning

    settings = _examining(settings, redo, check)
    with operating(settings, read_only=True) as ledger:
        request, notes = _request(tasks, settings, ledger, redo, with_missing, with_held)
        return RunResult(settings, planning.plan(settings, ledger, request), notes)


def _examining(settings: Settings, redo: bool, check: str | None) -> Settings:
    """Rule A alone would bring no dependant up to date, so a rerun applies it only if asked to by name."""
    return settings.replace(check=check or "fresh") if redo else settings


def _request(
    given: Iterable[object],
    settings: Settings,
    ledger: Ledger,
    redo: bool,
    with_missing: bool,
    with_held: bool,
) -> tuple[Request, Sequence[str]]:
    tasks = [as_task(task) for task in given]
    if not redo:
        return Request(tasks, examined=still_provisional(ledger, tasks, settings.max_tasks)), ()
    from tidewheel.engine.plan import behind_wrappers

    meant = behind_wrappers(settings, ledger, tasks)
    dependants, notes = recorded_dependants(ledger, meant)
    forced = [task for task in meant if not is_external(task)]
    consented = {task.task_id for task in dependants} if with_held else ()
    return Request((), forced, [*tasks, *dependants], with_missing, consented), notes
