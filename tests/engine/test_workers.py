"""Processes, threads, priorities, resources, retries, timeouts and batches."""

import signal
import sys

import pytest
from support.project import wait_until

import tidewheel as tw
from tidewheel import clock

MANY = """
    import time
    class Item(Step):
        n = tw.IntParameter()
        def output(self):
            return tw.LocalTarget(f"data/{self.n}.txt")
        def text(self):
            return f"pid {os.getpid()}"
    class All(tw.WrapperTask):
        def requires(self):
            return [Work(n) for n in range(COUNT)]
    def meet(task, count):
        open(f"here-{task.n}", "w").close()
        deadline = time.monotonic() + 60
        while not all(os.path.exists(f"here-{n}") for n in range(count)):
            assert time.monotonic() < deadline
            time.sleep(0.005)
"""
METHODS = ["spawn"] if sys.platform == "win32" else ["fork", "spawn"]


def many(steps, count, work, settings=""):
    from textwrap import dedent

    steps.steps(dedent(MANY).replace("COUNT", str(count)) + dedent(work), settings)


def outputs(steps):
    return [path.read_text() for path in sorted((steps / "data").iterdir())]


@pytest.mark.parametrize("method", METHODS)
def test_workers_are_long_lived_and_see_flags(steps, method):
    work = """
        class Site(tw.Config):
            name = tw.Parameter()
        class Work(Item):
            def text(self):
                meet(self, 2)
                return super().text() + Site().name
    """
    many(steps, 40, work, f'start_method = "{method}"')
    assert len(steps.cli("run", "All", "--workers", 2, "--Site-name", "north").ran) == 40
    assert len(set(outputs(steps))) == 2 and outputs(steps)[0].endswith("north")
    assert steps.cli("run", "All", "--Site-name", "north").ran == []


def test_classes_made_in_a_function_run_in_forked_workers():
    class Inner(tw.Task):
        def output(self):
            return tw.LocalTarget("inner")

        def run(self):
            self.output().write_json("inner")

    class Outer(tw.Task):
        def run(self):
            assert (yield Inner()).read_json() == "inner"

    assert tw.build([Outer()], workers=2, start_method="fork")


@pytest.mark.parametrize("how", ['run_in = "thread"\n    def', "async def"])
def test_io_tasks_overlap_in_one_process_with_their_own_logs(steps, how):
    body = '(self):\n        meet(self, 8)\n        print("I am", self.n)\n        super().run()\n'
    many(steps, 8, f"class Work(Item):\n    {how} run{body}")
    assert steps.cli("run", "All").status == 0
    assert len(set(outputs(steps))) == 1
    assert steps.cli("logs", "Work", "--n", 5, "--json").json["log"] == "I am 5\n"


def test_priority_is_passed_to_requirements(steps):
    steps.chain("""
        class Other(Step):
            priority = 5
        class Last(Step):
            priority = -1
        Export.priority = 10
        @tw.requires(Last, Other, Export)
        class All(tw.WrapperTask):
            pass
    """)
    assert steps.cli("run", "All").ran == ["Fetch", "Parse", "Export", "Other", "Last"]


def test_resource_is_never_overdrawn_across_workers_and_runs(steps):
    work = """
        class Work(Item):
            resources = {"db": 2}
            def text(self):
                os.mkdir("in-use")
                time.sleep(0.01)
                os.rmdir("in-use")
                return "written"
        class Others(tw.WrapperTask):
            def requires(self):
                return [Work(n) for n in range(100, 115)]
    """
    many(steps, 15, work, "workers = 2\n[resources]\ndb = 3")
    runs = [steps.start("run", "All"), steps.start("run", "Others")]
    assert [steps.finish(run).status for run in runs] == [0, 0]
    assert len(outputs(steps)) == 30


@pytest.fixture
def slept(monkeypatch):
    """A clock that only sleeping moves."""
    sleeps = []
    monkeypatch.setattr(clock, "monotonic", lambda: sum(sleeps))
    monkeypatch.setattr(clock, "sleep", sleeps.append)
    return sleeps


@pytest.mark.parametrize(("failures", "status"), [(3, "SUCCESS_WITH_RETRY"), (4, "FAILED")])
def test_retries_back_off_inside_the_run(slept, failures, status):
    attempts = []

    class Flaky(tw.Task):
        retry_count, retry_delay = 3, 10

        def run(self):
            attempts.append(1)
            assert len(attempts) > failures

    assert tw.build([Flaky()], detailed_summary=True).status.name == status
    assert (len(attempts), slept) == (4, [10, 20, 40])


@pytest.mark.parametrize(("arrives", "status"), [(600, "SUCCESS"), (4000, "MISSING_EXT")])
def test_late_external_data_is_awaited_up_to_the_deadline(slept, arrives, status):
    class Late(tw.ExternalTask):
        def complete(self):
            return sum(slept) >= arrives

    @tw.requires(Late)
    class Use(tw.Task):
        pass

    assert tw.build([Use()], wait="1h", detailed_summary=True).status.name == status
    assert sum(slept) == min(arrives, 3600)


def test_fail_fast_starts_nothing_more(steps):
    many(steps, 5, "class Work(Item):\n    def text(self):\n        return f'{1 / (self.n - 1)}'")
    result = steps.cli("run", "All", "--fail-fast", "--json")
    assert (result.status, len(result.ran)) == (1, 2)
    assert result.json["counts"] == {"ran": 1, "failed": 1, "blocked": 3}


def test_batch_runs_once_for_all_its_members(steps):
    work = """
        class Work(Item):
            n = tw.Parameter(batch_method=lambda values: "+".join(map(str, values)))
            max_batch_size = 3
            def run(self):
                ran(f"{self.n}")
                for n in str(self.n).split("+"):
                    Work(n).output().write_json(n)
    """
    many(steps, 5, work)
    assert steps.cli("run", "All").ran == ["0+1+2", "3+4"]
    assert steps.cli("run", "All").ran == []


DYING = """
    @tw.Task.event_handler(tw.Event.PROCESS_FAILURE)
    def died(task, message):
        ran("died")
    class Work(Item):
        def run(self):
            if self.n == 1:
                unpublished = self.output().open("w")
                open(self.output().path, "w").write("torn")
                DIE
            super().run()
"""


@pytest.mark.parametrize(
    ("die", "cause"),
    [
        ("import ctypes; ctypes.string_at(0)", "signal SIGSEGV"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal SIGKILL"),
        ("os._exit(0)", "exit status 0"),
    ],
)
def test_the_others_finish_when_a_worker_dies(steps, die, cause):
    many(steps, 6, DYING.replace("DIE", die))
    result = steps.cli("run", "All", "--workers", 2)
    assert (result.status, result.ran.count("died"), len(outputs(steps))) == (1, 1, 5)
    assert cause in result.stdout


STUBBORN = """
    CHILD = "import os, probe; open('child.pid', 'w').write(str(os.getpid())); probe.gate('child')"
    class Stubborn(Step):
        def run(self):
            if trial("ignore"):
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            with self.output().open("w") as file:
                open(self.output().path, "w").write("torn")
                subprocess.run(f'"{sys.executable}" -c "{CHILD}"; true', shell=True)
                gate("task")
"""


def is_gone(project):
    import psutil

    try:
        return psutil.Process(int(project.read("child.pid"))).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_timeout_escalates_for_a_task_that_ignores_sigterm(steps):
    steps.chain(STUBBORN + "    Stubborn.worker_timeout = 1\n")
    steps.arm("ignore")
    result = steps.cli("run", "Stubborn")
    assert result.status == 1 and "stopped after 1 s" in result.stdout
    assert outputs(steps) == []


@pytest.mark.parametrize(
    ("number", "workers", "ignoring"),
    [
        (signal.SIGINT, 1, False),
        (signal.SIGTERM, 1, False),
        (signal.SIGINT, 2, False),
        (signal.SIGTERM, 2, True),
    ],
)
def test_interrupt_ends_everything_and_keeps_finished_work(steps, number, workers, ignoring):
    steps.chain(STUBBORN + "    Stubborn.requires = lambda self: Fetch()\n")
    if ignoring:
        steps.arm("ignore")
    run = steps.start(
        "run", "Stubborn", "--workers", workers, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    )
    steps.wait_at("child")
    run.send_signal(number)
    result = steps.finish(run)
    assert result.status == 128 + number and "Traceback" not in result.stderr
    wait_until(lambda: is_gone(steps))
    assert outputs(steps) == ["Fetch()"]
    assert [a["outcome"] for a in steps.cli("history", "--json").json["attempts"]] == ["interrupted", "ran"]


@pytest.mark.parametrize("method", METHODS)
def test_workers_do_not_outlive_a_killed_parent(steps, method):
    steps.chain(STUBBORN, f'workers = 2\nstart_method = "{method}"')
    run = steps.start("run", "Stubborn")
    steps.wait_at("child")
    run.kill()
    steps.finish(run)
    wait_until(lambda: is_gone(steps))
    assert steps.cli("run", "Fetch").status == 0
    assert outputs(steps) == ["Fetch()"]


def test_interrupted_thread_publishes_nothing(steps):
    many(steps, 1, "class Work(Item):\n    run_in = 'thread'\n    def text(self):\n        gate('thread')")
    run = steps.start("run", "All")
    steps.wait_at("thread")
    run.terminate()
    assert steps.finish(run).status == 143
    steps.cli("gc")
    assert outputs(steps) == []


def test_batch_must_write_something_and_rebuilds_run_alone(steps):
    work = """
        class Base(Step):
            pass
        class Work(Item):
            n = tw.IntParameter(batch_method=max)
            code_version = "1"
            def requires(self):
                return Base()
            def run(self):
                if not trial("idle"):
                    super().run()
    """
    many(steps, 3, work)
    steps.arm("idle")
    assert "without writing its outputs" in steps.cli("run", "All").stdout
    steps.disarm("idle")
    assert [steps.cli("run", "All").ran for _ in range(3)] == [["Work"]] * 3
    steps.edit("pipeline.py", 'code_version = "1"', 'code_version = "2"')
    assert steps.cli("run", "All").ran == ["Work"] * 3 and len(outputs(steps)) == 4


@pytest.mark.parametrize("workers", [1, 2])
def test_idle_orphan_of_a_killed_task_blocks_nothing(steps, workers):
    steps.steps("""
        class Forks(Step):
            def text(self):
                if trial("die"):
                    if not os.fork():
                        os.closerange(1, 3)
                        gate("orphan")
                        os._exit(0)
                    os.kill(os.getpid(), signal.SIGKILL)
                return "written"
    """)
    steps.arm("die")
    assert steps.start("run", "Forks", "--workers", workers).wait() != 0
    steps.disarm("die")
    assert steps.cli("run", "Forks").status == 0
    steps.open_gate("orphan")


def test_timeout_does_not_count_a_spawned_workers_imports(steps):
    source = """
        import multiprocessing, time
        time.sleep(1.2 if multiprocessing.parent_process() else 0)
        class Quick(Step):
            worker_timeout = 1
    """
    steps.steps(source, 'start_method = "spawn"')
    assert steps.cli("run", "Quick").status == 0


def test_task_may_terminate_its_own_children(steps):
    steps.steps("""
        import multiprocessing
        class Pooled(Step):
            def text(self):
                child = multiprocessing.get_context("fork").Process(target=gate, args=["child"])
                child.start()
                while not os.path.exists("child.reached"):
                    pass
                child.terminate()
                child.join()
                return "written"
    """)
    result = steps.cli("run", "Pooled")
    assert result.status == 0 and "Traceback" not in result.stderr


@pytest.mark.parametrize(("always_run", "succeeds"), [(True, True), (False, False)])
def test_complete_that_stays_false_is_a_failure_unless_it_is_a_constant(always_run, succeeds):
    loaded = []

    class Load(tw.Task):
        complete = (lambda self: False) if always_run else (lambda self: loaded != [])

        def output(self):
            return tw.LocalTarget("loaded")

        def run(self):
            self.output().write_json(1)

    assert tw.build([Load()]) is succeeds


MANY_QUICK = """
    class Quick(tw.Task):
        n = tw.IntParameter()
        def output(self):
            return tw.LocalTarget(f"out/{self.n}")
        def run(self):
            ran(str(self.n))
            if self.n == 400 and trial("slow"):
                gate("slow")
            if self.n == 400 and trial("die"):
                os._exit(1)
            self.output().write_json(self.n)
    class All(tw.WrapperTask):
        def requires(self):
            return [Quick(n) for n in range(600)]
"""


def test_quick_tasks_do_not_wait_behind_one_that_turns_out_slow(steps):
    steps.steps(MANY_QUICK)
    steps.arm("slow")
    run = steps.start("run", "All", "--workers", 2, "--quiet")
    steps.wait_at("slow")
    wait_until(lambda: len(list((steps / "out").glob("[0-9]*"))) == 599)
    steps.open_gate("slow")
    ended = steps.finish(run)
    assert (ended.status, sorted(map(int, ended.ran))) == (0, list(range(600)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dying_worker_fails_only_the_quick_task_that_it_had_begun(steps, method):
    steps.steps(MANY_QUICK)
    steps.arm("die")
    steps.env["TIDEWHEEL_START_METHOD"] = method
    ended = steps.cli("run", "All", "--workers", 2, "--json")
    assert [task["params"] for task in ended.json["tasks"] if task["state"] == "failed"] == [{"n": "400"}]
    assert sorted(map(int, ended.ran)) == list(range(600))


def test_side_effect_among_quick_tasks_is_on_record_before_the_next(steps):
    effect = """if self.n >= 400:
                print(self.n, file=open("alerts", "a"))
            if self.n == 420 and trial("kill"):
                os.kill(os.getppid(), signal.SIGKILL)
            if self.n == 400 and trial("die"):"""
    steps.steps(MANY_QUICK.replace('if self.n == 400 and trial("die"):', effect))
    steps.arm("kill")
    steps.cli("run", "All", "--workers", 2)
    steps.disarm("kill")
    assert steps.cli("run", "All", "--workers", 2).status == 0
    assert 200 <= len(steps.read("alerts").split()) <= 202  # those that were running
