"""What was seen being read: by each attempt, and by this process on behalf of whoever uses it later."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from tidewheel._witness.reads.content import State
from tidewheel._witness.reads.stack import Keeper, Trace, is_replaced, keeper_at, target_in, trace
from tidewheel.running import AttemptContext, attempt_in_context, attempts_in_process, current_attempt

FILE, FOLDER, VARIABLE, CONFIG, MEASURE = "file", "folder", "variable", "config", "measure"
A_PROCESS, AN_EFFECT = "\0process", "\0effect"
"""Among the paths that an attempt wrote: it started a program, or had a side effect, and so may have written more.
The first is there a second time, followed by when."""
MAY_WRITE, DESTINATION = "\0may write ", "\0destination "
"""There too, before a real path: it ran a statement that may change that file, or a command that seems to."""
DATA_AS_PATHS = "\0data as paths"
"""There too: it let a reader that cannot be watched take paths from data."""
EVERY_VARIABLE = "*"
_Key = tuple[str, str, Hashable]


class Sighting(NamedTuple):
    kind: str
    name: str
    """An absolute path or pattern, a variable, or a `Config` value's module, family and name, with spaces."""
    state: State = ()
    value: Any = None
    """As it was then: a small file's hash, the paths that a pattern matched, a measure, or a `Config` value's text."""
    is_direct: bool = True
    """The project's code named it, and not a library."""
    is_logic: bool = False
    may_be_written: bool = False
    """It was given to something that writes as well as reads, unseen."""
    is_guess: bool = False
    """The file's name is made of words that its reader had. Or it is a folder that a program was given."""
    through: str = ""
    """The name of the class of the target whose method read it, if one did."""
    is_incidental: bool = False
    """A library found the file by itself, so outside the project it is that library's business."""
    binds: frozenset[str] = frozenset()
    """The names that it defined, if it is code that was run."""


class Kept(NamedTuple):
    process: str
    keeper: Keeper
    sighting: Sighting

    @property
    def key(self) -> Hashable:
        """A later read with the same key takes this one's place."""
        return self.process, self.keeper, self.sighting.kind, self.sighting.name, self.sighting.is_logic


class Seen(NamedTuple):
    """What an attempt reports."""

    own: Sequence[Sighting] = ()
    wrote: Collection[str] = ()
    kept: Sequence[Kept] = ()
    """What its process has kept since its last report."""


class Notes:
    """Of one attempt."""

    def __init__(self) -> None:
        self.own: dict[_Key, Sighting] = {}
        self.wrote: set[str] = set()
        self.traced: set[Hashable] = set()


class _Process(threading.local):
    is_noting = False
    """What we read in order to take a note is no read."""


_thread = _Process()
_process = os.urandom(6).hex()
_kept: list[Kept] = []
_latest: dict[Hashable, Sighting] = {}
_on_objects: list[tuple[Kept, Callable[[], object]]] = []
"""Kept only if the object outlives the attempt."""
_reported = 0


def notes_of(attempt: AttemptContext) -> Notes:
    if attempt.reads is None:
        attempt.reads = Notes()
    return attempt.reads  # type: ignore[no-any-return]


def note(
    kind: str, name: str, frame: FrameType, look: Callable[[], Sighting | None], way: Hashable = None
) -> None:
    """`look` is called only if the read matters to some task, and once for each `way` of reading."""
    if _thread.is_noting:
        return
    attempt = attempt_in_context.get()
    if attempt and kind in (VARIABLE, CONFIG):  # these may be read for every row
        traced = notes_of(attempt).traced
        if (calls := (name, *_nearest_calls(frame))) in traced:
            return
        traced.add(calls)
    _thread.is_noting = True
    try:
        found = trace(frame, name, bool(attempt or attempts_in_process))
        if not attempt and found.is_work and not found.is_under_engine:
            attempt = _attempt_of_thread(found)
        through = target_in(found.frames) if kind == FILE else ""
        _take(attempt if found.is_work else None, found, (kind, name, (way, through)), look, through)
    except (OSError, ValueError, RecursionError):  # the read itself may well succeed
        pass
    finally:
        _thread.is_noting = False


@contextmanager
def unnoted() -> Iterator[None]:
    was_noting, _thread.is_noting = _thread.is_noting, True
    try:
        yield
    finally:
        _thread.is_noting = was_noting


def _nearest_calls(frame: FrameType | None) -> list[int]:
    calls: list[int] = []
    while frame and len(calls) < 8:
        calls += (frame.f_code.co_firstlineno, frame.f_lasti)
        frame = frame.f_back
    return calls


def _attempt_of_thread(found: Trace) -> AttemptContext | None:
    attempt = current_attempt()
    if attempt is None and attempts_in_process and found.frames:
        found.keepers.append((keeper_at(found.frames[-1]), None))
    return attempt


def _take(
    attempt: AttemptContext | None, found: Trace, key: _Key, look: Callable[[], Sighting | None], through: str
) -> None:
    kind = key[0]
    keepers = [pair for pair in found.keepers if kind == FILE or not pair[0].is_wiring]
    earlier = attempt.reads.own.get(key) if attempt and attempt.reads else None
    is_news = attempt and (earlier is None or (kind == FILE and not earlier.state))
    if not (is_news or keepers) or (sighting := look()) is None:
        return
    if through:
        sighting = sighting._replace(through=through)
    if attempt and is_news:
        notes_of(attempt).own[key] = sighting
    for keeper, holder in keepers:
        kept = Kept(_process, keeper, sighting)
        if holder is not None and hasattr(holder, "__weakref__"):
            _on_objects.append((kept, weakref.ref(holder)))
        elif sighting.is_logic or not keeper.is_wiring:
            _keep(kept)


def note_written(path: str) -> None:
    if attempt := current_attempt():
        notes_of(attempt).wrote.add(path)


def note_program() -> None:
    """Or anything else that may write files unseen."""
    if (attempt := current_attempt()) and A_PROCESS not in (wrote := notes_of(attempt).wrote):
        wrote |= {A_PROCESS, f"{A_PROCESS}{time.time_ns()}"}


def note_may_write(path: str) -> None:
    note_written(MAY_WRITE + os.path.realpath(os.path.expanduser(path)))


def _keep(kept: Kept) -> None:
    key = kept.key
    if _latest.get(key) != kept.sighting:
        _latest[key] = kept.sighting
        _kept.append(kept)


def is_in_use(kept: Kept) -> bool:
    return kept.process != _process or not is_replaced(kept.keeper)


def kept_since(count: int) -> list[Kept]:
    """All but the first so many."""
    while _on_objects:
        try:
            kept, holder = _on_objects.pop(0)
        except IndexError:  # another thread took it
            break
        if holder() is not None:
            _keep(kept)
    return _kept[count:]


def report(attempt: AttemptContext) -> Seen | None:
    """For an attempt that succeeded. None if there is nothing to tell."""
    global _reported
    notes = attempt.reads
    if notes is None and _reported == len(_kept) and not _on_objects:
        return None
    first = _reported
    kept = kept_since(first)
    _reported = first + len(kept)
    if notes and attempt.side_effect:
        notes.wrote.add(AN_EFFECT)
    return Seen(list(notes.own.values()), set(notes.wrote), kept) if notes else Seen(kept=kept)


def pack(attempt: AttemptContext) -> str | None:
    """For a process that works for an attempt: what it has not yet told that attempt's own process."""
    import pickle

    seen, attempt.reads = report(attempt), None
    return pickle.dumps(seen).hex() if seen else None


def unpack(packed: str, attempt: AttemptContext) -> None:
    import pickle

    take_over(pickle.loads(bytes.fromhex(packed)), attempt)


def take_over(seen: Seen | None, attempt: AttemptContext | None = None) -> None:
    """What another process read for an attempt, by default the current one."""
    if seen and (attempt := attempt or current_attempt()):
        notes = notes_of(attempt)
        notes.wrote.update(seen.wrote)
        for sighting in seen.own:
            notes.own.setdefault((sighting.kind, sighting.name, sighting[4:]), sighting)
        for kept in seen.kept:
            _keep(kept)


def note_config(cls: Any, name: str, text: str, frame: FrameType) -> None:
    place = cls.__module__, cls.get_task_family(), name
    if attempt := current_attempt():
        attempt.config_reads[place] = text
    joined = " ".join(place)
    note(CONFIG, joined, frame, lambda: Sighting(CONFIG, joined, value=text))


def _after_fork() -> None:
    global _process, _reported
    _process, _reported = os.urandom(6).hex(), len(_kept)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
