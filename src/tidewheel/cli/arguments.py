"""Reading a command line: the command's options, then the task's parameters and --Family-name flags."""

import argparse
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from tidewheel._core.credentials import is_credential
from tidewheel._core.redaction import MASK, has_bare_mask, redact, register_secret
from tidewheel._core.settings import SETTING_NAMES, Settings, load_settings, use_settings
from tidewheel._core.struct import Struct
from tidewheel.cli.commands import PERIODS, Command, Option
from tidewheel.cli.output import Output
from tidewheel.configuration import ABSENT, get_config
from tidewheel.errors import UsageError, suggest
from tidewheel.operations.project.imports import find_class, import_modules, import_packages
from tidewheel.parameter.base import MissingParameterException, Parameter, ParameterVisibility
from tidewheel.task import Task
from tidewheel.task_register import Register

if TYPE_CHECKING:
    from tidewheel.operations.arrival import Arrival
    from tidewheel.operations.selection import Selection


class Invocation(Struct):
    options: argparse.Namespace
    settings: Settings
    selection: "Selection | None"
    output: Output
    line: str
    """The command as typed, for the history."""
    folder: str = ""
    """Where it was typed, which a path in an option starts from."""

    def tasks(self) -> list[Task]:
        assert self.selection is not None, "the command needs a task"
        try:
            return self.selection.tasks()
        except MissingParameterException as error:
            from tidewheel.kinds.time.calendar import date_parameter_name

            name = date_parameter_name(self.selection.cls)
            if name is None or error.parameter != name:
                raise
            raise UsageError(
                f"{self.selection.cls.get_task_family()} needs a value for its parameter '{name}'. "
                f"Pass --{name.replace('_', '-')} VALUE, or choose periods: --date D, --from A --to B or --last N."
            ) from None

    def whole_number(self, option: str) -> int | None:
        return _whole_number(option, getattr(self.options, option))


_CHOOSING_PERIODS = {option.name for option in PERIODS}
_AND = "--and"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def parser_for(name: str, purpose: str, options: Sequence[Option], lenient: bool = False) -> _Parser:
    # With no width, every argument would have the terminal measured, through a slow import.
    parser = _Parser(
        prog=f"tidewheel {name}", description=purpose, add_help=False, allow_abbrev=False,
        formatter_class=partial(argparse.HelpFormatter, width=80),
    )  # fmt: skip
    parser.add_argument("-h", "--help", action="store_true", help="show this, with the task's parameters")
    for option in options:
        if option.value is None and not lenient:
            parser.add_argument(f"--{option.name}", action="store_true", default=None, help=option.help)
        elif option.value is not None:
            count = "?" if lenient else None
            parser.add_argument(f"--{option.name}", nargs=count, metavar=option.value, help=option.help)
    return parser


@contextmanager
def parse(
    command: Command,
    words: Sequence[str],
    output: Output,
    cls: type[Task] | None = None,
    is_trial: bool = False,
) -> Iterator[Invocation]:
    """Read the words, and put the project's settings in force. `cls` is the task, if the words name none."""
    name, purpose, options = command.name, command.purpose, command.all_options()
    parts: list[list[str]] = [[]]
    for word in words:
        parts.append([]) if word == _AND else parts[-1].append(word)
    # The task must be known before the rest can be read, since its parameters may be named like options.
    first, rest = parser_for(name, purpose, options, lenient=True).parse_known_args(words)
    switches = {f"--{option.name}" for option in options}
    rest = [word for word in rest if word not in switches]
    positional = rest[0] if rest and not rest[0].startswith("-") and cls is None else None
    settings, folder = load_settings(), os.getcwd()
    if command.imports:
        os.chdir(settings.root)  # relative paths mean the same from every folder of a project
    settings.update({"module": first.module} if first.module else {}, "--module")
    will_run = name in ("run", "rerun") and not first.help and "--plan" not in words and not is_trial
    # Without the other words: until the task is known, nothing tells which of them are secret.
    beginning = f"tidewheel {name} {positional or ''}"
    with use_settings(settings), _starting(settings, beginning) if will_run else nullcontext() as arrival:
        if command.imports and (positional or cls or not (first.help or command.task == "optional")):
            import_modules(settings)
        if positional and command.task != "none":
            cls = find_class(positional, settings)
        if arrival:
            arrival.has_imported = True
        parameters = cls.task_signature().parameters if cls else {}
        shadowed = {name.replace("_", "-") for name in parameters} - {"module", "json"}
        parser = parser_for(name, purpose, [option for option in options if option.name not in shadowed])
        if first.help:
            _show_help(parser, command, cls)
        chosen, rest = parser.parse_known_args(parts[0], _unset(options))
        if positional:
            rest.remove(positional)
        if command.task == "required" and cls is None:
            raise UsageError(
                f"Name the task, before its parameters: tidewheel {name} TASK [--some-param VALUE]"
            )
        if command.task == "none":
            _take_argument(chosen, command, name, positional)
        params = _read_parameters(rest, cls, options, settings, will_run)
        others = []
        for part in parts[1:]:
            if cls is None:
                raise UsageError(f"{_AND} adds tasks of the class that is named, and none is.")
            further, rest = parser.parse_known_args(part, _unset(options))
            others.append(_selection(cls, _read_parameters(rest, cls, options, settings, will_run), further))
            given = {key: value for key, value in vars(further).items() if value is not None}
            vars(chosen).update({key: value for key, value in given.items() if key not in _CHOOSING_PERIODS})
        for key, value in vars(chosen).items():
            if key in SETTING_NAMES and value is not None:
                settings.update({key: value}, f"--{key.replace('_', '-')}")
        selection = _selection(cls, params, chosen)._replace(others=tuple(others)) if cls else None
        has_periods = any(getattr(chosen, option.name, None) for option in PERIODS)
        if selection is None and has_periods and not command.has_periods_without_task:
            raise UsageError(f"Name the task whose periods are meant: tidewheel {name} TASK --date DATE")
        from tidewheel.operations.advice import recorded_line  # with the engine, which --help does without

        yield Invocation(chosen, settings, selection, output, recorded_line([name, *words]), folder)


def _starting(settings: Settings, command: str) -> "AbstractContextManager[Arrival]":
    from tidewheel.operations.running import starting

    return starting(settings, command)


def _unset(options: Sequence[Option]) -> argparse.Namespace:
    return argparse.Namespace(**{_dest(option.name): None for option in options})


def _dest(name: str) -> str:
    return name.replace("-", "_")


def _take_argument(chosen: argparse.Namespace, command: Command, name: str, positional: str | None) -> None:
    if command.argument and positional:
        setattr(chosen, command.argument, positional)
    elif command.argument:
        raise UsageError(f"Something is missing: tidewheel {name} {command.argument.upper()}")
    elif positional:
        raise UsageError(f"tidewheel {name} takes no task, and was given '{positional}'.")


def _whole_number(option: str, text: str | None) -> int | None:
    if text is not None and not text.isdecimal():
        raise UsageError(f"--{option} needs a whole number, not '{text}'.")
    return None if text is None else int(text)


def _selection(cls: type[Task], params: dict[str, str], chosen: argparse.Namespace) -> "Selection":
    from tidewheel.operations.selection import Selection

    date = chosen.date
    parameter = cls.task_signature().parameters.get("date")
    if parameter is not None and "date" in params and hasattr(parameter, "shift"):
        try:
            parameter.parse(params["date"])
        except ValueError:  # such as "yesterday", which the calendar can read
            date = params.pop("date")
    return Selection(
        cls, params, date, getattr(chosen, "from"), chosen.to, _whole_number("last", chosen.last)
    )


def _read_parameters(
    words: list[str], cls: type[Task] | None, options: Sequence[Option], settings: Settings, will_run: bool
) -> dict[str, str]:
    """Gives the task's own values. --Family-name values go to the configuration."""
    params = {}
    words = words[::-1]
    while words:
        word = words.pop()
        if not word.startswith("--"):
            raise UsageError(f"'{word}' is not expected here. Parameters are given as --name VALUE.")
        flag, has_value, text = word[2:].partition("=")
        family, name, parameter, is_negated = _meaning(flag, cls, options, settings)
        if is_negated:
            text = "false"
        elif not has_value and words and not words[-1].startswith("--"):
            text = words.pop()
        elif not has_value:
            if parameter.bare_flag_text is None:
                raise UsageError(f"--{flag} needs a value.")
            text = parameter.bare_flag_text
        if parameter.visibility == ParameterVisibility.PRIVATE:
            register_secret(text)
        if will_run and has_bare_mask(text):
            raise UsageError(f"--{flag} has {MASK} in the place of a credential. Give the real value.")
        if family is None:
            params[name] = text
        else:
            if text:  # to Luigi's tasks an empty flag is no flag
                parameter.read(text, family, name)
            get_config().flags[family, name] = text
    return params


def _flags_of(cls: type[Task], family: str | None) -> dict[str, tuple[str | None, str, Parameter[Any], bool]]:
    flags = {}
    prefix = f"{family}_" if family and getattr(cls, "use_cmdline_section", True) else ""
    for name, parameter in cls.get_params():
        if parameter.bare_flag_text is not None:
            flags[f"no_{prefix}{name}"] = flags[f"{prefix}no_{name}"] = (family, name, parameter, True)
    flags.update({prefix + name: (family, name, parameter, False) for name, parameter in cls.get_params()})
    return flags


def _meaning(
    flag: str, cls: type[Task] | None, options: Collection[Option], settings: Settings
) -> tuple[str | None, str, Parameter[Any], bool]:
    """The family that a flag is for (None for the named task alone), its parameter, and whether it is --no-."""
    flags = _flags_of(cls, None) if cls else {}
    if _dest(flag) not in flags and cls:
        import_packages(settings)
        for other in Register.task_classes():
            flags = {**_flags_of(other, other.get_task_family()), **flags}
    if _dest(flag) in flags:
        return flags[_dest(flag)]
    known = [f"--{name.replace('_', '-')}" for name in (*flags, *(option.name for option in options))]
    hint = suggest(f"--{flag}", known) or " Add --help to see the options and parameters."
    raise UsageError(f"There is no option or parameter --{flag}.{hint}")


def _show_help(parser: _Parser, command: Command, cls: type[Task] | None) -> NoReturn:
    subject = {"required": " TASK", "optional": " [TASK]"}.get(
        command.task, f" {command.argument or ''}".upper()
    )
    parser.usage = f"{parser.prog}{subject.rstrip()} [options]"
    parser.formatter_class = argparse.HelpFormatter
    if command.task != "none":
        parser.add_argument(
            _AND, action="store_true", help="further tasks of the class: their periods and values follow"
        )
    if cls:
        group = parser.add_argument_group(f"parameters of {cls.get_task_family()}")
        for name, parameter in cls.get_params():
            if name not in ("module", "json", "help"):
                is_shown = (
                    parameter.default is not ABSENT and parameter.visibility != ParameterVisibility.PRIVATE
                )
                default = (
                    MASK if is_credential(name, str(parameter.default)) else redact(str(parameter.default))
                )
                words = f"{parameter.description or ''} {f'(default: {default})' if is_shown else ''}"
                count = "?" if parameter.bare_flag_text else None
                group.add_argument(
                    f"--{name.replace('_', '-')}", nargs=count, help=words.strip().replace("%", "%%")
                )
    parser.print_help()
    raise SystemExit(0)
