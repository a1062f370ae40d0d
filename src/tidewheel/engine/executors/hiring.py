"""Starts worker processes, each in the way that is safe just then."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from tidewheel import clock
from tidewheel._core.processes import end_process_tree, start_method
from tidewheel._core.settings import Settings
from tidewheel._core.starting import draws
from tidewheel._core.starting.choice import in_brief, why_not_fork, without_script
from tidewheel._core.worker_context import WorkerContext
from tidewheel.engine.executors.base import Inheritable
from tidewheel.engine.executors.pool_worker import Fresh, serve
from tidewheel.engine.executors.shipping import Shipping
from tidewheel.engine.worker.messages import Start
from tidewheel.engine.worker.process_tags import end_processes_of
from tidewheel.errors import UsageError
from tidewheel.target import Target
from tidewheel.task import Task
from tidewheel.task_register import Register

if TYPE_CHECKING:
    from tidewheel._core.starting.handover import Handover


class Assignment(NamedTuple):
    start: Start
    targets: Sequence[Target]
    timeout: float
    is_quick: bool = False


class Handle:
    """The parent's side of one worker."""

    is_last_resort = False
    """It was forked although that is not safe."""

    def __init__(
        self, process: Any, connection: Any, label: str, given: Mapping[str, object] | Fresh
    ) -> None:
        self.process = process
        self.connection = connection
        self.label = label
        self.handover = given.handover if isinstance(given, Fresh) else None
        self._inherited = frozenset(() if isinstance(given, Fresh) else given)
        self.is_ready = not isinstance(given, Fresh)
        """A fresh worker first imports the project, which is no part of a task's time."""
        shared = Register.classes if self.is_ready else self.handover.copied if self.handover else ()
        self.shipping = Shipping(shared)
        self.running: str | None = None
        self.behind: deque[str] = deque()
        """The rest of its `Handful`."""
        self.lease = 0.0
        self.jobs: dict[str, Assignment] = {}
        """Every attempt that it has, running, suspended or still to begin."""
        self.deadline: float | None = None
        self.overran = False

    def pack(self, task: Task) -> bytes | str:
        if self.handover:
            return self.shipping.pack_with_code(task, self.handover.script_names)
        return task.task_id if task.task_id in self._inherited else self.shipping.pack(task)

    def go_on(self) -> None:
        """It has reported on the attempt that it was running."""
        self.running, self.deadline = self.behind.popleft() if self.behind else None, None

    def take_back(self) -> list[Assignment]:
        """Those behind the running one, once it is sure not to begin them."""
        names, self.behind = self.behind, deque()
        return [self.jobs.pop(name) for name in names]

    def start_clock(self) -> None:
        timeout = self.jobs[self.running].timeout if self.running and self.is_ready else 0
        self.deadline = clock.monotonic() + timeout if timeout else None

    def signal(self, at_once: bool) -> None:
        end_process_tree(self.process.pid, at_once)
        if at_once:
            self.process.kill()  # it may not have a group of its own yet

    def join(self) -> None:
        self.process.join()
        end_processes_of(self.jobs)  # those that had left its group


class Hiring:
    def __init__(
        self,
        settings: Settings,
        presence: Callable[[], object],
        inheritable: Callable[[], Mapping[str, Inheritable]],
    ) -> None:
        self._method = start_method(settings)
        if self._method not in multiprocessing.get_all_start_methods():
            raise UsageError(f'start_method = "{self._method}" is not available on this system. Use "spawn".')
        self._settings = settings
        self._presence = presence
        self._inheritable = inheritable
        self._random_states = draws.library_states()
        self._handover: Handover | None = None
        self.workers: list[Handle] = []
        self.hazard = ""
        """The latest reason not to fork."""
        self.obstacle = ""
        """Why a fresh process cannot load the project, once that is known."""

    def hire(self) -> Handle | None:
        """None if there is both a hazard and an obstacle."""
        if hazard := why_not_fork(self._settings):
            self.hazard = hazard
            fresh = self._fresh()
            return fresh and self._start("spawn", fresh)
        if self._method == "fork":
            return self._start("fork", self._inheritable())
        return self._start(self._method, Fresh(WorkerContext.capture(self._settings)))

    def _fresh(self) -> Fresh | None:
        from tidewheel._core.starting.handover import Handover

        if not self.obstacle:
            try:
                self._handover = self._handover or Handover()
                return Fresh(WorkerContext.capture(self._settings), self._handover)
            except Exception as error:
                self.obstacle = in_brief(error)
        return None

    def fork_anyway(self) -> Handle:
        worker = self._start("fork", self._inheritable())
        worker.is_last_resort = True
        return worker

    def _start(self, method: str, given: Mapping[str, Inheritable] | Fresh) -> Handle:
        context: Any = multiprocessing.get_context(method)
        ours, theirs = context.Pipe()
        taken = {worker.label for worker in self.workers}
        label = next(name for n in range(len(taken) + 1) if (name := f"worker {n + 1}") not in taken)
        arguments = theirs, label, self._presence, self._settings, given, self._random_states
        process = context.Process(target=serve, args=arguments)
        worker = Handle(process, ours, label, given)
        try:
            with without_script() if worker.handover else nullcontext():
                process.start()
        finally:  # after an interrupt too: Python would wait at its exit for a worker that nobody ends
            if process.pid is not None:
                self.workers.append(worker)
        theirs.close()
        return worker

    def close(self) -> None:
        draws.move_on()
