"""Who changed a file while an attempt was reading it: the attempt, in a way that was not seen, or someone else."""

import os
import re
from collections.abc import Callable, Collection
from enum import Enum, auto

from tidewheel._witness.reads.notes import A_PROCESS, AN_EFFECT, DESTINATION, MAY_WRITE, Sighting
from tidewheel._witness.reads.words import DATE
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.reads.present import DOUBTED, WRITTEN, Entry
from tidewheel.engine.ledger.rows import Origin, Read

_CLOCK_TICK_NS = 20_000_000
Precedent = Callable[[Node], Collection[Read] | None]
"""Gives the reads of the last attempt of a task's class, if it has made any."""


class Author(Enum):
    ITSELF = auto()
    ANOTHER = auto()
    UNKNOWN = auto()


class Authorship:
    def __init__(self, node: Node, wrote: Collection[str], precedent: Precedent) -> None:
        self._node = node
        self._wrote = wrote
        self._precedent = precedent

    def of(self, name: str, sighting: Sighting, was_changed_before: bool) -> Author:
        """`was_changed_before` it was read, though after the attempt began."""
        path = os.path.realpath(sighting.name)
        if not sighting.state or MAY_WRITE + path in self._wrote or re.search(r"(?:^|/)te?mp/", name):
            return Author.ITSELF
        if was_changed_before and sighting.may_be_written and AN_EFFECT in self._wrote:
            return Author.ITSELF
        if A_PROCESS not in self._wrote or (was_changed_before and self._precedes_programs(sighting)):
            return Author.ANOTHER
        is_written = self._is_usually_written(name)
        if is_written is None:
            is_written = was_changed_before or sighting.is_guess or DESTINATION + path in self._wrote
        return Author.ITSELF if is_written else Author.UNKNOWN

    def _precedes_programs(self, sighting: Sighting) -> bool:
        starts = [int(w[len(A_PROCESS) :]) for w in self._wrote if w.startswith(A_PROCESS) and w != A_PROCESS]
        return bool(starts) and max(sighting.state[1::2]) < min(starts) - _CLOCK_TICK_NS

    def _is_usually_written(self, name: str) -> bool | None:
        """A file that its programs left alone last time is not theirs. None if there was no last time."""
        record = self._node.record
        has_run = record is not None and record.origin == Origin.RAN and record.made is not None
        reads = record.reads if record and has_run else self._precedent(self._node)
        if reads is None:
            return None
        if entry := next((Entry(*read) for read in reads if read[1] == name), None):
            return entry.how in (DOUBTED, WRITTEN)
        return None if re.search(DATE, name) and not has_run else True
