"""The files and variables that a command or its scripts name, since what a program reads cannot be watched."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

from tidewheel._core.imported_source import is_never_counted
from tidewheel._witness.frames import PROJECT, is_library
from tidewheel._witness.reads import content
from tidewheel._witness.reads.files import matches, note_file, path_of, pattern_in
from tidewheel._witness.reads.mentions import FILE_NAME, LONGEST_PATH, MOST_WORDS, listed
from tidewheel._witness.reads.notes import (
    DATA_AS_PATHS,
    DESTINATION,
    FOLDER,
    Sighting,
    note,
    note_program,
    note_written,
)
from tidewheel._witness.reads.stack import asker, trace
from tidewheel._witness.reads.variables import note_variable
from tidewheel._witness.reads.words import files_made_of, words_in
from tidewheel.running import is_trusted

_SYSTEM = ("/bin/", "/sbin/", "/lib/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/libexec/")
_BLANK = r"\$?\{[^{}]*\}|\$\w+|%s"
_PYTHON_VARIABLE = r"""(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)"""
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf")
_LARGEST_SETTINGS = 1 << 14
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_BEFORE_A_DESTINATION = (
    r"""(?:>|\s-\w?[oO]\s|-(?:out|dest|to|save)[\w-]*[\s=]|\bof=|\b(?i:to)\s)\s*\S*$"""
    r"|\b(?:cp|mv|rsync|scp|tee|touch|zip|tar|sed -i|sqlite3|duckdb)\b[^|;&<]*$|\b(?:to_|write|save|dump|connect)\w*\("
)
_AFTER_A_DESTINATION = r"""["'], *(?:mode=)?["'][wa]|["']\)\.write"""


def note_command(
    command: Any, folder: object, environment: Mapping[Any, Any] | None, frame: FrameType
) -> None:
    note_program()
    if is_trusted.get() or (asker(frame) != PROJECT and not trace(frame, "", True).frames):
        return
    note_written(DATA_AS_PATHS)
    with suppress(OSError, ValueError, TypeError):
        given = [os.fsdecode(w) for w in (command if isinstance(command, list | tuple) else [command])]
        _Command(frame, path_of(folder) or os.getcwd(), environment).read(given)


class _Command:
    def __init__(self, frame: FrameType, folder: str, environment: Mapping[Any, Any] | None) -> None:
        self._frame = frame
        self._folder = folder
        self._environment = environment
        self._given: set[str] = set()
        self._met: set[str] = set()
        self._in_scripts: set[str] = set()
        self._texts: list[str] = []

    def read(self, given: list[str]) -> None:
        line = " ".join(given)
        self._given = words_in(given)
        modules = [
            f"{name.replace('.', '/')}{end}"
            for name in re.findall(r"python\S* -m ([\w.]+)", line)
            for end in (".py", "/__main__.py")
        ]
        self._variables(re.findall(r"\$\{?([A-Z_]\w*)", line))
        words = [*given, *_shell_words(line)]
        implied = _MAKEFILES if "make" in map(os.path.basename, words) else ()
        self._words([*words, *modules, *implied], [self._folder])
        self._guess([word for word in dict.fromkeys(words) if "\0" not in word][:MOST_WORDS])
        for path in self._met:
            if any(_is_destination(os.path.basename(path), text) for text in (line, *self._texts)):
                note_written(DESTINATION + os.path.realpath(path))

    def _guess(self, arguments: list[str]) -> None:
        """What a script may put together from its own words and its arguments, or find in a folder."""
        places = {word: os.path.abspath(os.path.join(self._folder, word)) for word in arguments}
        folders = {path for path in places.values() if os.path.isdir(path)} - {self._folder}
        if self._in_scripts:
            values = (word for word in arguments if not re.search(FILE_NAME, word))
            known = self._in_scripts | words_in(values)
            scripts = (os.path.dirname(path) for path in self._met if path.lower().endswith(content.SCRIPTS))
            for path in {
                path for f in {self._folder, *scripts, *folders} for path in files_made_of(known, f)
            }:
                if path not in self._met and not path.endswith(".py"):
                    self._met.add(path)
                    note_file(path, self._frame, is_direct=False, may_be_written=True, is_guess=True)
        for folder in folders:
            if not any(path.startswith(os.path.join(folder, "")) for path in self._met):
                sighting = partial(Sighting, FOLDER, folder, is_direct=False, is_guess=True)
                note(FOLDER, folder, self._frame, sighting)

    def _variables(self, names: Iterable[str]) -> None:
        for name in names:
            if self._environment is None or self._environment.get(name) == os.environ.get(name):
                note_variable(name, self._frame)

    def _words(self, words: Iterable[str], folders: list[str]) -> None:
        """A word may go on from a folder that another names, as in `cd sql && psql -f a.sql`."""
        names = [w for w in dict.fromkeys(words) if 0 < len(w) < LONGEST_PATH and "\0" not in w]
        del names[MOST_WORDS:]
        inner = [path for f in folders for n in names if os.path.isdir(path := os.path.join(f, n))][:20]
        for name in names:
            for path in self._paths_for(name, folders, inner):
                self._file(path)

    def _paths_for(self, name: str, folders: list[str], inner: list[str]) -> Iterator[str]:
        places = [*folders, *inner]
        if re.search(_BLANK, name):
            # The script fills the blanks in, most likely with what its command gave it.
            pattern, known = re.sub(_BLANK, "*", name), self._given | words_in([name])
            for folder in places if re.search(r"\.[A-Za-z]\w*$", pattern) and pattern[0] != "/" else ():
                found = matches(pattern_in(folder, pattern))
                yield from (path for path in found if words_in([os.path.relpath(path, folder)]) <= known)
        elif "*" in name and re.search(FILE_NAME, name) and not re.match(r"/[^/]*\*", name):
            for folder in folders:
                if matches(pattern := pattern_in(folder, name)):
                    yield from listed(pattern, self._frame, may_be_written=True)
        else:
            paths = (os.path.abspath(os.path.join(folder, name)) for folder in places)
            yield from islice(filter(os.path.isfile, paths), 1)

    def _file(self, path: str) -> None:
        if path in self._met or is_library(path) or is_never_counted(path) or not os.path.isfile(path):
            return
        if path.startswith(_SYSTEM):  # its scripts name one another without end
            return
        self._met.add(path)
        text = _text_of_script(path)
        note_file(path, self._frame, is_direct=False, is_logic=text is not None, may_be_written=True)
        folders = [self._folder, os.path.dirname(path)]
        self._texts += [text] if text else []
        if text and (path.endswith(".py") or "python" in text.partition("\n")[0]):
            self._variables(re.findall(_PYTHON_VARIABLE, text))
            self._script(_python_words(text), folders)
        elif text:
            text = re.sub(r"(?m)(?:^|\s)(?:#|-- ).*", "", text)
            if path.endswith(("sh", os.path.basename(path).partition(".")[0])):
                self._variables(re.findall(r"\$\{?([A-Z_]\w*)", text))
            self._script(_shell_words(text), folders)
        elif path.lower().endswith(_SETTINGS) and os.path.getsize(path) <= _LARGEST_SETTINGS:
            self._in_scripts |= words_in([content.text_of(path)])

    def _script(self, words: Iterable[str], folders: list[str]) -> None:
        found = list(words)
        self._in_scripts |= words_in(word for word in found if not word.endswith(".py"))
        self._words(found, folders)


def _is_destination(name: str, text: str) -> bool:
    """By the look of a line that has it."""
    places = (line.rpartition(name) for line in (text.splitlines() if name in text else ()) if name in line)
    return any(
        re.search(_BEFORE_A_DESTINATION, before[-200:]) or re.match(_AFTER_A_DESTINATION, after)
        for before, _, after in places
    )


def _text_of_script(path: str) -> str | None:
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        if path.lower().endswith((*content.SCRIPTS, ".sql", "makefile")):
            return file.read(content.LARGEST_HASHED)
        if file.read(2) == "#!":
            return "#!" + file.read(content.LARGEST_HASHED)
    return None


def _shell_words(text: str) -> list[str]:
    """What follows a variable or a command's result, as in "$HERE/a.csv", is taken as a relative path."""
    text = re.sub(r"""(?:\$\{?\w+\}?|\))"?/""", " ", text)
    quoted = [one or other for one, other in re.findall(r"""'([^'\n]*)'|"([^"\n]*)\"""", text)]
    return [*quoted, *re.split(r"""[\s"'`=,;:|&<>()@]+""", text)]


def _python_words(text: str) -> Iterator[str]:
    """Its literals, and the modules that it may import from beside it."""
    import ast

    with suppress(SyntaxError, RecursionError):
        nodes = list(ast.walk(ast.parse(text)))
        idle = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in idle:
                yield from (node.value.lstrip("/"), node.value, *re.findall(r"'([^']*)'", node.value))
            elif isinstance(node, ast.JoinedStr):
                yield "".join(
                    str(part.value) if isinstance(part, ast.Constant) else "{}" for part in node.values
                )
            elif isinstance(node, ast.Import | ast.ImportFrom):
                package = (getattr(node, "module", None) or "").replace(".", "/")
                for module in (package, *(os.path.join(package, *a.name.split(".")) for a in node.names)):
                    yield from (f"{module}.py", f"{module}/__init__.py") if module else ()
