"""The command exec: a Python program as it is, with our engine in the place of Luigi's worker."""

import builtins
import os
import runpy
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from tidewheel._core.imported_source import source_of
from tidewheel._core.redaction import redact
from tidewheel._core.settings import SETTING_NAMES, Settings, load_settings
from tidewheel._core.tracebacks import describe, is_users
from tidewheel._io.screen import show
from tidewheel.cli.arguments import parser_for
from tidewheel.cli.commands import COMMANDS
from tidewheel.cli.luigi_takeover import Takeover
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.operations.project.imports import watch_imports
from tidewheel.operations.running import starting

_USAGE = "tidewheel exec [options] (SCRIPT | -m MODULE) [ARGS]"
_HELD = 3


class _Arguments(list[str]):
    """`sys.argv`, which is the one thing of ours that a spawned process gets before it imports the script."""

    takeover: Takeover

    def __reduce__(self) -> tuple[Any, ...]:
        return _arguments_taken_over, (list(self), self.takeover.line, self.takeover.is_quiet)


def _arguments_taken_over(words: Sequence[str], line: str, is_quiet: bool) -> _Arguments:
    arguments = _Arguments(words)
    if isinstance(sys.argv, _Arguments):  # a copy within the process
        arguments.takeover = sys.argv.takeover
    else:
        arguments.takeover = Takeover(line, is_quiet)
        arguments.takeover.begin()
    return arguments


def execute_program(words: Sequence[str]) -> int:
    """Our options come first. All that follows the program's name is the program's."""
    command = COMMANDS["exec"]
    takes_value = {f"--{option.name}" for option in command.options if option.value}
    start = 0
    while start < len(words) and words[start].startswith("-") and words[start] != "-m":
        start += 2 if words[start] in takes_value else 1
    parser = parser_for("exec", command.purpose, command.options)
    parser.usage = _USAGE
    options = parser.parse_args(words[:start])
    if options.help:
        parser.print_help()
        return 0
    is_module = start < len(words) and words[start] == "-m"
    program = words[start + is_module :]
    if not program:
        raise UsageError(f"Name the program: {_USAGE}")
    _put_in_force({key: value for key, value in vars(options).items() if key in SETTING_NAMES and value})
    watch_imports()
    line = " ".join(
        ["tidewheel exec", *map(redact, words[: start + is_module + 1])]
    )  # the rest may be secret
    sys.argv = arguments = _arguments_taken_over(program, line, bool(options.quiet))
    status = _run(program[0], is_module, line)
    # A program cannot ask Luigi whether something is held, so it cannot have allowed for that.
    return status or (_HELD if arguments.takeover.has_held else 0)


def _put_in_force(values: dict[str, object]) -> None:
    for key, value in values.items():
        Settings("").update({key: value}, f"--{key.replace('_', '-')}")
        os.environ[f"TIDEWHEEL_{key.upper()}"] = str(value)


def _run(name: str, is_module: bool, line: str) -> int:
    path = None if is_module else _script_path(name)
    sys.path[0] = os.path.dirname(os.path.realpath(path)) if path else os.getcwd()
    try:
        with starting(load_settings(), line):
            return _run_to_its_exit(name, path)
    except TidewheelError:
        raise
    except Exception as error:
        if isinstance(error, ImportError) and not is_users(error):
            raise UsageError(f"{name} cannot be run: {error}.") from None
        show(sys.stderr, f"{describe(error)}\n")
        return 1


def _run_to_its_exit(name: str, path: str | None) -> int:
    try:
        if path and path.endswith((".zip", ".pyz", os.sep)):
            runpy.run_path(path, run_name="__main__")
        elif path:
            _run_script(path)
        else:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return end.code or 0
        show(sys.stderr, f"{end.code}\n")
        return 1
    return 0


def _run_script(path: str) -> None:
    """Unlike `runpy`, this leaves `sys.argv[0]` as it was typed, and the module in place for exit handlers."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    source = source_of(vars(main))  # so the fingerprint is of the text that runs, whatever is saved later
    if source is None:
        raise UsageError(f"{path} cannot be read.")
    exec(compile(source.text, path, "exec", dont_inherit=True), vars(main))


def _script_path(name: str) -> str:
    """A file, or an installed command that is written in Python, such as `law`."""
    if os.path.exists(name):
        return os.path.abspath(name) + (os.sep if os.path.isdir(name) else "")
    command = shutil.which(name, path=os.path.dirname(sys.executable)) or shutil.which(name)
    if command is None:
        raise UsageError(f"There is no script {name}. For a module, write: tidewheel exec -m MODULE")
    with open(command, "rb") as file:
        start = file.read(1024)
    if not (start.startswith(b"#!") and b"python" in start) or os.path.basename(command).startswith("python"):
        raise UsageError(f"{name} is not a Python script. Give the script itself: {_USAGE}")
    return command
