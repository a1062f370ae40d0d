"""Testing a task: the sandbox, and tests that only set variables."""

import os
import tomllib
from functools import cached_property
from pathlib import Path

import pytest

import tidewheel as tw
from tidewheel import clock
from tidewheel.configuration import get_config
from tidewheel.errors import UsageError
from tidewheel.testing import sandbox

DAY = "2026-01-05"


class BoxedRawDay(tw.TaskDay):
    word = tw.Parameter(default="real", significant=False)

    @cached_property
    def data_file(self):
        return self.data_path("raw")

    def run(self):
        self.output().write_json(self.word)


@tw.requires(BoxedRawDay)
class BoxedLoudDay(tw.TaskDay):
    def run(self):
        self.output().write_json(self.input().read_json().upper())


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def real(tmp_path, monkeypatch):
    """A project that has been run, in this process."""
    (folder := tmp_path / "real").mkdir()
    (folder / "tidewheel.toml").write_text(
        'timezone = "Asia/Tokyo"\n[BoxedRawDay]\nword = "precious"\n[BoxedLoudDay]\nword = "precious"\n'
    )
    monkeypatch.chdir(folder)
    assert tw.build([BoxedLoudDay(DAY)])
    return folder


def test_a_variable_that_is_set_late_counts(real, tmp_path, monkeypatch):
    before = everything(real / "data")
    assert BoxedRawDay(DAY).output().read_json() == "precious"
    with monkeypatch.context() as patch:
        patch.setenv("TIDEWHEEL_ROOT_DIR", str(tmp_path / "scratch"))
        BoxedRawDay(DAY).output().write_json("fixture")
        assert tw.build([BoxedLoudDay(DAY)]) and BoxedLoudDay(DAY).output().read_json() == "FIXTURE"
        patch.setenv("TIDEWHEEL_DATE_FORMAT", "%Y/%m/%d")
        assert BoxedRawDay(DAY).output().path == str(tmp_path / "scratch/2026/01/05/raw.json")
    assert everything(real / "data") == before
    assert BoxedRawDay(DAY).output().read_json() == "precious"
    assert len(tw.plan([BoxedLoudDay(DAY)]).fresh) == 2


def test_a_sandbox_has_its_own_root_settings_clock_and_ledger(real, monkeypatch):
    monkeypatch.setenv("TIDEWHEEL_ROOT_DIR", str(real / "data"))
    monkeypatch.setattr(get_config(), "assigned", {("BoxedRawDay", "word"): "assigned"})
    before, environment = everything(real), dict(os.environ)
    with sandbox("2026-01-06T06:00", workers=2) as box:
        assert os.environ["TIDEWHEEL_NOW"] == "2026-01-06T06:00:00+09:00"
        assert tw.plan([BoxedLoudDay(DAY)]).will_run == [BoxedRawDay(DAY), BoxedLoudDay(DAY)]
        assert tw.build([BoxedLoudDay(DAY)])
        assert (box / f"data/{DAY}/boxed_loud_day.json").read_text() == '"REAL"\n'
        box.configure(BoxedRawDay={"word": "boxed"})
        assert tw.rerun([BoxedRawDay(DAY)]).ran == [BoxedRawDay(DAY), BoxedLoudDay(DAY)]
        assert BoxedLoudDay(DAY).output().read_json() == "BOXED"
        assert [cell.state for cell in tw.status([BoxedLoudDay(DAY), BoxedLoudDay("2026-01-04")])] == [
            "done",
            "missing",
        ]
        assert [cell.task for cell in tw.status(BoxedLoudDay) if cell.state == "done"] == [BoxedLoudDay(DAY)]
        then = clock.now()
        box.advance("2h")
        assert clock.now() == then + 7200
        with sandbox():
            assert not BoxedRawDay(DAY).complete()
        with pytest.raises(UsageError, match="Did you mean workers"):
            box.configure(worker=1)
    assert not box.root.exists() and Path.cwd() == real
    assert (everything(real), dict(os.environ), BoxedRawDay(DAY).word) == (before, environment, "assigned")


def test_an_absolute_path_does_not_lead_out_of_a_sandbox(real, tmp_path):
    class Fixed(tw.Task):
        def output(self):
            return tw.LocalTarget(tmp_path / "elsewhere.json")

        def run(self):
            self.output().write_json("new")

    Fixed().output().write_json("old")
    held, before = tw.LocalTarget(real / f"data/{DAY}/raw.json"), everything(tmp_path)
    with sandbox():
        for write in (
            held.remove,
            lambda: held.write_json(1),
            lambda: Path(held).write_text(""),
            Fixed().run,
        ):
            with pytest.raises(RuntimeError, match="outside the sandbox"):
                write()
        assert "outside the sandbox" in tw.rerun([Fixed()]).summary_text
        tw.LocalTarget(is_tmp=True).write_json(1)
    assert everything(tmp_path) == before


def test_the_fixture_costs_nothing_until_it_is_used(project):
    with open(Path(__file__).parents[2] / "pyproject.toml", "rb") as file:
        (plugin,) = tomllib.load(file)["project"]["entry-points"]["pytest11"].values()
    project.write(
        "test_it.py",
        """
        import sys

        def test_unused():
            assert "tidewheel" not in sys.modules

        def test_used(tidewheel_sandbox, tmp_path):
            import tidewheel as tw

            tw.LocalTarget("a.json").write_json(1)
            assert (tmp_path / "a.json").exists()
        """,
    )
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert "2 passed" in project.python("-m", "pytest", "-p", plugin, "--basetemp=tmp", "test_it.py").text
