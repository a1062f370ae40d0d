"""What crash_driver.py runs. It is a project apart from that script, which each run would otherwise parse."""

import os
from pathlib import Path

import tidewheel as tw

version = "old"


def note(name, line):
    descriptor = os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.writev(descriptor, [f"{line}\n".encode()])
    os.closerange(descriptor, descriptor + 1)


class Fetch(tw.Task):
    n = tw.IntParameter()

    def output(self):
        return tw.LocalTarget(f"data/raw-{self.n}")

    def run(self):
        note("ran.log", self.task_id)
        with self.output().open("w") as file:
            file.write("the page as it was")


@tw.requires(Fetch)
class Parse(tw.Task):
    def output(self):
        return [tw.LocalTarget(f"data/{name}-{self.n}") for name in ("left", "right")]

    def run(self):
        note("ran.log", self.task_id)
        for target in self.output():
            with open(target.path, "w", buffering=1) as file:
                file.write(f"{version}\n")
                file.write(Path(self.input().path).read_text())


@tw.requires(Parse)
class Export(tw.Task):
    def output(self):
        return tw.LocalTarget(f"data/export-{self.n}")

    def run(self):
        note("ran.log", self.task_id)
        with self.output().open("w") as file:
            file.write("+".join(Path(target.path).read_text() for target in self.input()))
