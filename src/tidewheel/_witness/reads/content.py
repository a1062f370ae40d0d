"""Which files hold logic, and a hash of a small file that leaves out what cannot change a result."""

import os
import re
from contextlib import suppress

from xxhash import xxh3_128_hexdigest

SCRIPTS = (".sh", ".bash", ".zsh", ".py", ".r", ".jq", ".awk", ".sed", ".pl", ".rb", ".js", ".lua", ".ps1")
LOGIC = (
    *(".sql", ".hql", ".ddl", ".prql", ".graphql", ".gql", ".xsl", ".xslt", ".yaml", ".yml", ".toml"),
    *(".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".mako", ".mustache", ".hbs"),
    *SCRIPTS,
)
_TEXTS = (".txt", ".html", ".md", ".xml")
LARGEST_HASHED = 1 << 20

State = tuple[int, ...]
"""A file's size and time of change, then those of its write-ahead log. Empty if there is no file."""

SIZE, TIME = "size", "time"
"""What a task asked of a file that it did not read."""

_SQL_PIECES = r"""(?s)('[^']*'|"[^"]*")|((?:\s|--(?=\s|$)[^\n]*|/\*.*?\*/)+)"""
_SQL_IN_DOUBT = r"\\|\$\w*\$|`|\{[%#]|(?i:\bq')|\[[^\]\n]*(?:--|/\*|'|  )|(?s:/\*(?:(?!\*/).)*/\*)"
_SQL_DIRECTIVE = r"[{}$]|%[(s]|/\*[+!]|--\s*(?:[:+@]|name\s*:|migrate:|depends)"


def is_logic(path: str) -> bool:
    return path.lower().endswith(LOGIC) or (
        "templates" in path
        and os.path.basename(os.path.dirname(path)) == "templates"
        and path.endswith(_TEXTS)
    )


def is_dotenv(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".env") or name.startswith(".env.")


def is_read_for_meaning(path: str) -> bool:
    return is_logic(path) or is_dotenv(path)


def state_of(path: str, with_log: bool = False) -> State:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    if status.st_mode & 0o170000 != 0o100000:
        return (-1, 0)
    state: State = (status.st_size, status.st_mtime_ns)
    if with_log or not status.st_size % 512:
        for ending in ("-wal", ".wal"):
            with suppress(OSError):
                log = os.stat(path + ending)
                state += (log.st_size, log.st_mtime_ns) if log.st_size else ()
    return state


def measure_of(state: State, measure: str) -> str | None:
    return " ".join(map(str, state[: 1 if measure == SIZE else 2])) or None


def digest_of(path: str) -> str | None:
    """None if it is too large, or cannot be read."""
    try:
        with open(path, "rb") as file:
            content = file.read(LARGEST_HASHED + 1)
    except OSError:
        return None
    if len(content) > LARGEST_HASHED:
        return None
    if is_read_for_meaning(path):
        text = content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
        content = _meaning(path.lower(), text).encode("utf-8", "surrogateescape")
    return xxh3_128_hexdigest(content)


def text_of(path: str) -> str:
    """Its beginning, to look for names in."""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(LARGEST_HASHED)
    return ""


def _meaning(path: str, text: str) -> str:
    if path.endswith(".sql"):
        return _plain_sql(text)
    if path.endswith((".yaml", ".yml", ".toml")):
        return _without_comment_lines(text)
    return _without_credentials(text) if is_dotenv(path) else text


def _plain_sql(text: str) -> str:
    """Without comments and indentation, unless dialects could disagree on where its strings end."""

    def plain(piece: re.Match[str]) -> str:
        if piece[1] or re.search(_SQL_DIRECTIVE, piece[2]):
            return piece[0]
        return "\n" if "\n" in piece[2] else " "

    rest = re.sub(_SQL_PIECES, " ", text)
    if re.search(_SQL_IN_DOUBT, text) or re.search(r"""['"#]|--|//""", rest):
        return text
    return re.sub(_SQL_PIECES, plain, text).strip()


def _without_comment_lines(text: str) -> str:
    """Unless a string may span lines, or the file is a template."""
    lines = [line for line in text.split("\n") if not line.lstrip().startswith("#")]
    unquoted = "\n".join(re.sub(r""""(?:\\.|[^"\\])*"|'[^']*'|\s#.*""", "", line) for line in lines)
    if re.search(r"""(?m)["']|[|>][-+\d]*\s*$""", unquoted) or re.search(r"\{[{%#]", text):
        return text
    return "\n".join(lines).strip("\n")


def _without_credentials(text: str) -> str:
    from tidewheel._core.redaction import without_url_passwords

    pairs = re.findall(r"(?m)^\s*(?:export\s+)?(\w+)\s*=(.*)$", text)
    kept = [f"{name}={value.strip()}" for name, value in pairs if not names_a_credential(name)]
    return without_url_passwords("\n".join(kept))


def names_a_credential(variable: str) -> bool:
    words = r"(?:^|_)(?:PASS|PW|PWD|KEY|KEYS|AUTH|JWT|COOKIE|PAT|CERT|SALT)(?:_ID|_FILE|_\d+)?$"
    anywhere = r"PASSW(?:OR)?D|PASSPHRASE|SECRET|TOKEN(?!S|IZ)|CREDENTIAL|APIKEY|AUTHORIZATION|WEBHOOK"
    upper = variable.upper()
    is_for_rows = re.search(r"(?:SORT|JOIN|PARTITION|PRIMARY|GROUP|DIFF|UNIQUE|MERGE)_KEYS?$", upper)
    return not is_for_rows and bool(re.search(f"{words}|{anywhere}", upper))
