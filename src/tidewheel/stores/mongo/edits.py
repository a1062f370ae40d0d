"""Notices edits that leave a collection's id and size as they were, by a checksum of its documents.

Ledgers hold fingerprints of the id and size alone. Such a one stands for the documents as they were first seen
with that id and size, so only a checksum that differs from the first is added to it.
"""

import os
import sqlite3
from calendar import timegm
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from xxhash import xxh3_64

from tidewheel._core.settings import current_settings
from tidewheel.errors import StoreError
from tidewheel.stores.mongo.server import MongoServer

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS firsts (fingerprint TEXT PRIMARY KEY, checksum TEXT);
    CREATE TABLE IF NOT EXISTS latest (id TEXT PRIMARY KEY, activity TEXT, since REAL, at REAL, checksum TEXT);
"""
_LONGEST_TRANSACTION = 60  # seconds, for which a write may be counted and not yet seen
_STORAGE_WRITES = {  # the counters' names vary with the version
    "$filter": {
        "input": {"$objectToArray": "$storageStats.wiredTiger.cursor"},
        "cond": {"$regexMatch": {"input": "$$this.k", "regex": "insert|update|modify|remove"}},
    }
}
# The first kind misses what $merge writes, and the second starts again when the server closes an idle file.
_ACTIVITY = [
    *(f"$latencyStats.{kind}.{what}" for kind in ("writes", "transactions") for what in ("ops", "latency")),
    {"$map": {"input": _STORAGE_WRITES, "in": "$$this.v"}},
    "$storageStats.wiredTiger.block-manager.file bytes available for reuse",
    *("$storageStats.size", "$storageStats.storageSize", "$host"),
]
STATISTICS: list[Any] = [
    {"$collStats": {"count": {}, "latencyStats": {}, "storageStats": {}}},
    {"$project": {"ns": 1, "count": 1, "localTime": 1, "activity": _ACTIVITY}},
]
"""A pipeline that gives a collection's, for each shard."""


class Statistics(NamedTuple):
    size: int = 0
    writes: str = ""
    """Changes with every write, until the server restarts."""
    time: float = 0
    """By the server's clock."""

    def with_shard(self, shard: Mapping[str, Any]) -> "Statistics":
        counters = [*self.writes.split(), str(shard["activity"]).replace(" ", "")]
        time = timegm(shard["localTime"].utctimetuple())
        return Statistics(self.size + shard["count"], " ".join(sorted(counters)), time)


class Seen(NamedTuple):
    collection: str
    id: str
    statistics: Statistics


def edits(server: MongoServer, database: str, collections: Sequence[Seen]) -> dict[str, str]:
    """The checksum of each that is no longer as it was first seen. Only those that were written to are read."""
    found: dict[str, str] = {}
    # SQLite makes no folder, so outside a project that has run there is nothing to compare with.
    path = os.path.join(current_settings().state_dir, "mongodb.sqlite")
    if not os.path.isdir(os.path.dirname(path)):
        return found
    with server.database(database) as opened, closing(_connect(path)) as notes:
        process = (
            opened.command("isMaster").get("topologyVersion", {}).get("processId") or os.urandom(8).hex()
        )
        for seen in collections:
            checksum = _checksum(notes, opened[seen.collection], seen, f"{process} {seen.statistics[:2]}")
            plain = f"{seen.id}:{seen.statistics.size}"
            first = notes.execute("SELECT checksum FROM firsts WHERE fingerprint = ?", (plain,)).fetchone()
            if first is None:
                _note(notes, "INSERT OR IGNORE INTO firsts VALUES (?, ?)", plain, checksum)
            elif first[0] != checksum:
                found[seen.collection] = checksum
    return found


def _connect(path: str) -> sqlite3.Connection:
    if not os.path.exists(path):
        with suppress(OSError):  # SQLite would keep a group from writing, whatever the umask
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o666))
    is_usable = os.access(path, os.W_OK) or (os.path.exists(path) and os.path.getsize(path))
    notes = sqlite3.connect(path if is_usable else ":memory:", timeout=60, isolation_level=None)
    try:
        notes.executescript(_SCHEMA)
    except sqlite3.DatabaseError as error:
        notes.close()
        raise StoreError(f"{path} cannot be read: {error}. Delete it, and it is made again.") from None
    return notes


def _note(notes: sqlite3.Connection, statement: str, *values: object) -> None:
    with suppress(sqlite3.OperationalError):  # someone who may only read the project can still plan
        notes.execute(statement, values)


def _checksum(notes: sqlite3.Connection, collection: Any, seen: Seen, activity: str) -> str:
    query = "SELECT since, at, checksum FROM latest WHERE id = ? AND activity = ?"
    now = seen.statistics.time
    since, at, known = notes.execute(query, (seen.id, activity)).fetchone() or (now, now, "")
    if known and at - since > _LONGEST_TRANSACTION:
        return str(known)
    digest = xxh3_64()
    with collection.find_raw_batches(sort=[("_id", 1)]) as batches:
        for batch in batches:
            digest.update(batch)
    checksum = digest.hexdigest()
    _note(notes, "REPLACE INTO latest VALUES (?, ?, ?, ?, ?)", seen.id, activity, since, now, checksum)
    return checksum
