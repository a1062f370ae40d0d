"""Where a command's words go. With --json, standard output holds that one object and nothing else."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TextIO

from tidewheel._core.redaction import redact, redact_data
from tidewheel._io.screen import show

# Text from pages and parameters must not steer the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}
_COLOURS = {
    "ran": "green", "will run": "green", "may run": "cyan", "running": "cyan", "failed": "red", "blocked": "red",
    "held": "yellow", "waiting": "yellow", "noted": "blue", "fresh": "dim",
}  # fmt: skip


def printable(text: str) -> str:
    return redact(text).translate(_CONTROLS)


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 120:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _deliver(stream: TextIO, text: str) -> None:
    """A command's answer. A reader may leave before its end, but a full disk is an error."""
    with suppress(BrokenPipeError):
        print(text, file=stream, flush=True)


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {key: _masked(item, mask) for key, item in value.items()}
    return [_masked(item, mask) for item in value] if isinstance(value, list | tuple) else value


class Output:
    def __init__(self, wants_json: bool) -> None:
        self.wants_json = wants_json
        self._json_stream: TextIO | None = None

    def __enter__(self) -> "Output":
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError):  # cron's locale may not have every character
                stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        if self.wants_json:  # whatever imports, tasks and their subprocesses print goes to standard error
            sys.stdout.flush()
            self._json_stream = open(os.dup(1), "w", encoding="ascii")
            os.dup2(2, 1)
        return self

    def __exit__(self, *_: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            if stream and not stream.closed:  # or what a reader left unread would change the exit status
                show(stream, flush=True)
        if self._json_stream:
            with suppress(OSError):
                os.dup2(self._json_stream.fileno(), 1)
                self._json_stream.close()

    def say(self, text: str) -> None:
        """Text for people. On a terminal, a state at the start of a line is coloured."""
        if self.wants_json:
            return
        if not sys.stdout.isatty():
            _deliver(sys.stdout, printable(text))
            return
        from rich.console import Console
        from rich.text import Text

        styled = Text(printable(text))
        for state, colour in _COLOURS.items():
            styled.highlight_regex(rf"(?m)^ *{state}\b", colour)
        Console(soft_wrap=True).print(styled)

    def report(self, value: Any) -> None:
        """The object for --json."""
        if self._json_stream:
            _deliver(self._json_stream, json.dumps(_masked(value, cache(redact_data))))

    def hand_over(self, text: str, value: Any) -> None:
        """As `say` and `report`, but unmasked: for a secret that was made for the reader."""
        _deliver(self._json_stream or sys.stdout, json.dumps(value) if self._json_stream else text)

    def fail(self, message: str, status: int) -> int:
        show(sys.stderr, f"tidewheel: {printable(message)}\n")
        self.report({"exit_status": status, "error": redact(message), "tasks": []})
        return status
