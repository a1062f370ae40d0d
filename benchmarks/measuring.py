"""What the benchmarks share: timing a whole process, taking turns, and printing Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

WORKLOADS = Path(__file__).with_name("workloads")
BIN = Path(sys.executable).parent


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """Of the process, and of those that it waited for."""
    megabytes: float
    """The peak of the largest process."""
    output: str = ""

    def __str__(self):
        return f"{duration(self.seconds)}, {duration(self.cpu)}"

    def over(self, other):
        return f"{self.seconds / other.seconds:.2f}, {self.cpu / other.cpu:.2f}"


def environment(variables=None):
    """Modules are compiled once and output is buffered, as they are for a user."""
    unusual = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
    return {name: value for name, value in os.environ.items() if name not in unusual} | (variables or {})


def measure(command, folder=None, variables=None, status=0, watch=None):
    """What a command costs. Any other exit status ends the benchmark. `watch` is given the process's id."""
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
        tempfile.NamedTemporaryFile("r") as peak,
    ):
        began = time.perf_counter()
        # A child begins with its parent's peak, so a small parent, GNU time, starts it.
        process = subprocess.Popen(
            ["/usr/bin/time", "--quiet", "-f", "%M", "-o", peak.name, *map(str, command)],
            cwd=folder, env=environment(variables), stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
        )  # fmt: skip
        if watch:
            watch(process.pid)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(ending)
        output.seek(0)
        errors.seek(0)
        if process.returncode != status:
            said = output.read()[-2000:] + errors.read()[-2000:]
            sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}:\n{said}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024, output.read())


def python(*words, **options):
    return measure([sys.executable, *words], **options)


def tidewheel(*words, **options):
    return measure([BIN / "tidewheel", *words], **options)


def seconds_of(work):
    """For work in this process."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turns(rounds, *contenders):
    """The results of each function. They take turns, so that a busy spell of the machine falls on all alike."""
    return list(zip(*([contender() for contender in contenders] for _ in range(rounds)), strict=True))


def best(costs):
    return _of_each_figure(min, costs)


def typical(costs):
    return _of_each_figure(median, costs)


def _of_each_figure(choose, costs):
    *figures, outputs = zip(*costs, strict=True)
    return Cost(*map(choose, figures), outputs[-1])


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="tidewheel-benchmark-") as folder:
        yield Path(folder)


def require(is_right, complaint):
    if not is_right:
        sys.exit(f"A result is wrong: {complaint}")


def duration(seconds):
    return f"{seconds:.{3 if seconds < 0.2 else 2 if seconds < 10 else 1}f} s"


def table(*titles):
    print()
    row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def row(*cells):
    print("|" + "|".join(f" {cell} " if cell != "" else " " for cell in cells) + "|", flush=True)
