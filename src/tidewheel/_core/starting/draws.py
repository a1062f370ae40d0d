"""Gives each piece of work its own random numbers, wherever it runs.

A worker's generators begin as copies of its parent's. For each piece of work they are seeded from that state and the
work's name. So the draws differ between tasks, and repeat between runs exactly if the project seeded the generator.
"""

import gc
import random
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from hashlib import blake2b
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

from tidewheel._core.imported_source import namespace_of
from tidewheel._core.starting.project import holders, project_modules
from tidewheel.task_register import Register

_DEPTH = 5
_LARGEST_SEARCHED = 200
_PLAIN = (str, int, float, bool, type(None))
_HOLDING = (MethodType, BuiltinMethodType, partial, staticmethod, classmethod, property, type(cache(len)))


class _Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def _of_libraries() -> dict[str, _Generator]:
    """By the module that has it."""
    found = {"random": _Generator(random.getstate, random.setstate, random.seed)}
    if numpy := sys.modules.get("numpy.random"):
        found["numpy.random"] = _Generator(
            partial(numpy.get_state, legacy=False), numpy.set_state, partial(_seed_in_words, numpy.seed)
        )
    if (torch := sys.modules.get("torch")) and hasattr(torch, "default_generator"):
        own = torch.default_generator
        found["torch"] = _Generator(
            lambda: own.get_state().tolist(),
            lambda state: own.set_state(torch.ByteTensor(state)),
            own.manual_seed,
        )
    if faker := sys.modules.get("faker.generator"):
        found["faker.generator"] = _Generator(faker.random.getstate, faker.random.setstate, faker.random.seed)
    return found


def _seed_in_words(seed: Callable[[list[int]], object], number: int) -> None:
    seed(list(divmod(number, 1 << 32)))


def as_generator(thing: Any) -> _Generator | None:
    kind = type(thing)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return _Generator(thing.getstate, thing.setstate, thing.seed)
    if numpy := sys.modules.get("numpy.random"):
        if issubclass(kind, numpy.RandomState):
            state = partial(thing.get_state, legacy=False)
            return _Generator(state, thing.set_state, partial(_seed_in_words, thing.seed))
        if issubclass(kind, numpy.Generator):
            bits = thing.bit_generator
            set_state = partial(setattr, bits, "state")
            return _Generator(lambda: bits.state, set_state, lambda seed: set_state(type(bits)(seed).state))
    return None


def _held_by_project() -> Iterator[object]:
    """Globals and class attributes, and what small containers and the project's own things among them hold."""
    modules = project_modules()
    local = [c for c in Register.classes if "<locals>" in c.__qualname__ and c.__module__ in modules]
    places = [*(holder for module in modules.values() for _, holder in holders(module)), *local]
    things, seen = [value for place in places for value in vars(place).values()], dict[int, object]()
    for _ in range(_DEPTH):
        things = [seen.setdefault(id(thing), thing) for thing in things if id(thing) not in seen]
        yield from things
        things = [inner for thing in things for inner in _inside(thing, modules) if type(inner) not in _PLAIN]


def _inside(thing: Any, modules: Collection[str]) -> Iterable[object]:
    kind = type(thing)
    if kind in (dict, list, tuple):
        return () if len(thing) > _LARGEST_SEARCHED else thing.values() if kind is dict else thing
    if kind is FunctionType:
        if thing.__module__ not in modules and "__wrapped__" not in vars(thing):
            return ()  # a library's own
        cells = gc.get_referents(*thing.__closure__ or ())
        return (*cells, *(thing.__defaults__ or ()), thing.__kwdefaults__)
    if kind in _HOLDING:
        return gc.get_referents(thing)[:_LARGEST_SEARCHED]
    return namespace_of(thing).values() if kind.__module__ in modules else ()


def library_states() -> dict[str, Any]:
    """A fork reseeds `random`, and a fresh process has none of them."""
    return {name: generator.get_state() for name, generator in _of_libraries().items()}


class Draws:
    """The generators of this process, as they are now."""

    def __init__(self, states: dict[str, Any] | None = None) -> None:
        """`states` are the parent's `library_states`."""
        self._generators: list[tuple[_Generator, bytes]] = []
        self._known: dict[int, object] = {}
        for name in states or ():
            __import__(name)
        for name, generator in _of_libraries().items():
            if states and name in states:
                generator.set_state(states[name])
            self._keep(generator)
        self.add(_held_by_project())

    def add(self, things: Iterable[object]) -> None:
        for thing in things:
            if id(thing) not in self._known and (generator := as_generator(thing)):
                self._known[id(thing)] = thing
                self._keep(generator)

    def _keep(self, generator: _Generator) -> None:
        self._generators.append(
            (generator, blake2b(_spelled(generator.get_state()), digest_size=32).digest())
        )

    def seed_for(self, work: str) -> None:
        name = work.encode(errors="backslashreplace")
        for generator, origin in self._generators:
            generator.seed(int.from_bytes(blake2b(origin + name, digest_size=8).digest()))

    def set_aside(self) -> Callable[[], None]:
        """Gives what puts the generators back as they are now."""
        states = [(generator, generator.get_state()) for generator, _ in self._generators]

        def put_back() -> None:
            for generator, state in states:
                generator.set_state(state)

        return put_back


def _spelled(state: Any) -> bytes:
    """The same for equal states, whichever objects they share."""
    if isinstance(state, dict):
        return b"".join(map(_spelled, state.values()))
    return state.tobytes() if hasattr(state, "tobytes") else repr(state).encode()


def move_on() -> None:
    """In the parent, once its workers have ended, so that the next ones do not draw the same again."""
    Draws().seed_for("")
