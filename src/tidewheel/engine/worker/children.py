"""The processes that an attempt starts. They end with it, unless it succeeds.

A child inherits the tag that this process has at that moment. So the tag is set when an attempt begins and, since
attempts in threads take turns, again whenever an audit event announces a child.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

from tidewheel._core.struct import Struct
from tidewheel.engine.ledger import presence
from tidewheel.engine.worker import process_tags
from tidewheel.engine.worker.orphan_guard import OrphanGuard
from tidewheel.engine.worker.process_tags import end_processes_of, tag_for
from tidewheel.running import attempt_in_context, started_by, trusted

_LONGEST_LAUNCH_SECONDS = 1.0
_UNSEEN_LAUNCH_SECONDS = 0.02
"""Where the system does not show when the child of os.system() exists."""
_POLL_SECONDS = 0.0002


class Children:
    """Those of one attempt."""

    __slots__ = ("_enclosing", "has_any", "name", "tag")

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_any = False
        """Whether one was announced. What C code starts is not, but has the tag all the same."""
        outer = _owner() if _state.running else None
        self._enclosing = outer.tag if outer else _state.inherited
        self.tag: int = tag_for(name, self._enclosing, _state.pid)

    def enter(self) -> None:
        """The task's code is about to run."""
        with _state.lock:
            is_alone = not _state.running
            _state.running[self.name] = self
            if is_alone or _state.tag == self._enclosing:
                _state.set_tag(self.tag)

    def leave(self, has_succeeded: bool) -> None:
        """Nothing is ever killed for a success, so its tag may stay until the next attempt sets its own."""
        with _state.lock:
            _state.running.pop(self.name, None)
            if _state.tag == self.tag and (self.has_any or _state.running or not has_succeeded):
                _state.set_tag(self._enclosing)

    def disown_later_ones(self) -> None:
        """What a failure's handlers start, such as a notice, is not the failed work."""
        with _state.lock:
            if _state.tag == self.tag:
                _state.set_tag(self._enclosing)
            self.tag = self._enclosing

    def kill(self) -> None:
        if self.has_any or process_tags.carrier.is_cheap_to_search:
            end_processes_of([self.name], _state.fork_servers)

    def end(self) -> None:
        self.kill()
        self._unguard()

    def release(self) -> None:
        """The attempt has succeeded, so what it leaves running is meant to stay."""
        if self.has_any and "multiprocessing" in sys.modules:
            # A pool that is kept may work for later attempts, so it must not outlive this process.
            for child in sys.modules["multiprocessing"].active_children():
                if process_tags.carrier.read(child.pid) == self.tag:
                    process_tags.carrier.write(_state.guarded_tag(_state.shared), child.pid)
        self._unguard()

    def _unguard(self) -> None:
        if self.has_any:
            with _state.lock:
                _state.guarded.discard(self.name)
                _state.guard.watch(_state.guarded)


class _Launch(Struct):
    """A child that was announced, and may not exist yet."""

    thread: threading.Thread
    code: CodeType
    instruction: int | None
    """Of the call, unless all of `code` is the launch."""
    earlier_children: str | None
    deadline: float

    def is_under_way(self) -> bool:
        if self.thread is threading.current_thread() or time.monotonic() > self.deadline:
            return False
        frame: FrameType | None = sys._current_frames().get(self.thread.ident or 0)
        while frame and not (frame.f_code is self.code and self.instruction in (None, frame.f_lasti)):
            frame = frame.f_back
        # os.system() stays in its call for as long as the child runs.
        return frame is not None and (
            self.instruction is None or _children_of(self.thread) == self.earlier_children
        )


def _children_of(thread: threading.Thread) -> str | None:
    with suppress(OSError), open(f"/proc/self/task/{thread.native_id}/children") as file:
        return file.read()
    return None


class _State:
    """Of this process."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.inherited = self.tag = process_tags.carrier.read()
        self.launches: dict[threading.Thread, _Launch] = {}
        self.running: dict[str, Children] = {}
        self.fork_servers: set[int] = set()
        self.guard = OrphanGuard()
        self.guarded: set[str] = set()
        self.is_starting_guard = False
        self._shared: Children | None = None

    @property
    def shared(self) -> Children:
        """Those that work for no one attempt. They end with this process."""
        if self._shared is None:
            self._shared = Children(os.urandom(8).hex())
            self._shared.tag = tag_for(self._shared.name, self.inherited, self.pid)
        return self._shared

    def set_tag(self, tag: int) -> None:
        if tag != self.tag:
            while self.launches:
                for thread, launch in list(self.launches.items()):
                    while thread in self.launches and launch.is_under_way():
                        time.sleep(_POLL_SECONDS)
                    self.launches.pop(thread, None)
            process_tags.carrier.write(tag)
            self.tag = tag

    def guarded_tag(self, owner: Children | None) -> int:
        """The tag for a child of `owner`, which from now on does not survive this process."""
        if owner is None:
            return self.inherited
        if owner.has_any and self.guard.is_ready():
            return owner.tag
        with self.lock:
            if not owner.has_any:
                owner.has_any = True
                self.guarded.add(owner.name)
                self.guard.watch(self.guarded)
            if not self.guard.is_ready():
                self._start_guard()
        return owner.tag

    def _start_guard(self) -> None:
        former, self.is_starting_guard = self.tag, True
        try:
            self.set_tag(self.inherited)
            with trusted():
                self.guard.start(self.guarded)
        finally:
            self.is_starting_guard = False
            self.set_tag(former)


_state = _State()


def drop_tag() -> None:
    """At the end of a run, so that the program that made it starts its own children as before."""
    with _state.lock:
        if not _state.running:
            _state.set_tag(_state.inherited)


def _owner() -> Children | None:
    """Whose the calling thread's children are. None for the engine's threads, and a host program's."""
    attempt = attempt_in_context.get()
    if attempt and (own := _state.running.get(attempt.name)):
        return own
    starter = started_by.get()
    running = list(_state.running.values())
    if starter is None or not running:
        return None
    if own := _state.running.get(starter.name):
        return own
    return running[0] if len(running) == 1 else _state.shared  # a pool's thread, kept from an earlier attempt


def _announce(frame: FrameType, is_whole_call: bool) -> int:
    thread = threading.current_thread()
    _state.launches.pop(thread, None)  # Popen may announce twice, while another thread waits with the lock
    with _state.lock:
        if not _state.is_starting_guard:
            _state.set_tag(_state.guarded_tag(_owner()))
            instruction, earlier = (None, "") if is_whole_call else (frame.f_lasti, _children_of(thread))
            deadline = time.monotonic() + (
                _UNSEEN_LAUNCH_SECONDS if earlier is None else _LONGEST_LAUNCH_SECONDS
            )
            _state.launches[thread] = _Launch(thread, frame.f_code, instruction, earlier, deadline)
        return _state.tag


def _on_popen(arguments: tuple[Any, ...], frame: FrameType) -> None:
    _announce(frame, is_whole_call=True)


def _on_system_call(arguments: tuple[Any, ...], frame: FrameType) -> None:
    _announce(frame, is_whole_call=False)


def _on_open(arguments: tuple[Any, ...], frame: FrameType) -> None:
    """multiprocessing's spawn raises no event, but then opens the pipe on which its child awaits its work."""
    for caller in (frame, frame.f_back):
        if caller and caller.f_code.co_name == "_launch":
            tag = _state.guarded_tag(_owner())
            if pid := getattr(caller.f_locals.get("self"), "pid", None):
                process_tags.carrier.write(tag, pid)


def _on_connect(arguments: tuple[Any, ...], frame: FrameType) -> None:
    """A child of multiprocessing's fork server inherits the server's tag."""
    if frame.f_code.co_name != "connect_to_new_process" or frame.f_back is None:
        return
    if server := getattr(frame.f_locals.get("self"), "_forkserver_pid", None):
        with _state.lock:
            _state.fork_servers.add(server)
            process_tags.carrier.write(_announce(frame.f_back, is_whole_call=True), server)


LISTENERS = {
    "subprocess.Popen": _on_popen,
    **dict.fromkeys(("os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn"), _on_system_call),
    "open": _on_open,
    "socket.connect": _on_connect,
}
"""By audit event. Each takes the event's arguments and the frame that raised it."""


def notice(event: str, arguments: tuple[Any, ...]) -> None:
    if (event != "open" or type(arguments[0]) is int) and (frame := sys._getframe(1).f_back):
        LISTENERS[event](arguments, frame)


def _after_fork() -> None:
    global _state
    if _owner():
        presence.close_sockets()
    _state.guard.forget()
    _state = _State()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
