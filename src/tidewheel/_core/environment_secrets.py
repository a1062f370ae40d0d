"""The credentials that the environment holds, though nobody declared them. They count only for what is shown."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tidewheel._core.credentials import Span, find_credentials, looks_made_up
from tidewheel._core.encodings import Encodings
from tidewheel._core.environment import undecoded

_PASSWORDS = ("PASSWORD", "PASSWD", "PASSPHRASE", "SECRET")
_SHORT_FOR_PASSWORD = frozenset({"PASS", "PWD", "PW"})
_TOKENS = (
    "TOKEN",
    "APIKEY",
    "SECRETKEY",
    "ACCESSKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "AUTHORIZATION",
    "COOKIE",
)
_SHORT_FOR_TOKEN = frozenset({"AUTH", "JWT", "PAT"})
_ABOUT_ONE = frozenset(
    {"FILE", "PATH", "DIR", "URL", "URI", "ENDPOINT", "HOST", "NAME", "ID", "ARN", "TYPE", "METHOD", "SOCK"}
    | {"USER", "USERNAME", "HEADER", "PREFIX", "COLUMN", "FIELD", "REGION", "DOMAIN", "DB", "DATABASE"}
)
_KEYS_OF_DATA = frozenset({"SORT", "PRIMARY", "PARTITION", "OBJECT", "CACHE", "S3", "PUBLIC", "PROJECT"})
_COMMON = frozenset({"administrator", "elasticsearch", "mysecretpassword", "not-a-secret", "placeholder"})
_SHORTEST, _SHORTEST_WORD, _SHORTEST_KEY = 6, 12, 16
_TOO_LONG_FOR_CHANCE = 10

_examined: dict[Any, Any] = {}
_found: dict[str, Encodings] = {}


def environment_spans(text: str) -> list[Span]:
    """Where such values are in a text, in any of their usual encodings."""
    if len(text) < _SHORTEST:
        return []
    # A task may load a .env file.
    if (present := undecoded()) != _examined:
        _examine(dict(present))
    spans: list[Span] = []
    for secret, encodings in _found.items():
        if len(secret) <= len(text):
            if secret in text:
                pattern = re.escape(secret)
                if len(secret) < _TOO_LONG_FOR_CHANCE:  # so not within a word
                    pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
                spans += [found.span() for found in re.finditer(pattern, text)]
            spans += encodings.find(text)
    return spans


def _examine(present: dict[Any, Any]) -> None:
    global _examined, _found
    variables = {os.fsdecode(name).upper(): os.fsdecode(value) for name, value in present.items()}
    new = {secret: Encodings(secret) for secret in _secrets_in(variables) if secret not in _found}
    _found, _examined = _found | new, present


def _secrets_in(variables: Mapping[str, str]) -> Iterator[str]:
    names = {value for name, value in variables.items() if name.endswith(("USER", "NAME", "_DB", "DATABASE"))}
    for name, value in variables.items():
        if len(value := value.strip()) >= _SHORTEST and name != "PYTEST_CURRENT_TEST":  # it quotes test data
            for secret in (*_by_name(name, value), *_inside(value)):
                lines = secret.replace("\\n", "\n").splitlines()  # logs are masked line by line
                long = [
                    line.strip() for line in lines if len(line) >= 2 * _SHORTEST_KEY and "-----" not in line
                ]
                yield from (each for each in (secret, *long) if each not in names and _is_rare(each))


def _by_name(name: str, value: str) -> list[str]:
    words = name.replace("-", "_").split("_")
    if words[-1] in _ABOUT_ONE or name == "PWD" or "://" in value:
        return []
    if words[-1].endswith(_PASSWORDS) or words[-1] in _SHORT_FOR_PASSWORD:
        return [] if _is_path(value) else [value]
    if any(word.endswith(_TOKENS + _PASSWORDS) or word in _SHORT_FOR_TOKEN for word in words):
        token = value.rpartition(" ")[2] if value.count(" ") == 1 else value  # "Bearer ..."
        is_token = words[-1].endswith(_TOKENS) or looks_made_up(token)
        return [token] if is_token and not _is_path(value) else []
    if "KEY" in words and _KEYS_OF_DATA.isdisjoint(words):
        if words[-2:-1] in (["API"], ["SECRET"], ["ACCESS"], ["PRIVATE"]):
            return [] if _is_path(value) else [value]
        return [value] if len(value) >= _SHORTEST_KEY and looks_made_up(value) else []
    return []


def _inside(value: str) -> list[str]:
    """Those in a URL, a connection string or JSON."""
    lowered = value.lower()
    if not ("://" in value or "password" in lowered or "pwd=" in lowered or "key" in lowered):
        return []
    is_plain_url = "://" in value and "=" not in value and not lowered.startswith(("http", "jdbc", "ws", "{"))
    found = [] if is_plain_url else [value[start:end] for start, end in find_credentials(value)]
    if "://" in value and "@" in value:
        logins = re.findall(r"://([^/\s:@]*):([^/?#\s]+|(?!\d*[/?#])[^\s@]+)@", value)
        found += [password for user, password in logins if password != user]
    if "://" in value and "%" in value:
        from urllib.parse import unquote

        found += map(unquote, found.copy())
    return found


def _is_path(value: str) -> bool:
    """Base64 may begin with a slash too."""
    return value.startswith(("~/", "./", "../")) or (
        value[0] == "/" and os.path.isdir("/" + value.split("/")[1])
    )


def _is_rare(value: str) -> bool:
    """Masking "postgres" or "123456" would garble other text, and give the password away by its place."""
    is_word = value.isalpha() and (value.islower() or value.istitle() or value.isupper())
    shortest = _SHORTEST_WORD if is_word else _TOO_LONG_FOR_CHANCE if value.isdigit() else _SHORTEST
    return len(value) >= shortest and value.lower() not in _COMMON and len(set(value)) > 3
