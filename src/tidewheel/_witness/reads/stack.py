"""Finds in the calls that led to a read whose read it is, and what keeps it for later."""

import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from tidewheel._core.imported_source import absolute, namespace_of
from tidewheel._core.struct import Struct
from tidewheel._witness.frames import (
    ENGINE,
    IMPORT,
    LIBRARY,
    OURS,
    PLUMBING,
    PROJECT,
    SILENT,
    kinds,
    roles,
    self_in,
)

_WIRING = frozenset({"requires", "output", "complete", "side_outputs", "waiting_reason"})
_IS_FUNCTION = 1  # CO_OPTIMIZED, which the body of a module or a class lacks
_TAKES_MORE = 0x0C  # *args and **kwargs


def asker(frame: FrameType | None) -> int:
    """The role of the code that asked for a read."""
    while frame is not None:
        role = roles[frame.f_code.co_filename]
        if role != PLUMBING:
            return role
        frame = frame.f_back
    return LIBRARY


def caller_of(door: FrameType) -> FrameType:
    """Who called a library's function, which more than one watch may stand in front of."""
    while door.f_back and roles[door.f_code.co_filename] == SILENT:
        door = door.f_back
    return door


def was_given(path: str, frame: FrameType) -> bool:
    """Whether the project named this path, or a folder above it, to the library that is at work in `frame`."""
    while frame.f_back and roles[frame.f_back.f_code.co_filename] not in (PROJECT, OURS):
        if roles[frame.f_code.co_filename] in (ENGINE, IMPORT):
            return False
        frame = frame.f_back
    code, known = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & _TAKES_MORE).bit_count()
    values: list[Any] = [known.get(name) for name in code.co_varnames[:count]]
    for value in values[:]:
        if type(value) in (tuple, list, dict) and len(value) < 100:
            values += value.values() if type(value) is dict else value
    is_held = path in _paths_among(namespace_of(self_in(frame)).values())
    return is_held or any(f"{path}{os.sep}".startswith(place + os.sep) for place in _paths_among(values))


def _paths_among(values: Iterable[object]) -> list[str]:
    texts = (os.fsdecode(value) for value in list(values) if isinstance(value, str | os.PathLike))
    return [os.path.abspath(os.path.expanduser(text)) for text in texts if 1 < len(text) < 1000]


class Keeper(Struct):
    """A line of the project whose result outlives the attempt, if any, that ran it."""

    file: str
    line: int
    imported: int
    """Which import of that file it was, in its process."""
    task: str | None = None
    """The id of the one task that keeps it."""
    is_wiring: bool = False
    """It is in that task's `requires()` or the like."""
    functions: tuple[str, ...] = ()
    """The names by which it is called with arguments that may choose what it reads."""
    needs: frozenset[str] = frozenset()
    """The words in the name of what it read that its callers had supplied."""


_imports: list[tuple[str, str, object]] = []
"""A module's name, its file and its loader, which is a new one at each import or reload."""


def keeper_at(frame: FrameType) -> Keeper:
    names = frame.f_globals
    mine = names.get("__name__", ""), names.get("__file__", ""), names.get("__loader__")
    number = next(
        (n for n, other in enumerate(_imports) if other[:2] == mine[:2] and other[2] is mine[2]), None
    )
    if number is None:
        _imports.append(mine)
    return Keeper(
        absolute(frame.f_code.co_filename), frame.f_lineno, len(_imports) - 1 if number is None else number
    )


def is_replaced(keeper: Keeper) -> bool:
    """Its module has been imported anew since. Only for a keeper of this process."""
    if keeper.is_wiring:
        return False
    name, file, loader = _imports[keeper.imported]
    now = namespace_of(sys.modules.get(name))
    return now.get("__file__") == file and now.get("__loader__") is not loader


class Trace(Struct):
    keepers: list[tuple[Keeper, object]]
    """Each with the object that holds the result, if that is not a module or a task."""
    is_work: bool
    """It is not for an import, or to say what a task requires or writes."""
    is_under_engine: bool
    frames: list[FrameType]


def trace(frame: FrameType | None, name: str, in_attempt: bool) -> Trace:
    frames: list[FrameType] = []
    last: Keeper | None = None
    is_work, is_under_engine = True, False
    while frame is not None:
        code = frame.f_code
        role = roles[code.co_filename]
        if role == PROJECT:
            frames.append(frame)
            if not code.co_flags & _IS_FUNCTION and (not in_attempt or _is_being_imported(frame)):
                last, is_work = keeper_at(frame), False
                break
            if code.co_name in _WIRING and (task := _task_in(frame)):
                last, is_work = Keeper("", 0, 0, task.task_id, is_wiring=True), False
                break
        elif role >= ENGINE:
            is_work = is_under_engine = role == ENGINE
            break
        frame = frame.f_back
    keepers = [kept for n in range(len(frames)) if (kept := _memo(frames, n, name, in_attempt))]
    return Trace([*keepers, (last, None)] if last else keepers, is_work, is_under_engine, frames)


def _is_being_imported(frame: FrameType | None) -> bool:
    """As opposed to a script that a task runs with exec or runpy."""
    while frame and not frame.f_code.co_flags & _IS_FUNCTION:
        frame = frame.f_back
    return frame is None or roles[frame.f_code.co_filename] == IMPORT


def target_in(frames: list[FrameType]) -> str:
    """The name of the class of the outermost target that has a method among them."""
    for frame in reversed(frames):
        cls = type(self_in(frame))
        if kinds[cls] == "Target":
            return cls.__name__
    return ""


def _task_in(frame: FrameType) -> Any:
    owner = self_in(frame)
    return owner if "task_id" in namespace_of(owner) else None


def _memo(frames: list[FrameType], n: int, name: str, in_attempt: bool) -> tuple[Keeper, object] | None:
    frame = frames[n]
    if not frame.f_code.co_flags & _IS_FUNCTION:
        return None
    from tidewheel._witness.reads.memos import store_in
    from tidewheel._witness.reads.words import words_in

    store = store_in(frame, must_be_checked=in_attempt)
    if store is None:
        return None
    owner = None if store.attribute is None else self_in(frame)
    if store.is_item and store.attribute not in namespace_of(owner):  # it is the class's
        owner = None
    if n and frame.f_code.co_freevars and owner is None and "__class__" not in frame.f_code.co_freevars:
        frame = frames[n - 1]  # a decorator's wrapper, which all that it wraps have in common
    code = frame.f_code
    keeper = keeper_at(frame)
    if "task_id" in namespace_of(owner):
        return keeper._replace(task=owner.task_id), None  # type: ignore[union-attr]
    if owner is None and not code.co_argcount + code.co_kwonlyargcount and not code.co_flags & _TAKES_MORE:
        return keeper, None
    supplied = words_in(namespace_of(owner).values()).union(*map(_words_at, frames[n + 1 :] or [frame]))
    functions = (code.co_name,) if owner is None else (code.co_name, type(owner).__name__)
    return keeper._replace(functions=functions, needs=frozenset(words_in([name]) & supplied)), owner


def _words_at(frame: FrameType) -> set[str]:
    from tidewheel._witness.reads.words import words_in, words_of_task

    code = frame.f_code
    constants = [part for whole in code.co_consts for part in (whole if type(whole) is tuple else [whole])]
    words = words_in([*constants, *map(frame.f_globals.get, code.co_names)])
    if task := _task_in(frame):
        words |= words_of_task(task) | words_in(getattr(type(task), name, None) for name in code.co_names)
    return words
