"""`import tidewheel as luigi`."""

SCRIPT = """
    import datetime, sys
    import {library} as luigi
    {imports}

    luigi.configuration.add_config_path("extra.cfg")
    config = luigi.configuration.get_config()
    config.set("shop", "open", "true")

    class Week(luigi.Task):
        week = luigi.DateIntervalParameter()
        letter = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.HIDDEN)
        def output(self): return luigi.mock.MockTarget("week", format=luigi.format.Nop)
        def run(self):
            with self.output().open("w") as out:
                out.write(self.letter.encode() * len(self.week.dates()))

    @luigi.util.requires(Week)
    class Size(luigi.Task):
        def output(self): return {{"size": luigi.local_target.LocalTarget("{library}.gz", luigi.format.UTF8)}}
        def run(self):
            with luigi.task.flatten(self.output())[0].open("w") as out:
                out.write(str(self.input().open("r").read()))

    Size.event_handler(luigi.event.Event.SUCCESS)(print)
    task = Size(luigi.date_interval.Week.from_date(datetime.date(2026, 3, 4)))
    result = luigi.interface.build([task], local_scheduler=True, detailed_summary=True, log_level="ERROR")
    assert result.status is luigi.LuigiStatusCode.SUCCESS is luigi.execution_summary.LuigiStatusCode.SUCCESS
    assert isinstance(result, luigi.execution_summary.LuigiRunResult)
    assert luigi.task_register.Register.get_task_cls("Size") is Size
    assert isinstance(task.input(), luigi.target.FileSystemTarget)
    assert issubclass(luigi.tools.range.RangeDaily, luigi.WrapperTask)
    print(task.task_id, task.output()["size"].open().read(), luigi.mock.MockTarget.fs.get_data("week"))
    print(config.getint("shop", "size"), config.getboolean("shop", "open"), config.get("shop", "none", "-"))
    print(config.items("shop"), config["shop"]["size"], config.has_section("none"), "shop" in config)
    assert ("luigi" in sys.modules) == (luigi.__name__ == "luigi")
"""


def test_one_script_gives_the_same_under_both_names(flow):
    flow.write("extra.cfg", "[Size]\nletter = s\n[shop]\nsize = 3\n")
    printed = []
    for_luigi = "import luigi.mock, luigi.util, multiprocessing; multiprocessing.set_start_method('fork')"
    for library, imports in (("luigi", for_luigi), ("tidewheel", "")):
        flow.write("script.py", SCRIPT.format(library=library, imports=imports))
        done = flow.python("script.py")
        assert done.status == 0, done.stderr
        printed.append(done.stdout)
    assert printed[0] == printed[1]
    assert "sssssss" in printed[0]


def test_tidewheel_may_stand_in_sys_modules_as_luigi(project):
    project.write(
        "script.py",
        """
        import sys, tidewheel
        sys.modules["luigi"] = tidewheel
        import luigi, luigi.interface, luigi.tools.range
        from luigi.task import Task
        from luigi.util import requires
        assert Task is luigi.Task is tidewheel.task.Task and luigi.task.__name__ == "tidewheel.task"
        try:
            import luigi.contrib.s3
        except ImportError as error:
            print(error.name)

        class Note(Task):
            def output(self): return luigi.LocalTarget("note")
            def run(self): self.output()._touchz()
        print(luigi.build([Note()], local_scheduler=True), luigi.run(["Note", "--quiet"]))
        """,
    )
    done = project.python("script.py")
    assert (done.stdout.split(), project.read("note")) == (["tidewheel.contrib", "True", "True"], ""), (
        done.stderr
    )
