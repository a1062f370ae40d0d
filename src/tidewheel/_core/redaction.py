"""Keeps secrets and credentials out of everything that is stored or shown.

Text for people is masked with `***`. Where values must stay apart, as in parameters and addresses, the mask
has a tag, a short hash: `***~1f3a9c0b52de`. A URL's password has none, since it is no part of what a URL names.
"""

import re
from collections.abc import Callable, Iterable

from tidewheel._core import former_names
from tidewheel._core.credentials import MASK as MASK
from tidewheel._core.credentials import Span, find_credentials, is_credential
from tidewheel._core.encodings import Encodings
from tidewheel._core.environment_secrets import environment_spans

TAGGED = f"{MASK}~"
TAG = r"\*\*\*~[0-9a-f]{12}"
_TOO_LONG_FOR_CHANCE = 10
_MOST_REMEMBERED = 32
_STAND_IN = "Xq7" * 9
# Their URLs have no query. What looks like one is a file's name, and a rollback finds the file by its address.
_FILE_STORES = frozenset(
    {"s3", "s3a", "s3n", "gs", "gcs", "az", "abfs", "abfss", "hdfs", "viewfs", "webhdfs"}
    | {"sftp", "ssh", "ftp", "smb", "file", "local", "memory"}
)

# Ids and addresses on record were made with these two patterns and these spellings, which must therefore stay.
# The second branch catches a password with a raw "/", which a port and a path must not be taken for.
_URL_PASSWORD = re.compile(r"""(://[^/\s:"\[]*:)(?:[^/?#\s"]*|(?!\d*[/?#])[^\s"@]*)@""")
_QUERY_PASSWORD = re.compile(r"""([?&;](?:password|passwd|pwd)=)[^&;\s"']+""", re.IGNORECASE)
_spellings: list[str] = []

_encodings: dict[str, Encodings] = {}
unmasked_values: dict[str, str] = {}
"""The value behind each tagged parameter that this process has seen."""
recent_credentials: dict[tuple[str, ...], None] = {}
"""What was masked in the latest of them. Other days of the same task are likely to have the same."""


class Secret(str):
    """Text that works as any other, and is masked wherever tidewheel writes it."""

    __slots__ = ()

    def __new__(cls, text: str) -> "Secret":
        register_secret(text)
        return super().__new__(cls, text)

    def __repr__(self) -> str:
        return repr(MASK)


def register_secret(text: str) -> None:
    """Mask `text` from now on, in all its usual encodings."""
    global _encodings
    text = str.__str__(text)
    if text.strip() and text not in _encodings:
        # One that was read from a file may end in a line break, which its user strips.
        _encodings = _encodings | {each: Encodings(each) for each in (text, text.strip())}
    if text.strip() and text not in _spellings:
        from urllib.parse import quote, quote_plus

        lines = [line for line in text.splitlines() if len(line) > 8]  # logs are masked line by line
        found = {*_spellings, *lines, text, quote(text, safe=""), quote_plus(text), repr(text)[1:-1]}
        _spellings[:] = sorted(found, key=len, reverse=True)


def known_secrets() -> list[str]:
    """The live list, longest first. Not to be changed."""
    return _spellings


# Text for people


def redact(text: str) -> str:
    text = redact_plainly(text)
    spans = _secret_spans(text) + environment_spans(text)
    return _replaced(text, spans, lambda _: MASK) if spans else text


def redact_parameter(text: str) -> str:
    """For a value that a task is made again from, which must be the same in every environment."""
    text = redact_plainly(text)
    spans = _secret_spans(text)
    return _replaced(text, spans, lambda _: MASK) if spans else text


def redact_more(before: str, text: str) -> str:
    """`redact` for a text that goes on from the masked `before`, as the words of one `print` do."""
    if text in (" ", "\n"):
        return text
    both = redact(before + text)
    return both[len(before) :] if both.startswith(before) else redact(text)


def redact_data(text: str) -> str:
    """For text that a program reads, where a short secret is likelier to be met by chance."""
    text = identity_of(text)
    return _replaced(text, _secret_spans(text, _TOO_LONG_FOR_CHANCE), lambda _: MASK)


def redact_plainly(text: str) -> str:
    """Only declared secrets and URL passwords: for the user's own data, and for a part of an address."""
    for spelling in _spellings:
        text = text.replace(spelling, MASK)
    return without_url_passwords(text)


# Names


def identity_of(text: str) -> str:
    """What tells a value from others. A short secret is left, since by chance it could make two names one."""
    for spelling in _spellings:
        if len(spelling) >= _TOO_LONG_FOR_CHANCE:
            text = text.replace(spelling, MASK)
    return without_url_passwords(text) if "://" in text else text


def tag_value(text: str, name: str = "") -> str:
    """A parameter's `identity_of` with its credentials masked. The tag stands for the whole value."""
    spans = (
        [(0, len(text))] if name and is_credential(name, text) else _secret_spans(text, _TOO_LONG_FOR_CHANCE)
    )
    if not spans:
        return text
    mask = tag_of(text)
    tagged = _replaced(text, spans, lambda _: mask)
    unmasked_values[tagged] = text
    recent_credentials[credentials_in(text, spans)] = None
    for old in list(recent_credentials)[:-_MOST_REMEMBERED]:
        recent_credentials.pop(old, None)
    return tagged


def redact_urls(text: str) -> str:
    """A URL as an address. Each credential has a tag of its own, so that a folder stays above its files."""
    if "://" not in text:
        return text
    text = without_url_passwords(text)
    if text.partition("://")[0] in _FILE_STORES:
        return text
    return _replaced(
        text, find_credentials(text), lambda c: c if former_names.is_in_address(c) else tag_of(c)
    )


def redact_name(text: str) -> str:
    """Any address."""
    return redact_urls(identity_of(text))


def has_bare_mask(text: str) -> bool:
    """Whether a value was copied from masked text, so that a credential is missing from it for good."""
    filled = re.sub(r"\*\*\*(?![~*])", _STAND_IN, text)
    return filled != text and (_STAND_IN in credentials_in(filled) or f":{_STAND_IN}@" in filled)


def tag_of(text: str) -> str:
    from hashlib import blake2b

    return TAGGED + blake2b(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def credentials_in(text: str, spans: Iterable[Span] | None = None) -> tuple[str, ...]:
    return tuple(
        text[start:end] for start, end in _merged(find_credentials(text) if spans is None else spans)
    )


def without_url_passwords(text: str) -> str:
    if "://" not in text:
        return text
    return _QUERY_PASSWORD.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}@", text))


def _secret_spans(text: str, shortest: int = 0) -> list[Span]:
    spans = find_credentials(text)
    for secret, encodings in _encodings.items():
        if shortest <= len(secret) <= len(text):
            spans += encodings.find(text)
    return spans


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replaced(text: str, spans: list[Span], mask: Callable[[str], str]) -> str:
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in _merged(spans):
        pieces += [text[done:start], mask(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])
