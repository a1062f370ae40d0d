"""Calls to the task's own `sign_in`, `validate` and `follow`."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from copy import copy
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from time import perf_counter
from typing import Any

from tidewheel.errors import UsageError
from tidewheel.kinds.fetch.masking import shown
from tidewheel.kinds.fetch.pages import Page
from tidewheel.kinds.fetch.request import Request

_NAMES = ("sign_in", "validate", "follow")
_NOTICEABLE = 0.01  # seconds


def each_of(given: Any) -> Iterable[Any]:
    """What a hook gave, which may be nothing or a single request."""
    return () if given is None else [given] if isinstance(given, str | Request) else given


@contextmanager
def own_headers(task: Any) -> Iterator[None]:
    """A token that a hook puts in `task.headers` reaches no other task through the class, nor a later attempt."""
    before = vars(task).get("headers")
    if type(shared := getattr(type(task), "headers", None)) is dict:  # not a property or a parameter
        _lend_headers(task, shared if before is None else before)
    try:
        yield
    finally:
        vars(task).pop("headers", None)
        if before is not None:
            vars(task)["headers"] = before


def _lend_headers(task: Any, headers: Any) -> None:
    vars(task)["headers"] = copy(headers) if isinstance(headers, dict) else headers


class Hooks:
    def __init__(self, task: Any, base: type) -> None:
        self._task = task
        # What the task's code does is its own side effect, though the crawl around it is trusted.
        self._context = copy_context()
        self._headers_before_sign_in: Any = None
        self.on_delay: Callable[[float], None] = lambda seconds: None
        self.signs_in, self.validates, self.follows = (
            getattr(getattr(task, name), "__func__", None) is not getattr(base, name) for name in _NAMES
        )
        # Calling these would run none of their code, and so accept any page.
        for name in _NAMES:
            if iscoroutinefunction(hook := getattr(task, name)) or isasyncgenfunction(hook):
                raise UsageError(f"{task.task_family}.{name}() is async. Write it with a plain def.")
        if isgeneratorfunction(task.validate):
            raise UsageError(f"{task.task_family}.validate() yields. It should raise to reject a page.")

    def _call(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        start = perf_counter()
        try:
            return self._context.run(hook, *arguments)
        finally:
            if (seconds := perf_counter() - start) > _NOTICEABLE:
                self.on_delay(seconds)

    def vouches_for(self, page: Page, rejection: Callable[[str], Exception]) -> bool:
        """Whether `validate` returns True. Raises if it rejects the page."""
        try:
            answer = self._call(self._task.validate, page)
        except Exception as error:
            raise rejection(f"validate() rejected it: {type(error).__name__}: {error}".rstrip(": ")) from None
        if answer is False:
            raise rejection("validate() returned False")
        return answer is True

    def links(self, page: Page) -> list[str | Request]:
        try:
            found = self._call(lambda: list(each_of(self._task.follow(page))))
        except Exception as error:
            error.add_note(f"This was while following the links of {shown(page.url)}")
            raise
        # None is what a parser gives for a link that is not there.
        return [self._checked(link, "follow") for link in found if link is not None]

    def sign_in_steps(self) -> Generator[str | Request, Page, None]:
        # An API may refuse even a sign-in that carries the last one's token.
        if self._headers_before_sign_in is None:
            self._headers_before_sign_in = self._task.headers
        _lend_headers(self._task, self._headers_before_sign_in)
        steps: Any = iter(each_of(self._call(self._task.sign_in)))
        send, answer = getattr(steps, "send", lambda _: next(steps)), None
        while True:
            try:
                step = self._call(send, answer)
            except StopIteration:
                return
            answer = yield self._checked(step, "sign_in")

    def _checked(self, link: object, hook: str) -> str | Request:
        if not isinstance(link, str | Request):
            raise UsageError(
                f"{self._task.task_family}.{hook}() gave a {type(link).__name__}. "
                "It may yield URLs, as text, and tw.Request objects."
            )
        return link
