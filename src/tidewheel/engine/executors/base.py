"""What the runner asks of an executor. Executors only run and report; the runner owns all state."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

from tidewheel._core.struct import Struct
from tidewheel.engine.worker.messages import Report, Start
from tidewheel.target import Target
from tidewheel.task import Task

T = TypeVar("T")


class Inheritable(Protocol):
    """What a forked worker has of a task without being sent it."""

    @property
    def task(self) -> Task: ...

    @property
    def targets(self) -> Sequence[Target]: ...


class Work(Struct):
    """A task that may run, by which a cluster's workers are tested for all of its class."""

    task: Task
    code: str | None
    targets: Sequence[Target]
    external_targets: Sequence[Target]
    """The outputs of those of its requirements that are external and complete."""


class Executor(ABC):
    slots = 1
    """How many attempts it can have running. One that waits at a yield takes no slot."""
    backlog = 0
    """How many more it takes, if they are quick."""
    hears_late = False
    """Whether an attempt may go on for a while before what it has said arrives."""

    @abstractmethod
    def start(self, start: Start, targets: Sequence[Target], timeout: float) -> None:
        """Begin an attempt. A `timeout` of 0 is none."""

    def start_quick(self, start: Start, targets: Sequence[Target]) -> None:
        """As `start`, for one that may be made to wait a moment."""
        self.start(start, targets, 0)

    @abstractmethod
    def resume(self, name: str, abandon: bool) -> None:
        """Go on with an attempt that yielded."""

    def can_resume(self, name: str) -> bool:
        return True

    @abstractmethod
    def collect(self) -> list[Report]:
        """What has happened since the last call. Never waits.

        Once an attempt's end is reported, nothing of it may still be running.
        """

    def waitables(self) -> list[Any]:
        """For `multiprocessing.connection.wait`: ready when there is something to collect."""
        return []

    def next_deadline(self) -> float | None:
        """When, by `clock.monotonic`, `collect` must be called even if nothing is ready."""
        return None

    def close(self) -> None:  # noqa: B027
        """Nothing is running."""

    def stop(self) -> bool:
        """End all attempts now. False if some may go on, so that their outputs must stay claimed."""
        return True

    def join(self) -> None:  # noqa: B027
        """Wait for the attempts that `stop` could not end."""


class Mailbox(Generic[T]):
    """Messages that other threads post, and a way for the runner to wait for them."""

    def __init__(self) -> None:
        from multiprocessing import Pipe

        self._messages: deque[T] = deque()
        self.bell, self._ring = Pipe(duplex=False)

    def post(self, message: T) -> None:
        self._messages.append(message)
        if not self._ring.closed:
            self._ring.send_bytes(b"")

    def take(self) -> list[T]:
        messages = []
        while self.bell.poll():
            self.bell.recv_bytes()
            messages.append(self._messages.popleft())
        return messages

    def close(self) -> None:
        self._ring.close()
        self.bell.close()
