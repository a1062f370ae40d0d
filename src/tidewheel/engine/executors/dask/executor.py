"""Runs attempts on the workers of a Dask cluster. The package says how."""

import asyncio
import os
import re
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from tidewheel import clock
from tidewheel._core.redaction import redact
from tidewheel._core.settings import Settings
from tidewheel._core.tracebacks import describe
from tidewheel._core.traits import has_own_complete
from tidewheel.engine.executors import preflight
from tidewheel.engine.executors.base import Executor, Mailbox, Work
from tidewheel.engine.executors.dask import relay
from tidewheel.engine.executors.lock_guard import LockGuard
from tidewheel.engine.executors.shipping import PackedReport, PackedYield, Shipping
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.messages import Ended, Report, Resume, Said, Start
from tidewheel.engine.worker.outputs import absent
from tidewheel.errors import UsageError
from tidewheel.local_target import LocalTarget
from tidewheel.target import Target

T = TypeVar("T")
_QUEUED_PER_THREAD = 16


class _Sent(NamedTuple):
    family: str
    outputs: Sequence[Target]


class DaskExecutor(Executor):
    """Making one raises a TidewheelError unless every worker can do the graph's work."""

    hears_late = True

    def __init__(
        self, settings: Settings, presence: Callable[[], object], samples: Sequence[Work], has_script: bool
    ) -> None:
        """`has_script`: whether a class of the graph is defined in `__main__`, which workers must then import."""
        address = re.fullmatch(r"(?:dask://|(?=tls://))((?:tls://)?[^/@\s]+:\d+)/?", settings.executor or "")
        if address is None:
            given = redact(settings.executor or "")
            raise UsageError(f"The executor must be dask://host:port or tls://host:port, not {given}.")
        if os.environ.get(relay.AGENT_VARIABLE) == str(os.getpid()):
            raise UsageError('Importing it starts a run. Put that under if __name__ == "__main__".')
        from tidewheel.engine.executors.dask.client import DaskClient

        self._presence = presence
        self._grace = settings.executor_grace
        self._sent: dict[str, _Sent] = {}
        self._running: set[str] = set()
        self._with_effects: list[str] = []
        """The attempts of the last `collect` that had a side effect."""
        self._is_silent: bool | None = None
        prepared = preflight.prepare(settings, samples, has_script)
        self._mailbox: Mailbox[PackedReport] = Mailbox()
        self._dask = DaskClient(address[1], prepared, self._post)
        self._loop, self._ended = _start_event_loop()
        try:
            self._wait_for(self._dask.connect())
        except BaseException:
            self.stop()
            raise

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _post(self, report: PackedReport) -> None:
        with suppress(OSError):  # the run has been stopped
            self._mailbox.post(report)

    @property
    def slots(self) -> int:  # type: ignore[override]
        return max(1, self._dask.threads())

    @property
    def backlog(self) -> int:  # type: ignore[override]
        return self.slots * (_QUEUED_PER_THREAD - 1)

    def start_quick(self, start: Start, targets: Sequence[Target]) -> None:
        self.start(start, targets, 0, is_quick=True)

    def start(self, start: Start, targets: Sequence[Target], timeout: float, is_quick: bool = False) -> None:
        if self._dask.lock_guard is None:
            self._dask.lock_guard = LockGuard(self._presence, self._grace)
        is_checked = start.checks_outputs and not has_own_complete(start.task)
        self._sent[start.name] = _Sent(start.task.task_family, targets if is_checked else ())
        try:
            packed = Shipping().pack(start)
        except Exception as error:
            return self._post(Ended(start.name, Outcome.FAILED, describe(error)))
        return self._send(relay.Begin(start.name, packed, timeout, is_quick))

    def resume(self, name: str, abandon: bool) -> None:
        self._send(Resume(name, abandon))

    def _send(self, order: relay.Begin | Resume) -> None:
        self._running.add(order.name)
        self._loop.call_soon_threadsafe(
            self._dask.in_background, self._dask.step(self._sent[order.name].family, order)
        )

    def waitables(self) -> list[Any]:
        return [self._mailbox.bell]

    def collect(self) -> list[Report]:
        if self._with_effects:  # the run has noted their ends by now
            self._loop.call_soon_threadsafe(self._dask.go_on_after, self._with_effects)
        reports = [self._receive(report) for report in self._mailbox.take()]
        self._with_effects = [r.name for r in reports if not isinstance(r, Said) and r.side_effect]
        return reports

    def next_deadline(self) -> float | None:
        return clock.monotonic() if self._with_effects else None

    def _receive(self, report: PackedReport) -> Report:
        if isinstance(report, Said):
            return report
        self._running.discard(report.name)
        if isinstance(report, PackedYield):
            return report.unpack(Shipping())
        outputs = self._sent.pop(report.name).outputs
        if report.outcome is Outcome.RAN and (unseen := _unseen(outputs)):
            cause = f"The worker {report.worker} wrote {unseen[0].address()}, which this host cannot see."
            return report._replace(
                outcome=Outcome.FAILED, error=redact(f"{cause} {preflight.SHARE_THE_FILES}")
            )
        return report

    def close(self) -> None:
        self._end(relay.Command.CLOSE)
        if self._dask.lock_guard:
            self._dask.lock_guard.dismiss()

    def stop(self) -> bool:
        is_silent = self._end(relay.Command.STOP) or not self._running
        if is_silent and self._dask.lock_guard:
            self._dask.lock_guard.dismiss()
        return is_silent

    def join(self) -> None:
        if self._dask.lock_guard:
            self._dask.lock_guard.wait_out()

    def _end(self, how: relay.Command) -> bool:
        if self._is_silent is None:
            self._mailbox.bell.close()  # so that posting fails, and does not block on a full pipe
            self._is_silent = self._wait_for(self._dask.disband(how))
            self._loop.call_soon_threadsafe(self._ended.set)
            self._mailbox.close()
        return self._is_silent


def _start_event_loop() -> tuple[asyncio.AbstractEventLoop, asyncio.Event]:
    """A loop in a thread of its own, which ends when the event is set."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def idle() -> None:
        ended = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), ended))
        await ended.wait()

    threading.Thread(target=asyncio.run, args=(idle(),), daemon=True, name="tidewheel-dask").start()
    return started.result()


def _unseen(targets: Sequence[Target]) -> list[Target]:
    with suppress(Exception):  # the runner meets the same error, and reports it
        for target in targets:
            if isinstance(target, LocalTarget):
                _refresh_folders(os.path.abspath(target.path))
        return absent(targets)
    return []


def _refresh_folders(path: str) -> None:
    """An NFS client remembers that a name was missing until the folder above it is opened."""
    folder = os.path.dirname(path)
    if folder != path:
        if not os.path.isdir(folder):
            _refresh_folders(folder)
        with suppress(OSError):
            os.scandir(folder).close()
