"""What the ledger stores. Each of these is kept as a JSON list, so the order of fields is the format."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import repeat, starmap
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from tidewheel._core.renames import current_name

_MANY = 64


class Origin(StrEnum):
    """How a record came to be."""

    RAN = "ran"
    ADOPTED = "adopted"
    BOUNDARY = "boundary"
    EXTERNAL = "external"


class Mark(StrEnum):
    """On a task, until it succeeds or is accepted."""

    FORCED = "forced"
    UNFINISHED = "unfinished"
    """What is at its outputs is not a finished attempt's. The task is incomplete."""
    DOUBTFUL = "doubtful"
    """An attempt left an output that cannot be undone. The task is held."""
    KILLED = "killed"
    """It may have side effects, and was killed midway. The task is held, whatever its policy."""


class Evidence(StrEnum):
    """What is known of a class. Any other stored value is the side effect that it was seen to have."""

    ONLY_ADOPTED = "adopted"
    UNWATCHED = "unwatched"
    """It ran only under a release that saw too little to call it harmless."""
    HARMLESS = "harmless"


class Mode(StrEnum):
    """What the engine does with an output before an attempt."""

    MOVE = "move"
    COPY = "copy"
    """It stays for `run()` to see, with a copy in the trash."""
    SWAP = "swap"
    """It replaces itself in one step. A copy goes to the trash, if the store has one."""
    DROP = "drop"
    """Removable, in a store with no trash."""
    STAY = "stay"
    """Cannot be removed."""
    KEEP = "keep"
    """Not the task's to move."""
    LINK = "link"
    """A link, which stays while the file behind it is rebuilt."""
    RETURN = "return"
    """Listed again, since `restore` brings a version there. In place of a fingerprint the intent tells which."""


_KEEP = Mode.KEEP


class Note(StrEnum):
    """What a task had to do with an address. These end when an attempt finds nothing there."""

    FOUND = "found"
    """It wrote there, and so did another task or someone before it."""
    SHARE = "share"
    """What it added there has only been added to since."""
    EDITED = "edited"
    """Its record has bytes that someone else put there."""
    LINK = "link"
    """The link that is there is its work."""
    UNSEEN = "unseen"
    """The folder has files that its task was not seen to write. In place of a task this tells which."""
    REWORKED = "reworked"
    """A reader has edited it. In place of a task this has the fingerprints after and before, on two lines."""


class Removal(StrEnum):
    """How a version came to be in the trash."""

    REPLACED = "replaced"
    CLEANED = "cleaned"
    UNFINISHED = "unfinished"
    GROWN = "added to"
    """A shared database. Only the latest few such copies are kept."""


class ReadKind(StrEnum):
    """What a task read without requiring it."""

    LOGIC = "logic"
    """A file that counts as code."""
    FILE = "file"
    FOLDER = "folder"
    """The names in it."""
    VARIABLE = "variable"


class Marked(NamedTuple):
    mark: str
    place: str = ""
    """The addresses that it is about, one a line. With none, it holds wherever the task writes."""

    def applies_at(self, addresses: Sequence[str]) -> bool:
        return not self.place or not addresses or not set(self.place.split("\n")).isdisjoint(addresses)


Read = Sequence[Any]
"""A `ReadKind`, a name, a fingerprint, a stamp, and how it came to be there."""
Noted = tuple[str, str, str | None]
"""An address, a `Note` and a task. With no task, all such notes on the address end."""


class TaskRef(NamedTuple):
    """Enough to make a task again."""

    key: str
    module: str
    family: str
    params: dict[str, str]
    period: float | None

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={text}' for name, text in self.params.items())})"


class Record(NamedTuple):
    """The state in which a task last finished, or was adopted or accepted."""

    origin: str
    code: str | None
    token: str
    """Names the attempt, so that a flag counts as changed at every run."""
    inputs: dict[str, str | None]
    addresses: list[str]
    digests: list[str | None]
    stamps: list[str]
    config: Sequence[Sequence[str]] = ()
    """Module, family, name and hashed value of each `Config` value that was read, then the value if it may be shown."""
    yields: Sequence[Sequence[Any]] = ()
    """A `TaskRef` for each yielded task."""
    yield_inputs: dict[str, str | None] | None = None
    changed: bool = False
    """The outputs have replaced different ones, so a dependant with no record is not adopted."""
    retired: bool = False
    in_place: bool = False
    """Its run rewrote an output that is also its input."""
    reads: Sequence[Read] = ()
    only_computed: bool = False
    """Its run read nothing but its inputs and its code, and had no side effect."""
    made: float | None = None
    """When its attempt began, or it was adopted or accepted. Format 1 does not have it."""
    is_provisional: bool = False
    """It, or something that it was built on, was made before its period's data had settled."""
    checks: str | None = None
    """The fingerprint of the `verify` methods that were last run on these outputs."""
    rejection: str | None = None
    """Why they failed."""


class Intent(NamedTuple):
    """An attempt that a run may make, on record before anything moves."""

    name: str
    ref: TaskRef
    addresses: list[str]
    modes: list[str]
    before: list[str | None]
    """Each output's fingerprint, or where a link leads; None if nothing was there."""
    started: float | None = None
    has_side_effects: bool = False
    """Its class says so. It is then claimed only as it starts, so a lost journal cannot hide that start."""
    only_checks: bool = False

    def mark_after_kill(self, mark: Mark | None) -> Mark | None:
        """`mark` is what its outputs call for."""
        if self.only_checks:
            return None
        if not self.has_side_effects:
            return mark
        return Mark.DOUBTFUL if mark else Mark.KILLED

    @property
    def written(self) -> list[str]:
        """The addresses that are the task's own."""
        if _KEEP not in self.modes:
            return self.addresses
        return [
            address for address, mode in zip(self.addresses, self.modes, strict=True) if mode != Mode.KEEP
        ]


class Version(NamedTuple):
    """Outputs in the trash."""

    name: str
    ref: TaskRef
    created: float
    why: str
    places: list[tuple[int, str, str]]
    """For each output kept: its position among the task's outputs, its address, and its slot's."""
    is_foreign: bool = False
    """It may hold what no task wrote, so it never expires."""

    @property
    def addresses(self) -> list[str]:
        return [address for _, address, _ in self.places]

    @property
    def is_unrecorded(self) -> bool:
        """Such bytes are announced when they are moved."""
        return self.is_foreign or self.why == Removal.UNFINISHED


class Entry(NamedTuple):
    """An attempt, or an accept, clean or restore, with all that it changes in the ledger."""

    name: str
    ref: TaskRef
    outcome: str
    started: float
    seconds: float | None
    addresses: list[str]
    detail: dict[str, Any]
    """Any of: reasons, error, note, worker, status, url."""
    record: Record | None = None
    mark: str | None = None
    evidence: str | None = None
    versions: Sequence[Version] = ()
    notes: Sequence[Noted] = ()

    @property
    def run(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def marked(self) -> Marked | None:
        return Marked(self.mark, "\n".join(self.addresses)) if self.mark else None


class Claim(NamedTuple):
    """A run's locks: it writes the outputs of `intents`, reads `reads` and holds `resources`."""

    intents: list[Intent]
    reads: list[str]
    resources: dict[str, float]
    checkout: Sequence[str] | None = None
    """With intents: the project's root, from which their relative addresses start, and its state folder."""


def place_of(addresses: Sequence[str]) -> str:
    """One name for where a task writes, whatever the order and the number of its outputs."""
    return xxh3_64_hexdigest("\n".join(sorted(addresses)).encode()) if addresses else ""


def load_records(rows: Sequence[Sequence[Any]]) -> Iterable[Record]:
    """By the column, so that a great many are quick to make, and share what they have in common."""
    if len(rows) < _MANY or set(map(len, rows)) != {len(Record._fields)}:
        return starmap(Record, rows)
    columns: dict[str, Any] = dict(zip(Record._fields, zip(*rows, strict=True), strict=True))
    for name in ("origin", "code"):
        columns[name] = map({}.setdefault, columns[name], columns[name])
    for name in ("config", "yields", "reads"):
        if not any(columns[name]):
            columns[name] = repeat(())
    return map(tuple.__new__, repeat(Record), zip(*columns.values(), strict=False))


def load_intent(fields: Sequence[Any]) -> Intent:
    return Intent(fields[0], TaskRef(*fields[1]), *fields[2:])


def load_version(fields: Sequence[Any]) -> Version:
    key, module, family, *more = fields[1]
    return Version(fields[0], TaskRef(key, module, current_name(family), *more), *fields[2:])


def load_entry(fields: Sequence[Any]) -> Entry:
    entry = Entry(*fields)
    versions: Sequence[Any] = entry.versions or ()
    if versions and isinstance(versions[0], str):  # a journal may also have one version, not in a list
        versions = [versions]
    return entry._replace(
        ref=TaskRef(*entry.ref),
        record=Record(*entry.record) if entry.record else None,
        versions=list(map(load_version, versions)),
    )
