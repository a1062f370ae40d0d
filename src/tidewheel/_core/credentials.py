"""Finds credentials in text by where they stand: in URLs, connection strings, headers and dicts.

A name such as `password` is enough. One that has other uses, such as `key`, also needs a value that looks made up.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

MASK = "***"
Span = tuple[int, int]

# Patterns are compiled on first use: most runs never meet a credential.
_pattern = cache(re.compile)
_LONGEST_NAME = 60
_NAME_ENDINGS = (
    "password|passwd|passphrase|pass|pwd|secret|key|token|signature|sig|authorization|auth|credentials|"
    "credential|cookie|jwt|hmac|appid|sessionid|code"
)
_NAME_AND_SIGN = (
    rf"""(?:{_NAME_ENDINGS})(\\*["']|&quot;|&#34;|&#39;)? ?(=(?!=)|:(?!:)|,|%3d|(?<= )(?=\S)) ?"""
)
_CERTAIN = (
    r"(?:password|passwd|passphrase|(?<!old)pwd|secret|authorization|"
    r"(?:api|secret|access|private|account|subscription|auth|app|application|license|consumer|master|functions)key|"
    r"(?:access|auth|api|refresh|id|session|security|bearer|private|bot|sas|motherduck|vault)token|"
    r"accesssignature)$"
)
_PAGING = r"(?:page|next|prev|previous|continuation|sync|cursor|skip|delta|start|pagination|resumption)token$"
_NAMES_DATA = (
    r"(?:sort|primary|foreign|partition|row|object|cache|idempotency|order|group|issue|page|next|start)key$"
)
_NO_VALUE = frozenset({"", "none", "null", "true", "false", "yes", "no", "nan", "redacted", "required"})
_PLACEHOLDER = r"\{[\w.\[\]'\"()!:]*\}|\$\{.*|\$[A-Z_]+$|%s$|%\(\w+\)s|<[\w -]+>|\*+$|\.\.\.|\?$"
_SOURCE_CODE = r"(?:self|cls|os|args|settings|config)\.\w|[a-z_][\w.]*[a-z_][(\[](?:[\"')]|\w+[)\].,])"
_QUOTED = r"""[bf]?(?:(\\+["']|&quot;|&#34;|&#39;)(.*?)\1|(["'])((?:\\.|''(?=\w)|(?!\3).)*)\3)"""

_IN_PATHS = {
    "/services/t": r"/services/T\w+/B\w+/(\w{8,})",
    "hooks.slack.com/": r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]+)",
    "/api/webhooks/": r"/api/webhooks/\d+/([\w-]{8,})",
    "/incomingwebhook/": r"/IncomingWebhook/([\w/-]{8,})",
    "/bot": r"/bot\d{5,}(?::|%3A)([\w-]{16,})",
    "/hooks/": r"/hooks/(?:catch/\d+/(\w+)|((?=[a-z]*\d)[a-z0-9]{26})\b)",
    "/with/key/": r"/with/key/([\w-]{8,})",
    "hc-ping.com/": r"hc-ping\.com/([\w-]{16,})",
    "jdbc:oracle:": r"(?i)jdbc:oracle:\w+:[^\s/@]+/([^\s@]+)@",
    "@tcp(": r"(?<![\w.-])[\w.-]+:([^\s\"']+)@tcp\(",
    "curl": r"""\bcurl\b.{0,400}?(?: |['"], ['"])(?:-u|--user)(?: |=|['"], )['"]?[^\s:'"]+:([^\s'"]+)""",
    "mysql": r"""\bmysql(?:dump|admin|import)?['" ][^\n|;]{0,400}?(?<=[ '"])-p([^\s'"]+)""",
    "identified by '": r"(?i)identified by '((?:''|[^'\n])+)'",
}
# Ordinary text has none of these, and looking for them is many times quicker than the patterns are.
_ANY_TEXT_MARKS = (
    *("pass", "pwd", "secret", "key", "token", "sig", "auth", "cred", "cookie", "jwt", "hmac", "appid"),
    *("sessionid", "code", "bearer ", "basic ", "@", "curl", "mysql", "identified by"),
)
_PATH_MARKS = ("hook", "/services/t", "/bot", "hc-ping")


def find_credentials(text: str) -> list[Span]:
    """Where they are, in no order. What is masked already is not found again."""
    if not ("=" in text or ":" in text or " " in text or "/" in text):
        return []
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    for mark in _ANY_TEXT_MARKS + _PATH_MARKS if "/" in text else _ANY_TEXT_MARKS:
        if mark in lowered:
            return _search(text, lowered)
    return []


def _search(text: str, lowered: str) -> list[Span]:
    spans: list[Span] = []
    for named in _pattern(_NAME_AND_SIGN).finditer(lowered):
        if not (spans and named.start() < spans[-1][1]) and (span := _value_after(text, named)):
            spans.append(span)
    if "@" in text and "://" in text:
        spans += _tokens_as_users(text)
    spans += _in_known_places(text, lowered)
    return [(start, end) for start, end in spans if start < end and not text.startswith(MASK, start)]


def is_credential(name: str, value: str) -> bool:
    """Whether a parameter or a key of this name holds one."""
    if value.lower() in _NO_VALUE or value.startswith(MASK):
        return False
    kind = _kind_of(name)
    return kind == "certain" or (kind == "likely" and len(value) >= 8 and looks_made_up(value))


@lru_cache(maxsize=1024)
def may_name_credential(name: str) -> bool:
    return name.lower().endswith(tuple(_NAME_ENDINGS.split("|"))) and _kind_of(name) in ("certain", "likely")


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> str:
    """ "certain", "likely", "in query" for a name that counts only there, "cookie", or nothing."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) or [""]
    joined, last = "".join(words).lower(), words[-1].lower()
    if _pattern(_CERTAIN).search(joined):
        return "certain"
    if joined.endswith("token"):
        return "" if _pattern(_PAGING).search(joined) else "likely"
    if last in ("pass", "auth", "jwt", "credential", "credentials"):
        return "likely"
    if last in ("sig", "signature", "hmac") or joined in ("key", "appid", "code", "sessionid", "jsessionid"):
        return "in query"
    if last == "key" and not _pattern(_NAMES_DATA).search(joined):
        return "in query"
    return "cookie" if last == "cookie" else ""


def looks_made_up(value: str) -> bool:
    """Not a word, a number, a date, a path, a sentence or a public address on a blockchain."""
    if value.isalpha():
        return len(value) >= 14 or not (value.islower() or value.istitle() or value.isupper())
    if _pattern(r"[\d\W_T]+$|0x[0-9a-fA-F]{40}$|[~.]*/|.*/.*\.\w{1,8}$|.*\.(?:json|pem)$|.*\s").match(value):
        return False
    return any(map(str.isdigit, value)) or len(value) >= 14


def _value_after(text: str, named: re.Match[str]) -> Span | None:
    name_end, at = named.start(1) if named[1] else named.start(2), named.end()
    head = text[max(0, name_end - _LONGEST_NAME) : name_end].rstrip(" ")
    lead = head.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-")
    name, sign = head[len(lead) :], named[2]
    if sign == "%3d":  # a URL inside a URL
        kind = _kind_of(name[2:] if lead.endswith("%") else name)
        return _in_query(text, at, name[2:], kind, r"(?:(?!%26|%2A)[^&\s\"'<>])*")
    kind = _kind_of(name)
    if not kind or (sign == "=" and lead.endswith("/")):  # a partition's folder
        return None
    if sign == "=" and lead.endswith(("?", "&", "&amp;", "#")) and not text.startswith(("'", '"'), at):
        return _in_query(text, at, name, kind, r"[^&#\s\"'<>\\]*")
    if kind == "in query":
        return (
            _in_query(text, at, name, kind, r"[^&;\s\"']*") if sign == "=" and "sig" in name.lower() else None
        )
    if sign == "," and not (named[1] and ("-" in name or name.lower() == "authorization")):
        return None  # only a pair of a header and its value, or a flag and its value
    if not sign and not (name.startswith("--") or (name in ("PASSWORD", "SECRET") and text[at] == "'")):
        return None
    if quoted := _pattern(_QUOTED).match(text, at):
        start, end = quoted.span(2 if quoted[1] else 4)
    elif name == "auth" and (pair := _pattern(r"""[(\[]["'][^"']*["'], ?["']([^"']+)""").match(text, at)):
        return pair.span(1)
    else:
        return _bare_value(text, at, name, kind, sign, lead)
    return _judged(text, start, end, name, kind)


def _in_query(text: str, at: int, name: str, kind: str, pattern: str) -> Span | None:
    value = _matched(pattern, text, at).rstrip(",:)]")
    if value.lower() in _NO_VALUE or _pattern(_PLACEHOLDER).match(value):
        return None
    if name.lower() in ("key", "appid", "code"):
        is_found = len(value) >= (24 if name.lower() == "code" else 8) and looks_made_up(value)
    elif kind == "in query" and name.lower().endswith("key"):
        is_found = len(value) >= 16 and looks_made_up(value) and "." not in value
    else:
        is_found = kind == "certain" or (bool(kind) and len(value) >= 6 and not value.startswith("0x"))
    return (at, at + len(value)) if is_found else None


def _bare_value(text: str, at: int, name: str, kind: str, sign: str, lead: str) -> Span | None:
    if name.lower().endswith(("authorization", "cookie")):
        value = _matched(r"(?:[\w-]+ )?[^\s\"']+(?:(?<=[;,]) [^\s\"'=]+=[^\s\"']+)*", text, at)
        scheme, _, rest = value.rpartition(" ")
        is_header = _pattern(r"(?i)bearer|basic|token|digest|negotiate|api-?key|bot").fullmatch(scheme)
        return _judged(text, at, at + len(value), name, kind) if is_header or not rest.isalpha() else None
    if sign == "=" and (lead.endswith((";", "; ")) or name.lower() == "pwd"):  # ODBC allows braces and spaces
        value = _matched(r"\{(?:\}\}|[^}\n])*\}(?=;|$|[\s\"'])|[^;\s\"'=][^;\n\"'=]{0,80}(?=;)", text, at)
        if value and not _pattern(r"\{(?:self\.\w+|\w*(?i:password|pwd))\}").fullmatch(value):
            return at, at + len(value)
    value = _matched(r"(?:(?![;&][\w ]{1,40}=|;(?:\s|$)|[\"'](?:[\s,:)\]}]|$)|\\n)\S)*", text, at)
    if value[:1] in "{[(" or value.startswith("--"):  # a structure, or the next flag
        return None
    bare = value.rstrip(",:)]}")
    is_passed_on = bare != value and bare.isidentifier() and _kind_of(bare) not in ("", "cookie")
    if is_passed_on or _pattern(_SOURCE_CODE).match(value):
        return None
    if sign == "=" and " " in text[at - 2 : at]:  # libpq allows spaces, but so does Python
        line = text[max(0, at - 200) : at + 200]
        if text[at - 2] == "=" and text[at - 3] != " " and "=" in value.rstrip("="):
            return None  # it is empty, and this is the next setting
        if not (_pattern(r"\b(?:host|dbname|user) ?=").search(line) or looks_made_up(bare)):
            return None
    is_sentence = sign == ":" and name.isalpha() and not lead.endswith(("'", '"'))
    if is_sentence and not (text[at - 1] == " " and looks_made_up(bare.rstrip(".")) and len(bare) >= 6):
        return None
    return _judged(text, at, at + len(bare), name, kind)


def _judged(text: str, start: int, end: int, name: str, kind: str) -> Span | None:
    if name.lower().endswith(("authorization", "auth")):
        start += len(_matched(r"[A-Za-z][\w-]* (?=\S)", text[:end], start))  # the scheme is no secret
    value = text[start:end]
    if _pattern(_PLACEHOLDER).match(value) or (name == "PWD" and value.startswith("/")):
        return None
    return (start, end) if is_credential(name, value) or (kind == "cookie" and "=" in value) else None


def _matched(pattern: str, text: str, at: int) -> str:
    match = _pattern(pattern).match(text, at)
    return match[0] if match else ""


def _tokens_as_users(text: str) -> Iterator[Span]:
    for match in _pattern(r"""(https?|wss?|redis|rediss|nats)://([^/\s:@"']+)(:[^/\s@]*)?@""").finditer(text):
        user, password = match[2], match[3]
        if len(user) >= (20 if password else 12) and "%40" not in user and looks_made_up(user):
            yield match.span(2)


def _in_known_places(text: str, lowered: str) -> Iterator[Span]:
    for mark, pattern in _IN_PATHS.items():
        if mark in lowered:
            yield from (match.span(match.lastindex or 0) for match in _pattern(pattern).finditer(text))
    if "bearer " not in lowered and "basic " not in lowered:
        return
    for match in _pattern(r"(?i)\b(?:bearer|(basic)) ([\w.~+/-]{8,}=*)").finditer(text):
        if _is_login(match[2]) if match[1] else looks_made_up(match[2].rstrip(".")):
            yield match.span(2)


def _is_login(encoded: str) -> bool:
    from binascii import a2b_base64

    try:
        login = a2b_base64(encoded.rstrip(".") + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()
