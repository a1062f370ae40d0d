"""What every ledger promises, on SQLite and on PostgreSQL."""

import os
import threading
from subprocess import STDOUT

import pytest
from support.project import wait_until
from support.waiting import wait_until_it_waits

import tidewheel as tw
from tidewheel._core.redaction import redact_name
from tidewheel._core.settings import Settings, use_settings
from tidewheel._io.mounts import Mount
from tidewheel.engine.ledger import history, open_ledger
from tidewheel.engine.ledger.rows import Claim, Entry, Intent, Marked, Record, TaskRef, Version
from tidewheel.errors import LedgerError, UsageError
from tidewheel.task import task_id_str

pytestmark = pytest.mark.xdist_group("ledger")

AWKWARD = "50% ? 'ü' \"\\ \U0001f30a"
REF = TaskRef(f"Load_{AWKWARD}", "shop", "Load", {"name": AWKWARD + "\0"}, 1793664000.0)

CHAIN = """
class Source(tw.Task):
    n = tw.IntParameter()
    def output(self):
        return tw.LocalTarget(f"source{self.n}.txt")
    def run(self):
        ran(f"Source{self.n}")
        with self.output().open("w") as f:
            f.write(f"source {self.n}")

class Slow(tw.Task):
    def requires(self):
        return [Source(n) for n in range(12)]
    def output(self):
        return tw.LocalTarget("slow.txt")
    def run(self):
        ran(self)
        with open("slow.txt", "w") as f:
            f.write("first half")
            f.flush()
            if trial("stall"):
                gate("slow")
            f.write(", second half")
"""


@pytest.fixture
def connect(ledger_setting, tmp_path):
    return lambda read_only=False: open_ledger(
        Settings(str(tmp_path)).replace(ledger=ledger_setting), read_only
    )


@pytest.fixture
def chain(project, ledger_setting):
    project.pipeline(CHAIN, f'ledger = "{ledger_setting}"')
    return project


def attempt(number, ref=REF, address=f"data/{AWKWARD}"):
    record = Record(
        "ran", "code", f"run.{number}", {"Fetch": "abc"}, [address], ["digest"], ["stamp"], [], [], reads=[]
    )
    return Entry(f"run.{number}", ref, "ran", 1793664000.123456, 0.5, [address], {"note": AWKWARD}, record)


def test_an_attempt_comes_back_as_it_was_stored(connect):
    entry = attempt(1)._replace(
        versions=[Version("run.1", REF, 5.0, "replaced", [], True)], evidence="harmless"
    )
    with connect() as ledger, ledger.transaction():
        ledger.apply([entry])
    with connect(read_only=True) as ledger:
        assert ledger.records([REF.key, *map(str, range(1200))]) == {REF.key: entry.record}
        assert ledger.family_references("Load", REF.period, REF.period + 1) == [REF]
        assert ledger.dependants(["Fetch"]) == [REF.key]
        assert ledger.owners(entry.addresses) == {entry.addresses[0]: REF.key}
        assert ledger.versions() == entry.versions
        assert ledger.evidence() == {"Load": "harmless"}
        assert history.attempts(ledger) == [("run.1", REF, "ran", entry.started, 0.5, entry.detail)]


def test_many_rows_at_once_are_stored_as_one_by_one(connect):
    periods = [None, 1793664000, 1793664000.1234567, 1e-7]
    refs = [REF._replace(key=f"{REF.key}{n}", period=periods[n % 4]) for n in range(40)]
    first = [attempt(n, ref, f"{AWKWARD}/{n}") for n, ref in enumerate(refs)]
    again = [e._replace(record=e.record._replace(inputs={"Parse": None}), seconds=None) for e in first]
    twice = [*again[:20], attempt(99, refs[0], f"{AWKWARD}/0")]
    with connect() as ledger:
        for entries in (first, again, twice):
            with ledger.transaction():
                ledger.apply(entries)
        keys, stored = [ref.key for ref in refs], [*first, *again, *twice]
        assert ledger.records(keys) == {entry.ref.key: entry.record for entry in stored}
        assert ledger.references(keys) == dict(zip(keys, refs, strict=True))
        assert ledger.dependants(["Fetch"]) == keys[:1]
        assert [(a.name, a.started, a.seconds) for a in history.attempts(ledger)][::-1] == [
            (entry.name, entry.started, entry.seconds) for entry in stored
        ]


def test_addresses_under_a_folder_are_found_by_code_point(connect):
    addresses = ["data/a", "data/\U0001f30a", "data0", "Data/b", "data-x/c"]
    with connect() as ledger, ledger.transaction():
        ledger.apply([attempt(n, REF._replace(key=a), a) for n, a in enumerate(addresses)])
        assert sorted(ledger.owned_under("data/")) == addresses[:2]


def test_a_transaction_that_fails_leaves_nothing_and_lets_others_write(connect):
    with connect() as ledger, connect() as other:
        with pytest.raises(ZeroDivisionError), ledger.transaction():
            ledger.apply([attempt(1)])
            raise ZeroDivisionError
        with other.transaction():
            assert other.last_change() == 0 == ledger.last_change()


def test_transactions_exclude_each_other_from_the_first_moment(connect):
    def count():
        with connect() as ledger:
            for _ in range(10):
                with ledger.transaction():
                    ledger.add_marks([(str(len(ledger.marks())), Marked("forced"))])

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with connect() as ledger:
        assert len(ledger.marks()) == 40


def test_others_see_a_runs_life_claim_and_journal(connect):
    claim = Claim([Intent("one.1", REF, ["a"], ["move"], [None])], ["b"], {"db": 1})
    with connect() as ledger, connect(read_only=True) as other:
        assert not other.is_alive("one")
        ledger.enter("one")
        with ledger.transaction():
            ledger.set_claim("one", claim)
        ledger.append_journal("one", "forgotten")
        ledger.clear_journal("one")
        for line in (AWKWARD, "second"):
            ledger.append_journal("one", line)
        assert other.is_alive("one") and other.claims() == {"one": claim}
        ledger.leave("one", keep_journal=True)
        assert not other.is_alive("one")
        assert other.read_journal("one") == [AWKWARD, "second"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_end_its_parents_run(connect):
    with connect() as ledger:
        ledger.enter("one")
        if (child := os.fork()) == 0:
            try:
                ledger.append_journal("one", "from the child")
                ledger.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        ledger.append_journal("one", "from the parent")
        with connect() as other:
            assert other.is_alive("one")
            assert sorted(other.read_journal("one")) == ["from the child", "from the parent"]
        ledger.leave("one", keep_journal=False)


@pytest.mark.parametrize(("method", "host"), [("spawn", "this"), ("spawn", "other"), ("fork", "other")])
def test_a_worker_keeps_its_run_alive(project, connect, ledger_setting, method, host):
    project.write(
        "parent.py",
        f"""
        import multiprocessing, os, socket
        from probe import gate
        from tidewheel.engine.ledger import open_ledger
        from tidewheel._core.settings import Settings

        def work(presence):
            kept = presence()
            gate("worker")

        if __name__ == "__main__":
            if {host == "other"}:
                socket.gethostname = lambda: "elsewhere"
            ledger = open_ledger(Settings(os.getcwd()).replace(ledger={ledger_setting!r}, ledger_grace=1))
            ledger.enter("one")
            multiprocessing.get_context({method!r}).Process(target=work, args=[ledger.worker_presence("one")]).start()
            gate("parent")
        """,
    )
    parent = project.start_python("parent.py")
    project.wait_at("worker")
    parent.kill()
    parent.wait()
    with connect() as ledger:
        if "://" in ledger_setting:
            ledger.query("UPDATE sessions SET grace = 0")
        assert ledger.is_alive("one")
        project.open_gate("worker")
        wait_until(lambda: not ledger.is_alive("one"))


def test_reading_creates_nothing(chain, connect):
    assert chain.cli("plan", "Slow", "--json").states["Slow"] == "will run"
    with connect(read_only=True) as ledger:
        assert ledger.marks() == {} and ledger.local_path != chain / "state/ledger.sqlite"
    assert not (chain / "state").exists() and not (chain / ".tidewheel").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE meta SET version = 99", "newer tidewheel"),
        ("DELETE FROM meta", "is damaged"),
        ("DROP TABLE meta", "is damaged"),
        ("DROP TABLE records", "is damaged"),
    ],
)
def test_a_newer_or_damaged_ledger_is_refused(chain, connect, change, message):
    with connect() as ledger, ledger.transaction():
        ledger.query(change)
    result = chain.cli("run", "Slow")
    assert (result.status, result.ran) == (1, [])
    assert message in result.text and "Traceback" not in result.text and "s3cret" not in result.text


def test_four_overlapping_runs_run_each_task_once(chain):
    runs = [chain.start("run", "Slow", "--workers", 1 + n % 2) for n in range(4)]
    outputs = [run.communicate(timeout=100) for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, outputs
    assert sorted(chain.take_ran()) == sorted(["Slow", *(f"Source{n}" for n in range(12))])


def test_a_waiting_run_takes_over_from_one_that_is_killed(chain):
    chain.arm("stall")
    first = chain.start("run", "Slow")
    chain.wait_at("slow")
    chain.disarm("stall")
    chain.take_ran()
    second = chain.start("run", "Slow", stderr=STDOUT)
    wait_until_it_waits(second)
    first.kill()
    result = chain.finish(second)
    assert (result.status, result.ran) == (0, ["Slow"])
    assert chain.read("slow.txt") == "first half, second half"
    assert "killed" in chain.cli("history", "Slow").text


def test_the_commands_that_amend(chain):
    chain.cli("run", "Slow")
    for words in (
        ["clean", "Slow", "--yes"],
        ["restore", "Slow"],
        ["accept", "Slow"],
        ["gc"],
        ["run", "Slow"],
    ):
        result = chain.cli(*words)
        assert (result.status, result.ran) == (0, []), result.text
    assert chain.read("slow.txt") == "first half, second half"


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs"])
def test_sqlite_on_a_network_file_system_is_refused(tmp_path, monkeypatch, kind):
    share = tmp_path.resolve() / "share"
    table = [Mount("/", "ext4"), Mount(str(share), kind), Mount(str(share / "disk"), "ext4")]
    monkeypatch.setattr("tidewheel._io.mounts.mounts", lambda: table)
    with pytest.raises(LedgerError, match=rf"network file system \({kind}\).*postgresql://"):
        open_ledger(Settings(str(share)))
    assert not share.exists()
    open_ledger(Settings(str(share)).replace(ledger="disk/ledger.sqlite")).close()


def test_another_kind_of_database_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"not mysql://\.$"):
        open_ledger(Settings(str(tmp_path)).replace(ledger="mysql://me:secret@127.0.0.1/db"))


def test_only_names_on_record_keep_a_credential(connect, ledger_setting, tmp_path):
    class Dump(tw.Task):
        dsn = tw.Parameter()

    params, address = {"dsn": "password=old host=db"}, "https://a.test/?api_key=old"
    ref = TaskRef(task_id_str("Dump", params), __name__, "Dump", params, None)
    with connect() as ledger, ledger.transaction():
        ledger.put_records([(ref, Record("ran", None, "", {}, [address], ["x"], [""]), [address])], True)
    with use_settings(Settings(str(tmp_path)).replace(ledger=ledger_setting)):
        assert Dump("password=old host=db").task_id == ref.key
        assert "new" not in Dump("password=new host=db").task_id
        assert redact_name(address) == address
        assert "new" not in redact_name("https://a.test/?api_key=new")


def test_each_step_of_a_deep_chain_finds_its_own_record(project, ledger_setting):
    source = """
        class Link(tw.Task):
            n = tw.IntParameter()
            def requires(self):
                return Link(self.n - 1) if self.n else []
            def output(self):
                return tw.LocalTarget(f"out/{self.n}")
            def run(self):
                ran(str(self.n))
                self.output().write_json(self.n)
    """
    project.pipeline(source, f'ledger = "{ledger_setting}"')
    project.cli("run", "Link", "--n", 250)
    for n in (9, 99, 100, 170):
        project.write(f"out/{n}", "damaged")
    redone = project.cli("run", "Link", "--n", 251)
    assert redone.ran == ["9", "99", "100", "170", "251"] and "adopted" not in redone.stdout
