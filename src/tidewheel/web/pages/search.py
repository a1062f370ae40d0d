"""The calendar's search: words, and name=value, where the value is taken for the nearest that is on record."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from tidewheel._core.settings import Settings
from tidewheel.errors import UsageError, suggest
from tidewheel.kinds.time.calendar import date_parameter_name
from tidewheel.operations.status import Window, known_values
from tidewheel.parameter.base import Parameter, ParameterVisibility
from tidewheel.periods import Period, read_date
from tidewheel.task import Task

_NAME = re.compile(r"(?:^|\s+)(\w+)=")
_QUOTED = re.compile(r"""\s*(["'])(.*?)\1(.*)""")
_LABEL = re.compile(r"\s*([\w.]+)\((|\w+=.*)\)\s*")
_PERIOD = re.compile(r"(?:^|\s)(?:(\w+)=)?((?:19|20)\d\d-[\dWQ][\d:T+-]*)(?=\s|$)")
_VALUES_NAMED = 8


class Search(NamedTuple):
    words: Sequence[str] = ()
    params: dict[str, str] = {}
    remarks: Sequence[str] = ()
    """On what was not found as it was typed."""
    is_hopeless: bool = False

    def may_match(self, cls: type[Task]) -> bool:
        """Whether the class is worth examining. A word may also be in the value of a parameter."""
        if self.is_hopeless or not _searchable(cls).keys() >= self.params.keys():
            return False
        return self.matches(cls.get_task_family()) or has_variants(cls)

    def matches(self, label: str) -> bool:
        return all(_folded(word) in _folded(label) for word in self.words)


def _folded(text: str) -> str:
    """Without case, accents and underscores, so that sao finds São, and parse_day ParseDay."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("_", ""))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _searchable(cls: type[Task]) -> dict[str, Parameter[Any]]:
    return {
        name: parameter
        for name, parameter in cls.get_params()
        if name != date_parameter_name(cls) and parameter.visibility != ParameterVisibility.PRIVATE
    }


def has_variants(cls: type[Task]) -> bool:
    return any(parameter.significant for parameter in _searchable(cls).values())


def _as_words(text: str) -> str:
    """A task as messages name it, such as Parse(day=2026-11-03, shop=Oslo), may be pasted."""
    label = _LABEL.fullmatch(text)
    return " ".join([label[1], *re.split(r", (?=\w+=)", label[2])]).strip() if label else text.strip()


def split_period(text: str, classes: Sequence[type[Task]]) -> tuple[str, Period | None]:
    """The search without the period that it names, if it names one."""
    text = _as_words(text)
    for found in _PERIOD.finditer(text):
        if not any(found[1] in _searchable(cls) for cls in classes):
            with suppress(UsageError):
                return (text[: found.start()] + text[found.end() :]).strip(), read_date(found[2])
    return text, None


def read_search(
    text: str, classes: Sequence[type[Task]], window: Window, settings: Settings, is_exact: bool
) -> Search:
    """With `is_exact`, a value counts as it was typed, whether or not it has ever run."""
    words, *pairs = _NAME.split(_as_words(text))
    names = {name for cls in classes for name in _searchable(cls)}
    params, remarks, is_hopeless = {}, [], False
    for spelt, typed in zip(pairs[::2], pairs[1::2], strict=True):
        name = spelt if spelt in names else next((n for n in names if _folded(n) == _folded(spelt)), spelt)
        having = [cls for cls in classes if name in _searchable(cls)]
        known = known_values(having, name, window, settings)
        value, rest = _split_value(typed, known)
        params[name], words = value, f"{words} {rest}"
        if not having:
            remarks.append(f"No task has a parameter '{name}' to search by.{suggest(name, names)}")
        elif known and value not in known and not is_exact:
            nearest = _nearest(value, known)
            params[name], is_hopeless = nearest or value, is_hopeless or nearest is None
            some = ", ".join(sorted(known)[:_VALUES_NAMED]) + (", …" if len(known) > _VALUES_NAMED else ".")
            instead = f"This is the nearest, {name}={nearest}." if nearest else f"There are: {some}"
            remarks.append(f"No run has had {name}={value}. {instead}")
    return Search(words.split(), params, remarks, is_hopeless)


def _split_value(typed: str, known: Collection[str]) -> tuple[str, str]:
    """A value may have spaces, so further words follow it only after quotes or a value that is known."""
    if quoted := _QUOTED.fullmatch(typed):
        return quoted[2], quoted[3]
    folded = {_folded(value) for value in known}
    ends = [word.end() for word in re.finditer(r"\S+", typed)]
    end = next((end for end in reversed(ends) if _folded(typed[:end].strip()) in folded), len(typed))
    return typed[:end].strip(), typed[end:]


def _nearest(value: str, known: Collection[str]) -> str | None:
    by_folded, wanted = {_folded(other): other for other in sorted(known)}, _folded(value)
    holding = [other for other in by_folded if wanted in other]
    found = sorted(holding, key=lambda other: (not other.startswith(wanted), len(other)))
    return next((by_folded[other] for other in found or get_close_matches(wanted, by_folded, n=1)), None)
