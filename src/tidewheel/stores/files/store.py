"""The few operations that each kind of file store provides, and how their failures are reported."""

import io
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import IO, NamedTuple, TypeVar

from tidewheel._core.redaction import MASK, redact
from tidewheel.errors import StoreError, TidewheelError
from tidewheel.running import trial_refusal, trusted
from tidewheel.stores.files.root import Options, Root
from tidewheel.target import FileSystemException

T = TypeVar("T")
R = TypeVar("R")

SUCCESS = "_SUCCESS"
CONCURRENCY = 16
_READING = ("connect to", "look at", "read")
_SECRET_OPTION = re.compile(r"secret|password|token|credential|_key|connection_string", re.IGNORECASE)
_REFUSAL = re.compile(r"permission ?denied|access ?denied|forbidden|not authorized|^550 ", re.IGNORECASE)


class Entry(NamedTuple):
    """A file or a directory, as a listing describes it."""

    key: str
    size: int = 0
    tag: str = ""
    """What the server says of the content, if anything."""
    version: str = ""
    """Changes with every write."""
    is_directory: bool = False
    has_ranges: bool = True
    """False if it can only be read whole, and `size` may not be the length of that."""
    mode: int | None = None
    group: str = ""
    storage_class: str = ""
    details: object = None
    """What else the store was told, which spares it asking again. It is hashable."""


class Found(NamedTuple):
    """What is at a key: one file, or all files below a directory."""

    is_directory: bool
    files: list[Entry]


def concurrently(work: Callable[[T], R], items: Sequence[T], threads: int = CONCURRENCY) -> list[R]:
    """Like `map`. After a failure nothing more is started, and all that was started has ended."""
    if len(items) < 2:
        return [work(item) for item in items]
    context = copy_context()
    failures: list[BaseException] = []

    def run(item: T) -> R:
        if failures:
            raise failures[0]
        try:
            return context.copy().run(work, item)
        except BaseException as error:
            failures.append(error)
            raise

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, items))


def is_refusal(error: Exception) -> bool:
    """Whether the credentials do not reach that far. Each client has its own way to say so."""
    return isinstance(error, PermissionError) or bool(_REFUSAL.search(str(error)))


def unless_refused(ask: Callable[[], T]) -> T | None:
    try:
        return ask()
    except Exception as error:
        if is_refusal(error):
            return None
        raise


def _secrets_in(options: Options) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif isinstance(value, str) and value != "anon" and _SECRET_OPTION.search(str(name)):
            yield value


class Store(ABC):
    """One bucket or server. Keys have no outer slashes. Every method is called inside `asking`."""

    title = "The store"
    variables: tuple[str, ...] = ()
    """The environment variables that say where the client connects, and as whom."""
    renames = False
    """Whether `rename` moves a file or a directory in one step."""
    has_modes = False

    def __init__(self, root: Root, options: Options) -> None:
        from urllib.parse import quote_plus

        self.root = root
        secrets = filter(None, [root.password, *_secrets_in(options)])
        self._secrets = [spelling for secret in secrets for spelling in (secret, quote_plus(secret))]
        options = dict(options)
        trash_in = options.pop("trash_in", None)
        self.trash_in = None if trash_in is None else str(trash_in).strip("/")
        """The folder that the trash of whatever is below it must not leave."""
        self.open_routes: dict[tuple[str, str], bool] = {}
        """Whether things can go from a folder to the trash of another."""
        self.swept: set[str] = set()
        with self.asking("connect to", ""):
            self.connect(options)

    @abstractmethod
    def connect(self, options: Options) -> None: ...

    def url(self, key: str) -> str:
        return f"{self.root.url}/{key}"

    def resolve(self, key: str) -> str:
        return key

    def homes(self, folder: str) -> list[str]:
        """The folders that might hold the trash of this one, the best first."""
        return folders_down_to(folder)

    def guards_alike(self, key: str, other: str) -> bool:
        """False if the store is known to keep some reader from `key` and not from `other`."""
        return True

    def why_unreadable(self, files: Sequence[Entry]) -> str | None:
        return None

    @contextmanager
    def asking(self, action: str, key: str) -> Iterator[None]:
        """Whatever the client raises becomes a StoreError, and its connections are no side effect."""
        if trial_refusal and action not in _READING and self.root.protocol != "file":
            trial_refusal[0](f"changing {self.url(key)}")
        try:
            with trusted():
                yield
        except (TidewheelError, FileSystemException):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.500}".rstrip(". :")
            for secret in self._secrets:
                cause = cause.replace(secret, MASK)
            # The client's own exception may quote a password, so it is not chained.
            raise StoreError(
                redact(
                    f"{self.title}: cannot {action} {self.url(key)}: {cause}. Check the address, the "
                    f"server and the credentials ([storage.{self.root.protocol}] in tidewheel.toml)."
                )
            ) from None

    @abstractmethod
    def stat(self, key: str) -> Entry | None:
        """None if nothing has this very key."""

    @abstractmethod
    def look(self, key: str) -> Found | None: ...

    def look_many(self, keys: Sequence[str]) -> list[Found | None]:
        return concurrently(self.look, keys)

    def look_around(
        self, keys: Sequence[str], neighbour_of: Callable[[str], str]
    ) -> tuple[list[Found | None], dict[str, Found | None]]:
        """As `look_many`, with whatever the same requests tell of each key's neighbour."""
        return self.look_many(keys), {}

    @abstractmethod
    def is_complete(self, key: str) -> bool:
        """Whether there is a file, or a directory with _SUCCESS."""

    def are_complete(self, keys: Sequence[str]) -> list[bool]:
        return concurrently(self.is_complete, keys)

    @abstractmethod
    def has_anything(self, key: str) -> bool: ...

    @abstractmethod
    def names_in(self, folder: str, start: str) -> set[str]:
        """The names of a folder's files and directories that begin with `start`."""

    @abstractmethod
    def fingerprints(self, files: Sequence[Entry]) -> list[str]: ...

    @abstractmethod
    def read(self, file: Entry, start: int, end: int) -> bytes: ...

    def read_whole(self, file: Entry) -> bytes:
        return self.read(file, 0, file.size) if file.size else b""

    @abstractmethod
    def put(self, source: IO[bytes], size: int, key: str) -> None:
        """Make or replace a file in one step."""

    def put_with_mode(self, source: IO[bytes], key: str, mode: int) -> None:
        raise NotImplementedError

    def put_empty(self, key: str) -> None:
        self.put(io.BytesIO(), 0, key)

    @abstractmethod
    def copy_file(self, file: Entry, key: str, is_version: bool) -> None:
        """Make or replace a file in one step. A version of the same file also keeps who may read it."""

    def folder_markers(self, key: str) -> list[Entry]:
        """Files beside a directory that stand for it."""
        return []

    def walk(self, key: str) -> list[Entry]:
        """All files and directories below a directory, parents first. Only stores with directories have it."""
        return []

    def folders_in(self, key: str) -> list[Entry]:
        """A directory and those below it."""
        return []

    @abstractmethod
    def delete_files(self, keys: Sequence[str]) -> None: ...

    def delete_directory(self, key: str, files: Sequence[Entry]) -> None:
        self.delete_files([file.key for file in files])

    def make_directory(self, key: str) -> None:  # noqa: B027
        """With its parents. Object stores have none."""

    def remove_if_empty(self, key: str) -> None:  # noqa: B027
        """Of a directory."""

    def set_mode(self, key: str, mode: int) -> None:
        raise NotImplementedError

    def rename(self, key: str, new_key: str) -> None:
        """Replaces a file, but never a directory."""
        raise NotImplementedError


def below(folder: str, name: str = "") -> str:
    return f"{folder}/{name}" if folder else name


def folders_down_to(folder: str) -> list[str]:
    """From the root, which is the empty key."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


def by_folder(keys: Sequence[str]) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for key in keys:
        folders.setdefault(posixpath.dirname(key), []).append(key)
    return folders
