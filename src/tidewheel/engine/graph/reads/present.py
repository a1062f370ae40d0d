"""How files, folders and variables stand now. Each is looked at once, until a task has run."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from tidewheel._core.redaction import without_url_passwords
from tidewheel._io.fingerprint import UNREAD, Probe, probe_path
from tidewheel._witness.reads import content
from tidewheel._witness.reads.files import matches
from tidewheel._witness.reads.variables import outside_value
from tidewheel.engine.graph.node import Node, sources_of
from tidewheel.engine.graph.reads.declared import Declared, folder_of
from tidewheel.engine.graph.reads.scope import Places, Scope
from tidewheel.engine.ledger.rows import ReadKind
from tidewheel.target import MARKER

SEEN, DECLARED, WRITTEN, FILLED = "", "declared", "written", "filled"
DOUBTED = "doubted"
CHANGED = "?"
"""In place of the fingerprint of what changed while it was read."""
_SINCE = "\t"
_MOST_ANCESTORS = 500


class Entry(NamedTuple):
    """A `Read`, with its fields named."""

    kind: str
    name: str
    digest: str | None
    stamp: str
    """A variable's salt. For a folder, the rule of picking.py for which names count."""
    how: str = SEEN
    """Or only DECLARED; or a database that was WRITTEN by this task, or FILLED by those that it requires.

    Or only asked for its SIZE or TIME. Or DOUBTED: it changed while a program of the task's may have been writing it.
    """

    @property
    def is_listing(self) -> bool:
        return self.kind == ReadKind.FOLDER

    @property
    def is_logic(self) -> bool:
        return self.kind == ReadKind.LOGIC or (self.is_listing and content.is_logic(self.name))

    def differs_from(self, now: "Entry", declared: Declared) -> bool:
        if self.digest == now.digest or not self.is_listing or CHANGED in (self.digest, now.digest):
            return self.digest != now.digest
        groups = {*(self.digest or "").split()} ^ {*(now.digest or "").split()}
        return not all(declared.ignores(self.name + group.partition("=")[0]) for group in groups)

    def with_stamp_of(self, now: "Entry") -> "Entry":
        """Still changed, but with no need to read the file again to know it."""
        is_file = self.kind in (ReadKind.FILE, ReadKind.LOGIC) and self.how != FILLED
        return self._replace(stamp=f"{now.stamp}{_SINCE}{now.digest}") if is_file and now.digest else self


class Present:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._files: dict[str, Probe] = {}
        self._checked: set[str] = set()
        self._listings: dict[str, list[str]] = {}
        self._variables: dict[tuple[str, str], str] = {}
        self.salt = os.urandom(6).hex()

    def look_again(self) -> None:
        if self._checked or self._listings:
            self._checked, self._listings = set(), {}

    def of(self, entry: Entry, node: Node) -> Entry:
        digest, stamp = entry.digest, entry.stamp
        if entry.how == FILLED:
            digest = self.fillers(node, entry.name) or digest
        elif entry.kind == ReadKind.VARIABLE:
            digest = self.variable(entry.name, stamp)
        elif entry.is_listing:
            outputs = self._scope.outputs([node])
            digest = self.digest_of_names(entry, self.listing(entry.name), outputs)
        elif entry.how in (content.SIZE, content.TIME):
            digest = content.measure_of(content.state_of(self._scope.path(entry.name)), entry.how)
        elif entry.how != WRITTEN:
            stamp, has_moved_on, since = stamp.partition(_SINCE)
            digest, stamp = self.file(entry.name, (since if has_moved_on else digest, stamp))
        if not digest and entry.how != DECLARED and self._scope.is_temporary(node, entry.name):
            return entry  # the system clears that folder
        return entry if (digest, stamp) == entry[2:4] else entry._replace(digest=digest, stamp=stamp)

    def file(self, address: str, recorded: Probe = (None, "")) -> Probe:
        if address not in self._checked:
            path = self._scope.path(address)
            known = self._files.get(address, recorded)
            try:
                digest, stamp = probe_path(path, *known, enter=False)
            except OSError:
                digest, stamp = UNREAD, ""
            if digest and (digest, stamp) != known:
                meaning = content.digest_of(path) if content.is_read_for_meaning(path) else None
                digest = meaning or digest.removeprefix(MARKER)
            self._files[address] = digest, stamp
            self._checked.add(address)
        return self._files[address]

    def listing(self, pattern: str) -> list[str]:
        if pattern not in self._listings:
            self._listings[pattern] = self.names(matches(self._scope.absolute_pattern(pattern)))
        return self._listings[pattern]

    def names(self, paths: Iterable[str]) -> list[str]:
        return sorted(name for name in map(self._scope.address, paths) if not self._scope.is_noise(name))

    def digest_of_names(self, entry: Entry, names: list[str], outputs: Places) -> str:
        """A hash for each ending, so that `untracked` can later leave out those of one kind."""
        from tidewheel.engine.graph.reads.picking import passes

        start, by_ending = len(folder_of(self._scope.whole(entry.name))), defaultdict(list)
        movable = start if entry.name.startswith("../") else 0
        for name in names:
            if passes(name[start:], entry.stamp) and name not in outputs:
                ending = re.search(r"(?:\.[A-Za-z]\w{0,9})?$", name)
                by_ending[ending[0] if ending else ""].append(name[movable:])
        hashes = {ending: xxh3_64_hexdigest("\0".join(group).encode()) for ending, group in by_ending.items()}
        return " ".join(f"{ending}={digest}" for ending, digest in sorted(hashes.items()))

    def variable(self, name: str, salt: str) -> str | None:
        """So short a hash fits many values, and so gives none of them away."""
        value = outside_value(name[1:])
        if value is None:
            return None
        if (value, salt) not in self._variables:
            from hashlib import sha256

            text = salt + without_url_passwords(value)
            self._variables[value, salt] = sha256(text.encode(errors="replace")).hexdigest()[:8]
        return self._variables[value, salt]

    @staticmethod
    def fillers(node: Node, database: str) -> str | None:
        """A hash of the attempts by which the nearest tasks upstream wrote to a database. None if none did."""
        tokens, pending = [], list(sources_of(node.deps))
        met = set(pending)
        for source in pending:
            record = source.record
            if record and any(read[1] == database and read[4] == WRITTEN for read in record.reads):
                tokens.append(record.token)
            elif len(met) < _MOST_ANCESTORS:
                pending += (more := [dep for dep in source.deps if dep not in met])
                met.update(more)
        return xxh3_64_hexdigest(" ".join(sorted(tokens)).encode()) if tokens else None
