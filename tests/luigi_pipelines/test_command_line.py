"""Luigi's command line and configuration files."""

import pytest

GREET = """
    class Options(luigi.Config):
        use_cmdline_section = False
        mark = luigi.Parameter(default=".")

    class Word(Step):
        text = luigi.Parameter(default="default")
        loud = luigi.BoolParameter()
        def run(self): self.write(self.text.upper() if self.loud else self.text)

    class Greet(Step):
        user_name = luigi.Parameter()
        times = luigi.IntParameter(default=1)
        def requires(self): return Word()
        def run(self): self.write(f"{self.read()} {self.user_name}{Options().mark}" * self.times)
"""
OUTCOMES = """
    import {library} as luigi

    class Fails(luigi.Task):
        def run(self): raise OSError("planned")
    class Absent(luigi.ExternalTask):
        def output(self): return luigi.LocalTarget("absent")
    class Broken(luigi.Task):
        def requires(self): raise OSError("planned")
    class Both(luigi.WrapperTask):
        def requires(self): return [Fails(), Absent()]
    class Needs(luigi.Task):
        n = luigi.IntParameter()
"""
OWN = """
    class Own(tw.Task):
        text = tw.Parameter()
        sizes = tw.ListParameter(default=[])
        resources = {"db": 3}
        def run(self): ran(f"{self.text} {self.sizes}")

    if __name__ == "__main__":
        task = Own()
        assert tw.build([task])
"""


def greetings(project):
    return {path.name: path.read_text() for path in (project / "data").iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "--module flow Greet --user-name ada --Word-text hi --local-scheduler --workers 4",
        "--local-scheduler --Word-loud --module=flow --Greet-times 3 Greet --user-name=Word --mark ! --times=2",
        "Greet --module flow --local-scheduler --Greet-user-name bo --times= --Greet-times= --email-prefix x",
    ],
)
def test_a_line_means_what_it_means_to_luigi(flow, line):
    flow.define(GREET)
    flow.write("luigi.cfg", "[Word]\ntext = from the file\n")
    assert flow.luigi_line(*line.split()).ran == ["Word", "Greet"]
    theirs = greetings(flow)
    (flow / "data").rename(flow / "built by Luigi")
    done = flow.cli(*line.split())
    assert (done.status, greetings(flow)) == (0, theirs), done.text


def test_scheduler_flags_get_one_line(flow):
    flow.define(GREET)
    flags = ["--scheduler-host", "127.0.0.1", "--scheduler-port", "1", "--no-lock", "--log-level", "ERROR"]
    done = flow.tw("run", "Word", *flags)
    assert (done.status, done.ran) == (0, ["Word"])
    [line] = done.text.splitlines()
    assert "--scheduler-host, --scheduler-port, --no-lock have no effect" in line


def test_a_logging_file_is_applied(flow):
    flow.define("""
        import logging
        class Talks(Step):
            def run(self): self.write(logging.getLogger("shop").info("said so"))
    """)
    keys = "[loggers]\nkeys=root\n[handlers]\nkeys=file\n[formatters]\nkeys=\n"
    handler = "[handler_file]\nclass=FileHandler\nargs=('said.log',)\n"
    flow.write("logging.ini", f"{keys}{handler}[logger_root]\nlevel=INFO\nhandlers=file\n")
    assert flow.tw("Talks", "--logging-conf-file", "logging.ini").status == 0
    assert "said so" in flow.read("said.log")


def test_our_settings_come_between_flags_and_luigis_files(flow):
    flow.define(GREET)
    flow.write(
        "luigi.cfg", "[core]\nmodule = flow\n[Word]\ntext = cfg\n[Greet]\nuser-name = cfg\ntimes = 5\n"
    )
    flow.write("tidewheel.toml", '[Word]\ntext = "toml"\nloud = true\n[Greet]\ntimes = 4')
    assert flow.cli("Greet", "--Greet-times", 1).status == 0
    assert flow.read("data/Greet-cfg-1") == "TOML cfg."


def test_luigis_range_tasks_and_toml_files(flow, needs):
    needs("toml")
    flow.define("""
        class Daily(luigi.task.MixinNaiveBulkComplete, Step):
            day = luigi.DateParameter()
            text = luigi.Parameter(significant=False)
            resources = {"db": 2}
            def run(self): self.write(self.text)
    """)
    flow.write("luigi.toml", '[Daily]\ntext = "toml"\n[resources]\ndb = 2')
    flow.env["LUIGI_CONFIG_PARSER"] = "toml"
    done = flow.tw(
        "RangeDaily", "--of", "Daily", "--start=2026-03-01", "--stop=2026-03-03", "--now=1773000000"
    )
    assert greetings(flow) == {"Daily-2026-03-01": "toml", "Daily-2026-03-02": "toml"}, done.text


def test_wrong_usage_is_named(flow):
    flow.define(GREET)
    for words, said in (
        (["Greet"], "needs a value for its parameter 'user_name'"),
        (["Greet", "--user-name", "a", "--times", "x"], "'times' cannot be 'x'"),
        (["Gret"], "Did you mean Greet?"),
        (["rnu", "Greet"], "Did you mean run?"),
        (["Greet", "--usr-name", "a"], "Did you mean --user-name?"),
    ):
        done = flow.tw(*words)
        assert done.status == 2
        assert said in done.stderr


@pytest.mark.parametrize("task", ["Both", "Absent", "Broken", "Needs"])
def test_retcodes_are_luigis(flow, task):
    flow.write("flow.py", OUTCOMES.format(library="luigi"))
    codes = "missing_data=20 not_run=25 task_failed=30 scheduling_error=35 unhandled_exception=40"
    flow.write("luigi.cfg", "\n".join(["[retcode]", *codes.split()]))
    assert flow.tw(task).status == flow.luigi(task).status >= 20


def test_a_cause_that_retcode_leaves_out_keeps_our_status(project):
    project.write("flow.py", OUTCOMES.format(library="tidewheel"))
    project.write("luigi.cfg", "[core]\nmodule = flow\n[retcode]\nmissing_data = 0\n")
    assert [project.cli(task).status for task in ("Absent", "Both")] == [0, 1]
    assert project.cli("run", "Both", "--retcode-task-failed", 9).status == 9


def test_luigis_files_serve_our_own_tasks(project):
    project.pipeline(OWN)
    lines = [
        "\ufeff[DEFAULT]",
        "base = 5%%",
        "[Own]",
        "text = %(base)s ${PLACE}",
        "sizes = [1]",
        "[resources]",
    ]
    (project / "luigi.cfg").write_bytes(
        "\r\n".join([*lines, "db = 3", "[other]", "odd = ${UNSET} %"]).encode()
    )
    project.env["PLACE"] = "here"
    assert project.python("pipeline.py").ran == ["5% here (1,)"]

    project.write("more.cfg", "[Own]\nsizes = [2]")
    project.env["LUIGI_CONFIG_PATH"] = "more.cfg"
    assert project.cli("run", "Own").ran == ["5% here (2,)"]

    del project.env["LUIGI_CONFIG_PATH"]
    (project / "luigi.cfg").unlink()
    project.write("luigi.toml", '[Own]\ntext = "toml"\nsizes = [3, 4]\n[resources]\ndb = 3')
    assert project.cli("Own").ran == ["toml (3, 4)"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("text = hunter2", "line 1 comes before any [section]"),
        ("[Own]\nhunter2", "line 2 is not of the form"),
        ("[Own]\ntext = hunter2%(text)s", "leads back to itself"),
        ("[Own]\ntext = ${NOT_SET}", "'NOT_SET', which is not set"),
        ("[core]\nworkers = many", "expected a whole number"),
    ],
)
def test_a_broken_luigi_cfg_is_named(project, content, said):
    project.pipeline(OWN)
    project.write("luigi.cfg", content)
    done = project.cli("run", "Own")
    assert done.status == 2
    assert said in done.stderr
    assert "luigi.cfg" in done.stderr
    assert "hunter2" not in done.text
