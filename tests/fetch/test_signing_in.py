import re
import threading
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from support.fetching import fails, fetcher, hrefs, links, texts

import tidewheel as tw
from tidewheel.errors import UsageError

PASSWORD = "c0rrect h&rse"
FORM = 'Sign in <input name="token" value="f0rm-t0ken"><input type="password">'
PATHS = [f"/{n}" for n in range(20)]
PAGES = [f"prices {path}" for path in PATHS]


class Shop:
    """Only the latest session is good, and only for `session_length` pages."""

    def __init__(self, site):
        self.sign_ins, self.left, self.session_length = 0, 0, 1000
        self.signed_out = (302, {"Location": "/login?next=1", "Set-Cookie": "session=none"})
        self.lock = threading.Lock()
        site.answers = {path: [self.page] for path in PATHS}
        site.answers |= {"/login": [self.login], "/login?next=1": [FORM], "/account": ["the acc0unt"]}
        site.answers["/robots.txt"] = ["User-agent: *\nDisallow: /account"]

    def login(self, handler):
        if handler.command == "GET":
            return handler.reply(200, {"Set-Cookie": "form=1"}, FORM)
        with self.lock:
            self.sign_ins += 1
            fields = {"token": ["f0rm-t0ken"], "password": [PASSWORD]}
            if parse_qs(handler.body.decode()) != fields or "form=1" not in handler.headers["Cookie"]:
                return handler.reply(200, {}, FORM)
            self.left = self.session_length
            handler.reply(302, {"Set-Cookie": f"session=s3ss-{self.sign_ins}.", "Location": "/account"})

    def page(self, handler):
        with self.lock:
            is_signed_in = self.left and f"s3ss-{self.sign_ins}." in handler.headers.get("Cookie", "")
            self.left -= bool(is_signed_in)
        handler.reply(*((200, {}, f"prices {handler.path}") if is_signed_in else self.signed_out))


@pytest.fixture
def shop(site):
    return Shop(site)


def signing_in(password=PASSWORD):
    def sign_in(_):
        form = yield "/login"
        token = re.search('value="(.*?)"', form.text)[1]
        yield tw.Request("login", data={"token": token, "password": password})

    return sign_in


def validate(_, page):
    if "Sign in" in page.text:
        raise ValueError("signed out")


def test_it_signs_in_first_and_stores_nothing_of_that(site, shop, caplog):
    caplog.set_level("DEBUG")
    site.answers["/19"] = [400, shop.page]
    task = fetcher(site, PATHS, sign_in=signing_in(), validate=validate, headers={"Cookie": "consent=yes"})
    message = fails(task, "1 of 20")
    assert [path for path, _ in site.requests[:3]] == ["/login", "/login", "/account"]
    kept = b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file()).decode("latin-1")
    assert texts(task) == PAGES and shop.sign_ins == 2
    assert "consent=yes" in site.requests[-1][1]["Cookie"]
    assert not re.search(
        "c0rrect|t0ken|acc0unt|s3ss", kept + Path(task.data_file).read_text() + message + caplog.text
    )


@pytest.mark.parametrize("length", [1, 7])
@pytest.mark.parametrize("noticed_by", ["validate", "status", "redirect"])
def test_an_ended_session_is_renewed_once_for_all_pages(site, shop, length, noticed_by):
    shop.session_length, hooks = length, {"sign_in": signing_in()}
    if noticed_by == "validate":
        shop.signed_out, hooks["validate"] = (200, {"Set-Cookie": "session=none"}, FORM), validate
    elif noticed_by == "status":
        shop.signed_out = (401,)
    assert texts(fetcher(site, PATHS, **hooks)) == PAGES
    assert shop.sign_ins <= 2 * -(-20 // length)


@pytest.mark.parametrize("form", ["/login?next=1", "/account", "http://sso.shop.example/authorize"])
def test_followed_pages_are_not_left_out_when_the_form_is_off_limits(site, shop, form):
    shop.session_length, shop.signed_out = 7, (302, {"Location": form})
    site.answers["/robots.txt"] = ["User-agent: *\nDisallow: /login\nDisallow: /account"]
    site.answers["/"] = [links(*PATHS)]
    assert texts(fetcher(site, ["/"], sign_in=signing_in(), follow=hrefs))[1:] == PAGES


@pytest.mark.parametrize("robots", ["", "User-agent: *\nDisallow: /login"])
@pytest.mark.parametrize("form", [FORM, '<div id="app"></div>'])
def test_an_expired_cookie_fails_with_no_hook(site, shop, robots, form):
    site.answers |= {"/robots.txt": [robots], "/login?next=1": [form], "/": [links("/1")]}
    for start in ("/1", "/"):
        task = fetcher(site, [start], follow=hrefs, headers={"Cookie": "session=old"})
        fails(task, "/1: it redirects to the sign-in form; renew the cookie")
    with_no_account = fetcher(site, ["/"], follow=hrefs, headers={"Cookie": "currency=EUR"})
    assert texts(with_no_account)[1:] == ([] if robots else [form])


def test_a_product_with_such_a_name_is_no_form(site):
    site.answers = {"/1": [(301, {"Location": "/p/sign-in-book"})]}
    assert texts(fetcher(site, ["/1"])) == ["page /p/sign-in-book"]


def test_sign_in_reads_headers_and_cookies_and_its_token_stays_with_the_attempt(site):
    def sign_in(self):
        form = yield "/login?pin=1"
        answer = yield tw.Request("/token", "POST", headers={"X-Csrf": form.cookies["csrf"]})
        self.headers["Authorization"] = answer.headers["X-Auth-Token"]

    site.answers = {
        "/login?pin=1": [(200, {"Set-Cookie": "csrf=c1; HttpOnly"})],
        "/token": [(200, {"X-Auth-Token": "t1"})],
        "/a": [401, "a"],
    }
    task = fetcher(site, ["/a"], sign_in=sign_in)
    assert texts(task) == ["a"] and site.requests[-1][1]["Authorization"] == "t1"
    posts = [(h["X-Csrf"], h["Referer"], h["Authorization"]) for path, h in site.requests if path == "/token"]
    assert posts == [("c1", site.url + "/login", None)] * 2
    assert task.headers == tw.FetchPages.headers == {}


def test_a_validate_that_would_never_run_is_refused(site):
    async def waiting(_, page):
        raise ValueError

    def yielding(_, page):
        yield False

    for hook in (waiting, yielding):
        with pytest.raises(UsageError, match=r"Fetch.validate\(\)"):
            fetcher(site, ["/a"], validate=hook).run()


def test_a_page_that_stays_rejected_fails_and_is_not_followed(site, shop):
    site.answers["/5"] = [FORM + links("/help")]
    task = fetcher(site, PATHS, sign_in=signing_in(), validate=validate, follow=hrefs, concurrency=1)
    fails(task, r"^1 of 20 .*/5: validate\(\) rejected it: ValueError: signed out")
    paths = site.take_paths()
    assert (shop.sign_ins, paths.count("/5"), paths.count("/help")) == (2, 2, 0)


@pytest.mark.parametrize("max_failed", [0, 19])
def test_a_wrong_password_is_not_tried_for_every_page(site, shop, max_failed):
    fails(
        fetcher(site, PATHS, sign_in=signing_in("wrong"), validate=validate, max_failed=max_failed),
        "signed out",
    )
    assert shop.sign_ins == 4


def test_a_refused_sign_in_ends_the_attempt(site):
    site.answers = {"/login?pin=1234": [403]}
    task = fetcher(site, PATHS, sign_in=lambda _: [tw.Request("/login?pin=1234", "POST")])
    assert "1234:" not in fails(task, "Signing in failed at POST .*/login: HTTP 403")
    assert site.take_paths() == ["/login?pin=1234"]


def test_sign_in_can_set_a_header(site):
    def sign_in(self):
        answer = yield tw.Request("/token", json={"password": PASSWORD})
        self.headers = {"Authorization": f"Bearer {answer.json()['token']}"}

    site.answers = {"/token": ['{"token": "one"}', '{"token": "two"}'], "/a": [401, "a"]}
    assert texts(fetcher(site, ["/a"], sign_in=sign_in)) == ["a"]
    sent = [headers["Authorization"] for path, headers in site.requests if path == "/a"]
    assert sent == ["Bearer one", "Bearer two"]


def test_validate_alone_tries_again_and_may_return_false(site):
    site.answers = {"/a": ["captcha", "a"], "/b": ["captcha"]}
    fails(
        fetcher(site, ["/a", "/b"], validate=lambda _, page: page.text != "captcha"), "1 of 2 .*/b: .*False"
    )


def test_kept_pages_are_validated_too(site):
    site.answers = {"/a": [FORM, "a"], "/b": [400, "b"]}
    fails(fetcher(site, ["/a", "/b", "/c"]), "HTTP 400")
    assert texts(fetcher(site, ["/a", "/b", "/c"], validate=validate)) == ["a", "b", "page /c"]
    assert site.take_paths().count("/c") == 1


HTML = {"Content-Type": "text/html; charset=utf-8"}
BOX = '<form><label>Name</label><input name="u"><input type=password name="p"><button>Go</button></form>'


@pytest.mark.parametrize(
    "form",
    [
        FORM,
        f"<title>Log in | Tea &amp; Co</title><div>Teas Jams</div>{BOX}<p>Since 1890</p>",
        f"<title>Tee</title><h1><b>Anmelden</b></h1>{BOX}<p>Seit 1890</p>",
        f"<nav>Teas</nav><h1>Tea shop</h1><p>Your session has ended.</p>{BOX}<footer>2026</footer>",
    ],
)
def test_a_form_in_place_of_a_page_leaves_the_good_one(site, form):
    site.answers = {"/1": ["prices", (200, HTML, form)], "/login": [(200, HTML, form)]}
    task = fetcher(site, ["/1"])
    assert texts(task) == ["prices"]
    with pytest.raises(tw.FetchError, match="/1: the answer is a sign-in form"):
        task.run()
    assert [page.text for page in task.pages()] == ["prices"]
    assert texts(fetcher(site, ["/1"], validate=lambda self, page: True)) == [form]
    assert texts(fetcher(site, ["/login"])) == [form]


@pytest.mark.parametrize(
    "page",
    [
        f"<title>Tea</title><header><h1>Sign in</h1>{BOX}</header><h1>Tea</h1>",
        f"<title>Sign-in book | Shop</title>{BOX}<p>2.50</p>",
        f'{BOX}<a href="/tea">Tea</a>',
        f"<div hidden><h1>Sign in</h1>{BOX}</div><h1>Tea</h1><p>2.50</p>",
        f"<title>Sign in</title><script>show('{BOX}')</script><!-- {BOX} -->",
    ],
)
def test_a_page_with_a_box_to_sign_in_is_a_page(site, page):
    site.answers = {"/1": [(200, HTML, page)]}
    assert texts(fetcher(site, ["/1"])) == [page]


@pytest.mark.parametrize("form", [FORM, f"<p>Prices are for the trade.</p>{FORM}"])
def test_a_form_in_place_of_a_page_renews_the_session(site, shop, form):
    shop.session_length, shop.signed_out = 7, (200, HTML, form)
    site.answers["/account"] = [(200, HTML, "<p>Hello</p>")]
    assert texts(fetcher(site, PATHS, sign_in=signing_in())) == PAGES
