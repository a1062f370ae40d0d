"""luiti's command line, in which the task and the project are flags."""

import os
import re
from collections.abc import Sequence

from tidewheel._core.settings import load_settings, read_flag
from tidewheel.cli.arguments import parser_for
from tidewheel.cli.commands import MODULE, Command, Option
from tidewheel.errors import UsageError
from tidewheel.operations.project.imports import luiti_packages

_TASK, _PROJECT, _FOLDER = (
    Option(name, "", "VALUE") for name in ("task-name", "project-name", "project-dir")
)
_OF_CLEAN = [Option(name, "", "VALUE") for name in ("date-range", "dry", "dep", "force")]


def translate(words: Sequence[str], command: Command) -> list[str]:
    """The same command in our words. After a task's name these flags may be its parameters, and stay."""
    verb = words[0]
    options = command.all_options()
    known, rest = parser_for(verb, "", [*options, _FOLDER], lenient=True).parse_known_args(words[1:])
    rest = [word for word in rest if word not in {f"--{option.name}" for option in options}]
    ours = [_FOLDER, _PROJECT if verb == "new" else _TASK, *(_OF_CLEAN if verb == "clean" else ())]
    if rest and not rest[0].startswith("-"):
        settings = load_settings()
        has_project = getattr(known, MODULE.name) or settings.module or luiti_packages(settings.root)
        ours = [] if has_project and command.task != "none" else [_FOLDER]
    given, rest = parser_for(verb, "", ours, lenient=True).parse_known_args(words[1:])
    flags = vars(given)
    if folder := flags.get("project_dir"):
        _enter(folder)
    name = flags.get("task_name") or flags.get("project_name")
    return [verb, *([name] if name else ()), *rest, *_cleaning(flags), *(["--help"] if given.help else ())]


def _enter(folder: str) -> None:
    if not os.path.isdir(folder):
        raise UsageError(f"--project-dir {folder} is not a folder.")
    os.chdir(folder)
    if os.path.isdir("luiti_tasks"):  # the package itself, which is imported from the folder above
        os.chdir(os.pardir)


def _cleaning(flags: dict[str, str | None]) -> list[str]:
    words = []
    if text := flags.get("date_range"):
        if not re.fullmatch(r"\d{8}-\d{8}", text):
            raise UsageError(f"--date-range {text} is not two days, as in 20140901-20140907.")
        first, last = (f"{day[:4]}-{day[4:6]}-{day[6:]}" for day in text.split("-"))
        words += ["--from", first, "--to", last]
    for name, meaning, ours in (("dry", False, "--yes"), ("dep", True, "--downstream")):
        try:
            words += [ours] if flags.get(name) and read_flag(flags[name]) is meaning else []
        except ValueError as error:
            raise UsageError(f"--{name} {flags[name]} cannot be used: {error}.") from None
    return words
