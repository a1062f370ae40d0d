"""How tasks travel to another process and back."""

import io
import pickle
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tidewheel._core.tracebacks import describe
from tidewheel.engine.ledger.outcomes import Outcome
from tidewheel.engine.worker.messages import Ended, Resume, Said, Yielded
from tidewheel.errors import TidewheelError


class Shipping:
    """Pickles tasks. Classes that both sides have, from a fork or a copy, go by number, so local ones work."""

    def __init__(self, shared: Sequence[object] = ()) -> None:
        self.shared: dict[int, object] = {}
        self._numbers: dict[int, int] = {}
        self._share(shared, 0)

    def _share(self, things: Sequence[object], first: int) -> None:
        for number, thing in enumerate(things, first):
            self.shared[number], self._numbers[id(thing)] = thing, number

    def pack(self, tasks: object) -> bytes:
        data = io.BytesIO()
        try:
            _ToNumbers(data, self._numbers).dump(tasks)
        except Exception as error:
            raise TidewheelError(
                f"{tasks!r:.200} cannot be sent between processes: {error}. Define its class at the top level "
                "of a module, and keep connections and open files out of its attributes."
            ) from None
        return data.getvalue()

    def unpack(self, data: bytes) -> Any:
        return _FromNumbers(io.BytesIO(data), self.shared).load()

    def pack_with_code(self, task: object, script_names: Collection[str]) -> bytes:
        """With a copy of what the other side neither has nor can import."""
        from tidewheel._core.starting.by_value import Copier

        data, first = io.BytesIO(), len(self.shared)
        copier = Copier(data, script_names, self._numbers)
        copier.dump(task)
        copied = list(copier.copied)
        copier.dump((copied, first))
        self._share(copied, first)
        return data.getvalue()

    def unpack_with_code(self, data: bytes) -> tuple[Any, list[object]]:
        """The task, and what was copied with it."""
        unpickler = _FromNumbers(io.BytesIO(data), self.shared)
        task, (copied, first) = unpickler.load(), unpickler.load()
        self._share(copied, first)
        return task, copied


class Order(NamedTuple):
    """A `Start` on its way. Its task is unpacked apart, so that a failure to do so is that attempt's alone."""

    name: str
    task: bytes | str
    """Or only the id of a task that the worker has from before its fork."""
    code: str | None
    rest: tuple[Any, ...]
    module: str
    """Where the task's class is defined."""
    tries: int | None
    """How often the task has failed, for its random numbers. None goes on with the parent's."""


class Handful(NamedTuple):
    """Orders to carry out in turn. Waking a worker for each would take longer than a quick task does.

    The worker looks at the clock after each report, and begins no more once the lease has ended. So of
    the orders that it has not reported on by then, all but the first can be given to another.
    """

    orders: Sequence[tuple[Any, ...]]
    """The fields of each `Order`."""
    lease: float
    """By `time.monotonic`, which all processes of a machine share."""


class Unbegun(NamedTuple):
    """The worker has given up a `Handful` from this order on."""

    name: str
    lease: float


class PackedYield(NamedTuple):
    """A `Yielded` on its way, which may lead through a process that must not import the project."""

    name: str
    tasks: bytes
    error: str | None
    side_effect: str | None

    @classmethod
    def of(cls, yielded: Yielded, shipping: Shipping) -> "PackedYield":
        return cls(yielded.name, shipping.pack(yielded.tasks), yielded.error, yielded.side_effect)

    def unpack(self, shipping: Shipping) -> Yielded:
        try:
            return Yielded(self.name, shipping.unpack(self.tasks), self.error, self.side_effect)
        except Exception as error:
            return Yielded(self.name, (), describe(error), self.side_effect)


class Declined(NamedTuple):
    """A fresh worker could not load the task, of which nothing has run."""

    name: str
    why: str
    is_for_all: bool


PackedReport = Said | PackedYield | Ended
_KINDS: list[Any] = [Ended, Handful, Resume, Said, PackedYield, Declined, Unbegun]
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


def as_bytes(message: Handful | Resume | PackedReport | Declined | Unbegun) -> bytes:
    """Between a pool and its worker. To pickle a class by its name takes longer than all the rest."""
    fields = tuple(message) if isinstance(message, tuple) else message._values()
    if type(message) is Ended:
        fields = (message.name, str(message.outcome), *fields[2:])
    return pickle.dumps((_KINDS.index(type(message)), fields))


def from_bytes(data: bytes) -> Any:
    number, fields = pickle.loads(data)
    kind = _KINDS[number]
    return Ended(fields[0], _OUTCOMES[fields[1]], *fields[2:]) if kind is Ended else kind(*fields)


class _ToNumbers(pickle.Pickler):
    def __init__(self, file: io.BytesIO, numbers: dict[int, int]) -> None:
        super().__init__(file)
        self._numbers = numbers

    def persistent_id(self, item: object) -> int | None:
        return self._numbers.get(id(item))


class _FromNumbers(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, number: int) -> object:
        return self._shared[number]
