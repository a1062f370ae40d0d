"""A pool of long-lived worker processes, each started when it is first needed."""

import signal
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tidewheel import clock
from tidewheel._core.redaction import redact
from tidewheel._core.settings import Settings
from tidewheel._core.starting.choice import in_brief
from tidewheel._core.tracebacks import describe
from tidewheel._io.screen import show, unlogged
from tidewheel.engine.executors.base import Executor, Inheritable
from tidewheel.engine.executors.hiring import Assignment, Handle, Hiring
from tidewheel.engine.executors.shipping import (
    Declined,
    Handful,
    Order,
    PackedReport,
    PackedYield,
    Unbegun,
    as_bytes,
    from_bytes,
)
from tidewheel.engine.executors.waiting import wait
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.messages import Ended, Report, Resume, Said, Start
from tidewheel.target import Target

_GRACE_SECONDS = 2.0
_GLANCE_SECONDS = 0.05
_HANDFUL = 64
_LEASE_SECONDS = 0.1


class PoolExecutor(Executor):
    def __init__(
        self,
        settings: Settings,
        presence: Callable[[], object],
        inheritable: Callable[[], Mapping[str, Inheritable]],
        make_inline: Callable[[], Executor] | None = None,
    ) -> None:
        """`inheritable` is asked at each fork for the tasks by id, which that worker then need not be sent.

        `make_inline` is for tasks that no worker can safely take. Only a run's own pool has it.
        """
        self.slots = settings.workers
        self.backlog = _HANDFUL * (self.slots + 1)
        self._hiring = Hiring(settings, presence, inheritable)
        self._workers = self._hiring.workers
        self._make_inline = make_inline
        self._here: Executor | None = None
        self._queue: deque[Assignment] = deque()
        """Until a worker is free."""
        self._kept: deque[Assignment] = deque()
        """They share this process's connections, and so take turns."""
        self._kept_classes: set[type] = set()
        self._waiting_here: set[str] = set()
        self._failures: Counter[str] = Counter()
        self._next_glance = 0.0
        self._is_first = make_inline is not None
        self._reports: list[Report] = []

    def start(self, start: Start, targets: Sequence[Target], timeout: float) -> None:
        self._queue.append(Assignment(start, targets, timeout))
        self._hand_out()

    def start_quick(self, start: Start, targets: Sequence[Target]) -> None:
        """It is handed out with those that follow, when the run next waits."""
        self._queue.append(Assignment(start, targets, 0, True))

    def _free_slots(self) -> int:
        return self.slots - sum(bool(w.running) and not w.is_last_resort for w in self._workers)

    def _hand_out(self) -> None:
        queue = self._queue
        while queue and (free := self._free_slots()) > 0:
            jobs = [queue.popleft()]
            if type(jobs[0].start.task) in self._kept_classes:
                self._kept += jobs
            elif worker := self._free_worker():
                share = min(len(queue) // free, _HANDFUL - 1) if jobs[0].is_quick and worker.is_ready else 0
                while len(jobs) <= share and queue[0].is_quick:
                    jobs.append(queue.popleft())
                self._give(worker, jobs)
            else:
                self._keep(jobs[0], self._hiring.obstacle)

    def _free_worker(self) -> Handle | None:
        idle = [worker for worker in self._workers if worker.running is None and not worker.is_last_resort]
        # A generator can only go on in its own worker, so keep those workers free where possible.
        worker = min(idle, key=lambda worker: len(worker.jobs), default=None)
        if worker is None or (worker.jobs and len(self._workers) < self.slots):
            return self._hiring.hire() or worker
        return worker

    def _give(self, worker: Handle, jobs: Sequence[Assignment]) -> None:
        if orders := [order for job in jobs if (order := self._order(worker, job))]:
            worker.behind += [order.name for order in orders[1:]]
            worker.lease = time.monotonic() + _LEASE_SECONDS
            self._send(worker, orders[0].name, Handful(list(map(tuple, orders)), worker.lease))

    def _order(self, worker: Handle, job: Assignment) -> Order | None:
        """None if the task cannot be sent."""
        name, task, code = job.start.name, job.start.task, job.start.code
        try:
            packed = worker.pack(job.start.task)
        except Exception as error:
            if worker.handover:
                self._keep(job, in_brief(error))
            else:
                self._reports.append(Ended(name, Outcome.FAILED, describe(error)))
            return None
        # The first draws what it would have drawn without workers.
        tries, self._is_first = None if self._is_first else self._failures.get(task.task_id, 0), False
        worker.jobs[name] = job
        return Order(name, packed, code, job.start._values()[3:], type(task).__module__, tries)

    def _keep(self, job: Assignment, why: str) -> None:
        task = job.start.task
        if type(task) not in self._kept_classes:
            self._kept_classes.add(type(task))
            how = "in a fork, which may hang until its worker_timeout" if job.timeout else "in this process"
            notice = (
                f"tidewheel: {task.task_family} runs one at a time, {how}. A fork is not safe with "
                f"{self._hiring.hazard}, and a new process cannot load it: {why}.\n"
            )
            show(unlogged(sys.stderr), redact(notice))
        self._kept.append(job)

    def _is_turn_of_kept(self) -> bool:
        return not any(worker.is_last_resort and worker.running for worker in self._workers)

    def _start_kept(self, job: Assignment) -> None:
        if job.timeout or not self._make_inline:  # only a process can be stopped
            spare = (worker for worker in self._workers if worker.is_last_resort)
            return self._give(next(spare, None) or self._hiring.fork_anyway(), [job])
        self._here = self._here or self._make_inline()
        self._here.start(job.start, job.targets, job.timeout)
        return self._take_inline_reports(self._here)

    def _take_inline_reports(self, here: Executor) -> None:
        for report in here.collect():
            self._reports.append(report)
            (self._waiting_here.discard if isinstance(report, Ended) else self._waiting_here.add)(report.name)

    def _holder(self, name: str) -> Handle | None:
        return next((worker for worker in self._workers if name in worker.jobs), None)

    def can_resume(self, name: str) -> bool:
        if name in self._waiting_here:
            return self._is_turn_of_kept()
        worker = self._holder(name)
        return worker is not None and worker.running is None

    def resume(self, name: str, abandon: bool) -> None:
        if self._here and name in self._waiting_here:
            self._here.resume(name, abandon)
            self._take_inline_reports(self._here)
        elif worker := self._holder(name):
            self._send(worker, name, Resume(name, abandon))

    def _send(self, worker: Handle, name: str, message: Handful | Resume) -> None:
        worker.running = name
        worker.start_clock()
        with suppress(OSError):  # it has died, which `collect` reports
            worker.connection.send_bytes(as_bytes(message))

    def waitables(self) -> list[Any]:
        return [thing for worker in self._workers for thing in (worker.connection, worker.process.sentinel)]

    def next_deadline(self) -> float | None:
        now = clock.monotonic()
        if (
            self._reports
            or (self._kept and self._is_turn_of_kept())
            or (self._queue and self._free_slots() > 0)
        ):
            return now
        leases = (now + worker.lease - time.monotonic() for worker in self._workers if worker.behind)
        return min((*leases, *(w.deadline for w in self._workers if w.deadline is not None)), default=None)

    def collect(self) -> list[Report]:
        self._hand_out()
        heard_until = time.monotonic()
        ready = wait(self.waitables(), 0)
        now = clock.monotonic()
        if is_glance := not ready or now >= self._next_glance:
            self._next_glance = now + _GLANCE_SECONDS
        for worker in list(self._workers):
            is_dead = worker.process.sentinel in ready or (is_glance and not worker.process.is_alive())
            if worker.connection in ready or (is_dead and wait([worker.connection], 0)):
                self._receive(worker)
                while worker.behind and wait([worker.connection], 0):
                    self._receive(worker)
            elif is_dead:  # a process that a task forked keeps the pipes of a dead worker open
                self._bury(worker)
            if (
                worker.deadline is not None
                and clock.monotonic() >= worker.deadline
                and worker in self._workers
            ):
                self._press(worker)
            if worker.behind and heard_until >= worker.lease:  # one of them is slow after all
                self._put_back(worker.take_back())
        if not any(isinstance(report, Ended) and report.side_effect for report in self._reports):
            self._hand_out()
        if (
            self._kept and not self._reports and self._is_turn_of_kept()
        ):  # what has finished is recorded first
            self._start_kept(self._kept.popleft())
        reports, self._reports = self._reports, []
        return reports

    def _receive(self, worker: Handle) -> None:
        try:
            data = worker.connection.recv_bytes()
        except (EOFError, OSError):
            return self._bury(worker)
        if not data:
            worker.is_ready = True
            return worker.start_clock()
        if worker.overran:  # whatever it says now comes too late
            return None
        report: PackedReport | Declined | Unbegun = from_bytes(data)
        if isinstance(report, Unbegun):
            if report == (worker.running, worker.lease):  # or else they were taken back already
                self._put_back([worker.jobs.pop(report.name), *worker.take_back()])
                worker.go_on()
            return None
        if not isinstance(report, Said):
            worker.go_on()
        if isinstance(report, Ended):
            return self._end(worker, report)
        if isinstance(report, Declined):
            self._keep(worker.jobs.pop(report.name), report.why)
            if report.is_for_all:
                self._hiring.obstacle = report.why
                self._bury(worker)
            return None
        return self._reports.append(
            report.unpack(worker.shipping) if isinstance(report, PackedYield) else report
        )

    def _put_back(self, jobs: list[Assignment]) -> None:
        self._queue.extendleft(reversed(jobs))

    def _end(self, worker: Handle, ended: Ended) -> None:
        job = worker.jobs.pop(ended.name)
        if ended.outcome is not Outcome.RAN:
            self._failures[job.start.task.task_id] += 1
        self._reports.append(ended)

    def _press(self, worker: Handle) -> None:
        """First ask a worker that has overrun to end; after the grace, kill it."""
        if worker.overran:
            return self._bury(worker)
        worker.overran, worker.deadline = True, clock.monotonic() + _GRACE_SECONDS
        return worker.signal(at_once=False)

    def _bury(self, worker: Handle) -> None:
        wait([worker.process.sentinel], 0 if worker.overran else 1)  # so that its own exit status is seen
        worker.signal(at_once=True)
        self._put_back(worker.take_back())
        worker.join()
        self._workers.remove(worker)
        worker.connection.close()
        for name, (_, _, timeout, _) in list(worker.jobs.items()):
            outcome, error = (
                Outcome.CRASHED,
                f"Its worker process died ({_cause_of_death(worker.process.exitcode)}).",
            )
            if worker.overran and name == worker.running:
                outcome = Outcome.TIMED_OUT
                error = f"It was stopped after {timeout:g} s. Raise worker_timeout if it needs longer."
            self._end(worker, Ended(name, outcome, error, worker=worker.label))

    def close(self) -> None:
        for worker in self._workers:
            with suppress(OSError):
                worker.connection.send_bytes(b"")
        self._wait_then_kill(spare_children=True)
        self._hiring.close()

    def stop(self) -> bool:
        for worker in self._workers:
            worker.signal(at_once=False)
        self._wait_then_kill(spare_children=False)
        return self._here.stop() if self._here else True

    def _wait_then_kill(self, spare_children: bool) -> None:
        deadline = clock.monotonic() + _GRACE_SECONDS
        for worker in self._workers:
            has_ended = wait([worker.process.sentinel], max(0, deadline - clock.monotonic()))
            if not (has_ended and spare_children):
                worker.signal(at_once=True)
            worker.join()
            worker.connection.close()
        self._workers.clear()


def _cause_of_death(status: int) -> str:
    with suppress(ValueError):
        return f"signal {signal.Signals(-status).name}"
    return f"exit status {status}"
