"""What is known of one attempt's doings. It is made when first needed, so a plain task does without."""

import json
import os
from collections.abc import Callable
from contextlib import suppress

from tidewheel._io.atomic import remove_path
from tidewheel._witness.effects.allowance import Allowance
from tidewheel._witness.reads import notes
from tidewheel.running import AttemptContext, temporary_name, trusted

EFFECT, STOP, FILE, FOLDER, TEMPORARY = "effect", "stop", "file", "folder", "temporary"
READS, SAID = "reads", "said"
_NOTHING = Allowance((), list, os.sep, (), os.devnull)
"""For an attempt that ended while another thread looked at it."""


class Conduct:
    def __init__(self, attempt: AttemptContext) -> None:
        self._allowance: Allowance | None = None
        self.made: dict[str, str] = {}
        """What was not there before the attempt: a FILE, a FOLDER or a TEMPORARY, by real path."""
        self.stops = 0
        self.is_minded = False
        """Whether a thread sees to it that the attempt ends once it is stopped."""
        self.is_in_child = False
        self.channel: str | None = None
        """A file in which the attempt's child processes say what they do."""
        self.is_channel_near = False
        self.helpers: list[tuple[Callable[[], bool], bool]] = []
        """For each thread or process that a guarded attempt set to work: whether it is still at it, and whether
        that work has an end, unlike a daemon's."""
        self._attempt = attempt
        self._heard = 0

    @property
    def allowance(self) -> Allowance:
        if self._allowance is None:  # an attempt that only makes a folder needs none
            with trusted():
                self._allowance = make() if (make := self._attempt.make_allowance) else _NOTHING
        return self._allowance

    def has_made(self, path: str) -> bool:
        """Whether it is the attempt's own, or lies in a folder that came into being whole."""
        self.listen()
        return path in self.made or any(self.made.get(folder, FOLDER) != FOLDER for folder in _above(path))

    def is_in_new_folder(self, path: str) -> bool:
        return os.path.dirname(path) in self.made

    def add(self, kind: str, path: str) -> None:
        self.made[path] = kind
        self.tell_parent(kind, path)

    def left_behind(self) -> list[str]:
        self.listen()
        return [path for path, kind in list(self.made.items()) if kind == FILE and os.path.lexists(path)]

    def holds_only_its_own(self, folder: str) -> bool:
        inside = (os.path.join(inner, name) for inner, _, names in os.walk(folder) for name in names)
        return all(self.has_made(path) or self.allowance.permits(path) for path in inside)

    def take_back(self) -> None:
        """Remove the new files that a guarded attempt was let make in case they were scratch."""
        with trusted():
            for path in self.left_behind():
                with suppress(OSError):
                    remove_path(path)

    # Between processes

    def open_channel(self) -> str:
        if self.channel is None:
            import tempfile

            with trusted():
                handle, self.channel = tempfile.mkstemp(prefix=temporary_name("effects", self._attempt))
            os.close(handle)
        return self.channel

    def close_channel(self) -> None:
        if self.channel:
            self.listen()
            with trusted(), suppress(OSError):
                os.remove(self.channel)

    def has_outlived_parent(self) -> bool:
        """As the process of a pool that is kept does."""
        return self.is_channel_near and not os.path.exists(self.channel or "")

    def tell_parent(self, kind: str, text: str) -> None:
        if self.is_in_child and self.channel:
            with suppress(OSError), open(os.open(self.channel, os.O_WRONLY | os.O_APPEND), "wb", 0) as file:
                file.write(json.dumps([kind, text]).encode() + b"\n")

    def report_to_parent(self, kind: str, value: object) -> None:
        self.tell_parent(SAID, json.dumps([kind, value]))

    def listen(self) -> None:
        """Take in what child processes have said."""
        if self.channel is None:
            return
        start = self._heard
        try:
            with trusted(), open(self.channel, "rb") as file:
                file.seek(start)
                lines = file.read().rpartition(b"\n")
        except OSError:
            return
        attempt = self._attempt
        for kind, text in map(json.loads, lines[0].splitlines()):
            if kind == STOP:
                attempt.stop(text)
            elif kind == EFFECT:
                attempt.side_effect = attempt.side_effect or text
            elif kind == READS:
                notes.unpack(text, attempt)
            elif kind == SAID:
                attempt.report(*json.loads(text))
            else:
                self.made[text] = kind
        self._heard = start + len(lines[0]) + len(lines[1])


def _above(path: str) -> list[str]:
    folders = []
    while (folder := os.path.dirname(path)) != path:
        folders.append(path := folder)
    return folders


def conduct_of(attempt: AttemptContext) -> Conduct:
    if attempt.conduct is None:
        conduct = Conduct(attempt)
        attempt.conduct = attempt.conduct or conduct  # another of its threads may have been quicker
    known: Conduct = attempt.conduct
    return known
