"""Code that the project runs without importing it: with `exec`, `eval` or `runpy`, or from a module's spec.

No fingerprint reaches it, so its file counts as a logic file, and so do the project's modules that it uses.
"""

import dis
import marshal
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import NamedTuple

from tidewheel._core.imported_source import namespace_of, path_of
from tidewheel._witness.frames import PROJECT, roles
from tidewheel._witness.reads import content
from tidewheel._witness.reads.notes import FILE, Sighting, note, notes_of, unnoted
from tidewheel.running import attempt_in_context, trusted

_OUTDATED = "outdated"
"""In place of the hash of a file that is not what ran."""


class _Names(NamedTuple):
    bound: frozenset[str]
    """At its top level, other than as modules."""
    free: frozenset[str]
    imported: frozenset[str]


def note_code(code: CodeType, frame: FrameType, lately_opened: Sequence[str]) -> None:
    """`frame` is the project's, and is about to run it."""
    names = _names_in(code)
    is_formula = code.co_filename[0] == "<" and not names.bound  # which may be run for every row
    if is_formula and (attempt := attempt_in_context.get()):
        traced, call = notes_of(attempt).traced, (frame.f_code, code.co_filename, names)
        if call in traced:
            return
        traced.add(call)
    with unnoted():
        own = os.path.abspath(code.co_filename) if code.co_filename[0] != "<" else ""
        has_file = os.path.isfile(own)
        if not has_file:
            own = next((path for path in lately_opened if names.bound and _compiled(path) == code), "")
        ran_old_code = has_file and _compiled(own) != code and _drop_bytecode(own, code)
        used = _with_imports([*_imported_by(names, own), *_borrowed(names, frame)])
    for path in filter(None, dict.fromkeys([own, *used])):

        def look(path: str = path) -> Sighting:
            digest = _OUTDATED if ran_old_code and path == own else content.digest_of(path)
            state = content.state_of(path)
            return Sighting(
                FILE, path, state, digest, is_logic=True, is_incidental=path != own, binds=names.bound
            )

        note(FILE, path, frame, look, "executed")


def _compiled(path: str) -> CodeType | None:
    return _compiled_as_of(path, content.state_of(path))


@lru_cache(maxsize=256)
def _compiled_as_of(path: str, state: content.State) -> CodeType | None:
    import warnings

    if state and 0 <= state[0] <= content.LARGEST_HASHED:
        unreadable = suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError)
        with unreadable, warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            return compile(file.read(), path, "exec", dont_inherit=True)
    return None


def _drop_bytecode(path: str, code: CodeType) -> bool:
    """True if it came from a .pyc, which Python trusts after an edit of the same size in the same second."""
    with suppress(OSError, ValueError, EOFError), trusted():
        with open(cached := cache_from_source(path), "rb") as file:
            if marshal.loads(file.read()[16:]) != code:
                return False
        os.remove(cached)
        return True
    return False


@lru_cache(maxsize=256)
def _names_in(code: CodeType) -> _Names:
    bound, loaded, modules, imported = (set[str]() for _ in range(4))
    for part in (parts := [code]):
        parts += [constant for constant in part.co_consts if isinstance(constant, CodeType)]
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for n, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, members = steps[n - 2].argval, steps[n - 1].argval
                name = "." * level + step.argval
                imported |= {name, *(f"{name}{'.' * bool(step.argval)}{member}" for member in members or ())}
            elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
                loaded.add(step.argval)
            elif step.opname == "STORE_GLOBAL" or (step.opname == "STORE_NAME" and part is code):
                (modules if steps[n - 1].opname == "IMPORT_NAME" else bound).add(step.argval)
    bound = {name for name in bound if not name.startswith("__")}
    free = {name for name in loaded - bound - modules if not name.startswith("__")}
    return _Names(frozenset(bound), frozenset(free), frozenset(imported))


def _borrowed(names: _Names, frame: FrameType) -> Iterator[str]:
    """The files that define what it takes from the globals of the code that runs it."""
    spelled = frame.f_code.co_names
    if "globals" in spelled or not {"exec", "eval"}.intersection(
        spelled
    ):  # the fingerprint has all that it needs
        return
    for name in names.free.intersection(frame.f_globals).difference(spelled):
        value = frame.f_globals[name]
        home = sys.modules.get(value.__module__) if isinstance(value, FunctionType | type) else value
        if path := path_of(namespace_of(home) if isinstance(home, ModuleType) else frame.f_globals):
            yield path


def _with_imports(paths: list[str]) -> list[str]:
    """Those that are the project's, and all that they import of it."""
    found = [path for path in dict.fromkeys(paths) if roles[path] == PROJECT]
    for path in found:
        if code := _compiled(path):
            found += [
                p for p in set(_imported_by(_names_in(code), path)) if p not in found and roles[p] == PROJECT
            ]
    return found


def _imported_by(names: _Names, path: str) -> Iterator[str]:
    """Found without importing anything. A script may well put its own folder on the path."""
    folder = os.path.dirname(path)
    for name in names.imported:
        relative = name.lstrip(".")
        level = len(name) - len(relative)
        if not level and name.partition(".")[0] in sys.stdlib_module_names:
            continue
        places = (
            [os.path.normpath(os.path.join(folder, *[".."] * (level - 1)))] if level else [*sys.path, folder]
        )
        for part in relative.split("."):
            if not part or not (spec := PathFinder.find_spec(part, places)):
                break
            if file := path_of({"__file__": spec.origin}):
                yield file
                if roles[file] != PROJECT or not spec.submodule_search_locations:
                    break
            places = [os.path.join(place, part) for place in places]
