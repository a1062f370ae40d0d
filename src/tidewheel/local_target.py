"""Files and directories on this machine."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any, Self

from tidewheel._core.project_root import anchored
from tidewheel._core.settings import current_settings
from tidewheel._io import moving, slots
from tidewheel._io.atomic import atomic_file as atomic_file
from tidewheel._io.atomic import fit_for_abspath, open_atomic, remove_path
from tidewheel._io.fingerprint import probe_path
from tidewheel.target import (
    FileAlreadyExists,
    FileSystem,
    FileSystemTarget,
    MissingParentDirectory,
    NotADirectory,
)


class LocalFileSystem(FileSystem):
    def exists(self, path: str) -> bool:
        if os.access(path, os.F_OK):
            return True
        try:  # os.path.exists would call a path that cannot be read "missing"
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def remove(self, path: str, recursive: bool = True) -> None:
        if recursive and os.path.isdir(path):
            remove_path(path)
        else:
            os.remove(path)

    def mkdir(self, path: str, parents: bool = True, raise_if_exists: bool = False) -> None:
        if self.exists(path):
            if raise_if_exists:
                raise FileAlreadyExists(path)
            if not self.isdir(path):
                raise NotADirectory(path)
        elif parents or self.exists(os.path.dirname(os.path.abspath(path))):
            os.makedirs(path, exist_ok=True)
        else:
            raise MissingParentDirectory(path)

    def isdir(self, path: str) -> bool:
        return os.path.isdir(path)

    def listdir(self, path: str) -> Iterator[str]:
        for folder, _, names in os.walk(path):
            yield from (os.path.join(folder, name) for name in names)

    def move(self, path: str, dest: str, raise_if_exists: bool = False) -> None:
        if raise_if_exists and self.exists(dest):
            raise FileAlreadyExists(dest)
        moving.move(path, dest)

    def _walk(self, folder: str, is_skipped: Callable[[str], bool]) -> Iterator[str]:
        """For readers. `os.walk` would pass over a linked or unreadable folder, and its rows would be missed."""
        for name in os.listdir(folder):
            if not is_skipped(name):
                path = os.path.join(folder, name)
                yield from self._walk(path, is_skipped) if os.path.isdir(path) else [path]

    def copy(self, path: str, dest: str, raise_if_exists: bool = False) -> None:
        if raise_if_exists and self.exists(dest):
            raise FileAlreadyExists(dest)
        moving.copy(path, dest)


class LocalTarget(FileSystemTarget):
    """A local file or directory. It appears whole or not at all."""

    fs: LocalFileSystem = LocalFileSystem()
    format: Any = None
    is_tmp = False

    def __init__(self, path: str | os.PathLike[str] | None = None, format: Any = None, is_tmp: bool = False):
        if path is None:
            if not is_tmp:
                raise ValueError("LocalTarget needs a path, or is_tmp=True.")
            import tempfile

            path = os.path.join(tempfile.gettempdir(), f"tidewheel-{os.urandom(8).hex()}")
        self.path = fit_for_abspath(anchored(os.fspath(path)))
        if format is not None:
            self.format = format
        if is_tmp:
            import weakref

            self.is_tmp = True
            weakref.finalize(self, remove_path, os.path.abspath(self.path))

    def __fspath__(self) -> str:
        return self.path

    @property
    def fn(self) -> str:
        return self.path

    def open(self, mode: str = "r") -> IO[Any]:
        """Text is UTF-8, and a "b" in the mode gives bytes. Without the "b", a format decides."""
        if self.format is None:
            if mode == "w" or mode == "wt" or mode == "wb":
                return open_atomic(self.path, text=mode != "wb")
            if mode == "r" or mode == "rt":
                return open(self.path, encoding="utf-8-sig")
            if mode == "rb":
                return open(self.path, "rb")
        from tidewheel.format import open_formatted

        return open_formatted(
            mode,
            self.format,
            lambda: open(self.path, "rb"),
            lambda: open_atomic(self.path, text=False),
        )

    def _part_at(self, path: str) -> FileSystemTarget:
        opens_plainly = type(self).open.__module__.startswith("tidewheel.")
        return LocalTarget(path, self.format) if opens_plainly else self.at(path)

    def address(self) -> str:
        return os.path.abspath(self.path)

    def fingerprint(self) -> str | None:
        return probe_path(self.path)[0]

    def has_remains(self) -> bool:
        path = moving.bare(self.path)
        return os.path.islink(path) or (self.fs.exists(path) and not moving.is_empty_volume(path))

    def makedirs(self) -> None:
        moving.make_parent(self.path)

    def move(self, new_path: str | os.PathLike[str], raise_if_exists: bool = False) -> None:
        self.fs.move(self.path, anchored(os.fspath(new_path)), raise_if_exists)

    def move_dir(self, new_path: str | os.PathLike[str]) -> None:
        self.move(new_path)

    def copy(self, new_path: str | os.PathLike[str], raise_if_exists: bool = False) -> None:
        self.fs.copy(self.path, anchored(os.fspath(new_path)), raise_if_exists)

    def trash_slot(self, version: str) -> "LocalSlot":
        return LocalSlot(slots.slot_for(self.path, version, current_settings().state_dir))

    def other_trash_slots(self, version: str) -> Sequence["LocalSlot"]:
        return list(map(LocalSlot, slots.possible_slots(self.path, version, current_settings().state_dir)))

    def move_to(self, destination: Any) -> None:
        if isinstance(destination, LocalSlot):
            slots.put(self.path, destination.path, leave_original=False)
        else:
            self.move(destination.path)

    def copy_to(self, destination: Any) -> None:
        if isinstance(destination, LocalSlot):
            slots.put(self.path, destination.path, leave_original=True)
        else:
            self.copy(destination.path)

    def temporary_path(self) -> AbstractContextManager[str]:  # type: ignore[override]
        """Whatever is written beside the path that this gives is published with it."""
        from tidewheel._io import publishing

        return publishing.temporary_path(self.path)

    @classmethod
    def discard_temporaries(cls, targets: Sequence[Self], attempts: Collection[str]) -> None:
        from tidewheel._io import publishing

        for work in publishing.unpublished([target.path for target in targets], attempts):
            if not publishing.holds_what_was_moved_in(work.path):
                remove_path(work.path)


class LocalSlot(LocalTarget):
    """A version in the trash."""

    def move_to(self, destination: Any) -> None:
        slots.take(self.path, destination.path)

    def copy_to(self, destination: Any) -> None:
        slots.copy_back(self.path, destination.path)

    def drop_slot(self) -> None:
        slots.drop(self.path)
