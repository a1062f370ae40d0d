"""Notices the environment variables that the project's own code asks for by name."""

import os
import sys
from functools import wraps
from types import FrameType
from typing import Any

from tidewheel._witness.audit import listen
from tidewheel._witness.frames import FROM_TEXT, PLUMBING, PROJECT, roles
from tidewheel._witness.reads.content import is_dotenv
from tidewheel._witness.reads.files import note_file
from tidewheel._witness.reads.notes import EVERY_VARIABLE, FILE, VARIABLE, Sighting, note
from tidewheel._witness.reads.stack import asker
from tidewheel.running import attempts_in_process, current_attempt

# In newer releases of Python, expandvars() asks through its inner function `repl`.
_BY_NAME = frozenset({"get", "getenv", "__contains__", "setdefault", "expandvars", "repl", "convert"})
_ABOUT_THE_PROCESS = frozenset({"PATH", "PYTHONPATH", "PWD", "OLDPWD", "TMPDIR", "TERM", "SHELL", "SHLVL"})
_ABOUT_LOGS = ("LOG_LEVEL", "LOGLEVEL", "LOGGING_LEVEL", "LOG_FORMAT")
_LEVELS = ("debug", "info", "warning", "error", "exception")
_LOGGING = rf"(?i)\s*(?:self\.)?_?log(?:ger|ging)?\.(?:{'|'.join(_LEVELS)})\([^;]*$"
_SETTINGS_LIBRARIES = frozenset({"decouple", "environs", "environ", "envparse"})
_lookup = type(os.environ).__getitem__
_before_tasks: dict[str, str | None] = {}
"""The variables that a task has set, as they were."""
_set_from: dict[str, list[str]] = {}
"""For each of those, the .env files that the task had read."""


def watch() -> None:
    @wraps(_lookup)
    def lookup(environment: Any, name: Any) -> Any:
        frame = sys._getframe().f_back
        if frame and roles[frame.f_code.co_filename] <= PLUMBING:
            _notice(name, frame)
        return _lookup(environment, name)

    type(os.environ).__getitem__ = lookup  # type: ignore[method-assign]
    listen(["os.putenv", "os.unsetenv"], _on_set)


def outside_value(name: str) -> str | None:
    """As the next run would find it, whatever a task has made of it since."""
    return _before_tasks[name] if name in _before_tasks else os.environ.get(name)


def counts(name: str) -> bool:
    return (
        name not in _ABOUT_THE_PROCESS
        and not name.startswith("TIDEWHEEL_")
        and not name.endswith(_ABOUT_LOGS)
    )


def note_variable(name: str, frame: FrameType) -> None:
    if counts(name):
        note(VARIABLE, name, frame, lambda: None if only_logs(frame) else Sighting(VARIABLE, name))
        for path in _set_from.get(name, ()):
            note_file(path, frame, is_direct=False)


def only_logs(frame: FrameType) -> bool:
    """As `log.info("on %s", os.getenv("HOSTNAME"))` does."""
    if set(_LEVELS).isdisjoint(frame.f_code.co_names):
        return False
    import linecache
    import re

    return bool(re.match(_LOGGING, linecache.getline(frame.f_code.co_filename, frame.f_lineno)))


def _notice(name: object, frame: FrameType) -> None:
    caller: FrameType | None = frame
    while caller and caller.f_code.co_name != "<module>" and roles[caller.f_code.co_filename] == PLUMBING:
        if caller.f_code.co_name == "expanduser":
            return
        caller = caller.f_back
    if not caller or not isinstance(name, str | bytes):
        return
    is_projects = (
        asker(caller) if caller.f_code.co_filename == FROM_TEXT else roles[caller.f_code.co_filename]
    ) == PROJECT
    library = "" if is_projects else str(caller.f_globals.get("__name__")).partition(".")[0]
    if is_projects or library in _SETTINGS_LIBRARIES:
        if _is_subscript(frame) if caller is frame else frame.f_code.co_name in _BY_NAME:
            note_variable(os.fsdecode(name), caller)
        elif is_projects and _is_first(name):
            note_variable(EVERY_VARIABLE, caller)
    elif library == "pydantic_settings" and _is_first(name):
        for field in _fields_being_filled(caller):
            note_variable(field, caller)


def _is_first(name: object) -> bool:
    """So that a walk through the whole environment is noticed once."""
    return name == next(iter(os.environ), None)


def _fields_being_filled(frame: FrameType | None) -> set[str]:
    """The variables from which Pydantic may fill a class of settings, in any letter case."""
    while frame and "settings_cls" not in frame.f_code.co_varnames:
        frame = frame.f_back
    cls = frame.f_locals.get("settings_cls") if frame else None
    options, names = getattr(cls, "model_config", {}), set()
    for name, field in getattr(cls, "model_fields", {}).items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        names |= {a.upper() for a in (options.get("env_prefix", "") + name, *aliases) if isinstance(a, str)}
    nested = tuple(name + sign for name in names if (sign := options.get("env_nested_delimiter")))
    return names | {name for name in os.environ if name.upper() in names or name.upper().startswith(nested)}


def _is_subscript(frame: FrameType) -> bool:
    """And not `dict(os.environ)` or `{**os.environ}`, which only hand the environment on."""
    from opcode import opname

    return not opname[frame.f_code.co_code[frame.f_lasti]].startswith(("CALL", "PRECALL", "DICT_"))


def _on_set(event: str, arguments: tuple[Any, ...]) -> None:
    name = os.fsdecode(arguments[0])
    if not attempts_in_process:
        _before_tasks.pop(name, None)
        _set_from.pop(name, None)
        return
    if name not in _before_tasks:
        _before_tasks[name] = os.environ.get(name)
    read = list(attempt.reads.own) if (attempt := current_attempt()) and attempt.reads else []
    _set_from[name] = [path for kind, path, _ in read if kind == FILE and is_dotenv(path)]
