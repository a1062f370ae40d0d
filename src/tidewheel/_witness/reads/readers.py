"""Wraps the doors of the libraries that read files in C, or keep them in caches of their own."""

import os
import sys
from collections.abc import Callable
from functools import partial, wraps
from types import CodeType, FrameType, ModuleType
from typing import Any

from tidewheel._core.imported_source import sources
from tidewheel._witness.audit import listen
from tidewheel._witness.effects.patching import replace
from tidewheel._witness.frames import (
    FROM_TEXT,
    OURS,
    PACKAGE,
    PLUMBING,
    PROJECT,
    SILENT,
    STANDARD_LIBRARY,
    is_library,
    roles,
    take_for_own,
)
from tidewheel._witness.libraries import when_imported
from tidewheel._witness.reads.files import lately_opened, note_database, note_file, path_of
from tidewheel._witness.reads.notes import note_written
from tidewheel._witness.reads.stack import asker, caller_of

_FORMATS = ("csv", "parquet", "ipc", "ipc_stream", "ndjson", "json", "avro", "excel", "ods", "lines", "delta")
_READERS = {
    "polars": [*(f"{verb}_{form}" for verb in ("read", "scan") for form in _FORMATS), "read_csv_batched"],
    "pandas": ["read_parquet", "read_feather", "read_orc", "read_hdf", "read_spss"],
    "pyarrow": ["memory_map", "input_stream"],
    "pyarrow.parquet": ["read_table", "read_pandas", "read_schema", "read_metadata",
                        "ParquetFile.__init__", "ParquetDataset.__init__"],
    "pyarrow.csv": ["read_csv", "open_csv"],
    "pyarrow.json": ["read_json", "open_json"],
    "pyarrow.feather": ["read_table", "read_feather"],
    "pyarrow.orc": ["read_table", "ORCFile.__init__"],
    "pyarrow.ipc": ["open_file", "open_stream"],
    "pyarrow.dataset": ["dataset"],
}  # fmt: skip
_WRITERS = {
    "polars": [f"{owner}_{form}" for owner in ("DataFrame.write", "LazyFrame.sink") for form in _FORMATS],
    "pyarrow.parquet": ["ParquetWriter.__init__"],
}
_PATH_ARGUMENTS = ("source", "path", "where", "file", "input_file", "path_or_paths", "path_or_buf")
WATCHED_LIBRARIES = frozenset({"polars", "pandas", "pyarrow", "duckdb", "jinja2"})
_NEVER_THE_PROJECTS = (PACKAGE, STANDARD_LIBRARY, "<frozen ")
_MEASURES = frozenset({"getsize", "getmtime", "getctime", "st_size", "st_mtime", "st_ctime", "st_mtime_ns"})


def watch() -> None:
    for doors, notice in ((_READERS, _note_read), (_WRITERS, _note_write)):
        for name, functions in doors.items():
            when_imported(name, partial(_wrap_all, functions, notice))
    when_imported("jinja2", _watch_templates)
    when_imported("duckdb", _watch_duckdb)
    listen(["subprocess.Popen", "os.system"], _on_process)
    listen(["sqlite3.connect"], _on_sqlite)
    listen(["exec"], _on_exec)
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "<module>" and "tidewheel" in frame.f_code.co_names:
            take_for_own(frame.f_code.co_filename)


def _wrap_all(names: list[str], notice: Callable[[object, FrameType], None], module: ModuleType) -> None:
    for name in names:
        class_name, _, own_name = name.rpartition(".")
        owner = vars(module).get(class_name) if class_name else module
        if owner and own_name in vars(owner):
            replace(owner, own_name, partial(_door, int(bool(class_name)), notice))


def _door(position: int, notice: Callable[[object, FrameType], None], function: Any) -> Any:
    def door(*args: Any, **kwargs: Any) -> Any:
        named = (kwargs[name] for name in _PATH_ARGUMENTS if name in kwargs)
        given = args[position] if len(args) > position else next(named, None)
        if kwargs.get("filesystem") is None or "Local" in type(kwargs["filesystem"]).__name__:
            notice(given, caller_of(sys._getframe()))
        return function(*args, **kwargs)

    return door


def _note_read(given: object, frame: FrameType) -> None:
    from tidewheel._witness.reads.mentions import note_source

    note_source(given, frame)


def _note_write(given: object, frame: FrameType) -> None:
    if path := path_of(given):
        note_written(path)


def _watch_duckdb(module: ModuleType) -> None:
    from tidewheel._witness.reads import duckdb

    duckdb.watch(module)


def _watch_templates(jinja2: ModuleType) -> None:
    """Every use of a template comes through here, an `include` too, whether or not it is cached."""
    load = jinja2.Environment._load_template

    @wraps(load)
    def load_template(*args: Any, **kwargs: Any) -> Any:
        template = load(*args, **kwargs)
        if template.filename and os.path.isfile(template.filename):
            note_file(os.path.abspath(template.filename), sys._getframe(1), is_logic=True)
        return template

    jinja2.Environment._load_template = load_template


def _on_process(event: str, arguments: tuple[Any, ...]) -> None:
    if frame := sys._getframe(1).f_back:
        from tidewheel._witness.reads.commands import note_command

        command, folder, environment = arguments[1:] if len(arguments) == 4 else (arguments[0], None, None)
        note_command(command, folder, environment, frame)


def _on_exec(event: str, arguments: tuple[Any, ...]) -> None:
    """Every module comes by here as it is imported."""
    code = arguments[0]
    file = getattr(code, "co_filename", PACKAGE)
    if "-packages" in file:
        if "tidewheel" in code.co_names:
            take_for_own(file)
        if is_library(file):
            return
    elif file.startswith(_NEVER_THE_PROJECTS):
        return
    if file != FROM_TEXT and _asks_for_measures(code):
        _watch_measures()
    frame = sys._getframe(1).f_back
    while frame and (
        roles[name := frame.f_code.co_filename] in (PLUMBING, SILENT) or name.startswith("<frozen importlib")
    ):
        if frame.f_code.co_name == "_find_and_load_unlocked":
            return
        frame = frame.f_back
    if frame and code.co_names and roles[frame.f_code.co_filename] == PROJECT:
        from tidewheel._witness.reads.executed import note_code

        note_code(code, frame, lately_opened[:])


def _asks_for_measures(code: CodeType) -> bool:
    return not _MEASURES.isdisjoint(code.co_names) or any(
        _asks_for_measures(inner) for inner in code.co_consts if type(inner) is CodeType
    )


def _watch_measures() -> None:
    from tidewheel._witness.reads import measures

    measures.watch()


def catch_up() -> None:
    """With the modules that began to run before anything was watching, as a script does."""
    if any(name.encode() in source.text for source in list(sources.values()) for name in _MEASURES):
        _watch_measures()


def _on_sqlite(event: str, arguments: tuple[Any, ...]) -> None:
    frame = sys._getframe(1).f_back
    if frame and asker(frame) <= OURS and isinstance(arguments[0], str | bytes | os.PathLike):
        note_database(os.fsdecode(arguments[0]), frame)
