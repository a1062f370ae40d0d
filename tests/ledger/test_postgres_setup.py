"""Reaching the server, and keeping projects and hosts apart."""

import shutil
from contextlib import nullcontext
from unittest import mock

import pytest
from support.project import Project
from support.servers import free_port

from tidewheel._core.settings import Settings
from tidewheel._io.mounts import Mount
from tidewheel.engine.ledger import open_ledger
from tidewheel.errors import UsageError

pytestmark = pytest.mark.xdist_group("ledger")

PIPELINE = """
class Local(tw.Task):
    def output(self):
        return tw.LocalTarget("local.txt")
    def run(self):
        ran(self)
        with open("local.txt", "w") as f:
            if trial("stall"):
                gate("local")
            f.write("whole")

class Elsewhere(tw.Task):
    def run(self):
        ran(self)
"""


@pytest.fixture
def checkout(tmp_path, postgres_url):
    made = []

    def make(name, settings=""):
        made.append(Project(tmp_path / name))
        made[-1].pipeline(PIPELINE, f'ledger = "{postgres_url}"\n{settings}')
        return made[-1]

    yield make
    for project in made:
        project.stop_all()


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        ("postgresql://tester:wrong-s3cret@127.0.0.1:{port}/postgres", 1, "password authentication failed"),
        ("postgres://tester:{password}@127.0.0.1:{port}/absent", 1, '"absent" does not exist'),
        (
            "postgresql+psycopg://tester:{password}@127.0.0.1:{port}/postgres",
            1,
            "may create or change that schema",
        ),
        ("postgresql://tester@127.0.0.1:{closed}/postgres?password=s3cret", 1, "cannot be reached"),
        ("postgresql://tester:a@s3cret@127.0.0.1:{port}/postgres", 2, "percent-encoded"),
        ("postgresql://tester:s3cret%zz@127.0.0.1:{port}/postgres", 2, "percent-encoded"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(project, postgres, url, status, message):
    url = url.format(port=postgres.port, password=postgres.password, closed=free_port())
    project.pipeline(PIPELINE, f'ledger = "{url}"\nledger_grace = 1')
    result = project.cli("run", "Local")
    assert (result.status, result.ran) == (status, [])
    assert message in result.text and "s3cret" not in result.text and "Traceback" not in result.text


def test_a_second_project_is_refused_until_it_has_its_own_schema(checkout):
    one, other = checkout("one"), checkout("other")
    one.cli("run", "Local")
    for command in ("run", "plan"):
        result = other.cli(command, "Elsewhere")
        assert (result.status, result.ran) == (2, [])
        assert str(one.root) in result.text and "ledger_schema" in result.text
    other.env = {"TIDEWHEEL_LEDGER_SCHEMA": "Other-shop"}
    assert other.cli("run", "Elsewhere").ran == ["Elsewhere"]
    assert "Local" not in other.cli("history").text
    assert "Elsewhere" not in one.cli("history").text


def test_a_host_without_the_files_neither_settles_nor_trusts_them(checkout):
    home, other = (checkout(name, 'ledger_schema = "shop"') for name in ("home", "other"))
    home.arm("stall")
    run = home.start("run", "Local")
    home.wait_at("local")
    run.kill()
    home.finish(run)
    home.disarm("stall")
    shutil.copytree(home / ".tidewheel", other / ".tidewheel")
    other.write("local.txt", "unrelated")

    assert other.cli("run", "Elsewhere").status == 0
    assert other.cli("gc").status == 0
    for words in (["run", "Local"], ["accept", "Local"], ["clean", "Local", "--yes"]):
        result = other.cli(*words)
        assert result.status == 2 and "Local outputs can be built and trusted only there" in result.text
    assert other.read("local.txt") == "unrelated"
    assert home.cli("run", "Local").ran == ["Local"]
    assert home.read("local.txt") == "whole"


def test_the_ledger_follows_a_project_that_moves(checkout, tmp_path):
    checkout("first").cli("run", "Local")
    moved = Project((tmp_path / "first").rename(tmp_path / "moved"))
    assert moved.cli("run", "Local").status == 0
    shutil.rmtree(moved / ".tidewheel")
    assert moved.cli("run", "Local").status == 0

    copy = Project(shutil.copytree(moved.root, tmp_path / "copy"))
    assert "TIDEWHEEL_LEDGER_MOVED=1" in copy.cli("run", "Local").text
    copy.env = {"TIDEWHEEL_LEDGER_MOVED": "1"}
    result = copy.cli("run", "Local")
    assert (result.status, result.ran) == (0, [])
    assert moved.cli("run", "Local").status == 2


@pytest.mark.parametrize("options", ["rw,vers=4.2,hard", "rw,acregmin=0,acregmax=0,acdirmin=0,acdirmax=0"])
def test_a_second_host_needs_a_mount_that_shows_the_latest_files(
    postgres_url, tmp_path, monkeypatch, options
):
    def use_local_outputs(**more):
        with open_ledger(Settings(str(tmp_path)).replace(ledger=postgres_url, **more)) as ledger:
            ledger.require_home()

    monkeypatch.setattr("tidewheel._io.mounts.mounts", lambda: [Mount("/", "nfs4", None, options)])
    use_local_outputs()
    monkeypatch.setattr("socket.gethostname", lambda: "second")
    with nullcontext() if "acregmax=0" in options else pytest.raises(UsageError, match="actimeo=0"):
        use_local_outputs()
    use_local_outputs(ledger_moved=True)
    use_local_outputs()


def test_a_pooler_whose_clients_share_a_session_is_refused(postgres_url, tmp_path, monkeypatch):
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as shared, monkeypatch.context() as patch:
        patch.setattr(psycopg, "connect", lambda **_: client)
        client = mock.MagicMock(execute=shared.execute)
        client.__enter__.return_value, client.__exit__.return_value = client, False
        with pytest.raises(UsageError, match="pooler in transaction mode"):
            open_ledger(Settings(str(tmp_path)).replace(ledger=postgres_url))
