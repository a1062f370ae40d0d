"""Whose code a frame runs, for the witnesses of reads and of effects alike."""

import os
from types import FrameType
from typing import Any

from tidewheel._core.imported_source import is_installed, is_never_counted

PROJECT, PLUMBING, LIBRARY, OURS, SILENT, ENGINE, IMPORT, HOUSEKEEPING, WRITER, REPORTING, START = range(11)
"""The roles. The witness of reads relies on the order of the first seven.

PLUMBING is what the project reads with, such as pathlib. SILENT code reads for itself. What HOUSEKEEPING code does
is for itself, unless it calls back into the project; a WRITER is the same, but writes whichever file it is told to.
REPORTING is logging, with the project's own handlers. At START an attempt's work begins.
"""

# The role in a read, the role in an effect, and the modules or packages. The longest name that fits counts.
_OWN_MODULES = (
    (OURS, HOUSEKEEPING, "tidewheel"),
    (OURS, WRITER, "._io.atomic ._io.moving ._io.streams ._io.csv_writing ._io.json_writing ._io.parquet .format "
     ".local_target .records .target"),
    (OURS, LIBRARY, ".running .task .tools .util .kinds.time .kinds.luigi_adapter.body .kinds.luigi_adapter.stand_in"),
    (SILENT, WRITER, "._core"),
    (OURS, LIBRARY, "._core.struct"),  # the code that it runs from a text is not its caller's
    (SILENT, HOUSEKEEPING, "._io.fingerprint ._io.mounts ._io.sync ._io.databases"),
    (SILENT, LIBRARY, "._witness"),
    (LIBRARY, LIBRARY, "._witness.effects.carrying"),  # it calls whatever a task gave to a thread or a pool
    (PLUMBING, LIBRARY, "._witness.trying.detours"),  # in a trial it stands in front of open()
    (ENGINE, ENGINE, ".engine"),
    (ENGINE, START, ".engine.worker.execution"),
    (ENGINE, HOUSEKEEPING, ".operations .cli .web"),
)  # fmt: skip
_OTHER_MODULES = (
    (PLUMBING, LIBRARY, "os _collections_abc genericpath posixpath ntpath pathlib glob codecs runpy string gzip bz2 "
     "lzma shutil configparser"),
    (IMPORT, LIBRARY, "importlib._bootstrap"),
    (LIBRARY, START, "multiprocessing.process"),
    # Only the parts that send. Their other parts wrap the task's own calls.
    (LIBRARY, REPORTING, "logging loguru._handler loguru._file_sink structlog._output sentry_sdk.client "
     "sentry_sdk.transport sentry_sdk.worker opentelemetry.exporter ddtrace.internal.writer"),
    # These ask about the machine, keep a cache, or start workers that `carrying` watches.
    (LIBRARY, HOUSEKEEPING, "platform uuid ctypes.util distro cpuinfo threadpoolctl tzlocal numba filelock "
     "matplotlib.font_manager matplotlib.texmanager matplotlib.dviread weakref coverage debugpy _pydevd_bundle "
     "joblib._store_backends joblib._memmapping_reducer joblib.disk joblib.externals.loky.backend "
     "multiprocessing.popen_fork multiprocessing.popen_spawn_posix multiprocessing.popen_spawn_win32 "
     "multiprocessing.popen_forkserver multiprocessing.forkserver multiprocessing.managers multiprocessing.util "
     "multiprocessing.resource_tracker multiprocessing.resource_sharer"),
)  # fmt: skip
_BY_MODULE = {
    "tidewheel" * (name[0] == ".") + name: (in_read, in_effect)
    for in_read, in_effect, names in (*_OWN_MODULES, *_OTHER_MODULES)
    for name in names.split()
}
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
FROM_TEXT = "<string>"
"""The file name of code that is run from a text. It reads for whoever runs it."""


own_packages: dict[str, str] = {}
"""The project's code where it was installed, as in a container: by name, the folder that each package is in."""


def _package_of(path: str) -> str:
    return path.rpartition(f"-packages{os.sep}")[2].partition(os.sep)[0]


def is_library(path: str) -> bool:
    return is_installed(path) and not (own_packages and _package_of(path) in own_packages)


def take_for_own(path: str) -> None:
    """An installed module that imports tidewheel."""
    if is_library(path) and not is_never_counted(path):
        own_packages[_package_of(path)] = path.removesuffix(path.rpartition(f"-packages{os.sep}")[2])
        roles.clear()
        roles_in_effects.clear()


def _roles_of(file: str) -> tuple[int, int]:
    if file.startswith(PACKAGE):
        module = f"tidewheel.{file[len(PACKAGE) :]}"
    elif file.startswith("<frozen "):
        module = file[8:-1]
    elif is_library(file):
        module = file.rpartition(f"-packages{os.sep}")[2]
    elif is_never_counted(file) or file.endswith((".pyx", ".pxi")):
        module = file.removeprefix(STANDARD_LIBRARY)
    else:
        return PLUMBING if file == FROM_TEXT else PROJECT, PROJECT
    module = module.removesuffix(".py").replace(os.sep, ".")
    while module and module not in _BY_MODULE:
        module = module.rpartition(".")[0]
    return _BY_MODULE.get(module, (LIBRARY, LIBRARY))


class _Roles(dict[str, int]):
    """By the name of a frame's file."""

    def __init__(self, column: int) -> None:
        self._column = column

    def __missing__(self, file: str) -> int:
        role = self[file] = _roles_of(file)[self._column]
        return role


roles, roles_in_effects = _Roles(0), _Roles(1)


def self_in(frame: FrameType) -> Any:
    code = frame.f_code
    return frame.f_locals.get("self") if code.co_argcount and code.co_varnames[0] == "self" else None


class _Kinds(dict[type, str]):
    def __missing__(self, cls: type) -> str:
        names = (b.__name__ for b in cls.__mro__ if str(b.__module__).startswith(("tidewheel.", "luigi.")))
        kind = self[cls] = next((name for name in names if name in ("Task", "Target", "FileSystem")), "")
        return kind


kinds = _Kinds()
"""By class: "Task", "Target", "FileSystem" or "". It goes by names, so that Luigi's count without being imported."""
