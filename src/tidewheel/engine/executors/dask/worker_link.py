"""A run's side of one Dask worker. Everything here happens in the client's event loop."""

import asyncio
import os
import pickle
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import tidewheel
from tidewheel import clock
from tidewheel._core.settings import Settings
from tidewheel.engine.executors.dask import relay
from tidewheel.engine.executors.lock_guard import MARGIN_SECONDS, POLL_SECONDS, LocalAgent
from tidewheel.engine.executors.shipping import PackedReport, PackedYield
from tidewheel.engine.ledger.machine import machine_id
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.capture import log_path
from tidewheel.engine.worker.messages import RESOURCES, Ended, Resume, Said
from tidewheel.running import UNHEARD

_NEWS_SECONDS = 0.5
_LEAVING_SECONDS = 5.0


class Recalled(Exception):
    """An attempt has not reached its worker, and is to be given to the least busy one."""


class _Step(NamedTuple):
    label: str
    order: relay.Order
    answer: "asyncio.Future[relay.Answer | None]"

    @property
    def is_quick(self) -> bool:
        return isinstance(self.order, relay.Begin) and self.order.is_quick

    def recall(self) -> None:
        if not self.answer.cancelled():
            self.answer.set_exception(Recalled())


class WorkerLink:
    def __init__(
        self,
        client: Any,
        address: str,
        threads: int,
        settings: Settings,
        post: Callable[[PackedReport], None],
    ) -> None:
        self.address = address
        self.threads = threads
        self.load = 0
        self.agent: LocalAgent | None = None
        self.is_usable = False
        self._client = client
        self._state_dir = settings.state_dir
        self._grace = settings.executor_grace
        self._post = post
        self._token = os.urandom(8).hex()
        self._tether: Any = None
        self._numbers = count()
        self._waiting: deque[_Step] = deque()
        self._lanes: set[asyncio.Task[Any] | None] = set()
        """Each has one Dask task under way, and there is one for each thread at most."""
        self._running: dict[str, int] = {}
        """How much of each attempt's log has arrived."""
        self._said: dict[str, dict[str, object]] = {}
        self._unnoted: dict[str, asyncio.Event] = {}
        """Attempts with a side effect, whose end the run has yet to note."""
        self._lost = asyncio.get_running_loop().create_future()
        self._is_silent = asyncio.Event()
        """Set once nothing can be running there any more."""
        self._keeper: asyncio.Task[None] | None = None

    async def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Unlike a task, this needs no free thread of the worker's."""
        answers = await self._client.run(function, self._token, *arguments, workers=[self.address])
        return answers[self.address] and pickle.loads(answers[self.address])

    async def join(self, preflight: bytes) -> str | None:
        """Gives the reason if the worker cannot work for this run."""
        try:
            self._tether = await self._client.scatter(b"", workers=[self.address], hash=False, direct=False)
            greeting = await self._call(relay.join, tidewheel.__version__, self._tether.key, preflight)
        except Exception as error:
            greeting = f"It did not start ({error}). Install this version of tidewheel on it."
        if isinstance(greeting, str):
            self._tether = None
            return greeting
        machine, *process = greeting
        if machine == machine_id() and LocalAgent(*process).is_running():
            self.agent = LocalAgent(*process)
        self.is_usable = True
        self._keeper = asyncio.create_task(self._keep_in_touch())
        return None

    async def step(self, label: str, order: relay.Begin | Resume) -> PackedYield | Ended:
        name, answer = order.name, None
        if self.is_usable:
            self._running.setdefault(name, 0)
            self._waiting.append(step := _Step(label, order, asyncio.get_running_loop().create_future()))
            self._man_lanes()
            try:
                answer = await step.answer
            except Recalled:
                del self._running[name]
                raise
        self._running.pop(name, None)
        self._said.pop(name, None)
        if answer is None:
            self.lose()
            await self._is_silent.wait()
            return Ended(
                name, Outcome.CRASHED, f"Its Dask worker {self.address} was lost.", worker=self.address
            )
        report = answer.report
        self._deliver(name, answer.messages, answer.log)
        if isinstance(report, PackedYield):
            return report
        self._said.pop(name, None)
        if report.outcome is not Outcome.RAN:  # its rollback can go by what it has said
            self._post(Said(name, UNHEARD, False))
        return report._replace(worker=self.address)

    def _take(self) -> list[_Step]:
        """A Dask task costs more than a quick attempt, so each takes a thread's share of those that wait."""
        waiting = self._waiting
        steps, share = [waiting.popleft()], -(-self.load // self.threads)
        while len(steps) < share and waiting and steps[0].is_quick and waiting[0].is_quick:
            steps.append(waiting.popleft())
        return steps

    async def _work_off(self) -> None:
        waiting, own = self._waiting, list[_Step]()
        while own or waiting:
            steps = own or self._take()
            if not self.is_usable and isinstance(steps[0].order, relay.Begin):
                for step in steps:
                    step.recall()
                continue
            progress, own = None, []
            if self.is_usable:
                with suppress(Exception):
                    progress = await self._submit(steps[0].label, [step.order for step in steps])
            answers = progress.answers if progress else [None] * len(steps)
            for step, answer in zip(steps, answers, strict=False):
                if not step.answer.cancelled():
                    step.answer.set_result(answer)
            left = steps[len(answers) :]
            if progress is None:
                self.lose()
            elif progress.is_next_under_way:
                slow = left.pop(0)
                own = [slow._replace(order=relay.Await(slow.order.name))]
            waiting.extendleft(reversed(left))
            self._man_lanes()
            if answers and (last := answers[-1]) and last.report.side_effect:
                noted = self._unnoted[last.report.name] = asyncio.Event()
                await noted.wait()  # so that a kill repeats at most one side effect for each thread
        self._lanes.discard(asyncio.current_task())

    def go_on_after(self, names: list[str]) -> None:
        for name in self._unnoted.keys() & names:
            self._unnoted.pop(name).set()

    def recall(self) -> None:
        """The attempts that have not begun and wait for a thread."""
        if len(self._lanes) == self.threads:
            for step in [step for step in self._waiting if isinstance(step.order, relay.Begin)]:
                self._waiting.remove(step)
                step.recall()

    def _man_lanes(self) -> None:
        for _ in range(min(len(self._waiting), self.threads - len(self._lanes))):
            self._lanes.add(asyncio.create_task(self._work_off()))

    async def _submit(self, label: str, orders: list[relay.Order]) -> relay.Progress | None:
        """Pinned, since Dask would otherwise run it again on another worker when this one is lost."""
        number = next(self._numbers)
        future = self._client.submit(
            relay.step, self._token, number, pickle.dumps(orders), key=f"{label}-{self._token}{number:016x}",
            workers=[self.address], allow_other_workers=False, retries=0,
        )  # fmt: skip
        result = asyncio.ensure_future(future.result())
        try:
            await asyncio.wait([result, self._lost], return_when=asyncio.FIRST_COMPLETED)
            return pickle.loads(result.result()) if result.done() and not result.cancelled() else None
        finally:
            result.cancel()
            future.release()

    def _deliver(self, name: str, messages: list[Said], log: tuple[int, bytes]) -> None:
        for message in messages:
            said = self._said.setdefault(name, {})
            if message.kind == RESOURCES or said.get(message.kind) != message.value:
                said[message.kind] = message.value
                self._post(message)
        offset, data = log
        if data:
            path = log_path(self._state_dir, name)
            with suppress(OSError):  # a log that cannot be written must not fail the task
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "ab") as file:
                    file.write(data[max(0, file.tell() - offset) :])

    async def _keep_in_touch(self) -> None:
        heard = clock.monotonic()
        while not self._lost.done() and clock.monotonic() - heard < self._grace:
            await asyncio.wait([self._lost], timeout=min(_NEWS_SECONDS, self._grace / 10))
            if self.is_usable and (self._running or clock.monotonic() - heard > self._grace / 10):
                asking = asyncio.ensure_future(self._ask_for_news())
                await asyncio.wait(
                    [asking, self._lost], timeout=self._grace / 2, return_when=asyncio.FIRST_COMPLETED
                )
                if not asking.cancel() and not asking.cancelled() and not asking.exception():
                    heard = clock.monotonic()
        self.lose()
        deadline = clock.monotonic() + self._grace + MARGIN_SECONDS
        while clock.monotonic() < deadline and not self._is_silent.is_set() and self._may_be_running():
            await asyncio.sleep(POLL_SECONDS)
        self._is_silent.set()

    async def _ask_for_news(self) -> None:
        news = await self._call(relay.poll, pickle.dumps(self._running))
        if news is None:
            self.lose()
            self._is_silent.set()
        for name, (messages, (offset, data)) in (news or {}).items():
            if name in self._running:
                self._deliver(name, messages, (offset, data))
                self._running[name] = offset + len(data)

    def _may_be_running(self) -> bool:
        return self.agent is None or self.agent.is_running()

    def lose(self) -> None:
        """Renew its lease no more."""
        self.is_usable, self._tether = False, None
        if not self._lost.done():
            self._lost.set_result(None)

    async def leave(self, how: relay.Command) -> bool:
        """Whether nothing is left running there."""
        if self.is_usable:
            self.is_usable = False
            with suppress(Exception):
                await asyncio.wait_for(self._call(relay.leave, how), _LEAVING_SECONDS)
                self._is_silent.set()
        self.lose()
        return self._keeper is None or self._is_silent.is_set() or not self._may_be_running()
