"""tidewheel's attributes and hooks on Luigi's own classes."""

import pytest

DAY = """
    import tidewheel as tw
    from tidewheel import clock

    class Day(Step):
        day = luigi.DateParameter()
        def run(self): self.write(clock.now())
"""


@pytest.fixture
def at(flow):
    def at(now, *words):
        flow.env.update(TIDEWHEEL_NOW=f"2026-11-{now}Z", TIDEWHEEL_TIMEZONE="UTC")
        return flow.tw(*words)

    return at


def test_late_rows_and_old_lists_are_fetched_again(flow, at):
    flow.define(
        DAY
        + """
    class Cache:
        def is_old(self): return self.max_age

    class Customers(Step):
        max_age = "1d"
        def run(self): self.write(clock.now())

    class Orders(Day):
        settles_after = "3d"

    class Join(Day):
        rebuild_policy = "auto"
        def requires(self): return Orders(self.day), tw.as_of(Customers())
        def run(self): self.write([each.open().read() for each in self.input()])
    """
    )
    assert sorted(at("03T06:00", "run", "Join", "--last", 1).ran) == ["Customers", "Join", "Orders"]
    later = at("04T06:00", "run", "Join", "--last", 1)
    assert (later.status, sorted(later.ran)) == (0, ["Customers", "Join", "Join", "Orders", "Orders"])


def test_a_missed_snapshot_is_a_gap_and_is_optional(flow, at):
    flow.define(
        DAY
        + """
    class Prices(Day):
        snapshot = True
        due = "1h"
        def take(self, camera): camera.snapshot()

    class Report(Day):
        due = "1h"
        def requires(self): return [tw.optional(Prices(self.day.replace(day=n))) for n in (2, 3)]
        def run(self): self.write([each is not None for each in self.input()])
    """
    )
    done = at("03T06:00", "run", "Report", "--date", "today", "--json")
    assert done.ran == ["Prices", "Report"] and done.json["counts"]["gap"] == 1
    assert flow.read("data/Report-2026-11-03") == "[False, True]"
    late = at("05T06:00", "status", "--late")
    assert late.status == 3 and "late: Report(day=2026-11-04)" in late.stdout


def test_a_class_keeps_the_names_that_it_uses_itself(flow, at):
    flow.define(
        DAY
        + """
    def wait_of(task): return task.retry_delay

    class People(Day):
        max_age = 30
        snapshot = True
        due = "end of month"
        retry_delay = "1 fortnight"
        run_in = "docker"
        settles_after = luigi.Parameter(default="soon", significant=False)
        def waiting_reason(self): return "a column"
        def run(self): self.write((self.max_age, type(self).snapshot, self.waiting_reason()))
    """
    )
    assert at("05T06:00", "run", "People", "--last", 2).ran == ["People"] * 2
    again = at("06T06:00", "run", "People", "--date", "2026-11-04")
    assert (again.status, again.ran) == (0, [])


def test_hooks_and_rebuild_since(flow, at):
    flow.define(
        DAY
        + """
    class Parse(Day):
        rebuild_since = "2026-11-04"
        rebuild_policy = "auto"
        def waiting_reason(self): return "it is a holiday" if self.day.day == 2 else None
        def side_outputs(self): return luigi.LocalTarget(f"rejects-{self.day}")
        def run(self):
            open(f"rejects-{self.day}", "w").close()
            self.write("old")
    """
    )
    done = at("05T06:00", "run", "Parse", "--last", 3)
    assert (done.status, done.ran) == (3, ["Parse"] * 2) and "it is a holiday" in done.stdout
    flow.edit("flow.py", '"old"', '"new"')
    assert at("05T06:00", "run", "Parse", "--last", 2).ran == ["Parse"]
    assert "rejects-2026-11-04" in at("05T06:00", "clean", "Parse", "--last", 1).stdout


@pytest.mark.parametrize(
    ("line", "said"),
    [('max_age = "1 dya"', "cannot be used"), ('previous_names = ["Old"]', 'that returns "Old"')],
)
def test_what_cannot_be_honoured_is_refused(flow, line, said):
    flow.define(f"class New(Step):\n    {line}\n    def run(self): self.write(1)")
    done = flow.tw("run", "New")
    assert (done.status, done.ran) == (2, []) and said in done.stderr


def test_a_plain_parameter_with_a_credential_is_not_kept(flow):
    flow.define("""
    class Load(Step):
        password = luigi.Parameter()
        url = luigi.Parameter(default="https://example.com/v1?api_key=Zq81mmKp0027xx", significant=False)
        options = luigi.DictParameter(default={"token": "Ab93kkLw1188yy"}, significant=False)
        def output(self): return luigi.LocalTarget("done")
        def run(self): self.write(1)
    """)
    done = flow.tw("run", "Load", "--password", "Tr0ub4dor77")
    kept = b"".join(path.read_bytes() for path in (flow / ".tidewheel").rglob("*") if path.is_file())
    assert done.ran == ["Load"]
    for credential in ("Tr0ub4dor77", "Zq81mmKp0027xx", "Ab93kkLw1188yy"):
        assert credential.encode() not in kept and credential not in done.text
