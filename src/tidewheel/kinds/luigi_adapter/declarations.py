"""Which of tidewheel's attributes and hooks a Luigi class declares. It may have such a name for its own ends."""

import ast
import sys
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any

import luigi

from tidewheel._core.imported_source import keep_sources, namespace_of, source_of, sources
from tidewheel.errors import UsageError

_VALUES = (
    "snapshot", "max_lateness", "settles_after", "max_age", "runs_ahead", "rebuild_since", "due",
    "retry_delay", "run_in", "may_have_side_effects", "shares_paths", "may_edit_inputs", "is_no_requirement",
)  # fmt: skip
_METHODS = ("waiting_reason", "side_outputs", "may_omit_outputs")
_EVERYDAY_WORDS = frozenset(
    {"snapshot", "max_lateness", "max_age", "due", "retry_delay", "run_in", "previous_names", *_METHODS}
)
"""A class that has never heard of tidewheel may well have these. If it does, its code uses them."""


def declarations_of(real: Any) -> dict[str, Any]:
    """As members of its stand-in's class."""
    return {name: _member(real, name) for name in (*_VALUES, *_METHODS) if _is_declared(real, name)}


def refuse_previous_names(real: Any) -> None:
    if _is_declared(real, "previous_names") and real.previous_names:
        names = real.previous_names
        first = names if isinstance(names, str) else next(iter(names))
        raise UsageError(
            f"{real.__name__} is a Luigi task, whose ids Luigi makes, so previous_names cannot keep them. Take it "
            f'out, and give the class a classmethod get_task_family() that returns "{first}".'
        )


def forwarded(name: str) -> Any:
    return property(lambda self: getattr(self.stands_for, name))


def _member(real: Any, name: str) -> Any:
    if name in _METHODS:
        return lambda self: getattr(self.stands_for, name)()
    value = getattr(real, name)
    return forwarded(name) if hasattr(value, "__get__") else value


def _is_declared(real: Any, name: str) -> bool:
    value = getattr(real, name, None)
    if value is None or isinstance(value, luigi.Parameter) or callable(value) != (name in _METHODS):
        return False
    return name not in _EVERYDAY_WORDS or (_has_our_form(name, value) and not _is_used(real, name))


def _has_our_form(name: str, value: object) -> bool:
    """Loosely, so that a mistyped duration is refused and not passed over."""
    if hasattr(value, "__get__") or name in _METHODS:
        return True
    if name == "snapshot":
        return isinstance(value, bool)
    if name == "run_in":
        return isinstance(value, str) and value in ("thread", "process")
    if name == "previous_names":
        return isinstance(value, str | list | tuple)
    return value.strip()[:1].isdigit() if isinstance(value, str) else type(value) in (int, float, timedelta)


def _is_used(real: type, name: str) -> bool:
    """By the project's code, or by the library that a base class comes from."""
    keep_sources(real.__module__)
    homes = {base: source_of(namespace_of(sys.modules.get(base.__module__))) for base in real.__mro__}
    if any(source is None for base, source in homes.items() if name in vars(base)):
        return True  # there is no telling, and Luigi would not act on it
    kin = [real]
    for cls in kin:  # grows as it goes
        kin += cls.__subclasses__()
    classes = {cls.__name__ for cls in (*kin, *real.__mro__)}
    texts = {source.text for source in (*sources.values(), *homes.values()) if source}
    return any(any(_uses(ast.parse(text), name, classes, classes)) for text in texts if name.encode() in text)


def _uses(node: ast.AST, name: str, holders: Collection[str], classes: Collection[str]) -> Iterator[bool]:
    """`holders` are the names that may stand for the task: its classes, and the parameters of functions."""
    match node:
        case ast.ClassDef(title, body=body) if title not in classes:
            for member in body:  # there, `self` is something else
                is_method = isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef)
                inner = {*holders, *_parameters(member)} - {"self", "cls"} if is_method else holders
                for child in ast.iter_child_nodes(member):
                    yield from _uses(child, name, inner, classes)
            return
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            holders = {*holders, *_parameters(node)}
        case ast.Attribute(owner, attribute, ast.Load()) if attribute == name:
            yield _may_be_the_task(owner, holders, classes)
        case ast.Call(ast.Name("getattr"), [owner, ast.Constant(attribute), *_]) if attribute == name:
            yield _may_be_the_task(owner, holders, classes)
        case ast.Constant(str(text)):
            yield f".{name}}}" in text  # as in "{self.max_age}".format(self=self)
    for child in ast.iter_child_nodes(node):
        is_method_call = isinstance(node, ast.Call) and child is node.func and name not in _METHODS
        # `camera.snapshot()` is no use of a value.
        yield from _uses(getattr(child, "value", child) if is_method_call else child, name, holders, classes)


def _parameters(function: Any) -> list[str]:
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def _may_be_the_task(owner: ast.AST, holders: Collection[str], classes: Collection[str]) -> bool:
    match owner:
        case ast.Name(word):
            return word in holders
        case ast.Call(ast.Name("type"), [inner]) | ast.Attribute(inner, "__class__"):
            return _may_be_the_task(inner, holders, classes)
        case ast.Attribute(_, word):
            return word in classes
        case ast.Call(ast.Attribute(_, "requires" | "clone" | "clone_parent")):
            return True
        case ast.Call(ast.Name(word)) | ast.Call(ast.Attribute(_, word)):
            return word in classes
    return False
