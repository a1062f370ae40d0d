"""Ends a guarded attempt, even if its code catches everything or waits for a thread that was stopped."""

import signal
import sys
import threading
import time
from _thread import start_new_thread
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from tidewheel._witness.effects import blame
from tidewheel._witness.effects.conduct import STOP, conduct_of
from tidewheel.running import AttemptContext, attempt_in_context, is_trusted

_GLANCE_SECONDS = 0.1
_PATIENCE = 5
"""So many glances are left to a stopped attempt to end by itself."""
_NUDGE = signal.SIGRTMIN + 7 if sys.platform == "linux" else getattr(signal, "SIGINFO", None)
"""A signal that no library is likely to use. It is only sent while its handler is ours."""
_local = threading.local()


class Stopped(BaseException):
    """Passes `except Exception`."""


class StoppedError(PermissionError):
    """For a library's thread or a pool's process, which would not survive the other kind."""


def stop(attempt: AttemptContext, phrase: str) -> NoReturn:
    conduct = conduct_of(attempt)
    if not attempt.is_stopped:
        conduct.tell_parent(STOP, phrase)
    attempt.stop(phrase)
    conduct.stops += 1
    frames = blame.project_frames()
    if conduct.stops > 1:
        _end_loops(frames)
    is_own_thread = threading.get_ident() == attempt.thread
    if not is_own_thread:
        mind(attempt)
    message = f"This rebuild was not asked for, so it is stopped before {phrase}."
    if conduct.is_in_child or not (frames or is_own_thread):
        raise StoppedError(message)
    raise Stopped(message)


def _end_loops(frames: list[FrameType]) -> None:
    """The code goes on though it was stopped. So raise where a loop turns, which is outside the `try` in it."""
    from opcode import opname

    def on_step(frame: FrameType, event: str, argument: object) -> Any:
        if event == "opcode" and "BACKWARD" in opname[frame.f_code.co_code[frame.f_lasti]]:
            raise Stopped
        return on_step

    def arm(*_: object) -> None:
        if sys.gettrace() is not _trace_no_more:  # Python drops a tracer that raises
            sys.settrace(_trace_no_more)
            for frame in frames:  # last: from Python 3.13 on, setting a tracer or a profiler would undo it
                frame.f_trace, frame.f_trace_opcodes = on_step, True

    if not hasattr(_local, "tracers"):
        _local.tracers = sys.gettrace(), sys.getprofile()
    sys.setprofile(arm)
    sys.settrace(None)
    arm()


def _trace_no_more(*_: object) -> None:
    """Frames are only traced while the thread has a tracer."""


def release_thread() -> None:
    """Once the stopped code has left this thread."""
    if tracers := vars(_local).pop("tracers", None):
        sys.setprofile(tracers[1] if callable(tracers[1]) else None)
        sys.settrace(tracers[0])


def expect_helpers(attempt: AttemptContext) -> None:
    """A guarded attempt hands work to a thread or process, and may wait in vain if that is stopped."""
    is_main = threading.get_ident() == attempt.thread == threading.main_thread().ident
    if is_main and _NUDGE and signal.getsignal(_NUDGE) == signal.SIG_DFL:
        signal.signal(_NUDGE, _on_nudge)


def _on_nudge(number: int, frame: FrameType | None) -> None:
    attempt = attempt_in_context.get()
    is_stopped = attempt and attempt.is_stopped and attempt.thread and not is_trusted.get()
    if is_stopped and blame.project_frames() and not blame.is_for_others():
        raise Stopped


def mind(attempt: AttemptContext) -> None:
    conduct = conduct_of(attempt)
    if not conduct.is_minded and not conduct.is_in_child:
        conduct.is_minded = True
        start_new_thread(_mind, (attempt,))


def _mind(attempt: AttemptContext) -> None:
    glances = 0
    while not attempt.is_over:
        conduct_of(attempt).listen()
        glances += attempt.is_stopped
        if glances > _PATIENCE and (thread := attempt.thread):
            glances = 0
            _wake(thread)
        time.sleep(_GLANCE_SECONDS)


def _wake(thread: int) -> None:
    if thread == threading.main_thread().ident and _NUDGE and signal.getsignal(_NUDGE) is _on_nudge:
        signal.pthread_kill(thread, _NUDGE)
        return
    # No signal reaches another thread. But queues, events and futures all wait in this one place.
    frame = sys._current_frames().get(thread)
    if frame and frame.f_code is threading.Condition.wait.__code__ and (lock := frame.f_locals.get("waiter")):
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stopped))
        with suppress(RuntimeError):
            lock.release()
