"""What can only be judged when the task's code has returned."""

import time

from tidewheel._witness.effects import stopping
from tidewheel._witness.effects.conduct import conduct_of
from tidewheel._witness.effects.noting import shown, tidied
from tidewheel.running import AttemptContext

_LONGEST_WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.005


def review(attempt: AttemptContext) -> None:
    """Raises `Stopped` if the attempt must not go on to succeed."""
    conduct = conduct_of(attempt)
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while conduct.helpers and not attempt.is_stopped:  # one that is not waited for may yet send the mail
        is_at_work, will_finish = conduct.helpers[n := len(conduct.helpers) - 1]
        is_late = time.monotonic() > deadline
        if not is_at_work() or (is_late and not will_finish):
            del conduct.helpers[n]
        elif is_late:
            attempt.stop("leaving work running after its end")
        else:
            time.sleep(_POLL_SECONDS)
    if left := conduct.left_behind():
        phrase = tidied(f"writing {shown(left[0])}")
        attempt.side_effect = attempt.side_effect or phrase
        if attempt.is_guarded:
            attempt.stop(phrase)
    if attempt.is_stopped:
        raise stopping.Stopped


def was_stopped(attempt: AttemptContext) -> bool:
    stopping.release_thread()
    if attempt.conduct:
        conduct_of(attempt).listen()
    return attempt.is_stopped


def finish(attempt: AttemptContext) -> None:
    conduct = conduct_of(attempt)
    if attempt.is_stopped:
        conduct.take_back()
    conduct.close_channel()
    conduct.helpers.clear()
