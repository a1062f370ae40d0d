"""A task class's parameters, laid out once so that binding values and making ids is quick."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _quote
from typing import Any

from tidewheel._core import former_names, renames
from tidewheel._core.credentials import may_name_credential
from tidewheel._core.lazy_attribute import lazy_attribute
from tidewheel._core.redaction import MASK, Secret, identity_of, known_secrets, tag_value
from tidewheel.configuration import ABSENT
from tidewheel.errors import suggest
from tidewheel.parameter.base import (
    DuplicateParameterException,
    InvalidParameterException,
    MissingParameterException,
    Parameter,
    ParameterException,
    ParameterVisibility,
    UnknownParameterException,
)

try:  # hashlib would load all of OpenSSL, which is a twentieth of a short run
    from _md5 import md5  # type: ignore[import-not-found]
except ImportError:
    from hashlib import md5

_IN_ID = bytes(byte if bytes([byte]).isalnum() else ord("_") for byte in range(256))
_SHOWN_VALUES, _SHOWN_LENGTH = 3, 16
_SHORTEST_ENCODED = 12  # no secret that counts in an id is shorter in base64
_IN_DATES = "0123456789-T:+"
_SECRETS = known_secrets()
_credential_names: dict[Parameter[Any], str] = {}
"""The parameters that have a name such as `password`."""


def task_id_str(task_family: str, params: Mapping[str, str]) -> str:
    """Luigi's id for a family and its significant, public parameters as text."""
    return task_family + _id_ending(tuple(sorted(params.items())))


@lru_cache(maxsize=1 << 12)
def _id_ending(params: tuple[tuple[str, str], ...]) -> str:
    """The tasks of a pipeline mostly have the same values as those that they require."""
    pairs, starts = [], []
    for name, text in params:
        pairs.append(f"{_quote(name)}:{_quote(text)}")
        starts.append(text[:_SHOWN_LENGTH])
    summary = "_".join(starts[:_SHOWN_VALUES])
    if not (summary.isalnum() and summary.isascii()):
        summary = summary.encode("ascii", "replace").translate(_IN_ID).decode()
    digest = md5(f"{{{','.join(pairs)}}}".encode(), usedforsecurity=False).hexdigest()
    return f"_{summary}_{digest[:10]}"


def identity_text(parameter: Parameter[Any], value: Any) -> str:
    """A value as text that may be hashed. It may hold credentials."""
    if type(value) is Secret:
        return MASK
    text = parameter.serialize(value)
    return text if type(value) is int and not _SECRETS else identity_of(text)


def public_text(parameter: Parameter[Any], value: Any) -> str:
    """A value as text that may be stored and shown."""
    text = identity_text(parameter, value)
    return text if _is_harmless(text) else _public(parameter, text)


def _is_harmless(text: str) -> bool:
    """Too plain to be or to hold a credential."""
    if len(text) < _SHORTEST_ENCODED and text.isalnum():
        return not _credential_names
    return not (_credential_names or _SECRETS or text.strip(_IN_DATES))


def _public(parameter: Parameter[Any], text: str) -> str:
    return tag_value(text, _credential_names.get(parameter, "") if _credential_names else "")


def _default_text(parameter: Parameter[Any]) -> str:
    value = parameter.normalize(parameter.default)
    return identity_text(parameter, tuple(value) if type(value) in (list, set) else value)


class Signature:
    shown_in_names = (_SHOWN_VALUES, _SHOWN_LENGTH)
    """Of how many values a task's id or default path shows the start, and how many characters."""

    def __init__(self, cls: type, family: str) -> None:
        attributes: dict[str, object] = {}
        for base in reversed(cls.__mro__):
            attributes.update(vars(base))
        found = [(name, value) for name, value in attributes.items() if isinstance(value, Parameter)]
        self.cls = cls
        self.family = family
        self.parameters: dict[str, Parameter[Any]] = dict(sorted(found, key=lambda p: p[1].declared_order))
        self.positional = [name for name, parameter in self.parameters.items() if parameter.positional]
        self.identifying = [
            (name, parameter)
            for name, parameter in sorted(self.parameters.items())
            if parameter.significant and parameter.visibility == ParameterVisibility.PUBLIC
        ]
        self.stored = [
            (n, p) for n, p in self.parameters.items() if p.visibility != ParameterVisibility.PRIVATE
        ]
        self.has_own_binding = sum("get_param_values" in vars(base) for base in cls.__mro__) > 1
        self.has_own_keys = any(
            type(p).cache_key is not Parameter.cache_key for p in self.parameters.values()
        )
        _credential_names.update((p, name) for name, p in found if may_name_credential(name))
        self.instances: dict[Hashable, Any] = {}

    @lazy_attribute
    def id_family(self) -> str:
        """The name in ids and default paths, which a rename leaves as it is."""
        return renames.id_family(self.cls) if self.cls in renames.renamed else self.family

    @lazy_attribute
    def _other_names(self) -> dict[str, str]:
        return renames.names_in_ids(self.cls) if self.cls in renames.renamed else {}

    def name_in(self, task_id: str) -> str:
        """As `id_family`, but a task that ran before the rename was declared keeps the name that it had then."""
        others = self._other_names
        return others.get(task_id.rpartition("_")[2], self.id_family) if others else self.id_family

    @lazy_attribute
    def omitted(self) -> dict[str, str]:
        """The values, as text, that are left out of ids and paths. A row without such a parameter has this value."""
        return {name: _default_text(p) for name, p in self.identifying if p.omit_default}

    def undeclared_defaults(self) -> dict[str, str]:
        """As `omitted`, for the parameters that say nothing of `omit_default`."""
        texts = {}
        for name, parameter in self.identifying:
            if parameter.omit_default is None and parameter.default is not ABSENT:
                with suppress(ValueError, ParameterException):  # a default that is never used may be unusable
                    texts[name] = _default_text(parameter)
        return texts

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter's value, in declared order."""
        given = self._name_arguments(args, kwargs) if args else kwargs
        values = {}
        used = 0
        for name, parameter in self.parameters.items():
            if name in given:
                used += 1
                try:
                    value = parameter.normalize(given[name])
                except ParameterException:
                    raise
                except ValueError as error:
                    raise InvalidParameterException(f"{self.family}: parameter '{name}': {error}") from None
            else:
                try:
                    value = parameter.fallback(self.family, name)
                except ParameterException:
                    raise
                except ValueError as error:
                    raise InvalidParameterException(f"{self.family}: default of '{name}': {error}") from None
                if value is ABSENT:
                    self._refuse_unknown(given)
                    raise MissingParameterException(
                        f"{self.family} needs a value for its parameter '{name}'. Pass "
                        f"--{name.replace('_', '-')} VALUE, or set it in [{self.family}] in tidewheel.toml."
                        + parameter.missing_hint,
                        name,
                    )
            kind = type(value)
            values[name] = tuple(value) if kind is list or kind is set else value
        if used != len(given):
            self._refuse_unknown(given)
        return values

    def _name_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = self.positional
        if len(args) > len(names):
            raise UnknownParameterException(
                f"{self.family} takes at most {len(names)} positional values, and was given {len(args)}."
            )
        given = {names[0]: args[0]} if len(args) == 1 else dict(zip(names, args, strict=False))
        for name in kwargs:
            if name in given:
                raise DuplicateParameterException(
                    f"{self.family} was given '{name}' by position and by name."
                )
            given[name] = kwargs[name]
        return given

    def _refuse_unknown(self, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in self.parameters:
                raise UnknownParameterException(
                    f"{self.family} has no parameter '{name}'.{suggest(name, self.parameters)}"
                )

    def own_key(self, values: Mapping[str, Any]) -> Hashable:
        """With `has_own_keys`: equal for the values of one instance."""
        return tuple([parameter.cache_key(values[name]) for name, parameter in self.parameters.items()])

    def task_id(self, values: Mapping[str, Any]) -> str:
        ending = _id_ending(tuple(self.naming_texts(values).items()))
        return (self.name_in(ending) if renames.renamed else self.family) + ending

    def naming_texts(self, values: Mapping[str, Any]) -> dict[str, str]:
        """What a task's id and default path are made of. Masked if they would show a credential."""
        plain, masked = {}, {}
        for name, parameter in self.identifying:
            text = identity_text(parameter, values[name])
            if parameter.names_a_class and values[name] in renames.renamed:
                text = renames.id_family(values[name])
            plain[name] = text
            if not _is_harmless(text) and (public := _public(parameter, text)) is not text:
                masked[name] = public
        if self.omitted:
            plain = self._without_defaults(plain)
            masked = {name: text for name, text in masked.items() if name in plain}
        return plain | masked if masked and self._must_mask(plain, plain | masked) else plain

    def _without_defaults(self, texts: dict[str, str]) -> dict[str, str]:
        """A task that ran before `omit_default` was declared keeps the id that it had then."""
        fewer = {name: text for name, text in texts.items() if text != self.omitted.get(name)}
        return (
            texts if fewer != texts and self._is_recorded(texts) and not self._is_recorded(fewer) else fewer
        )

    def _is_recorded(self, texts: dict[str, str]) -> bool:
        return former_names.is_recorded(self.family, task_id_str(self.id_family, texts))

    def _must_mask(self, plain: dict[str, str], masked: dict[str, str]) -> bool:
        count, length = self.shown_in_names
        if all(plain[name][:length] == masked[name][:length] for name in list(plain)[:count]):
            return False
        return self._is_recorded(masked) or not self._is_recorded(plain)
