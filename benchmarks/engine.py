"""tidewheel beside doit, Luigi, Snakemake, Dagster and a bare loop, each timed as a whole process.

    python benchmarks/engine.py [--million] [CASE ...]

Every figure is the median of several rounds, in which the contenders take turns. Settings are the defaults.
"""

import argparse
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measuring import BIN, WORKLOADS, duration, in_turns, measure, row, scratch, table

PEERS = Path(__file__).parents[1] / "build"
"""Where the Makefile installs those that need an environment of their own."""


class Timing(NamedTuple):
    build: float
    noop: float
    megabytes: float


def command_of(tool, shape, workers):
    if tool == "tidewheel":
        module = "for_tidewheel_time" if shape == "Days" else "for_tidewheel"
        return [BIN / "tidewheel", "run", shape, "--module", module, "--workers", workers]
    if tool == "doit":
        return [BIN / "doit", "-f", "for_doit.py", *(["-n", workers] if workers > 1 else [])]
    if tool == "luigi":
        return [BIN / "luigi", "--module", "for_luigi", shape, "--local-scheduler", "--log-level", "ERROR"]
    if tool == "snakemake":
        return [
            os.environ.get("SNAKEMAKE", PEERS / "snakemake/bin/snakemake"),
            "--cores",
            1,
            "--quiet",
            "--force-use-threads",
        ]
    if tool == "dagster":
        return [os.environ.get("DAGSTER_PYTHON", PEERS / "dagster/bin/python"), "for_dagster.py"]
    return [sys.executable, "bare_loop.py"]


def written(folder):
    return {
        os.path.join(at, name): os.stat(f"{at}/{name}").st_ctime_ns
        for at, _, names in os.walk(folder)
        for name in names
    }


def check(files, tasks):
    assert len(files) == tasks, f"{len(files)} files in place of {tasks}"
    for path in map(Path, files):
        expected = path.stem + path.parent.name if path.suffix else path.name
        assert path.stat().st_size == 1 << 30 or path.read_text() == expected, f"{path} is wrong"


def one_round(parent, tool, shape, tasks, workers=1):
    # Nothing is deleted between rounds: ext4 is slow to reuse inodes that were freed moments ago.
    folder = Path(tempfile.mkdtemp(dir=parent))
    shutil.copytree(WORKLOADS, folder, dirs_exist_ok=True)
    (folder / "out").mkdir()
    variables = {"TASKS": str(tasks), "SHAPE": shape, "PYTHONPATH": str(folder)}
    command = command_of(tool, shape, workers)
    os.sync()
    build = measure(command, folder, variables)
    files = written(folder / "out")
    noop = measure(command, folder, variables)
    assert written(folder / "out") == files, f"the second run of {tool} wrote something"
    check(files, tasks)
    return Timing(build.seconds, noop.seconds, max(build.megabytes, noop.megabytes))


def compare(parent, title, rounds, contenders):
    """Each contender is a name with the arguments of `one_round`. Shares are the first's of each other's."""
    found = in_turns(rounds, *(partial(one_round, parent, *arguments) for arguments in contenders.values()))
    first, *_ = medians = [Timing(*map(median, zip(*timings, strict=True))) for timings in found]
    for name, timing in zip(contenders, medians, strict=True):
        shares = f"{first.build / timing.build:.3g}, {first.noop / timing.noop:.3g}"
        figures = duration(timing.build), duration(timing.noop), f"{timing.megabytes:.0f} MB"
        row(title if timing is first else "", name, *figures, "" if timing is first else shares)


def peers(shape, tasks, *tools, workers=1):
    return {tool: (tool, shape, tasks, workers) for tool in ("tidewheel", *tools)}


def ours(shape, **variants):
    return {name.strip("_").replace("_", " "): ("tidewheel", shape, *rest) for name, rest in variants.items()}


CASES = {
    "chains": ("Chains, 10,002 tasks", 5, peers("Chains", 10_002, "doit", "bare loop")),
    "startup": ("Three tasks", 15, peers("Chains", 3, "doit", "luigi", "bare loop")),
    "luigi": ("Chains, 1,002 tasks", 1, peers("Chains", 1002, "luigi")),
    "snakemake": ("Chains, 300 tasks", 1, peers("Chains", 300, "snakemake")),
    "dagster": ("A backfill of 30 days of three steps", 1, peers("Days", 90, "dagster")),
    "time": ("Daily chains, 10,002 tasks", 3, peers("Days", 10_002, "doit")),
    "fan-in": ("A fan-in of 50,000", 1, peers("FanIn", 50_001, "doit")),
    "deep": ("A chain 50,000 deep", 1, {"tidewheel": ("tidewheel", "Deep", 50_000)}),
    "deep-peer": ("A chain 5,000 deep", 1, peers("Deep", 5000, "doit")),
    "scale": ("Ten times the chains", 3, ours("Chains", _100002_tasks=[100_002], _10002_tasks=[10_002])),
    "large": ("One output", 1, {"1 GB": ("tidewheel", "Large", 1), "tiny": ("tidewheel", "Deep", 1)}),
    "cpu": ("200 tasks of 50 ms CPU", 3, ours("Cpu", one_worker=[200, 1], two_workers=[200, 2])),
    "two-workers": ("Chains, 10,002 tasks, two workers", 3, peers("Chains", 10_002, "doit", workers=2)),
}  # fmt: skip
MILLION = ("Chains, 1,000,002 tasks", 1, peers("Chains", 1_000_002))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument(
        "--million", action="store_true", help="also 1,000,000 tasks, which takes 6 GB of disk"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    table("Workload", "", "Build", "No-op", "Peak", "The first's share: build, no-op")
    with scratch() as folder:
        for case in [
            *(CASES[name] for name in options.cases or CASES),
            *([MILLION] if options.million else []),
        ]:
            compare(folder, *case)


if __name__ == "__main__":
    main()
