"""A shared machine. A connection is another user's once its socket has been given to them, which takes root."""

import http.client
import json
import os
import re
import socket
import sys
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest
from support.web import SHOP, form_of

pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="it needs root on Linux")
PLAN = "/plan/backfill/Fetch?p.date_value=2026-11-03"
ANN, BOB = 61001, 61002


def ask(url, user, address, form=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=120)) as connection:
        connection.connect()
        os.fchown(connection.sock.fileno(), user, -1)
        connection.request("POST" if form else "GET", address, form and urlencode(form), headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def test_by_default_only_the_user_who_started_it_can_look_or_act(project, serve):
    project.pipeline(SHOP)
    site = serve()
    assert "token" not in site.url
    form = form_of(site.get(PLAN))
    for address in ("/", "/runs", "/pulse", PLAN, "/?token="):
        refusal = ask(site.url, ANN, address)
        assert refusal.status == 401 and "Only the user who started it" in refusal.text
    assert ask(site.url, ANN, PLAN, form).status == 401
    assert not (project / "data").exists() and not site.cookies

    assert site.get("/runs", headers={"x-forwarded-for": "192.0.2.7"}).status_code == 401  # one's own proxy
    with socket.create_connection(("127.0.0.1", site.base_url.port)) as owners:
        claim = {"X-Forwarded-For": "{}:{}".format(*owners.getsockname())}
        assert ask(site.url, ANN, "/runs", **claim).status == 401
    assert site.get("/runs?token=of-an-earlier-start").url == f"{site.url}/runs"


def test_a_terminal_gets_a_link_for_another_user_whose_cookie_serves_nobody_else(project, serve):
    import pty

    project.pipeline(SHOP)
    screen, terminal = pty.openpty()
    with open(screen) as lines, open(terminal, "w") as output:
        server = project.start("serve", "--port", "0", stdout=output)
        url, link = (re.search(r"http\S+", lines.readline())[0] for _ in range(2))
        cookie = ask(url, ANN, link.removeprefix(url[:-1])).headers["set-cookie"].partition(";")[0]
        assert [ask(url, user, "/runs", Cookie=cookie).status for user in (ANN, BOB)] == [200, 401]
        server.terminate()
        server.wait(30)

    server = project.start("serve", "--port", "0")
    printed = server.stdout.readline() + server.stdout.readline()
    assert "Ctrl-C" in printed and "token" not in printed


def test_where_the_system_does_not_say_whose_a_connection_is_the_address_holds_a_token(project, serve):
    project.pipeline(SHOP)
    project.write("site/sitecustomize.py", "import socket; socket.AF_NETLINK = 255")
    project.env["PYTHONPATH"] = os.pathsep.join([str(project / "site"), project.env.get("PYTHONPATH", "")])
    url = json.loads(project.start("serve", "--port", "0", "--json").stdout.readline())["url"]
    assert ask(url, 0, "/runs").status == 401
    assert ask(url, 0, f"/runs?{urlsplit(url).query}").status == 303


def test_a_closed_connection_is_nobodys():
    from tidewheel.web.peers import user_at

    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as client:
            ends = client.getsockname(), client.getpeername()
            os.fchown(client.fileno(), ANN, -1)
            assert user_at(*ends) == ANN
        assert user_at(*ends) is None
