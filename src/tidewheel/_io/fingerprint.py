"""Fingerprints of local files and directories, behind a stat cache.

A *stamp* is a file's size, inode, mtime and ctime. No program can set a ctime back, so an equal stamp
means equal bytes, provided that the file was read after its timestamps' clock tick had passed. A file read
sooner gets a stamp that starts with UNSETTLED, which no later stamp equals. A database's stamp goes on with
that of its log, and an output's with the names, fingerprints and stamps of its companions. That of a directory
with links to folders goes on with its true fingerprint, since a record of format 1 keeps an older one.
"""

import json
import os
import re
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from stat import S_ISDIR, S_ISLNK, S_ISREG

from xxhash import xxh3_64_hexdigest

from tidewheel._io import databases
from tidewheel._io.mounts import mounts
from tidewheel._witness.audit import TO_HASH
from tidewheel.running import NOTES_FOLDER, STATE_FOLDER, TEMPORARY_PREFIX
from tidewheel.target import MARKER, TRASH_FOLDER, fingerprint_bytes, fingerprint_listing, fingerprint_stream

UNSETTLED = "?"
DIRECTORY = "/"
UNREAD = ""
"""In place of the fingerprint of something that exists and was not read."""
NO_CONTENT = (STATE_FOLDER, NOTES_FOLDER, TRASH_FOLDER, "lost+found")
"""Folders that may be inside a directory without being part of it."""
_LINK, _LOG, _COMPANIONS, _CONTENT = "@", "+", "\n", "="
_FROM_A_DESKTOP = re.compile(
    r"\.DS_Store|\._.+|\.localized|Icon\r|(eh)?thumbs\.db|desktop\.ini|\.directory|~\$.+|\.~lock\..+#",
    re.IGNORECASE,
)
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000  # file systems that keep whole seconds
_LARGE = 1 << 20
_HAS_CHANGE_TIME = os.name != "nt"  # there st_ctime is the creation time, so no stamp can be trusted

Probe = tuple[str | None, str]
Files = dict[str, tuple[str, os.stat_result]]
MISSING: Probe = (None, "")
LINK_TO_NOTHING: Probe = (None, _LINK)


def probe_path(
    path: str, known: str | None = None, known_stamp: str = "", enter: bool = True, skip: Collection[str] = ()
) -> Probe:
    """The fingerprint (None if missing) and the stamp.

    Without `enter`, a directory is left UNREAD. The paths in `skip` are no part of it.
    """
    link = ""
    try:
        status = os.lstat(path)
        if S_ISLNK(status.st_mode):
            link = _LINK
            status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return LINK_TO_NOTHING if link else MISSING
    stamp = f"{status.st_size},{status.st_ino},{status.st_mtime_ns},{status.st_ctime_ns}{link}"
    log = None if status.st_size % databases.BLOCK else _log_of(path, status)
    if log:
        stamp += f"{_LOG}{log[1].st_size},{log[1].st_mtime_ns}"
    if stamp == known_stamp:
        return known, known_stamp
    if _COMPANIONS in known_stamp:
        return _probe_with_companions(path, known_stamp, enter, skip)
    if S_ISDIR(status.st_mode):
        return _probe_directory(path, known, known_stamp, skip) if enter else (UNREAD, DIRECTORY)
    changed = max(status.st_ctime_ns, log[1].st_ctime_ns) if log else status.st_ctime_ns
    is_exact = _has_fine_clock(status.st_dev) and changed % 1_000_000_000
    settled = is_exact or _is_settled(changed, status.st_size)
    try:
        return _read(path, status, log and log[0]), stamp if settled else UNSETTLED + stamp
    except FileNotFoundError:  # the file, or its log after a checkpoint
        return probe_path(path) if log else MISSING


def _log_of(path: str, status: os.stat_result) -> tuple[str, os.stat_result] | None:
    if not status.st_size or not S_ISREG(status.st_mode):
        return None
    return databases.log_of(os.path.realpath(path) if os.path.islink(path) else path)


def is_directory(stamp: str) -> bool:
    return DIRECTORY in stamp[:2]


def may_be_link(stamp: str) -> bool:
    return _LINK in stamp or DIRECTORY in stamp


def was_rewritten(path: str, stamp: str) -> bool:
    """Whether a file was written since it had `stamp`. A new link or mode, or removal, does not count."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    if _LOG in stamp and _LOG in stamp.partition(_COMPANIONS)[0]:
        return False  # a checkpoint writes to it; its fingerprint tells the rest
    return not stamp.lstrip(UNSETTLED).startswith(f"{status.st_size},{status.st_ino},{status.st_mtime_ns},")


def companions_in(stamp: str) -> dict[str, str | None]:
    """By name, the fingerprints of the files that were published beside an output, and are part of it."""
    return (
        {name: probe[0] for name, probe in _known_parts(stamp).items() if name}
        if _COMPANIONS in stamp
        else {}
    )


def stamp_naming(companions: Collection[str]) -> str:
    """A stamp that matches nothing, and has `probe_path` take in these companions."""
    return _COMPANIONS + json.dumps(dict.fromkeys(("", *companions), MISSING)) if companions else ""


def _known_parts(stamp: str) -> dict[str, Probe]:
    parts: dict[str, Probe] = json.loads(stamp.partition(_COMPANIONS)[2])
    return parts


def _probe_with_companions(path: str, known_stamp: str, enter: bool, skip: Collection[str]) -> Probe:
    folder = os.path.dirname(os.path.realpath(path))
    parts = {
        name: probe_path(os.path.join(folder, name), *known)
        if name
        else probe_path(path, *known, enter, skip)
        for name, known in _known_parts(known_stamp).items()
    }
    if not parts[""][0]:
        return parts[""]
    digest = fingerprint_listing((name, probe[0] or "") for name, probe in parts.items())
    return digest, parts[""][1] + _COMPANIONS + json.dumps(parts)


@cache
def _has_fine_clock(device: int) -> bool:
    """Since Linux 6.13 these file systems give a file a new ctime at the first change after any stat of it."""
    if sys.platform != "linux" or tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 13):
        return False
    return any(mount.device == device and mount.kind in ("ext4", "xfs", "tmpfs") for mount in mounts())


def _is_settled(changed_ns: int, size: int) -> bool:
    tick = _TICK_NS if changed_ns % 1_000_000_000 else _COARSE_TICK_NS
    remaining = changed_ns + tick - time.time_ns()
    if 0 < remaining <= tick and size >= _LARGE:  # cheaper than reading it a second time
        time.sleep(remaining / 1e9)
        remaining = 0
    return _HAS_CHANGE_TIME and remaining <= 0


def _read(path: str, status: os.stat_result, log: str | None = None) -> str:
    if log:
        pieces = databases.content(path, log)
        return fingerprint_stream(lambda size: next(pieces, b""))
    if not S_ISREG(status.st_mode):  # reading a pipe or a device would block or consume it
        return MARKER
    descriptor = os.open(path, TO_HASH)
    try:
        if 0 < status.st_size < 4096 and len(content := os.read(descriptor, 4096)) == status.st_size:
            return fingerprint_bytes(content)
        os.lseek(descriptor, 0, os.SEEK_SET)
        return fingerprint_stream(lambda size: os.read(descriptor, size))
    finally:
        os.close(descriptor)


def _probe_directory(root: str, known: str | None, known_stamp: str, skip: Collection[str]) -> Probe:
    files, links, beside = _list(root, skip)
    behind = _behind_links(root, links, skip) if links else {}
    files |= behind
    known_stamp, _, known_content = known_stamp.partition(_CONTENT)
    logs = {name: log for name, (path, status) in files.items() if beside and (log := _log_of(path, status))}
    stamps = sorted((n, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for n, (_, s) in files.items())
    stamps += sorted((name, s.st_size, 0, s.st_mtime_ns, 0) for name, (_, s) in logs.items())
    stamp = DIRECTORY + xxh3_64_hexdigest(ascii((stamps, sorted(links))).encode())
    if stamp == known_stamp and bool(links) == bool(known_content):
        return known, stamp + _CONTENT + known_content if links else stamp
    statuses = [status for _, status in (*files.values(), *logs.values())]
    settled = _is_settled(max((s.st_ctime_ns for s in statuses), default=0), sum(s.st_size for s in statuses))
    marks = {name: _read(*file, logs[name][0] if name in logs else None) for name, file in files.items()}
    digest = fingerprint_listing([*links, *marks.items()])
    stamp += _CONTENT + digest if links else ""
    if known and digest == known_content:
        digest = known
    elif (beside or (behind and not known_content)) and known and digest != known:
        # In a record of format 1 every file counted, as it lay, and nothing behind a link to a folder.
        with suppress(FileNotFoundError):
            marks |= {name: _read(*file) for name, file in (beside | {n: files[n] for n in logs}).items()}
            former = [(name, mark) for name, mark in marks.items() if known_content or name not in behind]
            digest = known if fingerprint_listing([*links, *former]) == known else digest
    return digest, stamp if settled else UNSETTLED + stamp


def _behind_links(root: str, links: list[tuple[str, str]], skip: Collection[str]) -> Files:
    """The files in linked folders. Each folder counts once, and one that holds `root` would lead in a circle."""
    entered = [os.path.join(os.path.realpath(root), "")]
    skipped = {os.path.realpath(path) for path in skip}
    found: Files = {}
    pending = sorted(name for name, _ in links)
    for name in pending:
        real = os.path.realpath(os.path.join(root, name))
        folder = os.path.join(real, "")
        if folder.startswith(tuple(entered)) or entered[0].startswith(folder) or real in skipped:
            continue
        entered.append(folder)
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if os.path.isdir(real):
                files, further, _ = _list(real, skipped, f"{name}/")
                found |= {inner: file for inner, file in files.items() if os.access(file[0], os.R_OK)}
                pending += sorted(inner for inner, _ in further)
    return found


def _list(root: str, skip: Collection[str], top: str = "") -> tuple[Files, list[tuple[str, str]], Files]:
    """By relative name: the files, the links that lead to no file, and the files that are no data."""
    files: Files = {}
    beside: Files = {}
    links: list[tuple[str, str]] = []
    folders = [(root, top)]
    while folders:
        folder, prefix = folders.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(TEMPORARY_PREFIX) or name in NO_CONTENT or entry.path in skip:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, f"{prefix}{name}/"))
                elif entry.is_symlink() and not os.path.isfile(entry.path):
                    links.append((prefix + name, os.readlink(entry.path)))
                elif is_from_a_desktop(name) or _is_sidecar(entry.path):
                    with suppress(FileNotFoundError):
                        beside[prefix + name] = (entry.path, entry.stat())
                else:
                    files[prefix + name] = (entry.path, entry.stat())
    return files, links, beside


def is_from_a_desktop(name: str) -> bool:
    return bool(_FROM_A_DESKTOP.fullmatch(name))


def _is_sidecar(path: str) -> bool:
    return path.endswith(databases.SIDECARS) and any(
        path.endswith(ending) and databases.kind_of(path.removesuffix(ending))
        for ending in databases.SIDECARS
    )
