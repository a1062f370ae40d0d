"""One audit hook for the whole process, which hands each event to those who asked for it."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from tidewheel.running import LUIGI_TEMPORARY, TEMPORARY_PREFIX, attempt_in_context

Handler = Callable[[str, tuple[Any, ...]], None]
"""Takes the event and its arguments. The code that raised the event is two frames above the handler's."""

TO_HASH = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOCTTY", 0) | os.O_APPEND
"""Flags with which no one else opens a file. The last two make no difference to reading one."""
_HASHING = TO_HASH | getattr(os, "O_CLOEXEC", 0) | getattr(os, "O_NOINHERIT", 0)  # as Python passes them on

_handlers: dict[str, tuple[Handler, ...]] = {}


def listen(events: Iterable[str], handler: Handler) -> None:
    """For good, since an audit hook cannot be removed."""
    if not _handlers:
        sys.addaudithook(_hand_on)
    for event in events:
        if handler not in _handlers.get(event, ()):
            _handlers[event] = (*_handlers.get(event, ()), handler)


def _hand_on(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _handlers:
        # Every task's work is opened to be written and then to be hashed, and that is news to nobody.
        if event == "open":
            path = arguments[0] if type(arguments[0]) is str else ""
            if arguments[2] == _HASHING or TEMPORARY_PREFIX in path or LUIGI_TEMPORARY in path:
                return
        elif (
            event == "os.rename"
            and (attempt := attempt_in_context.get())
            and attempt.is_publishing(*arguments[:2])
        ):
            return
        for handler in _handlers[event]:
            handler(event, arguments)
