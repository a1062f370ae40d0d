"""Finds the class, now gone, whose side effects a new one may be about to repeat, whatever their code."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tidewheel._core.imported_source import namespace_of, path_of
from tidewheel.engine.code import CodePrint
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.node import Node, sources_of
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import Evidence, Origin, Record

_MOST_FOLDERS = 2000
_NO_SCRIPTS = ("__pycache__", "node_modules", "site-packages", "venv")
_CLASSES_BY_AGE = "SELECT family, MIN(id), MAX(id) FROM attempts WHERE family IN ({}) GROUP BY family"


class Predecessor(NamedTuple):
    family: str
    record: Record
    would_repeat: bool
    """The new class is known to have side effects. If not, a guarded attempt will show."""


class Predecessors:
    def __init__(self, ledger: Ledger, root: str, evidence: Mapping[str, str]) -> None:
        self._ledger = ledger
        self._root = root
        self._evidence = evidence
        self._pieces: dict[str, set[str]] = {}

    def is_gone(self, family: str, module: str) -> bool:
        """A class that is not defined may only be in a module, or a script, that this run has no use for."""
        name = family.rpartition(".")[2]
        if module == "__main__":
            return not any(_defines(text, name) for text in self._scripts)
        if module in sys.modules:
            return True
        package = module.rpartition(".")[0]
        if package and not hasattr(sys.modules.get(package), "__path__"):
            return self._is_projects(module) and not any(_defines(text, name) for text in self._scripts)
        spec = find_spec(module)
        return spec is None or not _defines(_text_of(spec.origin or ""), name)

    def _is_projects(self, module: str) -> bool:
        top = module.partition(".")[0]
        spec = None if top in sys.modules else find_spec(top)
        places = (
            spec.submodule_search_locations if spec else namespace_of(sys.modules.get(top)).get("__path__")
        )
        return all(place.startswith(self._root) for place in places or ())

    @cached_property
    def _scripts(self) -> list[str]:
        """The project's Python files, and those beside the running script, but for that one."""
        main = path_of(namespace_of(sys.modules.get("__main__")))
        paths = set(map(str, Path(main).parent.glob("*.py"))) if main else set()
        for folder, inner, names in islice(os.walk(self._root), _MOST_FOLDERS):
            # Folders of dates or partitions are data.
            inner[:] = [
                name for name in inner if name[0].isalpha() and "=" not in name and name not in _NO_SCRIPTS
            ]
            paths.update(os.path.join(folder, name) for name in names if name.endswith(".py"))
        return [_text_of(path) for path in paths if path != main]

    def of(self, nodes: list[Node], code: CodePrint | None, gone: Sequence[str]) -> dict[Node, Predecessor]:
        """For missing tasks of one class. Of several classes that did a task's work, the most alike counts."""
        first = nodes[0]
        family, is_declared = first.traits.family, bool(first.task.may_have_side_effects)
        found: dict[Node, tuple[tuple[int, int], Predecessor]] = {}
        for old in gone:
            may_have_acted = self._evidence[old] != Evidence.HARMLESS
            if not (may_have_acted or is_declared or not all(map(is_local, first.addresses))):
                continue
            last = self._attempts.get(old, (0, 0))[1]
            if self._attempts.get(family, (last,))[0] < last:  # the two ran side by side
                continue
            is_latest = all(began <= last for name, (began, _) in self._attempts.items() if name != family)
            for node, record in self._same_work(nodes, old):
                likeness = self._likeness(node, code, record)
                is_same_load = _is_same_store(record.addresses, node.addresses)
                is_plausible = likeness or is_latest or node.ref.period is not None
                if is_same_load or (may_have_acted and is_plausible) or (is_declared and likeness):
                    has_acted = self._evidence.get(family, Evidence.HARMLESS) not in set(Evidence)
                    would_repeat = is_same_load or is_declared or has_acted or bool(code and code.driver)
                    if node not in found or found[node][0] < (likeness, last):
                        found[node] = (likeness, last), Predecessor(old, record, would_repeat)
        return {node: predecessor for node, (_, predecessor) in found.items()}

    @cached_property
    def _attempts(self) -> dict[str, tuple[int, int]]:
        """The numbers of each class's first and last."""
        rows = self._ledger.query_in(_CLASSES_BY_AGE, list(self._evidence))
        return {family: (first, last) for family, first, last in rows}

    def _same_work(self, nodes: list[Node], old: str) -> Iterator[tuple[Node, Record]]:
        """The edit may have added parameters or dropped some, so only those that both have must agree."""
        periods = [node.ref.period for node in nodes if node.ref.period is not None]
        span = (min(periods), max(periods) + 1) if periods else ()
        refs = self._ledger.family_references(old, *span)
        pairs = []
        for names in {tuple(ref.params) for ref in refs}:
            shared = [name for name in names if name in nodes[0].ref.params]
            if shared or periods or not (names or nodes[0].ref.params):
                keys = {
                    (r.period, *map(r.params.get, shared)): r.key for r in refs if tuple(r.params) == names
                }
                wanted = ((n, keys.get((n.ref.period, *map(n.ref.params.get, shared)))) for n in nodes)
                pairs += [(node, key) for node, key in wanted if key]
        records = self._ledger.records(list({key for _, key in pairs}))
        return ((node, records[key]) for node, key in pairs if records[key].origin != Origin.EXTERNAL)

    def _likeness(self, node: Node, code: CodePrint | None, record: Record) -> int:
        """How many requirements and pieces of code the two have in common."""
        shared = sum(source.key in record.inputs for source in sources_of(node.deps))
        if code and record.code:
            if record.code not in self._pieces:
                self._pieces[record.code] = set(self._ledger.code_parts(record.code).values())
            shared += len(self._pieces[record.code].intersection(code.parts.values()))
        return shared


def _is_same_store(before: Sequence[str], now: Sequence[str]) -> bool:
    """Both load one table, under markers of their own."""
    tables = {address.partition("#")[0] for address in before if "#" in address and not is_local(address)}
    return any(address.partition("#")[0] in tables for address in now)


def _defines(text: str, name: str) -> bool:
    return name in text and bool(
        re.search(rf"(?m)^\s*(?:class\s+{re.escape(name)}\b|{re.escape(name)}\s*=)", text)
    )


def _text_of(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""
