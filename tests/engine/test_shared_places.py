"""Tasks whose outputs overlap: one path, or one inside another's directory."""

import os

import pytest

SITE = """
    class Page(Step):
        def output(self):
            return tw.LocalTarget("site/page.html")
    class Site(tw.Task):
        def output(self):
            return tw.LocalTarget("site")
        def run(self):
            ran(self)
            yield Page()
            if trial("kill"):
                os.kill(os.getpid(), signal.SIGKILL)
            assert not trial("raise")
"""


@pytest.mark.parametrize("fault", ["raise", "kill"])
def test_rollback_of_a_directory_spares_what_other_tasks_put_there(steps, fault):
    steps.steps(SITE)
    steps.arm(fault)
    assert steps.cli("run", "Site").status != 0
    steps.disarm(fault)
    assert steps.cli("run", "Site").ran == ["Site"]
    assert steps.read("site/page.html") == "Page()"


def test_work_done_in_place_is_kept_and_redone_with_its_input(steps):
    steps.chain("""
        @tw.requires(Parse)
        class Scrub(tw.Task):
            def output(self):
                return self.input()
            def run(self):
                ran(self)
                text = self.input().open().read()
                with self.output().open("w") as file:
                    file.write(text.replace("Fetch", "..."))
    """)
    steps.cli("run", "Scrub")
    assert steps.cli("run", "Scrub").ran == steps.cli("run", "Parse").ran == []
    assert steps.cli("rerun", "Parse").ran == ["Parse", "Scrub"]
    assert (steps.read("data/parse.txt"), steps.cli("run", "Scrub").ran) == ("v1:Parse(...())", [])


IN_PLACE = """
    class Made(tw.Task):
        def output(self):
            return tw.LocalTarget("rows.txt")
        def run(self):
            ran(self)
            with self.output().open("w") as file:
                file.write("b a")
    class Given(tw.ExternalTask):
        def output(self):
            return tw.LocalTarget("rows.txt")
    @tw.requires({source})
    class Sort(tw.Task):
        def output(self):
            return {output}
        def run(self):
            ran(self)
            words = open("rows.txt").read().split()
            with open("rows.txt", "w", buffering=1) as file:
                file.write("torn\\n")
                if trial("kill"):
                    os.kill(os.getpid(), signal.SIGKILL)
                assert not trial("raise")
            open("rows.txt", "w").write(" ".join(sorted(words)))
            for flag in tw.task.flatten(self.output())[1:]:
                flag.write_json("done")
"""
WITH_FLAG = '[self.input(), tw.LocalTarget("sorted")]'


@pytest.mark.parametrize("fault", ["raise", "kill"])
@pytest.mark.parametrize(
    ("source", "output", "is_link"),
    [("Made", "self.input()", False), ("Made", "self.input()", True), ("Given", WITH_FLAG, False)],
)
def test_input_torn_by_work_in_place_comes_back(steps, fault, source, output, is_link):
    steps.steps(IN_PLACE.format(source=source, output=output))
    if source == "Given":
        steps.write("rows.txt", "b a")
    if is_link:
        (steps / "rows.txt").symlink_to("elsewhere.txt")
    steps.arm(fault)
    assert steps.cli("run", "Sort").status != 0
    steps.disarm(fault)
    assert (steps.cli("run", source).ran, steps.read("rows.txt")) == ([], "b a")
    assert (steps.cli("run", "Sort").ran, steps.read("rows.txt")) == (["Sort"], "a b")
    assert "all fresh" in steps.cli("run", "Sort").stdout
    assert (steps / "rows.txt").is_symlink() == is_link


def test_input_as_it_was_before_work_in_place_can_be_restored(steps):
    steps.steps(IN_PLACE.format(source="Given", output=WITH_FLAG))
    steps.write("rows.txt", "b a")
    (command,) = steps.cli("run", "Sort").advice
    assert (steps.read("rows.txt"), steps.cli(*command).status) == ("a b", 0)
    assert steps.read("rows.txt") == "b a"


def test_rerun_of_work_in_place_says_that_it_was_done_twice(steps):
    steps.steps(IN_PLACE.format(source="Made", output="self.input()").replace("sorted(words)", "words * 2"))
    assert "again" not in steps.cli("run", "Sort").stdout
    again = steps.cli("rerun", "Sort")
    assert "changed rows.txt again" in again.stdout
    assert (steps.cli(*again.advice[-1]).status, steps.read("rows.txt")) == (0, "b a b a")


def test_file_inside_an_input_directory_is_not_moved(steps):
    steps.steps("""
        class Unzip(tw.Task):
            def output(self):
                return tw.LocalTarget("unzipped")
            def run(self):
                tw.LocalTarget("unzipped/a.csv").write_json("rows")
        @tw.requires(Unzip)
        class Pick(tw.Task):
            def output(self):
                return tw.LocalTarget("unzipped/a.csv")
            def run(self):
                ran(self)
                assert self.output().read_json() == "rows"
    """)
    assert steps.cli("run", "Pick").status == 0
    steps.cli("clean", "Pick", "--yes")
    for task in ("Unzip", "Pick"):
        assert "all fresh" in steps.cli("run", task).stdout


def test_tasks_that_write_into_their_input_directory_settle(steps):
    steps.steps("""
        class Folder(tw.Task):
            def output(self):
                return tw.LocalTarget("data")
            def run(self):
                os.mkdir("data")
        class Item(Step):
            def requires(self):
                return Folder()
            def text(self):
                return "version 1"
    """)
    steps.cli("run", "Item")
    steps.edit("pipeline.py", "version 1", "version 2")
    assert steps.cli("run", "Item").ran == ["Item"]
    assert "all fresh" in steps.cli("run", "Item").stdout
    assert steps.cli("restore", "Item").status == 0


def test_torn_file_is_not_trusted_through_an_external_task(steps):
    steps.steps("""
        class Produce(Step):
            def run(self):
                self.output().makedirs()
                open(self.output().path, "w").write("half")
                raise ValueError
        class Feed(tw.ExternalTask):
            def output(self):
                return Produce().output()
        @tw.requires(Feed)
        class Consume(Step):
            pass
        @tw.requires(Produce, Consume)
        class All(tw.WrapperTask):
            pass
    """)
    steps.cli("run", "All")
    assert steps.cli("run", "Consume").status == 3


def test_file_inside_a_directory_under_rebuild_is_waited_for(steps):
    steps.steps("""
        class Dump(tw.Task):
            def output(self):
                return tw.LocalTarget("dump")
            def run(self):
                os.mkdir("dump")
                with open("dump/a", "w", buffering=1) as file:
                    file.write("half\\n")
                    gate("dump")
                    file.write("whole")
        class Part(tw.ExternalTask):
            def output(self):
                return tw.LocalTarget("dump/a")
        @tw.requires(Part)
        class Use(Step):
            pass
    """)
    writer = steps.start("run", "Dump")
    steps.wait_at("dump")
    reader = steps.start("run", "Use")
    assert "waiting for run" in reader.stderr.readline()
    steps.open_gate("dump")
    assert (writer.wait(), reader.wait(), steps.read("data/use.txt")) == (0, 0, "Use(half\nwhole)")


def test_dependant_is_not_built_from_what_another_task_wrote_at_the_path(steps):
    steps.steps("""
        class Latest(Step):
            day = tw.IntParameter()
        @tw.requires(Latest)
        class Report(Step):
            def output(self):
                return tw.LocalTarget(f"report-{self.day}")
    """)
    steps.cli("run", "Report", "--day", 1)
    held = steps.cli("run", "Report", "--day", 2)
    assert (held.status, held.ran) == (3, []) and "tidewheel rerun Latest --day 2" in held.stdout


def test_rerun_leaves_the_former_owner_of_a_path_alone(steps):
    steps.chain("""
        class Latest(Step):
            n = tw.IntParameter()
            def requires(self):
                return Parse()
            def text(self):
                return f"{self.n} {super().text()}"
    """)
    for n in (1, 2):
        steps.cli("run", "Latest", "--n", n)
    steps.edit("pipeline.py", '"v1:"', '"v2:"')
    assert steps.cli("rerun", "Parse").status == 0
    assert steps.read("data/latest.txt").startswith("2 Latest(v2")


APPENDING = """
    class Append(tw.Task):
        n = tw.IntParameter()
        def output(self):
            return tw.LocalTarget("log.txt")
        def complete(self):
            return self.output().exists() and f"line {self.n}" in self.output().open().read()
        def run(self):
            if self.n == 9:
                yield Append(8)
            with open("log.txt", "a") as file:
                file.write(f"line {self.n}\\n")
"""


def test_appending_does_not_fill_the_trash(steps):
    steps.steps(APPENDING)
    for n in range(3):
        steps.cli("run", "Append", "--n", n)
    assert len(steps.read("log.txt").splitlines()) == 3 and os.listdir(steps / ".tidewheel/trash") == []


def test_appender_that_yields_another_is_refused(steps):
    steps.steps(APPENDING)
    result = steps.cli("run", "Append", "--n", 9)
    assert result.status == 1 and "both write log.txt" in result.stdout
