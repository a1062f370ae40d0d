"""Reads that were not seen, but that the words of a task's code make likely."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from tidewheel._io import databases
from tidewheel._witness.frames import is_library
from tidewheel._witness.reads import content
from tidewheel._witness.reads.mentions import FILE_NAME, LONGEST_PATH, MOST_WORDS
from tidewheel._witness.reads.notes import FILE, VARIABLE, Sighting
from tidewheel._witness.reads.variables import counts
from tidewheel._witness.reads.words import files_made_of, words_of_task
from tidewheel.engine.code.reach import Reach
from tidewheel.task import Task

_MOST_SOURCES = 20


def files_guessed(reach: Reach, task: Task, root: str, seen: Sequence[Sighting]) -> Iterator[Sighting]:
    """What a compiled library may have been told to read. Not a kind of file that was seen being opened."""
    endings = {".py", *(os.path.splitext(s.name)[1] for s in seen if s.kind == FILE)}
    words = reach.words | words_of_task(task)
    for path in files_made_of(words, os.path.abspath(root)):
        if os.path.splitext(path)[1] not in endings:
            state, is_logic = content.state_of(path), content.is_logic(path)
            yield Sighting(FILE, path, state, is_direct=False, is_logic=is_logic, is_guess=True)


def files_named_in(seen: Sequence[Sighting], root: str) -> Iterator[Sighting]:
    """For a reader that cannot be watched: the files whose paths are in the data that the task read."""
    known = {sighting.name for sighting in seen}
    for source in [s for s in seen if s.kind == FILE and s.state and not s.is_logic][:_MOST_SOURCES]:
        if not 0 < source.state[0] <= content.LARGEST_HASHED or (
            source.may_be_written and databases.kind_of(source.name)
        ):
            continue
        text = content.text_of(source.name)
        pieces = [*re.split(r"""[\r\n\t"',;|]+""", text), *text.split()] if "\0" not in text else []
        names = (piece.strip() for piece in pieces if len(piece) < LONGEST_PATH and "://" not in piece)
        for name in islice(dict.fromkeys(filter(re.compile(FILE_NAME).search, names)), MOST_WORDS):
            places = (os.path.abspath(os.path.join(f, name)) for f in (root, os.path.dirname(source.name)))
            path = next(filter(os.path.isfile, places), None)
            if path and path not in known and not path.endswith(".py") and not is_library(path):
                known.add(path)
                yield Sighting(FILE, path, content.state_of(path), is_direct=False, is_guess=True)


def variables_named(reach: Reach, seen: Sequence[Sighting]) -> Iterator[Sighting]:
    """Of a task that took the whole environment: those that its code or its logic files ask that copy for."""
    texts = reach.lookups
    filled = " ".join([*texts, *(content.text_of(s.name) for s in seen if s.kind == FILE and s.is_logic)])
    blanks = set(re.findall(r"""(?:[{$(.]|\[["'])\s*([A-Z]\w*)""", filled))
    prefixes = tuple(text for text in texts if re.fullmatch(r"[A-Z]\w*_", text))
    for name in os.environ:
        if counts(name) and (name in texts or name in blanks or name.startswith(prefixes)):
            yield Sighting(VARIABLE, name)
