"""Accept, clean, restore and gc."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from tidewheel._core.settings import Settings
from tidewheel.engine.amend import accept as accepting
from tidewheel.engine.amend import clean as cleaning
from tidewheel.engine.amend import gc
from tidewheel.engine.amend import restore as restoring
from tidewheel.engine.amend import undo as undoing
from tidewheel.engine.amend.accept import Accepted
from tidewheel.engine.amend.clean import Cleaned, Fate
from tidewheel.engine.amend.command import Command
from tidewheel.engine.events import Listener
from tidewheel.engine.ledger import Ledger, history
from tidewheel.engine.ledger.rows import Version
from tidewheel.engine.plan import behind_wrappers
from tidewheel.operations.project.imports import import_modules, make_importable
from tidewheel.operations.running import operating
from tidewheel.operations.selection import Selection, rebuild_all, recorded_dependants
from tidewheel.task import Task

__all__ = ["Fate", "accept", "accept_code", "clean", "collect_garbage", "restore", "undo", "versions"]

LASTING_WORK = "what is not taken back is stale if its inputs come back, and a run then redoes it or asks"


@contextmanager
def _command(
    settings: Settings, ledger: Ledger, line: str | None, listener: Listener | None
) -> Iterator[Command]:
    """While it lasts the history shows it as running, and not as killed."""
    command = Command(settings, ledger, line, listener)
    with nullcontext() if line is None else history.present(ledger, command.checkpoints.run):
        yield command


def accept(
    tasks: Sequence[Task], settings: Settings, line: str = "accept", preview: bool = False,
    listener: Listener | None = None,
) -> list[Accepted]:  # fmt: skip
    """Record the present state of these tasks as right."""
    with (
        operating(settings, read_only=preview) as ledger,
        _command(settings, ledger, None if preview else line, listener) as command,
    ):
        return accepting.accept(command, tasks, preview)


def accept_code(
    selection: Selection | None,
    settings: Settings,
    line: str = "accept --code",
    listener: Listener | None = None,
) -> tuple[list[Accepted], list[str]]:
    """For the recorded tasks that the selection covers, or for all. Also gives notes for the user."""
    with operating(settings) as ledger:
        if selection is None:
            import_modules(settings)
            references = [ref for family in ledger.evidence() for ref in ledger.family_references(family)]
        else:
            references = selection.among(ledger.family_references(selection.cls.get_task_family()))
        tasks, notes = rebuild_all(references)
        with _command(settings, ledger, line, listener) as command:
            return accepting.accept_code(command, tasks), notes


def clean(
    tasks: Sequence[Task], settings: Settings, line: str = "clean", *, preview: bool, downstream: bool = False,
    retire: bool = False, listener: Listener | None = None,
) -> tuple[list[Cleaned], list[str]]:  # fmt: skip
    """Move outputs to the trash. With `retire`, no run makes them again. Also gives notes for the user."""
    with operating(settings, read_only=preview) as ledger:
        dependants, notes = list[Task](), list[str]()
        if downstream:
            dependants, notes = recorded_dependants(ledger, behind_wrappers(settings, ledger, tasks))
        with _command(settings, ledger, None if preview else line, listener) as command:
            return cleaning.clean(command, [*tasks, *dependants], preview, retire), notes


def versions(tasks: Sequence[Task] | None, settings: Settings) -> list[Version]:
    """What the trash holds of these tasks, each task's newest first; or all that it holds."""
    with operating(settings, read_only=True) as ledger:
        return restoring.versions(Command(settings, ledger, None), tasks)


def restore(
    tasks: Sequence[Task] | None, settings: Settings, line: str = "restore", name: str | None = None,
    accept: bool = False, listener: Listener | None = None,
) -> restoring.Restoration:  # fmt: skip
    if tasks is None:
        make_importable(settings)
    with operating(settings) as ledger, _command(settings, ledger, line, listener) as command:
        return restoring.restore(command, tasks, name, accept)


def undo(
    run: str,
    settings: Settings,
    line: str = "restore --run",
    *,
    preview: bool,
    listener: Listener | None = None,
) -> undoing.Undone:
    """Bring back all that a run replaced."""
    with (
        operating(settings, read_only=preview) as ledger,
        _command(settings, ledger, None if preview else line, listener) as command,
    ):
        return undoing.undo(command, run, preview)


def collect_garbage(settings: Settings, listener: Listener, drop_foreign: bool) -> gc.Collected:
    make_importable(settings)
    with operating(settings) as ledger:
        return gc.collect(settings, ledger, listener, drop_foreign)
