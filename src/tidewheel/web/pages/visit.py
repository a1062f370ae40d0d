"""What every page starts from: the project, and one request."""

import os
from collections.abc import Mapping
from functools import cached_property

from xxhash import xxh3_64_hexdigest

from tidewheel import clock
from tidewheel._core.redaction import MASK, redact
from tidewheel._core.settings import Settings, load_settings
from tidewheel._core.signature import public_text
from tidewheel._core.tracebacks import describe
from tidewheel._core.unmasking import unmasked
from tidewheel.configuration import ABSENT
from tidewheel.errors import TidewheelError, UsageError, suggest
from tidewheel.operations import browsing
from tidewheel.operations.project.catalog import Catalog, catalog
from tidewheel.operations.project.imports import find_class
from tidewheel.operations.selection import Selection
from tidewheel.parameter.base import ParameterVisibility
from tidewheel.task import Task
from tidewheel.web.links import PARAMETER, link
from tidewheel.web.messages import Answer, Question
from tidewheel.web.pages.plans import Plan
from tidewheel.web.rendering import render


class NotFoundError(TidewheelError):
    pass


class UnusableProjectError(TidewheelError):
    """The project has no tasks to show. Its `failures` say why, unless it is simply empty."""


class Project:
    """The settings, and on demand the code, as this process first found them."""

    def __init__(self, module: str) -> None:
        self.failures: dict[str, str] = {}
        self.module = module
        self.settings: Settings | None = None
        self.is_broken = False
        try:
            self.settings = load_settings().replace(module=module or None)
            os.chdir(self.settings.root)
        except TidewheelError as error:
            self.failures["The settings"], self.is_broken = str(error), True

    @cached_property
    def catalog(self) -> Catalog:
        assert self.settings
        try:
            found = catalog(self.settings)
        except BaseException as error:  # a module may also call sys.exit()
            modules = ", ".join(self.settings.module)
            found = Catalog([], {modules: describe(error)} if modules else {})
        self.failures = found.failures
        self.is_broken = bool(found.failures) or not found.entries
        return found


class Visit:
    def __init__(self, project: Project, question: Question) -> None:
        self.project = project
        self.question = question
        self.query = question.query
        self.pulse = ""

    @property
    def settings(self) -> Settings:
        if self.project.settings is None:
            raise UnusableProjectError
        return self.project.settings

    @property
    def catalog(self) -> Catalog:
        if not self.project.catalog.entries:
            raise UnusableProjectError
        return self.project.catalog

    def take_pulse(self) -> None:
        """A page asks for itself again when this changes. Taken before the page is made, it misses nothing."""
        signs = (browsing.activity(self.settings), self.question.generation, clock.now() // 3600)
        self.pulse = xxh3_64_hexdigest(ascii(signs).encode())

    def page(self, template: str, status: int = 200, /, **values: object) -> Answer:
        root = self.project.settings.root if self.project.settings else ""
        return Answer(status, render(template, root, self.pulse or "none", visit=self, **values))

    def broken(self, more: Mapping[str, str] = {}) -> dict[str, list[str]]:
        """For each error, what it leaves out. Modules that fail by one helper's fault share its error."""
        found: dict[str, list[str]] = {}
        for what, why in {**self.project.failures, **more}.items():
            found.setdefault(
                why.replace(f"{what} cannot be imported", "it cannot be imported", 1), []
            ).append(what)
        return found

    def launch(self, plan: Plan, words: list[str]) -> Answer | None:
        """The order to start the command, if this very plan was confirmed."""
        if not plan.has_work or self.question.confirmed != plan.digest(words):
            return None
        runs_before = browsing.last_run_number(self.settings)
        return Answer(200, "", {"words": words, "root": self.settings.root, "runs_before": runs_before})

    def problem(self, status: int, title: str, message: str) -> Answer:
        return self.page("problem.html", status, title=title, message=message)

    def varied(self, path: str, changes: dict[str, object]) -> str:
        """A link that keeps the rest of this page's query."""
        return link(path, {**self.query, **changes})

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        if text and not (text.isascii() and text.isdecimal() and len(text) < 18):
            raise UsageError(f"'{name}' needs a whole number, not {text!r:.80}.")
        return int(text) if text else None

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        """The first is the default."""
        text = self.query.get(name) or choices[0]
        if text not in choices:
            raise UsageError(f"'{name}' is one of {', '.join(choices)}, not {text!r:.80}.")
        return text

    def selection(self) -> Selection:
        """The class in the path, with those values in the query that are not its defaults."""
        family = self.question.path["family"]
        if family not in {entry.family for entry in self.catalog.entries} and self.project.failures:
            raise UnusableProjectError
        cls = find_class(family, self.settings)
        return Selection(
            cls, {n: text for n, text in self.parameters().items() if _must_be_given(cls, n, text)}
        )

    def parameters(self) -> dict[str, str]:
        return {
            name.removeprefix(PARAMETER): text
            for name, text in self.query.items()
            if name.startswith(PARAMETER)
        }


def _must_be_given(cls: type[Task], name: str, text: str) -> bool:
    family, parameters = cls.get_task_family(), cls.task_signature().parameters
    if name not in parameters:
        raise UsageError(f"{family} has no parameter '{name}'.{suggest(name, parameters)}")
    parameter = parameters[name]
    if parameter.visibility == ParameterVisibility.PRIVATE:
        raise UsageError(
            f"'{name}' is secret, so it comes from the settings or the environment, never a link."
        )
    default = parameter.fallback(family, name)
    if default is not ABSENT and text == ("" if default is None else redact(public_text(parameter, default))):
        return False
    if MASK not in unmasked(text):
        return True
    if not parameter.significant and default is not ABSENT:
        return False
    raise UsageError(
        f"The value of '{name}' holds a password, which is never stored. "
        f"Put the value in the settings, under [{family}], or use the command line."
    )
