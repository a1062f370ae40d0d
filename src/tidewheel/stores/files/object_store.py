"""What S3 and GCS share: flat keys in sorted pages, and tags that are mostly the content's MD5."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from hashlib import md5
from itertools import product
from os.path import commonprefix

from tidewheel.stores.files.slots import is_slot
from tidewheel.stores.files.store import SUCCESS, Entry, Found, Store, below, concurrently, unless_refused
from tidewheel.target import FLAG_WORDS, LONGEST_FLAG, MARKER, is_flag

PAGE_SIZE = 1000
HADOOP_FOLDER = "_$folder$"
_FEWEST_WORTH_A_PAGE = 8
_FEWEST_WORTH_ANOTHER = 40  # a full page takes about as long as this many concurrent look-ups
_SHORT_PAGE = 8
_MOST_REMEMBERED = 100_000
_AFTER_SLASH = chr(ord("/") + 1)


@cache
def _flag_digests() -> frozenset[str]:
    words = [spelling for word in FLAG_WORDS for spelling in (word, word.upper(), word.title())]
    spellings = product(
        [b"", *words], [b"", b".", b"!", b"...", b"!!!"], [b"", b"\n", b"\r\n", b" ", b"\n\n"]
    )
    return frozenset(md5(b"".join(parts), usedforsecurity=False).hexdigest() for parts in spellings)


class ObjectStore(Store):
    lists_in_order = True
    _may_list = True

    @abstractmethod
    def pages(
        self, prefix: str, after: str = "", size: int = PAGE_SIZE
    ) -> Iterator[tuple[list[Entry], bool]]:
        """Sorted pages of the keys with this prefix, each with whether more follow.

        Keys up to `after` may be left out. A missing bucket is an error.
        """

    @abstractmethod
    def has_md5_tag(self, file: Entry) -> bool: ...

    def _all(self, prefix: str) -> list[Entry]:
        return [entry for page, _ in self.pages(prefix) for entry in page]

    def _first(self, prefix: str) -> Entry | None:
        return next((entry for page, _ in self.pages(prefix, size=1) for entry in page), None)

    # The answer for one missing key does not say whether the bucket is there. The listing after it does.

    def look(self, key: str) -> Found | None:
        is_likely_missing = key in self._missing or is_slot(key)
        found = listed[key] if is_likely_missing and (listed := self._listed(key)) else self._ask_twice(key)
        self._remember({key: found})
        return found

    def _ask_twice(self, key: str) -> Found | None:
        if key and (file := self.stat(key)):
            return Found(False, [file])
        files = self._all(below(key))
        return Found(True, files) if files else None

    def _listed(self, key: str) -> dict[str, Found | None]:
        """One short listing rules out both a file and a directory. It is empty if that settles nothing."""
        if not (key and self.lists_in_order and self._may_list):
            return {}
        if (page := unless_refused(lambda: next(self.pages(key, size=_SHORT_PAGE)))) is None:
            self._may_list = False  # a policy may allow listing only deeper down
        return _answers([key], *page) if page else {}

    def _remember(self, answers: dict[str, Found | None]) -> None:
        if len(self._missing) > _MOST_REMEMBERED:
            self._missing.clear()
        for key, found in answers.items():
            (self._missing.discard if found else self._missing.add)(key)

    @cached_property
    def _missing(self) -> set[str]:
        """Keys that were last seen missing. That chooses the request, and is never the answer."""
        return set()

    def is_complete(self, key: str) -> bool:
        if key and self.stat(key):
            return True
        first = self._first(below(key, SUCCESS))
        return first is not None and first.key == below(key, SUCCESS)

    def has_anything(self, key: str) -> bool:
        if key in self._missing and (listed := self._listed(key)):
            return listed[key] is not None
        return bool((key and self.stat(key)) or self._first(below(key)))

    def folder_markers(self, key: str) -> list[Entry]:
        marker = unless_refused(lambda: self.stat(key + HADOOP_FOLDER))
        return [marker] if marker else []

    def names_in(self, folder: str, start: str) -> set[str]:
        return {file.key[len(below(folder)) :].partition("/")[0] for file in self._all(below(folder, start))}

    def look_many(self, keys: Sequence[str]) -> list[Found | None]:
        return self.look_around(keys, str)[0]

    def look_around(
        self, keys: Sequence[str], neighbour_of: Callable[[str], str]
    ) -> tuple[list[Found | None], dict[str, Found | None]]:
        known, neighbours = self._scan(keys, neighbour_of)
        self._remember(known)
        rest = sorted(set(keys) - known.keys())
        known.update(zip(rest, concurrently(self.look, rest), strict=True))
        return [known[key] for key in keys], neighbours

    def are_complete(self, keys: Sequence[str]) -> list[bool]:
        known = {
            key: found is not None and any(file.key in (key, below(key, SUCCESS)) for file in found.files)
            for key, found in self._scan(keys)[0].items()
        }
        rest = sorted(set(keys) - known.keys())
        known.update(zip(rest, concurrently(self.is_complete, rest), strict=True))
        return [known[key] for key in keys]

    def _scan(
        self, keys: Sequence[str], neighbour_of: Callable[[str], str] = str
    ) -> tuple[dict[str, Found | None], dict[str, Found | None]]:
        """Answer from listings for as long as they pay, which they don't among many unrelated keys."""
        known: dict[str, Found | None] = {}
        neighbours: dict[str, Found | None] = {}
        waiting = sorted(set(keys) - {""})
        while self.lists_in_order and len(waiting) >= _FEWEST_WORTH_A_PAGE:
            prefix = commonprefix(waiting)  # noqa: RUF071  (keys are text, not paths)
            after = _shortly_before(waiting[0])
            try:
                page, more = next(self.pages(prefix, after=after))
            except PermissionError:  # a policy may allow listing only deeper down
                break
            answers = _answers(waiting, page, more)
            known.update(answers)
            covered = (
                near for near in map(neighbour_of, answers) if near > after and near.startswith(prefix)
            )
            neighbours.update(_answers(sorted(covered), page, more))
            waiting = [key for key in waiting if key not in answers]
            if len(answers) < _FEWEST_WORTH_ANOTHER:
                break
        return known, neighbours

    def fingerprints(self, files: Sequence[Entry]) -> list[str]:
        tiny = [file for file in files if 0 < file.size <= LONGEST_FLAG]
        unknown = [file for file in tiny if not self.has_md5_tag(file)]
        contents = concurrently(self.read_whole, unknown)
        flags = {file.key for file, content in zip(unknown, contents, strict=True) if is_flag(content)}
        flags.update(file.key for file in tiny if file.tag in _flag_digests())
        return [MARKER + file.tag if not file.size or file.key in flags else file.tag for file in files]


def _shortly_before(key: str) -> str:
    """A listing can only start after a key, so this is one that sorts a little earlier."""
    return key[:-1] + chr(ord(key[-1]) - 1) + "~" if "!" < key[-1] <= "~" else key[:-1]


def _answers(keys: list[str], page: list[Entry], more: bool) -> dict[str, Found | None]:
    """What a page settles of sorted keys, none of which comes before its start."""
    names = [entry.key for entry in page]
    answers: dict[str, Found | None] = {}
    for key in keys:
        at = bisect_left(names, key)
        if at < len(names) and names[at] == key:
            answers[key] = Found(False, [page[at]])
        elif not more or (names and names[-1] >= key + _AFTER_SLASH):
            files = page[bisect_left(names, key + "/") : bisect_left(names, key + _AFTER_SLASH)]
            answers[key] = Found(True, files) if files else None
        elif at == len(names):
            break
    return answers
