"""Keeps a spreadsheet from running a cell of text as a formula, by an apostrophe before it.

Other programs read that apostrophe as data. So it is left off where the text only begins like a formula, and
can call, fetch and work out nothing: a phone number, a handle, an item of a list.
"""

import re

# Where a formula could begin: at a cell's start, or after the ";" that many locales split at.
# Apostrophes that are there already count too, so that reading can always take exactly one away.
_START = r"(?='*(?:[\t\r\n]|[\s\x00-\x1f\ufeff]*[-=+@\uff1d\uff0b\uff0d\uff20]))"
INNER_START = r"(?='*\"*[-=+@])"
_HAS_START = re.compile(_START)
_INNER = re.compile(rf"(?<=;){INNER_START}[^;]*")
_GUARD = re.compile(rf"\A'{_START}|(?<=;)'{INNER_START}")

_PADDING = re.compile(r"[\s\x00-\x1f\ufeff]*")
_LETTER = re.compile(r"[^\W\d_]")
_REACHES_OUT = re.compile(r"[|\[\\]|![\w$']|'\s*+[!#]")  # to a program, a sheet or a file
_NUMBER = re.compile(r"[-+] ?\$?(?:\d[\d ]*+\.?\d*+|\.\d++)(?:[eE][-+]?\d++)? ?%?\s*")
_PHONE = re.compile(r"\+(?:[\s()./-]*+\d){7,}+\s*")
_SIGNS = r"[-+*/^&%=<>():.$\s]*+"
_SUM = re.compile(rf'(?:{_SIGNS}(?:(?:[A-Za-z]{{1,3}}\$?)?\d++|"[^"]*+"))++{_SIGNS}')


def unguarded(cell: str) -> str:
    """The cell without the apostrophes that writing put before formulas."""
    return _GUARD.sub("", cell) if cell[0] == "'" or ";'" in cell else cell


def guarded(cell: str) -> str:
    start = "'" if _HAS_START.match(cell) and (cell[0] == "'" or _could_run(cell)) else ""
    return start + (_INNER.sub(_guarded_piece, cell) if ";" in cell else cell)


def _guarded_piece(found: re.Match[str]) -> str:
    """Split at ";", it runs on into the next cells, which could complete a formula that it leaves open."""
    piece = found[0]
    is_inert = piece[0] != "'" and '"' not in piece and piece[-1].isalnum() and not _could_run(piece)
    return piece if is_inert else "'" + piece


def _could_run(text: str) -> bool:
    if not text.isascii():  # East Asian spreadsheets take the wide forms of signs too
        from unicodedata import normalize

        text = normalize("NFKC", text)
    text = _PADDING.sub("", text, 1)
    if not text.startswith(("+", "-", "@")):
        return text.startswith("=")
    if _NUMBER.fullmatch(text) or _PHONE.fullmatch(text):
        return False
    may_call = "(" in text and _LETTER.search(text)
    return bool(may_call or _REACHES_OUT.search(text) or _SUM.fullmatch(text))
