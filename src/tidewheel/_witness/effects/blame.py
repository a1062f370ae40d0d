"""Tells from the stack whether the task does something, or a target, the engine or a library for itself."""

import os
import sys
from types import FrameType

from tidewheel._core.settings import current_settings
from tidewheel._witness.frames import (
    ENGINE,
    HOUSEKEEPING,
    LIBRARY,
    PROJECT,
    REPORTING,
    START,
    WRITER,
    kinds,
    roles_in_effects,
    self_in,
)
from tidewheel.running import lent, trial_refusal, untrusted

_TIDYING = frozenset({"__del__", "_finalize_fairy", "_write_to_self", "socketpair", "_fallback_socketpair"})
"""Finalizers run in whichever task is at work, and the rest is how asyncio wakes itself."""
_READING = frozenset(
    ["exists", "isdir", "listdir", "get", "get_as_bytes", "get_as_string", "get_key", "download"]
)
_GENERATOR = 0x20


def role_of(frame: FrameType) -> int:
    return roles_in_effects[frame.f_code.co_filename]


def is_for_others(path: str | None = None) -> bool:
    """Whether the calling code works for someone else than the task. `path` is the file that it changes."""
    frame: FrameType | None = sys._getframe(1)
    is_called_back = is_drawn_on = False
    while frame is not None:
        code, role = frame.f_code, role_of(frame)
        if role == START or code is untrusted.__code__:
            return False
        if role in (REPORTING, ENGINE):
            return True
        if role != PROJECT and not is_called_back:
            if role == HOUSEKEEPING or (role == WRITER and path is None):
                return True
            if code.co_name in _TIDYING or (code.co_name == "<module>" and _is_imported(frame)):
                return True
        if (owner := self_in(frame)) is not None:
            family = kinds[type(owner)]
            if family == "Task":
                return False
            if id(owner) in lent and not is_called_back:
                return True
            is_foreign = role in (PROJECT, LIBRARY)
            if (
                family
                and is_foreign
                and not is_drawn_on
                and not _is_at(owner, path)
                and (not trial_refusal or _is_harmless(frame))
            ):
                return True
        if role == PROJECT:
            is_called_back = True
            is_drawn_on = is_drawn_on or _yields_rows(frame)
        frame = frame.f_back
    return False


def _is_harmless(method: FrameType) -> bool:
    """In a trial, a target is an excuse only for reading it, or if it is in the side folder."""
    name, values = method.f_code.co_name, method.f_locals
    if name in _READING or (name == "open" and str(values.get("mode")).startswith("r")):
        return True
    enclosure, path = current_settings().enclosure, getattr(values["self"], "__dict__", {}).get("path")
    return bool(enclosure and isinstance(path, str) and enclosure.side.holds(path))


def _is_imported(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") != "__main__"


def _is_at(target: object, path: str | None) -> bool:
    """A target that is just this file is no excuse for changing it: it would have to be an output."""
    own = getattr(target, "__dict__", {}).get("path")
    return path is not None and isinstance(own, str) and os.path.realpath(own) == path


def _yields_rows(frame: FrameType) -> bool:
    """A generator that a task handed to a target is still the task's code."""
    if not frame.f_code.co_flags & _GENERATOR or frame.f_back is None:
        return False
    is_targets_own = frame.f_code.co_qualname.startswith(frame.f_back.f_code.co_qualname)
    return not is_targets_own and frame.f_back.f_globals.get("__name__") != "contextlib"


def project_frames() -> list[FrameType]:
    """Those of the project's code that led here, from the innermost to where the attempt's work begins."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (role := role_of(frame)) != START:
        if role == PROJECT:
            frames.append(frame)
        frame = frame.f_back
    return frames
