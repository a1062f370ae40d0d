"""Where a run on a PostgreSQL ledger keeps its journal.

A line must be safe from a kill before the attempt goes on, which on the server takes a round trip. But only a host
that has the home folder can settle an attempt at local files. So when many of those are claimed at once, their lines
go to a file in that folder alone. The file then has every line of the claim, and the server has the others too.
"""

import os

from tidewheel.engine.ledger.journal import attempt_in
from tidewheel.engine.ledger.journal_files import JournalFiles
from tidewheel.engine.ledger.postgres.connection import Link
from tidewheel.engine.ledger.postgres.session import Session
from tidewheel.engine.ledger.rows import Claim
from tidewheel.errors import LedgerError

_MANY = 16  # the attempts of a smaller claim may be slow, and other hosts should see them start
_APPEND = """
INSERT INTO journal SELECT run, ?, ?, ? FROM sessions, set_config('synchronous_commit', 'off', true) WHERE name = ?
ON CONFLICT (run, number, pid) DO UPDATE SET line = excluded.line RETURNING 1
"""


class OwnJournal:
    def __init__(self, run: str, files: JournalFiles, link: Link, session: Session) -> None:
        self.run = run
        self.lines: list[str] = []
        """Those that the server has."""
        self._files, self._link, self._session = files, link, session
        self._pid = os.getpid()
        self._stored = (0, 0)
        """Through which connection, and how many."""
        self._at_home: set[str] = set()
        """The attempts whose lines the server does not get."""

    def expect(self, claim: Claim | None) -> None:
        """The claim of a run in the home folder."""
        names = {
            intent.name
            for intent in (claim.intents if claim else ())
            if intent.started is None and intent.addresses and "://" not in "".join(intent.addresses)
        }
        self._at_home = set()
        if len(names) > _MANY:
            try:
                self._files.open(self.run)
            except OSError as error:
                raise _unwritable(error) from None
            self._at_home = names

    def file(self, line: str) -> bool:
        """Whether that is all that the line needs."""
        if not self._at_home:
            return False
        try:
            self._files.append(self.run, line)
        except OSError as error:
            raise _unwritable(error) from None
        return attempt_in(line) in self._at_home

    def send(self, line: str) -> None:
        self.lines.append(line)
        self._link.persist(self._store)

    def _store(self) -> None:
        """Lines are not flushed to the server's disk, so after a crash of the server all are sent again."""
        link, session = self._link, self._session
        if self._pid == os.getpid():
            session.confirm()
        generation, stored = self._stored
        for number in range(
            stored if link.is_open() and generation == link.generation else 0, len(self.lines)
        ):
            if not link.execute(_APPEND, (number, os.getpid(), self.lines[number], session.name)):
                raise session.declared_dead()
        self._stored = (link.generation, len(self.lines))

    def forget_sent(self) -> bool:
        """Whether there were any."""
        had_lines, self.lines, self._stored = bool(self.lines), [], (0, 0)
        return had_lines


def joined(filed: list[str], sent: list[str]) -> list[str]:
    """After a power loss the file may lack its end."""
    known = set(filed)
    return [*filed, *(line for line in sent if line not in known)]


def _unwritable(error: OSError) -> LedgerError:
    return LedgerError(
        f"The run's journal in the state folder cannot be written: {error}. If the disk is full, free some space."
    )
