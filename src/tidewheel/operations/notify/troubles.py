"""The troubles that people have been told of, and what there is to tell when they change."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from tidewheel.engine.ledger import Ledger, memos

_TOPIC = "troubles"
_DAY = 86400.0
_EARLY_SECONDS = 1800.0  # or a daily job that ends sooner than yesterday would skip a day
_REMINDED_UNSEEN = 8 * _DAY  # long enough for a weekly job; after that nobody runs the task any more
_REMEMBERED_UNSEEN = 100 * _DAY


class Kind(StrEnum):
    FAILED = "failed"
    HELD = "held"
    WAITING = "waiting"
    UNDONE = "undone"
    """It failed, was held or waited, and its job has moved on to later periods."""
    BROKEN = "broken"
    """A run could not go on."""
    LATE = "late"
    GAP = "gap"
    JOB = "job"
    UNWATCHED = "unwatched"
    """Lateness cannot be checked."""


_MET_BY_RUNS = (Kind.FAILED, Kind.HELD, Kind.WAITING, Kind.UNDONE, Kind.BROKEN)


class Phase(StrEnum):
    STARTED = "started"
    LASTS = "lasts"
    OVER = "over"


def digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="backslashreplace"))


class Trouble(NamedTuple):
    """Of tasks, it takes in all that differ only in their period, so a job for `today` keeps one from day to day."""

    kind: str
    subject: str
    detail: str
    members: Mapping[str, Any] = {}
    """By task or command, whatever tells that it is over."""
    size: int = 1
    """How many tasks or periods."""
    owners: Sequence[str] = ()
    since: float = 0.0
    seen: float = 0.0
    told: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.kind} {digest(self.subject)}"


class News(NamedTuple):
    phase: Phase
    trouble: Trouble


class Troubles:
    """Read from the ledger, revised, and then stored in the same transaction."""

    def __init__(self, ledger: Ledger, now: float) -> None:
        self.ledger = ledger
        self.now = now
        self._stored = {name: Trouble(**fields) for name, fields in memos.recall(ledger, _TOPIC).items()}
        self._open = dict(self._stored)
        self._met: set[str] = set()
        self.news: list[News] = []
        self._once: list[tuple[str, Sequence[str]]] = []

    def of_kind(self, *kinds: str) -> list[Trouble]:
        return [trouble for trouble in self._open.values() if trouble.kind in kinds]

    def get(self, name: str) -> Trouble | None:
        return self._open.get(name)

    def meet(self, trouble: Trouble) -> None:
        known = self._open.get(trouble.name)
        since, told = (known.since, known.told) if known else (self.now, self.now)
        self._open[trouble.name] = trouble = trouble._replace(since=since, seen=self.now, told=told)
        self._met.add(trouble.name)
        if not known:
            self.news.append(News(Phase.STARTED, trouble))

    def amend(self, trouble: Trouble) -> None:
        self._open[trouble.name] = trouble

    def drop(self, trouble: Trouble) -> None:
        """It goes on as another, so nobody is told that it is over."""
        del self._open[trouble.name]

    def end(self, trouble: Trouble, remark: str = "") -> None:
        self.drop(trouble)
        self.news.append(News(Phase.OVER, trouble._replace(detail=remark)))

    def set_all(self, kind: Kind, found: Sequence[Trouble], unknown: Collection[str] = ()) -> None:
        """These are all that there are of the kind, but nothing is known of the subjects in `unknown`."""
        names = {trouble.name for trouble in found}
        for trouble in self.of_kind(kind):
            if trouble.name not in names and trouble.subject not in unknown:
                self.end(trouble)
        for trouble in found:
            self.meet(trouble)

    def untold(self, topic: str, keys: Sequence[str]) -> set[str]:
        told = {key for of, some in self._once if of == topic for key in some}
        return set(keys) - told - memos.recall(self.ledger, topic, keys).keys()

    def tell_once(self, trouble: Trouble, topic: str, keys: Sequence[str]) -> None:
        """For what has no end."""
        self._once.append((topic, keys))
        self.news.append(News(Phase.STARTED, trouble._replace(since=self.now)))

    def remind(self, is_polling: bool) -> None:
        """One who `is_polling` will soon be back, and so reminds no one early."""
        for name, trouble in list(self._open.items()):
            is_met, unseen = name in self._met, self.now - trouble.seen
            may_last = is_met or (trouble.kind in _MET_BY_RUNS and unseen < _REMINDED_UNSEEN)
            wait = _DAY - (_EARLY_SECONDS if is_met and not is_polling else 0)
            if unseen > _REMEMBERED_UNSEEN:
                del self._open[name]
            elif may_last and abs(self.now - trouble.told) >= wait:  # a clock that was set back too
                self._open[name] = trouble._replace(told=self.now)
                self.news.append(News(Phase.LASTS, trouble))

    @property
    def has_changed(self) -> bool:
        return bool(self.news) or self._open != self._stored

    def store(self) -> None:
        memos.forget(self.ledger, _TOPIC, list(self._stored.keys() - self._open.keys()))
        changed = {name: one._asdict() for name, one in self._open.items() if one != self._stored.get(name)}
        memos.remember(self.ledger, _TOPIC, changed)
        for topic, keys in self._once:
            memos.remember(self.ledger, topic, dict.fromkeys(keys, self.now))
