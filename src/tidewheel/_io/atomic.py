"""Local files that are written aside, and take their name only when closed without error."""

import errno
import io
import os
from contextlib import suppress
from typing import IO, Any

from tidewheel.running import AttemptContext, current_attempt, ensure_may_publish, temporary_name

_IS_POSIX = os.sep == "/"
_SEES_LINKS = os.access in os.supports_follow_symlinks


def remove_path(path: str) -> None:
    """Remove a file, a link or a whole directory, if it is there."""
    path = path.rstrip("/" + os.sep)
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        try:
            shutil.rmtree(path)
        except PermissionError:  # as in a read-only folder from an archive
            os.chmod(path, 0o700)
            for folder, folders, _ in os.walk(path):
                for inner in (os.path.join(folder, name) for name in folders):
                    if not os.path.islink(inner):
                        os.chmod(inner, 0o700)
            shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.remove(path)


def replace_file(source: str, path: str) -> None:
    """A file that is a mount point cannot be renamed over, so it is written in place."""
    try:
        os.replace(source, path)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        import shutil

        shutil.copyfile(source, path)
        os.remove(source)


def is_taken(path: str) -> bool:
    """`os.path.lexists`, but quicker where nothing is there."""
    return os.access(path, os.F_OK, follow_symlinks=False) if _SEES_LINKS else os.path.lexists(path)


def behind_link(path: str) -> str:
    """Where writing to `path` must land, so that a link stays a link."""
    return os.path.realpath(path) if is_taken(path) and os.path.islink(path) else path


def entry_at(path: str) -> str:
    """The real path of a name in a folder. If that name is a link, it is not followed."""
    folder, name = os.path.split(path.rstrip("/" + os.sep) or path)
    return os.path.realpath(path) if name in ("", ".", "..") else os.path.join(os.path.realpath(folder), name)


def fit_for_abspath(path: str) -> str:
    """The path as it is, unless it goes up from a link: `abspath` would drop both, and name another file."""
    if ".." not in path or not _IS_POSIX:
        return path
    folder, up, rest = f"{path}/".rpartition("/../")
    if not up or (real := os.path.realpath(folder + up)) == os.path.realpath(os.path.abspath(folder + up)):
        return path
    return os.path.join(real, rest[:-1])


class _Publishing:
    """`close` publishes. `discard`, an error inside `with`, or never closing publishes nothing."""

    path: str
    tmp_path: str
    _pending = False
    _attempt: AttemptContext | None = None

    def close(self) -> None:
        if not self._pending:
            return
        try:
            self._close_file()
            ensure_may_publish()
            self._publish()
        except BaseException:
            self.discard()
            raise
        self._finish()

    def _publish(self) -> None:
        replace_file(self.tmp_path, self.path)

    def _finish(self) -> None:
        self._pending = False
        if self._attempt:
            self._attempt.temporaries.pop(self.tmp_path, None)

    def _close_file(self) -> None:
        raise NotImplementedError

    def discard(self) -> None:
        if self._pending:
            self._finish()
            with suppress(OSError, ValueError):  # a full disk fails the last flush too
                self._close_file()
            if not (self._attempt and self._attempt.may_have_deleted):
                remove_path(self.tmp_path)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is None:
            self.close()
        else:
            self.discard()

    __del__ = discard


class AtomicBytes(_Publishing, io.BufferedWriter):
    _close_file = io.BufferedWriter.close


class AtomicText(_Publishing, io.TextIOWrapper):
    _close_file = io.TextIOWrapper.close


def open_atomic(path: str, text: bool) -> IO[Any]:
    path = behind_link(path) if is_taken(path) else path
    cut = (path if _IS_POSIX else path.replace(os.sep, "/")).rfind("/") + 1
    attempt = current_attempt()
    temporary = path[:cut] + temporary_name(path[cut:], attempt)
    try:
        raw = io.FileIO(temporary, "w")
    except FileNotFoundError:
        os.makedirs(path[:cut], exist_ok=True)
        raw = io.FileIO(temporary, "w")
    if attempt and attempt.modes and (mode := attempt.modes.get(os.path.abspath(path))):
        os.chmod(temporary, mode)
    # Line ends are written as given, so that the bytes are the same on every system.
    file = AtomicText(io.BufferedWriter(raw), "utf-8", newline="") if text else AtomicBytes(raw)
    file.path, file.tmp_path, file._pending = path, temporary, True
    if attempt:
        file._attempt = attempt
        attempt.temporaries[temporary] = file.discard
    return file


class AtomicLocalFile(_Publishing, io.BufferedWriter):
    """For a target of your own: a local temporary file, which `close` hands to `move_to_final_destination`."""

    _close_file = io.BufferedWriter.close

    def __init__(self, path: str) -> None:
        self.path = path
        self.tmp_path = self.generate_tmp_path(path)
        super().__init__(io.FileIO(self.tmp_path, "w"))
        self._pending = True
        if attempt := current_attempt():
            self._attempt = attempt
            attempt.temporaries[self.tmp_path] = self.discard

    def generate_tmp_path(self, path: str) -> str:
        import tempfile

        return os.path.join(tempfile.gettempdir(), f"tidewheel-{os.urandom(12).hex()}")

    def move_to_final_destination(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no move_to_final_destination().")

    def _publish(self) -> None:
        self.move_to_final_destination()
        remove_path(self.tmp_path)  # an upload leaves it


class atomic_file(AtomicLocalFile):
    """An `AtomicLocalFile` whose destination is a local path."""

    def generate_tmp_path(self, path: str) -> str:
        folder, name = os.path.split(behind_link(os.fspath(path)))
        os.makedirs(folder or os.curdir, exist_ok=True)
        return os.path.join(folder, temporary_name(name))

    def move_to_final_destination(self) -> None:
        replace_file(self.tmp_path, behind_link(os.fspath(self.path)))
