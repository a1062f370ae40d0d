"""The source behind one task class, as lines and as words, to tell which reads are that class's."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tidewheel._witness.reads.words import words_in
from tidewheel.engine.code.index import CodeIndex
from tidewheel.engine.code.syntax import Function, Import
from tidewheel.task import Task

if TYPE_CHECKING:
    from tidewheel.engine.code.module import Module
    from tidewheel.engine.code.task_code import TaskCode

_WIRING = frozenset({"requires", "output", "complete", "side_outputs", "waiting_reason"})
JOINS_TEXT = frozenset(
    {"Path", "join", "joinpath", "str", "format", "lower", "upper", "with_suffix", "dirname"}
)
JOINS_TEXT |= {"abspath", "resolve", "isoformat", "strftime", "type"}

Statements = list[tuple["Module", Any]]


class Reach:
    def __init__(self, code: CodeIndex, task_class: type[Task]) -> None:
        self._code = code
        self._class = task_class
        self._lines: dict[bool, dict[str, list[range]]] = {}
        self._spelled: dict[tuple[str, ...], bool] = {}

    def _statements(self, left_out: frozenset[str]) -> Statements:
        code = self._code.code(self._class)
        if code and left_out:
            code = type(code)(code.pieces, code.cls, code.operational | left_out)
            code.gather()
        return statements_of(code) if code else []

    @cached_property
    def everything(self) -> Statements:
        return self._statements(frozenset())

    @cached_property
    def work(self) -> Statements:
        """Without what only says which task it is, what it requires and where it writes."""
        return self._statements(_WIRING.union(self._class.get_param_names()))

    def holds(self, file: str, line: int, only_work: bool) -> bool:
        if only_work not in self._lines:
            lines = self._lines[only_work] = {}
            for module, node in self.work if only_work else self.everything:
                first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                if module.source:
                    lines.setdefault(module.source.path, []).append(range(first, node.end_lineno + 1))
        return any(line in span for span in self._lines[only_work].get(file, ()))

    @cached_property
    def texts(self) -> set[str]:
        return texts_in(self.everything)

    @cached_property
    def outer_names(self) -> set[str]:
        """All by which it may get at something that is defined elsewhere: globals, attributes of those, and keys."""
        code = self._code.code(self._class)
        uses = (use for piece in (code.reached if code else ()) for s in piece.syntaxes for use, _ in s.uses)
        return self.texts.union(*(use.names if isinstance(use, Import) else use for use in uses))

    @cached_property
    def lookups(self) -> set[str]:
        """The literals of its work, but for the keys that it sets, as in `{**os.environ, "TZ": "UTC"}`."""
        keys: list[Any] = []
        for node in (node for _, statement in self.work for node in ast.walk(statement)):
            match node:
                case ast.Dict(given) if None in given:
                    keys += given
                case ast.Subscript(_, key, ast.Store()):
                    keys.append(key)
        return texts_in(self.work) - {key.value for key in keys if isinstance(key, ast.Constant)}

    @cached_property
    def words(self) -> set[str]:
        """Of its literals, and of the values that its attributes and constants have now."""
        values: list[object] = [
            *self.texts,
            *(v for base in self._class.__mro__ for name, v in vars(base).items() if name[:2] != "__"),
        ]
        for module, statement in self.everything:
            names = (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
            values += map((module.namespace or {}).get, names)
        return words_in(values)

    @cached_property
    def _calls(self) -> dict[str, list[tuple[ast.Call, Any]]]:
        """By the last name of what is called, each with the function that it is in."""
        calls: dict[str, list[tuple[ast.Call, Any]]] = {}
        pending: list[tuple[Any, Any]] = [(node, node) for _, node in self.everything]
        while pending:
            node, function = pending.pop()
            if isinstance(node, ast.Call):
                calls.setdefault(called(node), []).append((node, function))
            inner = node if isinstance(node, Function | ast.Lambda) else function
            pending += [(child, inner) for child in ast.iter_child_nodes(node)]
        return calls

    def spells_arguments_of(self, names: tuple[str, ...]) -> bool:
        """Whether it calls these functions only with literals, constants and the task's own attributes."""
        if names not in self._spelled:
            self._spelled[names] = True  # for a function that calls itself
            calls = [call for name in names for call in self._calls.get(name, ())]
            self._spelled[names] = bool(calls) and all(
                self._is_spelled(argument, function, set())
                for call, function in calls
                for argument in (*call.args, *(keyword.value for keyword in call.keywords))
            )
        return self._spelled[names]

    def spells_keys_at(self, file: str, line: int) -> bool:
        """Whether that line fills a dict by the names of files, of which it takes only entries that it spells."""
        for module, node in self.everything:
            if module.source and module.source.path == file and node.lineno <= line <= node.end_lineno:
                match node:
                    case ast.Assign(
                        [ast.Name(name)], ast.DictComp(ast.Attribute(ast.Name(), "stem" | "name"))
                    ):
                        return self._spells_keys_of(name)
        return False

    def _spells_keys_of(self, name: str) -> bool:
        uses = []
        for _, statement in self.everything:
            keys = {n.value: n.slice for n in ast.walk(statement) if isinstance(n, ast.Subscript)}
            for node in ast.walk(statement):
                is_named = name in (getattr(node, "id", None), getattr(node, "attr", None))
                if is_named and isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                    uses.append(node in keys and self._is_spelled(keys[node], statement, set()))
        return bool(uses) and all(uses)

    def _is_spelled(self, value: ast.AST, function: Any, met: set[str]) -> bool:
        for node in ast.walk(value):
            if isinstance(node, ast.Sub) or (isinstance(node, ast.Call) and called(node) not in JOINS_TEXT):
                return False
            if isinstance(node, ast.Name) and node.id not in {"self", "cls", *met}:
                met.add(node.id)
                if not all(self._is_spelled(v, function, met) for v in values_of(node.id, function)):
                    return False
                parameters = ast.walk(function.args) if isinstance(function, Function | ast.Lambda) else ()
                is_parameter = any(getattr(parameter, "arg", None) == node.id for parameter in parameters)
                if is_parameter and not self.spells_arguments_of((getattr(function, "name", ""),)):
                    return False
        return True


def statements_of(code: "TaskCode") -> Statements:
    return [(p.module, node) for p in code.reached for syntax in p.syntaxes for node in _placed(syntax.nodes)]


def texts_in(statements: Statements) -> set[str]:
    """Their literals, other than docstrings."""
    nodes = [node for _, statement in statements for node in ast.walk(statement)]
    idle = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in idle)
    return {str(value) for value in constants if type(value) is str or (type(value) is int and value < 1e18)}


def values_of(variable: str, function: ast.AST) -> Iterator[ast.expr]:
    """The expressions from which a local variable takes its values."""
    for node in ast.walk(function):
        targets = [
            *getattr(node, "targets", ()),
            getattr(node, "target", None),
            getattr(node, "optional_vars", None),
        ]
        if any(getattr(name, "id", None) == variable for t in targets if t for name in ast.walk(t)):
            yield from (v for field in ("value", "iter", "context_expr") if (v := getattr(node, field, None)))


def called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or str(getattr(call.func, "id", ""))


def _placed(items: Iterable[Any]) -> Iterator[Any]:
    """The outermost nodes that have a place in the source."""
    for item in items:
        if isinstance(item, list | tuple):
            yield from _placed(item)
        elif isinstance(item, ast.AST):
            yield from [item] if getattr(item, "end_lineno", None) else _placed(ast.iter_child_nodes(item))
