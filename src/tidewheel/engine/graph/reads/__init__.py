"""What a task read without requiring it, as its record has it and as it is now. See docs/reads.md."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tidewheel._core.lazy_attribute import lazy_attribute
from tidewheel._core.settings import Settings
from tidewheel._core.struct import Struct
from tidewheel._witness.reads import content
from tidewheel._witness.reads.notes import (
    CONFIG,
    DATA_AS_PATHS,
    EVERY_VARIABLE,
    FILE,
    VARIABLE,
    Seen,
    Sighting,
)
from tidewheel._witness.reads.variables import counts
from tidewheel.engine.code import CodeIndex
from tidewheel.engine.graph.addresses import Addresses
from tidewheel.engine.graph.node import Node
from tidewheel.engine.graph.ownership import Ownership
from tidewheel.engine.graph.reads.declared import Declarations, Declared, is_pattern
from tidewheel.engine.graph.reads.present import CHANGED, DECLARED, FILLED, Entry, Present
from tidewheel.engine.graph.reads.scope import Scope
from tidewheel.engine.graph.traits import Traits
from tidewheel.engine.ledger import Ledger
from tidewheel.engine.ledger.rows import Origin, Read, ReadKind

if TYPE_CHECKING:
    from tidewheel.engine.code.spelled import LogicFiles
    from tidewheel.engine.code.unseen import Unseen
    from tidewheel.engine.graph.reads.blame import Blame

ConfigReads = Mapping[tuple[str, str, str], str]


class ChangedRead(Struct):
    kind: ReadKind
    name: str
    """As `also_reads` and `untracked` would have it."""
    is_declared: bool


class Recorded(Struct):
    reads: Sequence[Read]
    read_nothing_else: bool
    """No data or variable at all, outside the project either."""
    config: ConfigReads
    """The values that it uses, though they were read at import or into a cache."""


_NOTHING_READ = Recorded((), True, {})
_NOTHING_SEEN = Seen()
_LOGIC, _ANY = (True,), (True, False)
"""Which changes are accepted, by whether they are of logic."""


class Reads:
    def __init__(
        self, settings: Settings, addresses: Addresses, ownership: Ownership, code: CodeIndex, ledger: Ledger
    ) -> None:
        self._code = code
        self._ledger = ledger
        self._latest: dict[Traits, Sequence[Read]] = {}
        self._scope = Scope(settings, addresses, ownership)
        self._present = Present(self._scope)
        self._declarations = Declarations(settings)
        self._settings = settings
        self._reading_nothing: set[Traits] = set()
        """The classes whose tasks read only what their own attempts are seen to."""
        self._declaring_nothing: set[Traits] = set()

    # These two read syntax, which a run with nothing to do has no need of.

    @lazy_attribute
    def _blame(self) -> "Blame":
        from tidewheel.engine.graph.reads.blame import Blame

        return Blame(self._code, self._scope)

    @lazy_attribute
    def _logic_files(self) -> "LogicFiles":
        from tidewheel.engine.code.spelled import LogicFiles

        return LogicFiles(self._settings.root, self._settings.root_dir)

    def _names_logic(self, node: Node) -> bool:
        from tidewheel.engine.code.spelled import names_logic

        return names_logic(self._code.fingerprint(node.traits.cls))

    def take_in(self, seen: Seen | None) -> None:
        """Of every attempt whose `run()` succeeded, before `of_attempt`."""
        if self._blame.take_in(seen.kept if seen else ()):
            self._reading_nothing.clear()
        self._present.look_again()

    def of_attempt(self, node: Node, seen: Seen | None, batch: Sequence[Node], began_ns: int) -> Recorded:
        if seen is None and node.traits in self._reading_nothing:
            return _NOTHING_READ
        declared, kept = self._declarations.of(node), self._blame.used_by(node)
        own, wrote, _ = seen or _NOTHING_SEEN
        if unseen := self._blame.unseen(node):
            own = [*own, *self._suspected(node, unseen, own)]
        if own and (DATA_AS_PATHS in wrote or (unseen and unseen.may_take_paths_from_data)):
            from tidewheel.engine.graph.reads.guessing import files_named_in

            own = [*own, *files_named_in(own, self._scope.path("."))]
        if not (kept or declared.also_reads) and (not own or self._scope.are_required(node, own)):
            if not unseen and self._blame.has_nothing_for(node) and self._declarations.are_fixed(node):
                self._reading_nothing.add(node.traits)
            return _NOTHING_READ
        from tidewheel.engine.graph.reads.recording import Recording

        code = self._code.fingerprint(node.traits.cls)
        recording = Recording(
            self._scope, self._present, node, batch, declared, wrote, began_ns, code, self._precedent
        )
        if any(sighting.name == EVERY_VARIABLE for sighting in (*own, *kept)):
            from tidewheel.engine.graph.reads.guessing import variables_named

            own = [*own, *variables_named(self._blame.reach(node), [*own, *kept])]
        recording.add(own, kept)
        entries = recording.entries
        for entry in self._declared_entries(node, declared):
            if entry.name not in entries and entry.name not in recording.wrote:
                recording.saw_data |= not entry.is_logic
                is_file = entry.kind in (ReadKind.FILE, ReadKind.LOGIC)
                is_in_doubt = is_file and recording.is_recent(content.state_of(self._scope.path(entry.name)))
                entries[entry.name] = entry._replace(digest=CHANGED, stamp="") if is_in_doubt else entry
        config = {_place(s.name): s.value for s in (*own, *kept) if s.kind == CONFIG}
        reads = self._latest[node.traits] = [list(entry) for entry in entries.values()] or ()
        return Recorded(reads, not recording.saw_data, config)

    def _precedent(self, node: Node) -> Sequence[Read] | None:
        if node.traits in self._latest:
            return self._latest[node.traits]
        from tidewheel.engine.ledger.lookups import latest_recorded

        records = self._ledger.records(
            [ref.key for ref in latest_recorded(self._ledger, node.traits.family, 1)]
        )
        return next(
            (r.reads for r in records.values() if r.origin == Origin.RAN and r.made is not None), None
        )

    def _suspected(self, node: Node, unseen: "Unseen", seen: Sequence[Sighting]) -> Iterator[Sighting]:
        yield from (Sighting(VARIABLE, name) for name in unseen.variables if counts(name))
        paths = [argument.path(node.task) for argument in unseen.arguments]
        if any(
            not path and argument.is_opaque for path, argument in zip(paths, unseen.arguments, strict=True)
        ):
            from tidewheel.engine.graph.reads.guessing import files_guessed

            yield from files_guessed(self._blame.reach(node), node.task, self._scope.path("."), seen)
        if unseen.calls_helpers:
            paths += [self._scope.path(entry.name) for entry in self._spelled(node)]
        for path in paths:
            if path and os.path.isfile(path):
                yield Sighting(FILE, path, content.state_of(path), is_logic=content.is_logic(path))

    def changed(self, node: Node) -> Sequence[ChangedRead]:
        if node.record is None or not node.record.reads:
            return ()
        declared, found = self._declarations.of(node), []
        for entry in _entries(node, declared):
            if not declared.ignores(entry.name) and entry.differs_from(
                self._present.of(entry, node), declared
            ):
                is_declared = entry.how == FILLED or declared.declares(entry.name, entry.is_listing)
                address = self._scope.whole(entry.name)
                if address in self._scope.inputs([node]) or address in self._scope.outputs([node]):
                    continue
                if is_declared or not (entry.is_logic and self._has_code_version(node)):
                    kind = ReadKind.LOGIC if entry.is_logic else ReadKind(entry.kind)
                    found.append(ChangedRead(kind, entry.name, is_declared))
        return found

    def are_as_recorded(self, node: Node) -> bool:
        """Nothing changed, and `as_they_are` would give what the record has."""
        record = node.record
        if record is None or node.is_external:
            return True
        if not record.reads and record.made is not None and node.traits in self._declaring_nothing:
            return True
        if not record.reads and (record.made is not None or not self._names_logic(node)):
            declares = bool(self._declarations.of(node).also_reads)
            if not declares and self._declarations.are_fixed(node):
                self._declaring_nothing.add(node.traits)
            return not declares
        return self._renewed(node, _ANY, record.made is None and not record.reads) is record.reads

    def as_they_are(self, node: Node, only_logic: bool = False) -> Sequence[Read]:
        """For a task that is adopted or accepted."""
        record = node.record
        is_unseen = record is None or (record.made is None and not record.reads)
        if record and not is_unseen and (code := self._code.fingerprint(node.traits.cls)):
            is_unseen = record.code is None or not code.matches(record.code)
        return self._renewed(node, _LOGIC if only_logic else _ANY, is_unseen)

    def when_fresh(self, node: Node) -> Sequence[Read]:
        """With new stamps and declarations. A change that is not reported stays one, should the policy change."""
        record = node.record
        return self._renewed(node, (), record is None or (record.made is None and not record.reads))

    def _renewed(self, node: Node, accepted: Collection[bool], is_unseen: bool) -> Sequence[Read]:
        """`is_unseen` if this code was never watched making the task's result."""
        recorded = node.record.reads if node.record else ()
        if node.is_external:
            return recorded
        declared, entries = self._declarations.of(node), {}
        for entry in _entries(node, declared):
            now = entry if declared.ignores(entry.name) else self._present.of(entry, node)
            entries[entry.name] = (
                now if now.digest == entry.digest or entry.is_logic in accepted else entry.with_stamp_of(now)
            )
        for entry in (*self._declared_entries(node, declared), *(self._spelled(node) if is_unseen else ())):
            if not declared.ignores(entry.name):
                entries.setdefault(entry.name, entry)
        reads = [list(entry) for entry in entries.values()]
        return recorded if reads == list(recorded) else reads

    def _has_code_version(self, node: Node) -> bool:
        code = self._code.fingerprint(node.traits.cls)
        return code is not None and "code_version" in code.parts

    def _declared_entries(self, node: Node, declared: Declared) -> Iterator[Entry]:
        if not declared.also_reads:
            return
        scope, present = self._scope, self._present
        outputs, inputs = scope.outputs([node]), scope.inputs([node])
        for name in declared.also_reads:
            if name[0] == "$":
                if not is_pattern(name) and not declared.ignores(name):
                    salt = present.salt
                    yield Entry(ReadKind.VARIABLE, name, present.variable(name, salt), salt, DECLARED)
                continue
            path, files = scope.path(name), [name]
            if not os.path.isfile(path) and (is_pattern(name) or os.path.isdir(path)):
                pattern = f"{name}/**/*" if os.path.isdir(path) else name
                yield present.of(Entry(ReadKind.FOLDER, pattern, None, "", DECLARED), node)
                files = present.listing(pattern)
            for file in files:
                if file not in outputs and file not in inputs and not declared.ignores(file):
                    is_logic = content.is_logic(file) and not scope.is_an_output(file)
                    yield Entry(
                        ReadKind.LOGIC if is_logic else ReadKind.FILE, file, *present.file(file), DECLARED
                    )

    def _spelled(self, node: Node) -> Iterator[Entry]:
        """The logic files that its code names."""
        if not self._names_logic(node):
            return
        scope = self._scope
        for path in self._logic_files.named_by(self._blame.reach(node), node.task):
            address = scope.address(path)
            if not (
                scope.is_noise(address) or address in scope.inputs([node]) or scope.is_an_output(address)
            ):
                yield Entry(ReadKind.LOGIC, address, *self._present.file(address))


def _entries(node: Node, declared: Declared) -> Iterator[Entry]:
    """Those of its record, but for a declaration that has been taken back."""
    for read in node.record.reads if node.record else ():
        entry = Entry(*read)
        if entry.how != DECLARED or declared.declares(entry.name, entry.is_listing):
            yield entry


def _place(name: str) -> tuple[str, str, str]:
    module, rest = name.split(" ", 1)
    family, parameter = rest.rsplit(" ", 1)
    return module, family, parameter
