"""Luigi's S3 and GCS targets: version tags for fingerprints, and the trash of tidewheel's own targets."""

import os
import posixpath
from abc import abstractmethod
from base64 import b64encode
from collections.abc import Collection, Sequence
from typing import Any, Self
from weakref import WeakSet

from tidewheel.kinds.luigi_adapter.clients import Borrowed, BorrowedGcs, BorrowedS3, ObjectFileSystem
from tidewheel.kinds.luigi_adapter.remote_files import Files
from tidewheel.running import LUIGI_TEMPORARY
from tidewheel.stores.files import publishing, slots, trees
from tidewheel.stores.files.object_store import HADOOP_FOLDER
from tidewheel.stores.files.store import Entry, Store, below
from tidewheel.stores.files.targets import RemoteTarget
from tidewheel.target import LONGEST_FLAG, Target, fingerprint_bytes, fingerprint_listing


class _OldSlot(RemoteTarget):
    """Version 0.1 sealed none of these. It put a file beside one that was being filled or emptied."""

    @property
    def _partial(self) -> RemoteTarget:
        return self.at(self.path + ".partial")

    def has_remains(self) -> bool:
        return self.fs.exists(self.path) and not self.fs.exists(self._partial.path)

    def move_to(self, destination: Any) -> None:
        self.copy_to(destination)
        self.drop_slot()

    def drop_slot(self) -> None:
        with self.fs.asking("remove", self._partial.path) as (store, partial):
            if self.fs.exists(self.path):
                store.put_empty(partial)
                self.remove()
            trees.delete_if_there(store, partial)


class _Objects(Files):
    """One object, or all under a prefix. Luigi's own `move` and `remove` take a folder's marker for the folder."""

    def __init__(self, real: Any) -> None:
        super().__init__(real)
        if getattr(real, "flag", None) not in (None, "_SUCCESS") and self.path.endswith("/"):
            self.path += real.flag  # a folder with flags of several names is not any one task's

    @abstractmethod
    def _borrowed(self) -> Borrowed: ...

    def _tag(self, store: Store, file: Entry) -> str:
        return file.tag

    @property
    def _ours(self) -> RemoteTarget:
        target = RemoteTarget(self.path)
        target.fs = ObjectFileSystem(borrowed=self._borrowed())
        return target

    def has_remains(self) -> bool:
        return self._ours.fs.look(self.path) is not None

    def fingerprint(self) -> str | None:
        fs = self._ours.fs
        found = fs.look(self.path)
        with fs.asking("look at", self.path) as (store, key):

            def mark(file: Entry) -> str:
                is_tiny = file.size <= LONGEST_FLAG
                return fingerprint_bytes(store.read_whole(file)) if is_tiny else self._tag(store, file)

            files = [f for f in (found.files if found else ()) if not f.key.endswith(("/", HADOOP_FOLDER))]
            marks = [(file.key[len(key) :], mark(file)) for file in files]
        return marks[0][1] if len(marks) == 1 and not marks[0][0] else fingerprint_listing(marks)

    def can_remove(self) -> bool:
        return bool(self.fs._path_to_bucket_and_key(self.path)[1].rstrip("/"))

    def remove(self) -> None:
        if self.has_remains():
            self._ours.remove()

    def trash_slot(self, version: str) -> RemoteTarget | None:
        return self._ours.trash_slot(version) if self.can_remove() else None

    def other_trash_slots(self, version: str) -> Sequence[Target]:
        if not self.can_remove():
            return []
        ours, old = self._ours, _OldSlot(slots.old_slot(version, self.path.rstrip("/")))
        old.fs = ours.fs
        return [old, *(slot for slot in ours.other_trash_slots(version) if slot.path != old.path)]

    def why_not_keepable(self) -> str | None:
        return self._ours.why_not_keepable()

    def has_same_content(self, slot: Any) -> bool:
        return self._ours.has_same_content(slot)

    def copy_to(self, destination: Any) -> None:
        self._ours.copy_to(destination)

    def move_to(self, destination: Any) -> None:
        self._ours.move_to(destination)

    @classmethod
    def discard_temporaries(cls, targets: Sequence[Self], attempts: Collection[str]) -> None:
        for target in targets:
            with target._ours.fs.asking("clear up beside", target.path) as (store, key):
                folder, start = posixpath.split(key + LUIGI_TEMPORARY)
                for name in store.names_in(folder, start):
                    if name[len(start) :].isdecimal():
                        publishing.abandon(store, below(folder, name))
        if attempts:
            RemoteTarget.discard_temporaries([target._ours for target in targets], attempts)


_shared_s3: dict[str, Any] = {}
_used_s3: WeakSet[Any] = WeakSet()


def _leave_parents_connections() -> None:
    """The parent goes on asking for tags while its workers run."""
    for client in _used_s3:
        client.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_parents_connections)


class S3Objects(_Objects):
    def __init__(self, real: Any) -> None:
        super().__init__(real)
        fs = self.fs
        # Luigi makes a client for every target, which is slow. A role's credentials expire, so they are not kept.
        if type(fs).__module__ == "luigi.contrib.s3" and fs._s3 is None and "aws_role_arn" not in fs._options:
            options = repr(sorted(fs._options.items()))
            options += repr([item for item in sorted(os.environ.items()) if item[0].startswith("AWS_")])
            if options not in _shared_s3:
                _shared_s3[options] = fs.s3
            fs.s3 = _shared_s3[options]
        _used_s3.add(self._client)

    @property
    def _client(self) -> Any:
        return self.fs.s3.meta.client

    def _borrowed(self) -> Borrowed:
        # Such options as encryption hold for a copy too.
        return Borrowed(BorrowedS3, self._client, getattr(self.real, "s3_options", None) or {})


class GCSObjects(_Objects):
    def _borrowed(self) -> Borrowed:
        return Borrowed(BorrowedGcs, self.fs.client, {})

    def _tag(self, store: Store, file: Entry) -> str:
        """The MD5 or the CRC32C as the API spells it, or for want of both the generation."""
        tag = store.fingerprints([file])[0]
        if ":" not in tag:
            return b64encode(bytes.fromhex(tag)).decode()
        return tag.split(":")[1] if tag.startswith("crc32c:") else tag
