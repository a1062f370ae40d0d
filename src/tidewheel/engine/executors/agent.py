"""The process that runs one run's attempts for one Dask worker. It reads and writes pickles on standard streams."""

import multiprocessing
import os
import pickle
import shutil
import sys
import threading
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from typing import IO, NoReturn

import psutil

from tidewheel import clock
from tidewheel._core.processes import end_process_tree
from tidewheel._core.state_place import Place
from tidewheel._core.tracebacks import describe
from tidewheel.engine.code import CodeIndex, watch_imports
from tidewheel.engine.executors.base import Mailbox
from tidewheel.engine.executors.dask.relay import AGENT_VARIABLE, Begin, Command
from tidewheel.engine.executors.pool import PoolExecutor
from tidewheel.engine.executors.pool_worker import refuse_other_code
from tidewheel.engine.executors.preflight import follow
from tidewheel.engine.executors.shipping import PackedYield, Shipping
from tidewheel.engine.ledger.machine import machine_id
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.messages import Ended, Report, Resume, Said, Start, Yielded
from tidewheel.engine.worker.process_tags import end_processes_of
from tidewheel.errors import TidewheelError

_WATCH_SECONDS = 0.1
_unended: set[str] = set()


class _Agent:
    def __init__(self, orders: IO[bytes], reports: IO[bytes]) -> None:
        self._orders = orders
        self._reports = reports
        self._inbox: Mailbox[Begin | Resume | Command] = Mailbox()
        self._last_heard = clock.monotonic()
        self._resuming: dict[str, bool] = {}
        self._state_dir = self._log_folder = ""

    def serve(self, stack: ExitStack) -> None:
        packed, log_folder, threads, worker_paths = pickle.load(self._orders)
        threading.Thread(target=self._listen, args=(log_folder,), daemon=True).start()
        sys.path += worker_paths
        watch_imports()
        preflight = pickle.loads(packed)
        try:
            index = follow(preflight, stack)
            # Room for as many attempts that wait at a yield as there are running.
            settings = preflight.context.settings.replace(workers=2 * threads)
            self._state_dir, self._log_folder = settings.state_dir, log_folder
            settings.state = Place(log_folder)
            pool = PoolExecutor(settings, object, dict)
        except Exception as error:
            return self._report(str(error) if isinstance(error, TidewheelError) else describe(error))
        self._last_heard = clock.monotonic()
        threading.Thread(target=self._watch, args=(settings.executor_grace,), daemon=True).start()
        self._report((machine_id(), os.getpid(), psutil.Process().create_time()))
        return self._work(pool, index)

    def _listen(self, log_folder: str) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                message = pickle.load(self._orders)
                self._last_heard = clock.monotonic()
                if message is not Command.PING:
                    self._inbox.post(message)
        _kill_attempts()
        shutil.rmtree(log_folder, ignore_errors=True)  # a worker that was killed cannot
        _die()

    def _watch(self, grace: float) -> None:
        while clock.monotonic() - self._last_heard < grace:
            clock.sleep(_WATCH_SECONDS)
        _die()

    def _work(self, pool: PoolExecutor, index: CodeIndex) -> None:
        while True:
            deadline = pool.next_deadline()
            timeout = None if deadline is None else max(0, deadline - clock.monotonic())
            wait([self._inbox.bell, *pool.waitables()], timeout)
            for report in pool.collect():
                self._pass_on(report)
            for message in self._inbox.take():
                if isinstance(message, Begin):
                    self._start(pool, index, message)
                elif isinstance(message, Resume):
                    self._resuming[message.name] = message.abandon
                elif message is Command.CLOSE:
                    return pool.close()
                elif message is Command.STOP:
                    pool.stop()
                    return None
            for name in list(self._resuming):
                if pool.can_resume(name):
                    pool.resume(name, self._resuming.pop(name))

    def _start(self, pool: PoolExecutor, index: CodeIndex, begin: Begin) -> None:
        try:
            start: Start = Shipping().unpack(begin.start)
            # A yielded task's class was not in the preflight.
            refuse_other_code(start.task, start.code, index)
            if start.task.may_edit_inputs:
                self._share_trash()
        except Exception as error:
            return self._pass_on(Ended(begin.name, Outcome.FAILED, describe(error)))
        _unended.add(start.name)
        return pool.start(start, (), begin.timeout)

    def _share_trash(self) -> None:
        """What an attempt puts in the trash must outlast the logs."""
        link = os.path.join(self._log_folder, "trash")
        if os.path.isdir(self._state_dir) and not os.path.lexists(link):
            os.makedirs(trash := os.path.join(self._state_dir, "trash"), exist_ok=True)
            os.symlink(trash, link)

    def _pass_on(self, report: Report) -> None:
        if not isinstance(report, Said):
            self._resuming.pop(report.name, None)
        if isinstance(report, Ended):
            _unended.discard(report.name)
        self._report(PackedYield.of(report, Shipping()) if isinstance(report, Yielded) else report)

    def _report(self, message: object) -> None:
        pickle.dump(message, self._reports)
        self._reports.flush()


def _kill_attempts() -> None:
    for child in multiprocessing.active_children():
        end_process_tree(child.pid or 0, at_once=True)
        child.kill()
    end_processes_of(list(_unended))


def _die() -> NoReturn:
    _kill_attempts()
    os._exit(1)


def main() -> None:
    orders, reports = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what tasks print goes to the Dask worker's own log too
    os.environ[AGENT_VARIABLE] = str(os.getpid())
    try:
        with ExitStack() as stack:
            _Agent(orders, reports).serve(stack)
    except Exception as error:
        print(describe(error), file=sys.stderr, flush=True)
    finally:
        _die()
