"""A run's row in the history before the engine has the run: while the project is imported and its words are read."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tidewheel import clock
from tidewheel._core.redaction import redact
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import describe
from tidewheel.engine.ledger import Ledger, open_ledger
from tidewheel.engine.safety.checkpoints import host_name, new_run_id
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.task_register import TaskClassNotFoundException

RUN_VARIABLE = "TIDEWHEEL_NAME_OF_RUN"
"""By which the scheduler names the run that it starts, to find it in the history afterwards."""
_SLOW_SECONDS = 1.0
_arrival: "Arrival | None" = None


class Arrival:
    def __init__(self, settings: Settings, command: str) -> None:
        self._settings, self._command, self._started = settings, command, clock.now()
        given = os.environ.pop(RUN_VARIABLE, None)  # tasks do not inherit it
        self._is_scheduled = bool(given)
        self._is_in_project = bool(settings.file) or os.path.isdir(settings.state_dir)
        self._opened, self._entered = ExitStack(), ExitStack()
        self._timer: threading.Timer | None = None
        self._pid = os.getpid()
        self.name = given or new_run_id()
        self.has_imported = False

    @property
    def is_pending(self) -> bool:
        """The engine has not taken the run over, and this is no fork of its process."""
        return _arrival is self and os.getpid() == self._pid

    def is_news(self, error: BaseException) -> bool:
        """Wrong words are news if nobody sees the error and the task used to run, as in a crontab after a rename."""
        if not self.is_pending or not self._is_of_words(error):
            return self.is_pending
        if self._is_scheduled or not self._is_in_project or _is_attended():
            return False
        with suppress(TidewheelError, OSError), open_ledger(self._settings, read_only=True) as ledger:
            return first_run_naming(ledger, self._command.split()[-1]) is not None
        return False

    def _is_of_words(self, error: BaseException) -> bool:
        return is_mistyped(error) or (self.has_imported and isinstance(error, UsageError))

    def begin(self) -> None:
        if self._is_in_project:
            return self._show()
        # It may be the wrong folder, which a command that soon fails must leave as it is.
        self._timer = threading.Timer(_SLOW_SECONDS, self._show)
        self._timer.daemon = True
        return self._timer.start()

    def _show(self) -> None:
        with suppress(TidewheelError, OSError):  # the run itself reports what is wrong with the ledger
            ledger = self._opened.enter_context(open_ledger(self._settings))
            ledger.enter(self.name)
            self._entered.callback(ledger.leave, self.name, keep_journal=False)
            with ledger.transaction(durable=False):
                ledger.begin_run(self.name, _storable(self._command), host_name(), self._started)
            self._entered.callback(_withdraw, ledger, self.name)

    def withdraw(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        with suppress(TidewheelError):
            self._entered.close()

    def hide(self) -> None:
        self.withdraw()
        with suppress(TidewheelError):
            self._opened.close()

    def end(self, error: BaseException | None = None) -> None:
        global _arrival
        _arrival = None
        self.hide()
        if error and self._deserves_row(error):
            with (
                suppress(TidewheelError, OSError),
                open_ledger(self._settings) as ledger,
                ledger.transaction(),
            ):
                record_false_start(ledger, self.name, self._command, self._started, cause_of(error))

    def _deserves_row(self, error: BaseException) -> bool:
        if self._is_scheduled and self._is_of_words(error):
            return False  # the scheduler writes that row, and tells of the job
        return self._is_in_project or not isinstance(error, UsageError)


def _before_fork() -> None:
    """A child that inherited our connection to SQLite would take that one's locks for its own."""
    if _arrival and _arrival.is_pending:
        _arrival.hide()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


@contextmanager
def arriving(settings: Settings, command: str) -> Iterator[Arrival]:
    global _arrival
    if _arrival and _arrival.is_pending:  # a program under exec that calls tidewheel.run
        _arrival.end()
    arrival = _arrival = Arrival(settings, command)
    failure = None
    try:
        arrival.begin()
        yield arrival
    except BaseException as error:
        failure = error
        raise
    finally:
        if arrival.is_pending:
            arrival.end(failure)


@contextmanager
def taking_over() -> Iterator[str | None]:
    """Gives the name that this process's first run already has. The engine writes its row anew, with the whole command.

    The block opens the run's ledger. Closing the last connection to SQLite before that would sync it in vain.
    """
    global _arrival
    arrival = _arrival
    if arrival is None or not arrival.is_pending:
        yield None
        return
    _arrival = None
    try:
        arrival.withdraw()
        yield arrival.name
    finally:
        arrival.hide()


def first_run_naming(ledger: Ledger, task: str) -> float | None:
    """When the earliest run began that had this word in its command, and got as far as its tasks."""
    from tidewheel.engine.ledger.history import runs  # a run with nothing to do needs none of it

    for run in runs(ledger)[::-1]:
        words = run.command.split()
        if task in words[2:] and words[1] == "run" and run.summary.get("counts"):
            return run.started
    return None


def is_mistyped(error: BaseException) -> bool:
    """The command names no task."""
    return isinstance(error, TaskClassNotFoundException) and not error.may_be_in_broken_file


def cause_of(error: BaseException) -> str:
    """Such that its headline says what is broken."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    text = describe(error)
    return " ".join(text.splitlines()) if isinstance(error, TaskClassNotFoundException) else text


def _is_attended() -> bool:
    return any(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _withdraw(ledger: Ledger, name: str) -> None:
    with ledger.transaction(durable=False):
        ledger.withdraw_run(name)


def _storable(text: str) -> str:
    return redact(text).encode(errors="backslashreplace").decode()


def record_false_start(ledger: Ledger, name: str, command: str, started: float, cause: str) -> None:
    """Inside a transaction."""
    ledger.begin_run(name, _storable(command), host_name(), started)
    ledger.end_run(name, clock.now(), {"counts": {}, "error": _storable(cause)})
