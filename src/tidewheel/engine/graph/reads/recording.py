"""Turns what an attempt was seen to read into what its record keeps."""

import os
from collections.abc import Collection, Sequence
from itertools import islice

from tidewheel._io import databases
from tidewheel._witness.reads import content
from tidewheel._witness.reads.files import pattern_in
from tidewheel._witness.reads.notes import (
    EVERY_VARIABLE,
    FILE,
    FOLDER,
    MEASURE,
    VARIABLE,
    Sighting,
)
from tidewheel.engine.code import CodePrint
from tidewheel.engine.graph.addresses import folders_above
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.reads.authorship import Author, Authorship, Precedent
from tidewheel.engine.graph.reads.declared import Declared, folder_of
from tidewheel.engine.graph.reads.picking import of_its_period, rule_for, up_to_its_period
from tidewheel.engine.graph.reads.present import CHANGED, DOUBTED, FILLED, SEEN, WRITTEN, Entry, Present
from tidewheel.engine.graph.reads.scope import Scope
from tidewheel.engine.ledger.rows import ReadKind

_MOST_IN_A_FOLDER = 1000
_SETTINGS = (".yaml", ".yml", ".toml")


class Recording:
    """`batch` are all the tasks whose work the attempt did."""

    def __init__(
        self, scope: Scope, present: Present, node: Node, batch: Sequence[Node], declared: Declared,
        wrote: Collection[str], began_ns: int, code: CodePrint | None, precedent: Precedent,
    ) -> None:  # fmt: skip
        self._scope = scope
        self._present = present
        self._node = node
        self._declared = declared
        self._began_ns = began_ns
        self._code = code
        self.wrote = {scope.address(path) for path in wrote if path[:1] != "\0"}
        self._authorship = Authorship(node, wrote, precedent)
        self._outputs, self._inputs = scope.outputs(batch), scope.inputs(batch)
        self._opened: set[str] = set()
        self.entries: dict[str, Entry] = {}
        self.saw_data = False

    def add(self, own: Sequence[Sighting], kept: Sequence[Sighting]) -> None:
        sightings = [*((s, True) for s in own), *((s, False) for s in kept)]
        logic = {sighting.name for sighting, _ in sightings if sighting.is_logic}
        for sighting, is_own in sightings:
            if sighting.kind == FILE:
                self._add(self._of_file(sighting._replace(is_logic=sighting.name in logic), is_own))
        for sighting, _ in sightings:
            if sighting.kind == FOLDER and sighting.is_guess:
                self._add_folder(sighting)
            elif sighting.kind == FOLDER:
                self._add(self._of_listing(sighting))
            elif sighting.kind == VARIABLE and sighting.name != EVERY_VARIABLE:
                self._add(self._of_variable(f"${sighting.name}"))
        measured = (sighting for sighting, _ in sightings if sighting.kind == MEASURE)
        for sighting in sorted(
            measured, key=lambda one: one.value != content.TIME
        ):  # which covers the size too
            if entry := self._of_measure(sighting):
                self.entries.setdefault(entry.name, entry)

    def _add(self, entry: Entry | None) -> None:
        """Of two versions that were read, the outdated one counts."""
        if entry and self.entries.setdefault(entry.name, entry).digest != entry.digest:
            self.entries[entry.name] = entry._replace(digest=CHANGED, stamp=entry.stamp * entry.is_listing)

    def _add_folder(self, sighting: Sighting) -> None:
        """A program was given it. It is read whole, or the task's dates in it, unless it is where results go."""
        scope, address = self._scope, self._scope.address(sighting.name)
        if address == "." or not self._counts(f"{address}/*", sighting):
            return
        paths = (os.path.join(inner, name) for inner, _, names in os.walk(sighting.name) for name in names)
        states = {path: content.state_of(path) for path in islice(paths, _MOST_IN_A_FOLDER + 1)}
        if not 0 < len(states) <= _MOST_IN_A_FOLDER or any(
            self.is_recent(state) or self._was_put_there(path) or scope.is_an_output(scope.address(path))
            for path, state in states.items()
        ):
            return
        for path in of_its_period(self._node.task, list(states)) or states:
            self._add(
                self._of_file(Sighting(FILE, path, states[path], is_logic=content.is_logic(path)), True)
            )
        pattern = pattern_in(sighting.name, "**/*")
        self._add(self._of_listing(Sighting(FOLDER, pattern, may_be_written=True)))

    def _was_put_there(self, path: str) -> bool:
        """A copy may keep the time of its original."""
        return os.path.exists(path) and os.stat(path).st_ctime_ns > self._began_ns

    def _counts(self, name: str, sighting: Sighting) -> bool:
        scope, is_listing = self._scope, sighting.kind == FOLDER
        if name in self._outputs or name in self._inputs or name in self.wrote:
            return False
        is_declared = self._declared.declares(name, is_listing)
        if not is_declared and (self._is_a_targets_store(sighting) or scope.is_noise(name)):
            return False
        if self._is_outside(name, is_listing) and not scope.counts_outside(name, sighting):
            self.saw_data |= sighting.is_direct or not scope.is_of_the_system(name)
            return False
        is_ignored = self._declared.ignores(name)
        self.saw_data |= is_ignored and not sighting.is_logic
        return not is_ignored

    def _is_outside(self, address: str, is_listing: bool = False) -> bool:
        return not (self._scope.holds(self._node, address) or self._declared.declares(address, is_listing))

    def _name_of(self, address: str, is_listing: bool = False) -> str:
        return self._scope.name_outside(address) if self._is_outside(address, is_listing) else address

    def _of_measure(self, sighting: Sighting) -> Entry | None:
        """Where the task reads the file as well, its content says more."""
        address = self._scope.address(sighting.name)
        if address in self._opened or self._declared.declares(address) or not self._counts(address, sighting):
            return None
        self.saw_data = True
        name, then, now = self._name_of(address), sighting.state, content.state_of(sighting.name)
        if then and not now:  # it took the file away
            return None
        if self.is_recent(now) and self._authorship.of(name, sighting, self.is_recent(then)) is Author.ITSELF:
            return None
        return Entry(ReadKind.FILE, name, content.measure_of(then, sighting.value), "", sighting.value)

    def _is_a_targets_store(self, sighting: Sighting) -> bool:
        """A target of the user's opened it, and the task has such a target as an input or an output."""
        cls = "" if sighting.is_logic else sighting.through
        return bool(cls) and (self._outputs.has_target_called(cls) or self._inputs.has_target_called(cls))

    def _of_variable(self, name: str) -> Entry | None:
        self.saw_data = True
        if self._declared.ignores(name) or (
            content.names_a_credential(name[1:]) and not self._declared.declares(name)
        ):
            return None
        salt = self._present.salt
        return Entry(ReadKind.VARIABLE, name, self._present.variable(name, salt), salt)

    def _of_file(self, sighting: Sighting, is_own: bool) -> Entry | None:
        address = self._scope.address(sighting.name)
        if sighting.is_guess and self._scope.is_an_output(address):
            return None
        self._opened.add(address)
        if not self._counts(address, sighting):
            return None
        path, then = self._scope.path(address), sighting.state
        now = content.state_of(path)
        is_output, is_outside = self._scope.is_an_output(address), self._is_outside(address)
        if is_outside and then and not now:  # it was scratch, or is on a worker's machine
            return None
        # Outside the project, YAML and TOML are mostly settings, which must not restate history unasked.
        is_logic = sighting.is_logic and not is_output and not (is_outside and address.endswith(_SETTINGS))
        kind = ReadKind.LOGIC if is_logic else ReadKind.FILE
        name, how = (
            self._scope.from_root(address) if is_outside and is_logic else self._name_of(address),
            SEEN,
        )
        if not is_logic:
            self.saw_data = True
            is_database = sighting.may_be_written and databases.kind_of(path)
            is_new = is_own and not is_output and self.is_recent(then)
            is_changed = sighting.may_be_written and now != then and (is_own or self.is_recent(now))
            author = self._authorship.of(name, sighting, is_new) if is_new or is_changed else None
            if author is Author.ITSELF:
                self.wrote.add(address)
                return Entry(kind, name, None, "", WRITTEN) if is_database else None
            if is_own and then and not now:  # it took the file away
                self.wrote.add(address)
                return None
            how = DOUBTED if author is Author.UNKNOWN else SEEN
            if is_database:
                if fillers := self._present.fillers(self._node, name):
                    return Entry(kind, name, fillers, "", FILLED)
                if is_changed:
                    return Entry(kind, name, CHANGED, "", how)
                return Entry(kind, name, *self._present.file(name), how)  # a connection sees it as it is
        digest, stamp = self._present.file(name)
        read = sighting.value or (digest if now == then else CHANGED if then else None)
        return Entry(kind, name, read, stamp if read == digest else "", how)

    def is_recent(self, state: content.State) -> bool:
        """Whether a file was written after the attempt began."""
        return max(state[1::2], default=0) > self._began_ns

    def _of_listing(self, sighting: Sighting) -> Entry | None:
        pattern = self._scope.pattern(sighting.name)
        if not self._counts(pattern, sighting):
            return None
        folder = folder_of(pattern)
        if sighting.may_be_written or any(address.startswith(folder) for address in self.wrote):
            names = self._present.listing(pattern)
        else:
            names = self._present.names(sighting.value)
        rule = "" if self._declared.declares(pattern, True) else self._names_that_count(folder, names)
        if rule is None:
            return None
        entry = Entry(ReadKind.FOLDER, self._name_of(pattern, True), None, rule)
        self.saw_data |= not entry.is_logic
        outputs = self._scope.outputs([self._node])
        return entry._replace(digest=self._present.digest_of_names(entry, names, outputs))

    def _names_that_count(self, folder: str, names: list[str]) -> str | None:
        """A rule, or None if it only looked for what it requires."""
        opened = {place for address in self._opened for place in (address, *folders_above(address))}
        picked = [name for name in names if name in opened and name not in self._outputs]
        if not picked:
            return ""
        is_all = len(picked) == len(names)
        inner = [name[len(folder) :] for name in picked]
        rule = rule_for(self._node.task, inner, is_all)
        if not rule and is_all and self._code and self._code.looks_at_period:
            rule = up_to_its_period(self._node.task, inner)
        return None if not rule and not is_all and all(name in self._inputs for name in picked) else rule
