"""A scratch project that tests drive through the real command, counting which run() bodies ran."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from unittest import mock

from support import preloaded

# Pipelines call `ran(self)` first in run(). `trial` reads a file, so arming a fault is no code change.
PROBE = '''
import os, time

def ran(task):
    with open("ran.log", "a") as log:
        log.write((task if isinstance(task, str) else task.task_family) + "\\n")

def trial(name):
    return os.path.exists(name + ".trial")

def gate(name):
    """Say that this point was reached, then wait until the test opens it."""
    from tidewheel.running import trusted

    with trusted():
        open(name + ".reached", "w").close()
    deadline = time.monotonic() + 120
    while not os.path.exists(name + ".open") and time.monotonic() < deadline:
        time.sleep(0.01)
'''


def wait_until(condition, seconds=60):
    """Wait for another process. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        assert now < deadline, "the condition never came true"
        time.sleep(min(max(0.01, 4 * (now - asked)), 0.5))  # costly questions would starve what they wait for


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    ran: list

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def states(self):
        return {task["family"]: task["state"] for task in self.json["tasks"]}

    @property
    def advice(self):
        """The words of each command that it printed."""
        return [shlex.split(line) for line in re.findall(r"(?m): tidewheel (.*)$", self.stdout)]


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.env = {}
        self.started = []
        self.libraries = ()
        self.turns = count()
        self.write("probe.py", PROBE)

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.root / name).write_text(self.read(name).replace(old, new), encoding="utf-8")

    def pipeline(self, source, settings=""):
        """Write the module `pipeline`, and settings that name it."""
        header = "import tidewheel as tw\nfrom probe import gate, ran, trial\n"
        self.write("pipeline.py", header + textwrap.dedent(source))
        self.write("tidewheel.toml", 'module = "pipeline"\n' + textwrap.dedent(settings))

    def arm(self, trial):
        (self.root / f"{trial}.trial").touch()

    def disarm(self, trial):
        (self.root / f"{trial}.trial").unlink()

    def wait_at(self, gate):
        wait_until((self.root / f"{gate}.reached").exists)

    def open_gate(self, gate):
        (self.root / f"{gate}.open").touch()

    def take_ran(self):
        """The bodies that ran since the last call."""
        log = self.root / "ran.log"
        names = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return names

    def start_python(self, *arguments, **options):
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            **{"cwd": self.root, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            env={**os.environ, **self.env},
            encoding="utf-8",
        )
        self.started.append(process)
        return process

    def start(self, *arguments, **options):
        """Start `tidewheel ARGUMENTS` and return the process."""
        return self.start_python("-m", "tidewheel", *arguments, **options)

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=200)
        return Outcome(process.returncode, stdout, stderr, self.take_ran())

    def preload(self, *libraries):
        """From now on `cli` need not import these each time. Not for tests of what happens as they are imported."""
        self.libraries += libraries

    def cli(self, *arguments, **options):
        """Run `tidewheel ARGUMENTS` to its end."""
        if self.libraries and not options and hasattr(os, "fork"):
            command = list(map(str, arguments)), os.path.abspath(self.root), {**os.environ, **self.env}
            return Outcome(*preloaded.run(self.libraries, *command, next(self.turns)), self.take_ran())
        return self.finish(self.start(*arguments, **options))

    def python(self, *arguments, **options):
        return self.finish(self.start_python(*arguments, **options))

    def stop_all(self):
        for process in self.started:
            if process.poll() is None:
                process.kill()
                process.wait()


class QuickProject(Project):
    """Its commands are forked, which costs a fraction of starting Python."""

    def __init__(self, root, commands):
        super().__init__(root)
        self.commands = commands

    def cli(self, *arguments):
        with mock.patch.dict(os.environ, self.env):
            ended = self.commands.run(*arguments, folder=self.root)
        return Outcome(ended.status, ended.stdout, ended.stderr, self.take_ran())

    def at(self, now):
        self.env["TIDEWHEEL_NOW"] = now
        return self
