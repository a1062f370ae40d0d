"""An unedited Luigi pipeline under `luigi` and under `tidewheel`, each timed as a whole process.

The workload is independent chains of three tasks that each write one tiny file, under one wrapper.
Run: python benchmarks/luigi_unedited.py [--tasks 3000]
"""

import argparse
import shutil

from measuring import WORKLOADS, duration, python, require, row, scratch, table, typical

WANTED_RATIO = 15


def build(engine, chains):
    words = f"-m {engine} --module for_luigi Chains --local-scheduler --log-level WARNING".split()
    with scratch() as folder:
        shutil.copy(WORKLOADS / "for_luigi.py", folder)
        cost = python(*words, folder=folder, variables={"TASKS": str(chains * 3)})
        written = {path.name: path.read_text() for path in (folder / "out").iterdir()}
    expected = {f"{letter}{n}": f"{letter}{n}" for letter in "abc" for n in range(chains)}
    require(written == expected, f"{engine} wrote other files than expected")
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=3000)
    chains = parser.parse_args().tasks // 3
    for engine in ("luigi", "tidewheel"):  # so that both start from compiled modules, as when installed
        build(engine, 1)
    ours, theirs = (
        typical([build("tidewheel", chains) for _ in range(3)]).seconds,
        build("luigi", chains).seconds,
    )
    table("Tasks", "Under Luigi", "Under tidewheel", "Times as fast", "Goal at 3,000 tasks")
    row(f"{chains * 3:,}", duration(theirs), duration(ours), f"{theirs / ours:.1f}", WANTED_RATIO)


if __name__ == "__main__":
    main()
