"""The command completion, and the answers to the shell's questions. argcomplete speaks to the shells."""

import argparse
import os
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from typing import TYPE_CHECKING, Any

from argcomplete.completers import ChoicesCompleter, SuppressCompleter
from argcomplete.finders import CompletionFinder
from argcomplete.shell_integration import shellcode

from tidewheel.cli.commands import COMMANDS, Command
from tidewheel.errors import UsageError

if TYPE_CHECKING:
    from tidewheel.cli.arguments import Invocation
    from tidewheel.operations.project.names import Names

_SHELLS = ("bash", "zsh", "fish")
_DAYS = ("today", "yesterday")
_VALUES = {
    "check": ("fresh", "exists"), "format": ("tree", "dot", "mermaid"), "shell": _SHELLS,
    "date": _DAYS, "from": _DAYS, "to": _DAYS,
}  # fmt: skip


def do_completion(invocation: "Invocation") -> int:
    shell = invocation.options.shell
    if shell not in _SHELLS:
        raise UsageError(f"There is completion for bash, zsh and fish, not for '{shell}'.")
    script = shellcode(["tidewheel"], use_defaults=False, shell=shell)
    if not invocation.output.wants_json:
        print(script)
    invocation.output.report({"shell": shell, "script": script})
    return 0


def answer_shell() -> None:
    """Write what could come next on the line that the shell is asking about, and exit."""
    words = os.environ.get("COMP_LINE", "").split()[1:]
    parser = argparse.ArgumentParser(prog="tidewheel")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers()
    for name, command in COMMANDS.items():
        inner = commands.add_parser(
            name, help=command.purpose, conflict_handler="resolve", allow_abbrev=False
        )
        if words[:1] == [name]:
            _add_arguments(inner, command, words[1:])
    CompletionFinder()(parser, always_complete_options=False, default_completer=SuppressCompleter())


def _add_arguments(parser: argparse.ArgumentParser, command: Command, words: list[str]) -> None:
    def add(name: str, purpose: str, **details: Any) -> None:
        action: Any = parser.add_argument(name, help=purpose.replace("%", "%%"), **details)
        values = _VALUES.get(name.lstrip("-"), ())
        action.completer = ChoicesCompleter(values)

    for option in command.all_options():
        add(f"--{option.name}", option.help, action="store" if option.value else "store_true")
    if command.argument:
        add(command.argument, "")
    if command.task != "none":
        families = _project_names(words)
        task: Any = parser.add_argument("task", nargs="?")
        task.completer = lambda **_: {family: names.purpose for family, names in families.items()}
        for named in (names for family, names in families.items() if family in words):
            for name, description in named.parameters.items():
                add(f"--{name.replace('_', '-')}", description, nargs="?")


def _project_names(words: list[str]) -> "dict[str, Names]":
    """Nothing that a project prints or raises may disturb the line being typed."""
    from tidewheel._core.settings import load_settings
    from tidewheel.operations.project.names import project_names

    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    finder.add_argument("--module", nargs="?")
    with suppress(Exception, SystemExit), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        settings = load_settings().replace(module=finder.parse_known_args(words)[0].module)
        os.chdir(settings.root)
        return project_names(settings)
    return {}
