"""Restarts, broken connections, and runs that are taken for dead."""

import threading
from collections import Counter
from itertools import count
from subprocess import STDOUT

import pytest
from support.project import wait_until
from support.relay import Relay
from support.waiting import wait_until_it_waits

from tidewheel._core.settings import Settings
from tidewheel.engine.ledger import history, open_ledger
from tidewheel.engine.ledger.journal import start_line
from tidewheel.engine.ledger.rows import Claim, Entry, Intent, Marked, TaskRef
from tidewheel.errors import LedgerError

pytestmark = pytest.mark.xdist_group("ledger")

PIPELINE = """
import os, socket, time
if os.environ.get("PRETEND_HOST"):
    socket.gethostname = lambda: os.environ["PRETEND_HOST"]
    from tidewheel.engine.ledger.machine import machine_id
    machine_id.cache_clear()

class Step(tw.Task):
    n = tw.IntParameter()
    def requires(self):
        return [Step(self.n - 1)] if self.n else []
    def output(self):
        return tw.LocalTarget(f"step{self.n}.txt")
    def run(self):
        ran(f"Step{self.n}")
        with open(self.output().path, "w") as f:
            f.write("begun")
            f.flush()
            if trial(f"step{self.n}"):
                gate(f"step{self.n}")
            f.write(" and ended")
"""
REF = TaskRef("Load", "shop", "Load", {}, None)


@pytest.fixture
def relay(postgres):
    with Relay(postgres.port) as relay:
        yield relay


@pytest.fixture
def relayed_url(relay, postgres, postgres_url):
    return postgres_url.replace(f":{postgres.port}/", f":{relay.port}/")


def connect(url, folder, **settings):
    return open_ledger(Settings(str(folder)).replace(ledger=url, **settings))


def entry(number):
    return Entry(f"one.{number}", REF, "ran", 1.0, 1.0, [], {})


def outcomes(url, folder):
    with connect(url, folder) as ledger:
        return Counter(attempt.outcome for attempt in history.attempts(ledger))


def stall_on_another_host(project, *words, **environment):
    project.arm("step1")
    project.env = {"PRETEND_HOST": "elsewhere", **environment}
    run = project.start("run", "Step", "--n", 2, *words)
    project.env = {}
    project.wait_at("step1")
    project.disarm("step1")
    project.take_ran()
    return run


@pytest.mark.parametrize(("crash", "workers"), [(False, 1), (True, 2)])
def test_a_restart_fails_no_run_and_repeats_no_task(project, postgres, postgres_url, crash, workers):
    project.pipeline(PIPELINE, f'ledger = "{postgres_url}"')
    first = stall_on_another_host(project, "--workers", workers)
    second = project.start("run", "Step", "--n", 2, stderr=STDOUT)
    wait_until_it_waits(second)
    postgres.restart(crash)
    postgres.stop(crash)
    project.open_gate("step1")
    wait_until(lambda: project.read("step1.txt") == "begun and ended")
    postgres.start()
    results = [project.finish(run) for run in (first, second)]
    assert [result.status for result in results] == [0, 0], results
    assert results[0].ran + results[1].ran == ["Step2"]
    assert outcomes(postgres_url, project.root) == {"ran": 3}


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_connection_may_break_at_every_single_request(relay, relayed_url, tmp_path, monkeypatch, moment):
    monkeypatch.setattr(
        "tidewheel.engine.ledger.postgres.session._LONGEST_BEAT", 3600
    )  # it would shift the count
    with connect(relayed_url, tmp_path, ledger_grace="1d") as ledger:
        ledger.enter("one")
        for number in count(1):
            requests, cut = count(1), []

            def drop(data, requests=requests, number=number, cut=cut):
                if not cut and (next(requests) == number or b"COMMIT" in data):
                    cut.append(data)
                    return moment

            relay.on_request = drop
            ledger.append_journal("one", str(number))
            with ledger.transaction():
                ledger.apply([entry(number)])
                assert len(history.attempts(ledger)) == number
            relay.on_request = lambda data: None
            if b"COMMIT" in cut[0]:
                break
        assert number >= 10
        with connect(relayed_url, tmp_path) as other:
            assert [attempt.name for attempt in history.attempts(other)] == [
                f"one.{n}" for n in range(number, 0, -1)
            ]
            assert other.read_journal("one") == [str(n + 1) for n in range(number)]
        ledger.leave("one", keep_journal=False)


def test_a_run_survives_a_crash_of_the_server_at_each_commit(
    project, postgres, postgres_url, relay, relayed_url
):
    project.pipeline(PIPELINE, f'ledger = "{relayed_url}"')
    commits = count()

    def crash_at_every_other_commit(data):
        if b"COMMIT" in data and next(commits) % 2 == 0:
            postgres.restart(crash=True)

    relay.on_request = crash_at_every_other_commit
    result = project.cli("run", "Step", "--n", 0)
    assert (result.status, result.ran) == (0, ["Step0"]), result.text
    assert next(commits) >= 6
    assert outcomes(postgres_url, project.root) == {"ran": 1}


def test_no_other_writer_gets_in_while_a_transaction_outlasts_a_restart(postgres, postgres_url, tmp_path):
    seen = []

    def write():
        with other.transaction():
            seen.append(sorted(other.marks()))

    with connect(postgres_url, tmp_path) as ledger, connect(postgres_url, tmp_path) as other:
        with ledger.transaction():
            ledger.add_marks([("before", Marked("forced"))])
            postgres.restart(crash=True)
            (rival := threading.Thread(target=write)).start()
            wait_until(
                lambda: (
                    len(postgres.query("SELECT 1 FROM tidewheel.sessions", database=name(postgres_url))) == 2
                )
            )
            ledger.add_marks([("after", Marked("forced"))])
        rival.join()
    assert seen == [["after", "before"]]


def name(url):
    return url.rpartition("/")[2]


def test_a_run_killed_on_another_host_is_rolled_back_after_its_grace(project, postgres, postgres_url):
    project.pipeline(PIPELINE, f'ledger = "{postgres_url}"')
    first = stall_on_another_host(project)
    first.kill()
    second = project.start("run", "Step", "--n", 2, stderr=STDOUT)
    wait_until_it_waits(second)
    postgres.query("UPDATE tidewheel.sessions SET grace = 0", database=name(postgres_url))
    result = project.finish(second)
    assert (result.status, result.ran) == (0, ["Step1", "Step2"])
    assert project.read("step1.txt") == "begun and ended"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_that_is_cut_off_stops_before_another_takes_over(
    project, postgres_url, relay, relayed_url, workers
):
    project.pipeline(PIPELINE, f'ledger = "{postgres_url}"')
    first = stall_on_another_host(
        project, "--workers", workers, TIDEWHEEL_LEDGER=relayed_url, TIDEWHEEL_LEDGER_GRACE="3s"
    )
    relay.is_cut = True
    result = project.finish(first)
    assert (result.status, result.ran) == (1, [])
    assert "cannot be reached" in result.text and "Traceback" not in result.text
    assert project.cli("run", "Step", "--n", 2).ran == ["Step1", "Step2"]
    assert project.read("step1.txt") == "begun and ended"


def test_a_run_that_was_declared_dead_stops_and_touches_nothing(
    project, postgres, postgres_url, relay, relayed_url
):
    project.pipeline(PIPELINE, f'ledger = "{postgres_url}"')
    first = stall_on_another_host(project, TIDEWHEEL_LEDGER=relayed_url)
    relay.is_cut = True
    postgres.query("UPDATE tidewheel.sessions SET grace = 0", database=name(postgres_url))
    assert project.cli("run", "Step", "--n", 1).ran == ["Step1"]
    relay.is_cut = False
    result = project.finish(first)
    assert (result.status, result.ran) == (1, [])
    assert "took it for dead" in result.text
    assert project.read("step1.txt") == "begun and ended"
    assert outcomes(postgres_url, project.root) == {"ran": 2, "killed": 1}


def test_a_transaction_of_one_declared_dead_is_not_committed(postgres, postgres_url, tmp_path):
    refusal = pytest.raises(LedgerError, match="took it for dead")
    with connect(postgres_url, tmp_path) as ledger, refusal, ledger.transaction():
        ledger.apply([entry(1)])
        postgres.query("DELETE FROM tidewheel.sessions", database=name(postgres_url))
    assert outcomes(postgres_url, tmp_path) == {}


def test_sigterm_does_not_wait_for_a_server_that_is_down(project, postgres, postgres_url):
    project.pipeline(PIPELINE, f'ledger = "{postgres_url}"\nledger_grace = "1d"')
    project.arm("step0")
    run = project.start("run", "Step", "--n", 0)
    project.wait_at("step0")
    project.disarm("step0")
    with postgres.down():
        run.terminate()
        assert project.finish(run).status == 143
    assert project.cli("run", "Step", "--n", 0).ran == ["Step0"]


QUICK = """
import os, signal

class Quick(tw.Task):
    n = tw.IntParameter()
    def requires(self):
        return [Quick(self.n - 1)] if self.n else []
    def output(self):
        return tw.LocalTarget(f"quick{self.n}.txt")
    def run(self):
        with open(self.output().path, "w") as f:
            f.write("begun")
            f.flush()
            if os.environ.get("DIE_AT") == str(self.n):
                os.kill(os.getpid(), signal.SIGKILL)
            f.write(" and ended")
"""


def test_a_kill_among_quick_tasks_loses_no_finished_work(project, postgres_url):
    project.pipeline(QUICK, f'ledger = "{postgres_url}"')
    project.env = {"DIE_AT": "150"}
    assert project.cli("run", "Quick", "--n", 199).status == -9
    project.env = {}
    assert "Ran 50 tasks" in project.cli("run", "Quick", "--n", 199).text
    assert project.read("quick150.txt") == "begun and ended"
    assert outcomes(postgres_url, project.root) == {"ran": 200, "killed": 1}
    assert not list((project / ".tidewheel/runs").glob("*.journal"))


def test_only_lines_about_local_files_spare_the_server(relay, relayed_url, tmp_path):
    places = [[f"data/{n}"] for n in range(40)] + [["data/x", "s3://bucket/x"], []]
    intents = [Intent(f"one.{n}", REF, a, ["move"] * len(a), [None] * len(a)) for n, a in enumerate(places)]
    lines, requests = [start_line(intent.name, 1.0) for intent in reversed(intents)], []
    with connect(relayed_url, tmp_path, ledger_schema="shop") as ledger, history.present(ledger, "one"):
        ledger.require_home()
        with ledger.transaction():
            ledger.set_claim("one", Claim(intents, [], {}))
        relay.on_request = requests.append
        for line in lines:
            ledger.append_journal("one", line)
        assert sum(b'"start"' in request for request in requests) == 2
        for folder, seen in ((tmp_path, lines), (tmp_path / "another host", lines[:2])):
            with connect(relayed_url, folder, ledger_schema="shop") as other:
                assert other.read_journal("one") == seen
