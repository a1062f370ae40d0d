"""Setting `ledger` to a URL takes the whole ledger along, and no run is left with an empty or outdated one."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial

import pytest
from support.forked import KILLED, die_before_call, die_before_statement
from support.project import QuickProject

from tidewheel._core.settings import Settings
from tidewheel._io.mounts import Mount
from tidewheel.engine.ledger import history, open_ledger
from tidewheel.engine.ledger.rows import Entry, Marked, Record, TaskRef, Version
from tidewheel.engine.ledger.sqlite import SqliteLedger
from tidewheel.errors import LedgerError, UsageError

pytestmark = pytest.mark.xdist_group("ledger")

SHOP = """
class Price(tw.Task):
    rebuild_policy = "auto"
    def output(self):
        return tw.LocalTarget("price.txt")
    def run(self):
        ran(self)
        with open("price.txt", "w") as f:
            f.write("price 1")
            f.flush()
            if trial("stall"):
                gate("price")

class Settings(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("tidewheel.toml")

@tw.requires(Settings)
class Mail(tw.Task):
    def output(self):
        return tw.LocalTarget("mail.txt")
    def run(self):
        ran(self)
        open("outbox.csv", "a").write("sent 1")
        open("mail.txt", "w").write("mailed")

class All(tw.WrapperTask):
    def requires(self):
        return [Price(), Mail()]
"""


@pytest.fixture
def shop(quick):
    """It has a version in the trash and two stale tasks, one with a side effect."""
    quick.pipeline(SHOP, "ledger_grace = 1")
    return lived_in(quick)


def lived_in(project):
    project.cli("run", "All")
    project.edit("pipeline.py", "price 1", "price 2")
    project.cli("run", "All")
    project.edit("pipeline.py", "price 2", "price 3")
    project.edit("pipeline.py", "sent 1", "sent 2")
    return project


def check_whole(shop):
    result = shop.cli("run", "All", "--json")
    assert (result.ran, result.states["Mail"]) == (["Price"], "held"), result.text
    assert len(shop.cli("history", "--json").json["attempts"]) == 4
    oldest = shop.cli("restore", "Price", "--list", "--json").json["versions"][-1]
    assert shop.cli("restore", "--version", oldest["version"]).status == 0
    assert shop.read("price.txt") == "price 1"


def follow(result):
    subprocess.run(result.text.splitlines()[-1], shell=True, check=True)


def connect(folder, url=None, read_only=False, **settings):
    return open_ledger(
        Settings(str(folder)).replace(**({"ledger": url} if url else {}), **settings), read_only
    )


def test_the_whole_ledger_comes_along_and_the_way_back_is_refused(shop, postgres_url):
    shop.env["TIDEWHEEL_LEDGER"] = postgres_url
    states = shop.cli("plan", "All", "--json").states
    assert (states["Price"], states["Mail"]) == ("will run", "held")
    connect(shop.root).close()  # the plan has moved nothing
    check_whole(shop)

    shop.env = {}
    for command in ("plan", "run"):
        result = shop.cli(command, "All")
        assert (result.status, result.ran) == (2, [])
        assert "127.0.0.1" in result.text and "s3cret" not in result.text
    follow(result)
    assert shop.cli("run", "All").status == 0


def test_every_row_of_every_table_arrives(shop, postgres_url):
    with connect(shop.root) as ledger, ledger.transaction():
        ledger.add_marks([("Price", Marked("forced"))])
        ledger.add_notes([("price.txt", "found", "Price")])
        ledger.query("INSERT INTO other_records VALUES ('Price', 'there', '[]')")
        ledger.query("INSERT INTO edges VALUES ('Price', 'Mail')")
        ledger.query("INSERT INTO memos VALUES ('gaps', 'one', '1')")
        ledger.query("INSERT INTO claims VALUES ('dead', '[[],[\"a\"],{},null]')")
        tables = [t for (t,) in ledger.query("SELECT name FROM sqlite_master WHERE type = 'table'")]
        before = {table: ledger.query(f"SELECT * FROM {table}") for table in tables if "sqlite" not in table}
    with connect(shop.root, postgres_url) as ledger:
        for table, rows in before.items():
            start = table in ("runs", "attempts")  # these are numbered anew
            after = [row[start:] for row in ledger.query(f"SELECT * FROM {table}") if row[0] != "moves"]
            assert rows and set(after) == {row[start:] for row in rows}, table


DEATHS = {
    "while copying": partial(die_before_statement, "DELETE FROM attempts"),
    "after the seal": partial(die_before_call, "tidewheel.engine.ledger.sqlite:SqliteLedger", "close"),
    "after the commit": partial(
        die_before_call, "tidewheel.engine.ledger.whereabouts:Whereabouts", "note_server"
    ),
}


@pytest.mark.parametrize("death", DEATHS)
def test_a_kill_during_the_move_loses_nothing(shop, commands, postgres_url, monkeypatch, death):
    with monkeypatch.context() as patch:
        patch.setenv("TIDEWHEEL_LEDGER", postgres_url)
        assert commands.run("run", "All", prepare=DEATHS[death]).status == KILLED
    on_sqlite = shop.cli("plan", "Price")
    if death == "while copying":
        assert on_sqlite.status == 0
    else:
        assert on_sqlite.status == 2 and "has moved to postgresql://" in on_sqlite.text
        with pytest.raises(UsageError, match="does not have it"):
            connect(shop.root, postgres_url, ledger_schema="mistyped")
    shop.env["TIDEWHEEL_LEDGER"] = postgres_url
    assert shop.cli("plan", "All", "--json").states["Price"] == "will run"
    check_whole(shop)


def test_a_run_at_work_delays_the_move_and_a_killed_one_is_settled_after_it(shop, postgres_url):
    shop.arm("stall")
    run = shop.start("run", "Price")
    try:
        shop.wait_at("price")
        with pytest.raises(LedgerError, match="cannot be moved"):
            connect(shop.root, postgres_url, ledger_grace=1)
    finally:
        run.kill()
        shop.finish(run)
    shop.disarm("stall")
    shop.edit("pipeline.py", "price 3", "price 2")
    shop.env["TIDEWHEEL_LEDGER"] = postgres_url
    assert shop.cli("run", "Price").ran == []
    assert shop.read("price.txt") == "price 2"
    assert shop.cli("history", "--json").json["attempts"][0]["outcome"] == "killed"


def test_runs_that_start_together_move_it_once(shop, commands, postgres_url, monkeypatch):
    monkeypatch.setenv("TIDEWHEEL_LEDGER", postgres_url)
    monkeypatch.setenv("TIDEWHEEL_LEDGER_GRACE", "60")
    runs = [commands.start("run", "Price") for _ in range(3)]
    assert [run.finish().status for run in runs] == [0, 0, 0]
    assert shop.take_ran() == ["Price"]
    assert len(shop.cli("history", "--json").json["attempts"]) == 4


def test_a_file_of_the_projects_own_choice_is_found(quick, postgres_url):
    quick.pipeline(SHOP)
    quick.env["TIDEWHEEL_LEDGER"] = "disk/ledger.db"
    lived_in(quick).env = {}
    assert "disk/ledger.db" in quick.cli("run", "All").stderr
    quick.env["TIDEWHEEL_LEDGER"] = postgres_url

    (quick / ".tidewheel/ledger-place").unlink()  # as an earlier release left it
    assert "make one more run with that setting" in quick.cli("run", "All").stderr
    connect(quick.root, "disk/ledger.db").close()
    check_whole(quick)


def test_another_file_is_refused_until_the_ledger_is_moved_there(shop):
    shop.env["TIDEWHEEL_LEDGER"] = "disk/ledger.db"
    follow(shop.cli("run", "All"))
    check_whole(shop)


def test_a_project_that_began_on_the_server_gets_no_empty_ledger(quick, postgres_url):
    quick.pipeline(SHOP)
    connect(quick.root, postgres_url).close()
    with pytest.raises(UsageError, match="ledger is postgresql://"):
        connect(quick.root)
    (quick / ".tidewheel/ledger-place").rename(quick / "note")  # as an earlier release left it
    with pytest.raises(UsageError, match="ledger is in PostgreSQL"):
        connect(quick.root)
    (quick / "note").rename(quick / ".tidewheel/ledger-place")
    assert not (quick / ".tidewheel/ledger.sqlite").exists()

    quick.env = {"TIDEWHEEL_LEDGER": postgres_url, "TIDEWHEEL_LEDGER_SCHEMA": "mistyped"}
    refused = quick.cli("run", "Price")
    assert refused.status == 2
    follow(refused)
    assert quick.cli("run", "Price").ran == ["Price"]


def test_a_file_that_an_earlier_release_left_behind_stays_behind(shop, postgres_url, tmp_path_factory):
    aside = shutil.move(shop / ".tidewheel", tmp_path_factory.mktemp("aside"))
    shop.env["TIDEWHEEL_LEDGER"] = postgres_url
    assert shop.cli("run", "All").ran == []
    (shop / ".tidewheel/ledger-place").unlink()
    shutil.copy2(f"{aside}/ledger.sqlite", shop / ".tidewheel")
    with pytest.raises(UsageError, match="in PostgreSQL"):
        connect(shop.root)
    result = shop.cli("run", "All")
    assert (result.status, result.ran) == (0, [])


def test_it_moves_from_a_network_file_system_too(shop, postgres_url, monkeypatch):
    monkeypatch.setattr("tidewheel._io.mounts.mounts", lambda: [Mount("/", "nfs4")])
    with connect(shop.root, postgres_url) as ledger:
        assert len(history.attempts(ledger)) == 3


def test_earlier_releases_cannot_open_what_is_left(shop, postgres_url):
    connect(shop.root, postgres_url).close()
    with closing(sqlite3.connect(shop / ".tidewheel/ledger.sqlite")) as file:
        assert file.execute("PRAGMA user_version").fetchone()[0] > 2


def test_a_second_folder_with_local_outputs_keeps_its_own_ledger(
    shop, commands, postgres_url, tmp_path_factory
):
    other = QuickProject(shutil.copytree(shop.root, tmp_path_factory.mktemp("other") / "shop"), commands)
    connect(shop.root, postgres_url, ledger_schema="shop").close()
    other.env = {"TIDEWHEEL_LEDGER": postgres_url, "TIDEWHEEL_LEDGER_SCHEMA": "shop"}
    for command in ("plan", "run"):
        assert "describes local files" in other.cli(command, "All").stderr
    other.env["TIDEWHEEL_LEDGER_SCHEMA"] = "other"
    check_whole(other)


def ref(name):
    return TaskRef(name, "shop", name, {}, None)


def record(name, origin, code, made, digest="same", folder="data"):
    return Record(origin, code, "", {code: None}, [f"s3://b/{folder}/{name}"], [digest], [""], made=made)


def ran(host, name, made, **more):
    made_record = record(name, "ran", host, made, **more)
    return Entry(f"{host}.{made}", ref(name), "ran", made, 1.0, made_record.addresses, {}, made_record)


def adopt(ledger, name, code, made):
    adopted = record(name, "adopted", code, made)
    ledger.put_records([(ref(name), adopted, adopted.addresses)], take_over=False)


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("share_a_folder", [False, True])
def test_the_ledgers_of_two_hosts_are_joined(tmp_path, postgres_url, order, share_a_folder):
    def file_of(host):
        return tmp_path / (f"{host}.db" if share_a_folder else f"{host}/.tidewheel/ledger.sqlite")

    def join(host, **options):
        if not share_a_folder:
            return connect(tmp_path / host, postgres_url, ledger_schema="shop", **options)
        (tmp_path / "disk.db").unlink(missing_ok=True)
        (tmp_path / "disk.db").symlink_to(file_of(host))
        if host == order[0]:
            connect(tmp_path, "disk.db").close()
        return connect(tmp_path, postgres_url, **options)

    with SqliteLedger(str(file_of("a")), False) as a, a.transaction():
        a.apply([ran("a", "Own", 1), ran("a", "Adopted", 2), ran("a", "Redone", 3), ran("a", "Moved", 4)])
        a.apply([Entry("a.5", ref("Redone"), "killed", 5, None, [], {}, mark="unfinished")])
        a.apply([Entry("a.9", ref("Torn"), "killed", 9, None, [], {}, mark="unfinished")])
        a.add_evidence([("Own", "harmless")])
        adopt(a, "Guessed", "a", 1)
    with SqliteLedger(str(file_of("b")), False) as b, b.transaction():
        b.apply(
            [ran("b", "Redone", 6, digest="new"), ran("b", "Moved", 7, folder="new"), ran("b", "Torn", 8)]
        )
        b.add_evidence([("Own", "sent a mail")])
        b.add_versions(
            [Version("b.6", ref("Redone"), 6.0, "replaced", [[0, "s3://b/x", "s3://b/.tw-trash/x"]])]
        )
        adopt(b, "Adopted", "b", 8)
        adopt(b, "Guessed", "b", 8)

    with (
        join(order[0]) as first,
        history.present(first, "busy"),
        pytest.raises(LedgerError, match="run busy is at"),
    ):
        join(order[1], ledger_grace=1)
    winners = {"Own": "a", "Adopted": "a", "Guessed": "a", "Redone": "b", "Moved": "b", "Torn": "b"}
    for read_only in (True, False, False):
        with join(order[1], read_only=read_only) as ledger:
            assert {key: found.code for key, found in ledger.records(list(winners)).items()} == winners
            assert sorted(ledger.dependants(["b"])) == ["Moved", "Redone", "Torn"]
            assert ledger.owners(["s3://b/data/Redone"]) == {"s3://b/data/Redone": "Redone"}
            assert ledger.records_at({"Moved": ["s3://b/data/Moved"]})["Moved"].code == "a"
            assert list(ledger.marks()) == ["Torn"]
            assert ledger.evidence() == {"Own": "sent a mail"}
            assert [version.name for version in ledger.versions()] == ["b.6"]
            assert [attempt.started for attempt in history.attempts(ledger)] == [*range(9, 0, -1)]
