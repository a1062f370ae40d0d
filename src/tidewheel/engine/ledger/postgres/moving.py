"""Moves a project's SQLite ledger into PostgreSQL, once.

In one transaction of the server's, and while nobody else has the file open, all of it is copied and the file is
sealed. Then the transaction commits, and the state folder's note is changed. Both ledgers get a receipt, which
tells after a kill whether the copy must be made again. A sealed file is never written to, by any release.
"""

import os
import random
import sqlite3
from collections.abc import Mapping

from tidewheel import clock
from tidewheel.engine.ledger import memos
from tidewheel.engine.ledger.base import Ledger
from tidewheel.engine.ledger.carrying import carry
from tidewheel.engine.ledger.postgres.ledger import PostgresLedger
from tidewheel.engine.ledger.schema import RECEIPTS, SEALED
from tidewheel.engine.ledger.sqlite import SqliteLedger
from tidewheel.engine.ledger.whereabouts import Whereabouts
from tidewheel.errors import LedgerError, UsageError


class _InUse(Exception):
    pass


class _Leaving(SqliteLedger):
    """It opens although it is sealed. Unless `read_only`, only if nobody else has it open, and then nobody can."""

    def _prepare(self, read_only: bool) -> None:
        if not read_only:
            try:
                self._db.executescript(
                    "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT"
                )
            except sqlite3.Error as error:
                if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise _InUse(f"a run or another program has {self.name} open") from None
                raise self._explain(error) from None
        super()._prepare(read_only)

    def _refuse_sealed(self) -> None:
        pass

    def _refuse_place(self, folder: str) -> None:
        """A project may have gone to a network file system first, where no run can use this file."""

    def seal(self, receipt: Mapping[str, str]) -> None:
        with self.transaction():
            memos.remember(self, RECEIPTS, receipt)
            self.query(f"PRAGMA user_version = {SEALED}")


class _Preview(SqliteLedger):
    """What the move would give, in memory."""

    def __init__(self, *ledgers: Ledger) -> None:
        super().__init__("", read_only=True)
        self.name = ledgers[0].name
        self._states: dict[str, tuple[bool, list[str]]] = {}
        with self.transaction(durable=False):
            for ledger in ledgers:
                for run in carry(ledger, self):
                    self._states[run] = ledger.is_alive(run), ledger.read_journal(run)

    def is_alive(self, run: str) -> bool:
        return run in self._states and self._states[run][0]

    def read_journal(self, run: str) -> list[str]:
        return self._states[run][1]


def as_if_moved(path: str, target: PostgresLedger, whereabouts: Whereabouts) -> Ledger:
    """For a command that only reads, and so moves nothing. Whichever ledger is not given back is closed."""
    source = _Leaving(path, read_only=True)
    try:
        if _has_arrived(source, target, whereabouts):
            source.close()
            return target
        if target.exists and target.query("SELECT 1 FROM records UNION ALL SELECT 1 FROM attempts LIMIT 1"):
            with source, target:
                _require_home(source, target)
                preview = _Preview(target, source)
                preview.is_home = target.is_home
                return preview
    except BaseException:
        source.close()
        raise
    target.close()
    return source


def move(path: str, target: PostgresLedger, whereabouts: Whereabouts) -> None:
    deadline = clock.monotonic() + target.brief_patience
    while True:
        try:
            with target.transaction(), _Leaving(path, read_only=False) as source:
                if not _has_arrived(source, target, whereabouts):
                    _copy(source, target)
            return
        except _InUse as cause:
            if clock.monotonic() > deadline:
                raise LedgerError(
                    f"The ledger cannot be moved to {target.name} yet, since {cause}. Nothing was changed. "
                    "Try again when that has ended."
                ) from None
            clock.sleep(random.Random().uniform(0.02, 0.2))


def _has_arrived(source: Ledger, target: PostgresLedger, whereabouts: Whereabouts) -> bool:
    receipts = memos.recall(source, RECEIPTS)
    if receipts and target.exists and memos.recall(target, RECEIPTS, list(receipts)):
        return True
    if elsewhere := set(receipts.values()) - {target.name}:
        raise UsageError(
            f"This project's ledger has moved to {elsewhere.pop()}, and {target.name} does not have it. Correct "
            f"'ledger' and 'ledger_schema'. {whereabouts.to_forget(source.name)}"
        )
    return False


def _copy(source: _Leaving, target: PostgresLedger) -> None:
    # The workers of a killed run may outlive it. A run on the server would not notice that records have changed.
    for run in (*filter(source.is_alive, source.claims()), *target.other_runs()):
        raise _InUse(f"run {run} is at work")
    source.verify()
    _require_home(source, target)
    for run in carry(source, target):
        target.add_journal(run, source.read_journal(run))
    receipt = {next(iter(memos.recall(source, RECEIPTS)), os.urandom(16).hex()): target.name}
    memos.remember(target, RECEIPTS, receipt)
    source.seal(receipt)


def _require_home(source: Ledger, target: PostgresLedger) -> None:
    """What another folder knows of its local files is not true of those at home."""
    if target.is_home:
        return
    addresses = [
        *(
            address
            for (address,) in source.query(
                "SELECT address FROM owners WHERE address NOT LIKE '%://%' LIMIT 1"
            )
        ),
        *(slot for version in source.versions() for _, _, slot in version.places),
        *(
            address
            for claim in source.claims().values()
            for intent in claim.intents
            for address in intent.addresses
        ),
    ]
    if any("://" not in address for address in addresses):
        target.settle_here(
            f"This folder's own ledger, {source.name}, describes local files, so it cannot join that one. Give it a "
            "ledger_schema of its own. Or move that file away, and this folder joins without its history."
        )
