"""A project's settings: its TOML file, then the environment, then flags."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from tidewheel._core.environment import undecoded
from tidewheel._core.luigi_config import LuigiFiles, equivalent_settings
from tidewheel._core.state_place import Place, StatePlaces
from tidewheel._core.struct import Struct
from tidewheel.errors import UsageError, suggest

Value = TypeVar("Value")
Default = TypeVar("Default")

POLICIES = ("auto", "ask", "never")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def read_seconds(value: object) -> float:
    """A duration: a number of seconds, or a number with a unit, as in 90s, 15m, 2h, 30d or 4w."""
    text = str(value).strip().lower()
    unit = _SECONDS_IN.get(text[-1:])
    try:
        seconds = float(text[:-1] if unit else text) * (unit or 1)
    except ValueError:
        seconds = -1
    if not 0 <= seconds < float("inf"):
        raise ValueError("expected a duration such as 90s, 15m, 2h or 30d")
    return seconds


def read_flag(value: object) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "false", "1", "0", "yes", "no"):
        raise ValueError("expected true or false")
    return text in ("true", "1", "yes")


def _whole(minimum: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        text = str(value).strip()
        if not text.isdecimal() or int(text) < minimum:
            raise ValueError(f"expected a whole number, {minimum} or more")
        return int(text)

    return read


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if value not in choices:
            raise ValueError(f"expected one of: {', '.join(choices)}")
        return str(value)

    return read


def _text(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError("expected text")
    return str(value)


def _folder(value: object) -> str:
    if "://" in (text := _text(value)):
        raise ValueError("expected a folder on this machine")
    return text


def _identifier(value: object) -> str:
    text = _text(value)
    if not (text.isascii() and text.replace("-", "_").isidentifier() and len(text) < 64):
        raise ValueError("expected a name of at most 63 letters, digits, dashes and underscores")
    return text


def _grace(value: object) -> float:
    if not 1 <= (seconds := read_seconds(value)) <= _SECONDS_IN["d"]:
        raise ValueError("expected a duration from 1s to 1d")
    return seconds


def _names(value: object) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else _text(value).split(",")
    return tuple(_text(name).strip() for name in names)


def read_patterns(value: object) -> tuple[str, ...]:
    """Paths, glob patterns and $VARIABLES."""
    given = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
    if not all(isinstance(each, str | os.PathLike) and str(each).strip() for each in given):
        raise ValueError('expected a list such as ["tables/*.csv", "$VAT"]')
    patterns = tuple(map(str, given))
    for pattern in patterns:
        if "://" in pattern or "\0" in pattern:
            raise ValueError("expected local paths. For data in a store, require an ExternalTask")
        if pattern[0] == "$" and not pattern[1:].replace("*", "_").isidentifier():
            raise ValueError(f"expected only a variable's name after the $ of {pattern}")
    return patterns


def _patterns(value: object) -> tuple[str, ...]:
    return read_patterns(_names(value) if isinstance(value, str) else value)


_READERS: dict[str, Callable[[object], object]] = {}


class _Declared(Struct):
    read: Callable[[object], object]
    default: object

    def __set_name__(self, owner: type, name: str) -> None:
        _READERS[name] = self.read
        setattr(owner, name, self.default)


def _setting(read: Callable[[object], Value], default: Default) -> Value | Default:
    return cast(Default, _Declared(read, default))


class Settings:
    """The top-level keys as attributes; every table is in `sections`."""

    module = _setting(_names, ())
    check = _setting(_one_of("fresh", "exists"), "fresh")
    rebuild_policy = _setting(_one_of(*POLICIES), None)
    rebuild_since = _setting(lambda value: value, None)
    max_tasks = _setting(_whole(1), 1_200_000)
    ledger = _setting(_text, None)
    ledger_schema = _setting(_identifier, None)
    ledger_grace = _setting(_grace, 180.0)
    ledger_moved = _setting(read_flag, False)
    lock_dir = _setting(_folder, None)
    trash_days = _setting(_whole(0), 30)
    history_days = _setting(_whole(0), 400)
    workers = _setting(_whole(1), 1)
    threads = _setting(_whole(1), 16)
    start_method = _setting(_one_of("fork", "spawn", "forkserver"), None)
    executor = _setting(_text, None)
    executor_grace = _setting(_grace, 30.0)
    retry_count = _setting(_whole(0), 0)
    retry_delay = _setting(read_seconds, 5.0)
    worker_timeout = _setting(read_seconds, 0.0)
    wait = _setting(read_seconds, 0.0)
    fail_fast = _setting(read_flag, False)
    timezone = _setting(_text, None)
    root_dir = _setting(_text, "data")
    date_format = _setting(_text, None)
    untracked = _setting(_patterns, ())

    def __init__(self, root: str, file: str | None = None) -> None:
        self.root = root
        self.file = file
        self.working_dir: str | None = None
        """Where an operation works, if not in the root."""
        self.project = ""
        """The package that the project's file names first."""
        self.usual_root_dir = self.root_dir
        """As that file has it."""
        self._chosen_state_dir: str | None = None
        self._state: Place | None = None
        self.sections: dict[str, dict[str, Any]] = {}
        self.luigi_files = LuigiFiles()
        self.enclosure: Any = None
        """In a trial, the `Enclosure` of _witness.trying, which so reaches every worker."""
        self.ledger_answers: dict[tuple[str, ...], frozenset[str]] = {}
        """What `former_names` has found out."""

    @property
    def state_dir(self) -> str:
        return self.state.folder

    @state_dir.setter
    def state_dir(self, folder: str) -> None:
        self._chosen_state_dir, self._state = folder, None

    @property
    def state(self) -> Place:
        """Found once, so that an operation and its workers agree."""
        if self._state is None:
            self._state = self.state_places().find(
                self._chosen_state_dir, self.root_dir != self.usual_root_dir
            )
        return self._state

    @state.setter
    def state(self, place: Place) -> None:
        self._state = place

    def state_places(self) -> StatePlaces:
        return StatePlaces(self.root, self.project, self.root_dir, self.ledger)

    def update(self, values: Mapping[str, object], origin: str) -> None:
        for name, value in values.items():
            key = name.replace("-", "_")
            if key in ("root_dir", "ledger"):
                self._state = None
            if key in _READERS:
                try:
                    setattr(self, key, _READERS[key](value))
                except ValueError as error:
                    raise UsageError(f"{origin}: {name} = {value!r} cannot be used: {error}.") from None
            elif isinstance(value, Mapping):
                self._add_section(name, value)
            else:
                raise UsageError(f"{origin}: there is no setting '{name}'.{suggest(key, _READERS)}")

    def _add_section(self, name: str, table: Mapping[str, object]) -> None:
        self.sections[name] = {**self.sections.get(name, {}), **table}
        for key, value in table.items():
            if isinstance(value, Mapping):  # TOML reads [sales.Report] as a table inside [sales]
                self._add_section(f"{name}.{key}", value)

    def replace(self, **values: object) -> "Settings":
        """A copy with these values on top. None leaves a value as it is."""
        copy = Settings(self.root)
        vars(copy).update(vars(self), sections=dict(self.sections))
        copy.update({name: value for name, value in values.items() if value is not None}, "arguments")
        return copy


_READERS["state_dir"] = _folder
SETTING_NAMES = frozenset(_READERS)


def load_settings(start: str | None = None) -> Settings:
    """Read the settings of the project that holds the folder `start` (default: the working directory)."""
    start = os.path.abspath(start or os.getcwd())
    file, table = _find_file(start)
    settings = Settings(os.path.dirname(file) if file else start, file)
    luigi_files = settings.luigi_files = LuigiFiles(settings.root)
    if luigi_files.paths:
        settings.update(equivalent_settings(luigi_files.value), " or ".join(luigi_files.paths))
    settings.update(table, file or "")
    settings.usual_root_dir = settings.root_dir
    settings.project = next(iter(settings.module), "").partition(".")[0] if "module" in table else ""
    for key in _READERS:
        variable = f"TIDEWHEEL_{key.upper()}"
        if os.environ.get(variable):
            settings.update({key: os.environ[variable]}, variable)
    return settings


def _find_file(folder: str) -> tuple[str | None, dict[str, Any]]:
    while True:
        own, shared = os.path.join(folder, "tidewheel.toml"), os.path.join(folder, "pyproject.toml")
        if os.path.isfile(own):
            return own, _read_toml(own)
        if os.path.isfile(shared):
            table = _read_toml(shared, only_with="tool.tidewheel").get("tool", {}).get("tidewheel")
            if table is not None:
                return shared, table
        if folder == os.path.dirname(folder):
            return None, {}
        folder = os.path.dirname(folder)


def _read_toml(path: str, only_with: str = "") -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        if only_with not in text:  # another tool's broken file is not our error
            return {}
        import tomllib

        return tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{path} cannot be read as UTF-8 TOML: {error}. Fix the file and try again."
        ) from None


_in_context: ContextVar[Settings | None] = ContextVar("settings", default=None)
_in_use: list[Settings] = []
"""Of every operation under way. A thread that has none of its own, such as a task's, takes the latest."""
_found: dict[str, Settings] = {}
on_new_surroundings: list[Callable[[], object]] = []
"""Each forgets what was derived from the settings."""


class _Surroundings:
    """The working directory and our variables, as a program or a test may change them between operations."""

    def __init__(self) -> None:
        self._environment: dict[Any, Any] = {}
        self._deciding: tuple[str, dict[str, str]] | None = None

    def look(self) -> str:
        """Gives the working directory."""
        folder = os.getcwd()
        environment = undecoded()
        if environment != self._environment or not self._deciding or folder != self._deciding[0]:
            ours = {
                name: os.environ[name] for name in os.environ if name.startswith(("TIDEWHEEL_", "LUIGI_"))
            }
            before, self._deciding, self._environment = self._deciding, (folder, ours), dict(environment)
            if before and before[1] != ours:
                _found.clear()
            if before and before != self._deciding:
                for forget in on_new_surroundings:
                    forget()
        return folder


_surroundings = _Surroundings()


def notice_surroundings() -> None:
    """Before anything is taken from a cache that the settings have gone into."""
    if not _in_use:
        _surroundings.look()


def current_settings() -> Settings:
    """The settings of the operation under way, or else those of the working directory's project."""
    if _in_use:
        return _in_context.get() or _in_use[-1]
    folder = _surroundings.look()
    return _found.get(folder) or _found.setdefault(folder, load_settings(folder))


def is_operating() -> bool:
    return bool(_in_use)


def settings_for_operation(**values: object) -> Settings:
    """The active settings, or freshly read ones, with these values on top."""
    notice_surroundings()
    _found.clear()
    return (_in_context.get() or load_settings()).replace(**values)


@contextmanager
def use_settings(settings: Settings) -> Iterator[Settings]:
    previous = _in_context.get()
    _in_context.set(settings)
    _in_use.append(settings)
    try:
        yield settings
    finally:
        _in_use.remove(settings)
        _in_context.set(previous)
