"""One notice: all the news of one run or one check, in words."""

import socket
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tidewheel.operations.notify.troubles import Kind, News, Phase, Trouble
from tidewheel.operations.summary import counted

_MOST_SHOWN = 10
_MOST_LISTED = 100
_PREFIXES = {Phase.STARTED: "", Phase.LASTS: "still: ", Phase.OVER: "resolved: "}
_WORDS: dict[str, Callable[[int], str]] = {
    Kind.FAILED: lambda n: f"{counted(n)} failed",
    Kind.HELD: lambda n: f"{counted(n)} held",
    Kind.WAITING: lambda n: f"{counted(n)} waiting",
    Kind.UNDONE: lambda n: f"{counted(n)} left undone",
    Kind.BROKEN: lambda n: "the run could not go on",
    Kind.LATE: lambda n: f"{counted(n, 'period')} late",
    Kind.GAP: lambda n: counted(n, "gap"),
    Kind.JOB: lambda n: f"{counted(n, 'job')} in trouble",
    Kind.UNWATCHED: lambda n: "lateness cannot be checked",
}


class Occasion(NamedTuple):
    """The run or check that has the news."""

    command: str
    run: str | None = None
    exit_status: int | None = None
    summary: str = ""
    failures: Sequence[dict[str, str]] = ()


class Notice(NamedTuple):
    """Its fields are those of the webhook's JSON."""

    subject: str
    project: str
    time: str
    command: str
    run: str | None
    exit_status: int | None
    summary: str
    failures: Sequence[dict[str, str]]
    troubles: Sequence[dict[str, Any]]

    @property
    def lines(self) -> list[str]:
        lines = []
        for one in self.troubles[:_MOST_SHOWN]:
            since = "" if one["phase"] == Phase.STARTED else f", since {one['since']}"
            what = f"{one['subject']}. {one['detail']}" if one["phase"] == Phase.OVER else one["detail"]
            line = f"{_PREFIXES[one['phase']]}{one['kind']}{since}: {what}"
            lines.append(line.rstrip().replace("\n", "\n  "))
        return lines + ["and more"] * (len(self.troubles) > _MOST_SHOWN)

    @property
    def text(self) -> str:
        head = f"{self.subject}\n{self.command.strip()}, at {self.time}"
        failures = (f"{failure['task']}\n{failure['error']}" for failure in self.failures)
        return "\n\n".join(filter(None, [head, "\n".join(self.lines), self.summary, *failures]))


def compose(
    news: Sequence[News], occasion: Occasion, project: str, now: float, shown: Callable[[float], str],
    clean: Callable[[str], str],
) -> Notice:  # fmt: skip
    news = sorted(news, key=lambda one: list(Phase).index(one.phase))
    parts = [
        _PREFIXES[phase] + _tally(troubles)
        for phase in Phase
        if (troubles := [one.trouble for one in news if one.phase is phase])
    ]
    subject = " ".join(clean(f"[tidewheel] {project} on {socket.gethostname()}: {'; '.join(parts)}").split())
    troubles_told = [
        {
            "phase": phase,
            "kind": trouble.kind,
            "subject": clean(trouble.subject),
            "since": shown(trouble.since),
            "detail": clean(trouble.detail),
        }
        for phase, trouble in news[:_MOST_LISTED]
    ]
    failures = [{key: clean(text) for key, text in one.items()} for one in occasion.failures[:_MOST_SHOWN]]
    return Notice(
        subject, clean(project), shown(now), clean(occasion.command), occasion.run, occasion.exit_status,
        clean(occasion.summary), failures, troubles_told,
    )  # fmt: skip


def _tally(troubles: Sequence[Trouble]) -> str:
    counts: Counter[str] = Counter()
    for trouble in troubles:
        counts[trouble.kind] += trouble.size
    return ", ".join(_WORDS[kind](count) for kind, count in counts.items())
