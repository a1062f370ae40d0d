"""Which paths count as read, and as what."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

from tidewheel._core.imported_source import is_installed, is_never_counted, namespace_of, path_of
from tidewheel._core.redaction import redact_data
from tidewheel._core.settings import Settings
from tidewheel._io.fingerprint import companions_in
from tidewheel._io.mounts import temporary_folders
from tidewheel._witness.frames import is_library, own_packages
from tidewheel._witness.reads.files import escaped
from tidewheel._witness.reads.notes import FILE, FOLDER, Sighting
from tidewheel.engine.graph.addresses import Addresses, folders_above, is_local
from tidewheel.engine.graph.node import Node, reads_of, sources_of
from tidewheel.engine.graph.ownership import Ownership
from tidewheel.engine.graph.reads.declared import folder_of, whole
from tidewheel.running import TEMPORARY_PREFIX, TRASH_FOLDER

_NOISE = (
    r"(?i)(?:^|/)(?:"
    r"(?:\.git|\.hg|\.svn|\.?venv|\.tox|node_modules|site-packages|\.ipynb_checkpoints|__pycache__|\.tidewheel"
    rf"|(?:[^/]*[._-])?caches?|{re.escape(TRASH_FOLDER)}|{re.escape(TEMPORARY_PREFIX)}[^/]*)(?:/|$)"
    r"|(?:[^/]*\.(?:log(?:\.\d+)?|pyc|swp|tmp|lock|pid|pem|key|p12|wal)|[^/]*(?:~|-wal|-shm|-journal)|~\$[^/]*"
    r"|\.DS_Store|thumbs\.db|\.netrc|\.pgpass|[^/]*[._-]cache\.\w+"
    r"|(?:[^/]*[._-])?(?:secrets?|credentials?|token|password)(?:\.(?:json|txt|ya?ml|toml|ini|env))?)$)"
)
_OF_THE_SYSTEM = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/", "/lib/", "/var/db/", "/System/")
_NO_DATA_OUTSIDE = (
    r"^/(?:proc|sys|dev(?!/shm)|(?:var/)?run(?!/media))/|^/etc/(?:host|resolv|machine-id|passwd|group|ssl/|pki/)"
    r"|/(?:\.cache|Caches|\.ssh|\.aws|\.kube|\.gnupg|\.?secrets?)/|/s?bin/[^/.]*$|\.crt$|service.account[^/]*$"
)
"""What tells of the machine, a cache, a credential or a program."""
_INSTALLED = "installed:"
"""Begins the address of a file in the project's own package, wherever that is installed."""


def _as_prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.join(folder, "").replace(os.sep, "/") for folder in folders)


class Places:
    """Addresses, and all that is inside them."""

    def __init__(self, addresses: Sequence[str], nodes: Sequence[Node] = ()) -> None:
        """The outputs of `nodes` that have no local address are asked too."""
        self._addresses = set(addresses)
        self._others = [
            target
            for node in nodes
            for target, address in zip(node.targets, node.addresses, strict=True)
            if not is_local(address)
        ]

    def __contains__(self, address: str) -> bool:
        if address in self._addresses or not self._addresses.isdisjoint(folders_above(address)):
            return True
        return any(target.is_kept_in(address) for target in self._others)

    def has_target_called(self, name: str) -> bool:
        """One of that class, with no local address."""
        return any(type(target).__name__ == name for target in self._others)


class Scope:
    def __init__(self, settings: Settings, addresses: Addresses, ownership: Ownership) -> None:
        self._settings = settings
        self._addresses = addresses
        self._ownership = ownership
        self._folders: dict[type, tuple[str, ...]] = {}
        self._noise: dict[str, bool] = {}

    def address(self, path: str) -> str:
        if own_packages and is_installed(path) and not is_library(path):
            return _INSTALLED + path.rpartition(f"-packages{os.sep}")[2].replace(os.sep, "/")
        address = self._addresses.local(path)
        if os.path.isabs(address) and not os.path.isabs(
            real := self._addresses.local(os.path.realpath(path))
        ):
            return real
        return address.encode(errors="backslashreplace").decode()

    def path(self, address: str) -> str:
        if address.startswith(_INSTALLED):
            inner = address.removeprefix(_INSTALLED)
            return os.path.join(own_packages.get(inner.partition("/")[0], ""), inner)
        return self._addresses.path(self.whole(address))

    def whole(self, name: str) -> str:
        return whole(name, self._settings.root)

    def name_outside(self, address: str) -> str:
        """A neighbour of the project moves with it, unless all that they share is a folder such as /srv or home."""
        name = self.from_root(address)
        steps = name.split("/").count("..")
        shared = os.path.normpath(os.path.join(self._settings.root, *[".."] * steps))
        is_near = 0 < steps <= 2 and shared.count(os.sep) > 1 and shared != os.path.expanduser("~")
        return name if is_near else address

    @staticmethod
    def counts_outside(address: str, sighting: Sighting) -> bool:
        if sighting.is_incidental or re.search(_NO_DATA_OUTSIDE, address):
            return False
        return sighting.kind != FOLDER or folder_of(address) not in ("/", *_as_prefixes(temporary_folders()))

    def is_temporary(self, node: Node, name: str) -> bool:
        return not self.holds(node, name) and name.startswith(_as_prefixes(temporary_folders()))

    def from_root(self, address: str) -> str:
        """As "../sql/a.sql", which holds in the next checkout too."""
        try:
            return os.path.relpath(address, self.path(".")).replace(os.sep, "/")
        except ValueError:  # on another drive
            return address

    def pattern(self, absolute: str) -> str:
        return self.address(absolute.replace(escaped(self.path(".")[:-1]), self.path(".")[:-1], 1))

    def absolute_pattern(self, pattern: str) -> str:
        return os.path.join(escaped(self.path(".")[:-1]), self.whole(pattern))

    def is_noise(self, address: str) -> bool:
        """It is tidewheel's, a tool's or a credential, and no data."""
        if address not in self._noise:
            settings, local = self._settings, self._addresses.local
            ours = Places([self._addresses.state_dir, local(settings.file or settings.state_dir)])
            inner = "/".join(address.split("/")[-2:]) if os.path.isabs(address) else address
            self._noise[address] = (
                address in ours or redact_data(address) != address or bool(re.search(_NOISE, inner))
            )
        return self._noise[address]

    def is_of_the_system(self, address: str) -> bool:
        return address.startswith((*_OF_THE_SYSTEM, os.path.join(sys.prefix, "")))

    def holds(self, node: Node, address: str) -> bool:
        """Whether it is in the project, beside the task's code, or among the data."""
        if not os.path.isabs(address):
            return True
        cls = node.traits.cls
        if cls not in self._folders:
            self._folders[cls] = self._outer_folders(node)
        return address.startswith(self._folders[cls]) or self.is_an_output(address)

    def _outer_folders(self, node: Node) -> tuple[str, ...]:
        folders = [os.path.expanduser(self._settings.root_dir)]
        module = node.task.task_module
        path = path_of(namespace_of(sys.modules.get(module)))
        if path and not (is_installed(path) or is_never_counted(path)):
            folders.append(os.path.join(os.path.dirname(path), *[".."] * max(0, module.count(".") - 1)))
        paths = [os.path.join(self._settings.root, folder) for folder in folders if "://" not in folder]
        forms = {form(path) for path in paths for form in (os.path.abspath, os.path.realpath)}
        return _as_prefixes(forms - {os.sep})

    def is_an_output(self, address: str) -> bool:
        """Of some task that runs."""
        for place in (address, *folders_above(address)):
            if any(not user.is_external for user in self._ownership.users(place)):
                return True
        return self._ownership.owner(address) is not None

    def are_required(self, node: Node, sightings: Sequence[Sighting]) -> bool:
        """A shortcut for the commonest attempt, which reads its requirements' files and no more."""
        required = set(reads_of(node.deps))
        return all(s.kind == FILE and self._addresses.local(s.name) in required for s in sightings)

    def outputs(self, nodes: Sequence[Node]) -> Places:
        found = self._with_companions(nodes)
        for node in nodes:
            if node.traits.has_side_outputs:
                found += self._addresses.side_outputs(node.task)
        return Places(found, nodes)

    def inputs(self, nodes: Sequence[Node]) -> Places:
        sources = [source for node in nodes for source in sources_of(node.deps)]
        return Places(self._with_companions(sources), sources)

    def _with_companions(self, nodes: Sequence[Node]) -> list[str]:
        found = []
        for node in nodes:
            for address, stamp in zip(node.addresses, node.seen.stamps, strict=False):
                if is_local(address):
                    folder = address[: address.rfind("/") + 1]
                    found += [address, *(folder + name for name in companions_in(stamp))]
                    if "@" in stamp or os.path.isabs(address):  # perhaps through a link
                        found.append(self.address(os.path.realpath(self.path(address))))
                elif address.startswith("sqlite:///"):
                    database = os.path.dirname(re.sub(r"^[^:]*:///|#.*", "", address))
                    found.append(self.address(self.path(database or "-")))
        return found
