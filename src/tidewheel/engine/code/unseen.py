"""Reads that nobody can watch, found in the source: by compiled libraries, and before tidewheel was imported."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

from tidewheel._core.imported_source import is_installed, is_never_counted, namespace_of, path_of
from tidewheel._core.struct import Struct
from tidewheel._witness.reads import listening
from tidewheel._witness.reads.readers import WATCHED_LIBRARIES
from tidewheel.engine.code.module import Module
from tidewheel.engine.code.reach import JOINS_TEXT, Statements, called, values_of
from tidewheel.engine.code.syntax import Function, dotted, imports_in, root_chain
from tidewheel.task import Task

_READING = (
    r"(?i)^(?:im)?read|^load|^open|^parse$|^scan|file$|dataset$|^from_file|^connect$|^booster$|session$"
)
_DEEPEST = 8


class Argument(Struct):
    """An expression that may give the path of a file that is read."""

    node: ast.expr
    module: Module
    statement: ast.AST
    is_opaque: bool = False
    """A compiled library takes it, and it does not come from the task's inputs or outputs."""
    may_be_from_data: bool = False
    """It is no such library's way to parse text, and is not simply the path of an input."""

    def path(self, task: Task) -> str | None:
        text = self._text(self.node, task, _DEEPEST)
        return os.path.abspath(text) if text and "\0" not in text else None

    def _text(self, node: ast.AST, task: Task, depth: int) -> str | None:
        def joined(parts: list[Any], sign: str) -> str | None:
            texts = [self._text(part, task, depth - 1) for part in parts]
            known = [text for text in texts if text is not None]
            if not known or len(known) < len(texts):
                return None
            return os.path.join(*known) if sign else "".join(known)

        value: object = None
        match node:
            case _ if not depth:
                pass
            case ast.Constant(constant):
                value = constant
            case ast.Name(name):
                is_local = isinstance(self.statement, Function) and (
                    own := [*values_of(name, self.statement)]
                )
                value = joined(own[-1:], "") if is_local else (self.module.namespace or {}).get(name)
            case ast.Attribute(ast.Name("self"), name):
                value = vars(task).get(name, getattr(type(task), name, None))
            case ast.Attribute(inner, "parent") | ast.Call(ast.Attribute(_, "dirname"), [inner]):
                value = (text := joined([inner], "")) and os.path.dirname(os.path.abspath(text))
            case ast.Attribute(ast.Name(holder), name):
                value = namespace_of((self.module.namespace or {}).get(holder)).get(name)
            case ast.JoinedStr(parts):
                value = joined(parts, "")
            case ast.FormattedValue(inner, _, None) | ast.Call(ast.Attribute(inner, "resolve")):
                value = joined([inner], "")
            case ast.BinOp(left, ast.Div() | ast.Add() as operator, right):
                value = joined([left, right], "/" * isinstance(operator, ast.Div))
            case ast.Call(_, parts) if called(node) in ("Path", "join", "str", "abspath"):
                value = joined(parts, "/")
        return (
            str(value) if isinstance(value, str | int | os.PathLike) or hasattr(value, "isoformat") else None
        )


class Unseen:
    def __init__(self, statements: Statements) -> None:
        self.arguments: list[Argument] = []
        self.variables: set[str] = set()
        self.calls_helpers = False
        """It called the project's own functions before anything was watching."""
        for module, statement in statements:
            if _ran_unwatched(module, statement):
                self._add_early(module, statement)
            self.arguments += _compiled_readers(module, statement)

    @property
    def may_take_paths_from_data(self) -> bool:
        return any(argument.may_be_from_data for argument in self.arguments)

    def _add_early(self, module: Module, statement: ast.AST) -> None:
        for node in _run_at_import(statement):
            match node:
                case ast.Subscript(holder, ast.Constant(str(name))) if dotted(holder)[-1:] == ("environ",):
                    self.variables.add(name)
                case ast.Call(asking, [ast.Constant(str(name)), *_]) if {"environ", "getenv"} & {
                    *dotted(asking)
                }:
                    self.variables.add(name)
                case ast.Call(function, given) if called(node) not in JOINS_TEXT:
                    receiver = [function.value] if isinstance(function, ast.Attribute) else []
                    self.arguments += [Argument(each, module, statement) for each in (*receiver, *given[:1])]
                    self.calls_helpers |= called(node) in module.definitions


def has_compiled_readers(statements: Statements) -> bool:
    return any(any(_compiled_readers(module, statement)) for module, statement in statements)


def _compiled_readers(module: Module, statement: ast.AST) -> Iterator[Argument]:
    for call in ast.walk(statement):
        if isinstance(call, ast.Call) and call.args and _is_compiled_reader(call, module, statement):
            given = call.args[0]
            origins = [given, *(values_of(given.id, statement) if isinstance(given, ast.Name) else ())]
            names = {called(n) for origin in origins for n in ast.walk(origin) if isinstance(n, ast.Call)}
            is_opaque = names.isdisjoint({"input", "output", "open"})
            is_computed = not isinstance(given, ast.Constant) and getattr(given, "attr", "") != "path"
            is_parsing = called(call) in ("load", "loads")
            yield Argument(given, module, statement, is_opaque, is_computed and not is_parsing)


@cache
def has_unwatched_modules() -> bool:
    paths = (path_of(namespace_of(sys.modules.get(name))) for name in listening.imported_before)
    return any(path and not is_never_counted(path) and not is_installed(path) for path in paths)


def _ran_unwatched(module: Module, statement: Any) -> bool:
    namespace = module.namespace or {}
    if namespace.get("__name__") not in listening.imported_before or isinstance(statement, Function):
        return False
    return bool(statement.lineno < listening.lines_reached.get(namespace.get("__file__", ""), sys.maxsize))


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(node, Function | ast.Lambda):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _run_at_import(child)


def _is_compiled_reader(call: ast.Call, module: Module, statement: ast.AST) -> bool:
    """Or a reader that may be: what it is made of does not show."""
    name, start = called(call), "".join(root_chain(call)[:1])
    if not re.search(_READING, name):
        return False
    inner = (
        pair
        for node in ast.walk(statement)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for pair in imports_in(node)
    )
    origins = [
        *(origin for bound, origin in inner if bound == start),
        *(o for o, _ in module.imports.get(start, ())),
    ]
    if not origins:
        return name.startswith("load_") and start not in (name, "self", "cls")  # as in model.load_model(path)
    package = origins[0].module.partition(".")[0]
    if origins[0].level or package in sys.stdlib_module_names or package in ("tidewheel", "luigi"):
        return False
    path = path_of(namespace_of(sys.modules.get(package)))
    return (package not in WATCHED_LIBRARIES or name == "OSFile") and (not path or is_installed(path))
