"""Luigi is only ever imported in child processes: its registry and configuration last as long as a process."""

import os
import textwrap
from importlib.util import find_spec

import pytest
from support.file_stores import keep_clients_on_loopback

# Luigi's own workers count on a fork, which Python 3.14 no longer makes by default.
LUIGI = "import multiprocessing as m, luigi.cmdline; m.set_start_method('fork'); luigi.cmdline.luigi_run()"
LUIGI_IMPORTS = ("requests", "jsonschema", "tenacity", "tornado.gen", "dateutil.relativedelta")
HEADER = """
import luigi
from probe import gate, ran, trial

class Step(luigi.Task):
    def output(self):
        return luigi.LocalTarget("-".join([f"data/{self.task_family}", *self.to_str_params(True).values()]))

    def write(self, text):
        ran(self)
        with self.output().open("w") as out:
            out.write(str(text))

    def read(self):
        with self.input().open() as source:
            return source.read()

"""


@pytest.fixture(autouse=True)
def _nothing_from_outside(monkeypatch):
    keep_clients_on_loopback(monkeypatch)
    for name in [name for name in os.environ if name.startswith("LUIGI_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def needs():
    def skip_without(*packages):
        for package in packages:
            if find_spec(package) is None:
                pytest.skip(f"{package} is not installed")

    return skip_without


@pytest.fixture
def flow(project, needs):
    """A project with no settings. `define` writes its module `flow`; `luigi` and `tw` run the two engines."""
    needs("luigi")
    project.preload(*LUIGI_IMPORTS)
    project.define = lambda source: project.write("flow.py", HEADER + textwrap.dedent(source))
    project.luigi_line = lambda *words: project.python("-c", LUIGI, *words)
    project.luigi = lambda *words: project.luigi_line("--module=flow", "--local-scheduler", *words)
    project.tw = lambda *words: project.cli(*words, "--module", "flow")
    return project
