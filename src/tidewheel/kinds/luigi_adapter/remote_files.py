"""A file target of Luigi's in any store, reached through its own `fs`."""

import copy
import posixpath
from collections.abc import Collection, Sequence
from typing import IO, Any, Self

import luigi
import luigi.format

from tidewheel._core.redaction import redact_urls
from tidewheel.running import LUIGI_TEMPORARY
from tidewheel.stores.files import custom, slots
from tidewheel.target import FileSystemTarget, Target, fingerprint_bytes

_LARGEST_READ = 16 << 20
"""With no version tag a file is read at every run. A larger one, like a directory, counts as a marker."""
_UNFIT_TO_RENAME_IN = ("luigi.contrib.ssh", "luigi.contrib.hdfs.hadoopcli")


def is_a(candidate: object, class_name: str) -> bool:
    """`isinstance`, without importing a module that needs a client library."""
    return any(f"{cls.__module__}.{cls.__name__}" == class_name for cls in type(candidate).__mro__)


class Files(FileSystemTarget):
    fs: Any

    def __init__(self, real: Any) -> None:
        super().__init__(str(real.path))
        self.real, self.fs = real, real.fs

    def _has(self, method: str) -> bool:
        return getattr(type(self.fs), method, None) not in (None, getattr(luigi.target.FileSystem, method))

    def address(self) -> str:
        path = redact_urls(self.path).rstrip("/")
        if "://" in path:
            return path
        host = getattr(getattr(self.fs, "remote_context", self.fs), "host", None)
        return f"{type(self.fs).__name__}://{f'{host}/' if host else ''}{path}"

    def exists(self) -> bool:
        return self.has_remains() if slots.is_slot(self.path) else bool(self.real.exists())

    def has_remains(self) -> bool:
        return bool(self.fs.exists(self.path))

    def run_builds_on_remains(self) -> bool:
        """Luigi leaves them there: the task may only add a flag to files that others delivered."""
        return not self.exists()

    def _is_mock(self) -> bool:
        """That store has no directories, and takes any path for the start of others."""
        return is_a(self.fs, "luigi.mock.MockFileSystem")

    def open(self, mode: str = "r") -> IO[Any]:
        """The bytes as they are stored."""
        raw = copy.copy(self.real)
        vars(raw).update(is_tmp=False, path=self.path, format=luigi.format.Nop)
        if is_a(raw, "luigi.contrib.hdfs.target.HdfsTarget"):
            from luigi.contrib.hdfs.format import Plain

            raw.format = Plain
        return raw.open(mode[0])  # type: ignore[no-any-return]

    def fingerprint(self) -> str | None:
        if not self.has_remains() or (
            self._has("isdir") and not self._is_mock() and self.fs.isdir(self.path)
        ):
            return None
        content = bytearray()
        try:
            with self.open() as file:
                while len(content) <= _LARGEST_READ and (chunk := file.read(1 << 20)):
                    content += chunk.encode() if isinstance(chunk, str) else chunk
        except (NotImplementedError, IsADirectoryError, UnicodeDecodeError):
            return None
        return fingerprint_bytes(bytes(content)) if len(content) <= _LARGEST_READ else None

    def can_remove(self) -> bool:
        """Only what can go to the trash is ever removed."""
        return self._has("move") and bool(posixpath.basename(self.path.rstrip("/")))

    def remove(self) -> None:
        if self._is_mock():
            self.fs.remove(self.path, recursive=False)
        else:
            self.fs.remove(self.path)

    def _listed(self, folder: str) -> list[str]:
        try:
            return [str(path) for path in self.fs.listdir(folder)]
        except Exception:  # not every store can list, or has the folder
            return []

    def _files_below(self) -> list[str]:
        """None where listings follow links, or where renaming each file starts a Java process."""
        is_unfit = self._is_mock() or type(self.fs).__module__.startswith(_UNFIT_TO_RENAME_IN)
        return super()._files_below() if self._has("isdir") and not is_unfit else []

    def trash_slot(self, version: str) -> FileSystemTarget | None:
        return self.at(custom.slot_path(self.path, version)) if self.can_remove() else None

    def other_trash_slots(self, version: str) -> Sequence[Target]:
        return [self.at(slots.old_slot(version, self.path.rstrip("/")))] if self.can_remove() else []

    def makedirs(self) -> None:
        if self._has("mkdir"):
            super().makedirs()

    def copy_to(self, destination: Any) -> None:
        custom.copy(self, destination, self._has("copy"))

    @classmethod
    def discard_temporaries(cls, targets: Sequence[Self], attempts: Collection[str]) -> None:
        for target in targets:
            folder, start = posixpath.split(target.path.rstrip("/") + LUIGI_TEMPORARY)
            for name in custom.names_in(target, folder):
                if name.startswith(start) and name[len(start) :].isdecimal():
                    custom.set_aside(target.at(posixpath.join(folder, name)), slots.UNPUBLISHED)
