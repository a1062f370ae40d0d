"""What Luigi's worker does for a task, done by ours."""

import pytest


def test_workers_resources_and_status_callbacks(flow):
    flow.define("""
        import logging, os, time

        class Meet(Step):
            n = luigi.IntParameter()
            resources = {"seats": 1}
            def run(self):
                gate(f"meet{self.n}")
                self.write(os.getpid())

        class Alone(Step):
            n = luigi.IntParameter()
            def process_resources(self): return {"unlisted": 1}
            def run(self):
                os.mkdir("inside")
                time.sleep(0.05)
                os.rmdir("inside")
                self.write("")

        class All(Step):
            accepts_messages = True
            def requires(self): return [Meet(0), Meet(1), *map(Alone, range(3))]
            def run(self):
                self.set_status_message("half way")
                self.set_progress_percentage(50)
                self.set_tracking_url("http://jobs.example/7")
                self.decrease_running_resources({})
                assert self.scheduler_messages.empty()
                logging.getLogger("luigi-interface").info("told the logger")
                self.write("all")
            def on_success(self): return f"callback is {self.set_status_message}"
    """)
    flow.write("luigi.cfg", "[core]\nworkers = 2\n[resources]\nseats = 2\n")
    process = flow.start("--module", "flow", "All")
    for name in ("meet0", "meet1"):
        flow.wait_at(name)
    for name in ("meet0", "meet1"):
        flow.open_gate(name)
    done = flow.finish(process)
    assert done.status == 0, done.text
    assert flow.read("data/Meet-0") != flow.read("data/Meet-1")
    log = flow.tw("logs", "All", "--json").stdout
    for said in ("half way", "http://jobs.example/7", "told the logger", "callback is None"):
        assert said in log


def test_retry_count_is_the_number_of_attempts_and_timeouts_stop_a_task(flow):
    flow.define("""
        import time

        class Flaky(Step):
            retry_count = 3
            def run(self):
                ran(self)
                raise OSError("planned")

        class Once(Flaky):
            retry_count = None

        class Slow(Step):
            worker_timeout = 0.3
            def run(self):
                with self.output().open("w"):
                    time.sleep(100)

        Slow.event_handler(luigi.Event.TIMEOUT)(lambda task, message: ran("timed out"))

        class All(luigi.WrapperTask):
            def requires(self): return [Flaky(), Once(), Slow()]
    """)
    flow.write("tidewheel.toml", "retry_delay = 0")
    done = flow.tw("All")
    assert (done.status, sorted(done.ran)) == (1, ["Flaky"] * 3 + ["Once", "timed out"])
    assert list((flow / "data").glob("*")) == []

    (flow / "tidewheel.toml").unlink()
    flow.write("luigi.cfg", "[scheduler]\nretry_count = 2\nretry_delay = 0\n")
    assert flow.tw("Once").ran == ["Once"]
    assert flow.tw("Once", "--worker-keep-alive").ran == ["Once"] * 2


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_mixed_graph_in_workers(flow, start_method):
    flow.define("""
        import threading, tidewheel as tw

        class Style(luigi.Config):
            word = luigi.Parameter(default="plain")

        class Leaf(Step):
            n = luigi.IntParameter()
            day = luigi.DateParameter(default=None, significant=False)
            key = luigi.Parameter(default="", significant=False, visibility=luigi.parameter.ParameterVisibility.PRIVATE)
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.lock = threading.Lock()
            def run(self): self.write(f"{Style().word} {self.key} {self.day}")

        class Ours(tw.Task):
            def requires(self): return Leaf(1, key="one")
            def output(self): return tw.LocalTarget("data/ours")
            def run(self):
                other = yield Leaf(2, key="two")
                with self.output().open("w") as out:
                    out.write(f"{self.input().open().read()}, {other.open().read()}")

        class Yielded(Ours):
            def output(self): return luigi.LocalTarget("data/yielded")

        class Top(Step):
            def requires(self): return {"ours": [Ours()]}
            def run(self):
                yielded, _ = yield [Yielded(), luigi.task.externalize(Leaf(7))]
                self.write(self.input()["ours"][0].open().read() + "; " + yielded.path)
    """)
    flow.write("data/Leaf-7", "made elsewhere")
    flow.env["TIDEWHEEL_START_METHOD"] = start_method
    done = flow.tw("run", "Top", "--workers", 2, "--Style-word", "bold")
    assert done.status == 0, done.text
    assert flow.read("data/Top") == "bold one None, bold two None; data/yielded"
    again = flow.tw("run", "Top", "--Style-word", "bold")
    assert (again.status, again.ran) == (0, []), again.text


def test_build_and_run_from_a_program(flow):
    flow.define("""
        import tidewheel as tw
        from luigi.mock import MockTarget

        def local_classes():
            class Inner(Step):
                def run(self): self.write("inner")
            class Outer(Step):
                def run(self): self.write((yield Inner()).open().read())
            return Outer

        class InMemory(Step):
            n = luigi.IntParameter(default=1)
            def output(self): return MockTarget(f"m{self.n}")
            def run(self):
                self.state = "kept"
                self.write(f"text {self.n}")

        assert tw.build([local_classes()()], workers=2, local_scheduler=True)
        import multiprocessing
        multiprocessing.set_start_method("fork", force=True)  # for the manager of Luigi's MockTarget
        result = tw.build([InMemory(1), InMemory(10)], detailed_summary=True)
        assert result.ran == [InMemory(1), InMemory(10)] and InMemory(1).state == "kept"
        assert tw.run(["--InMemory-n", "5", "--local-scheduler", "--no-lock"], main_task_cls=InMemory)
        assert InMemory().n == 1

        from tidewheel.cli import execute
        assert execute(["rerun", "InMemory", "--n", "1"]) == 0
        assert dict(MockTarget.fs.get_all_data()) == {f"m{n}": b"text %d" % n for n in (1, 5, 10)}

        InMemory.late = luigi.IntParameter(default=3)
        InMemory.late.__set_name__(InMemory, "late")
        assert InMemory(2).late == 3
    """)
    done = flow.python("flow.py")
    assert done.status == 0, done.text
    assert flow.read("data/Outer") == "inner"


def test_mistakes_are_named(flow):
    flow.define("""
        import luigi.util, tidewheel as tw

        class Uninitialised(Step):
            def __init__(self): pass
        class NamesAClass(Step):
            def requires(self): return Step
        class Ours(tw.Task):
            n = tw.IntParameter(default=1)
        @luigi.util.inherits(Ours)
        class Crossed(Step): pass

        for make in (Uninitialised, NamesAClass, Crossed):
            print(tw.build([make()], detailed_summary=True).summary_text)
        tw.requires(Step)
    """)
    text = flow.python("flow.py").text
    for said in ("super().__init__()", "Step is a class", "'n' is tidewheel's", "Step is a task of Luigi's"):
        assert said in text


def test_luigi_is_not_imported_unless_the_pipeline_imports_it(flow):
    flow.pipeline("""
        import sys
        class Own(tw.Task):
            n = tw.IntParameter()
            def run(self):
                ran(f"{self.n} {[m for m in sys.modules if m == 'luigi' or 'luigi_adapter' in m]}")
    """)
    flow.write("luigi.cfg", "[Own]\nn = 4\n")
    assert flow.cli("Own", "--local-scheduler", "--workers", 2).ran == ["4 []"]


def test_luigi_may_first_be_imported_inside_requires(flow):
    flow.define("class Late(Step):\n    def run(self): self.write('late')")
    flow.pipeline("""
        class Own(tw.WrapperTask):
            def requires(self):
                from flow import Late
                return Late()
    """)
    assert flow.cli("run", "Own").ran == ["Late"]
