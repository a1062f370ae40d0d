"""A run's progress on standard error: timestamped lines for cron, and a bar as well on a terminal."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tidewheel import clock
from tidewheel._core.settings import current_settings
from tidewheel._io.screen import show, unlogged
from tidewheel.cli.output import duration, printable, timestamp
from tidewheel.operations.reports import Listener, Reason, TaskReport, Version, label_of
from tidewheel.operations.summary import announcement, because
from tidewheel.task import Task

_WORTH_AN_END_LINE = 1.0
_MOST_LINES_A_SECOND = 50
_SECONDS_BETWEEN_PERCENTAGES = 10


class PlainProgress(Listener):
    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._causes: set[str] = set()
        self._second = self._lines = 0
        self._last_percentage: dict[str, float] = {}

    def write(self, line: str, style: str) -> None:
        """In one piece, or a worker's output could land inside the line."""
        if sys.stderr:
            show(unlogged(sys.stderr), f"{timestamp(clock.now())} {printable(line)}\n", flush=True)

    def started(self, task: Task, reasons: Sequence[Reason]) -> None:
        if self._quiet:
            return
        second = int(clock.monotonic())
        self._lines, self._second = self._lines + 1 if second == self._second else 1, second
        if self._lines <= _MOST_LINES_A_SECOND:
            self.write(f"running {label_of(task)}: {because(reasons)}", "")
        elif self._lines == _MOST_LINES_A_SECOND + 1:
            self.write("some tasks are not shown; tidewheel history --limit 0 lists them all", "dim")

    def said(self, task: TaskReport, kind: str, value: Any) -> None:
        if kind == "progress" and isinstance(value, int | float):
            now = clock.monotonic()
            if now - self._last_percentage.setdefault(task.key, now) < _SECONDS_BETWEEN_PERCENTAGES:
                return
            self._last_percentage[task.key], value = now, f"{value:.0f}%"
        if not self._quiet:
            self.write(f"{task.label}: {value}", "dim")

    def retrying(self, task: TaskReport, error: str, delay: float) -> None:
        line = f"{task.label} failed, and is tried again in {delay:g} s"
        if self._is_new("retried", task, error):
            self.write(f"{line}:\n{error}", "yellow")
        elif not self._quiet:
            self.write(line, "yellow")

    def finished(self, task: Task, seconds: float, decided: int) -> None:
        if seconds >= _WORTH_AN_END_LINE and not self._quiet:
            self.write(f"finished {label_of(task)} in {duration(seconds)}", "green")

    def failed(self, task: TaskReport, decided: int) -> None:
        if self._is_new("failed", task, task.error):
            self.write(f"{task.label} failed:\n{task.error}", "red")
        elif not self._quiet:
            self.write(f"{task.label} failed in the same way", "red")

    def _is_new(self, event: str, task: TaskReport, error: str | None) -> bool:
        """The summary names all the tasks of an error, so its traceback is shown once."""
        key = f"{event} {task.family} {error}"
        is_new = key not in self._causes
        self._causes.add(key)
        return is_new

    def trashed(self, version: Version) -> None:
        settings = current_settings()
        if not settings.enclosure:  # a trial's trash is its own, and nothing is restored from it
            self.write(announcement(version, settings), "yellow")

    def waiting(self, cause: str) -> None:
        if cause not in self._causes and not self._quiet:
            self._causes.add(cause)
            self.write(f"waiting for {cause}", "yellow")


class TerminalProgress(PlainProgress):
    """The bar is drawn when something happens, not by a thread, so that it never writes over a debugger."""

    def __init__(self) -> None:
        super().__init__(quiet=False)
        self._console: Any = None
        self._total = self._decided = 0
        self._drawn_at = 0.0
        self._is_drawn = False

    def _screen(self) -> Any:
        if self._console is None:
            from rich.console import Console

            self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._console.file = unlogged(sys.stderr)
        return self._console

    def planned(self, total: int) -> None:
        self._total = total

    def write(self, line: str, style: str) -> None:
        self.erase()
        self._screen().print(printable(line), style=style, soft_wrap=True)
        self._draw()

    def finished(self, task: Task, seconds: float, decided: int) -> None:
        self._decided = decided
        super().finished(task, seconds, decided)
        if clock.monotonic() - self._drawn_at > 0.1:
            self._draw()

    def failed(self, task: TaskReport, decided: int) -> None:
        self._decided = decided
        super().failed(task, decided)

    def _draw(self) -> None:
        from rich.progress_bar import ProgressBar

        self.erase()
        screen = self._screen()
        screen.print(ProgressBar(self._total, self._decided, width=min(30, screen.width // 3)), end="")
        # The cursor goes back, so that what a task prints starts at the margin.
        screen.print(f" {self._decided:,} of {self._total:,}", end="")
        print(end="\r", file=screen.file, flush=True)
        self._drawn_at, self._is_drawn = clock.monotonic(), True

    def erase(self) -> None:
        if self._is_drawn:
            print(end="\r\x1b[K", file=unlogged(sys.stderr), flush=True)
            self._is_drawn = False


@contextmanager
def progress_display(quiet: bool) -> Iterator[Listener]:
    if quiet or not sys.stderr.isatty():
        yield PlainProgress(quiet)
        return
    display = TerminalProgress()
    try:
        yield display
    finally:
        display.erase()
