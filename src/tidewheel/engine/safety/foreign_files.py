"""Files in an output folder that its task was never seen to write.

They were there when it was adopted, or appeared during an attempt. A program or compiled code writes unseen too,
so such a file counts as someone else's only if the task's other results have none of that name.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from xxhash import xxh32_hexdigest

from tidewheel._io import strangers
from tidewheel._io.atomic import entry_at
from tidewheel._witness.reads.notes import MAY_WRITE
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.outputs import Output
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger import lookups
from tidewheel.engine.ledger.rows import Note, Noted, Origin
from tidewheel.local_target import LocalTarget
from tidewheel.running import PUBLISHED
from tidewheel.target import Target

SAMPLE = 10
_MOST_NOTED, _ALL = 100, "all"


def notes_on(
    graph: Graph, node: Node, output: Output, wrote: Collection[str], said: Mapping[str, Any]
) -> list[Noted]:
    """After an attempt that was seen to write the paths `wrote`."""
    real = os.path.realpath(graph.addresses.path(output.address))
    unseen = strangers.without_parts(strangers.lasting_names(real, unseen_files(real, wrote, said)))
    return [(node.addresses[output.position], Note.UNSEEN, _as_text(unseen))] if unseen else []


def unseen_files(real: str, wrote: Collection[str], said: Mapping[str, Any]) -> list[str]:
    own = {entry_at(path) if os.path.isabs(path) else path for path in wrote}  # the others are marks
    published = {entry_at(k.removeprefix(PUBLISHED)): at for k, at in said.items() if k.startswith(PUBLISHED)}

    def is_own(path: str) -> bool:
        if path in own or MAY_WRITE + path in own:
            return True
        above = path
        while above != real:
            above = os.path.dirname(above)
            if above in published:
                return bool(os.lstat(path).st_ctime_ns <= published[above])
            if above in own and MAY_WRITE + above not in own:  # it moved that folder there
                return True
        return False

    files = (os.path.join(inner, name) for inner, _, names in os.walk(real) for name in names)
    return [path for path in files if not is_own(path)]


def _as_text(names: Collection[str]) -> str:
    """A digest for each, since a note is a key of the ledger and must stay short."""
    return " ".join(sorted(map(_digest, names))) if len(names) <= _MOST_NOTED else _ALL


def _digest(name: str) -> str:
    return xxh32_hexdigest(os.fsencode(name))


def _unaccounted(graph: Graph, node: Node, output: Output, folder: Target) -> set[str]:
    if not isinstance(folder, LocalTarget) or output.position >= len(node.addresses):
        return set()
    if node.record is None or node.record.origin != Origin.RAN:
        return strangers.names_in(folder.path)
    return noted_unseen(graph, node.addresses[output.position], folder.path)


def noted_unseen(graph: Graph, address: str, folder: str) -> set[str]:
    noted = " ".join(graph.records.noted(address, Note.UNSEEN)).split()
    names = strangers.without_parts(strangers.names_in(folder)) if noted else set()
    return names if _ALL in noted else {name for name in names if _digest(name) in noted}


def are_lost(graph: Graph, node: Node, output: Output, old: Target, new: Target) -> bool:
    """When `new` takes the place of `old`. Either may be in the trash."""
    names = strangers.without_parts(found := _unaccounted(graph, node, output, old))
    if not found or not isinstance(new, LocalTarget):
        return bool(names)
    usual = strangers.names_in(new.path)
    return bool((found if found & usual else names) - usual)


class Siblings:
    """For when nothing takes a folder's place: those of the class's other tasks tell what it writes."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._samples: dict[tuple[str, int], dict[str, set[str]]] = {}

    def lack_files_of(self, node: Node, output: Output) -> bool:
        names = undated(strangers.without_parts(_unaccounted(self._graph, node, output, output.target)))
        if not names:
            return False
        sample = self._sample(node.traits.family, output.position)
        others = [found for address, found in sample.items() if address != node.addresses[output.position]]
        counts = Counter(name for found in others for name in found)
        return any(2 * counts[name] <= len(others) for name in names)

    def _sample(self, family: str, position: int) -> dict[str, set[str]]:
        """Taken before the first of them is moved."""
        if (family, position) not in self._samples:
            graph = self._graph
            keys = [ref.key for ref in lookups.latest_recorded(graph.ledger, family, SAMPLE)]
            lists = [record.addresses for record in graph.ledger.records(keys).values()]
            named = (
                n.addresses for n in graph.nodes.values() if n.traits.family == family and n.seen.complete
            )
            lists += islice(named, SAMPLE)
            addresses = {a for each in lists for a in each[position : position + 1] if is_local(a)}
            found = {a: undated(strangers.names_in(graph.addresses.path(a))) for a in addresses}
            self._samples[family, position] = {address: names for address, names in found.items() if names}
        return self._samples[family, position]


def undated(names: Collection[str]) -> set[str]:
    return {re.sub(r"\d+", "0", name) for name in names}
