"""What the commands and `build` show."""

import os
import re
import shlex
from contextlib import suppress

import pytest

import tidewheel as tw

NOISY = """
    import logging
    logging.basicConfig(level="INFO")
    print("imported")
    class Noisy(Step):
        token = tw.SecretParameter(default="")
        url = tw.Parameter(default="")
        def text(self):
            print("printed", self.token, self.url)
            logging.info("logged %s", self.token)
            subprocess.run([sys.executable, "-c", f"print('from a child {self.token}')"])
            self.set_status_message(f"half way {self.token}")
            if trial("fail"):
                raise ValueError(f"refused {self.token} {self.url}")
            return "written"
"""


@pytest.mark.parametrize("options", [[], ["--workers", 2]])
def test_json_is_alone_on_standard_output_and_the_log_has_everything(steps, options):
    steps.steps(NOISY)
    steps.arm("fail")
    result = steps.cli("run", "Noisy", "--json", *options)
    (task,) = result.json["tasks"]
    assert (task["family"], task["params"], task["state"]) == ("Noisy", {"url": ""}, "failed")
    assert task["reasons"][0].startswith("ValueError: refused")
    assert re.search(r"(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d Noisy\(url=\): half way", result.stderr)
    log = steps.cli("logs", "Noisy").stdout
    for line in ("printed", "logged", "from a child", "in text\n"):
        assert line in log and line in result.stderr


@pytest.mark.parametrize("options", [[], ["--workers", 2]])
def test_secrets_are_written_nowhere(steps, options):
    steps.steps(NOISY)
    words = ["Noisy", "--token", "hunter2-token", "--url", "postgresql://ann:hunter2-pw@db/shop", *options]
    steps.arm("fail")
    texts = [steps.cli("run", *words).text]
    steps.disarm("fail")
    texts += [steps.cli("run", *words, "--json").text, steps.cli("history").text, steps.cli("logs").text]
    texts += [
        path.read_text(errors="replace") for path in (steps / ".tidewheel").rglob("*") if path.is_file()
    ]
    assert "postgresql://ann:***@db/shop" in texts[0]
    assert [text for text in texts if "hunter2" in text] == []


def test_secret_in_a_path_is_refused(steps):
    steps.steps("""
        class Leaky(Step):
            token = tw.SecretParameter()
            def output(self):
                return tw.LocalTarget(f"data/{self.token}.txt")
    """)
    result = steps.cli("run", "Leaky", "--token", "hunter2-token")
    assert (result.status, result.ran) == (1, []) and "hunter2" not in result.text


def test_history_tells_what_ran_and_what_did_not(chain):
    chain.cli("run", "Export")
    history = chain.cli("history", "--json").json
    assert [run["summary"]["counts"] for run in history["runs"]] == [{"fresh": 3}, {"ran": 3}]
    assert [attempt["family"] for attempt in history["attempts"]] == ["Export", "Parse", "Fetch"]
    assert len(chain.cli("history", "Parse", "--json").json["attempts"]) == 1
    assert "Parse(): data/parse.txt is missing" in chain.cli("history", "--since", "1h").stdout


def test_log_of_a_killed_attempt_is_kept(steps):
    steps.steps("""
        class Dies(Step):
            def text(self):
                print("last words")
                os.kill(os.getpid(), signal.SIGKILL)
    """)
    steps.cli("run", "Dies")
    assert "did not finish" in steps.cli("plan", "Dies").stdout
    log = steps.cli("logs", "Dies", "--json").json
    assert (log["outcome"], log["log"]) == ("killed", "last words\n")


def test_plan_names_what_changed(chain):
    assert "as they were" in chain.cli("plan", "Export", "--all").stdout
    chain.edit("pipeline.py", '"v1:"', '"v2:"')
    lines = chain.cli("plan", "Export").stdout.splitlines()
    assert lines[:2] == [
        "will run Parse(): its code changed (pipeline.Parse.text)",
        "may run  Export(): Parse() will run first",
    ]


def test_flags_and_their_order(steps):
    steps.steps(
        """
        class Flags(Step):
            strict = tw.BoolParameter(default=True)
            loud = tw.BoolParameter()
            workers = tw.Parameter(default="")
            page_size = tw.IntParameter(default=1)
        """,
        "[Flags]\npage_size = 2",
    )

    def params(*words):
        return steps.cli("plan", "Flags", "--json", *words).json["tasks"][0]["params"]

    assert params() == {"strict": "True", "loud": "False", "workers": "", "page_size": "2"}
    assert params("--no-strict", "--loud", "--workers", "us", "--Flags-page-size=3") == (
        {"strict": "False", "loud": "True", "workers": "us", "page_size": "3"}
    )
    assert params("--strict", "false", "--page-size", "-4", "--Flags-page-size", "3")["page_size"] == "-4"
    assert "--page-size" in steps.cli("run", "Flags", "--help").stdout


def test_command_works_from_any_folder_of_the_project(chain):
    assert "all fresh" in chain.cli("run", "Export", cwd=chain / "data").stdout


def test_suggested_command_works(steps):
    steps.steps("""
        class Raw(Step):
            day = tw.DateParameter()
            site = tw.Parameter()
            def output(self):
                return tw.LocalTarget(f"data/{self.day}.txt")
        @tw.requires(Raw)
        class Use(Step):
            def output(self):
                return tw.LocalTarget(f"used/{self.day}.txt")
    """)
    words = ["run", "Use", "--site", "a b;c", "--from", "2026-03-01", "--to", "2026-03-03"]
    steps.cli(*words)
    for path in (steps / "data").iterdir():
        path.unlink()
    suggested = shlex.split(steps.cli(*words).stdout.partition("To redo: tidewheel")[2])
    assert steps.cli(*suggested).ran == ["Raw"] * 3


def test_suggested_command_works_after_luigis_command_line(steps):
    steps.steps(NOISY)
    steps.arm("fail")
    summary = steps.cli("--module", "pipeline", "Noisy", "--local-scheduler").stdout
    assert "ValueError" in steps.cli(*shlex.split(summary.partition("traceback: tidewheel")[2])).stdout


def test_script_can_run_its_own_command_line(steps):
    steps.chain('if __name__ == "__main__":\n    sys.exit(not tw.run())')
    result = steps.python("pipeline.py", "Export", "--local-scheduler", cwd=steps.root)
    assert (result.status, result.ran) == (0, ["Fetch", "Parse", "Export"])


class Seed(tw.ExternalTask):
    def output(self):
        return tw.LocalTarget("seed")


@tw.requires(Seed)
class InProcess(tw.Task):
    def output(self):
        return tw.LocalTarget("pid")

    def run(self):
        self.pid = os.getpid()
        os.mkdir("elsewhere")
        self.output().write_json(1 / int(self.input().open().read()))
        os.chdir("elsewhere")


def test_build_tells_how_it_went(tmp_path):
    task = InProcess()
    waiting = tw.build([task], detailed_summary=True, local_scheduler=True)
    assert not waiting and (waiting.status, waiting.waiting) == (
        tw.LuigiStatusCode.MISSING_EXT,
        [Seed(), task],
    )
    (tmp_path / "seed").write_text("0")
    failed = tw.build([task], detailed_summary=True)
    assert (failed.status, failed.failed) == (tw.LuigiStatusCode.FAILED, [task])
    assert "ZeroDivisionError" in failed.summary_text
    (tmp_path / "elsewhere").rmdir()
    (tmp_path / "seed").write_text("1")
    done = tw.build([task], detailed_summary=True)
    assert done and (done.ran, done.fresh, task.pid, os.getcwd()) == (
        [task],
        [Seed()],
        os.getpid(),
        str(tmp_path),
    )
    assert tw.build([task]) is True


def test_debugger_works_with_one_worker(steps):
    steps.steps("""
        class Stops(Step):
            def text(self):
                answer = 42
                breakpoint()
                return "written"
    """)
    run = steps.start("run", "Stops", stdin=-1)
    assert "(Pdb) 43" in run.communicate("p answer + 1\nc\n")[0] and run.returncode == 0


def test_secret_inside_another_value_reaches_no_id_or_address(steps):
    steps.steps("""
        class Api(tw.Config):
            key = tw.SecretParameter()
        class Remote(tw.Target):
            def exists(self):
                return True
            def address(self):
                return f"api://host/?key={Api().key}"
        class Get(tw.ExternalTask):
            auth = tw.Parameter()
            def output(self):
                return Remote()
        class Top(Step):
            def requires(self):
                return Get(f"Bearer {Api().key}")
            def text(self):
                return "written"
        class Leaky(Step):
            def output(self):
                return tw.LocalTarget(Api().key)
    """)
    steps.env["TIDEWHEEL_API__KEY"] = "hunter2hunter2"
    result, refused = steps.cli("run", "Top", "--json"), steps.cli("run", "Leaky", "--json")
    stored = (steps / ".tidewheel/ledger.sqlite").read_text(errors="replace")
    assert (result.status, refused.status) == (0, 1) and "hunter" not in result.text + refused.text + stored


def test_builds_in_several_threads_keep_their_own_settings(steps):
    steps.steps("""
        import threading
        from tidewheel._core.settings import current_settings
        everyone = threading.Barrier(3)
        class Item(tw.Task):
            n = tw.IntParameter()
            def run(self):
                everyone.wait(60)
                ran(f"{self.n}:{current_settings().retry_count}")
        threads = [threading.Thread(target=tw.build, args=[[Item(n)]], kwargs={"retry_count": n}) for n in (1, 2, 3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        print("afterwards", current_settings().retry_count)
    """)
    result = steps.python("pipeline.py")
    assert (sorted(result.ran), result.stdout) == (["1:1", "2:2", "3:3"], "afterwards 0\n")


def test_complete_can_be_replaced_on_an_instance(monkeypatch):
    monkeypatch.setattr(InProcess(), "complete", lambda: True)
    assert tw.build([InProcess()], detailed_summary=True).fresh == [InProcess()]


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_terminal_gets_a_bar_that_a_tasks_output_erases(steps):
    steps.steps(NOISY)
    steps.env["TERM"] = "xterm"
    screen, terminal = os.openpty()
    run = steps.start("run", "Noisy", stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert run.wait() == 0 and b"0 of 1\r\x1b[Kprinted" in shown
    assert "\x1b" not in steps.cli("logs", "Noisy", "--json").json["log"]


SHOPS = """
class Orders(tw.TaskDay):
    shop = tw.Parameter()

    def run(self):
        self.output().write_json(self.shop)
"""


def test_history_finds_values_and_periods_behind_many_later_attempts(quick):
    quick.pipeline(SHOPS)
    quick.cli("run", "Orders", "--shop", "a", "--from", "2026-09-01", "--to", "2026-09-03")
    quick.cli("run", "Orders", "--shop", "b", "--from", "2026-07-01", "--to", "2026-09-30")

    def found(*words):
        attempts = quick.cli("history", "Orders", *words, "--json").json["attempts"]
        return [f"{one['params']['shop']} {one['params']['date_value']}" for one in attempts]

    assert found("--shop", "a", "--limit", 2) == ["a 2026-09-03", "a 2026-09-02"]
    assert found("--date", "2026-09-02") == ["b 2026-09-02", "a 2026-09-02"]
    assert found("--date", "2026-07-01", "--and", "--shop", "a")[:2] == ["b 2026-07-01", "a 2026-09-03"]
    assert found("--shop", "c") == []


LATEST = """
class Raw(tw.Task):
    n = tw.IntParameter()

    def output(self):
        return tw.LocalTarget(f"raw{self.n}.json")

    def run(self):
        self.output().write_json(self.n)

@tw.requires(Raw)
class Latest(tw.Task):
    def output(self):
        return tw.LocalTarget("latest.json")

    def run(self):
        self.output().write_json(self.input().read_json())
"""


def test_downstream_leaves_out_a_dependant_whose_path_another_task_has_written_since(quick):
    quick.pipeline(LATEST)
    assert quick.cli("run", "Latest", "--n", 1).status == 0
    assert quick.cli("rerun", "Latest", "--n", 2, "--with-missing").status == 0
    for n, families in ((1, ["Raw"]), (2, ["Raw", "Latest"])):
        tasks = quick.cli("clean", "Raw", "--n", n, "--downstream", "--json").json["tasks"]
        assert [task["family"] for task in tasks] == families
