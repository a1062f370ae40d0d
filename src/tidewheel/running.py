"""What a task and its targets can tell the attempt that is running them."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, NoReturn

STATE_FOLDER = ".tidewheel"
NOTES_FOLDER = ".tw-state"
"""In `root_dir`. It says where the state is."""
TRASH_FOLDER = ".tw-trash"
TEMPORARY_PREFIX = ".tw-tmp-"
LUIGI_TEMPORARY = "-luigi-tmp-"
"""Between a path and a number, it names Luigi's unpublished work."""
BESIDE = "beside "
"""With a path, a kind of report. Its value has the names that are about to be published beside that path."""
PUBLISHED = "published "
"""With a folder's path, a kind of report: when `temporary_path()` put it there, in nanoseconds."""
TOUCHED = "touched "
"""With a copied output's path, a kind of report: true if the task wrote to it, false if it only may have."""
EDITING = f"{TOUCHED}input "
"""With an input's path, a kind of report: it is copied to the trash. False if only a program may change it."""
READ = "read "
"""With a copied output's path, a kind of report: the task read it before it wrote to it."""
MOVED = "moved "
"""A kind of report: the task moved something in a store or deleted a file, so its work may be the only copy."""
UNHEARD = f"{MOVED}or touched, perhaps"
"""A kind of report: while it is true, the attempt's other reports may not have arrived."""
LAUNCHED = "launched "
"""A kind of report: the task started a program, which may delete files unseen."""
WITHHELD = "withheld "
"""With an address, a kind of report: its load was rejected before the commit, so nothing there is the task's."""
LONGEST_KEPT_NAME = 50  # characters of up to four bytes, under the usual limit of 255 bytes


class AttemptContext:
    # Most attempts never change these.
    cancelled = False
    """Once true, nothing may be published."""
    has_deleted = False
    """Whether it deleted a file from before it began. Its unpublished work then goes to the trash."""
    has_launched = False
    """Whether it started a program. The same holds then."""
    is_guarded = False
    """Whether it is to be stopped before any side effect."""
    is_stopped = False
    is_over = False
    side_effect: str | None = None
    thread: int | None = None
    """The one in which `run()` is at work."""
    targets: Sequence[Any] = ()
    """Its outputs, if they are at hand."""
    make_allowance: Callable[[], Any] | None = None
    """Gives the `Allowance` of _witness.effects: what it may write. Without one, its effects are not watched."""
    optional_inputs: Mapping[str, bool] = {}
    """By id, whether each optional requirement is there."""
    checks: dict[str, str] | None = None
    """How each `verify` method came out, once they have run."""
    reads: Any = None
    """The `Notes` of _witness.reads, once there are any."""
    conduct: Any = None
    """The `Conduct` of _witness.effects, once there is any."""
    keeper: Any = None
    """The `Keeper` of engine.worker.input_copies, if the task may edit its inputs."""
    checked_task: Any = None
    """The user's task, if it has `verify` methods."""
    is_checking = False
    committed: Collection[str | None] = ()
    """The addresses of its loads that have come as far as their commit."""

    def __init__(
        self, name: str, report: Callable[[str, object], None], copied: Collection[str] = (),
        modes: Mapping[str, int] | None = None,
    ) -> None:  # fmt: skip
        self.name = name
        self.report = report
        """Takes "status", "progress", "url", "note", "resources", or a kind named above, and the value."""
        self.copied = copied
        """The addresses of outputs that are in place with a copy in the trash, and so may be replaced."""
        self.modes = modes
        """The permissions that local outputs had, by path."""
        self.began_ns = time.time_ns()
        self.config_reads: dict[tuple[str, str, str], str] = {}
        self.temporaries: dict[str, Callable[[], object]] = {}
        """Unpublished work, and how to discard it when the attempt ends."""

    @property
    def may_have_deleted(self) -> bool:
        return self.has_deleted or self.has_launched

    def is_publishing(self, source: object, destination: object) -> bool:
        """Whether a rename only gives its unpublished work the name of an output that was not there."""
        if type(source) is str and not self.copied:
            for target in self.targets:
                if destination == getattr(target, "path", None):
                    return source in self.temporaries or source.startswith(f"{destination}{LUIGI_TEMPORARY}")
        return False

    def stop(self, side_effect: str) -> None:
        if not self.is_stopped:
            self.side_effect = side_effect
            self.is_stopped = self.cancelled = True


attempt_in_context: ContextVar[AttemptContext | None] = ContextVar("attempt", default=None)
started_by: ContextVar[AttemptContext | None] = ContextVar("starter", default=None)
"""In a thread, the attempt that started it. The thread may have been kept since, and work for others."""
attempts_in_process: list[AttemptContext] = []
is_trusted: ContextVar[bool] = ContextVar("trusted", default=False)
trusted_threads: list[str] = []
"""How the names begin of threads in which a store's client watches its servers."""
lent: dict[int, object] = {}
"""Connections that a target has handed to its task, by id. Using one is no side effect."""
trial_refusal: list[Callable[[str], NoReturn]] = []
"""Empty unless this process works for `tidewheel try`. It then has what stops the calling code."""
_serial = count()


def current_attempt() -> AttemptContext | None:
    """The attempt that this code runs for. A thread that none of them started counts if only one is running."""
    if attempt := attempt_in_context.get():
        return attempt
    if (starter := started_by.get()) and not starter.is_over:
        return starter
    return next(iter(attempts_in_process), None) if len(attempts_in_process) == 1 else None


@contextmanager
def trusted() -> Iterator[None]:
    """What is done in here is no side effect of the task."""
    token = is_trusted.set(True)
    try:
        yield
    finally:
        is_trusted.reset(token)


def refuse_in_a_trial(phrase: str) -> None:
    """For `trusted` code that may change something outside. Between attempts, only the engine calls it, to look."""
    if trial_refusal and (attempt_in_context.get() or started_by.get()):
        trial_refusal[0](phrase)


@contextmanager
def lending(*connections: object) -> Iterator[None]:
    """For a target that hands the task a connection, to read or write the target with."""
    new = {id(connection): connection for connection in connections if id(connection) not in lent}
    lent.update(new)
    try:
        yield
    finally:
        for key in new:
            lent.pop(key, None)


def untrusted(items: Iterable[Any]) -> Iterator[Any]:
    """For a target that draws on the task's own code: what that code does still counts as a side effect."""
    yield from items


def temporary_name(name: str, attempt: AttemptContext | None = None) -> str:
    """A hidden name for unpublished work. It keeps the extension, and tells which attempt left it."""
    attempt = attempt or current_attempt()
    owner = attempt.name if attempt else os.urandom(6).hex()
    return f"{TEMPORARY_PREFIX}{owner}~{os.getpid()}.{next(_serial)}~{name[-LONGEST_KEPT_NAME:]}"


def temporary_owner(name: str) -> str | None:
    """The attempt that made a temporary name; None for any other name."""
    return name[len(TEMPORARY_PREFIX) :].partition("~")[0] if name.startswith(TEMPORARY_PREFIX) else None


def ensure_may_publish() -> None:
    attempt = attempt_in_context.get()
    if attempt is None:
        starter = started_by.get()
        attempt = starter if starter and starter.is_stopped and not starter.is_over else None
    elif attempt.conduct:
        attempt.conduct.listen()  # a child process may have been stopped
    if attempt is not None and attempt.cancelled:
        raise InterruptedError("The run was stopped, so this output is not published.")
