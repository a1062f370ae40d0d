"""Files and directories at a URL: S3, GCS, HDFS and whatever else fsspec reaches."""

import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from os import PathLike, fspath
from typing import IO, Any, Self, TypeVar

from tidewheel._core.redaction import redact_urls
from tidewheel._core.structure import flatten
from tidewheel._io.parts import incomplete, open_parts
from tidewheel.errors import StoreError
from tidewheel.format import open_formatted
from tidewheel.running import AttemptContext, attempt_in_context, ensure_may_publish
from tidewheel.stores.files import companions, hiding, publishing, slots, trees, versions
from tidewheel.stores.files.filesystem import RemoteFileSystem, not_found
from tidewheel.stores.files.location import Root, address_of, split_url
from tidewheel.stores.files.store import SUCCESS, Entry, Store, concurrently, unless_refused
from tidewheel.stores.files.streams import Upload, open_reader
from tidewheel.target import TRASH_FOLDER, FileAlreadyExists, FileSystemTarget, fingerprint_listing

T = TypeVar("T")

_LONGEST_OWNER = 40


def _fingerprints(store: Store, keys: list[str], skip: tuple[str, ...] = ()) -> list[str | None]:
    listings: list[dict[str, Entry] | None] = []
    all_found, flags = store.look_around(keys, companions.flag_of)
    for key, found in zip(keys, all_found, strict=True):
        if found and found.is_directory:
            files = trees.contents(key, found)
            if skip:
                files = {name: file for name, file in files.items() if not f"{name}/".startswith(skip)}
            # Some committers write a report of the job into _SUCCESS, which is no part of the data.
            listings.append(files if files.pop(SUCCESS, None) else None)
        else:
            listings.append({"": found.files[0]} if found else None)
    single = {key: files for key, files in zip(keys, listings, strict=True) if files and "" in files}
    for key, names in companions.for_fingerprints(store, list(single), flags).items():
        for name, found in zip(
            names, store.look_many([companions.place(key, n) for n in names]), strict=True
        ):
            start = len(companions.place(key, name))
            single[key].update({name + file.key[start:]: file for file in (found.files if found else ())})
    entries = [file for listing in listings if listing for file in listing.values()]
    marks = dict(zip(entries, store.fingerprints(entries), strict=True))

    def combine(files: dict[str, Entry]) -> str:
        if list(files) == [""]:
            return marks[files[""]]
        return fingerprint_listing((name, marks[file]) for name, file in files.items())

    return [None if listing is None else combine(listing) for listing in listings]


@contextmanager
def _owned_by_the_slot(*targets: FileSystemTarget) -> Iterator[None]:
    """The engine uses the trash outside any attempt. A slot's name starts with its attempt's, so
    temporary files that carry it are found after a kill."""
    names = [name for target in targets if (name := slots.version_name(target.path))]
    owner = AttemptContext(names[0][:_LONGEST_OWNER], lambda *_: None) if names else attempt_in_context.get()
    token = attempt_in_context.set(owner)
    try:
        yield
    finally:
        attempt_in_context.reset(token)


def _running_tasks_outputs() -> list[str | None]:
    """Their addresses, with None for those of another kind."""
    from tidewheel.stores.owning_task import owning_task

    task = owning_task()
    outputs = flatten(task.output()) if task else []
    return [each.address() if isinstance(each, RemoteTarget) else None for each in outputs]


class RemoteTarget(FileSystemTarget):
    """A file, or a directory with _SUCCESS. It appears whole or not at all.

    `storage_options` go to the store's client, on top of the settings' `[storage.<protocol>]` table.
    """

    fs: RemoteFileSystem

    def __init__(self, url: str | PathLike[str], format: Any = None, **storage_options: Any) -> None:
        super().__init__(url)
        split_url(self.path)
        self.format = format
        self.fs = RemoteFileSystem(**storage_options)

    def __str__(self) -> str:
        return redact_urls(self.path)

    def address(self) -> str:
        return address_of(self.path, self.fs.storage_options)

    def open(self, mode: str = "r") -> IO[Any]:
        """As a LocalTarget's. A directory reads as its parts, one after the other."""
        store, key = self.fs.locate(self.path)
        files: Sequence[Entry] = ()
        if mode.startswith("r"):
            if (found := self.fs.look(self.path)) is None:
                raise not_found(self.path)
            if found.is_directory:
                contents = trees.contents(key, found)
                if SUCCESS not in contents:
                    raise incomplete(self)
                return open_parts(self, mode, contents, lambda name: open_reader(store, contents[name]))
            files = found.files
        return open_formatted(
            mode,
            self.format,
            lambda: open_reader(store, files[0]),
            lambda: Upload(store, key, self._former_mode(is_directory=False)),
        )

    def exists(self) -> bool:
        with self.fs.asking("look at", self.path) as (store, key):
            return store.is_complete(key)

    def has_remains(self) -> bool:
        with self.fs.asking("look at", self.path) as (store, key):
            return trees.has_remains(store, key)

    def fingerprint(self) -> str | None:
        return self._ask_each_store([self], _fingerprints)[0]

    def fingerprint_without(self, addresses: Collection[str]) -> str | None:
        if type(self).fingerprint is not RemoteTarget.fingerprint:
            return None
        skip = tuple(address.removeprefix(f"{self.address()}/") + "/" for address in addresses)
        return self._ask_each_store([self], lambda store, keys: _fingerprints(store, keys, skip))[0]

    @staticmethod
    def _ask_each_store(
        targets: Sequence["RemoteTarget"], ask: Callable[[Store, list[str]], list[T]]
    ) -> list[T]:
        stores: dict[Root, Store] = {}
        keys: dict[Store, dict[int, str]] = {}
        for index, target in enumerate(targets):
            root, key = split_url(target.path)
            if target.fs.storage_options:
                store = target.fs.store_at(root)
            else:
                store = stores[root] = stores.get(root) or target.fs.store_at(root)
            keys.setdefault(store, {})[index] = key
        answers: dict[int, T] = {}
        for store, by_index in keys.items():
            asked = list(by_index.values())
            with store.asking("look at", posixpath.commonpath(asked)):
                answers.update(zip(by_index, ask(store, asked), strict=True))
        return [answers[index] for index in range(len(targets))]

    @classmethod
    def exists_many(cls, targets: Sequence[Self]) -> list[bool]:
        if cls.exists is not RemoteTarget.exists:
            return concurrently(cls.exists, targets)
        return cls._ask_each_store(targets, lambda store, keys: store.are_complete(keys))

    @classmethod
    def fingerprint_many(cls, targets: Sequence[Self]) -> list[str | None]:
        if cls.exists is not RemoteTarget.exists or cls.fingerprint is not RemoteTarget.fingerprint:
            return super().fingerprint_many(targets)
        return cls._ask_each_store(targets, _fingerprints)

    def makedirs(self) -> None:
        with self.fs.asking("make the folder of", self.path) as (store, key):
            store.make_directory(posixpath.dirname(key))

    def _url_of(self, key: str) -> str:
        """Another key of the same store, reached with the same login."""
        url = self.path.rstrip("/")
        return url.removesuffix(split_url(url)[1]) + key

    def trash_slot(self, version: str) -> "RemoteTarget":
        return _Slot(self, version)

    def other_trash_slots(self, version: str) -> "list[RemoteTarget]":
        with self.fs.asking("look for the trash of", self.path) as (store, key):
            homes = [home for home in hiding.all_homes(store, key) if home != hiding.home_of(store, key)]
        keys = [slots.old_slot(version, split_url(self.path)[1])]
        keys += [slots.slot_in(home, version, key) for home in homes]
        return [_OtherSlot(self, self._url_of(key)) for key in keys]

    def why_not_keepable(self) -> str | None:
        found = self.fs.look(self.path)
        with self.fs.asking("look at", self.path) as (store, key):
            if found is None or (cause := store.why_unreadable(found.files)):
                return found and cause
            if hiding.usable_home(store, key) is None:
                return (
                    f"the credentials may not move {self} to the trash. Let them list, read, write and "
                    "delete in its folder"
                )
        return None

    def has_same_content(self, slot: Any) -> bool:
        with suppress(StoreError), self.fs.asking("look at", self.path) as (store, key):
            return versions.are_alike(store, key, self.fs.locate(slot.path)[1])
        return False

    def move_to(self, destination: Any) -> None:
        with _owned_by_the_slot(self, destination):
            self.move(destination.path)

    def copy_to(self, destination: Any) -> None:
        with _owned_by_the_slot(self, destination):
            self.copy(destination.path)

    def move(self, new_path: str, raise_if_exists: bool = False) -> None:
        (self.fs.rename_dont_move if raise_if_exists else self.fs.move)(self.path, new_path)

    def copy(self, new_path: str, raise_if_exists: bool = False) -> None:
        if raise_if_exists and self.fs.exists(new_path):
            raise FileAlreadyExists(redact_urls(new_path))
        self.fs.copy(self.path, new_path)

    def drop_slot(self) -> None:
        with _owned_by_the_slot(self), self.fs.asking("remove", self.path) as (store, key):
            versions.drop(store, key)

    @contextmanager
    def temporary_path(self) -> Iterator[str]:
        """A URL to write a file or a directory at. A directory is published with a _SUCCESS."""
        with self.fs.asking("make a temporary path for", self.path) as (store, key):
            work = publishing.begin(store, key)
        try:
            yield self._url_of(work) + ("/" if self.path.endswith("/") else "")
            if not self.fs.exists(self._url_of(work)):
                raise not_found(self.path, "Nothing was written at the temporary path for")
            declared = self._declared_beside()
            mode = self._former_mode(self.fs.isdir(self._url_of(work))) if store.has_modes else None
            ensure_may_publish()
            with store.asking("publish", key):
                if mode is not None:
                    store.set_mode(work, mode)
                publishing.publish(store, work, key, declared)
        except BaseException:
            with suppress(StoreError), store.asking("put away", work):
                publishing.abandon(store, posixpath.dirname(work))
            raise

    def _declared_beside(self) -> set[str]:
        """The names of the running task's outputs in this target's folder."""
        places = map(posixpath.split, filter(None, _running_tasks_outputs()))
        return {name for folder, name in places if folder == posixpath.dirname(self.address())}

    def _former_mode(self, is_directory: bool) -> int | None:
        store, key = self.fs.locate(self.path)
        if not store.has_modes or TRASH_FOLDER in key.split("/"):
            return None
        outputs = _running_tasks_outputs()
        position = outputs.index(self.address()) if self.address() in outputs else None
        with store.asking("look at", key):
            return publishing.former_mode(store, key, position, is_directory)

    @classmethod
    def discard_temporaries(cls, targets: Sequence[Self], attempts: Collection[str]) -> None:
        def discard(store: Store, keys: list[str]) -> list[None]:
            publishing.abandon_all(store, [store.resolve(key) for key in keys], attempts)
            return [None] * len(keys)

        cls._ask_each_store(targets, discard)


class _Slot(RemoteTarget):
    """Only the store can tell how far up the trash may go, so it is asked when the path is first needed."""

    def __init__(self, target: RemoteTarget, version: str) -> None:
        self.fs, self.format = target.fs, target.format
        self._target, self._version = target, version

    @cached_property
    def path(self) -> str:  # type: ignore[override]
        with self.fs.asking("look for the trash of", self._target.path) as (store, key):
            return self._target._url_of(slots.slot_in(hiding.home_of(store, key), self._version, key))


class _OtherSlot(RemoteTarget):
    """It may lie beyond what the credentials reach. They cannot have put anything there."""

    def __init__(self, target: RemoteTarget, url: str) -> None:
        self.fs, self.format, self.path = target.fs, target.format, url

    def _is_listed(self) -> bool:
        with self.fs.asking("look at", self.path) as (store, key):
            trash, name = posixpath.split(posixpath.dirname(key) if slots.mark_of(key) else key)
            return name in (unless_refused(lambda: store.names_in(trash, name)) or ())

    def has_remains(self) -> bool:
        return self._is_listed() and super().has_remains()

    def drop_slot(self) -> None:
        if self._is_listed():
            super().drop_slot()


class _OneKindOfStore(RemoteTarget):
    protocol: str

    def __init__(self, path: str | PathLike[str], format: Any = None, **storage_options: Any) -> None:
        path = fspath(path)
        super().__init__(path if "://" in path else f"{self.protocol}://{path}", format, **storage_options)


class S3Target(_OneKindOfStore):
    """`s3://bucket/key`, or just `bucket/key`."""

    protocol = "s3"


class GCSTarget(_OneKindOfStore):
    """`gs://bucket/key`, or just `bucket/key`."""

    protocol = "gs"


class HdfsTarget(RemoteTarget):
    """An `hdfs://` or `webhdfs://` URL, or a plain path on the cluster that Hadoop's configuration names."""

    def __init__(self, path: str | PathLike[str], format: Any = None, **storage_options: Any) -> None:
        path = fspath(path)
        if "://" not in path and not path.startswith("/"):
            import getpass
            import os

            path = f"/user/{os.environ.get('HADOOP_USER_NAME') or getpass.getuser()}/{path}"
        super().__init__(path if "://" in path else f"hdfs://{path}", format, **storage_options)
