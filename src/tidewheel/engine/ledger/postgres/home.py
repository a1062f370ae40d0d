"""The one folder whose local files a shared ledger describes.

Local addresses are relative to the project, and its trash is in the state folder. So only a host that sees that
very folder, and not a copy or another checkout, may trust, build or roll back local outputs.
"""

import os
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from tidewheel._core.settings import Settings
from tidewheel._core.state_place import HOME_FILE
from tidewheel._io.mounts import mount_of
from tidewheel.engine.ledger.base import Ledger
from tidewheel.errors import UsageError


class Home(NamedTuple):
    host: str
    path: str
    token: str = ""
    inode: str = ""
    changed: str = ""

    def __str__(self) -> str:
        return f"{self.host}:{os.path.dirname(self.path)}"

    def is_same_folder(self, other: "Home") -> bool:
        """A copy has the token too, but neither the inode nor the change time of the file that holds it."""
        return self.token == other.token and (self.inode == other.inode or self.changed == other.changed)

    def is_same_place(self, other: "Home") -> bool:
        """As after the state folder was deleted, or restored from a backup."""
        return (self.host, self.path) == (other.host, other.path)


def _why_outdated_here(settings: Settings, home: Home) -> str | None:
    """For a host that shares the home folder with another. NFS caches what it knows of files for a minute."""
    data = "" if "://" in settings.root_dir else os.path.expanduser(settings.root_dir)
    for mount in map(mount_of, (settings.state_dir, os.path.join(settings.root, data))):
        if mount and mount.kind in ("nfs", "nfs4") and mount.options:
            options = set(mount.options.split(","))
            if "noac" not in options and not {"acregmax=0", "acdirmax=0"} <= options:
                return (
                    f"This project is shared with the host {home.host}, but {mount.point} may show files as they "
                    "were a minute ago, so tasks could run twice or on old inputs. Mount it with actimeo=0 on every "
                    "host. If the project has moved here for good, run once with TIDEWHEEL_LEDGER_MOVED=1."
                )
    return None


def this_folder(state_dir: str, mark: bool = False) -> Home:
    """With `mark`, the folder is given a token if it has none."""
    place = Home(socket.gethostname(), os.path.abspath(state_dir))
    path = os.path.join(state_dir, HOME_FILE)
    if mark:
        os.makedirs(state_dir, exist_ok=True)
        with open(path, "a", encoding="ascii") as file:
            if not file.tell():
                file.write(os.urandom(16).hex())
                file.flush()
                os.fsync(file.fileno())
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            status = os.fstat(file.fileno())
            return Home(place.host, place.path, file.read(), str(status.st_ino), str(status.st_ctime_ns))
    except FileNotFoundError:
        return place


class HomeKeeper:
    """`writing` gives a transaction, or goes on in the one that is open. It is None for a ledger that only reads."""

    def __init__(
        self, ledger: Ledger, settings: Settings, writing: Callable[[], AbstractContextManager[None]] | None
    ) -> None:
        self._ledger, self._settings, self._writing = ledger, settings, writing
        self._lag: str | None = None
        """Why this host cannot trust what it sees in the home folder."""

    def _home(self) -> Home | None:
        return next((Home(*row) for row in self._ledger.query("SELECT * FROM home")), None)

    def is_here(self) -> bool:
        home, here = self._home(), this_folder(self._settings.state_dir)
        if home is None or not home.is_same_folder(here):
            return False
        if home.host != here.host and not self._settings.ledger_moved:
            self._lag = _why_outdated_here(self._settings, home)
        elif self._writing and not home.is_same_place(here):
            self._ledger.query("UPDATE home SET host = ?, path = ?", [here.host, here.path])
        return self._lag is None

    @property
    def is_in_doubt(self) -> bool:
        """Whether a folder that is not the home may be another project's, or wants to become the home."""
        return not self._lag and (self._settings.ledger_schema is None or self._settings.ledger_moved)

    def settle_here(self, advice: str) -> None:
        """Make this folder the home, unless another is."""
        if self._lag:
            raise UsageError(self._lag)
        if not self._is_taken(advice) and self._writing:
            with self._writing():
                if not self._is_taken(advice):
                    here = this_folder(self._settings.state_dir, mark=True)
                    self._ledger.query("DELETE FROM home")
                    self._ledger.query("INSERT INTO home VALUES (?,?,?,?,?)", here)

    def _is_taken(self, advice: str) -> bool:
        home, here = self._home(), this_folder(self._settings.state_dir)
        if home is None or home.is_same_folder(here):
            return home is not None
        if home.is_same_place(here) or self._settings.ledger_moved:
            return False
        raise UsageError(
            f"The ledger {self._ledger.name} belongs to the project at {home}, and this is another folder. {advice} "
            "If the project has moved here for good, run once with TIDEWHEEL_LEDGER_MOVED=1."
        )
