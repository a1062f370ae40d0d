"""All that is changed in Luigi itself, and what is read from its process-wide state."""

import configparser
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import luigi
from luigi.freezing import recursively_unfreeze
from luigi.setup_logging import InterfaceLogging

from tidewheel._core.links import LooseRequirement
from tidewheel._core.signature import identity_text
from tidewheel._witness.reads.notes import note_config
from tidewheel.configuration import ABSENT, get_config
from tidewheel.errors import UsageError
from tidewheel.kinds.luigi_adapter.parameters import mirror
from tidewheel.task import Task

_READ_AS_INPUTS = "_tidewheel_inputs"


def adjust_luigi() -> None:
    luigi.Task.register(Task)  # so that `input()` of a Luigi task accepts ours
    luigi.Task.register(LooseRequirement)
    _remember_parameters()
    _supply_our_values()
    _watch_config_reads()


def _remember_parameters() -> None:
    """Luigi searches `dir(cls)` four times for each task that it makes, which costs more than our whole run."""
    task_class: Any = luigi.Task
    metaclass: Any = type(task_class)
    search = task_class.get_params.__func__
    found: dict[type, list[Any]] = {}

    def get_params(cls: type) -> list[Any]:
        if cls not in found:
            found[cls] = search(cls)
        return found[cls].copy()

    def forgetting(change: Any) -> Any:
        def change_and_forget(cls: type, name: str, *value: object) -> None:
            if any(isinstance(item, luigi.Parameter) for item in (getattr(cls, name, None), *value)):
                found.clear()
            change(cls, name, *value)

        return change_and_forget

    task_class.get_params = classmethod(get_params)
    metaclass.__setattr__ = forgetting(metaclass.__setattr__)
    metaclass.__delattr__ = forgetting(metaclass.__delattr__)


def _supply_our_values() -> None:
    """Put --Family-name flags and the project's settings before Luigi's own places for a value."""
    parameter_class: Any = luigi.Parameter
    luigis_values = parameter_class._value_iterator

    def values(parameter: Any, family: str, name: str) -> Iterator[tuple[Any, str | None]]:
        given = ABSENT if luigi_flag(family, name) else get_config().own_value(family, name)
        if given is not ABSENT and given != "":
            if not isinstance(given, str):
                given = json.dumps(given) if isinstance(given, list | dict) else str(given)
            yield parameter.parse(given), None
        yield from luigis_values(parameter, family, name)

    parameter_class._value_iterator = values


def luigi_flag(family: str, name: str) -> Any:
    """Its value on a command line that Luigi itself has read, as under `tidewheel exec`."""
    parser = luigi.cmdline_parser.CmdlineParser.get_instance()
    return parser and getattr(parser.known_args, f"{family}_{name}", None)


def checks_complete_on_run() -> bool | None:
    """None unless it is set."""
    checks: bool | None = get_config().getboolean("worker", "check_complete_on_run", None)
    return checks


def _watch_config_reads() -> None:
    """The values of a `luigi.Config` that `run()` reads are inputs, as those of ours are."""

    def read_attribute(config: Any, name: str) -> Any:
        value = object.__getattribute__(config, name)
        state, cls = object.__getattribute__(config, "__dict__"), type(config)
        if name in state.get("param_kwargs", ()):
            if _READ_AS_INPUTS not in state:
                state[_READ_AS_INPUTS] = _configured_texts(cls, state["param_kwargs"])
            if (text := state[_READ_AS_INPUTS].get(name)) is not None:
                note_config(cls, name, text, sys._getframe(1))
        return value

    luigi.Config.__getattribute__ = read_attribute


def _configured_texts(cls: Any, values: dict[str, Any]) -> dict[str, str]:
    """The significant values that came from the configuration, and not from the constructor."""
    texts = {}
    for name, original in () if cls.__module__.startswith("luigi.") else cls.get_params():
        with suppress(Exception):  # a value that has no text cannot be compared later
            parameter = mirror(original)
            if original.significant and parameter.fallback(cls.get_task_family(), name) == values[name]:
                texts[name] = identity_text(parameter, values[name])
    return texts


def live_section(section: str) -> dict[str, Any]:
    """A section as Luigi has it now, with what the program has set or added."""
    parser: Any = luigi.configuration.get_config()
    if isinstance(parser, luigi.configuration.LuigiTomlParser):
        return dict(recursively_unfreeze(parser.data.get(section, {})))
    if not parser.has_section(section):
        return {}
    left_out = parser.defaults() if section == "resources" else ()
    try:
        return {name: value for name, value in parser.items(section) if name not in left_out}
    except configparser.InterpolationError as error:
        raise UsageError(
            f"[{section}] {error.option} in Luigi's configuration cannot be expanded. "
            "Set each ${VARIABLE} that it uses."
        ) from None


def set_up_logging() -> None:
    """Tasks commonly log to `luigi-interface`, which shows nothing until it is set up as Luigi does."""
    if not InterfaceLogging._configured:
        level = {} if get_config().has_option("core", "log_level") else {"log_level": "INFO"}
        InterfaceLogging.setup(luigi.interface.core(**level))
