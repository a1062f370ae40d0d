"""What runs inside a Dask worker. It passes bytes between a run and its agent, and imports no project's code."""

import asyncio
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from enum import Enum, auto
from queue import SimpleQueue
from typing import Any, NamedTuple

import tidewheel
from tidewheel.engine.executors.shipping import PackedYield
from tidewheel.engine.worker.capture import log_path
from tidewheel.engine.worker.messages import RESOURCES, Ended, Resume, Said

AGENT_VARIABLE = "_TIDEWHEEL_AGENT"
_TETHER_SECONDS = 0.05
_BATCH_SECONDS = 0.1
"""After this a step with several orders answers, so that a slow one holds back neither results nor orders."""
_LONGEST_PIECE = 4 << 20
_AGENT = "from tidewheel.engine.executors.agent import main; main()"

_relays: dict[str, "_Relay"] = {}


class Begin(NamedTuple):
    name: str
    start: bytes
    """The `Start`, which only the agent may unpack."""
    timeout: float
    is_quick: bool
    """A kill may repeat it, so it may share a step with others."""


class Await(NamedTuple):
    """For an order that an earlier step has passed on."""

    name: str


Order = Begin | Resume | Await


class Answer(NamedTuple):
    report: PackedYield | Ended
    messages: list[Said]
    log: tuple[int, bytes]
    """The rest of the log, and where that begins."""


class Progress(NamedTuple):
    answers: list[Answer]
    """To the first orders."""
    is_next_under_way: bool


class Command(Enum):
    PING = auto()
    CLOSE = auto()
    STOP = auto()


class _Relay:
    def __init__(self, token: str) -> None:
        self.token = token
        self.logs = tempfile.mkdtemp(prefix="tidewheel-logs-")
        self.changed = threading.Condition()
        self.greeting: object = None
        self.has_ended = False
        self.steps_taken: set[int] = set()
        self.reports: dict[str, PackedYield | Ended] = {}
        self.messages: dict[str, list[Said]] = {}
        self.log_received: dict[str, int] = {}
        self.outbox: SimpleQueue[object] = SimpleQueue()
        self.watcher: object = None
        self._agent: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _AGENT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        for work in (self._send, self._receive):
            threading.Thread(target=work, daemon=True, name="tidewheel-relay").start()

    def _send(self) -> None:
        """None in the outbox closes the pipe, at which the agent kills all that it runs."""
        with suppress(OSError), self._agent.stdin as pipe:
            while (message := self.outbox.get()) is not None:
                pickle.dump(message, pipe)
                pipe.flush()

    def _receive(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), self._agent.stdout as pipe:
            while True:
                report = pickle.load(pipe)
                with self.changed:
                    if self.greeting is None:
                        self.greeting = report
                    elif isinstance(report, Said):
                        self._keep_message(report)
                    else:
                        self.reports[report.name] = report
                    self.changed.notify_all()
        self.outbox.put(None)
        self._agent.wait()
        with self.changed:
            self.has_ended = True
            self.changed.notify_all()
        _relays.pop(self.token, None)
        shutil.rmtree(self.logs, ignore_errors=True)

    def _keep_message(self, said: Said) -> None:
        """Only the latest of a kind matters, except that each release of resources counts."""
        earlier = self.messages.get(said.name, [])
        kept = [old for old in earlier if old.kind != said.kind or said.kind == RESOURCES]
        self.messages[said.name] = [*kept, said]

    def wait_for_end(self, or_greeting: bool = False) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.has_ended or (or_greeting and self.greeting is not None))

    def carry_out(self, order: Order, patience: float | None) -> Answer | None:
        name = order.name
        with self.changed:
            # It has a report already if its process died while it waited at a yield.
            if name not in self.reports and not isinstance(order, Await):
                self.outbox.put(order)
            self.changed.wait_for(lambda: name in self.reports or self.has_ended, patience)
            if name not in self.reports:
                return None
            report, messages = self.reports.pop(name), self.messages.pop(name, [])
        log = self.read_log(name)
        if isinstance(report, Ended):
            self.log_received.pop(name, None)
            with suppress(OSError):
                os.remove(log_path(self.logs, name))
        return Answer(report, messages, log)

    def read_log(self, name: str, most: int = -1) -> tuple[int, bytes]:
        offset = self.log_received.get(name, 0)
        with suppress(FileNotFoundError), open(log_path(self.logs, name), "rb") as log:
            log.seek(offset)
            return offset, log.read(most)
        return offset, b""

    async def watch(self, worker: Any, tether: str) -> None:
        """Dask drops a client's data as soon as the client has gone."""
        while tether in worker.data and not self.has_ended:
            await asyncio.sleep(_TETHER_SECONDS)
        self.outbox.put(None)


# What a run calls. Answers are pickled here, since Dask would rearrange their tuples and lists.


async def join(token: str, version: str, tether: str, preflight: bytes, dask_worker: Any) -> bytes:
    """Gives the agent's machine, process id and start time, or why it cannot work for this run."""
    if version != tidewheel.__version__:
        return pickle.dumps(f"It has tidewheel {tidewheel.__version__}, and this run has {version}.")
    relay = _relays[token] = _Relay(token)
    relay.outbox.put((preflight, relay.logs, dask_worker.state.nthreads, [path for path in sys.path if path]))
    relay.watcher = asyncio.create_task(relay.watch(dask_worker, tether))
    await asyncio.to_thread(relay.wait_for_end, or_greeting=True)
    return pickle.dumps(relay.greeting or "The process that imports the project died; see the worker's log.")


def step(token: str, number: int, packed: bytes) -> bytes:
    """The Dask task, which carries out orders in turn. Gives their `Progress`, or None if the agent has gone."""
    relay, orders = _relays.get(token), pickle.loads(packed)
    if relay is None:
        return pickle.dumps(None)
    with relay.changed:
        if number in relay.steps_taken:  # Dask computes a task again when its result gets lost
            return pickle.dumps(None)
        relay.steps_taken.add(number)
    answers, deadline = [], time.monotonic() + _BATCH_SECONDS
    for order in orders:
        patience = deadline - time.monotonic() if len(orders) > 1 else None
        if answer := relay.carry_out(order, patience):
            answers.append(answer)
        elif relay.has_ended and not answers:
            return pickle.dumps(None)
        else:
            return pickle.dumps(Progress(answers, is_next_under_way=True))
        if answer.report.side_effect or time.monotonic() > deadline:
            break
    return pickle.dumps(Progress(answers, is_next_under_way=False))


def poll(token: str, packed: bytes) -> bytes:
    """Renews the agent's lease. Takes how much of each running attempt's log the run has, and gives the news."""
    relay = _relays.get(token)
    if relay is None:
        return pickle.dumps(None)
    relay.outbox.put(Command.PING)
    news = {}
    for name, received in pickle.loads(packed).items():
        with relay.changed:
            messages = relay.messages.get(name, [])
            # The others stay, in case this answer is overtaken by the attempt's end.
            relay.messages[name] = [message for message in messages if message.kind != RESOURCES]
            if not messages:
                del relay.messages[name]
            if received:
                relay.log_received[name] = received
        news[name] = (messages, relay.read_log(name, _LONGEST_PIECE))
    return pickle.dumps(news)


async def leave(token: str, how: Command) -> None:
    """Returns once nothing of the run is left on this worker."""
    if relay := _relays.get(token):
        relay.outbox.put(how)
        await asyncio.to_thread(relay.wait_for_end)
