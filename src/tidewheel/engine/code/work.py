"""What a task's `run` and hooks can reach, as opposed to the code that names its requirements and outputs."""

import ast
import builtins
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tidewheel.engine.code.bodies import Body
from tidewheel.engine.code.called import called_from
from tidewheel.engine.code.drivers import Drivers
from tidewheel.engine.code.indirect import mentioned, subclasses
from tidewheel.engine.code.libraries import (
    WORLDLY_BUILTINS,
    WORLDLY_TEXTS,
    is_clock,
    is_web_client,
    may_be_handed_a_url,
    merely_computes,
    tells_of_the_world,
)
from tidewheel.engine.code.live import LiveValues
from tidewheel.engine.code.module import Module
from tidewheel.engine.code.pieces import Piece, Pieces, reach
from tidewheel.engine.code.project import Definition
from tidewheel.engine.code.sight import Sight
from tidewheel.engine.code.syntax import Chain, Function, Import, called_name, dotted, last_name, walk
from tidewheel.engine.code.values import functions_in, is_parameter
from tidewheel.task import Task

_WORK = frozenset({"run", "on_success", "on_failure", "__init__"})
_WIRING = frozenset(
    {"requires", "_requires", "deps", "input", "output", "side_outputs", "errput", "complete"}
)
_OWN_PATHS = frozenset({"data_file", "data_dir", "data_name", "data_path", "root_dir", "extension"})
_ASKED_BEFORE_THE_WORK = frozenset({"waiting_reason", "bulk_complete", "is_reach_the_edge", "output_format"})
_ASKED_BEFORE_THE_WORK |= {"url", "mongodb_connection"}  # by a load's output()
_TELL_NO_DATE = (_WIRING - {"requires", "_requires", "deps"}) | _OWN_PATHS | {"task_family", "task_clsname"}
_TELL_NO_DATE |= {"set_status_message", "set_progress_percentage", "set_tracking_url", "__class__"}
_TIME_WORDS = ("date", "day", "hour", "minute", "week", "month", "quarter", "year", "time", "period", "arrow")
_ESCAPE = "<self>"


class _Names(NamedTuple):
    outside: set[Chain]
    """The full names in other libraries that are used."""
    unbound: set[str]
    """Those that nothing in the project binds."""
    values: list[Any]
    """What the project's own names stand for now."""


class Work:
    def __init__(
        self, pieces: Pieces, cls: type, bodies: Sequence[Body], operational: Collection[str]
    ) -> None:
        self._pieces = pieces
        self._cls = cls
        self._bodies = bodies
        self._operational = operational
        library = [base for base in cls.__mro__ if _is_foreign(pieces, base)]
        self._library_names = {name for base in library for name in vars(base)}
        # Such a run() may do anything, and call any member.
        self._has_library_run = any(vars(base).get("run") and not _is_plain_task(base) for base in library)
        self.reached: set[Piece] = set()
        self._methods: list[tuple[Module, Any]] = []
        """The functions that are called with the task as their first argument."""
        self._members: dict[str, list[Piece]] = {}
        self._values: dict[str, list[Any]] = {}
        self._entries = set(_WORK)
        self._gather()

    def _gather(self) -> None:
        own = {
            name for base in self._cls.__mro__ if not _is_foreign(self._pieces, base) for name in vars(base)
        }
        barred = _WIRING | _OWN_PATHS
        if self._has_library_run:
            self._entries |= (own & self._library_names) - _ASKED_BEFORE_THE_WORK - {*self._operational}
        names = set(self._entries)
        done: set[str] = set()
        while names := (names & own) - barred - done:
            done |= names
            for name in names:
                self._add_member(name)
            reach(subclasses(self._pieces, self.reached), self.reached)
            syntaxes = [syntax for piece in self.reached for syntax in piece.syntaxes]
            names = mentioned(self.reached)
            names |= {
                n for b in self._bodies for m in done & {*b.members} for n in self._pieces.siblings(b, m)
            }
            if any(use == ("getattr",) and s.hands_over_self for s in syntaxes for use, _ in s.uses):
                names |= {name for body in self._bodies for name in body.members} - {*self._operational}

    def _add_member(self, name: str) -> None:
        found = [
            self._pieces.member(body, name)
            for body in self._bodies
            if name in body.members and not body.is_parameter(name)
        ]
        for base in self._cls.__mro__:
            value = vars(base).get(name)
            if value is not None and not is_parameter(value) and not _is_foreign(self._pieces, base):
                self._values.setdefault(name, []).append(value)
                if functions_in(value) or not found:  # it may be wrapped, or set from outside
                    live = LiveValues(self._pieces)
                    live.describe(value)
                    found += live.found
        self._members[name] = found
        reach(found, self.reached)
        for piece in found:
            for node in (node for syntax in piece.syntaxes for node in syntax.nodes):
                is_function = isinstance(node, Function | ast.Lambda)
                if is_function and "staticmethod" not in map(last_name, getattr(node, "decorator_list", ())):
                    self._methods.append((piece.module, node))

    @cached_property
    def _names(self) -> _Names:
        return self._names_in(self.reached)

    def _names_in(self, pieces: Collection[Piece]) -> _Names:
        project, outside, unbound, values = self._pieces.project, set(), set(), []
        for piece in pieces:
            for use in {use for syntax in piece.syntaxes for use, _ in syntax.uses}:
                paths = project.outside_names(piece.module, use)
                outside.update(paths)
                found = [m for m in project.meanings(piece.module, use) if isinstance(m, Definition)]
                values += [(m.module.namespace or {}).get(m.name) for m in found]
                if paths or isinstance(use, Import) or any(m.name in m.module.definitions for m in found):
                    continue
                unbound.add(use[0])
                if not hasattr(builtins, use[0]):
                    stars = piece.module.imports.get("*", ())
                    outside.update(
                        (*origin.module.split("."), *use) for origin, _ in stars if not origin.level
                    )
        return _Names(outside, unbound, values)

    def _nodes(self) -> Iterator[ast.AST]:
        return (node for piece in self.reached for syntax in piece.syntaxes for node in walk(syntax.nodes))

    def driver(self) -> str | None:
        driver = self._driver_in(self.reached, self._members, self._names)
        if driver and (called := called_from(self._pieces, self._members, self._entries)):
            return self._driver_in(*called, self._names_in(called[0]))
        return driver

    def _driver_in(self, pieces: Collection[Piece], members: Collection[str], names: _Names) -> str | None:
        values = [*names.values, *(value for name in members for value in self._values.get(name, ()))]
        return Drivers(self._pieces.project, self._cls, pieces, names.outside).first(values)

    def packages(self) -> set[str]:
        """Those outside the project that it names."""
        return {path[0] for path in self._names.outside}

    def only_computes(self) -> bool:
        outside, unbound, _ = self._names
        return not (
            self._has_library_run
            or unbound & WORLDLY_BUILTINS
            or not all(map(merely_computes, outside))
            or any(map(tells_of_the_world, mentioned(self.reached)))
            or any(map(_asks_the_world, self._nodes()))
        )

    @cached_property
    def _read_from_self(self) -> set[str]:
        """The attributes that are read from the task, with `_ESCAPE` if code that cannot be followed gets it."""
        pending = [(module, function, _parameter_at(function, 0)) for module, function in self._methods]
        found, seen = set(), set(pending)
        while pending:
            module, function, name = pending.pop()
            nodes = walk(function)
            bare = {node for node in nodes if isinstance(node, ast.Name) and node.id == name}
            for node in nodes:
                if isinstance(node, ast.Attribute) and node.value in bare:
                    bare.remove(node.value)
                    found.add(node.attr)
                elif isinstance(node, ast.Call) and dotted(node.func) == ("super",):
                    bare.difference_update(node.args)
                elif isinstance(node, ast.Attribute) and last_name(node.value) == "super":
                    found.add(node.attr)
                elif isinstance(node, ast.Call):
                    for given, callees in self._handed_to(module, node, bare):
                        bare.remove(given)
                        pending += set(callees) - seen
                        seen.update(callees)
            if bare:
                found.add(_ESCAPE)
        return found

    def _handed_to(
        self, module: Module, call: ast.Call, bare: set[ast.Name]
    ) -> Iterator[tuple[Any, list[Any]]]:
        """The arguments among `bare` that go to a named parameter of the project's own functions."""
        arguments: list[tuple[Any, Any]] = [*enumerate(call.args), *((k.arg, k.value) for k in call.keywords)]
        chain = dotted(call.func)
        for place, given in arguments:
            if given in bare and chain and not any(isinstance(a, ast.Starred) for a in call.args):
                callees = [
                    (found.module, s.node, None if found.attributes else _parameter_at(s.node, place))
                    for found in self._pieces.project.meanings(module, chain)
                    if isinstance(found, Definition)
                    for s in found.module.definitions.get(found.name, ())
                ]
                if chain == ("type",) or (callees and all(name for _, _, name in callees)):
                    yield given, callees

    @property
    def lets_self_escape(self) -> bool:
        return _ESCAPE in self._read_from_self

    def looks_at_period(self) -> bool:
        members = {name: value for base in reversed(self._cls.__mro__) for name, value in vars(base).items()}
        parameters = {name for name, value in members.items() if is_parameter(value)}
        dates = {name for name in parameters if _may_be_a_date(name, members[name])}
        if self._has_library_run or any("current_attempt" in path for path in self._names.outside):
            return True
        harmless = {*_TELL_NO_DATE, *_WORK, *self._operational, *getattr(self._cls, "persisted_names", ())}
        harmless |= (parameters - dates) | {name for body in self._bodies for name in body.members}
        harmless |= {name for piece in self.reached for s in piece.syntaxes for name in s.stored_attributes}
        harmless -= dates | (self._library_names - parameters - _TELL_NO_DATE - _WORK - {*self._operational})
        # A decorator's wrapper gets the task among its *args.
        is_wrapped = any(_parameter_at(function, 0) is None for _, function in self._methods)
        telling = dates | {name for name in self._library_names if any(word in name for word in _TIME_WORDS)}
        return bool(self._read_from_self - harmless or (is_wrapped and mentioned(self.reached) & telling))

    def sight(self) -> Sight | None:
        if self.looks_at_period():
            return None
        outside = self._names.outside
        opens_url = any(map(may_be_handed_a_url, outside)) and any(map(_spells_url, self._nodes()))
        if opens_url or any(map(is_web_client, outside)) or self.driver():
            return Sight.A_SERVER
        return Sight.THE_CLOCK if any(map(is_clock, outside)) else Sight.UNKNOWN


def _spells_url(node: ast.AST) -> bool:
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and text.startswith(("http://", "https://"))


def _is_foreign(pieces: Pieces, cls: type) -> bool:
    return pieces.module_of_class(cls) is None


def _is_plain_task(cls: type) -> bool:
    return cls is Task or (cls.__module__, cls.__name__) == ("luigi.task", "Task")


def _parameter_at(function: Any, place: int | str | None) -> str | None:
    if not isinstance(function, Function | ast.Lambda):
        return None
    names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
    if isinstance(place, int):
        return names[place] if place < len(names) else None
    return place if place in (*names, *(argument.arg for argument in function.args.kwonlyargs)) else None


def _may_be_a_date(name: str, parameter: object) -> bool:
    texts = [name, *(kind.__name__.lower() for kind in type(parameter).__mro__)]
    return any(word in text for text in texts for word in _TIME_WORDS)


def _asks_the_world(node: ast.AST) -> bool:
    """Whether it spells the present, or opens a file other than to write it."""
    if isinstance(node, ast.Call) and called_name(node) == "open":
        given = [getattr(a, "value", None) for a in (*node.args[-2:], *(k.value for k in node.keywords))]
        return not any(mode in given for mode in ("w", "wb", "wt", "x", "xb"))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in WORLDLY_TEXTS
