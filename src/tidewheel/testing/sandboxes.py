"""`sandbox`: a project of a test's own, with nothing in it."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from unittest import mock

from tidewheel import clock
from tidewheel._core.settings import (
    Settings,
    is_operating,
    load_settings,
    read_seconds,
    settings_for_operation,
)
from tidewheel.configuration import Configuration, get_config
from tidewheel.errors import UsageError
from tidewheel.periods import project_zone, read_date
from tidewheel.task_register import Register
from tidewheel.testing.fence import fenced
from tidewheel.testing.servers import Servers

# These say what the project's tasks and periods are. The others may lead to its data, servers or people.
_INHERITED = ("module", "timezone", "date_format")


class Sandbox:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.servers = Servers()
        self._settings: dict[str, Any] = {}

    def __fspath__(self) -> str:
        return str(self.root)

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    def configure(self, **settings: Any) -> None:
        """Add to its tidewheel.toml. A dict is a table, such as a class's parameters."""
        Settings(str(self.root)).update(settings, "sandbox")  # raises before anything is changed
        self._settings.update(settings)
        self.allow(_toml(settings))
        lines = (f"{_toml(name)} = {_toml(value)}\n" for name, value in self._settings.items())
        (self.root / "tidewheel.toml").write_text("".join(lines), encoding="utf-8")
        _forget()

    def allow(self, *servers: str) -> None:
        """Let the test reach these: each a host, a host and a port, a URL, or "*" for all."""
        self.servers.allow(servers)

    def set_time(self, now: str | date) -> None:
        """Stop the clock there. With no offset, it is a time in the project's zone."""
        self._stop_at(read_date(now, project_zone()).start_time)

    def advance(self, duration: str | float | timedelta) -> None:
        """Stop the clock this much later, as in "2h" or "1d"."""
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else read_seconds(duration)
        self._stop_at(clock.now() + seconds)

    def _stop_at(self, instant: float) -> None:
        os.environ["TIDEWHEEL_NOW"] = datetime.fromtimestamp(instant, project_zone()).isoformat()


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(name)} = {_toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _forget() -> None:
    settings_for_operation()
    Register.clear_instance_cache()
    if theirs := sys.modules.get("luigi.task_register"):
        theirs.Register.clear_instance_cache()


@contextmanager
def sandbox(
    now: str | date | None = None, *, root: str | os.PathLike[str] | None = None, **settings: Any
) -> Iterator[Sandbox]:
    """In the block, tasks work in an empty folder with a ledger of its own, and other outputs and servers are refused.

    `now` stops the clock. `root` is a folder to use and keep, in place of a temporary one.
    """
    if is_operating():
        raise UsageError("A sandbox cannot be opened while tasks are being run.")
    real = load_settings()
    with ExitStack() as stack:
        stack.callback(_forget)
        if root is None:
            root = stack.enter_context(tempfile.TemporaryDirectory(prefix="tidewheel-sandbox-"))
        box = Sandbox(Path(root).resolve())
        if box.root == Path(real.root).resolve() and real.file:
            raise UsageError(f"{box.root} is a project. A sandbox needs a folder of its own.")
        box.root.mkdir(parents=True, exist_ok=True)
        stack.enter_context(fenced(str(box.root), real, box.servers))
        stack.enter_context(mock.patch.dict(os.environ))
        for name in [name for name in os.environ if name.startswith(("TIDEWHEEL_", "LUIGI_CONFIG_"))]:
            del os.environ[name]
        stack.enter_context(mock.patch.dict(vars(get_config()), _blank_configuration()))
        # The project's modules stay importable, also for `python -c`, whose path has the working directory.
        homes = [os.getcwd()] * ("" in sys.path) + [real.root] * bool(real.module)
        stack.enter_context(mock.patch.object(sys, "path", [*sys.path, *homes]))
        stack.enter_context(chdir(box.root))
        box.configure(**{name: value for name in _INHERITED if (value := getattr(real, name))} | settings)
        if now is not None:
            box.set_time(now)
        yield box


def _blank_configuration() -> dict[str, Any]:
    """What imports have set up for workers stays."""
    return {name: value for name, value in vars(Configuration()).items() if name != "worker_setup"}
