"""Moving and copying local files and directories, so that a kill leaves no part under a whole one's name."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress

from tidewheel._io.atomic import remove_path, replace_file
from tidewheel._io.fingerprint import NO_CONTENT
from tidewheel._io.mounts import must_stay
from tidewheel.running import TEMPORARY_PREFIX, temporary_name


def bare(path: str) -> str:
    return path.rstrip("/" + os.sep) or path


def temporary_beside(path: str) -> str:
    folder, name = os.path.split(bare(path))
    return os.path.join(folder, temporary_name(name))


def make_parent(path: str) -> None:
    if folder := os.path.dirname(bare(path)):
        os.makedirs(folder, exist_ok=True)


def content_of(folder: str) -> list[str]:
    return [n for n in os.listdir(folder) if n not in NO_CONTENT and not n.startswith(TEMPORARY_PREFIX)]


def is_empty_volume(path: str) -> bool:
    """It cannot go, so this is as missing as it gets."""
    return os.path.isdir(path) and must_stay(path) and not content_of(path)


def holds_only(folder: str, inner: str) -> bool:
    """Whether a folder has nothing in it but the way down to `inner`."""
    while inner.startswith(os.path.join(folder, "")):
        inner, name = os.path.split(inner)
        if not os.path.isdir(inner) or not set(content_of(inner)) <= {name}:
            return False
        if inner == folder:
            return True
    return False


def leads_to_empty_folder(path: str) -> bool:
    """Nor does the folder behind a link go: `os.makedirs` fails on a link that leads nowhere."""
    return os.path.islink(bare(path)) and os.path.isdir(path) and not content_of(path)


def move(path: str, destination: str) -> None:
    """A folder on either side that must stay does: its content leaves, or arrives."""
    path, destination = bare(path), bare(destination)
    make_parent(destination)
    if os.path.isdir(path) and must_stay(destination):
        _copy_tree(path, destination, link_or_copy)
        _sync(destination)
        discard(path)
        return
    try:
        os.replace(path, destination)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EBUSY) and not must_stay(path):
            raise
        copy(path, destination, follow_links=False, is_leaving=True)
        discard(path)


def discard(path: str) -> None:
    """Remove what is safe elsewhere. A half-deleted directory must not keep its name."""
    if not must_stay(path):
        doomed = temporary_beside(path)
        os.replace(path, doomed)
        remove_path(doomed)
    elif os.path.isdir(path):
        for name in content_of(path):
            remove_path(os.path.join(path, name))


def copy(path: str, destination: str, follow_links: bool = True, is_leaving: bool = False) -> None:
    import shutil

    make_parent(destination)
    temporary = temporary_beside(destination)
    try:
        if os.path.isdir(path) and (follow_links or not os.path.islink(path)):
            _copy_tree(path, temporary, link_or_copy if is_leaving else shutil.copy2)
            shutil.copystat(path, temporary)
        else:
            shutil.copy2(path, temporary, follow_symlinks=follow_links)
        _copy_owner(path, temporary)
        _sync(temporary)  # the original may be changed or removed next
        replace_file(temporary, bare(destination))
        _sync(os.path.dirname(os.path.abspath(destination)), recursive=False)
    finally:
        remove_path(temporary)


def _copy_tree(folder: str, destination: str, copy_file: Callable[[str, str], object]) -> None:
    import shutil

    def copy_with_owner(source: str, arrival: str) -> None:
        if os.path.isfile(source):  # a socket or a pipe holds nothing
            copy_file(source, arrival)
            _copy_owner(source, arrival)

    os.makedirs(destination, exist_ok=True)
    for name in content_of(folder):
        source, arrival = os.path.join(folder, name), os.path.join(destination, name)
        if os.path.islink(source):
            os.symlink(os.readlink(source), arrival)
        elif os.path.isdir(source):
            shutil.copytree(source, arrival, symlinks=True, copy_function=copy_with_owner)
        else:
            copy_with_owner(source, arrival)


def link_or_copy(source: str, arrival: str) -> None:
    import shutil

    try:
        os.link(source, arrival)
    except OSError:
        shutil.copy2(source, arrival)


def _copy_owner(source: str, arrival: str) -> None:
    if hasattr(os, "lchown"):
        status = os.lstat(source)
        with suppress(OSError):
            os.lchown(arrival, -1, status.st_gid)
            os.lchown(arrival, status.st_uid, -1)


def _sync(path: str, recursive: bool = True) -> None:
    from tidewheel._io.sync import sync_paths

    sync_paths([path], recursive)
