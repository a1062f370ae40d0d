"""Journals as files in the folder of runs. A line is written and not synced, so it survives a kill."""

import os
from contextlib import suppress

_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)


class JournalFiles:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._open: dict[str, int] = {}

    def _path(self, run: str) -> str:
        return os.path.join(self._folder, f"{run}.journal")

    def open(self, run: str) -> None:
        if run not in self._open:
            self._open[run] = os.open(self._path(run), _FLAGS, 0o666)

    def close(self, run: str) -> None:
        if run in self._open:
            os.close(self._open.pop(run))

    def append(self, run: str, line: str) -> None:
        data = f"{line}\n".encode()
        while (written := os.write(self._open[run], data)) < len(data):
            data = data[written:]

    def read(self, run: str) -> list[str]:
        """The whole lines."""
        try:
            with open(self._path(run), encoding="utf-8", errors="replace") as file:
                return file.read().split("\n")[:-1]
        except FileNotFoundError:
            return []

    def clear(self, run: str) -> None:
        """Empty an open journal, or remove another."""
        if run in self._open:
            os.ftruncate(self._open[run], 0)
        else:
            with suppress(FileNotFoundError):
                os.remove(self._path(run))
