"""Whether an answer is the page that was asked for."""

from dataclasses import dataclass
from functools import partial

from tidewheel.kinds.fetch.client import Client, Disallowed, Visit
from tidewheel.kinds.fetch.frontier import Frontier
from tidewheel.kinds.fetch.hooks import Hooks
from tidewheel.kinds.fetch.http import REDIRECTS, Refusal, describe_status
from tidewheel.kinds.fetch.options import Options
from tidewheel.kinds.fetch.pages import DEAD_LINK, Page
from tidewheel.kinds.fetch.session import Rejection, Session
from tidewheel.kinds.fetch.urls import WEB, Scope, site_of

_SIGNED_OUT = (401, 403)


class Declined(Refusal):
    """The server finds fault with the request."""


@dataclass
class Judge:
    _client: Client
    _session: Session
    _frontier: Frontier
    _scope: Scope
    _options: Options
    _hooks: Hooks

    async def good_page(self, number: int) -> Page:
        """Download it, signing in afresh if need be. Raises Refusal unless it passes `check`."""
        return await self._session.insist(partial(self._download, number))

    async def _download(self, number: int, visit: Visit) -> Page:
        request, url = self._frontier.requests[number], self._frontier.urls[number]
        try:
            page = await self._client.get(
                request, url, visit, None if number < self._frontier.listed else self._may_enter
            )
        except Disallowed as refusal:
            # Shops keep crawlers off their sign-in pages, so this is how an ended session often looks.
            if self._session.leads_to_form(url, refusal.url) and self._expects_entry(number):
                raise self._session.sent_back() from None
            if refusal.url != url and self._session.has_account(request):
                place = refusal.url.partition("?")[0]
                reason = f"it redirects to {place}, which robots.txt disallows"
                raise Rejection(f"{reason}; unless the session has ended, leave this link out") from None
            raise
        self.check(page, number)
        return page

    def check(self, page: Page, number: int) -> None:
        status, leads_away = page.status, self.leads_away(page, number)
        if not (
            200 <= status < 300
            or status in self._options.accept_statuses
            or (status in DEAD_LINK and number >= self._frontier.listed)
            or leads_away
        ):
            proxy = self._client.host(page.final_url).proxy
            reason = describe_status(status) + (f" through the proxy {proxy.address}" if proxy else "")
            raise (Rejection if status in _SIGNED_OUT and self._hooks.signs_in else Declined)(reason)
        is_validated = self._hooks.validates and status not in DEAD_LINK
        is_vouched_for = is_validated and self._hooks.vouches_for(page, Rejection)
        url, content = self._frontier.urls[number], None if leads_away else page.content
        if self._session.leads_to_form(url, page.final_url, content) and self._expects_entry(number):
            raise self._session.sent_back()
        may_be_form = 200 <= status < 300 and not is_vouched_for
        if may_be_form and self._expects_entry(number) and self._session.is_form_in_place(url, page):
            raise self._session.shown_a_form()

    def _expects_entry(self, number: int) -> bool:
        """For a crawl with no account, the form is the right answer to a link such as "My orders"."""
        return number < self._frontier.listed or self._session.has_account(self._frontier.requests[number])

    def _may_enter(self, url: str) -> bool:
        return self._scope.covers(url) or site_of(url) in self._session.sites

    def leads_away(self, page: Page, number: int) -> bool:
        if page.status not in REDIRECTS or number < self._frontier.listed:
            return False
        return not (page.final_url.startswith(WEB) and self._may_enter(page.final_url))
