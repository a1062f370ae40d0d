"""Carries an attempt through a queue, to a thread of the project's that was there before it."""

import sys
import threading
from collections import deque
from contextlib import suppress
from types import ModuleType
from typing import Any

from tidewheel._witness.effects import blame, stopping
from tidewheel._witness.effects.conduct import conduct_of
from tidewheel._witness.effects.noting import traced_attempt
from tidewheel._witness.effects.patching import precede, replace
from tidewheel._witness.frames import PROJECT
from tidewheel.running import AttemptContext, attempt_in_context, is_trusted, started_by

_ITEMS = "_tidewheel_items"


class _Items:
    """Those of one queue that attempts put there."""

    def __init__(self) -> None:
        self.waiting: dict[int, deque[tuple[AttemptContext, bool]]] = {}
        """By the id of the item: whose it is, and whether what it leads to is excused."""
        self.taken: dict[threading.Thread, AttemptContext] = {}
        self.is_served = False
        self.awaited_by = ""

    def keep_busy(self, attempt: AttemptContext) -> bool:
        waiting = (owner for owners in list(self.waiting.values()) for owner, _ in list(owners))
        at_work = (owner for thread, owner in list(self.taken.items()) if thread.is_alive())
        return (self.is_served and attempt in waiting) or attempt in at_work


class _Worker(threading.local):
    queue: Any = None
    """The one from which this thread has an attempt's item."""
    is_done = False
    target: tuple[Any, Any, Any] | None = None
    before: tuple[AttemptContext | None, bool] | None = None


_worker = _Worker()


def watch(queue: ModuleType) -> None:
    # A thread may be waiting in get() already. These two are looked up after that wait, under the queue's lock.
    for cls in (queue.Queue, queue.LifoQueue, queue.PriorityQueue):
        precede(cls, "_put", _on_put)
        replace(cls, "_get", lambda get: lambda own: _on_taken(own, get(own)))
    precede(queue.Queue, "get", _on_asking)
    precede(queue.Queue, "task_done", _on_done)


def _is_called_by_project() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("queue", __name__, precede.__module__):
        frame = frame.f_back
    return blame.role_of(frame) == PROJECT


def _on_put(queue: Any, item: object) -> None:
    if (attempt := traced_attempt()) and _is_called_by_project():
        items = vars(queue).get(_ITEMS) or vars(queue).setdefault(_ITEMS, _Items())
        items.waiting.setdefault(id(item), deque()).append(
            (attempt, is_trusted.get() or blame.is_for_others())
        )
        if attempt.is_guarded and not attempt.is_over:
            items.is_served = items.is_served or bool(queue.not_empty._waiters)
            if items.awaited_by != attempt.name:
                items.awaited_by = attempt.name
                stopping.expect_helpers(attempt)
                conduct_of(attempt).helpers.append((lambda: items.keep_busy(attempt), False))


def _on_taken(queue: Any, item: object) -> object:
    items = vars(queue).get(_ITEMS)
    if items and (owners := items.waiting.get(id(item))):
        attempt, is_excused = owners[0]
        if attempt_in_context.get() is None and (
            started_by.get() is not attempt or threading.current_thread().daemon
        ):
            _work_for(attempt, is_excused, queue)
            items.taken[threading.current_thread()], items.is_served = attempt, True
        owners.popleft()
        if not owners:
            del items.waiting[id(item)]
    return item


def _work_for(attempt: AttemptContext, is_excused: bool, queue: Any) -> None:
    _worker.before = _worker.before or (started_by.get(), is_trusted.get())
    _worker.queue, _worker.is_done = queue, False
    started_by.set(attempt)
    is_trusted.set(is_excused)
    thread: Any = threading.current_thread()
    if attempt.is_guarded and _worker.target is None:
        _worker.target = (
            getattr(thread, "_target", None),
            getattr(thread, "_args", ()),
            getattr(thread, "_kwargs", {}),
        )
        thread.outlives_stops, report = True, thread._invoke_excepthook
        thread._invoke_excepthook = lambda own: _revive(own, report)


def _on_asking(queue: Any, /, *_: object, **__: object) -> None:
    if queue is _worker.queue:
        _on_done(queue)
        stopping.release_thread()
        if _worker.before:
            started_by.set(_worker.before[0])
            is_trusted.set(_worker.before[1])
            _worker.before = None


def _on_done(queue: Any) -> None:
    if queue is _worker.queue:
        _worker.is_done = True
        vars(queue)[_ITEMS].taken.pop(threading.current_thread(), None)


def _revive(thread: Any, report: Any) -> None:
    """A stop has ended the thread's loop. Later tasks will want it, so it begins again."""
    if not isinstance(sys.exception(), stopping.Stopped | stopping.StoppedError):
        return report(thread)  # type: ignore[no-any-return]
    while True:
        stopping.release_thread()
        if not _worker.is_done:
            with suppress(ValueError):
                _worker.queue.task_done()
        is_trusted.set(True)  # whatever it does to set itself up is no task's doing
        thread._target, thread._args, thread._kwargs = _worker.target  # type: ignore[misc]
        try:
            thread.run()
            return None
        except (stopping.Stopped, stopping.StoppedError):
            continue
        except BaseException:
            return report(thread)  # type: ignore[no-any-return]
