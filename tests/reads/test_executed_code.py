"""Code that is run without being imported counts as the task's."""

import os
import py_compile

import pytest

LOAD = """
import importlib.util, runpy

def load(path):
    spec = importlib.util.spec_from_file_location("rules", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
"""
IN_THE_TASK = """
class Executed(Built):
    def text(self):
        names = {}
        exec(open("rules/fees-2026.conf").read(), names)
        return names["fee"]()

class Compiled(Built):
    def text(self):
        names = {}
        exec(compile(Path("rules/fees-2026.py").read_text(), "rules/fees-2026.py", "exec"), names)
        return names["fee"]()

class Ran(Built):
    def text(self):
        return runpy.run_path("rules/fees-2026.py")["fee"]()

class Loaded(Built):
    def text(self):
        return load("rules/fees-2026.py").fee()
"""
USER = """
class User(Built):
    def text(self):
        return {}
"""
OTHER = """
class Other(Built):
    def text(self):
        return 1
"""
RULES = "from rates import base\ndef fee():\n    return base() + 1\n"
FILES = {
    "rules/fees-2026.py": RULES,
    "rules/fees-2026.conf": RULES,
    "rates.py": "def base():\n    return 10\n",
}


def check(pipeline, source, families):
    pipeline.build(LOAD + source + OTHER, files=FILES)
    for name in ("rules/fees-2026.py", "rules/fees-2026.conf"):
        pipeline.edit(name, "+ 1", "+ 20")
    assert pipeline.run() == dict.fromkeys(families, "ran")
    pipeline.edit("rates.py", "10", "300")
    assert pipeline.run() == dict.fromkeys(families, "ran")
    assert {pipeline.read(f"data/{family}.txt") for family in families} == {"320"}


def test_code_that_a_task_runs_and_what_that_imports(pipeline):
    check(pipeline, IN_THE_TASK, ["Executed", "Compiled", "Ran", "Loaded"])


@pytest.mark.parametrize(
    ("top", "call"),
    [
        ("with open('rules/fees-2026.conf') as source:\n    text = source.read()\nexec(text)", "fee()"),
        ("fee = runpy.run_path('rules/fees-2026.py')['fee']", "fee()"),
        ("rules = load('rules/fees-2026.py')", "rules.fee()"),
    ],
)
def test_code_that_a_module_runs_counts_for_the_tasks_that_use_it(pipeline, top, call):
    check(pipeline, top + USER.format(call), ["User"])


def test_a_formula_that_uses_the_module_s_names(pipeline, monkeypatch):
    top = "from rates import base\n"
    pipeline.build(top + USER.format("eval('base() + int(os.getenv(\"VAT\", 0))')") + OTHER, files=FILES)
    pipeline.edit("rates.py", "10", "300")
    assert pipeline.run() == {"User": "ran"}
    monkeypatch.setenv("VAT", "7")
    assert pipeline.run() == {"User": "held"}


def test_old_bytecode_is_not_taken_for_the_edited_file(pipeline, tmp_path):
    pipeline.define(LOAD + USER.format("load('rules/fees-2026.py').fee()"), files=FILES)
    path = tmp_path / "rules/fees-2026.py"
    os.utime(path, (1, 1))
    py_compile.compile(str(path), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    pipeline.edit(path, "+ 1", "+ 2")
    os.utime(path, (1, 1))
    pipeline.run()
    pipeline.run()
    assert pipeline.read("data/User.txt") == "12"
    assert pipeline.run() == {}
