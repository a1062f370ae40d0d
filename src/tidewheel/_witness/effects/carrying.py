"""Carries an attempt into the threads and processes that work for it, so that they are watched as it is."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from types import MethodType, ModuleType
from typing import Any

from tidewheel._witness.effects import blame, stopping
from tidewheel._witness.effects.conduct import READS, Conduct, conduct_of
from tidewheel._witness.effects.noting import traced_attempt
from tidewheel._witness.effects.patching import Function, replace
from tidewheel._witness.frames import PROJECT
from tidewheel._witness.libraries import when_imported
from tidewheel._witness.reads import notes
from tidewheel.running import AttemptContext, attempt_in_context, is_trusted, started_by, trusted

_POOLS = {
    "concurrent.futures.thread": ("ThreadPoolExecutor", "submit"),
    "concurrent.futures.process": ("ProcessPoolExecutor", "submit"),
    "multiprocessing.pool": ("Pool", "apply_async map map_async starmap starmap_async imap imap_unordered"),
    "joblib.externals.loky.process_executor": ("ProcessPoolExecutor", "submit"),
}
"""A pool may be kept for later tasks, so each piece of work says whose it is."""
_SUBMITTING = frozenset({"map", "<listcomp>"})
"""Between the project and `submit`, in an executor's `map`."""

prepare_child: list[Function] = []
"""Holds what puts the watches in place. It goes by name to a child that was not forked."""


def watch() -> None:
    replace(threading.Thread, "start", _starting_thread)
    when_imported(
        "multiprocessing.process", lambda module: replace(module.BaseProcess, "start", _starting_process)
    )
    when_imported("asyncio", lambda module: replace(module, "run_coroutine_threadsafe", _passing_on_trust))
    when_imported("queue", lambda module: import_module(f"{__package__}.queues").watch(module))
    when_imported(
        "concurrent.futures", lambda module: replace(module.Future, "add_done_callback", _calling_back)
    )
    for module, (cls, names) in _POOLS.items():
        when_imported(module, partial(_watch_pool, cls, names))


def _is_for_others() -> bool:
    return is_trusted.get() or blame.is_for_others()


def _expect(attempt: AttemptContext, is_at_work: Callable[[], bool], will_finish: bool) -> None:
    """Call it from the function that the project called."""
    if attempt.is_guarded and not attempt.is_over:
        stopping.expect_helpers(attempt)
        caller = sys._getframe(2)
        while caller.f_back and caller.f_code.co_name in _SUBMITTING and blame.role_of(caller) != PROJECT:
            caller = caller.f_back
        if blame.role_of(caller) == PROJECT:
            conduct_of(attempt).helpers.append((is_at_work, will_finish and not _is_for_others()))


def _starting_thread(start: Function) -> Function:
    def traced(thread: Any) -> None:
        if attempt := attempt_in_context.get() or started_by.get():
            _expect(attempt, thread.is_alive, not thread.daemon)
            run, is_excused = thread.run, _is_for_others()
            # A method, since other libraries that wrap it take it apart as one.
            thread.run = MethodType(lambda own: _run_thread(own, run, attempt, is_excused), thread)
        start(thread)

    return traced


def _run_thread(thread: threading.Thread, run: Function, attempt: AttemptContext, is_excused: bool) -> None:
    vars(thread).pop("run", None)
    started_by.set(attempt)
    is_trusted.set(is_excused)
    try:
        run()
    except (stopping.Stopped, stopping.StoppedError):
        if "outlives_stops" in vars(thread):  # it serves a queue, and `queues` starts it again
            raise


def _run_quietly(run: Function) -> None:
    with suppress(stopping.Stopped, stopping.StoppedError):
        run()


def _passing_on_trust(submit: Function) -> Function:
    """A coroutine gets its caller's context, but not the stack which shows that a target is calling."""

    def submitted(*arguments: Any, **options: Any) -> Any:
        if traced_attempt() and _is_for_others():
            with trusted():
                return submit(*arguments, **options)
        return submit(*arguments, **options)

    return submitted


def _calling_back(add: Function) -> Function:
    """The callback runs in the pool's thread, once the work that said whose it is has ended."""

    def added(future: Any, fn: Function) -> None:
        if (attempt := traced_attempt()) and blame.role_of(sys._getframe(1)) == PROJECT:
            work, has_run = _Work(fn, attempt, _is_for_others()), []

            def fn(done: Any) -> None:
                try:
                    _run_quietly(partial(work, done))
                finally:
                    has_run.append(True)

            _expect(attempt, lambda: not has_run, True)
        add(future, fn)

    return added


def _starting_process(start: Function) -> Function:
    def traced(process: Any) -> None:
        if (attempt := traced_attempt()) and not _is_for_others():
            process.run = partial(_run_quietly, _Work(process.run, attempt, is_excused=False))
            Pass.prepare(attempt)
            _expect(
                attempt,
                lambda: process in sys.modules["multiprocessing"].active_children(),
                not process.daemon,
            )
        try:
            start(process)
        finally:
            vars(process).pop("run", None)

    return traced


def _watch_pool(cls: str, names: str, module: ModuleType) -> None:
    def make(submit: Function) -> Function:
        def submitted(pool: Any, /, *arguments: Any, **options: Any) -> Any:
            if not (attempt := traced_attempt()):
                return submit(pool, *arguments, **options)
            carry = partial(_Work, attempt=attempt, is_excused=_is_for_others())
            if "Thread" not in type(pool).__name__:
                Pass.prepare(attempt)
            if arguments:
                arguments = carry(arguments[0]), *arguments[1:]
            elif "func" in options:
                options["func"] = carry(options["func"])
            result = submit(pool, *arguments, **options)
            if is_done := getattr(result, "done", None) or getattr(result, "ready", None):
                _expect(attempt, lambda: not is_done(), True)
            return result

        return submitted

    for name in names.split():
        replace(getattr(module, cls), name, make)


class Pass:
    """An attempt, as another process needs to know it."""

    def __init__(self, attempt: AttemptContext) -> None:
        conduct = self.prepare(attempt)
        self._name, self._is_guarded = attempt.name, attempt.is_guarded
        self._allowance, self._channel, self._made = conduct.allowance, conduct.channel, dict(conduct.made)
        self._watch = prepare_child[0]
        self._keeper = attempt.keeper and attempt.keeper.for_a_child()

    @staticmethod
    def prepare(attempt: AttemptContext) -> Conduct:
        conduct = conduct_of(attempt)
        if conduct.channel is None:
            conduct.open_channel()
            if attempt.is_guarded:
                stopping.expect_helpers(attempt)
                stopping.mind(attempt)
        return conduct

    def stand_in(self) -> AttemptContext:
        """Call it in the other process."""
        self._watch()
        attempt = AttemptContext(self._name, lambda kind, value: None)
        attempt.is_guarded, attempt.make_allowance = self._is_guarded, lambda: self._allowance
        conduct = conduct_of(attempt)
        conduct.is_in_child, conduct.channel = True, self._channel
        conduct.is_channel_near = os.path.exists(self._channel or "")
        conduct.made.update(self._made)
        if self._keeper:
            self._keeper.watch(attempt, conduct.report_to_parent)
        return attempt


class _Work:
    """A function that runs as part of an attempt, in whichever thread or process."""

    def __init__(self, function: Function, attempt: AttemptContext, is_excused: bool) -> None:
        self._function = function
        self._attempt: AttemptContext | Pass = attempt
        self._is_excused = is_excused
        self._pid = os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        attempt = self._attempt
        return {**vars(self), "_attempt": attempt if isinstance(attempt, Pass) else Pass(attempt), "_pid": 0}

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self._pid != os.getpid():
            given = self._attempt
            self._attempt = (given if isinstance(given, Pass) else Pass(given)).stand_in()
            self._pid = os.getpid()
        assert isinstance(self._attempt, AttemptContext)
        with _as_part_of(self._attempt, self._is_excused):
            return self._function(*arguments, **options)


@contextmanager
def _as_part_of(attempt: AttemptContext, is_excused: bool) -> Iterator[None]:
    attempt_token, trust_token = attempt_in_context.set(attempt), is_trusted.set(is_excused)
    try:
        yield
    except stopping.Stopped as stop:  # multiprocessing's ThreadPool would lose the thread
        raise stopping.StoppedError(*stop.args) from None
    finally:
        if attempt.conduct and attempt.conduct.is_in_child and (read := notes.pack(attempt)):
            attempt.conduct.tell_parent(READS, read)
        stopping.release_thread()
        is_trusted.reset(trust_token)
        attempt_in_context.reset(attempt_token)
