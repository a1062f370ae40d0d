"""Puts a process to work for a trial. Nothing undoes that, so the process must be the trial's own."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tidewheel._witness.effects.allowance import Allowance, is_url
from tidewheel._witness.trying import detours, fence, landlock, redirect
from tidewheel._witness.trying.side import Side
from tidewheel.running import refuse_in_a_trial, trial_refusal


class Enclosure:
    """A process that unpickles it is enclosed too, so no worker can be overlooked."""

    def __init__(self, side: Side, scratch: str) -> None:
        self.side = side
        self.scratch = scratch

    def enclose(self) -> None:
        """This process, and all that it starts."""
        landlock.confine_to(self.side.open_places, os.path.dirname(self.scratch))
        self._enclose_python()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not trial_refusal:
            self._enclose_python()

    def _enclose_python(self) -> None:
        sys.dont_write_bytecode = True
        tempfile.tempdir = os.environ["TMPDIR"] = self.scratch
        trial_refusal.append(fence.refuse)
        fence.put_up(self.side)
        detours.lay_out(self.side)
        redirect.redirect(self.side)

    def refuse_outdated(self, url: str) -> None:
        """A file in a store is about to be read. Nothing notes such reads, so they cannot be judged afterwards."""
        steps = url.split("/")
        if any(self.side.has_moved("/".join(steps[:n])) for n in range(3, len(steps) + 1)):
            refuse_in_a_trial(f"reading the old {url} by a path of its own")

    def allowance(
        self, outputs: Iterable[str], inputs: Callable[[], Iterable[str]], folder: str, homes: Sequence[str],
        state_dir: str,
    ) -> Allowance:  # fmt: skip
        allowance = _SideAllowance(
            map(_as_path, outputs), lambda: map(_as_path, inputs()), folder, homes, state_dir
        )
        allowance.enclosure = self
        return allowance


def _as_path(place: str) -> str:
    return place.removeprefix("file://")


class _SideAllowance(Allowance):
    """For the libraries that write from compiled code. However disposable a name looks, it is production's."""

    enclosure: Enclosure

    def permits(self, path: str) -> bool:
        path = _as_path(path)
        return not is_url(path) and self.enclosure.side.is_open(path) and not self.is_input(path)

    def is_lasting(self, path: str) -> bool:
        return False

    def may_be_scratch(self, path: str) -> bool:
        return False
