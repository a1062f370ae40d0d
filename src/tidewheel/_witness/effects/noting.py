"""Lays a side effect at an attempt's door, just before it happens."""

import os
import threading
from collections.abc import Sequence

from tidewheel._core.redaction import redact
from tidewheel._witness.effects import blame, stopping
from tidewheel._witness.effects.allowance import is_url
from tidewheel._witness.effects.conduct import EFFECT, conduct_of
from tidewheel.running import (
    AttemptContext,
    attempt_in_context,
    attempts_in_process,
    is_trusted,
    lent,
    started_by,
    trusted_threads,
)

_LONGEST_PHRASE = 200


def traced_attempt() -> AttemptContext | None:
    """The attempt that this thread is known to work for."""
    attempt = attempt_in_context.get() or started_by.get()
    if attempt is None or attempt.make_allowance:
        return attempt
    # What a stopped attempt left running must not finish its work for it.
    return attempt if attempt.is_stopped and blame.project_frames() else None


def suspects() -> Sequence[AttemptContext]:
    """The attempts for which it matters what the calling code does. Quick, and mostly none."""
    if is_trusted.get():
        return ()
    if attempt := traced_attempt():
        return (attempt,) if attempt.is_guarded or not attempt.side_effect else ()
    # A thread that was there before may serve any task, unless it is a library's own.
    if attempts_in_process and blame.project_frames():
        return [attempt for attempt in list(attempts_in_process) if not attempt.side_effect]
    return ()


def is_in_an_attempt() -> bool:
    """Even in one that has had its side effect, since what it writes is still to be rolled back."""
    return bool(traced_attempt() or suspects())


def happens(phrase: str, connection: object = None, path: str | None = None) -> None:
    """Note the effect, or raise if its attempt is guarded. `phrase` fits "its class was seen ..."."""
    attempts = suspects()
    if not attempts or id(connection) in lent or blame.is_for_others(path):
        return
    if threading.current_thread().name.startswith(tuple(trusted_threads)):
        return
    phrase = tidied(phrase)
    for attempt in attempts:
        conduct = conduct_of(attempt)
        if attempt.is_guarded and attempt is traced_attempt() and not conduct.has_outlived_parent():
            stopping.stop(attempt, phrase)
        attempt.side_effect = attempt.side_effect or phrase
        conduct.tell_parent(EFFECT, phrase)


def tidied(phrase: str) -> str:
    return redact(phrase)[:_LONGEST_PHRASE].encode(errors="replace").decode()


def shown(path: str) -> str:
    """A path as the user would write it. Of a URL only the host, since the rest may be a credential."""
    if is_url(path):
        from urllib.parse import urlsplit

        try:
            parts = urlsplit(path)
        except ValueError:
            return "a server"
        return f"{parts.scheme}://{parts.hostname or ''}"
    here = os.path.realpath(os.curdir) + os.sep
    return path.removeprefix(here)
