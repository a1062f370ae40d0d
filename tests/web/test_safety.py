import http.client
import socket
from urllib.parse import quote

import pytest
from support.web import SHOP, form_of, links_of, text_of

PLAN = "/plan/rerun/Parse?p.date_value=2026-11-04"
TOKEN = "a-token-that-is-long-enough"


def test_only_this_machines_own_page_can_look_or_act(project, shop):
    assert shop.url.startswith("http://127.0.0.1:")
    policy = shop.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    for host, status in (
        ("localhost:9000", 200), ("[::1]", 200), ("shop.example", 400), ("127.0.0.1.example", 400), ("[", 400),
    ):  # fmt: skip
        assert shop.get("/runs", headers={"host": host}).status_code == status, host

    form = form_of(shop.get(PLAN))
    for headers, data in (
        ({"origin": "http://shop.example"}, form),
        ({"origin": "http://127.0.0.1:1"}, form),
        ({"origin": "null"}, form),
        ({"sec-fetch-site": "same-site"}, form),
        ({}, {"plan": form["plan"]}),
        ({}, {**form, "form-token": "é"}),
    ):
        assert shop.post(PLAN, headers=headers, data=data).status_code == 403, headers
    assert shop.post(PLAN, data={**form, "more": "x" * 110_000}).status_code == 413
    assert shop.get(PLAN, params={"p.date_value": "2026-11-04", **form}).status_code == 200
    assert len(project.cli("history", "--json").json["runs"]) == 1

    followed = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert shop.get("/runs", headers=followed).status_code == 200
    assert shop.get("/runs", headers={**followed, "sec-fetch-dest": "image"}).status_code == 403
    asked = shop.get(PLAN, headers=followed)
    assert asked.status_code == 403 and links_of(asked, "/plan/") == [PLAN]

    for path in (
        "/static/../guard.py",
        "/static/%2e%2e/guard.py",
        "/pipeline.py",
        "/attempts/..%2f..%2fpipeline.1",
    ):
        connection = http.client.HTTPConnection(
            "127.0.0.1", shop.base_url.port
        )  # which sends a path as it is
        connection.request("GET", path)
        assert connection.getresponse().status == 404, path
        connection.close()


def test_with_a_token_nothing_is_shown_without_it(project, serve):
    project.pipeline(SHOP + "\nimport os; assert 'TIDEWHEEL_WEB_TOKEN' not in os.environ")
    project.env["TIDEWHEEL_WEB_TOKEN"] = TOKEN
    site = serve()
    assert TOKEN not in site.url
    for address in ("/", "/runs", "/pulse", PLAN, "/?token=wrong"):
        assert "needs its token" in site.read(address, 401)
    assert site.post(PLAN, data={"plan": ""}).status_code == 401

    response = site.get(f"/?q=parse&token={TOKEN}")
    cookie = response.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie
    assert str(response.url) == f"{site.url}/?q=parse" and "Parse" in text_of(response)
    site.cookies.clear()
    elsewhere = site.post(f"{site.url}//shop.example/", data={"token": TOKEN}, follow_redirects=False)
    assert elsewhere.headers["location"] == "/shop.example/"
    assert site.get("/runs", headers={"host": "jobs.example"}).status_code == 200
    assert TOKEN not in project.read("serve.log")


def test_beyond_loopback_everyone_needs_a_token():
    guard = pytest.importorskip("tidewheel.web.guard")
    found = [
        guard.access_for(address, None, 1000)
        for address in ("127.0.0.1", "::1", "0.0.0.0", "::", "192.0.2.7")
    ]
    assert [access.owner for access in found] == [1000, 1000, None, None, None]
    assert len({access.token for access in found}) == 5


def test_wrong_usage_is_refused_at_the_start(project, serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = project.cli("serve", "--port", taken.getsockname()[1])
    assert outcome.status == 2 and "Try another --port" in outcome.stderr
    project.env["TIDEWHEEL_WEB_TOKEN"] = "short"
    outcome = project.cli("serve", "--port", "0")
    assert outcome.status == 2 and "too easy to guess" in outcome.stderr


def test_text_stays_text_and_secrets_reach_no_page(project, serve):
    name = "--x \"'><img src=x>&$(touch made) 50%"
    project.env["SHOP_KEY"] = "hunter2-key"
    project.pipeline('''
        class Load(tw.TaskDay):
            """<img src=doc>"""
            name = tw.Parameter()
            key = tw.SecretParameter(env="SHOP_KEY")
            url = tw.Parameter(default="postgresql://ann:hunter2-pw@db/shop")

            def output(self):
                return tw.LocalTarget(f"<img src=path>{self.date_str}")

            def run(self):
                ran(self.name)
                said = f"</pre><img src=log> {self.name} {self.key} {self.url}"
                print(said)
                self.set_status_message(said)
                self.set_tracking_url("javascript:alert(1)")
                raise ValueError(said)
    ''')
    project.cli("run", "Load", "--date", "2026-11-09", f"--name={name}", "--key", "hunter2-flag")
    site = serve()
    site.carry_out(links_of(site.get("/?state=failed"), "/plan/rerun/")[0])
    assert project.take_ran() == [name] and not (project / "made").exists()

    addresses, seen = ["/?from=2026-11-09&to=2026-11-09", f"/?q={quote(name)}", f"/tasks/{quote(name)}"], ""
    kinds = set()
    for address in addresses:  # grows as it goes, by one link of each kind
        page = site.get(address)
        assert page.status_code in (200, 404), text_of(page)
        seen += page.text
        for link in links_of(page, "/(?!static)"):
            kind = link.partition("?")[0].split("/")
            if (kind := (kind[1], len(kind))) not in kinds:
                kinds.add(kind)
                addresses.append(link)
    assert {kind for kind, _ in kinds} >= {"tasks", "graph", "plan", "runs", "attempts"}
    assert all(f"&lt;img src={place}&gt;" in seen for place in ("x", "doc", "path", "log"))
    assert "<img src=" not in seen.replace('<img src="/static/icon.svg"', "")
    assert "hunter2" not in seen and 'href="javascript' not in seen
    assert "is secret" in site.read("/tasks/Load?p.key=guess", 400)


def test_a_task_with_a_credential_has_pages_that_do_not_show_it(project, serve):
    project.pipeline("""
        class Call(tw.TaskDay):
            url = tw.Parameter()

            def run(self):
                print("asking", self.url)
                raise OSError(self.url)
    """)
    project.env["KEY"] = "hush1"
    project.cli("run", "Call", "--date", "2026-11-03", "--url", "https://api.test/?api_key=hush1")
    site = serve()
    calendar = site.get("/")
    task = site.get(next(link for link in links_of(calendar, "/tasks/") if "2026-11-03" in link))
    attempt = site.get(links_of(task, "/attempts/")[0])
    assert "asking https://api.test/?api_key=***" in attempt.text
    assert not [page.url for page in (calendar, task, attempt, site.get("/runs")) if "hush" in page.text]
