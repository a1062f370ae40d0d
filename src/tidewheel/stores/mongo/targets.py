"""Targets in MongoDB: a collection, and one field of one document."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, starmap, zip_longest
from operator import eq
from typing import Any, Self

from xxhash import xxh3_64_hexdigest

from tidewheel.errors import StoreError, UsageError, import_extra
from tidewheel.running import current_attempt, ensure_may_publish, untrusted
from tidewheel.stores.before_commit import check_before_commit, uncommitted
from tidewheel.stores.mongo.edits import STATISTICS, Seen, Statistics, edits
from tidewheel.stores.mongo.rules import Rules, copy_collection, passing_over, resume_validation
from tidewheel.stores.mongo.server import MongoServer, cause_of
from tidewheel.target import MARKER, Target, fingerprint_bytes, is_flag

STAGING_PREFIX = "tw_tmp."
TRASH_PREFIX = "tw_trash."
DOCUMENTS_PER_CALL = 1000
_NO_SUCH_COLLECTION = 26
_MOST_LOOKS = 10
_SIZES_PER_CALL = 200  # a pipeline has 1,000 stages at most
_LONGEST_KEPT_NAME = 32  # characters of up to four bytes; with its database, a name may have 255 bytes


class MongoTarget(Target):
    """`mongo_client` is a URL or a MongoClient. `index` is Luigi's word for the database."""

    def __init__(self, mongo_client: Any, index: str, collection: str) -> None:
        for name in (index, collection):
            if not isinstance(name, str) or not name:
                raise UsageError(f"{name!r} cannot be the name of a MongoDB database or collection.")
        self.server = MongoServer(mongo_client)
        self.database = index
        self.collection = collection

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address()!r})"

    def address(self) -> str:
        return f"{self.server.address}/{self.database}/{self.collection}"

    def get_index(self) -> Any:
        """PyMongo's database object."""
        with self.server.client() as client:
            return client[self.database]

    def get_collection(self) -> Any:
        return self.get_index()[self._visible_name()]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self.server.database(self.database) as database:
            yield database[self._visible_name()]

    def _visible_name(self) -> str:
        """For the checks of a load, that of the collection which is about to take its place."""
        return str(uncommitted((self.server, self.database, self.collection)) or self.collection)


class MongoCollectionTarget(MongoTarget):
    """A whole collection, which belongs to one task. Its trash is a renamed or copied collection."""

    compare_documents = True
    """Whether to read the documents after any write, to notice an edit that keeps their number."""
    _version = ""
    """Set if this is a slot in the trash."""

    def _named(self, collection: str) -> "MongoCollectionTarget":
        other = MongoCollectionTarget(self.server.connection, self.database, collection)
        other.compare_documents = self.compare_documents
        return other

    @classmethod
    def _by_database(cls, targets: Sequence[Self]) -> dict[tuple[MongoServer, str], list[str]]:
        groups = defaultdict(list)
        for target in targets:
            groups[target.server, target.database].append(target.collection)
        return groups

    @classmethod
    def _listings(cls, targets: Sequence[Self]) -> list[Any]:
        """What the server says of each collection, or None."""
        found = {}
        for (server, database), names in cls._by_database(targets).items():
            with server.database(database) as opened:
                for listing in opened.list_collections(filter={"name": {"$in": names}}):
                    found[server, database, listing["name"]] = listing
        return [found.get((target.server, target.database, target.collection)) for target in targets]

    def exists(self) -> bool:
        return self._visible_name() != self.collection or self.exists_many([self])[0]

    @classmethod
    def exists_many(cls, targets: Sequence[Self]) -> list[bool]:
        return [listing is not None for listing in cls._listings(targets)]

    def fingerprint(self) -> str | None:
        return self.fingerprint_many([self])[0]

    @classmethod
    def fingerprint_many(cls, targets: Sequence[Self]) -> list[str | None]:
        """The id that a collection gets when it is made and keeps when renamed, its size, and any edit."""
        for _ in range(_MOST_LOOKS):  # another run may move one between the two questions
            listings = cls._listings(targets)
            ids = [listing and listing.get("info", {}).get("uuid") for listing in listings]  # a view has none
            sizes = cls._sizes([target for target, uuid in zip(targets, ids, strict=True) if uuid])
            if sizes is not None:
                break
        else:
            raise StoreError(
                f"MongoDB at {targets[0].server.address} lists a collection that it then cannot count. "
                "Try again when nothing else drops or renames collections."
            )
        marks: list[str | None] = [listing and MARKER for listing in listings]
        watched: dict[tuple[MongoServer, str], dict[int, Seen]] = defaultdict(dict)
        for index, (target, uuid) in enumerate(zip(targets, ids, strict=True)):
            if uuid:
                statistics = sizes[target.server, f"{target.database}.{target.collection}"]
                seen = Seen(target.collection, getattr(uuid, "bytes", uuid).hex(), statistics)
                marks[index] = f"{seen.id}:{statistics.size}"
                if target.compare_documents:
                    watched[target.server, target.database][index] = seen
        for (server, database), group in watched.items():
            checksums = edits(server, database, [*group.values()])
            for index, seen in group.items():
                if seen.collection in checksums:
                    marks[index] = f"{marks[index]}:{checksums[seen.collection]}"
        return marks

    @classmethod
    def _sizes(cls, targets: Sequence[Self]) -> dict[tuple[MongoServer, str], Statistics] | None:
        """By server and full name, from the server's statistics. None if a collection is gone."""
        sizes: dict[tuple[MongoServer, str], Statistics] = defaultdict(Statistics)
        for (server, database), repeated in cls._by_database(targets).items():
            names = list(set(repeated))
            for start in range(0, len(names), _SIZES_PER_CALL):
                first, *others = names[start : start + _SIZES_PER_CALL]
                stages = STATISTICS + [
                    {"$unionWith": {"coll": name, "pipeline": STATISTICS}} for name in others
                ]
                shards = None
                with server.database(database) as opened, passing_over(_NO_SUCH_COLLECTION):
                    shards = list(opened[first].aggregate(stages))
                if shards is None:
                    return None
                for shard in shards:
                    sizes[server, shard["ns"]] = sizes[server, shard["ns"]].with_shard(shard)
        return sizes

    def read(self) -> int:
        """The number of documents, as in Luigi."""
        with self._opened() as collection:
            return int(collection.count_documents({}))

    def write(
        self,
        documents: Iterable[Mapping[str, Any]],
        indexes: Iterable[Any] = (),
        origin: Callable[[int], str] = lambda position: f"document {position + 1}",
    ) -> None:
        """Fill and index a collection aside, with this one's validator and indexes, then put it in its place.

        Each index is an `IndexModel`, or its keys. `origin` names a recent document that the server refuses.
        """
        with self._staged() as staging:
            with staging._opened() as collection:
                model = import_extra("pymongo", "mongo").IndexModel
                models = [index if isinstance(index, model) else model(index) for index in indexes]
                rules = Rules.of(collection.database[self._predecessor(collection.database)])
                rules.create(collection)
            pending, done = map(dict, untrusted(documents)), 0
            while batch := list(islice(pending, DOCUMENTS_PER_CALL)):
                with staging._opened() as collection:
                    try:
                        collection.insert_many(batch)
                    except import_extra("pymongo.errors", "mongo").BulkWriteError as error:
                        for refusal in error.details["writeErrors"]:
                            raise ValueError(
                                f"{origin(done + refusal['index'])}: {cause_of(error)}"
                            ) from None
                        raise
                done += len(batch)
            with staging._opened() as collection:
                rules.build_indexes(collection, models)
            place = self.server, self.database, self.collection
            check_before_commit(self, place, staging.collection, "self.output().get_collection()")

    def _predecessor(self, database: Any) -> str:
        """The name of the collection that is being replaced, which the running attempt may have put aside."""
        attempt = current_attempt()
        if attempt is None or self.exists():
            return self.collection
        pattern = rf"^{re.escape(TRASH_PREFIX + attempt.name)}-[^.]*\.{re.escape(self._kept_name())}$"
        return str(
            next(iter(database.list_collection_names(filter={"name": {"$regex": pattern}})), self.collection)
        )

    @contextmanager
    def _staged(self, owner: str = "") -> Iterator["MongoCollectionTarget"]:
        attempt = current_attempt()
        staging = self._named(f"{STAGING_PREFIX}{attempt.name if attempt else owner}~{os.urandom(6).hex()}")
        try:
            yield staging
            ensure_may_publish()
            staging.move_to(self)
        except BaseException:
            with suppress(StoreError):  # the next run drops it
                staging.remove()
            raise

    def remove(self) -> None:
        with self._opened() as collection:
            collection.drop()

    def _kept_name(self) -> str:
        name = self.collection
        if len(name) > _LONGEST_KEPT_NAME:
            return f"{name[:_LONGEST_KEPT_NAME]}~{xxh3_64_hexdigest(name.encode())}"
        return name

    def trash_slot(self, version: str) -> "MongoCollectionTarget":
        slot = self._named(f"{TRASH_PREFIX}{version}.{self._kept_name()}")
        slot._version = version
        return slot

    def move_to(self, destination: Any) -> None:
        with self._opened() as collection:
            collection.rename(destination.collection, dropTarget=True)
            if self._version:
                resume_validation(collection.database[destination.collection])

    def copy_to(self, destination: Any) -> None:
        # A version's name starts with its attempt's, so what a kill leaves of the copy is found.
        with (
            destination._staged(destination._version or self._version) as staging,
            self._opened() as collection,
        ):
            copy_collection(collection, collection.database[staging.collection])
        if self._version:
            with destination._opened() as collection:
                resume_validation(collection)

    def has_same_content(self, slot: Any) -> bool:
        """A copy has an id of its own, so the documents are read."""
        if not all(self.exists_many([self, slot])):
            return False
        with self._opened() as own, slot._opened() as kept:
            if Rules.of(own) != Rules.of(kept):
                return False
            raw = import_extra("bson.raw_bson", "mongo").DEFAULT_RAW_BSON_OPTIONS
            ours, theirs = (
                each.with_options(codec_options=raw).find(sort=[("_id", 1)]) for each in (own, kept)
            )
            with ours, theirs:
                return all(starmap(eq, zip_longest(ours, theirs)))

    def foreign_content(self, written: str | None) -> str | None:
        if not (self.replaces_itself and written and ":" in written):
            return None
        then, now = written.split(":"), (self.fingerprint() or "").split(":")
        if now[0] != then[0] or (added := int(now[1]) - int(then[1])) < 0:
            return None
        if not added:
            return "edited documents" if self.compare_documents and now != then else None
        return f"{added} document{'s' if added > 1 else ''}"

    @classmethod
    def discard_temporaries(cls, targets: Sequence[Self], attempts: Collection[str]) -> None:
        starts = tuple(f"{STAGING_PREFIX}{attempt}{end}" for attempt in attempts for end in "~-")
        for server, database in cls._by_database(targets):
            with server.database(database) as opened:
                for name in opened.list_collection_names():
                    if name.startswith(starts):
                        opened.drop_collection(name)


class MongoCellTarget(MongoTarget):
    """The value at a dotted path of one document. It exists unless it is absent or null."""

    replaces_itself = True

    def __init__(self, mongo_client: Any, index: str, collection: str, document_id: Any, path: str) -> None:
        super().__init__(mongo_client, index, collection)
        if not all(part and not part.startswith("$") for part in path.split(".")):
            raise UsageError(f"{path!r} is not the path of a field. Write it as 'prices.mean'.")
        self.document_id = document_id
        self.path = path

    def address(self) -> str:
        return f"{super().address()}#{self.document_id!r}.{self.path}"

    def exists(self) -> bool:
        return self.read() is not None

    def read(self) -> Any:
        with self._opened() as collection:
            return self._value(collection.find_one({"_id": {"$eq": self.document_id}}, [self._field()]))

    def write(self, value: Any) -> None:
        ensure_may_publish()
        with self._opened() as collection:
            collection.update_one(
                {"_id": {"$eq": self.document_id}}, {"$set": {self.path: value}}, upsert=True
            )

    def _field(self) -> str:
        return self.path.partition(".")[0]

    def _value(self, found: Any) -> Any:
        for part in self.path.split("."):
            if isinstance(found, list) and part.isdecimal() and int(part) < len(found):
                found = found[int(part)]
            else:
                found = found.get(part) if isinstance(found, Mapping) else None
        return found

    @classmethod
    def _read_many(cls, targets: Sequence[Self]) -> list[Any]:
        # Other ids, such as times, may come back unequal to the value that found them.
        batched = (str, int, import_extra("bson", "mongo").ObjectId)
        groups: dict[tuple[MongoServer, str, str], list[int]] = defaultdict(list)
        values = {}
        for index, target in enumerate(targets):
            if type(target.document_id) in batched:
                groups[target.server, target.database, target.collection].append(index)
            else:
                values[index] = target.read()
        for indexes in groups.values():
            for start in range(0, len(indexes), DOCUMENTS_PER_CALL):
                cells = {index: targets[index] for index in indexes[start : start + DOCUMENTS_PER_CALL]}
                wanted = {"_id": {"$in": [cell.document_id for cell in cells.values()]}}
                with targets[indexes[0]]._opened() as collection:
                    cursor = collection.find(wanted, list({cell._field() for cell in cells.values()}))
                    found = {document["_id"]: document for document in cursor}
                values.update(
                    {index: cell._value(found.get(cell.document_id)) for index, cell in cells.items()}
                )
        return [values[index] for index in range(len(targets))]

    @classmethod
    def exists_many(cls, targets: Sequence[Self]) -> list[bool]:
        return [value is not None for value in cls._read_many(targets)]

    def fingerprint(self) -> str | None:
        return self._fingerprint(self.read())

    @classmethod
    def fingerprint_many(cls, targets: Sequence[Self]) -> list[str | None]:
        return [
            target._fingerprint(value) for target, value in zip(targets, cls._read_many(targets), strict=True)
        ]

    def _fingerprint(self, value: Any) -> str | None:
        if value is None:
            return None
        with self._opened() as collection:
            encoded = import_extra("bson", "mongo").encode(
                {"value": value}, codec_options=collection.codec_options
            )
        mere_flag = value is True or (isinstance(value, str) and is_flag(value.encode()))
        return (MARKER if mere_flag else "") + fingerprint_bytes(encoded)
