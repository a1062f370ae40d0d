"""A file in any store, or in the trash, as the bytes that its name promises."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from functools import cached_property
from typing import IO, Any

from tidewheel._io import parts, slots
from tidewheel.format import ChainFormat, layers_of
from tidewheel.local_target import LocalSlot, LocalTarget
from tidewheel.records import RecordFile
from tidewheel.stores.files import slots as remote_slots

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_BLOCK = 1 << 20
_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open,
}  # fmt: skip
DAMAGE = (EOFError, lzma.LZMAError, zstd.ZstdError, zlib.error)


class File(RecordFile):
    """It is read as the output `model` is: a version in the trash has lost its name, class and format."""

    def __init__(self, target: Any, name: str, model: Any, scratch: "Scratch") -> None:
        # Another library's formats, and whatever a subclass does, are applied by its own `open`.
        self._is_ours = type(model).open.__module__.startswith("tidewheel.")
        format = getattr(model, "format", None)
        self._layers = layers_of("r", format) if self._is_ours and format is not None else []
        self._target = target if self._is_ours else parts.file_at(model, target.path)
        self.name, self._scratch = name, scratch
        stem, ending = os.path.splitext(name)
        self._unpack = _UNPACKERS.get(ending.lower())
        self.path = stem if self._unpack else name
        self.ending = os.path.splitext(self.path)[1].lower()

    def __str__(self) -> str:
        return self.name

    @cached_property
    def stored(self) -> str:
        """A local file with its bytes. Another store is asked for them once."""
        if isinstance(self._target, LocalTarget) and self._is_ours:
            return self._target.path
        if not self._is_ours:
            return self._copy(self._target.open("r"))
        bare = parts.file_at(self._target, self._target.path)
        bare.format = None
        return self._copy(bare.open("rb"))

    @cached_property
    def plain(self) -> str:
        """A local file with its content, unpacked and in UTF-8."""
        with open(self.stored, "rb") as file:
            if self._layers:
                is_packed = any(getattr(layer, "input", None) != "unicode" for layer in self._layers)
                source = file if is_packed or not self._unpack else self._unpack(file)
                return self._copy(ChainFormat(*self._layers).pipe_reader(source))
            if self._unpack and (self._is_ours or not _is_text(file.peek())):
                return self._copy(self._unpack(file))
        return self.stored

    def _copy(self, source: IO[Any]) -> str:
        with source, tempfile.NamedTemporaryFile(dir=self._scratch.folder, delete=False) as file:
            if isinstance(source.read(0), bytes):
                shutil.copyfileobj(source, file, _BLOCK)
            else:
                while text := source.read(_BLOCK):
                    file.write(text.encode())
        return file.name

    @property
    def size(self) -> int:
        return os.path.getsize(self.stored)

    @cached_property
    def start(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read(1 << 13).removeprefix(b"\xef\xbb\xbf"))

    def open(self, mode: str = "r") -> IO[Any]:
        return open(self.plain, "rb") if "b" in mode else open(self.plain, encoding="utf-8-sig")

    def may_hold(self, characters: str) -> set[str]:
        """Those whose last byte it has, which is quickly looked for."""
        with self.open("rb") as file:
            blocks = iter(lambda: file.read(_BLOCK), b"")
            return {one for block in blocks for one in characters if one.encode()[-1:] in block}

    def excerpt(self, numbers: Sequence[int], total: int) -> "File | None":
        """A file of these lines, counted from 0. None unless this one has `total` lines."""
        picked, count = [], 0
        with self.open("rb") as file:
            while block := file.read(_BLOCK) + file.readline():
                first, count = count, count + block.count(b"\n") + (not block.endswith(b"\n"))
                picked += [block.split(b"\n")[n - first] + b"\n" for n in numbers if first <= n < count]
        if count != total:
            return None
        excerpt = copy(self)
        excerpt.plain = self._copy(io.BytesIO(b"".join(picked)))
        return excerpt

    def has_bytes_of(self, other: "File") -> bool:
        if (size := self.size) != other.size:
            return False
        step = min(size + 1, _BLOCK)  # room for a whole block is slow to come by
        with open(self.stored, "rb") as own, open(other.stored, "rb") as theirs:
            return all(block == theirs.read(step) for block in iter(lambda: own.read(step), b""))


def _is_text(start: bytes) -> bool:
    return not re.search(rb"[\0-\x08\x0e-\x1a]", start[: io.DEFAULT_BUFFER_SIZE])


def is_file(target: Any) -> bool:
    return hasattr(target, "open") and hasattr(target, "path")


def is_there(target: Any) -> bool:
    return target is not None and bool(getattr(target, "has_remains", target.exists)())


def files_below(directory: Any) -> dict[str, Any]:
    """By relative name, as they were called before the trash disguised them. Hidden files are left out."""
    start = len(directory.path.rstrip("/")) + 1
    if isinstance(directory, LocalSlot):
        paths = directory.fs._walk(directory.path, lambda _: False)
        names = {
            "/".join(slots.plain_name(directory.path, step) for step in path[start:].split("/")): path
            for path in paths
        }
    elif mark := remote_slots.mark_of(directory.path.rstrip("/")):
        listed = (path[start:] for path in directory.fs.listdir(directory.path))  # with their former names
        names = {
            name: f"{directory.path.rstrip('/')}/{remote_slots.respell(name, '', mark)}" for name in listed
        }
    else:
        return parts.files_in(directory)
    return {name: parts.file_at(directory, names[name]) for name in parts.visible(names)}


class Scratch(ExitStack):
    """A temporary folder, which is made only once it is needed: that takes longer than comparing small files."""

    @cached_property
    def folder(self) -> str:
        return self.enter_context(tempfile.TemporaryDirectory(prefix="tidewheel-diff-"))
