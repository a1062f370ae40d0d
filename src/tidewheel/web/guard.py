"""Who may ask what: the user, the token, the Host header, and requests that another site makes a browser send."""

import hmac
import ipaddress
import secrets
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tidewheel.errors import UsageError
from tidewheel.web.peers import user_at
from tidewheel.web.rendering import render

TOKEN_VARIABLE = "TIDEWHEEL_WEB_TOKEN"
_SHORTEST_TOKEN = 16
_LARGEST_FORM = 100_000
_OF_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Access(NamedTuple):
    token: str
    owner: int | None = None
    """The user who needs no token."""


def access_for(address: str, given: str | None, owner: int | None) -> Access:
    """Everyone is asked for a token that was given, and for any token beyond loopback."""
    if given and len(given) < _SHORTEST_TOKEN:
        raise UsageError(
            f"{TOKEN_VARIABLE} is too easy to guess. Give it {_SHORTEST_TOKEN} characters or more."
        )
    return Access(given or secrets.token_urlsafe(24), owner if is_loopback(address) and not given else None)


def problem(status: int, title: str, message: str, **more: object) -> Response:
    return HTMLResponse(render("problem.html", title=title, message=message, **more), status)


def _is_same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode(errors="replace"))


def _split(url: str) -> tuple[str, str]:
    """The host with and without its port."""
    try:
        parts = urlsplit(url)
        return parts.netloc.lower(), parts.hostname or ""
    except ValueError:
        return "", ""


def _own_address(request: Request) -> str:
    """The request's path and query, without a token. It never leads to another host."""
    path = "/" + request.scope["raw_path"].decode("latin-1").lstrip("/\\")
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    return f"{path}?{query}" if query else path


def _local_user(request: Request) -> int | None:
    """A proxy speaks for others. Its headers also replace the client's address, and anyone can send them."""
    if request.client is None or any(name in request.headers for name in _OF_A_PROXY):
        return None
    return user_at(request.client, request.scope["server"])


class Guard:
    def __init__(self, access: Access, port: int) -> None:
        self.form_token = secrets.token_urlsafe(24)
        self._token, self._owner = access
        self._cookie_name = f"tidewheel-{port}"  # browsers share cookies between ports

    async def __call__(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        response = await self._refusal(request) or await proceed(request)
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = "no-cache" if "etag" in response.headers else "no-store"
        return response

    async def _refusal(self, request: Request) -> Response | None:
        host, name = _split(f"//{request.headers.get('host', '')}")
        # Where all need the token any name will do: one that was pointed here by a stranger gets no cookie.
        if self._owner is not None and not is_loopback(name):
            message = f"This server answers only as localhost. To use another name, set {TOKEN_VARIABLE}."
            return Response(message, 400, media_type="text/plain")
        is_foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if request.method not in ("GET", "HEAD"):
            origin = request.headers.get("origin")
            if is_foreign or (origin is not None and _split(origin)[0] != host):
                return problem(403, "Refused", "Another site asked for this action. Nothing was done.")
            if (form := await _read_form(request)) is None:
                return problem(413, "Refused", "The form is too large.")
            request.state.form = form
        elif is_foreign and (
            request.scope["query_string"] or request.headers.get("sec-fetch-dest") != "document"
        ):
            # Even a look runs the project's code, with the parameters that the link chose.
            message = "It may name parameters that your tasks will be examined with. Open it if you trust it."
            onward = _own_address(request)
            return problem(403, "This link came from another site", message, onward=onward)
        if request.scope["path"].startswith("/static/"):
            return None
        if refusal := self._ask_for_token(request):
            return refusal
        if request.method == "POST" and not _is_same(request.state.form.get("form-token"), self.form_token):
            message = (
                "The form is from another site, or older than this server. Reload the plan, and try again."
            )
            return problem(403, "Nothing was done", message)
        return None

    def _ask_for_token(self, request: Request) -> Response | None:
        offered = (
            request.state.form.get("token") if request.method == "POST" else request.query_params.get("token")
        )
        user = _local_user(request)
        if user is not None and user == self._owner:
            return None if offered is None else RedirectResponse(_own_address(request), 303)
        # Another user's server on this host is sent the cookie too, so it is good for one user only.
        cookie = hmac.new(
            self._token.encode(errors="replace"), f"cookie {user}".encode(), "sha256"
        ).hexdigest()
        if _is_same(offered, self._token):
            response = RedirectResponse(_own_address(request), 303)
            is_secure = request.url.scheme == "https"
            response.set_cookie(self._cookie_name, cookie, httponly=True, samesite="strict", secure=is_secure)
            return response
        if offered is None and _is_same(request.cookies.get(self._cookie_name), cookie):
            return None
        page = render(
            "token.html",
            is_wrong=offered is not None,
            has_owner=self._owner is not None,
            onward=_own_address(request),
        )
        return HTMLResponse(page, 401)


async def _read_form(request: Request) -> dict[str, str] | None:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            return None
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
