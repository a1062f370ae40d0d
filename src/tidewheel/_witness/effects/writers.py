"""Polars and PyArrow, which open files and URLs from compiled code."""

from functools import partial
from types import ModuleType
from typing import Any

from tidewheel._witness.effects import files
from tidewheel._witness.effects.allowance import is_url
from tidewheel._witness.effects.conduct import conduct_of
from tidewheel._witness.effects.noting import happens, is_in_an_attempt, shown, suspects
from tidewheel._witness.effects.patching import precede_in
from tidewheel._witness.libraries import when_imported

WRITERS = (
    # Where, which functions, and the position and possible names of the argument that says where to write.
    ("polars:DataFrame", "write_csv write_parquet write_ipc write_ipc_stream write_json write_ndjson write_avro "
     "write_delta serialize", 1, "file target"),
    ("polars:LazyFrame", "sink_csv sink_parquet sink_ipc sink_ndjson sink_delta serialize", 1, "path target file"),
    ("polars:PartitionBy", "__init__", 1, "base_path"),
    ("pyarrow", "output_stream create_memory_map", 0, "source path"),
    ("pyarrow.parquet:ParquetWriter", "__init__", 1, "where"),
    ("pyarrow.dataset", "write_dataset", 1, "base_dir"),
    ("pyarrow.feather", "write_feather", 1, "dest"),
    ("pyarrow.csv", "write_csv", 1, "output_file"),
    ("pyarrow.orc:ORCWriter", "__init__", 1, "where"),
    ("pyarrow.ipc:RecordBatchFileWriter", "__init__", 1, "sink"),
    ("pyarrow.ipc:RecordBatchStreamWriter", "__init__", 1, "sink"),
    ("pyarrow.fs", "copy_files", 1, "destination"),
    ("deltalake", "write_deltalake", 0, "table_or_uri"),
)  # fmt: skip
_IN_A_FILE_SYSTEM: dict[str, list[str | None]] = {
    "open_output_stream": [files.WRITING],
    "open_append_stream": [files.APPENDING],
    "delete_file delete_dir delete_dir_contents": ["removing"],
    "move": ["renaming", files.WRITING],
    "copy_file": [None, files.WRITING],
}
_POLARS_READERS = " ".join(
    f"{verb}_{form}" for verb in ("read", "scan") for form in ("parquet", "csv", "ipc", "ndjson", "delta")
)


def watch() -> None:
    for place, names, position, keywords in WRITERS:
        precede_in(place, names, partial(_on_write, position, keywords.split()))
    for names, verbs in _IN_A_FILE_SYSTEM.items():
        precede_in("pyarrow.fs:FileSystem", names, partial(_on_file_system, verbs))
    precede_in("polars", _POLARS_READERS, _on_read)
    when_imported("pyarrow", _watch_os_file)
    when_imported("pyarrow.csv", _watch_csv_writer)


def reads_url(url: str, library: str) -> None:
    """A requirement's output is fair to read, wherever it is."""
    is_input = any(conduct_of(attempt).allowance.is_input(url) for attempt in suspects())
    if not (is_input or url.startswith("file://") or files.is_permitted(url)):
        happens(f"reading {shown(url)} through {library}")


def _on_read(source: object = None, *_: object, **__: object) -> None:
    for each in source if isinstance(source, list) else [source]:
        if isinstance(each, str) and is_url(each):
            reads_url(each, "Polars")


def _on_write(position: int, keywords: list[str], /, *arguments: Any, **options: Any) -> None:
    if is_in_an_attempt():
        for destination in (*arguments[position : position + 1], *map(options.get, keywords)):
            files.writes(located(destination, options.get("filesystem")))


def _on_file_system(verbs: list[str | None], system: Any, /, *paths: object, **_: object) -> None:
    if is_in_an_attempt():
        for verb, path in zip(verbs, paths, strict=False):
            if verb:
                files.writes(located(path, system), verb)


def located(destination: object, system: Any) -> str | None:
    """None where Python does the writing, and so is seen doing it."""
    path = files.text_of(destination)
    if path is None or system is None or is_url(path):
        return path
    kind = getattr(system, "type_name", "py::")
    if kind == "subtree":
        return located(system.base_path + path, system.base_fs)
    if kind.startswith("py::"):
        return path if "local" in kind or type(system).__name__ == "LocalFileSystem" else None
    return path if kind == "local" else None if kind == "mock" else f"{kind.replace('gcs', 'gs')}://{path}"


def _watch_os_file(pyarrow: ModuleType) -> None:
    def check(path: object = None, mode: str = "r", *_: object, **__: object) -> None:
        if not mode.startswith("r"):
            files.writes(path, files.APPENDING if mode.startswith("a") else files.WRITING)

    _precede_making(pyarrow, "OSFile", check)


def _watch_csv_writer(csv: ModuleType) -> None:
    _precede_making(csv, "CSVWriter", partial(_on_write, 0, ["sink"]))


def _precede_making(module: ModuleType, name: str, check: Any) -> None:
    """For a compiled class, which opens its file before any method is called."""
    original = getattr(module, name)

    class Checking(type):
        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            check(*arguments, **options)
            return super().__call__(*arguments, **options)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original) if cls is stand_in else super().__instancecheck__(instance)

    stand_in = Checking(name, (original,), {"__module__": module.__name__, "__doc__": original.__doc__})
    setattr(module, name, stand_in)
