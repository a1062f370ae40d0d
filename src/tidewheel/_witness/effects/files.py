"""Changes to files, as Python's audit events and the watches on libraries announce them."""

import os
import sys
from contextlib import suppress
from typing import Any

from tidewheel._io.atomic import entry_at
from tidewheel._witness import audit
from tidewheel._witness.effects import blame
from tidewheel._witness.effects.allowance import is_url
from tidewheel._witness.effects.conduct import FILE, FOLDER, TEMPORARY, Conduct, conduct_of
from tidewheel._witness.effects.noting import happens, shown, suspects, traced_attempt
from tidewheel._witness.frames import LIBRARY, PROJECT
from tidewheel._witness.reads.notes import note_may_write
from tidewheel.running import TEMPORARY_PREFIX

WRITING, APPENDING, CHANGING = "writing", "appending to", "changing"
SQLITE_WRITE = "tidewheel.sqlite_write"
"""An audit event, with the path of a database that a statement is about to change."""
COMPILED_WRITE = "tidewheel.write"
_REMOVING, _RENAMING = "removing", "renaming"
TO_WRITE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
CHANGES = {
    # The verb, which argument is the path, and which is the descriptor of the folder that it is relative to.
    "os.remove": (_REMOVING, 0, 1),
    "os.rmdir": (_REMOVING, 0, 1),
    "shutil.rmtree": (_REMOVING, 0, 1),
    "os.truncate": (CHANGING, 0, None),
    "os.chmod": (CHANGING, 0, 2),
    "os.chown": (CHANGING, 0, 3),
    "os.utime": (CHANGING, 0, 3),
    "os.link": (WRITING, 1, 3),
    "os.symlink": (WRITING, 1, 2),
}

may_be_held_open = [True]
"""Not empty if a file may have been opened for writing, since `held_open` last looked, that is no task's own."""


def watch() -> None:
    audit.listen(["open"], _on_open)
    audit.listen(["os.rename"], _on_rename)
    audit.listen(CHANGES, _on_change)
    audit.listen(["os.mkdir", "tempfile.mkstemp", "tempfile.mkdtemp"], _on_making)


def text_of(path: object) -> str | None:
    """None for a descriptor or a file object."""
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


def is_permitted(path: str) -> bool:
    """Whether changing what is at this real path is no side effect of the calling code."""
    conducts = [conduct_of(attempt) for attempt in suspects()]
    return not conducts or any(_is_its_own(conduct, path) for conduct in conducts)


def _is_its_own(conduct: Conduct, path: str) -> bool:
    return conduct.allowance.permits(path) or conduct.has_made(path)


def changes(verb: str, path: str) -> None:
    """What is at this real path or URL is about to be changed, or made."""
    if is_permitted(path):
        return _in_lasting_folder(verb, path)
    is_new = not is_url(path) and not os.path.lexists(path)
    if is_new and verb not in (WRITING, APPENDING):
        return  # it is going to fail
    if not is_url(path) and (attempt := traced_attempt()) and not attempt.is_stopped:
        conduct = conduct_of(attempt)
        # Scratch that a failed attempt left is written over. A guarded one cannot wait to see if that is all it is.
        may_wait = is_new or not attempt.is_guarded
        is_likely = may_wait and verb == WRITING and conduct.allowance.may_be_scratch(path)
        if conduct.allowance.tolerates_scratch and (is_likely or (is_new and conduct.is_in_new_folder(path))):
            return conduct.add(TEMPORARY if blame.is_for_others(path) else FILE, path)
    happens(f"{verb} {shown(path)}", path=path)


def _in_lasting_folder(verb: str, path: str) -> None:
    """To write a cache anew does no harm, but what is appended there twice is there twice."""
    conducts = [conduct_of(attempt) for attempt in suspects()]
    if not conducts or any(c.has_made(path) or not c.allowance.is_lasting(path) for c in conducts):
        return
    conduct = conducts[0] if traced_attempt() else None
    if verb != APPENDING:
        if conduct and verb != CHANGING and not os.path.isdir(path):
            conduct.add(TEMPORARY, path)  # it starts afresh, and may then be added to
    elif conduct and conduct.allowance.tolerates_scratch and not os.path.lexists(path):
        conduct.add(TEMPORARY if blame.is_for_others(path) else FILE, path)
    else:
        happens(f"{verb} {shown(path)}", path=path)


def announce_writing(path: str) -> None:
    """Compiled code raises no event of its own."""
    note_may_write(path)
    sys.audit(COMPILED_WRITE, os.path.expanduser(path))


def writes(destination: object, verb: str = WRITING) -> None:
    """For what a library was given to write to. A file object was judged when it was opened."""
    if not (path := text_of(destination)):
        return
    path = path.removeprefix("file://")
    announce_writing(path)
    if suspects():
        changes(verb, path if is_url(path) else os.path.realpath(os.path.expanduser(path)))


def _on_open(event: str, arguments: tuple[Any, ...]) -> None:
    given, _, flags = arguments
    if not flags & TO_WRITE or (name := text_of(given)) is None:
        return
    if flags & os.O_APPEND and name.endswith(".log"):
        return
    if not suspects():
        if blame.role_of(sys._getframe(2)) in (PROJECT, LIBRARY):
            may_be_held_open[:] = [True]
        return
    path = os.path.realpath(name)
    if name.startswith("/dev/") or os.path.isdir(path):
        return
    if is_permitted(path):
        is_a_store = sys._getframe(2).f_globals.get("__name__") == "dbm.dumb"  # which `shelve` may be
        return _in_lasting_folder(APPENDING if flags & os.O_APPEND and not is_a_store else WRITING, path)
    if not (flags & os.O_EXCL and os.path.lexists(path)):
        may_be_held_open[:] = [True]
        changes(APPENDING if flags & os.O_APPEND else WRITING if flags & os.O_CREAT else CHANGING, path)


def _on_rename(event: str, arguments: tuple[Any, ...]) -> None:
    source, destination, source_folder, destination_folder = arguments
    if not suspects():
        return
    old, new = entry_in(source, source_folder), entry_in(destination, destination_folder)
    if old and new and os.path.lexists(old):
        _takes_away(_RENAMING, old)
        changes(WRITING, new)


def _on_change(event: str, arguments: tuple[Any, ...]) -> None:
    verb, position, folder = CHANGES[event]
    if suspects() and (path := entry_in(arguments[position], None if folder is None else arguments[folder])):
        if verb == _REMOVING:
            _takes_away(verb, path)
        else:
            changes(verb, os.path.realpath(path) if verb == CHANGING else path)


def _takes_away(verb: str, path: str) -> None:
    """A folder that the attempt made may since have been given files by others."""
    attempt = traced_attempt()
    conduct = conduct_of(attempt) if attempt else None
    if conduct and conduct.made.get(path) == FOLDER and not conduct.allowance.permits(path):
        if not conduct.holds_only_its_own(path):
            happens(f"{verb} {shown(path)}", path=path)
    else:
        changes(verb, path)


def _on_making(event: str, arguments: tuple[Any, ...]) -> None:
    """A new folder is no effect, since making it twice does no harm. What is put in it may be."""
    if suspects() and (attempt := traced_attempt()):
        folder = arguments[2] if event == "os.mkdir" else None
        if folder == -1 and os.path.isdir(arguments[0]):  # as in `makedirs(..., exist_ok=True)`
            return
        path = entry_in(arguments[0], folder)
        if path and TEMPORARY_PREFIX not in path and not os.path.lexists(path):
            conduct = conduct_of(attempt)
            if path not in conduct.made:
                conduct.add(FOLDER if event == "os.mkdir" else TEMPORARY, path)


def entry_in(given: object, folder: int | None) -> str | None:
    path = text_of(given)
    if path is None or folder in (None, -1) or os.path.isabs(path):
        return path and entry_at(path)
    with suppress(OSError):  # elsewhere, shutil.rmtree() at least has announced the whole folder
        return entry_at(os.path.join(os.readlink(f"/proc/self/fd/{folder}"), path))
    return None
