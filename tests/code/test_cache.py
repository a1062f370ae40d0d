"""Fingerprints are kept between runs, and what is kept is never wrong."""

import importlib
import sys
from importlib.machinery import SourceFileLoader

import pytest
from support.code_cases import COUNTS, members, sides, task
from support.code_lab import importable, write_files

from tidewheel.engine.code import CodeIndex, task_code, watch_imports


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the project afresh. Gives the digest and the driver, and whether they came from the cache."""
    monkeypatch.setattr(SourceFileLoader, "get_code", SourceFileLoader.get_code)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    watch_imports()
    (tmp_path / "state").mkdir()
    analysed, analyse = [], task_code.analyse
    monkeypatch.setattr(task_code, "analyse", lambda *given: analysed.append(1) or analyse(*given))

    def run(source):
        write_files(tmp_path, source)
        analysed.clear()
        with importable(tmp_path):
            cls = importlib.import_module("shop").T
            index = CodeIndex(str(tmp_path), str(tmp_path / "state"))
            code = index.fingerprint(cls)
            found, was_kept = (code.digest, code.driver), not analysed
            index.save()
            plain = CodeIndex(str(tmp_path)).fingerprint(cls)
            assert found == (plain.digest, plain.driver)
            return found, was_kept

    return run


@pytest.mark.parametrize(
    "name",
    ["body", "mixin", "import in a function", "through requires()", "computed import", "type() lambda"],
)
def test_an_edit_is_seen_and_then_kept(run, name):
    before, after = sides(COUNTS[name])
    old, new = run(before)[0], run(after)[0]
    assert old != new
    assert run(after) == (new, True)


@pytest.mark.parametrize("expression", ["__import__(self.name)", "__import__('h').f()"])
def test_a_module_that_appears_is_seen(run, expression):
    source = task(expression)
    assert run(source)[0] != run(source + "--- h.py\ndef f(): return 1")[0]


VALUE = "import os\nV = os.environ['V']\n"
BY_THE_ENVIRONMENT = {
    "closure": VALUE
    + "def make(n):\n    class C(tw.Task):\n        def run(self): return n\n    return C\nT = make(V)",
    "list": VALUE + "def make(n): return type('T', (tw.Task,), {'run': lambda self: n})\nT = make([V])",
    "attribute": task("1", VALUE, "def put(c): c.K = V\nput(T)"),
    "base": VALUE + "class A: K = 1\nclass B: K = 2\nclass T(A if V < 'r' else B, tw.Task): pass",
    "read priority": members("priority = len(V)", "def run(self): return self.priority", above=VALUE),
    "another task's base": task(
        "Up.K", VALUE + "class A: K = 1\nclass B: K = 2\nclass Up(A if V < 'r' else B, tw.Task): pass"
    ),
    "driver": members(
        "URL = V", "def run(self): import sqlalchemy as s; s.create_engine(self.URL)", above=VALUE
    ),
}


@pytest.mark.parametrize("name", BY_THE_ENVIRONMENT)
def test_the_same_source_may_make_another_class(run, monkeypatch, name):
    results = []
    for value in ("postgresql://a", "sqlite:///b"):
        monkeypatch.setenv("V", value)
        results.append(run(BY_THE_ENVIRONMENT[name])[0])
    assert results[0] != results[1]


def test_a_value_that_does_not_count_does_not_spoil_it(run):
    source = members("STARTED = time.time_ns()", above="import time")
    assert [run(source)[1], run(source)[1]] == [False, True]


def test_a_damaged_file_is_made_again(run, tmp_path):
    (digest, _), _ = run(task("1"))
    [file] = (tmp_path / "state/code").iterdir()
    file.write_text(file.read_text().replace(digest, digest[:-4] + "zzzz"))
    assert [run(task("1"))[1], run(task("1"))[1]] == [False, True]


def test_a_run_with_nothing_to_do_parses_nothing(project):
    project.env = {"PYTHONDONTWRITEBYTECODE": ""}
    project.pipeline("""
        class Price(tw.Task):
            def output(self): return tw.LocalTarget("price.txt")
            def run(self): self.output().write_json(1)
    """)
    for _ in range(2):
        assert project.cli("run", "Price").status == 0
    imported = project.python("-X", "importtime", "-m", "tidewheel", "run", "Price").text
    assert "engine.code.cache" in imported and "engine.code.pieces" not in imported


def test_a_run_of_unchanged_code_parses_nothing_either(project):
    project.env = {"PYTHONDONTWRITEBYTECODE": ""}
    project.pipeline("""
        class Price(tw.TaskDay):
            def run(self): self.output().write_json(1)
    """)
    for day in ("2026-01-01", "2026-01-02"):
        assert project.cli("run", "Price", "--date", day).status == 0
    imported = project.python(
        "-X", "importtime", "-m", "tidewheel", "run", "Price", "--date", "2026-01-03"
    ).text
    assert "Ran 1 task" in imported and "engine.code.pieces" not in imported
