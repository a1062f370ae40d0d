"""Tells a sign-in form that stands in place of a page from a page that merely has a box to sign in."""

import re
from collections.abc import Iterator
from html import unescape
from itertools import islice
from typing import NamedTuple

from tidewheel.kinds.fetch.pages import Page

_FLAGS = re.IGNORECASE | re.DOTALL
_UNSEEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|template|textarea|dialog|svg)\b.*?(?:</\1\s*>|\Z)", _FLAGS
)
_MARGIN = re.compile(r"<(header|nav|aside|footer)\b.*?(?:</\1\s*>|\Z)", _FLAGS)
_CAPTION = re.compile(r"<(title|label|button|legend)\b.*?(?:</\1\s*>|\Z)|<h1\b[^<>]*>[^<\d]*</h1>", _FLAGS)
_TAG = re.compile(r"<[^<>]*>")
_PASSWORD_FIELD = re.compile(r"""<input\b[^<>]*?(?<![\w-])type\s*=\s*["']?password[^<>]*>""", _FLAGS)
_FIELD_NAME = re.compile(r"""\sname\s*=\s*["']?([^\s"'>]*)""", _FLAGS)
_SIGN_IN = (
    r"(?:log|sign)[- ]?[io]n|anmeld(?:en|ung)|einloggen|connexion|se connecter|identifiez-vous|inloggen|accedi|"
    r"inici(?:ar|o de|a) sesi[oó]n|entrar|logga in|logg inn|log ind|zaloguj(?: się)?|logowanie|giriş(?: yap)?|"
    r"вход|войти|登录|登入|ログイン|로그인"
)
_HEADLINE = re.compile(
    rf"(?:(?:please|bitte|customer|member|user|account|trade) )?(?:{_SIGN_IN})"
    r"(?: (?:(?:to|or|with|and) .*|required|page|again))?|authentication required|"
    r"(?:your )?session (?:has )?(?:expired|ended|timed out)",
    _FLAGS,
)
_BETWEEN_TITLES = re.compile(r"\s[-\u2013\u2014/]\s|[|:·•»«\u2039\u203a]")
_OF_THE_FORM = re.compile(
    rf"{_SIGN_IN}|passw|user|e-?mail|remember|forgot|regist|sign[- ]?up|account|session|welcome|^home$|^\W*$",
    _FLAGS,
)


class PasswordPage(NamedTuple):
    markup: str
    fields: tuple[str, ...]
    """The names of its password fields."""

    def text(self) -> list[str]:
        return list(_texts(self.markup))

    def reads(self, text: list[str]) -> bool:
        return list(islice(_texts(self.markup), len(text) + 1)) == text

    def is_only_a_form(self) -> bool:
        """By its title, its headings, or the lack of anything else to read."""
        if any(map(_says_sign_in, self._contents("title")[:1])):
            return True
        body = _MARGIN.sub("<>", self.markup)
        if not _PASSWORD_FIELD.search(body):
            return False
        if (headings := self._replace(markup=body)._contents("h1")) and all(map(_says_sign_in, headings)):
            return True
        return len(self.fields) == 1 and all(map(_OF_THE_FORM.search, _texts(_CAPTION.sub("<>", body))))

    def _contents(self, tag: str) -> list[str]:
        found = re.findall(rf"<{tag}\b[^<>]*>(.*?)(?:</{tag}|\Z)", self.markup, _FLAGS)
        return [" ".join(_texts(inside)) for inside in found]


def password_page(page: Page) -> PasswordPage | None:
    """None unless it is HTML that asks for a password."""
    kind = page.content_type.lower()
    if (kind and "html" not in kind) or not (b"assword" in page.content or b"ASSWORD" in page.content):
        return None
    if not _PASSWORD_FIELD.search(text := page.text):
        return None
    markup = _UNSEEN.sub("<>", text)
    names = ("".join(_FIELD_NAME.findall(field)[:1]) for field in _PASSWORD_FIELD.findall(markup))
    return PasswordPage(markup, fields) if (fields := tuple(names)) else None


def _texts(markup: str) -> Iterator[str]:
    return (text for piece in _TAG.split(markup) if (text := " ".join(unescape(piece).split())))


def _says_sign_in(headline: str) -> bool:
    return any(_HEADLINE.fullmatch(part.strip(" .!")) for part in _BETWEEN_TITLES.split(headline))
