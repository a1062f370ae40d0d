"""What a held task means for others, and that the advice about it works."""

import pytest

BASE = """
import os, signal

class Step(tw.Task):
    def output(self):
        return tw.LocalTarget("data/" + "-".join([self.task_family, *self.to_str_params().values()]))

    def text(self):
        return f"{self.task_family}({','.join(t.open().read() for t in tw.task.flatten(self.input()))})"

    def run(self):
        ran(self)
        with self.output().open("w") as file:
            file.write(self.text())
"""
CHECKED = """
class Extract(Step):
    def text(self):
        return "bad" if trial("bad") else "good"

@tw.requires(Extract)
class Check(Step):
    def text(self):
        assert self.input().open().read() == "good"
        return "ok"

@tw.requires(Check)
class Gate(Step):
    pass

@tw.requires(Extract, Gate)
class Load(Step):
    pass
"""
DAYS = """
class Raw(tw.TaskDay):
    shop = tw.Parameter(default="north")

    def run(self):
        ran(self)
        self.output().write_json([1, 2])

@tw.requires(Raw)
class Total(tw.TaskDay):
    def run(self):
        ran(self)
        self.output().write_json({"sum": sum(self.input().read_json())})
"""
WEEK = ("--from", "2026-10-01", "--to", "2026-10-07")


def test_bad_data_does_not_get_past_a_held_check(quick):
    quick.pipeline(BASE + CHECKED)
    quick.cli("run", "Load")
    quick.arm("bad")
    redone = quick.cli("rerun", "Extract")
    assert (redone.status, redone.ran) == (3, ["Extract"])
    assert "bad" not in quick.read("data/Load")
    assert quick.cli("rerun", "Load").ran == []
    assert redone.advice[0] == ["rerun", "Check"]
    assert quick.cli(*redone.advice[0]).status == 1 and "bad" not in quick.read("data/Load")


def test_task_that_is_held_for_its_code_passes_on_its_output(quick):
    quick.pipeline(BASE + CHECKED)
    quick.cli("run", "Check")
    quick.edit("pipeline.py", '== "good"', '!= "bad"')
    assert quick.cli("run", "Load").ran == ["Gate", "Load"]


@pytest.mark.parametrize("settings", ["", "workers = 2"])
def test_task_that_may_have_side_effects_is_not_repeated_after_a_kill(quick, settings):
    source = """
class Pay(Step):
    may_have_side_effects = True
    retry_count = 2

    def text(self):
        if trial("kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        return "paid 3"

    def run(self):
        ran(self)
        self.output().write_json(self.text())
"""
    quick.pipeline(BASE + source, settings)
    quick.arm("kill")
    assert quick.cli("run", "Pay").ran == ["Pay"]
    quick.disarm("kill")
    assert quick.cli("plan", "Pay", "--json").states == {"Pay": "held"}
    held = quick.cli("run", "Pay")
    assert (held.status, held.ran) == (3, [])
    assert quick.cli(*held.advice[0]).ran == ["Pay"]
    assert quick.cli("run", "Pay").status == 0


def test_one_command_ends_a_hold_behind_missing_sources(quick):
    source = """
class Fetch(Step):
    version = tw.IntParameter()

class Clean(Step):
    version = tw.IntParameter()
    rebuild_policy = "ask"

    def requires(self):
        return Fetch(self.version)

class Report(Step):
    def requires(self):
        return Clean(1)
"""
    quick.pipeline(BASE + source)
    quick.cli("run", "Report")
    quick.edit("pipeline.py", "Clean(1)", "Clean(2)")
    held = quick.cli("run", "Report")
    assert (held.status, held.ran) == (3, [])
    command = next(words for words in held.advice if "Report" in words)
    assert quick.cli(*command, "--plan", "--json").json["counts"] == {"will run": 3}
    assert quick.cli(*command).ran == ["Fetch", "Clean", "Report"]
    assert quick.cli("run", "Report").status == 0


def test_advice_names_every_task_that_it_covers(quick):
    every = """
class All(tw.WrapperTask):
    def requires(self):
        return [Total(f"2026-10-0{day}", shop=shop) for day in (1, 2, 5) for shop in ("north", "New York")]
"""
    quick.pipeline(DAYS + every, '[Total]\nrebuild_policy = "ask"')
    quick.cli("run", "All")
    quick.cli("run", "Total", "--date", "2026-10-03")
    quick.edit("pipeline.py", '"sum"', '"total"')
    assert quick.cli(*quick.cli("run", "All").advice[0]).ran == ["Total"] * 6
    assert quick.cli("run", "All").status == 0


@pytest.mark.parametrize("policy", ["auto", "ask"])
def test_what_rests_on_retired_data_is_noted(quick, policy):
    quick.pipeline(DAYS, f'[Total]\nrebuild_policy = "{policy}"')
    quick.at("2026-10-08T06:00").cli("run", "Total", *WEEK)
    quick.cli("clean", "Raw", "--older-than", "1d", "--yes")
    quick.cli("rerun", "Total", "--date", "2026-10-02")  # which cannot work, and must not leave it held
    quick.edit("pipeline.py", '"sum"', '"total"')
    noted = quick.cli("run", "Total", "--from", "2026-10-01", "--to", "2026-10-06")
    assert (noted.status, noted.ran) == (0, [])
    assert sorted(quick.cli(*noted.advice[0]).ran) == ["Raw"] * 6 + ["Total"] * 6


@pytest.mark.parametrize("words", [["Total"], []])
def test_accept_code_accepts_nothing_else(quick, words):
    quick.pipeline(DAYS, '[Total]\nrebuild_policy = "ask"')
    quick.cli("run", "Total", *WEEK)
    quick.write("data/2026-10-03/raw.shop=north.json", "[5]")
    quick.edit("pipeline.py", '"sum"', '"total"')
    assert "accepted the code of Total for 7 results" in quick.cli("accept", "--code", *words).stdout
    (held,) = (t for t in quick.cli("run", "Total", *WEEK, "--json").json["tasks"] if t["state"] == "held")
    assert held["reason_kinds"] == ["input_changed", "policy_ask"]


def test_adoption_is_said_and_is_never_called_unchanged(quick):
    quick.pipeline(DAYS)
    quick.cli("run", "Total", "--date", "2026-10-01")
    for path in (quick / ".tidewheel").glob("ledger.*"):
        path.unlink()
    assert "adopted 2, never verified" in quick.cli("run", "Total", "--date", "2026-10-01").stdout
    later = quick.cli("run", "Total", "--date", "2026-10-01", "--json").json
    assert [task["reason_kinds"] for task in later["tasks"]] == [["adopted"]] * 2 and not later["adopted"]


def test_run_in_another_root_dir_leaves_productions_records_alone(quick):
    day = ("Total", "--date", "2026-10-01")
    quick.pipeline(DAYS)
    quick.cli("run", *day)
    quick.edit("pipeline.py", '"sum"', '"total"')
    quick.env["TIDEWHEEL_ROOT_DIR"] = "scratch"
    assert quick.cli("run", *day).ran == ["Raw", "Total"]
    quick.cli("clean", *day, "--yes")
    del quick.env["TIDEWHEEL_ROOT_DIR"]
    assert [t["reason_kinds"] for t in quick.cli("plan", *day, "--json").json["tasks"]] == [
        ["unchanged"],
        ["code_changed"],
    ]
    assert quick.cli("restore", *day).status == 1
    assert quick.cli("run", *day).ran == ["Total"]
    quick.env["TIDEWHEEL_ROOT_DIR"] = "scratch"
    assert quick.cli("run", *day).ran == ["Total"]


def test_success_in_another_root_dir_does_not_end_a_rerun_that_failed(quick):
    day = ("Total", "--date", "2026-10-01")
    quick.pipeline(
        DAYS.replace(
            "ran(self)\n        self.output().write_json({",
            'ran(self)\n        assert not trial("fail")\n        self.output().write_json({',
        )
    )
    quick.cli("run", *day)
    quick.arm("fail")
    quick.cli("rerun", *day)
    quick.disarm("fail")
    quick.env["TIDEWHEEL_ROOT_DIR"] = "scratch"
    quick.cli("run", *day)
    del quick.env["TIDEWHEEL_ROOT_DIR"]
    assert quick.cli("run", *day).ran == ["Total"]


def test_plan_says_how_far_a_hold_would_spread(quick):
    quick.pipeline(
        BASE + CHECKED.replace("class Check(Step):", 'class Check(Step):\n    rebuild_policy = "ask"')
    )
    quick.cli("run", "Gate")
    quick.arm("bad")
    plan = quick.cli("rerun", "Extract", "--plan").stdout.splitlines()
    assert [line.split()[2] for line in plan if line.endswith("it is held if Check() is")] == ["Gate():"]
    quick.edit("pipeline.py", "class Extract(Step):", 'class Extract(Step):\n    rebuild_policy = "auto"')
    quick.edit("pipeline.py", '"bad" if', '"worse" if')
    plan = quick.cli("plan", "Load").stdout.splitlines()
    doubted = [line.split()[2] for line in plan if line.endswith("it is held if Check() is")]
    assert doubted == ["Gate():", "Load():"]
    assert quick.cli("run", "Load", "--json").states["Load"] == "held"
