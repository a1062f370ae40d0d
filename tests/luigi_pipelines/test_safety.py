"""What tidewheel adds to a Luigi pipeline: held results, torn outputs, the trash and the other commands."""

import signal
import sys

import httpx
import pytest
from support.servers import free_port, serving

CHAIN = """
    import os

    class Rates(luigi.Config):
        tax = luigi.IntParameter(default=10)

    class Source(luigi.ExternalTask):
        def output(self): return luigi.LocalTarget("source.txt")

    class Clean(Step):
        day = luigi.DateParameter()
        def requires(self): return Source()
        def run(self):
            print("cleaning", self.day)
            self.write(f"clean {self.read()} {Rates().tax}")

    class Report(Step):
        day = luigi.DateParameter()
        code_version = luigi.Parameter(default="a parameter, and no setting", significant=False)
        def requires(self): return Clean(self.day)
        def run(self): self.write("report of " + self.read())
"""
REPORT = ("Report", "--day", "2026-03-01")


@pytest.fixture
def chain(flow):
    flow.define(CHAIN)
    flow.write("source.txt", "first")
    assert flow.tw(*REPORT).ran == ["Clean", "Report"]
    return flow


def test_stale_results_are_held_until_a_setting_says_auto(chain):
    chain.write("source.txt", "second")
    done = chain.tw(*REPORT, "--json")
    assert (done.status, done.ran, done.states["Clean"]) == (3, [], "held")
    assert chain.tw(*REPORT, "--check", "exists").status == 0

    chain.write("tidewheel.toml", '[Clean]\nrebuild_policy = "auto"')
    done = chain.tw(*REPORT, "--json")
    assert (done.status, done.ran, done.states["Report"]) == (3, ["Clean"], "held")

    chain.write("tidewheel.toml", 'rebuild_policy = "auto"')
    assert chain.tw(*REPORT).ran == ["Report"]
    assert chain.read("data/Report-2026-03-01") == "report of clean second 10"


def test_changed_code_and_config_values_are_noticed(chain):
    chain.write("luigi.cfg", "[Rates]\ntax = 20\n")
    chain.edit("flow.py", "report of", "summary of")
    done = chain.tw("plan", *REPORT, "--json")
    reasons = {task["family"]: " ".join(task["reasons"]) for task in done.json["tasks"]}
    assert (done.states["Clean"], done.states["Report"]) == ("held", "held")
    assert "Rates.tax" in reasons["Clean"]
    assert "Report.run" in reasons["Report"]


def test_rerun_history_logs_and_restore(chain):
    chain.write("source.txt", "second")
    chain.env["TIDEWHEEL_REPORT__REBUILD_POLICY"] = "auto"
    assert chain.tw("rerun", "Clean", "--day", "2026-03-01").ran == ["Clean", "Report"]
    history = chain.tw("history", "Clean", "--from", "2026-03-01", "--to", "2026-03-05", "--json").json
    assert [(a["params"], a["outcome"]) for a in history["attempts"]] == [({"day": "2026-03-01"}, "ran")] * 2
    assert "cleaning 2026-03-01" in chain.tw("logs", "Clean", "--day", "2026-03-01").stdout
    assert chain.tw("restore", *REPORT).status == 0
    assert chain.read("data/Report-2026-03-01") == "report of clean first 10"


def test_periods_status_and_the_list_of_tasks(chain):
    assert chain.tw("run", "Clean", "--from", "2026-03-01", "--to", "2026-03-02").ran == ["Clean"]
    status = chain.tw("status", "Report", "--from", "2026-03-01", "--to", "2026-03-02", "--json")
    states = [(task["period"], task["state"]) for task in status.json["tasks"]]
    assert states == [("2026-03-01", "done"), ("2026-03-02", "missing")]
    listed = [
        (task["family"], task["kind"], task["grain"]) for task in chain.tw("ls", "--json").json["tasks"]
    ]
    assert listed == [("Source", "external", None), ("Clean", "task", "day"), ("Report", "task", "day")]


def test_the_web_page(chain, needs):
    needs("starlette", "uvicorn", "jinja2", "fast_sugiyama")
    chain.write("source.txt", "second")
    port = free_port()
    command = [sys.executable, "-m", "tidewheel", "serve", "--module", "flow", "--port", port]
    with serving(command, chain / "serve.log", port):
        for path, shown in (
            ("/", "Report"),
            ("/tasks/Clean?p.day=2026-03-01", "Source()"),
            ("/graph/Report?p.day=2026-03-01", "Clean"),
            ("/plan/backfill/Report?from=2026-03-01&to=2026-03-01", "held"),
        ):
            page = httpx.get(f"http://127.0.0.1:{port}{path}", timeout=100, trust_env=False)
            assert (page.status_code, shown in page.text) == (200, True), page.text


@pytest.mark.parametrize("check", ["exists", "fresh"])
def test_what_a_killed_task_left_is_not_trusted(flow, check):
    flow.define("""
        import os

        class Torn(Step):
            def output(self): return [luigi.LocalTarget("data/plain"), luigi.LocalTarget("data/atomic")]
            def run(self):
                with self.output()[1].open("w") as atomic, open("data/plain", "w") as plain:
                    print("half", file=plain, flush=True)
                    if trial("kill"):
                        open("data/atomic", "w").close()
                        os.kill(os.getpid(), 9)
                    print("whole", file=plain)
                ran(self)
    """)
    flow.arm("kill")
    assert flow.tw("Torn").status == -signal.SIGKILL
    assert len(list((flow / "data").glob("atomic-luigi-tmp-*"))) == 1
    flow.disarm("kill")
    assert flow.tw("Torn", "--check", check).ran == ["Torn"]
    assert flow.read("data/plain") == "half\nwhole\n"
    assert sorted(path.name for path in (flow / "data").iterdir()) == ["atomic", "plain"]


def test_a_failure_leaves_nothing_and_a_target_keeps_its_own_exists(flow):
    flow.define("""
        import os

        class NonEmpty(luigi.LocalTarget):
            def exists(self): return super().exists() and os.path.getsize(self.path) > 0

        class Filled(Step):
            def output(self): return NonEmpty("data/filled")
            def run(self): self.write("filled")

        class Fails(Step):
            def requires(self): return Filled()
            def run(self):
                with self.output().temporary_path() as path:
                    open(path, "w").close()
                    open(self.output().path, "w").close()
                    raise OSError("planned")
    """)
    flow.write("data/filled", "")
    done = flow.tw("Fails")
    assert (done.status, done.ran) == (1, ["Filled"])
    assert "flow.py" in done.text
    assert [path.name for path in (flow / "data").iterdir()] == ["filled"]


def test_a_store_of_the_pipelines_own_gets_fingerprints_and_the_trash(flow):
    flow.define("""
        import os
        from luigi.local_target import LocalFileSystem

        class Vault(luigi.target.FileSystem):
            def exists(self, path): return os.path.exists(f"vault/{path}")
            def remove(self, path, recursive=True): os.remove(f"vault/{path}")
            def move(self, path, dest): LocalFileSystem().move(f"vault/{path}", f"vault/{dest}")

        class InVault(luigi.target.FileSystemTarget):
            fs = Vault()
            def open(self, mode="r"):
                return luigi.LocalTarget(f"vault/{self.path}", getattr(self, "format", None)).open(mode)

        class Source(luigi.ExternalTask):
            def output(self): return InVault("source")

        class Copy(Step):
            rebuild_policy = "auto"
            def requires(self): return Source()
            def output(self): return InVault("copy")
            def run(self):
                assert not self.output().exists()
                self.write(self.read())

        class Journal(Step):
            def requires(self): return Copy()
            def output(self): return InVault("journal")
            def complete(self): return False
            def run(self):
                with open("vault/journal", "a") as journal:
                    journal.write(self.read())
                assert not trial("fail")
    """)
    flow.write("vault/source", "one")
    assert flow.tw("Journal").ran == ["Copy"]
    flow.write("vault/source", "two")
    flow.arm("fail")
    assert (flow.tw("Journal").ran, flow.read("vault/journal")) == (["Copy"], "one")
    flow.disarm("fail")
    assert (flow.tw("Journal").ran, flow.read("vault/journal")) == ([], "onetwo")
    assert flow.tw("restore", "Copy").status == 0
    assert flow.read("vault/copy") == "one"


def test_passwords_and_private_values_are_not_stored(flow):
    flow.define("""
        class Load(Step):
            url = luigi.Parameter()
            token = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE)
            def output(self): return luigi.LocalTarget("data/load")
            def run(self): self.write("loaded")
    """)
    flow.write("luigi.cfg", "[Load]\nurl = db://u:hunter2@h/x\ntoken = opensesame\n")
    done = flow.tw("Load", "--json")
    assert done.ran == ["Load"]
    stored = b"".join(path.read_bytes() for path in (flow / ".tidewheel").rglob("*") if path.is_file())
    for secret in ("hunter2", "opensesame"):
        assert secret not in done.text
        assert secret.encode() not in stored


def test_one_printed_command_redoes_a_held_chain(flow):
    flow.define("""
        class Extract(Step):
            day = luigi.DateParameter()
            def run(self): self.write(self.day)

        class Clean(Extract):
            def requires(self): return Extract(self.day)
            def run(self): self.write("clean " + self.read())

        class Revenue(Extract):
            def requires(self): return Clean(self.day)
            def run(self): self.write(self.read())

        class Load(Extract):
            def requires(self): return Revenue(self.day)
            def run(self):
                with open("table", "a") as table:
                    table.write(self.read())
                self.write("done")

        class Daily(luigi.WrapperTask):
            day = luigi.DateParameter()
            def requires(self): return Load(self.day)
    """)
    days = ("Daily", "--from", "2026-03-01", "--to", "2026-03-03")
    flow.tw("run", *days)
    flow.edit("flow.py", '"clean "', '"cleaner "')
    held = flow.tw("run", *days)
    assert "held: Clean(day=2026-03-01) and 2 more" in held.stdout and "(it is a Luigi class)" in held.stdout
    assert "held next, such as Revenue, Load:" in held.stdout
    done = flow.cli(*held.advice[-1])
    assert (done.status, sorted(done.ran)) == (0, sorted(["Clean", "Revenue", "Load"] * 3))
    lines = flow.tw("plan", *days, "--all").stdout.splitlines()
    assert sum(line.startswith("fresh") for line in lines) == 12 and "all fresh (12 tasks)" in lines[-1]
