"""Which tasks use what was read at import or into a cache, and so not before their eyes."""

import os
from collections.abc import Hashable, Sequence

from tidewheel._witness.reads import notes
from tidewheel._witness.reads.notes import FILE, FOLDER, Kept, Sighting
from tidewheel._witness.reads.words import words_in, words_of_task
from tidewheel.engine.code import CodeIndex
from tidewheel.engine.code.reach import Reach, statements_of
from tidewheel.engine.code.unseen import Unseen, has_compiled_readers, has_unwatched_modules
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.reads.scope import Scope


class _OfClass:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.examined = 0
        self.is_searched = False
        self.unseen: Unseen | None = None
        self.for_all: dict[Hashable, Sighting] = {}
        self.for_some: dict[str, dict[Hashable, tuple[frozenset[str], Sighting]]] = {}
        """With the words that the task's parameters must supply, and by the longest of them."""


class Blame:
    def __init__(self, code: CodeIndex, scope: Scope) -> None:
        self._code = code
        self._scope = scope
        self._taken = 0
        self._shared: list[Kept] = []
        self._by_task: dict[str, dict[Hashable, Kept]] = {}
        self._classes: dict[type, _OfClass] = {}

    def take_in(self, reported: Sequence[Kept]) -> bool:
        """True if there is news."""
        here = notes.kept_since(self._taken)
        if not here and not reported:
            return False
        self._taken += len(here)
        for kept in filter(notes.is_in_use, (*here, *reported)):
            if kept.keeper.task is None:
                self._shared.append(kept)
            else:
                self._by_task.setdefault(kept.keeper.task, {})[kept.key] = kept
        return True

    def has_nothing_for(self, node: Node) -> bool:
        """For any task of its class, after `used_by`."""
        known = self._of_class(node)
        return not (self._by_task or known.for_all or known.for_some)

    def reach(self, node: Node) -> Reach:
        return self._of_class(node).reach

    def _of_class(self, node: Node) -> _OfClass:
        cls = node.traits.cls
        if cls not in self._classes:
            self._classes[cls] = _OfClass(Reach(self._code, cls))
        return self._classes[cls]

    def unseen(self, node: Node) -> Unseen | None:
        known = self._of_class(node)
        if not known.is_searched:
            known.is_searched, code = True, self._code.fingerprint(node.traits.cls)
            fact = "has_compiled_readers"
            if code and (
                code.fact(fact, lambda c: has_compiled_readers(statements_of(c)), False)
                or has_unwatched_modules()
            ):
                unseen = Unseen(known.reach.work)
                known.unseen = (
                    unseen if unseen.arguments or unseen.variables or unseen.calls_helpers else None
                )
        return known.unseen

    def used_by(self, node: Node) -> list[Sighting]:
        if not self._shared and not self._by_task:
            return []
        known = self._of_class(node)
        if known.examined < len(self._shared):
            for kept in self._shared[known.examined :]:
                self._examine(known, kept)
            known.examined = len(self._shared)
        found = list(known.for_all.values())
        if known.for_some:
            words = words_of_task(node.task)
            found += [s for w in words for needs, s in known.for_some.get(w, {}).values() if needs <= words]
        if node.key in self._by_task:
            own = self._by_task[node.key].values()
            found += [k.sighting for k in own if k.keeper.is_wiring or _is_reached(known.reach, k)]
        return found

    def _examine(self, known: _OfClass, kept: Kept) -> None:
        keeper, sighting, reach = kept.keeper, kept.sighting, known.reach
        if not _is_reached(reach, kept):
            return
        needs: frozenset[str] = frozenset()
        if keeper.functions:
            name = self._scope.address(sighting.name) if sighting.kind == FILE else sighting.name
            if reach.spells_arguments_of(keeper.functions):
                needs = (keeper.needs & words_in([name])) - reach.words
            elif sighting.kind == FILE and self._scope.is_an_output(name):
                return  # each task hands the cache its own inputs
        elif sighting.kind in (FILE, FOLDER) and reach.spells_keys_at(keeper.file, keeper.line):
            if sighting.kind == FOLDER:
                return
            needs = frozenset(words_in([os.path.basename(sighting.name).partition(".")[0]]) - reach.words)
        if needs:
            known.for_some.setdefault(max(needs, key=len), {})[kept.key] = needs, sighting
        else:
            known.for_all[kept.key] = sighting


def _is_reached(reach: Reach, kept: Kept) -> bool:
    """Data that only chooses requirements and outputs shows in those."""
    keeper, sighting = kept.keeper, kept.sighting
    if reach.holds(keeper.file, keeper.line, only_work=not sighting.is_logic):
        return True
    # A statement that only runs code, as `exec(text)` does, is no part of any task. What that code defines is.
    return bool(sighting.binds) and not keeper.functions and not sighting.binds.isdisjoint(reach.outer_names)
