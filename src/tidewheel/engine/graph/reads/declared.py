"""What `also_reads` and `untracked` say, for one task."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from tidewheel._core.settings import Settings
from tidewheel._core.struct import Struct
from tidewheel.engine.graph.node import Node
from tidewheel.task import original_of

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name


def folder_of(pattern: str) -> str:
    """The part before any wildcard, with its last slash."""
    fixed = re.split(r"[*?[]", pattern)[0]
    return fixed[: fixed.rfind("/") + 1]


def whole(name: str, root: str) -> str:
    """What lies near the project is recorded by its path from the root, as in "../shared/map.json"."""
    return os.path.normpath(os.path.join(root, name)).replace(os.sep, "/") if name[:3] == "../" else name


@cache
def _matcher(pattern: str) -> re.Pattern[str]:
    """It matches what is inside a matching folder too."""
    pieces = re.findall(r"(?s)\*\*/|\*\*|\[!?\w[\w-]*\]|\[.\]|.", pattern)
    for n, piece in enumerate(pieces):
        is_set = piece[0] == "[" and len(piece) > 3
        plain = re.escape(piece[1] if len(piece) == 3 and piece[0] == "[" else piece)
        pieces[n] = _WILDCARDS.get(piece) or (piece.replace("[!", "[^") if is_set else plain)
    with suppress(re.error):
        return re.compile(f"(?s)(?:{''.join(pieces)}|{re.escape(pattern)})(?:/.*)?")
    return re.compile(re.escape(pattern))


def _covers(patterns: Sequence[str], name: str) -> bool:
    return any((p[0] == "$") == (name[0] == "$") and _matcher(p).fullmatch(name) for p in patterns)


class Declared(Struct):
    also_reads: Sequence[str] = ()
    untracked: Sequence[str] = ()
    untracked_by_all: Sequence[str] = ()
    root: str = ""

    def declares(self, name: str, is_listing: bool = False) -> bool:
        """To declare some files of a folder is to declare its listing too."""
        name = whole(name, self.root)
        if is_listing and any(is_pattern(p) and name == f"{folder_of(p)}*" for p in self.also_reads):
            return True
        return bool(self.also_reads) and _covers(self.also_reads, name)

    def ignores(self, name: str) -> bool:
        """A class's word counts for more than the project's."""
        name = whole(name, self.root)
        if self.untracked and _covers(self.untracked, name):
            return True
        return (
            bool(self.untracked_by_all) and _covers(self.untracked_by_all, name) and not self.declares(name)
        )


class Declarations:
    def __init__(self, settings: Settings) -> None:
        self._roots = {os.path.join(form(settings.root), "") for form in (os.path.abspath, os.path.realpath)}
        self._root = settings.root
        self._by_all = tuple(map(self._name_of, settings.untracked))
        self._by_class: dict[type, Declared] = {}

    def of(self, node: Node) -> Declared:
        cls, task = node.traits.cls, node.task
        if (declared := self._by_class.get(cls)) is None:
            names = ("also_reads", "untracked")
            also, untracked = (tuple(map(self._name_of, node.traits.patterns(task, name))) for name in names)
            declared = Declared(also, untracked, self._by_all, self._root)
            original = original_of(task)
            if not any(
                n in vars(original) or hasattr(getattr(type(original), n, 0), "__get__") for n in names
            ):
                self._by_class[cls] = declared
        return declared

    def are_fixed(self, node: Node) -> bool:
        """Whether what `of` gave holds for every task of the class."""
        return node.traits.cls in self._by_class

    def _name_of(self, pattern: str) -> str:
        if pattern[0] == "$":
            return pattern
        path = os.path.normpath(os.path.join(self._root, os.path.expanduser(pattern)))
        root = next((root for root in self._roots if (path + os.sep).startswith(root)), "")
        return path[len(root) :].replace(os.sep, "/") or "**"
