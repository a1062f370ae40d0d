"""The machine's file systems: what is mounted where, and which folders are temporary."""

import os
import re
import sys
import time
from functools import lru_cache

from tidewheel._core.struct import Struct
from tidewheel.running import STATE_FOLDER, trusted

_NETWORK_FILE_SYSTEMS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "ceph", "lustre", "gpfs", "beegfs", "webdav"}
    | {f"fuse.{name}" for name in ("sshfs", "glusterfs", "ceph-fuse", "s3fs", "gcsfuse", "rclone", "juicefs")}
)


class Mount(Struct):
    point: str
    kind: str
    """Such as "ext4" or "nfs"."""
    device: int | None = None
    """The `st_dev` of its files. Known only on Linux."""
    options: str = ""
    """Those of its file system, with commas between. Known only on Linux."""


def mounts() -> list[Mount]:
    """In the order of mounting, as of the last second. Empty if the table cannot be read."""
    return _read_table(int(time.monotonic()))


@lru_cache(1)
def _read_table(second: int) -> list[Mount]:
    if sys.platform != "linux":
        import psutil

        return [Mount(mount.mountpoint, mount.fstype) for mount in psutil.disk_partitions(all=True)]
    try:  # importing psutil would be a tenth of a small run
        with open("/proc/self/mountinfo", "rb") as table:
            return [_from_line(line) for line in table]
    except OSError:
        return []


def _from_line(line: bytes) -> Mount:
    fields = line.split(b" ")
    point = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), fields[4])
    kind = fields[fields.index(b"-", 6) + 1]
    device = os.makedev(*map(int, fields[2].split(b":")))
    return Mount(os.fsdecode(point), os.fsdecode(kind), device, os.fsdecode(fields[-1].strip()))


def mount_of(path: str) -> Mount | None:
    """The file system that holds `path`, which need not exist."""
    path = os.path.join(os.path.realpath(path), "")
    above = [mount for mount in mounts() if path.startswith(mount.point.rstrip(os.sep) + os.sep)]
    return max(reversed(above), key=lambda mount: len(mount.point), default=None)


def network_kind(path: str) -> str | None:
    """None on a local disk."""
    if (mount := mount_of(path)) and mount.kind in _NETWORK_FILE_SYSTEMS:
        return mount.kind
    return "a share" if os.path.realpath(path).startswith("\\\\") else None


def is_mount_point(path: str) -> bool:
    """Unlike `os.path.ismount`, this sees a folder or a file that is bound from the same disk."""
    name = os.path.basename(path)
    # Resolving a path is slow, and leaves its last name as it is unless that is a link.
    is_like_none = name not in ("", ".", "..") and not any(mount.point.endswith(name) for mount in mounts())
    if is_like_none or os.path.islink(path):
        return False
    real = os.path.realpath(path)
    return any(mount.point == real for mount in mounts())


def must_stay(path: str) -> bool:
    """A mount point, or a folder with a project's state in it. Only its content can come and go."""
    holds_state = os.path.isdir(os.path.join(path, STATE_FOLDER)) and not os.path.islink(path)
    return holds_state or is_mount_point(path)


def is_mounted_file(path: str) -> bool:
    return os.path.isfile(path) and is_mount_point(path)


def holds_mount_point(path: str) -> bool:
    inside = os.path.join(os.path.realpath(path), "")
    return any(mount.point.startswith(inside) and mount.point != inside for mount in mounts())


def temporary_folders() -> set[str]:
    """Each as it was given, and with its links resolved."""
    # Not gettempdir(), whose first call opens a file while it holds a lock, and so may be what led here.
    chosen = getattr(sys.modules.get("tempfile"), "tempdir", None)
    with trusted():
        given = filter(None, (chosen, *map(os.getenv, ("TMPDIR", "TEMP", "TMP")), "/tmp", "/var/tmp"))
        return {form(os.fsdecode(folder)) for folder in given for form in (os.path.abspath, os.path.realpath)}
