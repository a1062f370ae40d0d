"""Signing in, and doing so afresh when a page is rejected."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

from tidewheel.kinds.fetch import pace
from tidewheel.kinds.fetch.client import Client, Exhausted, Visit
from tidewheel.kinds.fetch.forms import password_page
from tidewheel.kinds.fetch.hooks import Hooks
from tidewheel.kinds.fetch.http import Refusal, cookies_in, describe_status
from tidewheel.kinds.fetch.masking import shown
from tidewheel.kinds.fetch.options import FetchError, Options
from tidewheel.kinds.fetch.pages import Page, SignInPage
from tidewheel.kinds.fetch.request import Request
from tidewheel.kinds.fetch.urls import Scope, host_of, origin_of, path_of, site_of, web_url

_MOST_SIGN_INS_IN_VAIN = 3  # more could lock the account
_MOST_FORMS = 8
_PASSWORD = re.compile(rb"""type\s*=\s*["']?password""", re.IGNORECASE)
_SIGN_IN_WORD = re.compile(r"(?<![a-z])(?:log|sign)[-_]?[io]n(?![a-z])", re.IGNORECASE)
_SIGN_IN_PLACE = re.compile(r"/(?:(?:log|sign)[-_]?[io]n|sso|oauth2?|authorize)(?:$|[/.;])", re.IGNORECASE)
# Unlike a cookie that chooses a currency or a language.
_SESSION_COOKIE = re.compile(r"sess|sid|auth|token|log|user|jwt|=[^;]{16}", re.IGNORECASE)


class Rejection(Exhausted):
    """The answer is not the page, as when the session has ended."""


class Session:
    def __init__(self, client: Client, hooks: Hooks, options: Options, scope: Scope, first_url: str) -> None:
        self._client, self._hooks, self._options, self._scope = client, hooks, options, scope
        self._first_url = first_url
        self._visit: Visit | None = None if hooks.signs_in else client.new_visit()
        self._signing_in = asyncio.Lock()
        self._failure: Exception | None = None
        self._forms: set[str] = set()
        self._texts_of_forms: list[list[str]] = []
        self._fields_for_strangers: set[tuple[str, ...]] = set()
        """Password fields that the site showed before a sign-in, and not after it."""
        self.sign_ins_in_vain = 0
        self.sites: set[str] = set()
        """Where it signs in, and so where a page may redirect to once the session has ended."""

    async def visit(self) -> Visit:
        if self._visit is None or self._signing_in.locked():
            async with self._signing_in:
                return self._visit or await self._sign_in()
        return self._visit

    async def insist(self, get: Callable[[Visit], Awaitable[Page]]) -> Page:
        """Call `get`. If it raises Rejection, do so again as the first request after a new sign-in."""
        visit = await self.visit()
        try:
            return await get(visit)
        except Rejection as first:
            rejection = first
        if not self._hooks.signs_in:
            await pace.pause(self._options.backoff)
            return await get(visit)
        async with self._signing_in:
            if self._visit is not visit and self._visit is not None:  # another page has seen to it
                try:
                    return await get(self._visit)
                except Rejection as second:
                    rejection = second
            if self.sign_ins_in_vain >= _MOST_SIGN_INS_IN_VAIN:
                raise rejection
            visit = await self._sign_in()
            try:
                return await get(visit)
            except Rejection:
                self.sign_ins_in_vain += 1
                raise

    def has_account(self, request: Request) -> bool:
        sent = {**self._options.headers, **request.headers}
        is_known = "Authorization" in sent or bool(_SESSION_COOKIE.search(sent.get("Cookie", "")))
        return is_known or self._hooks.signs_in

    def leads_to_form(self, url: str, final_url: str, content: bytes | None = None) -> bool:
        """Whether `url` redirected to a sign-in form. `content` is None if that was not asked for."""
        asked, place = _without_query(url), _without_query(final_url)
        if place == asked:
            return False
        is_by_name = not (_SIGN_IN_WORD.search(asked) or _SIGN_IN_PLACE.search(asked))
        if is_by_name and _SIGN_IN_PLACE.search(
            place
        ):  # it may be drawn by a script, or ask for a name first
            return True
        may_be = place in self._forms or (is_by_name and bool(_SIGN_IN_WORD.search(place)))
        return may_be and (content is None or bool(_PASSWORD.search(content)))

    def is_form_in_place(self, url: str, page: Page) -> bool:
        """Whether the answer to `url` is a sign-in form, or the page as it is shown to strangers."""
        if (found := password_page(page)) is None:
            return False
        asked = _without_query(url)
        if asked in self._forms or _SIGN_IN_WORD.search(url) or _SIGN_IN_PLACE.search(asked):
            return False
        is_signed_out = found.fields in self._fields_for_strangers and not self._hooks.validates
        return is_signed_out or found.is_only_a_form() or any(map(found.reads, self._texts_of_forms))

    def shown_a_form(self) -> Rejection:
        mend = "check sign_in()" if self._hooks.signs_in else "renew the cookie, or give the task a sign_in()"
        return Rejection(
            f"the answer is a sign-in form; {mend}. If it is the right page, have validate() return True for it"
        )

    def sent_back(self) -> Rejection:
        if self._hooks.signs_in:
            return Rejection("it redirects to the sign-in form; check sign_in(), or leave this link out")
        return Rejection("it redirects to the sign-in form; renew the cookie, or give the task a sign_in()")

    async def _sign_in(self) -> Visit:
        if self._failure:  # the crawl is about to be cancelled
            raise self._failure
        visit, steps = self._client.new_visit(), self._hooks.sign_in_steps()
        answer: Any = None
        fields: set[tuple[str, ...]] = set()
        try:
            while True:
                step = steps.send(answer)
                request = step if isinstance(step, Request) else Request(step)
                visit = visit._replace(headers=self._options.headers)
                answer = await self._step(request, answer, visit)
                if form := password_page(answer):
                    fields.add(form.fields)
                    if _without_query(answer.final_url) in self._forms:
                        self._texts_of_forms = [form.text(), *self._texts_of_forms[:_MOST_FORMS]]
        except StopIteration:
            if fields and "html" in answer.content_type and answer.content and not password_page(answer):
                self._fields_for_strangers |= fields
            self._visit = visit._replace(headers=self._options.headers)
            return self._visit
        except Exception as error:
            self._failure = error
            raise

    async def _step(self, request: Request, before: Page | None, visit: Visit) -> Page:
        url = web_url(request.url, before.final_url if before else self._first_url)
        try:
            if url is None:
                raise Refusal("it is not a web address")
            self._scope.add_name(host_of(url))
            request = request.at(url)
            if before and origin_of(before.final_url) == origin_of(url):
                # Over HTTPS, Django takes a form only from a browser that says where it found it.
                referer = origin_of(url) + _without_query(path_of(before.final_url))
                request.headers = {"Referer": visit.headers.get("Referer", referer), **request.headers}
            answer = SignInPage(*await self._client.get(request, url, visit, signing_in=True))
            answer.cookies = cookies_in(visit.cookies)
            if answer.status >= 400 and answer.status not in self._options.accept_statuses:
                raise Refusal(describe_status(answer.status))
        except Refusal as refusal:
            place = _without_query(url or request.url)  # a query may hold the password, under any name
            raise FetchError(shown(f"Signing in failed at {request.method} {place}: {refusal}.")) from None
        self.sites |= {site_of(url), site_of(answer.final_url)}
        places = (url, answer.final_url) if _PASSWORD.search(answer.content) else (url,)
        # A home page may have such a form too, and is where a product that is gone leads.
        self._forms |= {place for place in map(_without_query, places) if path_of(place) != "/"}
        return answer


def _without_query(url: str) -> str:
    return url.partition("?")[0]
