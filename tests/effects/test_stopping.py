"""A guarded rebuild ends as stopped, however its code goes about having the effect."""

import pytest

TOP = """
    import asyncio, concurrent.futures as futures, multiprocessing, multiprocessing.pool, queue, traceback

    def mail(*_):
        subprocess.run("TOKEN=hunter2 echo sent >> outbox", shell=True)

    def note(*_):
        with open("outbox", "a") as outbox:
            outbox.write("sent\\n")

    def square(n):
        return n * n

    def wait_for_a_thread():
        done = queue.Queue()
        threading.Thread(target=lambda: done.put(mail())).start()
        done.get()

    KEPT = futures.ThreadPoolExecutor(1)
    if not multiprocessing.parent_process():
        KEPT.submit(int).result()
"""
WAYS = {
    "Plain": "mail()",
    "System": 'os.system("echo sent >> outbox")',
    "CatchesException": "try: mail()\nexcept Exception: traceback.print_exc()",
    "CatchesEverything": "try: mail()\nexcept BaseException: traceback.print_exc()",
    "RaisesAnother": "try: mail()\nexcept BaseException as error: raise ValueError from error",
    "RetriesForEver": """
        def inner():
            while True:
                try:
                    return mail()
                except:
                    pass
        while True:
            try:
                return inner()
            except:
                pass
    """,
    "OnSuccess": "def on_success(self):\n    ACTS and mail()",
    "Thread": "thread = threading.Thread(target=mail); thread.start(); thread.join()",
    "ThreadLeftToIt": "threading.Timer(0.05, mail).start()",
    "WaitsForThread": "wait_for_a_thread()",
    "KeptPool": "KEPT.submit(mail).exception()",
    "KeptPoolLeftToIt": "KEPT.map(lambda _: time.sleep(0.05) or mail(), [1])",
    "Callback": "KEPT.submit(time.sleep, 0.05).add_done_callback(mail)",
    "ThreadPool": "multiprocessing.pool.ThreadPool(2).map(mail, [1])",
    "Async": """
        async def run(self):
            if ACTS:
                asyncio.get_running_loop().call_soon(mail)
                await asyncio.gather(asyncio.to_thread(int), return_exceptions=True)
            self.act = int
            super().run()
    """,
    "Yields": """
        def run(self):
            try:
                ACTS and mail()
            except BaseException:
                pass
            self.act = int
            ran(self)
            yield Source()
            with self.output().open("w") as file:
                file.write(f"version {VERSION}")
    """,
}
CHILDREN = {
    "ForkedPool": 'with multiprocessing.get_context("fork").Pool(1) as pool: pool.map(note, [1])',
    "SpawnedPool": """
        with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(note).exception()
    """,
    "Process": 'child = multiprocessing.get_context("spawn").Process(target=note); child.start(); child.join()',
}


@pytest.mark.parametrize("workers", ["1", "2"])
def test_it_is_stopped_whatever_it_does(lab, project, workers):
    lab.write(WAYS | (CHILDREN if workers == "1" else {}), TOP, acts=False)
    lab.check_stopped("--workers", workers)
    assert not (project / "outbox").exists()
    assert "hunter2" not in lab.ended.text


def test_it_is_seen_wherever_it_is_done(lab, project):
    cases = {
        name: body for name, body in WAYS.items() if not name.endswith(("LeftToIt", "Callback"))
    } | CHILDREN
    lab.write(cases, TOP)
    lab.check_seen()
    assert project.read("outbox").count("sent") == len(cases)


def test_work_that_outlasts_the_guard_s_patience_is_stopped(lab, project):
    top = TOP + "    import tidewheel._witness.effects.ending as ending; ending._LONGEST_WAIT_SECONDS = 0"
    lab.write({"Late": "KEPT.submit(lambda: time.sleep(0.3) or mail())"}, top, acts=False)
    lab.check_stopped()
    assert not (project / "outbox").exists()


def test_pools_that_only_compute_are_no_side_effect(lab):
    pytest.importorskip("joblib")
    cases = {
        "Forked": 'with multiprocessing.get_context("fork").Pool(1) as pool: assert pool.map(square, [3]) == [9]',
        "Served": """
            with futures.ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                assert list(pool.map(square, [3])) == [9]
        """,
        "Threads": "assert KEPT.submit(square, 3).result() == 9",
        "Managed": "with multiprocessing.Manager() as manager: manager.list().append(1)",
        "Loop": "asyncio.run(asyncio.to_thread(square, 3))",
        "Joblib": """
            import joblib
            assert joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2)) == [1, 2]
            joblib.externals.loky.get_reusable_executor().shutdown()
        """,
    }
    lab.write(cases, TOP)
    lab.check_harmless()


def test_a_task_in_the_next_thread_is_neither_stopped_nor_blamed(lab, project):
    meet = """
        MEETING = threading.Barrier(3, timeout=60)
        def between_meetings(action):
            MEETING.wait()
            try:
                thread = threading.Thread(target=action)
                thread.start()
                thread.join()
            finally:
                MEETING.wait()
    """
    cases = {
        "Guarded": """
            async def run(self):
                super().run()
            def act(self):
                MEETING.wait()
                try:
                    MEETING.wait()
                finally:
                    wait_for_a_thread()
        """,
        "Asked": "async def run(self):\n    super().run()\ndef act(self):\n    between_meetings(note)",
        "Innocent": "async def run(self):\n    super().run()\ndef act(self):\n    between_meetings(int)",
    }
    lab.write(
        cases, TOP + meet.replace("\n    ", "\n"), acts=False, settings='[Asked]\nrebuild_policy = "auto"'
    )
    lab.expect("ran")
    project.edit("pipeline.py", "ACTS = False", "ACTS = True")
    assert lab.run() == {"Guarded": "held", "Asked": "ran", "Innocent": "ran"}
    assert project.read("outbox") == "sent\n"


WORKER = """
    import queue
    JOBS = queue.Queue()
    def serve():
        while name := JOBS.get():
            os.system(f"echo {name} >> outbox")
            JOBS.task_done()
    threading.Thread(target=serve, daemon=True).start()
"""


def test_the_effect_of_a_worker_thread_from_before_is_seen(lab, project):
    lab.write({"Queued": "JOBS.put('sent'); JOBS.join()"}, WORKER)
    lab.check_seen()
    assert project.read("outbox") == "sent\n"


def test_a_worker_thread_from_before_is_stopped_and_goes_on_serving_other_tasks(lab, project):
    cases = {
        "Waits": "JOBS.put('a'); JOBS.join()",
        "Leaves": "JOBS.put('b')",
        "Asked": "JOBS.put('c'); JOBS.join()",
    }
    lab.write(cases, WORKER, acts=False, settings='[Asked]\nrebuild_policy = "auto"')
    lab.expect("ran")
    project.edit("pipeline.py", "ACTS = False", "ACTS = True")
    assert lab.run() == {"Waits": "held", "Leaves": "held", "Asked": "ran"}
    assert project.read("outbox") == "c\n"
    assert "Traceback" not in lab.ended.text


def test_handlers_that_report_on_every_task_hold_none(lab, project):
    top = """
        for cls in (tw.Task, Case):
            for event in (tw.Event.START, tw.Event.SUCCESS, tw.Event.PROCESSING_TIME):
                cls.event_handler(event)(lambda task, *_: open("metrics", "a").write("x"))
    """
    lab.write({"Quiet": "pass"}, top)
    lab.check_harmless()
    assert project.read("metrics")


def test_a_handler_of_one_class_is_that_class_s_effect(lab, project):
    lab.write({"Report": "pass"}, TOP, acts=False)
    handler = "\nReport.event_handler(tw.Event.SUCCESS)(lambda task: ACTS and mail())\n"
    project.write("pipeline.py", project.read("pipeline.py") + handler)
    lab.check_stopped()
    assert not (project / "outbox").exists()


def test_a_rebuild_that_fails_may_say_so(lab, project):
    body = 'def act(self):\n    assert not trial("fail")\ndef on_failure(self, error):\n    mail()'
    lab.write({"Fragile": body}, TOP)
    lab.expect("ran")
    lab.edit()
    project.arm("fail")
    lab.expect("failed")
    assert project.read("outbox") == "sent\n"
    project.disarm("fail")
    lab.expect("ran")


@pytest.mark.parametrize("start_method", ["fork", "spawn", None])
def test_the_processes_of_a_mapreduce_job_are_guarded(lab, project, start_method):
    source = """
        import os
        KEEPS_FROM_FORKING = open(__file__)
        VERSION = 1
        class Lines(tw.Task):
            def output(self):
                return tw.LocalTarget("data/lines.txt")
            def run(self):
                with self.output().open("w") as file:
                    file.write("a b\\n" * 50_000 + "last")
        class Count(tw.MapReduceMixin, tw.Task):
            def requires(self):
                return Lines()
            def output(self):
                return tw.LocalTarget("data/count")
            def mapper(self, line):
                if VERSION > 20:
                    open("pids", "a").write(f"{os.getpid()} ")
                return [("key", 1)] if line == "last" else ()
            def reducer(self, key, values):
                yield key, VERSION
    """
    chosen = f'start_method = "{start_method}"' if start_method else ""
    project.pipeline(source, f"{chosen}\n[mapreduce]\nprocesses = 2")
    assert lab.cli("run", "Count").status == 0, lab.ended.text
    lab.edit()
    assert lab.cli("run", "Count").status == 0, lab.ended.text
    project.edit("pipeline.py", "VERSION = 20", "VERSION = 300")
    assert lab.cli("run", "Count").status == 3, lab.ended.text
    assert "stopped before appending to pids" in lab.ended.text
    assert not (project / "pids").exists()


def test_one_command_ends_the_hold_on_a_class_that_was_stopped(lab, project):
    project.pipeline("""
        class Fetch(tw.TaskDay):
            def run(self):
                self.output().write_json(1)
        @tw.requires(Fetch)
        class Report(tw.TaskDay):
            def run(self):
                self.output().write_json(2)
    """)
    days = ("Report", "--from", "2026-01-05", "--to", "2026-01-07")
    lab.cli("run", *days)
    project.edit("pipeline.py", "write_json(2)", "write_json(open('outbox', 'a').write('x'))")
    text = lab.cli("run", *days).text
    assert text.count("To redo") == 1 and "stopped before" in text
    assert lab.cli(*text.partition("To redo: tidewheel ")[2].partition("\n")[0].split()).status == 0
    assert lab.cli("run", *days).status == 0
    assert project.read("outbox") == "xxx"
