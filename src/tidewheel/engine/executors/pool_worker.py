"""What runs in a worker process."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tidewheel._core.processes import die_with_parent
from tidewheel._core.settings import Settings, use_settings
from tidewheel._core.starting.choice import in_brief
from tidewheel._core.starting.draws import Draws
from tidewheel._core.tracebacks import describe
from tidewheel._core.worker_context import WorkerContext
from tidewheel.engine.code import CodeIndex, watch_imports
from tidewheel.engine.executors.base import Inheritable
from tidewheel.engine.executors.shipping import (
    Declined,
    Handful,
    Order,
    PackedReport,
    PackedYield,
    Shipping,
    Unbegun,
    as_bytes,
    from_bytes,
)
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.capture import Capture, leave_parents_capture
from tidewheel.engine.worker.execution import Execution
from tidewheel.engine.worker.messages import Ended, Resume, Start
from tidewheel.errors import TidewheelError
from tidewheel.running import attempts_in_process
from tidewheel.task import Task
from tidewheel.task_register import Register

if TYPE_CHECKING:
    from tidewheel._core.starting.handover import Handover


def refuse_other_code(task: Task, code: str | None, index: CodeIndex) -> None:
    found = index.fingerprint(type(task))
    if code is not None and found is not None and found.digest != code:
        raise TidewheelError(
            f"The worker has other code for {task.task_family} than this run has. "
            "If the code was edited meanwhile, run again."
        )


class Fresh(NamedTuple):
    """For a worker that is not forked."""

    context: WorkerContext
    handover: "Handover | None" = None
    """None if the user or the platform chose the start method."""


def serve(
    connection: Any,
    label: str,
    presence: Callable[[], object],
    settings: Settings,
    given: Mapping[str, Inheritable] | Fresh,
    random_states: dict[str, Any],
) -> None:
    """A worker's whole life. One that was forked is given the run's tasks by id."""
    import faulthandler

    if sys.platform != "win32":
        os.setsid()  # so that whatever a task starts can be ended with it, and Ctrl-C is the parent's alone
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN if sys.platform == "win32" else signal.default_int_handler)
    leave_parents_capture()
    attempts_in_process.clear()
    faulthandler.enable(os.dup(2))
    presence()
    die_with_parent()
    with ExitStack() as stack:
        if isinstance(given, Fresh):
            stack.enter_context(use_settings(settings))
            watch_imports()
        worker = _Worker(connection, label, settings, given, random_states)
        with suppress(EOFError):
            worker.work(stack)


class _DeclineError(Exception):
    pass


class _Worker:
    def __init__(
        self, connection: Any, label: str, settings: Settings, given: Mapping[str, Inheritable] | Fresh,
        random_states: dict[str, Any],
    ) -> None:  # fmt: skip
        self._connection = connection
        self._label = label
        self._settings = settings
        self._fresh = given if isinstance(given, Fresh) else None
        self._inherited = {} if isinstance(given, Fresh) else given
        self._shipping = Shipping(() if self._fresh else Register.classes)
        self._random_states = random_states
        self._code = CodeIndex(settings.root)
        self._sending = threading.Lock()
        self._suspended: dict[str, tuple[Execution, Callable[[], None]]] = {}

    @cached_property
    def _draws(self) -> Draws:
        """Once the first task's module has been imported, which may seed."""
        return Draws(self._random_states)

    def work(self, stack: ExitStack) -> None:
        message = self._receive()
        if message and self._fresh and not self._load_project(self._fresh, Order(*message.orders[0])):
            return
        stack.enter_context(Capture())
        while message is not None:
            if isinstance(message, Resume):
                self._answer(message)
            else:
                self._work_through(message)
            message = self._receive()

    def _work_through(self, handful: Handful) -> None:
        """A side effect ends it too: that must be on record before the next, or a kill would repeat both."""
        had_effect = False
        for n, order in enumerate(map(Order._make, handful.orders)):
            if had_effect or (n and time.monotonic() >= handful.lease):
                return self._tell(Unbegun(order.name, handful.lease))
            had_effect = self._answer(order)
        return None

    def _answer(self, message: Order | Resume) -> bool:
        """Gives whether the task had a side effect."""
        try:
            self._tell(report := self._obey(message))
            return bool(report.side_effect)
        except _DeclineError as why:
            self._tell(Declined(message.name, str(why), is_for_all=False))
        except Exception as error:
            self._tell(Ended(message.name, Outcome.FAILED, describe(error), worker=self._label))
        return False

    def _receive(self) -> Any:
        """None when the run is over."""
        data = self._connection.recv_bytes()
        return from_bytes(data) if data else None

    def _load_project(self, fresh: Fresh, first: Order) -> bool:
        try:
            if fresh.handover:
                fresh.handover.import_project(fresh.context, self._settings.module)
                fresh.handover.restore([first.module])
                self._shipping = Shipping(fresh.handover.copied)
            else:
                fresh.context.adopt(self._settings.module)
        except (Exception, SystemExit) as error:
            if not fresh.handover:
                raise
            self._tell(Declined(first.name, in_brief(error), is_for_all=True))
            return False
        self._connection.send_bytes(b"")  # ready
        return True

    def _obey(self, message: Order | Resume) -> PackedYield | Ended:
        if isinstance(message, Resume):
            execution, put_back_draws = self._suspended.pop(message.name)
            put_back_draws()
            report = execution.advance(message.abandon)
        else:
            execution = self._begin(message)
            report = execution.advance()
        if isinstance(report, Ended):
            return report
        packed = PackedYield.of(report, self._shipping)
        self._suspended[message.name] = execution, self._draws.set_aside()
        return packed

    def _begin(self, order: Order) -> Execution:
        if isinstance(order.task, bytes):
            task, targets = self._unpack(order.task, order.code), None
        else:
            known = self._inherited[order.task]
            task, targets = known.task, known.targets
        draws = self._draws
        if order.tries is not None:
            draws.seed_for(f"{task.task_id} {order.tries}")
        start = Start(order.name, task, order.code, *order.rest)
        return Execution(start, self._settings.state_dir, self._tell, self._label, targets)

    def _unpack(self, packed: bytes, code: str | None) -> Any:
        if not (self._fresh and self._fresh.handover):
            task = self._shipping.unpack(packed)
            if self._fresh:
                refuse_other_code(task, code, self._code)
            return task
        try:
            task, copied = self._shipping.unpack_with_code(packed)
            self._draws.add([*self._fresh.handover.copied, *copied])
        except Exception as error:
            raise _DeclineError(in_brief(error)) from None
        return task

    def _tell(self, report: PackedReport | Declined | Unbegun) -> None:
        with self._sending:
            self._connection.send_bytes(as_bytes(report))
